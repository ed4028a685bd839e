"""From levels at an atlas's markers to each sample's tissue shares."""

from dataclasses import dataclass

import numpy as np

from lb_assets.assays.tissue_of_origin.adaptation import fit_together, shared_misfit
from lb_assets.assays.tissue_of_origin.mixture import Profiles, fit_alone, intervals, misfit, noise_floor, with_unknown
from lb_assets.assays.tissue_of_origin.simplex import Floats

LEAST_SHARED_MISFIT = 0.05
MOST_FALL = 0.3  # a tissue that loses more of a sample to the adaptation has drifted from its name


@dataclass(frozen=True)
class Deconvolution:
    """Samples by components, or one value a sample. `alone` and `halves` depend on no other sample."""

    shares: Floats
    low: Floats
    high: Floats
    noise: Floats
    alone: Floats
    halves: tuple[Floats, Floats]
    residual: Floats
    explained: Floats
    is_adapted: bool
    has_drifted: bool


def deconvolve(atlas_levels: Floats, atlas_depth: Floats | None, levels: Floats, depth: Floats) -> Deconvolution:
    """`levels` and `depth` are markers by samples, with a depth of 0 where a marker is missing."""
    profiles = with_unknown(atlas_levels, atlas_depth)
    fit = alone = fit_alone(profiles, levels, depth)
    low, high = intervals(profiles, levels, alone)
    scale = shared_misfit(profiles, levels, alone)
    if scale >= LEAST_SHARED_MISFIT:
        fit = fit_together(profiles, levels, depth, alone, scale)
    if has_drifted := bool((alone.shares - fit.shares)[:, : atlas_levels.shape[1]].max() > MOST_FALL):
        fit = alone
    if fit is not alone:
        # How much of a misfit is the atlas's is itself in doubt, so the interval spans both answers.
        own_low, own_high = intervals(profiles, levels, fit)
        low, high = np.minimum(low, own_low), np.maximum(high, own_high)
    first, second = (fit_alone(profiles, levels, depth * half[:, None]).shares for half in _halves(profiles))
    residual, explained = misfit(profiles, levels, depth, alone.shares)
    noise = noise_floor(profiles, fit)
    return Deconvolution(
        fit.shares, low, high, noise, alone.shares, (first, second), residual, explained, fit is not alone, has_drifted
    )


def _halves(profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """Every other marker of each tissue, and the rest."""
    owners = np.abs(profiles.levels - np.median(profiles.levels, axis=1, keepdims=True)).argmax(axis=1)
    is_first = np.zeros(len(owners), bool)
    is_first[np.argsort(owners, kind="stable")[::2]] = True
    return is_first, ~is_first
