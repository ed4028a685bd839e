"""What stages write and read, and its publication in the result folder.

Files outside a stage's `data/` folder are published together. `summary.json` goes first and comes back last.
"""

import shutil
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from lb_assets.assay.code import package_key
from lb_assets.formats.files import digest, file_stamp, write_text
from lb_assets.formats.tables.table import write_tsv
from lb_assets.home import WORK_FOLDER
from lb_assets.options import Options
from lb_assets.stored import Stored
from lb_assets.survey.inventory import input_fingerprint
from lb_assets.survey.state import DataState
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import PRIVATE_FOLDER, Stage, StageRecord, read_record, stage_folder
from lb_assets.workspace.stage import FigureInfo as FigureInfo

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.plots import Drawing

Record = TypeVar("Record", bound=BaseModel)

SUMMARY_FILE = "summary.json"
LAST_FINISHED = "last_finished"
_MANIFEST = "published.json"
_MOST_BYTES_KEPT = 4 << 20
_shared: dict[tuple[str, type], tuple[bytes, Any]] = {}  # the last record of each stage and kind, with its text


class Publication(Stored):
    """`files` are relative to the result folder. While they change places, nothing else is set.

    `origin` is the key of the input files and options, `key` that of the stages, and `times` that of the files.
    """

    files: list[str] = []
    origin: str | None = None
    key: str = ""
    times: str = ""
    is_final: bool = False


def save_record(folder: Path, record: BaseModel) -> None:
    write_text(folder / PRIVATE_FOLDER / f"{type(record).__name__}.json", record.model_dump_json())


def load_record(dataset: Dataset, stage: str, kind: type[Record]) -> Record:
    return kind.model_validate_json(_record_text(dataset, stage, kind))


def load_shared(dataset: Dataset, stage: str, kind: type[Record]) -> Record:
    """As `load_record`, but parsed once while it is unchanged. Callers share it, so none may change it."""
    text = _record_text(dataset, stage, kind)
    if (known := _shared.get((stage, kind))) is None or known[0] != text:
        known = _shared[stage, kind] = text, kind.model_validate_json(text)
    return known[1]


def _record_text(dataset: Dataset, stage: str, kind: type[BaseModel]) -> bytes:
    return (stage_folder(dataset, stage) / PRIVATE_FOLDER / f"{kind.__name__}.json").read_bytes()


def save_table(folder: Path, name: str, table: "pl.DataFrame", *, within: str = "tables") -> None:
    """A TSV for people, and the exact typed values for later stages."""
    write_tsv(folder / within / f"{name}.tsv", table)
    (folder / PRIVATE_FOLDER).mkdir(exist_ok=True)
    table.write_parquet(folder / PRIVATE_FOLDER / f"{name}.parquet", compression="lz4", statistics=False)


def has_table(folder: Path, name: str) -> bool:
    return (folder / PRIVATE_FOLDER / f"{name}.parquet").exists()


def load_tables(folder: Path) -> dict[str, "pl.DataFrame"]:
    return {path.stem: _read_table(path) for path in sorted((folder / PRIVATE_FOLDER).glob("*.parquet"))}


def _read_table(path: Path) -> "pl.DataFrame":
    """Each stage and follow-up reads the same few dozen tables, so those that are not large are kept."""
    status = path.stat()
    read = _parse_table if status.st_size <= _MOST_BYTES_KEPT else _parse_table.__wrapped__
    return read(path, file_stamp(path, status)).clone()


@lru_cache(maxsize=96)
def _parse_table(path: Path, stamp: tuple[int, ...]) -> "pl.DataFrame":
    import polars as pl

    return pl.read_parquet(path.read_bytes())


def save_drawing(folder: Path, drawing: "Drawing", section: str) -> FigureInfo:
    """Write its table, PNG and SVG. A stage that runs again does not draw an unchanged figure again."""
    picture = folder / "figures" / f"{drawing.name}.png"
    write_tsv(picture.with_suffix(".tsv"), drawing.table)
    if folder.parent.match(f"{WORK_FOLDER}/stages"):
        drawing.save_unless_kept(picture, folder.parent / ".drawn", package_key("lb_assets"))
    else:
        drawing.save(picture)
    return FigureInfo(name=drawing.name, title=drawing.title, caption=drawing.caption.strip(), section=section)


