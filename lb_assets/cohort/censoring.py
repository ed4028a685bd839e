"""A value past a detection limit is an interval. These functions give it a number that does not name its plate.

Limits vary by plate, and plates often by label, so any fixed stand-in for such a cell gives the label away. A draw from
the feature's own distribution, within the cell's interval, gives every plate the same distribution.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import special

from lb_assets.cohort.arrays import Array, Flags, Floats, Indices
from lb_assets.cohort.piles import as_limits, find_piles
from lb_assets.cohort.stats.linear import benjamini_hochberg, moments

Sides = NDArray[np.int8]

UNSTATED = 2  # the size of a side whose limit is not stated, as in "not detected"
TYPED = 3  # and of one whose limit was typed as a plain number
MIN_POOLED = 5  # a stored number is the mean of at least so many measurements
_MAX_KNOTS = 24
_MAX_Z = 5.0
_FURTHEST_Z = -35  # past which a float cannot hold the share under it
_MAX_FACTORS, _SAMPLES_A_FACTOR, _SWEEPS = 8, 20, 25
_FITTING_SWEEPS = 12  # after which the loadings move only by chance
_MIN_TO_KEY = 2
_UNEVEN_ALPHA, _UNEVEN_FDR = 0.005, 0.5
_UNEVEN_MODEL_ALPHA = 0.05  # a model adds up what no single test would find


@dataclass(frozen=True)
class Cells:
    """Features by samples. Where `sides` is -1 or 1, `values` holds the lower or upper limit; NaN if it is unstated.

    `row_keys` and `name_keys` are of the features' and samples' names. `has_piles` says that other limits may have
    been typed as numbers. With `classes`, the draws of each class are stratified.
    """

    values: Floats
    sides: Sides
    row_keys: NDArray[np.uint64]
    name_keys: NDArray[np.uint64]
    has_piles: bool = False
    classes: Indices | None = None

    @cached_property
    def column_keys(self) -> NDArray[np.uint64]:
        """Each sample's seed is of its own measurements, so that its name, its place and its company change no draw.

        Samples with hardly a measurement would then all be drawn alike, so those are seeded by their names.
        """
        is_measured = (self.sides == 0) & np.isfinite(self.values)
        hashes = _mix(self.values.astype(np.float32).view(np.uint32) + self.row_keys[:, None])
        own = np.sum(hashes, axis=0, where=is_measured, dtype=np.uint64)
        return np.where(is_measured.sum(axis=0) < _MIN_TO_KEY, self.name_keys, own)

    def of(self, columns: Indices) -> "Cells":
        return replace(
            self, values=self.values[:, columns], sides=self.sides[:, columns], name_keys=self.name_keys[columns]
        )

    def with_limits(self, piles: dict[int, Floats]) -> "Cells":
        """The cells, with each number of `find_piles` as the limit that it stands for."""
        if not piles:
            return self
        values, sides = as_limits(self.values, self.sides, piles)
        return replace(self, values=values, sides=sides)

    def uniforms(self, rows: Indices, columns: Indices, turn: int) -> Floats:
        keys = _mix(self.row_keys + np.uint64(turn))[rows] ^ self.column_keys[columns]
        if self.classes is None:
            return _uniforms(keys)
        cells = {"row": rows, "side": self.sides[rows, columns], "limit": self.values[rows, columns]}
        frame = pl.DataFrame(cells | {"class": self.classes[columns], "key": _mix(~keys)})
        rank = pl.col("key").rank("dense")  # a sample that was entered twice is drawn alike
        ranks, counts = (
            frame.select(rank.over(*cells, "class"), n=pl.n_unique("key").over(*cells, "class")).to_numpy().T
        )
        return (ranks - _uniforms(keys)) / counts


def keyed_cells(values: Floats, sides: Sides, features: Sequence[str], samples: Sequence[str]) -> Cells:
    """From a matrix's. A limit that was typed as a number is left as one: each fit finds those in its own samples."""
    is_typed = np.abs(sides) == TYPED
    if sides.any():
        values, sides = np.where(np.abs(sides) == UNSTATED, np.nan, values), np.sign(sides) * ~is_typed
    return Cells(values, sides, _name_keys(features), _name_keys(samples), has_piles=bool(is_typed.any()))


