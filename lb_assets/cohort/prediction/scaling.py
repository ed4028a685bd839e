"""Feature selection and robust scaling, learned from training rows alone."""

import numpy as np
from pydantic import BaseModel

from lb_assets.cohort.prediction.arrays import Array, Floats, Indices
from lb_assets.cohort.prediction.labels import Labels

MAX_FEATURES = 1000
_LEAST_PRESENT = 0.3
_IQR_TO_SD = 1.349


class Scaler(BaseModel):
    """A missing value becomes the median. Tails beyond about two robust SDs grow only as a logarithm."""

    columns: Array
    medians: Array
    widths: Array
    means: Array
    deviations: Array

    def apply(self, values: Floats) -> Floats:
        return (_tame(values[:, self.columns], self.medians, self.widths) - self.means) / self.deviations


def fit_scaler(values: Floats, labels: Labels) -> Scaler:
    present = np.isfinite(values).mean(axis=0) >= _LEAST_PRESENT
    columns = np.flatnonzero(present & (np.fmax.reduce(values) > np.fmin.reduce(values)))
    if len(columns) > MAX_FEATURES:
        columns = columns[_most_correlated(values[:, columns], labels)]
    kept = values[:, columns]
    low, medians, high = _quartiles(kept)
    # A feature that mostly sits at a floor has next to no interquartile range.
    widths = 2 * np.maximum((high - low) / _IQR_TO_SD, np.nanstd(kept, axis=0) / 10)
    tamed = _tame(kept, medians, widths)
    return Scaler(
        columns=columns, medians=medians, widths=widths, means=tamed.mean(axis=0), deviations=tamed.std(axis=0)
    )


def _tame(values: Floats, medians: Floats, widths: Floats) -> Floats:
    return np.nan_to_num(np.arcsinh((values - medians) / widths))


def _quartiles(values: Floats) -> Floats:
    """As `np.nanquantile` with the midpoint method, which loops over columns."""
    at = np.outer([0.25, 0.5, 0.75], np.isfinite(values).sum(axis=0) - 1)
    ordered = np.sort(values, axis=0)
    below, above = (np.take_along_axis(ordered, rounded(at).astype(int), axis=0) for rounded in (np.floor, np.ceil))
    return (below + above) / 2


def _most_correlated(values: Floats, labels: Labels) -> Indices:
    absent = np.isnan(values)
    centred = np.where(absent, 0, values)
    centred -= centred.sum(axis=0) / (~absent).sum(axis=0)
    centred[absent] = 0
    differences = (labels.weights * (labels.is_case - 0.5)) @ centred
    strength = np.abs(differences) / np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return np.sort(np.argsort(-strength)[:MAX_FEATURES])
