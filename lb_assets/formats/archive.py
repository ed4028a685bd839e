"""Zip and tar archives, unpacked into the cache. Only regular files come out, and only inside their folder."""

import errno
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.files import file_identity

# What a damaged zip makes the library raise. An encrypted one gives a RuntimeError.
ZIP_ERRORS = (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError, ValueError)
_MANY_MEMBERS, _MAX_NAME_BYTES, _MAX_PATH_BYTES = 1000, 255, 2000


def unpack(archive: Path, cache: Path) -> Path:
    """The folder that holds the archive's files. It is filled once, and whole or not at all."""
    folder = cache / "archives" / file_identity(archive)
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (staging := Path(scratch) / "files").mkdir()
        try:
            _extract(archive, staging)
        except (tarfile.TarError, OSError, *ZIP_ERRORS) as error:
            if getattr(error, "errno", None) not in (None, errno.EINVAL):  # the disk's fault, not a seek to nowhere
                raise
            raise InputError(f"{archive.name} is truncated, corrupt or encrypted: {error}.") from error
        with suppress(OSError):  # another run was first
            staging.rename(folder)
    return folder


def _extract(archive: Path, folder: Path) -> None:
    total = 0
    for name, size, content in _members(archive):
        limits.check_expansion(total := total + size, archive.stat().st_size, archive.name)
        limits.ARCHIVE_BYTES.check(total, archive.name)
        path = PurePosixPath(name.replace("\\", "/"))
        limits.NESTING.check(len(path.parts), archive.name)
        stored = os.fsencode(path)
        if b"\0" in stored or len(stored) > _MAX_PATH_BYTES or max(map(len, stored.split(b"/"))) > _MAX_NAME_BYTES:
            raise InputError(f"{archive.name} holds {name[:80]!r}, which cannot be a file's name.")
        target = folder / path
        clashes = target.exists() or any((folder / parent).is_file() for parent in path.parents)
        if path.is_absolute() or ".." in path.parts or clashes:
            raise InputError(f"{archive.name} holds {name!r}, which points outside it or at another of its files.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as handle:
            shutil.copyfileobj(content, handle)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Neither library reads past the size that a member states."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as bundle:
            for count, member in enumerate(bundle):
                if count == _MANY_MEMBERS:  # counting them is far quicker than writing them
                    _check_count(bundle, archive)
                if member.isreg() and (content := bundle.extractfile(member)):
                    yield member.name, member.size, content
            # A tar that is cut between two members ends without its blocks of zeros.
            bundle.fileobj.seek(bundle.offset)
            if bundle.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end")
    else:
        with zipfile.ZipFile(archive) as zipped:
            _check_count(zipped.infolist(), archive)
            for entry in (entry for entry in zipped.infolist() if not entry.filename.endswith("/")):
                with zipped.open(entry) as stream:
                    yield entry.filename, entry.file_size, stream


def _check_count(members: Iterable[object], archive: Path) -> None:
    limits.ARCHIVE_MEMBERS.check(sum(1 for _ in islice(members, limits.ARCHIVE_MEMBERS.most + 1)), archive.name)
