"""The section on what the differences mean: gene sets, and the genes next to the regions that differ."""

from collections.abc import Iterator

import polars as pl

from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Heading, Paragraph, Table
from lb_assets.assay.headline import Conclusion, Doubt, Statement
from lb_assets.cohort.genes.set_tests import MIN_CARRIERS, MIN_SET_SIZE
from lb_assets.cohort.stats.effects import FEATURE_FDR, carriers
from lb_assets.stages.genes import GENES, Genes, Tested
from lb_assets.wording import counted, p_value
from lb_assets.workspace.outputs import load_record

_ROWS = 10


def genes_headline(results: Results) -> Iterator[Statement]:
    """Sets can differ where no single feature does, and a file that was not used must not go unseen."""
    if results.signals("gene_set_effect") and not results.signals("group_effect"):
        yield Conclusion("Gene sets do differ between the groups.")
    yield from map(Doubt, load_record(results.dataset, GENES.name, Genes).faults[:1])


def genes_section(results: Results) -> Iterator[Block]:
    record, tables = load_record(results.dataset, GENES.name, Genes), results.tables_of(GENES.name)
    if not (record.notes or record.faults or tables):
        return
    yield Heading("Genes and gene sets")
    yield Paragraph(" ".join([*record.faults, *record.notes]))
    if "nearest_genes" in tables and "group_contrast" in results.tables:
        for nearest in tables["nearest_genes"].partition_by("matrix"):
            yield from _nearest_blocks(results, nearest)
    if "region_genes" in tables:
        yield from _run_blocks(tables["region_genes"])
    for name, tested in record.tested.items():
        table = tables["gene_set_contrast"].filter(matrix=name).drop_nulls("p")
        yield from _set_blocks(table, tested, results.state.design.case_name)
    if results.signals("gene_set_effect") and results.is_confounded:
        yield Paragraph("What is tied to the groups can account for these sets, as it can for single features.")


def _nearest_blocks(results: Results, nearest: pl.DataFrame) -> Iterator[Block]:
    info = results.infos[nearest["matrix"][0]]
    differing = carriers(results.tables["group_contrast"], info.name).head(_ROWS)
    rows = [
        [
            info.title_of(row["feature_id"]),
            *_gene_cells(row),
            "higher" if row["difference"] > 0 else "lower",
            p_value(row["padj"]),
        ]
        for row in differing.join(nearest, on="feature_id", maintain_order="left").rows(named=True)
    ]
    if rows:
        yield Paragraph(
            f"{info.title}: the {info.noun} that differ most clearly, each with the gene whose start site is nearest. "
            "That need not be the gene that it regulates. tables/nearest_genes.tsv has all."
        )
        columns = ["Feature", "Nearest gene", "Distance, bp", f"In {results.state.design.case_name}", "Adjusted p"]
        yield Table(columns, rows, range(2, 5))


def _run_blocks(runs: pl.DataFrame) -> Iterator[Block]:
    yield Paragraph("The longest runs of neighbouring sites that differ. tables/region_genes.tsv has all.")
    rows = [
        [
            f"{row['chrom']}:{row['start']}-{row['end']}",
            *_gene_cells(row),
            f"{row['sites']:,}",
            f"{row['difference']:+.3f}",
        ]
        for row in runs.group_by("assay", maintain_order=True).head(_ROWS).rows(named=True)
    ]
    yield Table(["Run", "Nearest gene", "Distance, bp", "Sites", "Mean difference"], rows, range(2, 5))


def _gene_cells(row: dict) -> list[str]:
    return [row["nearest_gene"], f"{row['distance']:,}"] if row["nearest_gene"] else ["none", ""]


def _set_blocks(table: pl.DataFrame, tested: Tested, case: str) -> Iterator[Block]:
    sets, differing = counted(len(table), "gene set"), (table["padj"] < FEATURE_FDR).sum()
    if tested.events:
        needs = f"{tested.events} in {MIN_CARRIERS} people, with some {tested.events} in both groups"
        method = f"Each person's share of their {tested.events} that lie in the set is compared, weighted by number."
    else:
        needs = f"{MIN_SET_SIZE} tested genes, and as many outside"
        method = (
            "A set's mean z-score is compared with that of the other tested genes, allowing for genes that move "
            "together (after Wu and Smyth 2012). Its mean difference is on the matrix's tested scale."
        )
    if table.is_empty():
        yield Paragraph(f"{tested.title}: no gene set was tested. A set needs {needs}.")
        return
    yield Paragraph(
        f"{tested.title}: {differing:,} of {sets} stand out at a false discovery rate of {FEATURE_FDR:.0%}. {method} "
        f"A set needs {needs}."
    )
    rows = [
        [
            row["gene_set"],
            row["leading_genes"] or "",
            f"{row['genes_tested']:,}",
            f"{row['mean_difference']:+z.2f}",
            "higher" if row["t"] > 0 else "lower",
            p_value(row["padj"]),
        ]
        for row in table.head(_ROWS).rows(named=True)
    ]
    change = "Difference in share" if tested.events else "Mean difference"
    yield Table(
        ["Gene set", "Leading genes", "Genes", change, f"Against the rest, in {case}", "Adjusted p"], rows, range(2, 6)
    )
