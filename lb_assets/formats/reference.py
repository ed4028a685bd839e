"""The reference genome, from FASTA or 2bit, and whether it is the one that the reads were aligned to.

FASTA is read as a stream, so no index is written beside it. Bases are held as in UCSC's 2bit: four a byte, the first
in the high bits, coded T=0, C=1, A=2, G=3.
"""

import hashlib
import mmap
import re
import struct
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.decompress import open_decompressed
from lb_assets.formats.files import atomic_path, digest, file_identity, write_text
from lb_assets.formats.genome import Probe, analysed_contigs, build_from_lengths, canonical_name
from lb_assets.formats.kinds import TWOBIT_MAGIC, reference_kind
from lb_assets.formats.native import kernel

BASES = b"TCAG"
_LETTERS_OF_BYTE = np.frombuffer(BASES, np.uint8)[(np.arange(256)[:, None] >> np.array([6, 4, 2, 0])) & 3]


@dataclass(frozen=True)
class PackedContig:
    """One contig. Bases inside a gap are unknown, whatever their code says. `first_byte` is its place in a file."""

    length: int
    packed: NDArray[np.uint8]
    gap_starts: NDArray[np.int64]
    gap_ends: NDArray[np.int64]
    first_byte: int = 0

    def letters(self, start: int, end: int) -> NDArray[np.uint8]:
        """Upper-case ASCII bases of [start, end), with N in gaps."""
        end = min(end, self.length)
        quartets = _LETTERS_OF_BYTE.view(np.uint32)[self.packed[start // 4 : (end + 3) // 4], 0]
        letters = quartets.view(np.uint8)[start % 4 :][: max(end - start, 0)]
        for gap in np.flatnonzero((self.gap_starts < end) & (self.gap_ends > start)):
            letters[max(self.gap_starts[gap] - start, 0) : self.gap_ends[gap] - start] = ord("N")
        return letters


class TwoBitFile:
    """The index of a 2bit file. A contig is mapped into memory only while its arrays are in use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[str, int] = {}
        size = path.stat().st_size
        try:
            with path.open("rb") as handle:
                _, version, count, _ = _unpack(handle, "<4I")
                limits.HEADER_ENTRIES.check(count, path.name)
                for _ in range(count):
                    name = handle.read(_unpack(handle, "B")[0]).decode(errors="replace")
                    (self._offsets[name],) = _unpack(handle, "<Q" if version else "<I")
                self.lengths: dict[str, int] = {}
                for name, offset in self._offsets.items():
                    handle.seek(min(offset, size))
                    (self.lengths[name],) = _unpack(handle, "<I")
        except struct.error as error:
            raise self._damaged() from error
        if sum(self.lengths.values()) > 4 * size:
            raise self._damaged()

    def mapped(self) -> mmap.mmap:
        with self.path.open("rb") as handle:
            return mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ)

    def contig(self, name: str) -> PackedContig:
        data = self.mapped()
        try:
            length, gaps = struct.unpack_from("<2I", data, self._offsets[name])
            offset = self._offsets[name] + 8
            starts, sizes = np.frombuffer(data, "<u4", 2 * gaps, offset).astype(np.int64).reshape(2, gaps)
            (masks,) = struct.unpack_from("<I", data, offset + 8 * gaps)
            first_byte = offset + 8 * (gaps + masks + 1)
            packed = np.frombuffer(data, np.uint8, (length + 3) // 4, first_byte)
        except (struct.error, ValueError) as error:
            raise self._damaged() from error
        ends = starts + sizes
        # The kernels read the bases between gaps unchecked.
        if (ends > np.append(starts[1:], length)).any():
            raise self._damaged()
        return PackedContig(length, packed, starts, ends, first_byte)

    def _damaged(self) -> InputError:
        return InputError(f"{self.path.name} is a truncated or corrupt 2bit file.")


def write_twobit(path: Path, names: Sequence[str], contigs: Iterable[PackedContig]) -> None:
    """Write `contigs`, one for each name, without holding more than one in memory."""
    encoded = [name.encode() for name in names]
    with path.open("wb") as handle:
        # Room for 64-bit offsets, which only files over 4 GB use: many readers know 32 bits alone.
        handle.seek(16 + sum(len(name) + 9 for name in encoded))
        offsets = []
        for contig in contigs:
            offsets.append(handle.tell())
            gaps = np.concatenate([contig.gap_starts, contig.gap_ends - contig.gap_starts]).astype("<u4")
            handle.write(struct.pack("<2I", contig.length, len(contig.gap_starts)) + gaps.tobytes() + bytes(8))
            handle.write(contig.packed.data)
        wide = handle.tell() >= 1 << 32
        handle.seek(0)
        handle.write(TWOBIT_MAGIC + struct.pack("<3I", wide, len(encoded), 0))
        for name, offset in zip(encoded, offsets, strict=True):
            handle.write(bytes([len(name)]) + name + struct.pack("<Q" if wide else "<I", offset))


def _unpack(handle: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, handle.read(struct.calcsize(layout)))


_BLOCK_BYTES = 1 << 20
_TITLE, _BLANKS = re.compile(rb">(.*)"), b" \t\r\n"
_UNKNOWN = 4
_CODES = np.full(256, _UNKNOWN, np.uint8)
_CODES[list(BASES)] = _CODES[list(BASES.lower())] = range(4)


def read_fasta(path: Path) -> Iterator[tuple[str, bytearray]]:
    """A contig may be one line, of any length."""
    name, letters, contigs = None, bytearray(), 0
    with open_decompressed(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            if block.rfind(b">") > block.rfind(b"\n"):
                block += stream.readline(limits.LINE_BYTES.most + 1)
            first, *parts = _TITLE.split(block)
            letters += first.translate(None, _BLANKS)
            limits.FASTA_BASES.check(len(letters), path.name)
            if contigs <= limits.HEADER_ENTRIES.most // 50 < (contigs := contigs + len(parts) // 2):
                _count_contigs(path)  # which is far quicker than packing them
            for title, bases in zip(parts[::2], parts[1::2], strict=True):
                limits.LINE_BYTES.check(len(title), path.name)
                if name is not None:
                    yield name, letters
                name = b"".join(title.split()[:1]).decode(errors="replace")
                letters = bytearray(bases.translate(None, _BLANKS))
    if name is not None:
        yield name, letters


def _count_contigs(path: Path) -> None:
    with open_decompressed(path) as stream:
        for contigs in accumulate(block.count(b">") for block in iter(lambda: stream.read(_BLOCK_BYTES), b"")):
            limits.HEADER_ENTRIES.check(contigs, path.name)


def fasta_to_twobit(fasta: Path, twobit: Path) -> None:
    """Every letter but A, C, G and T becomes a gap."""
    names, outlines = [], []
    with tempfile.TemporaryFile(dir=twobit.parent) as spool:
        for name, letters in read_fasta(fasta):
            packed = np.zeros((len(letters) + 3) // 4, np.uint8)
            edges = np.empty(len(letters) + 1, np.int64)  # address space only: few pages are touched
            edges = edges[: _pack(np.frombuffer(letters, np.uint8), packed, edges)].copy()
            spool.write(packed.data)
            names.append(name.encode()[:255].decode(errors="ignore"))
            outlines.append(PackedContig(len(letters), np.empty(0, np.uint8), edges[::2], edges[1::2]))
        spool.seek(0)
        contigs = (
            replace(outline, packed=np.frombuffer(spool.read((outline.length + 3) // 4), np.uint8))
            for outline in outlines
        )
        write_twobit(twobit, names, contigs)


@kernel
def _pack(letters: NDArray[np.uint8], packed: NDArray[np.uint8], gap_edges: NDArray[np.int64]) -> int:
    edges = byte = 0
    for position in range(len(letters)):
        code = np.int64(_CODES[letters[position]])
        if code >> 2 != edges & 1:
            gap_edges[edges] = position
            edges += 1
        byte = (byte << 2 | code & 3) & 0xFF  # type: ignore[assignment]
        packed[np.uint64(position >> 2)] = byte << 2 * (3 - (position & 3))
    if edges & 1:
        gap_edges[edges] = len(letters)
        edges += 1
    return edges


def write_contigs(path: Path, contigs: Iterable[tuple[str, PackedContig]], line: int = 60) -> None:
    step = line * 100_000
    with path.open("wb") as handle:
        for name, contig in contigs:
            handle.write(f">{name}\n".encode())
            for start in range(0, contig.length, step):
                letters = contig.letters(start, start + step)
                handle.write(np.insert(letters, np.arange(line, len(letters), line), ord("\n")).tobytes() + b"\n")


MAX_MISMATCH_RATE = 0.25  # an unrelated sequence gives 0.62
_MD5_ATTEMPTS = 8
_MD5_BLOCK = 1 << 24


class Reference:
    """Contigs by canonical name. A FASTA is packed into `cache` once."""

    def __init__(self, path: Path, cache: Path) -> None:
        kind = reference_kind(path)
        self.path = path
        self._cache = cache / "references" / file_identity(path)
        packed = path if kind == "twobit" else self._cache / "genome.2bit"
        if not packed.exists():
            with atomic_path(packed) as temporary:
                fasta_to_twobit(path, temporary)
        self._file = TwoBitFile(packed)
        self._stored_names = {canonical_name(name): name for name in self._file.lengths}
        self.lengths = {name: self._file.lengths[stored] for name, stored in self._stored_names.items()}

    def contig(self, name: str) -> PackedContig:
        return self._file.contig(self._stored_names[name])

    def mapped(self) -> mmap.mmap:
        """The packed genome, in which each contig has its `first_byte`."""
        return self._file.mapped()

    def as_fasta(self, names: Sequence[str]) -> Path:
        """A cached FASTA of these contigs under these very names, which htslib needs to decode a CRAM."""
        from filelock import FileLock

        path = self._cache / f"{digest(names)}.fa"
        known = {name: canonical_name(name) for name in names if canonical_name(name) in self.lengths}
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # every worker asks for it at once
            if not path.exists():
                with atomic_path(path) as temporary:
                    write_contigs(temporary, ((name, self.contig(canonical)) for name, canonical in known.items()))
        return path

    def mismatch(self, reads: str, cause: str) -> InputError:
        return InputError(f"The reference {self.path.name} does not match {reads}: {cause}.")

    def check_header(self, reads: str, lengths: Mapping[str, int], md5s: Mapping[str, str]) -> None:
        """Chromosomes must have the header's lengths, or else its MD5; and one stated MD5 must agree.

        Not every MD5: releases of one build mask different repeats, and 2bit has no ambiguity codes.
        """
        contigs = analysed_contigs(lengths)
        shared = sorted((name for name in contigs if name in self.lengths), key=self.lengths.__getitem__)
        if contigs and not shared:
            raise self.mismatch(reads, f"it has none of their contigs, such as {contigs[0]}")
        for name in shared:
            if lengths[name] != self.lengths[name] and (name not in md5s or md5s[name] != self._md5(name)):
                sizes = [
                    f"{known[name]:,} bp" + (f" ({build})" if (build := build_from_lengths(known)) else "")
                    for known in (lengths, self.lengths)
                ]
                raise self.mismatch(reads, f"{name} is {sizes[0]} in the reads and {sizes[1]} in the reference")
        stated = [name for name in shared if name in md5s][:_MD5_ATTEMPTS]
        if stated and not any(md5s[name] == self._md5(name) for name in stated):
            raise self.mismatch(reads, f"the MD5 of {stated[0]} differs from the one in the header")

    def check_bases(self, reads: str, probes: Sequence[Probe]) -> None:
        """Read bases must resemble the reference. C to T and G to A, as after bisulfite, and `=` count as matches."""
        compared = wrong = 0
        for name in {probe.contig for probe in probes} & self.lengths.keys():
            contig = self.contig(name)
            for probe in (probe for probe in probes if probe.contig == name):
                expected = contig.letters(probe.start, probe.start + len(probe.bases)).tobytes().decode()
                pairs = [known + read for known, read in zip(expected, probe.bases, strict=False) if read in "ACGT="]
                compared += len(pairs)
                wrong += sum(pair[1] not in (pair[0], "=") and pair not in ("CT", "GA") for pair in pairs)
        if wrong > MAX_MISMATCH_RATE * compared:
            raise self.mismatch(reads, f"{wrong / compared:.0%} of sampled read bases differ from it")

    def _md5(self, name: str) -> str:
        record = self._cache / f"{digest(name)}.md5"
        if not record.exists():
            md5 = hashlib.md5(usedforsecurity=False)
            if self._file.path == self.path:
                contig = self.contig(name)
                for start in range(0, contig.length, _MD5_BLOCK):
                    md5.update(np.ascontiguousarray(contig.letters(start, start + _MD5_BLOCK)).data)
            else:
                stored = self._stored_names[name]
                md5.update(next(letters for found, letters in read_fasta(self.path) if found == stored).upper())
            write_text(record, md5.hexdigest())
        return record.read_text()
