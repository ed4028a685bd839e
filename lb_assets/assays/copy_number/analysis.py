"""Put a cohort's files on one grid, and fit every sample against its normals and its patient's other draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lb_assets.assay.gathering import people_with_controls
from lb_assets.assay.records import AssayInput, read_summary
from lb_assets.assays.copy_number.calls import MAX_NOISE, Result, assess
from lb_assets.assays.copy_number.contract import TISSUE_KINDS, CopyNumberSettings
from lb_assets.assays.copy_number.correction import Coverage, Panel, correct
from lb_assets.assays.copy_number.coverage import (
    Counting,
    Depths,
    NotAssessed,
    Resources,
    on_grid,
    read_resources,
    sample_depths,
)
from lb_assets.assays.copy_number.detection import Pieces
from lb_assets.assays.copy_number.grid import (
    Grid,
    Source,
    check_layout,
    common_grid,
    file_source,
    read_table,
    scale_note,
    store_source,
)
from lb_assets.assays.copy_number.normals import (
    MIN_PEOPLE,
    WAVES_OF_RATIOS,
    WAVES_WITH_MEDIAN,
    WAVES_WITHOUT_PANEL,
    Normals,
    evenly_chosen,
)
from lb_assets.assays.copy_number.tracking import follow_patients
from lb_assets.assays.enrichment.protocols import why_withheld
from lb_assets.cohort.outcomes import times
from lb_assets.errors import InputError
from lb_assets.wording import counted, listing

NEEDS_GC = "the GC content of the bins is not known. Pass --reference or --gc"
_MAX_CONTROL_WAVES = 0.015  # about what tumour fractions of 5% give
_SCREEN_EVIDENCE, _SCREEN_P = 3.0, 1e-6
_USUAL_SHARE_OF_LIMIT = 0.65  # of a cautious one
NO_NORMALS = "none, so the limit of detection is a cautious one"

_NO_PROFILE = "The tissue {} gives no profile to look for: {}"
_PREFERENCE = ("read_counts", "copy_ratios")


@dataclass(frozen=True)
class Study:
    """`people` has each sample's person. `controls` are the samples that are meant to be free of tumour.

    `tissues` lend their profiles to their person's draws. `order` ranks the samples whose time is known.
    """

    grid: Grid
    resources: Resources
    depths: Mapping[str, Depths]
    people: Mapping[str, str]
    controls: list[str]
    chosen: Mapping[str, int] = field(default_factory=dict)
    tissues: Mapping[str, Depths] = field(default_factory=dict)
    order: Mapping[str, float] = field(default_factory=dict)

    def is_known_at(self, source: str, draw: str) -> bool:
        """Whether `source` had been taken by then. Without times, only tissue had."""
        if source in self.order and draw in self.order:
            return self.order[source] <= self.order[draw]
        return source in self.tissues


@dataclass
class Analysis:
    """`profile_checks` has each patient's profile, tried on the draws of other people."""

    results: dict[str, Result] = field(default_factory=dict)
    not_assessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    profile_checks: pl.DataFrame = field(default_factory=pl.DataFrame)


@dataclass(frozen=True)
class Standard:
    """What the samples of one way of counting are held to. `waves` is the limit where no `normals` set one."""

    description: str
    waves: float = WAVES_WITHOUT_PANEL
    panel: Panel | None = None
    normals: Normals | None = None
    enriched: Normals | None = None
    cancels_out: bool = False  # whether the normals were the reference of their own ratios


@dataclass
class Intake:
    """`study` is None if no sample has bins. `imported` are the segments that other tools found."""

    study: Study | None = None
    imported: dict[str, pl.DataFrame] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    not_assessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@threadpool_limits.wrap(1)  # the matrices are small, and waiting threads would only burn time
