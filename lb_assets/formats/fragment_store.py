"""The fragment store: one sample's fragments in coordinate order, about four bytes each.

Layout: chunks, the read counts (uint32), a JSON `StoreIndex`, its length and CRC (two uint32), and `MAGIC`.
A chunk is one uint32 a fragment, then the uint32 gaps and lengths that were too large for their fields. From
the high bit: gap to the previous start (12 bits), length (10), PCR copy (1), minus strand (1), MAPQ (8).
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import deflate
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from lb_assets.formats.duplicates import DuplicateHandling
from lb_assets.formats.fragments import LENGTH_SHIFT, READ_COUNT_BIN, START_SHIFT, Layout, SourceAccount
from lb_assets.formats.native import kernel

__all__ = ["READ_COUNT_BIN", "DamagedStore", "FragmentStore", "Fragments", "StoreIndex"]

MAGIC = b"LBFRAGS1"
_TRAILER = struct.Struct("<II8s")
_GAP_ESCAPE, _LENGTH_ESCAPE = 0xFFF, 0x3FF


class DamagedStore(Exception):
    """The store fails its checksums. It can be rebuilt from the reads."""


class StoreBlock(BaseModel):
    offset: int
    size: int
    crc: int


class StoreChunk(StoreBlock):
    contig: str
    fragments: int
    copies: int
    first_start: int
    last_end: int


class StoreIndex(BaseModel):
    format_version: int = 2
    sources: list[SourceAccount]
    duplicates: DuplicateHandling
    chunks: list[StoreChunk]
    read_counts: dict[str, StoreBlock]

    @property
    def layout(self) -> Layout:
        """The scan refuses lanes that differ in it."""
        return self.sources[0].layout

    @property
    def has_lengths(self) -> bool:
        """False for short single-end reads: the store then holds reads, whose lengths are not the molecules'."""
        return self.layout != "single_end"

    @property
    def drops_copies(self) -> bool:
        return self.duplicates in ("by_ends", "by_ends_and_umi")

    @property
    def lengths(self) -> dict[str, int]:
        return {contig: length for source in self.sources for contig, length in source.lengths.items()}

    @property
    def extents(self) -> dict[str, int]:
        """The last position covered on each contig that has fragments."""
        return {chunk.contig: chunk.last_end for chunk in sorted(self.chunks, key=lambda chunk: chunk.last_end)}


@dataclass(frozen=True)
class Fragments:
    """Fragments of one contig, sorted by start."""

    starts: NDArray[np.int64]
    lengths: NDArray[np.int32]
    minus: NDArray[np.bool_]
    mapqs: NDArray[np.uint8]

    @property
    def midpoints(self) -> NDArray[np.int64]:
        return self.starts + self.lengths // 2

    def select(self, rows: NDArray | slice) -> "Fragments":
        return Fragments(self.starts[rows], self.lengths[rows], self.minus[rows], self.mapqs[rows])


class FragmentStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as handle:
            end = handle.seek(max(path.stat().st_size - _TRAILER.size, 0))
            size, crc, magic = _TRAILER.unpack(handle.read().rjust(_TRAILER.size))
            if magic != MAGIC or size > end:
                raise DamagedStore(path)
            self.index = StoreIndex.model_validate_json(self._read(handle, end - size, size, crc))

    def read(self, contig: str, *, min_mapq: int, start: int = 0, end: int = 1 << 62) -> Iterator[Fragments]:
        """The deduplicated fragments at `min_mapq` or above, from every chunk that touches [start, end)."""
        with self.path.open("rb") as handle:
            for chunk in self.index.chunks:
                if chunk.contig == contig and chunk.first_start < end and chunk.last_end > start:
                    words = np.frombuffer(self._read(handle, chunk.offset, chunk.size, chunk.crc), np.uint32)
                    columns: list[NDArray] = [
                        np.empty(chunk.fragments, kind) for kind in (np.int64, np.int32, np.bool_, np.uint8)
                    ]
                    count = _unpack(words, min_mapq, self.index.drops_copies, *columns)
                    yield Fragments(*(column[:count] for column in columns))

    def read_counts(self, contig: str) -> NDArray[np.int64] | None:
        """Reads in bins of `READ_COUNT_BIN`, as HMMcopy's `readCounter --quality 20` counts them.

        That is every mapped record by its start, both mates and supplementary ones too, unless it is flagged as a
        duplicate. None for a fragment file, and for a contig that the header lacks.
        """
        if (block := self.index.read_counts.get(contig)) is None:
            return None
        with self.path.open("rb") as handle:
            return np.frombuffer(self._read(handle, block.offset, block.size, block.crc), np.uint32).astype(np.int64)

    def _read(self, handle: IO[bytes], offset: int, size: int, crc: int) -> bytes:
        handle.seek(offset)
        data = handle.read(size)
        if deflate.crc32(data) != crc:
            raise DamagedStore(self.path)
        return data


def write_chunk(handle: IO[bytes], contig: str, keys: NDArray[np.int64], copies: NDArray[np.bool_]) -> StoreChunk:
    words = np.empty(3 * len(keys), np.uint32)
    used, last_end = _pack(keys, copies, words)
    data = words[:used].data
    return StoreChunk(
        contig=contig,
        fragments=len(keys),
        copies=int(np.count_nonzero(copies)),
        first_start=int(keys[0] >> START_SHIFT),
        last_end=last_end,
        offset=handle.tell(),
        size=handle.write(data),
        crc=deflate.crc32(data),
    )


def write_read_counts(handle: IO[bytes], counts: NDArray[np.uint32]) -> StoreBlock:
    return StoreBlock(offset=handle.tell(), size=handle.write(counts.data), crc=deflate.crc32(counts.data))


def write_index(handle: IO[bytes], index: StoreIndex) -> None:
    data = index.model_dump_json().encode()
    handle.write(data + _TRAILER.pack(len(data), deflate.crc32(data), MAGIC))


@kernel
def _pack(keys: NDArray[np.int64], copies: NDArray[np.bool_], words: NDArray[np.uint32]) -> tuple[int, int]:
    used, previous, last_end = len(keys), 0, 0
    for row in range(len(keys)):
        start, length = keys[row] >> START_SHIFT, keys[row] >> LENGTH_SHIFT & 0xFFFF
        gap, previous, last_end = start - previous, start, max(last_end, start + length)
        if gap >= _GAP_ESCAPE:
            words[used], gap = gap, _GAP_ESCAPE
            used += 1
        if length >= _LENGTH_ESCAPE:
            words[used], length = length, _LENGTH_ESCAPE
            used += 1
        words[row] = gap << 20 | length << 10 | np.int64(copies[row]) << 9 | keys[row] & 0x1FF
    return used, last_end


@kernel
def _unpack(
    words: NDArray[np.uint32],
    min_mapq: int,
    drop_copies: bool,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int32],
    minus: NDArray[np.bool_],
    mapqs: NDArray[np.uint8],
) -> int:
    kept, escaped, start = 0, len(starts), 0
    for row in range(len(starts)):
        word = np.int64(words[row])
        gap, length = word >> 20, word >> 10 & _LENGTH_ESCAPE
        if gap == _GAP_ESCAPE:
            gap = np.int64(words[escaped])
            escaped += 1
        if length == _LENGTH_ESCAPE:
            length = np.int64(words[escaped])
            escaped += 1
        start += gap  # type: ignore[assignment]
        starts[kept], lengths[kept], minus[kept], mapqs[kept] = start, length, word >> 8 & 1, word & 0xFF
        kept += (word & 0xFF >= min_mapq) & ~(drop_copies & (word >> 9 & 1 == 1))
    return kept
