"""Pair the records of an inflated BAM stream into fragments, in any sort order and without an index."""

import itertools
import struct
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.alignments import bam_kernel as kernel
from lb_assets.formats.alignments.bam_record import BAD_RECORD, MAX_RECORD_BYTES, NEEDS_DATA, OUTPUT_FULL, TABLE_FULL
from lb_assets.formats.alignments.calls import CallFinder
from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH, READ_COUNT_BIN, FragmentBatch, Layout
from lb_assets.formats.alignments.header import AlignmentHeader
from lb_assets.formats.genome import Probe

BATCH_FRAGMENTS = 1 << 20
FIRST_TABLE_SLOTS = 1 << 10
_ORPHANS_TOLERATED = 1 << 16
_RECORDS_TO_FIND_A_UMI = 200_000
_MAX_PROBES = 512
_RECORDS_TO_FIND_PAIRS = 2000
_BYTES_TO_FIND_PAIRS = 1 << 24
_SIZE_AND_FLAG = struct.Struct("<i14xH")
MIN_LONG_READ_SHARE = 0.01  # a tenth of plasma DNA is two nucleosomes long
_NO_LABELS = np.empty(0, np.uint64)
_BASE_LETTERS = str.maketrans("0123456789abcdef", "=ACMGRSVTWYHKDBN")


class SortOrderBroken(Exception):
    """The file began sorted and went on unsorted: reads that were given up may have mates after all."""


class RecordPieces:
    """The chunks of a stream as pieces that each start at a record. Only a record that spans two chunks is copied."""

    def __init__(self, chunks: Iterable[memoryview]) -> None:
        self._chunks, self.rest = chunks, bytearray()

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        for chunk in self._chunks:
            while self.rest and chunk:
                whole = 4 + int.from_bytes(self.rest[:4], "little") if len(self.rest) >= 4 else 4
                missing = whole - len(self.rest)
                self.rest += chunk[:missing]
                chunk = chunk[missing:]
                if len(self.rest) == whole or whole > MAX_RECORD_BYTES:
                    yield np.frombuffer(self.rest, np.uint8)
            if chunk:
                yield np.frombuffer(chunk, np.uint8)

    def keep(self, unread: NDArray[np.uint8]) -> None:
        """The caller gives back the end of each piece, from the first record that is not whole."""
        self.rest = bytearray(unread.data)


