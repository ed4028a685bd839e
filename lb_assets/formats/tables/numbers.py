"""The numbers of a table, whole: any messy one cell by cell, and a large one in typed blocks or by rows."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats.decompress import open_decompressed
from lb_assets.formats.tables import table_cells
from lb_assets.formats.tables.large_table import NotStreamable, Row, large_rows, stream_rows
from lb_assets.formats.tables.table import (
    GROUPING,
    LIMIT_MARK,
    MISSING,
    NAMED_LIMIT,
    SUMMARY,
    UNDETECTED,
    TextTable,
    read_text_table,
)
from lb_assets.formats.tables.table_cells import table_format
from lb_assets.vocabularies import any_of

BLOCK_BYTES = 24 << 20
DOUBLE_PRECISION_CELLS = 1 << 24  # a larger matrix is held as float32
_BATCH_CELLS = 1 << 18
_THOUSANDS = r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_THOUSANDS_POINTS = r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"
NO_PRODUCT_WORD, NO_CYCLE_WORD = 1, 2
_GROUPED, _SHORT, _NOT_GROUPED = "as 1.234", "as 980", "as 0.5 or 1234"
_MAY_GROUP = {_GROUPED, _SHORT}
_NULLS = ["", "NA", "null"]


@dataclass(frozen=True)
class Numbers:
    """A table's rows by the chosen columns. `ids` has the ID columns and each row's `line`.

    `sides` is -1 where a cell holds a lower detection limit and 1 for an upper. A cell that says "not detected"
    without a limit is NaN with side -1, and one that says "above the range" is NaN with side 1. `qpcr_words` has
    `NO_PRODUCT_WORD` for a cell such as `Undetermined`, and `NO_CYCLE_WORD` for one such as `N/A`.
    """

    ids: pl.DataFrame
    values: NDArray[np.float64]
    sides: NDArray[np.int8] | None = None
    qpcr_words: NDArray[np.int8] | None = None


class _NotClean(Exception):
    pass


def read_numbers(
    path: Path, part: str | None, id_columns: list[str], columns: list[str], header_line: int | None = None
) -> Numbers:
    """Read these columns of a file. A cell that is neither a number, a detection limit nor missing is an error."""
    table = read_text_table(path, part, first_rows=True, header_line=header_line)
    if not table.complete and (signs := _signs_of_points(_cells(table, columns[:100]))) != _MAY_GROUP:
        with suppress(_NotClean, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            blocks = _typed_blocks(path, table, id_columns, columns)
            numbers = _gather(blocks, len(id_columns), len(columns), table.lines[0])
            if signs != {_SHORT} or not _may_be_grouped(numbers.values):
                return numbers
    table = table if table.complete else read_text_table(path, part, header_line=header_line)
    return table_numbers(table, id_columns, columns)


def read_sample_rows(
    path: Path, part: str | None, id_columns: list[str], columns: list[str], header_line: int | None = None
) -> Numbers:
    """As `read_numbers`, where the `columns` are features: too many for typed blocks, and with detection limits."""
    head = read_text_table(path, part, first_rows=True, header_line=header_line)
    if rows := large_rows(path, head):
        with suppress(NotStreamable):
            stream = stream_rows(path, head, [*id_columns, *columns])
            return _gather_rows(stream, rows, head.name, len(id_columns), columns)
    if rows or len(id_columns) != 1:  # typed blocks would take a key's `NA` for nothing
        return table_numbers(read_text_table(path, part, header_line=header_line), id_columns, columns)
    if head.complete:
        return table_numbers(head, id_columns, columns)
    return read_numbers(path, part, id_columns, columns, header_line)


def _gather_rows(stream: Iterator[Row], most: int, table: str, id_count: int, columns: list[str]) -> Numbers:
    """The arrays have room for the `most` rows that there can be. Their pages take memory only once written."""
    shape = most, len(columns)
    values = np.empty(shape, np.float32 if most * len(columns) > DOUBLE_PRECISION_CELLS else np.float64)
    sides, words = np.zeros(shape, np.int8), np.zeros(shape, np.int8)
    ids: list[tuple[int | str, ...]] = []
    signs: set[str] = set()

    def refuse(faulty: pl.Series, why: str) -> InputError:
        row, column = divmod(int(odd[at := faulty.arg_true()[0]]), len(columns))
        return InputError(f"{table}, line {batch[row][0]}, column {columns[column]}: {odd_cells[at]!r} {why}.")

    while batch := list(islice(stream, _BATCH_CELLS // len(columns) + 1)):
        rows = slice(len(ids), len(ids) + len(batch))
        ids += [(line, *cells[:id_count]) for line, cells in batch]
        cells = pl.Series(list(chain.from_iterable(own[id_count:] for _, own in batch)), dtype=pl.String)
        signs |= set() if _NOT_GROUPED in signs else _signs_of_points(cells)
        numbers = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
        if len(odd := np.flatnonzero(~np.isfinite(numbers))):
            odd_cells = cells.gather(odd)
            if odd_cells.str.contains(r",|\d\.\d{3}\.\d").any():  # what they mark depends on all the other cells
                raise NotStreamable
            numbers[odd], own_sides = cell_numbers(odd_cells, refuse)
            for marks, own in ((sides, own_sides), (words, _qpcr_words(odd_cells, numbers[odd]))):
                marks[rows].flat[odd[own != 0]] = own[own != 0]
        values[rows] = numbers.reshape(len(batch), -1)
    if signs == _MAY_GROUP:
        raise NotStreamable
    names = pl.DataFrame(ids, ["line", *map(str, range(id_count))], orient="row")
    marked = [marks[: len(ids)] if marks.any() else None for marks in (sides, words)]
    return Numbers(names, values[: len(ids)], *marked)


def _typed_blocks(path: Path, table: TextTable, id_columns: list[str], columns: list[str]) -> Iterator[pl.DataFrame]:
    """The ID columns, then the numbers."""
    if (kind := table_format(path)) == "r":
        raise _NotClean  # it is in memory already, and is read as cells
    if kind == "parquet":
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
            if (end := block.rfind(table_cells.TABLE_END.encode(), -100)) >= 0:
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


def table_numbers(
    table: TextTable, id_columns: list[str], columns: list[str], place: Callable[[int, int], str] | None = None
) -> Numbers:
    """Read these columns cell by cell. For a table that was reshaped, `place` says where a row and column were."""
    table.refuse_short_rows()
    cells, shape = _cells(table, columns), (len(table.rows), len(columns))

    def refuse(faulty: pl.Series, why: str) -> InputError:
        row, column = divmod(position := faulty.arg_true()[0], len(columns))
        where = place(row, column) if place else f"line {table.lines[row]}, column {columns[column]}"
        return InputError(f"{table.name}, {where}: {cells[position]!r} {why}.")

    if _may_group_by_points(cells):
        cells = _without_thousands_points(cells, shape, table.separator, refuse)
    values, sides = (own.reshape(shape) for own in cell_numbers(cells, refuse))
    words = _qpcr_words(cells, values.ravel()).reshape(shape)
    ids = pl.DataFrame(
        {"line": table.lines} | {str(index): table.column(name) for index, name in enumerate(id_columns)}
    )
    return Numbers(ids, values, sides if sides.any() else None, words if words.any() else None)


def _qpcr_words(cells: pl.Series, values: NDArray) -> NDArray[np.int8]:
    words, gaps = np.zeros(len(cells), np.int8), np.flatnonzero(np.isnan(values))
    for mark, key in ((NO_PRODUCT_WORD, "no_product"), (NO_CYCLE_WORD, "no_cycle")):
        words[gaps[cells.gather(gaps).str.contains(f"(?i)^{any_of('cells', key)}$").to_numpy()]] = mark
    return words


def _cells(table: TextTable, columns: list[str]) -> pl.Series:
    return pl.Series([cell for row in table.select(columns).rows for cell in row], dtype=pl.String)


def _may_group_by_points(cells: pl.Series) -> bool:
    """Whether every point could separate thousands, and no other whole number lacks such a point."""
    return _signs_of_points(cells) == _MAY_GROUP


def _may_be_grouped(values: NDArray) -> bool:
    """The same of numbers that were read as decimals, under first rows that had only small whole ones."""
    pointed = np.abs(values[values % 1 > 0])
    return bool(len(pointed) and pointed.min() > 1 and np.nanmax(np.abs(values)) < 1000)


def _signs_of_points(cells: pl.Series) -> set[str]:
    """What some cells show of the meaning of a table's points. Those of its parts add up."""
    pointed = cells.filter(cells.str.contains(r"\d\.\d")).str.replace(rf"^{LIMIT_MARK}\s*", "")
    if not pointed.str.contains(_THOUSANDS_POINTS).all() or cells.str.contains(r"^-?\d{4}|,").any():
        return {_NOT_GROUPED}
    signs = {_GROUPED: len(pointed), _SHORT: cells.str.contains(r"^-?[1-9]\d{0,2}$|\..*\.\d").any()}
    return {sign for sign, is_seen in signs.items() if is_seen}


