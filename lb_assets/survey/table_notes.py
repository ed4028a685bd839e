"""What the report says of the tables that were not used, and the lines that would read them."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from lb_assets.assay.readers import Notes
from lb_assets.formats.tables.table import EmptyTable, RaggedRow, table_name
from lb_assets.options import SETTINGS_FILE
from lb_assets.study.declarations import UnknownTable
from lb_assets.study.names import is_word
from lb_assets.survey.declarations import TableId, shortened, toml_lines
from lb_assets.survey.long_tables import FaultyLongTable
from lb_assets.survey.tables import SeriesWithoutValues, Tables
from lb_assets.wording import counted, listing


def unknown_tables(tables: Tables, sheets: Collection[str], files: Collection[str]) -> dict[TableId, UnknownTable]:
    """Each table that nothing reads, with the declaration that would. Tables that one pattern fits share theirs.

    `sheets` are the names of the tables that were joined, and `files` are all that a pattern could fit.
    """
    unknown = {
        (file, part): own
        for (file, part), own in sorted(tables.unknown.items(), key=lambda pair: not pair[1].seems_data)
        if own.seems_data
        or not (table_name(PurePosixPath(file).name, part) in sheets or (file, part) in tables.described)
    }
    found: dict[TableId, UnknownTable] = {}
    for guess, members in shortened([own.guess for own in unknown.values()], files):
        keys = [(member.file, member.worksheet) for member in members]
        own, is_declared = unknown[keys[0]], keys[0] in tables.declarations.tables
        where = f"make this its entry in {SETTINGS_FILE}" if is_declared else f"add to {SETTINGS_FILE}"
        advice = f"{own.if_so}, {where}:\n\n{toml_lines([guess])}"
        fields = vars(own) | {"guess": guess, "file": keys[0][0], "count": len(keys), "advice": advice}
        found |= dict.fromkeys(keys, UnknownTable.model_validate(fields))
    return found


def closing_notes(
    tables: Tables, sheets: Collection[str], unknown: Mapping[TableId, UnknownTable], *, has_samples: bool
) -> Notes:
    """What is left to say of the tables once the samples are known. `sheets` are the names of those that were joined.

    Each unknown table gets the lines that would read it: in a warning if it seems to be data or nothing else is, and
    otherwise as the reason why its file is not used.
    """
    warnings = []
    ignored = {file: f"it describes the features of {matrix}" for (file, _), matrix in tables.described.items()}
    for (file, part), own in unknown.items():
        ignored.setdefault(file, f"it {own.why}")
        if file != own.file:
            continue
        others = f", like {counted(own.count - 1, 'other file')}" if own.count > 1 else ""
        advice = f"{own.why}{others}. {own.advice}"
        if own.seems_data or not has_samples:
            warnings.append(f"{table_name(file, part)} was not analysed: it {advice}")
        elif own.guess.use:
            ignored[file] = f"{part or 'it'} {advice}"
    warnings += [
        f"{name}: {listing(columns)} were taken as clinical values. If they are measurements to analyse, name them "
        "with --features."
        for name, columns in tables.clinical.items()
        if name in sheets
    ]
    used = [*tables.data, *(own for own in tables.sheets if own.table.name in sheets)]
    warnings += [
        f"{name} has another table from line {line}, which was not read. To use it, give it a worksheet of its own."
        for name, line in {own.name: own.table.next_table for own in used if own.table.next_table}.items()
    ]
    for (file, _), fault in tables.faults.items():
        if not has_samples and not isinstance(fault, EmptyTable):
            warnings.append(str(fault))
        elif isinstance(fault, FaultyLongTable):
            warnings.append(f"{file} was not analysed. {fault}")
        elif isinstance(fault, RaggedRow) and re.search(r"\.[ct]sv\b", file, re.IGNORECASE):
            warnings.append(f"{fault} It was not used.")
        if isinstance(fault, SeriesWithoutValues):
            ignored[file] = str(fault)
    return Notes(warnings=tuple(warnings), ignored=ignored)


def unused_worksheets(tables: Tables, sheets: Collection[str], exports: Collection[str]) -> Iterator[str]:
    """For each workbook that is used in part, the other worksheets, but for those that `lb.toml` sets aside.

    `sheets` are the names of the tables that were joined, and `exports` the files that an assay's reader took.
    """
    used = {(own.file, own.part) for own in (*tables.data, *(own for own in tables.sheets if own.table.name in sheets))}
    used |= {key for key, table in tables.events.items() if table.name in sheets}
    for file in dict.fromkeys(file for file, part in tables.seen if part and (file in exports or (file, part) in used)):
        parts = [part for own, part in tables.seen if own == file and part and (file, part) not in used]
        unused = [part for part in parts if (file, part) not in tables.declarations.tables]
        figures = [part for part in unused if is_word("figure", part)]
        for why, own in ("the data of figures", figures), ("", [part for part in unused if part not in figures]):
            if own:
                yield f"Not used in {file}{f', as {why}' if why else ''}: {listing(own, len(own))}."
