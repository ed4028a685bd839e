"""Look for a patient's known gains and losses in another of their draws."""

from dataclasses import dataclass

import numpy as np

from lb_assets.assays.copy_number.correction import Profile
from lb_assets.assays.copy_number.grid import Floats, Grid
from lb_assets.assays.copy_number.mixture import segment_levels

MIN_SOURCE_FRACTION = 0.1
_WAVE_MARGIN = 1.5  # a single test has no heavy tail of its own to guard it
_MAX_CHANGE = 5.0  # so that one amplification does not decide alone
_STRAY_Z, _MAX_STRAYS = 5.0, 3


@dataclass(frozen=True)
class Template:
    """By bin: the source's segment (-1 for none), and its copies above the usual `copies`."""

    source: str
    segments: np.ndarray
    changes: Floats
    copies: int


@dataclass(frozen=True)
class Match:
    z: float
    fraction: float
    low: float
    high: float
    limit: float
    correlation: float


def match_template(grid: Grid, profile: Profile, template: Template, waves: float) -> Match | None:
    """Weighted least squares of the sample's levels on the known changes. None if these hardly vary."""
    groups = np.where(np.abs(template.changes) <= _MAX_CHANGE, template.segments, -1)
    levels = segment_levels(grid, profile, groups[profile.rows])
    changes = np.zeros(template.segments.max() + 1)
    changes[template.segments[template.segments >= 0]] = template.changes[template.segments >= 0]
    changes, means = changes[levels.segments], levels.means[:, 0]
    if np.count_nonzero(changes) < 3:
        return None
    weights = 1 / levels.variances(_WAVE_MARGIN * waves)[:, 0]
    weights[_strays(changes, means, weights)] = 0
    centred = changes - np.average(changes, weights=weights)
    information = weights @ centred**2
    slope = weights @ (centred * means) / information
    baseline = np.average(means - slope * changes, weights=weights)
    # Scatter beyond what the noise explains widens the error: the tumour has changed, or the library is uneven.
    misfit = weights @ (means - baseline - slope * changes) ** 2 / max(len(means) - 2, 1)
    error = np.sqrt(max(misfit, 1) / information)
    steps = np.clip((slope * np.array([1, 1, 1, 0]) + error * np.array([0, -1.96, 1.96, 4.3])) / baseline, 0, 0.5)
    fraction, low, high, limit = np.minimum(2 * steps / np.maximum(1 - (template.copies - 2) * steps, 1e-9), 1).tolist()
    spread = weights @ (means - np.average(means, weights=weights)) ** 2
    return Match(float(slope / error), fraction, low, high, limit, float(slope * np.sqrt(information / spread)))


def _strays(changes: Floats, means: Floats, weights: Floats) -> np.ndarray:
    """The few segments far from the line that the others follow. An inherited variant is as deep in every draw."""
    shifts, altered = means - np.median(means), changes != 0
    distances = np.abs(shifts - np.median(shifts[altered] / changes[altered]) * changes) * np.sqrt(weights)
    furthest = np.argsort(-distances)[: min(_MAX_STRAYS, altered.sum() - 2)]
    return furthest[distances[furthest] > _STRAY_Z]
