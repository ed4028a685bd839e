"""The fragment store: one sample's fragments in coordinate order, about four bytes each.

Layout: chunks, the read counts (uint32), a JSON `StoreIndex`, its length and CRC (two uint32), and `MAGIC`.
A chunk is one uint32 a fragment, then the uint32 gaps that were too large for their field. From
the high bit: gap to the previous start (12 bits), length (10), PCR copy (1), minus strand (1), MAPQ (8).
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

import deflate
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.alignments.fragments import (
    LENGTH_SHIFT,
    MAX_FRAGMENT_LENGTH,
    READ_COUNT_BIN,
    START_SHIFT,
    Layout,
    SourceAccount,
)
from lb_assets.formats.genome import MAX_POSITION
from lb_assets.formats.native import kernel
from lb_assets.parallel import Result, map_ahead
from lb_assets.reads.sorting import DuplicateHandling
from lb_assets.stored import Stored

__all__ = ["READ_COUNT_BIN", "DamagedStore", "FragmentStore", "Fragments", "StoreIndex"]

MAGIC = b"LBFRAGS1"
_TRAILER = struct.Struct("<II8s")
_GAP_ESCAPE, _LENGTH_MASK = 0xFFF, 0x3FF

Index = TypeVar("Index", bound=Stored)


class DamagedStore(InputError):
    """The store at the path `args[0]` fails its checksums, or contradicts itself. It can be rebuilt from the reads."""

    def __str__(self) -> str:
        return f"{self.args[0]} is a damaged fragment store. Make it again."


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


class StoreIndex(Stored):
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
    """`threads` is how many those who measure it may use."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        self.path, self.threads = path, threads
        self.index, room = read_index(path, StoreIndex, MAGIC)
        self._lengths = self.index.lengths
        if not _is_consistent(self.index, room):
            raise DamagedStore(path)
        limits.GENOME_BASES.check(sum(self._lengths.values()), path)

    def read(self, contig: str, *, min_mapq: int, start: int = 0, end: int = 1 << 62) -> Iterator[Fragments]:
        """The deduplicated fragments at `min_mapq` or above, from every chunk that touches [start, end)."""
        last_start = 0
        with self.path.open("rb") as handle:
            for chunk in self.index.chunks:
                if chunk.contig == contig and chunk.first_start < end and chunk.last_end > start:
                    words = np.frombuffer(read_block(handle, chunk), np.uint32)
                    columns: list[NDArray] = [
                        np.empty(chunk.fragments, kind) for kind in (np.int64, np.int32, np.bool_, np.uint8)
                    ]
                    is_in_order = last_start <= chunk.first_start
                    count, last_start, *bounds = _unpack(words, min_mapq, self.index.drops_copies, *columns)
                    is_inside = last_start < self._lengths.get(contig, MAX_POSITION)
                    # The kernels that measure fragments index their arrays with them, unchecked.
                    if not (is_in_order and is_inside and bounds == [chunk.first_start, chunk.last_end]):
                        raise DamagedStore(self.path)
                    yield Fragments(*(column[:count] for column in columns))

    def read_counts(self, contig: str) -> NDArray[np.int64] | None:
        """Reads in bins of `READ_COUNT_BIN`, as HMMcopy's `readCounter --quality 20` counts them.

        That is every mapped record by its start, both mates and supplementary ones too, unless it is flagged as a
        duplicate. None for a fragment file, and for a contig that the header lacks.
        """
        if (block := self.index.read_counts.get(contig)) is None:
            return None
        with self.path.open("rb") as handle:
            return np.frombuffer(read_block(handle, block), np.uint32).astype(np.int64)

    def map_contigs(self, work: Callable[[str], Result], contigs: Iterable[str]) -> Iterator[Result]:
        """In order, on the store's threads."""
        return map_ahead(work, contigs, self.threads, ahead=2 * self.threads)


def read_block(handle: IO[bytes], block: StoreBlock) -> bytes:
    handle.seek(block.offset)
    data = handle.read(block.size)
    if deflate.crc32(data) != block.crc:
        raise DamagedStore(Path(handle.name))
    return data


