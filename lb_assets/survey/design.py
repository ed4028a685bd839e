"""The last step of the survey: choose the samples to compare, read the design, and keep separate studies apart."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from lb_assets.assay.readers import Folder, Notes
from lb_assets.errors import InputError
from lb_assets.formats.genome import natural_order
from lb_assets.formats.tables.table import table_name
from lb_assets.options import Options
from lb_assets.study.burdens import with_burdens
from lb_assets.study.design import Design, DesignRequest
from lb_assets.study.labels import Rows
from lb_assets.study.levels import patient_columns
from lb_assets.study.matrix_info import MatrixSource, TablePart
from lb_assets.study.model import Study
from lb_assets.study.names import has_word, squash, words
from lb_assets.study.outcome_scale import as_outcome, with_outcome
from lb_assets.study.roles import has_role, infer_design, placeholder_patients, split_names, varies_within_patients
from lb_assets.study.sample_names import GROUP_IN_NAME, PATIENT_IN_NAME, groups_in_names, patients_in_names
from lb_assets.study.selection import exclude_samples, keep_subset, set_aside_by_name, set_aside_materials
from lb_assets.study.sheet import MergedSheet
from lb_assets.survey import hooks
from lb_assets.survey.join import Joined
from lb_assets.survey.reads import check_builds, find_calls
from lb_assets.survey.result_tables import with_plain_results
from lb_assets.survey.stacks import are_same_features, first_features
from lb_assets.survey.tables import Tables
from lb_assets.wording import counted, listing

_LEAST_DISPUTED, _DISPUTED_SHARE = 3, 0.2  # fewer may be slips of the pen


@dataclass(frozen=True)
class Designed:
    """The finished study. `notes` are those of every step. If they have a blocker, the study is as it was joined.

    `folder` is what the assays' hooks were told, and `resources` are the files that they chose for unstated options.
    """

    joined: Joined
    study: Study
    notes: Notes
    folder: Folder | None = None
    genome_build: str | None = None
    resources: dict[str, Path] = field(default_factory=dict)


def design(joined: Joined) -> Designed:
    """Let the assays set their controls aside, read the design, and let them adjust the study to it."""
    if joined.notes.blockers:
        return Designed(joined, joined.study, joined.notes)
    claims = joined.claims
    try:
        folder = hooks.describe_folder(claims)
        study, before = hooks.before_design(joined.study, folder)
        study, warnings = _read_design(study, joined)
        study, build, of_builds = check_builds(study, claims.reads, claims.reference)
        study, of_calls = find_calls(study, claims.reference, claims.options)
        folder = replace(folder, genome_build=build)
        resources, of_resources = hooks.choose_resources(study, folder)
        study, after = hooks.after_design(study, folder)
    except InputError as error:
        return Designed(joined, joined.study, joined.notes + Notes(blockers=(str(error),)))
    notes = Notes.total(joined.notes, before, Notes(tuple(warnings)), of_builds, of_calls, of_resources, after)
    return Designed(joined, study, notes, folder, build, resources)


def _read_design(study: Study, joined: Joined) -> tuple[Study, list[str]]:
    """The study with the samples that are compared and their design, and the warnings about its sheet."""
    claims, options, request = joined.claims, joined.claims.options, joined.request
    of_files = claims.inventory.matched_exclusions
    study = exclude_samples(study, [rule for rule in options.exclude or [] if rule not in of_files])
    study = _with_groups_of_names(study, request)
    study = keep_subset(study, options.subset or [])
    if not study.columns and (request != DesignRequest() or options.sample_type):
        raise InputError("The options name columns or classes, but no sample sheet was found. Pass --sheet.")
    study, of_numbers = with_plain_results(study, request)
    study, of_strays = set_aside_by_name(study, set(joined.sheet.samples_without_row if joined.sheet else ()))
    study, warnings = _without_missing_codes(study, request)
    warnings += [*of_numbers, *of_strays]

    sample_type = options.sample_type or []
    columns = [column for column in study.columns if column != options.label or sample_type]
    has_data = any(sample.status != "excluded" for sample in study.samples)
    compared = study if has_data else Study.from_sheet(joined.merged.cells)  # a sheet alone still shows its design
    compared, left_out = set_aside_materials(compared, columns, sample_type)
    rows = [sample.cells for sample in compared.samples if sample.status != "excluded"]
    found = infer_design(study.columns, rows, as_outcome(request, study.columns, rows)).changed(
        independent=options.duplicates == "apart",
        only_marked_limits=options.limits == "marked",
        only_features=options.only_features or [],
        signature_size=options.signature_size,
    )
    found = with_burdens(with_outcome(found, request, study.columns, rows), request.burden, study.columns, rows)
    study = _offer_groups_of_names(replace(compared if has_data else study, design=found))
    warnings += [*left_out, *_require_own_ids(study, claims.tables, joined.merged), *_conflicts(found, joined.merged)]
    if found.label in joined.merged.disputes and not claims.stated_sheet:
        question = f"{joined.merged.disputes[found.label]} Which is right? Pass --sheet."
        study = replace(study, design=found.without_label(question))
    study = _with_patients_of_names(_without_placeholders(study, rows))
    if not (study.design.patient or claims.tables.declarations.are_independent):
        question = "The samples are declared not to be independent. Pass --patient."
        study = study.with_design(case=[], control=[], classes=[], outcome=None, questions=[question])
    study, apart = _keep_studies_apart(study, options)
    return study, [*warnings, *_differing_facts(study), *apart]


def _with_groups_of_names(study: Study, request: DesignRequest) -> Study:
    """The study with a column of the groups in its samples' names, if that is the stated label."""
    if squash(request.label or "") != squash(GROUP_IN_NAME) or GROUP_IN_NAME in study.columns:
        return study
    if not (groups := groups_in_names([sample.sample_id for sample in study.usable])):
        raise InputError(
            f"--label {GROUP_IN_NAME}: no word of the samples' names sorts them into groups. Add a sample sheet with "
            "the columns sample_id and group, and pass --label group."
        )
    labelled = (
        study.by_id[name].changed(cells={**study.by_id[name].cells, GROUP_IN_NAME: group})
        for name, group in groups.items()
    )
    return replace(study.with_samples(labelled), columns=[*study.columns, GROUP_IN_NAME])


