"""The joint report of several datasets: what each found, and how far their effects agree."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from lb_agent.autopilot.pooling import load_effects
from lb_agent.report.pooled import pooled_sections
from lb_agent.report.render import render
from lb_agent.report.summary import Summary
from lb_assets.assay.blocks import Block, Bullets, Heading, Paragraph, Picture, Table
from lb_assets.cohort.outcomes.concordance import MIN_SHARED, Pairing, concordance, draw_concordance, pairings
from lb_assets.cohort.plots import figure_style
from lb_assets.cohort.studies.joint import LEFT_OUT, TABLES, pool_studies
from lb_assets.formats.files import write_text
from lb_assets.formats.tables.table import write_tsv
from lb_assets.stored import Stored
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import SUMMARY_FILE, save_drawing
from lb_assets.workspace.registry import dataset_at
from lb_assets.workspace.sources import DatasetSource, source_inventory_row, write_joint_source_inventory

_CONCORDANCE_FILE = "tables/concordance.tsv"
_FIGURE_FILES = [
    f"figures/{name}.{kind}" for name in ("concordance", "pooled_effects") for kind in ("png", "svg", "tsv")
]
_PAIRS_LISTED = 30


class JointSummary(Stored):
    """`sources` are the rows of the inventory; `concordance` and `left_out` are those of their tables.

    `pooled` has the counts of features for each set of matrices that were pooled.
    """

    headline: str
    sources: list[dict[str, Any]]
    concordance: list[dict[str, Any]]
    pooled: list[dict[str, Any]] = []
    left_out: list[dict[str, Any]] = []


def write_joint_report(
    title: str, sources: list[DatasetSource], summaries: dict[str, Summary], out: Path
) -> JointSummary:
    """`summaries` has the sources that were analysed, by ID."""
    for name in (SUMMARY_FILE, _CONCORDANCE_FILE, *_FIGURE_FILES, *(f"tables/{table}.tsv" for table in TABLES)):
        (out / name).unlink(missing_ok=True)
    write_joint_source_inventory(sources, out)
    analysed = (load_effects(s.source_id, dataset_at(s.out)) for s in sources if s.source_id in summaries)
    pairs = list(pairings([*filter(None, analysed)]))
    rows = [concordance(pairing) for pairing in pairs]
    with figure_style(), threadpool_limits(1):
        pooled = pool_studies(pairs)
        drawings = [*([draw_concordance(pairs)] if pairs else []), *filter(None, [pooled.drawing])]
        figures = [save_drawing(out, drawing, "joint") for drawing in drawings]
    pictures = [Picture(out / "figures" / f"{own.name}.png", own.title, own.caption) for own in figures]
    for name, table in pooled.tables.items():
        write_tsv(out / "tables" / f"{name}.tsv", table)
    summary = JointSummary(
        headline=" ".join([_headline(len(sources), len(summaries), rows), *pooled.sentences]),
        sources=[source_inventory_row(source) for source in sources],
        concordance=rows,
        pooled=pooled.sets,
        left_out=pooled.tables[LEFT_OUT].rows(named=True) if pooled.sets else [],
    )
    blocks: list[Block] = [
        Paragraph("Plasmagraph joint report · For research use, not diagnosis", "small"),
        Paragraph(summary.headline, "headline"),
        *_datasets_section(sources, summaries),
    ]
    if pairs:
        write_tsv(out / _CONCORDANCE_FILE, pl.DataFrame(rows, infer_schema_length=None))
        blocks += [*_concordance_section(pairs, rows), pictures[0], *pooled_sections(pooled, pictures[1:])]
    render(title, blocks, out)
    write_text(out / SUMMARY_FILE, summary.model_dump_json(indent=2))
    return summary


def _headline(found: int, analysed: int, rows: list[dict[str, Any]]) -> str:
    opening = f"{analysed} of {counted(found, 'dataset')} analysed."
    if not rows:
        return f"{opening} Concordance was not assessed: no two compare groups on {MIN_SHARED} of the same features."
    row = max(rows, key=lambda row: (not row["shared_samples"], row["shared_features"]))
    shared = row["shared_samples"]
    caveat = f" They share the people of {counted(shared, 'sample')}, so this is not replication." if shared else ""
    correlation = "" if row["pearson"] is None else f"their effects correlate at r = {row['pearson']:z.2f}, and "
    return (
        f"{opening} {row['source_a']} and {row['source_b']} share {row['shared_features']:,} features: "
        f"{correlation}{row['replicated']:,} differ in the same direction in both.{caveat}"
    )


def _datasets_section(sources: list[DatasetSource], summaries: dict[str, Summary]) -> Iterator[Block]:
    yield Heading("Datasets")
    yield Paragraph("Each was analysed on its own, and has its full report in sources/NAME.")
    rows = [
        [
            source.source_id,
            f"{len(source.state.usable):,}",
            summary.headline if (summary := summaries.get(source.source_id)) else f"Not analysed. {source.problem}",
        ]
        for source in sources
    ]
    yield Table(["Dataset", "Samples", "Result"], rows, range(1, 2))


def _concordance_section(pairs: list[Pairing], rows: list[dict[str, Any]]) -> Iterator[Block]:
    yield Heading("Concordance of the effects")
    cells = [
        [
            *(f"{row[f'source_{side}']}: {row[f'matrix_{side}']}" for side in "ab"),
            f"{row['shared_features']:,}",
            _shown(row["pearson"], "z.2f"),
            f"{row['significant_a']:,} and {row['significant_b']:,}",
            f"{row['replicated']:,}",
            _shown(row["same_direction"], ".0%"),
        ]
        for row in rows[:_PAIRS_LISTED]
    ]
    columns = ["First", "Second", "Shared features", "Pearson", "Significant", "Replicated", "Same direction"]
    yield Table(columns, cells, range(2, 7))
    yield Paragraph(
        "Replicated features are significant in both datasets, with one sign. Same direction is the share with one "
        f"sign among those significant in either. {_CONCORDANCE_FILE} has every pair.",
        "small",
    )
    if cautions := list(dict.fromkeys(line for pairing in pairs[:_PAIRS_LISTED] for line in _cautions(pairing))):
        yield Bullets(cautions)


def _cautions(pairing: Pairing) -> Iterator[str]:
    a, b = pairing.a, pairing.b
    comparisons = [f"{side.design.case_name} against {side.design.control_name}" for side in (a, b)]
    if comparisons[0].casefold() != comparisons[1].casefold():
        turned = " The second's signs were turned to match." if pairing.turned else ""
        yield f"{a.source} compares {comparisons[0]}, and {b.source} {comparisons[1]}.{turned}"
    if pairing.shared:
        yield f"{b.source} has samples of people in {a.source}: {listing(pairing.shared, 4)}."
    elif shared := sorted(a.samples & b.samples):
        yield (
            f"{a.source} and {b.source} share the sample IDs {listing(shared, 4)}, but their values are no more "
            "alike than strangers'. If those are the same people all the same, agreement is not replication."
        )


def _shown(number: float | None, style: str) -> str:
    return "not assessed" if number is None else format(number, style)
