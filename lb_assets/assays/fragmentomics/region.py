"""A region at finer resolution, from the fragment stores."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.follow_ups.region import Bins, Region, answer_region, matrix_bins
from lb_assets.reads.fragment_store import FragmentStore
from lb_assets.reads.kernels import LONG_LENGTHS, SHORT_LENGTHS

BINS_IN_REGION = 10
MIN_BIN_FRAGMENTS = 30


def region_detail(cohort: Cohort, *, region: str, samples: list[str] | None = None, matrix: str = "") -> Answer:
    """The region in finer bins. `matrix` has the ratios of a figure that it was picked from, and they come first."""
    plotted = None
    if matrix in cohort.matrices:
        with suppress(Unanswerable):
            bins = matrix_bins(cohort.matrices[matrix], Region.parse(region), "short/long ratio")
            plotted = answer_region(cohort, bins, samples)
    try:
        finer = _in_finer_bins(cohort, region, samples)
    except Unanswerable:
        if plotted:
            return plotted
        raise
    lead = f"{plotted.text} What follows is in finer bins, over each sample's own ratio. " if plotted else ""
    return replace(finer, text=lead + finer.text)


def _in_finer_bins(cohort: Cohort, region: str, samples: list[str] | None) -> Answer:
    """Short/long ratios across the region and as much again on each side, relative to each sample's own."""
    contig, start, end = place = Region.parse(region)
    width = max((end - start) // BINS_IN_REGION, 1)
    edges = np.arange(start - BINS_IN_REGION * width, end + BINS_IN_REGION * width + 1, width)
    edges = edges[edges >= 0]
    if (histogram := cohort.matrices.get("length_histogram")) is None:
        raise Unanswerable("Not assessed: no sample has fragment lengths.")
    overall = [histogram.values[low - 1 : high].sum(axis=0) for low, high in (SHORT_LENGTHS, LONG_LENGTHS)]
    counts = np.stack([_count(cohort, sample, contig, edges) for sample in histogram.samples], axis=-1)
    enough = counts.sum(axis=0) >= MIN_BIN_FRAGMENTS
    ratios = np.log2((counts[0] + 0.5) / (counts[1] + 0.5) * (overall[1] + 0.5) / (overall[0] + 0.5))
    kept = enough.any(axis=1)
    ratios, starts = np.where(enough, ratios, np.nan)[kept], edges[:-1][kept]
    note = (
        f"It is over the sample's own ratio, in bins of {width / 1000:,.4g} kb that have {MIN_BIN_FRAGMENTS} "
        "fragments, and not GC-corrected."
    )
    bins = Bins("relative log2 short/long ratio", place, starts, starts + width, histogram.samples, ratios, note)
    return answer_region(cohort, bins, samples)


def _count(cohort: Cohort, sample: str, contig: str, edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """Short and long fragments in each bin."""
    path, min_mapq = cohort.stores()[sample]
    counts = np.zeros((2, len(edges) - 1), np.int64)
    for fragments in FragmentStore(path).read(contig, min_mapq=min_mapq, start=edges[0], end=edges[-1]):
        midpoints = fragments.midpoints
        for row, (low, high) in enumerate((SHORT_LENGTHS, LONG_LENGTHS)):
            counts[row] += np.histogram(
                midpoints[(fragments.lengths >= low) & (fragments.lengths <= high)], edges - 0.5
            )[0]
    return counts