def analyse(study: Study) -> Analysis:
    analysis = Analysis()
    countings = dict.fromkeys(depths.counting for depths in study.depths.values())
    standards = {counting: _standard(study, counting, analysis.notes) for counting in countings}
    for sample, depths in study.depths.items():
        try:
            analysis.results[sample] = _fit(study, sample, standards[depths.counting])
        except NotAssessed as reason:
            analysis.not_assessed[sample] = str(reason)
    tissues = _fit_tissues(study, analysis.notes)
    analysis.results, analysis.profile_checks = follow_patients(
        Pieces(study.grid), analysis.results, tissues, study.people, set(study.controls), study.is_known_at
    )
    return analysis


def _fit_tissues(study: Study, notes: list[str]) -> dict[str, Result]:
    """Plasma is no normal for tissue, so each is held to a cautious limit."""
    results = {}
    for sample, depths in study.tissues.items():
        try:
            if depths.plain.gc is None and depths.counting != "ratios":
                raise NotAssessed(NEEDS_GC)
            results[sample] = assess(study.grid, correct(study.grid, depths.plain), WAVES_OF_RATIOS)
            if results[sample].verdict[0] != "detected":
                raise NotAssessed("it has too few gains and losses")
        except NotAssessed as reason:
            notes.append(_NO_PROFILE.format(sample, f"{reason}."))
    return results


def _fit(study: Study, sample: str, standard: Standard) -> Result:
    depths, person, normals = study.depths[sample], study.people[sample], standard.normals
    if depths.plain.gc is None and depths.counting != "ratios" and not (normals and not normals.is_corrected):
        raise NotAssessed(NEEDS_GC)
    result = normals.assess(person, depths.plain) if normals else _fit_without_normals(study.grid, depths, standard)
    result = replace(result, normals=standard.description, normals_cancel_out=standard.cancels_out)
    if chosen := study.chosen.get(sample):
        if chosen >= len(result.solutions):
            count = counted(len(result.solutions), "solution")
            raise InputError(f"--solution asks for number {chosen + 1} of {sample}, which has {count}.")
        result = replace(result, chosen=chosen)
    if standard.enriched and depths.enriched:
        enriched = correct(study.grid, depths.enriched, standard.enriched.panel_for(person))
        result = replace(result, length_detection=standard.enriched.test(person, enriched))
    return result


def _fit_without_normals(grid: Grid, depths: Depths, standard: Standard) -> Result:
    profile = correct(grid, depths.plain, standard.panel)
    result = assess(grid, profile, standard.waves)
    if result.verdict[0] != "not_detected":
        return result
    return replace(result, lenient_evidence=assess(grid, profile, _USUAL_SHARE_OF_LIMIT * standard.waves).fit.evidence)


def _standard(study: Study, counting: Counting, notes: list[str]) -> Standard:
    """The cohort's controls set the limit where they can, and make the panel unless one is given."""
    given = Standard(NO_NORMALS, WAVES_OF_RATIOS) if counting == "ratios" else _given_standard(study, counting, notes)
    panel = given.normals.panel_for(None) if given.normals else given.panel
    controls, normals = _tumour_free(study, counting, panel, notes)
    if normals is None or len(controls) < MIN_PEOPLE:
        return given
    depths = {study.people[sample]: study.depths[sample] for sample in controls}
    if len(controls) < len(normals.coverages):
        normals = Normals(study.grid, {person: own.plain for person, own in depths.items()}, panel)
    if cancels_out := counting == "ratios" and not normals.panel_for(None).has_detail:
        notes.append(
            "The controls' ratios cancel out, so they were probably the reference of the tool that made them. They "
            "then look quieter than new samples, and faint calls are false more often than they suggest."
        )
    enriched = {person: own.enriched for person, own in depths.items() if own.enriched}
    return Standard(
        f"{len(controls)} controls" + (f" and {study.resources.names['normals']}" if panel else ""),
        normals=normals,
        enriched=Normals(study.grid, enriched) if len(enriched) >= MIN_PEOPLE else None,
        cancels_out=cancels_out,
    )


