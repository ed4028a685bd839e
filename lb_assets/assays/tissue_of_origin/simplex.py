"""Least squares over shares that are not negative and sum to 1, as the minimum of w'Gw/2 - t'w."""

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.native import kernel

Floats = NDArray[np.float64]
_LEAST_GAIN = 1e-8  # in chi-squared
_MAX_STEPS = 20_000
_SEARCH_STEPS = 30


@kernel
def best_shares(grams: Floats, targets: Floats, starts: Floats) -> Floats:
    """A row for each sample."""
    shares = starts.copy()
    for sample in range(len(shares)):
        slope = -targets[sample]
        for row in range(len(slope)):
            for column in range(len(slope)):
                slope[row] += grams[sample, row, column] * shares[sample, column]
        _descend(grams[sample], slope, shares[sample], _LEAST_GAIN)
    return shares


@kernel
def share_limits(grams: Floats, shares: Floats, chi_squared: float, side: int) -> Floats:
    """How far each share can rise (`side` 1) or fall (-1), the others refitted, until the fit is that much worse."""
    limits = np.empty_like(shares)
    for sample in range(len(shares)):
        for tissue in range(shares.shape[1]):
            limits[sample, tissue] = _limit(grams[sample], shares[sample], tissue, chi_squared, side)
    return limits


@kernel
def _limit(gram: Floats, centre: Floats, tissue: int, chi_squared: float, side: int) -> float:
    """Pull on the share. The loss grows with about the square of the pull, which gives the next one to try."""
    shares, slope = centre.copy(), np.zeros(len(centre))
    pull, too_weak, too_strong = 1.0, 0.0, np.inf
    for _ in range(_SEARCH_STEPS):
        slope[tissue] -= side * pull
        _descend(gram, slope, shares, 1e-5)
        slope[tissue] += side * pull
        loss = 1e-12
        for other in range(len(centre)):
            loss += slope[other] * (shares[other] - centre[other])
        is_at_edge = shares[tissue] <= 0 if side < 0 else shares[tissue] >= 1 - 1e-12
        if abs(loss / chi_squared - 1) < 0.01 or (is_at_edge and loss < chi_squared):
            break
        too_weak, too_strong = (pull, too_strong) if loss < chi_squared else (too_weak, pull)
        pull *= min(np.sqrt(chi_squared / max(loss, 1e-12)), 100.0)
        if not too_weak < pull < too_strong:
            pull = (too_weak + too_strong) / 2
    return shares[tissue]


@kernel
def _descend(gram: Floats, slope: Floats, shares: Floats, least_gain: float) -> None:
    """Move weight between the two shares for which it gains most, until nothing is gained. All in place."""
    for _ in range(_MAX_STEPS):
        taker = 0
        for other in range(len(slope)):
            taker = other if slope[other] < slope[taker] else taker
        giver, gain, step = -1, least_gain, 0.0
        for other in range(len(slope)):
            if shares[other] > 0:
                fall = slope[other] - slope[taker]
                curve = max(gram[other, other] + gram[taker, taker] - 2 * gram[taker, other], 1e-9)
                if fall * fall > gain * curve:
                    giver, gain, step = other, fall * fall / curve, min(shares[other], fall / curve)
        if giver < 0:
            return
        shares[giver] -= step
        shares[taker] += step
        for other in range(len(slope)):
            slope[other] += step * (gram[taker, other] - gram[giver, other])