class MatePairer:
    """The state of one pass. While records arrive sorted, reads whose mate cannot come are let go."""

    def __init__(self, header: AlignmentHeader, name: str, *, may_be_sorted: bool, calls: CallFinder | None) -> None:
        self._name, self._calls = name, calls
        self._names = list(header.lengths)
        self._lengths = np.array(list(header.lengths.values()), np.int64)
        self._marked_in_header = header.marks_duplicates
        self._long_read_platform = header.has_long_read_platform
        self._paired = True
        self._first_bins = np.append(0, np.cumsum(np.maximum(-(-self._lengths // READ_COUNT_BIN), 1)))
        self._read_counts = np.zeros(self._first_bins[-1], np.uint32)
        self._waiting = np.zeros(FIRST_TABLE_SLOTS, kernel.WAITING_READ)
        self._tally = np.zeros(kernel.TALLY_SLOTS, np.int64)
        self._tally[kernel.OUT_OF_ORDER] = not may_be_sorted
        self._contigs = np.empty(BATCH_FRAGMENTS, np.int32)
        self._keys = np.empty(BATCH_FRAGMENTS, np.int64)
        self._umis = np.zeros(BATCH_FRAGMENTS, np.uint64)
        self._labels = np.empty((BATCH_FRAGMENTS if calls else 0, 2), np.uint64)
        self._chunks_per_probe = 1
        self.probes: list[Probe] = []

    @property
    def records(self) -> int:
        return int(self._tally[kernel.RECORDS])

    @property
    def removed(self) -> dict[str, int]:
        return dict(zip(kernel.FILTERS, self._tally.tolist(), strict=False))

    @property
    def duplicates_marked(self) -> bool:
        return self._marked_in_header or bool(self._tally[kernel.DUPLICATE])

    @property
    def layout(self) -> Layout:
        if self._paired:
            return "paired"
        examined = self.records - self._tally[: kernel.NOT_INWARD].sum()
        has_long_reads = self._tally[kernel.LONG_READS] > MIN_LONG_READ_SHARE * examined
        return "long_reads" if has_long_reads or self._long_read_platform else "single_end"

    @property
    def read_counts(self) -> dict[str, NDArray[np.uint32]]:
        return dict(zip(self._names, np.split(self._read_counts, self._first_bins[1:-1]), strict=True))

    def pair(self, chunks: Iterator[memoryview], *, read_umis: bool) -> Iterator[FragmentBatch]:
        """Batches that are valid until the next one is asked for."""
        self._paired, head = _starts_with_pairs(chunks)
        pieces = RecordPieces(itertools.chain([head], chunks))
        for index, records in enumerate(pieces):
            wanted = 0 if index % self._chunks_per_probe else 4 if len(self.probes) >= 64 else 64
            probes = np.empty((wanted, 3), np.int64)
            offset, status, first_record = 0, -1, self.records
            is_sorted = not self._tally[kernel.OUT_OF_ORDER]
            labels = self._calls.label(records, are_sorted=is_sorted) if self._calls else _NO_LABELS
            while status != NEEDS_DATA:
                status, offset = kernel.pair_records(
                    records, offset, self._lengths, self._paired, read_umis and self._may_have_umis(),
                    self._first_bins, self._read_counts, self._waiting, self._tally,
                    self._contigs, self._keys, self._umis, probes, labels, first_record, self._labels,
                )  # fmt: skip
                if status == OUTPUT_FULL:
                    yield self._take_batch()
                elif status == TABLE_FULL:
                    self._make_room()
                elif status != NEEDS_DATA:
                    limits.RECORD_BYTES.check(struct.unpack_from("<i", records.data, offset)[0], self._name)
                    fault = "is malformed" if status == BAD_RECORD else "lies beyond its contig's end"
                    raise InputError(f"{self._name} is corrupt: record {self.records + 1:,} {fault}.")
            if self._tally[kernel.MATE_MISSING] and self._tally[kernel.OUT_OF_ORDER]:
                raise SortOrderBroken
            self._keep_probes(records, probes)
            pieces.keep(records[offset:])
        if pieces.rest:
            raise InputError(f"{self._name} is truncated: it ends inside record {self.records + 1:,}.")
        self._tally[kernel.MATE_MISSING] += self._tally[kernel.WAITING]
        yield self._take_batch()

    def _may_have_umis(self) -> bool:
        examined = self._tally[kernel.RECORDS] - self._tally[: kernel.NOT_INWARD].sum()
        return bool(self._tally[kernel.WITH_UMI] or examined < _RECORDS_TO_FIND_A_UMI)

    def _take_batch(self) -> FragmentBatch:
        count, self._tally[kernel.EMITTED] = self._tally[kernel.EMITTED], 0
        umis = self._umis[:count] if self._tally[kernel.WITH_UMI] else None
        labels = self._labels[:count] if self._calls else None
        return FragmentBatch(self._names, self._contigs[:count], self._keys[:count], umis, labels)

    def _make_room(self) -> None:
        reads = self._waiting[self._waiting["name"] != 0]
        if len(reads) >= _ORPHANS_TOLERATED and not self._tally[kernel.OUT_OF_ORDER]:
            contig, position = divmod(int(self._tally[kernel.LAST_LOCUS]), 1 << 32)
            in_reach = (reads["contig"] == contig) & (reads["outer_end"] >= position - 2 * MAX_FRAGMENT_LENGTH)
            self._tally[kernel.MATE_MISSING] += np.count_nonzero(~in_reach)
            reads = reads[in_reach]
        self._tally[kernel.WAITING] = len(reads)
        slots = len(self._waiting)
        self._waiting = np.zeros(2 * slots if 4 * len(reads) > slots else slots, kernel.WAITING_READ)
        kernel.place_reads(reads, self._waiting)

    def _keep_probes(self, data: NDArray[np.uint8], probes: np.ndarray) -> None:
        """Keep a bounded sample that is spread over the whole file."""
        for contig, start, offset in probes[: self._tally[kernel.PROBES]].tolist():
            bases = data[offset : offset + kernel.PROBE_BASES // 2].data.hex().translate(_BASE_LETTERS)
            self.probes.append(Probe(contig=self._names[contig], start=start, bases=bases))
        self._tally[kernel.PROBES] = 0
        if len(self.probes) > _MAX_PROBES:
            self.probes = self.probes[::2]
            self._chunks_per_probe *= 2


def _starts_with_pairs(chunks: Iterator[memoryview]) -> tuple[bool, memoryview]:
    """Whether at least half of the first records are paired, and what was read to tell."""
    data, offset = bytearray(), 0
    flags: list[int] = []
    for chunk in chunks:
        data += chunk
        while offset + _SIZE_AND_FLAG.size <= len(data) and len(flags) < _RECORDS_TO_FIND_PAIRS:
            size, flag = _SIZE_AND_FLAG.unpack_from(data, offset)
            flags.append(flag)
            offset += 4 + max(size, 0)
        if len(flags) == _RECORDS_TO_FIND_PAIRS or len(data) >= _BYTES_TO_FIND_PAIRS:
            break
    return 2 * sum(flag & 1 for flag in flags) >= len(flags), memoryview(data)
