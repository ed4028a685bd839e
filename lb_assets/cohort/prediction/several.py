"""A model that names one of several classes: multinomial ridge regressions, weighted by their out-of-fold scores.

Their weighted sum is linear in each feature and in its distance from the mean, so it is small and holds no row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import optimize, special

from lb_assets.cohort.arrays import Array, Flags, Floats, Indices
from lb_assets.cohort.prediction.ensemble import Inputs
from lb_assets.cohort.prediction.inputs import MAX_FEATURES, Scaler, fit_scaler
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import Linear
from lb_assets.cohort.robust import gross_distance, pull_in
from lb_assets.cohort.stats.linear import correlate

SEXES = ("female", "male")
INNER_FOLDS = 3
_PENALTY = 0.25  # times the number of features
_DEVIATIONS = 0.7  # the weight of a distance from the mean, beside the value itself
_FEW_A_CLASS = 3
_BLEND_PENALTY = 1
_LEAST_WEIGHT = 0.05  # without a signal, the small differences between the folds' priors must not decide
_SEX_ALPHA = 0.001


@dataclass(frozen=True)
class ClassLabels:
    """One entry a draw. `codes` index `names`, and `sexes` index `SEXES`, with -1 for unknown.

    A unit is one person's draws in one class.
    """

    names: list[str]
    codes: Indices
    people: NDArray[np.str_]
    sexes: Indices

    def __getitem__(self, rows: Flags | Indices) -> "ClassLabels":
        return ClassLabels(self.names, self.codes[rows], self.people[rows], self.sexes[rows])

    @cached_property
    def person(self) -> Indices:
        return np.unique(self.people, return_inverse=True)[1]

    @cached_property
    def unit(self) -> Indices:
        return np.unique(self.codes * len(self.codes) + self.person, return_inverse=True)[1]

    @cached_property
    def first_draws(self) -> Indices:
        return np.unique(self.unit, return_index=True)[1]

    @cached_property
    def weights(self) -> Floats:
        """Units count alike."""
        return 1 / np.bincount(self.unit)[self.unit]

    @cached_property
    def members(self) -> Floats:
        """Draws by classes: each draw's weight, in its class."""
        return np.asfortranarray(self.weights[:, None] * np.eye(len(self.names))[self.codes])

    @property
    def sizes(self) -> Floats:
        return self.members.sum(axis=0)

    @property
    def log_priors(self) -> Floats:
        return np.log((self.sizes + 0.5) / (self.sizes + 0.5).sum())

    def by_unit(self, values: Floats) -> Floats:
        return np.column_stack([np.bincount(self.unit, own * self.weights) for own in values.T])

    def folds(self, count: int) -> Indices:
        """Each draw's fold. People are dealt in turn, class by class, so that the folds have one mix."""
        classes = self.codes[np.unique(self.person, return_index=True)[1]]
        dealt = np.lexsort((np.random.default_rng(0).permutation(len(classes)), classes))
        return (np.argsort(dealt) % count)[self.person]


class Evidence(BaseModel):
    """What one matrix adds to each class's log odds. `terms` take the scaled features, then their absolute values."""

    scaler: Scaler
    terms: Linear

    def score(self, values: Floats) -> Floats:
        return self.terms.score(_terms(self.scaler.apply(values)))


class Classifier(BaseModel):
    """`evidence` is by matrix. `by_sex` is what each of `SEXES` adds, if the classes are tied to sex."""

    log_priors: Array
    evidence: dict[str, Evidence]
    by_sex: Array | None = None

    def log_odds(self, inputs: Inputs, sexes: Indices | None = None) -> Floats:
        """Draws by classes. A sex that is unknown adds nothing."""
        scores = self.log_priors + sum(own.score(inputs[name]) for name, own in self.evidence.items())
        return scores if self.by_sex is None or sexes is None else scores + _of_sexes(self.by_sex, sexes)


def fit_classifier(inputs: Inputs, labels: ClassLabels) -> Classifier:
    folds, by_sex = labels.folds(INNER_FOLDS), sex_evidence(labels)
    learners = {name: _fit_learners(values, labels) for name, values in inputs.items()}
    held_out = np.zeros((sum(map(len, learners.values())) + (by_sex is not None), *labels.members.shape))
    for test in (folds == fold for fold in np.unique(folds)):
        scores = [own.score(x[test]) for x in inputs.values() for own in _fit_learners(x[~test], labels[~test])]
        if by_sex is not None:
            scores.append(_of_sexes(_sex_shares(labels[~test]), labels.sexes[test]))
        held_out[:, test] = scores
    weights = iter(_blend_weights(held_out, labels))
    evidence = {name: _summed(own, [next(weights) for _ in own]) for name, own in learners.items()}
    return Classifier(
        log_priors=labels.log_priors, evidence=evidence, by_sex=None if by_sex is None else by_sex * next(weights)
    )


def sex_evidence(labels: ClassLabels) -> Floats | None:
    """The log share of each sex in each class, or None unless the classes clearly differ in it."""
    counts = _sex_counts(labels)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
    return _sex_shares(labels) if special.chdtrc(len(labels.names) - 1, statistic) < _SEX_ALPHA else None


