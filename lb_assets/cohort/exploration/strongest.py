"""Figures of a comparison: all its features, and the strongest person by person."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.exploration.summaries import Floats
from lb_assets.cohort.plots import Drawing, draw_strips, draw_volcano, new_figure, short
from lb_assets.cohort.stats.effects import FEATURE_FDR
from lb_assets.cohort.units import Units, comparison_units
from lb_assets.study.matrix_info import SHARE, MatrixInfo
from lb_assets.wording import in_sentence, listing, p_value

MAX_PANELS = 4


def strongest_rows(table: pl.DataFrame, count: int = MAX_PANELS) -> pl.DataFrame:
    """The best feature of each matrix, then the second best. Those that pass the false discovery rate come first."""
    best = table.drop_nulls("padj").sort("padj", "p").group_by("matrix", maintain_order=True).head(count)
    place = pl.int_range(pl.len()).over("matrix")
    return best.sort(pl.col("padj") >= FEATURE_FDR, place, "padj", "p", maintain_order=True).head(count)


def feature_values(matrix: Matrix, feature: str, units: Units, *, as_tested: bool = False) -> Floats:
    """Each unit's value as it may be shown, or `as_tested`, with the draws past a detection limit."""
    values = matrix.values if as_tested else matrix.shown
    return units.average(values[[matrix.features.index(feature)]], matrix.samples)[0]


def limits_caption(matrices: Iterable[Matrix]) -> str:
    """A sentence to append to the caption of a figure of `Matrix.shown` values."""
    if all(matrix.stated is None for matrix in matrices):
        return ""
    return " A value past a detection limit is shown at the limit, or left out if that is not stated."


def value_label(matrix: Matrix) -> str:
    """What its values are, on the tested scale."""
    info = matrix.info
    by_scale = {"counts": "log2 normalised count", "abundance": f"log2 {info.units or 'abundance'}", "beta": "M-value"}
    unnamed = f"{info.title} (log)" if info.scale == "log" else info.title
    return short(info.quantity or by_scale.get(info.scale) or info.units or unnamed, 30)


def label_values(axes: Axes, matrix: Matrix, feature: str) -> None:
    """Name the y axis of one feature's values. A summary measure is in units of its own."""
    if not matrix.info.of_measures:
        axes.set_ylabel(matrix.info.feature_quantities.get(feature) or value_label(matrix))
        return
    unit = matrix.info.feature_units.get(feature, "")
    axes.set_ylabel(short(matrix.info.title_of(feature) + ("" if unit in ("", SHARE) else f" ({unit})"), 30))
    if unit == SHARE:
        axes.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")


def draw_group_features(cohort: Cohort, contrast: pl.DataFrame) -> Drawing | None:
    design, units, colours = cohort.design, comparison_units(cohort), cohort.colours()
    groups = [design.case_name] * units.cases + [design.control_name] * units.controls
    compared = {group: colours[group] for group in (design.control_name, design.case_name)}
    return draw_strongest(cohort, contrast, units, groups, compared, name="strongest_features")


def draw_strongest(
    cohort: Cohort, table: pl.DataFrame, units: Units, groups: list[str], colours: dict[str, str], *, name: str
) -> Drawing | None:
    """`groups` has each unit's group."""
    if (best := strongest_rows(table, MAX_PANELS if len(colours) <= 4 else 2)).is_empty():
        return None
    figure, panels = new_figure(len(best), height=2.7)
    shown, notes = [], list[str]()
    for axes, row in zip(panels, best.rows(named=True), strict=True):
        matrix, feature = cohort.matrices[row["matrix"]], row["feature_id"]
        values = feature_values(matrix, feature, units)
        if units.paired:
            axes.plot([1, 0], np.reshape(values, (2, -1)), color="0.8", linewidth=0.6, zorder=0)
        draw_strips(axes, values, groups, colours, tested := feature_values(matrix, feature, units, as_tested=True))
        notes += _gaps(matrix.info, feature, np.array(groups)[np.isnan(tested)].tolist())
        axes.locator_params("y", nbins=4)
        title = short(matrix.info.title_of(feature).removeprefix("the "))
        axes.set_title(f"{title}\nadjusted p = {p_value(row['padj'])}")
        label_values(axes, matrix, feature)
        names = {"matrix": row["matrix"], "feature_id": feature, "samples": list(map(",".join, units.members))}
        shown.append(pl.DataFrame(names | {"group": groups, "value": values}))
    caption = (
        f"One point for each person ({listing((f'{groups.count(own):,} {own}' for own in colours), 9)}), with the mean "
        "as a bar. These features were picked for their difference, so expect a smaller one in new samples."
    )
    if any(len(members) > 1 for members in units.members):
        caption += " A person's samples are averaged."
    caption += "".join(notes)
    caption += limits_caption(cohort.matrices[name] for name in best["matrix"])
    if not (best["padj"] < FEATURE_FDR).any():
        caption += f" None passes a false discovery rate of {FEATURE_FDR:.0%}: chance gives gaps like these."
    return Drawing(name, "The strongest features", caption, figure, pl.concat(shown))


