"""Counts as log counts per million, each with the precision that its size gives it (Law et al. 2014)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.data import Matrix, row_blocks
from lb_assets.cohort.robust import pull_in
from lb_assets.cohort.scales import effective_sizes, library_totals, well_counted
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.lowess import lowess
from lb_assets.cohort.units import MIN_GROUP, Units

Floats = NDArray[np.float64]
MIN_THIN_COUNT, MIN_THIN_SHARE = 5, 0.1
_ROWS_FOR_TREND, _SPAN = 50_000, 0.5
_LEAST_ROOT_SD = 0.05


@dataclass(frozen=True)
class WeightedCounts:
    """The `rows` of a matrix that can be tested. `log_cpm` has a column a unit, and `weights` one a response."""

    rows: NDArray[np.intp]
    log_cpm: Floats
    weights: Floats


def unit_counts(matrix: Matrix, units: Units) -> Floats:
    """A person's libraries in one group are added up. A count is missing if one of its parts is."""
    assert matrix.measured is not None
    column_of = {sample: column for column, sample in enumerate(matrix.samples)}
    columns = [[column_of[sample] for sample in members if sample in column_of] for members in units.members]
    counts = matrix.measured.take([own[0] if own else 0 for own in columns], axis=1)
    for unit, own in enumerate(columns):
        if len(own) != 1:
            counts[:, unit] = matrix.measured[:, own].sum(axis=1) if own else np.nan
    return counts


def weigh_counts(matrix: Matrix, units: Units, design: Floats, counted: NDArray[np.bool_] | None) -> WeightedCounts:
    """`counted` marks the features to test, in place of the usual filter."""
    counts = unit_counts(matrix, units)
    rows = np.flatnonzero(_testable(counts, units, is_thin=matrix.info.thin) if counted is None else counted)
    counts = counts[rows].astype(float)
    log_millions = np.log2((effective_sizes(counts) + 1) / 1e6)
    # With a fixed pseudocount, a zero is lower in a deeper library. Where zeros abound, that would pass for an effect.
    prior = np.exp2(log_millions - np.nanmean(log_millions)) if matrix.info.thin and len(rows) else 0.5
    log_cpm = np.log2(counts + prior) - log_millions
    if matrix.info.wild_distance is not None:
        log_cpm = pull_in(log_cpm, matrix.info.wild_distance)
    responses = units.responses(log_cpm)
    weights = np.ones(responses.shape)
    if trend := _trend(log_cpm, log_millions, units, design):
        for block in row_blocks(log_cpm):
            variances = np.square(np.square(np.interp(_fitted(log_cpm[block], units, design) + log_millions, *trend)))
            weights[block] = 1 / (np.add(*np.hsplit(variances, 2)) if units.paired else variances)
    return WeightedCounts(rows, log_cpm, weights)


def _testable(counts: Floats, units: Units, *, is_thin: bool) -> NDArray[np.bool_]:
    if is_thin:
        return (counts >= MIN_THIN_COUNT).sum(axis=1) >= max(MIN_GROUP, MIN_THIN_SHARE * counts.shape[1])
    has_counts = library_totals(counts) > 0
    return well_counted(counts, min(has_counts[units.is_case].sum(), has_counts[~units.is_case].sum()))


def _trend(log_cpm: Floats, log_millions: Floats, units: Units, design: Floats) -> tuple[Floats, Floats] | None:
    """The root of the residual SD against the mean log count. None if too few features show it."""
    judged = log_cpm[:: len(log_cpm) // _ROWS_FOR_TREND + 1]
    fit = linear.fit(units.responses(judged), design)
    known = fit.freedom > 0
    if known.sum() < linear.MIN_FEATURES_TO_MODERATE:
        return None
    levels = np.nanmean(judged[known], axis=1) + np.nanmean(log_millions)
    root_sds = (fit.residual_squares[known] / fit.freedom[known] / (2 if units.paired else 1)) ** 0.25
    with np.errstate(invalid="ignore", divide="ignore"):
        levels, trend = lowess(levels, root_sds, _SPAN)
    return (levels, np.maximum(trend, _LEAST_ROOT_SD)) if np.isfinite(trend).all() else None


def _fitted(log_cpm: Floats, units: Units, design: Floats) -> Floats:
    """By unit. In a paired design each person keeps their own mean."""
    responses = units.responses(log_cpm)
    fitted = responses - linear.residuals(responses, design)
    if not units.paired:
        return fitted
    means = np.add(*np.hsplit(log_cpm, 2)) / 2
    return np.hstack([means + fitted / 2, means - fitted / 2])
