"""The strongest features against the outcome, and the outcome against its prediction."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from lb_assets.cohort.arrays import Floats
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.exploration.strongest import label_values
from lb_assets.cohort.plots import Drawing, add_group_legend, new_figure, short
from lb_assets.cohort.trends.design import TrendDesign
from lb_assets.study.design import Design
from lb_assets.wording import p_value

_PANELS = 3


def draw_trends(cohort: Cohort, design: TrendDesign, table: pl.DataFrame) -> Drawing | None:
    """None if no feature was tested."""
    if (best := table.drop_nulls("padj").sort("p_cautious", maintain_order=True).head(_PANELS)).is_empty():
        return None
    figure, panels = new_figure(len(best))
    firsts = [members[0] for members in design.units.members]
    colours = cohort.colours() if cohort.design.label != cohort.design.outcome else {}
    shades, tables = [colours.get(group, PALETTE[0]) for group in cohort.groups(firsts)], []
    for axes, row in zip(panels, best.rows(named=True), strict=True):
        matrix = cohort.matrices[row["matrix"]]
        at = [matrix.features.index(row["feature_id"])]
        shown, tested = (design.units.average(own[at], matrix.samples)[0] for own in (matrix.shown, matrix.values))
        _scatter(axes, cohort.design, design.outcome, shown, shades)
        known = design.outcome[np.isfinite(tested)]
        ends = np.array([known.min(), known.max()])
        axes.plot(ends, np.nanmean(tested) + row["slope"] * (ends - known.mean()), color="0.15", linewidth=1.2)
        axes.set_title(f"{short(matrix.info.title_of(row['feature_id']), 30)}\nadjusted p = {p_value(row['padj'])}")
        label_values(axes, matrix, row["feature_id"])
        names = {"matrix": row["matrix"], "feature_id": row["feature_id"]}
        samples = [",".join(members) for members in design.units.members]
        tables.append(pl.DataFrame(names | {"samples": samples, "outcome": design.outcome, "value": shown}))
    add_group_legend(figure, colours)
    caption = (
        f"One point for each {'draw' if design.is_repeated else 'person'}. The line has the model's slope. These are "
        "the strongest of all features, so their slopes are overstated."
    )
    title = f"The features that follow {cohort.design.outcome} most closely"
    return Drawing("outcome_trends", title, caption, figure, pl.concat(tables).fill_nan(None))


def draw_predictions(design: Design, predictions: pl.DataFrame) -> Drawing:
    """A panel for each evaluation in `predictions`, which are one model's."""
    parts = predictions.partition_by("evaluation")
    figure, panels = new_figure(len(parts), height=3.4)
    for axes, rows in zip(panels, parts, strict=True):
        _scatter(axes, design, rows["outcome"].to_numpy(), rows["predicted"].to_numpy(), [PALETTE[0]] * len(rows))
        middle = float(np.mean(rows["outcome"].to_numpy()))
        axes.axline((middle, middle), slope=1, color="0.7", linewidth=0.8, zorder=0)
        axes.set(title=rows["evaluation"][0].capitalize(), ylabel="Predicted", box_aspect=1)
    caption = "Each draw was predicted by a model that saw no sample of that person. On the line, it was exact."
    return Drawing("outcome_prediction", f"{design.outcome} and its prediction", caption, figure, predictions)


def _scatter(axes: Axes, design: Design, outcome: Floats, values: Floats, colours: list[str]) -> None:
    if (scale := design.outcome_scale).is_ordered:
        outcome = outcome + 0.3 * ((np.arange(len(outcome)) * 0.618) % 1 - 0.5)
        is_long = sum(map(len, scale.levels.values())) > 24
        axes.set_xticks(
            list(scale.levels), [short(name, 12) for name in scale.levels.values()], rotation=30 if is_long else 0
        )
    axes.scatter(outcome, values, 14 if len(values) < 300 else 5, colours, alpha=0.75, linewidths=0)
    axes.set_xlabel(short(design.outcome or "", 30))
