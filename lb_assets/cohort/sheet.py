"""The sample sheet: which of its rows describes which data."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from lb_assets.cohort.design import squash
from lb_assets.formats.table import MISSING, TextTable

_ID_COLUMN = re.compile(r"sample(id|name|identifier)?|specimen(id)?|id|name")
_FILE_COLUMN = re.compile(r"(bam|cram|fragments?|input)?(file|path|filename|filepath)?s?|run(id|accession)?|lane(id)?")
_FILE_NAME = re.compile(r"\.(bam|cram|sam|bed|gz|bgz|tsv)$", re.IGNORECASE)
_SAMPLE_TYPES = {"plasma", "serum", "blood", "cfdna", "urine", "tumor", "tumour", "normal", "tissue", "wbc"}


@dataclass(frozen=True)
class SheetMatch:
    """`sample_of` maps each matched piece of data to its sample. `named_files` were listed one by one."""

    table: TextTable
    id_column: str
    key_column: str
    sample_of: dict[str, str]
    named_files: bool

    def cells(self) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
        """Each sample's cells without the missing ones, and the columns in which its rows disagree."""
        spellings = {column: _usual_spellings(self.table.column(column)) for column in self.columns}
        cells: dict[str, dict[str, str]] = defaultdict(dict)
        first_line: dict[str, int] = {}
        conflicts = {}
        for line, values in zip(self.table.lines, self.table.rows, strict=True):
            row = dict(zip(self.table.columns, values, strict=True))
            if not (sample := row[self.id_column]):
                continue
            first_line.setdefault(sample, line)
            known = cells[sample]
            for column in self.columns:
                if row[column].casefold() not in MISSING:
                    value = spellings[column][_plain(row[column])]
                    if known.setdefault(column, value) != value:
                        conflicts[column] = (
                            f"{self.table.name}, lines {first_line[sample]} and {line}: sample {sample} has "
                            f"both {known[column]!r} and {value!r} in column {column!r}."
                        )
        return dict(cells), conflicts

    @property
    def columns(self) -> list[str]:
        return [column for column in self.table.columns if column not in (self.id_column, self.key_column)]


def match_sheet(table: TextTable, names: Mapping[str, Sequence[str]]) -> SheetMatch | None:
    """Join a table to the data through the column that names most of it.

    `names` gives, for each piece of data, the names that it may go by, the most specific first.
    """
    matches = {column: _match_column(table.column(column), names) for column in table.columns}
    key_column = max(
        table.columns,
        key=lambda column: (
            len(set(matches[column].values())),
            len(matches[column]),
            _lists_files(table, column),
            bool(_ID_COLUMN.fullmatch(squash(column))),
        ),
    )
    if not matches[key_column]:
        return None
    named_files = _lists_files(table, key_column)
    id_columns = [
        column
        for column in table.columns
        if _ID_COLUMN.fullmatch(squash(column)) and not _SAMPLE_TYPES & set(map(squash, table.column(column)))
    ]
    id_column = (
        min(id_columns, key=lambda c: not squash(c).startswith("sample")) if named_files and id_columns else key_column
    )
    ids = table.column(id_column)
    sample_of = {data: ids[row] for data, row in matches[key_column].items() if ids[row]}
    return SheetMatch(table, id_column, key_column, sample_of, named_files)


def _lists_files(table: TextTable, column: str) -> bool:
    return bool(_FILE_COLUMN.fullmatch(squash(column))) or any(map(_FILE_NAME.search, table.column(column)))


def _match_column(cells: list[str], names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The row of each piece of data: by exact spelling, or else by one that fits a single entry."""
    exact: dict[str, int] = {}
    loose: dict[str, dict[str, int]] = defaultdict(dict)
    for row, cell in enumerate(cells):
        entries = re.split(r"\s*[;,|]\s*", cell) if _FILE_NAME.search(cell) else [cell]
        for entry in filter(None, entries):
            exact.setdefault(entry, row)
            parts = PurePosixPath(entry.replace("\\", "/")).parts if _FILE_NAME.search(entry) else (entry,)
            for depth in range(len(parts)):
                loose[_loose("/".join(parts[depth:]))].setdefault(entry, row)
    rows = {}
    for data, candidates in names.items():
        for name in candidates:
            if name in exact or len(loose.get(_loose(name), ())) == 1:
                rows[data] = exact[name] if name in exact else next(iter(loose[_loose(name)].values()))
                break
    return rows


def _loose(name: str) -> str:
    return re.sub(r"[-_.\s]+", "_", name.casefold())


def _plain(value: str) -> str:
    return " ".join(value.casefold().split())


def _usual_spellings(values: list[str]) -> dict[str, str]:
    """ "Cancer" and "cancer" are one class, under its commonest spelling."""
    return {_plain(value): value for value, _ in reversed(Counter(values).most_common())}
