"""Disk space: what a cache and the run history hold, a cache's removal, and the explanation of a full disk."""

import errno
import os
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lb_assets.disks import clearing_cache, is_local, private_local_folder
from lb_assets.errors import InputError, RunFailed
from lb_assets.formats.files import digest
from lb_assets.home import cache_folder, lb_home
from lb_assets.wording import listing
from lb_assets.workspace.registry import load_dataset, registered_ids

PICTURES_LINK = "plasmagraph-pictures"  # lb ui serves `run_pictures` by this name, below every page of Dagster

_KEY = "[0-9a-f]{24}"
_SCRATCH = r"\.[a-z0-9_]{8}"
_UNFINISHED = re.compile(r"\.(.+)\.[0-9a-f]{8}\.part")
# For each kind of entry, the pattern of every part of its path. Nothing else is counted or deleted: the folder may
# hold the user's own files too.
_ENTRIES = (
    ("samples", _KEY, rf"(fragments|methylation)\.store|{_KEY}\.failed|\w+-{_KEY}|{_SCRATCH}"),
    ("references", _KEY, rf"genome\.2bit|{_KEY}\.(fa|fa\.fai|md5|lock)"),
    ("archives", _KEY),
    ("archives", _SCRATCH, "files"),
    ("checksums", _KEY),
    ("methylation", _KEY),
    ("molecules", rf"{_KEY}\.(parquet|npy)"),
    ("tissue_markers", rf"{_KEY}\.npy"),
    ("tracks", _KEY),
)

_CAUSES = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "database or disk is full",  # SQLite
    "disk I/O error",
    r"\d+ requested and \d+ written",  # NumPy
)


def dagster_home() -> Path:
    return lb_home() / "dagster"


def history_folder() -> Path:
    """Dagster's databases. Where the home is shared, each host has a history of its own."""
    home = dagster_home()
    return home / "history" if is_local(home) else private_local_folder() / "history" / digest(home)


def run_pictures(run_id: str) -> Path:
    """The pictures that the metadata of a run's assets show. Every host of the home can read them."""
    return dagster_home() / "pictures" / run_id


def history_size() -> int:
    """In bytes."""
    return _size(history_folder()) + _size(run_pictures(""))


def known_caches() -> dict[Path, list[str]]:
    """The default cache and those of the registered analyses, each with the titles of the analyses that use it."""
    users: dict[Path, list[str]] = {cache_folder(None).resolve(): []}
    for dataset_id in registered_ids():
        with suppress(InputError):  # a dataset with damaged settings must not hide the others
            dataset = load_dataset(dataset_id)
            users.setdefault(cache_folder(dataset.options().cache).resolve(), []).append(dataset.title)
    return users


def cache_sizes(cache: Path) -> Counter[str]:
    """Bytes, by kind of entry."""
    sizes = Counter[str]()
    for kind, *patterns in _ENTRIES:
        for entry in _matching(cache / kind, *patterns):
            sizes[kind] += _size(entry)
    return sizes


def clear_cache(cache: Path) -> int:
    """Returns the bytes freed. Refused while a run uses the cache."""
    if not any((cache / kind).is_dir() for kind, *_ in _ENTRIES):
        return 0
    with clearing_cache(cache):
        freed = cache_sizes(cache).total()
        for kind, *patterns in _ENTRIES:
            for entry in _matching(cache / kind, *patterns):
                _remove(entry)
                if len(patterns) > 1:
                    with suppress(OSError):  # it holds more
                        entry.parent.rmdir()
    return freed


def _matching(folder: Path, pattern: str, *deeper: str) -> Iterator[Path]:
    try:
        paths = sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return
    for path in paths:
        if re.fullmatch(pattern, _final_name(path)):
            if not deeper:
                yield path
            elif not path.is_symlink():
                yield from _matching(path, *deeper)


def _final_name(path: Path) -> str:
    return match[1] if (match := _UNFINISHED.fullmatch(path.name)) else path.name


def _size(entry: Path) -> int:
    """A file with several names counts once."""
    sizes = {}
    inside = [] if entry.is_symlink() else [Path(top, name) for top, _, names in os.walk(entry) for name in names]
    for path in inside or [entry]:
        with suppress(FileNotFoundError):  # a run is at work
            status = path.lstat()
            sizes[status.st_ino if status.st_nlink > 1 else path] = 0 if path.is_dir() else status.st_size
    return sum(sizes.values())


def _remove(entry: Path) -> None:
    """A folder loses its name first, so that a kill never leaves half an entry that passes for a whole one."""
    if entry.is_symlink() or not entry.is_dir():
        entry.unlink()
    else:
        shutil.rmtree(entry.rename(entry.with_name(f".{_final_name(entry)}.{uuid.uuid4().hex[:8]}.part")))


def full_disk_cause(message: str) -> str | None:
    """By its words: NumPy, polars, SQLite, Dagster and worker processes do not pass on the error number."""
    return match[0] if (match := re.search("|".join(_CAUSES), message)) else None


@contextmanager
def explaining_full_disk(*folders: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (cause := full_disk_cause(f"{error} {error.__cause__}")):
            raise
        raise RunFailed(
            f"The run stopped because a file could not be written: {cause}. It writes to {listing(folders)}. "
            "Make room there (lb cache shows what can go), and run the same command to resume."
        ) from error
