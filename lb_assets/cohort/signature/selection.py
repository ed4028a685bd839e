"""Forward selection of markers in a ridge logistic regression, and the choice of their number by inner folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from lb_assets.cohort.arrays import Flags, Floats, Indices
from lb_assets.cohort.prediction.ensemble import threshold_for
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.metrics import SPECIFICITIES, auc
from lb_assets.cohort.prediction.nesting import Nest
from lb_assets.cohort.signature.candidates import Candidates, Measured, make_candidates
from lb_assets.cohort.signature.formula import Formula

LEAST_SIZE, MOST_SIZE = 3, 12
LITTLE_LOSS = 0.01  # in AUC
_PENALTY = 5  # scikit-learn's 1 / C, on terms with an SD of 1
_BEND_COST = 4  # in deviance: a bend is one more thing that was fitted
_BINDING = 1e7  # the penalty that holds the sum of a matrix's weights of counts at zero
_NEWTON_STEPS, _CONVERGED = 25, 1e-3
_DECIMALS = 4  # of a weight, for a term with an SD from 1 to 10


@dataclass(frozen=True)
class Sizes:
    """How many markers to try, and the `rule` that picks among them. The markers `are_listed` by the user, or not."""

    most: int
    rule: str
    are_listed: bool = False


SMALLEST, BEST, ALL = "smallest", "best", "all"


@dataclass(frozen=True)
class Path:
    """Signatures of 1, 2, 3... markers. `chosen` has each step's matrix and term, and `weights` are sizes by steps.

    A count that still waits for a second one has no weight. Once the markers run out, the last signature is repeated.
    """

    candidates: list[Candidates]
    chosen: list[tuple[int, int]]
    weights: Floats
    intercepts: Floats

    def scores(self, rows: Indices) -> Floats:
        """Rows by sizes. A missing value counts as the training mean, so that everyone has a score."""
        x = np.empty((len(rows), len(self.chosen)))
        for matrix, own in enumerate(self.candidates):
            steps = [step for step, (of, _) in enumerate(self.chosen) if of == matrix]
            x[:, steps] = own.apply(rows, np.array([self.chosen[step][1] for step in steps], int))
        return x @ self.weights.T + self.intercepts

    def markers(self, size: int) -> list[tuple[Candidates, int]]:
        steps = np.flatnonzero(self.weights[size - 1])
        return [(self.candidates[self.chosen[step][0]], self.chosen[step][1]) for step in steps]

    def formula(self, size: int) -> Formula | None:
        """With rounded numbers. None if no marker has a weight."""
        if not (markers := self.markers(size)):
            return None
        exact = self.weights[size - 1][self.weights[size - 1] != 0]
        x = np.column_stack([own.x[:, index] for own, index in markers])
        places = _DECIMALS + np.floor(np.log10(x.std(axis=0))).astype(int)
        weights = np.array([round(weight, int(place)) for weight, place in zip(exact, places, strict=True)])
        for own in (own for own in self.candidates if own.measured.form == "count"):
            if counts := [step for step, (of, _) in enumerate(markers) if of is own]:
                weights[counts[-1]] = -weights[counts[:-1]].sum()
        terms = [own.term(index, weight) for (own, index), weight in zip(markers, weights, strict=True)]
        intercept = self.intercepts[size - 1] + x.mean(axis=0) @ (exact - weights)
        return Formula(intercept=round(intercept, _DECIMALS), terms=terms)


@dataclass(frozen=True)
class Choice:
    """A path, the size that was picked on it, and that size's thresholds, which follow `SPECIFICITIES`."""

    path: Path
    size: int
    thresholds: Floats


def path_nest(
    matrices: list[Measured], labels: Labels, batches: list[str | None], sizes: Sizes, folds: Indices
) -> Nest[Path]:
    """The paths of a cross-validation in these `folds`. Each learns its detection limits from its own rows."""

    def fit(train: Flags) -> tuple[Path, Floats]:
        rows = np.flatnonzero(train)
        path = fit_path([own.with_limits(rows, labels, batches) for own in matrices], rows, labels[rows], sizes)
        return path, path.scores(np.flatnonzero(~train))

    return Nest(folds, fit)


def choose(nest: Nest[Path], labels: Labels, rule: str, *held_out: int) -> Choice:
    """From the rows outside the folds that are `held_out`. `labels` are of all rows."""
    train = ~np.isin(nest.folds, held_out)
    (path, by_size), own = nest.without(*held_out), labels[train]
    scores, is_case = np.array([own.by_unit(column) for column in by_size[train].T]), own.units.is_case
    size = _pick_size(scores, own.units, rule)
    thresholds = np.array([threshold_for(scores[size - 1, ~is_case], level) for level in SPECIFICITIES])
    return Choice(path, size, np.round(thresholds, _DECIMALS))


