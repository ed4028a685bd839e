"""The table of the cohort by group: a paper's first table. It counts people, and not samples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from lb_assets.cohort.clinical.columns import characteristics, marker_variable
from lb_assets.cohort.data import ALL_SAMPLES, Cohort
from lb_assets.cohort.units import MIN_GROUP, Units, Variable, unit_variable
from lb_assets.study.labels import MAX_CLASSES

PEOPLE, MISSING = "people", "missing"
_SCHEMA: dict[str, Any] = {
    "characteristic": pl.String,
    "level": pl.String,
    "group": pl.String,
    "people": pl.Int64,
    **dict.fromkeys(("share", "median", "q1", "q3"), pl.Float64),
}


def cohort_table(cohort: Cohort, markers: Sequence[str] = ()) -> pl.DataFrame | None:
    """One row for each characteristic, level and group. None if the sheet describes nobody.

    A `share` is of the group's people who have a value. Someone with samples in two groups counts in both.
    """
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    for group, person, sample in zip(
        _groups(cohort), cohort.patients(cohort.sample_ids), cohort.sample_ids, strict=True
    ):
        members[group, person].append(sample)
    units, groups = Units(list(members.values()), 0, False, {}), np.array([group for group, _ in members])
    first = (cohort.design.case_name, cohort.design.control_name) if cohort.design.compares else ()
    names = sorted(set(groups.tolist()), key=lambda name: ([not name.startswith(own) for own in first], name))
    variables = [
        (marker_variable if column in markers else unit_variable)(cohort, units, column)
        for column in characteristics(cohort, markers)
        if column != cohort.design.label or len(cohort.design.case) > 1
    ]
    variables = [own for own in variables if own.present.any() and len(own.levels or ()) <= MAX_CLASSES]
    if not variables or len(members) < 2:
        return None
    rows = [{"characteristic": PEOPLE, "group": name, "people": (groups == name).sum()} for name in names]
    rows += [
        {"characteristic": variable.name, "group": name} | row
        for variable in variables
        for name in names
        for row in _describe(variable, groups == name)
    ]
    return pl.DataFrame(rows, _SCHEMA)


def _groups(cohort: Cohort) -> list[str]:
    """A validation set's groups stand apart. A label that is not compared needs two classes of some size."""
    design, samples = cohort.design, cohort.sample_ids
    groups = cohort.groups(samples)
    sizes = Counter(group for group, _ in set(zip(groups, cohort.patients(samples), strict=True)))
    is_useful = design.compares or sum(size >= MIN_GROUP for size in sizes.values()) > 1
    if len(design.classes) > MAX_CLASSES or not is_useful:
        groups = [ALL_SAMPLES] * len(samples)
    members = zip(groups, samples, strict=True)
    return [f"{group}, validation" if cohort.study.is_validation(sample) else group for group, sample in members]


def _describe(variable: Variable, in_group: np.ndarray) -> Iterator[dict[str, Any]]:
    values = variable.numbers[in_group & variable.present]
    if variable.levels is None:
        quartiles = np.quantile(values, [0.25, 0.5, 0.75]) if len(values) else [None] * 3
        yield {"people": len(values)} | dict(zip(("q1", "median", "q3"), quartiles, strict=True))
    for code, level in enumerate(variable.levels or ()):
        count = int((values == code).sum())
        yield {"level": level, "people": count, "share": count / len(values) if len(values) else None}
    if not variable.present.all():
        yield {"level": MISSING, "people": in_group.sum() - len(values)}
