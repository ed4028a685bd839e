"""Studies without reads or matrices, whose samples are the rows of a table of draws, of samples or of patients."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lb_assets.errors import InputError
from lb_assets.formats.tables.table import (
    GROUPING,
    LIMIT_MARK,
    MISSING,
    ROW_NUMBER,
    first_repeat,
    numeric_columns,
    table_title,
)
from lb_assets.study.declarations import Role
from lb_assets.study.design import DesignRequest
from lb_assets.study.levels import names_samples, patient_columns
from lb_assets.study.model import Study
from lb_assets.study.names import has_word, is_word, squash
from lb_assets.study.roles import has_role
from lb_assets.study.time_columns import TIME_POINT, stack_time_points
from lb_assets.survey.layouts import Layout, with_samples_in_rows
from lb_assets.survey.orientation import Hints

_WRITTEN = re.compile(rf"((?:{LIMIT_MARK}\s*)?)(\d+(?:(?:[.,]|{GROUPING})\d+)*(?:[eE][-+]?\d+)?)(\s*%?)")
_MIN_DISTINCT = 0.9  # of the pairs of patient and time; the others are replicates


def as_draws(layout: Layout, hints: Hints, request: DesignRequest) -> Layout | None:
    """Serial results that have only a patient and a time, with a sample for each row. None for any other table.

    The samples go by patient and time or, where those do not tell every row from the others, by the row's number.
    """
    table = layout.table
    if layout.key:
        return layout if len(layout.key) > 1 and layout.orientation == "samples_in_rows" and not layout.long else None
    patient = next(iter(patient_columns(table.columns, request)), None)
    if not patient or not table.complete or layout.is_declared_matrix or any(map(names_samples, table.columns)):
        return None
    people, numeric = table.column(patient), numeric_columns(table)
    if not first_repeat(people):
        return None
    burdens = [name for name in table.columns if has_role(name, "burden", request)]
    roles: dict[str, Role] = {**dict.fromkeys(burdens, "clinical"), patient: "patient", **layout.roles}

    def rank(name: str) -> tuple[bool, bool, bool]:
        return squash(name) != squash(request.time or ""), name not in numeric, not has_role(name, "time", request)

    times = [name for name in table.columns if has_role(name, "time", request) or has_word("time", name)]
    for time in sorted(times, key=rank):
        draws = list(zip(people, table.column(time), strict=True))
        if len(set(draws)) >= _MIN_DISTINCT * len(draws) and len(set(draws)) > len(set(people)):
            is_key = not first_repeat(draws) and all(cell.casefold() not in MISSING for draw in draws for cell in draw)
            key = [patient, time] if is_key else [ROW_NUMBER]
            keyed = with_samples_in_rows(layout, key, roles | {time: "time"}, hints)
            return keyed if burdens or keyed.features or any(is_word("value", n) for n in table.columns) else None
    is_untimed = burdens and not times and not any(is_word("feature", name) for name in table.columns)
    return with_samples_in_rows(layout, [ROW_NUMBER], roles, hints) if is_untimed else None


def with_time_points_stacked(layout: Layout, hints: Hints, request: DesignRequest) -> Layout | None:
    """A table with a column of results for each time point, as one of draws. None for any other table."""
    if layout.declared or layout.orientation != "samples_in_rows" or layout.transposed:
        return None
    table = stack_time_points(layout.table, table_title(layout.file, layout.part), request)
    if not table or not set(layout.features).isdisjoint(table.columns):  # its other measurements need their rows
        return None
    patient = patient_columns(table.columns, request)[0]
    roles: dict[str, Role] = {patient: "patient", TIME_POINT: "time"}
    return replace(
        with_samples_in_rows(replace(layout, table=table, some_rows=None), list(roles), roles, hints), features=[]
    )


def has_outcomes(layout: Layout, request: DesignRequest) -> bool:
    """Whether a table has results on tumour DNA, or survival, if only as R's `time` and `status`."""
    columns = layout.table.columns
    named = (has_role(name, role, request) for name in columns for role in ("burden", "duration", "event"))
    return any(named) or {"time", "status"} <= set(map(squash, columns))


def lists_findings(layout: Layout) -> bool:
    """Whether it has a row for each gene or the like that was found, and so none for each sample."""
    if not any(is_word("feature", name) for name in layout.table.columns):
        return False
    return layout.has_row_numbers or len(layout.samples) < len(layout.table.rows)


def has_serial_burden(layout: Layout, request: DesignRequest) -> bool:
    """Whether it is a table of draws with a result on tumour DNA."""
    return _is_of_draws(layout) and any(has_role(name, "burden", request) for name in layout.table.columns)


def result_tables(sheets: Sequence[Layout], request: DesignRequest) -> list[Layout]:
    """Those whose rows are the study's samples: the finest tables, if any table holds results or survival."""

    def has_results(layout: Layout) -> bool:
        return _is_of_draws(layout) or has_outcomes(layout, request)

    def rank(layout: Layout) -> tuple[bool, bool, bool, int]:
        column = layout.id_columns[0]
        is_finest = _is_of_draws(layout) or names_samples(column)
        is_keyed = not first_repeat(layout.table.column(column))
        return is_keyed, is_finest, has_results(layout), len(layout.samples)

    sheets = [layout for layout in sheets if layout.orientation == "samples_in_rows" and not lists_findings(layout)]
    if not any(map(has_results, sheets)):
        return []
    first = max(sheets, key=rank)
    alike = (own for own in sheets if squash(own.id_columns[0]) == squash(first.id_columns[0]))
    others = [
        own for own in alike if own is not first and rank(own)[:3] == rank(first)[:3] and own.key != (ROW_NUMBER,)
    ]
    return [replace(layout, features=[]) for layout in (first, *others)]


def with_plain_results(study: Study, request: DesignRequest) -> tuple[Study, list[str]]:
    """Results on tumour DNA with decimal points and without grouped thousands, and a warning where that is in doubt.

    A mark of a limit and a percent sign stay.
    """
    warnings = []
    for column in (name for name in study.columns if has_role(name, "burden", request)):
        found = {s.sample_id: own for s in study.samples if (own := _WRITTEN.fullmatch(s.cells.get(column, "")))}
        if not all(re.fullmatch(r"\d+(\.\d+)?([eE].*)?", own[2]) for own in found.values()):
            try:
                numbers = _plain_numbers([own[2] for own in found.values()])
            except InputError as error:
                warnings.append(f"{column} was kept as text: {error}")
                continue
            cells = {name: f"{own[1]}{n}{own[3]}" for (name, own), n in zip(found.items(), numbers, strict=True)}
            study = study.with_column(column, cells)
    return study, warnings


def _plain_numbers(cells: list[str]) -> list[str]:
    import polars as pl

    from lb_assets.formats.tables.numbers import cell_numbers

    values, _ = cell_numbers(
        pl.Series(cells), lambda faulty, why: InputError(f"{cells[faulty.arg_true()[0]]!r} {why}.")
    )
    return [f"{value:.15g}" for value in values]


def _is_of_draws(layout: Layout) -> bool:
    return len(layout.key) > 1 or (layout.key == (ROW_NUMBER,) and "patient" in layout.roles.values())
