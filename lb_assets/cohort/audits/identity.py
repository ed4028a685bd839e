"""Samples that are one library or one person under two names, and samples in the wrong patient."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.robust import MAD_TO_SD, SamplePrecision, robust_z, standardise, well_measured

MIN_PEOPLE = 6
MIN_FEATURES = 20
MIN_SHARED, SHARED_FOLD = 10, 6  # molecules, and their excess over chance
CLOSE, CLOSE_Z, MIN_CORRELATION = 0.8, -8, 0.45  # all at once; distances are relative to the usual nearest
IDENTICAL = 0.1
_NEIGHBOURS = 2
STRAY_Z = 4.5
EITHER = "either"
_PAIRS_AT_ONCE = 1 << 22
_SCHEMA = {
    "sample_a": pl.String, "sample_b": pl.String, "evidence": pl.String, "value": pl.Float64,
    "expected": pl.Float64, "misplaced": pl.String, "flagged": pl.Boolean,
}  # fmt: skip
Pair = tuple[str, str, str, float, float, str | None, bool]


def audit_identity(cohort: Cohort) -> pl.DataFrame | str:
    """Pairs of different people only. `misplaced` is the one that does not resemble its own patient, or `EITHER`."""
    has_molecules = "shared_molecules" in cohort.tables and len(cohort.samples) > 1
    pairs = list(_by_molecules(cohort)) if has_molecules else []
    by_profile = [found for matrix in cohort.audited_matrices if (found := _by_profile(cohort, matrix)) is not None]
    if not has_molecules and not by_profile:
        return f"it needs reads of two samples, or {MIN_PEOPLE} people and {MIN_FEATURES} features"
    table = pl.DataFrame(pairs + [pair for found in by_profile for pair in found], _SCHEMA, orient="row")
    return table.sort("flagged", descending=True, maintain_order=True).unique(
        ["sample_a", "sample_b"], keep="first", maintain_order=True
    )


def _by_molecules(cohort: Cohort) -> Iterator[Pair]:
    """Amplicons make all samples share molecules, so a pair must also stand out from the usual pair."""
    table, count = cohort.tables["shared_molecules"], len(cohort.samples)
    unlisted = max(count * (count - 1) // 2 - len(table), 0)  # these share none, and more would not move the median
    usual = float(np.median(np.pad(table["shared"], (0, min(unlisted, len(table) + 1))))) if count > 3 else 0.0
    for first, second, shared, by_chance in table.filter(pl.col("shared") >= MIN_SHARED).rows():
        if len(set(cohort.patients([first, second]))) == 2 and shared >= SHARED_FOLD * (max(by_chance, usual) + 1):
            yield min(first, second), max(first, second), "molecules", shared, by_chance, None, True


def _by_profile(cohort: Cohort, matrix: Matrix) -> list[Pair] | None:
    matrix = well_measured(matrix)
    people = np.unique(cohort.patients(matrix.samples), return_inverse=True)[1]
    scores, _ = standardise(matrix.values)
    if len(set(people)) < MIN_PEOPLE or len(scores) < MIN_FEATURES:
        return None
    sizes = np.maximum(np.einsum("ij,ij->j", scores, scores), 1e-12)

    def distances(rows: NDArray) -> NDArray:
        return np.sqrt(np.maximum(sizes[rows, None] + sizes - 2 * (scores[:, rows].T @ scores), 0))

    nearest, gaps, to_own = _nearest(distances, people)
    usual = max(float(np.median(gaps)), 1e-12)
    z = robust_z(np.log(np.maximum(gaps / usual, 1e-6)), least_spread=0.5 / np.sqrt(2 * len(scores)))
    strays = _strays(scores, people)
    pairs: list[Pair] = []
    for first, second in enumerate(nearest):
        closeness = gaps[first] / usual
        if first < second and nearest[second] == first and closeness < CLOSE:
            # A stray is a duplicate only if it is closer to its match than one patient's samples usually are.
            if strays.keys() & {first, second} and gaps[first] > CLOSE * np.median(to_own[np.isfinite(to_own)]):
                continue
            correlated = scores[:, first] @ scores[:, second] > MIN_CORRELATION * np.sqrt(sizes[first] * sizes[second])
            # In a tight batch of similar samples, every sample has a close neighbour.
            to_others = np.sort(distances(np.array([first]))[0, people != people[first]])
            alone = gaps[first] < CLOSE * to_others[: _NEIGHBOURS + (people == people[second]).sum()][-1]
            stands_out = z[first] < CLOSE_Z and correlated and alone and not _both_deep(matrix, first, second)
            flagged = bool(closeness < IDENTICAL or stands_out)
            if flagged:
                strays = {stray: match for stray, match in strays.items() if stray not in (first, second)}
            one, other = sorted([matrix.samples[first], matrix.samples[second]])
            pairs.append((one, other, matrix.info.name, closeness, 1.0, None, flagged))
    for stray, match in strays.items():
        one, other = sorted([matrix.samples[stray], matrix.samples[match]])
        misplaced = EITHER if match in strays else matrix.samples[stray]
        closeness = distances(np.array([stray]))[0, match] / usual
        pairs.append((one, other, matrix.info.name, closeness, 1.0, misplaced, True))
    return pairs


def _nearest(distances: Callable[[NDArray], NDArray], people: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each sample's nearest of another person, the distance to it, and that to the nearest of its own person.

    `distances` gives those from some samples to all, so that no more than a block of pairs is held.
    """
    nearest, gaps, to_own = np.empty(len(people), int), np.empty(len(people)), np.empty(len(people))
    for rows in np.array_split(np.arange(len(people)), len(people) ** 2 // _PAIRS_AT_ONCE + 1):
        block, same_person = distances(rows), people[rows, None] == people
        block[np.arange(len(rows)), rows] = np.inf
        to_own[rows] = block.min(axis=1, where=same_person, initial=np.inf)
        block[same_person] = np.inf
        nearest[rows], gaps[rows] = block.argmin(axis=1), block.min(axis=1)
    return nearest, gaps, to_own


def _strays(scores: NDArray[np.float64], people: NDArray) -> dict[int, int]:
    """Samples that resemble another patient's and not their own patient's, each with its best match.

    Resemblance is partial correlation, so that a shared batch or disease does not count.
    """
    repeated = np.bincount(people)[people] > 1
    if repeated.sum() < MIN_PEOPLE:
        return {}
    precision, everyone = SamplePrecision(scores), np.arange(len(people))
    scale = np.sqrt([precision.block(one, one).item() for one in everyone[:, None]])

    def unlike(rows: NDArray) -> NDArray:
        return precision.block(rows, everyone) / np.outer(scale[rows], scale)

    some = everyone[:: len(people) ** 2 // _PAIRS_AT_ONCE + 1]
    chance = max(MAD_TO_SD * np.median(np.abs(unlike(some))[people[some, None] != people]), 1e-6)
    matches, to_match, to_own = _nearest(unlike, people)
    best, own = -to_match, -to_own
    if (typical := np.median(own[repeated])) < STRAY_Z * chance:
        return {}
    astray = repeated & (own < typical / 2) & (best > np.maximum(0.6 * typical, 2 * own)) & (best > STRAY_Z * chance)
    return {int(sample): int(matches[sample]) for sample in np.flatnonzero(astray)}


def _both_deep(matrix: Matrix, first: int, second: int) -> bool:
    """Two samples with little counting noise resemble each other for that reason alone."""
    return matrix.depths is not None and bool(matrix.depths[[first, second]].min() > 2.5 * np.median(matrix.depths))