def _with_patients_of_names(study: Study) -> Study:
    """Where no column names the patients, the samples whose IDs agree up to a time point are one's."""
    design = study.design
    if design.patient or design.independent or not (patients := patients_in_names([s.sample_id for s in study.usable])):
        return study
    if _are_several_people(study, patients):
        reason = (
            f"IDs such as {next(iter(patients))} seem to end in a time point, but those that agree up to it differ in "
            "sex or health, and were taken as different people. If they are one's, add a column patient_id."
        )
        return study.with_design(reasons=[*design.reasons, reason])
    reason = (
        f"Samples whose IDs agree up to a time point, such as that in {next(iter(patients))}, were taken as one "
        "patient's. --patient names a column instead, and --duplicates apart takes them as different people."
    )
    study = study.with_column(PATIENT_IN_NAME, patients)
    return study.with_design(patient=PATIENT_IN_NAME, reasons=[*design.reasons, reason])


def _are_several_people(study: Study, patients: dict[str, str]) -> bool:
    """Whether most would be of two sexes, or both healthy and not, as the samples of a site or a run are."""
    design = study.design
    facts = {
        (patient, column, squash(cell) if column == design.sex else "healthy" in words(cell).split())
        for name, patient in patients.items()
        for column in filter(None, (design.sex, design.label))
        if (cell := study.by_id[name].cells.get(column))
    }
    mixed = {patient for (patient, _), size in Counter(fact[:2] for fact in facts).items() if size > 1}
    return 2 * len(mixed) > sum(size > 1 for size in Counter(patients.values()).values())


