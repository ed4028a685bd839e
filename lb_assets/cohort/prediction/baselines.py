"""What the label can be told from without the assay, and what is left of a model once batches cannot help it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lb_assets.cohort.columns import DEPTH
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.arrays import Floats, Indices
from lb_assets.cohort.prediction.ensemble import held_out_scores
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.logistic import fit_logistic
from lb_assets.cohort.prediction.metrics import auc, auc_within
from lb_assets.cohort.prediction.panels import MIN_CLASS, Panel
from lb_assets.cohort.prediction.scores import Scored, auc_row, sheet_variable
from lb_assets.wording import listing

ALONE, WITHIN, LEFT_OUT, ONE_LEFT_OUT = "alone", "within", "left_out", "one_left_out"
_MAX_REFITS = 10
_INNER_FOLDS = 3


def logistic_scores(x: Floats, labels: Labels, folds: Indices) -> Floats:
    """Out-of-fold scores of a ridge logistic regression."""
    scores = np.empty(len(x))
    for test in (folds == fold for fold in np.unique(folds)):
        centre = x[~test].mean(axis=0)
        beta, intercept = fit_logistic(x[~test] - centre, labels[~test], 1)
        scores[test] = (x[test] - centre) @ beta + intercept
    return scores


def covariate_rows(cohort: Cohort, panel: Panel, folds: Indices) -> Iterator[dict[str, Any]]:
    """Each covariate, the batch and the depth alone, then all together, on the models' people and folds."""
    design, units = cohort.design, panel.labels.units
    columns = dict.fromkeys(filter(None, [design.age, design.sex, *design.covariates, design.batch, design.site]))
    if any(matrix.depths is not None for matrix in cohort.matrices.values()):
        columns[DEPTH] = None
    variables = [sheet_variable(cohort, panel.draws, panel.labels, column) for column in columns]
    varying = {v.name: v.regressors() for v in variables if len(np.unique(v.numbers)) > 1}
    if len(varying) > 1:
        varying[listing(varying, 20)] = np.hstack(list(varying.values()))
    for name, x in varying.items():
        scores = logistic_scores(x, units, folds[panel.labels.first_draws])
        yield _row(ALONE, name, **auc_row(scores, units))


def batch_rows(cohort: Cohort, panel: Panel, scored: Scored) -> Iterator[dict[str, Any]]:
    """The headline model within batches and sites, and refitted without each batch (or site, if there is none)."""
    design, units, refitted = cohort.design, panel.labels.units, False
    for column in dict.fromkeys(filter(None, [design.batch, design.site])):
        batch = sheet_variable(cohort, panel.draws, panel.labels, column)
        if not batch.levels or len(batch.levels) < 2:
            continue
        known = batch.present
        within = auc_within(scored.unit_scores[known], units.is_case[known], batch.numbers[known])
        reason = None if within is not None else "none holds both cases and controls"
        yield _row(WITHIN, column, auc=within, not_assessed=reason)
        if not refitted:
            refitted = True
            yield from _left_out_rows(panel, scored.matrix, column, batch.numbers[panel.labels.unit], batch.levels)


def _left_out_rows(
    panel: Panel, model: str, column: str, batches: Floats, levels: list[str]
) -> Iterator[dict[str, Any]]:
    """Over `_MAX_REFITS` batches, several are left out at a time."""
    labels, scores = panel.labels, np.full(len(batches), np.nan)
    tests = [batches % _MAX_REFITS == turn for turn in range(min(len(levels), _MAX_REFITS))]
    rests = [labels[~np.isin(labels.person, labels.person[test])] for test in tests]
    possible = [test for test, rest in zip(tests, rests, strict=True) if min(rest.cases, rest.controls) >= MIN_CLASS]
    for test, _, held_out in held_out_scores(panel.inputs, labels, possible, _INNER_FOLDS):
        scores[test] = held_out[model]
    scores, units, batches = labels.by_unit(scores), labels.units, batches[labels.first_draws]
    done = np.isfinite(scores)
    if not min(units[done].cases, units[done].controls):
        yield _row(LEFT_OUT, column, not_assessed="leaving one out leaves too few cases or controls")
        return
    yield _row(LEFT_OUT, column, **auc_row(scores[done], units[done]))
    for code, level in enumerate(levels):
        own = batches == code
        counts = {"cases": units[own].cases, "controls": units[own].controls}
        reason = "the rest is too small" if not done[own].all() else None if all(counts.values()) else "one class only"
        area = None if reason else auc(scores[own], units.is_case[own])
        yield _row(ONE_LEFT_OUT, column, level=level, auc=area, not_assessed=reason, **counts)


def _row(check: str, column: str, **cells: Any) -> dict[str, Any]:
    empty = dict.fromkeys(("level", "cases", "controls", "auc", "auc_low", "auc_high", "not_assessed"))
    return {"check": check, "column": column} | empty | cells
