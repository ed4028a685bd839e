"""Detection limits. They vary by plate, and can give the label away unless each feature has one for all."""

import numpy as np
from numpy.typing import NDArray


def apply_common_limits(
    values: NDArray[np.float64], sides: NDArray[np.int8]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Values clipped to each feature's highest lower limit and lowest upper limit; and those two, NaN for none.

    "Not detected" without a number takes the floor, or else the lowest value that was measured.
    """
    floors = np.fmax.reduce(np.where(sides < 0, values, np.nan), axis=1)
    unstated = np.isnan(floors) & (sides < 0).any(axis=1)
    floors[unstated] = np.fmin.reduce(values[unstated], axis=1)
    ceilings = np.fmin.reduce(np.where(sides > 0, values, np.nan), axis=1)
    filled = np.where(sides < 0, floors[:, None], values)
    clipped = np.fmin(np.fmax(filled, floors[:, None]), ceilings[:, None])
    return np.where(np.isnan(filled), np.nan, clipped), np.column_stack([floors, ceilings])
