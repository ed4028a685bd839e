"""The look of every figure, and the plots that any assay can use."""

import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter
from numpy.typing import NDArray

from lb_assets.cohort.data import PALETTE
from lb_assets.cohort.figure_files import figure_key, write_figure

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.35",
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or every tick label is measured again, to place the title
    "legend.frameon": False,
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # quicker, and text is then as wide in the PNG as in the SVG
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # alike in width, so that an SVG's text fits without the first
}


@dataclass(frozen=True)
class Drawing:
    """A figure with the table that it was drawn from."""

    name: str
    title: str
    caption: str
    figure: Figure
    table: pl.DataFrame

    def save(self, path: Path) -> None:
        """As the PNG file `path`, and as an SVG file beside it."""
        write_figure(self.figure, path)

    def save_unless_kept(self, path: Path, kept: Path, code: str) -> None:
        """As `save`. The folder `kept` has the last files of each name, which serve again for an equal figure."""
        key, key_file = figure_key(self.figure, code), kept / f"{self.name}.key"
        copies = {own: kept / own.name for own in (path, path.with_suffix(".svg"))}
        with suppress(FileNotFoundError):
            if key_file.read_text() == key:
                for own, copy in copies.items():
                    shutil.copyfile(copy, own)
                return
        self.save(path)
        if key:
            kept.mkdir(exist_ok=True)
            key_file.unlink(missing_ok=True)
            for own, copy in copies.items():
                shutil.copyfile(own, copy)
            key_file.write_text(key)


def figure_style() -> AbstractContextManager[None]:
    """Draw and save inside this context. It leaves a notebook's own settings as they were."""
    return mpl.rc_context(STYLE)


def new_figure(panels: int = 1, *, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def group_profiles(features: list[str], values: NDArray, groups: list[str]) -> pl.DataFrame:
    """The median and the 10th and 90th percentile of each feature in each group."""
    frames = []
    for group in dict.fromkeys(groups):
        members = values[:, np.array(groups) == group]
        assessed = np.isfinite(members).any(axis=1)
        quantiles = np.full((3, len(features)), np.nan)
        if assessed.any():
            quantiles[:, assessed] = np.nanquantile(members[assessed], [0.1, 0.5, 0.9], axis=1)
        columns = dict(zip(("p10", "median", "p90"), quantiles, strict=True))
        frames.append(pl.DataFrame({"group": group, "samples": members.shape[1], "feature_id": features, **columns}))
    return pl.concat(frames)


def draw_profiles(
    axes: Axes,
    x: NDArray,
    profiles: pl.DataFrame,
    colours: dict[str, str],
    *,
    marked: bool = False,
    joined: bool = True,
) -> None:
    handles = {}
    for index, (group, colour) in enumerate(colours.items()):
        rows = profiles.filter(pl.col("group") == group)
        if rows.is_empty():
            continue
        at = x if joined else x + 0.5 * (index - (len(colours) - 1) / 2) / len(colours)
        if joined:
            axes.fill_between(at, rows["p10"], rows["p90"], color=colour, alpha=0.18, linewidth=0)
        else:
            axes.vlines(at, rows["p10"], rows["p90"], color=colour, alpha=0.3, linewidth=5)
        style = ("o" if marked else "") + ("-" if joined else "")
        (line,) = axes.plot(at, rows["median"], style, color=colour, linewidth=1.3, markersize=3.5)
        handles[f"{short(group)} (n = {rows['samples'][0]})"] = line
    add_legend(axes, handles)


def draw_strips(
    axes: Axes, values: NDArray, groups: list[str], colours: dict[str, str], tested: NDArray | None = None
) -> None:
    """One point a sample, with each group's mean as a bar.

    The mean is of the `tested` values, if those differ. Samples that have only a tested value are counted under it.
    """
    tested = values if tested is None else tested
    for index, (group, colour) in enumerate(colours.items()):
        own = (np.array(groups) == group) & np.isfinite(tested)
        members = values[own & np.isfinite(values)]
        if hidden := own.sum() - len(members):
            axes.text(index, 0.02, f"{hidden} out of\nrange", transform=axes.get_xaxis_transform(), ha="center", size=7)
            axes.margins(y=0.2)
        if len(members):
            jitter = (np.arange(len(members)) * 0.618 + 0.5) % 1 - 0.5
            axes.scatter(index + 0.4 * jitter, members, s=14, color=colour, alpha=0.75, linewidths=0)
            axes.hlines(tested[own].mean(), index - 0.3, index + 0.3, color="0.15", linewidth=1.2)
    axes.set_xticks(range(len(colours)), [short(group) for group in colours], rotation=30, ha="right")
    axes.set_xlim(-0.6, len(colours) - 0.4)


def draw_volcano(axes: Axes, effects: NDArray, p: NDArray, passes: NDArray, names: list[str]) -> None:
    """The clearest feature comes first. `names` label the first few, in the middle, which a volcano leaves empty."""
    heights = -np.log10(np.maximum(p, 1e-300))
    for own, colour in (
        (~passes, "#b5b5b5"),
        (passes & (effects > 0), PALETTE[1]),
        (passes & (effects <= 0), PALETTE[0]),
    ):
        axes.scatter(effects[own], heights[own], 12 if len(p) < 2000 else 6, colour, linewidths=0, alpha=0.85)
    for place, (name, effect, height) in enumerate(zip(names, effects, heights, strict=False)):
        line = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "patchA": None, "relpos": (int(effect > 0), 0.5)}
        at = (0.5, 0.96 - 0.065 * place)
        label = axes.annotate(name, (effect, height), at, "data", "axes fraction", line, ha="center", size=7.5)
        label.set_in_layout(False)
    reach = 1.1 * (np.abs(effects).max() or 1)
    axes.set(xlim=(-reach, reach), ylim=(0, 1.15 * max(heights.max(), 3)))
    axes.locator_params(nbins=5)


