"""The figures of monitoring: the swimmer plot, the spider plot and each patient's course."""

import textwrap
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from lb_assets.cohort.burden_series import title_of
from lb_assets.cohort.data import PALETTE
from lb_assets.cohort.monitoring.changes import CLEARED, LEAST_FOLD, PROGRESSION, RESPONSE
from lb_assets.cohort.monitoring.clinical import CENSORED, COMPETING, EVENT, Clinical
from lb_assets.cohort.monitoring.table import FRACTION
from lb_assets.cohort.monitoring.wording import MAX_PANELS, STATE_TITLES, amount
from lb_assets.cohort.outcomes.times import Timeline
from lb_assets.cohort.outcomes.trajectory_plots import label_times
from lb_assets.cohort.plots import Drawing, new_figure, short, show_percent
from lb_assets.study.burdens import DETECTED, NOT_DETECTED, UNCERTAIN

_MAX_LANES, _MAX_NAMED_LINES, _PANELS_A_ROW = 200, 12, 4
_RED, _BLUE = PALETTE[1], PALETTE[0]
_THERAPY_COLOURS = ("#9cc5a1", "#e9c46a", "#b8a1d9", "#8ecae6", "#e5a9c0", "#c2b280")
_OTHER = "other"
_CALLS = {DETECTED: (_RED, _RED), UNCERTAIN: ("#f0c8be", _RED), NOT_DETECTED: ("white", _BLUE), None: ("0.45", "0.45")}
_STATES = {PROGRESSION: _RED, RESPONSE: PALETTE[2], CLEARED: _BLUE, "no change shown": "0.6"}
_MARKS = {
    DETECTED: "Red points: detected, with any 95% interval.",
    UNCERTAIN: "Pale points: uncertain.",
    NOT_DETECTED: "Blue triangles: not detected, drawn at the upper bound of the level, or at the foot without one.",
    None: "Grey points: levels without a call.",
}


def draw_swimmer(draws: pl.DataFrame, clinical: Clinical, timeline: Timeline, column: str, event: str) -> Drawing:
    """A lane for each patient. Those with the `event` come first, and then those who were followed longest."""
    lanes = draws.group_by("patient", maintain_order=True).agg(
        first=pl.min("time"), last=pl.max("time"), found=(pl.col("call") == DETECTED).any()
    )
    lanes, patients = lanes.join(clinical.ends, on="patient", how="left", maintain_order="left"), len(lanes)
    had_event, length = pl.col("outcome").eq_missing(EVENT), pl.coalesce("end", "last")
    lanes = lanes.sort(had_event | pl.col("found"), descending=True, maintain_order=True).head(_MAX_LANES)
    lanes = lanes.sort(~had_event, ~pl.col("found"), length, maintain_order=True).with_row_index("y")
    step = float(np.clip(13 / len(lanes), 0.075, 0.3))  # inches
    figure, (axes,) = new_figure(height=1.3 + step * len(lanes))
    size, points = min(72 * step * 0.8, 6), draws.join(lanes["patient", "y"], on="patient", maintain_order="left")
    starts = lanes["first"].clip(upper_bound=0) if timeline.kind == "elapsed" else lanes["first"]
    stops = lanes.select(pl.max_horizontal("end", "last")).to_series()
    axes.hlines(lanes["y"], starts, stops, color="0.7", linewidth=0.7, zorder=2)
    spans = clinical.spans.join(
        lanes.select("patient", "y", until=pl.max_horizontal("end", "last")), on="patient", maintain_order="left"
    )
    handles = _draw_spans(axes, spans, size)
    for call, (fill, edge) in _CALLS.items():
        if len(own := points.filter(pl.col("call").eq_missing(call))):
            label = (call or "no call").replace("_", " ")
            handles[label] = axes.scatter(
                own["time"], own["y"], size**2, fill, edgecolors=edge, linewidths=0.6, zorder=4
            )
    marks = {EVENT: ("x", f"event of {short(event)}"), COMPETING: ("+", "competing event"), CENSORED: ("|", "censored")}
    for outcome, (marker, label) in marks.items():
        if len(own := lanes.filter(outcome=outcome)):
            handles[label] = axes.scatter(own["end"], own["y"], (size + 1) ** 2, "0.1", marker=marker, lw=0.9, zorder=5)
    axes.set_yticks(lanes["y"], [short(name, 16) for name in lanes["patient"]], fontsize=min(72 * step * 0.9, 8))
    axes.set_ylim(len(lanes) - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    label_times(axes, timeline, column)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=5, fontsize=8, columnspacing=1.2)
    some = (
        f" {len(lanes)} of {patients:,} patients, first those with an event or a detection."
        if patients > len(lanes)
        else ""
    )
    caption = f"One lane for each patient, with each draw's call by {title_of(draws)}.{some}"
    table = points.sort("y", "time").select("patient", "time", "sample_id", "measure", "call")
    return Drawing(
        "swimmer",
        "Swimmer plot",
        caption,
        figure,
        table.join(clinical.ends, on="patient", how="left", maintain_order="left"),
    )


