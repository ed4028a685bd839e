"""The work of the models stage: cross-validate, freeze a model, score new samples, and write the tables."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lb_assets.cohort.arrays import Floats
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.plots import figure_style
from lb_assets.cohort.prediction.baselines import baseline_rows, leak_rows, left_out_rows
from lb_assets.cohort.prediction.cross_validation import cross_validate
from lb_assets.cohort.prediction.ensemble import ACROSS_ASSAYS
from lb_assets.cohort.prediction.figures import draw_curves
from lb_assets.cohort.prediction.frozen import (
    LacksFeatures,
    Predictions,
    Unscorable,
    judged_classes,
    predict,
    prediction_table,
    unblind,
)
from lb_assets.cohort.prediction.inputs import Source, sex_linked_rows
from lb_assets.cohort.prediction.overlap import Training
from lb_assets.cohort.prediction.panels import MIN_CLASS, Panel, make_panels, without_limits
from lb_assets.cohort.prediction.scores import (
    CROSS_VALIDATION,
    Scored,
    performance_row,
    score_table,
    sensitivity_rows,
    subgroup_rows,
)
from lb_assets.cohort.prediction.stored import StoredModel, read_model, train_model, write_model
from lb_assets.cohort.signature.formula import SIGNATURE
from lb_assets.cohort.signature.frozen import marker_sources, read_signature, require_more_than_markers
from lb_assets.cohort.signature.training import train_signature
from lb_assets.stages.class_records import CLASS_SCORES
from lb_assets.stages.matrices import CohortIndex
from lb_assets.stages.model_records import MODEL_FILE, Frozen, Models
from lb_assets.stages.signature import SignatureStudy, save_signature, score_alone, score_beside, trained_study
from lb_assets.study.matrix_info import ALSO_IN, ALSO_IN_REASON, FEATURE_ID
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import load_record, save_drawing, save_table
from lb_assets.workspace.registry import dataset_at

_SCORES = "tables/model_scores.tsv"


def training_rows(cohort: Cohort, panel: Panel, sources: list[Source]) -> Training:
    """For a validation set in the same cohort. `sources` are the panel's, as the stored model names them."""
    rows = [row for row, draw in enumerate(panel.draws) for _ in draw.samples]
    samples = [sample for draw in panel.draws for sample in draw.samples]
    measured = (without_limits(source, cohort.matrices[source.name], panel.draws) for source in panel.sources)
    values = {source.name: x[rows] for source, x in zip(sources, measured, strict=True)}
    patients, labels = [*map(cohort.study.patient_id, samples)], panel.labels[np.array(rows)]
    return Training(samples, patients, values, labels.people.tolist(), labels.is_case, is_of_this_cohort=True)


def has_training_rows(result: Path) -> bool:
    return any((result / name).is_file() for name in (_SCORES, CLASS_SCORES)) and (result / "matrices").is_dir()


def read_training_rows(result: Path, model: StoredModel) -> Training | None:
    """From the published tables, which every release writes alike. None if they are not those of the model."""
    if not (has_training_rows(result) and (result / _SCORES).is_file()):
        return None
    scores = pl.read_csv(result / _SCORES, separator="\t", infer_schema=False, glob=False)
    scores = scores.filter(pl.col("evaluation") == CROSS_VALIDATION)
    scores = scores.filter(pl.col("matrix") == pl.col("matrix").first())
    return published_rows(result, model.sources, scores) if len(scores) == model.cases + model.controls else None


def published_rows(result: Path, sources: list[Source], scores: pl.DataFrame) -> Training | None:
    """The values of the people in `scores`, whose `person`, `samples` and `is_case` are the text of a TSV."""
    tables = {path.stem: pl.scan_parquet(path, glob=False) for path in sorted((result / "matrices").glob("*.parquet"))}
    known = {sample for table in tables.values() for sample in table.collect_schema()}
    members = [
        (sample, row["person"], row["is_case"] == "true")
        for row in scores.rows(named=True)
        for sample in _split(row["samples"], known)
    ]
    samples, keys, is_case = map(list, zip(*members, strict=True))
    values = {}
    for source in sources:
        for name in sorted(tables, key=source.name.__ne__):
            if (measured := _measured(tables[name], source, samples)) is not None:
                values[source.name] = source.rescale(_without_limits(measured, result, name, source.features, samples))
                break
        else:
            return None
    return Training(samples, _patients(result, samples, keys), values, keys, np.array(is_case))


