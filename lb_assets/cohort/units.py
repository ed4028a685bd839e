"""The independent units of a comparison, which are people and not samples, and the sheet's columns for them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.data import Cohort

MIN_GROUP = 3


@dataclass(frozen=True)
class Units:
    """Each unit is one person's samples in one group. Cases come first.

    When `paired`, the controls are the same people in the same order. `left_out` gives reasons by sample.
    """

    members: list[list[str]]
    cases: int
    paired: bool
    left_out: dict[str, str]

    @property
    def controls(self) -> int:
        return len(self.members) - self.cases

    @property
    def is_case(self) -> NDArray[np.bool_]:
        return np.arange(len(self.members)) < self.cases

    @property
    def comparable(self) -> bool:
        return min(self.cases, self.controls) >= MIN_GROUP

    def average(self, values: NDArray[np.float64], samples: list[str]) -> NDArray[np.float64]:
        """Features by units, from features by `samples`. NaN where a unit has no value."""
        column_of = {sample: column for column, sample in enumerate(samples)}
        columns = [[column_of[sample] for sample in members if sample in column_of] for members in self.members]
        means = np.take(values, [own[0] if own else 0 for own in columns], axis=1).astype(float)
        for unit, own in enumerate(columns):
            if len(own) != 1:
                with np.errstate(invalid="ignore"):
                    means[:, unit] = np.nansum(values[:, own], axis=1) / np.isfinite(values[:, own]).sum(axis=1)
        return means

    def responses(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """What a model explains, from features by units: in a paired design, the differences within people."""
        return values[:, : self.cases] - values[:, self.cases :] if self.paired else values


def comparison_units(cohort: Cohort, samples: list[str] | None = None) -> Units:
    """People who appear in both groups make the design paired if they are at least half of all."""
    samples = cohort.sample_ids if samples is None else samples
    design = cohort.design
    cases: dict[str, list[str]] = defaultdict(list)
    controls: dict[str, list[str]] = defaultdict(list)
    left_out = {}
    for sample, person, label in zip(
        samples, cohort.patients(samples), cohort.cells(design.label, samples), strict=True
    ):
        if design.group_of(label):
            (cases if label in design.case else controls)[person].append(sample)
        else:
            left_out[sample] = "its class is not one of those compared" if label else "it has no label"
    in_both = {person for person in cases if person in controls}
    paired = bool(in_both) and 2 * len(in_both) >= len(cases.keys() | controls.keys())
    reason = "its patient lacks a sample in the other group" if paired else "its patient is in both groups"
    for group in (cases, controls):
        for person in [person for person in group if (person in in_both) != paired]:
            left_out |= dict.fromkeys(group.pop(person), reason)
    ordered_controls = [controls[person] for person in (cases if paired else controls)]
    return Units([*cases.values(), *ordered_controls], len(cases), paired, left_out)


DEPTH = "depth"
ID_FAMILY = "ID family"
_MAX_CODED_LEVELS = 5


@dataclass(frozen=True)
class Variable:
    """`numbers` is NaN where missing. It holds codes into `levels` if the variable is categorical."""

    name: str
    numbers: NDArray[np.float64]
    levels: list[str] | None

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.isfinite(self.numbers)

    def regressors(self) -> NDArray[np.float64]:
        """Columns of a design matrix. Being missing is a level of its own, so nobody drops out."""
        if self.levels is not None:
            return (self.numbers[:, None] == np.arange(len(self.levels))).astype(float)
        centred = np.nan_to_num(self.numbers - np.nanmean(self.numbers))
        return np.column_stack([centred / (centred.std() or 1), ~self.present])


def unit_variable(cohort: Cohort, units: Units, column: str) -> Variable:
    """A sheet column; if the sheet has none of that name, a technical measure or `DEPTH`.

    A person has their commonest value, or the mean of a measure.
    """
    in_sheet = any(column in cells for cells in cohort.sheet.values())
    if column in cohort.technical_measures and not in_sheet:
        measured = cohort.samples[column]
        if measured.dtype.is_numeric():
            return Variable(column, units.average(measured.cast(float).to_numpy()[None], cohort.sample_ids)[0], None)
        cell_of = dict(zip(cohort.sample_ids, measured, strict=True))
        return coded_variable(column, [[cell_of[sample] for sample in members] for members in units.members])
    if column == DEPTH and not in_sheet:
        matrix = next(matrix for matrix in cohort.matrices.values() if matrix.depths is not None)
        depths = np.log10(np.maximum(np.asarray(matrix.depths), 1))
        return Variable(column, units.average(depths[None], matrix.samples)[0], None)
    coded = coded_variable(column, [cohort.cells(column, members) for members in units.members])
    levels = coded.levels or []
    numbers = {level: as_number(level) for level in levels}
    design = cohort.design
    is_code = column in (design.batch, design.site, design.sex) or (
        len(levels) <= _MAX_CODED_LEVELS and column != design.age
    )
    if levels and not is_code and np.isfinite(list(numbers.values())).mean() >= 0.8:
        return Variable(
            column, np.array([*numbers.values(), np.nan])[np.nan_to_num(coded.numbers, nan=-1).astype(int)], None
        )
    return coded


def only_group_with(cohort: Cohort, column: str) -> str | None:
    """The compared group for which alone the sheet fills this column, so that its blanks give the label away."""
    design, samples = cohort.design, cohort.sample_ids
    pairs = zip(cohort.cells(design.label, samples), cohort.cells(column, samples), strict=True)
    # A cell that only repeats its sample's label, as "control" for a date, stands for a blank.
    groups = {design.group_of(label) for label, cell in set(pairs) if cell not in (None, label)} - {None, ""}
    return groups.pop() if len(groups) == 1 else None


def coded_variable(name: str, cells_of_units: Sequence[Sequence[str | None]]) -> Variable:
    """Each unit has its commonest value."""
    cells = [own[0] or None if len(own) == 1 else _commonest(own) for own in cells_of_units]
    levels = sorted({cell for cell in cells if cell})
    codes = {level: float(code) for code, level in enumerate(levels)}
    return Variable(name, np.array([codes.get(cell or "", np.nan) for cell in cells]), levels)


def _commonest(cells: Sequence[str | None]) -> str | None:
    return next((cell for cell, _ in Counter(filter(None, cells)).most_common(1)), None)


def as_number(cell: str) -> float:
    """NaN for a cell that holds none."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
