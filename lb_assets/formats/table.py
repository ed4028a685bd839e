"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import csv
import io
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from typing import TYPE_CHECKING

from lb_assets.errors import InputError
from lb_assets.formats.files import open_decompressed, read_ends

if TYPE_CHECKING:
    import polars as pl

MAX_TEXT_TABLE_BYTES = 256 << 20
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "missing", "unknown", "-", "."})
_SEPARATORS = "\t;,|"
_LINES_TO_JUDGE = 50
_FIRST_ROWS_BYTES = 1 << 20


@dataclass(frozen=True)
class TextTable:
    """Trimmed cells under unique column names. `lines` are the rows' numbers in the file.

    `short_rows` has the line and the field count of each row that ended early. Those are padded.
    """

    name: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    short_rows: dict[int, int]

    def column(self, name: str) -> list[str]:
        index = self.columns.index(name)
        return [row[index] for row in self.rows]


def read_text_table(path: Path, *, first_rows: bool = False) -> TextTable:
    """A CSV, TSV or the first worksheet of a workbook. Titles, notes, empty rows and columns are dropped."""
    cells = _worksheet_rows(path) if read_ends(path, 2)[0] == b"PK" else _text_rows(path, first_rows)
    rows = [(line, [cell.strip() for cell in row]) for line, row in enumerate(cells, 1)]
    rows = [(line, row) for line, row in rows if any(row)]
    if len(rows) < 2:
        raise InputError(f"{path.name} has no rows under a header.")
    filled = [sum(map(bool, row)) for _, row in rows[:_LINES_TO_JUDGE]]
    usual = sorted(filled)[len(filled) * 3 // 4]
    first = next(index for index, count in enumerate(filled) if count >= min(usual, max(2, 0.6 * usual)))
    header = rows[first][1]
    body = [(line, row) for line, row in rows[first + 1 :] if row != header and not row[0].startswith("#")]
    if body and all(len(row) == len(header) + 1 for _, row in body) and any(row[-1] for _, row in body):
        header = ["", *header]  # R leaves the row names without a heading
    widths = {line: len(row) for line, row in body}
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(f"{path.name}, line {line}: {len(row)} fields under a header of {len(header)}.")
        row += [""] * (len(header) - len(row))
    kept = [index for index, name in enumerate(header) if name or any(row[index] for _, row in body)]
    columns = [header[index].lstrip("# ") or f"column {index + 1}" for index in kept]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{path.name} has two columns named {repeated[0]!r}.")
    short_rows = {line: width for line, width in widths.items() if width <= kept[-1]}
    return TextTable(path.name, columns, [[row[i] for i in kept] for _, row in body], list(widths), short_rows)


def decode_text(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252.")
    return str(match)


def find_separator(text: str) -> str:
    """The separator that splits most of the first lines into one number of fields."""
    lines = [line for line in text[: 1 << 22].splitlines() if line.strip()][:_LINES_TO_JUDGE]

    def agreement(separator: str) -> tuple[bool, int]:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator)]
        width, count = Counter(width for width in widths if width > 1).most_common(1)[0] if max(widths) > 1 else (0, 0)
        return 2 * count >= len(widths), sum(abs(other - width) <= 1 < other for other in widths)

    return max(_SEPARATORS, key=agreement) if lines else ","


def write_tsv(path: Path, frame: "pl.DataFrame") -> None:
    """Missing values are empty. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import polars as pl

    formula = r"^([=+\-@\t\r])"
    safe = frame.with_columns(pl.col(pl.String).str.replace(formula, "'${1}"), pl.col(pl.Float64).fill_nan(None))
    safe.columns = [re.sub(formula, r"'\1", name) for name in safe.columns]
    path.parent.mkdir(parents=True, exist_ok=True)
    safe.with_columns(pl.col(pl.String).replace("", None)).write_csv(path, separator="\t")


def _text_rows(path: Path, first_rows: bool) -> list[list[str]]:
    try:
        with open_decompressed(path) as stream:
            data = stream.read(_FIRST_ROWS_BYTES if first_rows else MAX_TEXT_TABLE_BYTES + 1)
        if first_rows and len(data) == _FIRST_ROWS_BYTES and b"\0" not in data:
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r"))]
        if len(data) > MAX_TEXT_TABLE_BYTES:
            raise InputError(f"{path.name} is over the limit of {MAX_TEXT_TABLE_BYTES >> 20} MB for a table.")
        text = re.sub(r"\Asep=.\s*?$", "", decode_text(data, path.name), flags=re.MULTILINE)
        lines = io.StringIO(text, newline=None)
        return list(csv.reader(lines, delimiter=find_separator(text), skipinitialspace=True, strict=False))
    except (EOFError, BadGzipFile, zlib.error, csv.Error) as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}.") from error


def _worksheet_rows(path: Path) -> list[list[str]]:
    import fastexcel

    try:
        sheet = fastexcel.read_excel(path).load_sheet(0, header_row=None, skip_rows=0, dtypes="string")
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path.name} cannot be read as a workbook.") from error
    return [[cell or "" for cell in row] for row in sheet.to_polars().rows()]
