"""Survey a folder: recognise its files, claim them, join them into samples, and read the design.

Each step is a function of the one before. One that is blocked hands on what the earlier ones found, so that it can
still be shown. Only the first bytes of reads and of large matrices are read.
"""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lb_assets.assay.readers import Notes
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.formats.genome import natural_order
from lb_assets.options import SETTINGS_FILE, Options
from lb_assets.study.model import Sample, Study
from lb_assets.survey import hooks
from lb_assets.survey.claim import Claims, claim
from lb_assets.survey.design import Designed, design
from lb_assets.survey.event_tables import with_events
from lb_assets.survey.focus import focus
from lb_assets.survey.inventory import recognise
from lb_assets.survey.join import join
from lb_assets.survey.lb_toml import declare_survey
from lb_assets.survey.orientation import SHEET_NAME
from lb_assets.survey.outputs import compare_options
from lb_assets.survey.state import DataState
from lb_assets.survey.table_notes import closing_notes, unknown_tables, unused_worksheets
from lb_assets.wording import counted, listing

_SHEET_FILE = re.compile(rf"({SHEET_NAME.pattern}).*\.(csv|tsv|xlsx?)$", re.IGNORECASE)


def survey_folder(folder: Path, options: Options) -> DataState:
    """What a folder holds. Input that stops a run is recorded as a blocker, and not raised."""
    return _survey(folder, options)[0]


def survey_as_toml(folder: Path, options: Options) -> tuple[DataState, str]:
    """The survey, and the `lb.toml` that declares what it inferred. That is empty if no table was reached."""
    state, claims = _survey(folder, options)
    return state, "" if claims.notes.blockers else declare_survey(state, claims.tables, options)


def _survey(folder: Path, options: Options) -> tuple[DataState, Claims]:
    claims = focus(claim(recognise(folder, options), options))
    return _data_state(design(join(claims)), options), claims


def _data_state(designed: Designed, options: Options) -> DataState:
    """The record of a survey: its study, the assays that apply, and what became of each file."""
    claims, notes = designed.joined.claims, designed.notes
    study = replace(designed.study, samples=sorted(designed.study.samples, key=lambda s: natural_order(s.sample_id)))
    study, of_events = with_events(study, claims.tables.events, claims.request)
    notes += replace(of_events, used={**of_events.used, **notes.used})
    state = DataState(
        folder=claims.inventory.folder,
        options=options.stated(),
        study=study,
        sheet=designed.joined.sheet,
        genome_build=designed.genome_build,
        reference=claims.reference,
        resources=designed.resources,
        side_files=claims.side_files,
        archives=list(claims.inventory.archives),
        unused_worksheets=claims.tables.declarations.unused_worksheets,
    )
    if not notes.blockers:
        state, of_tables = _with_table_notes(state, claims, notes)
        blockers = () if study.usable else (_why_no_samples(state, of_tables.warnings, notes + of_tables),)
        notes = Notes.total(notes, of_tables, Notes(blockers=blockers))
    assays = hooks.applicable_assays(study, claims.assays if study.usable else [], state.settings())
    study, of_companions = _with_companions_in_use(study, assays)
    notes = Notes.total(notes, of_companions, _sample_notes(study))
    if designed.folder and not notes.blockers:
        notes += Notes(tuple(compare_options(claims.files, study.usable, state.settings())))
        notes += hooks.review(study, replace(designed.folder, options=state.settings(), assays=assays))
    files = replace(claims.files, found=designed.folder.claims) if designed.folder else claims.files
    notes += files.unused_content(notes)
    found = {"study": study, "signal_families": assays, "files": files.entries(notes)}
    state = state.model_copy(update=found | {"warnings": list(notes.warnings), "blockers": list(notes.blockers)})
    return state.model_copy(update={"next_actions": _next_actions(state, notes.advice)})


def _with_table_notes(state: DataState, claims: Claims, earlier: Notes) -> tuple[DataState, Notes]:
    """The tables that are unknown or faulty, and any file that is named like the sheet that is lacking."""
    sheets = [*(state.sheet.tables if state.sheet else []), *{event.table for event in state.events}]
    unknown = unknown_tables(claims.tables, sheets, list(claims.files.paths))
    notes = closing_notes(claims.tables, sheets, unknown, has_samples=bool(state.usable))
    if state.usable:
        notes += Notes(tuple(unused_worksheets(claims.tables, sheets, claims.files.exports)))
    passed_over = [] if state.sheet else filter(_SHEET_FILE.search, claims.files.of_kind("other"))
    notes += Notes(tuple(f"{name} was not used as the sheet: {earlier.reason(name)}." for name in passed_over))
    return state.model_copy(update={"unknown_tables": [own for (f, _), own in unknown.items() if f == own.file]}), notes


