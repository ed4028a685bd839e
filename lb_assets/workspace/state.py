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
    """`reads` are the files to scan, `columns` its column in each table, and `cells` its row of the sheet."""

    sample_id: str
    status: Literal["ok", "failed", "excluded"] = "ok"
    reason: str = ""
    reads: dict[str, FileKind] = {}
    columns: dict[str, str] = {}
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

    def overview(self) -> dict[str, Any]:
        """Without the lists of samples and files, for the ledger."""
        counts = {"samples": len(self.usable), "sheet_coverage": self.sheet.coverage if self.sheet else None}
        return self.model_dump(mode="json", exclude={"samples", "files", "sheet"}) | counts

    def table_columns(self) -> dict[Path, dict[str, str]]:
        """For each feature table, the sample of each column that is analysed."""
        tables: dict[Path, dict[str, str]] = {}
        for sample in self.usable:
            for name, column in sample.columns.items():
                tables.setdefault(self.folder / name, {})[column] = sample.sample_id
        return tables
