"""Figures of methylation calls: each sample's levels and depths, its level along and by fragments, and single CpGs."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.ticker import PercentFormatter

from lb_assets.assays.methylation.summary import LEVEL_MIN_DEPTH
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.plots import Drawing, add_group_legend, new_figure
from lb_assets.cohort.stats.effects import FEATURE_FDR

_POINTS_SHOWN = 20_000
_LEAST_CALLS = 100  # of a point on a sample's line


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    if "cpg_histograms" in cohort.tables:
        yield _distributions(cohort)
    for name, draw in (("methylation_bias", _bias), ("methylation_by_length", _by_length)):
        if name in cohort.tables and (drawing := draw(cohort, cohort.tables[name])):
            yield drawing
    if len(sites := cohort.tables.get("differential_sites", pl.DataFrame())):
        yield _sites(cohort, sites.filter(mark=sites["mark"][0]))


def _distributions(cohort: Cohort) -> Drawing:
    is_depth, sites, keys = pl.col("of") == "depth", pl.col("sites"), ("sample_id", "of")
    counted = pl.when(is_depth).then(sites.cum_sum(reverse=True).over(keys)).otherwise(sites)
    table = cohort.tables["cpg_histograms"].with_columns(share=counted / sites.sum().over(keys))
    kinds = table["of"].unique(maintain_order=True).to_list()
    figure, panels = new_figure(len(kinds))
    colours = cohort.colours()
    for (sample, kind), own in table.partition_by(keys, as_dict=True).items():
        colour, style = colours[cohort.groups([sample])[0]], ".-" if len(own) < 3 else "-"
        panels[kinds.index(kind)].plot(own["value"], own["share"], style, color=colour, linewidth=1, alpha=0.7)
    panels[0].set(xlabel="Methylation level", ylabel="Share of CpGs", xlim=(0, 1))
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))
    for axes in panels[1:]:
        axes.set(xlabel="Depth", ylabel="CpGs at least this deep", xscale="log", xlim=(1, None))
        axes.xaxis.set_major_formatter("{x:g}")
    for axes in panels:
        axes.set_ylim(0)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_group_legend(figure, colours)
    caption = (
        f"One line for each sample. Levels are of the autosomal CpGs with at least {LEVEL_MIN_DEPTH} calls. Most are "
        "usually near 0 or 100%."
    )
    return Drawing("cpg_distributions", "Levels and depths of CpGs", caption, figure, table)


def _bias(cohort: Cohort, table: pl.DataFrame) -> Drawing | None:
    """Distances are pooled in steps that give the usual sample enough calls. No step spans the edge of a trim."""
    step = min(math.ceil(5 * _LEAST_CALLS / np.median(table["calls"])), 10)
    points = (
        table.group_by("sample_id", "end", "trimmed", (pl.col("distance") // step).alias("step"), maintain_order=True)
        .agg(pl.mean("distance"), pl.sum("calls", "methylated"))
        .select("sample_id", "end", "distance", "calls", "methylated", "trimmed")
        .with_columns(level=pl.col("methylated") / pl.col("calls"))
        .filter(pl.col("calls") >= _LEAST_CALLS)
    )
    if points.is_empty():
        return None
    figure, panels = new_figure(2)
    colours = cohort.colours()
    for (sample, end), own in points.partition_by("sample_id", "end", as_dict=True).items():
        axes, colour = panels[end == "3p"], colours[cohort.groups([sample])[0]]
        for rows, style in ((own.head(int(own["trimmed"].sum()) + 1), ":"), (own.filter(~pl.col("trimmed")), "-")):
            axes.plot(rows["distance"], rows["level"], style, color=colour, linewidth=1, alpha=0.8)
    reach = table["distance"].to_numpy().max() + 1
    panels[0].set(xlabel="Bases from the 5' end", ylabel="Methylation level", xlim=(0, reach), ylim=(0, 1))
    panels[1].set(xlabel="Bases from the 3' end", xlim=(reach, 0), ylim=(0, 1))
    for axes in panels:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_group_legend(figure, colours)
    caption = (
        "One line for each sample, dotted where calls were left out. A fall at the 3' end is usual in plasma: end "
        "repair fills it in with unmethylated cytosines. In a directional library, read 2 starts there."
    )
    return Drawing("methylation_bias", "Methylation along the molecule", caption, figure, points)


def _by_length(cohort: Cohort, table: pl.DataFrame) -> Drawing | None:
    points = table.filter(pl.col("calls") >= _LEAST_CALLS).drop_nulls("longest")
    if points.is_empty():
        return None
    figure, (axes,) = new_figure()
    colours = cohort.colours()
    for (sample,), own in points.partition_by("sample_id", as_dict=True).items():
        middles, colour = (own["shortest"] + own["longest"]).to_numpy() / 2, colours[cohort.groups([sample])[0]]
        gaps = np.flatnonzero(own["shortest"][1:] > own["longest"][:-1] + 1) + 1
        line = (np.insert(values, gaps, np.nan) for values in (middles, own["level"].to_numpy()))
        axes.plot(*line, ".-", color=colour, linewidth=1, markersize=3, alpha=0.7)
    axes.set(xlabel="Fragment length (bp)", ylabel="Methylation level")
    axes.yaxis.set_major_formatter(lambda level, _: f"{100 * level:g}%")
    add_group_legend(figure, colours)
    caption = (
        f"One line for each sample, at the lengths with at least {_LEAST_CALLS} autosomal calls. Tumour DNA is often "
        "both shorter and less methylated than that of blood."
    )
    return Drawing("methylation_by_length", "Methylation by fragment length", caption, figure, points)


def _sites(cohort: Cohort, sites: pl.DataFrame) -> Drawing:
    table = sites.gather_every(len(sites) // _POINTS_SHOWN + 1)
    difference, differs = table["difference"].to_numpy(), table["padj"].to_numpy() < FEATURE_FDR
    colours = np.where(differs, np.where(difference > 0, PALETTE[1], PALETTE[0]), "#b5b5b5")
    figure, (levels, volcano) = new_figure(2)
    levels.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=0)
    levels.scatter(table["mean_control"][::-1], table["mean_case"][::-1], 8, colours[::-1], linewidths=0)
    design, reach = cohort.design, 1.1 * np.abs(difference).max()
    levels.set(
        xlabel=f"Methylation in {design.control_name}",
        ylabel=f"Methylation in {design.case_name}",
        xlim=(0, 1),
        ylim=(0, 1),
    )
    volcano.scatter(difference, -np.log10(np.maximum(table["p"].to_numpy(), 1e-300)), 8, colours, linewidths=0)
    volcano.set(xlabel="Difference in methylation", ylabel="-log10 p", xlim=(-reach, reach))
    for axis in (levels.xaxis, levels.yaxis, volcano.xaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = (
        f"The CpGs with the smallest p-values for {sites['mark'][0]}. At a false discovery rate of {FEATURE_FDR:.0%}, "
        f"red is higher in {design.case_name} and blue is higher in {design.control_name}."
    )
    return Drawing("differential_cpgs", "Differences at single CpGs", caption, figure, table)
