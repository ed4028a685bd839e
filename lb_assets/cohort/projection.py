"""Samples in two dimensions."""

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.robust import standardise


def principal_components(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Each sample's first two scores, and their shares of the variance. None for too small a matrix."""
    scores, _ = standardise(values, limit=10)
    if min(scores.shape) < 3:
        return None
    centred = scores - scores.mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    leading = directions[:, :-3:-1] * np.sqrt(np.maximum(variances[:-3:-1], 0))
    signs = np.sign(leading[np.abs(leading).argmax(axis=0), [0, 1]])
    return leading * signs, variances[:-3:-1] / variances.sum()
