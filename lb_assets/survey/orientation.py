"""The evidence on whether a table has its samples in rows or in columns."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from lb_assets.formats.tables.table import DETECTION_P, NO_HEADER, NUMBER, TextTable, numeric_columns
from lb_assets.study.declarations import Role, TableDeclaration, is_pattern
from lb_assets.study.labels import is_label_column
from lb_assets.study.names import squash, words
from lb_assets.study.sheet import ID_COLUMN, loose

SHEET_NAME = re.compile(r"samples|sheet|meta(?!bol)|pheno|clinical|manifest|labels|annot|design", re.IGNORECASE)
_FEATURE_COLUMN = re.compile(
    r"(ensembl )?(gene|feature|probe|protein|region|peak|mi ?rna|metabolite|transcript|cpg|analyte)s?"
    r" ?(id|name|symbol)?|id ref|symbol"
)
_SAMPLE_IN_GERMAN = re.compile(r"probe( ?(id|name))?")
_STATISTIC = re.compile(r"(pg|eg)?p(val(ue)?|adj)|adjpval|log2?f(c|oldchange)|fdr|qval(ue)?")
_NAMED_STATISTIC = re.compile(r".+ (p ?val(ue)?s?|p ?adj|fdr|q ?val(ue)?s?|log ?2? ?fc|fold change)")
_ROWS_FOR_LEVELS = 200  # in which a column of measurements already shows more than two values
_MOST_SAMPLES = 2000  # more names are taken for features, unless something says otherwise
_FEATURE_NAME = re.compile(r"ENS[A-Z]*\d{6}|cg\d{8}|hsa-|chr\w+[:_]\d+")
_LISTS_SAMPLES = re.compile(r"(patient|subject|donor)(id|no|number|code)?|run|geoaccession")
ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|stop|pos(ition)?|length|width|strand|gc|entrez(gene)?(id)?|mz|rt|total|sum|mean"
)


@dataclass(frozen=True)
class Hints:
    """What is known from outside a table. `everywhere` is what the options say of all tables.

    `listed` are the loose names of samples that files of reads or other tables mention, and `grouped` those that
    another table gives a group. `label` is the stated column of groups. `file_sample` is the listed sample that
    the file is named for, before a dot. `features` are the columns of tables that have their samples in rows.
    """

    listed: Collection[str]
    in_headers: Collection[str]
    everywhere: TableDeclaration
    label: str | None = None
    grouped: Collection[str] = ()
    file_sample: str | None = None
    features: Collection[str] = ()

    def columns(self, role: Role, names: list[str]) -> list[str]:
        """Those to which an option gives this role."""
        return stated_columns(names, [rule for rule, own in self.everywhere.columns.items() if own == role])


def header_names(table: TextTable) -> set[str]:
    return {loose(name) for name in table.columns[1:]}


def listed_names(table: TextTable) -> set[str]:
    """What a table could be listing as samples: any column of a sheet, or the first of an unknown table."""
    is_sheet = bool(SHEET_NAME.search(table.name) or has_label(table) or sample_column(table))
    if table.header_line == NO_HEADER and table.complete and len(table.rows) <= _MOST_SAMPLES:
        is_sheet = is_sheet or not set(table.columns[1:]) <= set(numeric_columns(table))  # IDs with their classes
    if _heads_features(table, table.columns[0]):
        return set()
    texts = [
        c for c in table.columns[:60] if is_sheet and "." not in "".join(filter(NUMBER.fullmatch, table.column(c)[:20]))
    ]
    texts += [named] if is_sheet and (named := sample_column(table)) else []
    return {loose(cell) for column in texts for cell in table.column(column)}


def stated_columns(columns: list[str], rules: Collection[str]) -> list[str]:
    """Those that a rule names, whatever its spelling, or fits as a pattern."""
    named, patterns = set(map(squash, rules)), list(filter(is_pattern, rules))
    return [n for n in columns if squash(n) in named or any(fnmatchcase(n, rule) for rule in patterns)] if rules else []


def first_names(table: TextTable, numbers: list[str]) -> str:
    """The first column, unless that holds measurements or a row counter and a later one holds names."""
    first = table.columns[0]
    is_named = _FEATURE_COLUMN.fullmatch(words(first)) or ANNOTATION.fullmatch(squash(first))
    numeric = set(numbers)
    texts = [name for name in table.columns if name not in numeric] if first in numeric and not is_named else []
    return next((name for name in texts[:5] if len(set(table.column(name))) == len(table.rows)), first)


def has_samples_in_rows(table: TextTable, id_column: str, numeric: list[str], hints: Hints) -> bool | None:
    """The evidence, from the strongest to the weakest. None if there is none."""
    first = table.column(id_column)
    if _are_among(first, hints.listed) and is_probe(id_column):
        return True
    if _heads_features(table, id_column, hints) or ANNOTATION.fullmatch(squash(id_column)):
        return False
    if hints.label and has_label(table, hints.label):
        return True
    if len(numeric) > 1 and _are_among(numeric, hints.listed):  # lists of features pass for sheets too
        return _are_among(first, hints.grouped) and not _are_among(numeric, hints.grouped)
    if hints.everywhere.samples_in and not SHEET_NAME.search(table.name):
        return hints.everywhere.samples_in == "rows"
    if _mostly(_FEATURE_NAME, first) or has_label_row(table, numeric):
        return False
    if sample_column(table) or has_label(table) or hints.columns("clinical", table.columns):
        return True
    if 2 * sum(loose(name) in hints.listed or loose(name) in hints.in_headers for name in first) > len(first):
        return True
    if 2 * sum(name in hints.features for name in numeric) > len(numeric):
        return True
    return _mostly(_FEATURE_NAME, numeric) or not numeric or bool(hints.columns("feature", numeric)) or None


def seems_to_have_samples_in_rows(table: TextTable, id_column: str, numeric: list[str]) -> bool:
    """Samples are usually fewer than features, and numbered in a few series."""
    first = table.column(id_column)
    numbered = (
        len(first) <= _MOST_SAMPLES and len(numeric) >= 5 and in_series(first) >= 0.9 and in_series(numeric) < 0.3
    )
    return table.complete and (numbered or len(numeric) > 3 * len(first) + 20)


def in_series(names: list[str], least: int = 3) -> float:
    """The share of the names that differ only in their numbers, in up to four series of `least` names or more."""
    series = Counter(re.sub(r"\d+", "#", name) for name in names)
    return sum(count for _, count in series.most_common(4) if count >= least) / max(len(names), 1)


def holds_statistics(table: TextTable) -> bool:
    """Whether it has p-values or fold changes, and no samples."""
    return any(_STATISTIC.fullmatch(squash(name)) for name in table.columns) and not sample_column(table)


def names_a_statistic(heading: str) -> bool:
    """As `ttest_pvalue` and `kruskal FDR` do. The p-value of a probe's detection is no result of a comparison."""
    return bool(_NAMED_STATISTIC.fullmatch(words(heading))) and not DETECTION_P.fullmatch(heading)


