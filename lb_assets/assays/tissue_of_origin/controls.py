"""Each sample's tissues against the controls of other people."""

import numpy as np
from scipy.special import stdtr

from lb_assets.assays.tissue_of_origin.simplex import Floats

MIN_CONTROLS = 5
_RAISED_P = 0.01  # for a sample, over all its tissues
_LEAST_RISE, _LEAST_SPREAD = 0.01, 0.002


def against_controls(shares: Floats, noise: Floats, people: list[str], is_control: np.ndarray) -> dict[str, Floats]:
    """Samples by components; NaN where under `MIN_CONTROLS` other people are controls. Each person counts once."""
    persons = np.array(people)
    controls = np.unique(persons[is_control])
    usual = np.array([shares[is_control & (persons == person)].mean(axis=0) for person in controls])
    means, highest, z, p = np.full((4, *shares.shape), np.nan)
    for row, person in enumerate(persons):
        if len(others := usual[controls != person]) >= MIN_CONTROLS:
            means[row], highest[row] = others.mean(axis=0), others.max(axis=0)
            # A shallow sample strays further than the controls do, so its own noise counts as well.
            variance = others.var(axis=0, ddof=1) * (1 + 1 / len(others)) + noise[row] ** 2 + _LEAST_SPREAD**2
            z[row] = (shares[row] - means[row]) / np.sqrt(variance)
            p[row] = stdtr(len(others) - 1, -z[row])
    is_raised = (p * shares.shape[1] < _RAISED_P) & (shares > highest) & (shares - means >= _LEAST_RISE)
    raised = np.where(np.isnan(p), np.nan, is_raised)
    return {"control_mean": means, "control_highest": highest, "z": z, "p": p, "raised": raised}
