"""The second step of the survey: which reader has each file, and which samples it holds."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lb_assets.assay.readers import Notes
from lb_assets.assay.registry import FEATURE_BOOK, assay_named
from lb_assets.errors import InputError
from lb_assets.formats.kinds import CALLS_KIND, READ_KINDS, FileKind
from lb_assets.options import Options, Settings
from lb_assets.study.declarations import TableDeclaration
from lb_assets.study.design import DesignRequest
from lb_assets.study.names import find_name
from lb_assets.study.sheet import READS, SAMPLE_FILES, Names, SheetMatch
from lb_assets.survey.claimed import ClaimedFiles, claim_files
from lb_assets.survey.declarations import Declarations, TableId, find_declarations
from lb_assets.survey.inventory import Inventory
from lb_assets.survey.orientation import SHEET_NAME
from lb_assets.survey.outputs import without_repeated_outputs
from lb_assets.survey.read_names import ReadFile, sheet_names
from lb_assets.survey.readers import sample_file_kinds
from lb_assets.survey.reads import chemistry_of_file, find_reference, read_files
from lb_assets.survey.result_tables import has_outcomes
from lb_assets.survey.sample_parts import SamplePart, export_sheets, find_sample_parts, without_unlisted
from lb_assets.survey.stacks import sheet_sources
from lb_assets.survey.tables import Tables, claim_tables


@dataclass(frozen=True)
class Claims:
    """The data of a folder, before any sheet is joined to it. `options` include what declarations state.

    `notes` include those of the inventory. If they have a blocker, only `files` is known.
    """

    inventory: Inventory
    files: ClaimedFiles
    options: Options
    notes: Notes
    assays: list[str] = field(default_factory=list)
    reads: list[ReadFile] = field(default_factory=list)
    sample_parts: list[SamplePart] = field(default_factory=list)
    tables: Tables = field(default_factory=Tables)
    stated_sheet: str | None = None
    reference: Path | None = None
    request: DesignRequest = field(default_factory=DesignRequest)

    @property
    def sources(self) -> dict[str, Names]:
        """The names by which a sheet may list the data, for each source, since a sheet may have a column for each."""
        of_files: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for part in self.sample_parts:
            of_files[f"{SAMPLE_FILES} {part.file.kind}"][part.key] = part.names
        of_reads = {READS: sheet_names(self.reads)} if self.reads else {}
        return {**of_reads, **of_files, **sheet_sources([*self.tables.data, *self.tables.results])}

    @property
    def own_sheets(self) -> list[tuple[str, SheetMatch]]:
        """What each export says of its own samples."""
        return export_sheets(self.files, self.sample_parts)

    @property
    def side_files(self) -> dict[str, FileKind]:
        """The exports of no sample, such as a plate of controls."""
        return {name: export.kind for name, export in self.files.exports.items() if not export.samples}


def claim(inventory: Inventory, options: Options) -> Claims:
    """Input that stops a run is a blocker among the notes, so that the files can still be shown."""
    files = claim_files(inventory)
    try:
        declarations = _declarations(files, inventory.excluded, options)
        files = files.without_worksheets(declarations.unused_worksheets)
        files = files.with_kinds({name: "table" for name in files.found if name in declarations.plain})
        declarations = _without_unread_worksheets(declarations, files)
        claims = _claim_data(inventory, files, declarations, options)
        last_resorts = {name: own.if_only_data for name, own in files.found.items() if own.if_only_data}
        if last_resorts and not _has_data(claims):
            claims = _claim_data(
                inventory, replace(files, found={**files.found, **last_resorts}), declarations, options
            )
    except InputError as error:
        claims = Claims(inventory, files, options, Notes(blockers=(str(error),)))
    return replace(claims, notes=Notes.total(inventory.notes, claims.files.reasons(), claims.notes))


def _has_data(claims: Claims) -> bool:
    """Series of other values, without tumour DNA or survival, are a study only if there is nothing else."""
    results = claims.tables.results
    return any(has_outcomes(own, claims.request) for own in results) if results else bool(claims.sources)


def chosen_assays(options: Options) -> list[str]:
    stated = [assay_named(name) or name for name in options.assay or FEATURE_BOOK]
    chosen = [find_name(name, list(FEATURE_BOOK), "--assay", "known assay") for name in stated]
    return [name for name in FEATURE_BOOK if name in chosen]


def _declarations(files: ClaimedFiles, excluded: Collection[str], options: Options) -> Declarations:
    if not options.sheet:
        return find_declarations(files.paths, excluded, options, None)
    if not options.sheet.is_file():
        raise InputError(f"The sheet {options.sheet} does not exist.")
    sheet = files.name_of(options.sheet)
    return find_declarations(files.paths | {sheet: files.path(sheet)}, excluded, options, sheet)


def _without_unread_worksheets(declarations: Declarations, files: ClaimedFiles) -> Declarations:
    """The worksheets that a reader could not read are set aside, unless they are declared."""
    unread: dict[TableId, TableDeclaration] = {
        (name, part): TableDeclaration(file=name, worksheet=part, use=False)
        for name, own in files.found.items()
        for part in own.unread_parts
    }
    return replace(declarations, tables={**unread, **declarations.tables})


def _claim_data(inventory: Inventory, files: ClaimedFiles, declarations: Declarations, options: Options) -> Claims:
    assays = chosen_assays(options)
    accepted = {kind for name in assays for kind in FEATURE_BOOK[name].accepts}
    files, of_options = _without_files_of_options(files, options)
    files, of_outputs = without_repeated_outputs(files)
    of_readers = Notes(tuple(text for own in files.found.values() for text in own.warnings))
    files, of_sheets = _with_doubtful_exports_as_tables(files)
    files = files.set_aside(_unaccepted(files, accepted, options))
    side_files = Notes(used={name: export.reason for name, export in files.exports.items() if not export.samples})

    reference, of_reference = find_reference(files, options.reference)
    reads, of_reads = read_files(files, options)
    parts, of_parts = find_sample_parts(files)
    optional = set(files.of_kind("intervals"))  # data only if a sheet lists them
    names = sheet_names(reads) | {part.key: part.names for part in parts}
    known = {name for key, own in names.items() if key not in optional for name in own}
    sheet = files.name_of(options.sheet) if options.sheet else None
    request = DesignRequest.model_validate({**declarations.design, **options.stated()})
    tables = _claim_tables(files, declarations, sheet, known, request, wants_data="table" in accepted)
    notes = of_options, of_outputs, of_readers, of_sheets, side_files, of_reference, of_reads, of_parts, tables.notes
    return Claims(
        inventory,
        files,
        declarations.under(options),
        Notes.total(*notes),
        assays=assays,
        reads=reads,
        sample_parts=without_unlisted(parts, optional, tables.sheets),
        tables=tables,
        stated_sheet=declarations.sheet,
        reference=reference,
        request=request,
    )


def _without_files_of_options(files: ClaimedFiles, options: Options) -> tuple[ClaimedFiles, Notes]:
    """A file that an option names serves every sample, and is not taken for a sample or a table."""
    options.model_copy(update={"reference": None}).require_files()
    named = options.files(name for name in Settings.model_fields if name != "reference")
    option_of = {files.name_of(path): option for path, option in named.items()}
    with_samples = {
        name for name, own in files.found.items() if name in option_of and own.also_serves == option_of[name]
    }
    used = {name: f"the file of --{option}" for name, option in option_of.items()}
    return files.set_aside({name: "" for name in used if name not in with_samples}), Notes(used=used)


def _with_doubtful_exports_as_tables(files: ClaimedFiles) -> tuple[ClaimedFiles, Notes]:
    """Beside other data, an export that may be the sample sheet is taken for that."""
    doubtful = {name: export for name, export in files.exports.items() if export.if_sheet}
    others = [name for name in files.of_kind("table") if not SHEET_NAME.search(name)]
    others += [name for name in files.of_kind(*READ_KINDS, *sample_file_kinds()) if name not in doubtful]
    if not others:
        return files, Notes()
    warnings = (
        f"{name} was taken as a sheet, and not as a {own.reason}. {own.if_sheet}" for name, own in doubtful.items()
    )
    return files.with_kinds(dict.fromkeys(doubtful, "table")), Notes(tuple(warnings))


def _unaccepted(files: ClaimedFiles, accepted: set[FileKind], options: Options) -> Mapping[str, str]:
    """The samples' files that no chosen assay reads, each with the reason."""
    unread, reasons = {*READ_KINDS, *sample_file_kinds()} - accepted, {}
    for name, own in files.found.items():
        if own.kind in unread and own.kind in READ_KINDS:
            if CALLS_KIND not in accepted or not chemistry_of_file(files, name, options):
                reasons[name] = "reads, which --assay leaves out"
        elif own.kind in unread:
            reasons[name] = "data that no chosen assay reads"
        elif own.if_listed in unread:
            reasons[name] = own.reason
    return reasons


def _claim_tables(
    files: ClaimedFiles,
    declarations: Declarations,
    sheet: str | None,
    known: set[str],
    request: DesignRequest,
    *,
    wants_data: bool,
) -> Tables:
    """The plain tables, and the worksheets beside exports. `known` are the names of the other files' samples."""
    declared = {file for file, _ in declarations.tables}
    worksheets = {
        name: own.other_parts
        for name, own in files.found.items()
        if own.other_parts or (name in declared and name in files.exports)
    }
    heads = {name: files.head(name) for name in [*filter(None, [sheet]), *files.of_kind("table"), *worksheets]}
    return claim_tables(heads, worksheets, declarations, known, request, wants_data=wants_data)
