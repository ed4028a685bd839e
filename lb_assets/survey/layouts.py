"""How a table is laid out: features in rows, samples in rows, a value a row, one file a sample, or only a sheet."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lb_assets.errors import InputError
from lb_assets.formats.limits import LimitError
from lb_assets.formats.tables import large_table
from lb_assets.formats.tables.table import (
    DETECTION_P,
    MISSING,
    ROW_NUMBER,
    TextTable,
    are_row_numbers,
    key_heading,
    numeric_columns,
    read_text_table,
    table_name,
)
from lb_assets.options import SETTINGS_FILE
from lb_assets.study.bookkeeping import is_series, plain_numbers
from lb_assets.study.clinical_columns import CLINICAL, MAX_COLUMNS_BY_VALUE, STATED, split_columns, withheld_rows
from lb_assets.study.declarations import Level, Role, TableDeclaration
from lb_assets.study.matrix_info import Orientation
from lb_assets.study.names import find_name, has_word, is_word, squash
from lb_assets.study.sample_names import without_endings
from lb_assets.study.sheet import loose
from lb_assets.survey.declarations import match_roles, toml_lines
from lb_assets.survey.long_tables import (
    FaultyLongTable,
    LongColumns,
    account_for_repeats,
    columns_beside,
    find_long_columns,
    of_results,
    types_of_wells,
)
from lb_assets.survey.orientation import (
    ANNOTATION,
    Hints,
    first_names,
    has_label_row,
    has_samples_in_rows,
    holds_statistics,
    names_a_statistic,
    sample_column,
    seems_to_have_samples_in_rows,
)

if TYPE_CHECKING:
    from lb_assets.formats.tables.long_table import LongTable

MIN_SAMPLE_COLUMNS = 2
_ROWS_TO_JUDGE, _INDEX_ALPHA, _CELLS_ACROSS = 2000, 1e-4, 200
_NORMALISED_COLUMN = re.compile(r"(.+?)(\(norm\)|[._ -]+(normali[sz]ed|tpm|[fr]pkm|[cr]pm))", re.IGNORECASE)
_COUNT_ENDING = re.compile(r"[._ -]+(read_?)?counts?$", re.IGNORECASE)
_AVERAGE_BETA = re.compile(r"(.+?)[._ -]+avg[._ ]?beta", re.IGNORECASE)
_METHYLATED = re.compile(r"(.+?)[._ -]+(m|meth|methylated)([._ ]?(counts?|reads|signal))?", re.IGNORECASE)
_UNMETHYLATED = re.compile(r"(.+?)[._ -]+(u|un|unmeth|unmethylated)([._ ]?(counts?|reads|signal))?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """`samples` has each sample's name with its columns: one, or methylated then unmethylated; none if in rows.

    `features` are all of them if samples are in rows, and the first ones otherwise. `withheld` has the reason for
    each column or row of numbers that describes the samples, and is no feature. Of a `long` table, `table` has only
    what describes the samples. `key`, `roles` and `ignored` are the declaration's, by the table's own spelling.
    Of a large table with samples in rows, `table` has only the outer features, and `some_rows` has every column.
    """

    file: str
    part: str | None
    table: TextTable
    orientation: Orientation | None = None
    transposed: bool = False
    is_guess: bool = False
    id_columns: list[str] = field(default_factory=list)
    samples: dict[str, list[str]] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    withheld: dict[str, str] = field(default_factory=dict)
    row_cells: dict[str, dict[str, str]] = field(default_factory=dict)  # of each withheld row, by sample
    long: "LongTable | None" = None
    some_rows: TextTable | None = None
    may_be_long: LongColumns | None = None
    units: list[str] = field(default_factory=list)  # of a long table
    series: str | None = None  # of a list of one sample's counts, the file's name after the sample's
    declaration: TableDeclaration | None = None
    key: tuple[str, ...] = ()
    roles: dict[str, Role] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    nameless_lines: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return table_name(self.file, self.part)

    @property
    def declared(self) -> bool:
        return self.declaration is not None

    @property
    def is_declared_matrix(self) -> bool:
        return bool(self.declaration and self.declaration.holds_values)

    @property
    def level(self) -> Level | None:
        """As declared."""
        return self.declaration.level if self.declaration else None

    @property
    def is_mostly_features(self) -> bool:
        """With samples in rows, whether features outnumber the clinical and the text columns."""
        bookkeeping = sum(why != CLINICAL for why in self.withheld.values())
        return 2 * len(self.features) >= len(self.table.columns) - bookkeeping

    @property
    def has_row_numbers(self) -> bool:
        """In place of its samples' names."""
        return (
            self.orientation == "samples_in_rows" and not self.key and are_row_numbers(self.id_columns[0], self.samples)
        )

    @property
    def other_columns(self) -> list[str]:
        used = {*self.id_columns, *(column for columns in self.samples.values() for column in columns)}
        used |= set(self.features) if self.orientation == "samples_in_rows" and not self.long else set()
        return [column for column in self.table.columns if column not in used]

    def as_sheet(self) -> "Layout":
        """Without features. A table of draws or of patients joins by its key's own columns, and needs no names."""
        if len(self.key) < 2 or self.level in (None, "sample") or self.orientation != "samples_in_rows":
            return replace(self, features=[])
        return replace(self, features=[], table=self.table.select(self.table.columns[1:]), id_columns=[self.key[0]])

    def without_features(self) -> "Layout":
        """With samples in rows, only what describes them."""
        columns = [*self.id_columns, *self.other_columns] if self.features else self.table.columns
        return replace(self, table=self.table.select(columns), features=[], some_rows=None)

    def first_values(self) -> list[str]:
        """The cells in the first corner of its matrix."""
        if self.long:
            rows = self.long.wide(list(self.samples)[:_CELLS_ACROSS], self.features[:_CELLS_ACROSS])
            return [cell for row in rows for cell in row]
        columns = [column for own in self.samples.values() for column in own] or self.features
        table = self.some_rows or self.table
        corner = replace(table, rows=table.rows[:_CELLS_ACROSS]).select(columns[:_CELLS_ACROSS])
        return [cell for row in corner.rows for cell in row]


