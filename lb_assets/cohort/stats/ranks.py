"""Ranks and rank tests of many rows at once. Importing `scipy.stats` takes longer than most runs spend on these."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]


def ranks(values: NDArray) -> Floats:
    """Within each row, from 1. Ties share their mean rank, and a gap stays a gap."""
    present = np.isfinite(values)
    keys = np.where(present, values, np.nan)
    order = np.argsort(keys, axis=-1)
    starts, lengths = _tied_runs(np.take_along_axis(keys, order, axis=-1))
    places = np.tile(np.arange(1.0, keys.shape[-1] + 1), (*keys.shape[:-1], 1))
    members = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    places.put(members, np.repeat(places.take(starts) + (lengths - 1) / 2, lengths))
    np.put_along_axis(found := np.empty(keys.shape), order, places, axis=-1)
    return np.where(present, found, np.nan)


def rank_test(cases: Floats, controls: Floats, *, paired: bool) -> Floats:
    """Two-sided p-values of Mann and Whitney's test, or of Wilcoxon's signed-rank test."""
    if paired:
        differences = cases - controls
        cases, controls = (
            np.where(differences > 0, differences, np.nan),
            np.where(differences < 0, -differences, np.nan),
        )
    first, second = (np.count_nonzero(~np.isnan(own), axis=1).astype(float) for own in (cases, controls))
    total, (rank_sum, ties) = first + second, _rank_sums(cases, controls)
    with np.errstate(invalid="ignore", divide="ignore"):
        if paired:
            mean, variance = total * (total + 1) / 4, total * (total + 1) * (2 * total + 1) / 24 - ties / 48
        else:
            mean, variance = first * (total + 1) / 2, first * second / 12 * (total + 1 - ties / (total * (total - 1)))
        return 2 * special.ndtr(-np.maximum(np.abs(rank_sum - mean) - 0.5, 0) / np.sqrt(variance))


def _rank_sums(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """For each row, the sum of the ranks of `first` among both, and the sum of t^3 - t over ties.

    Each value carries its group in its last bit, since sorting values is several times as fast as sorting places.
    """
    both = np.empty((len(first), first.shape[1] + second.shape[1]))
    np.concatenate([first, second], axis=1, out=both)
    np.clip(both + 0.0, np.finfo(float).min, np.finfo(float).max, out=both)  # -0 ties with 0, and infinity has no bit
    bits, width = both.view(np.int64), both.shape[1]
    bits &= -2
    bits[:, : first.shape[1]] |= 1
    both.sort(axis=1)
    is_first = (bits & 1).astype(bool) & ~np.isnan(both)
    bits &= -2
    starts, lengths = _tied_runs(both)
    edges = np.column_stack([starts, starts + lengths]).ravel()
    own = np.add.reduceat(np.append(is_first, False), edges, dtype=int)[::2]
    # In a tie, the first group's values were sorted away from zero.
    excess = np.copysign(own * (lengths - own) / 2, both.take(starts))
    sums = is_first @ np.arange(1.0, width + 1) - np.bincount(starts // width, excess, len(both))
    return sums, np.bincount(starts // width, lengths**3.0 - lengths, len(both)).astype(float)


def _tied_runs(ordered: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal values starts in the flattened rows, and its length. NaN ties with nothing."""
    repeats = np.zeros(ordered.shape, bool)
    np.equal(ordered[..., 1:], ordered[..., :-1], out=repeats[..., 1:])
    starts, lasts = np.flatnonzero(np.diff(repeats.ravel(), append=False)).reshape(-1, 2).T
    return starts, lasts - starts + 1
