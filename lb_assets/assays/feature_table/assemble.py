"""One matrix from the tables that hold its parts."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assays.feature_table.block import Block
from lb_assets.assays.feature_table.value_kinds import settle_counts, settle_cycles
from lb_assets.cohort.limits import at_limits
from lb_assets.cohort.scales import guess_scale, require_scale
from lb_assets.errors import InputError
from lb_assets.formats.files import read_once
from lb_assets.formats.tables.long_table import read_long_table
from lb_assets.formats.tables.numbers import Numbers, read_numbers, read_sample_rows, table_numbers
from lb_assets.formats.tables.table import (
    DATE_PATTERN,
    NUMBER,
    ROW_NUMBER,
    TextTable,
    key_heading,
    read_text_table,
    table_name,
)
from lb_assets.study.matrix_info import MatrixSource, TablePart
from lb_assets.wording import counted, listing

_COUNTERS_TOTALS = {  # of HTSeq and STAR
    "__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique",
    "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous",
}  # fmt: skip
_WITHHELD_NAMED = 100
_GENES_FOR_MONTHS = {"mar": "MARCH", "sep": "SEPT", "oct": "OCT", "dec": "DEC"}


def assemble(source: MatrixSource, locate: Callable[[str], Path], *, may_be_cycles: bool = False) -> Block:
    """Stacked tables keep the features that all of them have. Codes for missing are missing, and Ct values levels."""
    parts = [_without_sheet_rows(_read_part(part, locate(part.file), source.assay), part) for part in source.parts]
    if are_lists := all(part.orientation == "one_sample" for part in source.parts) and _omit_zeros(parts):
        parts = _with_zeros(parts, source.title)
    block = parts[0] if len(parts) == 1 else _stack(parts, source.title)
    block.title = source.title
    block.values = np.require(block.values, requirements="W")
    if may_be_cycles and not source.scale:
        settle_cycles(block, source.wording, may_be_unnamed=source.assay != "proteins")
    if source.scale != "counts":  # declared counts are held to their word
        block.blank_codes()
    if len(parts) > 1 and not (source.scale or are_lists):
        _require_one_scale(block, [len(part.samples) for part in parts])
    block.notes += _withheld(source)
    if block.below is not None:
        low = (block.below == 1) & (True if block.sides is None else block.sides == 0) & np.isfinite(block.values)
        limit = next(part.beside["limit"] for part in source.parts if "limit" in part.beside)
        block.notes.append(f"Values under their {limit} were kept as measured: {low.sum():,} of {low.size:,}.")
    return block


def require_readable(source: MatrixSource, locate: Callable[[str], Path]) -> None:
    """Raise what reading the matrix for its assay would."""
    block = assemble(source, locate, may_be_cycles=True)
    if source.assay in ("cell_free_rna", "small_rna"):
        settle_counts(source, block)
    if source.scale:
        require_scale(
            at_limits(block.values, block.sides)[0], source.scale, source.title, block.features, block.samples
        )


def _omit_zeros(parts: list[Block]) -> bool:
    """Whether they count different features and never give a zero, as lists of the taxa that were found do.

    Where many files have the very same features, those are a panel's, and one that is absent was not measured.
    """
    are_found = all(part.sides is None and ((part.values >= 1) & (part.values % 1 == 0)).all() for part in parts)
    if not are_found or any(len(set(part.features)) < len(part.features) for part in parts):
        return False
    return 2 * len({frozenset(part.features) for part in parts}) > max(len(parts), 2)


def _with_zeros(parts: list[Block], title: str) -> list[Block]:
    features = list(dict.fromkeys(name for part in parts for name in part.features))
    note = f"{title}: no file lists a count of 0, so a feature that a file lacks was counted as 0 there."
    row_of, filled = {name: row for row, name in enumerate(features)}, []
    for part in parts:
        values = np.zeros((len(features), len(part.samples)))
        values[[row_of[name] for name in part.features]] = part.values
        filled.append(Block(features, part.samples, values, notes=[*part.notes, note]))
    return filled


def _stack(parts: list[Block], title: str) -> Block:
    shared = set(parts[0].features).intersection(*(part.features for part in parts[1:]))
    features = [name for name in parts[0].features if name in shared]
    dropped = len(set().union(*(part.features for part in parts))) - len(features)
    notes = [f"{title}: {counted(dropped, 'feature')} not in every table were left out."] if dropped else []
    places = ({name: row for row, name in enumerate(part.features)} for part in parts)
    parts = [part.only([row_of[name] for name in features]) for part, row_of in zip(parts, places, strict=True)]

    def joined(marks: list[NDArray[np.int8] | None]) -> NDArray[np.int8] | None:
        own = np.hstack(
            [np.zeros(p.values.shape, np.int8) if m is None else m for p, m in zip(parts, marks, strict=True)]
        )
        return own if own.any() else None

    below = [np.broadcast_to(np.nan, part.values.shape) if part.below is None else part.below for part in parts]
    return Block(
        features,
        [sample for part in parts for sample in part.samples],
        np.hstack([part.values for part in parts]),
        joined([part.sides for part in parts]),
        joined([part.qpcr_words for part in parts]),
        np.hstack(below) if any(part.below is not None for part in parts) else None,
        notes=notes + list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _require_one_scale(block: Block, widths: list[int]) -> None:
    parts = np.hsplit(block.values, np.cumsum(widths)[:-1])
    kinds = {guess_scale(values, block.features) for values in parts}
    peaks = [np.fmax.reduce(values, axis=None) for values in parts]
    if len(kinds) > 1 and ("counts" in kinds or max(peaks) > 5 * min(peaks)):
        raise InputError(
            f"{block.title} have the same features on different scales ({listing(sorted(kinds))}). "
            "Leave one out with --exclude."
        )


def _without_sheet_rows(block: Block, part: TablePart) -> Block:
    others = {*part.withheld, *part.ignored}
    if part.orientation == "samples_in_rows" or not others:
        return block
    return block.only([row for row, name in enumerate(block.features) if name not in others])


def _withheld(source: MatrixSource) -> list[str]:
    """A sentence that names every column or row of numbers that is no feature, with the reason."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in {name: why for part in source.parts for name, why in part.withheld.items()}.items():
        by_reason.setdefault(reason, []).append(name)
    named = "; ".join(f"{listing(names, _WITHHELD_NAMED)} ({reason})" for reason, names in by_reason.items())
    return (
        [f"{source.title}: these numbers went to the sheet, and are no features unless --features names them: {named}."]
        if named
        else []
    )


