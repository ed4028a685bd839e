"""The ROC, precision-recall and calibration curves, drawn from the table of scores."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from lb_assets.cohort.data import PALETTE
from lb_assets.cohort.plots import Drawing, new_figure, short
from lb_assets.cohort.prediction.metrics import wilson_interval
from lb_assets.cohort.prediction.scores import VALIDATION

_AXES = {
    "roc": ("ROC", "1 - specificity", "Sensitivity"),
    "precision_recall": ("Precision-recall", "Recall", "Precision"),
    "calibration": ("Calibration", "Predicted probability", "Share of cases"),
}
_BIN_PEOPLE, _BINS = 20, (3, 10)


def curve_table(scores: pl.DataFrame) -> pl.DataFrame:
    """The points of one model's three curves. `low` and `high` bound a calibration bin's share of cases."""
    by_score = scores.group_by("score").agg(cases=pl.col("is_case").sum(), people=pl.len())
    above = by_score.sort("score", descending=True).select(pl.col("cases", "people").cum_sum())
    hits, called = above["cases"].to_numpy(), above["people"].to_numpy()
    recall, false_calls = hits / hits[-1], (called - hits) / (called[-1] - hits[-1])
    ordered = scores.sort("probability", "person")
    count = int(np.clip(len(scores) // _BIN_PEOPLE, *_BINS))
    cases, predicted = (np.array_split(ordered[name].to_numpy(), count) for name in ("is_case", "probability"))
    low, high = zip(*(wilson_interval(own.sum(), len(own)) for own in cases), strict=True)
    calibration = {"x": [own.mean() for own in predicted], "y": [own.mean() for own in cases], "low": low, "high": high}
    curves = [
        pl.DataFrame({"curve": "roc", "x": np.append(0, false_calls), "y": np.append(0, recall)}),
        pl.DataFrame({"curve": "precision_recall", "x": recall, "y": hits / called}),
        pl.DataFrame({"curve": "calibration", **calibration}),
    ]
    return pl.concat(curves, how="diagonal")


def draw_curves(scores: pl.DataFrame, titles: dict[str, str]) -> Drawing:
    """The rows of one evaluation, with the headline model first."""
    figure, panels = new_figure(3, height=3.2)
    models = scores.partition_by("matrix")
    tables = [curve_table(rows).select(pl.lit(rows["matrix"][0]).alias("matrix"), pl.all()) for rows in models]
    for axes, (curve, (title, x, y)) in zip(panels, _AXES.items(), strict=True):
        chance = [models[0]["is_case"].mean()] * 2 if curve == "precision_recall" else [0, 1]
        axes.plot([0, 1], np.array(chance), color="0.7", linewidth=0.8, linestyle="--")
        axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        for index, table in enumerate(tables):
            _draw_curve(axes, table.filter(pl.col("curve") == curve), index)
    names = [short(titles[table["matrix"][0]], 36) for table in tables]
    figure.legend(panels[0].lines[1:], names, loc="outside lower center", ncols=3)
    frozen = scores["evaluation"][0] == VALIDATION
    return Drawing(
        name="model_curves_validation" if frozen else "model_curves",
        title="The frozen model on new people" if frozen else "Out-of-fold performance",
        caption=(
            "Each person counts once. Dashed lines show chance, and perfect calibration. Calibration is that of the "
            "headline model, with 95% intervals; it and precision depend on the share of cases."
        ),
        figure=figure,
        table=pl.concat(tables),
    )


def _draw_curve(axes: Axes, points: pl.DataFrame, index: int) -> None:
    curve, colour = points["curve"][0], PALETTE[(index + 1) % len(PALETTE)] if index else "0.15"
    if curve != "calibration":
        steps = "default" if curve == "roc" else "steps-pre"
        width, layer = (1.0, 2) if index else (1.6, 3)
        axes.plot(points["x"], points["y"], color=colour, linewidth=width, zorder=layer, drawstyle=steps)
    elif not index:
        axes.vlines(points["x"], points["low"], points["high"], color="0.6", linewidth=1)
        axes.plot(points["x"], points["y"], "o", color=colour, markersize=3.5)