def _given_standard(study: Study, counting: Counting, notes: list[str]) -> Standard:
    resources, name = study.resources, study.resources.names.get("normals")
    cautious = Standard(NO_NORMALS, WAVES_WITHOUT_PANEL * (2 if counting == "off-target fragments" else 1))
    if resources.median is None:
        return cautious
    median = Panel(resources.median, np.empty((len(study.grid), 0)))
    if counting != "reads":
        notes.append(
            f"{name} holds counts of reads, and some samples give only {counting}. Unless controls set their limit, "
            "they are held to that of a sample without a panel."
        )
        return Standard(f"the median of {name}, with a cautious limit", cautious.waves, median)
    if resources.donors.shape[1] < MIN_PEOPLE:
        return Standard(f"the median of {name}, with a cautious limit", WAVES_WITH_MEDIAN, median)
    usable = np.isfinite(resources.median + (0 if resources.gc is None else resources.gc))
    usable &= True if resources.mappability is None else np.isfinite(resources.mappability)
    donors = {
        f"donor {number}": Coverage(np.where(usable, np.exp(logs), np.nan), np.ones(len(logs)), resources.gc)
        for number, logs in enumerate(resources.donors.T)
    }
    donors = {donor: donors[donor] for donor in evenly_chosen(list(donors))}
    return Standard(f"{len(donors)} donors of {name}", normals=Normals(study.grid, donors, is_corrected=True))


def _tumour_free(
    study: Study, counting: Counting, panel: Panel | None, notes: list[str]
) -> tuple[list[str], Normals | None]:
    """One control a person, without those that are too noisy or show a tumour; and the normals that screened them."""
    samples = {study.people[s]: s for s in study.controls if s in study.depths and study.depths[s].counting == counting}
    samples = {person: samples[person] for person in evenly_chosen(list(samples))} if samples else {}
    samples = {
        p: s
        for p, s in samples.items()
        if correct(study.grid, study.depths[s].plain, panel, by_arm=True).noise <= MAX_NOISE
    }
    if len(samples) < MIN_PEOPLE:
        return [], None
    normals = Normals(study.grid, {person: study.depths[sample].plain for person, sample in samples.items()}, panel)
    if (waves := normals.typical_waves) > _MAX_CONTROL_WAVES:
        notes.append("The control group was not used as normals: most of it has gains and losses, or uneven depth.")
        return [], None
    altered = []
    for person, profile in normals.profiles.items():
        try:
            result = assess(study.grid, profile, max(waves, WAVES_WITH_MEDIAN))
            is_uneven = normals.test(person, profile).p < _SCREEN_P
            if is_uneven or result.fit.evidence > _SCREEN_EVIDENCE or result.fit.has_clear_event:
                altered.append(samples[person])
        except NotAssessed:
            altered.append(samples[person])
    if altered:
        notes.append(
            f"{counted(len(altered), 'control')} with gains or losses did not serve as normals: {listing(altered)}."
        )
    return [sample for sample in samples.values() if sample not in altered], normals


