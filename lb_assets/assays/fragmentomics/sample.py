"""All measures and tables of one sample, from its fragment store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.contract import Measures
from lb_assets.assay.records import InputFile, SampleSummary
from lb_assets.assay.settings import length_range
from lb_assets.assays.enrichment.sample import why_uneven
from lb_assets.assays.fragmentomics import bins, tally
from lb_assets.assays.fragmentomics.contract import (
    DEFAULT_BREAKPOINT_SIZE,
    DEFAULT_WINDOW_SIZE,
    FRAGMENTOMICS,
    FragmentSettings,
)
from lb_assets.assays.fragmentomics.tally import length_measures
from lb_assets.errors import InputError
from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.genome import build_from_extents, build_from_lengths
from lb_assets.formats.reference import Reference
from lb_assets.formats.tables.table import write_tsv
from lb_assets.reads import motifs
from lb_assets.reads.fragment_store import FragmentStore, StoreIndex
from lb_assets.reads.motifs import OneBasedStore, with_true_starts
from lb_assets.reads.selection import Reads, check_reference, open_reads, read_intervals
from lb_assets.reads.spans import check_region_files
from lb_assets.wording import counted, listing

MIN_ENDS_A_BREAKPOINT_MOTIF = 5
_NO_LENGTHS = "short single-end reads do not show both ends of a fragment"
_NO_REFERENCE = "no reference was given"
DUPLICATE_NOTES = {
    "by_ends": "Duplicates had never been marked, so fragments with the same ends and strand were counted once.",
    "by_ends_and_umi": "Duplicates had never been marked, so fragments with the same ends, strand and UMI "
    "were counted once.",
    "kept_deep": "Duplicates had never been marked and were left in: the reads are a deep panel or amplicons "
    "without UMIs, where distinct molecules often share both ends.",
}
LAYOUT_NOTES = {
    "long_reads": "The reads are long and unpaired, so each is a fragment, over its aligned bases.",
    "single_end": "The reads are short and single-end, so they give coverage and copy number. Fragment lengths, "
    "motifs and short/long ratios need read pairs or long reads, and were not assessed.",
}
ONE_BASED_NOTE = "The end motifs show that the file's starts are 1-based, so each fragment was begun a base earlier."
SHIFTED_NOTE = (
    "The motifs of left and right ends differ, as when the ends were trimmed or the reference is shifted. "
    "Check both before using motifs or MDS."
)
OFF_TARGET_NOTE = (
    "The reads are of a capture panel, so short/long ratios, regional motif diversity and the depths of arms and sex "
    "chromosomes are from off-target fragments only."
)
NO_OFF_TARGET_NOTE = (
    "The reads are of a capture panel with too few off-target fragments, so short/long ratios, regional motif "
    "diversity and the depths of arms and sex chromosomes were not assessed."
)
MANY_SINGLE_READS = 0.05
SINGLE_READS_NOTE = (
    "Many single reads among the pairs were left out. If they are pairs that were merged before alignment, the "
    "lengths lack the shortest fragments: align the reads unmerged."
)
NO_MAPQ_NOTE = "The fragment file has no mapping qualities, so none was filtered on."


@dataclass
class Results:
    """What is known of a sample so far. Tables go straight into `folder`."""

    folder: Path
    measures: Measures = field(default_factory=dict)
    not_assessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, measures: Measures, why_missing: str) -> None:
        self.measures |= measures
        self.not_assessed |= {name: why_missing for name, value in measures.items() if value is None}

    def write(self, name: str, table: pl.DataFrame) -> None:
        write_tsv(self.folder / f"{name}.tsv", table)


def check_settings(settings: FragmentSettings, header: Mapping[str, int], reference: Reference | None) -> None:
    check_region_files(settings.files(("intervals", "blacklist", "targets")), header, reference)


def measure_sample(
    store: FragmentStore, folder: Path, *, reference: Reference | None, settings: FragmentSettings
) -> SampleSummary:
    """Write the sample's tables into `folder`, and return its summary."""
    index, results = store.index, Results(folder)
    reads = open_reads(store, reference, settings, pulled_down=settings.is_pull_down)
    check_reference(reads)
    reads = replace(with_true_starts(reads), motif_lengths=length_range(settings.motif_lengths, MAX_FRAGMENT_LENGTH))
    if isinstance(reads.store, OneBasedStore):
        results.notes.append(ONE_BASED_NOTE)
    if not reads.covered:
        raise _none_pass(reads, tally.record_fates(index, set(), 0))
    shapes = motifs.END_MOTIF, motifs.breakpoint_shape(settings.breakpoint_size or DEFAULT_BREAKPOINT_SIZE)
    window_size = settings.window_size or DEFAULT_WINDOW_SIZE
    counts = tally.count_fragments(reads, shapes, window_size)
    fragments = _add_lengths(reads, results, counts.lengths)
    why_no_gc = "the reference is unknown under every fragment" if reference else _NO_REFERENCE
    results.add({"gc_fraction": tally.gc_fraction(reads, counts)}, why_no_gc)
    _add_motifs(reads, results, shapes, counts.motifs)
    if uneven := why_uneven(reads, settings.enrichment):
        results.add(dict.fromkeys(("on_target_fraction", "x_ratio", "y_ratio")), uneven)
        results.notes.append(
            f"Short/long ratios and the depths of arms and sex chromosomes were not assessed: {uneven}."
        )
    elif (windows := _add_delfi(reads, results, counts.bins, window_size)) is not None and reads.has_motifs:
        places = windows.select("chrom", "start", "end", "arm")
        results.write("regional_mds", places.join(counts.windows, on=["chrom", "start"], maintain_order="left"))
    if settings.intervals:
        add_intervals(reads, results, settings.intervals, fragments)
    np.save(folder / "fingerprint.npy", counts.molecules)
    return SampleSummary.model_validate(
        {measure.name: results.measures[measure.name] for measure in FRAGMENTOMICS.measures}
        | {
            "genome_build": build_from_lengths(index.lengths) if index.lengths else build_from_extents(index.extents),
            "layout": index.layout,
            "min_mapq": reads.min_mapq,
            "motif_min_mapq": reads.motif_mapq,
            "duplicates": index.duplicates,
            "inputs": [InputFile(name=s.name, size=s.size, checksum=s.checksum) for s in index.sources],
            "not_assessed": results.not_assessed,
            "qc_flags": FRAGMENTOMICS.qc_flags(results.measures),
            "notes": _input_notes(index) + results.notes,
        }
    )


