"""Numba kernels that count fragments in intervals, which may overlap."""

import numpy as np
from numpy.typing import NDArray

from lb_assets.assays.fragmentomics.lengths import SHORT_LIMIT
from lb_assets.formats.native import kernel

LENGTH_STATISTICS = ("mean_length", "median_length", "sd_length", "min_length", "max_length", "short_fraction")

Positions = NDArray[np.int64]
Counts = NDArray[np.int32]


@kernel
def count_classes(
    midpoints: Positions, classes: Counts, starts: Positions, ends: Positions, rows: Positions, counts: Counts
) -> None:
    """Add each fragment's classes (a row for each) to the `counts` of every interval that holds its midpoint.

    `rows` has the first and the last fragment, exclusive, that can lie in each interval.
    """
    for interval in range(len(starts)):
        for row in range(rows[0, interval], rows[1, interval]):
            if starts[interval] <= midpoints[row] < ends[interval]:
                for side in range(len(classes)):
                    counts[interval, classes[side, row]] += 1


@kernel
def describe_lengths(histograms: Counts, totals: Counts, statistics: NDArray[np.float64]) -> None:
    """Write each histogram's `LENGTH_STATISTICS`, unless it is empty. Column 0 holds no length."""
    for interval in range(len(histograms)):
        total = int(totals[interval])
        seen = bases = squares = short = middles = shortest = length = 0
        while seen < total:
            length += 1
            count = histograms[interval, length]
            if count:
                middles += length * ((seen <= (total - 1) // 2) & (seen + count > (total - 1) // 2))
                middles += length * ((seen <= total // 2) & (seen + count > total // 2))
                shortest = shortest if seen else length
                seen, short = seen + count, short + count * (length <= SHORT_LIMIT)
                bases, squares = bases + count * length, squares + count * length * length
        if total:
            mean, row = bases / total, statistics[interval]
            row[0], row[1], row[2] = mean, middles / 2, np.sqrt(max(squares / total - mean * mean, 0.0))
            row[3], row[4], row[5] = shortest, length, short / total
