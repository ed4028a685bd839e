"""What a survey inferred, as the `lb.toml` that declares it. Running with that file changes nothing."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lb_assets.assay.registry import assay_named
from lb_assets.formats.tables.table import key_heading
from lb_assets.options import Options, folder_workers
from lb_assets.study.declarations import DESIGN_ROLES, Role, TableDeclaration
from lb_assets.study.matrix_info import MatrixSource
from lb_assets.study.names import squash
from lb_assets.study.sample_names import PATIENT_IN_NAME
from lb_assets.study.selection import other_materials
from lb_assets.study.time_columns import TIME_POINT
from lb_assets.survey.data_tables import MIN_FEATURES_BESIDE_DATA
from lb_assets.survey.declarations import TableId, shortened, toml_lines
from lb_assets.survey.layouts import Layout
from lb_assets.survey.state import DataState
from lb_assets.survey.tables import Tables

_NAMES_LISTED = 30  # of a table's columns; among more, the commonest role is a pattern's


def declare_survey(state: DataState, tables: Tables, options: Options) -> str:
    """The stated options, the design and each plain table. What is only a guess is commented out."""
    design = _design(state, tables, options)
    roles: dict[str, Role] = {}
    for role in (role for role in DESIGN_ROLES if role in design):
        roles.setdefault(squash(design[role]), role)
    entries, guesses = _entries(state, tables, roles)
    placed = {role for entry in entries for role in (*entry.columns.values(), *entry.rows.values())}
    stated = _stated(state.folder, options) | design
    files = [file.path for file in state.files]
    text = toml_lines(
        [entry for entry, _ in shortened(entries, files)],
        {key: stated[key] for key in (*Options.model_fields, "workers") if key in stated and key not in placed},
    )
    if guesses:
        lines = toml_lines([entry for entry, _ in shortened(guesses, files)])
        text += f"\n# These are guesses. Take the marks off one that is right.\n{textwrap.indent(lines, '# ')}"
    return text


def _stated(folder: Path, options: Options) -> dict[str, Any]:
    """Paths in the folder are relative to it, so that it can be moved."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, Path):
            return (value.relative_to(folder) if value.is_relative_to(folder) else value).as_posix()
        return value

    stated = {key: plain(getattr(options, key)) for key in options.stated() if key != "declare"}
    return stated | ({"workers": workers} if (workers := folder_workers(folder)) else {})


def _design(state: DataState, tables: Tables, options: Options) -> dict[str, Any]:
    """The design by the names of its options, less what would mean more if it were stated."""
    design = state.design
    # To name a column takes it from the features of every table.
    features = {squash(name) for own in tables.data if own.orientation == "samples_in_rows" for name in own.features}
    columns = {role: getattr(design, role, None) for role in DESIGN_ROLES}
    stated: dict[str, Any] = {role: name for role, name in columns.items() if name and squash(name) not in features}
    if design.patient == PATIENT_IN_NAME and not options.patient:  # no table has it, and the names give it again
        del stated["patient"]
    if "duration" not in stated or not stated.keys() & {"event", "censored"}:
        stated = {role: name for role, name in stated.items() if role not in ("duration", "event", "censored")}
    if "label" in stated and not tables.declarations.under(options).label:
        # A stated label is never the column of the material, and one of its two classes may pass for the controls.
        names_materials = other_materials([stated["label"]], {s.sample_id: s.cells for s in state.samples}, [])
        if names_materials or (len(design.classes) == 2 and not design.compares):
            del stated["label"]
    if "label" in stated and design.compares:
        stated |= {"case": design.case, "control": design.control}
    if design.split and squash(design.split) not in features:
        stated["validation"] = [f"{design.split}={value}" for value in design.validation]
    return stated


