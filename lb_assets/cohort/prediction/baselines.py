"""What the label can be told from without a measurement: covariates, batches, limits and missing values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from lb_assets.cohort.arrays import Floats, Indices
from lb_assets.cohort.audits.id_families import each_family, with_id_families
from lb_assets.cohort.audits.ties import audit_ties, confounders, is_inseparable, measure_tie
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import fit_logistic
from lb_assets.cohort.prediction.metrics import auc_interval
from lb_assets.cohort.prediction.panels import MIN_CLASS, Panel
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, MIN_SUBGROUP, Scored, auc_row, sheet_variable
from lb_assets.cohort.units import DEPTH, ID_FAMILY, Variable, only_group_with
from lb_assets.wording import listing

ALONE, WITHIN, ONE_FAMILY, LEFT_OUT, ONE_LEFT_OUT = "alone", "within", "one_family", "left_out", "one_left_out"
_MAX_REFITS = 10
_INNER_FOLDS = 3
_FOLDS = 5
_MOST_UNEVEN = 4
_TOO_FEW = f"it needs {MIN_SUBGROUP} cases and {MIN_SUBGROUP} controls"


def logistic_scores(x: Floats, labels: Labels, folds: Indices) -> Floats:
    """Out-of-fold scores of a ridge logistic regression."""
    scores = np.empty(len(x))
    for test in (folds == fold for fold in np.unique(folds)):
        centre = x[~test].mean(axis=0)
        beta, intercept = fit_logistic(x[~test] - centre, labels[~test], 1)
        scores[test] = (x[test] - centre) @ beta + intercept
    return scores


def baseline_rows(cohort: Cohort, scored: Scored, folds: Indices | None = None) -> Iterator[dict[str, Any]]:
    """On the people that a model scored: each rival explanation alone, and the model within batches and ID families.

    `folds` are those of the model's draws, if it was cross-validated.
    """
    ties = audit_ties(cohort)
    cohort, design, labels = with_id_families(cohort), cohort.design, scored.labels
    stated = [design.age, design.sex, *design.covariates, design.batch, design.site]
    if any(matrix.depths is not None for matrix in cohort.matrices.values()):
        stated.append(DEPTH)
    found = [] if isinstance(ties, str) else confounders(ties, groups_differ=True)["column"].to_list()
    columns = filter(None, [*stated, *found, *cohort.technical_measures])
    variables = {
        variable.name: variable
        for variable in (sheet_variable(cohort, scored.draws, labels, column) for column in columns)
        if len(np.unique(variable.numbers)) > 1
        if variable.name in stated or measure_tie(cohort, variable, labels.units.is_case)
    }
    for column in list(variables):  # blanks would predict the label, and no assay can see them
        if column != ID_FAMILY and (group := only_group_with(cohort, column)):
            del variables[column]
            yield _row(ALONE, column, scored.evaluation, not_assessed=f"the sheet gives it for {group} only")
    rivals = {column: variable.regressors() for column, variable in variables.items()}
    if len(together := [column for column in rivals if column in stated]) > 1:
        rivals[listing(together, 20)] = np.hstack([rivals[column] for column in together])
    if ID_FAMILY in variables and is_inseparable(variables[ID_FAMILY], labels.units.is_case):
        del rivals[ID_FAMILY]  # IDs that differ by group tell the label by definition
        for name, kept in each_family(variables[ID_FAMILY], labels.units.is_case):
            if min((units := labels.units[kept]).cases, units.controls) >= MIN_SUBGROUP:
                area = auc_row(scored.unit_scores[kept], units, scored.evaluation)
                yield _row(ONE_FAMILY, ID_FAMILY, scored.evaluation, level=name, **area)
    unit_folds = labels.units.folds(_FOLDS) if folds is None else folds[labels.first_draws]
    for name, x in rivals.items() if min(labels.cases, labels.controls) >= _FOLDS else ():
        yield _row(
            ALONE, name, scored.evaluation, **auc_row(logistic_scores(x, labels.units, unit_folds), labels.units)
        )
    for column, variable in variables.items():
        if variable.levels and (column in (design.batch, design.site) or column in found):
            yield _row(WITHIN, column, scored.evaluation, **_within(scored, variable))


def _within(scored: Scored, variable: Variable) -> dict[str, Any]:
    """Over the cases and controls who share a level. A level in which a few stand against many is left out."""
    units = scored.labels.units
    codes = np.unique(variable.numbers, return_inverse=True)[1]
    fewer, more = np.sort([np.bincount(codes, units.is_case), np.bincount(codes, ~units.is_case)], axis=0)
    kept = variable.present & (fewer >= np.minimum(MIN_SUBGROUP, more / _MOST_UNEVEN))[codes]
    units = units[kept]
    counts = {"cases": int(units.is_case.sum()), "controls": int((~units.is_case).sum())}
    if min(counts.values()) < MIN_SUBGROUP:
        return {"not_assessed": f"{_TOO_FEW} who share one"}
    in_folds = scored.evaluation == CROSS_VALIDATION
    scores = scored.unit_scores[kept]
    interval = auc_interval(scores, units.is_case, units.people, cross_validated=in_folds, strata=codes[kept])
    return counts | dict(zip(("auc", "auc_low", "auc_high"), interval, strict=True))


def left_out_rows(cohort: Cohort, panel: Panel, model: str) -> Iterator[dict[str, Any]]:
    """The model refitted without each batch, or without each site if there are no batches."""
    for column in filter(None, [cohort.design.batch, cohort.design.site]):
        batch = sheet_variable(cohort, panel.draws, panel.labels, column)
        if batch.levels and len(batch.levels) > 1:
            yield from _left_out_rows(panel, model, column, batch.numbers[panel.labels.unit], batch.levels)
            return


def _left_out_rows(
    panel: Panel, model: str, column: str, batches: Floats, levels: list[str]
) -> Iterator[dict[str, Any]]:
    """Over `_MAX_REFITS` batches, several are left out at a time."""
    labels, scores = panel.labels, np.full(len(batches), np.nan)
    tests = [batches % _MAX_REFITS == turn for turn in range(min(len(levels), _MAX_REFITS))]
    rests = [labels[~np.isin(labels.person, labels.person[test])] for test in tests]
    possible = [test for test, rest in zip(tests, rests, strict=True) if min(rest.cases, rest.controls) >= MIN_CLASS]
    for test in possible:
        scores[test] = panel.held_out_scores(test, _INNER_FOLDS)[model]
    scores, units, batches = labels.by_unit(scores), labels.units, batches[labels.first_draws]
    done = np.isfinite(scores)
    if min(units[done].cases, units[done].controls) < MIN_SUBGROUP:
        yield _row(LEFT_OUT, column, not_assessed="leaving one out leaves too few cases or controls")
        return
    yield _row(LEFT_OUT, column, **auc_row(scores[done], units[done]))
    for code, level in enumerate(levels):
        own = batches == code
        cells: dict[str, Any] = {"cases": units[own].cases, "controls": units[own].controls}
        reason = (
            "the rest is too small" if not done[own].all() else _TOO_FEW if min(cells.values()) < MIN_SUBGROUP else None
        )
        cells |= {"not_assessed": reason} if reason else auc_row(scores[own], units[own])
        yield _row(ONE_LEFT_OUT, column, level=level, **cells)


def _row(check: str, column: str, evaluation: str = CROSS_VALIDATION, **cells: Any) -> dict[str, Any]:
    empty = dict.fromkeys(("level", "cases", "controls", "auc", "auc_low", "auc_high", "not_assessed"))
    return {"check": check, "column": column} | empty | cells | {"evaluation": evaluation}


DETECTION_LIMITS, MISSINGNESS = "detection_limits", "missingness"
LEAST_AUC = 0.65
LEAST_Z = 3.7  # one-sided p = 0.0001 for scores that are independent
_MAX_COLUMNS = 2000


def leak_rows(cohort: Cohort, panel: Panel, folds: Indices) -> Iterator[dict[str, Any]]:
    labels = panel.labels
    for name, varying, x in leak_patterns(cohort, panel):
        row = auc_row(labels.by_unit(logistic_scores(x, labels, folds)), labels.units)
        chance = np.sqrt((labels.cases + labels.controls + 1) / (12 * labels.cases * labels.controls))
        flagged = bool(row["auc"] >= max(LEAST_AUC, 0.5 + LEAST_Z * chance))
        yield {"column": name, "varying": varying} | row | {"flagged": flagged}


def leak_patterns(cohort: Cohort, panel: Panel) -> Iterator[tuple[str, int, Floats]]:
    """The draws' detection limits and their missing values: each name, how many columns vary, and some of those."""
    absent = np.hstack([np.isnan(values) for values in panel.inputs.values()])
    for name, pattern in {DETECTION_LIMITS: _limits(cohort, panel), MISSINGNESS: absent}.items():
        if len(varying := np.flatnonzero((pattern != pattern[0]).any(axis=0))):
            yield name, len(varying), pattern[:, varying[:: len(varying) // _MAX_COLUMNS + 1]].astype(float)


def _limits(cohort: Cohort, panel: Panel) -> Floats:
    """Draws by limits that vary: the rank of the limit that a cell held, centred.

    A measured cell is 0, the centre, so that being under a limit tells nothing by itself.
    """
    columns = [np.zeros(len(panel.draws))]
    tables = [table for name, table in cohort.tables.items() if name.endswith(DETECTION_LIMITS)]  # one an assay
    for source, table in ((source, table) for source in panel.sources for table in tables):
        row_of = {draw.sample_in[source.name]: row for row, draw in enumerate(panel.draws)}
        cells = table.filter(pl.col("matrix") == source.name, pl.col("sample_id").is_in(list(row_of)))
        for _, held in cells.drop_nulls("limit").group_by("feature_id", "side", maintain_order=True):
            if held["limit"].n_unique() > 1:
                ranks = held["limit"].rank().to_numpy()
                columns.append(np.zeros(len(panel.draws)))
                columns[-1][[row_of[sample] for sample in held["sample_id"]]] = (ranks - ranks.mean()) / ranks.std()
    return np.column_stack(columns)