def lay_out(
    file: str, part: str | None, path: Path, table: TextTable, hints: Hints, declaration: TableDeclaration | None
) -> Layout:
    """Lay a table out from its first rows: as declared, and by its evidence where nothing is."""
    stated = declaration or TableDeclaration(file=file)
    layout, direction = Layout(file, part, table, declaration=declaration), stated.direction
    if direction == "long":
        return _long(layout, path, stated, hints)
    says_only_values = stated.rows == {"*": "feature"} and not (stated.samples_in or stated.layout)  # an assay.json
    if (not direction or says_only_values) and (long := find_long_columns(table, hints)):
        if long.sure and not stated.key:
            return _inferred_long(layout, path, stated, long, hints)
        layout = replace(layout, may_be_long=long)
    if direction == "rows":
        return _in_rows(layout, path, stated, hints)
    if direction == "columns" and stated.level not in (None, "feature"):
        return _on_its_side(_whole(layout, path), stated, hints)
    if holds_statistics(table) and not (stated.holds_values or stated.key):
        return layout

    numbers = numeric_columns(table)
    roles = match_roles(stated.columns, table.columns, set(numbers).__contains__, f"column of {layout.name}")
    key = _find_key(layout, stated.key) or [name for name, role in roles.items() if role == "feature"]
    id_column = key[0] if key and key != [ROW_NUMBER] else first_names(table, numbers)
    numeric = [n for n in numbers if n not in (id_column, *key, "column 1", *roles) and not _is_annotation(n)]
    if not direction and hints.file_sample and (counts := _only_counts(table, numeric, hints)):
        return replace(
            layout,
            orientation="one_sample",
            id_columns=[id_column],
            samples={hints.file_sample: [counts]},
            features=table.column(id_column),
            series=Path(file).name.removeprefix(f"{hints.file_sample}."),
        )
    if not direction:
        in_rows = key == [ROW_NUMBER] or has_samples_in_rows(table, id_column, numeric, hints)
        layout = replace(layout, is_guess=in_rows is None)
        if in_rows or (in_rows is None and seems_to_have_samples_in_rows(table, id_column, numeric)):
            return _in_rows(layout, path, stated, hints)
    is_listed = all(loose(name) in hints.listed for name in (id_column, *numeric[:3]))
    if not key and is_listed and id_column in numbers and len(numeric) > 1:
        raise InputError(f"{layout.name} starts with the values of {id_column}. Add a column that names its rows.")
    if key == [ROW_NUMBER]:
        raise InputError(f"As declared, the rows of {layout.name} are features, which need a column of names.")
    if set(stated.rows.values()) - {"feature"} or not set(stated.rows) <= {"*", *table.column(id_column)}:
        layout = _whole(layout, path)  # a stated row may be anywhere
    if direction != "files" and (has_label_row(table, numeric) or _states_a_row_of_text(layout, id_column, stated)):
        return _on_its_side(_whole(layout, path), stated, hints)
    return _in_columns(replace(layout, key=tuple(key), roles=roles), id_column, numeric, stated, hints)


