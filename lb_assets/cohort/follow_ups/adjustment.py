"""How much of a group effect is left once other variables are held fixed."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.columns import Variable
from lb_assets.cohort.contrast import two_sided_p
from lb_assets.cohort.effects import MIN_OVERLAP
from lb_assets.cohort.follow_ups.answer import Verdict
from lb_assets.cohort.linear import centred_within
from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.units import Units
from lb_assets.wording import p_value


@dataclass(frozen=True)
class Adjusted:
    """The adjusted effect as a share of the plain one, with its 95% interval. NaN if it cannot be told."""

    retained: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan

    @property
    def verdict(self) -> Verdict:
        if self.low > 0 and self.retained >= 0.5:
            return "holds"
        return "does_not_hold" if self.high < 0.5 or self.low > 0 else "inseparable"

    def __str__(self) -> str:
        if np.isnan(self.retained):
            return "the groups hardly overlap in it, so nothing can be estimated"
        return (
            f"{self.retained:.0%} of the effect remains (95% CI {self.low:.0%} "
            f"to {self.high:.0%}; p = {p_value(self.p)})"
        )


def effect_score(matrix: Matrix, units: Units, carrying: pl.DataFrame) -> NDArray[np.float64]:
    """One number a unit: the mean of the carrying features, each standardised and turned so that cases are high."""
    row_of = {feature: row for row, feature in enumerate(matrix.features)}
    values = units.average(matrix.values[[row_of[feature] for feature in carrying["feature_id"]]], matrix.samples)
    scores = (values - np.nanmean(values, axis=1, keepdims=True)) / np.nanstd(values, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.nansum(scores * np.sign(carrying["difference"].to_numpy())[:, None], axis=0) / np.isfinite(
            scores
        ).sum(axis=0)


def adjust(score: NDArray[np.float64], units: Units, variables: list[Variable]) -> Adjusted:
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
        return Adjusted()
    effect = group @ outcome / overlap
    error = max(np.sqrt(((outcome - effect * group) ** 2).sum() / freedom / overlap), 1e-300)
    plain = score[rows & units.is_case].mean() - score[rows & ~units.is_case].mean()
    reach = special.stdtrit(freedom, 0.975) * error
    return Adjusted(
        effect / plain, (effect - reach) / plain, (effect + reach) / plain, float(two_sided_p(effect / error, freedom))
    )
