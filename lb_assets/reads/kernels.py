"""Numba kernels that count fragments, and the bases under them in the packed reference.

In the packed reference, G and C have their low bit set.
"""

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.native import count_bits, helper, kernel, load_first_high, load_u64
from lb_assets.formats.reference import PackedContig

BIN_SIZE = 100_000
SHORT_LENGTHS = (100, 150)
LONG_LENGTHS = (151, 220)
GC_BASES, ALL_BASES, IN_GAPS = range(3)

_LOW_BITS = np.uint64(0x5555555555555555)
_ALL_BITS = np.uint64(0xFFFFFFFFFFFFFFFF)

Bytes = NDArray[np.uint8]
Counts = NDArray[np.int64]
Lengths = NDArray[np.int32]
Bounded = tuple[Bytes, Counts, Counts]


def bounded(contig: PackedContig) -> Bounded:
    """The bases and gaps for a kernel. A last gap, from the contig's end on, keeps every read in bounds."""
    return contig.packed, np.append(contig.gap_starts, contig.length), np.append(contig.gap_ends, 1 << 62)


@kernel
def count_midpoints(starts: Counts, lengths: Lengths, bins: Counts) -> None:
    """Add to the counts of all, short and long fragments in each midpoint's bin."""
    for row in range(len(starts)):
        length = lengths[row]
        bin_index = (starts[row] + length // 2) // BIN_SIZE
        bins[bin_index, 0] += 1
        bins[bin_index, 1] += (length >= SHORT_LENGTHS[0]) & (length <= SHORT_LENGTHS[1])
        bins[bin_index, 2] += (length >= LONG_LENGTHS[0]) & (length <= LONG_LENGTHS[1])


@kernel
def count_fragment_bases(
    starts: Counts, lengths: Lengths, packed: Bytes, gap_starts: Counts, gap_ends: Counts, totals: Counts
) -> None:
    """Add the G or C bases and all bases of the fragments that touch no gap, and count those centred in one."""
    gap = 0
    for row in range(len(starts)):
        start, end = starts[row], starts[row] + lengths[row]
        while gap_ends[gap] <= start:
            gap += 1
        if end <= gap_starts[gap]:
            totals[GC_BASES] += count_gc(packed, start, end)
            totals[ALL_BASES] += end - start
        else:
            totals[IN_GAPS] += gap_starts[gap] <= (start + end) // 2 < gap_ends[gap]


@kernel
def count_bin_bases(packed: Bytes, gap_starts: Counts, gap_ends: Counts, bins: Counts) -> None:
    """Add the G or C bases and the known bases of each bin."""
    start = 0
    for gap in range(len(gap_starts)):
        while start < gap_starts[gap]:
            end = min(gap_starts[gap], (start // BIN_SIZE + 1) * BIN_SIZE)
            bins[start // BIN_SIZE, GC_BASES] += count_gc(packed, start, end)
            bins[start // BIN_SIZE, ALL_BASES] += end - start
            start = end
        start = gap_ends[gap]


@kernel
def find_motifs(
    starts: Counts,
    lengths: Lengths,
    wanted: NDArray[np.bool_],
    packed: Bytes,
    gap_starts: Counts,
    gap_ends: Counts,
    outside: int,
    inside: int,
    numbers: Lengths,
    motifs: Lengths,
) -> None:
    """Write the motif at the left and the right end of each wanted fragment, unless a base of it is unknown.

    `numbers` gives each side's motif for the bases as the plus strand has them.
    """
    size, gap = outside + inside, 0
    for row in range(len(starts)):
        if not wanted[row] or lengths[row] < inside:
            continue
        left, right = starts[row] - outside, starts[row] + lengths[row] - inside
        while gap_ends[gap] <= left:
            gap += 1
        if left >= 0 and left + size <= gap_starts[gap]:
            motifs[0, row] = numbers[0, _bases(packed, left, size)]
        last_gap = gap
        while gap_ends[last_gap] <= right:
            last_gap += 1
        if right + size <= gap_starts[last_gap]:
            motifs[1, row] = numbers[1, _bases(packed, right, size)]


@helper
def _bases(packed: Bytes, position: int, size: int) -> int:
    word = load_first_high(packed, position >> 2) << np.uint64(2 * (position & 3))
    return np.int64(word >> np.uint64(64 - 2 * size))  # type: ignore[return-value]


@helper
def count_gc(packed: Bytes, start: int, end: int) -> int:
    first, last = start >> 5, (end - 1) >> 5
    before = load_first_high(packed, 8 * first) & _LOW_BITS & ~(_ALL_BITS >> np.uint64(2 * (start & 31)))
    through = load_first_high(packed, 8 * last) & _LOW_BITS & _ALL_BITS << np.uint64(62 - 2 * ((end - 1) & 31))
    count = count_bits(through)
    for index in range(first, last):
        count += count_bits(load_u64(packed, 8 * index) & _LOW_BITS)
    return np.int64(count - count_bits(before))  # type: ignore[return-value]


@kernel
def count_classes(
    midpoints: Counts, classes: NDArray[np.int32], starts: Counts, ends: Counts, rows: Counts, counts: NDArray[np.int32]
) -> None:
    """Add each fragment's classes (a row for each) to the `counts` of every interval that holds its midpoint.

    `rows` has the first and the last fragment, exclusive, that can lie in each interval.
    """
    for interval in range(len(starts)):
        for row in range(rows[0, interval], rows[1, interval]):
            if starts[interval] <= midpoints[row] < ends[interval]:
                for side in range(len(classes)):
                    counts[interval, classes[side, row]] += 1
