"""Tell a table's measured features from what describes its samples, and say why each other one is withheld."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from statistics import median, pstdev

from lb_assets.formats.tables.table import MISSING, TextTable, numeric_columns
from lb_assets.study.bookkeeping import find_bookkeeping, plain_numbers
from lb_assets.study.labels import control_rows
from lb_assets.study.names import has_word, is_word, words

Columns = Mapping[str, Sequence[str]]

MIN_FAMILY = 10
MAX_COLUMNS_BY_VALUE = 200
_SAMPLES_TO_JUDGE = 2000
_ADULT_AGES = 15, 105
CLINICAL = "named as a clinical or technical value"
STATED = "named in an option"


def split_columns(
    table: TextTable,
    id_column: str,
    *,
    features: Collection[str],
    clinical: Collection[str],
    whole: TextTable | None = None,
) -> tuple[list[str], dict[str, str]]:
    """The feature columns, and the reason why each other column of numbers is none.

    `features` and `clinical` are what the user stated. A column has the same reason whether or not it was stated.
    If `table` is only a spread of a large one's rows, `whole` has every row of its outer and its doubtful columns.
    """
    numbers = set(numeric_columns(table))
    if whole:
        numbers = numbers.difference(whole.columns).union(numeric_columns(whole))
    numeric = [name for name in table.columns if name in numbers and name != id_column]
    columns = {
        name: cells
        for own in filter(None, (table, whole))
        for name, cells in zip(own.columns, zip(*own.rows[:_SAMPLES_TO_JUDGE], strict=True), strict=True)
    }
    cells = {name: columns[name] for name in numeric}
    in_order = {name: cells[name] for name in whole.columns if name in cells} if whole else cells
    families = Counter(words(name).partition(" ")[0] for name in numeric)
    in_families = {name for name in numeric if families[words(name).partition(" ")[0]] >= MIN_FAMILY}
    # Where nearly all features are named alike, the odd columns before the last text column describe the sample.
    text_columns = set(table.columns) - set(numeric) if len(in_families) >= 0.9 * len(numeric) else set()
    leading = table.columns[: len(table.columns) // 4]
    leading = leading[: max((at for at, name in enumerate(leading) if name in text_columns), default=0)]
    levels = {name: {cell.casefold() for cell in set(own)} - MISSING for name, own in cells.items()}
    flags = {name for name in numeric if len(levels[name]) <= 2 and levels[name] <= {"0", "1", "2", "0.0", "1.0"}}
    of_cases, bookkeeping = _of_cases_only(table, numeric), find_bookkeeping(_edges(in_order))
    named = {name for name in numeric if has_word("clinical", name) and not has_word("molecule", name)} - in_families
    plain = [name for name in numeric if name not in named and name not in bookkeeping and name not in flags]
    named |= {name for name in (*plain[:3], *plain[-3:]) if is_word("at_the_edge", name)}
    named -= _namesakes(named, columns, [name for name in plain if name not in named])

    def reason(name: str) -> str:
        if not levels[name]:
            return "empty"
        if name in named or has_word("always_clinical", name):
            return CLINICAL
        if name in bookkeeping or name in in_families:
            return bookkeeping.get(name, "")
        if name in flags and len(levels[name]) == 2 and 10 * len(flags) <= len(numeric) + 10:
            return "" if has_word("measured", name) else "a flag of two values"
        return "filled for cases only" if name in of_cases else "among the sheet's columns" if name in leading else ""

    reasons = {name: reason(name) or (STATED if name in clinical else "") for name in numeric if name not in features}
    withheld = {name: why for name, why in reasons.items() if why}
    kept = {*numeric, *features} - {*withheld, id_column}
    return [name for name in table.columns if name in kept], withheld


def withheld_rows(rows: Columns, *, features: Collection[str]) -> dict[str, str]:
    """In a table with a column a sample, the rows that describe the samples, each with the reason.

    Rows often have long descriptions, so a clinical word counts only as the whole name.
    """
    rows = _edges(rows)
    bookkeeping = find_bookkeeping(rows)
    named = {name for name in rows if is_word("clinical", name)}
    named -= _namesakes(named, rows, [name for name in rows if name not in named and name not in bookkeeping])
    withheld = {name: CLINICAL if name in named else bookkeeping.get(name) for name in rows if name not in features}
    return {name: why for name, why in withheld.items() if why}


def _edges(columns: Columns) -> Columns:
    """Among very many features, the books are kept before or after them."""
    names, reach = list(columns), MAX_COLUMNS_BY_VALUE // 2
    return {name: columns[name] for name in (*names[:reach], *names[-reach:])}


def _namesakes(named: Collection[str], columns: Columns, features: list[str]) -> set[str]:
    """Those of the `named` columns that are molecules, as the gene EFS is, by how like the `features` they are."""
    doubtful = [name for name in named if is_word("endpoints_or_molecules", name) or is_word("also_molecules", name)]
    judged = features[:: len(features) // MAX_COLUMNS_BY_VALUE + 1] if doubtful else []
    peers = [own for name in judged if len(own := plain_numbers(columns[name])) > 1]
    if len(peers) < 2:
        return set()
    places = sorted(map(_decimals, peers))
    centres, spreads = sorted(median(own) for own in peers), sorted(pstdev(own) for own in peers)
    order = {name: at for at, name in enumerate(columns)}
    events = [name for name in columns if has_word("event", name) and len(set(columns[name]) - MISSING) <= 3]
    is_in_capitals = 2 * sum(name.isupper() for name in features) > len(features)

    def is_molecule(name: str) -> bool:
        numbers = plain_numbers(columns[name])
        if not (name.isupper() or (name.istitle() and not is_in_capitals and words(name) != "age")):
            return False
        if any(words(event).startswith(words(name)) for event in events) or len(set(numbers)) in (1, 2):
            return False
        if not numbers or min(numbers) < 0:  # a detection limit, or a log
            return True
        is_inside = order[features[0]] < order[name] < order[features[-1]]
        room = max(centres[-1] - centres[0], 3 * spreads[-1])
        is_alike = (
            places[0] <= _decimals(numbers) <= places[-1]
            and centres[0] - room <= median(numbers) <= centres[-1] + room
            and pstdev(numbers) <= 3 * spreads[-1]
        )
        if _decimals(numbers) == 0 < median(places):
            return False
        if words(name) == "age":
            is_adult = min(numbers) >= _ADULT_AGES[0] and max(numbers) <= _ADULT_AGES[1]
            return is_alike + is_inside + (not is_adult) >= 2
        if is_word("endpoints_or_molecules", name):
            return is_alike + is_inside + (not events) >= 2
        return is_alike + is_inside + (len(set(numbers)) > 5) >= 2

    return set(filter(is_molecule, doubtful))


def _decimals(numbers: list[float]) -> int:
    """How many decimal places they are given to, up to three."""
    return next((places for places in range(3) if all(round(own, places) == own for own in numbers)), 3)


def _of_cases_only(table: TextTable, numeric: list[str]) -> set[str]:
    """Columns that are blank or 0 in every control and filled in most cases, as a tumour's own properties are.

    In sparse data, where zeros are common, that says nothing. Nor does it of a marker: a count, or a gene's symbol.
    """
    controls = control_rows(table) if len(numeric) <= MAX_COLUMNS_BY_VALUE else []
    if sum(controls) < 5:
        return set()
    empty = {
        name: [cell.casefold() in MISSING or not cell.strip("0.") for cell in table.column(name)] for name in numeric
    }
    if 2 * sum(any(cells) for cells in empty.values()) > len(numeric):
        return set()
    return {
        name
        for name, cells in empty.items()
        if all(compress(cells, controls))
        and 2 * (sum(cells) - sum(controls)) <= len(cells) - sum(controls)
        and not _is_marker(name, compress(table.column(name), controls))
    }


def _is_marker(name: str, of_controls: Iterable[str]) -> bool:
    """A blank says that the controls were not measured. Zero, and the `N/A` of a qPCR, are results."""
    is_named = has_word("measured", name) or re.fullmatch(
        r"(?!VAF|MAF)[A-Z][A-Z\d-]{2,}([ _].*)?|.*[ _(]C[tqTQ]\)?", name
    )
    return bool(is_named) and all(cell.casefold() not in ("", "na") for cell in of_controls)
