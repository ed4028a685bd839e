"""The data state: what a folder holds, before anything is computed."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from lb_assets.cohort.design import Design
from lb_assets.formats.kinds import FileKind


class FileEntry(BaseModel):
    path: str
    kind: FileKind
    status: Literal["used", "ignored"]
    reason: str


class Sample(BaseModel):
    """`reads` are the files to scan; `cells` are the sample's row of the sheet, without missing values."""

    sample_id: str
    status: Literal["ok", "failed", "excluded"] = "ok"
    reason: str = ""
    reads: dict[str, FileKind] = {}
    genome_build: str | None = None
    cells: dict[str, str] = {}


class SheetState(BaseModel):
    path: Path
    id_column: str
    columns: list[str]
    coverage: float
    samples_without_row: list[str]
    rows_without_data: list[str]


class DataState(BaseModel):
    """`blockers` stop a run. `warnings` reach the report."""

    format_version: int = 1
    folder: Path
    options: dict[str, Any]
    signal_families: list[str] = []
    genome_build: str | None = None
    reference: Path | None = None
    sheet: SheetState | None = None
    design: Design = Design()
    samples: list[Sample] = []
    files: list[FileEntry] = []
    blockers: list[str] = []
    warnings: list[str] = []
    next_actions: list[str] = []

    @property
    def usable(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.status == "ok"]
