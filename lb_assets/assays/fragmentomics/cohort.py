"""Gather the samples' tables into cohort matrices. A sample without a table is left out of its matrices."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.gathering import own_cohort, sample_notes, stacked
from lb_assets.assay.records import AssayInput, AssayOutput, SampleSummary, read_summary
from lb_assets.assays.fragmentomics.contract import DEFAULT_BREAKPOINT_SIZE, DEFAULT_WINDOW_SIZE, FragmentSettings
from lb_assets.assays.fragmentomics.fingerprint import shared_molecules
from lb_assets.cohort.data import Cohort, Matrix, MatrixInfo
from lb_assets.cohort.stats.linear import moments
from lb_assets.formats.genome import natural_order
from lb_assets.wording import region_title

PROFILE_LENGTHS = range(61, 401, 10)
MIN_PROFILE_WINDOWS = 5
MIN_FRAGMENTS = 30  # for the lengths of a bin or an interval

Folders = dict[str, Path]
_REGION = pl.format("{}:{}-{}", "chrom", "start", "end")

MIN_CONTROLS = 5


def collect(given: AssayInput[FragmentSettings]) -> AssayOutput:
    folders, settings = given.sample_folders, given.settings
    summaries = {sample: read_summary(folder) for sample, folder in folders.items()}
    notes = _notes(summaries, settings)
    with_breakpoints = {s: folder for s, folder in folders.items() if "breakpoint_mds" not in summaries[s].not_assessed}
    found = [
        *_length_matrices(folders),
        *_motif_matrices(folders, with_breakpoints),
        *_regional_matrices(folders, corrected=settings.reference is not None),
        *_interval_matrices(folders, compares_coverage=not given.protocols),
    ]
    shared = {"shared_molecules": shared_molecules({s: np.load(f / "fingerprint.npy") for s, f in folders.items()})}
    for depths in [matrix for matrix in found if matrix.info.name == "arm_depth"]:
        cohort = own_cohort(given, list(folders), found, shared)
        if scores := arm_z_scores(depths, _arm_fragments(folders).values, cohort):
            found.append(scores)
        else:
            notes.append(f"Arm z-scores were not assessed: each sample needs {MIN_CONTROLS} other people as controls.")
    filters = stacked({sample: read_table(folder, "read_filters") for sample, folder in folders.items()})
    return AssayOutput(
        measures={sample: summary.measures for sample, summary in summaries.items()},
        matrices=found,
        tables={"read_filters": filters.cast({"records": pl.Int64})} | shared,
        inputs=[file for summary in summaries.values() for file in summary.inputs],
        notes=notes,
        methods=_methods(next(iter(summaries.values())), settings),
    )


def _notes(summaries: dict[str, SampleSummary], settings: FragmentSettings) -> list[str]:
    notes = sample_notes(summaries)
    kinds = {
        (
            "paired" if summary.layout == "fragment_file" else summary.layout,
            "on_target_fraction" in summary.not_assessed,
        )
        for summary in summaries.values()
    }
    if len(kinds) > 1:
        notes.append("The samples were not all sequenced alike. That alone shifts coverage, lengths and motifs.")
    if settings.reference is None:
        notes.append(
            "Motifs, MDS and GC content were not assessed, and short/long ratios are not GC-corrected, "
            "because there is no reference. Pass --reference with the FASTA or 2bit that the reads were aligned to."
        )
    return notes


def _methods(summary: SampleSummary, settings: FragmentSettings) -> str:
    text = (
        "From alignments, a fragment is an inward read pair, whatever its proper-pair flag, or a read of an unpaired "
        "file, that is not secondary, supplementary, duplicate or QC-failed. From a fragment file it is a row. "
        f"Fragments on nuclear chromosomes of at most 1,000 bp were kept, at MAPQ {summary.min_mapq} or more (both "
        "mates) where MAPQ is known. Short (100 to 150 bp) and long (151 to 220 bp) fragments were counted by "
        "midpoint in 100 kb bins of the autosomal arms"
    )
    if settings.blacklist:
        text += f", without those that touch {settings.blacklist.name}"
    if settings.reference:
        text += ", each divided by its LOESS fit on reference GC (degree 2, span 0.75),"
    text += (
        f" and summed in {(settings.window_size or DEFAULT_WINDOW_SIZE) / 1e6:g} Mb windows. The regional profile is "
        "the log2 ratio less the sample's median. An arm's z-score sets its log2 relative depth against that of "
        "the controls from other people, with a spread of at least its counting noise."
    )
    if settings.reference:
        of_length = f" of {settings.motif_lengths} bp" if settings.motif_lengths else ""
        text += (
            f" End motifs are the four bases of {settings.reference.name} at both 5' ends of the fragments{of_length} "
            f"at MAPQ {summary.motif_min_mapq} or more, and breakpoint motifs the "
            f"{settings.breakpoint_size or DEFAULT_BREAKPOINT_SIZE} bases around those ends. The motif diversity of "
            "a region has the Miller-Madow correction."
        )
    if settings.intervals:
        text += f" A fragment counts in each interval of {settings.intervals.name} that holds its midpoint."
    return text


def _length_matrices(folders: Folders) -> Iterator[Matrix]:
    info = MatrixInfo(name="length_histogram", title="Fragment lengths", noun="lengths", compared=False)
    for histogram in _gather(folders, "length_histogram", pl.col("length"), [(info, pl.col("count"))]):
        counts = histogram.values
        classes = np.array([counts[low - 1 : low + 9].sum(axis=0) for low in PROFILE_LENGTHS]) / counts.sum(axis=0)
        names = [f"{low}-{low + 9} bp" for low in PROFILE_LENGTHS]
        yield histogram
        yield Matrix(
            _compared("length_profile", "Length profile", "length classes", quantity="Share of fragments"),
            names,
            histogram.samples,
            classes,
        )


def _motif_matrices(folders: Folders, with_breakpoints: Folders) -> Iterator[Matrix]:
    ends = _compared("end_motifs", "End motifs", "end motifs", quantity="Share of fragment ends")
    breakpoints = MatrixInfo(name="breakpoint_motifs", title="Breakpoint motifs", noun="motifs", compared=False)
    pooled = MatrixInfo(name="interval_end_motifs", title="End motifs in the intervals", noun="motifs", compared=False)
    yield from _gather(folders, "end_motifs", pl.col("motif"), [(ends, pl.col("frequency"))])
    yield from _gather(with_breakpoints, "breakpoint_motifs", pl.col("motif"), [(breakpoints, pl.col("frequency"))])
    yield from _gather(folders, "pooled_end_motifs", pl.col("motif"), [(pooled, pl.col("frequency"))])


def _regional_matrices(folders: Folders, *, corrected: bool) -> Iterator[Matrix]:
    ratio = pl.col("ratio_corrected" if corrected else "ratio")
    title = "Short/long ratio" + (", GC-corrected" if corrected else ", not GC-corrected")
    info = MatrixInfo(name="short_long_ratio", title=title, noun="windows", compared=False, regional=True)
    for ratios in _gather(folders, "short_long_5mb", _REGION, [(info, ratio)]):
        yield ratios
        logs = replace(ratios, values=np.log2(np.where(ratios.values > 0, ratios.values, np.nan)))
        yield from _centred(
            logs,
            _compared(
                "regional_profile", "Regional profile", "windows", regional=True, quantity="log2 short/long, centred"
            ),
        )
    info = MatrixInfo(name="short_long_100kb", title=f"{title}, at 100 kb", noun="bins", compared=False)
    deep_enough = (pl.col("usable") == "true") & (pl.col("short").cast(int) + pl.col("long").cast(int) >= MIN_FRAGMENTS)
    yield from _gather(folders, "short_long_100kb", _REGION, [(info, pl.when(deep_enough).then(ratio))])
    info = _compared(
        "regional_mds", "Regional motif diversity", "windows", modelled=False, quantity="Motif diversity, centred"
    )
    for diversity in _gather(folders, "regional_mds", _REGION, [(info, pl.col("mds_corrected"))]):
        yield from _centred(diversity, info)
    of_arms = [
        (MatrixInfo(name="arm_depth", title="Depth of each arm", noun="arms", compared=False), pl.col("depth")),
        (MatrixInfo(name="arm_short_long_ratio", title=f"{title}, by arm", noun="arms", compared=False), ratio),
    ]
    yield from _gather(folders, "arms", pl.col("arm"), of_arms)


def _arm_fragments(folders: Folders) -> Matrix:
    """The counts behind `arm_depth`, in its shape."""
    counts = pl.when(pl.col("depth").is_not_null()).then("fragments")
    return next(_gather(folders, "arms", pl.col("arm"), [(MatrixInfo(name="fragments", title=""), counts)]))


def _interval_matrices(folders: Folders, *, compares_coverage: bool) -> Iterator[Matrix]:
    """The enrichment assay compares the coverage of enriched libraries."""
    deep_enough = pl.when(pl.col("fragments").cast(int) >= MIN_FRAGMENTS)
    median = MatrixInfo(name="interval_median_length", title="Median length by interval", compared=False)
    wanted = [
        (
            _compared("interval_coverage", "Coverage by interval", "intervals", compared=compares_coverage),
            pl.col("per_million"),
        ),
        (
            _compared("interval_short_fraction", "Short fraction by interval", "intervals"),
            deep_enough.then("short_fraction"),
        ),
        (median, deep_enough.then("median_length")),
        (_compared("interval_mds", "Motif diversity by interval", "intervals"), pl.col("mds_corrected")),
    ]
    yield from _gather(folders, "intervals", pl.concat_str(_REGION, "name", separator=" ", ignore_nulls=True), wanted)


def read_table(folder: Path, name: str) -> pl.DataFrame:
    """Every cell as text."""
    return pl.read_csv(folder / f"{name}.tsv", separator="\t", infer_schema=False, glob=False)


def _compared(name: str, title: str, noun: str, **others: Any) -> MatrixInfo:
    return MatrixInfo(name=name, title=title, noun=noun, depth_measure="fragments", **others)


def _gather(
    folders: Folders, table: str, feature: pl.Expr, wanted: list[tuple[MatrixInfo, pl.Expr]]
) -> Iterator[Matrix]:
    """A matrix of each wanted column, without the features and the samples that have no value in it."""
    place_of: dict[str, int] = {}
    columns, last, values = {}, None, {info.name: column.cast(pl.Float64) for info, column in wanted}
    for sample in (sample for sample, folder in folders.items() if (folder / f"{table}.tsv").exists()):
        text = pl.scan_csv(folders[sample] / f"{table}.tsv", separator="\t", infer_schema=False, glob=False)
        own, *found = text.select(feature=feature, **values).collect().get_columns()
        if last is None or not own.equals(last):  # most samples have the same features
            listed = [place_of.setdefault(name, len(place_of)) for name in own.to_list()]
            last, (places, firsts) = own, np.unique(np.array(listed, int), return_index=True)
        columns[sample] = places, np.column_stack([column.to_numpy() for column in found])[firsts]
    names = list(place_of)
    order = np.array(sorted(range(len(names)), key=lambda row: natural_order(names[row])), int)
    for index, (info, _) in enumerate(wanted):
        cells = np.full((len(names), len(columns)), np.nan)
        for column, (places, numbers) in enumerate(columns.values()):
            cells[places, column] = numbers[:, index]
        rows, present = order[np.isfinite(cells).any(axis=1)[order]], np.isfinite(cells).any(axis=0)
        if len(rows):
            samples = [sample for sample, kept in zip(columns, present, strict=True) if kept]
            yield Matrix(info, [names[row] for row in rows], samples, cells[np.ix_(rows, present)])


def _centred(windows: Matrix, info: MatrixInfo) -> Iterator[Matrix]:
    """Each value less its sample's median, for the samples that have enough windows."""
    assessed = np.isfinite(windows.values).sum(axis=0) >= MIN_PROFILE_WINDOWS
    if assessed.any():
        titled = info.model_copy(update={"feature_titles": {name: region_title(name) for name in windows.features}})
        samples = [sample for sample, kept in zip(windows.samples, assessed, strict=True) if kept]
        values = windows.values[:, assessed]
        yield Matrix(titled, windows.features, samples, values - np.nanmedian(values, axis=0))


