"""The report's section on prediction, and its sentences for the headline."""

from collections.abc import Iterator
from typing import Any

from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Heading, Paragraph, Table
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.registry import column_title
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, VALIDATION
from lb_assets.cohort.units import ID_FAMILY
from lb_assets.stages.model_records import MODEL_FILE, Models, given_model
from lb_assets.stages.models import MODELS
from lb_assets.wording import counted, estimate, in_sentence, listing, share_of
from lb_assets.workspace.outputs import load_record

Row = dict[str, Any]
_NOT_ASSESSED, NO_BETTER = "Not assessed", "no better than chance"
_STABLE_SHARE, _FEATURES_SHOWN, _OPEN_ROWS = 0.8, 15, 16
_CHECKS = {
    "alone": "{column} alone",
    "within": "The model, within each {column}",
    "one_family": "The model, on the IDs {level} against the other group",
    "left_out": "The model, with each {column} left out of training",
}
_PEOPLE = {VALIDATION: "In the new people", CROSS_VALIDATION: "In the cross-validated people"}
LEAKS = {"detection_limits": "Detection limits alone", "missingness": "Missingness alone"}

_NOTABLE_FALL = 0.02  # in AUC
FEW_PEOPLE = 30  # in a group
_SCREENING = 0.98  # a study with controls enough to set this specificity is one of accuracy


def models_section(results: Results) -> Iterator[Block]:
    record, tables = load_models(results)
    if record.not_made and (results.comparison.not_made or given_model(results.dataset).exists()):
        return
    yield Heading("Prediction")
    if record.not_made:
        yield Paragraph(f"No classifier was trained. {record.not_made}")
        return
    yield from map(Paragraph, _method(record))
    if record.folds and results.signals("duplicate_sample", "sample_swap"):
        yield Paragraph("Samples that seem to be of one person stayed in one fold, and count as one person.")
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
                auc_text(row),
                f"{row['average_precision']:.3f}",
            ]
            for row in performance
        ],
        numeric=range(2, 6),
    )
    yield from (results.picture(MODELS.name, figure) for figure in record.figures)
    yield from sensitivity_table(performance[0], _about(performance[0], tables["model_sensitivity"]))
    if record.folds or tables["model_baselines"]:
        yield from baseline_tables(tables["model_baselines"], tables["model_leaks"])
    yield from subgroup_table(_about(performance[0], tables["model_subgroups"]))
    yield from stable_features(results, record, tables["model_features"], performance)


def model_summaries(results: Results) -> list[dict]:
    record, tables = load_models(results)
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


def classifier_beats_chance(results: Results) -> bool:
    return any(row["auc_low"] > 0.5 for row in load_models(results)[1]["model_performance"][:1])


def is_validated(results: Results) -> bool:
    """Whether a frozen model beat chance in people whom it was not trained on."""
    performance = load_models(results)[1]["model_performance"]
    return classifier_beats_chance(results) and performance[0]["evaluation"] == VALIDATION


def tests_accuracy(results: Results) -> bool:
    """Whether the study's answer is how well a model does, rather than what differs."""
    tables = load_models(results)[1]
    for model in tables["model_performance"][:1]:
        point = _strictest(model, tables)
        is_of_screening = point is not None and point["target_specificity"] >= _SCREENING and model["auc_low"] > 0.5
        return model["evaluation"] == VALIDATION or is_of_screening
    return False


def model_headline(results: Results) -> Iterator[Statement]:
    record, tables = load_models(results)
    name, design = (
        "signature" if record.signature and record.signature.full_not_scored else "model",
        results.state.design,
    )
    if record.frozen and record.frozen.not_evaluated:
        yield Conclusion(f"The frozen {name} scored {counted(record.frozen.scored, 'sample')}, without an AUC.")
    headlines = {row["evaluation"]: row for row in reversed(tables["model_performance"])}
    if row := headlines.get(VALIDATION):
        sentence = f"The frozen {name} has an AUC of {_area(row)}"
        sentence += " in new people" if record.frozen and record.frozen.overlap_assessed else ""
        if (frozen := record.frozen) and frozen.judged_on.casefold() != frozen.trained_for.casefold():
            sentence += f", for {frozen.judged_on} (it was trained for {frozen.trained_for})"
        yield from _with_baselines(results, sentence, row, tables, ("model_curves_validation",))
        if min(row["cases"], row["controls"]) < FEW_PEOPLE:
            yield Doubt(f"The validation is small: its AUC may be as low as {row['auc_low']:.2f}.")
        yield Doubt("It carries over only to people like these, and to samples processed alike.", Gravity.USUAL)
    # Beside a validation, the cross-validation is worth its words only if it shows what else predicts the label.
    if (row := headlines.get(CROSS_VALIDATION)) and (len(headlines) == 1 or strongest_baselines(row, tables)):
        cases = f"{len(design.case)} pooled classes" if len(design.case) > 2 else design.case_name
        groups = f" of {cases} against {design.control_name}" if tests_accuracy(results) else ""
        sentence = f"A classifier{groups} has a cross-validated AUC of {_area(row)}"
        yield from _with_baselines(results, sentence, row, tables, ("sensitivity_by_subgroup", "model_curves"))
    if results.signals("cohort_shift"):
        yield Doubt("The scored samples differ from the training set, so its thresholds may not hold.", Gravity.GRAVE)
    if record.frozen and not record.frozen.overlap_assessed:
        yield Doubt("Whether any of those people were in its training set was not assessed.")
    if record.not_validated:
        yield Doubt(f"The validation set was not scored. {record.not_validated}")


