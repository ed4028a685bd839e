"""Tables as the page shows them: searched, sorted and paged, or as the data of a plot.

Cells stay the text that was written, so `007` stays an ID.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import Depends
from pydantic import BaseModel, Field

from lb_assets.errors import InputError
from lb_assets.formats.files import file_identity
from lb_assets.formats.genome import natural_order

if TYPE_CHECKING:
    import polars as pl

MAX_TABLE_MEGABYTES = 200
TABLE_ENDINGS = (".tsv", ".seg", ".parquet")
_NAMES = ("sample_id", "feature_id", "label", "group", "patient", "chrom", "well", "batch")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
_DIGITS_SHOWN = 4
_FORMULA = r"[=+\-@\t\r]"

PlotKind = Literal["projection", "genome"]
MAX_SERIES = 8
_LOCUS = r"^(?<chrom>[^:]+):(?<start>\d+)-(?<end>\d+)$"
_VALUES = ("log2", "median", "value")


class RowQuery(BaseModel):
    sort: str | None = Field(default=None, description="A column. Missing values come last either way.")
    descending: bool = False
    search: str = Field(default="", max_length=200, description="Rows with this text, or this number to four digits.")
    sample: str | None = Field(default=None, description="Only this sample's rows, or its column of a matrix.")


class TableQuery(RowQuery):
    offset: int = Field(default=0, ge=0, le=2**31)
    limit: int = Field(default=50, ge=1, le=1000)
    column_offset: int = Field(default=0, ge=0, le=2**31, description="The first column is always shown.")
    column_limit: int = Field(default=100, ge=1, le=500)


Paging = Annotated[TableQuery, Depends()]


class Column(BaseModel):
    name: str
    numeric: bool


class TablePage(BaseModel):
    """`total` counts the rows that match. A null cell is missing, and never zero."""

    columns: list[Column]
    rows: list[list[str | None]]
    total: int
    total_columns: int


class Projection(BaseModel):
    """One panel. The lists are parallel: a sample each."""

    matrix: str
    method: str
    sample_id: list[str]
    group: list[str | None]
    x: list[float]
    y: list[float]


class Contig(BaseModel):
    name: str
    end: int = Field(description="The last position that has data.")


class Series(BaseModel):
    """A group or a sample. The lists are parallel: a bin each, 0-based and half-open. Null is not assessed."""

    name: str
    chrom: list[str]
    start: list[int]
    end: list[int]
    value: list[float | None]
    low: list[float | None] | None = Field(default=None, description="The group's 10th percentile.")
    high: list[float | None] | None = Field(default=None, description="Its 90th.")
    segment: list[float | None] | None = Field(default=None, description="The value of the bin's segment.")


class GenomePlot(BaseModel):
    value: str = Field(description="The column that is drawn: log2, median or value.")
    series_of: Literal["sample_id", "group"] | None
    names: list[str] = Field(description="Every series that can be asked for.")
    contigs: list[Contig]
    series: list[Series]


def read_table(path: Path) -> "pl.DataFrame":
    if path.suffix not in TABLE_ENDINGS:
        raise InputError(f"{path.name} is not a table.")
    if path.stat().st_size > MAX_TABLE_MEGABYTES * 1e6:
        raise InputError(f"{path.name} has over {MAX_TABLE_MEGABYTES} MB. Download it instead.")
    return _read(path, file_identity(path))


def is_numeric(column: "pl.Series") -> bool:
    if column.dtype.is_numeric() or column.name in _NAMES:
        return column.dtype.is_numeric()
    return column.null_count() < len(column) and column.cast(float, strict=False).null_count() == column.null_count()


def page_of(table: "pl.DataFrame", query: TableQuery) -> TablePage:
    import polars as pl

    kept, names = _chosen_cells(table, query)
    shown = [table[name] for name in (names[0], *names[1:][query.column_offset :][: query.column_limit - 1])]
    cells = pl.DataFrame(shown)[kept.slice(query.offset, query.limit)].fill_nan(None).cast(pl.String)
    return TablePage(
        columns=[Column(name=column.name, numeric=is_numeric(column)) for column in shown],
        rows=[list(row) for row in cells.rows()],
        total=len(kept),
        total_columns=len(names),
    )


def as_tsv(table: "pl.DataFrame", query: RowQuery) -> str:
    """Numbers are as they were written. Other text that a spreadsheet would run gets its apostrophe again."""
    import polars as pl

    kept, names = _chosen_cells(table, query)
    texts = [name for name in names if table[name].dtype == pl.String and not is_numeric(table[name])]
    cells = table[kept, names].fill_nan(None)
    cells = cells.with_columns(cells[name].str.replace(f"^({_FORMULA})", "'${1}") for name in texts)
    return cells.rename({name: re.sub(f"^(?={_FORMULA})", "'", name) for name in names}).write_csv(separator="\t")


def _chosen_cells(table: "pl.DataFrame", query: RowQuery) -> tuple["pl.Series", list[str]]:
    """The numbers of the rows that are asked for, in their order, and the names of the columns."""
    import polars as pl

    names = table.columns
    if query.sort is not None and query.sort not in names:
        raise InputError(f"The table has no column {query.sort!r}.")
    kept = pl.int_range(table.height, eager=True)
    if query.sample is not None:
        if "sample_id" in names:
            kept = kept.filter(table["sample_id"].cast(str) == query.sample)
        elif names[0] == "feature_id" and query.sample in names[1:]:
            names = [names[0], query.sample]
        else:
            raise InputError(f"The table has no rows or column of the sample {query.sample!r}.")
    if query.search:
        found = pl.repeat(False, len(kept), eager=True)
        for name in names:
            found |= _holds(table[name], query.search.strip().lower()).gather(kept)
        kept = kept.filter(found)
    if query.sort is not None:
        key = table[query.sort].cast(float).fill_nan(None) if is_numeric(table[query.sort]) else table[query.sort]
        rows = pl.DataFrame({"row": kept, "key": key.gather(kept)})
        kept = rows.sort("key", descending=query.descending, nulls_last=True, maintain_order=True)["row"]
    return kept, names


def _holds(column: "pl.Series", search: str) -> "pl.Series":
    """A number is found as it is written, and as the page rounds it, with or without separators of thousands."""
    import polars as pl

    if not is_numeric(column):
        return column.cast(str).str.to_lowercase().str.contains(search, literal=True).fill_null(False)
    if not _NUMBER.fullmatch(search := search.replace(",", "").replace("\N{MINUS SIGN}", "-")):
        return pl.repeat(False, len(column), eager=True)
    numbers = column.cast(float).fill_nan(None)
    rounded = numbers.round_sig_figs(_DIGITS_SHOWN).zip_with(numbers.abs() < 1000, numbers.round())
    is_written = column.cast(str).str.contains(search, literal=True)
    is_shown = rounded.cast(str).str.contains(search, literal=True) & ((rounded != numbers) & (numbers.abs() < 1000))
    return (is_written | is_shown | (rounded - float(search)).abs().le(1e-9 * abs(float(search)))).fill_null(False)


@lru_cache(maxsize=8)
def _read(path: Path, _identity: str) -> "pl.DataFrame":
    import polars as pl

    try:
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False)
        table = pl.read_csv(path, separator="\t", infer_schema=False, glob=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path.name} cannot be read as a table. Download it instead.") from error
    # Without the apostrophe that keeps a spreadsheet from running a cell.
    return table.with_columns(pl.all().str.replace(f"^'({_FORMULA})", "${1}")).rechunk()


def plot_kind(columns: list[str], first_row: list[str]) -> PlotKind | None:
    if {"matrix", "method", "sample_id", "x", "y"} <= set(columns):
        return "projection"
    feature = dict(zip(columns, first_row, strict=False)).get("feature_id", "")
    is_locus = feature.partition(":")[2].replace("-", "", 1).isdecimal() and "-" in feature and "matrix" not in columns
    has_loci = is_locus or {"chrom", "start", "end"} <= set(columns)
    return "genome" if has_loci and set(_VALUES) & set(columns) else None


def projections(table: "pl.DataFrame") -> list[Projection]:
    panels = table.cast({"x": float, "y": float}).drop_nulls(["x", "y"]).partition_by("matrix", "method", as_dict=True)
    return [
        Projection(matrix=matrix, method=method, **rows.drop("matrix", "method").to_dict(as_series=False))
        for (matrix, method), rows in panels.items()
    ]


def genome_plot(table: "pl.DataFrame", wanted: list[str]) -> GenomePlot:
    """By default, the first series."""
    import polars as pl

    by = next((name for name in ("sample_id", "group") if name in table.columns), None)
    value = next(name for name in _VALUES if name in table.columns)
    table = table.with_columns(name=pl.col(by).fill_null("") if by else pl.lit(value))
    names = table["name"].unique(maintain_order=True).to_list()
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(f"The figure has no series {unknown[0]!r}.")
    table = table.filter(pl.col("name").is_in(wanted or names[:MAX_SERIES]))
    if "chrom" not in table.columns:
        table = table.hstack(table["feature_id"].str.extract_groups(_LOCUS).struct.unnest())
    numbers = {"value": value, "low": "p10", "high": "p90", "segment": "segment_log2"}
    bins = table.select(
        "name",
        "chrom",
        pl.col("start", "end").cast(int),
        **{new: pl.col(old).cast(float) for new, old in numbers.items() if old in table.columns},
    ).drop_nulls(["chrom", "start", "end"])
    ends = dict(bins.group_by("chrom").agg(pl.col("end").max()).rows())
    return GenomePlot(
        value=value,
        series_of=by,
        names=names,
        contigs=[Contig(name=name, end=ends[name]) for name in sorted(ends, key=natural_order)],
        series=[
            Series(name=name, **rows.drop("name").to_dict(as_series=False))
            for (name,), rows in bins.partition_by("name", as_dict=True).items()
        ],
    )
