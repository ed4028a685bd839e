"""DELFI: short/long ratios of 100 kb bins, of windows within arms, and of arms."""

import polars as pl

from lb_assets.assays.fragmentomics.bins import CORRECTED, COUNTS, MIN_FILLED_SHARE

MIN_WINDOW_FRAGMENTS = 100
MIN_ARM_FRAGMENTS = 1000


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