def _none_pass(reads: Reads, fates: dict[str, int]) -> InputError:
    return InputError(f"{reads.name} has no passing fragment: {tally.why_none_pass(fates)}.")


def _add_lengths(reads: Reads, results: Results, histogram: NDArray[np.int64]) -> int:
    """Returns the number of passing fragments, and refuses a sample without one."""
    index, total = reads.store.index, int(histogram.sum())
    fates = tally.record_fates(index, set(reads.covered), total)
    if not total:
        raise _none_pass(reads, fates)
    results.write("read_filters", pl.DataFrame({"fate": list(fates), "records": list(fates.values())}))
    records, knows_duplicates = sum(fates.values()), bool(index.lengths) and index.duplicates != "kept_deep"
    duplicates = fates["duplicate"] / records if knows_duplicates else None
    results.add(
        {"usable_fraction": fates["used"] / records, "duplicate_fraction": duplicates}, "duplicates are not known"
    )
    measures = length_measures(histogram)
    if index.has_lengths:
        results.add(measures, "too few fragments of 80 to 150 bp")
        results.write("length_histogram", pl.DataFrame({"length": range(1, len(histogram)), "count": histogram[1:]}))
    else:
        results.add(dict.fromkeys(measures) | {"fragments": total}, _NO_LENGTHS)
    return total


