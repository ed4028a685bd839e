"""T-tests and least squares for many features at once, with moderated variances (Smyth 2004) and FDR control."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.units import MIN_GROUP

Floats = NDArray[np.float64]
MIN_FEATURES_TO_MODERATE = 10
UNBALANCED = 1.5  # groups whose sizes differ by more than this factor get a cautious test
_RIDGE = 1e-10
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Fit:
    """For each feature: the first regressor's coefficient, its variance for a unit residual variance, and the
    residual sum of squares with its degrees of freedom. The first two are NaN where it cannot be estimated.
    """

    coefficient: Floats
    unscaled_variance: Floats
    residual_squares: Floats
    freedom: Floats


def fit(values: Floats, design: Floats, weights: Floats | None = None) -> Fit:
    """Each row of `values` on the columns of `design`, over the values that the row has.

    The design may have redundant columns. `weights` are each value's precision.
    """
    parts = np.empty((4, len(values)))
    present = np.isfinite(values)
    complete = present.all(axis=1) & (weights is None)
    parts[:, complete] = _solve(values[complete] if not complete.all() else values, design, None)
    gapped = np.flatnonzero(~complete)
    step = max(_CELLS_AT_ONCE // design.shape[1] ** 2, 1)
    for rows in (gapped[start : start + step] for start in range(0, len(gapped), step)):
        own_weights = np.where(present[rows], 1.0 if weights is None else weights[rows], 0)
        parts[:, rows] = _solve(np.where(present[rows], values[rows], 0), design, own_weights)
    return Fit(*parts)


def fits_without_each(values: Floats, design: Floats) -> list[Fit]:
    """For each column of `values`, the `fit` of the others. It follows from the whole fit's residuals and leverages."""
    whole, present = fit(values, design), np.isfinite(values)
    pull, errors, leverage = np.zeros((3, *values.shape))
    for own in {row.tobytes(): row for row in present}.values():
        cells, solver = np.ix_((present == own).all(axis=1), own), np.linalg.pinv(design[own], rtol=1e-10)
        pull[cells], leverage[cells] = solver[0], np.einsum("ij,ji->i", design[own], solver)
        errors[cells] = values[cells] - values[cells] @ solver.T @ design[own].T
    # A value that alone fixes a coefficient takes that with it, and no degree of freedom.
    alone = leverage > 1 - 1e-8
    gain = 1 / np.where(alone, np.inf, 1 - leverage)
    pull[alone & (np.abs(pull) > 1e-8)] = np.nan
    parts = (
        whole.coefficient - (pull * errors * gain).T,
        whole.unscaled_variance + (pull**2 * gain).T,
        np.maximum(whole.residual_squares - (errors**2 * gain).T, 0),
        whole.freedom - (present & ~alone).T,
    )
    return list(map(Fit, *parts))


def residuals(values: Floats, design: Floats) -> Floats:
    """Of each row on the design, without weights. A gap counts as the row's mean, and stays a gap."""
    present = np.isfinite(values)
    used = present.any(axis=0)
    means = np.nansum(values, axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return values - np.where(present, values, means)[:, used] @ np.linalg.pinv(design[used], rtol=1e-10).T @ design.T


def correlate(values: Floats, targets: NDArray, weights: Floats | None = None) -> Floats:
    """Pearson's, of each column with a target, or with each row of several. A gap counts as its column's mean.

    It is 0 where either does not vary. `weights` are of the rows.
    """
    roots = np.ones(len(values)) if weights is None else np.sqrt(weights)
    if (present := np.isfinite(values)).all():
        centred = values - roots**2 @ values / (roots @ roots)
    else:
        centred = np.where(present, values, 0)
        centred -= roots**2 @ centred / np.maximum(roots**2 @ present, 1e-12)
        centred *= present
    if weights is not None:
        centred *= roots[:, None]
    targets = (targets - np.average(targets, -1, weights, keepdims=True)) * roots
    spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred) * (targets**2).sum(axis=-1, keepdims=True))
    return targets @ centred / np.where(spreads > 0, spreads, np.inf)


