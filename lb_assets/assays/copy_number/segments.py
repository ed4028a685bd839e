"""A sample's segments and arms, with the gains and losses among them."""

import polars as pl

from lb_assets.assays.copy_number.correction import Profile
from lb_assets.assays.copy_number.genes import cancer_genes
from lb_assets.assays.copy_number.grid import Grid
from lb_assets.assays.copy_number.mixture import COUNTING_EXCESS, MIN_BASES
from lb_assets.assays.copy_number.solutions import Solution

CALL_Z, FOCAL_Z = 3.5, 6.0
LEAST_CHANGE = 0.35  # copies
_WEIGHT, _RATIO = pl.col("weight"), pl.col("ratio")


def bin_table(grid: Grid, profile: Profile, baseline: float) -> pl.DataFrame:
    """The usable bins. `ratio` is over the `baseline`, and on X over X's own median.

    A run of spikes is a `group` of its own if it is clear enough. Otherwise it joins its segment, without weight.
    """
    columns = {
        "row": profile.rows,
        "arm": grid.arm_of[profile.rows],
        "ratio": profile.ratios / baseline,
        "weight": profile.weights,
        "exposure": profile.exposure,
        "spike": profile.segments < 0,
        "broad": profile.segments,
    }
    on_x, spike = pl.col("chrom") == "chrX", pl.col("spike")
    excess = _RATIO - _RATIO.filter(~spike).mean().over("broad")
    return (
        grid.table[profile.rows]
        .hstack(pl.DataFrame(columns))
        .with_columns(
            ratio=_RATIO / pl.when(on_x).then(_RATIO.filter(on_x).median()).otherwise(1),
            broad=pl.when(~spike).then("broad").forward_fill().backward_fill().over("arm"),
        )
        .drop_nulls("broad")
        .with_columns(excess=excess / (_RATIO - excess).clip(0.05).sqrt())
        .with_columns(run=pl.struct("broad", spike * pl.col("excess").sign()).rle_id().cast(pl.Int64))
        .with_columns(own=spike & (_mean("excess").abs() * _WEIGHT.sum().sqrt() > FOCAL_Z * profile.noise).over("run"))
        .with_columns(
            group=pl.when("own").then(-1 - pl.col("run")).otherwise("broad"),
            weight=pl.when(spike & ~pl.col("own")).then(0).otherwise(_WEIGHT),
        )
        .with_columns(segment=pl.col("group").rle_id().cast(pl.Int64) + 1)
    )


def segment_table(bins: pl.DataFrame, grid: Grid, noise: float, waves: float) -> pl.DataFrame:
    """A broad segment has one level, even where a spike cuts it in two."""
    levels = bins.group_by("group").agg(*_level(noise, waves), focal=pl.len() * grid.size < MIN_BASES)
    spans = bins.group_by("segment", maintain_order=True).agg(
        pl.first("chrom", "start"), pl.last("end"), pl.first("group"), bins=pl.len().cast(pl.Int64)
    )
    return spans.join(levels, on="group", maintain_order="left").drop("group")


def arm_table(bins: pl.DataFrame, grid: Grid, noise: float, waves: float) -> pl.DataFrame:
    """Autosomal arms, without their spikes. `bins` have their segment's `call`."""
    shares = {name: (pl.col("call") == call).mean() for name, call in (("gained", "gain"), ("lost", "loss"))}
    arms = bins.filter(pl.col("chrom") != "chrX", ~pl.col("spike")).group_by("arm", maintain_order=True)
    names = pl.Series([arm.name for arm in grid.arms])
    table = arms.agg(pl.len().cast(pl.Int64).alias("bins"), *_level(noise, waves), **shares).drop("ratio")
    return table.with_columns(arm=names.gather(table["arm"]))


def copies_under(solution: Solution, baseline: float) -> pl.Expr:
    """The tumour's copies, from a `ratio` over `baseline`. Unrounded, since subclones lie between whole numbers."""
    return solution.copies + (_RATIO * baseline / solution.baseline - 1) / solution.step


def call_segments(segments: pl.DataFrame, solution: Solution | None, build: str | None) -> pl.DataFrame:
    """A call has the sign of its ratio. Without a tumour there is none. Copies are for broad autosomal segments."""
    copies, call = pl.lit(None, pl.Float64), pl.lit("none")
    if solution:
        change, z = (_RATIO - 1) / solution.step, pl.col("z").abs()
        # A focal loss of more copies than the tumour has is in the normal cells too.
        is_possible = change * (1 - 2 / z) > -solution.copies - 0.5
        needed = CALL_Z + (FOCAL_Z - CALL_Z) / pl.col("bins") ** 1.5
        is_clear = pl.when("focal").then((z >= needed) & is_possible).otherwise(z >= CALL_Z)
        side = pl.when(change > 0).then(pl.lit("gain")).otherwise(pl.lit("loss"))
        call = pl.when(is_clear & (change.abs() >= LEAST_CHANGE)).then(side).otherwise(call)
        copies = pl.when(pl.col("chrom") != "chrX", ~pl.col("focal")).then((solution.copies + change).clip(0).round(2))
    table = segments.with_columns(copies=copies, call=call)
    genes = [
        "" if side == "none" else ", ".join(cancer_genes(build, chrom, start, end, gained=side == "gain"))
        for chrom, start, end, side in table.select("chrom", "start", "end", "call").rows()
    ]
    return table.with_columns(genes=pl.Series(genes, dtype=pl.String))


def _mean(column: str) -> pl.Expr:
    return (pl.col(column) * _WEIGHT).sum() / _WEIGHT.sum()


def _level(noise: float, waves: float) -> list[pl.Expr]:
    variance = COUNTING_EXCESS * noise**2 / _WEIGHT.sum() + waves**2 * (1 + _mean("exposure") ** 2)
    ratio = _mean("ratio")
    return [ratio.alias("ratio"), ratio.clip(2**-10).log(2).alias("log2"), ((ratio - 1) / variance.sqrt()).alias("z")]
