"""The call store: the methylation calls of each fragment that has any, unfiltered, beside the fragment store.

Its blocks and its index are laid out as the fragment store's. In a chunk each fragment is its start (uint32); its
length, lower MAPQ and flags (16, 8 and 8 bits); and its calls as `call_kernel` writes them, with the last marked.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.alignments.bam_record import Bytes
from lb_assets.formats.alignments.call_kernel import (
    BOTTOM_SHIFT,
    CALL_COUNT_SHIFT,
    FIRST_CALL_SHIFT,
    LAST,
    OTHER_BASE,
    POSITION_SHIFT,
    STATE_SHIFT,
    UNCONVERTED,
    VARIANT,
)
from lb_assets.formats.alignments.calls import CallFinder
from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.alignments.fragments import LENGTH_SHIFT, START_SHIFT
from lb_assets.formats.genome import MAX_POSITION
from lb_assets.formats.native import helper, kernel, load_u16, load_u32
from lb_assets.reads.fragment_store import DamagedStore, StoreBlock, read_block, read_index, write_block, write_index
from lb_assets.stored import Stored

MAGIC = b"LBCALLS1"
COPY = 2  # a flag, as `UNCONVERTED` is
REACH = 2048  # how far before its fragment's start a call can lie, where a mate overhangs the other
VARIANT_QUALITY = 20
_LOW = 0xFFFF
_FRAGMENTS_A_CHUNK = 1 << 17  # so that a chunk's calls stay in the processor's cache

# `start` is the CpG's C. `from_5p` and `from_3p` are the bases to each end of the molecule's converted strand.
CALL = np.dtype([
    ("start", "i4"), ("fragment", "i4"), ("length", "u2"), ("from_5p", "u2"), ("from_3p", "u2"), ("state", "u1"),
    ("bottom", "u1"),
])  # fmt: skip
Calls = NDArray[np.void]
Words = NDArray[np.uint32]


class CallChunk(StoreBlock):
    contig: str
    first_start: int


class CallIndex(Stored):
    """`cytosines` and `tagged_reads` are the tallies of `CallFinder`. `fragments` are those that have calls.

    Of them, `unconverted` have a read that conversion passed by, and `cut_at_cpg` begin with the C of a CpG.
    """

    chemistry: Chemistry
    chunks: list[CallChunk] = []
    cytosines: dict[str, tuple[int, int, int, int]] = {}
    tagged_reads: tuple[int, int, int, int] = (0, 0, 0, 0)
    fragments: int = 0
    unconverted: int = 0
    cut_at_cpg: int = 0


class CallWriter:
    """Takes the sorted fragments of a scan, and joins the calls of their mates."""

    def __init__(self, handle: IO[bytes], finder: CallFinder) -> None:
        self._handle, self._finder = handle, finder
        self._chunks: list[CallChunk] = []
        self._counts = np.zeros(3, np.int64)

    def add(self, contig: str, keys: NDArray[np.int64], copies: NDArray[np.bool_], labels: NDArray[np.uint64]) -> None:
        spool = self._finder.spooled()
        for first in range(0, len(keys), _FRAGMENTS_A_CHUNK):
            rows = slice(first, first + _FRAGMENTS_A_CHUNK)
            own = labels[rows].view(np.int64)
            words = np.empty(2 * len(own) + int((own >> CALL_COUNT_SHIFT & _LOW).sum()), np.uint32)
            if used := _join(keys[rows], copies[rows], own, spool, words, self._counts):
                block = write_block(self._handle, words[:used])
                self._chunks.append(CallChunk(contig=contig, first_start=int(words[0]), **block.model_dump()))

    def finish(self) -> None:
        fragments, unconverted, cut_at_cpg = self._counts.tolist()
        tagged, misfits, with_5mc, with_5hmc = self._finder.tagged_reads.tolist()
        index = CallIndex(
            chemistry=self._finder.chemistry,
            chunks=self._chunks,
            cytosines=self._finder.cytosines,
            tagged_reads=(tagged, misfits, with_5mc, with_5hmc),
            fragments=fragments,
            unconverted=unconverted,
            cut_at_cpg=cut_at_cpg,
        )
        write_index(self._handle, index, MAGIC)


class CallStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.index, room = read_index(path, CallIndex, MAGIC)
        if not all(0 <= chunk.offset <= room - chunk.size and chunk.size % 4 == 0 for chunk in self.index.chunks):
            raise DamagedStore(path)

    def read(self, contig: str, *, min_mapq: int, min_quality: int, dropped: int) -> Iterator[tuple[Calls, int]]:
        """Each chunk's calls by fragment, and a position before which no later chunk has any.

        Fragments with one of the `dropped` flags are left out.
        """
        chunks = [chunk for chunk in self.index.chunks if chunk.contig == contig]
        limits = [*(chunk.first_start - REACH - 1 for chunk in chunks[1:]), MAX_POSITION + 1]
        with self.path.open("rb") as handle:
            for chunk, limit in zip(chunks, limits, strict=False):
                data = np.frombuffer(read_block(handle, chunk), np.uint8)
                calls = np.empty(len(data) // 4, CALL)
                if (count := _unpack(data, min_mapq, min_quality, dropped, calls)) < 0:
                    raise DamagedStore(self.path)
                yield calls[:count], limit


@helper
def _place(call: int, start: int) -> int:
    """Orders a fragment's calls: twice the base's distance from `REACH` before the start, plus its strand."""
    return (call >> BOTTOM_SHIFT) - 2 * (start - REACH) & 2 * _LOW + 1


@kernel
def _join(
    keys: NDArray[np.int64], copies: NDArray[np.bool_], labels: NDArray[np.int64], spooled: Bytes, words: Words,
    counts: NDArray[np.int64],
) -> int:  # fmt: skip
    """Write the fragments that have calls, with one call where the mates overlap. Returns the words used."""
    used = 0
    for row in range(len(keys)):
        left, right = labels[row, 0] >> FIRST_CALL_SHIFT, labels[row, 1] >> FIRST_CALL_SHIFT
        left_end = left + (labels[row, 0] >> CALL_COUNT_SHIFT & _LOW)
        right_end = right + (labels[row, 1] >> CALL_COUNT_SHIFT & _LOW)
        if left == left_end and right == right_end:
            continue
        start, length = keys[row] >> START_SHIFT, keys[row] >> LENGTH_SHIFT & _LOW
        unconverted = (labels[row, 0] | labels[row, 1]) & UNCONVERTED
        words[used], words[used + 1] = start, length << 16 | (keys[row] & 0xFF) << 8 | COPY * copies[row] | unconverted
        first = used = used + 2
        while left < left_end or right < right_end:
            one, other = load_u32(spooled, 4 * left), load_u32(spooled, 4 * right)
            one_place = _place(one, start) if left < left_end else 1 << 20
            other_place = _place(other, start) if right < right_end else 1 << 20
            call = one if one_place < other_place or (one_place == other_place and one & 0xFF > other & 0xFF) else other
            # Mates that agree give the better quality, and mates that do not, the difference.
            if one_place == other_place and (one ^ other) >> STATE_SHIFT:
                call -= min(one & 0xFF, other & 0xFF)
            words[used] = call
            used, left, right = used + 1, left + (one_place <= other_place), right + (other_place <= one_place)
        counts[0] += 1
        counts[1] += unconverted
        counts[2] += (
            _place(words[first], start) == 2 * REACH or _place(words[used - 1], start) == 2 * (REACH + length) - 1
        )
        words[used - 1] |= LAST
    return used


@kernel
def _unpack(data: Bytes, min_mapq: int, min_quality: int, dropped: int, calls: Calls) -> int:
    """Returns how many calls pass, or -1 for damage. A variant must be of a quality that is seldom wrong."""
    count = at = fragment = 0
    while at < len(data):
        if at + 8 >= len(data):
            return -1
        start, length, flags = load_u32(data, at), load_u16(data, at + 6), load_u16(data, at + 4)
        passes = flags >> 8 & 0xFF >= min_mapq and not flags & dropped
        at, fragment, word = at + 8, fragment + 1, 0
        while not word & LAST and at < len(data):
            word, at = load_u32(data, at), at + 4
            state, bottom = word >> STATE_SHIFT & 7, word >> BOTTOM_SHIFT & 1
            from_left = ((word >> POSITION_SHIFT) - start + REACH & _LOW) - REACH
            cpg = start + from_left - (bottom ^ (state == VARIANT))
            if state > VARIANT or cpg > MAX_POSITION:
                return -1
            from_left, from_right = max(from_left, 0), max(length - 1 - from_left, 0)
            call = calls[count]
            call.start, call.fragment, call.length, call.state, call.bottom = cpg, fragment, length, state, bottom
            call.from_5p, call.from_3p = (from_right, from_left) if bottom else (from_left, from_right)
            least = max(min_quality, VARIANT_QUALITY) if state == VARIANT else min_quality
            count += passes & (word & 0xFF >= least) & (state != OTHER_BASE) & (cpg >= 0)
    return count
