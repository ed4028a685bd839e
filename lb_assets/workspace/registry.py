"""The registry of analyses. A `Dataset` is one: an input folder, a result folder and remembered options, under one ID.

A folder's ID is its name and a hash of its path. That is the ID of its unnamed analysis, and a named one adds `-NAME`.
"""

import csv
import itertools
import math
import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lb_assets.disks import file_lock, is_held
from lb_assets.errors import InputError
from lb_assets.formats.files import digest, file_checksum, write_text
from lb_assets.home import PUBLISHED_NAMES, RESULT_MARKER, WORK_FOLDER, is_result_folder, lb_home
from lb_assets.options import Options, folder_options
from lb_assets.stored import Stored

_MAX_BYTES_READ = 256_000_000  # a larger file is known by its name and its exact size
_MIN_SHARE_UNCHANGED = 0.8


def is_vacated(old: Path, new: Path) -> bool:
    """Whether nothing is left at `old` but an empty folder, or a link to `new`."""
    return not old.is_dir() or old.resolve() == new or not any(old.iterdir())


def holds_inputs_of(folder: Path, out: Path) -> bool:
    """Whether `folder` has the files from which the results in `out` were made, by their recorded checksums.

    The larger half of the files decides, so that the sheet may have been corrected and samples added.
    """
    recorded: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in _rows(out / "tables" / "input_files.tsv"):
        recorded[row["name"]][int(row["size"])].add(row["checksum"])
    used = [Path(row["path"]) for row in _rows(out / "tables" / "files.tsv") if row["status"] == "used"]
    # Neither a file from elsewhere nor the member of an archive is a file of the folder.
    paths = [folder / path for path in used if path.name in recorded and not path.is_absolute()]
    paths = [path for path in paths if not any(parent.is_file() for parent in path.parents)]
    larger = sorted(paths, key=lambda path: max(recorded[path.name]), reverse=True)[: math.ceil(len(paths) / 2)]
    unchanged = sum(_is_one_of(path, recorded[path.name]) for path in larger)
    return unchanged > _MIN_SHARE_UNCHANGED * len(larger)


def moved_options(options: Options, old: Path, new: Path) -> Options:
    """The options with the paths that moved with the folder: those inside it, and those that still lie beside it."""

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return [moved(item) for item in value]
        if not isinstance(value, Path):
            return value
        followed = Path(os.path.normpath(new / os.path.relpath(value, old)))
        return followed if value.is_relative_to(old) or (followed.exists() and not value.exists()) else value

    return options.model_copy(update={name: moved(value) for name, value in options if value is not None})


def _rows(table: Path) -> list[dict[str, str]]:
    if not table.is_file():
        return []
    with table.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def _is_one_of(path: Path, checksums: dict[int, set[str]]) -> bool:
    """`checksums` are those of the recorded files of its name, by size."""
    if not path.is_file() or (size := path.stat().st_size) not in checksums:
        return False
    return size > _MAX_BYTES_READ or file_checksum(path) in checksums[size]


SCORED = "scored"  # ends the ID of an analysis that a stored model scores
_WORDS = re.compile(r"\w+([.-]\w+)*", re.ASCII)  # never `--`, which ends the ID in a follow-up's partition key
_MAX_NAME = 40


