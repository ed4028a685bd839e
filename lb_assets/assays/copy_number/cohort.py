"""Copy number of a cohort: measures, tables and matrices."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lb_assets.assay.contract import Measures
from lb_assets.assay.gathering import stacked
from lb_assets.assay.records import AssayInput, AssayOutput, read_summary
from lb_assets.assays.copy_number.analysis import NEEDS_GC, NO_NORMALS, Analysis, Intake, Study, analyse, take_in
from lb_assets.assays.copy_number.calls import DETECTED_Z, LONE, Result
from lb_assets.assays.copy_number.contract import COPY_NUMBER, LEAST_SAFE_BIN_SIZE, MIN_MAPQ, CopyNumberSettings
from lb_assets.assays.copy_number.correction import Profile, correct
from lb_assets.assays.copy_number.coverage import infer_sex
from lb_assets.assays.copy_number.detection import DETECTED_P
from lb_assets.assays.copy_number.grid import Floats, Grid, group_means
from lb_assets.assays.copy_number.segments import copies_under
from lb_assets.cohort.data import Matrix, MatrixInfo
from lb_assets.errors import InputError
from lb_assets.formats.tables.table import write_tsv
from lb_assets.wording import listing

SPREAD_FEATURE = "spread of the arms"


def result_tables(results: Mapping[str, Result]) -> dict[str, pl.DataFrame]:
    """Solutions are listed where there is something to explain. Alternatives are each one's copies by segment."""
    solved = {sample: result for sample, result in results.items() if result.solutions}
    tables = {
        "copy_number_segments": stacked({sample: result.segments.drop("ratio") for sample, result in results.items()}),
        "copy_number_arms": stacked({sample: result.arms for sample, result in results.items()}),
        "copy_number_solutions": stacked({sample: _solutions(result) for sample, result in solved.items()}),
        "copy_number_alternatives": stacked({sample: _alternatives(result) for sample, result in solved.items()}),
    }
    return {name: table for name, table in tables.items() if len(table)}


def bin_matrix(name: str, title: str, grid: Grid, columns: Mapping[str, Floats]) -> list[Matrix]:
    """Log2 of ratios by bin, for the bins that any sample has."""
    if not columns:
        return []
    values = np.log2(np.maximum(np.column_stack(list(columns.values())), 2**-10))
    kept = np.isfinite(values).any(axis=1)
    features = (
        grid.table[np.flatnonzero(kept)].select(pl.format("{}:{}-{}", "chrom", "start", "end")).to_series().to_list()
    )
    info = MatrixInfo(name=name, title=title, noun="bins", compared=False, scale="log")
    return [Matrix(info, features, list(columns), values[kept])]


def matrix_bins(matrix: Matrix, sample: str, segments: pl.DataFrame) -> pl.DataFrame:
    """One sample's column of a `bin_matrix`, with the columns of the segment that each bin is in."""
    place = pl.col("feature").str.extract_groups(r"(?<chrom>.+):(?<start>\d+)-(?<end>\d+)").struct.unnest()
    columns = {"feature": matrix.features, "log2": matrix.values[:, matrix.samples.index(sample)]}
    bins = pl.DataFrame(columns).drop_nans().select(place, "log2").cast({"start": pl.Int64, "end": pl.Int64})
    return bins.join_asof(segments, on="start", by="chrom", check_sortedness=False).drop_nulls("segment")


def arm_matrix(grid: Grid, profiles: Mapping[str, Profile]) -> list[Matrix]:
    """From profiles that no label went into, so that a classifier may use it."""
    if not profiles:
        return []
    values = np.full((len(grid.arms), len(profiles)), np.nan)
    for column, profile in zip(values.T, profiles.values(), strict=True):
        kept = grid.autosomal[profile.rows] & (profile.segments >= 0)
        means, mass = group_means(grid.arm_of[profile.rows][kept], profile.ratios[kept], profile.weights[kept])
        column[np.flatnonzero(mass)] = np.log2(np.maximum(means[mass > 0], 2**-10))
    values -= np.nanmedian(values, axis=0)
    kept = np.isfinite(values).any(axis=1)
    names = [arm.name for arm, used in zip(grid.arms, kept, strict=True) if used]
    info = MatrixInfo(
        name="arm_copy_ratios",
        title="Copy ratio of arms",
        noun="arm features",
        quantity="log2 copy ratio",
        feature_quantities={SPREAD_FEATURE: "log2 SD of arms' log ratios"},
        audited=False,
        feature_titles={name: f"the depth of {name if name[-1] in 'pq' else f'chromosome {name}'}" for name in names}
        | {SPREAD_FEATURE: "the unevenness of depth"},
    )
    spread = np.log2(np.maximum(np.nanstd(values, axis=0), 1e-6))
    return [Matrix(info, [*names, SPREAD_FEATURE], list(profiles), np.vstack([values[kept], spread]))]


