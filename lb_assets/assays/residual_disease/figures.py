"""The figure of residual disease."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lb_assets.assays.residual_disease.contract import BURDEN
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.monitoring.figures import draw_levels, level_marks, level_span
from lb_assets.cohort.plots import Drawing, new_figure, short

_MAX_NAMED = 60
_COLUMNS = ("residual_call", "residual_fraction", "residual_fraction_low", "residual_fraction_high", "residual_limit")


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    assessed = cohort.samples.drop_nulls("residual_call").select("sample_id", *_COLUMNS)
    if len(assessed) < 2:
        return
    order = pl.col("residual_fraction").fill_null(0), pl.col("residual_fraction_high")
    table = assessed.sort(order, descending=True, maintain_order=True)
    levels = table.select("sample_id").join(BURDEN.read(cohort), on="sample_id", maintain_order="left")
    figure, (axes,) = new_figure()
    draw_levels(axes, np.arange(len(levels)), levels, level_span(levels))
    named = table["sample_id"].to_list() if len(table) <= _MAX_NAMED else []
    axes.set_xticks(range(len(named)), [short(name, 16) for name in named], rotation=90, fontsize=7)
    axes.set_ylabel("Allele fraction (log scale)")
    yield Drawing("residual_fractions", "Residual disease in each draw", level_marks(levels), figure, table)
