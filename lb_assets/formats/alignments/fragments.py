"""Fragments as batches of sortable keys with an account of their file, and the reader of BED-like fragment files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.bed_layout import HEAD_BYTES, FragmentLayout, find_layout, why_not_fragments
from lb_assets.formats.decompress import read_head
from lb_assets.formats.files import file_checksum
from lb_assets.formats.genome import MAX_POSITION, Probe, canonical_name
from lb_assets.formats.text_blocks import data_lines, line_blocks, refuse_lines, whole_numbers

MAX_FRAGMENT_LENGTH = 1000
UNKNOWN_MAPQ = 255
READ_COUNT_BIN = 50_000
READ_COUNT_MAPQ = 20

# A long read is a whole molecule. A short single-end read shows only where its molecule lay.
Layout = Literal["paired", "long_reads", "single_end", "fragment_file"]

# A key sorts by start, length, read 1's strand, then the lower MAPQ of the two mates.
START_SHIFT = 25
LENGTH_SHIFT = 9
STRAND_SHIFT = 8


@dataclass(frozen=True)
class FragmentBatch:
    """Fragments in any order. `contigs` indexes `names`; `umis` holds hashes, 0 for none.

    `labels` has two columns, by which a `CallFinder` knows the calls of each fragment's reads.
    """

    names: list[str]
    contigs: NDArray[np.int32]
    keys: NDArray[np.int64]
    umis: NDArray[np.uint64] | None = None
    labels: NDArray[np.uint64] | None = None


class SourceAccount(BaseModel):
    """One input file. Each of its `records` is in `removed` or went into a fragment."""

    name: str
    size: int
    checksum: str
    records: int
    layout: Layout
    removed: dict[str, int]
    has_mapq: bool = True
    needs_deduplication: bool = False
    lengths: dict[str, int] = {}
    md5s: dict[str, str] = {}
    probes: list[Probe] = []

    @property
    def records_per_fragment(self) -> int:
        return 2 if self.layout == "paired" else 1


BLOCK_BYTES = 1 << 24


def read_fragment_file(
    path: Path, on_batch: Callable[[FragmentBatch], None], *, on_progress: Callable[[int], object] = int
) -> SourceAccount:
    """Hand every row to `on_batch`, but for over-long fragments. One malformed row fails the file."""
    rows = too_long = 0
    layout, contigs = _layout(path), set()
    for frame in _frames(path, layout, on_progress):
        kept = frame.filter(pl.col("end") - pl.col("start") <= MAX_FRAGMENT_LENGTH)
        rows, too_long = rows + len(frame), too_long + len(frame) - len(kept)
        names = kept["contig"].unique(maintain_order=True).to_list()
        contigs.update(names)
        limits.CONTIGS.check(len(contigs), path.name)
        on_batch(_batch(kept, names))
    return SourceAccount(
        name=path.name,
        size=path.stat().st_size,
        checksum=file_checksum(path),
        records=rows,
        layout="fragment_file",
        removed={"too_long": too_long},
        has_mapq=layout.mapq_column is not None,
    )


def _layout(path: Path) -> FragmentLayout:
    layout = find_layout(read_head(path, HEAD_BYTES))
    if layout is None:
        raise InputError(f"{path.name} is not a fragment file: its rows do not start with contig, start and end.")
    if reason := why_not_fragments(layout):
        raise InputError(f"{path.name} does not hold fragments: {reason}.")
    # BED6 needs a score, so writers that have no MAPQ put 0 on every row.
    if layout.mapq_column == 4 and not any(frame["mapq"].max() for frame in _frames(path, layout, int)):
        return replace(layout, mapq_column=None)
    return layout


def _frames(path: Path, layout: FragmentLayout, on_progress: Callable[[int], object]) -> Iterator[pl.DataFrame]:
    for first_line, block in line_blocks(path, BLOCK_BYTES, on_progress, skipped=layout.skipped_lines):
        if not block.isspace():
            yield _parse(block, layout, path, first_line)


def _parse(text: bytes, layout: FragmentLayout, path: Path, first_line: int) -> pl.DataFrame:
    """Clean text is read in one typed pass. Any other is taken line by line, to tidy it or name the fault."""
    columns = {0: "contig", 1: "start", 2: "end", layout.mapq_column: "mapq", layout.strand_column: "strand"}
    names = [columns.get(index, f"unused{index}") for index in range(layout.columns)]
    schema = {name: pl.Int64 if name in ("start", "end", "mapq") else pl.String for name in names}
    try:
        frame = pl.read_csv(text, has_header=False, separator=layout.separator or " ", schema=schema, quote_char=None)
        if frame.select(_is_valid(names).all()).item():
            return frame
    except pl.exceptions.PolarsError:
        pass

    separator = rf" *{re.escape(layout.separator)} *" if layout.separator else r"\s+"
    fields = pl.col("text").str.replace_all('"', "").str.strip_chars().str.replace_all(separator, "\t").str.split("\t")
    frame = (
        data_lines(first_line, text)
        .with_columns(fields=fields)
        .with_columns(
            *(pl.col("fields").list.get(index, null_on_oob=True).alias(column) for index, column in enumerate(names)),
            surplus=pl.col("fields").list.slice(len(names)).list.join("") != "",
        )
    )
    frame = frame.with_columns(whole_numbers(pl.col(column)) for column in names if schema[column] == pl.Int64)
    expected = "contig, start, a larger end" + (", MAPQ from 0 to 255" if "mapq" in names else "")
    refuse_lines(path, frame.filter(pl.col("surplus") | ~_is_valid(names)), f"is not a fragment ({expected})")
    return frame


def _is_valid(names: list[str]) -> pl.Expr:
    valid = pl.col("contig").str.contains(r'^[^\s#"\x{feff}]+$') & (pl.col("start") >= 0)
    valid &= (pl.col("start") < pl.col("end")) & (pl.col("end") <= MAX_POSITION)
    if "mapq" in names:
        valid &= pl.col("mapq").is_between(0, 255)
    if "strand" in names:
        valid &= pl.col("strand").is_in(["+", "-", "."])
    return valid.fill_null(False)


def _batch(frame: pl.DataFrame, names: list[str]) -> FragmentBatch:
    starts = frame["start"].to_numpy()
    keys = starts << START_SHIFT | (frame["end"].to_numpy() - starts) << LENGTH_SHIFT
    keys |= frame["mapq"].to_numpy() if "mapq" in frame else UNKNOWN_MAPQ
    if "strand" in frame:
        keys |= (frame["strand"] == "-").to_numpy().astype(np.int64) << STRAND_SHIFT
    contigs = frame["contig"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    return FragmentBatch([canonical_name(name) for name in names], contigs, keys)