def fit_multinomial(x: Floats, labels: ClassLabels, penalty: float) -> Linear:
    """Log odds, less the priors. `penalty` is scikit-learn's 1 / C, whose overhead outweighs fits so small."""
    centre, members, weights = np.average(x, 0, labels.weights), labels.members, labels.weights
    centred, wide = x - centre, x.shape[1] > len(x)
    # On the principal axes, each in units of its curvature, the fit converges in a few dozen evaluations.
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    squares, vectors = squares[squares > 1e-8], vectors[:, squares > 1e-8]
    axes = vectors / np.sqrt(0.1 * squares + penalty)
    components = axes * np.sqrt(squares) if wide else centred @ axes
    design = np.column_stack([components, np.full(len(x), unit := (0.1 * len(x)) ** -0.5)])
    penalties, priors = np.append(penalty / (0.1 * squares + penalty), 1e-3)[:, None], labels.log_priors

    def loss(flat: Floats) -> tuple[float, Floats]:
        beta = flat.reshape(len(penalties), -1)
        cost, errors = _cross_entropy((beta.T @ design.T).T + priors, members, weights)
        return cost + (penalties * beta**2).sum() / 2, (design.T @ errors + penalties * beta).ravel()

    start = np.zeros(len(penalties) * len(priors))
    beta = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-5).x.reshape(len(penalties), -1)
    coefficients = centred.T @ (axes / np.sqrt(squares) @ beta[:-1]) if wide else axes @ beta[:-1]
    return Linear(coefficients=coefficients, intercepts=unit * beta[-1] - centre @ coefficients)


def _fit_learners(values: Floats, labels: ClassLabels) -> list[Evidence]:
    """On all features; on those and their distances from the mean; and on each class's few best."""
    if values.shape[1] <= MAX_FEATURES:
        values = pull_in(values.T, gross_distance(len(values))).T
    scaler = _fit_scaler(values, labels)
    x = scaler.apply(values)
    count, learners = x.shape[1], []
    few = np.isin(np.arange(count), _best_of_each(x, labels, _FEW_A_CLASS))
    for plain, deviations in ((np.ones(count), 0.0), (np.ones(count), _DEVIATIONS), (few, 0.0)):
        scales = np.append(plain, deviations * plain)
        fitted = fit_multinomial((_terms(x) * scales)[:, scales > 0], labels, _PENALTY * max(plain.sum(), 1))
        coefficients = np.zeros((2 * count, len(labels.names)))
        coefficients[scales > 0] = fitted.coefficients * scales[scales > 0, None]
        learners.append(Evidence(scaler=scaler, terms=Linear(coefficients=coefficients, intercepts=fitted.intercepts)))
    return learners


def _fit_scaler(values: Floats, labels: ClassLabels) -> Scaler:
    """Of a wide matrix, each class chooses its share of the features."""
    columns = np.arange(values.shape[1])
    if len(columns) > MAX_FEATURES:
        columns = _best_of_each(values, labels, MAX_FEATURES // len(labels.names))
    scaler = fit_scaler(values[:, columns], Labels(labels.codes == 0, labels.people))
    return scaler.model_copy(update={"columns": columns[scaler.columns]})


def _best_of_each(values: Floats, labels: ClassLabels, count: int) -> Indices:
    """The columns that are among the `count` most correlated with some class."""
    contrasts = labels.members - np.outer(labels.weights, labels.sizes / labels.sizes.sum())
    return np.unique(np.argsort(-np.abs(correlate(values, contrasts.T)), axis=1)[:, :count])


def _terms(x: Floats) -> Floats:
    return np.hstack([x, np.abs(x)])


def _summed(learners: list[Evidence], weights: list[float]) -> Evidence:
    coefficients = np.tensordot(weights, [own.terms.coefficients for own in learners], 1)
    intercepts = np.tensordot(weights, [own.terms.intercepts for own in learners], 1)
    return Evidence(scaler=learners[0].scaler, terms=Linear(coefficients=coefficients, intercepts=intercepts))


def _blend_weights(held_out: Floats, labels: ClassLabels) -> Floats:
    """`held_out` is learners by draws by classes."""
    priors = labels.log_priors

    def loss(weights: Floats) -> tuple[float, Floats]:
        cost, errors = _cross_entropy(np.tensordot(weights, held_out, 1) + priors, labels.members, labels.weights)
        cost += float(_BLEND_PENALTY * weights @ weights) / 2
        return cost, np.tensordot(held_out, errors) + _BLEND_PENALTY * weights

    start, bounds = np.full(len(held_out), 1 / len(held_out)), optimize.Bounds(_LEAST_WEIGHT, np.inf)
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x


def _cross_entropy(scores: Floats, members: Floats, weights: Floats) -> tuple[float, Floats]:
    """The loss, and its gradient in the scores."""
    scores = np.asfortranarray(scores)  # sums over a few classes are slow along rows
    scores = scores - scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    totals = odds.sum(axis=1)
    return float(weights @ np.log(totals) - np.vdot(members.T, scores.T)), odds * (weights / totals)[:, None] - members


def _sex_counts(labels: ClassLabels) -> Floats:
    return (labels.sexes == np.arange(len(SEXES))[:, None]) @ labels.members


def _sex_shares(labels: ClassLabels) -> Floats:
    counts = _sex_counts(labels) + 0.5
    return np.log(counts / counts.sum(axis=0))


def _of_sexes(by_sex: Floats, sexes: Indices) -> Floats:
    return np.where(sexes[:, None] >= 0, by_sex[sexes], 0)