class Distributions(BaseModel):
    """Each feature's distribution, as a summary that holds no sample's value.

    `curves` has values over their normal scores, for the rows that met a limit; any other row is taken as normal.
    Under `floors` and over `ceilings` nothing can be told apart. `loadings` are of the factors that the scores share.
    `piles` are the limits that were typed as numbers.
    """

    means: Array
    deviations: Array
    floors: Array
    ceilings: Array
    curves: dict[int, Array]
    loadings: Array
    piles: dict[int, Array] = {}

    def fill(self, cells: Cells) -> Floats:
        """The values, with a draw in each cell that is past a limit."""
        cells = cells.with_limits(self.piles)
        filled = cells.values.copy(order="K")
        if cells.sides.any():
            scores = _Scores(self, cells)
            for sweep in range(_SWEEPS if self.loadings.size else 0):
                scores.redraw(self.loadings, sweep)
            for row in np.flatnonzero(cells.sides.any(axis=1)).tolist():
                values, knots = self.curve(row)
                past = cells.sides[row] != 0
                filled[row, past] = np.interp(scores.z[row, past], knots, values)
            filled = np.where(cells.sides < 0, np.fmin(filled, cells.values), filled)
            filled = np.where(cells.sides > 0, np.fmax(filled, cells.values), filled)
        floors, ceilings = self.floors[:, None], self.ceilings[:, None]
        np.copyto(filled, floors, where=filled < floors)
        np.copyto(filled, ceilings, where=filled > ceilings)
        return filled

    def curve(self, row: int) -> Floats:
        ends = np.array([-_MAX_Z, _MAX_Z])
        return self.curves.get(row, np.array([self.means[row] + ends * self.deviations[row], ends]))


def level_groups(*columns: Sequence[object]) -> list[Flags]:
    """The samples of each level of each column, such as the label and the batch. None is no level."""
    levels = [(cells, level) for cells in columns for level in dict.fromkeys(cells) if level is not None]
    return [np.array([cell == level for cell in cells]) for cells, level in levels]


def fit_distributions(cells: Cells, groups: Sequence[Flags] = (), *, for_model: bool = False) -> Distributions:
    """Learn the distributions from `cells`. `groups` serve only to find limits that are unstated and uneven.

    A model can tell plates apart by how their features covary, so `for_model` learns that too. A model is also shared,
    so whatever could give a sample's value back is then rounded.
    """
    piles = find_piles(np.where(cells.sides == 0, cells.values, np.nan)) if cells.has_piles else {}
    cells = cells.with_limits(piles)
    values, sides = cells.values, cells.sides
    spread = moments(values)
    deviations = np.sqrt(np.nan_to_num(spread.variance))
    steps = np.exp2(np.floor(np.log2(np.where(deviations > 0, deviations, 1) / 16)))
    means = np.where(spread.count >= (MIN_POOLED if for_model else 1), spread.mean, np.nan)
    if for_model:
        means, deviations = np.rint(means / steps) * steps, np.rint(deviations / steps) * steps
    bounds, alpha = np.full((2, len(values)), np.nan), _UNEVEN_MODEL_ALPHA if for_model else _UNEVEN_ALPHA
    for bound, side in zip(bounds, (-1, 1), strict=True):
        unstated = (sides == side) & np.isnan(values)
        if not len(rows := np.flatnonzero(unstated.any(axis=1))):
            continue
        floors = _unstated_floors(-side * cells.values[rows], -side * cells.sides[rows], groups, alpha)
        bound[rows] = -side * (np.floor(floors / steps[rows]) * steps[rows] if for_model else floors)
        past = unstated | (side * values > side * bound[:, None])
        values, sides = np.where(past, bound[:, None], values), np.where(past, side, sides)
    curves = {}
    for row in np.flatnonzero(((sides != 0) & np.isfinite(values)).any(axis=1)).tolist():
        present = np.isfinite(values[row])
        bounds[:, row], curve = _fit_curve(values[row, present], sides[row, present], deviations[row])
        if curve.size:
            curves[row] = curve
    fitted = Distributions(
        means=means,
        deviations=np.where(np.isnan(means), np.nan, deviations),
        floors=bounds[0],
        ceilings=bounds[1],
        curves=curves,
        loadings=np.empty((len(values), 0)),
        piles=piles,
    )
    if for_model and curves:
        fitted.loadings = _fit_loadings(_Scores(fitted, cells))
    return fitted


