"""File identity, checksums and atomic writes."""

import hashlib
import io
import json
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from lb_assets.disks import inodes_last

CHECKSUM_NAME = "XXH128"
new_checksum = xxhash.xxh3_128
_INODES_LAST: dict[int, bool] = {}  # by device
_FILES_KEPT, _MOST_BYTES_KEPT, _MOST_PACKED_BYTES = 4, 8 << 20, 48 << 20
_kept: dict[str, bytes] = {}

Content = TypeVar("Content")


def digest(*parts: Any) -> str:
    """A short, stable key for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def file_identity(path: Path) -> str:
    """A key that changes whenever the file does, even if its modification time is put back.

    Where inode numbers last, it stays the same when a folder above the file is moved or renamed on its volume.
    """
    real = path.resolve()
    stamp = file_stamp(real, status := real.stat())
    if not _INODES_LAST[status.st_dev]:
        return digest(real, stamp)
    # Each volume numbers its own inodes. It goes by its top folder, since its device number differs between mounts.
    *_, top = real, *takewhile(lambda folder: folder.stat().st_dev == status.st_dev, real.parents)
    return digest(top, real.name, stamp)


def file_stamp(path: Path, status: os.stat_result) -> tuple[int, ...]:
    """What tells a file from one that took its place. Files that were written together can have the same times."""
    if status.st_dev not in _INODES_LAST:
        _INODES_LAST[status.st_dev] = inodes_last(path)
    inode = status.st_ino if _INODES_LAST[status.st_dev] else 0
    return inode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_checksum(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, new_checksum).hexdigest()


def cached_checksum(path: Path, cache: Path) -> str:
    record = cache / "checksums" / file_identity(path)
    if not record.exists():
        write_text(record, file_checksum(path))
    return record.read_text()


def read_once(path: Path, how: Any, read: Callable[[], Content]) -> Content:
    """What `read` makes of a file. The survey and then an assay read alike, so the last few small results are kept.

    `how` is JSON-like, and says all else that the result depends on. Each caller gets a copy of its own.
    """
    status = path.stat()
    if status.st_size > _MOST_BYTES_KEPT:
        return read()
    key = digest(path, getattr(path, "unused", ()), file_stamp(path, status), how)
    if kept := _kept.get(key):
        return pickle.loads(kept)
    content = read()
    if len(packed := pickle.dumps(content, pickle.HIGHEST_PROTOCOL)) <= _MOST_PACKED_BYTES:
        _kept[key] = packed
        for old in list(_kept)[:-_FILES_KEPT]:
            _kept.pop(old, None)
    return content


def read_ends(path: Path, size: int) -> tuple[bytes, bytes]:
    """The first and the last `size` bytes, as stored."""
    with path.open("rb") as handle:
        head = handle.read(size)
        handle.seek(max(handle.seek(0, io.SEEK_END) - size, 0))
        return head, handle.read()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
