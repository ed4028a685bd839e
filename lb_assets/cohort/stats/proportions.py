"""Compare shares of counted reads, such as methylation levels, allowing for depth and overdispersion.

A share of n calls varies as mu (1 - mu) (1/n + phi (1 - 1/n)), as a beta-binomial one does. Its inverse weights a
linear model of the shares themselves: unlike a logit or an arcsine, a share has the same mean at any depth.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.data import Matrix, row_blocks
from lb_assets.cohort.stats.linear import MIN_FEATURES_TO_MODERATE, UNBALANCED, benjamini_hochberg, two_sided_p
from lb_assets.cohort.units import MIN_GROUP, Units
from lb_assets.formats.native import helper, kernel

# `spread` is the residual variance over the modelled one, and `least_spread` what counting alone would make it.
# `unscaled` is the variance of `difference` at a spread of 1, and `robust` its sandwich estimate.
# `excess` over `per_phi` estimates the overdispersion. `imbalance` is the ratio of the groups' sizes or weights.
COLUMNS = (
    "n_case", "n_control", "mean_case", "mean_control", "difference", "unscaled", "spread", "least_spread",
    "freedom", "robust", "robust_freedom", "excess", "per_phi", "imbalance",
)  # fmt: skip
_WIDTH = len(COLUMNS)


@kernel
def fit_shares(
    hits: np.ndarray,
    calls: np.ndarray,
    regressors: np.ndarray,
    cases: int,
    paired: bool,
    phi: float,
    min_group: int,
    min_calls: int,
) -> np.ndarray:
    """`COLUMNS` by features. `regressors` has the group first, and a column a unit, or a pair if `paired`."""
    width, size = regressors.shape
    found = np.full((_WIDTH, len(hits)), np.nan)
    basis, present = np.empty((width + 1, size)), np.empty(size, np.int64)
    response, counting, roots, totals = basis[width], np.empty(size), np.empty(size), np.empty((2, 4))
    members = 2 if paired else 1
    for row in range(len(hits)):
        totals[:] = 0  # of each group: units, weight, weighted share, hits
        count, all_calls = 0, 0.0
        for unit in range(size):
            if calls[row, unit] == 0 or (paired and calls[row, unit + cases] == 0):
                continue
            response[count] = counting[count] = 0
            for own in range(unit, unit + members * cases, cases):
                inverse = 1 / np.float64(calls[row, own])
                share, weight, side = hits[row, own] * inverse, 1 / (phi + (1 - phi) * inverse), int(own >= cases)
                totals[side, 0] += 1
                totals[side, 1] += weight
                totals[side, 2] += weight * share
                totals[side, 3] += hits[row, own]
                all_calls += calls[row, own]
                response[count] += -share if own > unit else share
                counting[count] += inverse
            roots[count] = (members * phi + (1 - phi) * counting[count]) ** -0.5
            response[count] *= roots[count]
            present[count] = unit
            count += 1
        found[0, row], found[1, row] = totals[0, 0], totals[1, 0]
        found[2, row], found[3, row] = totals[0, 2] / totals[0, 1], totals[1, 2] / totals[1, 1]
        all_hits = totals[0, 3] + totals[1, 3]
        if min(totals[0, 0], totals[1, 0]) < min_group or min(all_hits, all_calls - all_hits) < min_calls - 0.01:
            continue
        rank, length = 0, 0.0
        for column in range(width - 1, -1, -1):
            for at in range(count):
                basis[rank, at] = regressors[column, present[at]] * roots[at]
            length = _orthonormalise(basis, rank, count)
            rank += length > 0
        if length == 0 or count <= rank:
            continue
        for earlier in range(rank):
            along = _project_out(response, basis[earlier], count)
        mean = (totals[0, 2] + totals[1, 2]) / (totals[0, 1] + totals[1, 1])
        binomial = mean * (1 - mean)
        squares = least = robust = fourth = by_counting = per_phi = 0.0
        for at in range(count):
            free = 1.0
            for earlier in range(rank):
                free -= basis[earlier, at] ** 2
            influence, weight = basis[rank - 1, at] ** 2, roots[at] ** 2
            squares += response[at] ** 2
            least += influence * weight * counting[at]
            robust += influence * response[at] ** 2 / max(free, 1e-9)
            fourth += influence**2 / max(free, 1e-9)
            by_counting += free * weight * counting[at]
            per_phi += free * weight * (members - counting[at])
        found[4, row], found[5, row] = along / length, binomial / length**2 * _skew_inflation(totals, mean)
        found[6, row], found[7, row], found[8, row] = squares / binomial / (count - rank), least, count - rank
        found[9, row], found[10, row] = robust / length**2, min(1 / fourth, count - rank)
        found[11, row], found[12, row] = squares / binomial - by_counting, per_phi
        sizes, weights = totals[0, 0] / totals[1, 0], totals[0, 1] / totals[1, 1]
        found[13, row] = 1 if paired else max(sizes, 1 / sizes, weights, 1 / weights)
    return found


@helper
def _project_out(vector: np.ndarray, direction: np.ndarray, count: int) -> float:
    along = 0.0
    for at in range(count):
        along += vector[at] * direction[at]
    for at in range(count):
        vector[at] -= along * direction[at]
    return along


@helper
def _orthonormalise(basis: np.ndarray, rank: int, count: int) -> float:
    """Row `rank` against those before it. Returns its length, or 0 if they already span it."""
    explained = squares = 0.0
    for earlier in range(rank):
        explained += _project_out(basis[rank], basis[earlier], count) ** 2
    for at in range(count):
        squares += basis[rank, at] ** 2
    if squares <= 1e-12 * explained or squares == 0:
        return 0.0
    for at in range(count):
        basis[rank, at] *= squares**-0.5
    return squares**0.5


@helper
def _skew_inflation(totals: np.ndarray, mean: float) -> float:
    """Pearson's statistic over the likelihood ratio, if larger: a few rare calls in the lighter group inflate it."""
    pearson = deviance = 0.0
    for side in range(2):
        weight, share = totals[side, 1], totals[side, 2] / totals[side, 1]
        pearson += weight * (share - mean) ** 2 / (mean * (1 - mean))
        if share > 0:
            deviance += 2 * weight * share * np.log(share / mean)
        if share < 1:
            deviance += 2 * weight * (1 - share) * np.log((1 - share) / (1 - mean))
    return max(pearson / deviance, 1.0) if deviance > 1e-6 else 1.0


