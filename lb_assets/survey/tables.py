"""The plain tables of a folder: which hold data, which may describe samples, and which are unknown."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from lb_assets.assay.readers import FileHead, Notes
from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.tables import table_cells
from lb_assets.formats.tables.table import EmptyTable, TextTable, read_text_table
from lb_assets.formats.tables.table_cells import table_parts
from lb_assets.study.declarations import TableDeclaration
from lb_assets.study.design import DesignRequest
from lb_assets.study.events import holds_events
from lb_assets.study.levels import names_samples, patient_columns
from lb_assets.study.names import is_word
from lb_assets.study.sample_names import earlier_names
from lb_assets.study.sheet import loose
from lb_assets.survey.data_tables import (
    MIN_FEATURES_BESIDE_DATA,
    earn_claims,
    has_lost_matrix,
    is_wide,
    labelled_table,
    numbered_table,
    with_draws,
)
from lb_assets.survey.declarations import Declarations, TableId, export_columns
from lb_assets.survey.layouts import Layout, lay_out
from lb_assets.survey.orientation import (
    Hints,
    has_label,
    header_names,
    holds_statistics,
    listed_names,
)
from lb_assets.survey.read_names import names_by_folder
from lb_assets.survey.result_tables import (
    has_serial_burden,
    result_tables,
)
from lb_assets.survey.stacks import are_same_features, first_features
from lb_assets.survey.unknown_tables import Unknown

MIN_FEATURES_TO_MENTION = 3
_FEW_TABLES = 10
_HEADINGS_SHORTENED = 5000


class SeriesWithoutValues(InputError):
    """A GEO series matrix that is only a sheet."""


@dataclass(frozen=True)
class Tables:
    """`data` hold features. `sheets` may describe samples, and include the data with samples in rows.

    `seen` are all, used or not. `clinical` has, by a sheet's name, its columns that might have been features.
    `described` has, for a table about features, the matrix that has them. In a study without other data, the rows of
    the `results` are the samples; they are sheets too. The tables of `events` are neither data nor sheets.
    """

    data: list[Layout] = field(default_factory=list)
    sheets: list[Layout] = field(default_factory=list)
    declarations: Declarations = field(default_factory=Declarations)
    unknown: Mapping[TableId, Unknown] = field(default_factory=dict)
    faults: Mapping[TableId, InputError] = field(default_factory=dict)
    clinical: Mapping[str, list[str]] = field(default_factory=dict)
    described: Mapping[TableId, str] = field(default_factory=dict)
    seen: Sequence[TableId] = ()
    results: list[Layout] = field(default_factory=list)
    events: Mapping[TableId, TextTable] = field(default_factory=dict)

    @property
    def notes(self) -> Notes:
        """Why each file is not used, unless the join has a use or a better reason for it."""
        ignored = {file: "a table that is neither a sheet nor a matrix" for file, _ in self.seen}
        ignored |= {file: "not used, as declared" for (file, _), d in self.declarations.tables.items() if not d.use}
        return self.declarations.notes + Notes(ignored=ignored | {file: str(e) for (file, _), e in self.faults.items()})

    def without(self, names: Collection[str]) -> "Tables":
        """A copy in which these tables are neither data nor sheets."""
        data, sheets = ([own for own in layouts if own.name not in names] for layouts in (self.data, self.sheets))
        return replace(self, data=data, sheets=sheets)


def claim_tables(
    files: Mapping[str, FileHead],
    worksheets: Mapping[str, Sequence[str]],
    declarations: Declarations,
    read_names: Collection[str],
    request: DesignRequest,
    *,
    wants_data: bool,
) -> Tables:
    """Lay out the `files` that no reader took, and tell the matrices among them.

    Of a workbook that a reader did take, the given `worksheets` may be sheets. `read_names` are the samples that other
    files hold. A declared table that cannot be read as declared is an error.
    """
    outlines, faults, seen = _read_outlines(files, worksheets, declarations)
    events = {}
    for file, part in [key for key, table in outlines.items() if holds_events(table, request)]:
        if (file, part) not in declarations.tables and file != declarations.sheet:
            table = outlines.pop((file, part))
            try:
                events[file, part] = table if table.complete else read_text_table(files[file].path, part)
            except InputError as error:
                faults[file, part] = error
    hints = _hints(outlines, read_names, declarations.everywhere, request.label)
    layouts, misread = _lay_out_all(files, outlines, hints, declarations)
    layouts, faults = _named_by_folder(layouts), faults | misread
    figures = _figure_data(layouts, seen, request)
    layouts = [layout for layout in layouts if (layout.file, layout.part) not in figures]
    faults = {key: fault for key, fault in faults.items() if key not in figures}
    data: list[Layout] = []
    unknown: dict[TableId, Unknown] = {}
    if wants_data:
        plain = [layout for layout in layouts if layout.file not in worksheets]
        data, unknown = earn_claims(plain, hints, declarations, has_reads=bool(read_names))
        if not read_names and (serial := with_draws(plain, data, hints, request)):
            layouts, (data, unknown) = serial, earn_claims(serial, hints, declarations, has_reads=False)
        if not (read_names or data) and (nameless := numbered_table(layouts, unknown, hints, request)):
            layouts = [nameless if own.name == nameless.name else own for own in layouts]
            data = [nameless]
            del unknown[nameless.file, nameless.part]
        if not (read_names or data or has_lost_matrix(plain, unknown)):
            data = labelled_table(plain, unknown, request)
    as_data = {(layout.file, layout.part): layout for layout in data}
    sheets = [
        layout
        for layout in layouts
        if layout.orientation == "samples_in_rows" or (layout.file == declarations.sheet and layout.table.complete)
    ]
    results: list[Layout] = []
    if not data and not read_names:  # with nothing to describe, their rows would only contradict each other
        sheets = [layout for layout in sheets if (layout.file, layout.part) not in unknown]
        results = result_tables(sheets, request) if wants_data else []
        if has_lost_matrix(layouts, unknown) and not any(has_serial_burden(own, request) for own in results):
            results = []  # they are more likely the sheet of that table
    as_data |= {(layout.file, layout.part): layout for layout in results}
    clinical = {
        layout.table.name: layout.features
        for layout in sheets
        if wants_data and (layout.file, layout.part) not in {*as_data, *unknown}
        if len(layout.features) >= MIN_FEATURES_TO_MENTION and layout.is_mostly_features
    }
    sheets = [as_data.get((layout.file, layout.part)) or layout.as_sheet() for layout in sheets]
    described = _described_matrices(layouts, data)
    return Tables(data, sheets, declarations, unknown, faults, clinical, described, seen, results, events)


def _read_outlines(
    files: Mapping[str, FileHead], worksheets: Mapping[str, Sequence[str]], declarations: Declarations
) -> tuple[dict[TableId, TextTable], dict[TableId, InputError], list[TableId]]:
    """The first rows of each table, the fault of each that has none, and every table, used or not."""
    outlines, faults, seen = {}, {}, []
    for file, head in files.items():
        parts = _parts(head)
        if file in worksheets:
            parts = [
                part for part in parts if part in worksheets[file] or (part and (file, part) in declarations.tables)
            ]
        for part in parts:
            seen.append((file, part))
            stated = declarations.of(file, part) or TableDeclaration(file=file)
            if columns := export_columns(stated.value_kind) if file not in worksheets else None:
                raise InputError(f"{file} is declared to hold {stated.value_kind}, but lacks the columns {columns}.")
            try:
                if stated.use:
                    outlines[file, part] = _outline(head, part, stated.header_row)
            except InputError as error:
                fault = _fault(file, part, error, declarations)
                if file not in worksheets:  # there it is a page of notes, which the warning of unread worksheets names
                    faults[file, part] = fault
    return outlines, faults, seen


def _lay_out_all(
    files: Mapping[str, FileHead],
    outlines: Mapping[TableId, TextTable],
    hints: Mapping[TableId, Hints],
    declarations: Declarations,
) -> tuple[list[Layout], dict[TableId, InputError]]:
    """The layouts, and the other tables' faults. One that shows no direction lies like those with its headings."""
    layouts: dict[TableId, Layout] = {}
    faults = {}

    def attempt(key: TableId, own: Hints) -> None:
        try:
            layouts[key] = lay_out(*key, files[key[0]].path, outlines[key], own, declarations.of(*key))
        except InputError as error:
            layouts.pop(key, None)
            faults[key] = _fault(*key, error, declarations)

    for key in outlines:
        attempt(key, hints[key])
    sure = (own for own in layouts.values() if own.orientation == "samples_in_rows" and not own.is_guess)
    features = {name for own in sure if not (own.long or own.transposed) and is_wide(own) for name in own.features}
    for key in [key for key, own in layouts.items() if own.is_guess and not features.isdisjoint(own.table.columns)]:
        attempt(key, replace(hints[key], features=features))
    return list(layouts.values()), faults


