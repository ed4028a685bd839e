"""The models stage's work on several classes: cross-validate, freeze, and name the class of new samples.

It follows the model of two groups, whose calls say who was detected.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.plots import figure_style
from lb_assets.cohort.prediction import several_scores as scoring
from lb_assets.cohort.prediction.frozen import Unscorable, spelled_as
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.cohort.prediction.overlap import Training
from lb_assets.cohort.prediction.panels import MIN_CLASS, draw_cells
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, MIN_SUBGROUP, VALIDATION
from lb_assets.cohort.prediction.several_study import (
    ClassModel,
    ClassPredictions,
    TooFew,
    add_class_model,
    class_labels,
    class_panel,
    classes_to_name,
    cross_validate_classes,
    predict_classes,
    read_class_model,
    rival_scores,
    train_class_model,
)
from lb_assets.cohort.prediction.stored import has_two_groups
from lb_assets.stages.class_records import CLASS_SCORES, Classes
from lb_assets.stages.model_records import MODEL_FILE
from lb_assets.stages.prediction import published_rows, seal_table, training_rows
from lb_assets.study.names import squash
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import load_tables, save_drawing, save_table


@dataclass
class _Study:
    """`earlier` are the tables of the model of two groups. `frames` are by table, with a validation first."""

    cohort: Cohort
    folder: Path
    earlier: dict[str, pl.DataFrame]
    record: Classes = field(default_factory=Classes)
    frames: dict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))


def run_classes(
    cohort: Cohort, folder: Path, given_model: Path | None = None, trained_in: Path | None = None
) -> Classes:
    """Scores the cohort with the classes of `given_model`, if any. Without one, trains where there are several."""
    study = _Study(cohort, folder, load_tables(folder))
    with threadpool_limits(1):
        if not given_model:
            _train(study)
        elif model := read_class_model(given_model):
            _score(study, model, cohort.sample_ids, _read_training(trained_in, model) if trained_in else None)
            if study.record.not_scored and not has_two_groups(given_model):
                raise Unscorable(study.record.not_scored)
    for name, frames in study.frames.items():
        save_table(folder, name, pl.concat(frames, how="diagonal_relaxed"))
    return study.record


def _train(study: _Study) -> None:
    cohort, design, record = study.cohort, study.cohort.design, study.record
    if not classes_to_name(design):
        return
    validation = [*filter(cohort.study.is_validation, cohort.sample_ids)]
    try:
        data = class_panel(cohort, sorted(set(cohort.sample_ids) - set(validation)))
    except TooFew as reason:
        record.not_made = str(reason)
        return
    if data.too_small:
        record.notes.append(
            f"{listing(data.too_small, 20)}: left out, with under {MIN_CLASS} people to train on. The model would "
            "give such a person one of the other classes."
        )
    model = train_class_model(cohort, data)
    add_class_model(study.folder / MODEL_FILE, model)
    scores, by_markers = cross_validate_classes(data)
    record.folds, record.uses_sex = int(data.folds.max()) + 1, by_markers is not None
    people = scoring.class_scores(CROSS_VALIDATION, data.panel.draws, data.labels, scores, by_markers)
    rivals = {name: scoring.ranks(data.labels, own) for name, own in rival_scores(cohort, data)}
    _evaluate(study, model, people, rivals)
    if validation:
        _score(study, model, validation, training_rows(cohort, data.panel, model.sources))


def _score(study: _Study, model: ClassModel, samples: list[str], training: Training | None) -> None:
    """The predictions are on disk, with their hash, before a label of `samples` is looked up."""
    record = study.record
    specificity, calls = _calls(study.earlier.get("predictions") if model.follows_detection else None, "sample_id")
    detected = {sample for sample, call in calls.items() if call} if specificity else None
    try:
        found = predict_classes(model, study.cohort, samples, training, detected)
    except Unscorable as fault:
        record.not_scored = str(fault)
        return
    table = pl.DataFrame(
        {"sample_id": [",".join(draw.samples) for draw in found.draws]} | scoring.choices(model.classes, found.scores)
    )
    if model.follows_detection:
        record.specificity, is_detected = specificity, _detected(table["sample_id"], calls)
        if record.specificity:  # an origin is a statement about a case, so nobody else is given one
            table = table.with_columns(pl.when(is_detected).then(pl.exclude("sample_id")).name.keep())
        table = table.insert_column(1, is_detected)
    table = table.with_columns(shared=pl.Series(found.shared, dtype=pl.String))
    sealed = seal_table(study.folder, "class_predictions", table)

    record.classes, record.follows_detection = model.classes, model.follows_detection
    record.scored, record.predictions_sha256, record.overlap_assessed = len(table), sealed, training is not None
    record.uses_sex |= found.by_markers is not None
    record.notes += found.notes
    record.titles = {source.name: source.title for source in model.sources}
    reasons = zip(found.draws, found.shared, strict=True)
    shared = [{"sample_id": sample, "reason": why} for draw, why in reasons if why for sample in draw.samples]
    for name, rows, key in (("shared_samples", shared, "sample_id"), ("cohort_shift", found.shifts, "matrix")):
        if rows:  # one table for both models, in which that of two groups has the first word
            both = pl.concat([study.earlier.get(name, pl.DataFrame()), pl.DataFrame(rows)], how="diagonal_relaxed")
            study.frames[name].append(both.unique(key, keep="first", maintain_order=True))
    _unblind(study, model, found)


def _unblind(study: _Study, model: ClassModel, found: ClassPredictions) -> None:
    cohort, design = study.cohort, study.cohort.design
    namesakes = sorted({column for column, _ in cohort.cell_counts if squash(column) == squash(model.label)})
    columns = [draw_cells(cohort, column, found.draws) for column in (*namesakes, design.label)]
    cells = max(columns, key=lambda own: len(spelled_as(model.classes, filter(None, own))))
    spellings = {cell: name for name in model.classes for cell in spelled_as([name], set(filter(None, cells)))}
    rows = [row for row, cell in enumerate(cells) if cell in spellings and not found.shared[row]]
    draws = [found.draws[row] for row in rows]
    if (count := len({draw.person for draw in draws})) < MIN_SUBGROUP:
        needs = f"An accuracy needs {MIN_SUBGROUP} people of the model's classes who were not trained on"
        study.record.not_evaluated = f"{needs}; there are {count}."
        return
    controls = design.control if model.follows_detection else []
    if others := sorted(set(filter(None, cells)) - {*spellings, *controls}):
        study.record.notes.append(f"{listing(others)}: not among the frozen model's classes, and so in no accuracy.")
    labels = class_labels(cohort, model.classes, [spellings[cells[row] or ""] for row in rows], draws)
    by_markers = None if found.by_markers is None else found.by_markers[rows]
    _evaluate(study, model, scoring.class_scores(VALIDATION, draws, labels, found.scores[rows], by_markers), {})


def _evaluate(study: _Study, model: ClassModel, everyone: pl.DataFrame, rivals: dict[str, np.ndarray]) -> None:
    """The headline is of the detected cases if there are enough of them, and otherwise of everyone."""
    key, record = {"evaluation": everyone["evaluation"][0]}, study.record
    record.classes, record.follows_detection = model.classes, model.follows_detection
    specificity, calls = _person_calls(study, key["evaluation"]) if model.follows_detection else (None, {})
    everyone = everyone.with_columns(detected=_detected(everyone["samples"], calls))
    detected = everyone.filter("detected")
    rows = [key | {"specificity": None} | scoring.performance(everyone)]
    if has_enough := len(detected) >= scoring.MIN_DETECTED:
        tested = {"specificity": (specificity or 0) / 100, "cases": everyone["detected"].count()}
        rows.insert(0, key | tested | scoring.performance(detected))
    elif model.follows_detection:
        why = (
            f"{counted(len(detected), 'case')} detected at {specificity}% specificity"
            if specificity
            else "no threshold"
        )
        record.notes.append(
            f"In the {key['evaluation']} there {'were' if specificity and len(detected) != 1 else 'was'} {why}, so "
            "the accuracy is of all cases, detected or not."
        )
    is_shown = everyone["detected"].fill_null(False) if has_enough else pl.repeat(True, len(everyone), eager=True)
    people, confusion = everyone.filter(is_shown), scoring.confusion(everyone.filter(is_shown), model.classes)
    tables = {
        "class_performance": rows,
        "class_accuracy": [key | row for row in scoring.class_rows(everyone, people, model.classes)],
        "class_baselines": [
            key | {"column": name} | scoring.accuracy(everyone.with_columns(rank=own).filter(is_shown))
            for name, own in rivals.items()
        ],
    }
    frames = {name: pl.DataFrame(own, infer_schema_length=None) for name, own in tables.items() if own}
    for name, frame in (frames | {"class_scores": everyone.drop("stratum"), "class_confusion": confusion}).items():
        study.frames[name].insert(0, frame)
    with figure_style():
        who = f"the cases detected at {specificity}% specificity" if has_enough else "people"
        record.figures.insert(0, save_drawing(study.folder, scoring.draw_confusion(confusion, who), "classes"))


def _person_calls(study: _Study, evaluation: str) -> tuple[int | None, dict[str, bool]]:
    """New cases without controls have no person's call, and go by those of their draws."""
    scores = study.earlier.get("model_scores")
    if scores is not None and evaluation in scores["evaluation"]:
        return _calls(scores.filter(evaluation=evaluation), "samples")
    return _calls(study.earlier.get("predictions") if evaluation == VALIDATION else None, "sample_id")


def _calls(table: pl.DataFrame | None, column: str) -> tuple[int | None, dict[str, bool]]:
    """The highest specificity that the headline model has a threshold for, and its call of each sample."""
    rows = pl.DataFrame() if table is None else table.filter(pl.col("matrix") == pl.col("matrix").first())
    for specificity in sorted(SPECIFICITIES, reverse=True) if len(rows) else ():
        if pairs := rows.select(column, f"called_at_{specificity}").drop_nulls().rows():
            return specificity, {sample: call for samples, call in pairs for sample in samples.split(",")}
    return None, {}


def _detected(samples: pl.Series, calls: dict[str, bool]) -> pl.Series:
    return pl.Series("detected", [calls.get(cell.partition(",")[0]) for cell in samples], pl.Boolean)


def _read_training(result: Path, model: ClassModel) -> Training | None:
    """None if the folder's tables are not those of the model."""
    if not (path := result / CLASS_SCORES).is_file():
        return None
    scores = pl.read_csv(path, separator="\t", infer_schema=False, glob=False).filter(evaluation=CROSS_VALIDATION)
    is_own = len(scores) == sum(model.people)
    return published_rows(result, model.sources, scores.with_columns(is_case=pl.lit("true"))) if is_own else None
