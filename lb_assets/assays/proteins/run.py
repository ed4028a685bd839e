"""What every protein export is read into, and how its columns are found."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats.decompress import is_gzip, read_head
from lb_assets.formats.files import read_ends
from lb_assets.formats.tables.named_columns import column_key
from lb_assets.formats.tables.numbers import cell_numbers
from lb_assets.formats.tables.table import MISSING, REPEAT_MARK, TextTable, read_text_table
from lb_assets.formats.tables.table_cells import table_format
from lb_assets.wording import counted, listing

Floats = NDArray[np.float64]
Role = Literal["sample", "qc", "calibrator", "blank", "bridge", "excluded", "unknown"]

OLINK, SOMASCAN = "Olink", "SomaScan"
PLATE_COLUMN = "PlateID"
ANALYTE_COLUMNS = ("feature_id", "name", "gene", "uniprot", "panel", "vendor_flag", "left_out")
_TYPES: dict[Role, str] = {
    "sample": r"(study|test|unknown|patient|clinical|bridg(e|ing))?(sample)?s?|(edta)?plasma|serum|csf|urine",
    "qc": r"qc(sample)?|qualitycontrol|(sample|external|assay)?(control|ctrl)(sample)?|sc|pool(ed)?(plasma|qc)?",
    "calibrator": r"calibrators?|cal|(inter)?plate(control|ctrl)|i?pc",
    "blank": r"buffer|blank|neg(ative)?(control|ctrl)|nc",
}
# Without a column of types, only names that no study gives its healthy controls.
_NAMES: dict[Role, str] = {
    "blank": r"\b(blank|buffer|neg(ative)? ?(control|ctrl))\b",
    "calibrator": r"\b(ipc|calibrator|plate ?(control|ctrl))\b",
    "qc": r"\b(qc|pool|pooled|control sample|sample control)\b",
}


@dataclass(frozen=True)
class Well:
    """One measurement of a sample or a control. `cells` are what the file says of the sample.

    `flag` is the vendor's: empty for a pass, and None if the file has none.
    """

    name: str
    role: Role = "sample"
    plate: str = ""
    flag: str | None = None
    scale_factor: float | None = None
    cells: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ProteinRun:
    """`values` are log2, analytes by wells. `below` is 1 under the limit of detection, 0 over it, NaN if unknown.

    `analytes` has `ANALYTE_COLUMNS`. Runs of one platform can be pooled only if their `version` is the same.
    """

    source: str
    platform: str
    layout: str
    units: str
    analytes: pl.DataFrame
    wells: list[Well]
    values: Floats
    below: Floats
    version: str = ""
    steps: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    withheld: NDArray[np.bool_] | None = None  # where the export gives a limit, or nothing, for a value under it

    @property
    def features(self) -> list[str]:
        return self.analytes["feature_id"].to_list()

    @property
    def samples(self) -> list[str]:
        return list(dict.fromkeys(well.name for well in self.wells if well.role == "sample"))

    @property
    def is_targeted(self) -> bool:
        """A panel measures each protein in each well. In mass spectrometry, a low protein has no value."""
        return self.platform in (OLINK, SOMASCAN)


def analyte_table(feature_id: list[str], **columns: list[str] | None) -> pl.DataFrame:
    filled = {name: columns.get(name) or [""] * len(feature_id) for name in ANALYTE_COLUMNS[1:]}
    return pl.DataFrame({"feature_id": feature_id} | filled, dict.fromkeys(ANALYTE_COLUMNS, pl.String))


def roles_of(source: str, names: list[str], types: list[str] | None = None) -> tuple[list[Role], list[str]]:
    """Each well's role, by its type or else by its name; and a warning of types that are not known."""
    by_name = [_matching(_NAMES, " ".join(re.findall(r"[a-z]+", name.lower())), whole=False) for name in names]
    stated = [kind if kind.casefold() not in MISSING - {"unknown"} else "" for kind in types or [""] * len(names)]
    by_type = {kind: _matching(_TYPES, column_key(kind), whole=True) for kind in set(stated) if kind}
    strange = Counter(kind for kind in stated if kind and not by_type[kind])
    if has_samples := "sample" in by_type.values() or not strange:
        by_type |= dict.fromkeys(strange, "unknown")
    else:  # the column holds the study's own classes, of which "control" may be one
        by_type = {kind: None if column_key(kind) in ("control", "ctrl") else role for kind, role in by_type.items()}
    roles = [by_type.get(kind) or role or "sample" for kind, role in zip(stated, by_name, strict=True)]
    fate = "left out. If they are study samples, set their type to SAMPLE" if has_samples else "taken as study samples"
    warning = f"{source}: {counted(strange.total(), 'well')} of the unknown type {listing(map(repr, strange))}, {fate}."
    return roles, [warning] if strange else []


def log2_of(values: Floats) -> Floats:
    """A zero is a protein that was not quantified."""
    return np.log2(np.where(values > 0, values, np.nan))


def _matching(patterns: dict[Role, str], text: str, *, whole: bool) -> Role | None:
    match = re.fullmatch if whole else re.search
    return next((role for role, pattern in patterns.items() if match(pattern, text)), None)


LARGE_BYTES = 4 << 20
_NO_VALUE = r"(?i)^(filtered|no data|failed|excluded)$"


