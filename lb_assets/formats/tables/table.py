"""Tables as people save them, their columns of numbers, and tables that are safe to open in a spreadsheet."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.tables.table_cells import Cells, read_cells
from lb_assets.vocabularies import any_of, vocabulary

if TYPE_CHECKING:
    import polars as pl

MISSING = frozenset(vocabulary("cells")["missing"])
NUMBER = re.compile(r"[-+]?(\d[\d,]*(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?|-?inf", re.IGNORECASE)
LIMIT_MARK = f"(?:{any_of('cells', 'above_mark')}|{any_of('cells', 'below_mark')})"
UNDETECTED = f"(?:{any_of('cells', 'below')}|{any_of('cells', 'no_product')})"
PAST_A_LIMIT = re.compile(f"{UNDETECTED}|{any_of('cells', 'above')}", re.IGNORECASE)  # in words, without the limit
SUMMARY = re.compile(r"(grand )?total|sum|mean|average|median", re.IGNORECASE)
DETECTION_P = re.compile(r".*detection[\W_]*p[\W_]*(val(ue)?s?)?[\W_]*\d*", re.IGNORECASE)  # after each array's beta
NO_PRODUCT = 40.0  # a well of a qPCR that had not crossed the threshold by this cycle
NO_PRODUCT_CODES = (-1, 0, 99, 999)  # what instruments write for it; no cycle is any of these
ROW_NUMBER = "#"  # the key of a table whose rows have no names; no column is named so
NO_HEADER = 0  # the header's line in a table that has none
REPEAT_MARK = "\t"  # between a repeated column name and its position; no name has a tab of its own
NAMED_LIMIT = r"^([<>≤≥]=?)\s*(?i:[lu]?lo[dq])[\s(:=]+([\d.,]+)\)?$"  # as `<LOD (0.5)`
GROUPING = r"[ '\u2019\u00a0\u202f]"  # of thousands
_MEASUREMENT = re.compile(rf"{LIMIT_MARK}?\s*\u2212?({NUMBER.pattern})|{NAMED_LIMIT}", re.IGNORECASE)
_UNIT = re.compile(any_of("cells", "unit"))
_GROUPING = re.compile(rf"(?<=\d)(\.|{GROUPING})(?=\d{{3}}\b)")
_LINES_TO_JUDGE, _ROWS_TO_JUDGE, _FEW_CELLS = 50, 40, 5
_ROWS_WITHOUT_HEADER = 200
_SPREADSHEET_DATE = re.compile(
    r"\d{1,2}-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-\d\d)?|(mar|sep|oct|dec)-\d\d"
    r"|\d{4}-\d\d-\d\d([ T]00:00:00)?|\d{1,2}/\d{1,2}/\d{2,4}",
    re.IGNORECASE,
)
DATE_PATTERN = f"(?i)^({_SPREADSHEET_DATE.pattern})$"


class EmptyTable(InputError):
    """A table with no rows under a header."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has no rows under a header.")


class RaggedRow(InputError):
    """A row with more or fewer fields than its header."""


