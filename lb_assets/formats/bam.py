"""Pair the records of an inflated BAM stream into fragments, in any sort order and without an index."""

from collections.abc import Iterator

import numpy as np

from lb_assets.errors import InputError
from lb_assets.formats import bam_kernel as kernel
from lb_assets.formats.alignment_header import AlignmentHeader
from lb_assets.formats.fragments import MAX_FRAGMENT_LENGTH, FragmentBatch, Probe

BATCH_FRAGMENTS = 1 << 20
FIRST_TABLE_SLOTS = 1 << 10
_ORPHANS_TOLERATED = 1 << 16
_RECORDS_TO_FIND_A_UMI = 200_000
_MAX_PROBES = 512
_BASE_LETTERS = str.maketrans("0123456789abcdef", "=ACMGRSVTWYHKDBN")


class SortOrderBroken(Exception):
    """The file began sorted and went on unsorted: reads that were given up may have mates after all."""


class MatePairer:
    """The state of one pass. While records arrive sorted, reads whose mate cannot come are let go."""

    def __init__(self, header: AlignmentHeader, name: str, *, may_be_sorted: bool) -> None:
        self._name = name
        self._names = list(header.lengths)
        self._lengths = np.array(list(header.lengths.values()), np.int64)
        self._marked_in_header = header.marks_duplicates
        self._waiting = np.zeros(FIRST_TABLE_SLOTS, kernel.WAITING_READ)
        self._tally = np.zeros(kernel.TALLY_SLOTS, np.int64)
        self._tally[kernel.OUT_OF_ORDER] = not may_be_sorted
        self._contigs = np.empty(BATCH_FRAGMENTS, np.int32)
        self._keys = np.empty(BATCH_FRAGMENTS, np.int64)
        self._umis = np.zeros(BATCH_FRAGMENTS, np.uint64)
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

    def pair(self, chunks: Iterator[bytes], *, read_umis: bool) -> Iterator[FragmentBatch]:
        """Batches that are valid until the next one is asked for."""
        rest = b""
        for index, chunk in enumerate(chunks):
            data = rest + chunk
            wanted = 0 if index % self._chunks_per_probe else 4 if len(self.probes) >= 64 else 64
            probes = np.empty((wanted, 3), np.int64)
            records, offset, status = np.frombuffer(data, np.uint8), 0, -1
            while status != kernel.NEEDS_DATA:
                status, offset = kernel.pair_records(
                    records, offset, self._lengths, read_umis and self._may_have_umis(), self._waiting,
                    self._tally, self._contigs, self._keys, self._umis, probes,
                )  # fmt: skip
                if status == kernel.OUTPUT_FULL:
                    yield self._take_batch()
                elif status == kernel.TABLE_FULL:
                    self._make_room()
                elif status != kernel.NEEDS_DATA:
                    fault = "is malformed" if status == kernel.BAD_RECORD else "lies beyond its contig's end"
                    raise InputError(f"{self._name} is corrupt: record {self.records + 1:,} {fault}.")
            if self._tally[kernel.MATE_MISSING] and self._tally[kernel.OUT_OF_ORDER]:
                raise SortOrderBroken
            self._keep_probes(data, probes)
            rest = data[offset:]
        if rest:
            raise InputError(f"{self._name} is truncated: it ends inside record {self.records + 1:,}.")
        self._tally[kernel.MATE_MISSING] += self._tally[kernel.WAITING]
        yield self._take_batch()

    def _may_have_umis(self) -> bool:
        examined = self._tally[kernel.RECORDS] - self._tally[: kernel.NOT_INWARD].sum()
        return bool(self._tally[kernel.WITH_UMI] or examined < _RECORDS_TO_FIND_A_UMI)

    def _take_batch(self) -> FragmentBatch:
        count, self._tally[kernel.EMITTED] = self._tally[kernel.EMITTED], 0
        umis = self._umis[:count] if self._tally[kernel.WITH_UMI] else None
        return FragmentBatch(self._names, self._contigs[:count], self._keys[:count], umis)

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

    def _keep_probes(self, data: bytes, probes: np.ndarray) -> None:
        """Keep a bounded sample that is spread over the whole file."""
        for contig, start, offset in probes[: self._tally[kernel.PROBES]].tolist():
            bases = data[offset : offset + kernel.PROBE_BASES // 2].hex().translate(_BASE_LETTERS)
            self.probes.append(Probe(contig=self._names[contig], start=start, bases=bases))
        self._tally[kernel.PROBES] = 0
        if len(self.probes) > _MAX_PROBES:
            self.probes = self.probes[::2]
            self._chunks_per_probe *= 2