def _area(row: Row) -> str:
    bounds = f"95% CI {row['auc_low']:.2f} to {row['auc_high']:.2f}"
    return f"{row['auc']:.2f} ({bounds}; {row['cases']:,} cases, {row['controls']:,} controls)"


def _strictest(model: Row, tables: dict[str, list[Row]]) -> Row | None:
    """The model's threshold of the highest specificity that its controls could set."""
    points = [point for point in _about(model, tables["model_sensitivity"]) if point["sensitivity"] is not None]
    return max(points, key=lambda point: point["target_specificity"], default=None)


def _with_baselines(
    results: Results, sentence: str, model: Row, tables: dict[str, list[Row]], figures: tuple[str, ...]
) -> Iterator[Statement]:
    """The model against its strongest baseline, and within ID families and the confounder that leaves least of it."""
    sentence += f"{_doubt(model)}."
    if model["auc_low"] > 0.5 and (point := _strictest(model, tables)):
        found, wrong = (
            round(point["sensitivity"] * model["cases"]),
            round((1 - point["specificity"]) * model["controls"]),
        )
        aim = f"{point['target_specificity']:.0%}"
        missed = "" if aim == f"{point['specificity']:.0%}" else f"; the threshold aimed at {aim}"
        sentence += (
            f" It detects {point['sensitivity']:.0%} of the cases ({found:,} of {model['cases']:,}; 95% CI "
            f"{point['sensitivity_low']:.0%} to {point['sensitivity_high']:.0%}) at {point['specificity']:.0%} "
            f"specificity ({wrong:,} of {model['controls']:,} controls wrongly called{missed})."
        )
    yield Conclusion(sentence, figures)
    if rivals := strongest_baselines(model, tables):
        names = [in_sentence(LEAKS[r["column"]]) if "matrices" in r else _check_title(r) for r in rivals]
        against = listing(f"{rival['auc']:.2f} from {name}" for rival, name in zip(rivals, names, strict=True))
        is_as_good = rivals[0]["auc"] > model["auc"] - _NOTABLE_FALL
        text = f"The model's AUC of {model['auc']:.2f} stands against {against} in the same people."
        yield Doubt(text, Gravity.GRAVE if is_as_good else Gravity.NOTABLE)
    tied = {signal.columns[0] for signal in results.signals("confounder")}
    within = [row for row in _checks(model, "within", tables) if row["column"] in tied and row["auc"] is not None]
    least = min([model["auc"] - _NOTABLE_FALL, *(row["auc"] for row in within)])
    parts = [(among_alike(model, r), r) for r in within if r["auc"] == least or r["column"] == ID_FAMILY]
    if row := min(_checks(model, "one_family", tables), key=lambda row: row["auc_high"], default={}):
        parts.append((f"On the IDs {row['level']} against the other group", row))
    for where, row in parts:
        is_lost = row["auc_low"] <= 0.5 < model["auc_low"]
        text = f"{where}, the model's AUC is {_area(row)}{_doubt(row)}."
        yield Doubt(text, Gravity.GRAVE if is_lost else Gravity.NOTABLE)


def among_alike(model: Row, within: Row) -> str:
    """The start of a sentence on a check within a column's levels, which says whom it leaves out."""
    name = "pattern of sample IDs" if within["column"] == ID_FAMILY else column_title(within["column"])
    lost = model["cases"] + model["controls"] - within["cases"] - within["controls"]
    without = f" (without {lost:,} whose {name} is unknown, or rare in the other group)" if lost else ""
    return f"Between people of the same {name}{without}"


def _doubt(row: Row) -> str:
    return "" if row["auc_low"] > 0.5 else ", which may be chance"


def strongest_baselines(model: Row, tables: dict[str, list[Row]]) -> list[Row]:
    """The best of all that beat chance on the model's own people, and the next if it is about as good."""
    rivals = _checks(model, "alone", tables)
    if model["evaluation"] != "validation":
        rivals += [
            r for r in tables["model_leaks"] if (r["cases"], r["controls"]) == (model["cases"], model["controls"])
        ]
    rivals = sorted((row for row in rivals if (row["auc_low"] or 0) > 0.5), key=lambda row: -row["auc"])
    return [row for row in rivals[:2] if row["auc"] > rivals[0]["auc"] - _NOTABLE_FALL]


