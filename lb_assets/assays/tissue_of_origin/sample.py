"""One sample's counts at the markers of an atlas, from the methylation calls of its reads."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.records import SampleSummary
from lb_assets.assays.methylation.contract import CallSettings
from lb_assets.assays.methylation.read_calls import ReadCalls, UnusableCalls, open_calls
from lb_assets.assays.tissue_of_origin.mixture import Floats
from lb_assets.errors import InputError
from lb_assets.formats.alignments.call_kernel import UNMETHYLATED, VARIANT
from lb_assets.formats.expression_atlas import is_expression_atlas
from lb_assets.formats.methylation.atlas import Atlas, read_atlas
from lb_assets.formats.reference import Reference
from lb_assets.reads.fragment_store import FragmentStore

COUNTS_FILE, COUNTS = "markers.npy", "marker_counts"
_MARKERS_CHECKED, _LEAST_AGREEING = 200, 0.5


def measure_sample(
    store: FragmentStore, folder: Path, *, reference: Reference | None, settings: CallSettings
) -> SampleSummary:
    """Write two rows, as `count_patterns` gives for a pat file. If there are none, the summary has the reason."""
    assert settings.atlas, "the contract needs it"
    try:
        if is_expression_atlas(settings.atlas) or (atlas := read_atlas(settings.atlas)).kind == "probe":
            raise UnusableCalls(f"Reads cannot be set against {settings.atlas.name}, whose markers have no positions.")
        if reference and atlas.kind == "read":
            _require_one_genome(atlas, reference)
        calls = open_calls(store, reference, settings)
    except InputError as error:
        return SampleSummary(not_assessed={COUNTS: str(error)})
    counts = np.zeros((2, len(atlas.markers)))
    by_contig = atlas.markers.with_row_index("marker").partition_by("chrom", as_dict=True)

    def count(contig: str) -> Floats:
        markers = by_contig[contig,]
        return (
            _count_reads(calls, contig, markers, atlas.min_cpgs)
            if atlas.kind == "read"
            else _sum(calls, contig, markers)
        )

    contigs = [contig for contig in calls.contigs if (contig,) in by_contig]
    for contig, own in zip(contigs, store.map_contigs(count, contigs), strict=True):
        counts[:, by_contig[contig,]["marker"]] = own
    np.save(folder / COUNTS_FILE, counts)
    return SampleSummary()


def _sum(calls: ReadCalls, contig: str, markers: pl.DataFrame) -> Floats:
    """Methylated calls and all calls. Atlases are of converted DNA, in which 5hmC counts as methylated."""
    counts = np.zeros((2, len(markers)))
    for sites in calls.by_site(contig):
        depths = sites.counts[:, :3].sum(axis=1)
        running = np.pad(np.cumsum([depths - sites.counts[:, UNMETHYLATED], depths], axis=1), ((0, 0), (1, 0)))
        first, last = (np.searchsorted(sites.starts, markers[edge]) for edge in ("start", "end"))
        counts += running[:, last] - running[:, first]
    return counts


def _marker_bounds(markers: pl.DataFrame) -> tuple[NDArray, NDArray]:
    """wgbs_tools gives a marker the CpGs whose C, counted from 1, is from its start to its end."""
    return markers["start"].to_numpy() - 1, markers["end"].to_numpy()


def _count_reads(calls: ReadCalls, contig: str, markers: pl.DataFrame, min_cpgs: int) -> Floats:
    """The fragments of each marker's direction, and all its fragments with enough calls inside it."""
    variants = np.concatenate([np.empty(0, np.int32), *(own.starts[own.is_variant] for own in calls.by_site(contig))])
    (starts, ends), counts = _marker_bounds(markers), np.zeros((2, len(markers)))
    by_start, wants_unmethylated = np.argsort(starts), (markers["direction"] == "U").to_numpy()
    furthest = np.append(0, np.maximum.accumulate(ends[by_start]))
    for chunk, _ in calls.by_fragment(contig):
        own = chunk[chunk["start"] < furthest[np.searchsorted(starts[by_start], chunk["start"], side="right")]]
        is_trusted = (own["from_5p"] >= calls.trim[0]) & (own["from_3p"] >= calls.trim[1]) & (own["state"] != VARIANT)
        own = own[is_trusted & ~np.isin(own["start"], variants)]
        own = own[np.argsort(own["start"])]
        first, last = np.searchsorted(own["start"], [starts, ends])
        for marker in np.flatnonzero(last - first >= min_cpgs):
            inside = own[first[marker] : last[marker]]
            fragments = np.unique(inside["fragment"], return_inverse=True)[1]
            called = np.bincount(fragments)
            others = np.bincount(fragments, (inside["state"] != UNMETHYLATED) == wants_unmethylated[marker])
            is_counted = called >= min_cpgs
            counts[:, marker] += np.count_nonzero(is_counted & (others * min_cpgs <= called)), is_counted.sum()
    return counts


def _require_one_genome(atlas: Atlas, reference: Reference) -> None:
    """The atlas says how many CpGs each marker has, and the reference must have as many there."""
    markers = atlas.markers.gather_every(len(atlas.markers) // _MARKERS_CHECKED + 1)
    agreeing = 0
    for (chrom, first, stop), start, end in zip(
        markers["chrom", "first", "stop"].rows(), *_marker_bounds(markers), strict=True
    ):
        if chrom in reference.lengths:
            agreeing += reference.contig(chrom).letters(max(start, 0), end + 1).tobytes().count(b"CG") == stop - first
    if agreeing < _LEAST_AGREEING * len(markers):
        cause = (
            f"only {agreeing / len(markers):.0%} of its markers have their CpGs there. Is it for another genome build"
        )
        raise InputError(f"{atlas.name} does not match {reference.path.name}: {cause}?")