def draw_groups(axes: Axes, x: NDArray, y: NDArray, groups: list[str], colours: dict[str, str]) -> None:
    members = {group: np.array(groups) == group for group in colours if group in groups}
    points = [
        axes.scatter(x[own], y[own], s=18, color=colours[g], alpha=0.8, linewidths=0) for g, own in members.items()
    ]
    add_legend(axes, dict(zip((f"{short(g)} (n = {own.sum()})" for g, own in members.items()), points, strict=True)))


def add_legend(axes: Axes, handles: dict[str, Any]) -> None:
    axes.legend(handles.values(), handles, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4)


def show_percent(axes: Axes, which: str = "y") -> None:
    """Give one axis a log scale of percentages."""
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{np.format_float_positional(100 * share, 8, trim='-')}%"))
    axis.set_minor_formatter(NullFormatter())


def mark_chromosomes(axes: Axes, chroms: NDArray, *, shaded: bool = True) -> None:
    """Label an x axis that has one position for each of `chroms`. A label that would touch the last is left out."""
    firsts = np.flatnonzero(np.append(True, chroms[1:] != chroms[:-1]))
    lasts = np.append(firsts[1:], len(chroms))
    labels: dict[float, str] = {}
    for number, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        if shaded and number % 2:
            axes.axvspan(first - 0.5, last - 0.5, color="0.95", zorder=0, linewidth=0)
        elif number and not shaded:
            axes.axvline(first - 0.5, color="0.35", linewidth=0.4)
        if (middle := (first + last - 1) / 2) - max(labels, default=-np.inf) > len(chroms) / 42:
            labels[middle] = short(chroms[first].removeprefix("chr"), 8)
    axes.set_xticks(list(labels), list(labels.values()), fontsize=8)
    axes.set(xlabel="Chromosome", xlim=(-0.5, len(chroms) - 0.5))


def short(text: str, width: int = 24) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def spread(samples: list[str]) -> str:
    """The caption of `draw_profiles`."""
    return "Median of the samples, with the 10th to 90th percentile shaded." if len(samples) > 1 else ""


_MAX_ENTRIES = 15


def add_group_legend(figure: Figure, colours: dict[str, str]) -> None:
    if 1 < len(colours) <= _MAX_ENTRIES:
        handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours.values()]
        labels = [short(group, 18) for group in colours]
        figure.legend(handles, labels, loc="outside upper right", ncols=5, handletextpad=0, borderpad=0)
