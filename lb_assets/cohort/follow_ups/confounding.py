"""How much of a group effect is left once a confounder, or other variables, are held fixed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.audits.id_families import each_family, with_id_families
from lb_assets.cohort.audits.ties import is_inseparable
from lb_assets.cohort.data import Cohort, Matrix, positions
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict
from lb_assets.cohort.stats.effects import MIN_OVERLAP, adjustment, carriers, contrast_all, matrix_effects
from lb_assets.cohort.stats.linear import centred_within, two_sided_p
from lb_assets.cohort.units import DEPTH, ID_FAMILY, Units, Variable, comparison_units, unit_variable
from lb_assets.wording import listing, p_value

# A technical measure only stands for what befell a sample. If two thirds of its variance within a group are noise,
# then holding it fixed removes just a third of an effect that is wholly technical. Such noise also weakens its tie to
# the groups, so more of it is allowed for where the measure parts them far less than the score does.
RELIABILITY_RANGE = (0.2, 1 / 3)
_MIN_RANKED = 20  # people, from whom a number is held fixed by its rank too


@dataclass(frozen=True)
class Adjusted:
    """The adjusted effect as a share of the plain one, with its 95% interval. NaN if it cannot be told.

    `most_explained` is the upper end of the interval of the share that the variables account for.
    `reliability` is the least share of their variance that is no noise: noise would not follow the score.
    """

    retained: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    most_explained: float = np.nan
    reliability: float = np.nan
    by_proxy: bool = False

    @property
    def may_be_all_explained(self) -> bool:
        return self.by_proxy and self.most_explained >= self.reliability

    @property
    def verdict(self) -> Verdict:
        if self.low > 0 and self.retained >= 0.5:
            return "inseparable" if self.may_be_all_explained else "holds"
        return "does_not_hold" if self.high < 0.5 or self.low > 0 else "inseparable"

    def __str__(self) -> str:
        if np.isnan(self.retained):
            return "the groups hardly overlap in it, so the two cannot be told apart"
        share = f"{self.retained:.0%}" if self.retained > 0 else "none"
        text = f"{share} of the effect remains (95% CI {self.low:.0%} to {self.high:.0%}; p = {p_value(self.p)})"
        is_doubtful = self.may_be_all_explained and self.verdict == "inseparable"
        return f"{text}, as it could if it were all technical, since the measure is inexact" if is_doubtful else text


def remaining_effects(
    cohort: Cohort, units: Units, columns: Sequence[str], kept: NDArray[np.bool_] | bool = True
) -> dict[str, Adjusted]:
    """What is left with `columns` held fixed, in each matrix that differs without them. Every follow-up asks here.

    Both estimates hold the rest of the main model fixed, so the share is that which these columns leave.
    `kept` marks the people in whom the second is made.
    """
    in_model = adjustment(cohort, units).columns
    # What the main model's own columns explain shows only in a model without them.
    is_refitted = not set(in_model).isdisjoint(columns)
    plain = contrast_all(cohort, units, without=columns) if is_refitted else cohort.tables["group_contrast"]
    given = [unit_variable(cohort, units, column) for column in in_model if column not in columns]
    variables = [unit_variable(cohort, units, column) for column in columns]
    found = matrix_effects(plain).filter("finding")["matrix"]
    if any(is_inseparable(variable, units.is_case) for variable in variables):
        return dict.fromkeys(found, Adjusted())
    variables += [_ranks(v) for v in variables if v.levels is None and v.present.sum() >= _MIN_RANKED]
    by_proxy = any(v.levels is None and v.name in (DEPTH, *cohort.technical_measures) for v in variables)
    scores = {name: effect_score(cohort.matrices[name], units, carriers(plain, name)) for name in found}
    return {
        name: replace(adjust(score, units, variables, given, kept), by_proxy=by_proxy) for name, score in scores.items()
    }


def effect_score(matrix: Matrix, units: Units, carrying: pl.DataFrame) -> NDArray[np.float64]:
    """One number a unit: the mean of the carrying features, each standardised and turned so that cases are high."""
    rows = positions(carrying["feature_id"].to_list(), matrix.features)
    values = units.average(matrix.values[rows], matrix.samples)
    scores = (values - np.nanmean(values, axis=1, keepdims=True)) / np.nanstd(values, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.nansum(scores * np.sign(carrying["difference"].to_numpy())[:, None], axis=0) / np.isfinite(
            scores
        ).sum(axis=0)


def adjust(
    score: NDArray[np.float64],
    units: Units,
    variables: Sequence[Variable],
    given: Sequence[Variable] = (),
    kept: NDArray[np.bool_] | bool = True,
) -> Adjusted:
    """The group's effect on the score with the variables in the model, over that with only those `given`."""
    before, after = _fit(score, units, given), _fit(np.where(kept, score, np.nan), units, [*given, *variables])
    if before is None or after is None or before.effect <= 0:
        return Adjusted()
    error, quantile = after.spread / np.sqrt(after.overlap), special.stdtrit(after.freedom, 0.975)
    error_of_change = after.spread * np.sqrt(max(1 / after.overlap - 1 / before.overlap, 0))
    shares = (after.effect + np.array([0, -error, error, -error_of_change]) * quantile) / before.effect
    retained, low, high, least = shares.tolist()
    correlation = np.sqrt(np.clip(1 - (after.spread / before.spread) ** 2, 0, 1 - 1e-9))
    least_correlation = max(np.tanh(np.arctanh(correlation) - quantile / np.sqrt(after.freedom)), 0)
    p = float(two_sided_p(after.effect / error, after.freedom))
    ties = filter(None, (_fit(variable.numbers, units, given) for variable in variables if variable.levels is None))
    tie = max((abs(fit.effect) / fit.spread for fit in ties), default=0) * before.spread / before.effect
    reliability = max(least_correlation**2, np.clip(min(tie, 1) ** 2, *RELIABILITY_RANGE))
    return Adjusted(retained, low, high, p, 1 - least, float(reliability))


