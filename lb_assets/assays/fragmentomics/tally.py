"""What is counted over a sample's fragments, in all and by interval: coverage, lengths, GC content and end motifs.

A fragment belongs to every interval that holds its midpoint.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.contract import Measures
from lb_assets.assays.fragmentomics import bins, fingerprint
from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.native import kernel
from lb_assets.reads import kernels
from lb_assets.reads.fragment_store import StoreIndex
from lb_assets.reads.kernels import bounded, count_classes
from lb_assets.reads.motifs import END_MOTIF, MotifShape, diversity_shortfall, motif_diversity, motifs_of, tally_motifs
from lb_assets.reads.selection import Reads

MAX_SHARE_IN_GAPS = 0.01

SHORT_LIMIT = 150
LONG_LIMIT = 220
TROUGHS = ((251, 290), (421, 480), (601, 1000))
RIPPLE_PERIOD = 10.3
RIPPLE_LENGTHS = (80, 150)
MIN_RIPPLE_FRAGMENTS = 500

FATES = {
    "secondary": "secondary alignment",
    "supplementary": "supplementary alignment",
    "qc_failed": "failed the sequencer's QC",
    "duplicate": "duplicate",
    "unpaired": "single read in a file of pairs",
    "paired": "paired read in a file of single reads",
    "unmapped": "read or mate unmapped",
    "mate_on_other_contig": "mate on another contig",
    "not_inward": "mates do not face each other",
    "too_long": "over 1,000 bp",
    "mate_missing": "mate missing from the file",
    "not_nuclear": "mitochondrial, decoy or spike-in contig",
    "low_mapq": "mapping quality under the threshold",
    "used": "used",
}


class Counts(NamedTuple):
    """`lengths` is a histogram, and `bases` has the totals of `count_fragment_bases`. `motifs` has each shape's counts.

    `windows` has the `chrom` and `start` of each window, with the diversity of its end motifs.
    """

    lengths: NDArray[np.int64]
    bases: NDArray[np.int64]
    motifs: list[NDArray[np.int64]]
    bins: pl.DataFrame
    windows: pl.DataFrame
    molecules: NDArray[np.int64]


def count_fragments(reads: Reads, shapes: Sequence[MotifShape], window_size: int) -> Counts:
    """All that is counted over the whole genome, in one pass over the store and the reference."""
    parts = list(reads.store.map_contigs(partial(_count_contig, reads, shapes, window_size), reads.covered))
    lengths, bases, motifs, by_bin, windows, molecules = zip(*parts, strict=True)
    return Counts(
        np.sum(lengths, axis=0),
        np.sum(bases, axis=0),
        [np.sum(own, axis=0) for own in zip(*motifs, strict=True)],
        pl.concat(by_bin),
        pl.concat(windows),
        fingerprint.lowest(molecules),
    )


def _count_contig(reads: Reads, shapes: Sequence[MotifShape], window_size: int, contig: str) -> Counts:
    frame = bins.contig_bins(reads, contig, window_size)
    starts = np.unique(frame["window"].to_numpy())
    ends = np.append(starts[1:], frame["end"][-1])
    lengths, bases = np.zeros(MAX_FRAGMENT_LENGTH + 1, np.int64), np.zeros(3, np.int64)
    motifs, molecules = [np.zeros((2, shape.variety), np.int64) for shape in shapes], []
    by_bin, by_window = np.zeros((len(frame), 3), np.int64), np.zeros((len(starts), END_MOTIF.variety + 1), np.int32)
    sequence = bounded(reads.reference.contig(contig)) if reads.reference else None
    gc = bins.gc_content(sequence, len(frame))  # first: it reads the sequence in order, which brings it into the cache
    for fragments in reads.store.read(contig, min_mapq=reads.min_mapq):
        lengths += np.bincount(fragments.lengths, minlength=len(lengths))
        kept = reads.genome_wide(contig, fragments)
        kernels.count_midpoints(kept.starts, kept.lengths, by_bin)
        molecules.append(fingerprint.choose(reads.store.index, contig, fragments))
        if sequence:
            kernels.count_fragment_bases(fragments.starts, fragments.lengths, *sequence, bases)
    if sequence and reads.has_motifs:
        for fragments in reads.store.read(contig, min_mapq=reads.motif_mapq):
            found = {shape: motifs_of(reads, sequence, fragments, shape) for shape in {END_MOTIF, *shapes}}
            for shape, sides in zip(shapes, motifs, strict=True):
                sides += tally_motifs(found[shape], shape)
            kept = reads.genome_wide(contig, fragments)
            at_ends = found[END_MOTIF] if kept is fragments else motifs_of(reads, sequence, kept, END_MOTIF)
            rows = np.searchsorted(kept.starts, np.array([starts - MAX_FRAGMENT_LENGTH // 2, ends]))
            count_classes(kept.midpoints, at_ends, starts, ends, rows, by_window)
    frame = bins.with_counts(frame, by_bin, gc)
    windows = {"chrom": contig, "start": starts, **_diversities(by_window[:, :-1], len(starts))}
    return Counts(lengths, bases, motifs, frame, _statistics(windows), fingerprint.lowest(molecules))


def gc_fraction(reads: Reads, counts: Counts) -> float | None:
    """Refuses a reference that is unknown under many fragments of a fragment file."""
    gc_bases, bases, in_gaps = counts.bases.tolist()
    # Fragment files carry no bases and no contig lengths. Their wrong build shows as fragments in gaps.
    if (
        reads.reference
        and not reads.store.index.lengths
        and in_gaps > max(MAX_SHARE_IN_GAPS * counts.lengths.sum(), 100)
    ):
        raise reads.reference.mismatch(reads.name, f"{in_gaps:,} fragments lie where it has only N")
    return gc_bases / bases if bases else None


def length_measures(histogram: NDArray[np.int64]) -> Measures:
    total = int(histogram.sum())
    middle_two = np.searchsorted(np.cumsum(histogram), [(total + 1) // 2, total // 2 + 1])
    return {
        "fragments": total,
        "median_length": float(middle_two.mean()),
        "mode_length": int(histogram.argmax()),
        "short_fraction": int(histogram[: SHORT_LIMIT + 1].sum()) / total,
        "long_fraction": int(histogram[LONG_LIMIT + 1 :].sum()) / total,
        "trough_fraction": sum(int(histogram[low : high + 1].sum()) for low, high in TROUGHS) / total,
        "periodicity": periodicity(histogram),
    }


def periodicity(histogram: NDArray[np.int64]) -> float | None:
    """The ripple's amplitude in a Poisson regression of counts on a cubic trend and one sinusoid.

    The variance that counting noise adds is subtracted, so that the value does not rise as depth falls.
    """
    lengths = np.arange(RIPPLE_LENGTHS[0], RIPPLE_LENGTHS[1] + 1)
    counts = histogram[lengths].astype(float)
    if counts.sum() < MIN_RIPPLE_FRAGMENTS or np.count_nonzero(counts) < 3 * RIPPLE_PERIOD:
        return None
    phase = 2 * np.pi * lengths / RIPPLE_PERIOD
    design = np.column_stack([np.sin(phase), np.cos(phase), np.vander(np.linspace(-1, 1, len(lengths)), 4)])
    expected = counts + 0.5
    for _ in range(20):
        covariance = np.linalg.pinv(design.T * expected @ design)
        coefficients = covariance @ design.T @ (expected * np.log(expected) + counts - expected)
        expected = np.exp(np.clip(design @ coefficients, -30, 30))
    power = coefficients[0] ** 2 + coefficients[1] ** 2 - covariance[0, 0] - covariance[1, 1]
    return float(np.sqrt(max(power, 0)))


def record_fates(index: StoreIndex, analysed: set[str], used_fragments: int) -> dict[str, int]:
    """Reads (rows, for a fragment file) by the first filter that removed them. They sum to the input's."""
    fates: Counter[str] = Counter()
    for source in index.sources:
        fates.update(source.removed)
    per_fragment = index.sources[0].records_per_fragment
    for chunk in index.chunks:
        copies = chunk.copies if index.drops_copies else 0
        fates["duplicate"] += per_fragment * copies
        fates["low_mapq" if chunk.contig in analysed else "not_nuclear"] += per_fragment * (chunk.fragments - copies)
    fates["used"] = per_fragment * used_fragments
    fates["low_mapq"] -= fates["used"]
    return {fate: fates[fate] for fate in FATES}


