"""A measured cohort and its features-by-samples matrices, in which a missing value is NaN."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.study.design import Design
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.study.model import Study

__all__ = ["Matrix", "MatrixInfo", "row_blocks"]

BLOCK_CELLS = 1 << 18

Result = TypeVar("Result")


@dataclass(frozen=True)
class Matrix:
    """`measured` has the values before they were put on the tested scale, for counts and abundances.

    `sides` is negative where a value is under a detection limit, and positive over one: 1 if the limit is stated, 2
    if the feature's farthest value stands for it, and 3 if it was typed as a number. An assay gives the limit in such a
    cell. Its stage then fills the cell for the cohort's statistics, and keeps the assay's values as `reported`, which
    the classifiers read. `stated` has those on the scale of `values`, without any stand-in.
    If the values are shares, `calls` has the count behind each, 0 for none, and the comparison weighs them by it.

    Values that were corrected relative to the cohort are `reported` as they were before. `exposures` then has what each
    is proportional to, from its own sample alone: a gene's effective length, or an input control's depth; NaN if
    unknown. Abundances are divided by any `size_factors` on their way to the tested scale.
    """

    info: MatrixInfo
    features: list[str]
    samples: list[str]
    values: NDArray[np.float64]
    depths: NDArray[np.float64] | None = None
    measured: NDArray[np.float64] | None = None
    sides: NDArray[np.int8] | None = None
    reported: NDArray[np.float64] | None = None
    calls: NDArray[np.float32] | None = None
    exposures: NDArray[np.float32] | None = None
    size_factors: NDArray[np.float64] | None = None
    stated: NDArray[np.float64] | None = None

    @property
    def shown(self) -> NDArray[np.float64]:
        """What may be said of one sample: its measurement, its stated limit or nothing, and never a draw."""
        return self.values if self.stated is None else self.stated

    def is_as_stated(self, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of the rows' values are what their sample is `shown` to have."""
        return self.values[rows] == self.shown[rows]

    @property
    def titles(self) -> list[str]:
        """What each feature is called, such as the symbol of an Ensembl ID."""
        return list(map(self.info.title_of, self.features))

    @property
    def is_counts(self) -> bool:
        """Whether it is on the tested scale, and has the raw counts beside it."""
        return self.info.scale == "counts" and self.measured is not None


def positions(wanted: list, names: list[str]) -> NDArray[np.int64]:
    """The place of each wanted name among `names`, or -1."""
    sought = set(wanted)
    position = {name: index for index, name in enumerate(names) if name in sought}
    return np.array([position.get(name, -1) for name in wanted], np.int64)


def row_blocks(values: NDArray, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Rows in pieces that fit the processor's cache, so that no step copies a large matrix whole."""
    step = max(cells // max(values.shape[1], 1), 1)
    return (slice(start, start + step) for start in range(0, len(values), step))


UNLABELLED = "no label"
ALL_SAMPLES = "all samples"
PALETTE = ("#2a6f97", "#c8553d", "#588157", "#8e6bbf", "#d9a404", "#3aa7a3", "#a05c7b", "#7a6a53")


@dataclass(frozen=True)
class Cohort:
    """`samples` has the rows of `samples.tsv` that are `ok`, and `study` says whose they are.

    `matrices` are on the scale that is tested. `stores` gives each sample's fragment store and least MAPQ.
    `technical_measures` are the assays' that vary, each with the difference between groups that is negligible in it.
    """

    samples: pl.DataFrame
    study: Study
    matrices: Mapping[str, Matrix]
    tables: Mapping[str, pl.DataFrame]
    stores: Callable[[], Mapping[str, tuple[Path, int]]] = dict
    technical_measures: Mapping[str, float] = field(default_factory=dict)

    @property
    def design(self) -> Design:
        return self.study.design

    @property
    def sheet(self) -> Mapping[str, Mapping[str, str]]:
        return self.study.sheet

    @property
    def sample_ids(self) -> list[str]:
        return self.samples["sample_id"].to_list()

    @property
    def compared_matrices(self) -> list[Matrix]:
        return [matrix for matrix in self.matrices.values() if matrix.info.compared]

    @property
    def audited_matrices(self) -> list[Matrix]:
        return [matrix for matrix in self.compared_matrices if matrix.info.audited]

    @cached_property
    def derived(self) -> dict[Callable, Any]:
        """The results of `once_a_cohort`. A changed copy starts without them."""
        return {}

    @cached_property
    def cell_counts(self) -> Counter[tuple[str, str]]:
        """How many samples have each column and cell."""
        return Counter(item for sample in self.sample_ids for item in self.sheet.get(sample, {}).items())

    def cells(self, column: str | None, samples: list[str]) -> list[str | None]:
        known = map(self.study.by_id.get, samples)
        return [sample.cells.get(column) if sample and column else None for sample in known]

    def patients(self, samples: list[str]) -> list[str]:
        """The key of each sample's person."""
        return [*map(self.study.person, samples)]

    def with_design(self, **roles: Any) -> "Cohort":
        """The same samples, with these fields of the design."""
        return replace(self, study=self.study.with_design(**roles))

    def groups(self, samples: list[str]) -> list[str]:
        """What figures call each sample's group."""
        if not self.design.label:
            return [ALL_SAMPLES] * len(samples)
        labels = self.cells(self.design.label, samples)
        return [self.design.group_of(label) or label or UNLABELLED for label in labels]

    def colours(self) -> dict[str, str]:
        """Controls are blue and cases red in every figure."""
        present = set(self.groups(self.sample_ids))
        compared = [self.design.control_name, self.design.case_name] if self.design.compares else []
        ordered = compared + sorted(present - {*compared, UNLABELLED})
        colours = {group: PALETTE[index % len(PALETTE)] for index, group in enumerate(ordered)}
        return {group: colour for group, colour in (colours | {UNLABELLED: "#8a8a8a"}).items() if group in present}


def once_a_cohort(function: Callable[[Cohort], Result]) -> Callable[[Cohort], Result]:
    """Keep the function's result for as long as its cohort lives. Callers share it, so none may change it."""

    @wraps(function)
    def known(cohort: Cohort) -> Result:
        if function not in cohort.derived:
            cohort.derived[function] = function(cohort)
        return cohort.derived[function]

    return known
