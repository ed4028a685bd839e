"""The kernel that turns reads into the bytes of BAM records."""

import numba
import numpy as np
from numpy.typing import NDArray

from lb_assets.machine_code import place_machine_code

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
])
# fmt: on
UMI_LENGTH = 8
_CORE_SIZE = CORE.itemsize
_LETTERS = np.frombuffer(b"TCAG", np.uint8)
_NIBBLES = np.array([8, 2, 1, 4], np.uint8)
_ADAPTER = np.array([b"TCAG".index(base) for base in b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC".ljust(255, b"G")])
_MD, _NM, _MC, _AS, _XS, _RX = (
    int.from_bytes(tag, "little") for tag in (b"MDZ", b"NMC", b"MCZ", b"ASC", b"XSC", b"RXZ")
)
_COLON, _ZERO, _MATCH, _CLIP = b":0MS"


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
        ends[row] = _put_bytes(out, at, last_tags)
        _put_integer(out, begin, ends[row] - begin - 4, 4)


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
