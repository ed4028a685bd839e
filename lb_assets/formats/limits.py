"""The limits on input. `docs/reference/limits.md` states them, and `benchmarks/limits.py` times their refusals."""

from typing import NamedTuple

from lb_assets.errors import InputError

MB = 1 << 20
MAX_EXPANSION = 200


class LimitError(InputError):
    """Input past a limit. It may well be sound, so it is never passed over as a file of no use."""


class Limit(NamedTuple):
    """`what` is what there are too many of. If it starts with MB, `most` is in bytes."""

    most: int
    what: str
    advice: str = ""

    @property
    def figure(self) -> str:
        return f"{self.most / MB:,g} MB" if self.what.startswith("MB") else f"{self.most:,}"

    def error(self, name: object) -> LimitError:
        what = self.what.removeprefix("MB ")
        return LimitError(f"{name} is past a limit: it has over {self.figure} {what}. {self.advice}".strip())

    def check(self, amount: float, name: object) -> None:
        if amount > self.most:
            raise self.error(name)


_LARGE_TABLE = (
    "A table that large must have equally long rows and decimal points. "
    "With features in rows, it must have one number or NA in every cell, and no footnotes."
)
_ONE_STUDY = "Point at the folder of one study."
_UNPACK = "Unpack it yourself."

FILES = Limit(200_000, "files and folders", _ONE_STUDY)
SAMPLES = Limit(100_000, "samples", "Split the cohort.")
NESTING = Limit(64, "levels of nesting")
SETTINGS_BYTES = Limit(MB, "MB of settings")

EXPANDED_BYTES = Limit(256 * MB, f"MB of content, at more than {MAX_EXPANSION} times its stored size", _UNPACK)
ARCHIVE_BYTES = Limit(50_000 * MB, "MB of content", _UNPACK)
ARCHIVE_MEMBERS = Limit(50_000, "members", _UNPACK)

LINE_BYTES = Limit(16 * MB, "MB in one line")
TEXT_BYTES = Limit(128 * MB, "MB of content")
TABLE_BYTES = Limit(128 * MB, "MB of text", _LARGE_TABLE)
WORKBOOK_BYTES = Limit(512 * MB, "MB of worksheets", "Save the table as CSV.")
ROWS = Limit(5_000_000, "rows")
COLUMNS = Limit(1_000_000, "columns", "Save it with features in rows.")
SHEET_COLUMNS = Limit(2000, "columns that are not features")
CELLS = Limit(30_000_000, "cells, counting the empty ones", _LARGE_TABLE)
PROTEIN_VALUES = Limit(500_000_000, "pairs of a protein and a sample")
GENOTYPES = Limit(
    10_000_000, "lines with an alternate allele, counted once for each sample", "Keep the variants that matter."
)

HEADER_BYTES = Limit(256 * MB, "MB in its header", "It may be corrupt.")
HEADER_ENTRIES = Limit(1_000_000, "contigs or lines in its header", "It may be corrupt.")
RECORD_BYTES = Limit(64 * MB, "MB in one record or block", "It may be corrupt.")
CONTIGS = Limit(100_000, "contigs with data")
FASTA_BASES = Limit(1_000_000_000, "bases in one contig", "Convert it to 2bit.")
GENOME_BASES = Limit(50_000_000_000, "bases in its genome", "It may be corrupt.")


def is_overblown(content: int, stored: int) -> bool:
    return content > MAX_EXPANSION * stored


def check_expansion(content: int, stored: int, name: str) -> None:
    if is_overblown(content, stored):
        EXPANDED_BYTES.check(content, name)


def check_table(rows: int, columns: int, name: str) -> None:
    COLUMNS.check(columns, name)
    ROWS.check(rows, name)
    CELLS.check(rows * columns, name)


def check_nesting(value: object, name: object) -> None:
    """Of parsed JSON or TOML."""
    level = [value]
    for _ in range(NESTING.most + 1):
        held = [own.values() if isinstance(own, dict) else own for own in level if isinstance(own, dict | list)]
        if not held:
            return
        level = [item for items in held for item in items if type(item) in (dict, list)]
    raise NESTING.error(name)
