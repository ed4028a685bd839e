"""Least squares for many features at once, where one person's draws are correlated alike in every feature.

The columns of `values` and the rows of `design` are draws. Each person's are adjacent, and `starts` has the first.
"""

from collections.abc import Iterator

import numpy as np

from lb_assets.cohort.arrays import Floats, Indices
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.repeated import robust_fit, solve

_CELLS_AT_ONCE = 1 << 21
_MOST_CORRELATED, _GRID_POINTS = 0.98, 30
_JUDGED = 300  # features
_TRIMMED = 0.15


def shared_correlation(values: Floats, design: Floats, starts: Indices) -> float:
    """The usual correlation of one person's draws: a trimmed mean of the features' own, by REML (Smyth et al. 2005)."""
    values = values[np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)]
    values = values[:: len(values) // _JUDGED + 1]
    least = 0.01 - 1 / max(np.diff(starts, append=len(design)).max() - 1, 1.1)
    grid, basis = np.linspace(np.arctanh(least), np.arctanh(_MOST_CORRELATED), _GRID_POINTS), _basis(design)
    deviances = np.empty((len(values), len(grid)))
    for rows, roots in _blocks(values, basis, None):
        counts = np.add.reduceat(roots, starts, axis=1)
        for point, correlation in enumerate(np.tanh(grid)):
            columns, responses, _ = _independent(values[rows], basis, starts, correlation, roots)
            inverse, squares, freedom = _least_squares(columns, responses, roots)
            spreads = np.log1p((counts - 1) * correlation) + (counts - 1) * np.log1p(-correlation)
            with np.errstate(divide="ignore", invalid="ignore"):
                own = spreads.sum(axis=1) - np.linalg.slogdet(inverse)[1] + freedom * np.log(squares)
            deviances[rows, point] = np.where(freedom > 0, own, np.nan)
    best = grid[deviances[np.isfinite(deviances).all(axis=1)].argmin(axis=1)]
    cut = int(_TRIMMED * len(best))
    return max(float(np.tanh(np.sort(best)[cut : len(best) - cut].mean())), 0) if len(best) else 0


def correlated_fit(
    values: Floats, design: Floats, starts: Indices, correlation: float, weights: Floats | None = None
) -> tuple[linear.Fit, Floats, Floats]:
    """The generalised least squares of the first column; and its robust errors, with their degrees of freedom.

    Those errors hold though the correlation is wrong, people have slopes of their own, or the spread is uneven.
    """
    basis, parts = _basis(design), np.full((6, len(values)), np.nan)
    is_repeated = len(starts) < len(design)
    for rows, roots in _blocks(values, basis, weights):
        columns, responses, spread = _independent(values[rows], basis, starts, correlation, roots)
        inverse, squares, freedom = _least_squares(columns, responses, roots)
        with np.errstate(invalid="ignore", divide="ignore"):
            coefficient, errors, robust_freedom = robust_fit(columns, responses, starts, 1, jackknife=is_repeated)[
                ..., 0
            ]
        found = coefficient * spread, inverse[:, 0, 0], squares * spread**2, freedom, errors * spread, robust_freedom
        parts[:, rows] = np.broadcast_arrays(*found)
    length = np.linalg.norm(design[:, 0])
    return linear.Fit(parts[0] / length, parts[1] / length**2, parts[2], parts[3]), parts[4] / length, parts[5]


def _basis(design: Floats) -> Floats:
    """The first column with a length of one, and the others made orthonormal."""
    directions, sizes, _ = np.linalg.svd(design[:, 1:], full_matrices=False)
    return np.column_stack([design[:, 0] / np.linalg.norm(design[:, 0]), directions[:, sizes > 1e-10 * sizes.max()]])


def _blocks(values: Floats, basis: Floats, weights: Floats | None) -> Iterator[tuple[Indices, Floats]]:
    """Some rows, and the roots of their weights, which are 0 at a gap. Rows that weigh alike share one row of roots."""
    is_plain = (np.isnan(values).sum(axis=1) == 0) & (weights is None)
    step = max(_CELLS_AT_ONCE // (basis.shape[1] * max(basis.shape)), 1)
    for kind in (np.flatnonzero(is_plain), np.flatnonzero(~is_plain)):
        for rows in (kind[start : start + step] for start in range(0, len(kind), step)):
            roots = np.isfinite(values[rows]) * (1.0 if weights is None else np.sqrt(np.nan_to_num(weights[rows])))
            yield rows, roots[:1] if is_plain[rows[0]] else roots


def _independent(
    values: Floats, basis: Floats, starts: Indices, correlation: float, roots: Floats
) -> tuple[Floats, Floats, Floats]:
    """The terms and the standardised values, with the weights and the correlation taken out; and the values' SDs."""
    present, sizes = roots > 0, np.diff(starts, append=len(basis))
    counts = np.maximum(np.add.reduceat(present.astype(float), starts, axis=1), 1)
    pulls = (1 - np.sqrt((1 - correlation) / (1 + (counts - 1) * correlation))) / counts

    def transformed(cells: Floats) -> Floats:
        cells = cells * roots[..., None]
        shared = np.repeat(np.add.reduceat(cells, starts, axis=1) * pulls[..., None], sizes, axis=1)
        return (cells - shared) * present[..., None] / np.sqrt(1 - correlation)

    moments = linear.moments(values)
    spread = np.sqrt(np.where(moments.variance > 0, moments.variance, np.nan))
    standardised = np.nan_to_num((values - moments.mean[:, None]) / spread[:, None])
    return transformed(basis[None]), transformed(standardised[..., None])[..., 0], spread


def _least_squares(columns: Floats, responses: Floats, roots: Floats) -> tuple[Floats, Floats, Floats]:
    """The inverse of the terms' products, the residual squares, and their degrees of freedom."""
    inverse, rank, _ = solve(columns.mT @ columns)
    left = responses - (responses[:, None] @ columns @ inverse @ columns.mT)[:, 0]
    return inverse, (left**2).sum(axis=1), (roots > 0).sum(axis=1) - rank
