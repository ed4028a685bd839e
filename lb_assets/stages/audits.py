"""The stage that audits the cohort."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from pydantic import BaseModel

from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.stages.matrices import MATRICES, load_assay_results, load_cohort
from lb_assets.wording import in_sentence
from lb_assets.workspace.outputs import load_tables, save_record, save_table
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import Check, CheckOutcome, Outcome, Stage, StageRun, stage_folder

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.data import Cohort

_OF_OUTCOME = "audit_outcome_ties"
# By the name of its table: the title, and the code in `lb_assets.cohort`, which is imported when it runs.
_COHORT_AUDITS = {
    "audit_depth": ("Low depth", "audits.outliers:audit_depth"),
    "audit_outliers": ("Outliers", "audits.outliers:audit_outliers"),
    "audit_identity": ("Duplicate or swapped samples", "audits.identity:audit_identity"),
    "audit_sex": ("Sex mismatch", "audits.identity:audit_sex"),
    "audit_ties": ("Confounders and label leaks", "audits.ties:audit_ties"),
    _OF_OUTCOME: ("Confounders of the outcome", "trends.ties:audit_outcome_ties"),
}
_TITLES = {name: title for name, (title, _) in _COHORT_AUDITS.items()} | {
    own.table: own.title for spec in FEATURE_BOOK.values() for own in spec.audits
}
_SUBJECTS = ("sample_id", "sample_a", "sample_b", "column")


class AuditSummary(BaseModel):
    """`flagged` is None, and `not_assessed` says why, for an audit that could not be made."""

    table: str
    title: str
    flagged: int | None = None
    not_assessed: str = ""


class Audits(BaseModel):
    audits: list[AuditSummary]


def run_audits(cohort: "Cohort", assays: Collection[str]) -> Iterator[tuple[str, str, "pl.DataFrame | str"]]:
    """Each audit's name and title, with its table or why it was not made. `assays` are those that gave measures."""
    for name, (title, audit) in _COHORT_AUDITS.items():
        if name != _OF_OUTCOME or cohort.design.outcome:
            yield name, title, resolve_name(f"lb_assets.cohort.{audit}")(cohort)
    for spec in FEATURE_BOOK.values():
        absent = f"it needs the results of {in_sentence(spec.title)}"
        for own in spec.audits:
            yield own.table, own.title, own.run.load()(cohort) if spec.name in assays else absent


def with_suspected_twins(cohort: "Cohort", dataset: Dataset) -> "Cohort":
    """The cohort for cross-validation, in which a duplicate under another ID stays in its twin's fold."""
    if (identity := load_tables(stage_folder(dataset, "audits")).get("audit_identity")) is None:
        return cohort
    pairs = identity.filter("flagged").select("sample_a", "sample_b").drop_nulls().rows()
    return replace(cohort, study=cohort.study.with_same_people(pairs))


def _audit(run: StageRun) -> Outcome:
    assays, summaries = [name for name, result in load_assay_results(run.dataset).items() if result.measures], []
    checks = {}
    for name, title, table in run_audits(load_cohort(run.dataset), assays):
        if isinstance(table, str):
            summaries.append(AuditSummary(table=name, title=title, not_assessed=table))
        else:
            save_table(run.folder, name, table)
            checks[name] = _check(name, table)
            summaries.append(AuditSummary(table=name, title=title, flagged=int(table["flagged"].sum())))
    save_record(run.folder, Audits(audits=summaries))
    return Outcome(facts={"audits": [summary.model_dump() for summary in summaries]}, checks=checks)


def _check(name: str, table: "pl.DataFrame") -> CheckOutcome:
    """Its details are the flagged samples, pairs of samples or columns."""
    subjects = [column for column in _SUBJECTS if column in table.columns]
    rows = table.filter("flagged").rows(named=True) if len(table) else []
    named = (" and ".join(str(row[column]) for column in subjects if row[column]) for row in rows)
    return CheckOutcome(passed=not rows, details=list(dict.fromkeys(named)), facts={"table": f"tables/{name}.tsv"})


AUDITS_STAGE = Stage(
    "audits",
    "Outliers, low depth, duplicates, swaps, sex mismatches, confounders, label leaks, and the assays' own audits.",
    _audit,
    upstream=(MATRICES,),
    checks=tuple(Check(name, f"{title}. It passes if this audit flags nothing.") for name, title in _TITLES.items()),
)
