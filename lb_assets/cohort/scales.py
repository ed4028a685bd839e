"""What a matrix's values are, and how they are brought to a scale on which t-tests hold."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.matrix_info import Scale

SCALE_MEANINGS: dict[Scale, str] = {
    "counts": "counts, and tested as log2 after division by median-of-ratios size factors",
    "abundance": "abundances, and tested as log2",
    "linear": "ready for testing as they are",
}
_MIN_COUNT_FEATURES = 20


def guess_scale(values: NDArray[np.float64]) -> Scale:
    present = values[np.isfinite(values)]
    if not len(present) or present.min() < 0 or present.max() <= 1:
        return "linear"
    if (present == np.rint(present)).all() and present.max() > 20 and len(values) >= _MIN_COUNT_FEATURES:
        return "counts"
    return "abundance" if present.max() > 50 and present.max() > 4 * np.median(present) else "linear"


def for_testing(matrix: Matrix) -> Matrix:
    values = matrix.values
    if matrix.info.scale == "counts":
        return replace(matrix, values=np.log2(values / _size_factors(values) + 1), depths=np.nansum(values, axis=0))
    if matrix.info.scale == "abundance":
        offset = np.quantile(values[values > 0], 0.01) if (values == 0).any() else 0
        return replace(matrix, values=np.log2(values + offset))
    return matrix


def _size_factors(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Library sizes where too few features are seen in every sample. NaN for an empty library."""
    totals = np.nansum(counts, axis=0)
    filled = totals > 0
    everywhere = counts[(counts[:, filled] > 0).all(axis=1)][:, filled]
    factors = np.full(len(totals), np.nan)
    if len(everywhere) >= _MIN_COUNT_FEATURES:
        logs = np.log(everywhere)
        factors[filled] = np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0))
    else:
        factors[filled] = totals[filled] / np.median(totals[filled])
    return factors
