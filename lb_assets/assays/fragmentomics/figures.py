"""The figures of fragmentomics."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lb_assets.assays.fragmentomics.accounting import FATES
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.plots import Drawing, draw_profiles, group_profiles, new_figure

_LONGEST_SHOWN = 450
_MOTIFS_SHOWN = 20


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    if "length_histogram" in cohort.matrices:
        yield _lengths(cohort)
    if "short_long_ratio" in cohort.matrices:
        yield _regions(cohort)
    if "end_motifs" in cohort.matrices:
        yield _motifs(cohort)
    yield _read_fates(cohort)


def _lengths(cohort: Cohort) -> Drawing:
    histogram = cohort.matrices["length_histogram"]
    shares = (100 * histogram.values / histogram.values.sum(axis=0))[:_LONGEST_SHOWN]
    table = group_profiles(histogram.features[:_LONGEST_SHOWN], shares, cohort.groups(histogram.samples))
    figure, (axes,) = new_figure()
    draw_profiles(axes, np.arange(1, _LONGEST_SHOWN + 1), table, cohort.colours())
    axes.axvline(150, color="0.6", linewidth=0.8, linestyle=":")
    axes.set(xlabel="Fragment length (bp)", ylabel="Fragments (%)", xlim=(50, _LONGEST_SHOWN), ylim=(0, None))
    caption = f"{_spread(histogram.samples)} Short fragments lie left of the dotted line."
    return Drawing("fragment_lengths", "Fragment lengths", caption, figure, table)


def _regions(cohort: Cohort) -> Drawing:
    ratios = cohort.matrices["short_long_ratio"]
    table = group_profiles(ratios.features, ratios.values, cohort.groups(ratios.samples))
    chromosomes = np.array([window.rpartition(":")[0].removeprefix("chr") for window in ratios.features])
    firsts = np.flatnonzero(np.append(True, chromosomes[1:] != chromosomes[:-1]))
    lasts = np.append(firsts[1:], len(chromosomes))
    figure, (axes,) = new_figure()
    draw_profiles(axes, np.arange(len(chromosomes)), table, cohort.colours(), marked=len(chromosomes) < 60)
    for first, last in list(zip(firsts, lasts, strict=True))[1::2]:
        axes.axvspan(first - 0.5, last - 0.5, color="0.95", zorder=0, linewidth=0)
    axes.set_xticks(((firsts + lasts - 1) / 2)[:60], chromosomes[firsts][:60], fontsize=8)
    axes.set(xlabel="Chromosome", ylabel="Short / long", xlim=(-0.5, len(chromosomes) - 0.5))
    axes.set_ylim(0, 1.1 * (table.select(pl.col("p90").fill_nan(None).max()).item() or 1))
    caption = f"Fragments of 100 to 150 bp over those of 151 to 220 bp, in 5 Mb windows. {_spread(ratios.samples)}"
    return Drawing("short_long_ratio", ratios.info.title, caption, figure, table)


def _motifs(cohort: Cohort) -> Drawing:
    motifs = cohort.matrices["end_motifs"]
    commonest = np.argsort(-motifs.values.mean(axis=1), kind="stable")[:_MOTIFS_SHOWN]
    names = [motifs.features[row] for row in commonest]
    table = group_profiles(names, 100 * motifs.values[commonest], cohort.groups(motifs.samples))
    figure, (axes,) = new_figure()
    draw_profiles(axes, np.arange(len(names)), table, cohort.colours(), marked=True, joined=False)
    axes.set_xticks(range(len(names)), names, rotation=90, family="monospace")
    axes.set(ylabel="Fragment ends (%)", ylim=(0, None))
    caption = f"The {len(names)} commonest of the 256 motifs. {_spread(motifs.samples)}"
    return Drawing("end_motifs", "End motifs", caption, figure, table)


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
    axes.set(xlabel="Read pairs, or rows of a fragment file (%)", xlim=(0, 125), xticks=range(0, 101, 20))
    axes.invert_yaxis()
    caption = "All samples together. Each is counted under the first filter that removed it."
    return Drawing("read_filters", "What each filter removed", caption, figure, table)


def _spread(samples: list[str]) -> str:
    return "Median of the samples, with the 10th to 90th percentile shaded." if len(samples) > 1 else ""