def _read_part(part: TablePart, path: Path, assay: str) -> Block:
    return read_once(path, [part.model_dump_json(), assay], lambda: _parse_part(part, path, assay))


def _parse_part(part: TablePart, path: Path, assay: str) -> Block:
    """Read one table's samples. Rows of one probe are replicates, which the assays of arrays average."""
    samples = list(part.sample_of.values())
    if part.value_column:
        head = read_text_table(path, part.part, first_rows=True, header_line=part.header_line)
        long = read_long_table(path, part.part, head, part.id_columns, part.feature_key, part.value_column, part.beside)
        numbers, below = long.numbers(list(part.sample_of), part.feature_columns)
        sides, words = (own if own is None else own.T for own in (numbers.sides, numbers.qpcr_words))
        return Block(part.feature_columns, samples, numbers.values.T, sides, words, below if below is None else below.T)
    if part.orientation == "samples_in_rows":
        numbers, names = _read_sample_rows(part, path)
        row_of = {name: row for row, name in enumerate(names)}
        rows = [row_of[name] for name in part.sample_of]
        sides, words = (None if marks is None else marks[rows].T for marks in (numbers.sides, numbers.qpcr_words))
        return Block(part.feature_columns, samples, numbers.values[rows].T, sides, words)

    columns = [column for name in part.sample_of for column in part.sample_columns[name]]
    numbers = read_numbers(path, part.part, part.id_columns, columns, part.header_line)
    by_precursor = assay == "small_rna" and "precursor" in map(str.casefold, part.other_columns)
    may_repeat = by_precursor or assay == "methylation_array"
    features = _feature_names(numbers, table_name(path.name, part.part), may_repeat)
    block = Block(features, samples, numbers.values, numbers.sides, numbers.qpcr_words)
    if by_precursor and len(set(features)) < len(features):
        return _one_row_a_mirna(block)
    if len(columns) > len(samples):
        with np.errstate(invalid="ignore"):
            block = Block(features, samples, block.values[:, ::2] / (block.values[:, ::2] + block.values[:, 1::2]))
    if part.orientation == "one_sample" and NUMBER.fullmatch(columns[0]):  # no header: its first line is a feature
        block = block.only([0, *range(len(features))])
        first = float(columns[0].replace(",", "."))
        block.features[0], block.values[0] = part.id_columns[0], first if np.isfinite(first) else np.nan
        for marks in (marks for marks in (block.sides, block.qpcr_words) if marks is not None):
            marks[0] = 0
    if not _COUNTERS_TOTALS.isdisjoint(block.features[:5] + block.features[-5:]):
        block = block.only([row for row, name in enumerate(block.features) if name not in _COUNTERS_TOTALS])
    return block


