"""What methylation finds and reports: the CpGs, and the runs of them, that differ most in level."""

from collections.abc import Iterator, Mapping

import polars as pl

from lb_assets.assay.blocks import Block, Paragraph, Table
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Conclusion, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assay.standard import GROUP_EFFECT
from lb_assets.assays.methylation import dosage
from lb_assets.assays.methylation.contract import CPG_EFFECT
from lb_assets.cohort.stats.effects import FEATURE_FDR
from lb_assets.wording import counted, p_value

SITE_ALPHA = 0.005  # on top of the comparison of matrices, so stricter than that
MAX_SITES_NAMED = 100
_ROWS = 10


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    tables, design = results.tables, results.design
    yield from dosage.find_signals(results)
    if "differential_summary" not in tables:
        return
    for row in tables["differential_summary"].filter(pl.col("least_padj") < SITE_ALPHA).rows(named=True):
        sites = tables["differential_sites"].filter(mark=row["mark"], placed_by=row["placed_by"]).head(row["differing"])
        pattern = "{}:{}" if row["placed_by"] == "position" else "{}:CpG{}"
        names = sites.head(MAX_SITES_NAMED).select(pl.format(pattern, "chrom", "start")).to_series().to_list()
        best = sites.row(0, named=True)
        runs = f" They include {counted(row['regions'], 'run')} of neighbours." if row["regions"] else ""
        yield CPG_EFFECT.signal(
            (
                f"In {row['mark']}, {design.case_name} and {design.control_name} differ at {row['differing']:,} of "
                f"{row['tested']:,} CpGs.{runs} The clearest is {names[0]} ({best['mean_case']:.0%} against "
                f"{best['mean_control']:.0%}; adjusted p = {p_value(best['padj'])})."
            ),
            subject=f"{row['mark']}:{row['placed_by']}",
            source="tables/differential_sites.tsv",
            features=names,
            columns=[results.design.label or ""],
        )


def headline(results: AssayResults) -> list[Statement]:
    """Single CpGs can differ where no region does."""
    found = results.signals_of(CPG_EFFECT) and not results.signals_of(GROUP_EFFECT)
    text = "Single CpGs do differ in methylation between the groups."
    return [Conclusion(text, ("differential_cpgs",), parts_groups=True)] if found else []


def report_blocks(results: AssayResults) -> Iterator[Block]:
    tables, design = results.tables, results.design
    if "differential_summary" not in tables:
        return
    for row in tables["differential_summary"].rows(named=True):
        yield Paragraph(
            f"Of {counted(row['tested'], 'CpG')} tested for {row['mark']}, {row['differing']:,} differ at a false "
            f"discovery rate of {FEATURE_FDR:.0%}."
        )
    place = pl.when(pl.col("placed_by") == "position").then(pl.lit("")).otherwise(pl.lit("CpG"))
    runs = (
        tables["differential_regions"]
        .head(_ROWS)
        .with_columns(name=pl.format("{}:{}{}-{}", "chrom", place, "start", "end"))
    )
    rows = [
        [row["name"], row["mark"], f"{row['sites']:,}", f"{row['mean_case']:.1%}", f"{row['mean_control']:.1%}"]
        for row in runs.rows(named=True)
    ]
    if rows:
        yield Table(["Run of differing CpGs", "Mark", "CpGs", design.case_name, design.control_name], rows, range(2, 5))


def differing_regions(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame | None:
    return tables["differential_regions"].filter(placed_by="position") if "differential_regions" in tables else None
