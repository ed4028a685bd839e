"""The numbers of a table, whole: any messy one cell by cell, and a large clean one in typed blocks."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats import geo
from lb_assets.formats.decompress import open_decompressed
from lb_assets.formats.table import MISSING, SUMMARY, TextTable, read_text_table
from lb_assets.formats.table_cells import table_format
from lb_assets.formats.table_columns import LIMIT_MARK, UNDETECTED

BLOCK_BYTES = 24 << 20
DOUBLE_PRECISION_CELLS = 1 << 24  # a larger matrix is held as float32
_THOUSANDS = r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_THOUSANDS_POINTS = r"^-?[1-9]\d{0,2}(\.\d{3})+,\d+$"
_NULLS = ["", "NA", "null"]


@dataclass(frozen=True)
class Numbers:
    """A table's rows by the chosen columns. `ids` has the ID columns and each row's `line`.

    `sides` is -1 where a cell holds a lower detection limit and 1 for an upper. A cell that says "not detected"
    without a limit is NaN with side -1.
    """

    ids: pl.DataFrame
    values: NDArray[np.float64]
    sides: NDArray[np.int8] | None = None


class _NotClean(Exception):
    pass


def read_numbers(
    path: Path, part: str | None, id_columns: list[str], columns: list[str], *, transpose: bool = False
) -> Numbers:
    """A cell that is neither a number, a detection limit nor missing is an error."""
    table = read_text_table(path, part, first_rows=True)
    if not table.complete and not transpose:
        try:
            return _gather(
                _typed_blocks(path, table, id_columns, columns), len(id_columns), len(columns), table.lines[0]
            )
        except (_NotClean, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            pass
    table = table if table.complete else read_text_table(path, part)
    return table_numbers(table.transposed() if transpose else table, id_columns, columns)


def _typed_blocks(path: Path, table: TextTable, id_columns: list[str], columns: list[str]) -> Iterator[pl.DataFrame]:
    """The ID columns, then the numbers."""
    if table_format(path) == "parquet":
        stored = pl.scan_parquet(path, glob=False)
        ids = pl.selectors.by_name(id_columns).cast(pl.String)
        yield from stored.select(ids, pl.selectors.by_name(columns).cast(pl.Float64)).collect_batches()
        return
    separator = table.separator or ","
    wanted = [str(table.fields[name]) for name in (*id_columns, *columns)]
    schema = {str(index): pl.String() for index in range(table.width)} | dict.fromkeys(
        wanted[len(id_columns) :], pl.Float64()
    )
    with open_decompressed(path) as stream:
        for _ in range(table.lines[0] - 1):
            stream.readline()
        while block := stream.read(BLOCK_BYTES):
            block += stream.readline(BLOCK_BYTES)
            if (end := block.rfind(geo.TABLE_END.encode(), -100)) >= 0:
                block = block[:end]
            if block[-2:].isspace():
                block = block.rstrip(b"\r\n")
            if not block:
                continue
            frame = pl.read_csv(block, has_header=False, separator=separator, schema=schema, null_values=_NULLS)
            # A row that ends early is padded with nulls, so only then must the separators be counted.
            if frame[:, -1].has_nulls():
                separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator))
                if separators != len(frame) * (table.width - 1):
                    raise _NotClean
            yield pl.DataFrame([frame.get_column(name) for name in wanted])


def _gather(blocks: Iterator[pl.DataFrame], id_count: int, width: int, first_line: int) -> Numbers:
    """The array grows in place, so that there is never a second copy."""
    values, ids = np.empty((0, width)), []
    for block in _one_ahead(blocks):
        start = len(values)
        if values.dtype == np.float64 and (start + len(block)) * width > DOUBLE_PRECISION_CELLS:
            values = values.astype(np.float32)
        values.resize((start + len(block), width), refcheck=False)
        by_column = np.array([column.to_numpy() for column in block.get_columns()[id_count:]], values.dtype)
        by_column[np.isinf(by_column)] = np.nan
        values[start:] = by_column.T
        ids.append(block[:, :id_count].select(pl.all().str.strip_chars()))
    names = pl.concat(ids)
    if names[:, 0].has_nulls() or SUMMARY.fullmatch(names[-1, 0]):
        raise _NotClean
    return Numbers(names.with_row_index("line", first_line), values)


def _one_ahead(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The next block is parsed while this one is copied."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: next(blocks, None))
        while (block := coming.result()) is not None:
            coming = pool.submit(lambda: next(blocks, None))
            yield block


def table_numbers(table: TextTable, id_columns: list[str], columns: list[str]) -> Numbers:
    table.refuse_short_rows()
    cells = pl.Series([cell for row in table.select(columns).rows for cell in row], dtype=pl.String)

    def refuse(faulty: pl.Series, why: str) -> InputError:
        row, column = divmod(position := faulty.arg_true()[0], len(columns))
        return InputError(
            f"{table.name}, line {table.lines[row]}, column {columns[column]}: {cells[position]!r} {why}."
        )

    values, sides = (own.reshape(len(table.rows), len(columns)) for own in cell_numbers(cells, refuse))
    ids = pl.DataFrame(
        {"line": table.lines} | {str(index): table.column(name) for index, name in enumerate(id_columns)}
    )
    return Numbers(ids, values, sides if sides.any() else None)


def cell_numbers(cells: pl.Series, refuse: Callable[[pl.Series, str], InputError]) -> tuple[NDArray, NDArray]:
    """The values and sides of `Numbers`, from trimmed text. `refuse` is given a mask of faulty cells, and why."""
    marks, lowered = cells.str.extract(f"^({LIMIT_MARK})"), cells.str.to_lowercase()
    undetected = lowered.str.contains(f"^({UNDETECTED})$")
    text = cells.str.replace(rf"^({LIMIT_MARK})\s*", "").str.replace("\u2212", "-", literal=True)
    text = text.str.replace_all(r"\b[ \u00a0\u202f](\d{3})", "${1}")
    if (commas := text.str.contains(",", literal=True)).any():
        has_points = text.str.contains(r"\d\.\d").any()
        if not (commas & ~text.str.contains(_THOUSANDS)).any():
            if not has_points and not text.str.contains(",.*,").any():
                raise refuse(commas, "may have a decimal or a thousands comma. Save it without either")
            text = text.str.replace_all(",", "", literal=True)
        elif not has_points or not (text.str.contains(r"\d\.\d") & ~text.str.contains(_THOUSANDS_POINTS)).any():
            text = text.str.replace_all(".", "", literal=True)
            text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    if (unreadable := numbers.is_null() & ~undetected & ~lowered.is_in(list(MISSING))).any():
        raise refuse(unreadable, "is not a number")
    above = marks.is_in(["**", ">", ">="]).fill_null(False).to_numpy()
    sides = np.where(above, 1, -(marks.is_not_null() | undetected).to_numpy().astype(int)).astype(np.int8)
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan), sides
