"""What an assay is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from lb_assets.assays.contract import Measures
from lb_assets.cohort.matrix_info import MatrixSource

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.matrix import Matrix

SUMMARY_FILE = "summary.json"


class InputFile(BaseModel):
    name: str
    size: int
    checksum: str


class SampleSummary(BaseModel):
    """One sample's `summary.json`. Its measures are further keys at the top level."""

    model_config = ConfigDict(extra="allow")

    format_version: int = 1
    genome_build: str | None
    min_mapq: int
    motif_min_mapq: int
    duplicates: str
    inputs: list[InputFile]
    not_assessed: dict[str, str]
    qc_flags: dict[str, str]
    notes: list[str]

    @property
    def measures(self) -> Measures:
        return self.model_extra or {}


@dataclass(frozen=True)
class AssayInput:
    """`sample_folders` hold what `measure_sample` wrote. `locate` finds the files of `matrices`."""

    sample_folders: dict[str, Path]
    matrices: list[MatrixSource]
    locate: Callable[[str], Path]
    reference: Path | None
    taken_names: set[str]


@dataclass(frozen=True)
class AssayOutput:
    """`notes` tell the reader what was done to this cohort; `methods` is a paragraph for a paper."""

    measures: dict[str, Measures]
    matrices: list["Matrix"]
    inputs: list[InputFile]
    methods: str
    tables: dict[str, "pl.DataFrame"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