def _why_no_samples(state: DataState, of_tables: tuple[str, ...], notes: Notes) -> str:
    if faults := [sample.reason for sample in state.samples if sample.status == "failed"]:
        return "No sample can be read. " + " ".join(faults[:10])
    if any(sample.kinds for sample in state.samples):
        return "Every sample is excluded. Check --subset, --exclude and --sample-type, or pass --reset."
    ignored = {name: why.rstrip(".") for name, why in notes.ignored.items() if name not in notes.used}
    passed_over = [f"{why}." if why.startswith(name) else f"{name}: {why}." for name, why in ignored.items()]
    causes = list(dict.fromkeys([*of_tables, *notes.warnings])) or passed_over
    alone = ["It has a sample sheet, but no reads or features."] if state.sheet else []
    said = [f"{state.folder} holds no data that can be analysed.", *alone, *causes[:5], *state.design.questions]
    return " ".join([*said, *([] if of_tables else [_what_is_read()])])


def _what_is_read() -> str:
    return (
        "Add aligned reads (BAM, CRAM or SAM), fragment files, tables of measurements (wide or long; CSV, TSV or "
        f"Excel), or the results that one of these assays reads: {', '.join(FEATURE_BOOK)}. If a table here holds the "
        f"data, declare it in {SETTINGS_FILE}; `lb scan --toml` prints a start."
    )


def _sample_notes(study: Study) -> Notes:
    """What became of each sample's files."""
    holders = Counter(file.name for sample in study.samples for file in sample.files)
    used: dict[str, str] = {}
    ignored: dict[str, str] = {}
    for sample in study.samples:
        if sample.status == "ok" or sample.control_for is not None:
            used |= dict.fromkeys(sample.reads, f"reads of {sample.sample_id}")
            for file in sample.files:
                owner = sample.sample_id if holders[file.name] == 1 else counted(holders[file.name], "sample")
                used[file.name] = f"{file.kind.replace('_', ' ')} of {owner}"
            used |= dict.fromkeys(sample.tables, "a feature table")
        else:
            names = [*sample.reads, *(file.name for file in sample.files)]
            ignored |= dict.fromkeys(names, f"sample {sample.sample_id} {sample.status}: {sample.reason}")
    return Notes(used=used, ignored=ignored)


def _with_companions_in_use(study: Study, assays: list[str]) -> tuple[Study, Notes]:
    """White cells and tissue count as used where an assay reads them, and their patient has a sample of plasma."""
    read = {kind for name in assays if FEATURE_BOOK[name].companion_kinds for kind in FEATURE_BOOK[name].accepts}
    of_tissue = {kind for name in assays for kind in FEATURE_BOOK[name].tissue_kinds}
    if not read and not of_tissue:
        return study, Notes()
    paired: dict[str, Sample] = {}
    used: dict[str, str] = {}
    for patient in study.patients.values():
        for sample in patient.companions:
            role = f"{str(sample.material).replace('_', ' ')} of patient {patient.name}"
            kinds = {**sample.reads, **{file.name: file.kind for file in sample.files}}
            profiles = [name for name, kind in kinds.items() if kind in of_tissue and sample.material == "tissue"]
            used |= {name: role for name, kind in kinds.items() if kind in read or name in profiles}
            uses = [
                use for use, holds in (("the origin of variants", read), ("the tumour's profile", profiles)) if holds
            ]
            reason = f"the {role}: used for {listing(uses)}, and not compared with plasma" if uses else sample.reason
            paired[sample.sample_id] = sample.changed(reason=reason)
    alone = [s.sample_id for s in study.samples if s.material and not s.outside_subset and s.sample_id not in paired]
    cause = "no plasma sample has the same patient" if study.design.patient else "pass --patient to pair them"
    warnings = (f"The white cells or tissue of {listing(alone)} were not used: {cause}.",) if alone else ()
    return study.with_samples(paired.values()), Notes(warnings, used)


def _next_actions(state: DataState, advice: tuple[str, ...]) -> list[str]:
    if state.blockers:
        return ["Resolve the blocker, and scan again."]
    actions = [
        f"Run {listing(state.signal_families) or 'the analysis'} on {counted(len(state.usable), 'sample')}: lb run."
    ]
    if not state.reference and any(sample.reads for sample in state.usable):
        crams = any("cram" in sample.reads.values() for sample in state.usable)
        actions.append(
            "Pass --reference to measure end motifs and GC" + (", and to read the CRAM files." if crams else ".")
        )
    actions += advice
    if not (state.design.label or (state.sheet and state.sheet.columns)) and len(state.usable) > 1:
        actions.append("To compare groups, add a sample sheet with the columns sample_id and group.")
    return [*actions, *state.design.questions]