def common_limits(cells: Cells, groups: Sequence[Flags] = ()) -> Floats:
    """The floors and the ceilings between which every plate measured; NaN for a feature that met no limit.

    Values that are clipped to these need no draw. A limit that only a few cells have, as of a diluted sample, is
    passed over.
    """
    if cells.has_piles:
        cells = cells.with_limits(find_piles(np.where(cells.sides == 0, cells.values, np.nan)))
    bounds = np.full((2, len(cells.values)), np.nan)
    for bound, side in zip(bounds, (-1, 1), strict=True):
        rows = np.flatnonzero((cells.sides == side).any(axis=1))
        values, sides = -side * cells.values[rows], -side * cells.sides[rows]
        highest_first = -np.sort(np.where(sides < 0, -values, np.nan), axis=1)
        few = np.clip(np.ceil(np.isfinite(highest_first).sum(axis=1) / MIN_POOLED), 1, MIN_POOLED).astype(int)
        floors = highest_first[np.arange(len(rows)), few - 1]
        if (unstated := ((sides < 0) & np.isnan(values)).any(axis=1)).any():
            found = _unstated_floors(values[unstated], sides[unstated], groups, _UNEVEN_MODEL_ALPHA)
            floors[unstated] = np.fmax(floors[unstated], found)
        bound[rows] = -side * floors
    return bounds


