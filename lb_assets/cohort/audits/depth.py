"""Samples far shallower than the rest, and samples with genomic DNA."""

import numpy as np
import polars as pl

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.robust import robust_z

MIN_SAMPLES = 3
LOW_SHARE, LOW_Z = 0.25, -4  # both at once
VERY_LOW_SHARE = 0.15  # enough alone
GDNA_EXCESS, GDNA_FOLD, GDNA_Z = 0.012, 1.5, 5  # all at once
GDNA_LIMIT = 0.06  # enough alone


def audit_depth(cohort: Cohort) -> pl.DataFrame | str:
    sources = {
        m.info.depth_measure or f"counts in {m.info.title}": m
        for m in reversed(list(cohort.matrices.values()))
        if m.depths is not None
    }
    tables = []
    for source, matrix in sources.items():
        depths = np.asarray(matrix.depths)
        if len(depths) >= MIN_SAMPLES:
            usual = float(np.median(depths))
            share, z = depths / max(usual, 1), robust_z(np.log(np.maximum(depths, 1)))
            flagged = ((share < LOW_SHARE) & (z < LOW_Z)) | (share < VERY_LOW_SHARE)
            columns = {"sample_id": matrix.samples, "source": source, "depth": depths, "cohort_median": usual}
            tables.append(pl.DataFrame(columns | {"flagged": flagged}))
    return pl.concat(tables) if tables else f"it needs reads or counts of {MIN_SAMPLES} samples"


def audit_genomic_dna(cohort: Cohort) -> pl.DataFrame | str:
    if "trough_fraction" not in cohort.samples:
        return "it needs fragment lengths"
    table = cohort.samples.select("sample_id", "fragments", "trough_fraction").drop_nulls()
    share, fragments = table["trough_fraction"].to_numpy(), table["fragments"].to_numpy()
    if not len(share):
        return "it needs fragment lengths"
    usual = float(np.median(share))
    surely = share - 3 * np.sqrt(share * (1 - share) / fragments)
    above_cohort = (surely > usual + GDNA_EXCESS) & (surely > GDNA_FOLD * usual) & (robust_z(share) > GDNA_Z)
    flagged = (surely > GDNA_LIMIT) | (above_cohort & (len(share) >= MIN_SAMPLES))
    return table.with_columns(cohort_median=usual, flagged=pl.Series(flagged))
