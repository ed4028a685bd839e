"""A stage is the work behind one asset. It keeps its outputs in the result folder, keyed by their inputs."""

import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from lb_assets.assay.code import package_key
from lb_assets.assay.registry import FEATURE_BOOK, outside_code
from lb_assets.disks import using_cache
from lb_assets.errors import InputError
from lb_assets.formats.files import digest, file_checksum, write_text
from lb_assets.options import folder_workers
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.space import full_disk_cause

PRIVATE_FOLDER = "data"  # of a stage: what is not published
_RECORD_FILE = "stage.json"


class StaleInput(InputError):
    """An upstream asset is missing, out of date or blocked."""


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    blocking: bool = False


class CheckOutcome(BaseModel):
    """`details` say what is wrong, a line for each sample or file. `facts` become the check's metadata."""

    passed: bool
    details: list[str] = []
    facts: dict[str, Any] = {}


class FigureInfo(BaseModel):
    name: str
    title: str
    caption: str
    section: str


class Outcome(BaseModel):
    """`facts` and `previews` (figures of the stage) become asset metadata. `retry` forbids reuse.

    A check that is left out of `checks` was not assessed. A blocking one is always given.
    """

    status: Literal["ok", "absent", "failed"] = "ok"
    facts: dict[str, Any] = {}
    previews: list[FigureInfo] = []
    checks: dict[str, CheckOutcome] = {}
    retry: bool = False


class StageRecord(Outcome):
    """`key` covers the content of `files`, so equal results have equal keys.

    `origin` is the key of the input files and options that it was computed from.
    """

    origin: str
    inputs: dict[str, str]
    files: dict[str, int]
    key: str


@dataclass(frozen=True)
class StageRun:
    dataset: Dataset
    folder: Path
    workers: int | None = None
    scheduler: str | None = None


@dataclass(frozen=True, eq=False)
class Stage:
    """`compute` may read any ancestor. `watches` gives a key for what it reads outside the graph."""

    name: str
    description: str
    compute: Callable[[StageRun], Outcome]
    upstream: tuple["Stage", ...] = ()
    checks: tuple[Check, ...] = ()
    watches: Callable[[Dataset], str] | None = None
    then: Callable[[Dataset], None] | None = None

    def ancestors(self) -> list["Stage"]:
        """Upstream stages, each after its own."""
        return list(self._ancestors)

    @cached_property
    def _ancestors(self) -> dict["Stage", None]:
        return dict.fromkeys(stage for parent in self.upstream for stage in [*parent.ancestors(), parent])

    def blockers(self, outcome: Outcome) -> list[str]:
        """What its failed blocking checks say."""
        failed = [check for check in self.checks if check.blocking and not outcome.checks[check.name].passed]
        return [line for check in failed for line in outcome.checks[check.name].details or [check.description]]


def stage_folder(dataset: Dataset, name: str) -> Path:
    return dataset.work / "stages" / name


def read_record(dataset: Dataset, name: str) -> StageRecord | None:
    """None if the stage never finished, or has lost a file since."""
    folder = stage_folder(dataset, name)
    try:
        record = _parse_record((folder / _RECORD_FILE).read_bytes())
        return record if all(os.path.getsize(f"{folder}/{f}") == size for f, size in record.files.items()) else None  # noqa: PTH202
    except (FileNotFoundError, ValidationError):
        return None


@lru_cache(maxsize=128)
def _parse_record(text: bytes) -> StageRecord:
    """Each stage checks all its ancestors, and an assay's record has a row for every sample. Callers share it."""
    return StageRecord.model_validate_json(text)


def run_stage(
    stage: Stage, dataset: Dataset, *, workers: int | None = None, scheduler: str | None = None
) -> tuple[StageRecord, bool]:
    """Bring one stage up to date. Returns its record, and whether that was reused."""
    with dataset.lock(), using_cache(dataset.options().cache):
        inputs = _inputs(stage, dataset, require_current(stage.ancestors(), dataset))
        record = read_record(dataset, stage.name)
        reused = record is not None and record.inputs == inputs and not record.retry
        if not reused or record is None:
            record = _compute(stage, dataset, inputs, workers, scheduler)
        if stage.then:
            stage.then(dataset)
        return record, reused


