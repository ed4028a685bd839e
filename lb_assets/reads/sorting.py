"""Sort fragments through a scratch file, in flat memory, and find the PCR copies among them."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.alignments.fragments import LENGTH_SHIFT, START_SHIFT, STRAND_SHIFT, FragmentBatch
from lb_assets.formats.native import kernel

CHUNK_FRAGMENTS = 1 << 20
WINDOW_SHIFT = 8  # a chunk never splits a window of 256 start positions
_MARK_SPACING = 1024

# Columns by name, each with a row for every fragment: `keys`, and any of `umis` and `labels`.
Columns = dict[str, NDArray]
_ROW_TYPES = {"keys": np.dtype(np.int64), "umis": np.dtype(np.uint64), "labels": np.dtype((np.uint64, 2))}

DuplicateHandling = Literal["as_given", "by_ends", "by_ends_and_umi", "kept_deep"]

# Distinct molecules share both ends by chance about once in 200 at this depth.
DEEP_COVERAGE = 500
AMPLICON_STACK = 50
DEEP_SHARE = 0.2
_MIN_UMIS_TO_JUDGE = 100


@dataclass(frozen=True)
class _Run:
    """Sorted fragments of one contig, with where each of their columns starts in the scratch file."""

    offsets: dict[str, int]
    count: int
    marks: NDArray[np.int64]
    last_key: int


class FragmentSorter:
    """Takes batches in any order, and gives each contig's fragments back sorted."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._runs: dict[str, list[_Run]] = defaultdict(list)

    @property
    def contigs(self) -> list[str]:
        return list(self._runs)

    def add(self, batch: FragmentBatch) -> None:
        contigs = batch.contigs
        columns = {name: column for name in _ROW_TYPES if (column := getattr(batch, name)) is not None}
        if not len(contigs):
            return
        if (contigs[1:] < contigs[:-1]).any():
            order = np.argsort(contigs, kind="stable")
            contigs, columns = contigs[order], _take(columns, order)
        edges = [0, *(np.flatnonzero(contigs[1:] != contigs[:-1]) + 1), len(contigs)]
        for rows in map(slice, edges, edges[1:]):
            run, offsets = _sort({name: column[rows] for name, column in columns.items()}), {}
            for name, column in run.items():
                offsets[name] = self._scratch.tell()
                self._scratch.write(column.data)
            keys = run["keys"]
            marks = keys[::_MARK_SPACING].copy()
            self._runs[batch.names[contigs[rows.start]]].append(_Run(offsets, len(keys), marks, int(keys[-1])))

    def chunks(self, contig: str) -> Iterator[Columns]:
        """One contig's fragments in order, about `CHUNK_FRAGMENTS` at a time."""
        self._scratch.flush()
        runs = self._runs[contig]
        names = {name for run in runs for name in run.offsets}
        step = max(CHUNK_FRAGMENTS // _MARK_SPACING, 1)
        shift = START_SHIFT + WINDOW_SHIFT
        splits = np.sort(np.concatenate([run.marks for run in runs]))[step::step] >> shift << shift
        bounds = sorted({0, *splits.tolist(), 1 << 62})
        for low, high in itertools.pairwise(bounds):
            parts = [self._read(run, low, high, names) for run in runs if run.marks[0] < high and run.last_key >= low]
            if parts := [part for part in parts if len(part["keys"])]:
                joined = {name: np.concatenate([part[name] for part in parts]) for name in names}
                yield _sort(joined)

    def _read(self, run: _Run, low: int, high: int, names: set[str]) -> Columns:
        first_mark, last_mark = np.searchsorted(run.marks, [low, high])
        first, last = max(first_mark - 1, 0) * _MARK_SPACING, min(last_mark * _MARK_SPACING, run.count)
        columns = {name: np.zeros(last - first, _ROW_TYPES[name]) for name in names}
        for name, offset in run.offsets.items():
            os.preadv(self._scratch.fileno(), [columns[name].data], offset + _ROW_TYPES[name].itemsize * first)
        rows = slice(*np.searchsorted(columns["keys"], [low, high]))
        return {name: column[rows] for name, column in columns.items()}


@dataclass
class DuplicateFinder:
    """Marks copies chunk by chunk, and gathers the evidence for `handling`."""

    fragments: int = 0
    deep: int = 0
    with_varied_umis: int = 0

    def mark(self, keys: NDArray[np.int64], umis: NDArray[np.uint64] | None) -> NDArray[np.bool_]:
        """True for all but the highest-MAPQ fragment with the same ends, strand and UMI."""
        copies = np.zeros(len(keys), np.bool_)
        self.fragments += len(keys)
        self.deep += _mark_equal_ends(keys, copies)
        if umis is not None:
            # A field that hardly varies is a sample index, and cannot tell molecules apart.
            spread = umis[:: len(umis) // 4096 + 1]
            if 2 * np.unique(spread, return_counts=True)[1].max() <= len(spread):
                self.with_varied_umis += len(keys)
            elif len(keys) >= _MIN_UMIS_TO_JUDGE:
                return copies
            stacked = np.flatnonzero(copies | np.roll(copies, 1))
            stacked = stacked[np.lexsort((umis[stacked], keys[stacked] >> STRAND_SHIFT))]
            same = (np.diff(keys[stacked] >> STRAND_SHIFT) == 0) & (np.diff(umis[stacked]) == 0)
            copies[:] = False
            copies[stacked[:-1][same]] = True
        return copies

    @property
    def handling(self) -> DuplicateHandling:
        if 2 * self.with_varied_umis > self.fragments:
            return "by_ends_and_umi"
        return "kept_deep" if self.deep >= DEEP_SHARE * self.fragments else "by_ends"


def _sort(columns: Columns) -> Columns:
    keys = columns["keys"]
    if not (keys[1:] < keys[:-1]).any():
        return columns
    return {"keys": np.sort(keys)} if len(columns) == 1 else _take(columns, np.argsort(keys, kind="stable"))


def _take(columns: Columns, rows: NDArray) -> Columns:
    return {name: column.take(rows, axis=0) for name, column in columns.items()}


@kernel
def _mark_equal_ends(keys: NDArray[np.int64], copies: NDArray[np.bool_]) -> int:
    """Returns how many fragments lie in windows as deep as a panel's, or stacked like amplicons."""
    deep = in_window = bases = stack = tallest = 0
    for row in range(len(keys)):
        following = keys[row + 1] if row + 1 < len(keys) else -1
        in_window += 1
        bases += keys[row] >> LENGTH_SHIFT & 0xFFFF
        stack += 1
        tallest = max(tallest, stack)
        if keys[row] >> STRAND_SHIFT == following >> STRAND_SHIFT:
            copies[row] = True
        else:
            stack = 0
        if keys[row] >> (START_SHIFT + WINDOW_SHIFT) != following >> (START_SHIFT + WINDOW_SHIFT):
            if bases >> WINDOW_SHIFT >= DEEP_COVERAGE or tallest >= AMPLICON_STACK:
                deep += in_window
            in_window = bases = tallest = 0
    return deep
