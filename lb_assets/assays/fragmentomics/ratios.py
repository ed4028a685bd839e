"""Short/long ratios on autosomes: counted and GC-corrected in 100 kb bins, then summed to 5 Mb."""

import numpy as np
import polars as pl

from lb_assets.assays.fragmentomics.kernels import ALL_BASES, BIN_SIZE, GC_BASES
from lb_assets.assays.fragmentomics.tally import ContigTally
from lb_assets.cohort.loess import loess
from lb_assets.formats.genome import SEX_CHROMOSOMES

WINDOW_SIZE = 5_000_000
MIN_KNOWN_SHARE = 0.9
MIN_BINS_TO_CORRECT = 20
MIN_WINDOW_FRAGMENTS = 100
_PILE_UP_FOLD = 5
_COUNTS = ("short", "long", "short_corrected", "long_corrected")


def bin_ratios(contigs: dict[str, ContigTally]) -> pl.DataFrame:
    """Every 100 kb bin. Corrected counts are null without GC, and where the bin is not `usable`."""
    autosomes = {name: tally for name, tally in contigs.items() if name not in SEX_CHROMOSOMES and tally.fragments}
    sizes = [len(tally.bins) for tally in autosomes.values()]
    counts = np.concatenate([np.empty((0, 2), np.int64), *(tally.bins for tally in autosomes.values())])
    bases = np.concatenate([np.empty((0, 2), np.int64), *(tally.bases for tally in autosomes.values())])
    starts = np.concatenate([np.empty(0, np.int64), *(np.arange(size) * BIN_SIZE for size in sizes)])
    has_gc = bases[:, ALL_BASES] >= MIN_KNOWN_SHARE * BIN_SIZE
    gc = np.where(has_gc, bases[:, GC_BASES] / np.maximum(bases[:, ALL_BASES], 1), np.nan)
    totals = counts.sum(axis=1)
    usable = (totals > 0) & (has_gc | (not bases.any()))

    corrected = np.full(counts.shape, np.nan)
    if np.count_nonzero(usable & has_gc) >= MIN_BINS_TO_CORRECT:
        fitted = usable & (totals <= _PILE_UP_FOLD * np.median(totals[usable]) + 20)
        mean = counts[fitted].mean(axis=0)
        expected = loess(gc[fitted], counts[fitted], gc[usable])
        corrected[usable] = counts[usable] * mean / np.maximum(expected, np.maximum(0.1 * mean, 1e-9))
    frame = pl.DataFrame(
        {
            "chrom": pl.Series(list(autosomes), dtype=pl.String).gather(np.repeat(np.arange(len(sizes)), sizes)),
            "start": starts,
            "end": starts + BIN_SIZE,
            "gc": gc,
            "usable": usable,
            **dict(zip(_COUNTS, [*counts.T, *corrected.T], strict=True)),
        },
        nan_to_null=True,
    )
    return _with_ratios(frame, pl.lit(True))


def window_ratios(bins: pl.DataFrame) -> pl.DataFrame:
    """Usable bins summed on a fixed grid, so that every sample has the same windows."""
    windows = (
        bins.filter("usable")
        .group_by("chrom", pl.col("start") // WINDOW_SIZE * WINDOW_SIZE, maintain_order=True)
        .agg(
            end=pl.col("start").first() // WINDOW_SIZE * WINDOW_SIZE + WINDOW_SIZE,
            bins=pl.len(),
            **{name: pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()) for name in _COUNTS},
        )
    )
    return _with_ratios(windows, pl.col("short") + pl.col("long") >= MIN_WINDOW_FRAGMENTS)


def _with_ratios(frame: pl.DataFrame, deep_enough: pl.Expr) -> pl.DataFrame:
    assessed = pl.when(deep_enough & (pl.col("long") > 0))
    return frame.with_columns(
        ratio=assessed.then(pl.col("short") / pl.col("long")),
        ratio_corrected=assessed.then(pl.col("short_corrected") / pl.col("long_corrected")),
    )
