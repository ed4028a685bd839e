"""The methylation calls of a sample's records, spooled to a scratch file while the records are paired."""

import mmap
from collections import defaultdict
from collections.abc import Mapping
from typing import IO

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.alignments import call_kernel as kernel
from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.reference import Reference

_SMALLEST_RECORD = 37
_BYTES_BETWEEN_RELEASES = 1 << 26


class CallFinder:
    """`cytosines` has a row of `call_kernel`'s tally for each contig, and `tagged_reads` its tally of tags."""

    def __init__(self, chemistry: Chemistry, reference: Reference, spool: IO[bytes]) -> None:
        self.chemistry, self.reference = chemistry, reference
        self.tagged_reads = np.zeros(4, np.int64)
        self._spool, self._spooled, self._unreleased = spool, 0, 0
        self._genome = reference.mapped()
        self._lanes: list[tuple[list[str], NDArray[np.int64]]] = []
        self._places = np.empty((0, 2), np.int64)
        self._labels, self._calls = np.empty(0, np.uint64), np.empty(0, np.uint32)
        self._chances = np.empty((kernel.LONGEST_READ, 4), np.int32)
        spool.seek(0)

    def begin_lane(self, lengths: Mapping[str, int]) -> None:
        """A contig gets no calls if the reference lacks it, or has another sequence under its name."""
        places = [
            (self.reference.contig(name).first_byte, length) if self.reference.lengths.get(name) == length else (0, 0)
            for name, length in lengths.items()
        ]
        self._places = np.array(places, np.int64)
        self._lanes.append((list(lengths), np.zeros((len(lengths), 4), np.int64)))

    def label(self, records: NDArray[np.uint8], *, are_sorted: bool) -> NDArray[np.uint64]:
        """The label of each whole record, by which its calls are found again. Valid until the next are asked for."""
        if len(records) > len(self._calls):
            self._labels = np.empty(2 * len(records) // _SMALLEST_RECORD + 1, np.uint64)
            self._calls = np.empty(2 * len(records), np.uint32)
        genome = np.frombuffer(self._genome, np.uint8)
        shared = genome, self._places, self._spooled, self._labels, self._calls, self._lanes[-1][1]
        if self.chemistry == "tags":
            count = kernel.call_tagged(records, self._chances, self.tagged_reads, *shared)
        else:
            count = kernel.call_converted(records, self.chemistry == "taps", *shared)
        self._spool.write(self._calls[:count].data)
        self._spooled, self._unreleased = self._spooled + count, self._unreleased + len(records)
        if are_sorted and self._unreleased > _BYTES_BETWEEN_RELEASES:  # what lies behind would count as memory in use
            self._genome.madvise(mmap.MADV_DONTNEED)
            self._unreleased = 0
        return self._labels

    @property
    def cytosines(self) -> dict[str, tuple[int, int, int, int]]:
        totals: dict[str, NDArray] = defaultdict(lambda: np.zeros(4, np.int64))
        for names, tallies in self._lanes:
            for row in np.flatnonzero(tallies.any(axis=1)):
                totals[names[row]] += tallies[row]
        return {name: tally.tolist() for name, tally in totals.items()}

    def spooled(self) -> NDArray[np.uint8]:
        """All calls so far. They take memory only while the array is in use."""
        self._genome.madvise(mmap.MADV_DONTNEED)
        self._spool.write(bytes(4))  # so that there is a call to look at after the last
        self._spool.flush()
        return np.frombuffer(mmap.mmap(self._spool.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
