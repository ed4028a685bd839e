"""Each feature's slope on the outcome, by a linear model with moderated variances, and by ranks beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import special

from lb_assets.cohort.arrays import Floats
from lb_assets.cohort.data import Cohort, Matrix, row_blocks
from lb_assets.cohort.outcomes.times import unit_blocks
from lb_assets.cohort.scales import well_counted
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.correlated import correlated_fit, shared_correlation
from lb_assets.cohort.stats.linear import Fit, benjamini_hochberg, two_sided_p
from lb_assets.cohort.stats.ranks import ranks
from lb_assets.cohort.stats.repeated import within_patients
from lb_assets.cohort.stats.voom import unit_counts, weigh_counts
from lb_assets.cohort.trends.design import MIN_PEOPLE, TrendDesign
from lb_assets.cohort.units import MIN_GROUP

_COUNTED_SHARE = 0.25  # of the units, in which a feature must be well counted
_JUDGED = 1000  # features, for the correlation within people


@dataclass(frozen=True)
class Slopes:
    """For each feature, for one SD of the outcome. `errors` and their `freedom` hold whatever the features' spread."""

    fit: Fit
    errors: Floats
    freedom: Floats

    @property
    def p(self) -> Floats:
        return two_sided_p(self.fit.coefficient / self.errors, self.freedom)

    @property
    def reach(self) -> Floats:
        """Half the 95% interval."""
        return special.stdtrit(self.freedom, 0.975) * self.errors


def fit_slopes(
    values: Floats, design: TrendDesign, weights: Floats | None = None, correlation: float | None = None
) -> Slopes:
    """Of features by units. `correlation` is that of one person's units; by default it is judged from `values`."""
    if design.is_repeated and correlation is None:
        correlation = shared_correlation(values, design.model, design.starts)
    return Slopes(*correlated_fit(values, design.model, design.starts, correlation or 0, weights))


def associate_all(cohort: Cohort, design: TrendDesign) -> pl.DataFrame:
    """`outcome_association` of every compared matrix."""
    return pl.concat(associate(matrix, design) for matrix in cohort.compared_matrices)


def associate(matrix: Matrix, design: TrendDesign) -> pl.DataFrame:
    """One row a feature. `slope` is its change on the tested scale, for one unit or step of the outcome.

    `p` is the moderated test's. A few people at the far end of an outcome can mislead it, so `padj` adjusts
    `p_cautious`, which is at least the p-value of the ranks; with repeated draws, that of robust errors too.
    The interval is from robust errors, since a marker often spreads more as it rises.
    """
    rows, blocks = _tested(matrix, design)
    correlation = 0.0
    if design.is_repeated:
        judged = design.units.average(matrix.values[rows[:: len(rows) // _JUDGED + 1]], matrix.samples)
        correlation = shared_correlation(judged, design.model, design.starts)
    parts = [_statistics(values, weights, design, correlation) for values, weights in blocks]
    found = {name: np.full(len(matrix.features), np.nan) for name in parts[0]}
    for name, column in found.items():
        column[rows] = np.concatenate([part[name] for part in parts])
    variance, freedom = linear.moderate(found["variance"], found["freedom"])
    slope, unit = found["slope"], design.outcome.std()
    with np.errstate(invalid="ignore", divide="ignore"):
        t = slope / np.sqrt(variance * found["unscaled"])
        p = two_sided_p(t, freedom)
        cautious = np.maximum(p, np.where(slope * found["rank_slope"] > 0, found["p_rank"], 1))
        reach = np.where(np.isfinite(p), found["reach"], np.nan)
        if design.is_repeated:
            cautious = np.maximum(cautious, found["p_robust"])
        plain_t = slope / np.sqrt(found["variance"] * found["unscaled"])
    columns = {
        "people": found["people"],
        "slope": slope / unit,
        "ci_low": (slope - reach) / unit,
        "ci_high": (slope + reach) / unit,
        "correlation": plain_t / np.sqrt(plain_t**2 + found["freedom"]),
        "t": t,
        "p": p,
        "padj_moderated": benjamini_hochberg(p),
        "p_rank": found["p_rank"],
        "p_cautious": cautious,
        "padj": benjamini_hochberg(cautious),
        "slope_within": found["slope_within"],
        "p_within": found["p_within"],
    }
    table = pl.DataFrame({"matrix": matrix.info.name, "feature_id": matrix.features} | columns, nan_to_null=True)
    return table.cast({"people": pl.Int64})


def rank_test(values: Floats, design: TrendDesign, correlation: float | None = None) -> tuple[Floats, Floats]:
    """The slope of ranks on ranks, and its p-value. Without other terms or repeated draws, it is Spearman's test."""
    design = replace(design, outcome=ranks(design.outcome))
    if design.is_repeated:
        slopes = fit_slopes(ranks(values), design, None, correlation)
        return slopes.fit.coefficient, slopes.p
    fit = linear.fit(ranks(values), design.model)
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = np.sqrt(fit.residual_squares / fit.freedom * fit.unscaled_variance)
        return fit.coefficient, two_sided_p(fit.coefficient / errors, fit.freedom)


def _tested(matrix: Matrix, design: TrendDesign) -> tuple[np.ndarray, Iterator[tuple[Floats, Floats | None]]]:
    """The rows to test, and their values by unit in blocks. Counts are log2 counts per million, with weights."""
    if not matrix.is_counts:
        return np.arange(len(matrix.features)), ((values, None) for values in unit_blocks(matrix, design.units))
    counted = None
    if not matrix.info.thin:
        raw = unit_counts(matrix, design.units)
        counted = well_counted(raw, max(MIN_GROUP, int(_COUNTED_SHARE * np.isfinite(raw).any(axis=0).sum())))
    counts = weigh_counts(matrix, design.units, design.model, counted)
    blocks = list(row_blocks(counts.log_cpm)) or [slice(0)]
    return counts.rows, ((counts.log_cpm[rows], counts.weights[rows]) for rows in blocks)


def _statistics(values: Floats, weights: Floats | None, design: TrendDesign, correlation: float) -> dict[str, Floats]:
    people = np.logical_or.reduceat(np.isfinite(values), design.starts, axis=1).sum(axis=1)
    slopes = fit_slopes(values, design, weights, correlation)
    rank_slope, p_rank = rank_test(values, design, correlation)
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {
            "slope": slopes.fit.coefficient,
            "unscaled": slopes.fit.unscaled_variance,
            "variance": slopes.fit.residual_squares / slopes.fit.freedom,
            "freedom": slopes.fit.freedom,
            "reach": slopes.reach,
            "p_robust": slopes.p,
            "rank_slope": rank_slope,
            "p_rank": p_rank,
            "slope_within": np.full(len(values), np.nan),
            "p_within": np.full(len(values), np.nan),
        }
    if (np.diff(design.starts, append=len(design.person)) > 1).sum() >= MIN_GROUP:
        within = within_patients(values, design.outcome[:, None], design.others, design.starts)
        found |= {"slope_within": within.values[:, 0], "p_within": within.p[:, 0]}
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    testable = varies & (people >= MIN_PEOPLE) & (slopes.fit.freedom > 0) & np.isfinite(slopes.fit.coefficient)
    return {name: np.where(testable, column, np.nan) for name, column in found.items()} | {"people": people}