def why_none_pass(fates: dict[str, int]) -> str:
    total = sum(fates.values())
    if not total:
        return "it holds no reads"
    largest = [f"{FATES[fate]}: {count:,}" for fate, count in Counter(fates).most_common(3) if count]
    return f"all {total:,} records were filtered out ({'; '.join(largest)})"


BATCH_INTERVALS = 4096
MIN_ENDS = END_MOTIF.variety  # fewer cannot show every motif
MIN_ENDS_TO_CORRECT = 1000
LENGTH_STATISTICS = ("mean_length", "median_length", "sd_length", "min_length", "max_length", "short_fraction")
_WHOLE_NUMBERS = ("fragments", "min_length", "max_length", "ends")


class IntervalBatch(NamedTuple):
    """The intervals with their statistics, and the counts of their end motifs; None where those are unknown."""

    table: pl.DataFrame
    motifs: NDArray[np.int32] | None


def measure_intervals(reads: Reads, intervals: pl.DataFrame) -> Iterator[IntervalBatch]:
    """In batches, so that memory stays flat. On a contig that is not measured or has no fragment, all is null."""
    for (contig,), rows in intervals.group_by("chrom", maintain_order=True):
        for batch in rows.iter_slices(BATCH_INTERVALS):
            histograms, motifs = _count(reads, contig, batch)
            totals, covered = histograms[:, 1:].sum(axis=1, dtype=np.int32), contig in reads.covered
            statistics = np.full((len(batch), len(LENGTH_STATISTICS)), np.nan)
            if reads.store.index.has_lengths:
                _describe_lengths(histograms, totals, statistics)
            known = motifs if covered and reads.has_motifs else None
            columns = {
                "fragments": totals if covered else np.full(len(batch), np.nan),
                **dict(zip(LENGTH_STATISTICS, statistics.T, strict=True)),
                **_diversities(known, len(batch)),
            }
            yield IntervalBatch(batch.hstack(_statistics(columns)), known)


