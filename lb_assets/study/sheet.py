"""The sample sheet: which row of each table describes which data, and the one sheet that those tables make."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from lb_assets.formats.tables.table import MISSING, NUMBER, TextTable, are_row_numbers
from lb_assets.study.declarations import Level
from lb_assets.study.names import MINUS_SIGNS, squash
from lb_assets.study.sample_names import earlier_names
from lb_assets.wording import counted, listing

READS = "reads"
SAMPLE_FILES = "files of kind"  # starts the name of each other source whose pieces are whole files
Names = Mapping[str, Sequence[str]]

ID_COLUMN = re.compile(r"(plasma)?samples?(id|name|identifier|no|number|code)?|specimen(id)?|seqid|id|name")
_FILE_COLUMN = re.compile(r"(bam|cram|fragments?|input)?(file|path|filename|filepath)?s?|run(id|accession)?|lane(id)?")
_FILE_NAME = re.compile(
    r"\.(bam|cram|sam|bed|b?gz|tsv|txt|wig|bw|bigwig|bb|bigbed|bg|bdg|bedgraph|[a-z]+peak|cnr|cns|seg|vcf|maf)$",
    re.IGNORECASE | re.MULTILINE,
)
_PADDED_NUMBER, _SEPARATORS = re.compile(r"0*(\d+)(\.0)?"), re.compile(r"[-_.\s]+")
_NEEDLESS_END = re.compile(r"^(\d+)\.0$|(?<=[^\W\d])\.$")
_SAMPLE_TYPES = {"plasma", "serum", "blood", "cfdna", "urine", "tumor", "tumour", "normal", "tissue", "wbc"}
_TRUTH_AS_NUMBER = {"true": "1", "false": "0"}
_MIN_SHARE_WITH_AFFIX = 0.8
_MIN_COVERAGE = 0.8


@dataclass(frozen=True)
class SheetMatch:
    """`id_of` has the table's ID for each matched piece of data. `named_files` were listed one by one.

    A table of another `level` has been given a row for each sample, and its `id_of` has samples in place of data.
    """

    table: TextTable
    id_column: str
    key_columns: list[str]
    id_of: dict[str, str]
    named_files: bool = False
    notes: list[str] = field(default_factory=list)
    level: Level = "sample"

    @property
    def columns(self) -> list[str]:
        return [column for column in self.table.columns if column not in (self.id_column, *self.key_columns)]

    def listed_files(self) -> dict[str, list[str]]:
        """The files that the table names for each ID."""
        files: dict[str, list[str]] = defaultdict(list)
        for name, cell in zip(self.table.column(self.id_column), self.table.column(self.key_columns[0]), strict=True):
            files[name] += _entries(cell)
        return {name: list(dict.fromkeys(entries)) for name, entries in files.items()} if self.named_files else {}

    def cells(self) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
        """The cells of each ID without the missing ones, and the columns in which one ID's rows disagree."""
        ids = self.table.column(self.id_column)
        cells: dict[str, dict[str, str]] = {name: {} for name in ids if name}
        first_line = dict(zip(reversed(ids), reversed(self.table.lines), strict=True))
        conflicts, whose = {}, "sample" if self.level == "sample" else f"the {self.level} of sample"
        for column in self.columns:
            values = self.table.column(column)
            spelling = usual_spellings(values)
            for name, line, cell in zip(ids, self.table.lines, values, strict=True):
                if name and (value := spelling.get(plain(cell))) and cells[name].setdefault(column, value) != value:
                    conflicts[column] = (
                        f"{self.table.name}, lines {first_line[name]} and {line}: {whose} {name} has "
                        f"both {cells[name][column]!r} and {value!r} in column {column!r}."
                    )
        return cells, conflicts


