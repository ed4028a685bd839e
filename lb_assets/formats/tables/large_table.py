"""A table that is too large to hold as text, read a row at a time: some of its rows, or some of its columns."""

import csv
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from operator import itemgetter
from pathlib import Path

from lb_assets.formats import limits
from lb_assets.formats.decompress import open_decompressed, read_head
from lb_assets.formats.tables.table import SUMMARY, TextTable, column_name, is_remark
from lb_assets.formats.tables.table_cells import decode_text, table_format

CELLS_AS_TEXT = 2_000_000  # about 200 MB
_LEAST_ROWS = 10
Row = tuple[int, Sequence[str]]  # its line, and its cells


class NotStreamable(Exception):
    """The table has something, such as ragged rows, that only reading it whole can settle."""


def large_rows(path: Path, head: TextTable) -> int | None:
    """At least as many as its rows, if the table that starts with `head` is large and can be read by rows."""
    kind = None if head.complete else table_format(path)
    if kind == "parquet":
        import polars as pl

        rows = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    elif kind == "text" and len(start := read_head(path, CELLS_AS_TEXT)) == CELLS_AS_TEXT:
        from lb_assets.formats.text_blocks import count_lines

        if b"\0" in start or start.count(b"\r") > start.count(b"\n") + 1:  # its lines cannot be counted
            return None
        limits.ROWS.check(rows := count_lines(path, limits.ROWS.most), head.name)
    else:
        return None
    return rows if rows * len(head.columns) > CELLS_AS_TEXT else None


def some_rows(path: Path, head: TextTable, rows: int) -> TextTable:
    """Every column, in as many of its `rows` as fit. They are drawn by lot, since groups may alternate."""
    chosen = {*range(_LEAST_ROWS), *random.Random(0).sample(range(rows), CELLS_AS_TEXT // len(head.columns))}
    stream = enumerate(stream_rows(path, head, head.columns))
    return _as_table(head, head.columns, (row for place, row in stream if place in chosen))


def some_columns(path: Path, head: TextTable, rows: int, columns: list[str]) -> TextTable:
    """Every row, of these columns."""
    limits.check_table(rows, len(columns), head.name)
    return replace(_as_table(head, columns, stream_rows(path, head, columns)), complete=True)


def stream_rows(path: Path, head: TextTable, columns: list[str]) -> Iterator[Row]:
    """The cells of these columns, in the rows that `read_text_table` would keep."""
    first, *others = (head.fields[name] for name in columns)
    pick = itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))
    last = max(head.fields.values())
    blank = set(range(last)).difference(head.fields.values())  # so far, they have neither a heading nor a cell
    totals: list[Row] = []  # they are no rows if nothing follows them
    for line, cells in _text_rows(path, head) if head.separator else _parquet_rows(path, head):
        if not any(row := [*map(str.strip, cells)]) or is_remark(row, head.usual_cells):
            continue
        if len(row) <= last or any(row[last + 1 :]) or any(row[at] for at in blank):
            raise NotStreamable
        if all((column_name(row[at]) or f"column {at + 1}") == name for name, at in head.fields.items()):
            continue  # the header again, where files were joined
        totals.append((line, pick(row)))
        if not SUMMARY.fullmatch(row[0]):
            yield from totals
            totals = []


def _text_rows(path: Path, head: TextTable) -> Iterator[tuple[int, list[str]]]:
    def decoded(line: bytes) -> str:
        limits.TABLE_BYTES.check(len(line), path.name)
        return decode_text(line.replace(b"\0", b""), path.name)

    with open_decompressed(path) as stream:
        lines = map(decoded, iter(lambda: stream.readline(limits.TABLE_BYTES.most + 1), b""))
        rows = csv.reader(lines, delimiter=head.separator or ",", skipinitialspace=True)
        try:
            yield from islice(enumerate(rows, 1), head.lines[0] - 1, None)
        except csv.Error:
            raise NotStreamable from None


def _parquet_rows(path: Path, head: TextTable) -> Iterator[tuple[int, list[str]]]:
    import polars as pl

    if len(head.columns) < head.width:
        raise NotStreamable
    try:
        text = pl.scan_parquet(path, glob=False).select(
            pl.selectors.by_name(head.columns).cast(pl.String).fill_null("")
        )
        batches = text.collect_batches(chunk_size=max(CELLS_AS_TEXT // head.width, 1))
        rows = enumerate((list(row) for batch in batches for row in batch.iter_rows(buffer_size=16)), 2)
        yield from islice(rows, head.lines[0] - 2, None)
    except pl.exceptions.PolarsError:
        raise NotStreamable from None


def _as_table(head: TextTable, columns: list[str], rows: Iterable[Row]) -> TextTable:
    by_line = {line: list(cells) for line, cells in rows}
    return replace(head, columns=columns, rows=list(by_line.values()), lines=list(by_line), short_rows={})
