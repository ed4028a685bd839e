"""Signals from the outcomes stage."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lb_agent.autopilot.signals import MAX_FEATURES_NAMED, ResultSignal
from lb_assets.cohort.design import Design
from lb_assets.cohort.matrix_info import MatrixInfo
from lb_assets.wording import listing, p_value
from lb_assets.workspace.outputs import load_record, load_tables
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import stage_folder
from lb_assets.workspace.stages.matrices import CohortIndex

if TYPE_CHECKING:
    import polars as pl

Infos = Mapping[str, MatrixInfo]


def outcome_signals(dataset: Dataset) -> list[ResultSignal]:
    index, signals = load_record(dataset, "matrices", CohortIndex), list[ResultSignal]()
    tables = load_tables(stage_folder(dataset, "outcomes"))
    # Where two groups are compared, that comparison is the finding.
    if "class_effects" in tables and not index.design.compares:
        signals += _class_effects(tables["class_effects"], tables["class_contrast"], index.design, index.infos)
    if "survival" in tables:
        signals += _group_survival(tables, "survival", index.design, index.design.label)
        signals += _feature_survival(tables["survival"], index.design, index.infos)
    if "clearance_survival" in tables:
        signals += _group_survival(tables, "clearance_survival", index.design, None)
    return signals


def hazard_ratio(row: dict[str, Any]) -> str:
    if row["hazard_ratio"] is None:
        return "not estimable"
    return f"{row['hazard_ratio']:.2f} ({row['ci_low']:.2f} to {row['ci_high']:.2f})"


def class_means(row: dict[str, Any]) -> dict[str, float]:
    means = {name: mean for name, mean in row.items() if name.startswith("mean_") and mean is not None}
    return {name.removeprefix("mean_"): mean for name, mean in means.items()}


def _class_effects(
    effects: "pl.DataFrame", contrast: "pl.DataFrame", design: Design, infos: Infos
) -> Iterator[ResultSignal]:
    from lb_assets.cohort.effects import carriers

    for row in effects.filter("finding").rows(named=True):
        info, carrying = infos[row["matrix"]], carriers(contrast, row["matrix"])
        means = class_means(best := carrying.row(0, named=True))
        lowest, *_, highest = sorted(means, key=means.__getitem__)
        in_short = f"{info.title_of(best['feature_id'])}, highest in {highest} and lowest in {lowest}"
        yield ResultSignal(
            kind="class_effect",
            key=f"class_effect:{info.name}",
            text=f"{info.title}: the classes of {design.label} differ in {row['differing']:,} of {row['tested']:,} "
            f"{info.noun}. The clearest is {in_short} (adjusted p = {p_value(best['padj'])}).",
            source="tables/class_contrast.tsv",
            features=carrying["feature_id"].head(MAX_FEATURES_NAMED).to_list(),
            columns=[design.label or ""],
            matrix=info.name,
            strength=best["variance_explained"],
            details={"in_short": in_short},
        )


def _group_survival(
    tables: Mapping[str, "pl.DataFrame"], name: str, design: Design, label: str | None
) -> Iterator[ResultSignal]:
    """The groups of the `label`, or else of clearance."""
    subject = label or "residual disease"
    if rows := tables[name].filter("finding").drop_nulls("group").rows(named=True):
        reference, *others = rows
        ratios = listing(f"{row['group']} {hazard_ratio(row)}" for row in others)
        yield ResultSignal(
            kind="survival_association",
            key=f"survival_association:{'label' if label else 'clearance'}",
            text=f"{design.duration} differs by {subject}{_since(reference)}. Hazard ratio (95% CI) against "
            f"{reference['group']}: {ratios}; adjusted p = {p_value(reference['padj'])}.",
            source=f"tables/{name}.tsv",
            columns=[design.duration or "", label or "residual_call"],
            strength=max(map(_strength, others)),
            details={"in_short": subject},
        )


def _feature_survival(table: "pl.DataFrame", design: Design, infos: Infos) -> Iterator[ResultSignal]:
    found = table.filter("finding").drop_nulls("feature_id").sort("p", maintain_order=True)
    for rows in found.partition_by("matrix", "landmark"):
        info = infos[(best := rows.row(0, named=True))["matrix"]]
        name, others = info.title_of(best["feature_id"]), list(map(info.title_of, rows["feature_id"][1:]))
        yield ResultSignal(
            kind="survival_association",
            key=f"survival_association:{info.name}:{'landmark' if best['landmark'] else 'baseline'}",
            text=f"{info.title}: higher {name} goes with {'shorter' if best['hazard_ratio'] > 1 else 'longer'} "
            f"{design.duration}{_since(best)}. Hazard ratio (95% CI) for one SD: {hazard_ratio(best)}; "
            f"adjusted p = {p_value(best['padj'])}." + (f" Also associated: {listing(others)}." if others else ""),
            source="tables/survival.tsv",
            features=rows["feature_id"].to_list(),
            columns=[design.duration or ""],
            matrix=info.name,
            strength=_strength(best),
            details={"in_short": name},
        )


def _since(row: dict[str, Any]) -> str:
    return f", from the landmark at {round(row['landmark'], 2):g}" if row["landmark"] else ""


def _strength(row: dict[str, Any]) -> float:
    return min(abs(math.log(row["hazard_ratio"])) / 2, 1) if row["hazard_ratio"] else 1