def _checks(model: Row, check: str, tables: dict[str, list[Row]]) -> list[Row]:
    return [
        row for row in tables["model_baselines"] if (row["check"], row["evaluation"]) == (check, model["evaluation"])
    ]


def load_models(results: Results) -> tuple[Models, dict[str, list[Row]]]:
    return load_record(results.dataset, MODELS.name, Models), results.rows_of(MODELS.name)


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
        if not frozen.overlap_assessed:
            yield (
                "Samples shared with the training set: not assessed. A model file names nobody; to check, give "
                "lb predict the result folder that trained it."
            )
    if record.folds:
        yield (
            "Each model is a blend of logistic regressions (ridge, lasso, on principal components and on deviations), "
            f"a non-linear regression and boosted trees. It was tested in {record.folds[0]} folds that "
            "keep each person's samples together. Scaling, feature selection, the blend and the thresholds come from "
            f"the training folds alone, by {record.folds[1]} inner folds. The headline model was fixed beforehand. "
            f"{MODEL_FILE} holds it, for lb predict."
        )


def sensitivity_table(model: Row, points: list[Row]) -> Iterator[Block]:
    yield Heading("Sensitivity of the headline model", 3)
    rows = [
        [f"{point['target_specificity']:.0%}", *accuracy_cells(model, point)]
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


def baseline_tables(baselines: list[Row], leaks: list[Row]) -> Iterator[Block]:
    yield Heading("What else predicts the label", 3)
    for evaluation, people in _PEOPLE.items():
        own = [row for row in baselines if row["evaluation"] == evaluation and row["check"] in _CHECKS]
        rows = [[_check_title(row), *_counts(row), _baseline_text(row)] for row in own]
        if evaluation == CROSS_VALIDATION:
            rows += [[f"{LEAKS[r['column']]}, in {r['matrices']}", *_counts(r), _baseline_text(r)] for r in leaks]
        if rows:
            yield Table([people, "Cases", "Controls", "AUC (95% CI)"], rows, range(1, 4))
    if not baselines:
        yield Paragraph(
            f"{_NOT_ASSESSED} for covariates and batch: none is known that varies. See --covariates and --batch."
        )
    if batches := [row for row in baselines if row["check"] == "one_left_out"]:
        yield Table(
            [batches[0]["column"], "Cases", "Controls", "AUC (95% CI)"],
            [[row["level"], *_counts(row), auc_text(row)] for row in batches],
            range(1, 4),
            folded=f"Each {batches[0]['column']}, scored by a model that never saw it",
        )


def subgroup_table(subgroups: list[Row]) -> Iterator[Block]:
    if not subgroups:
        return
    yield Heading("By stage or subtype", 3)
    levels = [at for at in SPECIFICITIES if any(row[f"sensitivity_at_{at}"] is not None for row in subgroups)]
    names = [f"sensitivity_at_{at}" for at in levels]
    rows = [
        [
            f"{row['column']}: {row['subgroup']}",
            *_counts(row),
            auc_text(row) if row["auc"] is not None else f"{_NOT_ASSESSED}: too few cases",
            *("" if row[name] is None else share_of(row, name, row["cases"], 0) for name in names),
        ]
        for row in subgroups
    ]
    columns = ["Against all controls", "Cases", "Controls", "AUC (95% CI)", *(f"Sensitivity at {at}%" for at in levels)]
    yield Table(columns, rows, range(1, len(columns)), f"{len(rows)} subgroups" if len(rows) > _OPEN_ROWS else "")


def stable_features(results: Results, record: Models, features: list[Row], performance: list[Row]) -> Iterator[Block]:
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


def auc_text(row: Row) -> str:
    if row["auc"] is None:
        return f"{_NOT_ASSESSED}: {row['not_assessed']}"
    return estimate(row, "auc", ".3f")


def _check_title(row: Row) -> str:
    return _CHECKS[row["check"]].format(**row | {"column": column_title(row["column"])})


def _baseline_text(row: Row) -> str:
    """Out of fold, a column that holds no information scores under 0.5, most of all where groups were matched on it."""
    is_rival = row.get("check", "alone") == "alone"
    return NO_BETTER if is_rival and row["auc"] is not None and row["auc"] <= 0.5 else auc_text(row)


def _counts(row: Row) -> list[str]:
    return ["" if row[side] is None else f"{row[side]:,}" for side in ("cases", "controls")]


def accuracy_cells(model: Row, point: Row) -> list[str]:
    """The sensitivity and the specificity at a threshold, each with its count of the model's people."""
    return [share_of(point, "sensitivity", model["cases"]), share_of(point, "specificity", model["controls"])]
