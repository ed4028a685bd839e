"""The evidence for a tumour, and the fractions and ploidies that could explain a sample."""

from dataclasses import dataclass

import numpy as np

from lb_assets.assays.copy_number.grid import Floats
from lb_assets.assays.copy_number.mixture import (
    FRACTIONS,
    KINDS,
    STEPS,
    Levels,
    normal_likelihoods,
    tumour_likelihoods,
)

# A tumour-free sample's waves, as multiples of the limit, and the chance of each.
_WAVES, _WAVE_CHANCES = np.array([0.5, 1, 2, 3]), np.array([0.45, 0.45, 0.08, 0.02])
_MODEL_ERROR = 0.05  # relative; what subclones and the correction add to each end of an interval
_LEAST_STEP = 3.5  # in waves: a smaller one cannot be told from them
_MAX_SOLUTIONS = 6
_PROBABLE, _POSSIBLE = 0.03, 0.0001
_CLEAR_Z, _LONG_BASES = 7.0, 15_000_000  # inherited variants and unmappable stretches are shorter
# Even on a log scale, and falling away at the high fractions that plasma seldom has.
_LOG_PRIOR = np.log([[kind.prior] for kind in KINDS]) + np.where(FRACTIONS <= 1.0001, -2 * FRACTIONS, -np.inf)


@dataclass(frozen=True)
class Solution:
    """`low` and `high` are a 95% interval if this solution is the right one, which has this `probability`."""

    copies: int
    fraction: float
    low: float
    high: float
    probability: float
    baseline: float

    @property
    def step(self) -> float:
        return self.fraction / (2 + (self.copies - 2) * self.fraction)

    def rivals(self, best: "Solution") -> bool:
        """The same levels with fewer copies fit depth as well, and lose only by the prior, so they need less."""
        has_same_levels = abs(self.step * self.baseline / (best.step * best.baseline) - 1) < 0.1
        return self.probability >= (_POSSIBLE if has_same_levels and self.fraction < best.fraction else _PROBABLE)


@dataclass(frozen=True)
class Fit:
    """`evidence` is the log Bayes factor for a tumour above the limit, and `spread_evidence` that without its
    best chromosome. `ceiling` is the fraction that a tumour would be under, 19 times in 20.

    A clear event is a segment far from the rest. `altered_chromosomes` are those that have a long one.
    """

    evidence: float
    spread_evidence: float
    ceiling: float
    solutions: list[Solution]
    has_clear_event: bool
    altered_chromosomes: int


def fit_levels(levels: Levels, waves: float) -> Fit:
    tumour, baselines = tumour_likelihoods(levels, waves)
    normal = normal_likelihoods(levels, waves * _WAVES)
    above_limit = np.where(min(_LEAST_STEP * waves, 0.1) <= STEPS, 0, -np.inf) + _LOG_PRIOR
    above_limit -= np.logaddexp.reduce(above_limit, axis=None)

    def evidence(kept: Floats) -> float:
        with_tumour = np.logaddexp.reduce(tumour @ kept + above_limit, axis=None)
        return float(with_tumour - np.logaddexp.reduce(normal @ kept + np.log(_WAVE_CHANCES)))

    z = levels.shifts / np.sqrt(levels.variances(waves)[:, 0])
    is_clear = (z >= _CLEAR_Z) & (levels.bases >= _LONG_BASES)
    shifts = sorted(levels.shifts[is_clear & (levels.chroms == chrom)].max() for chrom in set(levels.chroms[is_clear]))
    # One chromosome may be an oddity. The next must be within three copies of the usual number.
    least_step = min(shifts[-2] / 3, 0.1) if len(shifts) > 1 else 0
    scores = np.where(least_step <= STEPS, tumour.sum(axis=-1) + _LOG_PRIOR, -np.inf)
    posterior = np.exp(scores - np.logaddexp.reduce(scores, axis=None))
    order = np.argsort(FRACTIONS, axis=None)
    return Fit(
        evidence=evidence(np.ones(len(levels.chroms))),
        spread_evidence=min(evidence(1.0 * (levels.chroms != chrom)) for chrom in set(levels.chroms)),
        ceiling=float(FRACTIONS.ravel()[order][np.searchsorted(posterior.ravel()[order].cumsum(), 0.95)]),
        solutions=_solutions(posterior, baselines),
        has_clear_event=bool(z.max() >= _CLEAR_Z),
        altered_chromosomes=len(shifts),
    )


def _solutions(posterior: Floats, baselines: Floats) -> list[Solution]:
    """One for each hill of the posterior of each usual copy number, the most probable first."""
    found = []
    for copies in {kind.copies for kind in KINDS}:
        kinds = [number for number, kind in enumerate(KINDS) if kind.copies == copies]
        curve, fractions = posterior[kinds].sum(axis=0), np.minimum(FRACTIONS[kinds[0]], 1)
        for hill in np.split(np.arange(len(curve)), _valleys(curve)):
            if (mass := curve[hill].sum()) > 1e-200:
                shares = (curve[hill].cumsum() - curve[hill] / 2) / mass
                low, middle, high = np.interp([0.025, 0.5, 0.975], shares, fractions[hill]).tolist()
                peak = hill[curve[hill].argmax()]
                kind = kinds[posterior[kinds, peak].argmax()]
                low, high = middle - np.hypot([middle - low, high - middle], _MODEL_ERROR * middle) * [1, -1]
                numbers = map(float, (middle, max(low, 0), min(high, 1), mass, baselines[kind, peak]))
                found.append(Solution(KINDS[kind].copies, *numbers))
    return sorted(found, key=lambda solution: -solution.probability)[:_MAX_SOLUTIONS]


def _valleys(curve: Floats) -> list[int]:
    """The minima that are under a third of the highest point on each side, up to the next such minimum."""
    valleys: list[int] = []
    for point in np.flatnonzero((curve[1:-1] <= curve[:-2]) & (curve[1:-1] < curve[2:])) + 1:
        if 3 * curve[point] < min(curve[valleys[-1] if valleys else 0 : point].max(), curve[point:].max()):
            valleys.append(int(point))
    return valleys
