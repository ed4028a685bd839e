"""How often the 95% interval of a cross-validated AUC holds the true AUC of the folds' models. Prints Markdown."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from lb_assets.cohort.prediction.ensemble import blend_learners, fit_matrices
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.metrics import auc, auc_interval
from lb_assets.cohort.prediction.nesting import Nest, deal_folds

PEOPLE, NEW_PEOPLE, SHIFTED = 40, 600, 10
SETTINGS = [(100, 0, 100), (10, 0, 70), (100, 0.45, 70), (100, 0.8, 70)]  # features, shift in SD, cohorts


def trial(features: int, shift: float, seed: int) -> list[float]:
    """The true AUC, and whether it is within DeLong's interval and within ours."""
    rng = np.random.default_rng([seed, features, int(100 * shift)])

    def draw(count: int) -> tuple[dict, np.ndarray]:
        values, is_case = rng.normal(size=(count, features)), np.arange(count) % 2 == 0
        values[is_case, :SHIFTED] += shift
        return {"m": values}, is_case

    (inputs, is_case), (new_inputs, new_is_case) = draw(PEOPLE), draw(NEW_PEOPLE)
    labels, scores, areas = Labels(is_case, np.arange(PEOPLE).astype(str)), np.empty(PEOPLE), []
    nest = Nest(deal_folds(labels, PEOPLE * features), partial(fit_matrices, inputs, labels))
    for fold in np.unique(nest.folds).tolist():
        test, (learners, held_out) = nest.folds == fold, nest.without(fold)
        model = blend_learners(["m"], learners, held_out[~test], labels[~test])
        scores[test] = model.score({"m": inputs["m"][test]})["m"]
        areas.append(auc(model.score(new_inputs)["m"], new_is_case) if shift else 0.5)
    intervals = (auc_interval(scores, is_case, labels.people, cross_validated=ours) for ours in (False, True))
    return [truth := float(np.mean(areas)), *(low < truth < high for _, low, high in intervals)]


if __name__ == "__main__":
    print("| Features | Shift | Cohorts | True AUC | DeLong's | Ours |\n|--:|--:|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for features, shift, cohorts in SETTINGS:
            truth, plain, ours = np.mean([trial(features, shift, seed) for seed in range(cohorts)], axis=0)
            print(f"| {features} | {shift} | {cohorts} | {truth:.2f} | {plain:.0%} | {ours:.0%} |", flush=True)
