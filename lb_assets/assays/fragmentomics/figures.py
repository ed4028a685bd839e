"""The figures of fragmentomics."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lb_assets.assays.fragmentomics.accounting import FATES
from lb_assets.assays.fragmentomics.motifs import LETTERS, breakpoint_shape
from lb_assets.assays.fragmentomics.region_figures import draw_arms, draw_diversity, draw_intervals, draw_ratios, spread
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.plots import Drawing, draw_profiles, group_profiles, new_figure

_LONGEST_SHOWN = 450
_MOTIFS_SHOWN = 20


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    arms = "arm_z_scores" if "arm_z_scores" in cohort.matrices else "arm_depth"
    drawers = {
        "length_histogram": _lengths,
        "short_long_ratio": draw_ratios,
        arms: draw_arms,
        "end_motifs": _motifs,
        "breakpoint_motifs": _breakpoints,
        "regional_mds": draw_diversity,
        "interval_end_motifs": _motifs,
    }
    yield from (draw(cohort, cohort.matrices[name]) for name, draw in drawers.items() if name in cohort.matrices)
    yield from draw_intervals(cohort)
    yield _read_fates(cohort)


def _lengths(cohort: Cohort, histogram: Matrix) -> Drawing:
    shares = (100 * histogram.values / histogram.values.sum(axis=0))[:_LONGEST_SHOWN]
    table = group_profiles(histogram.features[:_LONGEST_SHOWN], shares, cohort.groups(histogram.samples))
    figure, (axes,) = new_figure()
    draw_profiles(axes, np.arange(1, _LONGEST_SHOWN + 1), table, cohort.colours())
    axes.axvline(150, color="0.6", linewidth=0.8, linestyle=":")
    axes.set(xlabel="Fragment length (bp)", ylabel="Fragments (%)", xlim=(50, _LONGEST_SHOWN), ylim=(0, None))
    caption = f"{spread(histogram.samples)} Short fragments lie left of the dotted line."
    return Drawing("fragment_lengths", "Fragment lengths", caption, figure, table)


def _motifs(cohort: Cohort, motifs: Matrix) -> Drawing:
    commonest = np.argsort(-motifs.values.mean(axis=1), kind="stable")[:_MOTIFS_SHOWN]
    names = [motifs.features[row] for row in commonest]
    table = group_profiles(names, 100 * motifs.values[commonest], cohort.groups(motifs.samples))
    figure, (axes,) = new_figure()
    draw_profiles(axes, np.arange(len(names)), table, cohort.colours(), marked=True, joined=False)
    axes.set_xticks(range(len(names)), names, rotation=90, family="monospace")
    axes.set(ylabel="Fragment ends (%)", ylim=(0, None))
    caption = f"The {len(names)} commonest of the 256 motifs. {spread(motifs.samples)}"
    return Drawing(motifs.info.name, motifs.info.title, caption, figure, table)


def _breakpoints(cohort: Cohort, motifs: Matrix) -> Drawing:
    letters = np.array([list(motif) for motif in motifs.features])
    outside, inside = breakpoint_shape(letters.shape[1])
    places = [f"{at:+}" for at in range(-outside, inside + 1) if at]
    # An empty row after each letter breaks the line.
    names = [f"{letter} at {at}" if at else "" for letter in LETTERS for at in (*places, "")]
    gap = np.full((1, len(motifs.samples)), np.nan)
    shares = np.vstack([part for letter in LETTERS for part in (100 * (letters == letter).T @ motifs.values, gap)])
    table = group_profiles(names, shares, cohort.groups(motifs.samples))
    figure, (axes,) = new_figure(height=2.6)
    draw_profiles(axes, np.arange(len(names)), table, cohort.colours(), marked=True)
    for index, letter in enumerate(LETTERS):
        cut = index * (len(places) + 1) + outside - 0.5
        axes.axvline(cut, color="0.6", linewidth=0.8, linestyle=":")
        axes.text(cut + 0.15, 0.03, letter, transform=axes.get_xaxis_transform(), fontsize=11, fontweight="bold")
    shown = [place for place, name in enumerate(names) if name]
    axes.set_xticks(shown, places * len(LETTERS), fontsize=8)
    axes.set(xlabel="Position from the cut", ylabel="Fragment ends (%)", ylim=(0, None))
    caption = f"Each base around the cut; the fragment lies right of the dotted line. {spread(motifs.samples)}"
    return Drawing("breakpoint_motifs", motifs.info.title, caption, figure, table.filter(pl.col("feature_id") != ""))


def _read_fates(cohort: Cohort) -> Drawing:
    # A pair is two records of an alignment and one of a fragment file.
    filters = cohort.tables["read_filters"].join(
        cohort.samples.select("sample_id", "fragments"), on="sample_id", maintain_order="left"
    )
    per_pair = (pl.col("records").filter(pl.col("fate") == "used").first() // pl.col("fragments")).over("sample_id")
    pairs = filters.with_columns(pairs=(pl.col("records") + per_pair - 1) // per_pair)
    totals = pairs.group_by("fate", maintain_order=True).agg(pl.col("pairs").sum())
    table = totals.with_columns(percent=100 * pl.col("pairs") / pl.col("pairs").sum()).filter(pl.col("pairs") > 0)
    figure, (axes,) = new_figure(height=0.9 + 0.26 * len(table))
    colours = [PALETTE[0] if fate == "used" else "0.65" for fate in table["fate"]]
    bars = axes.barh([FATES[fate] for fate in table["fate"]], table["percent"], color=colours)
    axes.bar_label(bars, [f" {count:,} ({percent:.1f}%)" for _, count, percent in table.rows()], fontsize=8)
    axes.set(xlabel="Read pairs, single reads, or rows of a fragment file (%)", xlim=(0, 125), xticks=range(0, 101, 20))
    axes.invert_yaxis()
    caption = "All samples together. Each is counted under the first filter that removed it."
    return Drawing("read_filters", "What each filter removed", caption, figure, table)
