"""The folders that the commands for one file write, and the record by which each stands for the file that it read."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from lb_assets.assay.readers import Claim, Strength
from lb_assets.assay.records import SUMMARY_FILE
from lb_assets.errors import InputError
from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.files import new_checksum, read_ends
from lb_assets.formats.kinds import READ_KINDS, FileKind
from lb_assets.stored import Stored

RECORD_FILE = "lb-output.json"  # not hidden, or a pipeline's `*` would leave it behind
STORE_FILE = "fragments.store"
COPY_PREFIX = "copy-of-"
UNFINISHED = ".lb-unfinished-"
SCAN_VERSION = 3  # raise with any change to what the scan keeps
_OLDEST_SCAN = 2  # that of the first release, whose outputs stay usable
_KEY_BYTES = 1 << 16
_SUMMARY_KEYS = {"not_assessed", "qc_flags"}
_OWN_ENDINGS = (".tsv", ".json", ".parquet", ".npy", ".seg", ".store", ".bw", ".tbi")


class KnownFile(BaseModel):
    """`key` is of its size and both ends, so a copy has the same."""

    path: Path
    key: str


class SampleOutput(Stored):
    """`kept` holds all that was read from `source`: its fragment store, or a copy of a file of bins.

    `samples`, `read_groups` and `lengths` are from the header of `source`. `resources` are the files that options
    named, and `options` the other options. `files` are all that the command wrote.
    With a `chemistry`, a call store lies beside `kept`.
    """

    scan_version: int = SCAN_VERSION
    command: str
    kind: FileKind
    source: KnownFile
    kept: KnownFile
    samples: list[str] = []
    read_groups: list[tuple[str, str]] = []
    lengths: dict[str, int] = {}
    chemistry: Chemistry | None = None
    resources: dict[str, list[KnownFile]] = {}
    options: dict[str, Any] = {}
    files: list[str] = []


def content_key(path: Path) -> str:
    return f"{path.stat().st_size}-{new_checksum(b''.join(read_ends(path, _KEY_BYTES))).hexdigest()}"


def is_copy(path: Path, known: KnownFile) -> bool:
    try:
        return path.is_file() and content_key(path) == known.key
    except OSError:
        return False


def read_output(folder: Path) -> SampleOutput:
    """An error says what is wrong with the folder, without naming it."""
    try:
        record = SampleOutput.model_validate_json((folder / RECORD_FILE).read_bytes())
    except InputError as error:
        raise InputError(f"cannot be used. {str(error).rstrip('.')}") from error
    except OSError as error:
        raise InputError(f"is unfinished, or was copied in part: {RECORD_FILE} cannot be opened") from error
    except ValidationError as error:
        raise InputError(f"is damaged: {RECORD_FILE} cannot be read. Make it again") from error
    if not _OLDEST_SCAN <= record.scan_version <= SCAN_VERSION:
        raise InputError("was written by a release that scans reads otherwise. Make it again with this one")
    return record


@dataclass(frozen=True)
class OutputFolder:
    """`data` is the file that is read, and `others` are the rest. `record` is None if it cannot be read."""

    data: str
    claim: Claim
    others: list[str]
    record: SampleOutput | None


def find_output_folders(root: Path, files: Iterable[str], skipped: Collection[str]) -> list[OutputFolder]:
    """All names are relative to `root`. A file that the command did not write is no part of its output."""
    held = defaultdict(set)
    for name in (*files, *skipped):
        folder, _, own = name.rpartition("/")
        held[folder].add(own)
    return [
        _describe(root, PurePosixPath(folder), names)
        for folder, names in held.items()
        if _has_results(root / folder, names) or any(name.startswith(UNFINISHED) for name in names)
    ]


def _has_results(folder: Path, names: set[str]) -> bool:
    """Whether it has a file that only such a command writes: the record, a store, or one sample's summary."""
    if not names.isdisjoint((RECORD_FILE, STORE_FILE)):
        return True
    if SUMMARY_FILE in names:
        with suppress(OSError, ValueError), (folder / SUMMARY_FILE).open("rb") as handle:
            summary = from_json(handle.read(_KEY_BYTES), allow_partial=True)
            return isinstance(summary, dict) and summary.keys() >= _SUMMARY_KEYS
    return False


def _describe(root: Path, folder: PurePosixPath, names: set[str]) -> OutputFolder:
    record, fault, data = None, "", STORE_FILE
    try:
        record = read_output(root / folder)
    except InputError as error:
        fault, own = str(error), {name for name in names if name.endswith(_OWN_ENDINGS) or name.startswith(COPY_PREFIX)}
        if not _has_results(root / folder, names):
            fault, own = "is unfinished: its command is still running, or was killed", set()
    else:
        own, data = names & {*record.files, RECORD_FILE}, record.kept.path.name
        if not is_copy(root / folder / data, record.kept):
            fault = f"is unfinished or damaged: {data} is missing, or is not the one that was written. Make it again"
    kind = record.kind if record and record.kind not in READ_KINDS else "fragment_store"
    damage = InputError(f"The output {folder if folder.name else root.name} {fault}.") if fault else None
    others = [str(folder / name) for name in own - {data}]
    return OutputFolder(str(folder / data), Claim(kind, Strength.CERTAIN, damage=damage), others, record)