@dataclass(frozen=True)
class TextTable:
    """Trimmed cells under unique column names. `lines` are the rows' numbers in the file.

    `short_rows` has the line and the field count of each row that ended early; those are padded. `fields` has each
    column's position in a row of `width` fields. `complete` is false if only the first rows were read.
    `next_table` is the line at which a worksheet goes on with another table, which was not read. `usual_cells`
    is how many cells the fuller of its first rows fill.
    """

    name: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    short_rows: dict[int, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    width: int = 0
    separator: str | None = None
    complete: bool = True
    header_line: int = 1
    next_table: int | None = None
    usual_cells: int = 0

    def column(self, name: str) -> list[str]:
        index = self.columns.index(name)
        return [row[index] for row in self.rows]

    def select(self, names: list[str]) -> "TextTable":
        position = {name: index for index, name in enumerate(self.columns)}
        if absent := [name for name in names if name not in position]:
            raise InputError(f"{self.name} has no column {absent[0]!r} in the row that heads most of its cells.")
        indices = [position[name] for name in names]
        return replace(self, columns=names, rows=[[row[index] for index in indices] for row in self.rows])

    def names(self, key: Sequence[str]) -> list[str]:
        """Each row's feature, by one column or several: `chr1:100-200` for a locus. It is empty if any cell is."""
        if len(key) == 1:
            return self.column(key[0])
        rows = self.select(list(key)).rows
        is_locus = len(key) == 3 and any(row[1][:1].isdecimal() for row in rows)
        return [("{}:{}-{}".format(*row) if is_locus else ":".join(row)) if all(row) else "" for row in rows]

    def keyed(self, key: Sequence[str]) -> "TextTable":
        """With a column, headed `key_heading(key)`, that names each row: by the cells of `key`, or by its number."""
        if list(key) == [ROW_NUMBER]:
            names = [f"row_{number}" for number in range(1, len(self.rows) + 1)]
        elif len(key) > 1:
            names = ["_".join(cells) if all(cells) else "" for cells in self.select(list(key)).rows]
        else:
            return self
        rows = [[name, *row] for name, row in zip(names, self.rows, strict=True)]
        return replace(self, columns=[key_heading(key), *self.columns], rows=rows)

    def refuse_short_rows(self, lines: Iterable[int] | None = None) -> None:
        """Raise if a row ended early. With `lines`, only those short rows count."""
        if line := next(iter(self.short_rows if lines is None else lines), None):
            fields = f"{self.short_rows[line]} fields under a header of {len(self.columns)}"
            raise RaggedRow(f"{self.name}, line {line}: {fields}.")

    def transposed(self) -> "TextTable":
        header, *rows = map(list, zip(self.columns, *self.rows, strict=True))
        _require_unique(header, self.name, "rows")
        lines = list(range(2, len(rows) + 2))
        return TextTable(self.name, header, rows, lines, self.short_rows, header_line=self.header_line)


def key_heading(key: Sequence[str]) -> str:
    return " + ".join(key)


def column_name(heading: str) -> str:
    return " ".join(heading.lstrip("# ").split())


def table_name(file_name: str, part: str | None) -> str:
    return f"{file_name} [{part}]" if part else file_name


def table_title(file: str, part: str | None) -> str:
    """What a table's author called it: its worksheet, or its file without folders and endings."""
    return part or re.sub(r"(?i)(\.(csv|tsv|txt|tab|xlsx?|parquet|gz))+$", "", Path(file).name)


def read_text_table(
    path: Path,
    part: str | None = None,
    *,
    first_rows: bool = False,
    may_repeat: bool = False,
    header_line: int | None = None,
    may_overrun: bool = False,
    cells: Cells | None = None,
) -> TextTable:
    """One table of a file. Titles, a row of units, footnotes, closing totals and empty rows and columns are dropped.

    Without `header_line`, the header is the first full row. With `may_overrun`, cells past its end are passed over.
    `cells` spare the reading, for a caller that has them.
    """
    name, cells = table_name(path.name, part), cells or read_cells(path, part, first_rows=first_rows)
    rows = [(line, [cell.strip() for cell in row]) for line, row in enumerate(cells.rows, 1)]
    rows = [(line, row) for line, row in rows[(header_line or 1) - 1 :] if any(row)]
    if len(rows) < 2:
        raise EmptyTable(name)
    if not header_line:
        usual = _usual_cells(rows)
        full = min(usual, max(2, 0.6 * usual))
        rows = list(dropwhile(lambda own: _named_cells(own[1]) < full, rows)) or rows
        if headings := _lacking_header([row for _, row in rows[:_ROWS_WITHOUT_HEADER]]):
            rows.insert(0, (NO_HEADER, headings))
    (header_line, header), usual = rows[0], _usual_cells(rows)
    body = [(line, row) for line, row in rows[1:] if row != header and not is_remark(row, usual)]
    if len(body) > 1 and _holds_units(body[0][1]):
        del body[0]
    next_table = _next_table(header, body) if cells.separator is None else None
    body = [(line, row) for line, row in body if line < next_table] if next_table else body
    limits.check_table(len(body), len(header), name)
    if may_overrun:
        body = [(line, row[: len(header)]) for line, row in body]
    while cells.complete and body and SUMMARY.fullmatch(body[-1][1][0]):
        body.pop()
    if not body:
        raise EmptyTable(name)
    if all(len(row) == len(header) + 1 for _, row in body) and any(row[-1] for _, row in body):
        header = ["", *header]  # R leaves the row names without a heading
    widths = {line: len(row) for line, row in body}
    for line, row in body:
        if any(row[len(header) :]):
            raise RaggedRow(f"{name}, line {line}: {len(row)} fields under a header of {len(header)}.")
        row += [""] * (len(header) - len(row))
    kept = [index for index, title in enumerate(header) if title or any(row[index] for _, row in body)]
    if cells.complete and not may_repeat and first_repeat(header):  # a column that a join wrote twice is one
        first = {(header[at], *(row[at] for _, row in body)): at for at in reversed(kept)}
        kept = sorted({*first.values(), *(at for at in kept if DETECTION_P.fullmatch(header[at]))})
    columns = [column_name(header[index]) or f"column {index + 1}" for index in kept]
    first_at = {title: index for index, title in reversed(list(enumerate(columns)))}
    columns = [
        f"{c}{REPEAT_MARK}{index + 1}" if first_at[c] != index and (may_repeat or DETECTION_P.fullmatch(c)) else c
        for index, c in enumerate(columns)
    ]
    _require_unique(columns, name, "columns")
    return TextTable(
        name,
        columns,
        [row if len(row) == len(kept) else [row[index] for index in kept] for _, row in body],
        list(widths),
        {line: width for line, width in widths.items() if width <= kept[-1]},
        dict(zip(columns, kept, strict=True)),
        max(widths.values()),
        cells.separator,
        cells.complete,
        header_line,
        next_table,
        usual,
    )


def write_tsv(path: Path, frame: "pl.DataFrame") -> None:
    """Missing values are empty. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import polars as pl

    formula = r"^([=+\-@\t\r])"
    safe = frame.with_columns(pl.col(pl.String).str.replace(formula, "'${1}"), pl.col(pl.Float64).fill_nan(None))
    safe.columns = [re.sub(formula, r"'\1", name) for name in safe.columns]
    path.parent.mkdir(parents=True, exist_ok=True)
    safe.with_columns(pl.col(pl.String).replace("", None)).write_csv(path, separator="\t")


def _named_cells(row: list[str]) -> int:
    """Pandas fills out a title's row with `Unnamed: 1` and so on, and heads an index `Unnamed: 0`."""
    return sum(bool(cell) and not (cell.startswith("Unnamed: ") and cell[9:] != "0") for cell in row)


def _usual_cells(rows: list[tuple[int, list[str]]]) -> int:
    """How many cells the fuller of the first rows fill."""
    filled = sorted(sum(map(bool, row)) for _, row in rows[:_LINES_TO_JUDGE])
    return filled[len(filled) * 3 // 4]


def _series(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _lacking_header(rows: list[list[str]]) -> list[str] | None:
    """Headings for a list whose first row is like the rest: an ID of their series, their classes, and numbers.

    The columns go by their kind, as `text 1` and `numbers 1`, so that two such lists never mix classes with numbers.
    """
    first, *others = rows
    ids = [_series(row[0]) for row in rows]
    is_one_of_series = "#" in ids[0] and ids[0] in ids[1:] and not first_repeat(row[0] for row in rows)
    if not is_one_of_series or any(len(row) != len(first) for row in others):
        return None
    kinds = []
    for index, cell in enumerate(first[1:], 1):
        below = [row[index] for row in others if row[index].casefold() not in MISSING]
        if all(map(NUMBER.fullmatch, below)) and (NUMBER.fullmatch(cell) or cell.casefold() in MISSING):
            kinds.append("numbers")
        elif cell in below:
            kinds.append("text")
        else:
            return None
    headings = [f"{kind} {kinds[: at + 1].count(kind)}" for at, kind in enumerate(kinds)]
    is_one_value = len(first) == 2 and re.fullmatch(r"-?\d+\.\d+", first[1])
    return ["", *headings] if "text" in kinds or is_one_value else None


def _next_table(header: list[str], body: list[tuple[int, list[str]]]) -> int | None:
    """Where another table starts: after a gap and any title, with new headings over the columns that held numbers."""
    for at in range(2, len(body)):
        if body[at][0] == body[at - 1][0] + 1:
            continue
        row = next((row for _, row in body[at : at + 3] if sum(map(bool, row)) > 1), [])
        if any(map(_MEASUREMENT.fullmatch, row)) or 2 * len(set(row) & set(header) - {""}) > len(set(row) - {""}):
            continue
        above = [own for _, own in body[max(at - _FEW_CELLS, 0) : at]]
        if row and "#" in (series := _series(row[0])) and any(_series(own[0]) == series for own in above):
            continue  # the next sample, with words in place of its numbers
        headings = [
            cell
            for index, cell in enumerate(row)
            if cell.casefold() not in MISSING and not PAST_A_LIMIT.fullmatch(cell)
            if all(index < len(own) and NUMBER.fullmatch(own[index]) for own in above)
        ]
        if len(set(headings)) == len(headings) > 1:
            return body[at][0]
    return None


def _holds_units(row: list[str]) -> bool:
    """Whether the row under the header has no name of its own, and only units."""
    cells = (cell.casefold().strip("()[]") for cell in row[1:])
    return row[0].casefold() in ("", "unit", "units") and all(c in MISSING or _UNIT.fullmatch(c) for c in cells)


def is_remark(row: list[str], usual_cells: int) -> bool:
    """A comment, or a footnote: prose alone on its row. A `#` that starts a full row is part of an ID.

    `# CTC` before nothing but numbers is a feature, and `# S03` before a label is a row that was commented out.
    """
    if row[0].startswith("#"):
        values = [re.sub(rf"^{LIMIT_MARK}\s*(?=\d)", "", cell) for cell in row[1:] if cell.casefold() not in MISSING]
        is_numbers = values and all(NUMBER.fullmatch(cell) or PAST_A_LIMIT.fullmatch(cell) for cell in values)
        return (row[0].startswith("# ") and not is_numbers) or 2 * sum(map(bool, row)) <= usual_cells
    is_prose = row[0].startswith(("*", "†", "`")) or ": " in row[0] or row[0].count(" ") >= 3
    return usual_cells > 1 and is_prose and not any(row[1:])


def _require_unique(names: list[str], table: str, what: str) -> None:
    if repeat := first_repeat(names):
        first, second = repeat
        raise InputError(f"{table} has two {what} named {names[first]!r}: numbers {first + 1} and {second + 1}.")


def first_repeat(names: Iterable[Hashable]) -> tuple[int, int] | None:
    """The two positions of the first name that comes again."""
    first_at: dict[Hashable, int] = {}
    return next(((first_at[name], at) for at, name in enumerate(names) if first_at.setdefault(name, at) != at), None)


def numeric_columns(table: TextTable) -> list[str]:
    """Those that mostly hold numbers, or nothing, in a spread of the rows. A sparse one goes by the cells it has."""
    rows = table.rows[:: len(table.rows) // _ROWS_TO_JUDGE + 1]
    numeric = []
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in rows if row[index].casefold() not in MISSING]
        if len(cells) < _FEW_CELLS and len(rows) < len(table.rows):
            filled = (row[index] for row in table.rows if row[index].casefold() not in MISSING)
            cells = list(islice(filled, _ROWS_TO_JUDGE))
        rest = [cell for cell in cells if not _MEASUREMENT.fullmatch(_GROUPING.sub("", cell))]
        # "Not detected" goes with numbers, and also with "detected".
        if sum(not PAST_A_LIMIT.fullmatch(cell) for cell in rest) <= len(cells) - len(rest):
            numeric.append(name)
    return numeric


def are_row_numbers(heading: str, cells: Collection[str]) -> bool:
    """Whether a column has no heading, and whole numbers of which some are small, as pandas and R number rows."""
    is_unnamed = heading in ("column 1", "Unnamed: 0", "...1")
    return is_unnamed and all(map(str.isdecimal, cells)) and any(len(cell) < 3 for cell in cells)


def looks_like_a_date(name: str) -> bool:
    return bool(_SPREADSHEET_DATE.fullmatch(name))
