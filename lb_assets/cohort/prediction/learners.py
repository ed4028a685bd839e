"""The fixed set of learners. Each is fitted to one matrix, and kept as plain arrays.

They are our own: hundreds of small fits would pay scikit-learn's overhead, and its import takes longer than they do.
"""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel
from scipy import linalg, optimize, special

from lb_assets.cohort.arrays import Array, Floats
from lb_assets.cohort.prediction.inputs import MAX_FEATURES, Scaler, fit_scaler, most_correlated
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.trees import Trees, fit_trees
from lb_assets.cohort.robust import gross_distance, pull_in


def fit_logistic(x: Floats, labels: Labels, penalty: float, *, least: float | None = None) -> tuple[Floats, float]:
    """Coefficients, none below `least`, and the intercept. `penalty` is scikit-learn's 1 / C."""
    design, weights = np.column_stack([x, np.ones(len(x))]), labels.weights
    penalties = np.append(np.full(x.shape[1], penalty), 0)
    signs = np.where(labels.is_case, -1.0, 1.0)
    # Steps in units of each coefficient's curvature converge in a few dozen evaluations.
    step = 1 / np.sqrt(0.1 * weights @ design**2 + penalties)

    def loss(scaled: Floats) -> tuple[float, Floats]:
        beta = scaled * step
        errors = signs * (design @ beta)
        gradient = (weights * signs * special.expit(errors)) @ design + penalties * beta
        return weights @ np.logaddexp(0, errors) + penalties @ beta**2 / 2, gradient * step

    bounds = None if least is None else optimize.Bounds(np.append(least / step[:-1], -np.inf), np.inf)
    found = optimize.minimize(loss, np.zeros(len(step)), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5)
    beta = found.x * step
    return beta[:-1], float(beta[-1])


RIDGE_PENALTIES = (1, 0.03, 0.001)  # times the number of features
LASSO_PENALTIES = (0.3, 0.1)  # times the penalty at which no feature is left
PCA_VARIANCE, PCA_COMPONENTS, PCA_PENALTY = 0.9, 50, 10
DEVIATION_PENALTY = 0.03  # times the number of features
PAIR_PENALTY = 0.12  # times the number of terms
_MOST_PAIRED = 40
RADIAL_PENALTY = 1 / 9
_LASSO_STEPS, _LASSO_SLACK, _LASSO_NEWCOMERS = 100, 0.01, 10
LEARNERS = (
    *(f"ridge {penalty}" for penalty in RIDGE_PENALTIES),
    "pca",
    *(f"lasso {penalty}" for penalty in LASSO_PENALTIES),
    "deviations",
    "kernel",
    "trees",
)


class Linear(BaseModel):
    """`coefficients` are features by learners."""

    coefficients: Array
    intercepts: Array

    def score(self, x: Floats) -> Floats:
        return x @ self.coefficients + self.intercepts


class Pairs(BaseModel):
    """Linear in the `columns` and in the product of each two of them."""

    columns: Array
    terms: Linear

    def score(self, x: Floats) -> Floats:
        return self.terms.score(_pair_terms(x[:, self.columns]))


class Radial(BaseModel):
    """An RBF kernel to first order: the score along `direction`, which fades with the distance from the centre."""

    direction: Array
    terms: Linear

    def score(self, x: Floats) -> Floats:
        return self.terms.score(_radial_terms(x, self.direction))


class Kernel(BaseModel):
    """The support vector machines that format 1 has in place of those two. Their `vectors` are training rows."""

    vectors: Array
    machines: Linear

    def score(self, x: Floats) -> Floats:
        vectors = self.vectors.astype(float)
        exponents = 2 * x @ vectors.T - ((x**2).sum(axis=1)[:, None] + (vectors**2).sum(axis=1))
        return self.machines.score(np.exp(exponents / max(x.shape[1], 1)))


class Learners(BaseModel):
    """`deviations` is linear in each feature's distance from its mean: one tumour gains what another loses."""

    scaler: Scaler
    linear: Linear
    deviations: Linear
    kernel: Pairs | Radial | Kernel
    trees: Trees

    def score(self, values: Floats) -> Floats:
        """Rows by `LEARNERS`, or by fewer once the linear ones are merged."""
        x = self.scaler.apply(values)
        linear = [self.linear.score(x), self.deviations.score(np.abs(x))]
        return np.column_stack([*linear, self.kernel.score(x), self.trees.score(x)])

    def sparse_coefficients(self) -> Floats:
        """Of the sparsest lasso, for the scaler's columns."""
        return self.linear.coefficients[:, LEARNERS.index(f"lasso {max(LASSO_PENALTIES)}")]


def fit_learners(values: Floats, labels: Labels) -> Learners:
    if values.shape[1] <= MAX_FEATURES:  # among more, one feature hardly matters
        values = pull_in(values.T, gross_distance(len(values))).T
    scaler = fit_scaler(values, labels)
    x = scaler.apply(values)
    fits = [*_fit_on_components(x, labels), *fit_lassos(x, labels, LASSO_PENALTIES)]
    linear = Linear(
        coefficients=np.column_stack([beta for beta, _ in fits]), intercepts=np.array([offset for _, offset in fits])
    )
    return Learners(
        scaler=scaler,
        linear=linear,
        deviations=_fit_deviations(x, labels),
        kernel=_fit_radial(x, labels) if x.shape[1] > labels.cases + labels.controls else _fit_pairs(x, labels),
        trees=fit_trees(x, labels),
    )


