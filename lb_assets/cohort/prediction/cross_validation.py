"""Nested cross-validation of one panel's models, on the same people and folds."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from lb_assets.cohort.arrays import Indices
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.cohort.prediction.panels import Panel
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, Scored


@dataclass(frozen=True)
class CrossValidation:
    """`scored` has the headline first. `features` are rows about those that the sparsest lasso chose."""

    folds: Indices
    scored: list[Scored]
    features: list[dict[str, Any]]


def cross_validate(panel: Panel) -> CrossValidation:
    labels, size = panel.labels, len(panel.draws)
    folds, outer = panel.folds, int(panel.folds.max()) + 1
    scores: dict[str, np.ndarray] = defaultdict(lambda: np.empty(size))
    thresholds: dict[str, np.ndarray] = defaultdict(lambda: np.empty((size, len(SPECIFICITIES))))
    coefficients = {source.name: np.zeros((outer, len(source.features))) for source in panel.sources}
    for fold in range(outer):
        test, (ensemble, held_out) = folds == fold, panel.fold_scores(fold)
        for name, blend in ensemble.blends.items():
            scores[name][test], thresholds[name][test] = held_out[name], blend.thresholds
        for name, learners in ensemble.learners.items():
            coefficients[name][fold, learners.scaler.columns] = learners.sparse_coefficients()
    prior = float(np.log(labels.cases / labels.controls))
    scored = [Scored(n, CROSS_VALIDATION, panel.draws, labels, scores[n], thresholds[n], prior) for n in scores]
    features: list[dict[str, Any]] = [
        {
            "matrix": source.name,
            "feature_id": feature,
            "share_of_folds": float(np.mean(np.sign(values) == np.sign(values.mean()))),
            "mean_coefficient": float(values.mean()),
        }
        for source in panel.sources
        for column in np.flatnonzero(coefficients[source.name].any(axis=0))
        for feature, values in [(source.features[column], coefficients[source.name][:, column])]
    ]
    features.sort(key=lambda row: (row["share_of_folds"], abs(row["mean_coefficient"])), reverse=True)
    return CrossValidation(folds, scored, features)