def _split(cell: str, known: set[str]) -> list[str]:
    """The IDs in a cell of a TSV, which joins them with commas and may start with an apostrophe."""
    return next(([text] for text in (cell, cell.removeprefix("'")) if text in known), cell.removeprefix("'").split(","))


def _measured(table: pl.LazyFrame, source: Source, samples: list[str]) -> Floats | None:
    """Samples by the source's features, or None if the table lacks any of those."""
    held = set(table.collect_schema())
    rows = [row for row, sample in enumerate(samples) if sample in held]
    wanted = pl.LazyFrame({FEATURE_ID: source.features}).join(table, FEATURE_ID, maintain_order="left").collect()
    if not rows or len(wanted) != len(source.features):
        return None
    values = np.full((len(samples), len(wanted)), np.nan)
    values[rows] = np.array([wanted[samples[row]].to_numpy() for row in rows], float)
    return values


def _without_limits(values: Floats, result: Path, matrix: str, features: list[str], samples: list[str]) -> Floats:
    """Empty the cells in which a published matrix has a detection limit."""
    row_of, column_of = ({name: at for at, name in enumerate(names)} for names in (samples, features))
    for path in (result / "tables").glob("*detection_limits.tsv"):
        cells = pl.read_csv(path, separator="\t", infer_schema=False, glob=False).filter(matrix=matrix)
        for cell in cells.iter_rows(named=True):
            sample, feature = (cell[key].removeprefix("'") for key in ("sample_id", FEATURE_ID))
            if sample in row_of and feature in column_of:
                values[row_of[sample], column_of[feature]] = float(cell.get("measured") or "nan")
    return values


def _patients(result: Path, samples: list[str], keys: list[str]) -> list[str | None]:
    """As the sheet names them. Without the folder's working files, duplicates go by one of their names."""
    with suppress(FileNotFoundError):
        index = load_record(dataset_at(result).model_copy(update={"out": result}), "matrices", CohortIndex)
        return [*map(index.study.patient_id, samples)]
    return [key.removeprefix("patient ") if key.startswith("patient ") else None for key in keys]


Rows = list[dict[str, Any]]


@dataclass
class _Study:
    """`scored` has the headline first, and `rows` are by table."""

    cohort: Cohort
    folder: Path
    record: Models = field(default_factory=Models)
    scored: list[Scored] = field(default_factory=list)
    rows: dict[str, Rows] = field(default_factory=lambda: defaultdict(list))
    signature: SignatureStudy | None = None

    def name_models(self, sources: list[Source]) -> None:
        self.record.titles |= {ACROSS_ASSAYS: "All assays together"} | {s.name: s.title for s in sources}


def run_study(
    cohort: Cohort, folder: Path, given_model: Path | None = None, trained_in: Path | None = None
) -> tuple[Models, Rows]:
    """Scores the cohort with `given_model` if that exists, and trains otherwise. Returns each model's AUC too.

    `trained_in` is the result folder of the given model, in which shared samples are looked for.
    """
    study, samples = _Study(cohort, folder), cohort.sample_ids
    # Thousands of small products: more threads would only spin.
    with threadpool_limits(1):
        if given_model and given_model.exists():
            _score_given(study, given_model, trained_in)
        else:
            validation = [*filter(cohort.study.is_validation, samples)]
            panel = _train(study, sorted(set(samples) - set(validation)))
            if validation and panel:
                model = read_model(folder / MODEL_FILE)
                try:
                    _score(study, model, folder / MODEL_FILE, validation, training_rows(cohort, panel, model.sources))
                except Unscorable as fault:
                    study.record.not_validated = str(fault)
    if study.record.frozen:
        _note_stacked_samples(study)
    _save(study)
    return study.record, study.rows["model_performance"]