def take_in(given: AssayInput[CopyNumberSettings]) -> Intake:
    intake = Intake()
    sources = _sources(given, intake)
    if not sources:
        return intake
    found = read_resources(given.settings, given.cache)
    layouts = [resource.layout for resource in found.values()]
    grid = common_grid([source.layout for source in sources.values()], layouts, given.settings.bin_size)
    for layout in layouts:
        check_layout(layout, grid, layouts)
    resources = on_grid(found, grid)
    by_reads = "normals" in found or any(source.file.kind == "read_counts" for source in sources.values())
    depths: dict[str, Depths] = {}
    for sample, source in sources.items():
        try:
            check_layout(source.layout, grid, layouts)
            depths[sample] = sample_depths(source, grid, resources, by_reads=by_reads)
        except NotAssessed as reason:
            intake.not_assessed[sample] = str(reason)
        except InputError as error:
            intake.failed[sample] = str(error)
    controls = [sample for sample in depths if given.cell(sample, given.design.label) in given.design.control]
    bins = {sample: depths[sample].plain.depth for sample in controls}
    relative = {sample: depth / np.nanmean(depth) for sample, depth in bins.items() if np.nansum(depth) > 0}
    people = dict(zip(depths, people_with_controls(given, list(depths), relative), strict=True))
    companions = {other.sample_id: (sample, other) for sample in depths for other in given.companions.get(sample, [])}
    tissues = {}
    for name, (sample, other) in companions.items():
        files = [file for kind in TISSUE_KINDS for file in other.files if file.kind == kind]
        if other.material == "tissue" and files:
            try:
                source = file_source(files[0])
                check_layout(source.layout, grid, layouts)
                tissues[name], people[name] = sample_depths(source, grid, resources, by_reads=True), people[sample]
            except (NotAssessed, InputError) as reason:
                intake.notes.append(_NO_PROFILE.format(name, f"{reason}".removesuffix(".") + "."))
    intake.study = Study(
        grid,
        resources,
        depths,
        people=people,
        controls=controls,
        chosen=_chosen_solutions(given.settings.solution or [], list(sources)),
        tissues=tissues,
        order=_order(given, [*depths, *tissues]) or _order(given, list(depths)),
    )
    return intake


def _order(given: AssayInput[CopyNumberSettings], samples: list[str]) -> dict[str, float]:
    """Empty if their times cannot be put in order, which the outcomes section reports."""
    try:
        positions = times.read_timeline(given.study, samples).positions
    except times.NotAssessed:
        return {}
    return {sample: positions[cell] for sample in samples if (cell := given.study.time(sample)) and cell in positions}


def _sources(given: AssayInput[CopyNumberSettings], intake: Intake) -> dict[str, Source]:
    """Reads come first, then read counts, then copy ratios."""
    sources = {}
    for sample, folder in given.sample_folders.items():
        if uneven := read_summary(folder).not_assessed.get("tumour_fraction"):
            intake.not_assessed[sample] = uneven
        else:
            sources[sample] = store_source(sample, folder)
    for sample, files in given.sample_files.items():
        binned = sorted((f for f in files if f.kind in _PREFERENCE), key=lambda file: _PREFERENCE.index(file.kind))
        # CNVkit's `.call.cns` repeats its `.cns`, and has the longer name.
        segments = sorted((f for f in files if f.kind == "segments"), key=lambda file: len(file.path.name))
        if binned and sample in given.protocols:
            intake.not_assessed[sample], binned = why_withheld(given.protocols[sample]), []
        try:
            if binned and sample not in given.sample_folders:
                if len(twins := [file.path.name for file in binned if file.kind == binned[0].kind]) > 1:
                    raise InputError(f"{listing(twins)} are all of this sample. Keep one, or give each a sheet row.")
                sources[sample] = file_source(binned.pop(0))
                intake.notes.append(sources[sample].note)
            if segments:
                intake.imported[sample] = read_table(first := segments.pop(0))
                intake.notes.append(scale_note(first, intake.imported[sample]))
        except InputError as error:
            intake.failed[sample] = str(error)
            sources.pop(sample, None)
            continue
        if unused := [file.path.name for file in binned + segments]:
            intake.notes.append(f"{listing(unused)}: not used, since {sample} has another file of its copy number.")
    intake.notes = list(dict.fromkeys(filter(None, intake.notes)))
    return sources


def _chosen_solutions(requests: list[str], samples: list[str]) -> dict[str, int]:
    chosen = {}
    for request in requests:
        sample, _, number = request.rpartition("=")
        sample = sample or (samples[0] if len(samples) == 1 else "")
        if sample not in samples or not number.isdecimal() or int(number) < 1:
            raise InputError(f"--solution {request} is not SAMPLE=NUMBER, with a sample that has copy-number bins.")
        chosen[sample] = int(number) - 1
    return chosen
