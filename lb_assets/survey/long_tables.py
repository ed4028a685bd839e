"""Know a long table by its structure, and tell from its headings which column plays which part."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from lb_assets.errors import InputError
from lb_assets.formats.tables.table import MISSING, TextTable, numeric_columns
from lb_assets.study.labels import is_label_column
from lb_assets.study.names import has_word, is_word, words
from lb_assets.study.roles import is_named_for
from lb_assets.study.sheet import loose
from lb_assets.survey.orientation import SHEET_NAME, Hints, holds_statistics, in_series, is_probe
from lb_assets.vocabularies import any_of, vocabulary
from lb_assets.wording import counted

if TYPE_CHECKING:
    from lb_assets.formats.tables.long_table import LongTable

_ROWS_TO_JUDGE, _COLUMNS_TO_JUDGE, _CANDIDATES = 5000, 60, 5
_NAMES_TO_JUDGE = 200
_MANY_FEATURES, _FEW_OTHER_NUMBERS, _BRIDGING_SHARE = 10, 8, 0.2
_VALUES = ("fitted", "results", "signals")
_BESIDE = ("limit", "flag", "as_text", "excluded", "replicate", "well_type")


class FaultyLongTable(InputError):
    """A table that is plainly long, and cannot be read."""


@dataclass(frozen=True)
class LongColumns:
    """Two keys are a person and a time. If it is not `sure`, it is only offered to the user."""

    key: list[str]
    feature: str
    value: str
    sure: bool

    @property
    def declared(self) -> dict[str, object]:
        """As the keys of a `[[table]]`."""
        level, columns = "draw" if len(self.key) > 1 else "sample", {self.feature: "feature", self.value: "value"}
        columns |= dict(zip(self.key, ("patient", "time"), strict=True)) if len(self.key) > 1 else {}
        return {"layout": "long", "level": level, "key": self.key, "columns": columns}


def is_headed(name: str, *kinds: str) -> bool:
    """Whether a whole heading is in one of these lists of `long_tables.toml`."""
    return _rank(name, *kinds) is not None


def find_long_columns(whole: TextTable, hints: Hints) -> LongColumns | None:
    """Two columns repeat, each pair of their cells comes once or in replicate wells, and a third varies with both."""
    columns, first = whole.columns[:_COLUMNS_TO_JUDGE], [row[0] for row in whole.rows[:_ROWS_TO_JUDGE]]
    is_unique = len(set(first)) > 0.9 * len(first) and not all(map(str.isdecimal, first))
    if len(columns) < 3 or (is_unique and not any(is_word(k, n) for n in columns for k in ("sample", "patient"))):
        return None
    table = replace(whole, rows=whole.rows[:: len(whole.rows) // _ROWS_TO_JUDGE + 1]).select(columns)
    numeric = [name for name in numeric_columns(table) if {*map(str.casefold, table.column(name))} - MISSING]
    table = replace(whole, rows=whole.rows[: 4 * _ROWS_TO_JUDGE]).select(columns)
    cells = dict(zip(columns, zip(*table.rows, strict=True), strict=True))
    levels = {name: len(set(own)) for name, own in cells.items()}
    is_german = any(is_headed(name, "german") for name in columns)

    @cache
    def merit(name: str) -> tuple[bool, bool, bool, bool]:
        judged = [*dict.fromkeys(cells[name])][:: levels[name] // _NAMES_TO_JUDGE + 1]
        is_listed = 2 * sum(loose(cell) in hints.listed for cell in judged) > len(judged)
        is_of_wells = is_headed(name, "well_name") and any(is_headed(other, "fitted") for other in numeric)
        return (
            is_word("sample", name) or (is_german and is_probe(name)),
            is_listed and not is_word("feature", name),
            is_word("patient", name),
            is_of_wells,
        )

    texts = [name for name in columns if name not in numeric and not any(merit(name))]
    texts = [name for name in texts if not has_word("time", name) and not is_headed(name, *_BESIDE)]
    texts = [name for name in texts if not is_word("units", name)]
    features = [name for name in texts if _names_features(name)]
    features = features or [name for name in numeric if is_headed(name, "feature_code")]
    features.sort(key=lambda name: (-levels[name], words(name).endswith((" id", " code"))))
    features = features[:1] or [name for name in texts if levels[name] > 1 and not _describes_samples(table, name)]
    samples = [name for name in columns if any(merit(name))]
    samples.sort(key=lambda name: (merit(name), levels[name]), reverse=True)
    if not samples:
        samples = [name for name in texts if not is_word("feature", name) and not is_label_column(name, cells[name])]
        samples.sort(key=lambda name: -in_series([*set(cells[name])]))
    for sample in samples[:_CANDIDATES]:
        for feature in (name for name in features[:_CANDIDATES] if name != sample):
            if found := _as_long(table, cells, numeric, sample, feature):
                is_numbered = is_word("feature", feature) and in_series([*set(cells[sample])]) >= 0.9
                return replace(found, sure=found.sure and (any(merit(sample)) or is_numbered))
        if is_word("sample", sample) and levels[sample] > 0.9 * len(table.rows):
            break
    return None


def _as_long(
    table: TextTable, cells: dict[str, tuple[str, ...]], numeric: list[str], sample: str, feature: str
) -> LongColumns | None:
    def distinct(*names: str) -> int:
        return len(set(zip(*(cells[name] for name in names), strict=True)))

    rows, levels, is_named = len(table.rows), distinct(feature), _names_features(feature)
    has_wells = any(is_headed(name, "replicate") for name in cells)
    key, pairs = [sample], distinct(sample, feature)
    times = [
        name for name in cells if name != sample and (_is_time(name) or (has_word("time", name) and not has_wells))
    ]
    time = max(times, key=lambda name: (distinct(sample, feature, name) > pairs, _is_time(name)), default=None)
    if time and is_word("patient", sample):
        key += [time] if distinct(sample, feature, time) > pairs or (_is_time(time) and not table.complete) else []
    elif time and distinct(sample, feature, time) > 1.1 * pairs:
        key = [next((name for name in cells if is_word("patient", name)), sample), time]
    samples, pairs = distinct(*key), distinct(*key, feature)

    values = [name for name in numeric if name not in (*key, feature)]
    ranks = {name: rank for name in values if (rank := _rank(name, *_VALUES)) is not None}
    best = min(ranks, key=ranks.__getitem__, default="")
    if is_named and is_headed(best, "fitted") and (has_wells or levels > 1):
        return LongColumns(key, feature, best, sure=True)
    # A file may be of one sample, and the first rows of a large one may all be of one feature.
    is_cut = (samples == 1 < levels or not table.complete) and is_named and bool(best) and min(samples, levels) <= 2
    if not is_cut:
        values = [name for name in values if not _is_of_a_result(name) or name in ranks]
        values = [name for name in values if distinct(*key, name) > samples and distinct(feature, name) > levels]
    if not values or (not is_cut and not (min(samples, levels) >= 2 and max(samples, levels) <= 0.7 * rows)):
        return None
    ranked = sorted((name for name in values if name in ranks), key=ranks.__getitem__)
    value = ranked[0] if ranked else max(values, key=lambda name: (has_word("value", name), distinct(name)))
    is_result = is_headed(value, "results")
    if pairs < 0.9 * rows and not (is_named and ranked and (has_wells or 3 * pairs >= rows)):
        return None
    if 2 * pairs < samples * levels and not (is_named and is_result):
        return None
    if not (is_named or has_word("value", value) or len(table.columns) <= 4):
        return None
    is_clear = len(values) == 1 or (
        bool(ranked) and len(values) <= _FEW_OTHER_NUMBERS and [ranks[n] for n in ranked].count(ranks[value]) == 1
    )
    is_data = levels >= _MANY_FEATURES and (is_named or is_result)
    is_data |= is_result and (is_named or len(table.columns) == 3) and (levels > 2 or not SHEET_NAME.search(table.name))
    is_data |= is_result and levels > 2 and any(is_word("units", name) for name in cells)
    is_data |= is_named and len(values) == 1 and words(feature) not in ("assay", "test", "region") and not ranked
    return LongColumns(key, feature, value, sure=is_clear and is_data and not holds_statistics(table))


def columns_beside(columns: Sequence[str], value: str) -> dict[str, str]:
    """Of these columns, the one with each role beside the value."""
    kinds = (*_BESIDE, "nominal") if is_headed(value, "fitted") else _BESIDE
    named = {kind: sorted((_rank(n, kind), n) for n in columns if is_headed(n, kind)) for kind in kinds}
    return {kind: own[0][1] for kind, own in named.items() if own}


def types_of_wells(long: "LongTable") -> list[str]:
    """The column of well types, if all that it says of the study's samples is that they are no standards."""
    column = long.beside.get("well_type")
    return [column] if column and all(is_headed(cell, "unknown_wells") for cell in long.cells[column].unique()) else []