def _train(study: _Study, samples: list[str]) -> Panel | None:
    """Returns the panel of the stored model."""
    cohort, record = study.cohort, study.record
    panels = list(make_panels(cohort, samples))
    if not panels or not panels[0].is_large_enough:
        record.not_made = (
            _too_small(cohort, panels[0]) if panels else "No labelled training sample has usable features."
        )
        return None
    for panel in panels:
        title = listing(source.title for source in panel.sources)
        if not panel.is_large_enough:
            record.notes.append(f"{title} has no model. {_too_small(cohort, panel)}")
            continue
        result = cross_validate(panel)
        study.name_models(panel.sources)
        study.scored += result.scored
        study.rows["model_features"] += result.features
        study.rows["model_leaks"] += [{"matrices": title} | row for row in leak_rows(cohort, panel, result.folds)]
        if panel is panels[0]:
            record.folds = (int(result.folds.max()) + 1, int(result.folds.max()))
            study.rows["model_baselines"] += baseline_rows(cohort, result.scored[0], result.folds)
            study.rows["model_baselines"] += left_out_rows(cohort, panel, result.scored[0].matrix)
            trained = train_signature(cohort, panel)
        else:
            record.notes.append(f"{title} covers other people, so its AUC cannot be compared with the rest.")
    modelled = {sample for panel in panels if panel.is_large_enough for draw in panel.draws for sample in draw.samples}
    if left := [s for s, label in _labels(cohort, samples) if cohort.design.group_of(label) and s not in modelled]:
        record.notes.append(f"{listing(left)}: in no model, for lack of values in every assay.")
    if cohort.design.only_features:
        listed = sum(len(source.modelled or source.features) for panel in panels for source in panel.sources)
        record.notes.append(f"The models read only the {counted(listed, 'feature')} of --only-features.")
    elif sex_linked := sum(int(sex_linked_rows(matrix).sum()) for matrix in cohort.compared_matrices):
        record.notes.append(f"Left out of the models: {counted(sex_linked, 'sex-chromosome feature')}.")
    model, beside = train_model(cohort, panels[0]), {}
    if isinstance(trained, str):
        record.no_signature = trained
    else:
        study.signature = trained_study(study.folder, trained, study.scored[0], panels[0], model)
        beside[SIGNATURE] = study.signature.stored
    write_model(study.folder / MODEL_FILE, model, **beside)
    return panels[0]


def _score_given(study: _Study, path: Path, trained_in: Path | None) -> None:
    """Where the full model lacks its features, the signature scores alone."""
    model, signature, cohort = read_model(path), read_signature(path), study.cohort
    study.signature = SignatureStudy(signature) if signature else None
    try:
        if signature:
            require_more_than_markers(signature, model.sources, cohort)
        _score(study, model, path, cohort.sample_ids, read_training_rows(trained_in, model) if trained_in else None)
    except LacksFeatures as lack:
        if study.signature is None:
            raise
        markers = model.model_copy(update={"sources": marker_sources(study.signature.stored, model.sources)})
        training = read_training_rows(trained_in, markers) if trained_in else None
        predictions = score_alone(study.signature, model, cohort, training, lack)
        study.record.titles[SIGNATURE] = "Signature"
        _evaluate(study, model, path, predictions, is_overlap_assessed=training is not None)


def _score(study: _Study, model: StoredModel, model_path: Path, samples: list[str], training: Training | None) -> None:
    predictions = predict(model, study.cohort, samples, training)
    if study.signature:
        score_beside(study.signature, model, study.cohort, samples, predictions)
    _evaluate(study, model, model_path, predictions, is_overlap_assessed=training is not None)


