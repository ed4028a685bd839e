"""The report's section on the models stage."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lb_agent.report.blocks import Block, Heading, Paragraph, Picture, Table
from lb_agent.report.results import Results
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.wording import counted
from lb_assets.workspace.outputs import load_record, load_tables
from lb_assets.workspace.stage import stage_folder
from lb_assets.workspace.stages.models import MODEL_FILE, MODELS, Models

Row = dict[str, Any]
_NOT_ASSESSED = "Not assessed"
_STABLE_SHARE, _FEATURES_SHOWN, _OPEN_ROWS = 0.8, 15, 16
_CHECKS = {
    "alone": "{column} alone",
    "within": "The model, within each {column}",
    "left_out": "The model, with each {column} left out of training",
}
_LEAKS = {"detection_limits": "Detection limits alone", "missingness": "Missingness alone"}


def models_section(results: Results) -> Iterator[Block]:
    record, tables = _load(results)
    if record.not_made and results.comparison.not_made:
        return
    yield Heading("Prediction")
    if record.not_made:
        yield Paragraph(f"No classifier was trained. {record.not_made}")
        return
    yield from map(Paragraph, _method(record))
    if record.notes:
        yield Paragraph(" ".join(record.notes))
    if not (performance := tables["model_performance"]):
        return
    yield Table(
        ["Model", "Evaluation", "Cases", "Controls", "AUC (95% CI)", "Average precision"],
        [
            [
                record.titles[row["matrix"]] + (" (headline)" if row is performance[0] else ""),
                row["evaluation"],
                f"{row['cases']:,}",
                f"{row['controls']:,}",
                _auc(row),
                f"{row['average_precision']:.3f}",
            ]
            for row in performance
        ],
        numeric=range(2, 6),
    )
    for figure in record.figures:
        yield Picture(_folder(results) / "figures" / f"{figure.name}.png", figure.title, figure.caption)
    yield from _sensitivity(_about(performance[0], tables["model_sensitivity"]))
    if record.folds:
        yield from _baselines(tables["model_baselines"], tables["model_leaks"])
    yield from _subgroups(_about(performance[0], tables["model_subgroups"]))
    yield from _stable_features(results, record, tables["model_features"], performance)


def model_summaries(results: Results) -> list[dict]:
    record, tables = _load(results)
    sealed = {"predictions_sha256": record.frozen.predictions_sha256} if record.frozen else {}
    return [
        {"matrix": row["matrix"], "auc": row["auc"], "auc_ci": [row["auc_low"], row["auc_high"]]}
        | {name: row[name] for name in ("evaluation", "cases", "controls", "average_precision", "brier")}
        | {
            f"{name}_at_{point['target_specificity'] * 100:.0f}": point[name]
            for point in _about(row, tables["model_sensitivity"])
            for name in ("sensitivity", "specificity")
        }
        | (sealed if row["evaluation"] == "validation" else {})
        for row in tables["model_performance"]
    ]


def model_headline(results: Results) -> list[str]:
    record, tables = _load(results)
    sentences = []
    if record.frozen and record.frozen.not_evaluated:
        sentences.append(f"The frozen model scored {counted(record.frozen.scored, 'sample')}, without an AUC.")
    for row in tables["model_performance"][:1]:
        area = f"{row['auc']:.2f} (95% CI {row['auc_low']:.2f} to {row['auc_high']:.2f})"
        if row["evaluation"] == "validation":
            sentence = f"The frozen model has an AUC of {area} in {row['cases'] + row['controls']:,} new people"
            if (frozen := record.frozen) and frozen.judged_on.casefold() != frozen.trained_for.casefold():
                sentence += f", for {frozen.judged_on} (it was trained for {frozen.trained_for})"
        else:
            sentence = f"A classifier has a cross-validated AUC of {area}"
            rivals = [r for r in tables["model_baselines"] if r["check"] == "alone" and r["auc_low"] > 0.5]
            if rival := max(rivals, key=lambda rival: rival["auc"], default=None):
                sentence += f", against {rival['auc']:.2f} from {rival['column']} alone"
        sentences.append(sentence + ("." if row["auc_low"] > 0.5 else ", which may be chance."))
    if record.frozen and record.frozen.other_scale:
        sentences.append(
            "Only one of the two cohorts seems to hold logarithms: put both on one scale, and score again."
        )
    if results.signals("cohort_shift"):
        sentences.append("The scored samples differ from the training set, so its thresholds may not hold.")
    return sentences


def _folder(results: Results) -> Path:
    return stage_folder(results.dataset, MODELS.name)


def _load(results: Results) -> tuple[Models, dict[str, list[Row]]]:
    """A table that was not written has no rows."""
    tables = {name: table.rows(named=True) for name, table in load_tables(_folder(results)).items()}
    return load_record(results.dataset, MODELS.name, Models), defaultdict(list, tables)


def _about(model: Row, rows: list[Row]) -> list[Row]:
    return [row for row in rows if (row["matrix"], row["evaluation"]) == (model["matrix"], model["evaluation"])]


def _method(record: Models) -> Iterator[str]:
    if frozen := record.frozen:
        yield (
            f"A frozen model{f' of {frozen.trained_for}' if frozen.trained_for else ''}, "
            f"trained on {frozen.cases:,} cases and {frozen.controls:,} controls, scored "
            f"{counted(frozen.scored, 'sample')}. Its predictions were written to tables/predictions.tsv and hashed "
            f"(SHA-256 {frozen.predictions_sha256[:16]}…) before they were compared with any label. "
            f"{frozen.not_evaluated}"
        ).strip()
    if record.folds:
        yield (
            "Each model is a blend of logistic regressions (ridge, lasso, on principal components and on deviations), "
            "RBF support "
            f"vector machines and boosted trees. It was tested in {record.folds[0]} folds that keep each person's "
            f"samples together. Scaling, feature selection, the blend and the thresholds come from the training folds "
            f"alone, by {record.folds[1]} inner folds. The headline model was fixed beforehand. {MODEL_FILE} holds "
            "it, for lb predict."
        )


def _sensitivity(points: list[Row]) -> Iterator[Block]:
    yield Heading("Sensitivity of the headline model", 3)
    rows = [
        [f"{point['target_specificity']:.0%}", _share(point, "sensitivity"), _share(point, "specificity")]
        for point in points
        if point["sensitivity"] is not None
    ]
    if rows:
        yield Table(["Threshold set for", "Sensitivity (95% CI)", "Specificity achieved (95% CI)"], rows, range(1, 3))
    if len(rows) < len(points):
        least = SPECIFICITIES[len(rows)]
        yield Paragraph(
            f"{_NOT_ASSESSED} at a specificity of {least}% or more: that threshold needs {least // (100 - least)} "
            "controls in every training set."
        )


def _baselines(baselines: list[Row], leaks: list[Row]) -> Iterator[Block]:
    yield Heading("What else predicts the label", 3)
    rows = [[_CHECKS[row["check"]].format(**row), _auc(row)] for row in baselines if row["check"] in _CHECKS]
    rows += [[f"{_LEAKS[row['column']]}, in {row['matrices']}", _auc(row)] for row in leaks]
    if rows:
        yield Table(["On the same people", "Out-of-fold AUC (95% CI)"], rows, range(1, 2))
    if any(row["check"] == "alone" and row["auc_high"] < 0.5 for row in baselines):
        yield Paragraph("An out-of-fold AUC under 0.5 means no information. Matched groups give one.", "small")
    if not baselines:
        yield Paragraph(f"{_NOT_ASSESSED} for covariates and batch: the sheet gives none that vary.")
    if batches := [row for row in baselines if row["check"] == "one_left_out"]:
        yield Table(
            [batches[0]["column"], "Cases", "Controls", "AUC"],
            [[row["level"], f"{row['cases']:,}", f"{row['controls']:,}", _auc(row)] for row in batches],
            range(1, 4),
            folded=f"Each {batches[0]['column']}, scored by a model that never saw it",
        )


def _subgroups(subgroups: list[Row]) -> Iterator[Block]:
    if not subgroups:
        return
    yield Heading("By stage or subtype", 3)
    levels = [at for at in SPECIFICITIES if any(row[f"sensitivity_at_{at}"] is not None for row in subgroups)]
    rows = [
        [
            f"{row['column']}: {row['subgroup']}",
            f"{row['cases']:,}",
            _auc(row) if row["auc"] is not None else "Too few",
            *("" if (share := row[f"sensitivity_at_{at}"]) is None else f"{share:.0%}" for at in levels),
        ]
        for row in subgroups
    ]
    columns = ["Against all controls", "Cases", "AUC (95% CI)", *(f"Sensitivity at {at}%" for at in levels)]
    yield Table(columns, rows, range(1, len(columns)), f"{len(rows)} subgroups" if len(rows) > _OPEN_ROWS else "")


def _stable_features(results: Results, record: Models, features: list[Row], performance: list[Row]) -> Iterator[Block]:
    """Training folds overlap, so noise is chosen steadily too: only models that beat chance are shown."""
    real = {row["matrix"] for row in performance if row["evaluation"] != "validation" and row["auc_low"] > 0.5}
    rows = [
        [
            record.titles[row["matrix"]],
            results.infos[row["matrix"]].title_of(row["feature_id"]),
            f"{row['share_of_folds']:.0%}",
            f"{row['mean_coefficient']:+.2f}",
        ]
        for row in features
        if row["matrix"] in real and row["share_of_folds"] >= _STABLE_SHARE
    ]
    if rows:
        columns = ["Matrix", "Feature", "Folds that chose it", "Log odds for each SD"]
        yield Table(columns, rows[:_FEATURES_SHOWN], range(2, 4), "Stable features, by the lasso")


def _auc(row: Row) -> str:
    if row["auc"] is None:
        return f"{_NOT_ASSESSED}: {row['not_assessed']}"
    interval = "" if row["auc_low"] is None else f" ({row['auc_low']:.3f} to {row['auc_high']:.3f})"
    return f"{row['auc']:.3f}{interval}"


def _share(row: Row, name: str) -> str:
    return f"{row[name]:.1%} ({row[f'{name}_low']:.1%} to {row[f'{name}_high']:.1%})"