def of_results(columns: Collection[str]) -> list[str]:
    """Those that cannot describe a sample, though with one feature they do not vary within it."""
    kinds = (*_VALUES, "limit", "flag", "excluded", "nominal")
    return [n for n in columns if _is_of_a_result(n) or is_headed(n, *kinds) or is_word("units", n)]


def account_for_repeats(long: "LongTable") -> list[str]:
    """Rows of one sample and feature are replicates only in wells of their own, and with one design. Raise if not."""
    if not len(long.repeated):
        return []
    others = [name for name in long.cells if name != long.value]
    differing = {name: count for name in others if (count := long.samples_whose_repeats_differ(name))}
    of_design = [name for name in differing if _is_time(name) or is_named_for(name, "patient")]
    of_design += [
        name
        for name, count in differing.items()
        if any(is_named_for(name, role) for role in ("batch", "material", "plain_label")) and not _is_of_a_result(name)
        if count > _BRIDGING_SHARE * len(long.samples)
    ]
    if of_design or "replicate" not in long.beside:
        apart = next(iter(of_design or [name for name in differing if name not in of_results(others)]), None)
        remedy = f", or add a column that tells them apart, such as {apart!r}, to its key" if apart else ""
        raise InputError(f"{long.first_repeat(apart)}. Remove one{remedy}.")
    samples = counted(len(set(long.sample_at[long.repeated].tolist())), "sample")
    return [f"{long.name} has several wells of {samples}. The measured values of each were averaged as replicates."]


def _rank(name: str, *kinds: str) -> int | None:
    return next((at for at, pattern in enumerate(_patterns(kinds)) if pattern.fullmatch(words(name))), None)


@cache
def _patterns(kinds: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for kind in kinds for pattern in vocabulary("long_tables")[kind]]


def _is_of_a_result(name: str) -> bool:
    return bool(re.search(rf"\b{any_of('long_tables', 'of_a_result')}\b", words(name)))


def _names_features(name: str) -> bool:
    return is_word("feature", name) or is_headed(name, "feature_code")


def _is_time(name: str) -> bool:
    return is_word("time", name) or is_named_for(name, "time")


def _describes_samples(table: TextTable, column: str) -> bool:
    """Whether a column is a sheet's, as those of lanes and replicates are."""
    is_named = has_word("clinical", column) or has_word("bookkeeping", column) or SHEET_NAME.search(table.name)
    return bool(is_named) or is_label_column(column, table.column(column)) or is_named_for(column, "material")