def _evaluate(
    study: _Study, model: StoredModel, model_path: Path, predictions: Predictions, *, is_overlap_assessed: bool
) -> None:
    """The predictions, and the signature's, are on disk with their hash before a label is looked up."""
    sealed = seal_table(study.folder, "predictions", prediction_table(model, predictions))
    if study.signature and (small := study.signature.predictions):
        seal_table(study.folder, "signature_predictions", prediction_table(model, small))
        if not isinstance(own := unblind(model, study.cohort, small), str):
            study.signature.scored[:0] = own
    evaluated = unblind(model, study.cohort, predictions)
    study.name_models(model.sources)
    if not isinstance(evaluated, str):
        study.scored[:0] = evaluated
        study.rows["model_baselines"][:0] = baseline_rows(study.cohort, evaluated[0])
    study.rows["cohort_shift"] += predictions.shifts
    study.rows["shared_samples"] += [
        {"sample_id": sample, "reason": reason}
        for draw, reason in zip(predictions.draws, predictions.shared, strict=True)
        for sample in draw.samples
        if reason
    ]
    study.record.notes += predictions.notes
    study.record.frozen = Frozen(
        cases=model.cases,
        controls=model.controls,
        scored=pl.Series(next(iter(predictions.scores.values()))).is_finite().arg_true().len(),
        model_sha256=_sha256(model_path),
        predictions_sha256=sealed,
        not_evaluated=evaluated if isinstance(evaluated, str) else "",
        trained_for=_against(model.case, model.control),
        judged_on=_against(*judged_classes(model, study.cohort)[1:]),
        overlap_assessed=is_overlap_assessed,
    )


def seal_table(folder: Path, name: str, table: pl.DataFrame) -> str:
    """Save a table of predictions with its hash, which is returned."""
    save_table(folder, name, table)
    sealed = _sha256(folder / "tables" / f"{name}.tsv")
    (folder / "tables" / f"{name}.sha256").write_text(f"{sealed}  {name}.tsv\n")
    return sealed


def _against(case: list[str], control: list[str]) -> str:
    return f"{listing(sorted(case))} against {listing(sorted(control))}"


def _note_stacked_samples(study: _Study) -> None:
    """A sample that was in two stacked tables is kept once, whichever side that puts it on."""
    samples, listed = study.cohort.sample_ids, {row["sample_id"] for row in study.rows["shared_samples"]}
    for sample, other in zip(samples, study.cohort.cells(ALSO_IN, samples), strict=True):
        if other and sample not in listed:
            study.rows["shared_samples"].append({"sample_id": sample, "reason": ALSO_IN_REASON})


def _save(study: _Study) -> None:
    for index, scored in enumerate(study.scored):
        study.rows["model_performance"].append(scored.key | performance_row(scored))
        study.rows["model_sensitivity"] += sensitivity_rows(scored)
        if scored.evaluation not in (earlier.evaluation for earlier in study.scored[:index]):
            study.rows["model_subgroups"] += subgroup_rows(study.cohort, scored)
    for name, rows in study.rows.items():
        if rows:
            save_table(study.folder, name, pl.DataFrame(rows, infer_schema_length=None))
    if study.signature:
        study.record.signature = save_signature(study.folder, study.cohort, study.signature, study.scored)
    if study.scored:
        scores = pl.concat(map(score_table, study.scored))
        save_table(study.folder, "model_scores", scores)
        with figure_style():
            drawings = [draw_curves(rows, study.record.titles) for rows in scores.partition_by("evaluation")]
            study.record.figures = [save_drawing(study.folder, drawing, "models") for drawing in drawings]


def _labels(cohort: Cohort, samples: list[str]) -> list[tuple[str, str | None]]:
    return list(zip(samples, cohort.cells(cohort.design.label, samples), strict=True))


def _too_small(cohort: Cohort, panel: Panel) -> str:
    return (
        f"A classifier needs {MIN_CLASS} people in each group to train on; there are {panel.labels.cases} "
        f"{cohort.design.case_name} and {panel.labels.controls} {cohort.design.control_name}."
    )


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
