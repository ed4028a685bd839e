"""Fit the levels of a sample's segments: the evidence for a tumour, and the fractions and ploidies that explain it.

A segment with `c` copies in a tumour of `b` copies elsewhere lies at `baseline * (1 + step * (c - b))`, where
`step = f / (2 + (b - 2) * f)` for tumour fraction `f`. Copies are summed out. Every step on a grid is tried for
every kind of tumour, so no result depends on a starting point.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lb_assets.assays.copy_number.correction import Profile
from lb_assets.assays.copy_number.grid import Floats, Grid

# Copies above the tumour's usual number; halves are subclonal. `_SCATTER` is each one's SD, in steps.
CHANGES = np.array([-4, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 4.5])
_SCATTER = np.array([0.1, 0.1, 0.1, 0.1, 0.2, 0.05, 0.2, 0.1, 0.2, 0.35, 0.8])
_MOST_SCATTER = np.where(CHANGES == 0, 0.004, np.inf)  # or a quiet genome would speak against a high fraction
STEPS = np.geomspace(0.012, 0.51, 110) - 0.01
COUNTING_EXCESS = 1.15  # of the variance of a segment's mean, over that of independent bins
_ODD_RATE, _ODD_SD, _ODD_BASES = 0.002, 0.3, 40_000_000  # a shorter or GC-rich segment is odd more often
_HIDDEN_BREAK_RATE = 0.25  # a segment has a break too faint to find, after one, two or three quarters
MIN_BASES = 5_000_000

# A tumour-free sample's waves, as multiples of the limit, and the chance of each.
_WAVES, _WAVE_CHANCES = np.array([0.5, 1, 2, 3]), np.array([0.45, 0.45, 0.08, 0.02])
_MODEL_ERROR = 0.05  # relative; what subclones and the correction add to each end of an interval
_LEAST_STEP = 3.5  # in waves: a smaller one cannot be told from them
_MAX_SOLUTIONS = 6
_PROBABLE, _POSSIBLE = 0.03, 0.0001
_CLEAR_Z, _LONG_BASES = 7.0, 15_000_000  # inherited variants and unmappable stretches are shorter


class Kind(NamedTuple):
    """`shares` are the prior chances of `CHANGES`, and `prior` is that of this kind of tumour."""

    copies: int
    prior: float
    shares: tuple[float, ...]


KINDS = (
    Kind(2, 0.5, (0, 0, 0.001, 0.17, 0.025, 0.6, 0.025, 0.14, 0.03, 0.006, 0.003)),
    Kind(2, 0.2, (0, 0, 0.0003, 0.055, 0.01, 0.868, 0.01, 0.045, 0.009, 0.002, 0.0007)),
    Kind(2, 0.1, (0, 0, 0.002, 0.28, 0.04, 0.38, 0.04, 0.18, 0.055, 0.015, 0.008)),
    Kind(3, 0.1, (0, 0.001, 0.03, 0.28, 0.025, 0.4, 0.025, 0.16, 0.055, 0.016, 0.008)),
    Kind(4, 0.1, (0.001, 0.008, 0.12, 0.24, 0.025, 0.37, 0.025, 0.12, 0.06, 0.02, 0.011)),
)
_SHARES = np.array([kind.shares for kind in KINDS])
_COPIES = np.array([kind.copies for kind in KINDS])[:, None]
FRACTIONS = 2 * STEPS / np.maximum(1 - (_COPIES - 2) * STEPS, 1e-9)  # kinds by steps; over 1 is impossible


@dataclass(frozen=True)
class Levels:
    """Broad autosomal segments, in rows. Column 0 is the whole one; then come its three left and right parts.

    `oddities` are the densities of the means under what no state explains, such as an amplicon or an artefact.
    """

    segments: NDArray[np.int64]
    chroms: NDArray[np.str_]
    bases: NDArray[np.int64]
    means: Floats
    counting_variances: Floats
    exposures: Floats
    oddities: Floats

    def variances(self, waves: float | Floats) -> Floats:
        """`waves` is the SD of a segment's level in tumour-free plasma at any depth."""
        return self.counting_variances + waves**2 * self.exposures

    @property
    def shifts(self) -> Floats:
        """How far each whole segment lies from the median one."""
        return np.abs(self.means[:, 0] - np.median(self.means[:, 0]))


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


def segment_levels(grid: Grid, profile: Profile, groups: NDArray[np.int64] | None = None) -> Levels:
    """`groups` replace the profile's own segments; -1 leaves a bin out."""
    groups = profile.segments if groups is None else groups
    kept = (profile.segments >= 0) & (groups >= 0) & grid.autosomal[profile.rows]
    groups, weights = groups[kept], profile.weights[kept]
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    sizes = np.diff(firsts, append=len(groups))
    broad = sizes >= max(MIN_BASES // grid.size, 4)
    firsts, sizes = firsts[broad, None], sizes[broad, None]
    cuts = firsts + sizes * np.arange(1, 4) // 4
    starts, ends = (
        np.hstack([firsts.repeat(4, 1), cuts]),
        np.hstack([firsts + sizes, cuts, (firsts + sizes).repeat(3, 1)]),
    )
    terms = np.array([np.ones(kept.sum()), profile.ratios[kept], profile.exposure[kept]]) * weights
    sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))
    mass, ratios, exposures = sums[:, ends] - sums[:, starts]
    means = ratios / mass
    variances = COUNTING_EXCESS * profile.noise**2 * np.maximum(means, 0.05) / mass
    chroms = grid.chroms[profile.rows[kept][firsts[:, 0]]]
    exposures = 1 + (exposures / mass) ** 2
    rates = _ODD_RATE * np.maximum(_ODD_BASES / (sizes * grid.size), 1) ** 1.5 * np.minimum(exposures, 4)
    oddities = rates / (np.pi * _ODD_SD * (1 + ((means - 1) / _ODD_SD) ** 2))
    return Levels(groups[firsts[:, 0]], chroms, sizes[:, 0] * grid.size, means, variances, exposures, oddities)