def _read_sample_rows(part: TablePart, path: Path) -> tuple[Numbers, list[str]]:
    """The numbers with a row a sample, and the rows' names."""
    key, features = part.id_columns, part.feature_columns
    if part.transposed:
        table = read_text_table(path, part.part, header_line=part.header_line).transposed()
        numbers = table_numbers(table, [], features)
    else:
        columns = [name for name in key if name != ROW_NUMBER]
        numbers = read_sample_rows(path, part.part, columns, features, part.header_line)
        table = TextTable(path.name, columns, [list(row[1:]) for row in numbers.ids.rows()], [])
    return numbers, table.keyed(key).column(key_heading(key))


def _one_row_a_mirna(block: Block) -> Block:
    """miRDeep2 counts a read again for each precursor of its miRNA, or with -W shares it among them."""
    row_of = {name: row for row, name in enumerate(dict.fromkeys(block.features))}
    is_shared = bool((block.values % 1 > 0).any())
    values = np.zeros((len(row_of), len(block.samples)))
    with np.errstate(invalid="ignore"):
        (np.add if is_shared else np.maximum).at(values, [row_of[name] for name in block.features], block.values)
    rule = "sum, since the reads were shared" if is_shared else "largest count, since they repeat the same reads"
    return Block(list(row_of), block.samples, values, notes=[f"The rows of a miRNA's precursors gave their {rule}."])


def _feature_names(numbers: Numbers, table: str, may_repeat: bool) -> list[str]:
    lines, *parts = numbers.ids.get_columns()
    if len(parts) == 3 and parts[1].str.contains(r"^\d").any():
        names = parts[0] + ":" + parts[1] + "-" + parts[2]
    else:
        names = pl.select(pl.concat_str(parts, separator=":")).to_series()
    if (nameless := names.fill_null("") == "").any():
        raise InputError(f"{table}, line {lines.filter(nameless)[0]}: the feature has no name.")
    if 0 < (dates := names.str.contains(DATE_PATTERN)).sum() < len(names) / 2:
        date = names.filter(dates)[0]
        day, _, month = date.partition("-")
        gene = (
            f" It may have been {_GENES_FOR_MONTHS[month.lower()]}{int(day)}."
            if month.lower() in _GENES_FOR_MONTHS
            else ""
        )
        raise InputError(
            f"{table}, line {lines.filter(dates)[0]}: the feature {date!r} seems to have been turned into a date by a "
            f"spreadsheet.{gene} Use the original file."
        )
    if names.n_unique() < len(names) and not may_repeat:
        name = names.filter(names.is_duplicated())[0]
        first, second = lines.filter(names == pl.Series([name]))[:2]
        raise InputError(f"{table}, lines {first} and {second}: the feature {name!r} appears twice.")
    return names.to_list()
