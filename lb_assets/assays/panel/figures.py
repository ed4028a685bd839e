"""The figure of panel quality."""

from collections.abc import Iterator

import polars as pl
from matplotlib.ticker import PercentFormatter

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.plots import Drawing, draw_strips, new_figure

_PANELS = {"target_overlap_fraction": "On target", "unique_depth": "Unique depth", "target_uniformity": "Uniformity"}


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    measured = cohort.samples.drop_nulls("unique_depth")
    groups = cohort.groups(measured["sample_id"].to_list())
    table = measured.select("sample_id", pl.Series("group", groups), *_PANELS)
    if len(table) < 2:
        return
    figure, panels = new_figure(len(_PANELS))
    for axes, (name, title) in zip(panels, _PANELS.items(), strict=True):
        draw_strips(axes, table[name].cast(pl.Float64).to_numpy(), groups, cohort.colours())
        axes.set_title(title)
        if name == "unique_depth":
            axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        else:
            axes.set_ylim(0, 1.05)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    yield Drawing("panel_quality", "Panel quality", "One point for each sample; the bar is the mean.", figure, table)
