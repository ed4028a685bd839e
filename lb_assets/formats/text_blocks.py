"""Large text files, plain or gzipped, a block of whole lines at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from lb_assets.errors import InputError
from lb_assets.formats import bgzf, limits
from lb_assets.formats.bed_layout import WHOLE_NUMBER
from lb_assets.formats.decompress import open_decompressed
from lb_assets.formats.files import read_ends
from lb_assets.formats.genome import canonical_name

BLOCK_BYTES = 1 << 21
NOT_DATA = r"^(#|track\b|browser\b|[\s,;]*$)"
NO_VALUE = ["NA", "NaN", "nan", "-nan", "NAN", "."]


def line_blocks(
    path: Path, size: int | None = None, on_progress: Callable[[int], object] = int, *, skipped: int = 0
) -> Iterator[tuple[int, bytes]]:
    """Each block after the `skipped` lines, with the number of its first. `on_progress` counts stored bytes."""
    line, rest = 1, b""
    for piece in _pieces(path, size or BLOCK_BYTES, on_progress):
        if b"\r" in piece and piece.count(b"\r") > piece.count(b"\r\n") + piece.count(b"\r\r\n") + 2:
            raise InputError(f"{path.name} ends its lines with a carriage return alone. Save it with LF.")
        end = piece.rfind(b"\n") + 1
        limits.LINE_BYTES.check(len(rest) + (piece.find(b"\n") if end else len(piece)), path.name)
        if end:
            block, rest = rest + memoryview(piece)[:end], b""
            first, line = line, line + block.count(b"\n")
            if line > skipped + 1:
                yield max(first, skipped + 1), block.split(b"\n", max(skipped + 1 - first, 0))[-1]
        rest += piece[end:]
    if rest:
        yield line, rest


def count_lines(path: Path, most: int) -> int:
    """It stops once past `most`. Counting takes a small part of the time that parsing does."""
    lines = 0
    for piece in _pieces(path, BLOCK_BYTES, int):
        if (lines := lines + piece.count(b"\n")) > most:
            break
    return lines


def _pieces(path: Path, size: int, on_progress: Callable[[int], object]) -> Iterator[bytes]:
    if not bgzf.is_bgzf(read_ends(path, 16)[0]):
        with open_decompressed(path) as text:
            yield from iter(lambda: text.read(size), b"")
        on_progress(path.stat().st_size)
        return
    bgzf.require_eof_marker(path)
    with path.open("rb") as stream:
        parts: list[bytes] = []
        for part in bgzf.inflate(stream, path.name, on_read=lambda data: on_progress(len(data))):
            parts.append(bytes(part))
            if sum(map(len, parts)) >= size:
                yield b"".join(parts)
                parts = []
        yield b"".join(parts)


def data_lines(first_line: int, block: bytes) -> pl.DataFrame:
    """`line` and trimmed `text`, without comments, track lines and empty rows."""
    texts = pl.Series("text", [block.decode("utf-8-sig", errors="replace")]).str.split("\n")[0]
    lines = texts.str.strip_chars().to_frame("text").with_row_index("line", first_line)
    return lines.filter(~pl.col("text").str.contains(NOT_DATA))


def refuse_lines(path: Path, faulty: pl.DataFrame, cause: str) -> None:
    """Raise for the first of these rows of `data_lines`, if there is one."""
    if len(faulty):
        line, text = faulty.select("line", "text").row(0)
        raise InputError(f"{path.name}, line {line:,}: {text[:80]!r} {cause}.")


def whole_numbers(cells: pl.Expr) -> pl.Expr:
    return cells.str.extract(f"^(?:{WHOLE_NUMBER})$", 0).cast(pl.Float64).cast(pl.Int64)


def canonical_contigs(names: pl.Series) -> pl.Series:
    return names.replace({name: canonical_name(name) for name in names.unique()})