def _statistics(columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(columns, nan_to_null=True).cast({name: pl.Int64 for name in _WHOLE_NUMBERS if name in columns})


def write_interval_motifs(batch: IntervalBatch, path: Path) -> None:
    """Append a row of counts for each interval."""
    counts = pl.DataFrame(batch.motifs, END_MOTIF.names, orient="row")
    with path.open("ab") as handle:
        rows = batch.table.select("chrom", "start", "end").hstack(counts)
        rows.write_csv(handle, separator="\t", include_header=not handle.tell())


def _diversities(motifs: NDArray | None, intervals: int) -> dict[str, NDArray[np.float64]]:
    ends, plain, corrected = np.full((3, intervals), np.nan)
    if motifs is not None:
        ends[:] = motifs.sum(axis=1)
        plain[ends >= MIN_ENDS] = motif_diversity(motifs[ends >= MIN_ENDS])
        deep = ends >= MIN_ENDS_TO_CORRECT
        corrected[deep] = plain[deep] + diversity_shortfall(motifs[deep])
    return {"ends": ends, "mds": plain, "mds_corrected": corrected}


def _count(reads: Reads, contig: str, batch: pl.DataFrame) -> tuple[NDArray, NDArray]:
    """Each interval's length histogram and motif counts. Length 0 holds the fragments that only motifs count."""
    histograms = np.zeros((len(batch), MAX_FRAGMENT_LENGTH + 1), np.int32)
    motifs = np.zeros((len(batch), END_MOTIF.variety + 1), np.int32)
    if contig not in reads.covered:
        return histograms, motifs[:, :-1]
    starts, ends = (batch[name].to_numpy().copy() for name in ("start", "end"))
    reach = np.array([starts - MAX_FRAGMENT_LENGTH // 2, ends])
    sequence = bounded(reads.reference.contig(contig)) if reads.reference and reads.has_motifs else None
    least = min(reads.min_mapq, reads.motif_mapq)
    for fragments in reads.store.read(contig, min_mapq=least, start=starts.min(), end=ends.max()):
        near = fragments.select(slice(*np.searchsorted(fragments.starts, [reach.min(), reach.max()])))
        midpoints, rows = near.midpoints, np.searchsorted(near.starts, reach)
        count_classes(midpoints, (near.lengths * (near.mapqs >= reads.min_mapq))[None], starts, ends, rows, histograms)
        if sequence:
            count_classes(midpoints, motifs_of(reads, sequence, near, END_MOTIF), starts, ends, rows, motifs)
    return histograms, motifs[:, :-1]


@kernel
def _describe_lengths(
    histograms: NDArray[np.int32], totals: NDArray[np.int32], statistics: NDArray[np.float64]
) -> None:
    """Write each histogram's `LENGTH_STATISTICS`, unless it is empty. Column 0 holds no length."""
    for interval in range(len(histograms)):
        total = int(totals[interval])
        seen = bases = squares = short = middles = shortest = length = 0
        while seen < total:
            length += 1
            count = histograms[interval, length]
            if count:
                middles += length * ((seen <= (total - 1) // 2) & (seen + count > (total - 1) // 2))
                middles += length * ((seen <= total // 2) & (seen + count > total // 2))
                shortest = shortest if seen else length
                seen, short = seen + count, short + count * (length <= SHORT_LIMIT)
                bases, squares = bases + count * length, squares + count * length * length
        if total:
            mean, row = bases / total, statistics[interval]
            row[0], row[1], row[2] = mean, middles / 2, np.sqrt(max(squares / total - mean * mean, 0.0))
            row[3], row[4], row[5] = shortest, length, short / total
