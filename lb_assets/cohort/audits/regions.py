"""A region in which one sample stands out from the cohort. It raises a question, not a finding."""

import numpy as np
import polars as pl

from lb_assets.cohort.audits.outliers import MIN_FEATURES, MIN_PEOPLE
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.robust import MAD_TO_SD, standardise

REGION_Z = 8


def audit_regions(cohort: Cohort) -> pl.DataFrame | str:
    """Each sample's most unusual region. A sample that is noisy everywhere is judged by its own noise."""
    tables = []
    for matrix in (matrix for matrix in cohort.compared_matrices if matrix.info.regional):
        scores, rows = standardise(matrix.values, limit=1000)
        if len(matrix.samples) >= MIN_PEOPLE and len(rows) >= MIN_FEATURES:
            scores /= np.maximum(MAD_TO_SD * np.median(np.abs(scores), axis=0), 1)
            furthest = np.abs(scores).argmax(axis=0)
            z = scores[furthest, np.arange(len(furthest))]
            regions = [matrix.features[row] for row in rows[furthest]]
            tables.append(
                pl.DataFrame({"sample_id": matrix.samples, "region": regions, "z": z, "flagged": abs(z) > REGION_Z})
            )
    return pl.concat(tables) if tables else f"it needs regional ratios of {MIN_PEOPLE} samples"
