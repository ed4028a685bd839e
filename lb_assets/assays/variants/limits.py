"""What a site's depth could have shown."""

import numpy as np
import polars as pl
from scipy.special import betaincinv
from scipy.stats import binom

MIN_MOLECULES = 3
SENSITIVITY = 0.95
FALSE_CALLS = 0.05  # the chance of any among a sample's sites


def with_limits(rows: pl.DataFrame) -> pl.DataFrame:
    """From `alt_count`, `depth` and `error_rate`, adds `call`, `detection_limit` and `vaf_high`.

    A variant that is not `called` is detected by its counts only if it `is_expected`, from the patient's other samples.
    Without depth it has no call. `vaf_high` is a one-sided 95% bound.
    """
    alt, depth, error = (rows[name].cast(pl.Float64).to_numpy() for name in ("alt_count", "depth", "error_rate"))
    depth = np.where(depth > 0, depth, np.nan)
    sites = rows.select(pl.len().over("sample_id")).to_series().to_numpy() if len(rows) else 1
    needed = np.maximum(binom.isf(FALSE_CALLS / sites, depth, error) + 1, MIN_MOLECULES)
    limit = np.where(depth < needed, 1, betaincinv(needed, depth - needed + 1, SENSITIVITY))
    high = np.where(alt == depth, 1, betaincinv(alt + 1, depth - alt, SENSITIVITY))
    is_assessed = pl.col("vaf").is_not_null() & ((pl.col("depth") > 0) | (pl.col("vaf") == 0))
    return rows.with_columns(
        call=pl.when(pl.col("called") | (pl.col("is_expected") & pl.Series(alt >= needed)))
        .then(pl.lit("detected"))
        .when(is_assessed)
        .then(pl.lit("not_detected")),
        detection_limit=pl.Series(limit).fill_nan(None),
        vaf_high=pl.Series(high).fill_nan(None),
    )
