"""A model is a non-negative blend of the learners, weighted and thresholded by their inner out-of-fold scores."""

import math

import numpy as np
from pydantic import BaseModel

from lb_assets.cohort.arrays import Array, Flags, Floats
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import Learners, Linear, fit_learners, fit_logistic
from lb_assets.cohort.prediction.metrics import SPECIFICITIES

ACROSS_ASSAYS = "across_assays"
_BLEND_PENALTY = 6
_LEAST_WEIGHT = 0.001  # without a signal the blend is an average, not a constant

Inputs = dict[str, Floats]


class Blend(BaseModel):
    """Scores are log odds for classes of equal size. `thresholds` follow `SPECIFICITIES`; NaN for too few controls."""

    matrices: list[str]
    weights: Array
    intercept: float
    thresholds: Array


class Ensemble(BaseModel):
    """`learners` are by matrix, and `blends` by model. The first blend is the headline."""

    learners: dict[str, Learners]
    blends: dict[str, Blend]

    def score(self, inputs: Inputs) -> dict[str, Floats]:
        """By model, for those whose matrices are all given."""
        return self.blended({name: self.learners[name].score(values) for name, values in inputs.items()})

    def blended(self, scores: Inputs) -> dict[str, Floats]:
        """As `score`, from the scores of each matrix's learners."""
        return {
            name: np.hstack([scores[matrix] for matrix in blend.matrices]) @ blend.weights + blend.intercept
            for name, blend in self.blends.items()
            if scores.keys() >= set(blend.matrices)
        }

    def merged(self) -> "Ensemble":
        """The same scores, with each blend's linear learners summed into one.

        Kept apart, they give a row away: the weakly penalised ones differ from the rest by the person who fits worst.
        """
        parts = {
            name: dict(zip(blend.matrices, np.split(blend.weights, len(blend.matrices)), strict=True))
            for name, blend in self.blends.items()
        }
        learners = {}
        for matrix, own in self.learners.items():
            users, count = [part for part in parts.values() if matrix in part], len(own.linear.intercepts)
            mix = np.column_stack([part[matrix][:count] for part in users])
            linear = Linear(coefficients=own.linear.coefficients @ mix, intercepts=own.linear.intercepts @ mix)
            learners[matrix] = own.model_copy(update={"linear": linear})
            for part, chosen in zip(users, np.eye(len(users)), strict=True):
                part[matrix] = np.append(chosen, part[matrix][count:])
        weights = {name: np.concatenate(list(part.values())) for name, part in parts.items()}
        blends = {name: blend.model_copy(update={"weights": weights[name]}) for name, blend in self.blends.items()}
        return Ensemble(learners=learners, blends=blends)


def fit_matrices(inputs: Inputs, labels: Labels, train: Flags) -> tuple[list[Learners], Floats]:
    """Each matrix's learners, from the rows of `train`; and the other rows by matrices by `LEARNERS`."""
    own = labels[train]
    fitted = [fit_learners(values[train], own) for values in inputs.values()]
    scores = [learners.score(values[~train]) for learners, values in zip(fitted, inputs.values(), strict=True)]
    return fitted, np.stack(scores, axis=1)


def blend_learners(names: list[str], learners: list[Learners], held_out: Floats, labels: Labels) -> Ensemble:
    """Of the matrices with these `names`. `held_out` has the training rows' out-of-fold scores, as `fit_matrices`."""
    models = ({ACROSS_ASSAYS: names} if len(names) > 1 else {}) | {name: [name] for name in names}
    scores = dict(zip(names, held_out.swapaxes(0, 1), strict=True))
    blends = {name: _fit_blend(matrices, scores, labels) for name, matrices in models.items()}
    return Ensemble(learners=dict(zip(names, learners, strict=True)), blends=blends)


def threshold_for(control_scores: Floats, specificity: int) -> float:
    """The score that a new control exceeds with a chance of at most 100 - `specificity` percent."""
    rank = math.ceil((len(control_scores) + 1) * specificity / 100)
    return float(np.sort(control_scores)[rank - 1]) if rank <= len(control_scores) else np.nan


def _fit_blend(matrices: list[str], held_out: Inputs, labels: Labels) -> Blend:
    scores = np.hstack([held_out[name] for name in matrices])
    centres = np.average(scores, axis=0, weights=labels.weights)
    spreads = np.maximum(scores.std(axis=0), 0.05)
    beta, intercept = fit_logistic((scores - centres) / spreads, labels, _BLEND_PENALTY, least=_LEAST_WEIGHT)
    weights = beta / spreads
    intercept -= float(centres @ weights)
    controls = labels.by_unit(scores @ weights + intercept)[~labels.units.is_case]
    thresholds = np.array([threshold_for(controls, specificity) for specificity in SPECIFICITIES])
    return Blend(matrices=matrices, weights=weights, intercept=intercept, thresholds=thresholds)
