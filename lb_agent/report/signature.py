"""The report's section on the small signature, its sentences for the headline, and its part of `summary.json`."""

from collections.abc import Iterator
from typing import Any

from lb_agent.report.models import Row, accuracy_cells, among_alike, auc_text, load_models
from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Heading, Paragraph, Table
from lb_assets.assay.headline import Conclusion, Doubt, Statement
from lb_assets.cohort.prediction.scores import VALIDATION
from lb_assets.cohort.signature.formula import number
from lb_assets.cohort.signature.selection import ALL, BEST, LITTLE_LOSS
from lb_assets.cohort.signature.training import LEAST_LIKENESS
from lb_assets.stages.model_records import SignatureRecord
from lb_assets.stages.models import MODELS
from lb_assets.wording import counted, estimate, p_value

_CHECKS = {"within": "Within each {column}", "one_family": "On the IDs {level} against the other group"}
_FORMS = {"plain": "as it is", "log2": "log2", "count": "log2(count + 1)"}


def signature_section(results: Results) -> Iterator[Block]:
    models, tables = load_models(results)
    if not (models.signature or models.no_signature):
        return
    yield Heading("A small signature")
    if not (record := models.signature):
        yield Paragraph(f"No signature was made. {models.no_signature}")
        return
    markers, performance = tables["signature_markers"], tables["signature_performance"]
    yield Paragraph(_method(record, len(markers)))
    if scoring := _scoring(record):
        yield Paragraph(scoring)
    if performance:
        yield Table(
            ["Evaluation", "Cases", "Controls", "AUC (95% CI)", "Less the full model's (95% CI)"],
            [[r["evaluation"], f"{r['cases']:,}", f"{r['controls']:,}", auc_text(r), _loss(r)] for r in performance],
            range(1, 5),
        )
    if checks := [row for row in tables["signature_baselines"] if row["auc"] is not None]:
        yield Table(
            ["What is left of it", "Evaluation", "Cases", "Controls", "AUC (95% CI)"],
            [
                [_CHECKS[r["check"]].format(**r), r["evaluation"], f"{r['cases']:,}", f"{r['controls']:,}", auc_text(r)]
                for r in checks
            ],
            range(2, 5),
        )
    if not _is_offered(record, performance):
        yield Paragraph(
            "Its AUC may be chance, so no marker is put forward. tables/signature_markers.tsv has those it used.",
            "small",
        )
        return
    if record.figure:
        yield results.picture(MODELS.name, record.figure)
    yield from _formula(record, markers)
    yield from _thresholds(
        record, performance[:1], [p for p in tables["signature_sensitivity"] if _is_about(performance[0], p)]
    )


def signature_summary(results: Results) -> dict[str, Any] | None:
    """Its figures are of a validation, if there is one. The AUC is None where it scored no labelled people."""
    models, tables = load_models(results)
    if not (record := models.signature):
        return None
    summary = {"features": [row["feature_id"] for row in tables["signature_markers"]], "auc": None}
    for row in tables["signature_performance"][:1]:
        summary |= {"auc": row["auc"], "auc_ci": [row["auc_low"], row["auc_high"]]}
        summary |= {name: row[name] for name in ("evaluation", "cases", "controls", "full_auc", "difference", "p")}
        for point in tables["signature_sensitivity"]:
            if _is_about(row, point) and (target := point["target_specificity"]):
                summary |= {f"{name}_at_{target * 100:.0f}": point[name] for name in ("sensitivity", "specificity")}
    return summary | record.model_dump(include={"formula", "spreadsheet", "thresholds", "not_scored"})


def signature_headline(results: Results) -> list[Statement]:
    models, tables = load_models(results)
    if not (record := models.signature) or record.full_not_scored:
        return []
    if record.not_scored:
        return [Doubt(f"The signature scored no new sample. {record.not_scored}")]
    performance = tables["signature_performance"][:1]
    if not performance or not (record.rule == ALL or _is_offered(record, performance)):
        return []
    row, subject = performance[0], f"A signature of {counted(len(tables['signature_markers']), 'marker')}"
    kind = "a validation" if row["evaluation"] == VALIDATION else "a cross-validated"
    sentence = f"{subject} has {kind} AUC of {_area(row)}"
    tied = {signal.columns[0] for signal in results.signals("confounder")}
    within = [
        check
        for check in tables["signature_baselines"]
        if check["check"] == "within" and _is_about(row, check) and check["column"] in tied and check["auc"] is not None
    ]
    statements: list[Statement] = [Conclusion(f"{sentence}.", (record.figure.name,) if record.figure else ())]
    if least := min(within, key=lambda check: check["auc"], default=None):
        statements.append(Doubt(f"{among_alike(row, least)}, the signature's AUC is {_area(least)}."))
    return statements