def publish(dataset: Dataset, stages: list[Stage], *, is_final: bool) -> None:
    """Only files that an earlier call published are ever removed. A final report is kept until another is in place."""
    records = _records(dataset, stages)
    sources = {
        name: stage_folder(dataset, stage) / name
        for stage, record in records.items()
        for name in record.files
        if not name.startswith(f"{PRIVATE_FOLDER}/")
    }
    before, key, files = read_publication(dataset), _key(records), sorted(sources)
    if (before.key, before.times) != (key, _times(dataset, files)):
        _replace(dataset, before, sources)
    origin = records[stages[-1].name].origin
    after = Publication(files=files, origin=origin, key=key, times=_times(dataset, files), is_final=is_final)
    if after != before:
        _record(dataset, after)
    if is_final:
        _remove_report(dataset.work / LAST_FINISHED)


def is_published(dataset: Dataset, stages: list[Stage]) -> bool:
    """False if a run ended between its last stage and the result folder."""
    return read_publication(dataset).key == _key(_records(dataset, stages)) and (dataset.out / SUMMARY_FILE).exists()


def read_publication(dataset: Dataset) -> Publication:
    manifest = dataset.work / _MANIFEST
    return Publication.model_validate_json(manifest.read_bytes()) if manifest.exists() else Publication()


def published_files(dataset: Dataset) -> list[str]:
    return read_publication(dataset).files


def withdraw(dataset: Dataset) -> None:
    """Remove what was published, and the stages behind it. The caller holds the lock."""
    for name in (SUMMARY_FILE, *published_files(dataset)):
        (dataset.out / name).unlink(missing_ok=True)
    (dataset.work / _MANIFEST).unlink(missing_ok=True)
    for name in (LAST_FINISHED, "publishing", "stages"):
        _remove_report(dataset.work / name)


def _replace(dataset: Dataset, before: Publication, sources: dict[str, Path]) -> None:
    """All that needs room comes before the old report is touched."""
    _remove_report(staging := dataset.work / "publishing")
    for parent in {name.rpartition("/")[0] for name in sources}:
        for root in (staging, dataset.out):
            (root / parent).mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        shutil.copyfile(source, staging / name)
    if before.is_final and (dataset.out / SUMMARY_FILE).exists():
        _keep(dataset, before.files)
    _record(dataset, Publication(files=sorted({*before.files, *sources})))
    for name in (SUMMARY_FILE, *(name for name in before.files if name not in sources)):
        (dataset.out / name).unlink(missing_ok=True)
    for name in sorted(sources, key=lambda name: name == SUMMARY_FILE):
        (staging / name).replace(dataset.out / name)
    _remove_report(staging)


def _keep(dataset: Dataset, files: list[str]) -> None:
    _remove_report(kept := dataset.work / LAST_FINISHED)
    for name in sorted(files, key=lambda name: name == SUMMARY_FILE):
        try:
            _with_parent(kept / name).hardlink_to(dataset.out / name)
        except OSError:  # a file system without links, or a file that the user has deleted
            with suppress(FileNotFoundError):
                shutil.copyfile(dataset.out / name, kept / name)


def _remove_report(folder: Path) -> None:
    (folder / SUMMARY_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _records(dataset: Dataset, stages: list[Stage]) -> dict[str, StageRecord]:
    return {stage.name: record for stage in stages if (record := read_record(dataset, stage.name))}


def _key(records: dict[str, StageRecord]) -> str:
    return digest([record.key for record in records.values()])


def _times(dataset: Dataset, files: list[str]) -> str:
    return digest([path.exists() and path.stat().st_mtime_ns for path in map(dataset.out.joinpath, files)])


def _record(dataset: Dataset, publication: Publication) -> None:
    write_text(dataset.work / _MANIFEST, publication.model_dump_json())


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def current_state(dataset: Dataset) -> DataState:
    """The stored one while the input is unchanged or gone; otherwise the folder is surveyed, and nothing written."""
    options, record = dataset.options(), read_record(dataset, "data_state")
    if record and not dataset.folder.is_dir():
        return load_record(dataset, "data_state", DataState)
    inputs = input_fingerprint(dataset.folder, options)
    if record and record.origin == inputs:
        return load_record(dataset, "data_state", DataState)
    return _survey(dataset.folder, options.model_dump_json(), inputs).model_copy(deep=True)


@lru_cache(maxsize=8)
def _survey(folder: Path, options: str, inputs: str) -> DataState:
    """`inputs` only keys the cache: each tool of a conversation asks again."""
    from lb_assets.survey.folder import survey_folder

    return survey_folder(folder, Options.model_validate_json(options))
