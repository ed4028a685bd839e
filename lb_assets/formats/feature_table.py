"""A features-by-samples table: feature names down the first column, and a column of numbers a sample."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from lb_assets.errors import InputError
from lb_assets.formats.table import MISSING, TextTable, read_text_table

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?|-?inf", re.IGNORECASE)
_THOUSANDS = r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_ROWS_TO_JUDGE = 200


def numeric_columns(table: TextTable) -> list[str]:
    """The columns after the first that hold numbers, judged on the first rows."""
    numeric = []
    for index, name in enumerate(table.columns[1:], 1):
        cells = [row[index] for row in table.rows[:_ROWS_TO_JUDGE] if row[index].casefold() not in MISSING]
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= len(cells):
            numeric.append(name)
    return numeric


def read_feature_table(path: Path, columns: list[str]) -> tuple[list[str], "NDArray[np.float64]"]:
    """Feature names, and the values of `columns`. A cell that is neither a number nor missing is an error."""
    import numpy as np
    import polars as pl

    table = read_text_table(path)
    for line, width in table.short_rows.items():
        raise InputError(f"{path.name}, line {line}: {width} fields under a header of {len(table.columns)}.")
    features = table.column(table.columns[0])
    if "" in features:
        raise InputError(f"{path.name}, line {table.lines[features.index('')]}: the feature has no name.")
    for name in (name for name, count in Counter(features).items() if count > 1):
        first, second = [line for line, feature in zip(table.lines, features, strict=True) if feature == name][:2]
        raise InputError(f"{path.name}, lines {first} and {second}: the feature {name!r} appears twice.")

    indices = [table.columns.index(column) for column in columns]
    cells = pl.Series([row[index] for row in table.rows for index in indices], dtype=pl.String)

    def refuse(position: int, why: str) -> InputError:
        row, column = divmod(position, len(columns))
        return InputError(f"{path.name}, line {table.lines[row]}, column {columns[column]}: {cells[position]!r} {why}.")

    commas, text = cells.str.contains(",", literal=True), cells
    if commas.any():
        has_points = cells.str.contains(".", literal=True).any()
        if not (commas & ~cells.str.contains(_THOUSANDS)).any():
            if not has_points and not cells.str.contains(",.*,").any():
                raise refuse(commas.arg_true()[0], "may have a decimal or a thousands comma. Save it without either")
            text = cells.str.replace_all(",", "", literal=True)
        elif not has_points:
            text = cells.str.replace(",", ".", literal=True)
    values = text.cast(pl.Float64, strict=False)
    unreadable = values.is_null() & ~cells.str.to_lowercase().is_in(list(MISSING))
    if unreadable.any():
        raise refuse(unreadable.arg_true()[0], "is not a number")
    numbers = values.to_numpy().reshape(len(features), len(columns))
    return features, np.where(np.isfinite(numbers), numbers, np.nan)