def read_index(path: Path, model: type[Index], magic: bytes) -> tuple[Index, int]:
    """The index at the end of a store, and how many bytes lie before it."""
    with path.open("rb") as handle:
        end = handle.seek(max(path.stat().st_size - _TRAILER.size, 0))
        size, crc, found = _TRAILER.unpack(handle.read().rjust(_TRAILER.size))
        if found != magic or size > end:
            raise DamagedStore(path)
        try:
            text = read_block(handle, StoreBlock(offset=end - size, size=size, crc=crc))
            return model.model_validate_json(text), end - size
        except ValidationError as error:
            raise DamagedStore(path) from error


def _is_consistent(index: StoreIndex, room: int) -> bool:
    """Whether a scan could have written this index after `room` bytes. Checksums do not show that."""
    blocks, lengths = [*index.chunks, *index.read_counts.values()], index.lengths
    bins = {contig: max(-(-length // READ_COUNT_BIN), 1) for contig, length in lengths.items()}
    counts = [count for source in index.sources for count in (source.size, source.records, *source.removed.values())]
    places = [*lengths.values(), *(probe.start for source in index.sources for probe in source.probes)]
    return (
        bool(index.sources)
        and all(0 <= count < 1 << 53 for count in counts)
        and all(0 <= place <= MAX_POSITION for place in places)
        and all(0 <= block.offset <= room - block.size and block.size % 4 == 0 for block in blocks)
        and sum(block.size for block in blocks) <= room
        and all(block.size == 4 * bins.get(contig, -1) > 0 for contig, block in index.read_counts.items())
        and all(0 <= chunk.copies < chunk.fragments <= chunk.size // 4 for chunk in index.chunks)
        and all(0 <= chunk.first_start < chunk.last_end <= MAX_POSITION + MAX_FRAGMENT_LENGTH for chunk in index.chunks)
        and all(chunk.contig in lengths for chunk in index.chunks if lengths)
    )


def write_chunk(handle: IO[bytes], contig: str, keys: NDArray[np.int64], copies: NDArray[np.bool_]) -> StoreChunk:
    words = np.empty(2 * len(keys), np.uint32)
    used, last_end = _pack(keys, copies, words)
    return StoreChunk(
        contig=contig,
        fragments=len(keys),
        copies=int(np.count_nonzero(copies)),
        first_start=int(keys[0] >> START_SHIFT),
        last_end=last_end,
        **write_block(handle, words[:used]).model_dump(),
    )


def write_block(handle: IO[bytes], words: NDArray[np.uint32]) -> StoreBlock:
    return StoreBlock(offset=handle.tell(), size=handle.write(words.data), crc=deflate.crc32(words.data))


def write_index(handle: IO[bytes], index: Stored, magic: bytes = MAGIC) -> None:
    data = index.model_dump_json().encode()
    handle.write(data + _TRAILER.pack(len(data), deflate.crc32(data), magic))


@kernel
def _pack(keys: NDArray[np.int64], copies: NDArray[np.bool_], words: NDArray[np.uint32]) -> tuple[int, int]:
    used, previous, last_end = len(keys), 0, 0
    for row in range(len(keys)):
        start, length = keys[row] >> START_SHIFT, keys[row] >> LENGTH_SHIFT & 0xFFFF
        gap, previous, last_end = start - previous, start, max(last_end, start + length)
        if gap >= _GAP_ESCAPE:
            words[used], gap = gap, _GAP_ESCAPE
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
) -> tuple[int, int, int, int]:
    """Returns the fragments kept; and of all, the last start, the first start and the last end. Damage gives -1."""
    kept, escaped, start, first_start, last_end = 0, len(starts), 0, 0, 0
    for row in range(len(starts)):
        word = np.int64(words[row])
        gap, length = word >> 20, word >> 10 & _LENGTH_MASK
        if not 0 < length <= MAX_FRAGMENT_LENGTH or (gap == _GAP_ESCAPE and escaped == len(words)):
            return 0, -1, -1, -1
        if gap == _GAP_ESCAPE:
            gap = np.int64(words[escaped])
            escaped += 1
        start += gap  # type: ignore[assignment]
        first_start, last_end = first_start if row else start, max(last_end, start + length)  # type: ignore[assignment]
        starts[kept], lengths[kept], minus[kept], mapqs[kept] = start, length, word >> 8 & 1, word & 0xFF
        kept += (word & 0xFF >= min_mapq) & ~(drop_copies & (word >> 9 & 1 == 1))
    return kept, start, first_start, last_end