def _only_counts(table: TextTable, numeric: list[str], hints: Hints) -> str | None:
    """The column of counts, where the other numbers are only the features' IDs and shares of those counts."""
    rest = [name for name in numeric if not has_word("beside_counts", name)]
    if len(rest) != 1 or len(numeric) == 1 or any(loose(name) in hints.listed for name in numeric):
        return None
    return rest[0] if has_word("tally", rest[0]) and not sample_column(table) else None


def _whole(layout: Layout, path: Path) -> Layout:
    if layout.table.complete:
        return layout
    return replace(layout, table=read_text_table(path, layout.part, header_line=layout.table.header_line))


def _in_rows(layout: Layout, path: Path, stated: TableDeclaration, hints: Hints) -> Layout:
    """Of a large table, some rows show which columns are features, and only outer and flat ones are read whole."""
    if rows := large_table.large_rows(path, head := layout.table):
        with suppress(large_table.NotStreamable):
            some_rows = large_table.some_rows(path, head, rows)
            features = with_samples_in_rows(
                replace(layout, table=some_rows), stated.key, stated.columns, hints
            ).features
            reach = min(MAX_COLUMNS_BY_VALUE, large_table.CELLS_AS_TEXT // rows) // 2 or 1
            columns = zip(head.columns, zip(*some_rows.rows, strict=True), strict=True)
            flat = [name for name, cells in columns if len(set(cells) - MISSING) < 2]  # a rare flag may not show
            unread = set(features[reach:-reach]).difference(flat[: large_table.CELLS_AS_TEXT // rows])
            table = large_table.some_columns(path, head, rows, [name for name in head.columns if name not in unread])
            layout = replace(layout, table=table, some_rows=some_rows)
    return with_samples_in_rows(_whole(layout, path), stated.key, stated.columns, hints)


def _find_key(layout: Layout, key: Sequence[str]) -> list[str]:
    if list(key) == [ROW_NUMBER]:
        return [ROW_NUMBER]
    return [find_name(name, layout.table.columns, "The declared key", f"column of {layout.name}") for name in key]


def with_samples_in_rows(layout: Layout, stated_key: Sequence[str], rules: Mapping[str, Role], hints: Hints) -> Layout:
    """A row a sample, or a patient or a draw. Options beat the declared roles."""
    judged = layout.some_rows or layout.table
    numbers, what = numeric_columns(judged), "row" if layout.transposed else "column"
    roles = match_roles(rules, judged.columns, set(numbers).__contains__, f"{what} of {layout.name}")
    key = _find_key(layout, stated_key) or [name for name, role in roles.items() if role == "sample"]
    ignored = [name for name, role in roles.items() if role == "ignored" and name not in key]

    def as_declared(table: TextTable) -> TextTable:
        used = [name for name in table.columns if name in key or roles.get(name) != "ignored"]
        return (table.select(used) if ignored else table).keyed(key)

    table = as_declared(layout.table)
    judged, whole = (as_declared(judged), table) if layout.some_rows else (table, None)
    id_column = key_heading(key) or sample_column(table) or first_names(table, numbers)
    clinical = {*hints.columns("clinical", judged.columns), *key}
    features = {name for name, role in roles.items() if role == "feature" and name not in clinical}
    features |= set(hints.columns("feature", [name for name in numbers if name not in (*key, *ignored)]))
    chosen, withheld = split_columns(
        judged, id_column, features=features, clinical={*clinical, *roles} - features, whole=whole
    )
    table, nameless = _without_nameless_rows(table, id_column) if chosen else (table, [])
    return replace(
        layout,
        table=table,
        orientation="samples_in_rows",
        id_columns=[id_column],
        samples={name: [] for name in table.column(id_column) if name},
        features=chosen,
        withheld=withheld,
        key=tuple(key),
        roles={name: role for name, role in roles.items() if role != "ignored"},
        ignored=ignored,
        nameless_lines=[*layout.nameless_lines, *nameless],
    )


def _without_nameless_rows(table: TextTable, id_column: str) -> tuple[TextTable, list[int]]:
    """Without the few rows whose ID is a mark such as `#N/A`, which may be anybody's. And their lines."""
    ids = zip(table.lines, table.column(id_column), strict=True)
    lines = [line for line, name in ids if name and name.casefold() in MISSING]
    if not lines or 10 * len(lines) > len(table.rows):
        return table, []
    kept = [at for at, line in enumerate(table.lines) if line not in lines]
    return replace(table, rows=[table.rows[at] for at in kept], lines=[table.lines[at] for at in kept]), lines


def _on_its_side(layout: Layout, stated: TableDeclaration, hints: Hints) -> Layout:
    """A column a sample, with rows of text such as labels: it is read as its transpose."""
    table = layout.table
    roles = match_roles(stated.columns, table.columns, lambda _: True, f"column of {layout.name}")
    if "ignored" in roles.values():
        raise InputError(
            f"As declared, {layout.name} has rows of text about its samples, so each column after the first must "
            "be a sample. Move those rows to a sheet."
        )
    return with_samples_in_rows(
        replace(layout, table=table.transposed(), transposed=True), stated.key, stated.rows, hints
    )


def _states_a_row_of_text(layout: Layout, id_column: str, stated: TableDeclaration) -> bool:
    table, named = layout.table, {squash(name) for name, role in stated.rows.items() if role != "feature"}
    rows = [
        row for name, row in zip(table.column(id_column), table.rows, strict=True) if named and squash(name) in named
    ]
    numbers = numeric_columns(table) if rows else []
    return any(2 * len(numeric_columns(replace(table, rows=[row]).select(numbers))) < len(numbers) for row in rows)


def _inferred_long(layout: Layout, path: Path, stated: TableDeclaration, long: LongColumns, hints: Hints) -> Layout:
    """Its fault comes with the declaration that the remedy may ask to change."""
    found: dict[str, Any] = stated.model_dump() | long.declared | {"file": layout.file, "worksheet": layout.part}
    found["columns"] |= stated.columns
    declared = TableDeclaration.model_validate(found)
    try:
        return _long(layout, path, declared, hints)
    except LimitError:
        raise
    except InputError as error:
        raise FaultyLongTable(f"{error} It was read as if {SETTINGS_FILE} said:\n\n{toml_lines([declared])}") from error


def _long(layout: Layout, path: Path, stated: TableDeclaration, hints: Hints) -> Layout:
    from lb_assets.formats.tables.long_table import read_long_table

    table = layout.table
    roles = match_roles(stated.columns, table.columns, lambda _: True, f"column of {layout.name}")
    by_role = {
        role: [name for name in roles if roles[name] == role] for role in ("sample", "feature", "value", "ignored")
    }
    key = _find_key(layout, stated.key) or by_role["sample"]
    if (
        len(by_role["value"]) != 1
        or key == [ROW_NUMBER]
        or not set(key).isdisjoint(by_role["feature"] + by_role["value"])
    ):
        raise InputError(f"As declared, {layout.name} needs its own columns for the key, the feature and one value.")
    value, ignored = by_role["value"][0], [name for name in by_role["ignored"] if name not in key]
    free = [name for name in table.columns if name not in key and roles.get(name, "clinical") == "clinical"]
    beside = columns_beside(free, value)
    long = read_long_table(path, layout.part, table, key, by_role["feature"], value, beside)
    long = replace(long, notes=[*long.notes, *account_for_repeats(long)])
    units = {name: long.units(name) for name in free if is_word("units", name)}
    named = [name for name, role in roles.items() if role != "ignored" and name in stated.columns]
    not_of_samples = [*ignored, *of_results(free), *types_of_wells(long)]
    sheet = long.sheet([*key, *named, *hints.columns("clinical", table.columns)], not_of_samples)
    samples, used = long.samples, (*sheet.columns, *long.feature_key, value, *beside.values(), *units)
    layout = replace(
        layout,
        table=sheet,
        orientation="samples_in_rows",
        id_columns=[key_heading(key)],
        samples={name: [] for name in samples},
        features=long.features,
        long=long,
        key=tuple(key),
        roles={name: role for name, role in roles.items() if name in sheet.columns},
        ignored=[name for name in table.columns if name not in used],
        units=[unit for own in units.values() for unit in own] or re.findall(r"[(\[](.+?)[)\]]", value),
    )
    judged, row_roles = _rows_to_judge(layout, stated, hints, is_whole=True)
    wide = replace(sheet, columns=judged, rows=long.wide(samples, judged))
    of_text = set(judged) - set(numeric_columns(wide))  # a laboratory's results may be words, as `positive` is
    in_words: dict[str, Role] = {name: "clinical" for name in judged if name in of_text}
    row_roles = in_words | row_roles
    layout = _withhold_rows(layout, dict(zip(judged, zip(*wide.rows, strict=True), strict=True)), row_roles)
    return replace(layout, withheld={n: "words" if n in of_text else why for n, why in layout.withheld.items()})


def _in_columns(layout: Layout, id_column: str, numeric: list[str], stated: TableDeclaration, hints: Hints) -> Layout:
    """A row a feature, and a column for each sample or for the file's only one."""
    table = layout.table
    locus = _locus_columns(table)
    id_columns = list(layout.key) or locus or [id_column]
    is_locus = id_columns == locus
    names = table.column(id_column) if is_locus else table.names(id_columns)
    layout = replace(layout, id_columns=id_columns, features=names)
    derived = _derived_columns(table.columns) | set(filter(names_a_statistic, numeric))
    derived |= {name for name in (*numeric[:5], *numeric[-5:]) if _counts_the_rows(table, name, hints)}
    given = [name for name, role in layout.roles.items() if role in ("sample", "value") and name not in id_columns]
    numeric = given or [name for name in numeric if name not in derived]
    others = [name for name in table.columns if name not in derived and layout.roles.get(name) != "ignored"]
    is_lone = len(numeric) == 1 and numeric == others[-1:] and not is_locus
    if stated.direction == "files" or (is_lone and not given and not stated.samples_in):
        if len(numeric) != 1:
            raise InputError(
                f'As declared, {layout.name} is of one sample, so give one of its columns the role "value".'
            )
        name = Path(layout.file).name.removeprefix("miRNAs_expressed_all_samples_")
        name = without_endings(name, "any_file", "counts", "normalised")
        layout = replace(layout, orientation="one_sample", samples={name: numeric})
        if not stated.rows:
            return layout
    elif (stated.direction and numeric) or (len(numeric) >= MIN_SAMPLE_COLUMNS and not _lacks_a_header(numeric, hints)):
        samples = _average_betas(numeric) or _methylation_pairs(numeric) or {name: [name] for name in numeric}
        layout = replace(layout, orientation="features_in_rows", samples=samples)
        if is_locus or len(samples) < len(numeric):
            return layout
    else:
        return layout
    judged, roles = _rows_to_judge(layout, stated, hints, is_whole=table.complete)
    row_of = dict(zip(names, table.rows, strict=True))
    cells = replace(table, rows=[row_of[name] for name in judged]).select(numeric).rows
    return _withhold_rows(layout, dict(zip(judged, cells, strict=True)), roles)


def _locus_columns(table: TextTable) -> list[str]:
    """A first column of chromosomes, with the start and the end. Names of genes or exons may stand between."""
    starts = [squash(name)[:3] for name in table.columns[:6]]
    ends = (at for at in range(2, len(starts)) if starts[at - 1] == "sta" and starts[at] in ("end", "sto"))
    end = next(ends, None) if starts[0] == "chr" else None
    return [table.columns[at] for at in (0, end - 1, end)] if end else []


def _rows_to_judge(
    layout: Layout, stated: TableDeclaration, hints: Hints, *, is_whole: bool
) -> tuple[list[str], dict[str, Role]]:
    """The features that may describe the samples: the first, the last and the stated ones. And the stated roles."""
    names, reach, times = layout.features, MAX_COLUMNS_BY_VALUE // 2, Counter(layout.features)
    roles = match_roles(stated.rows, names, lambda _: True, f"row of {layout.name}")
    edges = names[:reach] + (names[-reach:] if is_whole else [])
    if layout.long:
        roles |= dict.fromkeys(hints.columns("clinical", [name for name in names if name not in roles]), "clinical")
    roles |= dict.fromkeys(hints.columns("feature", [*edges, *roles]), "feature")
    others = [name for name, role in roles.items() if role != "feature"]
    return list(dict.fromkeys([*(name for name in edges if times[name] == 1), *others])), roles


def _withhold_rows(layout: Layout, rows: Mapping[str, Sequence[str]], roles: Mapping[str, Role]) -> Layout:
    ignored = [name for name, role in roles.items() if role == "ignored"]
    withheld = withheld_rows(rows, features={name for name, role in roles.items() if role == "feature"})
    if len(withheld) == len(rows):
        withheld = {}
    withheld |= {name: STATED for name, role in roles.items() if role != "feature" and name not in withheld}
    return replace(
        layout,
        features=[name for name in layout.features if name not in withheld],
        withheld={name: why for name, why in withheld.items() if name not in ignored},
        row_cells={n: dict(zip(layout.samples, rows[n], strict=True)) for n in withheld if n not in ignored},
        ignored=[*layout.ignored, *ignored],
    )


def _counts_the_rows(table: TextTable, column: str, hints: Hints) -> bool:
    """Whether a column beside the samples is an index of the features."""
    numbers = plain_numbers(table.column(column)[:_ROWS_TO_JUDGE])
    if loose(column) in hints.listed or len(numbers) < 2 or not all(map(float.is_integer, numbers)):
        return False
    if len(set(numbers)) < len(numbers):
        return False
    if is_word("bookkeeping", column):
        return True
    stems = [re.sub(r"\d+", "#", name) for name in (column, *table.columns)]
    return stems.count(stems[0]) == 2 and is_series([*map(int, numbers)], _INDEX_ALPHA)  # samples are named alike


def _lacks_a_header(columns: list[str], hints: Hints) -> bool:
    """Headings such as `1.5` are a row of values, unless a sheet lists them."""
    return any(re.fullmatch(r"-?\d+\.\d+", name) for name in columns) and not all(
        loose(name) in hints.listed for name in columns
    )


def _is_annotation(column: str) -> bool:
    return bool(ANNOTATION.fullmatch(squash(column)) or DETECTION_P.fullmatch(column))


def _derived_columns(columns: list[str]) -> set[str]:
    """A sample's normalised values beside its counts, and miRDeep2's sum of all samples."""
    counted = {_COUNT_ENDING.sub("", name) for name in columns}
    twins = {name for name in columns if (match := _NORMALISED_COLUMN.fullmatch(name)) and match[1] in counted}
    return twins | ({"read_count"} if {"read_count", "precursor"} <= set(columns) else set())


def _average_betas(columns: list[str]) -> dict[str, list[str]]:
    """GenomeStudio writes each sample's intensities beside its beta."""
    return {match[1]: [name] for name in columns if (match := _AVERAGE_BETA.fullmatch(name))}


def _methylation_pairs(columns: list[str]) -> dict[str, list[str]]:
    sides = [
        {match[1]: name for name in columns if (match := pattern.fullmatch(name))}
        for pattern in (_METHYLATED, _UNMETHYLATED)
    ]
    pairs = {sample: [sides[0][sample], sides[1][sample]] for sample in sides[0] if sample in sides[1]}
    return pairs if 3 * len(pairs) >= len(columns) else {}