def arm_z_scores(depths: Matrix, fragments: NDArray[np.float64], cohort: Cohort) -> Matrix | None:
    """A sample is set against the controls of other people, each person once. None without enough of them.

    Their spread is taken as at least the counting noise of the sample's `fragments`: a few can agree by chance.
    """
    people = np.array(cohort.patients(depths.samples))
    is_control = np.array([cell in cohort.design.control for cell in cohort.cells(cohort.design.label, depths.samples)])
    controls = np.unique(people[is_control])
    if len(controls) < MIN_CONTROLS:
        return None
    logs = np.log2(depths.values)
    normals = np.column_stack([moments(logs[:, is_control & (people == person)]).mean for person in controls])
    scores = np.full(logs.shape, np.nan)
    for column, person in enumerate(people):
        others = normals[:, controls != person]
        usual = moments(others)
        variance = np.maximum(usual.variance, 1 / (fragments[:, column] * np.log(2) ** 2))
        z = (logs[:, column] - usual.mean) / np.sqrt(variance)
        scores[:, column] = np.where(usual.count >= MIN_CONTROLS, z, np.nan)
    info = MatrixInfo(name="arm_z_scores", title="Arm z-scores", noun="arms", compared=False, modelled=False)
    return Matrix(info, depths.features, depths.samples, scores) if np.isfinite(scores).any() else None
