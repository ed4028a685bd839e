"""Tell a study's own data from what else its folder holds: outside cohorts, reference sets and summaries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lb_assets.assay.readers import Notes
from lb_assets.formats.tables.table import MISSING, TextTable
from lb_assets.study.labels import MAX_CLASSES, is_label_column
from lb_assets.study.levels import names_samples, patient_columns
from lb_assets.study.names import squash
from lb_assets.study.sheet import READS, loose, match_sheet
from lb_assets.survey.claim import Claims
from lb_assets.survey.copies import without_copies
from lb_assets.survey.layouts import Layout
from lb_assets.survey.orientation import has_label
from lb_assets.survey.readers import describe_kind
from lb_assets.survey.stacks import sample_key, stack
from lb_assets.wording import listing

_COLUMNS_TO_JUDGE = 60


@dataclass(frozen=True)
class _Data:
    """Files that are analysed together or not at all. `names` are their samples, as sheets know them."""

    tables: list[Layout]
    files: set[str]
    names: set[str]
    is_stated: bool = False


def focus(claims: Claims) -> Claims:
    """The claims to the study's own data, each number once."""
    return without_copies(_without_foreign_data(_without_summaries_of_groups(claims)))


def _without_summaries_of_groups(claims: Claims) -> Claims:
    """Without the matrices whose samples are the classes of another table, as in one of means."""
    small = [own for own in claims.tables.data if 1 < len(own.samples) <= MAX_CLASSES and not own.declared]
    classes = [own for sheet in claims.tables.sheets if small for own in _classes(sheet.table, claims.request.label)]
    summaries = {own.name: own.file for own in small if set(map(loose, own.samples)) in classes}
    if not summaries or len(summaries) == len(claims.tables.data):
        return claims
    why = "a value for each group, and none for a sample"
    notes = Notes(
        warnings=(f"Not analysed, having {why}: {listing(summaries, 8)}.",),
        ignored=dict.fromkeys(summaries.values(), f"it has {why}"),
    )
    return replace(claims, tables=claims.tables.without(summaries), notes=claims.notes + notes)


def _classes(table: TextTable, label: str | None) -> Iterator[set[str]]:
    """The classes of each column that holds groups, of two samples or more on average."""
    for name in table.columns[:_COLUMNS_TO_JUDGE]:
        cells = table.column(name)
        is_label = squash(name) == squash(label) if label else is_label_column(name, cells)
        if is_label and 2 * len(set(cells)) <= len(cells):
            yield {loose(cell) for cell in cells if cell}


def _without_foreign_data(claims: Claims) -> Claims:
    """Without the data that shares no sample and no patient with the tables that hold the groups.

    Reads, instruments' exports and declared tables always stay, as does all if those tables describe none of it.
    """
    data = list(_data(claims))
    if len(data) < 2:
        return claims
    sheets = [(own.table, _names(own, claims)) for own in claims.tables.sheets]
    sheets += [(match.table, set(match.id_of)) for _, match in claims.own_sheets]
    stated = {own.table.name for own in claims.tables.sheets if own.file == claims.stated_sheet}
    anchors = [
        (table, names)
        for table, names in sheets
        if (table.name in stated if stated else has_label(table, claims.request.label))
    ]
    start, others = [names for _, names in anchors], [*(names for _, names in sheets), *(own.names for own in data)]
    reached = _reach(start, others)
    if not all(own.is_stated or own.names & reached for own in data):  # only then is the slow matching needed
        for layout, (_, names) in zip(claims.tables.sheets, sheets, strict=False):
            if match := match_sheet(layout.without_features().table, claims.sources):
                names.update(match.id_of)
        reached = _reach(start, others)
    foreign = [own for own in data if not (own.is_stated or own.names & reached)]
    if not foreign or not any(own.names & reached for own in data):
        return claims
    files, tables = {file for own in foreign for file in own.files}, {t.name for own in foreign for t in own.tables}
    why = f"no sample or patient in common with {listing(dict.fromkeys(table.name for table, _ in anchors), 3)}"
    notes = Notes(
        warnings=(
            f"Not analysed, having {why}: {listing(sorted(files | tables), 8)}. List its samples there to add one.",
        ),
        ignored=dict.fromkeys([*files, *(table.file for own in foreign for table in own.tables)], f"it has {why}"),
    )
    parts = [part for part in claims.sample_parts if part.file.path not in files]
    return replace(claims, tables=claims.tables.without(tables), sample_parts=parts, notes=claims.notes + notes)


def _data(claims: Claims) -> Iterator[_Data]:
    """The reads, each matrix, each file of several samples, and of each kind the files of one sample.

    Tracks are left to the join, which may take them for annotation.
    """
    if claims.reads:
        names = claims.sources[READS]
        yield _Data([], set(), {*names, *(loose(name) for own in names.values() for name in own)}, is_stated=True)
    for members in stack(claims.tables.data):
        samples = {key for own in members for name in own.samples for key in (sample_key(name), loose(name))}
        yield _Data(members, set(), samples, any(own.declared for own in members))
    grouped = defaultdict(list)
    for part in (part for part in claims.sample_parts if not describe_kind(part.file.kind).may_be_annotation):
        grouped[part.file.kind, part.shares_file and part.file.path].append(part)
    for parts in grouped.values():
        samples = {key for part in parts for key in (part.key, loose(part.own_name))}
        files = {part.file.path for part in parts}
        yield _Data([], files, samples, not files.isdisjoint(claims.files.exports))


def _names(layout: Layout, claims: Claims) -> set[str]:
    """The names of a table's samples and patients."""
    table = layout.table
    keys = {*layout.id_columns, *filter(names_samples, table.columns), *patient_columns(table.columns, claims.request)}
    return {loose(cell) for key in keys for cell in table.column(key) if cell.casefold() not in MISSING}


def _reach(start: Sequence[set[str]], others: Sequence[set[str]]) -> set[str]:
    """The names in `start`, and in each of the `others` that a chain of shared names leads to."""
    reached = set[str]().union(*start)
    while joined := [names for names in others if names & reached and not names <= reached]:
        reached = reached.union(*joined)
    return reached