def _draw_spans(axes: Axes, spans: pl.DataFrame, size: float) -> dict[str, Any]:
    """Bars for what lasts, which share the lane where they overlap, and diamonds for points in time."""
    kinds = (
        spans["kind"].value_counts().sort("count", "kind", descending=[True, False])["kind"].head(len(_THERAPY_COLOURS))
    )
    colours = dict(zip(kinds, _THERAPY_COLOURS, strict=False)) | {_OTHER: "0.8"}
    spans = spans.with_columns(
        kind=pl.when(pl.col("kind").is_in(kinds.implode())).then("kind").otherwise(pl.lit(_OTHER)),
        end=pl.when("ongoing").then(pl.max_horizontal("start", "until")).otherwise("end"),
    ).sort("y", "start", maintain_order=True)
    spans = spans.with_columns(overlaps=(pl.col("start") < pl.col("end").cum_max().shift()).over("y").fill_null(False))
    handles: dict[str, Any] = {}
    for kind, colour in colours.items():
        own, name = spans.filter(kind=kind), short(kind, 18)
        if len(points := own.filter(~(pl.col("end") > pl.col("start")).fill_null(False))):
            handles[name] = axes.scatter(
                points["start"], points["y"], size**2, colour, marker="D", edgecolors="0.3", linewidths=0.4, zorder=3
            )
        for (overlaps,), bars in (
            own.filter(pl.col("end") > pl.col("start")).partition_by("overlaps", as_dict=True).items()
        ):
            lengths, height = bars["end"] - bars["start"], 0.35 if overlaps else 0.8
            handles[name] = axes.barh(bars["y"], lengths, height, bars["start"], color=colour, zorder=1 + overlaps / 2)
    axes.use_sticky_edges = False
    return handles


