"""The report's table of the cohort, and its section on what the headline model would mean in the clinic."""

from collections import defaultdict
from collections.abc import Iterator

from lb_agent.report.models import NO_BETTER, Row
from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Heading, Paragraph, Table
from lb_assets.cohort.clinical.cohort_table import MISSING, PEOPLE
from lb_assets.cohort.clinical.screening import POWER
from lb_assets.stages.clinical import CLINICAL, Clinical
from lb_assets.wording import estimate, interval, p_value, percent, three_digits
from lb_assets.workspace.outputs import load_record

_OPEN_ROWS = 30


def cohort_section(results: Results) -> Iterator[Block]:
    if not (rows := load_clinical(results)[1]["cohort_table"]):
        return
    sizes = {row["group"]: row["people"] for row in rows if row["characteristic"] == PEOPLE}
    lines: dict[str, list[str]] = defaultdict(list)
    for row in rows[len(sizes) :]:
        lines[f"{row['characteristic']}: {row['level'] or 'median (quartiles)'}"].append(_cell(row))
    yield Heading("The cohort", 3)
    columns = ["People", *(f"{group} ({size:,})" for group, size in sizes.items())]
    folded = f"{len(lines)} rows" if len(lines) > _OPEN_ROWS else ""
    yield Table(columns, [[title, *cells] for title, cells in lines.items()], range(1, len(columns)), folded)


def clinical_section(results: Results) -> Iterator[Block]:
    record, tables = load_clinical(results)
    if not record.evaluation:
        return
    yield Heading("In the clinic")
    yield Paragraph(
        f"From the headline model's scores in the {record.evaluation}. They carry over only to people like these: "
        "a test that was built on diagnosed cases usually does worse in screening."
    )
    if record.figure:
        yield results.picture(CLINICAL.name, record.figure)
    yield from _added_value(record, tables["added_value"])
    yield from _predictive_values(record, tables["predictive_values"])
    yield from _validation_size(record, tables["validation_size"])


def load_clinical(results: Results) -> tuple[Clinical, dict[str, list[Row]]]:
    return load_record(results.dataset, CLINICAL.name, Clinical), results.rows_of(CLINICAL.name)


def _cell(row: Row) -> str:
    if row["median"] is not None:
        return interval(row["median"], row["q1"], row["q3"], three_digits)
    if row["share"] is not None:
        return f"{row['people']:,} ({row['share']:.0%})"
    return f"{row['people']:,}" if row["level"] == MISSING else ""


def _added_value(record: Clinical, rows: list[Row]) -> Iterator[Block]:
    yield Heading("What the model adds", 3)
    if rows:
        columns = ["Known already", "Cases", "Controls", "AUC alone", "With the model", "Gain (95% CI)", "p"]
        cells = [[row["known"], f"{row['cases']:,}", f"{row['controls']:,}", *_gain(row)] for row in rows]
        yield Table(columns, cells, range(1, len(columns)))
    method = (
        "Logistic regressions with and without the model's score, tested out of fold on the people who have every "
        "value. Chance counts as an AUC of 0.5."
    )
    hint = "" if record.markers else " --clinical-marker names the usual marker, a column or a feature."
    yield Paragraph(
        (method if rows else "Not assessed: no age, sex or covariate is known that varies.") + hint, "small"
    )


def _gain(row: Row) -> list[str]:
    if row["not_assessed"]:
        return ["", "", f"Not assessed: {row['not_assessed']}", ""]
    known = f"{row['auc_known']:.3f}" if row["auc_known"] > 0.5 else NO_BETTER
    return [known, f"{row['auc_both']:.3f}", estimate(row, "gain", "+.3f"), p_value(row["p"])]


def _predictive_values(record: Clinical, rows: list[Row]) -> Iterator[Block]:
    yield Heading("Predictive values", 3)
    if not rows:
        yield Paragraph("Not assessed: there were too few controls to set a threshold.")
        return
    cells = [
        [
            f"{row['target_specificity']:.0%}",
            percent(row["prevalence"]),
            predictive_text(row, "ppv"),
            predictive_text(row, "npv"),
            " and ".join(three_digits(row[f"{kind}_positives_in_1000"]) for kind in ("true", "false")),
        ]
        for row in rows
    ]
    columns = ["Threshold set for", "Prevalence", "PPV (95% CI)", "NPV (95% CI)", "True and false positives in 1,000"]
    yield Table(columns, cells, range(1, len(columns)))
    examples = "" if record.prevalence else " These prevalences are examples; --prevalence states yours."
    yield Paragraph(f"From the sensitivity and the specificity achieved.{examples}", "small")


def predictive_text(row: Row, name: str) -> str:
    """With as many places as it takes to tell its upper bound from 100%."""
    if row[name] is None:
        return "Nobody had that result"
    values = [row[name], row[f"{name}_low"], row[f"{name}_high"]]
    nearest = min([min(value, 1 - value) for value in values if 0 < value < 1], default=1)
    places = 1 + (nearest < 0.005) + (nearest < 0.0005) + (nearest < 0.00005)
    return estimate(row, name, f".{places}%")


def _validation_size(record: Clinical, rows: list[Row]) -> Iterator[Block]:
    yield Heading("The study that would confirm it", 3)
    if not rows:
        yield Paragraph("Not assessed: the model's AUC may be chance, so there is no result to confirm.")
        return
    columns = ["To show", "If it truly is", "Cases", "Controls"]
    columns += [f"Enrolled, at a prevalence of {percent(record.prevalence)}"] if record.prevalence else []
    cells = [
        [
            *claim_text(row),
            *("" if row[side] is None else f"{row[side]:,}" for side in ("cases", "controls", "enrolled")),
        ]
        for row in rows
    ]
    yield Table(columns, [row[: len(columns)] for row in cells], range(1, len(columns)))
    yield Paragraph(
        f"With that many new people and the frozen model, the 95% interval lies over the floor in {POWER:.0%} of "
        "studies. A model usually does worse in a new cohort, so take these as the least.",
        "small",
    )


def claim_text(row: Row) -> tuple[str, str]:
    """What a study would show, and the true value that its size assumes."""
    if row["claim"] == "auc":
        return f"An AUC over {row['floor']:.3f}", f"{row['assumed']:.3f}"
    threshold = f"at the threshold set for {row['target_specificity']:.0%}"
    return f"A {row['claim']} over {row['floor']:.1%}, {threshold}", f"{row['assumed']:.1%}"
