"""The autopilot's answers, read from its result folder by fixed rules. They get a question's name, never its truth."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import combinations
from pathlib import Path

import polars as pl

from lb_agent.evaluation.cohorts import names
from lb_agent.evaluation.scoring import CANNOT_TELL, NO_EFFECT, NONE
from lb_agent.report.summary import Summary
from lb_assets.workspace.outputs import SUMMARY_FILE

_CONFUSED = 1 / 3  # of two classes' people, the share that get the other's name. Twins have a half
_ORIGINS = {
    "tumour_confirmed": "tumour",
    "likely_tumour": "tumour",
    "clonal_haematopoiesis": "clonal haematopoiesis",
    "germline": "germline",
}


class ResultFolder:
    def __init__(self, out: Path) -> None:
        self.out = out

    @cached_property
    def summary(self) -> Summary:
        return Summary.model_validate_json((self.out / SUMMARY_FILE).read_bytes())

    def path(self, table: str) -> Path:
        return self.out / ("" if table == "samples" else "tables") / f"{table}.tsv"

    def rows(self, table: str, **where: str) -> list[dict[str, str]]:
        """As text, without the empty cells. A table that was not written has no rows."""
        path = self.path(table)
        rows = pl.read_csv(path, separator="\t", infer_schema=False, glob=False).to_dicts() if path.exists() else []
        filled = [{name: cell for name, cell in row.items() if cell} for row in rows]
        return [row for row in filled if where.items() <= row.items()]

    def cell(self, table: str, column: str, **where: str) -> str:
        return next((row[column] for row in self.rows(table, **where) if column in row), CANNOT_TELL)

    def named(self, part: str, *kinds: str) -> Iterable[str]:
        return {name for one in self.summary.findings if one.kind in kinds for name in getattr(one, part)}

    def audited(self, table: str, part: str, *kinds: str) -> str:
        return names(self.named(part, *kinds)) if self.path(table).exists() else CANNOT_TELL

    @property
    def separates_groups(self) -> bool:
        """Whether it compared them, and found no confounder that they cannot be told from."""
        inseparable = any(concept.verdict == "inseparable" for concept in self.summary.concepts)
        return bool(self.rows("group_contrast")) and not inseparable


def baseline_answer(out: Path, question: str, subject: Mapping[str, str]) -> str:
    """The answer that a result folder gives. What was not assessed is "cannot tell"."""
    results = ResultFolder(out)
    if question in _ABOUT_GROUPS:
        return _ABOUT_GROUPS[question](results, **subject) if results.separates_groups else CANNOT_TELL
    return _OTHERS[question](results, **subject)


def _direction(results: ResultFolder, feature: str) -> str:
    if feature not in results.named("features", "group_effect"):
        return NO_EFFECT
    return "higher" if float(results.cell("group_contrast", "difference", feature_id=feature)) > 0 else "lower"


def _classifier(results: ResultFolder) -> str:
    if not results.summary.models:
        return CANNOT_TELL
    return "yes" if results.summary.models[0]["auc_ci"][0] > 0.5 else "no"


def _cases(results: ResultFolder) -> str:
    """A model counts people, and the label only samples."""
    models, label = results.summary.models, results.summary.label
    return str(models[0]["cases"] if models else label.counts.get(label.case or "", CANNOT_TELL))


def _tumour_samples(results: ResultFolder) -> str:
    calls = {row["sample_id"]: row["tumour_call"] for row in results.rows("samples") if "tumour_call" in row}
    return names(sample for sample, call in calls.items() if call == "detected") if calls else CANNOT_TELL


def _origin(results: ResultFolder, sample: str, gene: str) -> str:
    return _ORIGINS.get(results.cell("variants", "origin", sample_id=sample, gene=gene), CANNOT_TELL)


def _raised_tissue(results: ResultFolder, sample: str) -> str:
    judged = [row for row in results.rows("tissue_fractions", sample_id=sample) if "raised" in row]
    return names(row["tissue"] for row in judged if row["raised"] == "true") if judged else CANNOT_TELL


def _never_cleared(results: ResultFolder) -> str:
    if not (patients := results.rows("monitoring_patients")):
        return CANNOT_TELL
    return names(row["patient"] for row in patients if row["draws"] == row["detected_draws"])


def _hazard_ratio(results: ResultFolder) -> str:
    """Of B to A, whichever was the reference."""
    for group, power in (("B", 1), ("A", -1)):
        if (ratio := results.cell("survival", "hazard_ratio", analysis="label", group=group)) != CANNOT_TELL:
            return f"{float(ratio) ** power:.3f}"
    return CANNOT_TELL


def _relapse_rate(results: ResultFolder) -> str:
    if (ratio := _hazard_ratio(results)) == CANNOT_TELL:
        return CANNOT_TELL
    if "group" not in results.named("columns", "survival_association"):
        return NO_EFFECT
    return "higher" if float(ratio) > 1 else "lower"


def _signature_markers(results: ResultFolder) -> str:
    if not (signature := results.summary.signature):
        return CANNOT_TELL
    return names(signature["features"]) if signature["auc_ci"][0] > 0.5 else NONE


def _twin_classes(results: ResultFolder) -> str:
    people = Counter[tuple[str, str]]()
    for row in results.rows("class_confusion"):
        people[row["class"], row["first"]] += int(row["people"])
    twins = {
        name
        for pair in combinations({own for own, _ in people}, 2)
        if people[pair] + people[pair[::-1]] > _CONFUSED * sum(n for (own, _), n in people.items() if own in pair)
        for name in pair
    }
    return names(twins) if people else CANNOT_TELL


_ABOUT_GROUPS: dict[str, Callable[..., str]] = {
    "effect": lambda r: "effect" if r.named("features", "group_effect") else NO_EFFECT,
    "features": lambda r: names(r.named("features", "group_effect")),
    "direction": _direction,
    "classifier": _classifier,
    "cases": _cases,
}
_OTHERS: dict[str, Callable[..., str]] = {
    "tied_column": lambda r: r.audited("audit_ties", "columns", "confounder", "label_leak"),
    "duplicates": lambda r: r.audited("audit_identity", "samples", "duplicate_sample"),
    "shallow": lambda r: r.audited("audit_depth", "samples", "low_depth"),
    "wrong_sex": lambda r: r.audited("audit_sex", "samples", "sex_mismatch"),
    "outliers": lambda r: r.audited("audit_outliers", "samples", "outlier"),
    "genomic_dna": lambda r: r.audited("audit_genomic_dna", "samples", "gdna_contamination"),
    "tumour_samples": _tumour_samples,
    "tumour_fraction": lambda r, sample: r.cell("samples", "tumour_fraction", sample_id=sample),
    "origin": _origin,
    "copies": lambda r, sample, target: r.cell("digital_pcr_samples", "copies_per_ul", sample_id=sample, target=target),
    "cells": lambda r, sample: r.cell("samples", "cells_per_7_5_ml", sample_id=sample),
    "tissue_share": lambda r, sample, tissue: r.cell("tissue_fractions", "fraction", sample_id=sample, tissue=tissue),
    "raised_tissue": _raised_tissue,
    "never_cleared": _never_cleared,
    "relapses_foreseen": lambda r: r.cell("relapse_accuracy", "sensitivity", window="surveillance"),
    "lead_time": lambda r, patient: r.cell("lead_times", "lead_time", patient=patient),
    "relapse_rate": _relapse_rate,
    "hazard_ratio": _hazard_ratio,
    "trend_features": lambda r: r.audited("outcome_association", "features", "outcome_association"),
    "signature_markers": _signature_markers,
    "signature_auc": lambda r: str((r.summary.signature or {}).get("auc", CANNOT_TELL)),
    "twin_classes": _twin_classes,
    "class_accuracy": lambda r: str((r.summary.class_model or {}).get("top1", CANNOT_TELL)),
}
