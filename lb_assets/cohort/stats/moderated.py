"""Cases against controls in a whole matrix: a linear model with moderated variances, and a rank test beside it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special
from threadpoolctl import ThreadpoolController

from lb_assets.cohort.data import Matrix, row_blocks
from lb_assets.cohort.scales import betas
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.linear import UNBALANCED, benjamini_hochberg, t_test, two_sided_p
from lb_assets.cohort.stats.ranks import rank_test
from lb_assets.cohort.stats.voom import weigh_counts
from lb_assets.cohort.units import MIN_GROUP, Units

Floats = NDArray[np.float64]

_WIDE_ALPHA = 0.1
_THREADS = min(pl.thread_pool_size(), 8)
_thread_pools = cache(ThreadpoolController)  # it looks through every loaded library


def contrast(
    matrix: Matrix, units: Units, nuisance: Floats | None = None, *, counted: NDArray[np.bool_] | None = None
) -> pl.DataFrame:
    """One row a feature, with 95% intervals. `nuisance` has a row a unit. The effect size is Hedges' g.

    `p` is the moderated test's. Its variance can be far too small in two cases: for a feature that varies much more
    than the others, and where group sizes are unequal. `p_cautious` is then at least the plain test's, or Welch's.
    Counts are tested as log2 counts per million, with precision weights; those too low to test have an empty row.
    `counted` marks the ones to test, in place of the usual filter.
    """
    design = model_design(units, nuisance)
    found = _of_counts(matrix, units, design, counted) if matrix.is_counts else _of_values(matrix, units, design)
    difference, plain_variance = found["difference"], found["variance"]
    variance, freedom = linear.moderate(plain_variance, found["freedom"])
    with np.errstate(invalid="ignore", divide="ignore"):
        error = np.sqrt(np.where(variance > 0, variance, np.nan) * found["unscaled"])
        p = two_sided_p(difference / error, freedom)
        plain_error = np.sqrt(plain_variance * found["unscaled"])
        is_wide = special.chdtrc(found["freedom"], found["freedom"] * plain_variance / variance) < _WIDE_ALPHA
        own_error, own_freedom = np.where(is_wide, plain_error, error), np.where(is_wide, found["freedom"], freedom)
        cautious = p.copy()
        cautious[is_wide] = two_sided_p(difference[is_wide] / own_error[is_wide], own_freedom[is_wide])
        sizes = found["n_case"], found["n_control"]
        if (unequal := np.maximum(*sizes) > UNBALANCED * np.minimum(*sizes)).any():
            welch = two_sided_p(difference / plain_error / found["welch_inflation"], found["welch_freedom"])
            cautious = np.where(unequal & np.isfinite(p), np.fmax(cautious, welch), cautious)
        levels, level_of = np.unique(np.nan_to_num(own_freedom, nan=1), return_inverse=True)
        reach = special.stdtrit(levels, 0.975)[level_of] * own_error
        residual = np.where(plain_variance > 0, found["unweighted_variance"], variance)
        spread = found["pooled_sd"] if units.paired else np.sqrt(residual)
        scale = np.where(np.isfinite(p), (1 - 3 / (4 * (sizes[0] + sizes[1] - 2) - 1)) / spread, np.nan)
        effect = difference * scale
        effect_reach = 1.96 * np.sqrt((plain_error * scale) ** 2 + effect**2 / (2 * found["freedom"]))
    p_rank = np.where(np.isfinite(p), found["p_rank"], np.nan)
    if matrix.info.rank_tested:
        cautious = np.fmax(cautious, p_rank)
    table = pl.DataFrame(
        {
            "matrix": matrix.info.name,
            "feature_id": matrix.features,
            "n_case": sizes[0],
            "n_control": sizes[1],
            "mean_case": found["mean_case"],
            "mean_control": found["mean_control"],
            "difference": difference,
            "ci_low": difference - reach,
            "ci_high": difference + reach,
            "effect_size": effect,
            "effect_ci_low": effect - effect_reach,
            "effect_ci_high": effect + effect_reach,
            "t": difference / error,
            "p": p,
            "padj_moderated": benjamini_hochberg(p),
            "p_cautious": cautious,
            "padj": benjamini_hochberg(cautious),
            "p_rank": p_rank,
            "padj_rank": benjamini_hochberg(p_rank),
            "beta_difference": found["beta_difference"],
        },
        nan_to_null=True,
    ).cast({"n_case": pl.Int64, "n_control": pl.Int64})
    if matrix.calls is None:
        return table
    from lb_assets.cohort.stats.proportions import weigh_by_depth  # loads numba

    return weigh_by_depth(table, matrix, units, design)


def model_design(units: Units, nuisance: Floats | None) -> Floats:
    """The group comes first. A paired design is one of differences within people."""
    others = np.empty((len(units.members), 0)) if nuisance is None else nuisance
    if units.paired:
        return np.column_stack([np.ones(units.cases), others[: units.cases] - others[units.cases :]])
    return np.column_stack([units.is_case, np.ones(len(others)), others])


def _of_values(matrix: Matrix, units: Units, design: Floats) -> dict[str, Floats]:
    def block(rows: slice) -> dict[str, Floats]:
        values = units.average(matrix.values[rows], matrix.samples)
        return _statistics(values, units, design, is_beta=matrix.info.scale == "beta")

    return _in_blocks(block, row_blocks(matrix.values))


def _of_counts(matrix: Matrix, units: Units, design: Floats, counted: NDArray[np.bool_] | None) -> dict[str, Floats]:
    counts = weigh_counts(matrix, units, design, counted)
    found = _in_blocks(
        lambda rows: _statistics(counts.log_cpm[rows], units, design, counts.weights[rows]),
        list(row_blocks(counts.log_cpm)) or [slice(0)],
    )
    columns = {name: np.full(len(matrix.features), np.nan) for name in found}
    for name, column in columns.items():
        column[counts.rows] = found[name]
    return columns


def _in_blocks(statistics: Callable[[slice], dict[str, Floats]], blocks: Iterable[slice]) -> dict[str, Floats]:
    if len(blocks := list(blocks)) == 1:
        return statistics(blocks[0])
    parts = defaultdict(list)
    with ThreadPoolExecutor(_THREADS) as pool, _thread_pools().limit(limits=1):
        for block in pool.map(statistics, blocks):
            for name, column in block.items():
                parts[name].append(column)
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}


def _statistics(
    values: Floats, units: Units, design: Floats, weights: Floats | None = None, *, is_beta: bool = False
) -> dict[str, Floats]:
    cases, controls = values[:, : units.cases], values[:, units.cases :]
    test, unweighted = t_test(cases, controls, paired=units.paired), linear.fit(units.responses(values), design)
    fit = unweighted if weights is None else linear.fit(units.responses(values), design, weights)
    testable = (
        (np.minimum(test.case.count, test.control.count) >= MIN_GROUP)
        & (fit.freedom > 0)
        & np.isfinite(fit.coefficient)
    )
    testable &= np.isfinite(test.error) | ~np.isclose(test.case.mean, test.control.mean, rtol=1e-9, atol=0)
    beta_difference = np.full(len(values), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        if is_beta and design.shape[1] > model_design(units, None).shape[1]:
            beta_difference = linear.fit(units.responses(betas(values)), design).coefficient
        elif is_beta:
            shares = np.nan_to_num(betas(values.astype(np.float32)), copy=False)
            means = [
                part.sum(axis=1) / np.isfinite(side).sum(axis=1)
                for part, side in zip(np.hsplit(shares, [units.cases]), (cases, controls), strict=True)
            ]
            beta_difference = means[0] - means[1]
        variance = np.where(np.isfinite(test.error), fit.residual_squares / fit.freedom, 0)
        return {
            "n_case": test.case.count,
            "n_control": test.control.count,
            "mean_case": test.case.mean,
            "mean_control": test.control.mean,
            "difference": fit.coefficient,
            "unscaled": fit.unscaled_variance,
            "variance": np.where(testable, variance, np.nan),
            "unweighted_variance": unweighted.residual_squares / fit.freedom,
            "freedom": fit.freedom,
            "pooled_sd": test.pooled_sd,
            "welch_inflation": test.error / test.pooled_sd / np.sqrt(1 / test.case.count + 1 / test.control.count),
            "welch_freedom": np.minimum(test.freedom, fit.freedom),
            "p_rank": rank_test(cases, controls, paired=units.paired),
            "beta_difference": beta_difference,
        }