def require_current(stages: list[Stage], dataset: Dataset) -> dict[str, str]:
    """The stages' keys. Dagster's blocking checks hold only within a run, so this holds them across runs."""
    keys: dict[str, str] = {}
    for stage in stages:
        record = read_record(dataset, stage.name)
        inputs = _inputs(stage, dataset, keys) if record else {}
        if record and not stage.upstream and record.inputs["watched"] != inputs["watched"]:
            raise StaleInput(
                f"Input files or options of {dataset.folder} have changed since it was surveyed, so {stage.name} "
                "is out of date. Run the whole dataset again when the files are complete."
            )
        if record is None or record.inputs != inputs:
            raise StaleInput(
                f"{stage.name} is missing or out of date: files or options have changed since it was computed. "
                "Run the whole dataset again."
            )
        if blockers := stage.blockers(record):
            raise StaleInput("\n".join(blockers))
        keys[stage.name] = f"{record.key}/{record.origin}"
    return keys


def are_current(stages: list[Stage], dataset: Dataset) -> bool:
    try:
        require_current(stages, dataset)
    except StaleInput:
        return False
    return True


def _inputs(stage: Stage, dataset: Dataset, keys: dict[str, str]) -> dict[str, str]:
    function = getattr(stage.compute, "func", stage.compute)
    return {ancestor.name: keys[ancestor.name] for ancestor in stage.ancestors()} | {
        "code": _code_key(function.__module__.partition(".")[0]),
        "watched": stage.watches(dataset) if stage.watches else "",
    }


def _compute(
    stage: Stage, dataset: Dataset, inputs: dict[str, str], workers: int | None, scheduler: str | None
) -> StageRecord:
    """The record is written last, so a killed stage is one that never ran."""
    folder = stage_folder(dataset, stage.name)
    (folder / _RECORD_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    outcome = _sound_outcome(stage, StageRun(dataset, folder, workers or folder_workers(dataset.folder), scheduler))
    paths = _files(folder)
    _require_distinct_outputs(stage, dataset, paths)
    record = StageRecord(
        **dict(outcome),
        origin=root.origin
        if stage.upstream and (root := read_record(dataset, stage.ancestors()[0].name))
        else inputs["watched"],
        inputs=inputs,
        files={name: path.stat().st_size for name, path in paths.items()},
        key=digest({name: file_checksum(path) for name, path in paths.items()}),
    )
    write_text(folder / _RECORD_FILE, record.model_dump_json())
    return record


def _files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _require_distinct_outputs(stage: Stage, dataset: Dataset, own: Iterable[str]) -> None:
    """Stages' tables, matrices and figures are pooled by name, so of two with one name, one would be lost unseen."""
    outputs = {one.name: record.files for one in stage.ancestors() if (record := read_record(dataset, one.name))}
    writers: dict[str, str] = {}
    for name, files in (*outputs.items(), (stage.name, own)):
        for file in sorted(files, key=lambda file: file.count("/")):
            is_record = file.endswith(".json") and file.split("/")[-2:-1] == [PRIVATE_FOLDER]
            if not is_record and (first := writers.setdefault(file, name)) != name:
                raise InputError(
                    f"{first} and {name} both give a result named {Path(file).stem}. If an input table has that "
                    "name, rename it. If an installed assay chose the name, it must choose another."
                )


def _sound_outcome(stage: Stage, run: StageRun) -> Outcome:
    """A failure that comes from a full disk, or from input that changed meanwhile, is never stored as a result."""
    try:
        outcome = stage.compute(run)
    except Exception:
        require_current(stage.ancestors(), run.dataset)
        _require_distinct_outputs(stage, run.dataset, _files(run.folder))
        raise
    if failed := [check for check in outcome.checks.values() if not check.passed]:
        require_current(stage.ancestors(), run.dataset)
    if full := [line for check in failed for line in check.details if full_disk_cause(line)]:
        raise OSError(full[0])
    return outcome


@cache
def _code_key(package: str) -> str:
    """Changed code recomputes the cohort stages, which are cheap. Most of them call the code of assays."""
    return digest([package_key(name) for name in sorted({"lb_assets", package})], outside_code(FEATURE_BOOK))
