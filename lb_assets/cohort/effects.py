"""When a contrast is a finding: the one rule for the main comparison and for every follow-up."""

import polars as pl

from lb_assets.cohort.contrast import benjamini_hochberg, contrast
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.units import Units

FEATURE_FDR = 0.05
FINDING_ALPHA = 0.015  # with the audits' levels, a clean cohort has some finding about 2% of the time


def contrast_all(cohort: Cohort, units: Units) -> pl.DataFrame:
    return pl.concat(contrast(matrix, units) for matrix in cohort.compared_matrices)


def matrix_effects(table: pl.DataFrame) -> pl.DataFrame:
    """One row a matrix. Its smallest adjusted p-value tests "no feature differs", and is adjusted across matrices."""
    summary = table.group_by("matrix", maintain_order=True).agg(
        tested=pl.col("p").count(), differing=(pl.col("padj") < FEATURE_FDR).sum(), p=pl.col("padj").min()
    )
    adjusted = pl.Series("padj", benjamini_hochberg(summary["p"].to_numpy()), nan_to_null=True)
    return summary.with_columns(adjusted, finding=(adjusted < FINDING_ALPHA).fill_null(False))


def carriers(table: pl.DataFrame, matrix: str) -> pl.DataFrame:
    """The features that carry a matrix's effect, the strongest first."""
    differing = table.filter(pl.col("matrix") == matrix, pl.col("padj") < FEATURE_FDR)
    return differing.sort("p_cautious", maintain_order=True)
