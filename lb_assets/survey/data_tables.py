"""Which of the tables that were laid out hold the measurements of a study."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from lb_assets.errors import InputError
from lb_assets.formats.tables.table import ROW_NUMBER
from lb_assets.study.clinical_columns import STATED
from lb_assets.study.declarations import TableDeclaration
from lb_assets.study.design import DesignRequest
from lb_assets.study.levels import names_samples, patient_columns
from lb_assets.study.names import find_name
from lb_assets.study.roles import has_role
from lb_assets.study.sheet import loose
from lb_assets.survey.declarations import Declarations, TableId
from lb_assets.survey.layouts import Layout, with_samples_in_rows
from lb_assets.survey.orientation import (
    SHEET_NAME,
    Hints,
    has_label,
    stated_columns,
)
from lb_assets.survey.result_tables import (
    as_draws,
    has_outcomes,
    has_serial_burden,
    with_time_points_stacked,
)
from lb_assets.survey.stacks import stack
from lb_assets.survey.unknown_tables import Unknown, doubt

MIN_FEATURES_ALONE, MIN_FEATURES_UNMIXED, MIN_FEATURES_BESIDE_DATA = 2, 6, 10
MIN_SAMPLE_FILES = 3


def earn_claims(
    layouts: list[Layout], hints: Mapping[TableId, Hints], declarations: Declarations, *, has_reads: bool
) -> tuple[list[Layout], dict[TableId, Unknown]]:
    """The matrices, and the tables that are neither those nor plainly sheets."""
    doubts = {key: own for layout in layouts if (own := doubt(layout, hints[key := (layout.file, layout.part)]))}
    would_be = (
        {(own.file, own.part): own for own in _matrices(layouts, declarations, beside=has_reads)} if doubts else {}
    )
    unknown = {
        key: own
        for layout in layouts
        if (own := doubts.get(key := (layout.file, layout.part)))
        if key in would_be or own.guess.layout == "long" or layout.orientation != "samples_in_rows"
    }
    # Beside a study's serial results, the numbers of its other tables are clinical.
    beside = has_reads or any(key in would_be and would_be[key].orientation == "samples_in_rows" for key in unknown)
    known = [layout for layout in layouts if (layout.file, layout.part) not in doubts]
    data = _without_summaries(_matrices(known, declarations, beside=beside), would_be.values())
    if any(own.seems_data for own in unknown.values()):
        data = [
            own
            for own in data
            if own.orientation != "samples_in_rows" or own.is_declared_matrix or own.long or own.is_mostly_features
        ]
    for layout in (layout for layout in layouts if layout.is_declared_matrix):
        key = layout.file, layout.part
        if key in declarations.tables and key not in unknown and not (layout.features and layout.samples):
            raise InputError(f"Values are declared in {layout.name}, but it has no column of numbers.")
    return _with_stated_features(data, known, declarations.everywhere), unknown


def _matrices(layouts: list[Layout], declarations: Declarations, *, beside: bool) -> list[Layout]:
    """The tables that hold features. Beside other data, a few numeric columns are clinical values."""
    singles = [layout for layout in layouts if layout.orientation == "one_sample"]
    data = [
        own for group in stack(singles) for own in group if len(group) >= MIN_SAMPLE_FILES or own.is_declared_matrix
    ]
    data += [layout for layout in layouts if layout.orientation == "features_in_rows"]
    in_rows = [layout for layout in layouts if layout.orientation == "samples_in_rows"]

    def is_sheet(layout: Layout) -> bool:
        if layout.long:
            return False
        return layout.file == declarations.sheet or bool(SHEET_NAME.search(layout.table.name) and layout.other_columns)

    def is_large(layout: Layout) -> bool:
        is_unmixed = len(layout.features) >= MIN_FEATURES_UNMIXED and not layout.other_columns
        is_enough = is_wide(layout) or (is_unmixed and not SHEET_NAME.search(layout.table.name))
        return layout.is_declared_matrix or (is_enough and not is_sheet(layout))

    def is_enough_alone(layout: Layout) -> bool:
        return len(layout.features) >= MIN_FEATURES_ALONE and (layout.is_mostly_features or not is_sheet(layout))

    listed = {loose(name) for layout in in_rows for name in layout.samples}
    has_others = (
        beside
        or any(loose(name) in listed for layout in data for name in layout.samples)
        or any(map(is_large, in_rows))
        or (bool(data) and all(map(is_sheet, in_rows)))
    )
    data += filter(is_large if has_others else is_enough_alone, in_rows)
    if not data and not beside:  # one or two patients, as for `lb predict`
        data = [layout for layout in singles if len(layout.features) >= MIN_FEATURES_BESIDE_DATA]
    return _without_summaries(data, data)


def is_wide(layout: Layout) -> bool:
    return bool(layout.long) or (len(layout.features) >= MIN_FEATURES_BESIDE_DATA and layout.is_mostly_features)


def _without_summaries(data: list[Layout], beside: Iterable[Layout]) -> list[Layout]:
    """A workbook's small worksheets are summaries of its large ones."""
    largest = {own.file: len(own.samples) for own in sorted([*data, *beside], key=lambda own: len(own.samples))}
    return [layout for layout in data if 10 * len(layout.samples) > largest[layout.file] or layout.is_declared_matrix]


