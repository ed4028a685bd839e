"""Figures of methylation calls: each sample's levels and depths, the clearest regions, and single CpGs."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.ticker import PercentFormatter

from lb_assets.assays.methylation.summary import LEVEL_MIN_DEPTH
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.plots import Drawing, add_group_legend, new_figure
from lb_assets.cohort.stats.effects import FEATURE_FDR

_POINTS_SHOWN = 20_000


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    if "cpg_histograms" in cohort.tables:
        yield _distributions(cohort)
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