def draw_spider(draws: pl.DataFrame, changes: pl.DataFrame, timeline: Timeline, column: str) -> Drawing | None:
    """Each patient's level against their baseline, for those in whom it could be measured there."""
    table = draws.join(
        changes["patient", "measure", "time", "state"], on=["patient", "measure", "time"], maintain_order="left"
    )
    level = pl.when(pl.col("call").ne_missing(NOT_DETECTED), pl.col("value") > 0).then("value")
    table = table.filter(
        level.is_not_null().first().over("patient"), pl.col("call").ne_missing(UNCERTAIN).first().over("patient")
    )
    table = table.filter(level.is_not_null() | (pl.col("call") == NOT_DETECTED)).filter(pl.len().over("patient") > 1)
    if table.is_empty():
        return None
    table = table.select("patient", "time", "sample_id", "call", "state", ratio=(level / level.first()).over("patient"))
    foot = 10 ** np.floor(np.log10(table["ratio"].drop_nulls().to_numpy().min() / 3))
    patients = table.with_columns(pl.col("ratio").fill_null(foot)).partition_by("patient")
    states = [state if (state := own["state"][-1]) in _STATES else "no change shown" for own in patients]
    figure, (axes,) = new_figure(height=3.6)
    axes.axhspan(1 / LEAST_FOLD, LEAST_FOLD, color="0.94", linewidth=0)
    lines, colours = [own["time", "ratio"].to_numpy() for own in patients], [_STATES[state] for state in states]
    axes.add_collection(
        LineCollection(lines, colors=colours, linewidths=1, alpha=float(np.clip(15 / len(lines), 0.4, 0.9)))
    )
    points, shades = np.concatenate(lines), np.repeat(colours, [len(line) for line in lines])
    for is_shown, marker in ((points[:, 1] > foot, "o"), (points[:, 1] == foot, "v")):
        axes.scatter(points[is_shown, 0], points[is_shown, 1], 12, shades[is_shown], marker=marker, lw=0, zorder=3)
    ends: dict[tuple[float, ...], list[str]] = {}
    for own, line in zip(patients if len(patients) <= _MAX_NAMED_LINES else [], lines, strict=False):
        ends.setdefault(tuple(line[-1]), []).append(short(own["patient"][0], 12))
    for (x, y), names in ends.items():
        axes.annotate(short(", ".join(names)), (x, y), (3, 3), textcoords="offset points", fontsize=7)
    axes.set(yscale="log", ylabel="Times the baseline")
    top = max(points[:, 1].max() * 1.5, 2 * LEAST_FOLD)
    ticks = 10.0 ** np.arange(np.log10(foot) + 1, np.log10(top))
    axes.set_yticks([foot, *ticks], ["not detected", *(f"{tick:g}" for tick in ticks)])
    axes.set_ylim(foot / 1.5, top)
    axes.minorticks_off()
    label_times(axes, timeline, column)
    shown = {f"{state} ({states.count(state)})": colour for state, colour in _STATES.items() if state in states}
    figure.legend(
        [Line2D([], [], color=colour) for colour in shown.values()], shown, loc="outside upper center", ncols=4
    )
    caption = (
        f"Each patient who had a level at baseline, by {title_of(draws)}, coloured by the state at their last draw. "
        f"The band is {LEAST_FOLD}-fold."
    )
    return Drawing("spider", "Spider plot", caption, figure, table)