class Dataset(Stored):
    """One analysis of a folder.

    `former_ids` are those that it had before its folder moved. `side_of` is the ID of the analysis that a conversation
    was about when it made this one, to answer a question with other options.
    """

    id: str
    folder: Path
    out: Path
    remembered: Options
    former_ids: list[str] | None = None
    side_of: str | None = None

    @property
    def folder_id(self) -> str:
        """What all analyses of its folder share."""
        return _folder_id(self.folder)

    @property
    def name(self) -> str | None:
        prefix = f"{self.folder_id}-"
        return self.id.removeprefix(prefix) if self.id.startswith(prefix) else None

    @property
    def title(self) -> str:
        return f"{self.folder.name} ({self.name})" if self.name else self.folder.name

    def command(self, verb: str) -> str:
        """The `lb` command that means this analysis, for advice."""
        return shlex.join(["lb", verb, str(self.folder), *(["--name", self.name] if self.name else [])])

    @property
    def work(self) -> Path:
        return self.out / WORK_FOLDER

    @property
    def tool_results(self) -> Path:
        return self.out / "tool_results"

    def options(self) -> Options:
        found = Options(tool_results=self.tool_results if self.tool_results.is_dir() else None)
        return self.remembered.over(folder_options(self.folder).over(found))

    def exists(self) -> bool:
        """Whether it has been registered, or has written to its result folder."""
        return _registry_file(self.id).exists() or (self.out / RESULT_MARKER).exists()

    def save(self) -> None:
        for path in (self.out / RESULT_MARKER, _registry_file(self.id)):
            self._write(path)

    def saved_at(self) -> float:
        """When it was last run or added."""
        return _registry_file(self.id).stat().st_mtime

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the one writer of the result folder. Re-entrant, and freed if the process dies.

        If the input folder has moved here, the result folder becomes this dataset's.
        """
        require_own_folder(self.out, self)
        # Runs load the dataset by its ID, so two result folders of one dataset must take turns as well.
        with file_lock(self._locks[0]), file_lock(self._locks[1]):
            if not (owner := _read(self.out / RESULT_MARKER)):
                self._write(self.out / RESULT_MARKER)
            elif owner.id != self.id:
                require_own_folder(self.out, self)  # another run may have taken it while this one waited
                _complete_move(owner, self)
            yield

    def is_locked(self) -> bool:
        return any(is_held(file_lock(path)) for path in self._locks)

    def pause(self, paused: bool = True) -> None:
        """The sensors leave a paused dataset alone, until it is run or added again."""
        if paused:
            write_text(self._pause_marker, "")
        else:
            self._pause_marker.unlink(missing_ok=True)

    def is_paused(self) -> bool:
        return self._pause_marker.exists()

    def _write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2, exclude_none=True))

    @property
    def _pause_marker(self) -> Path:
        return _registry_file(self.id).with_suffix(".paused")

    @property
    def _locks(self) -> tuple[Path, Path]:
        return _registry_file(self.id).with_suffix(".lock"), self.work / "lock"


def find_dataset(
    folder: Path,
    *,
    name: str | None = None,
    out: Path | None = None,
    flags: Options | None = None,
    reset: bool = False,
) -> Dataset:
    """The analysis of `folder` with this name, or its unnamed one, as it would be with these flags.

    Nothing is written.
    """
    folder = folder.expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder." + (" For one file, use lb fragments." if folder.exists() else ""))
    dataset_id = _dataset_id(folder, name)
    known = _read(_registry_file(dataset_id))
    if known and known.folder != folder:
        raise InputError(f"{dataset_id} is the ID of {known.folder}. Choose another --name.")
    is_new = not known or known.id != dataset_id  # a disk that ignores case has opened another's file
    others = analyses_of(folder) if is_new else []
    if name is not None and is_new:
        _require_new_name(name, others)
    out = out.expanduser().resolve() if out else known.out if known else _default_out(folder, dataset_id)
    # A folder's analyses share their scans, wherever those are kept.
    cache = next((other.remembered.cache for other in others if other.remembered.cache), None)
    dataset = Dataset(id=dataset_id, folder=folder, out=out, remembered=Options(cache=cache))
    owner = _read(out / RESULT_MARKER)
    if owner and owner.id != dataset_id and not _why_not_a_move(owner, dataset):
        dataset = _moved(owner, dataset)
    elif stored := known or (owner if owner and owner.id == dataset_id else None):
        dataset = stored.model_copy(update={"out": out})
    remembered = Options() if reset else dataset.remembered
    return dataset.model_copy(update={"remembered": flags.over(remembered) if flags else remembered})


def branch(dataset: Dataset, name: str, *, out: Path | None = None) -> Dataset:
    """A new analysis of the same folder, with the same options and imported results. Nothing is written.

    By default its result folder is beside that of `dataset`.
    """
    new = find_dataset(dataset.folder, name=name, out=out or dataset.out.with_name(_dataset_id(dataset.folder, name)))
    remembered = dataset.remembered.over(Options(tool_results=dataset.options().tool_results))
    return new.model_copy(update={"remembered": remembered})


def unused_name(dataset: Dataset, stem: str, held: Collection[Dataset]) -> str:
    """The first of `STEM-2`, `STEM-3` and so on that is free for a `branch`. `held` may not be registered yet."""
    taken = {_folded(other.id) for other in (*analyses_of(dataset.folder), *held)}

    def is_free(name: str) -> bool:
        new = _dataset_id(dataset.folder, name)
        return _folded(new) not in taken and not dataset.out.with_name(new).exists()

    return next(filter(is_free, (f"{stem[: _MAX_NAME - 5].rstrip('.-')}-{number}" for number in itertools.count(2))))


def analyses_of(folder: Path) -> list[Dataset]:
    """Those that are registered, the unnamed one first."""
    prefix = _folder_id(folder)
    found = [load_dataset(one) for one in registered_ids() if one.startswith(prefix)]
    return [dataset for dataset in found if dataset.folder == folder]


def remembered_options(dataset_id: str, out: Path) -> Options:
    """From the registry, or else from the result folder."""
    known = _read(_registry_file(dataset_id)) or _read(out / RESULT_MARKER)
    return known.remembered if known and known.id == dataset_id else Options()


def after_move(dataset: Dataset) -> Dataset:
    """What the dataset has become if its input folder has moved, and else itself."""
    owner = _read(dataset.out / RESULT_MARKER)
    return owner if owner and dataset.id in (owner.former_ids or ()) else dataset


def register(dataset: Dataset) -> None:
    cache = dataset.options().cache
    if cache and cache.is_relative_to(dataset.folder):
        raise InputError(f"--cache {cache} is inside the input folder, which is never written to.")
    with dataset.lock():
        dataset.save()
        dataset.pause(False)


def load_dataset(dataset_id: str) -> Dataset:
    if not _WORDS.fullmatch(dataset_id) or not (dataset := _read(_registry_file(dataset_id))):
        raise InputError(f"No dataset {dataset_id!r} is registered in {lb_home()}. Run lb add FOLDER first.")
    return dataset


def dataset_at(folder: Path, name: str | None = None) -> Dataset:
    """The analysis whose result folder this is, or that of this input folder with this name."""
    if not (owner := _read(folder / RESULT_MARKER)):
        return find_dataset(folder, name=name)
    if name not in (None, owner.name):
        raise InputError(f"{folder} holds the results of {owner.title}. With --name, give the input folder.")
    return owner.model_copy(update={"out": folder.resolve()})


def registered_ids() -> list[str]:
    return sorted(path.stem for path in (lb_home() / "datasets").glob("[!.]*.json"))


def require_own_folder(out: Path, dataset: Dataset | None) -> None:
    """Refuse a result folder that holds anybody else's files. Without `dataset`, it must be no dataset's."""
    if dataset and out.is_relative_to(dataset.folder):
        raise InputError(f"--out {out} is inside the input folder, which is never written to.")
    owner = _read(out / RESULT_MARKER)
    if owner and not dataset:
        raise InputError(f"{out} holds the results of another dataset, {owner.folder}. Choose another --out.")
    if owner and dataset and owner.id != dataset.id and (advice := _why_not_a_move(owner, dataset)):
        whose = "analysis of" if owner.folder == dataset.folder else "dataset,"
        named = f" with --name {owner.name}" if owner.name else ""
        raise InputError(f"{out} holds the results of another {whose} {owner.folder}{named}. {advice}")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file, not a folder.")
    if not (out / WORK_FOLDER).exists() and (taken := [name for name in PUBLISHED_NAMES if (out / name).exists()]):
        raise InputError(f"{out} already holds {taken[0]}, which would be overwritten. Choose another --out.")


def _why_not_a_move(owner: Dataset, dataset: Dataset) -> str | None:
    """Advice, unless `dataset` is the `owner` of its result folder after the input folder has moved."""
    if owner.folder != dataset.folder and not is_vacated(owner.folder, dataset.folder):
        return "That folder is still there. Choose another --out."
    if owner.folder != dataset.folder and not holds_inputs_of(dataset.folder, dataset.out):
        return "That folder is gone, and no report shows that this one has the same files. Choose another --out."
    if owner.name != dataset.name:
        return f"{'Give that name' if owner.name else 'Leave out --name'}, or choose another --out."
    return None


def _moved(owner: Dataset, place: Dataset) -> Dataset:
    """`owner`, with the ID and the folders of `place`."""
    former = [one for one in (*(owner.former_ids or ()), owner.id) if one != place.id]
    remembered = moved_options(owner.remembered, owner.folder, place.folder)
    return Dataset(id=place.id, folder=place.folder, out=place.out, remembered=remembered, former_ids=former)


def _complete_move(owner: Dataset, place: Dataset) -> None:
    """Give the result folder its new owner, and bring along the old folder's other analyses.

    The stages hold the old paths, so they go. The marker changes last: a move that is killed is made again.
    """
    moved, others = _moved(owner, place), analyses_of(owner.folder)
    shutil.rmtree(moved.work / "stages", ignore_errors=True)
    if any(other.id == owner.id and (other.out == moved.out or not other.out.exists()) for other in others):
        moved._write(_registry_file(moved.id))
        moved.pause(owner.is_paused())
        owner.pause(False)
        _registry_file(owner.id).unlink()
    moved._write(moved.out / RESULT_MARKER)
    for other in others:
        follower = other.model_copy(update={"id": _dataset_id(moved.folder, other.name), "folder": moved.folder})
        if follower.id not in registered_ids() and is_result_folder(follower.out):
            with suppress(InputError), follower.lock():
                pass


def _folder_id(folder: Path) -> str:
    words = re.sub(r"[^a-z0-9_]+", "-", folder.name.lower())[:40].strip("-") or "dataset"
    return f"{words}-{digest(folder)[:6]}"


def _dataset_id(folder: Path, name: str | None) -> str:
    if name is None:
        return _folder_id(folder)
    if not _WORDS.fullmatch(name) or len(name) > _MAX_NAME:
        example = "-".join(re.findall(r"\w+", name, re.ASCII))[:_MAX_NAME].strip("-") or "by-stage"
        raise InputError(
            f"--name {name!r} cannot name an analysis. Use at most {_MAX_NAME} characters: the letters a to z, digits "
            f"and _, with a single - or . between words, as in {example}."
        )
    return f"{_folder_id(folder)}-{name}"


def _require_new_name(name: str, others: list[Dataset]) -> None:
    """Names that look alike are likely a slip, and are one folder on a disk that ignores case."""
    if SCORED in name.lower().split("-"):
        raise InputError(f"--name {name}: the word {SCORED} is kept for the results of lb predict. Choose another.")
    if alike := [other.name for other in others if other.name and _folded(other.name) == _folded(name)]:
        raise InputError(f"This folder has an analysis named {alike[0]}. Give that name, or one less like it.")


def _folded(name: str) -> str:
    return re.sub("[._-]", "", name.lower())


def _default_out(folder: Path, dataset_id: str) -> Path:
    """Beside the input folder when the command is run from inside it."""
    base = folder.parent if Path.cwd().is_relative_to(folder) else Path.cwd()
    return base / "results" / dataset_id


def _registry_file(dataset_id: str) -> Path:
    return lb_home() / "datasets" / f"{dataset_id}.json"


def _read(path: Path) -> Dataset | None:
    try:
        return Dataset.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it, and state the dataset's options again.") from error
