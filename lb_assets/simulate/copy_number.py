"""Tumour profiles of known copy number, and read counts that hold them."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assays.copy_number.grid import Floats, Grid


def random_arm_copies(grid: Grid, rng: np.random.Generator, *, arms: int = 14) -> Floats:
    """Each bin's copies: that many autosomal arms have 1, 3 or 4, in the ratio 5:4:1, and the rest 2."""
    copies = np.full(len(grid.arms) + 1, 2.0)
    chosen = rng.choice(np.unique(grid.arm_of[grid.autosomal]), arms, replace=False)
    copies[chosen] = rng.choice([1, 3, 4], arms, p=[0.5, 0.4, 0.1])
    return copies[grid.arm_of]


def mixed_depth(copies: Floats, fraction: float) -> Floats:
    """The depth of plasma in which this share of the genomes has these copies."""
    return 1 + fraction * (copies - 2) / 2


def write_wiggle(path: Path, grid: Grid, values: NDArray) -> None:
    """As readCounter and gcCounter write it."""
    with path.open("w", encoding="ascii") as handle:
        for own in grid.table.with_columns(value=pl.Series(values)).partition_by("chrom"):
            handle.write(f"fixedStep chrom={own['chrom'][0]} start=1 step={grid.size} span={grid.size}\n")
            handle.writelines(f"{value}\n" for value in own["value"])
