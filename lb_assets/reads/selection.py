"""A sample's fragments, with all that decides which of them a feature counts, such as a capture panel.

A panel piles fragments up in many narrow places. An amplification, or a file cut down to one region, is deep
throughout, so it does not stand out from its own neighbourhood.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.files import file_identity
from lb_assets.formats.genome import analysed_contigs
from lb_assets.formats.native import kernel
from lb_assets.formats.reference import Reference
from lb_assets.formats.tracks.regions import check_regions, read_regions
from lb_assets.reads import DEFAULT_MIN_MAPQ, DEFAULT_MOTIF_MAPQ
from lb_assets.reads.fragment_store import Fragments, FragmentStore
from lb_assets.reads.spans import NO_SPANS, Spans, in_genome_order, merge_spans, read_spans, reads_genome

WINDOW = 500
NEIGHBOURHOOD = 200  # windows
PADDING = 1000  # as far as a captured fragment can reach
MIN_MAPQ = 20
PEAK_FOLD, PEAK_EXCESS = 10, 3  # a peak has more than fold x background + excess fragments
MIN_PEAK_SHARE = 0.15
MIN_PEAK_NEIGHBOURHOODS = 5
_COPY_WEIGHT = 0.05  # so that PCR copies in a fragment file make no peak, and an amplicon's stack does


@dataclass(frozen=True)
class Capture:
    """`regions` are the padded targets and peaks of coverage. A fragment is on target if its midpoint is in one."""

    on_target_share: float
    regions: dict[str, Spans]

    def off_target(self, contig: str, fragments: Fragments) -> Fragments:
        midpoints = fragments.midpoints
        return fragments.select(~self.regions.get(contig, NO_SPANS).touch(midpoints, midpoints + 1))


def find_capture(store: FragmentStore, targets: Path | None) -> Capture | None:
    """None for whole-genome reads. With `targets`, the reads are taken to be captured."""
    identities = tuple(file_identity(path) for path in (store.path, targets) if path)
    return _find_capture(store.path, store.threads, targets, identities)


@lru_cache(maxsize=1)
def _find_capture(path: Path, threads: int, targets_file: Path | None, _identities: tuple[str, ...]) -> Capture | None:
    """Once for all the assays of a sample."""
    store = FragmentStore(path, threads)
    targets = read_spans(targets_file, store.index) if targets_file else {}
    extents = store.index.extents
    contigs = analysed_contigs(extents)

    def look_at(contig: str) -> tuple[NDArray[np.float32], _Peaks]:
        own = _window_depths(store, contig, extents[contig])
        return own, _find_peaks(own)

    found = dict(zip(contigs, store.map_contigs(look_at, contigs), strict=True))
    depths = {contig: own for contig, (own, _) in found.items()}
    if not targets and not _is_captured([peaks for _, peaks in found.values()]):
        return None
    backgrounds = np.concatenate([np.empty(0), *(_backgrounds(rows[rows.any(axis=1)]) for rows in depths.values())])
    least = PEAK_FOLD * (np.median(backgrounds) if len(backgrounds) else 0) + PEAK_EXCESS
    regions = {}
    for contig in depths | targets:
        peaks = np.flatnonzero(depths[contig] > least) * WINDOW if contig in depths else NO_SPANS.starts
        starts, ends = targets.get(contig, NO_SPANS)
        regions[contig] = merge_spans(np.append(starts, peaks), np.append(ends, peaks + WINDOW), padding=PADDING)
    on_target = total = 0
    for contig in depths:
        for fragments in store.read(contig, min_mapq=MIN_MAPQ):
            midpoints = fragments.midpoints
            on_target += int(np.count_nonzero(regions[contig].touch(midpoints, midpoints + 1)))
            total += len(midpoints)
    return Capture(on_target / max(total, 1), regions)


def _window_depths(store: FragmentStore, contig: str, extent: int) -> NDArray[np.float32]:
    """Fragments by midpoint: a row for each neighbourhood, and a column for each of its windows."""
    depths = np.zeros((extent // (WINDOW * NEIGHBOURHOOD) + 1, NEIGHBOURHOOD), np.float32)
    for fragments in store.read(contig, min_mapq=MIN_MAPQ):
        _add_midpoints(fragments.starts, fragments.lengths, depths.reshape(-1))
    return depths


class _Peaks(NamedTuple):
    fragments: float
    in_peaks: float
    neighbourhoods: int


def _find_peaks(depths: NDArray[np.float32]) -> _Peaks:
    rows = depths[depths.max(axis=1) > PEAK_EXCESS]
    is_peak = rows > PEAK_FOLD * _backgrounds(rows)[:, None] + PEAK_EXCESS
    return _Peaks(float(depths.sum()), float(rows[is_peak].sum()), int(is_peak.any(axis=1).sum()))


def _is_captured(contigs: list[_Peaks]) -> bool:
    neighbourhoods, in_peaks = sum(own.neighbourhoods for own in contigs), sum(own.in_peaks for own in contigs)
    total = sum(own.fragments for own in contigs)
    return neighbourhoods >= MIN_PEAK_NEIGHBOURHOODS and in_peaks >= MIN_PEAK_SHARE * total


def _backgrounds(rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each row's usual depth: the Poisson rate that leaves as many windows empty, or the median if few are."""
    empty = (rows == 0).mean(axis=1)
    backgrounds = -np.log(np.maximum(empty, 0.25))
    backgrounds[empty < 0.25] = np.median(rows[empty < 0.25], axis=1)
    return backgrounds


