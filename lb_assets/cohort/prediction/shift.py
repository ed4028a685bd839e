"""Whether a cohort's features lie where the training set's did. It reads no label of that cohort."""

from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy import special

from lb_assets.cohort.prediction.arrays import Array, Floats
from lb_assets.cohort.prediction.labels import Labels

SHIFT_FDR = 0.001
LEAST_SHIFT = 0.5  # training SDs
LEAST_SHARE = 0.02


class ClassMeans(BaseModel):
    """Of the scaled features, whose SD in the training set is 1."""

    cases: Array
    controls: Array


def class_means(x: Floats, labels: Labels) -> ClassMeans:
    cases, controls = (np.average(x[own], 0, labels.weights[own]) for own in (labels.is_case, ~labels.is_case))
    return ClassMeans(cases=cases, controls=controls)


def shift_row(x: Floats, people: list[str], means: ClassMeans, cases: int, controls: int) -> dict[str, Any]:
    """Against the mix of training cases and controls that fits best, so that another prevalence is no shift."""
    _, person = np.unique(people, return_inverse=True)
    weights, count = 1 / np.bincount(person)[person], person.max() + 1
    centre, direction = np.average(x, 0, weights), means.cases - means.controls
    # The noise in the training means would pull the estimate towards the training set's own mix.
    noise = len(direction) * (1 / cases + 1 / controls)
    signal = max(direction @ direction - noise, 1e-9)
    mix = float(np.clip(((centre - means.controls) @ direction - len(direction) / controls) / signal, 0, 1))
    mixes = np.array([mix, cases / (cases + controls)])[:, None]
    shifts = np.abs(centre - means.controls - mixes * direction)
    spread = np.maximum(np.average((x - centre) ** 2, 0, weights), 1)
    t = shifts / np.sqrt(spread / count + mixes**2 / cases + (1 - mixes) ** 2 / controls)
    best = np.argmin((t**2).sum(axis=1))
    p = 2 * special.stdtr(cases + controls - 2, -t[best])
    passing = np.sort(p)[np.sort(p) <= SHIFT_FDR * np.arange(1, len(p) + 1) / len(p)]
    shifted = int(((p <= passing.max(initial=-1)) & (shifts[best] >= LEAST_SHIFT)).sum())
    return {
        "features": len(p),
        "shifted": shifted,
        "median_shift": float(np.median(shifts[best])),
        "flagged": shifted >= max(LEAST_SHARE * len(p), 1),
    }
