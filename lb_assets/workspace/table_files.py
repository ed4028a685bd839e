"""Which tables in a folder hold features by samples, and which sample each column is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lb_assets.cohort.design import squash
from lb_assets.errors import InputError
from lb_assets.formats.feature_table import numeric_columns
from lb_assets.formats.table import read_text_table

MIN_SAMPLE_COLUMNS = 2
_ANNOTATION = re.compile(r"chr(om(osome)?)?|start|end|stop|pos(ition)?|length|width|strand|gc|entrez(id)?|mz|rt")
_LISTS_SAMPLES = re.compile(r"(sample|patient|subject|specimen)(id|name)?s?")


@dataclass
class FeatureTables:
    """`columns` are each table's candidate samples; `other_columns` hold text or annotation."""

    columns: dict[Path, list[str]] = field(default_factory=dict)
    other_columns: dict[Path, list[str]] = field(default_factory=dict)


def column_key(column: str) -> str:
    """How the sheet's join tells a table's column from a file of reads: no path starts with a slash."""
    return f"/{column}"


def find_feature_tables(paths: Iterable[Path]) -> FeatureTables:
    found = FeatureTables()
    for path in paths:
        try:
            table = read_text_table(path, first_rows=True)
        except InputError:
            continue  # the choice of the sheet reads it again, and reports why
        numeric = [name for name in numeric_columns(table) if not _ANNOTATION.fullmatch(squash(name))]
        others = [name for name in table.columns[1:] if name not in numeric]
        has_header = not any(re.fullmatch(r"-?\d+\.\d+", name) for name in numeric)
        is_sheet = _LISTS_SAMPLES.fullmatch(squash(table.columns[0]))
        if len(numeric) >= max(MIN_SAMPLE_COLUMNS, len(others) / 2) and has_header and not is_sheet:
            found.columns[path], found.other_columns[path] = numeric, others
    return found