def _offer_groups_of_names(study: Study) -> Study:
    """Names may as well hold sites or batches, so their groups are never taken unasked.

    Each is shown by a whole ID, since a part of one would not be known for an ID where those are hidden.
    """
    is_needless = study.design.candidates or study.design.outcome or (study.design.burdens and study.design.time)
    if is_needless or not (groups := groups_in_names([sample.sample_id for sample in study.usable])):
        return study
    first = {group: name for name, group in reversed(groups.items())}
    sizes = listing((f"{size:,} like {first[group]}" for group, size in Counter(groups.values()).most_common()), 12)
    offer = f"The samples' names may hold groups: {sizes}. To compare them, pass --label {GROUP_IN_NAME}."
    return study.with_design(questions=[*study.design.questions, offer])


def _without_missing_codes(study: Study, request: DesignRequest) -> tuple[Study, list[str]]:
    """A code such as -999 among ages or durations is a missing value. In a column of names it is a name."""
    from lb_assets.cohort.missing_codes import coded_spellings

    stated, warnings = {*request.case, *request.control}, []
    patient, rows = next(iter(patient_columns(study.columns, request)), None), [s.cells for s in study.samples]
    for column in study.columns:
        is_id = words(column).rpartition(" ")[2] == "id" or has_word("bookkeeping", column)
        if is_id or any(has_role(column, role, request) for role in ("patient", "batch", "site")):
            continue
        cells = [sample.cells[column] for sample in study.samples if column in sample.cells]
        is_duration = has_role(column, "duration", request) or (
            words(column) == "time" and not varies_within_patients(column, patient, rows)
        )
        codes = coded_spellings(cells, is_time=has_role(column, "time", request) and not is_duration) - stated
        if coded := [sample for sample in study.samples if sample.cells.get(column) in codes]:
            named = listing((f"{sample.sample_id} ({sample.cells[column]})" for sample in coded), 10)
            warnings.append(f"{column} has a code for missing in {counted(len(coded), 'cell')}: {named}.")
            study = study.with_samples(sample.without_cell(column) for sample in coded)
    return study, warnings


def _conflicts(design: Design, sheet: MergedSheet) -> Iterator[str]:
    """Warn of two values for one sample. Within one table, those that a comparison rests on stop the run."""
    compared_by = [design.label, design.outcome, design.patient, design.age, design.sex, *design.covariates]
    others = [design.batch, design.time, design.split, design.duration, design.event, design.censored]
    for column in filter(None, dict.fromkeys([*compared_by, *others, *sheet.of_people])):
        if column in sheet.repeats and column in compared_by:
            raise InputError(sheet.repeats[column])
        if column != design.label and (doubt := sheet.repeats.get(column) or sheet.disputes.get(column)):
            yield f"{doubt} The first was used."


def _without_placeholders(study: Study, rows: Rows) -> Study:
    """A sample whose patient is a placeholder has none."""
    column = study.design.patient
    if not column or not (placeholders := placeholder_patients(study.design, rows)):
        return study
    names = listing(sorted(placeholders))
    reason = f"{names} in {column} is too common to be one person: each such sample counts as its own."
    unnamed = [s for s in study.samples if s.status != "excluded" and s.cells.get(column) in placeholders]
    study = study.with_samples(sample.without_cell(column) for sample in unnamed)
    return study.with_design(reasons=[*study.design.reasons, reason])


def _differing_facts(study: Study) -> Iterator[str]:
    """Name the patients whose samples differ in sex or outcome, or in age at one draw: a slip, or a mix-up."""
    design = study.design
    of_patients = [patient.samples for patient in study.patients.values()]
    groups = dict.fromkeys([design.sex, design.duration, design.event, design.censored], of_patients)
    for column, sets in (groups | {design.age: [draw.samples for draw in study.draws]}).items():
        differing = {
            study.patient_name(samples[0]): " and ".join(cells)
            for samples in sets
            if len(cells := dict.fromkeys(filter(None, (study.cell(sample, column) for sample in samples)))) > 1
        }
        if differing:
            named = listing((f"{patient} ({cells})" for patient, cells in differing.items()), 10)
            yield f"{column} differs between the samples of {counted(len(differing), 'patient')}: {named}."


