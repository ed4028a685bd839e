"""What a matrix holds, apart from its values."""

from collections.abc import Container
from typing import Literal

from pydantic import BaseModel, Field

FEATURE_ID = "feature_id"
SHARE = "share"
ALSO_IN = "also_in"  # the sheet cell of a sample that was in two tables of one matrix
ALSO_IN_REASON = "it was also in another table"
Scale = Literal["counts", "abundance", "beta", "log", "linear"]
Orientation = Literal["features_in_rows", "samples_in_rows", "one_sample"]


class MatrixInfo(BaseModel):
    """`depth_measure` is the sample measure that its counting noise depends on. `regional` features are loci.

    A matrix is not `modelled` if labels went into its values, and not `audited` if a tumour alone can make
    a sample an outlier in it, or two samples alike.
    """

    name: str
    title: str
    noun: str = "features"
    assay: str = ""
    compared: bool = True
    modelled: bool = True
    audited: bool = True
    rank_tested: bool = False  # so skewed that a difference must pass the rank test too
    scale: Scale = "linear"
    units: str = ""  # where an option chooses them: a model scores only values in its own
    quantity: str = ""  # what its values are, for an axis, where the scale and the units do not say
    pull_down: str = ""  # the protocol and antibody of enriched libraries: a model scores only its own
    omits_zeros: bool = False  # a feature that it lacks is 0 in all its samples
    depth_measure: str | None = None
    regional: bool = False
    thin: bool = False  # counts of regions: mostly small or zero, and a tumour's show in only some of the cases
    of_measures: bool = False
    wild_distance: float | None = None  # if some cells are wild, the SDs from which tests pull one in
    feature_titles: dict[str, str] = {}
    feature_units: dict[str, str] = {}  # of summary measures; `SHARE` for one that is shown as a percentage
    feature_calls: dict[str, str] = {}  # of summary measures that are estimates, the measure with each one's call
    feature_quantities: dict[str, str] = {}  # of features that are not of the matrix's `quantity`

    def title_of(self, feature: str) -> str:
        return self.feature_titles.get(feature, feature)


class TablePart(BaseModel):
    """A table that holds some samples of a matrix. `sample_of` maps its names to sample IDs.

    A long table has its samples in rows, and a `value_column`. Its `feature_columns` are the names in `feature_key`.
    """

    file: str
    part: str | None
    orientation: Orientation
    transposed: bool
    id_columns: list[str]
    sample_of: dict[str, str]
    sample_columns: dict[str, list[str]]
    feature_columns: list[str]
    other_columns: list[str]
    header_line: int | None = None
    feature_key: list[str] = []
    value_column: str | None = None
    beside: dict[str, str] = {}  # by their role, the columns that qualify each value, such as its limit
    ignored: list[str] = []  # columns, or rows, that were declared so
    withheld: dict[str, str] = {}  # why each of these columns or rows of numbers is no feature
    may_be_samples: list[str] = []  # its first features, if nothing says which way it lies


class MatrixSource(BaseModel):
    """Where a matrix is to be read from. `scale` is set only if it was declared, or a heading names it."""

    title: str
    parts: list[TablePart]
    scale: Scale | None = None
    units: str = ""
    assay: str = ""  # the assay that reads it
    # For the survey alone: the declaration's word for the assay, and whether that or a strong claim chose the assay.
    declared_assay: str = Field(default="", exclude=True)
    is_settled: bool = Field(default=False, exclude=True)
    protocol: str | None = None  # as that of a `Sample`
    library_kinds: dict[str, str] = {}  # by sample
    control_parts: list[TablePart] = []  # tables of its samples' controls, under the same names

    @property
    def wording(self) -> str:
        """All that may name what it holds: its title, and a long table's heading and units."""
        value = self.parts[0].value_column
        return f"{self.title} {value} {self.units}" if value else self.title

    @property
    def samples(self) -> set[str]:
        return {sample for part in self.parts for sample in part.sample_of.values()}

    def of_samples(self, chosen: Container[str]) -> "MatrixSource":
        """Without the other samples, and the parts that hold only those."""
        parts = [
            part.model_copy(update={"sample_of": kept})
            for part in self.parts
            if (kept := {name: sample for name, sample in part.sample_of.items() if sample in chosen})
        ]
        return self.model_copy(update={"parts": parts})