def _add_motifs(reads: Reads, results: Results, shapes: Sequence[motifs.MotifShape], counts: list[NDArray]) -> None:
    names = ("end_motifs", "mds"), ("breakpoint_motifs", "breakpoint_mds")
    least_ends = 1, MIN_ENDS_A_BREAKPOINT_MOTIF * shapes[1].variety
    why = (
        "too few fragment ends" if reads.has_motifs else _NO_REFERENCE if reads.store.index.has_lengths else _NO_LENGTHS
    )
    for shape, (table, measure), least, sides in zip(shapes, names, least_ends, counts, strict=True):
        results.add({measure: float(motifs.motif_diversity(sides.sum(axis=0))) if sides.sum() >= least else None}, why)
        if sides.any():
            results.write(table, motifs.motif_table(shape, sides))
    if motifs.ends_disagree(counts[0]):
        results.notes.append(SHIFTED_NOTE)


def _add_delfi(reads: Reads, results: Results, counts: pl.DataFrame, window_size: int) -> pl.DataFrame | None:
    """With the other genome-wide counts: arms and sex chromosomes. Returns the windows, if there are any."""
    capture = reads.capture
    results.add(
        {"on_target_fraction": capture.on_target_share if capture else None}, "the reads are not of a capture panel"
    )
    if capture and not bins.spans_the_genome(counts):
        results.add({"x_ratio": None, "y_ratio": None}, "a capture panel with too few off-target fragments")
        results.notes.append(NO_OFF_TARGET_NOTE)
        return None
    if capture:
        results.notes.append(OFF_TARGET_NOTE)
    results.add(bins.sex_chromosome_depths(reads, counts), "no fragments on that chromosome")
    corrected = bins.correct_bins(counts.filter(bins.IS_AUTOSOMAL))
    arms = bins.arm_ratios(corrected)
    if not reads.store.index.has_lengths:
        results.write("arms", arms.with_columns(pl.when(False).then(pl.col("^(short|long|ratio).*$"))))
        return None
    windows = bins.window_ratios(corrected, window_size)
    results.write("short_long_100kb", bins.bin_ratios(corrected))
    results.write("short_long_5mb", windows)
    results.write("arms", arms)
    return windows if len(windows) else None


def add_intervals(reads: Reads, results: Results, path: Path, fragments: int) -> None:
    tables, pooled = [], np.zeros(motifs.END_MOTIF.variety, np.int64)
    for batch in tally.measure_intervals(reads, read_intervals(path, reads)):
        tables.append(batch.table)
        if batch.motifs is not None:
            tally.write_interval_motifs(batch, results.folder / "interval_end_motifs.tsv")
            pooled += batch.motifs.sum(axis=0)
    table = pl.concat(tables)
    results.write("intervals", table.insert_column(5, (table["fragments"] * 1e6 / fragments).alias("per_million")))
    if pooled.sum() >= tally.MIN_ENDS:
        results.write(
            "pooled_end_motifs", pl.DataFrame({"motif": motifs.END_MOTIF.names, "frequency": pooled / pooled.sum()})
        )
    if len(missed := table.filter(pl.col("fragments").is_null())["chrom"]):
        contigs = listing(missed.unique(maintain_order=True), 4)
        results.notes.append(
            f"Not assessed: {counted(len(missed), 'interval')} of {path.name} on {contigs}, "
            "where the contig has no fragment or is not a nuclear chromosome."
        )


def _input_notes(index: StoreIndex) -> list[str]:
    no_mapq = None if all(source.has_mapq for source in index.sources) else NO_MAPQ_NOTE
    singles = any(source.removed.get("unpaired", 0) > MANY_SINGLE_READS * source.records for source in index.sources)
    notes = LAYOUT_NOTES.get(index.layout), DUPLICATE_NOTES.get(index.duplicates), no_mapq
    return [note for note in (*notes, SINGLE_READS_NOTE if singles else None) if note]