@kernel
def _add_midpoints(starts: NDArray[np.int64], lengths: NDArray[np.int32], depths: NDArray[np.float32]) -> None:
    for row in range(len(starts)):
        is_copy = row > 0 and starts[row] == starts[row - 1] and lengths[row] == lengths[row - 1]
        depths[(starts[row] + lengths[row] // 2) // WINDOW] += _COPY_WEIGHT if is_copy else 1


class Filters(Protocol):
    """The options that choose fragments."""

    @property
    def min_mapq(self) -> int | None: ...
    @property
    def blacklist(self) -> Path | None: ...
    @property
    def targets(self) -> Path | None: ...


@dataclass(frozen=True)
class Reads:
    """`lengths` has the nuclear chromosomes, and `covered` those of them with any fragment."""

    store: FragmentStore
    reference: Reference | None
    lengths: dict[str, int]
    covered: list[str]
    build: str | None
    min_mapq: int
    motif_mapq: int
    capture: Capture | None
    blacklist: dict[str, Spans]
    motif_lengths: tuple[int, int] = (1, MAX_FRAGMENT_LENGTH)

    @property
    def name(self) -> str:
        return ", ".join(source.name for source in self.store.index.sources)

    @property
    def has_motifs(self) -> bool:
        return self.reference is not None and self.store.index.has_lengths

    def genome_wide(self, contig: str, fragments: Fragments) -> Fragments:
        """Those that are off target, and share no base with the blacklist."""
        if self.capture:
            fragments = self.capture.off_target(contig, fragments)
        if contig in self.blacklist:
            listed = self.blacklist[contig].touch(fragments.starts, fragments.starts + fragments.lengths)
            fragments = fragments.select(~listed)
        return fragments

    def open_bases(self, contig: str, edges: NDArray[np.int64]) -> NDArray[np.int64]:
        """The bases from each edge to the next that `genome_wide` leaves."""
        targets = self.capture.regions.get(contig, NO_SPANS) if self.capture else NO_SPANS
        closed = merge_spans(*map(np.append, targets, self.blacklist.get(contig, NO_SPANS)))
        return np.diff(edges) - closed.bases_between(edges)


def open_reads(store: FragmentStore, reference: Reference | None, filters: Filters, *, pulled_down: bool) -> Reads:
    """A stated `min_mapq` holds for motifs too. The peaks of a library that was `pulled_down` are no capture panel."""
    index, stated = store.index, filters.min_mapq
    extents = index.extents
    lengths = extents | index.lengths | (reference.lengths if reference else {})
    names = analysed_contigs(extents | index.lengths)
    return Reads(
        store=store,
        reference=reference,
        lengths={name: lengths[name] for name in names if name in lengths},
        covered=[name for name in names if name in extents],
        build=reads_genome(index, reference)[1],
        min_mapq=DEFAULT_MIN_MAPQ if stated is None else stated,
        motif_mapq=DEFAULT_MOTIF_MAPQ if stated is None else stated,
        capture=None if pulled_down else find_capture(store, filters.targets),
        blacklist=read_spans(filters.blacklist, index, reference) if filters.blacklist else {},
    )


def check_reference(reads: Reads) -> None:
    """Refuse a reference that is not the reads' own. Only the nuclear chromosomes must be in it."""
    if not (reference := reads.reference):
        return
    for source in reads.store.index.sources:
        reference.check_header(source.name, source.lengths, source.md5s)
        reference.check_bases(source.name, source.probes)
    extents = reads.store.index.extents
    for name in reads.covered:
        if name not in reference.lengths:
            raise reference.mismatch(reads.name, f"it lacks {name}, which has fragments")
        if extents[name] > reference.lengths[name] + MAX_FRAGMENT_LENGTH:
            cause = f"fragments reach {name}:{extents[name]:,}, past its end at {reference.lengths[name]:,}"
            raise reference.mismatch(reads.name, cause)


def read_intervals(path: Path, reads: Reads) -> pl.DataFrame:
    """Every row of the file, in the genome's order. A file of another build is refused."""
    regions = read_regions(path)
    check_regions(regions, path, *reads_genome(reads.store.index, reads.reference))
    return in_genome_order(regions.select("chrom", "start", "end", "name"))
