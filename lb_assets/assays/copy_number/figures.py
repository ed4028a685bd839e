"""The figures of copy number."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from lb_assets.assays.copy_number.cohort import describe_call, matrix_bins, ranked_calls
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.plots import Drawing, add_legend, mark_chromosomes, new_figure, short
from lb_assets.formats.genome import analysed_contigs
from lb_assets.wording import listing

_COLOURS = {"none": "0.6", "loss": PALETTE[0], "gain": PALETTE[1]}
_MAX_ROWS, _MAX_HEATMAP_NAMES, _HEATMAP_COLUMNS = 200, 40, 1000

MAX_GENOMES = 3
_MAX_NAMED = 60
_ESTIMATE = "tumour_fraction_estimate"
_COLUMNS = ("sample_id", "tumour_call", "tumour_fraction", _ESTIMATE, "tumour_fraction_low", "tumour_fraction_high")
_MARKS = {
    "detected": " Dots: detected.",
    "uncertain": " Rings: uncertain.",
    "not_detected": " Triangles: not detected; the pale line is what cannot be ruled out.",
}


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    assessed = ranked_calls(cohort.samples)
    if len(assessed) > 1:
        yield _fractions(cohort, assessed)
    if heatmap := _draw_heatmap(cohort, assessed["sample_id"].to_list()):
        yield heatmap
    shown = assessed.filter((pl.col("tumour_call") != "not_detected") | (pl.row_index() == 0)).head(MAX_GENOMES)
    for number, row in enumerate(shown.rows(named=True), 1):
        yield _draw_genome(cohort, row, "copy_number_genome" + (f"_{number}" if number > 1 else ""))


def _fractions(cohort: Cohort, assessed: pl.DataFrame) -> Drawing:
    groups = pl.Series("group", cohort.groups(assessed["sample_id"].to_list()))
    table = assessed.select(*_COLUMNS, groups).with_row_index("x")
    figure, (axes,) = new_figure()
    colours = {group: colour for group, colour in cohort.colours().items() if group in groups}
    handles = {short(g): _draw_calls(axes, table.filter(group=g), colour) for g, colour in colours.items()}
    add_legend(axes, handles)
    named = table if len(table) <= _MAX_NAMED else table.clear()
    axes.set_xticks(named["x"], [short(name, 16) for name in named["sample_id"]], rotation=90, fontsize=7)
    is_drawn = pl.col(_ESTIMATE).is_not_null() | (pl.col("tumour_call") == "not_detected")
    calls = table.filter(is_drawn)["tumour_call"]
    caption = "Each sample, with its 95% interval." + "".join(key for call, key in _MARKS.items() if call in calls)
    if len(blank := table.filter(~is_drawn)):
        caption += f" No point for {listing(blank['sample_id'], 4)}: uncertain, without a fraction."
    return Drawing("tumour_fractions", "Tumour fraction", caption, figure, table.drop("x"))


def _draw_calls(axes: Axes, table: pl.DataFrame, colour: str) -> object:
    x, calls = table["x"].to_numpy(), table["tumour_call"].to_numpy()
    fractions, lows, highs = (table[name].to_numpy() for name in _COLUMNS[3:])
    absent = calls == "not_detected"
    axes.vlines(x, lows, highs, color=colour, linewidth=1, alpha=np.where(absent, 0.25, 0.8))
    axes.scatter(x[absent], np.zeros(absent.sum()), 28, colour, marker="v", linewidths=0, zorder=3, clip_on=False)
    unsure, found = calls == "uncertain", calls == "detected"
    axes.scatter(x[unsure], fractions[unsure], 20, "white", edgecolors=colour, zorder=3, clip_on=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel("Tumour fraction")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.05 * np.nan_to_num(highs).max()))
    return axes.scatter(x[found], fractions[found], 20, colour, zorder=3)


def _draw_genome(cohort: Cohort, measures: dict[str, Any], name: str) -> Drawing:
    sample = measures["sample_id"]
    segments = cohort.tables["copy_number_segments"].filter(sample_id=sample)
    levels = segments.select("chrom", "start", "segment", "call", segment_log2="log2")
    bins = matrix_bins(cohort.matrices["copy_ratios"], sample, levels)
    figure, (axes,) = new_figure(height=2.6)
    top = float(np.clip(1.3 * np.quantile(np.abs(bins["log2"]), 0.998), 0.2, 3))
    for call, colour in _COLOURS.items():
        own = bins.with_row_index().filter(call=call)
        axes.scatter(
            own["index"], own["log2"].clip(-top, top), 3 if len(bins) > 500 else 12, colour, linewidths=0, clip_on=False
        )
    by_segment = bins.with_row_index().group_by("segment", maintain_order=True)
    spans = by_segment.agg(pl.first("segment_log2", "index"), last=pl.last("index"))
    axes.hlines(spans["segment_log2"], spans["index"] - 0.5, spans["last"] + 0.5, color="0.1", linewidth=1.1)
    mark_chromosomes(axes, bins["chrom"].to_numpy())
    axes.set(ylabel="log2 copy ratio", ylim=(-top, top))
    caption = (
        f"{describe_call(measures).capitalize()}. A point for each bin, drawn at the edge if it lies beyond, and a "
        "line for each segment. Gains are red and losses blue. X is shown against its own median."
    )
    return Drawing(name, f"Copy number of {sample}", caption, figure, bins.with_columns(sample_id=pl.lit(sample)))


def _draw_heatmap(cohort: Cohort, order: list[str]) -> Drawing | None:
    """Segment levels, ours and imported ones, at evenly spaced positions. None for one sample that has bins."""
    tables = [cohort.tables[name] for name in ("copy_number_segments", "imported_segments") if name in cohort.tables]
    if not tables:
        return None
    segments = pl.concat(table.select("sample_id", "chrom", "start", "end", "log2") for table in tables[:1])
    for table in tables[1:]:
        segments = pl.concat([segments, table.filter(~pl.col("sample_id").is_in(order)).select(segments.columns)])
    samples = list(dict.fromkeys([*order, *segments["sample_id"]]))
    ends = dict(segments.group_by("chrom").agg(pl.max("end")).rows())
    if samples == order[:1] or not (contigs := analysed_contigs(ends)):
        return None
    step = sum(ends[chrom] for chrom in contigs) // _HEATMAP_COLUMNS + 1
    places = [(chrom, at) for chrom in contigs for at in range(step // 2, ends[chrom], step)]
    shown = pl.DataFrame({"sample_id": samples[:_MAX_ROWS]})
    cells = shown.join(pl.DataFrame(places, ["chrom", "at"], orient="row"), how="cross", maintain_order="left_right")
    cells = cells.join_asof(
        segments.sort("start"), left_on="at", right_on="start", by=["sample_id", "chrom"], check_sortedness=False
    )
    values = cells.select(pl.when(pl.col("at") < pl.col("end")).then("log2")).to_numpy().reshape(len(shown), -1)
    top = float(np.clip(np.quantile(np.abs(np.nan_to_num(values)), 0.99), 0.1, 1))
    figure, (axes,) = new_figure(height=1.2 + 0.13 * min(len(shown), _MAX_HEATMAP_NAMES))
    image = axes.imshow(values, aspect="auto", cmap="RdBu_r", vmin=-top, vmax=top, interpolation="nearest")
    figure.colorbar(image, label="log2 copy ratio", pad=0.01, aspect=30)
    mark_chromosomes(axes, np.array([chrom for chrom, _ in places]), shaded=False)
    named = samples if len(shown) <= _MAX_HEATMAP_NAMES else []
    axes.set_yticks(range(len(named)), [short(name, 16) for name in named], fontsize=7)
    axes.set_facecolor("0.85")
    some = f" The first {_MAX_ROWS} samples are shown." if len(samples) > _MAX_ROWS else ""
    ranking = ", the highest tumour fraction first" if order else ""
    caption = f"Each sample's segments{ranking}. Grey is not measured.{some}"
    table = segments.join(shown, on="sample_id", maintain_order="left")
    return Drawing("copy_number_heatmap", "Gains and losses", caption, figure, table)