class _Fit(NamedTuple):
    """`overlap` is the sum of squares that the other variables leave of the group. `spread` is the residual SD."""

    effect: float
    overlap: float
    spread: float
    freedom: int


def _fit(score: NDArray[np.float64], units: Units, variables: Sequence[Variable]) -> _Fit | None:
    """Least squares of the score on the group and the variables, and on the person if the design is paired."""
    rows = np.isfinite(score)
    strata = np.arange(len(score)) % units.cases if units.paired else np.zeros(len(score))
    columns = np.column_stack([units.is_case, score, *(variable.regressors() for variable in variables)])[rows]
    both, others = np.hsplit(centred_within(columns, strata[rows]), [2])
    # The constant keeps the rounding errors of columns that the strata explain from counting as ranks.
    others = np.column_stack([np.ones(len(others)), others])
    coefficients, _, rank, _ = np.linalg.lstsq(others, both, rcond=1e-10)
    group, outcome = (both - others @ coefficients).T
    overlap, freedom = group @ group, len(group) - len(np.unique(strata[rows])) - int(rank)
    if overlap < MIN_OVERLAP - 1e-9 or freedom < 2:
        return None
    effect = group @ outcome / overlap
    return _Fit(effect, overlap, max(np.sqrt(((outcome - effect * group) ** 2).sum() / freedom), 1e-150), freedom)


def _ranks(variable: Variable) -> Variable:
    """With the number itself, they follow a relation that is curved or that a few extreme values would hide."""
    return replace(variable, numbers=pl.Series(variable.numbers, nan_to_null=True).rank().to_numpy().astype(float))


_NUMERIC_STRATA = 4


def within_strata(cohort: Cohort, *, column: str) -> Answer:
    cohort = with_id_families(cohort) if column == ID_FAMILY else cohort
    units = comparison_units(cohort)
    if not units.comparable:
        raise Unanswerable("There are no two groups to compare.")
    variable = unit_variable(cohort, units, column)
    strata = as_strata(variable)
    names = [
        strata.levels[int(code)] if strata.levels and np.isfinite(code) else "not given" for code in strata.numbers
    ]
    counts = (
        pl.DataFrame({"stratum": names, "case": units.is_case})
        .group_by("stratum")
        .agg(cases=pl.col("case").sum(), controls=(~pl.col("case")).sum())
        .sort("stratum")
    )
    if is_inseparable(variable, units.is_case):
        if column == ID_FAMILY:
            return _in_each_family(cohort, units, variable, counts)
        text = f"Too few cases and controls are alike in {column} to compare them: the two cannot be told apart."
        return Answer("inseparable", text, {"strata": counts})
    adjusted = remaining_effects(cohort, units, [column])
    if not adjusted:
        return Answer(
            "described",
            f"There is no group effect for {column} to explain, but it could be hiding one.",
            {"strata": counts},
        )
    rows = [(name, a.verdict, a.retained, a.low, a.high, a.p) for name, a in adjusted.items()]
    table = pl.DataFrame(rows, ["matrix", "verdict", "retained", "ci_low", "ci_high", "p"], orient="row")
    ranking: tuple[Verdict, ...] = ("inseparable", "does_not_hold", "holds")
    verdict = next(verdict for verdict in ranking if verdict in table["verdict"])
    parts = [f"in {cohort.matrices[name].info.title}, {result}" for name, result in adjusted.items()]
    return Answer(verdict, f"With {column} held fixed: {listing(parts, 5)}.", {"strata": counts, "effects": table})


def _in_each_family(cohort: Cohort, units: Units, families: Variable, counts: pl.DataFrame) -> Answer:
    """IDs that each name one group prove nothing by that. But a difference that one family lacks is not the group's."""
    shares = [
        (name, matrix, share)
        for name, kept in each_family(families, units.is_case)
        for matrix, share in remaining_effects(cohort, units, [], kept).items()
        if np.isfinite(share.retained)
    ]
    text = "Too few cases and controls share a family to compare them within it."
    if not shares:
        return Answer("described", text, {"strata": counts})
    rows = [(name, matrix, a.retained, a.low, a.high, a.p) for name, matrix, a in shares]
    table = pl.DataFrame(rows, ["family", "matrix", "retained", "ci_low", "ci_high", "p"], orient="row")
    name, matrix, least = min(shares, key=lambda found: found[2].high)
    text += f" So each was set against the other group. With {name}, which has the lowest upper bound: "
    text += f"in {cohort.matrices[matrix].info.title}, {least}."
    return Answer("does_not_hold" if least.high < 0.5 else "described", text, {"strata": counts, "effects": table})


def as_strata(variable: Variable) -> Variable:
    """A number is cut at its quartiles."""
    if variable.levels is not None:
        return variable
    edges = np.unique(np.nanquantile(variable.numbers, np.linspace(0, 1, _NUMERIC_STRATA + 1)))
    codes = np.where(variable.present, np.searchsorted(edges[1:-1], variable.numbers), np.nan)
    levels = [f"{low:.4g} to {high:.4g}" for low, high in itertools.pairwise(edges)]
    return Variable(variable.name, codes, levels or [f"{edges[0]:.4g}"])