def _parts(head: FileHead) -> list[str | None]:
    try:
        return table_parts(head.path)
    except (InputError, OSError):
        return [None]  # reading it says why


def _outline(head: FileHead, part: str | None, header_line: int | None) -> TextTable:
    try:
        return read_text_table(head.path, part, first_rows=True, header_line=header_line, cells=head.cells(part))
    except OSError as error:
        raise InputError(f"{head.path} cannot be read.") from error


def _fault(file: str, part: str | None, error: InputError, declarations: Declarations) -> InputError:
    """The fault to note. It is raised for a declared table, and for one past a limit, which may be the data."""
    if isinstance(error, limits.LimitError):
        raise InputError(f"{error} To go on without it, pass --exclude {file}.") from error
    if (file, part) in declarations.tables:
        raise error
    if part == table_cells.VALUES and isinstance(error, EmptyTable):
        return SeriesWithoutValues(f"{file} holds no values: add the series' supplementary counts to the folder.")
    return error


def _hints(
    outlines: Mapping[TableId, TextTable], read_names: Collection[str], everywhere: TableDeclaration, label: str | None
) -> dict[TableId, Hints]:
    """For each table, those of its names that the other tables and files have too."""
    wide = {key: table for key, table in outlines.items() if len(table.columns) > 2 or len(table.rows) < 5000}
    listed = {key: listed_names(table) for key, table in wide.items()}
    headers = {key: header_names(table) for key, table in wide.items()}
    times_listed = Counter(name for names in [*listed.values(), set(map(loose, read_names))] for name in names)
    times_in_header = Counter(name for names in headers.values() for name in names)
    with_groups = [key for key, table in wide.items() if has_label(table, label) and not holds_statistics(table)]
    times_grouped = Counter(name for key in with_groups for name in listed[key])
    hints = {}
    for key, table in outlines.items():
        own = {loose(name) for name in [*table.columns, *table.column(table.columns[0])]}
        spellings = {name: {name} for name in own}
        spellings |= {loose(name): _spellings(name) for name in table.columns[:_HEADINGS_SHORTENED]}
        elsewhere = {n for names in spellings.values() for n in names if times_listed[n] > (n in listed.get(key, ()))}
        pieces = PurePosixPath(key[0]).name.split(".")
        starts = (".".join(pieces[:end]) for end in range(len(pieces) - 1, 0, -1))
        hints[key] = Hints(
            listed={name for name, names in spellings.items() if names & elsewhere},
            in_headers={name for name in own if times_in_header[name] > (name in headers.get(key, ()))},
            everywhere=everywhere,
            label=label,
            file_sample=next((n for n in starts if times_listed[loose(n)] > (loose(n) in listed.get(key, ()))), None),
            grouped={name for name in own if times_grouped[name] > (key in with_groups and name in listed[key])},
        )
    return hints


