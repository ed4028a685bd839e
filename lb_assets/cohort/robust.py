"""Centres and spreads that a few odd samples do not move, and the wild cells that alone would decide a test."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.data import Matrix

MAD_TO_SD = 1.4826
MAX_FEATURES = 20_000
_RIDGE = 0.2


def robust_z(values: NDArray[np.float64], *, least_spread: float = 1e-12) -> NDArray[np.float64]:
    centred = values - np.median(values)
    return centred / max(MAD_TO_SD * np.median(np.abs(centred)), least_spread)


def row_quantiles(values: NDArray, shares: float | list[float]) -> NDArray[np.float64]:
    """As `np.nanquantile` along rows, which would loop over them. One sort serves all, and NaN sorts last."""
    if not values.shape[1]:
        return np.full((*np.shape(shares), len(values)), np.nan)
    ordered, last = np.sort(values, axis=1), np.maximum(np.count_nonzero(~np.isnan(values), axis=1) - 1, 0)
    places, rows = np.multiply.outer(shares, last), np.arange(len(values))
    low, high = (ordered[rows, rounded(places).astype(int)] for rounded in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        return np.where(high == low, low, low + (high - low) * (places % 1).astype(np.result_type(low, np.float32)))


def well_measured(matrix: Matrix) -> Matrix:
    """Without the samples that have under half the usual number of values: they would all look average."""
    present = np.isfinite(matrix.values).sum(axis=0)
    kept = np.flatnonzero(present >= np.median(present[present > 0]) / 2) if present.any() else present[:0]
    if len(kept) == len(present):
        return matrix
    arrays = {name: getattr(matrix, name) for name in ("values", "depths", "calls", "measured", "stated")}
    arrays = {name: array[..., kept] for name, array in arrays.items() if array is not None}
    return replace(matrix, samples=[matrix.samples[i] for i in kept], **arrays)


class SamplePrecision:
    """The inverse of the samples' covariance over features, steadied by `ridge`. It is never larger than the scores."""

    def __init__(self, scores: NDArray[np.float64]) -> None:
        features, samples = scores.shape
        scaled = scores.astype(float) / np.sqrt(features)
        self.ridge = _RIDGE * max(float(np.median((scaled**2).sum(axis=0))), 1e-6)
        self._whole = None
        if samples <= features:
            self._whole = np.linalg.inv(scaled.T @ scaled + self.ridge * np.eye(samples))
        else:  # by Woodbury's identity
            root = np.linalg.cholesky(scaled @ scaled.T + self.ridge * np.eye(features))
            self._factors = np.ascontiguousarray(np.linalg.solve(root, scaled).T)

    def block(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[np.float64]:
        if self._whole is not None:
            return self._whole[np.ix_(rows, columns)]
        return ((rows[:, None] == columns) - self._factors[rows] @ self._factors[columns].T) / self.ridge


def standardise(
    values: NDArray[np.float64], *, limit: float = 5, least_present: float = 0.8
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Robust z-scores, clipped at `limit`, of the rows that are mostly present and vary; and those rows.

    A missing value becomes 0, the centre. Of very many rows an even spread is taken.
    """
    rows = np.flatnonzero(np.isfinite(values).sum(axis=1) >= max(least_present * values.shape[1], 1))
    rows = rows[:: len(rows) // MAX_FEATURES + 1]
    if not len(rows):
        return np.empty((0, values.shape[1])), rows
    centred = values[rows] - row_quantiles(values[rows], 0.5)[:, None]
    # The upper quartile of the deviations is steadier than their median in a small cohort.
    spread = row_quantiles(np.abs(np.nan_to_num(centred, copy=False)), 0.75) / 1.15
    varying = spread > 1e-9 * np.abs(np.nanmean(values[rows], axis=1)) + 1e-300
    return np.clip(centred[varying] / spread[varying, None], -limit, limit), rows[varying]


Floats = NDArray[np.float64]

_MIN_VALUES = 6
_LEAST_SDS, _ALPHA = 6, 0.001
_OVER_THE_USUAL = 2.2  # times the distance that a table's own tails reach
_ALWAYS_WILD = 10  # times the sum of squares of the other cells; public tables reach 8


def distances(values: Floats) -> tuple[Floats, NDArray[np.intp], Floats]:
    """Each row's furthest cell: how many SDs of the others it is from their mean, its column, and the others' number.

    The distance is 0 in a row that is short, or mostly one value: a marker that few samples have is no outlier.
    """
    present, rows = np.isfinite(values), np.arange(len(values))
    count = present.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.sum(values, axis=1, where=present, dtype=float) / count
        columns = np.where(present, np.abs(values - means[:, None]), 0).argmax(axis=1)
        present[rows, columns] = False
        means = np.sum(values, axis=1, where=present, dtype=float) / (count - 1)
        squares = np.sum((values - means[:, None]) ** 2, axis=1, where=present)
        found = np.abs(values[rows, columns] - means) / np.sqrt(squares / (count - 2))
    at_floor = (values == np.fmin.reduce(values, axis=1, keepdims=True)).sum(axis=1)
    is_judged = (count >= _MIN_VALUES) & (2 * at_floor < count) & np.isfinite(found) & (squares > 1e-18 * means**2)
    return np.where(is_judged, found, 0), columns, count - 1.0


def wild_distance(found: Floats, others: Floats) -> float:
    """The distance from which a cell stands out in its table, given `distances`. Heavy tails and chance raise it."""
    ordered, others = np.sort(found[found > 0])[::-1], others[found > 0]
    if not len(ordered):
        return np.inf
    usual = ordered[2 + len(ordered) // 100] if len(ordered) > 2 else 0
    by_chance = -special.stdtrit(np.quantile(others, 0.1) - 1, _ALPHA / others.sum())
    return float(max(min(_OVER_THE_USUAL * usual, gross_distance(np.median(others))), by_chance, _LEAST_SDS))


def gross_distance(others: float) -> float:
    """The distance at which a cell is wild among so many others, however heavy its table's tails are."""
    return float(np.sqrt(_ALWAYS_WILD * others))


def is_wild(found: Floats, others: Floats, least: float) -> NDArray[np.bool_]:
    """Such a cell stands out, and holds over half of its feature's variance."""
    return (found >= least) & (found**2 > others)


def pull_in(values: Floats, least: float) -> Floats:
    """A copy in which each wild cell has the nearest other value of its row, so that it keeps its rank."""
    found, columns, others = distances(values)
    rows = np.flatnonzero(is_wild(found, others, least))
    pulled = values.copy()
    pulled[rows, columns[rows]] = np.nan
    ends = (reduce(pulled[rows], axis=1) for reduce in (np.fmin.reduce, np.fmax.reduce))
    pulled[rows, columns[rows]] = np.clip(values[rows, columns[rows]], *ends)
    return pulled
