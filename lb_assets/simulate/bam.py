"""Simulated fragments as an aligned Illumina run: a coordinate-sorted BAM of read pairs."""

import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numba
import numpy as np
from numpy.typing import NDArray

from lb_assets.formats import bgzf
from lb_assets.formats.native import place_machine_code
from lb_assets.formats.reference import TwoBitFile
from lb_assets.simulate.fragments import MIN_MAPQ, SimulatedFragments

place_machine_code()

# fmt: off
CORE = np.dtype([
    ("size", "<i4"), ("contig", "<i4"), ("position", "<i4"), ("name_size", "u1"), ("mapq", "u1"),
    ("bin", "<u2"), ("operations", "<u2"), ("flag", "<u2"), ("read_length", "<i4"),
    ("mate_contig", "<i4"), ("mate_position", "<i4"), ("template_length", "<i4"),
])
READ = np.dtype([
    ("position", "i8"), ("aligned", "i8"), ("reverse", "?"), ("profile", "i8"), ("second_best", "i8"),
    ("lane", "i8"), ("tile", "i8"), ("x", "i8"), ("y", "i8"), ("umi", "i8"),
    ("bottom", "?"), ("three_prime_end", "i8"),
])
# fmt: on
UMI_LENGTH = 8
_CORE_SIZE = CORE.itemsize
_LETTERS = np.frombuffer(b"TCAG", np.uint8)
_NIBBLES = np.array([8, 2, 1, 4], np.uint8)
_ADAPTER = np.array([b"TCAG".index(base) for base in b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC".ljust(255, b"G")])
_MD, _NM, _MC, _AS, _XS, _RX, _YD = (
    int.from_bytes(tag, "little") for tag in (b"MDZ", b"NMC", b"MCZ", b"ASC", b"XSC", b"RXZ", b"YDZ")
)
_COLON, _ZERO, _MATCH, _CLIP, _TOP, _BOTTOM = b":0MSfr"
_C, _G = 1, 3


@numba.njit(cache=True, nogil=True)
def encode_records(
    out: NDArray[np.uint8],
    ends: NDArray[np.int64],
    cores: NDArray[np.uint8],
    reads: NDArray[np.void],
    packed: NDArray[np.uint8],
    qualities: NDArray[np.uint8],
    errors: NDArray[np.uint8],
    name_prefix: NDArray[np.uint8],
    last_tags: NDArray[np.uint8],
    umi_in_name: bool,
    umi_in_tag: bool,
    converted: bool,
) -> None:
    """Write the records into zeroed `out`, and the offset at which each ends into `ends`.

    `cores` holds each record's fixed fields but for its two sizes. A read's profile is its row of
    `qualities` and of `errors`, which are by sequencing cycle; an error is XORed with the 2bit code.
    """
    read_length = qualities.shape[1]
    for row in range(len(reads)):
        read = reads[row]
        aligned, reverse, profile = read["aligned"], read["reverse"], read["profile"]
        clipped = read_length - aligned
        begin = ends[row - 1] if row else 0
        for index in range(_CORE_SIZE):
            out[begin + index] = cores[row, index]

        at = _put_bytes(out, begin + _CORE_SIZE, name_prefix)
        for field in (read["lane"], read["tile"], read["x"], read["y"]):
            out[at] = _COLON
            at = _put_decimal(out, at + 1, field)
        if umi_in_name:
            out[at] = _COLON
            at = _put_umi(out, at + 1, read["umi"])
        at += 1
        out[begin + 12] = at - begin - _CORE_SIZE

        if clipped and reverse:
            at = _put_integer(out, at, clipped << 4 | 4, 4)
        at = _put_integer(out, at, aligned << 4, 4)
        if clipped and not reverse:
            at = _put_integer(out, at, clipped << 4 | 4, 4)

        # Bases, qualities and the MD tag are written in one pass.
        bases_at, qualities_at = at, at + (read_length + 1) // 2
        at = _put_integer(out, qualities_at + read_length, _MD, 3)
        first = read["position"] - (clipped if reverse else 0)
        matches = mismatches = 0
        for index in range(read_length):
            cycle = read_length - 1 - index if reverse else index
            if cycle >= aligned:
                base = _ADAPTER[cycle - aligned] ^ (2 if reverse else 0)
            else:
                base = packed[(first + index) >> 2] >> (6 - 2 * ((first + index) & 3)) & 3
                if converted and base == (_G if read["bottom"] else _C):
                    base -= not _stays_cytosine(packed, first + index, read["bottom"], read["three_prime_end"])
                if errors[profile, cycle]:
                    at = _put_decimal(out, at, matches)
                    out[at] = _LETTERS[base]
                    at, matches, mismatches = at + 1, 0, mismatches + 1
                    base ^= errors[profile, cycle]
                else:
                    matches += 1
            out[bases_at + (index >> 1)] |= _NIBBLES[base] << (0 if index & 1 else 4)
            out[qualities_at + index] = qualities[profile, cycle]
        at = _put_decimal(out, at, matches) + 1

        at = _put_integer(out, at, _NM | mismatches << 24, 4)
        at = _put_integer(out, at, _MC, 3)
        if clipped and not reverse:
            at = _put_operation(out, at, clipped, _CLIP)
        at = _put_operation(out, at, aligned, _MATCH)
        if clipped and reverse:
            at = _put_operation(out, at, clipped, _CLIP)
        at = _put_integer(out, at + 1, _AS | max(aligned - 5 * mismatches, 0) << 24, 4)
        at = _put_integer(out, at, _XS | read["second_best"] << 24, 4)
        if umi_in_tag:
            at = _put_umi(out, _put_integer(out, at, _RX, 3), read["umi"]) + 1
        if converted:
            at = _put_integer(out, _put_integer(out, at, _YD, 3), _BOTTOM if read["bottom"] else _TOP, 2)
        ends[row] = _put_bytes(out, at, last_tags)
        _put_integer(out, begin, ends[row] - begin - 4, 4)


@numba.njit(cache=True)
def _stays_cytosine(packed: NDArray[np.uint8], position: int, bottom: bool, three_prime_end: int) -> bool:
    """Three CpGs in four are mostly methylated, but not in the last bases of a molecule, which end repair filled in."""
    beside = max(position - 1, 0) if bottom else min(position + 1, 4 * len(packed) - 1)
    chance = (position * 0x9E3779B1 + three_prime_end * 0x85EBCA6B) ** 2 >> 24 & 255
    is_cpg = packed[beside >> 2] >> (6 - 2 * (beside & 3)) & 3 == (_C if bottom else _G)
    if not is_cpg or abs(position - three_prime_end) < three_prime_end * 0x9E3779B1 >> 16 & 31:
        return chance == 0
    return chance < (235 if min(position, beside) * 0x9E3779B1 >> 16 & 3 else 20)


# Each helper returns the offset after what it wrote. A fixed signature compiles it once, not once a literal.
@numba.njit("i8(u1[::1], i8, i8, i8)", cache=True)
def _put_integer(out: NDArray[np.uint8], at: int, value: int, size: int) -> int:
    for index in range(size):
        out[at + index] = value >> 8 * index & 255
    return at + size


@numba.njit("i8(u1[::1], i8, i8)", cache=True)
def _put_decimal(out: NDArray[np.uint8], at: int, value: int) -> int:
    digits, limit = 1, 10
    while value >= limit:
        digits, limit = digits + 1, limit * 10
    for index in range(digits):
        out[at + digits - 1 - index] = _ZERO + value % 10
        value //= 10
    return at + digits


@numba.njit("i8(u1[::1], i8, i8, i8)", cache=True)
def _put_operation(out: NDArray[np.uint8], at: int, length: int, letter: int) -> int:
    at = _put_decimal(out, at, length)
    out[at] = letter
    return at + 1


@numba.njit(cache=True)
def _put_umi(out: NDArray[np.uint8], at: int, umi: int) -> int:
    for index in range(UMI_LENGTH):
        out[at + index] = _LETTERS[umi >> 2 * index & 3]
    return at + UMI_LENGTH


@numba.njit(cache=True)
def _put_bytes(out: NDArray[np.uint8], at: int, data: NDArray[np.uint8]) -> int:
    for index in range(len(data)):
        out[at + index] = data[index]
    return at + len(data)


MAX_PROPER_LENGTH = 290  # bwa fits its insert sizes to the main peak, and so calls longer pairs improper
_PAIRED, _PROPER, _REVERSE, _MATE_REVERSE, _READ1, _READ2, _DUPLICATE = 1, 2, 16, 32, 64, 128, 1024
_FLOW_CELL = (4, 2, 2, 16, 20_000, 100_000)  # lanes, surfaces, swaths, tiles, x, y
_PROFILES = 16_384  # so many that the reads of one block seldom share their qualities
_BATCH = 20_000


@dataclass(frozen=True)
class _Run:
    """What the records of one file share."""

    seed: int
    name_prefix: NDArray[np.uint8]
    last_tags: NDArray[np.uint8]
    qualities: NDArray[np.uint8]
    errors: NDArray[np.uint8]
    mark_duplicates: bool
    umi: str | None
    converted: bool
    level: int


def write_bam(
    path: Path,
    reference: Path,
    fragments: SimulatedFragments,
    *,
    sample: str,
    seed: int,
    read_length: int = 100,
    mark_duplicates: bool = True,
    umi: Literal["tag", "name"] | None = None,
    read_group: str | None = None,
    binned_qualities: bool = False,
    converted: bool = False,
    level: int = 6,
    threads: int = 1,
) -> None:
    """Write two reads for each fragment. The file is the same for any number of threads.

    A UMI goes in the RX tag or the eighth field of the name. The read group defaults to `sample`.
    `converted` reads are those of a directional EM-seq library, as bwa-meth aligns them.
    """
    genome = TwoBitFile(reference)
    if list(genome.lengths.items()) != list(zip(fragments.contig_names, fragments.contig_lengths, strict=True)):
        raise ValueError(f"The fragments were not drawn from {reference.name}.")
    if not 20 <= read_length <= 255:
        raise ValueError(f"read_length must be from 20 to 255, not {read_length}.")
    rng = np.random.default_rng(seed)
    read_group = read_group or sample
    prefix = f"D{rng.integers(1000):05}:{rng.integers(1, 1000)}:H{rng.integers(16**5):05X}BCX"
    texts = (np.frombuffer(text.encode(), np.uint8) for text in (prefix, f"RGZ{read_group}\0"))
    profiles = _draw_profiles(read_length, rng, binned=binned_qualities)
    run = _Run(seed, next(texts), next(texts), *profiles, mark_duplicates, umi, converted, level)
    clusters = rng.choice(np.prod(_FLOW_CELL), len(fragments), replace=False)
    bounds = np.searchsorted(fragments.contig, np.arange(len(genome.lengths) + 1))

    with path.open("wb") as handle, ThreadPoolExecutor(threads) as pool:
        handle.write(bgzf.compress(encode_header(genome.lengths, sample, read_group, mark_duplicates), level))
        for name, rows in zip(genome.lengths, map(slice, bounds, bounds[1:]), strict=True):
            pairs = fragments.select(rows)
            positions = np.column_stack([pairs.start, np.maximum(pairs.end - read_length, pairs.start)])
            order = np.argsort(positions.ravel(), kind="stable")
            encode = partial(_encode_batch, run, genome.contig(name).packed, pairs, clusters[rows])
            handle.writelines(pool.map(encode, (order[i : i + _BATCH] for i in range(0, len(order), _BATCH))))
        handle.write(bgzf.END_OF_FILE)


def encode_header(lengths: dict[str, int], sample: str, read_group: str, mark_duplicates: bool) -> bytes:
    lines = [
        "@HD\tVN:1.6\tSO:coordinate",
        *(f"@SQ\tSN:{name}\tLN:{length}" for name, length in lengths.items()),
        f"@RG\tID:{read_group}\tSM:{sample}\tLB:{sample}\tPL:ILLUMINA",
        "@PG\tID:bwa\tPN:bwa",
        *(["@PG\tID:samblaster\tPN:samblaster\tPP:bwa"] if mark_duplicates else []),
        "@CO\tSimulated by Plasmagraph.\n",
    ]
    contigs = (_sized(f"{name}\0") + struct.pack("<i", length) for name, length in lengths.items())
    return b"BAM\1" + _sized("\n".join(lines)) + struct.pack("<i", len(lengths)) + b"".join(contigs)


def _sized(text: str) -> bytes:
    return struct.pack("<i", len(text.encode())) + text.encode()


def _draw_profiles(
    read_length: int, rng: np.random.Generator, *, binned: bool
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Base qualities by cycle, and the substitutions that they predict. `binned` ones are those of a NovaSeq."""
    shape = (_PROFILES, read_length)
    dip_chance = rng.beta(1.2, 3.5, (_PROFILES, 1)) * np.linspace(0.8, 1.4, read_length)
    dips = (rng.random(shape) < dip_chance) * rng.lognormal(0.9, 1.0, shape)
    qualities = np.clip(40 - 5 * (np.arange(read_length) < 5) - np.ceil(dips), 8, 40).astype(np.uint8)
    wrong = rng.random(shape) < (10 ** (np.arange(41) / -10))[qualities]
    if binned:
        qualities = np.array([11, 25, 37], np.uint8)[np.digitize(qualities, [12, 20])]
    return qualities, wrong * rng.integers(1, 4, shape, np.uint8)


def _encode_batch(
    run: _Run, packed: NDArray[np.uint8], pairs: SimulatedFragments, clusters: NDArray, order: NDArray
) -> bytes:
    """BGZF blocks of the reads in `order`, where 2n is the forward read of pair n and 2n + 1 its mate."""
    pairs, reverse = pairs.select(order // 2), order % 2 == 1
    read_length = run.qualities.shape[1]
    cores = _fixed_fields(pairs, reverse, read_length, run.mark_duplicates)
    rng = np.random.default_rng([run.seed, pairs.contig[0], order[0]])

    reads = np.empty(len(order), READ)
    reads["position"], reads["reverse"] = cores["position"], reverse
    reads["aligned"] = np.minimum(pairs.length, read_length)
    reads["profile"] = rng.integers(0, _PROFILES, len(order))
    chance_hit = rng.integers(19, 26, len(order)) * (rng.random(len(order)) < 0.5)
    reads["second_best"] = np.where(cores["mapq"] < MIN_MAPQ, reads["aligned"] - cores["mapq"] // 3, chance_hit)
    lane, surface, swath, tile, x, y = np.unravel_index(clusters[order // 2], _FLOW_CELL)
    reads["lane"], reads["tile"] = lane + 1, 1101 + 1000 * surface + 100 * swath + tile
    reads["x"], reads["y"] = x + 1000, y + 2000
    reads["umi"] = (pairs.molecule * 0x9E3779B1 >> 16) % 4**UMI_LENGTH  # a hash, so copies share it

    reads["bottom"] = pairs.read1_reverse
    reads["three_prime_end"] = np.where(pairs.read1_reverse, pairs.start, pairs.end - 1)

    largest_record = 160 + 4 * read_length + len(run.last_tags)
    out, ends = np.zeros(len(order) * largest_record, np.uint8), np.empty(len(order), np.int64)
    encode_records(
        out, ends, cores.view(np.uint8).reshape(len(order), -1), reads, packed, run.qualities, run.errors,
        run.name_prefix, run.last_tags, run.umi == "name", run.umi == "tag", run.converted,
    )  # fmt: skip

    blocks, begin = [], 0
    while begin < ends[-1]:  # like htslib, end a block before a record that would not fit
        end = ends[np.searchsorted(ends, begin + bgzf.BLOCK_SIZE, side="right") - 1]
        blocks.append(bgzf.compress(out[begin:end].tobytes(), run.level))
        begin = end
    return b"".join(blocks)


def _fixed_fields(
    pairs: SimulatedFragments, reverse: NDArray[np.bool_], read_length: int, mark_duplicates: bool
) -> NDArray[np.void]:
    aligned = np.minimum(pairs.length, read_length)
    is_read1 = reverse == pairs.read1_reverse
    cores = np.zeros(len(pairs), CORE)
    cores["contig"] = cores["mate_contig"] = pairs.contig
    cores["position"] = np.where(reverse, pairs.end - aligned, pairs.start)
    cores["mate_position"] = np.where(reverse, pairs.start, pairs.end - aligned)
    cores["template_length"] = np.where(reverse, -pairs.length, pairs.length)
    cores["mapq"] = np.where(is_read1, pairs.mapq1, pairs.mapq2)
    cores["operations"], cores["read_length"] = 1 + (aligned < read_length), read_length
    cores["flag"] = (
        _PAIRED
        | _PROPER * (pairs.length <= MAX_PROPER_LENGTH)
        | np.where(reverse, _REVERSE, _MATE_REVERSE)
        | np.where(is_read1, _READ1, _READ2)
        | _DUPLICATE * (pairs.is_duplicate & mark_duplicates)
    )
    cores["bin"] = index_bins(cores["position"], aligned)
    return cores


def index_bins(first: NDArray, aligned: NDArray | int) -> NDArray:
    last, bins = first + aligned - 1, np.zeros_like(first)
    for shift, offset in ((26, 1), (23, 9), (20, 73), (17, 585), (14, 4681)):  # the smallest bin wins
        bins = np.where(first >> shift == last >> shift, offset + (first >> shift), bins)
    return bins
