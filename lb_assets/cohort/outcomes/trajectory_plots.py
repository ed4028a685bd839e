"""A line for each patient, through their draws."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.exploration.strongest import feature_values, label_values, limits_caption, strongest_rows
from lb_assets.cohort.outcomes.times import Timeline, as_units
from lb_assets.cohort.outcomes.trajectories import Courses
from lb_assets.cohort.plots import Drawing, add_group_legend, new_figure, short
from lb_assets.wording import p_value

_PANELS = 3
_MIN_FOR_MEDIAN = 5
_MIXED_GROUPS = "0.55"


def draw_trajectories(cohort: Cohort, courses: Courses, changes: pl.DataFrame) -> Drawing | None:
    """The features whose course is surest, or surely differs by group; without a test, those that changed most."""
    if changes["finding"].any():
        changes = changes.filter("finding").with_columns(p="p_interaction", padj="padj_interaction")
    if (best := strongest_rows(changes, _PANELS)).is_empty():
        best = changes.drop_nulls("change").sort(-pl.col("change").abs(), maintain_order=True).head(_PANELS)
    if best.is_empty():
        return None
    draws = [(person, time, samples) for person, own in courses.serial.items() for time, samples in own.items()]
    units = as_units(samples for _, _, samples in draws)
    frame = pl.DataFrame([draw[:2] for draw in draws], {"patient": pl.String, "time": pl.Float64}, orient="row")
    frame = frame.with_columns(group=pl.Series(cohort.groups([samples[0] for samples in units.members])))
    figure, panels = new_figure(len(best))
    shown, colours = [], cohort.colours()
    for axes, row in zip(panels, best.rows(named=True), strict=True):
        matrix, feature = cohort.matrices[row["matrix"]], row["feature_id"]
        values = pl.Series(feature_values(matrix, feature, units), nan_to_null=True)
        points = frame.with_columns(matrix=pl.lit(row["matrix"]), feature_id=pl.lit(feature), value=values)
        shown.append(points := points.drop_nulls("value"))
        _draw_lines(axes, points, colours)
        label_times(axes, courses.timeline, cohort.design.time or "")
        tested = "group by time" if row["finding"] else "time"
        test = "" if row["padj"] is None else f"\n{tested}: adjusted p = {p_value(row['padj'])}"
        axes.set_title(short(matrix.info.title_of(feature), 30) + test)
        label_values(axes, matrix, feature)
    add_group_legend(figure, {group: colour for group, colour in colours.items() if group in frame["group"]})
    caption = (
        "One line for each patient; a black line joins the medians at times that most of them share. "
        "These features were picked for their change over time."
    )
    caption += limits_caption(cohort.matrices[name] for name in best["matrix"])
    return Drawing("trajectories", "Trajectories", caption, figure, pl.concat(shown))


def _draw_lines(axes: Axes, points: pl.DataFrame, colours: dict[str, str]) -> None:
    patients = points.partition_by("patient")
    shades = [colours[own["group"][0]] if own["group"].n_unique() == 1 else _MIXED_GROUPS for own in patients]
    alpha = float(np.clip(12 / len(patients), 0.2, 0.8))
    lines = [own.select("time", "value").to_numpy() for own in patients]
    axes.add_collection(LineCollection(lines, colors=shades, linewidths=0.9, alpha=alpha))
    axes.scatter(points["time"], points["value"], 9, [colours[group] for group in points["group"]], linewidths=0)
    usual = points.group_by("time").agg(pl.col("value").median(), pl.len()).sort("time")
    if len(usual := usual.filter(pl.col("len") >= max(len(patients) / 2, _MIN_FOR_MEDIAN))) > 1:
        axes.plot(usual["time"], usual["value"], color="0.1", linewidth=2)


def label_times(axes: Axes, timeline: Timeline, column: str) -> None:
    if timeline.kind == "order":
        names = {position: short(cell, 14) for cell, position in timeline.positions.items()}
        axes.set_xticks(list(names), list(names.values()), rotation=30, ha="right")
    else:
        axes.set_xlabel(timeline.axis_title(column))
