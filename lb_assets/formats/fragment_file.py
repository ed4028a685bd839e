"""Fragment files: five columns (contig, start, end, MAPQ, strand), BED6 or BED3, plain or gzipped."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from gzip import BadGzipFile
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.errors import InputError
from lb_assets.formats import bgzf
from lb_assets.formats.files import file_checksum, open_decompressed, read_ends
from lb_assets.formats.fragment_layout import HEAD_BYTES, WHOLE_NUMBER, FragmentLayout, find_layout, why_not_fragments
from lb_assets.formats.fragments import (
    LENGTH_SHIFT,
    MAX_FRAGMENT_LENGTH,
    START_SHIFT,
    STRAND_SHIFT,
    UNKNOWN_MAPQ,
    FragmentBatch,
    SourceAccount,
)
from lb_assets.formats.genome import canonical_name

BLOCK_BYTES = 1 << 24
MAX_LINE_BYTES = 1 << 16
_MAX_POSITION = 2**31 - 1


def read_fragment_file(
    path: Path, on_batch: Callable[[FragmentBatch], None], *, on_progress: Callable[[int], object] = int
) -> SourceAccount:
    """Hand every row to `on_batch`, but for over-long fragments. One malformed row fails the file."""
    rows = too_long = 0
    try:
        layout = _layout(path)
        for frame in _frames(path, layout, on_progress):
            kept = frame.filter(pl.col("end") - pl.col("start") <= MAX_FRAGMENT_LENGTH)
            rows, too_long = rows + len(frame), too_long + len(frame) - len(kept)
            on_batch(_batch(kept))
    except (EOFError, BadGzipFile, zlib.error) as error:
        raise InputError(f"{path.name} is truncated or corrupt: {error}.") from error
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
    with open_decompressed(path) as stream:
        layout = find_layout(stream.read(HEAD_BYTES))
    if layout is None:
        raise InputError(f"{path.name} is not a fragment file: its rows do not start with contig, start and end.")
    if reason := why_not_fragments(layout):
        raise InputError(f"{path.name} does not hold fragments: {reason}.")
    # BED6 needs a score, so writers that have no MAPQ put 0 on every row.
    if layout.mapq_column == 4 and not any(frame["mapq"].max() for frame in _frames(path, layout, int)):
        return replace(layout, mapq_column=None)
    return layout


def _frames(path: Path, layout: FragmentLayout, on_progress: Callable[[int], object]) -> Iterator[pl.DataFrame]:
    lines_before, rest = 0, b""
    for block in _blocks(path, on_progress):
        text, newline, rest = (rest + block).rpartition(b"\n")
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"{path.name} has a line of over {MAX_LINE_BYTES:,} bytes.")
        if lines_before == 0 and layout.skipped_lines:
            *skipped, text = (text + newline).split(b"\n", layout.skipped_lines)
            lines_before, text = len(skipped), text[:-1]
        if text.strip():
            yield _parse(text, layout, path.name, lines_before)
        lines_before += text.count(b"\n") + len(newline)


def _blocks(path: Path, on_progress: Callable[[int], object]) -> Iterator[bytes]:
    """Large pieces of the text, the last of which ends a line."""
    if bgzf.is_bgzf(read_ends(path, 16)[0]):
        bgzf.require_eof_marker(path)
        with path.open("rb") as stream:
            pieces: list[bytes] = []
            for piece in bgzf.inflate(stream, path.name, on_read=lambda data: on_progress(len(data))):
                pieces.append(piece)
                if sum(map(len, pieces)) >= BLOCK_BYTES:
                    yield b"".join(pieces)
                    pieces = []
            yield b"".join(pieces)
    else:
        with open_decompressed(path) as text:
            yield from iter(lambda: text.read(BLOCK_BYTES), b"")
        on_progress(path.stat().st_size)
    yield b"\n"


def _parse(text: bytes, layout: FragmentLayout, name: str, lines_before: int) -> pl.DataFrame:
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

    lines = pl.DataFrame({"text": text.decode("utf-8-sig", errors="replace").split("\n")})
    lines = lines.with_row_index("line", lines_before + 1)
    lines = lines.filter(~pl.col("text").str.contains(r"^\s*(#|track\b|browser\b|[\s,;]*$)"))
    separator = rf" *{re.escape(layout.separator)} *" if layout.separator else r"\s+"
    fields = pl.col("text").str.replace_all('"', "").str.strip_chars().str.replace_all(separator, "\t").str.split("\t")
    frame = lines.with_columns(fields=fields).with_columns(
        *(pl.col("fields").list.get(index, null_on_oob=True).alias(column) for index, column in enumerate(names)),
        surplus=pl.col("fields").list.slice(len(names)).list.join("") != "",
    )
    frame = frame.with_columns(_whole_number(column) for column in names if schema[column] == pl.Int64)
    for line, content in frame.filter(pl.col("surplus") | ~_is_valid(names)).select("line", "text").head(1).rows():
        expected = "contig, start, a larger end" + (", MAPQ from 0 to 255" if "mapq" in names else "")
        raise InputError(f"{name}, line {line:,}: {content.strip()[:80]!r} is not a fragment ({expected}).")
    return frame


def _whole_number(column: str) -> pl.Expr:
    return pl.col(column).str.extract(f"^(?:{WHOLE_NUMBER})$", 0).cast(pl.Float64).cast(pl.Int64)


def _is_valid(names: list[str]) -> pl.Expr:
    valid = pl.col("contig").str.contains(r'^[^\s#"\x{feff}]+$') & (pl.col("start") >= 0)
    valid &= (pl.col("start") < pl.col("end")) & (pl.col("end") <= _MAX_POSITION)
    if "mapq" in names:
        valid &= pl.col("mapq").is_between(0, 255)
    if "strand" in names:
        valid &= pl.col("strand").is_in(["+", "-", "."])
    return valid.fill_null(False)


def _batch(frame: pl.DataFrame) -> FragmentBatch:
    names = frame["contig"].unique(maintain_order=True).to_list()
    starts = frame["start"].to_numpy()
    keys = starts << START_SHIFT | (frame["end"].to_numpy() - starts) << LENGTH_SHIFT
    keys |= frame["mapq"].to_numpy() if "mapq" in frame else UNKNOWN_MAPQ
    if "strand" in frame:
        keys |= (frame["strand"] == "-").to_numpy().astype(np.int64) << STRAND_SHIFT
    contigs = frame["contig"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    return FragmentBatch([canonical_name(name) for name in names], contigs, keys)