class _Index:
    """The cells of one column, by exact spelling and by any spelling that fits a single entry."""

    def __init__(self, cells: list[str]) -> None:
        self.cells = cells
        self.exact: dict[str, int] = {}
        self._loose: dict[str, dict[str, int]] = defaultdict(dict)
        for row, cell in enumerate(cells):
            if cell in self.exact or not cell:
                continue
            is_file = _FILE_NAME.search(cell)
            for entry in _entries(cell) if is_file else (cell,):
                self.exact.setdefault(entry, row)
                parts = PurePosixPath(entry.replace("\\", "/")).parts if is_file else (entry,)
                for depth in range(len(parts)):
                    self._loose[loose("/".join(parts[depth:]))].setdefault(entry, row)

    @cached_property
    def is_measured(self) -> bool:
        """Whether most cells are numbers with decimals, which no tool made of a name."""
        decimals = [cell for cell in self.exact if "." in cell and not cell.endswith(".0") and NUMBER.fullmatch(cell)]
        return 2 * len(decimals) > len(self.exact)

    def rows(self, names: Names) -> dict[str, int]:
        found, exact, spelled = {}, self.exact, self._loose
        for data, candidates in names.items():
            for name in candidates:
                if name in exact or len(entries := spelled.get(loose(name), {})) == 1:
                    found[data] = exact[name] if name in exact else next(iter(entries.values()))
                    break
        return found


@dataclass(frozen=True)
class MergedSheet:
    """The cells of each sample, from every table that describes it, its draw or its patient.

    `repeats` are columns in which one table contradicts itself; `disputes`, those in which two tables differ.

    `disputed` has the samples on which they differ by more than spelling, by column.
    """

    columns: list[str] = field(default_factory=list)
    cells: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    repeats: dict[str, str] = field(default_factory=dict)
    disputes: dict[str, str] = field(default_factory=dict)
    disputed: dict[str, set[str]] = field(default_factory=dict)
    surplus_rows: Counter[str] = field(default_factory=Counter)
    without_data: dict[str, str] = field(default_factory=dict)
    of_people: list[str] = field(default_factory=list)  # the columns of tables of patients and draws


def match_sheet(table: TextTable, sources: Mapping[str, Names], key: Sequence[str] = ()) -> SheetMatch | None:
    """Join a table to each source of data, through the column that names most of it, or one of a declared `key`.

    A source gives, for each of its pieces, the names that it may go by, the most specific first. A file's last is the
    one that it has without a sheet, which the files of one run share.
    """
    indexes = {column: _Index(table.column(column)) for column in key or table.columns}
    keys: dict[str, str] = {}
    notes: list[str] = []
    rows: dict[str, int] = {}
    for source, names in sources.items():
        best, matched, remark = _match_source(table, indexes, source, names)
        distinct = len(set(matched.values()))
        is_key = distinct >= min(2, len(names)) and 4 * len(indexes[best].exact) >= len(table.rows)
        if distinct and (key or _holds_files(source) or (is_key and 4 * distinct >= min(len(names), len(table.rows)))):
            keys[source] = best
            rows |= matched
            notes += filter(None, [remark])
    if not keys:
        return None
    key_columns = list(dict.fromkeys(keys.values()))
    named_files = _holds_files(next(iter(keys))) and _lists_files(table, key_columns[0])
    id_columns = [
        c
        for c in table.columns
        if ID_COLUMN.fullmatch(squash(c)) and not _SAMPLE_TYPES & set(map(squash, table.column(c)))
    ]
    id_column = key_columns[0]
    if id_columns and (named_files or len(key_columns) > 1):
        id_column = min(id_columns, key=lambda column: not squash(column).startswith("sample"))
    elif not named_files:
        table = _with_first_ids(table, key_columns)
    ids = table.column(id_column)
    return SheetMatch(
        table, id_column, key_columns, {data: ids[row] for data, row in rows.items() if ids[row]}, named_files, notes
    )