def _area(row: Row) -> str:
    doubt = "" if row["auc_low"] > 0.5 else ", which may be chance"
    return f"{estimate(row, 'auc', '.2f')} in {row['cases']:,} cases and {row['controls']:,} controls{doubt}"


def _is_offered(record: SignatureRecord, performance: list[Row]) -> bool:
    return record.beats_chance or any(row["auc_low"] > 0.5 for row in performance)


def _is_about(evaluation: Row, point: Row) -> bool:
    return point["evaluation"] == evaluation["evaluation"]


def _method(record: SignatureRecord, size: int) -> str:
    markers = counted(size, "marker")
    if record.rule == ALL:
        return (
            f"A logistic regression on {markers} of --only-features. Its cross-validation holds only if the list was "
            "fixed without these people; a list that was picked from their results will look too good."
        )
    rule = "the best" if record.rule == BEST else f"the smallest within {LITTLE_LOSS} in AUC of the best"
    return (
        f"A logistic regression on {markers}, added one at a time: {rule} of up to {record.most}, by inner folds. In "
        "cross-validation each fold chose its own markers, their number and its thresholds, so that AUC is of the "
        "whole procedure."
    )


def _scoring(record: SignatureRecord) -> str:
    if record.not_scored:
        return f"It scored no new sample. {record.not_scored}"
    scored = f"It scored {counted(record.scored, 'sample')}, in tables/signature_predictions.tsv."
    alone = (
        f"The full model scored none. {record.full_not_scored} With so few features, a training sample under another "
        "name may go unnoticed."
    )
    return " ".join(filter(None, [scored if record.scored else "", *record.notes, record.full_not_scored and alone]))


def _loss(row: Row) -> str:
    if row["difference"] is None:
        return "Not assessed"
    return f"{estimate(row, 'difference', '+.3f')}, p = {p_value(row['p'])}"


def _formula(record: SignatureRecord, markers: list[Row]) -> Iterator[Block]:
    yield Heading("The formula", 3)
    rows = [
        [
            f"{row['spreadsheet_column']}: {row['title']}",
            row["stand_ins"] or "None",
            _FORMS[row["form"]],
            "" if row["floor"] is None else f"{number(row['floor'])} to {number(row['ceiling'])}",
            number(row["weight"]),
            f"{row['share_of_folds']:.0%}",
        ]
        for row in markers
    ]
    yield Table(
        ["Marker", "Stand-ins (r)", "Enters as", "Held within", "Weight", "Folds that chose it"], rows, range(3, 6)
    )
    yield Paragraph(f"score = {record.formula}", "code")
    yield Paragraph("In a spreadsheet, with a sample in row 2 and each marker in the column that the table names:")
    yield Paragraph(record.spreadsheet, "code")
    advice = ["Values are in the units of the training table."]
    if any(row["form"] == "count" for row in markers):
        advice.append("Counts are raw: their weights add up to zero, so the depth of a library cancels.")
    if any(row["form"] != "count" for row in markers):
        advice.append("For a value past a detection limit, enter the marker's bound on that side.")
    advice.append(
        f"A stand-in correlates with its marker at {LEAST_LIKENESS} or more. To use one, fit the weights again with "
        "--only-features."
    )
    yield Paragraph(" ".join(advice), "small")


def _thresholds(record: SignatureRecord, performance: list[Row], points: list[Row]) -> Iterator[Block]:
    yield Heading("Its thresholds", 3)
    measured = {round(100 * (p["target_specificity"] or 0)): p for p in points if p["sensitivity"] is not None}
    rows = [
        [
            f"{level}% specificity" if level else "Both errors alike",
            number(limit),
            *(accuracy_cells(performance[0], measured[level]) if level in measured else ["Not assessed"] * 2),
        ]
        for level, limit in ({0: 0.0} | record.thresholds).items()
    ]
    columns = ["Set for", "Positive over", "Sensitivity (95% CI)", "Specificity achieved (95% CI)"]
    yield Table(columns, rows, range(1, 4))
    if points:
        yield Paragraph(f"Sensitivity and specificity are from the {points[0]['evaluation']}.", "small")