def _tumour_likelihoods(levels: Levels, waves: float) -> tuple[Floats, Floats]:
    """Each segment's log likelihood (kinds by steps by segments), and the best baseline (kinds by steps)."""
    variances = levels.variances(waves)
    means, precisions = levels.means[:, 0], 1 / variances[:, 0]
    order = np.argsort(means)
    quantiles = np.interp([0.25, 0.5, 0.75], precisions[order].cumsum() / precisions.sum(), means[order])
    baselines = np.broadcast_to(quantiles[:, None, None], (3, *FRACTIONS.shape))
    # Changes come first, so that sums over them run along whole arrays. Single precision is enough for a baseline.
    expected, spreads = (1 + CHANGES[:, None] * STEPS)[..., None], np.moveaxis(_spreads(variances[:, 0], STEPS), -1, 0)
    heights = _SHARES.T[:, None, :, None, None] / np.sqrt(2 * np.pi * spreads)[:, None, None]
    pulls = np.array([np.ones_like(spreads), expected / spreads, expected**2 / spreads], np.float32)
    expected, falls = (own[:, None, None].astype(np.float32) for own in (expected, -0.5 / spreads))
    heights = heights.astype(np.float32)
    for round_ in range(5):
        joint = means.astype(np.float32) - baselines[..., None].astype(np.float32) * expected
        np.square(joint, out=joint)
        joint *= falls
        np.exp(np.maximum(joint, -60, out=joint), out=joint)
        joint *= heights
        totals, first, second = (np.einsum("cbksp,csp->bksp", joint, own) for own in pulls)
        totals = totals + levels.oddities[:, 0]
        moved = ((first / totals) @ means + 1e-9) / ((second / totals).sum(axis=-1) + 1e-9)
        best = np.log(totals).sum(axis=-1).argmax(axis=0)[None]
        baselines = np.take_along_axis(moved, best, axis=0) if round_ == 1 else moved
    densities = _change_densities(levels.means.ravel(), variances.ravel(), baselines[0], STEPS)
    parts = np.einsum("kspc,kc->ksp", densities, _SHARES).reshape(*FRACTIONS.shape, *variances.shape)
    return _join_parts(parts, levels), baselines[0]


def normal_likelihoods(levels: Levels, waves: Floats) -> Floats:
    """The log likelihood without a tumour, for each of `waves` (rows) and each segment."""
    variances = levels.variances(waves[:, None, None])
    baselines = np.full((len(waves), 1, 1), np.median(levels.means[:, 0]))
    for _ in range(4):
        densities = _normal(levels.means - baselines, variances)[..., 0]
        pull = densities / (densities + levels.oddities[:, 0]) / variances[..., 0] + 1e-12
        baselines = (pull @ levels.means[:, 0] / pull.sum(axis=1))[:, None, None]
    return _join_parts(_normal(levels.means - baselines, variances), levels)


def _change_densities(means: Floats, variances: Floats, baselines: Floats, steps: Floats) -> Floats:
    """The density of each mean under each of `CHANGES`. The last axis of `baselines` runs with `steps`."""
    expected = baselines[..., None, None] * (1 + steps[:, None, None] * CHANGES)
    return _normal(means[:, None] - expected, _spreads(variances, steps))


def _spreads(variances: Floats, steps: Floats) -> Floats:
    return variances[:, None] + np.minimum(steps[:, None, None] * _SCATTER, _MOST_SCATTER) ** 2


def _normal(distances: Floats, variances: Floats | float) -> Floats:
    densities = distances**2 * (-0.5 / variances)
    np.exp(np.maximum(densities, -60, out=densities), out=densities)
    densities /= np.sqrt(2 * np.pi * variances)
    return densities


def _join_parts(parts: Floats, levels: Levels) -> Floats:
    """Average over a segment being whole or broken, on the scale of the whole one's density."""
    parts = parts + levels.oddities
    variances = levels.counting_variances
    # Two means say more than one: divide by the density of their difference where there is no break.
    unbroken = _normal(levels.means[:, 1:4] - levels.means[:, 4:], variances[:, 1:4] + variances[:, 4:])
    broken = (parts[..., 1:4] * parts[..., 4:] / unbroken).mean(axis=-1)
    return np.log((1 - _HIDDEN_BREAK_RATE) * parts[..., 0] + _HIDDEN_BREAK_RATE * broken)


def fit_levels(levels: Levels, waves: float) -> Fit:
    tumour, baselines = _tumour_likelihoods(levels, waves)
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