def _fit_curve(values: Floats, sides: Sides, deviation: float) -> tuple[tuple[float, float], Floats]:
    """One feature's floor and ceiling, and the knots of its Kaplan-Meier distribution."""
    order = np.lexsort((sides, values))
    values, sides = values[order], sides[order]
    floor, ceiling = _floor(values, sides < 0), -_floor(-values[::-1], sides[::-1] > 0)
    ceiling = floor if ceiling < floor else ceiling
    # Each tail's estimate is the plain one away from its own limits, so the two corrections add.
    plain = np.arange(len(values) + 1) / len(values)
    shares = _reverse_kaplan_meier(sides >= 0) + 1 - _reverse_kaplan_meier(sides[::-1] <= 0)[::-1] - plain
    inner = np.flatnonzero((sides == 0) & ~(values <= floor) & ~(values >= ceiling))
    points = np.array([values[inner], _normal_scores((shares[inner] + shares[inner + 1]) / 2)])
    count = min(len(inner) // MIN_POOLED, _MAX_KNOTS)
    starts = np.arange(count) * len(inner) // max(count, 1)
    knots = list((np.add.reduceat(points, starts, axis=1) / np.diff(starts, append=len(inner))).T)
    if not np.isnan(floor):
        knots.insert(0, np.array([floor, _normal_scores(shares[(values <= floor).sum()])]))
    if not np.isnan(ceiling):
        knots.append(np.array([ceiling, _normal_scores(shares[(values < ceiling).sum()])]))
    if knots:
        first = [_tail(knots[:3], -_MAX_Z, deviation)] if np.isnan(floor) else []
        last = [_tail(knots[:-4:-1], _MAX_Z, deviation)] if np.isnan(ceiling) else []
        knots = [*first, *knots, *last]
    return (floor, ceiling), np.array(knots).T


def _floor(ordered: Floats, is_limit: Flags) -> float:
    """The lowest limit, or the next if too few cells lie under that to learn from. NaN if many values are lower."""
    few = min(MIN_POOLED, math.ceil(is_limit.sum() / MIN_POOLED))
    return float(np.fmax.reduce(ordered[:few][is_limit[:few]], initial=np.nan))


def _reverse_kaplan_meier(is_exact: Flags) -> Floats:
    """The share of the distribution under each of the ordered cells, and then 1."""
    kept = 1 - is_exact / np.arange(1, len(is_exact) + 1)
    return np.append(np.cumprod(kept[::-1])[::-1], 1)


def _tail(knots: list[Floats], score: float, deviation: float) -> Floats:
    """A knot at `score`, on the line through the outermost ones."""
    rise, run = knots[-1] - knots[0]
    return np.array([knots[0][0] + (score - knots[0][1]) * (rise / run if run else deviation), score])


def _normal_scores(shares: Floats) -> Floats:
    return np.clip(special.ndtri(np.clip(shares, 0, 1)), -_MAX_Z, _MAX_Z)


def _unstated_floors(values: Floats, sides: Sides, groups: Sequence[Flags], alpha: float) -> Floats:
    """The limit of each row's undetected cells: its lowest value, unless a group clearly had a higher limit.

    A group that truly has less has more undetected cells and lower measurements. One with a higher limit has more
    undetected cells and yet lacks the low measurements. No cell says which limit it had, so all take the higher.
    """
    floors = np.fmin.reduce(values, axis=1, initial=np.nan)
    if not groups:
        return floors
    undetected = (sides < 0) & np.isnan(values)
    measured = np.where(sides == 0, values, np.where(sides > 0, np.inf, np.nan))
    order = np.argsort(measured, axis=1)
    ordered = np.take_along_axis(measured, order, axis=1)
    found = [_gap(ordered, group[order], undetected[:, group].sum(1), undetected[:, ~group].sum(1)) for group in groups]
    p, limits = (np.array(part) for part in zip(*found, strict=True))
    adjusted = benjamini_hochberg(p.ravel()).reshape(p.shape)
    least = np.clip(p.min(axis=0) * len(groups) / 2, 1e-300, 1)  # of two groups, only one has more undetected
    together = special.chdtrc(2 * len(values), -2 * np.log(least).sum())  # Fisher's method
    if min(adjusted.min(), together) >= alpha:
        return floors
    return np.fmax(
        floors, np.fmax.reduce(np.where((adjusted < _UNEVEN_FDR) | (p < 0.5) & (together < alpha), limits, np.nan))
    )


def _gap(ordered: Floats, in_group: Flags, undetected: Floats, others_undetected: Floats) -> tuple[Floats, Floats]:
    """For each row, the p-value of a group's lack of low measurements, and the value at which that lack ends."""
    present = ~np.isnan(ordered)
    own, rest = (np.cumsum(present & side, axis=1).astype(float) for side in (in_group, ~in_group))
    owns, rests = own[:, -1:], rest[:, -1:]
    following = np.roll(ordered, -1, axis=1)
    can_cut = np.isfinite(following) & (following > ordered)

    def likelihood(a: Floats, b: Floats) -> Floats:
        return special.xlogy(a, a) + special.xlogy(b, b) - special.xlogy(a + b, a + b)

    with np.errstate(invalid="ignore", divide="ignore"):
        lack = np.where(can_cut, np.nan_to_num(rest / rests - own / owns), 0)
        hidden, others = undetected[:, None], others_undetected[:, None]
        has_more = hidden / (hidden + owns) > others / (others + rests)
        still_more = (hidden + own) / (hidden + owns) > (others + rest) / (others + rests)
    ratios = likelihood(own, rest) + likelihood(owns - own, rests - rest) - likelihood(owns, rests)
    best = np.max(ratios, axis=1, where=(lack > 0) & has_more, initial=0)
    end = np.minimum(lack.argmax(axis=1), still_more.argmin(axis=1))
    p = np.minimum(np.exp(-best) * np.log(2 + owns + rests)[:, 0] * 0.6, 1)
    return np.where(best > 0, p, 1), following[np.arange(len(end)), end]


class _Scores:
    """Normal scores of the cells. Those that are known only as an interval are drawn, by Gibbs sampling."""

    def __init__(self, fitted: Distributions, cells: Cells) -> None:
        values, floors, ceilings = cells.values, fitted.floors[:, None], fitted.ceilings[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            z = np.clip((values - fitted.means[:, None]) / fitted.deviations[:, None], -_MAX_Z, _MAX_Z)
        for row, curve in fitted.curves.items():
            z[row] = np.interp(values[row], *curve)
        unstated = (cells.sides != 0) & np.isnan(values)
        for row in np.flatnonzero(unstated.any(axis=1)).tolist():
            low, high = _unstated_scores(fitted, row)
            z[row, unstated[row]] = np.where(cells.sides[row, unstated[row]] < 0, low, high)
        sides = np.where(values <= floors, -1, np.where(values >= ceilings, 1, 0))
        sides = np.where(cells.sides != 0, cells.sides, sides)
        self.cells, self.z = cells, np.ascontiguousarray(z)
        self.rows, self.columns = np.nonzero((sides != 0) | np.isnan(z))
        self.places = self.rows * z.shape[1] + self.columns
        # An upper limit is a lower one of the negated score, and a missing cell has none.
        self.signs = np.where(sides[self.rows, self.columns] > 0, -1, 1)
        self.limits = np.nan_to_num(self.signs * z[self.rows, self.columns], nan=_MAX_Z)
        self._draw(0.0, 1.0, 0)

    def redraw(self, loadings: Floats, sweep: int) -> None:
        """The factors given the scores, and then the unknown scores given the factors."""
        unique = np.maximum(1 - (loadings**2).sum(axis=1), 0.05)
        weighted, count = loadings / unique[:, None], loadings.shape[1]
        covariance = np.linalg.inv(np.eye(count) + loadings.T @ weighted)
        turns = np.arange(sweep * count, (sweep + 1) * count, dtype=np.uint64)
        noise = special.ndtri(_uniforms(_mix(turns + np.uint64(1))[:, None] ^ self.cells.column_keys))
        factors = covariance @ weighted.T @ self.z + np.linalg.cholesky(covariance) @ noise
        self._draw((loadings @ factors).take(self.places), np.sqrt(unique)[self.rows], sweep + 1)

    def _draw(self, centres: Floats | float, spreads: Floats | float, turn: int) -> None:
        room = special.ndtr(np.maximum((self.limits - self.signs * centres) / spreads, _FURTHEST_Z))
        drawn = special.ndtri(room * self.cells.uniforms(self.rows, self.columns, turn))
        self.z.put(self.places, centres + self.signs * spreads * drawn)


def _unstated_scores(fitted: Distributions, row: int) -> Floats:
    """Where "not detected" and "over the range" lie: at the floor and ceiling, or else in the outer hundredths."""
    ends = [fitted.floors[row], fitted.ceilings[row]]
    return np.where(np.isnan(ends), [-2.33, 2.33], np.interp(ends, *fitted.curve(row)))


def _fit_loadings(scores: _Scores) -> Floats:
    """Principal factors, by stochastic EM. Those that noise or a few samples could give are left out."""
    features, samples = scores.z.shape
    count = min(_MAX_FACTORS, samples // _SAMPLES_A_FACTOR, features - 1)
    axes, loadings = np.random.default_rng(0).normal(size=(features, count)), np.empty((features, 0))
    for sweep in range(_FITTING_SWEEPS if count else 0):
        z = scores.z - scores.z.mean(axis=1, keepdims=True)
        z /= np.maximum(np.sqrt(np.einsum("ij,ij->i", z, z)), 1e-9)[:, None]
        axes, singular, _ = np.linalg.svd(z @ np.linalg.qr(z.T @ axes)[0], full_matrices=False)
        factors = axes.T @ z / np.maximum(singular, 1e-9)[:, None]
        kept = (singular > 1 + np.sqrt(features / samples)) & (np.square(factors**2).sum(axis=1) < 1 / MIN_POOLED)
        noise = (features - (singular[kept] ** 2).sum()) / (features - kept.sum())
        loadings = axes[:, kept] * np.sqrt(np.maximum(singular[kept] ** 2 - noise, 0))
        if loadings.size:
            scores.redraw(loadings, sweep)
    return loadings


def _name_keys(names: Sequence[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names), "<u8")


def _mix(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _uniforms(keys: NDArray[np.uint64]) -> Floats:
    return ((_mix(keys) >> 12) + 0.5) / 2**52
