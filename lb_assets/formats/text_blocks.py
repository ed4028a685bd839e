"""Large text files, plain or gzipped, a block of whole lines at a time."""

import zlib
from collections.abc import Iterator
from gzip import BadGzipFile
from pathlib import Path

import polars as pl

from lb_assets.errors import InputError
from lb_assets.formats import bgzf
from lb_assets.formats.files import open_decompressed, read_ends
from lb_assets.formats.genome import canonical_name

BLOCK_BYTES = 1 << 21
MAX_POSITION = 2**31 - 1
NOT_DATA = r"^(#|track\b|browser\b|[\s,;]*$)"
NO_VALUE = ["NA", "NaN", "nan", "-nan", "NAN", "."]


def line_blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each block with the number of its first line."""
    line = 1
    try:
        if bgzf.is_bgzf(read_ends(path, 16)[0]):
            bgzf.require_eof_marker(path)
        with open_decompressed(path) as stream:
            while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
                if b"\r" in block and block.count(b"\r") > block.count(b"\r\n") + 1:
                    raise InputError(f"{path.name} ends its lines with a carriage return alone. Save it with LF.")
                yield line, block
                line += block.count(b"\n")
    except (EOFError, BadGzipFile, zlib.error) as error:
        raise InputError(f"{path.name} is truncated or corrupt: {error}.") from error


def data_lines(first_line: int, block: bytes) -> pl.DataFrame:
    """`line` and trimmed `text`, without comments, track lines and empty rows."""
    texts = pl.Series("text", [block.decode("utf-8-sig", errors="replace")]).str.split("\n")[0]
    lines = texts.str.strip_chars().to_frame("text").with_row_index("line", first_line)
    return lines.filter(~pl.col("text").str.contains(NOT_DATA))


def refuse_lines(path: Path, faulty: pl.DataFrame, cause: str) -> None:
    """Raise for the first of these rows of `data_lines`, if there is one."""
    for line, text in faulty.select("line", "text").head(1).rows():
        raise InputError(f"{path.name}, line {line:,}: {text[:80]!r} {cause}.")


def canonical_contigs(names: pl.Series) -> pl.Series:
    return names.replace({name: canonical_name(name) for name in names.unique()})