def _pick_size(scores: Floats, units: Labels, rule: str) -> int:
    """From held-out scores, sizes by people."""
    if rule == ALL:
        return len(scores)
    least = min(LEAST_SIZE, len(scores))
    areas = np.array([auc(own, units.is_case) for own in scores[least - 1 :]])
    if rule == SMALLEST:
        return least + int(np.argmax(areas >= areas.max() - LITTLE_LOSS))
    losses = np.logaddexp(0, np.where(units.is_case, -1, 1) * scores[least - 1 :]) @ units.weights
    return least + int(np.lexsort((losses, -areas))[0])


def fit_path(matrices: list[Measured], rows: Indices, labels: Labels, sizes: Sizes) -> Path:
    """From the training `rows`, whose `labels` these are."""
    candidates = [make_candidates(own, rows, labels, is_listed=sizes.are_listed) for own in matrices]
    places = [(matrix, index) for matrix, own in enumerate(candidates) for index in range(len(own.columns))]
    x = np.hstack([own.x for own in candidates])
    means, deviations = x.mean(axis=0), x.std(axis=0)
    weights, intercepts = np.zeros((sizes.most, sizes.most)), np.zeros(sizes.most)
    chosen: list[int] = []
    for chosen, beta in _forward((x - means) / deviations, deviations, candidates, labels, sizes.most):
        size, own = len(chosen), beta[1:] / deviations[chosen]
        weights[size - 1 :, :size], intercepts[size - 1 :] = own, beta[0] - own @ means[chosen]
    return Path(candidates, [places[term] for term in chosen], weights[:, : len(chosen)], intercepts)


def _forward(
    z: Floats, deviations: Floats, candidates: list[Candidates], labels: Labels, most: int
) -> Iterator[tuple[list[int], Floats]]:
    """After each step, the chosen columns of `z`, and the intercept with their coefficients.

    A step adds the term with the highest score statistic. A matrix's first count is judged as if its depth were known,
    and the next step must then find it a second, against which the depth cancels.
    """
    matrix_of = np.repeat(np.arange(len(candidates)), [len(own.columns) for own in candidates])
    features = np.concatenate([own.columns for own in candidates]) * len(candidates) + matrix_of
    costs = _BEND_COST * np.concatenate([own.bent for own in candidates])
    is_count = np.array([own.measured.form == "count" for own in candidates])
    sums = (matrix_of == np.flatnonzero(is_count)[:, None]) / deviations  # matrices of counts by terms
    is_free = ~(sums[np.count_nonzero(sums, axis=1) < 2] > 0).any(axis=0)
    rough = z.astype(np.float32)  # enough to rank the terms, in half the time
    squares, design, tied = rough**2, np.ones((len(z), 1)), np.zeros((len(sums), 1))
    chosen: list[int] = []
    beta, penalties = np.zeros(1), np.zeros((1, 1))
    while len(chosen) < most:
        members = np.count_nonzero(tied, axis=1)
        allowed = is_free & (sums[members == 1] > 0).all(axis=0)
        if len(chosen) == most - 1:
            allowed &= ~(sums[members == 0] > 0).any(axis=0)
        if not allowed.any():
            return
        fitted, begun = special.expit(design @ beta), sums * (members > 0)[:, None]
        variances = labels.weights * fitted * (1 - fitted)
        sides = np.vstack([labels.weights * (labels.is_case - fitted), design.T * variances], dtype=np.float32)
        products = sides @ rough
        slopes, shared = products[0] - _BINDING * (tied @ beta) @ begun, products[1:] + _BINDING * tied.T @ begun
        explained = (shared * (np.linalg.inv((design.T * variances) @ design + penalties) @ shared)).sum(axis=0)
        curvatures = sides[1] @ squares + (_PENALTY + _BINDING * (begun**2).sum(axis=0) - explained)
        best = int(np.argmax(np.where(allowed, slopes**2 / np.maximum(curvatures, _PENALTY) - costs, -np.inf)))
        chosen, is_free = [*chosen, best], is_free & (features != features[best])
        design, tied = np.column_stack([design, z[:, best]]), np.column_stack([tied, sums[:, best]])
        penalties = np.diag([0, *[_PENALTY] * len(chosen)]) + _BINDING * tied.T @ tied
        beta = _newton(design, labels, penalties, np.append(beta, 0))
        is_alone = (tied[np.count_nonzero(tied, axis=1) == 1] > 0).any(axis=0)
        yield chosen, np.where(is_alone, 0, beta)


def _newton(design: Floats, labels: Labels, penalties: Floats, beta: Floats) -> Floats:
    """Logistic regression with a matrix of penalties, from a start that is near."""
    for _ in range(_NEWTON_STEPS):
        fitted = special.expit(design @ beta)
        gradient = (labels.weights * (labels.is_case - fitted)) @ design - penalties @ beta
        step = np.linalg.solve((design.T * (labels.weights * fitted * (1 - fitted))) @ design + penalties, gradient)
        length = np.abs(step).max()
        beta = beta + step / max(length, 1)
        if length < _CONVERGED:
            break
    return beta
