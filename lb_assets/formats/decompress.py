"""Files that may be gzipped. Damage, and content out of all proportion to the file, are an `InputError`."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any

from lb_assets.errors import InputError
from lb_assets.formats import limits

_BEST_RATIO = 1032  # of deflate
_STEP_BYTES, _STORED_BYTES_TO_JUDGE = 1 << 16, 1 << 15


def is_gzip(path: Path) -> bool:
    with path.open("rb") as stored:
        return stored.read(2) == b"\x1f\x8b"


def open_decompressed(path: Path) -> io.BufferedReader:
    if not is_gzip(path):
        return path.open("rb")
    if path.stat().st_size * _BEST_RATIO > limits.EXPANDED_BYTES.most:
        with _Inflating(path) as ahead:
            ahead.skip_overblown_start()
    return io.BufferedReader(_Inflating(path))


def read_head(path: Path, size: int) -> bytes:
    with open_decompressed(path) as stream:
        return stream.read(size)


def read_whole(path: Path, limit: limits.Limit) -> bytes:
    limit.check(len(data := read_head(path, limit.most + 1)), path.name)
    return data


class _Inflating(io.RawIOBase):
    def __init__(self, path: Path) -> None:
        self._name, self._stored, self._inflated = path.name, path.open("rb"), 0
        self._gzip = gzip.GzipFile(fileobj=self._stored)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._gzip.readinto1(memoryview(buffer)[: 16 * _STEP_BYTES])
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self._name} is truncated or corrupt: it cannot be decompressed.") from error
        self._inflated += size
        if self._inflated > limits.EXPANDED_BYTES.most:
            limits.check_expansion(self._inflated, self._stored.tell(), self._name)
        return size

    def skip_overblown_start(self) -> None:
        """So that a bomb is refused at the speed of inflating, before anything is parsed."""
        while self.read(_STEP_BYTES):
            if (stored := self._stored.tell()) > _STORED_BYTES_TO_JUDGE and not limits.is_overblown(
                self._inflated, stored
            ):
                return

    def close(self) -> None:
        self._stored.close()
        super().close()
