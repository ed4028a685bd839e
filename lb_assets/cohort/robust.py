"""Centres and spreads that a few odd samples do not move."""

import numpy as np
from numpy.typing import NDArray

MAD_TO_SD = 1.4826
MAX_FEATURES = 20_000


def robust_z(values: NDArray[np.float64], *, least_spread: float = 1e-12) -> NDArray[np.float64]:
    centred = values - np.median(values)
    return centred / max(MAD_TO_SD * np.median(np.abs(centred)), least_spread)


def standardise(values: NDArray[np.float64], *, limit: float = 5) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Robust z-scores, clipped at `limit`, of the rows that are mostly present and vary; and those rows.

    A missing value becomes 0, the centre. Of very many rows an even spread is taken.
    """
    rows = np.flatnonzero(np.isfinite(values).mean(axis=1) >= 0.8)
    rows = rows[:: len(rows) // MAX_FEATURES + 1]
    if not len(rows):
        return np.empty((0, values.shape[1])), rows
    centred = values[rows] - np.nanmedian(values[rows], axis=1, keepdims=True)
    # The upper quartile of the deviations is steadier than their median in a small cohort.
    deviations = np.abs(np.nan_to_num(centred))
    spread = np.quantile(deviations, 0.75, axis=1) / 1.15
    varying = spread > 1e-9 * np.abs(np.nanmean(values[rows], axis=1)) + 1e-300
    return np.clip(np.nan_to_num(centred[varying]) / spread[varying, None], -limit, limit), rows[varying]
