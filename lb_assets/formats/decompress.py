"""Files that may be gzipped. Damage, and content out of all proportion to the file, are an `InputError`."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any

from lb_assets.errors import InputError
from lb_assets.formats import limits

_BEST_RATIO = 1032  # of deflate
_STEP_BYTES, _STORED_BYTES_TO_JUDGE = 1 << 20, 1 << 15


def is_gzip(path: Path) -> bool:
    with path.open("rb") as stored:
        return stored.read(2) == b"\x1f\x8b"


def open_decompressed(path: Path) -> io.BufferedReader:
    if not is_gzip(path):
        return path.open("rb")
    if path.stat().st_size * _BEST_RATIO > limits.EXPANDED_BYTES.most:
        _look_ahead(path, _STORED_BYTES_TO_JUDGE)
    return io.BufferedReader(_Inflating(path, looks_ahead=True))


def read_head(path: Path, size: int) -> bytes:
    with open_decompressed(path) as stream:
        return stream.read(size)


def read_whole(path: Path, limit: limits.Limit) -> bytes:
    limit.check(len(data := read_head(path, limit.most + 1)), path.name)
    return data


def _look_ahead(path: Path, stored: int) -> None:
    """Inflate so many stored bytes, and on while out of proportion: a bomb is then refused before it is parsed."""
    with _Inflating(path, looks_ahead=False) as ahead:
        while ahead.read(_STEP_BYTES) and (ahead.stored.tell() <= stored or ahead.is_overblown):
            pass


class _Inflating(io.RawIOBase):
    def __init__(self, path: Path, *, looks_ahead: bool) -> None:
        self.stored, self.is_overblown = path.open("rb"), False
        self._path, self._looks_ahead, self._inflated = path, looks_ahead, 0
        self._gzip = gzip.GzipFile(fileobj=self.stored)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._gzip.readinto1(memoryview(buffer)[:_STEP_BYTES])
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self._path.name} is truncated or corrupt: it cannot be decompressed.") from error
        self._inflated += size
        self.is_overblown = limits.is_overblown(self._inflated, self.stored.tell())
        if self.is_overblown:
            limits.EXPANDED_BYTES.check(self._inflated, self._path.name)
            if self._looks_ahead:
                self._looks_ahead = False
                _look_ahead(self._path, self.stored.tell())
        return size

    def close(self) -> None:
        self.stored.close()
        super().close()
