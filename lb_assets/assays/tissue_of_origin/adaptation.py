"""Fit a cohort's shares together with the atlas's error.

An atlas is from other donors and another laboratory. Its error at a marker is the same for every sample, so it is a
random effect that they share, and is integrated out by expectation-maximisation. No label is used.
"""

from typing import NamedTuple

import numpy as np

from lb_assets.assays.tissue_of_origin.mixture import LEAST_DISPERSION, Fit, Profiles, counting_weights, grams
from lb_assets.assays.tissue_of_origin.simplex import Floats, best_shares
from lb_assets.cohort.matrix import row_blocks

_MOST_SAMPLES = 250  # more would outvote the atlas, and its tissues would drift from their names
_MARKER_PRIOR_SAMPLES = 10
_MAX_ROUNDS, _STEPS_PER_ROUND, _MOMENTUM = 20, 6, 0.7
_SETTLED = 2e-4


class _Adapted(NamedTuple):
    """`leverage` is how far a fitted value follows the sample's own. `doubts` add the levels' variance to a gram."""

    levels: Floats
    leverage: Floats
    doubts: Floats


def shared_misfit(profiles: Profiles, levels: Floats, fit: Fit) -> float:
    """How far the residuals of different samples agree: 0 for not at all, 1 for the atlas's assumed error or more."""
    if len(fit.shares) < 2:
        return 0.0
    residuals = fit.weights * (levels - profiles.levels @ fit.shares.T)
    own = profiles.variances @ fit.shares.T**2
    found = (profiles.variances * (residuals @ fit.shares) ** 2).sum() - (own * residuals**2).sum()
    expected = -((own * fit.weights) ** 2).sum()
    for rows in row_blocks(profiles.levels):
        variances = profiles.variances[rows]
        expected += np.einsum("mc,md,mcd->", variances, variances, grams(fit.shares, fit.weights[rows].T) ** 2)
    return float(np.clip(found / max(expected, 1e-9), 0, 1))


def fit_together(profiles: Profiles, levels: Floats, depth: Floats, alone: Fit, scale: float) -> Fit:
    """`scale` multiplies the variance of the atlas's error. Each marker and each sample gets a dispersion."""
    profiles = Profiles(profiles.levels, profiles.variances * scale * min(1, _MOST_SAMPLES / len(alone.shares)))
    shares, earlier, weights = alone.shares, alone.shares, alone.weights
    by_marker = np.ones((len(levels), 1))
    for _ in range(_MAX_ROUNDS):
        before, adapted = shares, _adapt(profiles, levels, weights, shares)
        residuals, freedom = levels - adapted.levels @ shares.T, (depth > 0) - adapted.leverage
        # A variance that followed a sample's own value would favour the values near 0 and 1.
        counting = counting_weights(levels - residuals / (1 - adapted.leverage), depth)
        squares = counting * residuals**2
        by_sample = np.maximum((squares / by_marker).sum(axis=0) / freedom.sum(axis=0), LEAST_DISPERSION)
        by_marker = ((squares / by_sample).sum(axis=1, keepdims=True) + _MARKER_PRIOR_SAMPLES) / (
            freedom.sum(axis=1, keepdims=True) + _MARKER_PRIOR_SAMPLES
        )
        by_marker /= np.exp(np.log(by_marker).mean())
        weights = counting / by_marker / by_sample
        for _ in range(_STEPS_PER_ROUND):
            adapted = _adapt(profiles, levels, weights, shares + _MOMENTUM * (shares - earlier))
            products = grams(adapted.levels, weights) + adapted.doubts
            earlier, shares = shares, best_shares(products, (weights * levels).T @ adapted.levels, shares)
        if np.abs(shares - before).max() < _SETTLED:
            break
    return Fit(shares, weights)


def _adapt(profiles: Profiles, levels: Floats, weights: Floats, shares: Floats) -> _Adapted:
    """The posterior of the components' levels, given the shares."""
    size = shares.shape[1]
    pairs = (shares[:, :, None] * shares[:, None, :]).reshape(len(shares), -1)
    pulls = (weights * (levels - profiles.levels @ shares.T)) @ shares
    adapted, leverage, doubts = profiles.levels.copy(), np.empty_like(weights), np.zeros_like(pairs)
    for rows in row_blocks(adapted):
        precisions = weights[rows] @ pairs
        precisions[:, :: size + 1] += 1 / profiles.variances[rows]
        covariances = np.linalg.inv(precisions.reshape(-1, size, size))
        adapted[rows] += (covariances @ pulls[rows, :, None])[:, :, 0]
        leverage[rows] = weights[rows] * (covariances.reshape(-1, size * size) @ pairs.T)
        doubts += weights[rows].T @ covariances.reshape(-1, size * size)
    return _Adapted(adapted, leverage, doubts.reshape(-1, size, size))