def _without_thousands_points(
    cells: pl.Series, shape: tuple[int, int], separator: str | None, refuse: Callable[[pl.Series, str], InputError]
) -> pl.Series:
    """`1.234` beside `980`. Three decimals are written for a whole feature, or lose their last zeros throughout.

    A whole number that repeats among decimals, or one such as 40 or 999, is a code, a limit or a last cycle.
    """
    pointed = cells.str.contains(r"\d\.\d")
    points, bare = (mask.to_numpy().reshape(shape) for mask in (pointed, cells.str.contains(r"^[1-9]\d{1,2}$")))
    bare = bare & ~cells.is_in(["40", "45", "99", "999"]).to_numpy().reshape(shape)
    beside = [cells.filter((bare & points.any(axis=axis, keepdims=True)).ravel()) for axis in (0, 1)]
    is_mixed = pl.concat(beside).n_unique() > 1 and all(own.n_unique() > 1 or len(own) == 1 for own in beside)
    if cells.str.contains(r"\d\.\d{3}\.\d").any() or (is_mixed and separator in (";", "\t")):
        return cells.str.replace_all(r"(\d)\.", "${1}")
    if separator == ";" or is_mixed:
        raise refuse(pointed, "may have a decimal or a thousands point. Save it without thousands points")
    return cells


