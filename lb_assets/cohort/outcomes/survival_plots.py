"""Kaplan-Meier or cumulative incidence curves with numbers at risk: by the label, a feature or tumour DNA."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.exploration.strongest import feature_values
from lb_assets.cohort.outcomes.curves import event_curve
from lb_assets.cohort.outcomes.endpoint import Endpoint, RiskSet
from lb_assets.cohort.outcomes.statuses import Statuses, without_hindsight
from lb_assets.cohort.outcomes.survival import Survival
from lb_assets.cohort.outcomes.survival_rows import (
    CHANGING,
    CLEARANCE,
    Row,
    adjusted_p,
    horizon,
    is_proportional,
    label_rows,
    mean_difference,
    occasion,
    status_pairs,
    strongest_features,
)
from lb_assets.cohort.plots import Drawing, short
from lb_assets.cohort.stats.effects import FEATURE_FDR

_MAX_AT_RISK_ROWS = 12
_MAX_MEANS = 4


@dataclass(frozen=True)
class _Panel:
    """`means` are the rows whose restricted means are shown, since their hazards are not proportional."""

    title: str
    landmark: float
    curves: dict[str, pl.DataFrame]
    colours: dict[str, str]
    means: list[Row] = field(default_factory=list)


def draw_survival(cohort: Cohort, survival: Survival) -> Drawing:
    of_features = list(_feature_panels(without_hindsight(cohort), survival))
    panels = [*_label_panels(cohort, survival), *of_features] or [_overall_panel(survival)]
    more = " The strongest feature is split at its median for display only; the test used its values."
    return _draw_panels("survival_curves", "Survival", panels, survival.endpoint, more if of_features else "")


def draw_statuses(survival: Survival, statuses: Statuses) -> Drawing | None:
    panels = [
        _panel(
            f"{'Clearance' if own.analysis == CLEARANCE else short(own.variable, 22)} {occasion(row)}",
            own.at_risk,
            own.groups,
            dict(zip(own.levels, PALETTE, strict=False)),
            [row],
        )
        for own, (_, row) in zip(statuses.comparisons, status_pairs(survival.table), strict=True)
        if own.analysis != CHANGING
    ]
    return _draw_panels("status_curves", "Survival by tumour DNA", panels, survival.endpoint, "") if panels else None


def _draw_panels(name: str, title: str, panels: list[_Panel], endpoint: Endpoint, more: str) -> Drawing:
    columns, lines = min(len(panels), 2), max(min(len(own.curves), _MAX_AT_RISK_ROWS) for own in panels)
    rows, height = -(-len(panels) // columns), 2.8 + 0.17 * lines + 0.5 * any(own.means for own in panels)
    figure = Figure(figsize=(7.4, rows * height), layout=ConstrainedLayoutEngine(hspace=0.1))
    for index, panel in enumerate(panels):
        _draw_curves(figure.add_subplot(rows, columns, index + 1), panel, endpoint)
    caption = (
        "Cumulative incidence of the event, and of competing events in dashes."
        if endpoint.has_competing
        else "Kaplan-Meier curves."
    )
    caption += " Ticks are censored patients, and “At risk” counts those still followed and free of the event."
    if any(panel.landmark for panel in panels):
        caption += " A panel from a later time has only those at risk then, with a draw by then."
    if any(panel.means for panel in panels):
        caption += (
            " Where hazards are not proportional, the difference in restricted mean survival is given with its 95% "
            "interval, and a dotted line marks its horizon."
        )
    table = pl.concat(
        curve.select(pl.lit(panel.title).alias("panel"), pl.lit(group).alias("group"), pl.all())
        for panel in panels
        for group, curve in panel.curves.items()
    )
    return Drawing(name, title, caption + more, figure, table)


def _panel(title: str, at_risk: RiskSet, groups: list[str], colours: dict[str, str], rows: list[Row]) -> _Panel:
    members = {group: np.array(groups) == group for group in colours if group in groups}
    curves = {group: event_curve(*at_risk.follow_up[own].outcomes) for group, own in members.items()}
    return _Panel(title, at_risk.landmark, curves, colours, [row for row in rows if not is_proportional(row)])


def _label_panels(cohort: Cohort, survival: Survival) -> Iterator[_Panel]:
    if own := survival.labelled:
        yield _panel(own.variable, own.at_risk, own.groups, cohort.colours(), label_rows(survival.table)[1:])


def _feature_panels(cohort: Cohort, survival: Survival) -> Iterator[_Panel]:
    """Only for a significant feature: the curves of the best of many always part."""
    for landmark, at_risk in survival.measured.items():
        tested = strongest_features(survival.table.filter(pl.col("landmark") == landmark))
        if tested and (adjusted_p(row := tested[0]) or 0) < FEATURE_FDR:
            matrix = cohort.matrices[row["matrix"]]
            values = feature_values(matrix, row["feature_id"], at_risk.units, as_tested=True)
            high = values > np.nanmedian(values)
            high = high if high.any() else values == np.nanmedian(values)
            groups = np.where(np.isnan(values), "", np.where(high, "high", "low")).tolist()
            colours = {"low": "0.45", "high": PALETTE[3]}
            yield _panel(matrix.info.title_of(row["feature_id"]), at_risk, groups, colours, [row])


def _overall_panel(survival: Survival) -> _Panel:
    curve = event_curve(*survival.endpoint.follow_up(survival.endpoint.patients).outcomes)
    return _Panel("All patients", 0, {"all": curve}, {"all": PALETTE[0]})


def _draw_curves(axes: Axes, panel: _Panel, endpoint: Endpoint) -> None:
    end = max(curve["time"][-1] for curve in panel.curves.values()) or 1
    shown, lines = "incidence" if endpoint.has_competing else "survival", []
    for group, curve in panel.curves.items():
        colour, censored = panel.colours[group], curve.filter(pl.col("censored") > 0)
        lines += axes.step(curve["time"], curve[shown], where="post", color=colour, linewidth=1.4)
        axes.plot(censored["time"], censored[shown], "|", color=colour, markersize=5)
        if endpoint.has_competing:
            axes.step(curve["time"], curve["competing_incidence"], "--", where="post", color=colour, linewidth=0.8)
    axes.legend(lines, [short(group, 24) for group in panel.curves], loc="best", fontsize=8, handlelength=1)
    axes.locator_params("x", nbins=5, steps=[1, 2, 3, 5, 6, 10])
    since = f" from {round(panel.landmark, 2):g}" if panel.landmark else ""
    axes.set(xlim=(0, 1.03 * end), ylim=(0, 1.03), title=short(panel.title, 44))
    axes.set_xlabel(", ".join(filter(None, [short(endpoint.column, 20), endpoint.unit])) + since)
    axes.set_ylabel("Share with the event" if endpoint.has_competing else "Share without the event")
    if len(panel.curves) <= _MAX_AT_RISK_ROWS:
        _count_at_risk(axes, panel, [tick for tick in axes.get_xticks() if 0 <= tick <= 1.03 * end])
    if panel.means:
        _mark_means(axes, panel)


def _count_at_risk(axes: Axes, panel: _Panel, ticks: list[float]) -> None:
    def write(text: str, time: float, line: int, colour: str, *, in_margin: bool = False) -> None:
        offset, align = (-14 if in_margin else 0, -37 - 11.5 * line), "right" if in_margin else "center"
        at = ("data", "axes fraction")
        axes.annotate(text, (time, 0), offset, at, "offset points", color=colour, ha=align)

    write("At risk", 0, 0, "0.2", in_margin=True)
    for line, (group, curve) in enumerate(panel.curves.items(), 1):
        write(short(group, 12), 0, line, panel.colours[group], in_margin=True)
        for tick in ticks:
            write(str(next(iter(curve.filter(pl.col("time") >= tick)["at_risk"]), 0)), tick, line, panel.colours[group])


def _mark_means(axes: Axes, panel: _Panel) -> None:
    """Between the title and the curves."""
    axes.axvline(panel.means[0]["horizon"], color="0.4", linestyle=":", linewidth=1)
    lines = ["Difference in restricted mean,", f"up to {horizon(panel.means[0])}"]
    if panel.means[0]["group"]:
        (reference,) = panel.curves.keys() - {row["group"] for row in panel.means}
        lines.append(f"against {short(reference, 18)}")
    shown = panel.means[:_MAX_MEANS]
    lines += [f"{short(row['group'] or 'one SD', 18)}: {mean_difference(row)}" for row in shown]
    if more := len(panel.means) - len(shown):
        lines.append(f"and {more} more, in the table")
    text = "\n".join(lines)
    axes.annotate(text, (0, 1), (0, 3), "axes fraction", "offset points", va="bottom", fontsize=8)
    axes.set_title(short(panel.title, 44), pad=18 + 10 * text.count("\n"))
