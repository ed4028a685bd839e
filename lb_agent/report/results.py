"""Everything that a report is made from."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import polars as pl

from lb_agent.autopilot.concepts import Concept
from lb_agent.autopilot.stages import Agenda, Evaluation
from lb_assets.assay.blocks import Picture
from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.records import AssayResults
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.cohort.data import Cohort
from lb_assets.stages.assays import AssayResult
from lb_assets.stages.audits import Audits, AuditSummary
from lb_assets.stages.contrasts import Comparison
from lb_assets.stages.figures import Figures
from lb_assets.stages.follow_up import assay_views
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import CohortIndex, load_assay_results, load_cohort
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.survey.state import DataState
from lb_assets.workspace.outputs import FigureInfo, load_record, load_tables
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import stage_folder


@dataclass(frozen=True)
class Results:
    dataset: Dataset
    state: DataState
    assays: dict[str, AssayResult]
    infos: dict[str, MatrixInfo]
    tables: dict[str, pl.DataFrame]
    comparison: Comparison
    audits: list[AuditSummary]
    figures: list[FigureInfo]
    evaluation: Evaluation
    agenda: Agenda

    @property
    def specs(self) -> list[FeatureSpec]:
        return [FEATURE_BOOK[name] for name, result in self.assays.items() if result.measures]

    @cached_property
    def views(self) -> dict[str, AssayResults]:
        """What each assay's own code is given to report on."""
        samples = self.cohort.sample_ids
        people = dict(zip(samples, self.cohort.patients(samples), strict=True))
        views = assay_views(self.dataset).items()
        return {name: replace(own, signals=self.evaluation.signals, people=people) for name, own in views}

    @cached_property
    def cohort(self) -> Cohort:
        return load_cohort(self.dataset)

    @property
    def rows_without_data(self) -> list[str]:
        return self.state.sheet.rows_without_data if self.state.sheet else []

    @property
    def inseparable(self) -> list[str]:
        """The confounders that the groups cannot be told from, by the audit or by a follow-up."""
        by_audit = [column for signal in self.signals("confounder") for column in signal.details.get("inseparable", [])]
        by_follow_up = [concept.parameters["column"] for concept in self.concepts("stratified_effect", "inseparable")]
        return list(dict.fromkeys([*by_audit, *by_follow_up]))

    @property
    def has_unshared_families(self) -> bool:
        """Whether the IDs have families that each hold one group, so that none can be held fixed."""
        return any(signal.details.get("unshared") for signal in self.signals("confounder"))

    @property
    def is_confounded(self) -> bool:
        """Whether something else may account for the difference, so that no test which it passes clears it."""
        doubts = ("inseparable", "does_not_hold")
        return bool(
            self.inseparable
            or self.has_unshared_families
            or self.concepts("stratified_effect", *doubts)
            or self.concepts("technical_check", *doubts)
        )

    def samples(self, status: str) -> pl.DataFrame:
        return self.tables["samples"].filter(pl.col("status") == status)

    def tables_of(self, stage: str) -> dict[str, pl.DataFrame]:
        return dict(self._read_tables(stage_folder(self.dataset, stage)))

    def rows_of(self, stage: str, prefix: str = "") -> dict[str, list[dict[str, Any]]]:
        """Of the stage's tables whose names start with `prefix`. A table that was not written has no rows."""
        tables = self.tables_of(stage).items()
        return defaultdict(list, {name: table.rows(named=True) for name, table in tables if name.startswith(prefix)})

    @cached_property
    def _read_tables(self) -> Callable[[Path], dict[str, pl.DataFrame]]:
        """Many sections ask for one stage's tables."""
        return cache(load_tables)

    def picture(self, stage: str, figure: FigureInfo) -> Picture:
        return Picture(
            stage_folder(self.dataset, stage) / "figures" / f"{figure.name}.png", figure.title, figure.caption
        )

    def signals(self, *kinds: str) -> list[ResultSignal]:
        return [signal for signal in self.evaluation.signals if signal.kind in kinds]

    def concepts(self, kind: str, *verdicts: str) -> list[Concept]:
        """Those that bear on the findings."""
        raised = [concept for concept in self.agenda.concepts if not concept.was_only_asked_for]
        return [c for c in raised if c.kind == kind and c.result and c.result.verdict in verdicts]


def load_results(dataset: Dataset) -> Results:
    return Results(
        dataset=dataset,
        state=load_state(dataset),
        assays=load_assay_results(dataset),
        infos=load_record(dataset, "matrices", CohortIndex).infos,
        tables=load_tables(stage_folder(dataset, "matrices")) | load_tables(stage_folder(dataset, "contrasts")),
        comparison=load_record(dataset, "contrasts", Comparison),
        audits=load_record(dataset, "audits", Audits).audits,
        figures=load_record(dataset, "figures", Figures).figures,
        evaluation=load_record(dataset, "evaluation", Evaluation),
        agenda=load_record(dataset, "agenda", Agenda),
    )