def _keep_studies_apart(study: Study, options: Options) -> tuple[Study, list[str]]:
    """Compare nothing if the tables share neither people nor classes. A stated design is kept, with a warning."""
    design, studies = study.design, _studies(study)
    if len(studies) < 2 or not design.label:
        return study, []
    labels = {sample.sample_id: sample.cells.get(design.label) for sample in study.usable}
    classes = [{labels[sample] for sample in samples} - {None} for samples in studies.values()]
    if len(set.intersection(*classes)) > 1 or all(own == classes[0] for own in classes):
        return study, []
    doubt = f"{listing(studies)} have other samples and other classes, and seem to be separate studies."
    if options.label or options.case or options.control:
        return study, [f"{doubt} Each was compared only within itself."]
    return replace(
        study, design=design.without_label(f"{doubt} Give each its own folder, or keep one with --exclude.")
    ), []


def _require_own_ids(study: Study, tables: Tables, sheet: MergedSheet) -> Iterator[str]:
    """Stop where two cohorts seem both to be numbered from S1, and warn where they may be.

    They would otherwise be joined, as two assays of the same people.
    """
    design = study.design
    for ours, theirs in _namesakes(study, tables):
        shared = ours.samples & theirs.samples
        first = min(shared)
        parts = [next(part for part in own.parts if first in part.sample_of.values()) for own in (ours, theirs)]
        names = [table_name(part.file, part.part) for part in parts]
        least = max(_LEAST_DISPUTED, _DISPUTED_SHARE * len(shared))
        doubts = [
            sheet.disputes[column]
            for column in (design.patient, design.label, design.sex)
            if column and len(shared & sheet.disputed.get(column, set())) >= least
        ]
        if _are_named_as_a_split(parts):
            doubts.append("One is named as a training set, and the other as a validation set.")
        fact = (
            f"{listing(names)} have the same features and share {counted(len(shared), 'sample ID')} "
            f"({listing(sorted(shared, key=natural_order), 3)})"
        )
        if doubts:
            raise InputError(
                f"{fact}, but seem to hold different samples. {doubts[0]} "
                "Give each sample an ID of its own, or give each table its own folder: lb predict scores one with the "
                "other's model. If they do hold the same samples, leave one table out with --exclude."
            )
        if ours.samples != theirs.samples or sheet.disputed:
            yield (
                f"{fact}. Each ID was taken as one sample, measured twice. If they are different people who are "
                "numbered alike, give each an ID of its own."
            )


def _namesakes(study: Study, tables: Tables) -> Iterator[tuple[MatrixSource, MatrixSource]]:
    """Each two matrices that have the same features and share a sample's ID."""
    features = {(layout.file, layout.part): first_features(layout) for layout in tables.data}
    for ours, theirs in combinations(study.analysed_matrices(), 2):
        are_alike = are_same_features(*(features[own.parts[0].file, own.parts[0].part] for own in (ours, theirs)))
        if are_alike and ours.samples & theirs.samples:
            yield ours, theirs


def _are_named_as_a_split(parts: list[TablePart]) -> bool:
    """By the words in which the two names differ, since both may lie in a folder such as `train_and_test`."""
    names = [words(f"{part.file} {part.part or ''}").split() for part in parts]
    common = set(names[0]) & set(names[1])
    return all(split_names([" ".join(word for word in name if word not in common) for name in names]))


def _studies(study: Study) -> dict[str, set[str]]:
    """The samples of each group of tables that people link, under the title of its last table."""
    studies: dict[str, set[str]] = {}
    for source in study.analysed_matrices():
        samples = {sample for part in source.parts for sample in part.sample_of.values()}
        people = set(map(study.patient_name, samples))
        linked = [title for title, own in studies.items() if not people.isdisjoint(map(study.patient_name, own))]
        samples = samples.union(*map(studies.pop, linked))
        studies[source.title] = samples
    return studies
