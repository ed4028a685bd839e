"""What a model's score adds to what the clinic knows already: age, sex, covariates and the usual marker."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from lb_assets.cohort.arrays import Floats, Indices
from lb_assets.cohort.clinical.columns import marker_variable
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import fit_logistic
from lb_assets.cohort.prediction.metrics import auc_difference, auc_interval
from lb_assets.cohort.prediction.panels import MIN_CLASS
from lb_assets.cohort.stats.ranks import ranks
from lb_assets.cohort.units import Units, Variable, unit_variable
from lb_assets.wording import listing

_FOLDS = 10
_FIGURES = ("auc_known", "auc_known_low", "auc_known_high", "auc_both", "auc_both_low", "auc_both_high")
_GAIN = ("gain", "gain_low", "gain_high", "p")


def added_value_rows(cohort: Cohort, scores: pl.DataFrame, markers: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Against age, sex and covariates; each marker; and all of them. `scores` are one model's of `model_scores`.

    Each comparison is of the people who have every value, as what is missing often tells the group.
    """
    design, known = cohort.design, set(cohort.sample_ids)
    units = Units([[cell] if cell in known else cell.split(",") for cell in scores["samples"]], 0, False, {})
    columns = [column for column in (design.age, design.sex, *design.covariates) if column and column not in markers]
    usual = [unit_variable(cohort, units, column) for column in dict.fromkeys(columns)]
    usual = [own for own in usual if len(np.unique(own.numbers[own.present])) > 1]
    measured = [_by_rank(marker_variable(cohort, units, marker)) for marker in markers]
    sets = {
        listing((own.name for own in s), 20): s for s in (usual, *([own] for own in measured), usual + measured) if s
    }
    labels = Labels(scores["is_case"].to_numpy(), scores["person"].to_numpy().astype(str))
    for name, variables in sets.items():
        whole = np.all([own.present for own in variables], axis=0)
        counts = {"cases": int(labels.is_case[whole].sum()), "controls": int((~labels.is_case[whole]).sum())}
        row = {"known": name} | counts | dict.fromkeys((*_FIGURES, *_GAIN, "not_assessed"))
        if min(counts.values()) < MIN_CLASS:
            yield row | {"not_assessed": f"it needs {MIN_CLASS} cases and {MIN_CLASS} controls with a value"}
        else:
            x = np.hstack([own.regressors() for own in variables])[whole]
            yield row | _compare(x, scores["score"].to_numpy()[whole], labels[whole])


def _compare(x: Floats, score: Floats, labels: Labels) -> dict[str, float]:
    """Out of fold, with and without the score. The known columns are credited with an AUC of at least a half."""
    folds = labels.folds(_FOLDS)
    known = _held_out(x, None, labels, folds)
    both = _held_out(x, (score - score.mean()) / (score.std() or 1), labels, folds)
    areas = [auc_interval(own, labels.is_case, labels.people, cross_validated=True) for own in (known, both)]
    # Out of fold, columns that tell nothing score under a half, and anything would seem to add to them.
    known = known if areas[0][0] >= 0.5 else np.zeros(len(known))
    gain = auc_difference(both, known, labels.is_case, labels.people, cross_validated=True)
    return dict(zip((*_FIGURES, *_GAIN), (*areas[0], *areas[1], *gain), strict=True))


def _held_out(x: Floats, score: Floats | None, labels: Labels, folds: Indices) -> Floats:
    """A score that runs the wrong way is left out: out-of-fold scores of noise do, and would seem to be of use."""
    held_out = np.empty(len(x))
    for test in (folds == fold for fold in np.unique(folds)):
        for terms in (x,) if score is None else (np.column_stack([x, score]), x):
            beta, intercept = fit_logistic(terms[~test], labels[~test], 1)
            held_out[test] = terms[test] @ beta + intercept
            if beta[-1] > 0:
                break
    return held_out


def _by_rank(variable: Variable) -> Variable:
    """A marker's normal scores, so that its long tail does not weaken it as a rival."""
    if variable.levels is not None or not variable.present.any():
        return variable
    return Variable(variable.name, special.ndtri(ranks(variable.numbers) / (variable.present.sum() + 1)), None)