def cell_numbers(cells: pl.Series, refuse: Callable[[pl.Series, str], InputError]) -> tuple[NDArray, NDArray]:
    """The values and sides of `Numbers`, from trimmed text. `refuse` is given a mask of faulty cells, and why."""
    lowered, text = cells.str.to_lowercase(), cells.str.replace(NAMED_LIMIT, "${1}${2}")
    undetected, too_high = (lowered.str.contains(f"^{words}$") for words in (UNDETECTED, any_of("cells", "above")))
    number = r"\s*[-+\u2212.\d]"
    is_limit = text.str.contains(f"^{LIMIT_MARK}{number}") | undetected | too_high
    above = text.str.contains(f"^{any_of('cells', 'above_mark')}{number}") | too_high
    text = text.str.replace(rf"^{LIMIT_MARK}\s*", "").str.replace("\u2212", "-", literal=True)
    text = text.str.replace_all(rf"\b{GROUPING}(\d{{3}})", "${1}")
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
    if (unreadable := numbers.is_null() & ~undetected & ~too_high & ~lowered.is_in(list(MISSING))).any():
        raise refuse(unreadable, "is not a number")
    sides = np.where(above.fill_null(False), 1, np.where(is_limit.fill_null(False), -1, 0)).astype(np.int8)
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan), sides
