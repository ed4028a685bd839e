"""The figures of tissue of origin."""

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.ticker import PercentFormatter

from lb_assets.assays.tissue_of_origin.contract import LEAST_GOOD_FIT, UNKNOWN
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.plots import Drawing, add_legend, draw_groups, new_figure, short

_MAX_NAMED, _MAX_COLOURED, _MAX_TISSUES = 60, 14, 20
_OTHERS = "other tissues"


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    table = cohort.tables["tissue_fractions"]
    table = table.with_columns(group=pl.Series(cohort.groups(table["sample_id"].to_list())))
    sizes = table.group_by("tissue", maintain_order=True).agg(pl.mean("fraction") + pl.max("fraction") / 4)
    tissues = sizes.sort("fraction", descending=True, maintain_order=True)["tissue"].to_list()
    if table["sample_id"].n_unique() > 1:
        yield _composition(cohort, table, tissues)
    yield _by_tissue(cohort, table, tissues)
    if table["sample_id"].n_unique() > 1:
        yield _fit(cohort)


def _composition(cohort: Cohort, table: pl.DataFrame, tissues: list[str]) -> Drawing:
    named = [tissue for tissue in tissues if tissue != UNKNOWN][:_MAX_COLOURED]
    palette = [mpl.colormaps["tab20"](index) for index in (0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9)]
    colours = dict(zip(named, palette, strict=False)) | {_OTHERS: "0.55", UNKNOWN: "0.85"}
    shown = pl.when(pl.col("tissue").is_in(list(colours))).then("tissue").otherwise(pl.lit(_OTHERS))
    bars = table.group_by("group", "sample_id", shown, maintain_order=True).agg(pl.sum("fraction"))
    order = {group: index for index, group in enumerate(cohort.colours())}
    leading = pl.col("fraction").filter(tissue=named[0]).first().over("sample_id")
    bars = bars.sort(pl.col("group").replace_strict(order), -leading, maintain_order=True)
    samples = bars.select("group", "sample_id").unique(maintain_order=True).with_row_index("x")
    figure, (axes,) = new_figure(height=3.4)
    edges, base, handles = np.arange(len(samples) + 1) - 0.5, np.zeros(len(samples)), {}
    for tissue, colour in colours.items():
        if len(own := bars.filter(tissue=tissue)):
            top = base + own["fraction"].to_numpy()
            handles[tissue] = axes.stairs(top, edges, baseline=base, fill=True, color=colour, linewidth=0)
            base = top
    labels = [short(tissue, 22) for tissue in reversed(handles)]
    axes.legend(list(handles.values())[::-1], labels, loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.2)
    groups = samples.group_by("group", maintain_order=True).agg(pl.mean("x"), last=pl.max("x"))
    is_named = len(samples) <= _MAX_NAMED
    axes.vlines(edges if is_named else [], 0, 1, color="white", linewidth=0.8)
    axes.vlines(groups["last"][:-1] + 0.5, 0, 1, color="0.1", linewidth=1.2)
    ticks = samples if is_named else samples.clear()
    axes.set_xticks(ticks["x"], [short(name, 16) for name in ticks["sample_id"]], rotation=90, fontsize=7)
    axes.secondary_xaxis("top").set_xticks(groups["x"], [short(group, 16) for group in groups["group"]])
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1), ylabel="Fraction")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "A bar for each sample." + (" Unknown is what fits no tissue of the atlas." if UNKNOWN in handles else "")
    return Drawing("tissue_composition", "Tissue composition", caption, figure, bars)


def _by_tissue(cohort: Cohort, table: pl.DataFrame, tissues: list[str]) -> Drawing:
    raised = set(table.filter("raised")["tissue"])
    chosen = sorted(tissues, key=lambda tissue: tissue not in raised)[:_MAX_TISSUES]
    places = {tissue: place for place, tissue in enumerate(tissue for tissue in tissues if tissue in chosen)}
    table = table.filter(pl.col("tissue").is_in(chosen)).select(
        "sample_id", "group", "tissue", "fraction", "low", "high", "raised"
    )
    is_lone = table["sample_id"].n_unique() == 1
    colours = {group: colour for group, colour in cohort.colours().items() if group in table["group"]}
    figure, (axes,) = new_figure(height=3.6)
    handles = {}
    for index, (group, colour) in enumerate(colours.items()):
        own = table.filter(group=group)
        jitter = (own["sample_id"].rle_id().to_numpy() * 0.618 + 0.5) % 1 - 0.5
        x = own["tissue"].replace_strict(places).to_numpy() + 0.8 * ((index + 0.5 + 0.7 * jitter) / len(colours) - 0.5)
        y, ringed = own["fraction"].to_numpy(), own["raised"].fill_null(False).to_numpy()
        barred = ringed | is_lone
        axes.vlines(x[barred], own["low"].filter(barred), own["high"].filter(barred), color=colour, linewidth=0.8)
        handles[short(group)] = axes.scatter(x, y, 20 if is_lone else 9, colour, alpha=0.7, linewidths=0, clip_on=False)
        axes.scatter(x[ringed], y[ringed], 30, "none", edgecolors="0.1", linewidths=0.8)
    if len(handles) > 1:
        add_legend(axes, handles)
    axes.set_xticks(range(len(places)), [short(tissue, 20) for tissue in places], rotation=40, ha="right")
    axes.set(ylabel="Fraction", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "With 95% intervals." if is_lone else "A point for each sample."
    caption += " Ringed, with its 95% interval: raised against the controls." if raised else ""
    caption += f" {len(chosen)} of the {len(tissues)} components are shown." if len(chosen) < len(tissues) else ""
    return Drawing("tissue_shares", "Fraction of each tissue", caption, figure, table)


def _fit(cohort: Cohort) -> Drawing:
    table = cohort.samples.select("sample_id", "marker_overlap", "atlas_fit").drop_nulls()
    groups = cohort.groups(table["sample_id"].to_list())
    figure, (axes,) = new_figure(height=2.4)
    draw_groups(axes, table["marker_overlap"].to_numpy(), table["atlas_fit"].to_numpy(), groups, cohort.colours())
    axes.axhline(LEAST_GOOD_FIT, color="0.4", linewidth=0.8, linestyle="--")
    axes.set(xlabel="Marker overlap", ylabel="Atlas fit")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    caption = "The variance between markers that the atlas explains. Samples under the line are flagged."
    return Drawing("tissue_fit", "Fit to the atlas", caption, figure, table)