def _gaps(info: MatrixInfo, feature: str, lacking: list[str]) -> Iterator[str]:
    """What a panel's points leave out or are not, for its caption. `lacking` has the group of each without a value."""
    name = in_sentence(info.title_of(feature))
    if lacking:
        counts = listing(f"{count:,} {group}" for group, count in Counter(lacking).items())
        yield f" For {name}, {counts} had no value, and the points and the mean leave them out."
    if feature in info.feature_calls:
        yield f" Where nothing was detected, {name} is an estimate within noise, and no sign of a tumour."


_MATRICES_SHOWN = 4
_POINTS_SHOWN = 20_000
_HITS_NAMED = 7


def draw_effects(cohort: Cohort, contrast: pl.DataFrame) -> Iterator[Drawing]:
    """A volcano plot for each matrix. Summary measures have a table instead."""
    tested = contrast.drop_nulls("p").sort("p_cautious", maintain_order=True)
    names = [
        name for name in tested["matrix"].unique(maintain_order=True) if not cohort.matrices[name].info.of_measures
    ]
    if not (names := names[:_MATRICES_SHOWN]):
        return
    figure, panels = new_figure(len(names), height=3.1)
    shown = []
    for axes, name in zip(panels, names, strict=True):
        info, rows = cohort.matrices[name].info, tested.filter(matrix=name)
        column, quantity = _effect_axis(cohort.matrices[name], rows)
        rows = rows.select(*dict.fromkeys(["matrix", "feature_id", "difference", column, "p_cautious", "padj"]))
        thinned = rows.slice(_POINTS_SHOWN).gather_every(len(rows) // _POINTS_SHOWN + 1)
        shown.append(rows := pl.concat([rows.head(_POINTS_SHOWN), thinned]))
        passes = rows["padj"].to_numpy() < FEATURE_FDR
        hits = rows["feature_id"].head(min(passes.sum(), _HITS_NAMED // len(names) + 1))
        labels = [short(info.title_of(feature).removeprefix("the "), 24) for feature in hits]
        draw_volcano(axes, rows[column].to_numpy(), rows["p_cautious"].to_numpy(), passes, labels)
        axes.set(title=short(info.title, 36), xlabel=quantity)
    panels[0].set_ylabel("-log10 p")
    design = cohort.design
    caption = (
        f"One point for each feature. At a false discovery rate of 5%, red is higher in {design.case_name} "
        f"and blue is higher in {design.control_name}. The clearest of those are named."
    )
    yield Drawing("group_effects", "Differences between the groups", caption, figure, pl.concat(shown, how="diagonal"))


def _effect_axis(matrix: Matrix, rows: pl.DataFrame) -> tuple[str, str]:
    """The column to plot, and its quantity. Features with no common unit are each in their own standard deviation."""
    if (info := matrix.info).scale in ("counts", "abundance"):
        return "difference", "log2 fold change"
    if np.isfinite(rows["beta_difference"].cast(pl.Float64).to_numpy()).all():
        return "beta_difference", "Difference in methylation (beta)"
    if (info.scale == "log" and info.units) or not np.isfinite(rows["effect_size"].to_numpy()).all():
        return "difference", f"Difference in {value_label(matrix)}"
    return "effect_size", "Effect size (SD)"