def _with_stated_features(data: list[Layout], layouts: list[Layout], everywhere: TableDeclaration) -> list[Layout]:
    """The largest table with a column that `--features` names is data too, with only those features."""
    rules = [rule for rule, role in everywhere.columns.items() if role == "feature"]
    in_rows = [layout for layout in layouts if layout.orientation == "samples_in_rows"]
    for rule in rules:
        holders = [layout for layout in in_rows if stated_columns(layout.features, [rule])]
        if not holders and not any(stated_columns(layout.features, [rule]) for layout in data):
            find_name(rule, [name for layout in in_rows for name in layout.features], "--features", "column of numbers")
        holder = max(holders, key=lambda layout: len(layout.samples), default=None)
        if holder and holder.name not in {layout.name for layout in data}:
            features = stated_columns(holder.features, rules)
            withheld = holder.withheld | {name: STATED for name in holder.features if name not in features}
            ordered = {name: withheld[name] for name in holder.table.columns if name in withheld}
            data = [*data, replace(holder, features=features, withheld=ordered)]
    return data


def with_draws(
    layouts: list[Layout], data: list[Layout], hints: Mapping[TableId, Hints], request: DesignRequest
) -> list[Layout]:
    """The tables as they are read if serial results are the study: its other numbers are clinical. Else empty."""
    stacked = {
        own.name: new for own in layouts if (new := with_time_points_stacked(own, hints[own.file, own.part], request))
    }
    data = [own for own in data if own.name not in stacked]
    if any(is_wide(own) or not patient_columns(own.id_columns, request) for own in data):
        return []
    if any(any(map(names_samples, own.id_columns)) and patient_columns(own.table.columns, request) for own in layouts):
        return []
    draws = {own.name: keyed for own in layouts if (keyed := as_draws(own, hints[own.file, own.part], request))}
    if not any(has_serial_burden(own, request) for own in draws.values()):  # else those columns restate the draws
        draws |= stacked
    people = {
        loose(cell)
        for own in draws.values()
        for column in patient_columns(own.table.columns, request)
        for cell in own.table.column(column)
    }
    if any(2 * len(people.intersection(map(loose, own.samples))) < len(own.samples) for own in data):
        return []  # they only add to what was measured in the patients
    of_patients = (own for own in layouts if patient_columns(own.id_columns, request) and not own.is_declared_matrix)
    clinical = {own.name: replace(own, features=[]) for own in of_patients if own.orientation == "samples_in_rows"}
    return [draws.get(own.name) or clinical.get(own.name, own) for own in layouts] if draws else []


def numbered_table(
    layouts: list[Layout], unknown: Mapping[TableId, Unknown], hints: Mapping[TableId, Hints], request: DesignRequest
) -> Layout | None:
    """The only table with groups and measurements, if it names nobody and has no times: each row is a sample."""
    nameless = [
        own
        for own in layouts
        if (doubted := unknown.get((own.file, own.part))) and list(doubted.guess.key) == [ROW_NUMBER]
        if "patient" not in doubted.guess.columns.values() and has_label(own.table, request.label)
        if not any(has_role(name, "time", request) for name in own.table.columns)
    ]
    if len(nameless) != 1:
        return None
    return with_samples_in_rows(nameless[0], [ROW_NUMBER], nameless[0].roles, hints[nameless[0].file, nameless[0].part])


def has_lost_matrix(layouts: list[Layout], unknown: Mapping[TableId, Unknown]) -> bool:
    """Whether an unknown table seems to be data, and is long or has more features than the others."""
    most = max((len(own.features) for own in layouts if (own.file, own.part) not in unknown), default=0)
    return any(
        doubted.seems_data and (own.may_be_long or is_wide(own) or len(own.features) > 2 * most)
        for own in layouts
        if (doubted := unknown.get((own.file, own.part)))
    )


def labelled_table(layouts: list[Layout], unknown: Mapping[TableId, Unknown], request: DesignRequest) -> list[Layout]:
    """The largest table with the stated groups and any measurement, unless results or survival are the study."""
    known = [own for own in layouts if own.orientation == "samples_in_rows" and (own.file, own.part) not in unknown]
    holders = [own for own in known if own.features and request.label and has_label(own.table, request.label)]
    if not holders or any(has_outcomes(own, request) for own in holders):
        return []
    return [max(holders, key=lambda own: (len(own.samples), len(own.features)))]