Floats = NDArray[np.float64]
MIN_CALLS = 3  # of either state, in all samples together
_FIRST_PHI, _PHI_RANGE, _ROWS_FOR_PHI = 0.05, (0.002, 0.5), 5000
_PRIOR_FREEDOM = 4
_MOST_CALLS_A_READ = 20


def unit_sums(counts: NDArray, samples: list[str], units: Units) -> NDArray[np.float32]:
    """Features by units, from features by `samples`."""
    membership = np.array([[sample in members for members in units.members] for sample in samples], np.float32)
    return np.vstack([counts[rows].astype(np.float32) @ membership for rows in row_blocks(counts)])


def compare_shares(hits: NDArray, calls: NDArray, units: Units, design: Floats, *, below: float = 1) -> pl.DataFrame:
    """One row a feature, from counts by unit. `p` is null where it cannot be tested, and 1 if surely over `below`."""

    spaced = slice(None, None, len(hits) // _ROWS_FOR_PHI + 1)
    if (linked := _calls_a_read(hits[spaced], calls[spaced], units)) > 1:
        reads = np.minimum(calls, np.maximum(calls / linked, 1), dtype=np.float32)
        hits, calls = hits * (reads / np.where(calls > 0, calls, 1)), reads

    def fit(rows: slice, phi: float) -> dict[str, Floats]:
        hit, called = (np.ascontiguousarray(table[rows], np.float32) for table in (hits, calls))
        columns = fit_shares(
            hit, called, np.ascontiguousarray(design.T), units.cases, units.paired, phi, MIN_GROUP, MIN_CALLS
        )
        return dict(zip(COLUMNS, columns, strict=True))

    trial = fit(spaced, _FIRST_PHI)
    found = fit(
        slice(None), float(np.clip(np.nansum(trial["excess"]) / (np.nansum(trial["per_phi"]) or 1), *_PHI_RANGE))
    )
    error, freedom = _errors(found)
    difference = found["difference"]
    t = difference / error
    p = np.where(np.isfinite(t), 1.0, np.nan)
    close = np.abs(t) >= -special.ndtri(below / 2)
    p[close] = two_sided_p(t[close], freedom[close])
    reach = np.full(len(p), np.nan)
    levels, level_of = np.unique(freedom[close], return_inverse=True)
    reach[close] = special.stdtrit(levels, 0.975)[level_of] * error[close]
    columns = {name: found[name] for name in ("mean_case", "mean_control", "difference")}
    return pl.DataFrame(
        {name: found[name].astype(np.int64) for name in ("n_case", "n_control")}
        | columns
        | {"ci_low": difference - reach, "ci_high": difference + reach, "t": t, "p": p},
        nan_to_null=True,
    )


def weigh_by_depth(plain: pl.DataFrame, matrix: Matrix, units: Units, design: Floats) -> pl.DataFrame:
    """A matrix's contrast with this test in place of the plain one. Effect sizes and rank tests stay."""
    assert matrix.calls is not None
    hits, calls = (
        unit_sums(table, matrix.samples, units) for table in (np.nan_to_num(matrix.values) * matrix.calls, matrix.calls)
    )
    table = compare_shares(hits, calls, units, design)
    p = np.where(plain["p"].is_null().to_numpy(), np.nan, table["p"].to_numpy())
    own, adjusted = pl.Series(p, nan_to_null=True), pl.Series(benjamini_hochberg(p), nan_to_null=True)
    return plain.with_columns(table.drop("p")).with_columns(
        p=own, p_cautious=own, padj=adjusted, padj_moderated=adjusted, beta_difference="difference"
    )


def _calls_a_read(hits: NDArray, calls: NDArray, units: Units) -> float:
    """How many calls count as one, as those of one read do: the slope of the shares' variance on 1/n.

    It is 1 unless the groups differ in depth. Otherwise each feature's own spread makes up for it.
    """
    seen = calls > 0
    groups = [slice(units.cases), slice(units.cases, None)]
    rows = np.all([seen[:, group].sum(axis=1) >= MIN_GROUP for group in groups], axis=0)
    rows &= (hits.sum(axis=1) > 0) & (hits.sum(axis=1) < calls.sum(axis=1))
    if rows.sum() < MIN_FEATURES_TO_MODERATE:
        return 1.0
    inverse = 1 / np.where(seen, calls, np.nan)[rows]
    shares = hits[rows] * inverse
    mean = np.nanmean(shares, axis=1)
    thinness = [np.nanmean(inverse[:, group], axis=1) for group in groups]
    if max(own.mean() for own in thinness) <= UNBALANCED * min(own.mean() for own in thinness):
        return 1.0
    excess = np.subtract(*(np.nanvar(shares[:, group], axis=1, ddof=1) for group in groups))
    gap = np.subtract(*thinness)
    return float(np.clip((excess @ gap) / (gap**2 @ (mean * (1 - mean))), 1, _MOST_CALLS_A_READ))


def _errors(found: dict[str, Floats]) -> tuple[Floats, Floats]:
    """A feature's spread is pulled towards the mean one, and is never less than counting alone gives.

    The prior is weak, and fixed: fitted to counts it comes out far too sure, and a few wide features pass for
    differences. Where the groups differ in size or depth, one spread may not fit both, and the sandwich is a floor.
    """
    own, freedom = found["spread"], found["freedom"]
    prior = _PRIOR_FREEDOM if np.isfinite(own).sum() >= MIN_FEATURES_TO_MODERATE else 0
    spread = (freedom * own + prior * np.nanmean(own)) / (freedom + prior) if prior else own
    variance = np.maximum(np.maximum(spread, own), found["least_spread"]) * found["unscaled"]
    unequal = found["imbalance"] > UNBALANCED
    variance = np.where(unequal, np.maximum(variance, found["robust"]), variance)
    return np.sqrt(variance), np.where(unequal, np.floor(found["robust_freedom"] + 0.5), freedom) + prior
