"""Read each sample's methylation calls, gather them into matrices, and compare the groups site by site."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assay.contract import Measures
from lb_assets.assay.gathering import own_cohort, sample_notes, stacked
from lb_assets.assay.records import AssayInput, AssayOutput, DataFile, SampleSummary, read_summary
from lb_assets.assays.methylation.bias import trim_notes
from lb_assets.assays.methylation.contract import METHYLATION, MethylationSettings
from lb_assets.assays.methylation.regions import (
    MIN_REGION_CALLS,
    MIN_REGION_SITES,
    Series,
    interval_matrix,
    read_count_tables,
    tile_matrix,
)
from lb_assets.assays.methylation.summary import (
    LEVEL_BINS,
    SampleSites,
    SiteFacts,
    load_sites_saved,
    shared_cpgs,
    site_measures,
    summarise,
)
from lb_assets.cohort.data import Matrix
from lb_assets.errors import InputError
from lb_assets.formats.methylation.layout import HYDROXYMETHYL, METHYL
from lb_assets.formats.tracks.regions import check_regions, read_regions
from lb_assets.reads.spans import genome_of
from lb_assets.wording import counted, listing

_REMARKS: tuple[Callable[[SiteFacts], object], ...] = (
    lambda facts: facts.assumption and f"{facts.assumption}. --reference checks the positions",
    lambda facts: (
        facts.tally.get("lone")
        and "no strand is stated, so neighbouring bases were joined as the two strands of a CpG. --reference makes "
        "that exact"
    ),
    lambda facts: facts.tally.get("repeated") and "some positions have several rows, whose counts were added",
    lambda facts: (
        not facts.has_depth
        and "there are levels but no depths. Depth and conversion are not assessed, single CpGs are not tested, and "
        "regions are compared without weights"
    ),
    lambda facts: facts.by_number and "CpGs are placed by their number. --reference gives them positions",
    lambda facts: HYDROXYMETHYL in facts.marks and "5hmC is called too, and is kept apart from 5mC",
)


def file_notes(cohort: list[SampleSites], files: dict[str, list[DataFile]]) -> Iterator[str]:
    samples_of: dict[object, list[str]] = defaultdict(list)
    for sites in cohort:
        if any(file.kind == "pat" and file.path != sites.path for file in files.get(sites.sample, ())):
            samples_of["the calls by position were measured, and not the pat file beside them"].append(sites.sample)
        for remark in filter(None, (say(sites.facts) for say in _REMARKS)):
            samples_of[remark].append(sites.sample)
    if cohort:
        layouts = listing(dict.fromkeys(sites.facts.layout for sites in cohort))
        yield f"Calls by CpG of {counted(len(cohort), 'sample')} ({layouts}); see tables/methylation_files.tsv."
    for remark, samples in samples_of.items():
        yield f"In {'every file' if len(samples) == len(cohort) > 1 else listing(samples, 4)}, {remark}."


def region_notes(matrix: Matrix | None) -> Iterator[str]:
    if matrix:
        regions, samples = counted(len(matrix.features), "region"), counted(len(matrix.samples), "sample")
        yield f"Counts by region: {regions} of {samples}; see tables/methylation_files.tsv."


def conversion_notes(measures: dict[str, Measures]) -> Iterator[str]:
    if unknown := [sample for sample, own in measures.items() if own["conversion_rate"] is None]:
        which = "" if len(unknown) == len(measures) else f" for {listing(unknown, 4)}"
        yield (
            f"Conversion was not assessed{which}. That needs a converted library, with calls on a lambda spike-in or "
            "at cytosines outside CpGs."
        )


def matrix_note(series: Series, noun: str, matrix: Matrix | None) -> str:
    if matrix is None:
        return f"No {noun} has enough {series.mark} calls in enough samples to be given a level."
    measured = int((matrix.values == matrix.values).any(axis=1).sum())
    total = "" if measured == len(matrix.features) else f" of {len(matrix.features):,}"
    return f"{matrix.info.title}: {measured:,}{total} have a level, in {counted(len(matrix.samples), 'sample')}."


def methods(*, has_sites: bool, compares: bool, has_site_tests: bool) -> str:
    sentences = [
        "Counts of the two strands of each CpG were added. Tiles and single CpGs are autosomal." * has_sites,
        f"A region's level is its methylated calls over all its calls, of which it needs {MIN_REGION_CALLS}"
        + f" (or {MIN_REGION_SITES} CpGs in a file without depths)." * has_sites
        + "." * (not has_sites),
        "Levels were compared in a linear model weighted by their inverse beta-binomial variance, with a moderated "
        "residual scale that is never below the binomial one. A person's counts in one group were added." * compares,
        "Single CpGs were corrected together by the method of Benjamini and Hochberg." * has_site_tests,
    ]
    return " ".join(filter(None, sentences))


_TALLIES = ("rows", "without_reads", "outside_cpgs", "other_modifications", "repeated", "joined", "lone")


def collect(given: AssayInput[MethylationSettings]) -> AssayOutput:
    """A file that cannot be read fails its own samples only."""
    tables = read_count_tables(
        {s: f for s, own in given.sample_files.items() for f in own if f.kind == "marker_counts"}
    )
    cohort, faults = _read_sites(given)
    from_files = {sites.sample for sites in cohort} | faults.keys()
    scans = {
        sample: read_summary(folder) for sample, folder in given.sample_folders.items() if sample not in from_files
    }
    faults |= {sample: own.not_assessed["cpg_sites"] for sample, own in scans.items() if not own.measures}
    scans = {sample: own for sample, own in scans.items() if own.measures}
    cohort += [load_sites_saved(s, Path(own.inputs[0].name), given.sample_folders[s]) for s, own in scans.items()]
    if not cohort and not tables.matrix:
        raise InputError(
            "No methylation calls can be used. " + " ".join(list(dict.fromkeys((faults | tables.faults).values()))[:10])
        )
    own = {sites.sample: site_measures(sites.facts) for sites in cohort}
    own |= {sample: dict(summary.measures) for sample, summary in scans.items()}
    for sample, share in shared_cpgs(cohort).items():
        own[sample]["shared_cpgs"] = share
    blank = METHYLATION.unassessed()
    measures = {s: blank | tables.measures.get(s, {}) | own.get(s, {}) for s in own | tables.measures}

    every_series = _series(cohort)
    matrices, notes = _matrices(every_series, given)
    compared, not_compared = _compare(every_series, matrices, given)
    files = [
        {"sample_id": sites.sample, "file": sites.path.name, "layout": sites.facts.layout}
        | {name: sites.facts.tally.get(name, 0) for name in _TALLIES}
        for sites in cohort
    ]
    return AssayOutput(
        measures=measures,
        matrices=[*matrices, *filter(None, [tables.matrix])],
        tables={
            "methylation_files": pl.DataFrame([*files, *tables.files]),
            **_distributions(cohort),
            **_read_tables(given, scans),
            **compared,
        },
        notes=[
            *file_notes(cohort, given.sample_files),
            *region_notes(tables.matrix),
            *_scan_notes(given, scans),
            *conversion_notes(measures),
            *notes,
            *not_compared,
        ],
        methods=(_READ_METHODS if scans else "")
        + methods(has_sites=bool(cohort), compares=given.design.compares, has_site_tests=bool(compared)),
        failed_samples=tables.faults | faults,
    )


def _read_sites(given: AssayInput[MethylationSettings]) -> tuple[list[SampleSites], dict[str, str]]:
    """Of a sample with both, the file by position is read, and not its pat file."""
    cohort, faults, reference = [], {}, given.reference
    for sample, files in given.sample_files.items():
        if own := [f for f in files if f.kind == "methylation_sites"] or [f for f in files if f.kind == "pat"]:
            try:
                cohort.append(summarise(sample, own[0], reference, given.cache, [file.path for file in own[1:]]))
            except InputError as error:
                faults[sample] = str(error)
    return cohort, faults


_READ_METHODS = (
    "Methylation was called in the scan of the reads, with overlapping mates counted once. Unless options said "
    "otherwise, duplicates, unconverted fragments, CpGs that the other strand showed to be variants, and the ends of "
    "molecules whose level differed from the interior's were left out. "
)


def _read_tables(given: AssayInput, scans: dict[str, SampleSummary]) -> dict[str, pl.DataFrame]:
    tables = {}
    for name in ("methylation_bias", "methylation_by_length"):
        paths = {sample: given.sample_folders[sample] / f"{name}.tsv" for sample in scans}
        own = {sample: pl.read_csv(path, separator="\t") for sample, path in paths.items() if path.exists()}
        if own := {sample: table for sample, table in own.items() if len(table)}:
            tables[name] = stacked(own)
    return tables


def _scan_notes(given: AssayInput, scans: dict[str, SampleSummary]) -> Iterator[str]:
    yield from sample_notes(scans)
    if beside := [sample for sample in given.sample_folders if sample in given.sample_files and sample not in scans]:
        yield f"In {listing(beside, 4)}, the file of calls was measured, and not the reads beside it."
    yield from trim_notes([summary.measures for summary in scans.values()])
    if len(kinds := {str(own.measures["chemistry"]) for own in scans.values()}) > 1:
        yield f"The reads are of several chemistries ({listing(sorted(kinds))}), whose levels differ for that alone."


def _series(cohort: list[SampleSites]) -> list[Series]:
    members = defaultdict(list)
    for sites in cohort:
        for mark in sites.facts.marks:
            members[mark, sites.facts.by_number].append(sites)
    return [Series(*key, members[key]) for key in sorted(members, key=lambda key: (key[0] != METHYL, key[1]))]


def _matrices(every_series: list[Series], given: AssayInput[MethylationSettings]) -> tuple[list[Matrix], list[str]]:
    matrices: list[Matrix] = []
    notes, path, reference = [], given.settings.intervals, given.reference
    for series in every_series:
        made = {"tile": tile_matrix(series, given.settings.tile_size)}
        if path and series.by_number:
            notes.append("--intervals was not applied to the pat files, which have no positions. Pass --reference.")
        elif path:
            lengths, build = genome_of({}, {}, reference)
            regions = read_regions(path)
            contigs = dict.fromkeys(series.contigs) | lengths
            check_regions(regions, path, contigs, build or given.genome_build, of="the methylation calls")
            made["interval"] = interval_matrix(series, regions)
        matrices += filter(None, made.values())
        notes += [matrix_note(series, noun, matrix) for noun, matrix in made.items()]
    return matrices, notes


def _compare(
    every_series: list[Series], matrices: list[Matrix], given: AssayInput[MethylationSettings]
) -> tuple[dict[str, pl.DataFrame], list[str]]:
    """The tables of the comparison by site, and notes on what it had to leave out."""
    if not given.design.compares:
        return {}, []
    from lb_assets.assays.methylation.differential import compare_sites
    from lb_assets.cohort.stats.effects import FEATURE_FDR, adjustment
    from lb_assets.cohort.stats.moderated import model_design
    from lb_assets.cohort.units import MIN_GROUP, comparison_units

    found, notes = defaultdict(list), []
    everyone = own_cohort(given, list(dict.fromkeys(s for series in every_series for s in series.samples)), matrices)
    for series in every_series:
        series = replace(series, members=[sites for sites in series.members if sites.facts.has_depth])
        calls = np.array([sites.facts.marks[series.mark].calls for sites in series.members], float)
        depths = Matrix(series.info("calls", "CpGs"), [], series.samples, np.empty((0, len(calls))), calls)
        cohort = replace(everyone, matrices={depths.info.name: depths})
        units = comparison_units(cohort, series.samples)
        result = units.comparable and compare_sites(
            series, units, model_design(units, adjustment(cohort, units).regressors)
        )
        if not result or not result.tested:
            notes.append(
                f"No single CpG was tested for {series.mark}: that needs calls of {MIN_GROUP} people in each group."
            )
            continue
        differing = len(result.sites.filter(pl.col("padj") < FEATURE_FDR))
        counts = {"tested": result.tested, "differing": differing, "regions": len(result.regions)}
        least = result.sites["padj"][0] if len(result.sites) else 1.0
        found["differential_summary"].append(pl.DataFrame([{**series.labels, **counts, "least_padj": least}]))
        found["differential_sites"].append(result.sites)
        found["differential_regions"].append(result.regions)
    return {name: pl.concat(parts) for name, parts in found.items()}, notes


def _distributions(cohort: list[SampleSites]) -> dict[str, pl.DataFrame]:
    """Histograms of the autosomal CpGs of each sample."""
    rows = []
    for sites in (sites for sites in cohort if METHYL in sites.facts.marks):
        mark = sites.facts.marks[METHYL]
        rows += [(sites.sample, "level", (at + 0.5) / LEVEL_BINS, count) for at, count in enumerate(mark.levels)]
        rows += [
            (sites.sample, "depth", float(depth), count)
            for depth, count in mark.depths.items()
            if sites.facts.has_depth
        ]
    return {"cpg_histograms": pl.DataFrame(rows, ["sample_id", "of", "value", "sites"], orient="row")} if rows else {}
