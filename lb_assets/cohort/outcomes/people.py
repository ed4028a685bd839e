"""Samples gathered by person, and the way to say that a question cannot be answered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.columns import unit_variable
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.units import Units

Floats = NDArray[np.float64]
OUTCOME_ALPHA = 0.005
_CELLS_AT_ONCE = 1 << 21


class NotAssessed(Exception):
    """Its message is the reason, as a sentence."""


def samples_by_person(cohort: Cohort) -> dict[str, list[str]]:
    people = defaultdict(list)
    for sample, person in zip(cohort.sample_ids, cohort.patients(cohort.sample_ids), strict=True):
        people[person].append(sample)
    return dict(people)


def as_units(members: Iterable[list[str]]) -> Units:
    return Units(list(members), cases=0, paired=False, left_out={})


def unit_blocks(matrix: Matrix, units: Units) -> Iterator[Floats]:
    """Features by units, a few rows at a time, so that a large matrix is never copied."""
    step = max(_CELLS_AT_ONCE // len(matrix.samples), 1)
    for start in range(0, len(matrix.values), step):
        yield units.average(matrix.values[start : start + step], matrix.samples)


def regressors(cohort: Cohort, units: Units, columns: Iterable[str]) -> Floats:
    """An intercept and the sheet's columns. Some of the result may be redundant."""
    parts = [unit_variable(cohort, units, column).regressors() for column in columns]
    return np.column_stack([np.ones(len(units.members)), *parts])


def indicators(names: list[str], levels: Iterable[str]) -> Floats:
    return (np.array(names)[:, None] == np.array(list(levels))).astype(float)
