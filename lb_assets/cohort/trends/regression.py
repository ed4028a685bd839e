"""A model of the outcome: ridge regressions and trees of each matrix, blended by their out-of-fold predictions."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from lb_assets.cohort.arrays import Floats, Indices
from lb_assets.cohort.prediction.inputs import MAX_FEATURES, fit_scaler
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.stats.linear import correlate

Inputs = dict[str, Floats]

_STRONGEST = (5, 50, MAX_FEATURES)  # features in a ridge
_PENALTIES = (1, 0.1, 0.01)  # times their number
_TREES, _TREE_FEATURES, _TREE_DRAWS = 30, 100, 500
_INNER_FOLDS = 4
_LEAST_WEIGHT = 0.001  # without a signal the blend is an average, not a constant
_SKEWED = 1.5


def outcome_folds(outcome: Floats, person: Indices, count: int) -> Indices:
    """Each draw's fold. People are dealt in the order of their mean outcome, so that the folds have one spread."""
    person = np.unique(person, return_inverse=True)[1]
    means, random = np.bincount(person, outcome) / np.bincount(person), np.random.default_rng(0)
    dealt = np.lexsort((random.permutation(len(means)), means))
    turns = random.permuted(np.tile(np.arange(count), (len(means) // count + 1, 1)), axis=1).ravel()
    return turns[np.argsort(dealt)][person]


def predict_outcome(train: Inputs, outcome: Floats, person: Indices, test: Inputs) -> Floats:
    """For the draws of `test`, by a model that learns all from `train`. Inputs are draws by features, by matrix."""
    target, restore = _evened(outcome)
    folds = outcome_folds(outcome, person, _INNER_FOLDS)
    parts = [
        _learn({n: x[folds != fold] for n, x in train.items()}, target[folds != fold], person[folds != fold], own)
        for fold in np.unique(folds)
        for own in [{name: x[folds == fold] for name, x in train.items()}]
    ]
    held_out = np.vstack(parts)[np.argsort(np.argsort(folds, kind="stable"))]
    weights = person_weights(person)
    centre, roots = np.average(target, weights=weights), np.sqrt(weights)
    # A penalty the size of a few people's squares spreads the weight over learners that predict alike.
    penalty = np.sqrt(2 * target.var()) * np.eye(held_out.shape[1])
    blend = optimize.nnls(
        np.vstack([held_out * roots[:, None], penalty]), np.r_[(target - centre) * roots, np.zeros(len(penalty))]
    )[0]
    predicted = centre + _learn(train, target, person, test) @ np.maximum(blend, _LEAST_WEIGHT)
    return restore(np.clip(predicted, target.min(), target.max()))


def person_weights(person: Indices) -> Floats:
    """Each person's draws add up to one."""
    return 1 / np.bincount(person)[person]


def _evened(outcome: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """An amount with a long tail, such as a volume, is learned as its logarithm. Returns the way back too."""
    if outcome.min() < 0 or not np.ptp(outcome) or np.mean(((outcome - outcome.mean()) / outcome.std()) ** 3) < _SKEWED:
        return outcome, lambda values: values
    least = 0 if outcome.min() > 0 else outcome[outcome > 0].min()
    return np.log(outcome + least), lambda values: np.exp(values) - least


def _learn(train: Inputs, target: Floats, person: Indices, test: Inputs) -> Floats:
    """Test draws by learners: each one's distance from the training mean."""
    weights = person_weights(person)
    centred = target - np.average(target, weights=weights)
    return np.hstack([_learn_matrix(train[name], centred, person, weights, test[name]) for name in train])


def _learn_matrix(values: Floats, target: Floats, person: Indices, weights: Floats, new: Floats) -> Floats:
    if values.shape[1] > MAX_FEATURES:
        kept = _by_correlation(values, target * weights)[:MAX_FEATURES]
        values, new = values[:, kept], new[:, kept]
    scaler = fit_scaler(values, Labels(target > 0, person.astype(str)))
    predictions = np.zeros((len(new), len(_STRONGEST) * len(_PENALTIES) + 1))
    if not len(scaler.columns):
        return predictions
    x, new = scaler.apply(values), scaler.apply(new)
    order, centre, roots = _by_correlation(x, target * weights), np.average(x, 0, weights), np.sqrt(weights)
    x, new = (x - centre)[:, order], (new - centre)[:, order]
    for at, count in enumerate(_STRONGEST):
        penalties = np.array(_PENALTIES) * min(count, x.shape[1])
        coefficients = _ridges(x[:, :count] * roots[:, None], target * roots, penalties)
        predictions[:, at * len(penalties) : (at + 1) * len(penalties)] = new[:, :count] @ coefficients
    predictions[:, -1] = _forest(x[:, :_TREE_FEATURES], target, weights, new[:, :_TREE_FEATURES])
    return predictions


def _forest(x: Floats, target: Floats, weights: Floats, new: Floats) -> Floats:
    """The mean of extremely randomised trees. Grown one by one, they skip checks that take most of a forest's time."""
    import sklearn
    from sklearn.tree import ExtraTreeRegressor

    x, new, random = np.asfortranarray(x, np.float32), np.ascontiguousarray(new, np.float32), np.random.RandomState(0)
    tree, total = ExtraTreeRegressor(min_samples_leaf=3, max_features=0.3, random_state=random), np.zeros(len(new))
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for _ in range(_TREES):
            drawn = np.bincount(random.randint(len(x), size=min(len(x), _TREE_DRAWS)), minlength=len(x))
            total += tree.fit(x, target, weights * drawn, check_input=False).tree_.predict(new).ravel()
    return total / _TREES


def _ridges(x: Floats, target: Floats, penalties: Floats) -> Floats:
    """Features by penalties, from one decomposition of the smaller square of `x`."""
    is_wide = x.shape[1] > len(x)
    squares, vectors = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    solved = vectors @ ((vectors.T @ (target if is_wide else x.T @ target))[:, None] / (squares[:, None] + penalties))
    return x.T @ solved if is_wide else solved


def _by_correlation(values: Floats, target: Floats) -> Indices:
    """The columns, the closest to the target first."""
    return np.argsort(-np.abs(correlate(values, target)), kind="stable")