def centred_within(columns: Floats, strata: NDArray) -> Floats:
    """Less the means of each row's stratum. It does what a regressor for every stratum would."""
    centred = columns.copy()
    for stratum in np.unique(strata):
        centred[strata == stratum] -= columns[strata == stratum].mean(axis=0)
    return centred


def moderate(variance: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """Variances shrunk towards a scaled inverse chi-square prior fitted by moments, and their degrees of freedom."""
    known = np.isfinite(variance) & (freedom > 0)
    if known.sum() < MIN_FEATURES_TO_MODERATE:
        return variance, freedom
    half = freedom[known] / 2
    floor = 1e-5 * (np.median(variance[known]) or 1)
    logs = np.log(np.maximum(variance[known], floor)) - special.digamma(half) + np.log(half)
    levels, counts = np.unique(half, return_counts=True)
    excess = logs.var(ddof=1) - special.polygamma(1, levels) @ counts / len(half)
    pooled_freedom = freedom[known].sum()
    if excess <= 0:
        return np.where(known, variance[known].mean(), np.nan), np.full(len(variance), pooled_freedom)
    prior_half = _inverse_trigamma(excess)
    prior = np.exp(logs.mean() + special.digamma(prior_half) - np.log(prior_half))
    total = freedom + 2 * prior_half
    return (freedom * variance + 2 * prior_half * prior) / total, np.minimum(total, pooled_freedom)


def _solve(values: Floats, design: Floats, weights: Floats | None) -> list[Floats]:
    """The other columns are made orthonormal, so that a tiny ridge only shows which of them a row cannot use."""
    left, sizes, _ = np.linalg.svd(design[:, 1:], full_matrices=False)
    basis = np.column_stack([design[:, 0], left[:, sizes > 1e-10 * sizes.max(initial=0)]])
    width = basis.shape[1]
    outer = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    products = (outer.sum(axis=0, keepdims=True) if weights is None else weights @ outer).reshape(-1, width, width)
    products += _RIDGE * np.eye(width)
    inverse, projections = np.linalg.inv(products), (values if weights is None else values * weights) @ basis
    # With gaps, a system can be nearly singular. Solving it stays accurate, and its inverse does not.
    coefficients = (
        projections @ inverse[0] if weights is None else np.linalg.solve(products, projections[..., None])[..., 0]
    )
    left_over = values - coefficients @ basis.T
    if weights is not None:
        left_over *= np.sqrt(weights)
    rank = np.rint(width - _RIDGE * np.trace(inverse, axis1=1, axis2=2))
    count = len(basis) if weights is None else np.count_nonzero(weights, axis=1)
    estimable = inverse[:, 0, 0] < 1e6
    columns = [
        np.where(estimable, coefficients[:, 0], np.nan),
        np.where(estimable, inverse[:, 0, 0], np.nan),
        np.einsum("ij,ij->i", left_over, left_over),
        count - rank,
    ]
    return [np.broadcast_to(column, len(values)) for column in columns]


def _inverse_trigamma(target: float) -> float:
    """By Newton's steps on its reciprocal, which is nearly straight (Smyth 2004). Trigamma is Hurwitz's zeta at 2."""
    found = 0.5 + 1 / target
    for _ in range(100):
        trigamma, slope = special.zeta([2, 3], found)
        found -= (step := trigamma * (1 - trigamma / target) / (2 * slope))
        if step < 1e-8 * found:
            break
    return float(found)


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
    present = np.isfinite(values)
    count, has_gaps = present.sum(axis=1).astype(float), not present.all()
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (np.where(present, values, 0) if has_gaps else values).sum(axis=1) / count
        centred = np.where(present, values - mean[:, None], 0) if has_gaps else values - mean[:, None]
        return Moments(count, mean, np.einsum("ij,ij->i", centred, centred) / (count - 1))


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