def sample_column(table: TextTable) -> str | None:
    """The best-named column of nearly unique values."""
    named = [c for c in table.columns[:60] if ID_COLUMN.fullmatch(squash(c)) or _LISTS_SAMPLES.fullmatch(squash(c))]
    unique = [c for c in named if 2 * len(set(table.column(c))) > len(table.rows)]
    if unique in (["name"], ["id"], ["Name"], ["ID"]) and not has_label(table):
        return None  # these head lists of features as often
    return min(unique, key=lambda c: (-len(set(table.column(c))), "sample" not in squash(c)), default=None)


def has_label(table: TextTable, stated: str | None = None) -> bool:
    """Whether it has the `stated` column of groups or, with none stated, one that may hold them."""
    if stated:
        return squash(stated) in map(squash, table.columns)
    starts_with_names = 2 * len(set(table.column(table.columns[0]))) > len(table.rows)
    edges = dict.fromkeys(table.columns[starts_with_names:60] + table.columns[-10:])
    numeric = set(numeric_columns(table.select(list(edges))))
    first = replace(table, rows=table.rows[:_ROWS_FOR_LEVELS])
    return any(
        is_label_column(name, cells := table.column(name)) and (name not in numeric or len(set(cells)) == 2)
        for name in edges
        if name not in numeric or len(set(first.column(name))) <= 2
    )


def has_label_row(table: TextTable, numeric: list[str]) -> bool:
    """A row of classes under the samples' names, above the numbers."""
    texts = (
        row for row in table.rows[:10] if len(row) > 4 and all(row[1:]) and not any(map(NUMBER.fullmatch, row[1:]))
    )
    return len(numeric) == len(table.columns) - 1 and any(is_label_column(row[0], row[1:]) for row in texts)


def is_probe(column: str) -> bool:
    return bool(_SAMPLE_IN_GERMAN.fullmatch(words(column)))


def _heads_features(table: TextTable, column: str, hints: Hints | None = None) -> bool:
    """Whether a heading says that the rows are features. `Probe` is also German for a sample, so it needs more."""
    if not _FEATURE_COLUMN.fullmatch(words(column)):
        return False
    if not is_probe(column):
        return True
    if hints and hints.everywhere.samples_in:
        return False
    names, headings = table.column(column), [name for name in numeric_columns(table) if name != column]
    if _mostly(_FEATURE_NAME, names) or in_series(headings) >= 0.8:
        return True
    are_numbered = table.complete and in_series(names) >= 0.9 and not _mostly(re.compile(r".*\d{5}"), names)
    return not (are_numbered or has_label(table) or SHEET_NAME.search(table.name))


def _are_among(names: list[str], known: Collection[str]) -> bool:
    return 2 * sum(loose(name) in known for name in names) > len(names)


def _mostly(pattern: re.Pattern[str], names: list[str]) -> bool:
    return 2 * sum(bool(pattern.match(name)) for name in names[:200]) > len(names[:200])
