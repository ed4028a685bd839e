"""DELFI: fragments by midpoint in GC-corrected 100 kb bins, and the short/long ratios of bins, windows and arms."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.contract import Measures
from lb_assets.formats.genome import SEX_CHROMOSOMES, chromosome_arms
from lb_assets.reads import kernels
from lb_assets.reads.kernels import ALL_BASES, BIN_SIZE, GC_BASES
from lb_assets.reads.selection import Reads

_LEVELS = 400
_GRID_POINTS = 41


def loess(x: NDArray, y: NDArray, at: NDArray, *, span: float = 0.75) -> NDArray[np.float64]:
    """The fit of each column of `y` on `x`, at `at`. It is held level in the outer 0.5% of `x` at each end.

    `x` is rounded to 400 levels and the fit is interpolated from a grid, so the cost hardly grows with it.
    """
    if np.ptp(x) == 0:
        return np.tile(y.mean(axis=0), (len(at), 1))
    levels = np.linspace(x.min(), x.max(), _LEVELS)
    level_of = np.rint((x - x.min()) / np.ptp(x) * (_LEVELS - 1)).astype(np.int64)
    sizes = np.bincount(level_of, minlength=_LEVELS)
    means = np.column_stack([np.bincount(level_of, column, _LEVELS) for column in y.T]) / np.maximum(sizes, 1)[:, None]
    grid = np.linspace(np.quantile(x, 0.005), np.quantile(x, 0.995), _GRID_POINTS)
    fits = []
    for point in grid:
        distances = np.abs(levels - point)
        nearest = np.argsort(distances)
        reach = distances[nearest[np.searchsorted(np.cumsum(sizes[nearest]), span * len(x))]] + levels[1] - levels[0]
        root_weights = np.sqrt(sizes * np.clip(1 - (distances / reach) ** 3, 0, None) ** 3)[:, None]
        design = np.vander((levels - point) / reach, 3, increasing=True)
        fits.append(np.linalg.lstsq(design * root_weights, means * root_weights)[0][0])
    return np.column_stack([np.interp(at, grid, column) for column in np.transpose(fits)])


COUNTS = ("fragments", "short", "long")
CORRECTED = tuple(f"{name}_corrected" for name in COUNTS)
IS_AUTOSOMAL = ~pl.col("chrom").is_in(list(SEX_CHROMOSOMES))
MIN_KNOWN_SHARE = 0.9
MIN_OPEN_SHARE = 0.5
MIN_BINS_TO_CORRECT = 20
MIN_FILLED_SHARE = 0.5
MIN_OFF_TARGET_FRAGMENTS = 2000
_PILE_UP_FOLD = 5

MIN_WINDOW_FRAGMENTS = 100
MIN_ARM_FRAGMENTS = 1000


def contig_bins(reads: Reads, contig: str, window_size: int) -> pl.DataFrame:
    """The bins of a contig with fragments. `open` is the share that is neither targeted nor blacklisted.

    Bins with the same `window` lie in one window of the grid, and on one arm or on none.
    """
    length = max(reads.lengths[contig], reads.store.index.extents[contig])
    starts, arms = np.arange(0, length, BIN_SIZE), chromosome_arms(reads.build, {contig: length})
    on_arm = np.select([(starts >= arm.start) & (starts < arm.end) for arm in arms], range(len(arms)), len(arms))
    is_first = (starts % window_size == 0) | (np.diff(on_arm, prepend=-1) != 0)
    return pl.DataFrame(
        {
            "chrom": contig,
            "start": starts,
            "end": starts + BIN_SIZE,
            "arm": pl.Series([*(arm.name for arm in arms), None], dtype=pl.String).gather(on_arm),
            "window": np.maximum.accumulate(starts * is_first),
            "open": reads.open_bases(contig, np.append(starts, starts[-1] + BIN_SIZE)) / BIN_SIZE,
        }
    )


def gc_content(sequence: kernels.Bounded | None, bins: int) -> NDArray[np.float64] | None:
    """NaN for a bin that is not mostly known."""
    if not sequence:
        return None
    bases = np.zeros((bins, 2), np.int64)
    kernels.count_bin_bases(*sequence, bases)
    known = bases[:, ALL_BASES] >= MIN_KNOWN_SHARE * BIN_SIZE
    return np.where(known, bases[:, GC_BASES] / np.maximum(bases[:, ALL_BASES], 1), np.nan)


def with_counts(bins: pl.DataFrame, counts: NDArray[np.int64], gc: NDArray[np.float64] | None) -> pl.DataFrame:
    """A bin is `usable` if it lies on an arm, and is mostly open and, with a reference, known."""
    usable = bins["arm"].is_not_null().to_numpy() & (bins["open"].to_numpy() >= MIN_OPEN_SHARE)
    known = (
        {"gc": np.full(len(bins), np.nan), "usable": usable}
        if gc is None
        else {"gc": gc, "usable": usable & np.isfinite(gc)}
    )
    added = pl.DataFrame(known | dict(zip(COUNTS, counts.T, strict=True)), nan_to_null=True)
    return bins.hstack(added)["chrom", "start", "end", "arm", "gc", "open", "usable", *COUNTS]


def correct_bins(bins: pl.DataFrame) -> pl.DataFrame:
    """Add each count over its LOESS fit on GC, scaled to the mean. It is null without GC, and unless `usable`."""
    counts, gc = bins.select(COUNTS).to_numpy(), bins["gc"].to_numpy()
    usable = bins["usable"].to_numpy() & np.isfinite(gc)
    fitted = usable & (counts[:, 0] > 0)
    corrected = np.full(counts.shape, np.nan)
    if np.count_nonzero(fitted) >= MIN_BINS_TO_CORRECT:
        densities = counts / np.maximum(bins["open"].to_numpy(), MIN_OPEN_SHARE)[:, None]
        fitted &= densities[:, 0] <= _PILE_UP_FOLD * np.median(densities[fitted, 0]) + 20
        mean = densities[fitted].mean(axis=0)
        expected = loess(gc[fitted], densities[fitted], gc[usable])
        corrected[usable] = counts[usable] * mean / np.maximum(expected, np.maximum(0.1 * mean, 1e-9))
    return bins.hstack(pl.DataFrame(corrected, CORRECTED, orient="row", nan_to_null=True))


def spans_the_genome(bins: pl.DataFrame) -> bool:
    """Whether the off-target fragments of a panel are enough, and more than the fringes of its targets."""
    counts = bins.filter(IS_AUTOSOMAL, "usable")["fragments"].to_numpy()
    return bool(counts.sum() >= MIN_OFF_TARGET_FRAGMENTS and (counts > 0).mean() >= MIN_FILLED_SHARE)


def sex_chromosome_depths(reads: Reads, bins: pl.DataFrame) -> Measures:
    """Not assessed for reads that were cut down to autosomes, where a lack of X and Y means nothing."""
    counts = dict(bins.group_by("chrom").agg(pl.sum("fragments")).filter(pl.col("fragments") > 0).rows())
    sizes = {name: int(reads.open_bases(name, np.array([0, length]))[0]) for name, length in reads.lengths.items()}
    autosomes = [name for name in counts if name not in SEX_CHROMOSOMES and sizes[name]]
    if not autosomes or "chrX" not in counts:
        return {"x_ratio": None, "y_ratio": None}
    density = sum(counts[name] for name in autosomes) / sum(sizes[name] for name in autosomes)
    ratios = {name: counts.get(name, 0) / size / density for name, size in sizes.items() if size}
    return {"x_ratio": ratios.get("chrX"), "y_ratio": ratios.get("chrY")}


def bin_ratios(bins: pl.DataFrame) -> pl.DataFrame:
    return _with_ratios(bins, pl.lit(True))


def window_ratios(bins: pl.DataFrame, size: int) -> pl.DataFrame:
    """Usable bins summed on a fixed grid that is cut at centromeres, so that every sample has the same windows."""
    grid_end = (pl.col("start") // size + 1) * size
    # Where the next bin is on no arm, this one ends the arm. A contig's own end is not known in every sample.
    arm_end = pl.when(pl.col("arm").shift(-1, fill_value="").over("chrom").is_null()).then("end")
    windows = (
        bins.with_columns(grid_end=grid_end, arm_end=arm_end)
        .drop_nulls("arm")
        .group_by("chrom", "arm", "grid_end", maintain_order=True)
        .agg(pl.min("start"), pl.min("arm_end"), **_sums())
        .filter(pl.col("fragments") > 0)
        .select("chrom", "start", pl.coalesce("arm_end", "grid_end").alias("end"), "arm", "bins", *COUNTS, *CORRECTED)
    )
    return _with_ratios(windows, pl.col("short") + pl.col("long") >= MIN_WINDOW_FRAGMENTS)


def arm_ratios(bins: pl.DataFrame) -> pl.DataFrame:
    """With `depth`: fragments per open base over that of the median arm, GC-corrected where the bins are.

    It is null for an arm with few fragments, or with none in most bins, and where only one arm is left.
    """
    counted = pl.col("fragments_corrected" if bins["fragments_corrected"].count() else "fragments")
    usable = pl.col("usable")
    arms = (
        bins.drop_nulls("arm")
        .group_by("chrom", "arm", maintain_order=True)
        .agg(
            **_sums(),
            counted=counted.filter(usable).sum(),
            open=pl.col("open").filter(usable).sum(),
            filled=(pl.col("fragments") > 0).filter(usable).mean(),
        )
    )
    assessed = (pl.col("fragments") >= MIN_ARM_FRAGMENTS) & (pl.col("filled") >= MIN_FILLED_SHARE)
    density = pl.col("counted") / pl.col("open")
    depth = pl.when(assessed & (assessed.sum() > 1)).then(density / density.filter(assessed).median())
    arms = arms.select("chrom", "arm", "bins", *COUNTS, *CORRECTED, depth=depth)
    return _with_ratios(arms, pl.col("short") + pl.col("long") >= MIN_WINDOW_FRAGMENTS)


def _sums() -> dict[str, pl.Expr]:
    columns = {name: pl.col(name).filter(pl.col("usable")) for name in (*COUNTS, *CORRECTED)}
    sums = {name: pl.when(column.count() > 0).then(column.sum()) for name, column in columns.items()}
    return {"bins": pl.col("usable").sum(), **sums}


def _with_ratios(frame: pl.DataFrame, deep_enough: pl.Expr) -> pl.DataFrame:
    assessed = pl.when(deep_enough & (pl.col("long") > 0))
    return frame.with_columns(
        ratio=assessed.then(pl.col("short") / pl.col("long")),
        ratio_corrected=assessed.then(pl.col("short_corrected") / pl.col("long_corrected")),
    )
