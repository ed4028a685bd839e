"""Cleveland's (1979) robust local line, as R's `lowess` fits it. statsmodels' would import pandas to do so."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ROBUST_ROUNDS = 3
_STEP = 0.01  # of the range: points nearer than this to a fitted one are interpolated


def lowess(x: Floats, y: Floats, span: float) -> tuple[Floats, Floats]:
    """The knots of the curve, in rising order, and its height at each. A line is fitted to a `span` of the points."""
    order = np.argsort(x, kind="stable")
    x, y, size = x[order], y[order], int(np.clip(span * len(x) + 1e-10, 2, len(x)))
    knots, step = [x[0]], _STEP * np.ptp(x)
    while knots[-1] < x[-1]:
        following, furthest = np.searchsorted(x, [knots[-1], knots[-1] + step], "right")
        knots.append(x[max(following, min(furthest, len(x) - 1) - 1)])
    windows = []
    for knot, first in zip(knots, np.searchsorted((x[:-size] + x[size:]) / 2, knots), strict=True):
        apart = np.abs(x[first : first + size] - knot)
        apart /= max(apart.max(), 1e-300)
        nearness = 1 - apart * apart * apart
        windows.append((slice(first, first + size), nearness * nearness * nearness))
    centred, at, trust = x - x.mean(), np.array(knots) - x.mean(), np.ones(len(x))
    terms = np.array([np.ones(len(x)), centred, centred**2, y, centred * y])
    for _ in range(_ROBUST_ROUNDS + 1):
        weighted = terms * np.maximum(trust, 1e-12)  # so that a window of outliers alone still has a line
        sums = np.array([weighted[:, rows] @ nearness for rows, nearness in windows]).T
        mean_x, square, mean_y, product = sums[1:] / sums[0]
        heights = mean_y + (at - mean_x) * (product - mean_x * mean_y) / np.maximum(square - mean_x**2, 1e-12)
        errors = np.abs(y - np.interp(x, knots, heights))
        trust = (1 - np.minimum(errors / max(6 * np.median(errors), 1e-300), 1) ** 2) ** 2
    return np.array(knots), heights
