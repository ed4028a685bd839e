"""Cases against controls, feature by feature: Welch's or the paired t-test, with intervals."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.units import MIN_GROUP, Units

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Moments:
    count: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True)
class TTest:
    """NaN for a feature with too few values, or with none that differ."""

    case: Moments
    control: Moments
    difference: Floats
    error: Floats
    freedom: Floats
    paired: bool

    @property
    def p(self) -> Floats:
        return two_sided_p(self.difference / self.error, self.freedom)

    @property
    def pooled_freedom(self) -> Floats:
        return self.case.count + self.control.count - 2

    @property
    def pooled_sd(self) -> Floats:
        squares = sum((group.count - 1) * group.variance for group in (self.case, self.control))
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sqrt(squares / self.pooled_freedom)

    @property
    def cautious_p(self) -> Floats:
        """The larger of Welch's and Student's p-values; Welch's own if the groups are of one size.

        Among many features, some have little spread in a small group by chance, and Welch's test alone
        takes those for differences: with 7 people against 53, in a quarter of cohorts or more.
        """
        if self.paired:
            return self.p
        with np.errstate(invalid="ignore", divide="ignore"):
            error = self.pooled_sd * np.sqrt(1 / self.case.count + 1 / self.control.count)
            return np.maximum(self.p, two_sided_p(self.difference / error, self.pooled_freedom))


def two_sided_p(t: Floats, freedom: Floats | float) -> Floats:
    return 2 * special.stdtr(freedom, -np.abs(t))


def moments(values: Floats) -> Moments:
    """Of each row, over the values that are there."""
    count = np.isfinite(values).sum(axis=1).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, axis=1) / count
        return Moments(count, mean, np.nansum((values - mean[:, None]) ** 2, axis=1) / (count - 1))


def t_test(cases: Floats, controls: Floats, *, paired: bool) -> TTest:
    if paired:
        complete = np.isfinite(cases) & np.isfinite(controls)
        cases, controls = np.where(complete, cases, np.nan), np.where(complete, controls, np.nan)
    case, control = moments(cases), moments(controls)
    with np.errstate(invalid="ignore", divide="ignore"):
        if paired:
            squared_error, freedom = moments(cases - controls).variance / case.count, case.count - 1
        else:
            parts = case.variance / case.count, control.variance / control.count
            squared_error = parts[0] + parts[1]
            freedom = squared_error**2 / (parts[0] ** 2 / (case.count - 1) + parts[1] ** 2 / (control.count - 1))
        error = np.sqrt(squared_error)
    varies = error > 1e-12 * (np.abs(case.mean) + np.abs(control.mean))
    testable = varies & (np.minimum(case.count, control.count) >= MIN_GROUP)
    return TTest(case, control, case.mean - control.mean, np.where(testable, error, np.nan), freedom, paired)


def benjamini_hochberg(p: Floats) -> Floats:
    """Adjusted over the features that were tested; NaN stays NaN."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def contrast(matrix: Matrix, units: Units) -> pl.DataFrame:
    """One row a feature, with 95% intervals. The effect size is Hedges' g; `padj` adjusts `p_cautious`."""
    values = units.average(matrix.values, matrix.samples)
    test = t_test(values[:, : units.cases], values[:, units.cases :], paired=units.paired)
    case, control, p, cautious = test.case, test.control, test.p, test.cautious_p
    critical = special.stdtrit(test.freedom, 0.975)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = np.where(np.isfinite(p), (1 - 3 / (4 * test.pooled_freedom - 1)) / test.pooled_sd, np.nan)
        effect = test.difference * scale
        effect_error = np.sqrt((test.error * scale) ** 2 + effect**2 / (2 * test.freedom))
    return pl.DataFrame(
        {
            "matrix": matrix.info.name,
            "feature_id": matrix.features,
            "n_case": case.count.astype(np.int64),
            "n_control": control.count.astype(np.int64),
            "mean_case": case.mean,
            "mean_control": control.mean,
            "difference": test.difference,
            "ci_low": test.difference - critical * test.error,
            "ci_high": test.difference + critical * test.error,
            "effect_size": effect,
            "effect_ci_low": effect - 1.96 * effect_error,
            "effect_ci_high": effect + 1.96 * effect_error,
            "p": p,
            "p_cautious": cautious,
            "padj": benjamini_hochberg(cautious),
        },
        nan_to_null=True,
    )