def write_seg(path: Path, segments: pl.DataFrame) -> None:
    """As IGV and GISTIC read it: 1-based."""
    table = segments.select("sample_id", "chrom", pl.col("start") + 1, "end", "bins", pl.col("log2").round(5))
    table.columns = ["ID", "chrom", "loc.start", "loc.end", "num.mark", "seg.mean"]
    write_tsv(path, table)


def _solutions(result: Result) -> pl.DataFrame:
    rows = [
        {
            "solution": number + 1,
            "reported": number == result.chosen,
            "tumour_fraction": solution.fraction,
            "low": solution.low,
            "high": solution.high,
            "ploidy": result.ploidy(solution),
            "usual_copies": solution.copies,
            "probability": solution.probability,
        }
        for number, solution in enumerate(result.fit.solutions)
    ]
    return pl.DataFrame(rows)


def _alternatives(result: Result) -> pl.DataFrame:
    broad = result.segments.drop_nulls("copies")
    return pl.concat(
        broad.select(
            pl.lit(number).alias("solution"),
            *("segment", "chrom", "start", "end"),
            copies=copies_under(solution, result.baseline).clip(0).round(2),
        )
        for number, solution in enumerate(result.fit.solutions, 1)
    )


def ranked_calls(samples: pl.DataFrame) -> pl.DataFrame:
    """The assessed samples, the highest fraction first. One without a fraction comes before those not detected."""
    keys = pl.col("tumour_fraction").fill_null(0), pl.col("tumour_call") != "not_detected", "tumour_evidence"
    return samples.drop_nulls("tumour_call").sort(keys, descending=True, maintain_order=True)


def describe_call(measures: Mapping[str, Any]) -> str:
    """Such as "tumour fraction 26.0% (24.1% to 29.0%), ploidy 1.91"."""
    fraction, low, high = (measures[f"tumour_fraction{end}"] for end in ("", "_low", "_high"))
    if measures["tumour_call"] == "not_detected":
        return f"no tumour detected; up to {high:.1%} could be hidden"
    if high is None:
        return "uncertain, since only one chromosome is altered"
    if fraction is None:
        return f"uncertain: a few segments stand out, and up to {high:.1%} is possible"
    if measures["tumour_call"] == "uncertain":
        return f"uncertain: perhaps {fraction:.1%}, and between none and {high:.1%}"
    ploidy = "" if measures["ploidy"] is None else f", ploidy {measures['ploidy']:.2f}"
    return f"tumour fraction {fraction:.1%} ({low:.1%} to {high:.1%}){ploidy}"


SEG_FILE = "copy_number.seg"
_ONLY_SEGMENTS = "segments alone do not show how noisy the bins are"


def collect(given: AssayInput[CopyNumberSettings]) -> AssayOutput:
    intake = take_in(given)
    study = intake.study
    analysis = analyse(study) if study else Analysis()
    results = analysis.results
    reasons = dict.fromkeys((s for s in intake.imported if s not in results and s not in intake.failed), _ONLY_SEGMENTS)
    reasons |= intake.not_assessed | analysis.not_assessed
    if NEEDS_GC in reasons.values() and not results and not given.sample_folders:
        raise InputError(f"Read counts cannot be corrected: {NEEDS_GC}.")
    samples = [sample for sample in given.sample_folders | given.sample_files if sample not in intake.failed]
    if not samples:
        raise InputError(" ".join(list(dict.fromkeys(intake.failed.values()))[:3]))
    measures = {sample: COPY_NUMBER.unassessed() for sample in samples}
    if study:
        for sample, result in results.items():
            measures[sample] |= result.measures() | _context(study, sample, result)
    tables = result_tables(results) | {"copy_number_samples": _accounts(samples, study, results, reasons)}
    if len(analysis.profile_checks):
        tables["copy_number_profile_checks"] = analysis.profile_checks
    if intake.imported:
        tables["imported_segments"] = stacked(intake.imported)
    segments = stacked(intake.imported | {sample: result.segments for sample, result in results.items()})
    return AssayOutput(
        measures=measures,
        matrices=_matrices(study, results) if study else [],
        inputs=[],
        tables=tables,
        notes=_notes(given, intake, analysis, reasons, samples),
        methods=_methods(study) if study and results else "",
        failures=list(dict.fromkeys(intake.failed.values())),
        failed_samples=intake.failed | _unmeasured(given, intake, reasons),
        exports={SEG_FILE: partial(write_seg, segments=segments)} if len(segments) else {},
        genome_build=study.grid.build if study else None,
    )


def _unmeasured(given: AssayInput[CopyNumberSettings], intake: Intake, reasons: dict[str, str]) -> dict[str, str]:
    """The samples that were given for their copy number alone, and gave nothing."""
    return {
        sample: f"Copy number was not assessed: {reason}."
        for sample, reason in reasons.items()
        if sample not in given.sample_folders and sample not in intake.imported
    }