@dataclass(frozen=True)
class Columns:
    """Trimmed text, empty where there is none. `lines` are the rows' numbers in the file."""

    source: str
    frame: pl.DataFrame
    lines: Sequence[int]

    def named(self, *aliases: str) -> str | None:
        """The column of the first alias that is there."""
        names = {column_key(name): name for name in reversed(self.frame.columns) if REPEAT_MARK not in name}
        return next((names[alias] for alias in aliases if alias in names), None)

    def text(self, *aliases: str) -> pl.Series:
        name = self.named(*aliases)
        return self.frame[name] if name else pl.repeat("", len(self.frame), eager=True)

    def ids(self, what: str, *aliases: str) -> pl.Series:
        self.refuse_any((cells := self.text(*aliases)) == "", f"the {what} has no name")
        return cells

    def number(self, *aliases: str) -> Floats:
        name = self.named(*aliases)
        return self.numbers([name])[0][:, 0] if name else np.full(len(self.frame), np.nan)

    def numbers(self, names: list[str], *, signed: bool = True) -> tuple[Floats, np.ndarray]:
        """Rows by columns, and the sides of detection limits, as in `Numbers`."""
        cells = pl.concat([self.frame[name] for name in names], rechunk=True)

        def refuse(faulty: pl.Series, why: str) -> InputError:
            column, row = divmod(position := faulty.arg_true()[0], len(self.frame))
            where = f"{self.source}, line {self.lines[row]}, column {names[column]}"
            return InputError(f"{where}: {cells[position]!r} {why}.")

        plain = cells.cast(pl.Float64, strict=False)
        if cells.filter(plain.is_null()).str.to_lowercase().is_in(list(MISSING)).all():
            values, sides = plain.to_numpy(), np.zeros(len(cells), np.int8)
            values = np.where(np.isfinite(values), values, np.nan)
        else:
            values, sides = cell_numbers(cells.str.replace(_NO_VALUE, ""), refuse)
        if not signed and (values < 0).any():
            raise refuse(pl.Series(values < 0), "is negative, which no intensity is. Use the export as it was written")
        return values.reshape(len(names), -1).T, sides.reshape(len(names), -1).T

    def refuse_any(self, faulty: pl.Series, why: str) -> None:
        if faulty.any():
            raise InputError(f"{self.source}, line {self.lines[faulty.arg_true()[0]]}: {why}.")


def from_rows(source: str, names: list[str], rows: list[list[str]], lines: Sequence[int]) -> Columns:
    return Columns(source, pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row"), lines)


def read_columns(
    path: Path, part: str | None, wanted: Callable[[str], bool] = lambda _: True, *, ragged: bool = False
) -> Columns:
    """`wanted` is given each column's `column_key`. The rows of a `ragged` table may end after their last value."""
    may_scan = table_format(path) == "parquet" or path.stat().st_size >= LARGE_BYTES
    table = read_text_table(path, part, first_rows=may_scan, may_repeat=True)
    if not table.complete and (columns := _scanned(path, table, wanted)):
        return columns
    table = table if table.complete else read_text_table(path, part, may_repeat=True)
    if not ragged:
        table.refuse_short_rows()
    elif table.lines[-1] in table.short_rows and not _tail(path).endswith((b"\n", b"\r", b"\0")):
        table.refuse_short_rows(table.lines[-1:])
    table = table.select([name for name in table.columns if wanted(column_key(name))])
    return from_rows(table.name, table.columns, table.rows, table.lines)


def _scanned(path: Path, head: TextTable, wanted: Callable[[str], bool]) -> Columns | None:
    """None for a file that is too untidy for polars."""
    names = [name for name in head.columns if wanted(column_key(name))]
    try:
        if table_format(path) == "parquet":
            stored = pl.scan_parquet(path, glob=False)
            stored = stored.rename(lambda name: " ".join(name.split()))
            chosen = stored.select(pl.selectors.by_name(names).cast(pl.String))
        elif _ends_whole(path, head):
            schema = {str(index): pl.String() for index in range(head.width)}
            stored = pl.scan_csv(
                read_head(path, -1) if is_gzip(path) else path,  # polars would inflate it without a limit
                has_header=False,
                separator=head.separator or ",",
                skip_lines=head.lines[0] - 1,
                schema=schema,
                glob=False,
            )
            chosen = stored.select(pl.col(str(head.fields[name])).alias(name) for name in names)
        else:
            return None
        frame = chosen.select(pl.all().str.strip_chars().fill_null("")).collect(engine="streaming")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None
    filled = frame.select(pl.any_horizontal(pl.all() != "")).to_series()
    return Columns(head.name, frame.filter(filled), (filled.arg_true() + head.lines[0]).to_numpy())  # type: ignore[arg-type]


def _ends_whole(path: Path, head: TextTable) -> bool:
    """polars pads a last line that was cut short."""
    tail = _tail(path)
    last = tail.rstrip(b"\r\n").rpartition(b"\n")[2]
    return tail == b"\n" or last.count((head.separator or ",").encode()) >= head.width - 1


def _tail(path: Path) -> bytes:
    """Only a line end for a compressed file, which has its own check against being cut short."""
    return b"\n" if is_gzip(path) else read_ends(path, 1 << 20)[1]
