"""Signals from the slopes on a continuous or ordered outcome, and from what else that outcome is tied to."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from lb_assets.assay.findings import MAX_FEATURES_NAMED, ResultSignal
from lb_assets.assay.registry import column_title
from lb_assets.assay.standard import CONFOUNDER, NO_TREND, OUTCOME_ASSOCIATION
from lb_assets.cohort.stats.effects import FEATURE_FDR, carriers
from lb_assets.study.design import Design
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.wording import counted, interval, listing, p_value

TIES_FILE = "tables/audit_outcome_ties.tsv"


def trend_signals(
    tables: Mapping[str, pl.DataFrame], design: Design, infos: Mapping[str, MatrixInfo]
) -> Iterator[ResultSignal]:
    if (summary := tables.get("outcome_effects")) is None:
        return
    for row in summary.filter("finding").rows(named=True):
        info, carrying = infos[row["matrix"]], carriers(tables["outcome_association"], row["matrix"])
        best = carrying.row(0, named=True)
        in_short = f"{info.title_of(best['feature_id'])}, which {'rises' if best['slope'] > 0 else 'falls'} with it"
        yield OUTCOME_ASSOCIATION.signal(
            f"{info.title}: {row['differing']:,} of {row['tested']:,} {info.noun} follow {design.outcome}. The "
            f"clearest is {in_short}: {slope_interval(best)} for each {step_name(design)} (95% CI); adjusted p = "
            f"{p_value(best['padj'])}.",
            subject=info.name,
            source="tables/outcome_association.tsv",
            features=carrying["feature_id"].head(MAX_FEATURES_NAMED).to_list(),
            columns=[design.outcome or ""],
            matrix=info.name,
            strength=abs(best["correlation"] or 1),
            details={"in_short": in_short, "extent": f"{row['differing']:,} of {row['tested']:,} {info.noun}"},
        )
    if not summary["finding"].any() and (tested := int(summary["tested"].sum())):
        text = f"Of {counted(tested, 'feature')}, none clearly follows {design.outcome}."
        if weak := int(summary["differing"].sum()):
            text += f" A false discovery rate of {FEATURE_FDR:.0%} lets {weak:,} pass, which is weak evidence."
        yield NO_TREND.signal(text, source="tables/outcome_effects.tsv")
    if "audit_outcome_ties" in tables:
        yield from _ties(tables["audit_outcome_ties"].filter("flagged"), design)


def slope_interval(row: dict[str, Any]) -> str:
    """A row's slope, with its interval if it has one."""
    if row["ci_low"] is None:
        return f"{row['slope']:+.3g}"
    return interval(row["slope"], row["ci_low"], row["ci_high"], "+.3g")


def step_name(design: Design) -> str:
    return "step" if design.outcome_scale.is_ordered else "unit"


def _ties(flagged: pl.DataFrame, design: Design) -> Iterator[ResultSignal]:
    for row in flagged.filter(pl.col("reported_with").is_null()).sort("p", maintain_order=True).rows(named=True):
        column, alike = row["column"], flagged.filter(reported_with=row["column"])["column"].to_list()
        text = (
            f"{design.outcome} is tied to {column_title(column)} (strength {row['strength']:.2f} of 1; p = "
            f"{p_value(row['p'])}), so a trend may be due to that."
        )
        if alike:
            text += f" It stands for {counted(len(alike), 'more column')}: {listing(map(column_title, alike), 4)}."
        yield CONFOUNDER.signal(
            text,
            subject=f"outcome:{column}",
            source=TIES_FILE,
            columns=[column, *alike],
            strength=row["strength"],
            details={"of_outcome": True},
        )
