"""Tumour cells in the report: a sentence for the headline, a summary of each file and group, and each draw."""

from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Paragraph, Table, long_table
from lb_assets.assay.headline import Conclusion, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assays.tumour_cells.counts import shown_count
from lb_assets.wording import counted, listing, p_value

_COUNT = "cells_per_7_5_ml"
_FOUND = pl.coalesce(_COUNT, "cells")


def headline(results: AssayResults) -> Iterator[Statement]:
    if (draws := _draws(results)) is None or not len(first := draws.filter("is_first_draw").filter(_FOUND >= 0)):
        return
    text = f"Tumour cells are found in {len(first.filter(_FOUND > 0)):,} of {counted(len(first), 'sample')}."
    if len(called := first.drop_nulls("cut_off")):
        above = (called["cut_off_call"] == "at_or_above").sum()
        cut_offs = " or ".join(map(str, called["cut_off"].unique().sort()))
        text += f" {above:,} of {len(called):,} reach the prognostic cut-off of {cut_offs} per 7.5 mL."
    yield Conclusion(text, ("tumour_cell_counts",))


def report_blocks(results: AssayResults) -> Iterator[Block]:
    if (draws := _draws(results)) is None:
        return
    first = draws.filter("is_first_draw").join(
        results.samples["sample_id", "label"], "sample_id", maintain_order="left"
    )
    first = first.with_columns(pl.col("label").fill_null("no label" if results.design.label else ""))
    groups = first.sort("file", "label").partition_by("file", "label")
    columns = [
        "File",
        "Group",
        "Unit",
        "Samples",
        "Failed",
        "With no cell",
        "Median (middle half)",
        "Highest",
        "At the cut-off",
    ]
    yield Table(columns, [_summary(own) for own in groups[:40]], range(3, len(columns)))
    if "group_contrast" in results.tables:
        for row in results.tables["group_contrast"].filter(matrix="tumour_cell_counts").drop_nulls("p_rank").to_dicts():
            test = "Wilcoxon's signed-rank test" if results.paired else "the Mann-Whitney test"
            design = results.design
            yield Paragraph(
                f"{design.case_name} against {design.control_name} by {test}: p = {p_value(row['p_rank'])}."
            )
    if len(close := first.filter("interval_spans_cut_off")):
        yield Paragraph(
            f"The interval spans the cut-off in {counted(len(close), 'sample')}, so another tube could fall on the "
            f"other side: {listing(close['sample_id'])}."
        )
    columns = ["Sample", "Draw", "Cells", "Blood, mL", "Per 7.5 mL (95% interval)", "Against the cut-off"]
    for own, title in ((first, "Counts of each sample"), (draws.filter(~pl.col("is_first_draw")), "Later draws")):
        yield from long_table(
            columns, [_draw(row) for row in own.rows(named=True)], 2, title, "tables/tumour_cells.tsv"
        )


def _draws(results: AssayResults) -> pl.DataFrame | None:
    return results.tables.get("tumour_cells")


def _summary(draws: pl.DataFrame) -> list[str]:
    column, unit = shown_count(draws)
    counts, calls = draws[column].drop_nulls(), draws["cut_off_call"].drop_nulls()
    low, median, high, most = (_count(counts.quantile(share, "linear")) for share in (0.25, 0.5, 0.75, 1))
    return [
        draws["file"][0],
        draws["label"][0] or "all",
        unit,
        *(f"{count:,}" for count in (len(draws), draws["failure"].count(), len(draws.filter(_FOUND == 0)))),
        f"{median} ({low} to {high})" if len(counts) else median,
        most,
        f"{(calls == 'at_or_above').sum():,} of {len(calls):,}" if len(calls) else "not assessed",
    ]


def _draw(row: dict) -> list[str]:
    if row["failure"]:
        return [row["sample_id"], row["draw"], "failed", "", "not assessed", ""]
    interval = "" if row["ci_low"] is None else f" ({_count(row['ci_low'])} to {_count(row['ci_high'])})"
    volume = (
        ""
        if row["volume_ml"] is None
        else f"{row['volume_ml']:.3g}" + ", assumed" * (row["volume_source"] == "assumed")
    )
    call = (row["cut_off_call"] or "").replace("_", " ")
    return [row["sample_id"], row["draw"], _count(row["cells"]), volume, _count(row[_COUNT]) + interval, call]


def _count(value: float | None) -> str:
    return "not assessed" if value is None else f"{value:,.{int(value < 100)}f}".removesuffix(".0")