def draw_courses(
    draws: pl.DataFrame, changes: pl.DataFrame, clinical: Clinical, timeline: Timeline, column: str, name: str
) -> Drawing | None:
    """A panel for each patient with several draws, on one scale. `draws` are of one assay."""
    table = draws.filter(pl.len().over("patient") > 1)
    if not (table["value"].fill_null(0) > 0).any() and not table["high"].count():
        return None
    peak = pl.col("value").filter(pl.col("call").ne_missing(NOT_DETECTED)).max().fill_null(0).over("patient")
    patients = table.sort(peak, descending=True, maintain_order=True).partition_by("patient")
    shown = patients[:MAX_PANELS]
    rows, columns = -(-len(shown) // _PANELS_A_ROW), min(len(shown), _PANELS_A_ROW)
    figure = Figure(figsize=(8, max(0.7 + 1.9 * rows, 2.9)), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    span = level_span(pl.concat(shown))
    for axes, own in zip(panels, shown, strict=False):
        draw_course(axes, own, clinical, span)
        who = short(", ".join(filter(None, [own["patient"][0], own["target"][0]])), 24)
        states = changes.filter(patient=own["patient"][0], measure=own["measure"][0])["state"]
        axes.set_title(f"{who}\n{_states_title(states)}")
    if len(shown) == 1:
        _name_levels(panels[0], shown[0])
    for axes in panels[len(shown) - columns : len(shown)]:
        axes.tick_params(labelbottom=True)
        label_times(axes, timeline, column)
    for axes in panels[len(shown) :]:
        axes.remove()
    unit = table["unit"][0]
    quantity = short(title_of(table) if unit == FRACTION else unit or title_of(table), 30)
    figure.supylabel(f"{quantity} (log scale)", fontsize=9)
    some = f"The {MAX_PANELS} patients with the highest levels. " if len(patients) > len(shown) else ""
    drawn = table.select("patient", "time", "sample_id", "measure", "call", "value", "low", "high", "limit")
    caption = some + level_marks(table) + (" Green: therapies and other events." if len(clinical.spans) else "")
    caption += " Dashed line: the event." if EVENT in clinical.ends["outcome"].to_list() else ""
    return Drawing(name, f"{title_of(table)} over time", caption, figure, drawn)


def level_marks(draws: pl.DataFrame) -> str:
    """The key to those marks of `draw_levels` that these draws have."""
    keys = [key for call, key in _MARKS.items() if call in draws["call"].to_list()]
    if len(draws.filter(pl.col("call") == DETECTED, pl.col("value") < pl.col("limit"))):
        keys.append("Grey dashes: the limit of reliable detection. A lower level is found only at times.")
    elif draws["limit"].count():
        keys.append("Grey dashes: the limit of detection.")
    return " ".join(keys)


def _states_title(states: pl.Series) -> str:
    """The last four states that a patient reached, in their order."""
    reached = [STATE_TITLES[state].removeprefix("molecular ") for state in states if state in STATE_TITLES]
    return textwrap.fill(", ".join([state for state, _ in groupby(reached)][-4:]), 24) or "no clear change"


def _name_levels(axes: Axes, draws: pl.DataFrame) -> None:
    """Write each level beside its point, if they are few."""
    levels = draws.filter(pl.col("call").ne_missing(NOT_DETECTED), pl.col("value") > 0)
    for time, value, unit in levels["time", "value", "unit"].rows() if len(levels) <= _MAX_NAMED_LINES else ():
        axes.annotate(amount(value, unit), (time, value), (5, 5), textcoords="offset points")
    axes.margins(x=0.08)


def level_span(draws: pl.DataFrame) -> tuple[float, float]:
    """Whole decades that hold every level and bound."""
    value = pl.when(pl.col("call").ne_missing(NOT_DETECTED)).then("value")
    amounts = draws.select(value, "high", "limit").to_numpy()
    exponents = np.log10(amounts[amounts > 0]) if (amounts > 0).any() else np.zeros(1)
    return 10 ** np.floor(exponents.min() - 0.3), 10 ** np.ceil(exponents.max()) * 1.3


def draw_course(axes: Axes, draws: pl.DataFrame, clinical: Clinical, span: tuple[float, float]) -> None:
    """One patient's draws by one measure, on a log scale, with their therapies and their event."""
    patient, last = draws["patient"][0], draws["time"][-1]
    for start, end, ongoing in clinical.spans.filter(patient=patient)["start", "end", "ongoing"].rows():
        axes.axvspan(
            start,
            max(start, last) if ongoing else start if end is None else end,
            color=_THERAPY_COLOURS[0],
            alpha=0.35,
            lw=0.8,
        )
    for end in clinical.ends.filter(patient=patient, outcome=EVENT)["end"]:
        axes.axvline(end, color="0.2", linestyle="--", linewidth=0.8)
    heights = draw_levels(axes, draws["time"].to_numpy(), draws, span)
    axes.plot(draws["time"], heights, color="0.7", linewidth=1, zorder=2)


def draw_levels(axes: Axes, x: np.ndarray, draws: pl.DataFrame, span: tuple[float, float]) -> np.ndarray:
    """Each draw's level with its interval, or the most that it could hide. Returns the height of each mark."""
    value, low, high, limit = draws["value", "low", "high", "limit"].to_numpy().T
    calls, foot = draws["call"].to_list(), span[0] * 1.25
    absent = np.array([call == NOT_DETECTED for call in calls])
    heights = np.where(absent, np.where(high > 0, high, foot), np.where(value > 0, value, np.where(low > 0, low, high)))
    axes.set(yscale="log", ylim=span)
    if draws["unit"][0] == FRACTION:
        show_percent(axes)
    else:
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.scatter(x, limit, 60, "0.6", marker="_", linewidths=1)
    axes.vlines(x[~absent], np.maximum(low[~absent], span[0]), high[~absent], color=_RED, linewidth=1)
    fills, edges = np.array([_CALLS[call] for call in calls]).T
    for own, marker in ((~absent, "o"), (absent, "v")):
        axes.scatter(x[own], heights[own], 18, fills[own], marker=marker, edgecolors=edges[own].tolist(), zorder=3)
    return heights
