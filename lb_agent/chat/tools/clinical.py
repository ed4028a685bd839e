"""The tool that reads how a model would serve as a test. It runs nothing.

The figures of whole groups may leave. Those of single classes, stages and the cohort's table are shown to the user.
"""

from collections.abc import Iterable
from typing import Any, Literal

import polars as pl
from pydantic import Field

from lb_agent.chat.events import Artifact, ToolResult
from lb_agent.chat.privacy.marks import Marked, aggregate, public
from lb_agent.chat.privacy.names import shared_values
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, ToolError, figure_artifact, open_results, result_of
from lb_agent.chat.tools.overview import class_name, rounded
from lb_agent.report.classes import class_headline, load_classes
from lb_agent.report.clinical import claim_text, load_clinical, predictive_text
from lb_agent.report.results import Results, load_results
from lb_assets.cohort.clinical import screening
from lb_assets.cohort.prediction.several_scores import TOPS
from lb_assets.stages.models import MODELS
from lb_assets.wording import percent

_CLASS_FIGURES = [
    "specificity",
    "people",
    *(f"top{n}{end}" for n in TOPS for end in ("", "_low", "_high", "_by_chance")),
]
_SHOWN = public("The user is shown the tables, and you are not.")


class Assess(OnDataset):
    part: Literal["clinical", "classes"] = Field(
        default="clinical",
        description="clinical: predictive values, what the model adds to age, sex and the usual marker, the size of a "
        "validation study, the cohort's table, sensitivity by stage. classes: top-1 and top-2 of several classes.",
    )
    prevalence: float | None = Field(default=None, gt=0, lt=1, description="A fraction: 0.01 for 1%.")


def assess_test(arguments: Assess, context: ToolContext) -> ToolResult:
    results = load_results(open_results(arguments.dataset, context).dataset)
    return _classes(results) if arguments.part == "classes" else _clinical(results, arguments.prevalence)


def _classes(results: Results) -> ToolResult:
    record, tables = load_classes(results)
    if not tables["class_performance"]:
        why = record.not_made or record.not_scored or record.not_evaluated or "The label has no several classes."
        raise ToolError("No model of several classes was evaluated. The user sees why.", why)
    row, common = tables["class_performance"][0], shared_values(results.state, results.state.design.label or "")
    people = results.tables_of(MODELS.name)["class_scores"].filter(evaluation=row["evaluation"])
    figures = _figures(row, _CLASS_FIGURES)
    shared = {
        "classes": [class_name(name, common) for name in record.classes],
        "evaluation": public(row["evaluation"]),
        "accuracy": _over(results, figures, [people.filter("detected") if row["specificity"] else people], "classes"),
        "note": _SHOWN,
    }
    pictures = [figure_artifact(results.dataset.out, figure) for figure in record.figures]
    return result_of(
        " ".join(own.text for own in class_headline(results)), shared, [*pictures, *_tables(results, "class_accuracy")]
    )


def _clinical(results: Results, prevalence: float | None) -> ToolResult:
    record, tables = load_clinical(results)
    shown = _tables(results, "cohort_table", "model_subgroups", "added_value")
    shown += [figure_artifact(results.dataset.out, record.figure)] if record.figure else []
    if not record.evaluation:
        text = "No model of cases against controls was evaluated."
        return result_of(text, {"model": public(text), "note": _SHOWN}, shown)
    scores = results.tables_of(MODELS.name)["model_scores"].partition_by("matrix", "evaluation")[0]
    prevalence = prevalence or record.prevalence
    prevalences = [prevalence] if prevalence else screening.EXAMPLE_PREVALENCES
    values = list(screening.predictive_rows(screening.calls_of(scores), prevalences))
    sizes = list(screening.study_sizes(scores, prevalence)) if record.beats_chance else []
    added = [row for row in tables["added_value"] if row["cases"] + row["controls"] == len(scores)]
    figures = {
        "predictive_values": [_figures(row, row) for row in values],
        "validation_size": [{"claim": public(row["claim"])} | _figures(row, row) for row in sizes],
        "auc_gain": [{"over": row["known"]} | _figures(row, row) for row in added],
    }
    lines = [
        f"At a prevalence of {percent(row['prevalence'])} and the threshold set for {row['target_specificity']:.0%}: "
        f"PPV {predictive_text(row, 'ppv')}, NPV {predictive_text(row, 'npv')}."
        for row in values
    ]
    lines += [
        f"Gain in AUC over {row['known']}: {row['gain']:+.3f} ({row['gain_low']:+.3f} to {row['gain_high']:+.3f})."
        for row in tables["added_value"]
        if not row["not_assessed"]
    ]
    for row in sizes:
        people = " and ".join(f"{row[side]:,} {side}" for side in ("cases", "controls") if row[side])
        lines.append(f"{claim_text(row)[0]}: {people} to confirm it.")
    shared = {
        "evaluation": public(record.evaluation),
        "figures": _over(results, figures, scores.partition_by("is_case"), "values"),
        "note": _SHOWN,
    }
    return result_of("\n".join(lines) or "There were too few people for any of it.", shared, shown)


def _figures(row: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    numbers = {name: row[name] for name in names if isinstance(row[name], int | float)}
    return {name: value if isinstance(value, int) else rounded(value) for name, value in numbers.items()}


def _over(results: Results, figures: Any, groups: list[pl.DataFrame], topic: str) -> Marked:
    samples = [[sample for cell in group["samples"] for sample in cell.split(",")] for group in groups]
    return aggregate(figures, results.dataset.id, samples, topic=topic)


def _tables(results: Results, *names: str) -> list[Artifact]:
    paths = [results.dataset.out / "tables" / f"{name}.tsv" for name in names]
    return [Artifact(kind="table", path=path, title=path.stem) for path in paths if path.exists()]


TOOLS = (Tool("assess_test", "Read how the model would serve as a clinical test. Runs nothing.", Assess, assess_test),)
