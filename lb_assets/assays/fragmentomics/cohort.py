"""Gather the samples' tables into cohort matrices."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assays.fragmentomics.fingerprint_overlap import shared_molecules
from lb_assets.assays.fragmentomics.motifs import MOTIFS
from lb_assets.assays.records import SUMMARY_FILE, AssayInput, AssayOutput, SampleSummary
from lb_assets.cohort.matrix import Matrix, MatrixInfo
from lb_assets.formats.genome import natural_order
from lb_assets.wording import listing, region_title

PROFILE_LENGTHS = range(61, 401, 10)
MIN_PROFILE_WINDOWS = 5


def collect(given: AssayInput) -> AssayOutput:
    folders = given.sample_folders
    summaries = {
        sample: SampleSummary.model_validate_json((folder / SUMMARY_FILE).read_bytes())
        for sample, folder in folders.items()
    }
    noted = defaultdict(list)
    for sample, summary in summaries.items():
        for note in summary.notes:
            noted[note].append(sample)
    notes = [f"{listing(samples)}: {note}" for note, samples in noted.items()]
    if given.settings.reference is None:
        notes.append(
            "End motifs, MDS and GC content were not assessed, and short/long ratios are not GC-corrected, "
            "because there is no reference. Pass --reference with the FASTA or 2bit that the reads were aligned to."
        )
    filters = [
        _read(folder, "read_filters").select(pl.lit(sample).alias("sample_id"), pl.all())
        for sample, folder in folders.items()
    ]
    measured = {sample: folder for sample, folder in folders.items() if (folder / "length_histogram.tsv").exists()}
    return AssayOutput(
        measures={sample: summary.measures for sample, summary in summaries.items()},
        matrices=[
            *(_length_matrices(measured) if measured else ()),
            *_motif_matrices(folders),
            *_regional_matrices(measured, corrected=given.settings.reference is not None),
        ],
        tables={
            "read_filters": pl.concat(filters),
            "shared_molecules": shared_molecules({s: np.load(f / "fingerprint.npy") for s, f in folders.items()}),
        },
        inputs=[file for summary in summaries.values() for file in summary.inputs],
        notes=notes,
        methods=_methods(next(iter(summaries.values())), given.settings.reference),
    )


def _read(folder: Path, table: str) -> pl.DataFrame:
    types = {"chrom": pl.String, "ratio": pl.Float64, "ratio_corrected": pl.Float64}
    overrides = types if table.startswith("short_long") else None
    return pl.read_csv(
        folder / f"{table}.tsv", separator="\t", schema_overrides=overrides, infer_schema_length=None, glob=False
    )


def _length_matrices(folders: dict[str, Path]) -> list[Matrix]:
    counts = np.column_stack([_read(folder, "length_histogram")["count"] for folder in folders.values()]).astype(float)
    classes = np.array([counts[low - 1 : low + 9].sum(axis=0) for low in PROFILE_LENGTHS]) / counts.sum(axis=0)
    histogram = MatrixInfo(name="length_histogram", title="Fragment lengths", noun="lengths", compared=False)
    profile = MatrixInfo(
        name="length_profile", title="Length profile", noun="length classes", depth_measure="fragments"
    )
    return [
        Matrix(histogram, [str(length + 1) for length in range(len(counts))], list(folders), counts),
        Matrix(profile, [f"{low}-{low + 9} bp" for low in PROFILE_LENGTHS], list(folders), classes),
    ]


def _motif_matrices(folders: dict[str, Path]) -> list[Matrix]:
    assessed = {sample: folder for sample, folder in folders.items() if (folder / "end_motifs.tsv").exists()}
    if not assessed:
        return []
    frequencies = np.column_stack([_read(folder, "end_motifs")["frequency"] for folder in assessed.values()])
    info = MatrixInfo(name="end_motifs", title="End motifs", noun="end motifs", depth_measure="fragments")
    return [Matrix(info, MOTIFS, list(assessed), frequencies)]


def _regional_matrices(folders: dict[str, Path], *, corrected: bool) -> list[Matrix]:
    column = "ratio_corrected" if corrected else "ratio"
    by_sample = []
    for folder in folders.values():
        rows = _read(folder, "short_long_5mb").select("chrom", "start", "end", column).drop_nulls().rows()
        by_sample.append({f"{chrom}:{start}-{end}": ratio for chrom, start, end, ratio in rows})
    windows = sorted(set().union(*by_sample), key=natural_order)
    if not windows:
        return []
    ratios = np.array([[sample.get(window, np.nan) for sample in by_sample] for window in windows])
    title = "Short/long ratio" + (", GC-corrected" if corrected else ", not GC-corrected")
    raw = MatrixInfo(name="short_long_ratio", title=title, noun="windows", compared=False, regional=True)
    matrices = [Matrix(raw, windows, list(folders), ratios)]
    assessed = (ratios > 0).sum(axis=0) >= MIN_PROFILE_WINDOWS
    if assessed.any():
        logs = np.log2(np.where(ratios > 0, ratios, np.nan))[:, assessed]
        info = MatrixInfo(
            name="regional_profile",
            title="Regional profile",
            noun="windows",
            feature_titles={window: region_title(window) for window in windows},
            regional=True,
            depth_measure="fragments",
        )
        samples = [sample for sample, kept in zip(folders, assessed, strict=True) if kept]
        matrices.append(Matrix(info, windows, samples, logs - np.nanmedian(logs, axis=0)))
    return matrices


def _methods(summary: SampleSummary, reference: Path | None) -> str:
    text = (
        "From alignments, a fragment is an inward read pair, whatever its proper-pair flag, that is not secondary, "
        "supplementary, duplicate or QC-failed. From a fragment file it is a row. Fragments on nuclear chromosomes "
        f"of at most 1,000 bp were kept, at MAPQ {summary.min_mapq} or more (both mates) where MAPQ is known. Short "
        "(100 to 150 bp) and long (151 to 220 bp) fragments were counted by midpoint in 100 kb autosomal bins"
    )
    if reference:
        text += ", each divided by its LOESS fit on reference GC (degree 2, span 0.75),"
    text += " and summed in 5 Mb windows. The regional profile is the log2 ratio less the sample's median."
    if reference:
        text += (
            f" End motifs are the four bases of {reference.name} at both 5' ends of the fragments at MAPQ "
            f"{summary.motif_min_mapq} or more."
        )
    return text
