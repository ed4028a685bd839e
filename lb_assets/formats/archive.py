"""Zip and tar archives, unpacked into the cache. Only regular files come out, and only inside their folder."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from gzip import BadGzipFile
from pathlib import Path, PurePosixPath
from typing import IO

from lb_assets.errors import InputError
from lb_assets.formats.files import file_identity

MAX_UNPACKED_BYTES = 50 << 30
MAX_EXPANSION = 200  # times the archive's size, once past `_ALWAYS_ALLOWED_BYTES`
MAX_MEMBERS = 50_000
_ALWAYS_ALLOWED_BYTES = 64 << 20


def unpack(archive: Path, cache: Path) -> Path:
    """The folder that holds the archive's files. It is filled once, and whole or not at all."""
    folder = cache / "archives" / file_identity(archive)
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    room = min(MAX_UNPACKED_BYTES, max(MAX_EXPANSION * archive.stat().st_size, _ALWAYS_ALLOWED_BYTES))
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (staging := Path(scratch) / "files").mkdir()
        try:
            _extract(archive, staging, room)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, BadGzipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"{archive.name} is truncated, corrupt or encrypted: {error}.") from error
        with suppress(OSError):  # another run was first
            staging.rename(folder)
    return folder


def _extract(archive: Path, folder: Path, room: int) -> None:
    total = 0
    for count, (name, size, content) in enumerate(_members(archive), 1):
        total += size
        if total > room or count > MAX_MEMBERS:
            raise InputError(
                f"{archive.name} unpacks to over {room >> 20:,} MB or {MAX_MEMBERS:,} files. Unpack it yourself."
            )
        path = PurePosixPath(name.replace("\\", "/"))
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
            for member in bundle:
                if member.isreg() and (content := bundle.extractfile(member)):
                    yield member.name, member.size, content
            # A tar that is cut between two members ends without its blocks of zeros.
            bundle.fileobj.seek(bundle.offset)
            if bundle.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end")
    else:
        with zipfile.ZipFile(archive) as zipped:
            for entry in (entry for entry in zipped.infolist() if not entry.is_dir()):
                with zipped.open(entry) as stream:
                    yield entry.filename, entry.file_size, stream
