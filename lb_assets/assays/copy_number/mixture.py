"""The likelihood of a tumour fraction, given the levels of a sample's segments.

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


def tumour_likelihoods(levels: Levels, waves: float) -> tuple[Floats, Floats]:
    """Each segment's log likelihood (kinds by steps by segments), and the best baseline (kinds by steps)."""
    variances = levels.variances(waves)
    means, precisions = levels.means[:, 0], 1 / variances[:, 0]
    order = np.argsort(means)
    quantiles = np.interp([0.25, 0.5, 0.75], precisions[order].cumsum() / precisions.sum(), means[order])
    baselines = np.broadcast_to(quantiles[:, None, None], (3, *FRACTIONS.shape))
    for round_ in range(5):
        joint = change_densities(means, variances[:, 0], baselines, STEPS) * _SHARES[:, None, None, :]
        totals = joint.sum(axis=-1) + levels.oddities[:, 0]
        expected = 1 + STEPS[:, None, None] * CHANGES
        pull = joint / totals[..., None] / _spreads(variances[:, 0], STEPS) * expected
        moved = (pull.sum(axis=-1) @ means + 1e-9) / ((pull * expected).sum(axis=(-1, -2)) + 1e-9)
        best = np.log(totals).sum(axis=-1).argmax(axis=0)[None]
        baselines = np.take_along_axis(moved, best, axis=0) if round_ == 1 else moved
    densities = change_densities(levels.means.ravel(), variances.ravel(), baselines[0], STEPS)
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


def change_densities(means: Floats, variances: Floats, baselines: Floats, steps: Floats) -> Floats:
    """The density of each mean under each of `CHANGES`. The last axis of `baselines` runs with `steps`."""
    expected = baselines[..., None, None] * (1 + steps[:, None, None] * CHANGES)
    return _normal(means[:, None] - expected, _spreads(variances, steps))


def _spreads(variances: Floats, steps: Floats) -> Floats:
    return variances[:, None] + np.minimum(steps[:, None, None] * _SCATTER, _MOST_SCATTER) ** 2


def _normal(distances: Floats, variances: Floats | float) -> Floats:
    return np.exp(np.maximum(distances**2 * (-0.5 / variances), -60)) / np.sqrt(2 * np.pi * variances)


def _join_parts(parts: Floats, levels: Levels) -> Floats:
    """Average over a segment being whole or broken, on the scale of the whole one's density."""
    parts = parts + levels.oddities
    variances = levels.counting_variances
    # Two means say more than one: divide by the density of their difference where there is no break.
    unbroken = _normal(levels.means[:, 1:4] - levels.means[:, 4:], variances[:, 1:4] + variances[:, 4:])
    broken = (parts[..., 1:4] * parts[..., 4:] / unbroken).mean(axis=-1)
    return np.log((1 - _HIDDEN_BREAK_RATE) * parts[..., 0] + _HIDDEN_BREAK_RATE * broken)