def _fit_pairs(x: Floats, labels: Labels) -> Pairs:
    """Ridge least squares. With fewer products than people, their coefficients cannot be solved for anyone's row."""
    columns = most_correlated(x, labels, min(_MOST_PAIRED, math.isqrt(2 * (labels.cases + labels.controls)) - 1))
    terms, weights = _pair_terms(x[:, columns].astype(np.float32)), labels.weights.astype(np.float32)
    centre, roots = weights @ terms / weights.sum(), np.sqrt(weights)
    terms -= centre
    terms *= roots[:, None]
    squares = terms.T @ terms
    squares[np.diag_indices(len(centre))] += PAIR_PENALTY * len(centre)
    factor = linalg.cho_factor(squares.T, overwrite_a=True, check_finite=False)
    beta = linalg.cho_solve(factor, np.where(labels.is_case, roots, -roots) @ terms).astype(float)
    return Pairs(columns=columns, terms=Linear(coefficients=beta[:, None], intercepts=np.array([-centre @ beta])))


def _pair_terms(x: Floats) -> Floats:
    """Of values bounded by tanh. Single features weigh more, and so are shrunk less."""
    bounded = np.tanh(np.ascontiguousarray(x.T))
    return np.vstack([3 * bounded, *(bounded[first] * bounded[first:] for first in range(len(bounded)))]).T


def _fit_radial(x: Floats, labels: Labels) -> Radial:
    """For more features than people. Its direction is the difference of the class means, which a model has anyway."""
    direction = (labels.weights * (labels.is_case - 0.5)) @ x
    direction /= max((x @ direction).std(), 1e-9)
    beta, intercept = fit_logistic(_radial_terms(x, direction), labels, RADIAL_PENALTY)
    return Radial(direction=direction, terms=Linear(coefficients=beta[:, None], intercepts=np.array([intercept])))


def _radial_terms(x: Floats, direction: Floats) -> Floats:
    nearness = np.exp(-(x**2).mean(axis=1))
    return np.column_stack([nearness, nearness * (x @ direction)])


def _fit_on_components(x: Floats, labels: Labels) -> list[tuple[Floats, float]]:
    """Ridge on all principal components, which is ridge on the features; then on the leading ones, whitened."""
    wide = x.shape[1] > len(x)
    squares, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = np.flatnonzero(squares > 1e-8 * len(x))[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    axes = x.T @ vectors / np.sqrt(squares) if wide else vectors
    leading = min(int((np.cumsum(squares) < PCA_VARIANCE * squares.sum()).sum()) + 1, PCA_COMPONENTS)
    whitening = axes[:, :leading] / np.sqrt(squares[:leading] / len(x))
    components, fits = x @ axes, []
    for penalty in RIDGE_PENALTIES:
        beta, intercept = fit_logistic(components, labels, penalty * x.shape[1])
        fits.append((axes @ beta, intercept))
    beta, intercept = fit_logistic(x @ whitening, labels, PCA_PENALTY)
    return [*fits, (whitening @ beta, intercept)]


def _fit_deviations(x: Floats, labels: Labels) -> Linear:
    usual = np.abs(x).mean(axis=0)
    beta, intercept = fit_logistic(np.abs(x) - usual, labels, DEVIATION_PENALTY * x.shape[1])
    return Linear(coefficients=beta[:, None], intercepts=np.array([intercept - usual @ beta]))


def fit_lassos(x: Floats, labels: Labels, shares: tuple[float, ...]) -> Iterator[tuple[Floats, float]]:
    """Coefficients and intercept, at each falling share of the penalty that leaves no feature.

    Newton's steps, on the features in the model and the few that most want to enter. One that changes sign leaves.
    """
    design, weights = np.vstack([np.ones(len(x)), x.T]), labels.weights
    emptying = np.abs((weights * (labels.is_case - 0.5)) @ x).max(initial=1e-9)
    beta, sides = np.zeros(len(design)), np.where(labels.is_case, -1.0, 1.0)
    for share in shares:
        penalty = share * emptying
        penalties = np.append(0, np.full(x.shape[1], penalty))
        for _ in range(_LASSO_STEPS):
            scores = beta @ design
            fitted = special.expit(scores)
            pull = design @ (weights * (labels.is_case - fitted))
            signs = np.sign(np.where(beta == 0, pull, beta))
            excess = pull - penalties * signs
            urge = np.where(beta == 0, excess * signs, np.inf)
            if max(np.abs(excess[beta != 0]).max(initial=0), urge[beta == 0].max(initial=0)) < _LASSO_SLACK * penalty:
                break
            active = np.argsort(-urge)[: min(np.count_nonzero(beta) + _LASSO_NEWCOMERS, (urge > 0).sum())]
            own, now, costs = design[active], beta[active], penalties[active]
            hessian = (own * (weights * fitted * (1 - fitted))) @ own.T
            hessian[np.diag_indices(len(active))] += np.linalg.norm(excess[active]) / 2 + 1e-6  # damped while far off
            step, loss = np.linalg.solve(hessian, excess[active]), weights @ np.logaddexp(0, sides * scores)
            for length in 0.5 ** np.arange(20):
                tried = np.where(((now + length * step) * signs[active] < 0) & (costs > 0), 0, now + length * step)
                if weights @ np.logaddexp(0, sides * (tried @ own)) + costs @ np.abs(tried) < loss + costs @ np.abs(
                    now
                ):
                    break
            beta[active] = tried
        yield beta[1:].copy(), float(beta[0])