def _entries(
    state: DataState, tables: Tables, roles: Mapping[str, Role]
) -> tuple[list[TableDeclaration], list[TableDeclaration]]:
    """The declarations, and the guesses. A table is not declared unused while a blocker hides what it is for."""
    sources = {(part.file, part.part): source for source in state.matrices for part in source.parts}
    unsure = {(part.file, part.part) for source in state.matrices for part in source.parts if part.may_be_samples}
    joined = {(own.file, own.part): own for own in state.sheet.joined} if state.sheet else {}
    layouts = {(layout.file, layout.part): layout for layout in (*tables.sheets, *tables.data)}
    data = {(layout.file, layout.part) for layout in tables.data}
    used = {file.path for file in state.files if file.status == "used"}
    entries: dict[TableId, TableDeclaration] = {}
    guesses = []
    for key in tables.seen:
        (file, part), stated, layout = key, tables.declarations.of(*key), layouts.get(key)
        if stated and stated.assay and not assay_named(stated.assay) and key not in tables.declarations.tables:
            continue  # an assay.json describes it in words of its own
        if key in tables.events or (layout and not stated and layout.key[1:] == (TIME_POINT,)):
            continue  # no declaration has words for these shapes
        if layout and (key in sources or key in joined):
            level, names = (joined[key].level, joined[key].key) if key in joined else ("sample", [])
            entry = _entry(layout, sources.get(key), level, names, roles)
            is_small = layout.orientation == "samples_in_rows" and len(layout.features) < MIN_FEATURES_BESIDE_DATA
            if key in unsure and not stated and (len(sources) == 1 or not is_small):
                guesses.append(entry)
            else:
                entries[key] = entry
        elif stated and key in tables.declarations.tables:
            entries[key] = stated.model_copy(update={"file": file, "worksheet": part})
        elif key in tables.unknown and (tables.unknown[key].seems_data or state.blockers):
            guesses.append(tables.unknown[key].guess)
        elif not (state.blockers or stated or key in tables.faults or (file in used and (not part or key in data))):
            entries[key] = TableDeclaration(file=file, worksheet=part, use=False)
    for source in state.matrices:
        entries |= _alike({key: entries[key] for part in source.parts if (key := (part.file, part.part)) in entries})
    return list(entries.values()), guesses


def _alike(entries: dict[TableId, TableDeclaration]) -> dict[TableId, TableDeclaration]:
    """Files of one sample may each have their own headings, which then go without saying."""
    singles = {key: entry for key, entry in entries.items() if entry.samples_in == "files"}
    if len({(entry.key, *entry.columns) for entry in singles.values()}) <= 1:
        return {}
    return {
        key: entry.model_copy(update={"key": (), "columns": {}}) if len(entry.columns) == 1 else entry
        for key, entry in singles.items()
    }


def _entry(
    layout: Layout, source: MatrixSource | None, level: str, joined_by: list[str], design: Mapping[str, Role]
) -> TableDeclaration:
    stated = layout.declaration or TableDeclaration(file=layout.file)
    entry: dict[str, Any] = {"file": layout.file, "worksheet": layout.part, "layout": "wide"}
    entry |= stated.model_dump(include={"value_kind", "units", "assay"})
    if layout.table.header_line > 1:
        entry["header_row"] = layout.table.header_line
    if source and source.is_settled:
        entry["assay"] = source.assay

    def described(names: list[str]) -> dict[str, Role]:
        return {name: design.get(squash(name), "clinical") for name in names}

    ignored: dict[str, Role] = dict.fromkeys(layout.ignored, "ignored")
    rows = described([name for name in layout.withheld if name in layout.row_cells])
    rows |= {name: role for name, role in stated.rows.items() if role in ("feature", "ignored")}
    if source and layout.orientation != "samples_in_rows":
        is_single = layout.orientation == "one_sample"
        values = [column for own in layout.samples.values() for column in own]
        columns: dict[str, Role] = dict.fromkeys(layout.other_columns, "ignored")
        if is_single:
            columns[values[0]] = "value"
        else:  # very many other columns are twins of the samples', which their names give away
            columns = columns | {"*": "sample"} if len(columns) <= _NAMES_LISTED else stated.columns
        samples_in = "files" if is_single else "columns"
        entry |= {"level": "feature", "key": layout.id_columns, "samples_in": samples_in}
        return TableDeclaration.model_validate(entry | {"columns": columns, "rows": rows})

    # A sheet may name its samples in one column for each source of data, which together are no key.
    is_key = joined_by and (level != "sample" or len(joined_by) == 1)
    key = list(layout.key) or (layout.id_columns if source else joined_by if is_key else [])
    names = [name for name in layout.table.columns if name in key or name != key_heading(key)]
    columns = {name: role for name, role in described(names).items() if name not in key or role != "clinical"}
    entry |= {"level": stated.level or level, "key": key}
    if long := layout.long:
        columns = {**dict.fromkeys(long.feature_key, "feature"), long.value: "value", **columns}
        columns |= {name: role for name, role in ignored.items() if name in long.cells}
        return TableDeclaration.model_validate(entry | {"layout": "long", "columns": columns, "rows": rows})
    columns = _with_pattern({**columns, **dict.fromkeys(layout.features if source else [], "feature"), **ignored})
    if layout.transposed:
        return TableDeclaration.model_validate(entry | {"samples_in": "columns", "rows": columns})
    return TableDeclaration.model_validate(entry | {"samples_in": "rows", "columns": columns})


def _with_pattern(roles: dict[str, Role]) -> dict[str, Role]:
    if len(roles) <= _NAMES_LISTED:
        return roles
    usual = Counter(roles.values()).most_common(1)[0][0]
    return {name: role for name, role in roles.items() if role != usual} | {"*": usual}
