"""Numba kernels over fragments and the packed reference, in which G and C have their low bit set."""

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.native import count_bits, helper, kernel, load_u8, load_u64, swap_bytes

BIN_SIZE = 100_000
SHORT_LENGTHS = (100, 150)
LONG_LENGTHS = (151, 220)
LEFT_ENDS, RIGHT_ENDS = 0, 1
GC_BASES, ALL_BASES, IN_GAPS = range(3)

_LOW_BITS = np.uint64(0x5555555555555555)
_ALL_BITS = np.uint64(0xFFFFFFFFFFFFFFFF)

Bytes = NDArray[np.uint8]
Counts = NDArray[np.int64]


@kernel
def count_lengths(starts: Counts, lengths: NDArray[np.int32], histogram: Counts, bins: Counts) -> None:
    """Add to the length histogram, and to the short and long counts of each midpoint's bin."""
    for row in range(len(starts)):
        length = lengths[row]
        histogram[length] += 1
        bin_index = (starts[row] + length // 2) // BIN_SIZE
        bins[bin_index, 0] += (length >= SHORT_LENGTHS[0]) & (length <= SHORT_LENGTHS[1])
        bins[bin_index, 1] += (length >= LONG_LENGTHS[0]) & (length <= LONG_LENGTHS[1])


@kernel
def count_sequence(
    starts: Counts,
    lengths: NDArray[np.int32],
    counts_for_gc: NDArray[np.bool_],
    packed: Bytes,
    gap_starts: Counts,
    gap_ends: Counts,
    motifs: Counts,
    totals: Counts,
) -> None:
    """Add the four reference bases at each end, as read on the plus strand, and the GC of some.

    The last gap must start at the contig's end and never end: that keeps every read in bounds.
    """
    gap = 0
    for row in range(len(starts)):
        start, end = starts[row], starts[row] + lengths[row]
        while gap_ends[gap] <= start:
            gap += 1
        last_gap = gap
        while gap_ends[last_gap] <= end - 4:
            last_gap += 1
        if end - start >= 4:
            if start + 4 <= gap_starts[gap]:
                motifs[LEFT_ENDS, _four_bases(packed, start)] += 1
            if end <= gap_starts[last_gap]:
                motifs[RIGHT_ENDS, _four_bases(packed, end - 4)] += 1
        if not counts_for_gc[row]:
            continue
        if end <= gap_starts[gap]:
            totals[GC_BASES] += count_gc(packed, start, end)
            totals[ALL_BASES] += end - start
        else:
            totals[IN_GAPS] += gap_starts[gap] <= (start + end) // 2 < gap_ends[gap]


@kernel
def count_bin_bases(packed: Bytes, gap_starts: Counts, gap_ends: Counts, bins: Counts) -> None:
    """Add the G or C bases and the known bases of each bin. Gaps are as for `count_sequence`."""
    start = 0
    for gap in range(len(gap_starts)):
        while start < gap_starts[gap]:
            end = min(gap_starts[gap], (start // BIN_SIZE + 1) * BIN_SIZE)
            bins[start // BIN_SIZE, GC_BASES] += count_gc(packed, start, end)
            bins[start // BIN_SIZE, ALL_BASES] += end - start
            start = end
        start = gap_ends[gap]


@helper
def _four_bases(packed: Bytes, position: int) -> int:
    both = load_u8(packed, position >> 2) << 8 | load_u8(packed, (position + 3) >> 2)
    return both >> (8 - 2 * (position & 3)) & 0xFF


@helper
def _word(packed: Bytes, index: int) -> np.uint64:
    """32 bases, the first in the high bits, padded after the last byte."""
    if 8 * index + 8 <= len(packed):
        return swap_bytes(load_u64(packed, 8 * index))
    word = np.uint64(0)
    for byte in range(8 * index, len(packed)):
        word |= np.uint64(load_u8(packed, byte)) << np.uint64(56 - 8 * (byte & 7))
    return word


@helper
def count_gc(packed: Bytes, start: int, end: int) -> int:
    first, last = start >> 5, (end - 1) >> 5
    before = _word(packed, first) & _LOW_BITS & ~(_ALL_BITS >> np.uint64(2 * (start & 31)))
    through = _word(packed, last) & _LOW_BITS & _ALL_BITS << np.uint64(62 - 2 * ((end - 1) & 31))
    count = count_bits(through)
    for index in range(first, last):
        count += count_bits(load_u64(packed, 8 * index) & _LOW_BITS)
    return np.int64(count - count_bits(before))  # type: ignore[return-value]
