"""How alike two samples are, beyond what a group, a batch or a shared fault explains, and what the sheet allows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.robust import MAD_TO_SD, standardise
from lb_assets.cohort.scales import library_totals

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_MOST_FEATURES, _LEAST_COUNTED = 2000, 200
_WELL_COUNTED = 10  # a median count; below it, counting noise hides who a sample is from
_MANY_FEATURES = 20
_MOST_FACTORS = 20
_TAIL = 3  # robust SDs
_LOWEST_USUAL_Z = -0.5  # that among three people; it is lower only where samples lie on two sides of one factor
PAIRS_AT_ONCE = 1 << 22
_PAIRS_FOR_SPREAD = 1 << 19


@dataclass(frozen=True)
class Profiles:
    """`values` are some of the matrix's rows, and `plain` are those that vary, on one scale.

    In `scores` the strongest factors are shrunk. Those are groups and batches, but can be a large set of replicates.
    """

    matrix: Matrix
    values: Floats
    plain: Floats
    scores: Floats

    @property
    def samples(self) -> list[str]:
        return self.matrix.samples

    def similarity(self, rows: Indices) -> Floats:
        """Of some samples to all: 1 for equal profiles, and about 0 for strangers.

        It is their correlation, or less if they are far apart, as two extreme samples are that only lean the same way.
        """
        sizes = np.maximum(np.einsum("ij,ij->j", self.scores, self.scores), 1e-12)
        products = self.scores[:, rows].T @ self.scores
        usual = np.median(sizes)
        by_distance = products / usual
        by_distance += 1 - sizes / (2 * usual)
        by_distance -= sizes[rows, None] / (2 * usual)
        products /= np.sqrt(sizes)
        products /= np.sqrt(sizes[rows, None])
        return np.minimum(products, by_distance, out=products)

    def chance_spread(self) -> float:
        """The SD of Fisher's z among strangers. Nearly all pairs are strangers, even where everyone is doubled."""
        count = self.scores.shape[1]
        some = np.arange(count)[:: count**2 // _PAIRS_FOR_SPREAD + 1]
        units = self.scores / np.maximum(np.linalg.norm(self.scores, axis=0), 1e-12)
        z = fisher_z((units[:, some].T @ units)[some[:, None] != np.arange(count)])
        centre = max(np.median(z), _LOWEST_USUAL_Z)
        return max(MAD_TO_SD * float(np.median(np.abs(z - centre))), 0.75 / np.sqrt(len(self.scores)))


def fisher_z(similarity: Floats) -> Floats:
    return np.arctanh(np.clip(similarity, -0.9999, 0.9999))


def profiles_of(matrix: Matrix) -> Profiles:
    values = np.asarray(matrix.values[_telling_rows(matrix)], float)
    deviations, rows = standardise(values, limit=np.inf, least_present=0.5)
    if not len(rows):
        return Profiles(matrix, values, deviations, deviations)
    rng = np.random.default_rng(0)
    # Extreme values have neighbouring ranks however they differ, so two haemolysed samples would look alike.
    scores = _normal_scores(values[rows], rng) + (np.abs(deviations) > _TAIL) * rng.normal(0, 0.7, deviations.shape)
    if len(scores) >= _MANY_FEATURES:  # a replicate may have been loaded more heavily
        scores -= scores.mean(axis=0) * np.isfinite(values[rows])
    plain: NDArray = scores.astype(np.float32)
    return Profiles(matrix, values, plain, _without_dominant_factors(plain))


def nearest_strangers(
    similarity: Callable[[Indices], Floats], people: Indices, count: int
) -> tuple[Indices, Floats, Floats]:
    """Each sample's `count` most similar of other people, best first; their similarities; and its own person's best.

    `similarity` gives that of some samples to all, so that no more than a block of pairs is held.
    """
    nearest, alike = np.empty((len(people), count), int), np.empty((len(people), count))
    to_own = np.empty(len(people))
    for rows in np.array_split(np.arange(len(people)), len(people) ** 2 // PAIRS_AT_ONCE + 1):
        block, same_person = similarity(rows), people[rows, None] == people
        block[np.arange(len(rows)), rows] = -np.inf
        to_own[rows] = block.max(axis=1, where=same_person, initial=-np.inf)
        block[same_person] = -np.inf
        best = np.argpartition(block, -count, axis=1)[:, -count:]
        nearest[rows] = np.take_along_axis(best, np.argsort(-np.take_along_axis(block, best, 1), axis=1), 1)
        alike[rows] = np.take_along_axis(block, nearest[rows], 1)
    return nearest, alike, to_own


def _telling_rows(matrix: Matrix) -> Indices:
    rows = np.arange(len(matrix.values))
    if matrix.is_counts and matrix.measured is not None:
        well_counted = 2 * np.count_nonzero(matrix.measured >= _WELL_COUNTED, axis=1) >= len(matrix.samples)
        best = np.argsort(-library_totals(matrix.measured.T))[:_LEAST_COUNTED]
        rows = np.union1d(np.flatnonzero(well_counted), best)
    return rows[:: len(rows) // _MOST_FEATURES + 1]


def _normal_scores(values: Floats, rng: np.random.Generator) -> Floats:
    """Of each row's ranks; 0 where missing. Ties are broken at random, so that sharing a floor is no likeness."""
    present = np.isfinite(values)
    order = np.lexsort((rng.random(values.shape), values), axis=1)
    shares = (np.argsort(order, axis=1) + 0.5) / present.sum(axis=1, keepdims=True)
    return special.ndtri(np.where(present, shares, 0.5))


def _without_dominant_factors(scores: Floats) -> Floats:
    """The strongest principal components, shrunk to the size of the next.

    Not far below the mean size: where all features follow one factor, such as tumour fraction, only rounding is left.
    """
    if not (count := min(min(scores.shape) // 8, _MOST_FACTORS)):
        return scores
    wide = scores if len(scores) <= scores.shape[1] else scores.T
    variances, axes = np.linalg.eigh(wide @ wide.T)
    kept = np.sqrt(max(variances[-count - 1], variances.mean() / 2) / np.maximum(variances[-count:], 1e-12))
    shrunk = wide - (axes[:, -count:] * (1 - kept)) @ (axes[:, -count:].T @ wide)
    return shrunk if wide is scores else shrunk.T


_MOST_SAMPLES = 16
_MOST_WITH_A_SLIP = 3
_AGREEING = 0.8


def largest_set(samples: int) -> int:
    """The most samples that one person is looked for in."""
    return min(max(samples // 4, 2), _MOST_SAMPLES)


def could_be_one(cohort: Cohort, samples: list[str]) -> bool:
    """A few samples may be, whatever the sheet says. More must agree in it, and must not be a whole class or batch."""
    samples = list(dict(zip(cohort.patients(samples), samples, strict=True)).values())
    if len(samples) > largest_set(len(cohort.samples)):
        return False
    if len(samples) > 2 and fills_a_group(cohort, samples):
        return False
    return len(samples) <= _MOST_WITH_A_SLIP or agree(cohort, samples)


def fills_a_group(cohort: Cohort, samples: list[str], share: float = 0.75) -> bool:
    """Whether they are of one class, batch or site, and are at least that share of it."""
    design = cohort.design
    for column in filter(None, (design.label, design.batch, design.site)):
        cell, *others = set(cohort.cells(column, samples))
        if cell and not others and len(samples) >= share * cohort.cell_counts[column, cell]:
            return True
    return False


def agree(cohort: Cohort, samples: list[str]) -> bool:
    """One age and sex; and one label, or each label once or twice, as before and after a treatment."""
    design = cohort.design
    labels = Counter(filter(None, cohort.cells(design.label, samples)))
    traits = (
        set(cohort.cells(column, samples)) - {None} for column in (design.sex, None if design.time else design.age)
    )
    return all(len(cells) <= 1 for cells in traits) and (len(labels) <= 1 or set(labels.values()) in ({1}, {2}))


def look_like_people(cohort: Cohort, sets: list[list[str]]) -> bool:
    """Nearly all agree in the sheet, and in one way: mixed labels in only some of them are chance."""
    is_mixed = Counter(
        len(set(cohort.cells(cohort.design.label, samples)) - {None}) > 1
        for samples in sets
        if agree(cohort, samples) and not fills_a_group(cohort, samples)
    )
    return max(is_mixed.values(), default=0) >= _AGREEING * len(sets)
