"""The data state: what a folder holds, before anything is computed."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from lb_assets.assay.settings import AssaySettings
from lb_assets.formats.decompress import unpack
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.tables.table_cells import without_worksheets
from lb_assets.home import cache_folder
from lb_assets.options import Settings
from lb_assets.stored import Stored
from lb_assets.study.declarations import Level, UnknownTable
from lb_assets.study.design import Design
from lb_assets.study.matrix_info import MatrixSource
from lb_assets.study.model import Event, Sample, Study

_OF_THE_STUDY = ("samples", "columns", "design", "matrices", "events")


class FileEntry(BaseModel, frozen=True):
    """What became of a file, and why."""

    path: str
    kind: FileKind
    status: Literal["used", "ignored"]
    reason: str


class JoinedTable(BaseModel, frozen=True):
    """A table of the sheet: what each row describes, and the columns that join it.

    `without_samples` are the keys of the patients or draws in it that no sample is of.
    """

    file: str
    part: str | None
    level: Level
    key: list[str]
    without_samples: list[list[str]] = []


class SheetState(BaseModel, frozen=True):
    """The tables that describe the samples, and whom they cover."""

    files: list[str]
    tables: list[str]
    id_column: str
    columns: list[str]
    coverage: float
    samples_without_row: list[str]
    rows_without_data: list[str]
    joined: list[JoinedTable] = []

    @property
    def names_without_data(self) -> list[str]:
        """The samples, draws and patients that only the sheet knows."""
        keys = (key for table in self.joined for key in table.without_samples)
        return [*self.rows_without_data, *(key[0] for key in keys)]


class DataState(Stored):
    """The survey of a folder. Its `study` is stored as `samples`, `columns`, `design`, `matrices` and `events`.

    `blockers` stop a run. `warnings` reach the report. `resources` are files for options that were not stated.
    """

    model_config = ConfigDict(frozen=True)

    folder: Path
    options: dict[str, Any]
    signal_families: list[str] = []
    genome_build: str | None = None
    reference: Path | None = None
    resources: dict[str, Path] = {}
    sheet: SheetState | None = None
    study: Study = Field(default_factory=Study, exclude=True)
    side_files: dict[str, FileKind] = {}  # exports of no sample, such as a plate of controls
    files: list[FileEntry] = []
    archives: list[str] = []
    unused_worksheets: dict[str, list[str]] = {}  # as declared, by workbook
    unknown_tables: list[UnknownTable] = []
    blockers: list[str] = []
    warnings: list[str] = []
    next_actions: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _gather_study(cls, record: Any) -> Any:
        if not isinstance(record, dict) or "study" in record:
            return record
        return record | {"study": {key: record[key] for key in _OF_THE_STUDY if key in record}}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def samples(self) -> Sequence[Sample]:
        return self.study.samples

    @computed_field  # type: ignore[prop-decorator]
    @property
    def columns(self) -> Sequence[str]:
        return self.study.columns

    @computed_field  # type: ignore[prop-decorator]
    @property
    def design(self) -> Design:
        return self.study.design

    @computed_field  # type: ignore[prop-decorator]
    @property
    def matrices(self) -> Sequence[MatrixSource]:
        return self.study.matrices

    @computed_field  # type: ignore[prop-decorator]
    @property
    def events(self) -> Sequence[Event]:
        return self.study.events

    @computed_field  # type: ignore[prop-decorator]
    @property
    def patients(self) -> int:
        """How many people the analysed samples are of, as far as the sheet tells."""
        return len(self.study.patients)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def draws(self) -> int:
        return len(self.study.draws)

    @property
    def usable(self) -> Sequence[Sample]:
        return self.study.usable

    @property
    def cache(self) -> Path:
        return cache_folder(Path(self.options["cache"]) if "cache" in self.options else None)

    def settings(self, sample: Sample | None = None) -> AssaySettings:
        """The options with the files that were found for them, and with those that hold for this sample alone."""
        found = self.resources | {"reference": self.reference}
        return Settings.model_validate(self.options | found | (sample.settings if sample else {}))

    def overview(self) -> dict[str, Any]:
        """Without the lists of samples and files, for the ledger."""
        counts = {"samples": len(self.usable), "sheet_coverage": self.sheet.coverage if self.sheet else None}
        lists = {"samples", "columns", "files", "sheet", "matrices", "events", "unknown_tables"}
        return self.model_dump(mode="json", exclude=lists) | counts

    def locate(self, name: str) -> Path:
        """Where a listed file is. A member of an archive is unpacked again if it has left the cache."""
        archive = next((archive for archive in self.archives if name.startswith(f"{archive}/")), None)
        path = self.folder / name
        if archive:
            path = unpack(self.folder / archive, self.cache) / name.removeprefix(f"{archive}/")
        return without_worksheets(path, self.unused_worksheets.get(name, ()))

    def analysed_matrices(self, controls: Iterable[str] = ()) -> list[MatrixSource]:
        """Without the samples that are excluded, except `controls`."""
        return self.study.analysed_matrices(controls)