def _context(study: Study, sample: str, result: Result) -> Measures:
    on_x = study.grid.chroms[result.profile.rows] == "chrX"
    x_ratio = float(np.median(result.profile.ratios[on_x])) if on_x.any() else None
    return {"inferred_sex": infer_sex(x_ratio, study.depths[sample].y_ratio), "bin_size": study.grid.size}


def _accounts(
    samples: list[str], study: Study | None, results: dict[str, Result], reasons: dict[str, str]
) -> pl.DataFrame:
    """How each sample was judged, or why it was not."""
    rows = [
        {"sample_id": sample, "not_assessed": reasons.get(sample)}
        | (
            {
                "counted": study.depths[sample].counting,
                "usable_bins": len(result.profile.rows),
                "normals": result.normals,
                "normals_cancel_out": result.normals_cancel_out,
                "arm_sd_limit": result.waves,
                "is_control": sample in study.controls,
                "short_fragment_p": result.length_detection and result.length_detection.p,
                "known_profile": result.match and result.match.source,
                "known_profile_z": result.match and result.match.z,
            }
            if study and (result := results.get(sample))
            else {}
        )
        for sample in samples
    ]
    return pl.DataFrame(rows, infer_schema_length=None).cast({"not_assessed": pl.String})


def _matrices(study: Study, results: dict[str, Result]) -> list[Matrix]:
    grid, depths = study.grid, {sample: study.depths[sample] for sample in results}
    ratios = {sample: np.full(len(grid), np.nan) for sample in results}
    for sample, result in results.items():
        ratios[sample][result.bins["row"]] = result.bins["ratio"]
    shares = {sample: correct(grid, own.short_share).on(grid) for sample, own in depths.items() if own.short_share}
    return [
        *bin_matrix("copy_ratios", "Copy ratio", grid, ratios),
        *bin_matrix("bin_short_fraction", "Share of short fragments, over the sample's own", grid, shares),
        *arm_matrix(grid, {sample: correct(grid, own.plain) for sample, own in depths.items()}),
    ]


def _notes(
    given: AssayInput[CopyNumberSettings],
    intake: Intake,
    analysis: Analysis,
    reasons: dict[str, str],
    samples: list[str],
) -> list[str]:
    about = defaultdict(list)
    for sample, reason in reasons.items():
        about[f"Tumour fraction was not assessed: {reason}."].append(sample)
    for sample, result in analysis.results.items():
        own = read_summary(given.sample_folders[sample]).notes if sample in given.sample_folders else []
        if result.verdict[1] == LONE:
            own.append("A lone altered chromosome can be inherited, fetal, or from a clone of blood cells.")
        if result.normals == NO_NORMALS and intake.study and intake.study.depths[sample].lacks_mappability:
            own.append("Without mappability, repeats look like small losses. Pass --mappability or --normals.")
        if result.unlike:
            own.append(
                f"Its gains and losses are unlike those of {result.unlike}, of the same patient. Check for a swapped "
                "sample or a second tumour."
            )
        if result.departs_from_profile:
            own.append(
                "The call rests on other gains and losses than the patient's profile has. That can be another clone, "
                "or a library that is more uneven than the normals."
            )
        if result.chosen:
            own.append(f"Solution {result.chosen + 1} is reported, as --solution asks.")
        for note in (f"Normals: {result.normals}.", *own):
            about[note].append(sample)
    notes = [note if len(named) == len(samples) else f"{listing(named)}: {note}" for note, named in about.items()]
    if intake.study and analysis.results and intake.study.grid.size < LEAST_SAFE_BIN_SIZE:
        notes.append(
            f"Bins of {intake.study.grid.size:,} bp are small. The limit of detection was measured in bins of "
            f"{LEAST_SAFE_BIN_SIZE:,} bp and more, so confirm the fractions without --bin-size."
        )
    calls = [result.verdict[0] for result in analysis.results.values()]
    if "detected" in calls and "not_detected" in calls:
        notes.append("Where no tumour was detected, means and tests take tumour_fraction_estimate, and not 0.")
    return notes + analysis.notes + intake.notes


def _methods(study: Study) -> str:
    return (
        f"Depth at MAPQ {MIN_MAPQ} or more was taken in bins of {study.grid.size:,} bp, without centromeres and poorly "
        "mappable bins. GC content, mappability and any panel of normals were regressed out within segments; no "
        "sample was corrected with a normal of its own person. Segments were found by penalised least squares. Their "
        "levels were modelled as a mixture over copy numbers, on a grid of tumour fractions and ploidies. With "
        "normals, tumour DNA was detected by a score test of the depth in pieces of arms, under the normals' "
        f"covariance, at p < {DETECTED_P} against the scores of the normals, each left out. Without them, it was "
        "detected where the mixture explained the levels better than the variation of tumour-free plasma. A patient's "
        "tissue and detected draws were pooled into a profile, on which each other draw was regressed: detected from "
        f"z = {DETECTED_Z:g}."
    )