def _spellings(heading: str) -> set[str]:
    """The names by which a sheet may list the sample of a column. R's X1, X2 and so on head features as often."""
    shorter = [*earlier_names(heading), *re.findall(r"^[^\W\d_]+\d{3,}(?=[._-])", heading)]
    return {loose(heading), *(loose(name) for name in shorter if not name.isdecimal())}


def _named_by_folder(layouts: list[Layout]) -> list[Layout]:
    """Files of one sample that have one name go by their folders, unless a sheet lists that name."""
    singles = {layout.file: layout for layout in layouts if layout.orientation == "one_sample"}
    if not singles:
        return layouts
    listed = {loose(name) for own in layouts if own.orientation == "samples_in_rows" for name in own.samples}
    names = names_by_folder(
        {file: name for file, layout in singles.items() for name in layout.samples if loose(name) not in listed},
        lambda one, other: are_same_features(first_features(singles[one]), first_features(singles[other])),
    )
    return [
        replace(layout, samples=dict.fromkeys([names[layout.file]], *layout.samples.values()))
        if layout.file in names and layout.orientation == "one_sample"
        else layout
        for layout in layouts
    ]


def _figure_data(layouts: list[Layout], seen: Iterable[TableId], request: DesignRequest) -> set[TableId]:
    """The worksheets that are named as figures, in a workbook whose others list its patients or samples.

    One that is declared, or that has many features of those samples, is none.
    """
    figures = {(file, part) for file, part in seen if part and is_word("figure", part)}
    listed: dict[str, set[str]] = defaultdict(set)
    for own in layouts if figures else ():
        keys = [*filter(names_samples, own.table.columns), *patient_columns(own.table.columns, request)]
        if keys and (own.file, own.part) not in figures:
            listed[own.file] |= {loose(cell) for key in keys for cell in own.table.column(key)}
    kept = {
        (own.file, own.part)
        for own in layouts
        if own.declared
        or (
            len(own.features) >= MIN_FEATURES_BESIDE_DATA
            and 2 * len(listed.get(own.file, set()).intersection(map(loose, own.samples))) > len(own.samples)
        )
    }
    return {key for key in figures - kept if key[0] in listed}


def _described_matrices(layouts: list[Layout], data: list[Layout]) -> dict[TableId, str]:
    """For each other table whose first names are those of a matrix's features, that matrix."""
    matrices, of_data = (
        {own.name: set(own.features) for own in data[:_FEW_TABLES] if len(own.id_columns) == 1},
        {own.name for own in data},
    )
    described = {}
    for layout in (layout for layout in layouts if layout.name not in of_data and not holds_statistics(layout.table)):
        names = set(layout.table.column((layout.id_columns or layout.table.columns)[0]))
        fits = (name for name, own in matrices.items() if 2 * len(names & own) > max(min(len(names), len(own)), 2))
        if layout.orientation != "one_sample" and (matrix := next(fits, None)):
            described[layout.file, layout.part] = matrix
    return described