def _with_first_ids(table: TextTable, keys: Sequence[str]) -> TextTable:
    """Where each assay has a column of IDs, a row without the first assay goes by its ID in the next."""
    if len(keys) < 2:
        return table
    at, rows = table.columns.index(keys[0]), []
    for row, ids in zip(table.rows, table.select(list(keys)).rows, strict=True):
        rows.append([*row[:at], next((name for name in ids if name.casefold() not in MISSING), ""), *row[at + 1 :]])
    return replace(table, rows=rows)


def doubtful_matches(table: TextTable, sources: Mapping[str, Names]) -> list[str]:
    """For a table that joins to nothing, why each match that comes near was not used."""
    indexes = {column: _Index(table.column(column)) for column in table.columns}
    return [remark for source in sources.items() if (remark := _match_source(table, indexes, *source)[2])]


@lru_cache(1 << 16)
def loose(name: str) -> str:
    """`S-1`, `s_1` and `S.1` are one name; so are `007` and a spreadsheet's `7` or `7.0`."""
    number = _PADDED_NUMBER.fullmatch(text := plain(name))
    return number[1] if number else _SEPARATORS.sub("_", text)


@lru_cache(1 << 16)
def plain(value: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    return _NEEDLESS_END.sub(r"\1", text) if text.endswith((".", ".0")) else text


def usual_spellings(values: Sequence[str]) -> dict[str, str]:
    """ "Cancer" and "cancer" are one class, under its commonest spelling. Missing values have no entry.

    Beside `+`, a dash is a class.
    """
    counts = Counter(values)
    missing = MISSING - MINUS_SIGNS if any(set(value) == {"+"} for value in counts) else MISSING
    spellings = {plain(value): value for value, _ in reversed(counts.most_common()) if plain(value) not in missing}
    if 20 * sum(count for value, count in counts.items() if plain(value) == "none") < len(values):
        spellings.pop("none", None)  # rare, it is a program's word for missing; common, it is a class
    return spellings


def _key_column(table: TextTable, found: Mapping[str, Mapping[str, int]]) -> str:
    """The one that names most samples. Row counters and ages match numeric IDs by chance, so a named ID beats them."""
    named = [column for column in table.columns if ID_COLUMN.fullmatch(squash(column)) or _lists_files(table, column)]

    def merit(column: str) -> tuple[float, int, bool, bool]:
        by_chance = named and column not in named and all(cell.isdecimal() for cell in table.column(column) if cell)
        weight = 0 if by_chance and column == "column 1" else 0.4 if by_chance else 1
        return (
            weight * len(set(found[column].values())),
            len(found[column]),
            _lists_files(table, column),
            column in named,
        )

    return max(found, key=merit)


def _holds_files(source: str) -> bool:
    return source == READS or source.startswith(SAMPLE_FILES)


def _entries(cell: str) -> list[str]:
    return list(filter(None, re.split(r"\s*[;,|]\s*", cell) if _FILE_NAME.search(cell) else [cell]))


def _lists_files(table: TextTable, column: str) -> bool:
    return bool(_FILE_COLUMN.fullmatch(squash(column))) or bool(_FILE_NAME.search("\n".join(table.column(column))))


def _match_source(
    table: TextTable, indexes: Mapping[str, _Index], source: str, names: Names
) -> tuple[str, dict[str, int], str]:
    """The key column, the row of each piece of data, and a remark on the names that tools seem to have changed.

    Those are matched all or none: a rule that is doubtful for one sample is no better for the others.
    """
    found = {column: index.rows(names) for column, index in indexes.items()}
    best = _key_column(table, found)
    if len(found[best]) == len(names):
        return best, found[best], ""
    is_key = 2 * len(found[best]) >= len(names)
    keys = {c: indexes[c] for c in ([best] if is_key else indexes) if 4 * len(indexes[c].exact) >= len(table.rows)}
    keys = {c: index for c, index in keys.items() if not are_row_numbers(c, index.exact)}  # 190 is not G190
    keys = {c: index for c, index in keys.items() if is_key or ID_COLUMN.fullmatch(squash(c)) or not index.is_measured}
    own = {data: aliases[-1 if _holds_files(source) else 0] for data, aliases in names.items()}
    hits = {column: _without_additions(column, index, names, found[column]) for column, index in keys.items()}
    fits = [(column, rows) for column, rows in hits.items() if len(rows) > len(found[best])]
    if not is_key and all(len(rows) < _MIN_SHARE_WITH_AFFIX * len(names) for _, rows in fits):
        fits += _with_affix(keys, own) or _within_names(keys, own)
    if not fits:
        return best, found[best], ""
    fullest = [fit for fit in fits if len(fit[1]) == max(len(rows) for _, rows in fits)]
    column = _key_column(table, {c: {data: min(rows) for data, rows in fit.items()} for c, fit in fullest})
    chosen, index = next(rows for c, rows in fullest if c == column), indexes[column]
    changed = [data for data in chosen if data not in found[column]]
    doubts = [
        f"{own[data]} may be the sample of line {table.lines[min(chosen[data])]} or of line {table.lines[min(rows)]}"
        for _, other in fits
        if len(other) >= _MIN_SHARE_WITH_AFFIX * len(chosen)
        for data, rows in other.items()
        if chosen.get(data, rows) != rows
    ]
    if doubt := next(_doubts(column, index, chosen, changed, own), next(iter(doubts), "")):
        remark = (
            f"Names that resemble those of {table.name} were not matched to it, since {doubt}. To match them, give "
            "each a row that spells it in full."
        )
        return best, found[best], remark
    pairs = dict.fromkeys(f"{own[data]} is {index.cells[min(chosen[data])]}" for data in changed)
    remark = f"{table.name} spells {counted(len(pairs), 'name')} differently, with one match each: {listing(pairs, 3)}."
    return column, {data: min(rows) for data, rows in chosen.items()}, remark


def _without_additions(column: str, index: _Index, names: Names, exact: Mapping[str, int]) -> dict[str, set[int]]:
    """The rows that each piece of data may have, if tools added to its name or to the cell. Never to both.

    Small numbers fit a column of ages or a counter by chance, so they count only under the heading of an ID.
    """
    is_id = ID_COLUMN.fullmatch(squash(column))
    whole, shortened = defaultdict(set), defaultdict(set)
    for cell, row in index.exact.items():
        if is_id or not re.fullmatch(r"\d{1,3}", loose(cell)):
            whole[_unmarked(cell)].add(row)
        for name in _shortened(cell) if is_id else ():
            shortened[name].add(row)
    hits = {data: {row} for data, row in exact.items()}
    for data in (data for data in names if data not in exact):
        rows = {row for name in _shortened(*names[data]) for row in whole.get(name, ())}
        if rows := rows or {row for name in names[data] for row in shortened.get(_unmarked(name), ())}:
            hits[data] = rows
    # `P1_R2_L001` is the sheet's `P1_R2` if its `P1` can only be another's.
    taken = {min(rows) for rows in hits.values() if len(rows) == 1}
    return {data: rows - taken or rows for data, rows in hits.items()}


@lru_cache(1 << 16)
def _shortened(*names: str) -> frozenset[str]:
    return frozenset(_unmarked(short) for name in names for short in earlier_names(name))


@lru_cache(1 << 16)
def _unmarked(name: str) -> str:
    """R turns every mark into a dot."""
    return loose(re.sub(r"[\W_]+", "_", plain(name)).strip("_"))


def _doubts(
    column: str, index: _Index, hits: Mapping[str, set[int]], changed: Sequence[str], own: Mapping[str, str]
) -> Iterator[str]:
    """Each way in which the match of the `changed` data is not one to one."""
    holders = defaultdict(set)
    for data, rows in hits.items():
        holders[min(rows)].add(own[data])
    times = Counter(index.cells)
    unmatched = _by_part([own[data] for data in own if data not in hits])
    spare = _by_part([cell for cell, row in index.exact.items() if row not in holders])
    shapes = {_shape(_unmarked(cell)) for cell in index.exact}
    has_signs = {"+", "-"} <= {cell[-1] for cell in index.exact}  # R makes a dot of both
    for data in changed:
        name, row = own[data], min(hits[data])
        cell = index.cells[row]
        is_cut = len(_unmarked(cell)) > len(_unmarked(name))
        nearer = [_unmarked(name)] if is_cut else [n for n in _shortened(name) if n.startswith(f"{_unmarked(cell)}_")]
        if len(hits[data]) > 1:
            yield f"{name} may be either of {listing(index.cells[at] for at in sorted(hits[data]))}"
        elif len(holders[row]) > 1:
            yield f"{listing(sorted(holders[row]))} would be one sample, {cell}"
        elif times[cell] > 1 and not ID_COLUMN.fullmatch(squash(column)):
            yield f"{name} may be any of the {times[cell]} rows of {cell}"
        elif rival := unmatched.get(_unmarked(cell)):
            yield f"{cell} may be {name} or {rival}"
        elif is_cut and (rival := spare.get(_unmarked(name))):
            yield f"{name} may be {cell} or {rival}"
        elif not shapes.isdisjoint(map(_shape, nearer)) or (has_signs and cell.endswith(("+", "-"))):
            yield f"{name} may be {cell} or, by the form of other IDs, a sample that has no row"


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _by_part(names: Sequence[str]) -> dict[str, str]:
    """Each name under every start and end of it that is whole words."""
    parts = {name: _unmarked(name).split("_") for name in names}
    return {
        "_".join(part): name
        for name, own in parts.items()
        for at in range(1, len(own))
        for part in (own[:at], own[at:])
    }


def _with_affix(indexes: Mapping[str, _Index], own: Mapping[str, str]) -> list[tuple[str, dict[str, set[int]]]]:
    """Where one side's IDs are the other's with one fixed prefix or suffix, as `540` and `SRR10822540`.

    It must fit nearly all. Counters such as 1, 2, 3 fit anything, and are never matched.
    """
    fits = []
    bare = {data: loose(earlier_names(name)[-1]) for data, name in own.items()}
    for names, spell in ((own, str), (bare, loose)):
        for column, index in indexes.items():
            first = list(dict.fromkeys(names.values()))[:5]
            cells = [*map(spell, index.exact)]
            pairs = dict.fromkeys(_affix(n, cell) for n in first for cell in cells if n in cell or cell in n)
            for prefix, suffix, on_cells in filter(None, pairs):
                spelled = {
                    data: [prefix + name + suffix if on_cells else name.removeprefix(prefix).removesuffix(suffix)]
                    for data, name in names.items()
                }
                rows = index.rows(spelled)
                if len(set(rows.values())) >= max(3, _MIN_SHARE_WITH_AFFIX * len(set(own.values()))):
                    fits.append((column, {data: {row} for data, row in rows.items()}))
        if fits:
            break
    return fits


def _within_names(indexes: Mapping[str, _Index], own: Mapping[str, str]) -> list[tuple[str, dict[str, set[int]]]]:
    """Where nearly all names start or end with an ID, as `DNA57_S15-trimmed-18M` does. An ID has letters and digits."""
    fits = []
    parts = {data: _by_part([name]) for data, name in own.items()}
    for column, index in indexes.items():
        rows = {_unmarked(cell): row for cell, row in index.exact.items() if re.search(r"[^\W\d_].*\d", cell)}
        hits = {data: found for data in own if (found := {rows[part] for part in parts[data] if part in rows})}
        names = len(set(own.values()))
        expected = min(names, max(len(index.exact), names / 2))  # a sheet may list only half of the samples
        if len({min(found) for found in hits.values()}) >= max(3, _MIN_SHARE_WITH_AFFIX * expected):
            fits.append((column, hits))
    return fits


def _affix(name: str, cell: str) -> tuple[str, str, bool] | None:
    inner, outer = sorted((name, cell), key=len)
    prefix, found, suffix = outer.rpartition(inner)
    is_word = not (inner.isdecimal() or prefix[-1:].isalnum() or suffix[:1].isalnum())
    is_long = len(inner.lstrip("0")) >= (2 if is_word else 3)
    return (prefix, suffix, outer is cell) if found and is_long and inner != outer else None


def select_matches(matches: Sequence[SheetMatch]) -> list[SheetMatch]:
    """Those that describe most samples, or samples that no fuller one does. A table on a subset would leak it."""
    everything = {data for match in matches for data in match.id_of}
    covered: set[str] = set()
    kept = []
    for match in sorted(matches, key=lambda match: -len(match.id_of)):
        if len(match.id_of) >= _MIN_COVERAGE * len(everything) or 2 * len(match.id_of.keys() - covered) > len(
            match.id_of
        ):
            kept.append(id(match))
            covered |= match.id_of.keys()
    return [match for match in matches if id(match) in kept]


def sample_ids(matches: Sequence[SheetMatch]) -> dict[str, str]:
    """Each piece of data goes by its ID in the first table that has it."""
    return {data: name for match in reversed(matches) for data, name in match.id_of.items()}


def merge_sheets(matches: Sequence[SheetMatch], sample_of: Mapping[str, str]) -> MergedSheet:
    """`sample_of` has the sample of each piece of data. Where tables differ, the first holds."""
    sheet = MergedSheet()
    name_of: dict[str, str] = {}
    origin: dict[tuple[str, str], str] = {}
    with_data = set(sample_of.values())
    for match in matches:
        cells, conflicts = match.cells()
        of_samples = match.level == "sample"
        samples = {own: sample_of[data] for data, own in match.id_of.items() if of_samples and data in sample_of}
        columns = {column: name_of.setdefault(squash(column) or column, column) for column in match.columns}
        if len(set(columns.values())) < len(columns):
            columns = {column: column for column in match.columns}
        sheet.columns.extend([column for column in columns.values() if column not in sheet.columns])
        sheet.of_people.extend([] if of_samples else columns.values())
        sheet.repeats.update({columns[column]: text for column, text in conflicts.items()})
        adds_samples = not sheet.cells or not sheet.cells.keys() >= set(samples.values())
        for own, row in cells.items():
            sample = samples.get(own, own)
            if of_samples and sample not in with_data and not adds_samples:
                sheet.surplus_rows[match.table.name] += 1
                continue
            if of_samples and sample not in with_data:
                sheet.without_data.setdefault(sample, match.table.name)
            known = sheet.cells[sample]
            for column, value in ((columns[column], value) for column, value in row.items()):
                first = origin.setdefault((sample, column), match.table.name)
                if not _agree(known.setdefault(column, value), value):
                    text = (
                        f"{first} and {match.table.name} disagree on {column}: "
                        f"{sample} is {known[column]!r} and {value!r}."
                    )
                    sheet.disputes.setdefault(column, text)
                    if not _is_spelling(known[column], value):
                        sheet.disputed.setdefault(column, set()).add(sample)
    for column in sheet.columns if len(matches) > 1 else ():
        rows = [row for row in sheet.cells.values() if column in row]
        spelling = usual_spellings([row[column] for row in rows])
        for row in rows:
            row[column] = spelling.get(plain(row[column]), row[column])
    return sheet


def _agree(first: str, second: str) -> bool:
    if first == second:
        return True
    if NUMBER.fullmatch(first) and NUMBER.fullmatch(second) and "," not in first + second:
        return abs(float(first) - float(second)) <= 0.01 * abs(float(first))
    first, second = (_TRUTH_AS_NUMBER.get(plain(cell), plain(cell)) for cell in (first, second))
    return first == second


def _is_spelling(first: str, second: str) -> bool:
    """The same but for marks, such as a footnote's, or a word cut short, as `M` for `male`."""
    short, long = sorted((squash(first), squash(second)), key=len)
    return short == long or (short.isalpha() and long.startswith(short))
