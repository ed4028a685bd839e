"""All that a user states about a folder's tables: in `lb.toml`, in `*.assay.json` files and by options."""

import glob
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from string import digits
from typing import Any

from lb_assets.assay.readers import Notes
from lb_assets.assay.registry import FEATURE_BOOK, assay_named
from lb_assets.errors import InputError
from lb_assets.formats.tables.table import table_name
from lb_assets.formats.tables.table_cells import table_format, table_parts, worksheet_names
from lb_assets.options import SETTINGS_FILE, Options, read_settings_file
from lb_assets.study.declarations import (
    SCALES,
    SUFFIX,
    AssayFile,
    Role,
    TableDeclaration,
    declared_roles,
    is_pattern,
    parse_tables,
    read_assay_file,
)
from lb_assets.study.names import find_name
from lb_assets.wording import listing

TableId = tuple[str, str | None]  # a file, and its worksheet if it has several
_MIN_FOR_A_PATTERN = 4


@dataclass(frozen=True)
class Declarations:
    """`tables` are those of `lb.toml` and `--declare`. The files in `plain` are read as they say, whoever claims them.

    `of_files` come from `*.assay.json`, and hold where `tables` say nothing. `everywhere` is what `--features`,
    `--clinical` and `--samples-in` say of each table. `design` is by the names of the options, which beat it.
    """

    tables: Mapping[TableId, TableDeclaration] = field(default_factory=dict)
    plain: frozenset[str] = frozenset()
    of_files: Mapping[str, TableDeclaration] = field(default_factory=dict)
    everywhere: TableDeclaration = field(default_factory=lambda: TableDeclaration(file="*"))
    sheet: str | None = None
    design: Mapping[str, Any] = field(default_factory=dict)
    are_independent: bool = True
    notes: Notes = field(default_factory=Notes)

    def of(self, file: str, part: str | None) -> TableDeclaration | None:
        return self.tables.get((file, part)) or self.of_files.get(file)

    @property
    def unused_worksheets(self) -> dict[str, list[str]]:
        """Those that are declared so, in each workbook that is left to the readers."""
        unused = defaultdict(list)
        for (file, part), entry in self.tables.items():
            if part and not entry.use and file not in self.plain:
                unused[file].append(part)
        return dict(unused)

    def under(self, options: Options) -> Options:
        """The options, with the declared design where they state none."""
        return options.model_copy(update={k: v for k, v in self.design.items() if k in type(options).model_fields})


def find_declarations(
    paths: Mapping[str, Path], excluded: Collection[str], options: Options, sheet: str | None
) -> Declarations:
    """Gather the declarations among a folder's files. `sheet` is the name of the file that `--sheet` gives."""
    present = [name for name in paths if name not in excluded]
    settings = [name for name in present if PurePosixPath(name).name == SETTINGS_FILE]
    assay_files = {name: read_assay_file(paths[name]) for name in present if name.endswith(SUFFIX)}
    by_table = {_beside(name, own.table): (name, own) for name, own in assay_files.items()}
    others = {name: path for name, path in paths.items() if name not in settings and name not in assay_files}

    tables: dict[TableId, TableDeclaration] = {}
    design: dict[str, Any] = {}
    used = {name: f"declares {table}" for table, (name, _) in by_table.items()}
    for name in sorted(settings, key=lambda name: name.count("/")):  # the outer one holds
        entries = parse_tables(read_settings_file(paths[name]), name)
        tables = _match_tables(name, entries, others, excluded) | tables
        design = declared_roles(entries, name, {}) | design
        if entries:
            used[name] = "options and declarations"
    tables |= _match_tables("--declare", options.declare or [], others, excluded)
    design |= declared_roles(options.declare or [], "--declare", {})
    for name, own in assay_files.items():
        _check_value_kind(own.value_kind, name)
        if not (options.label or options.case or options.control or design.get("label")):
            design |= {key: value for key, value in own.options().items() if value}
    sheets = {table: _beside(name, own.metadata) for table, (name, own) in by_table.items() if own.metadata}
    _require_one_design(
        {table: own for table, (_, own) in by_table.items()}, {t: paths.get(s) for t, s in sheets.items()}
    )

    design = {key: value for key, value in design.items() if not getattr(options, key, None)}
    clinical: dict[str, Role] = dict.fromkeys(options.model_copy(update=design).named_columns(), "clinical")
    synthetic = (f"{table} is declared to be synthetic." for table, (_, own) in by_table.items() if own.synthetic)
    of_values = {table for table, (_, own) in by_table.items() if not export_columns(own.value_kind)}
    return Declarations(
        tables=tables,
        plain=_plain_files(tables, paths) | of_values,
        of_files={table: own.declaration() for table, (_, own) in by_table.items()},
        everywhere=TableDeclaration.model_construct(
            file="*", samples_in=options.samples_in, columns=clinical | dict.fromkeys(options.features or [], "feature")
        ),
        sheet=sheet or next(iter(sheets.values()), None),
        design=design,
        are_independent=all(own.independent_samples is not False for own in assay_files.values()),
        notes=Notes(warnings=tuple(synthetic), used=used),
    )


def export_columns(value_kind: str | None) -> str | None:
    """For a kind of value that an assay reads from a table of its own, the columns that this must have."""
    return next(
        (spec.value_kinds[value_kind] for spec in FEATURE_BOOK.values() if value_kind in spec.value_kinds), None
    )


def match_roles(
    rules: Mapping[str, Role], names: Sequence[str], is_numeric: Callable[[str], bool], what: str
) -> dict[str, Role]:
    """The role of each of the names that has one: by its own rule, or else by the first pattern that fits.

    A pattern gives the role of a feature, a sample or a value only to numbers. `what` is as in "column of a.csv".
    """
    known = set(names)
    patterns = sorted((rule for rule in rules if rule not in known and is_pattern(rule)), key="*".__eq__)
    roles = {}
    for rule in (rule for rule in rules if rule not in patterns):
        roles[rule if rule in known else find_name(rule, names, "The declared name", what)] = rules[rule]
    for rule in patterns:
        fitting = [name for name in names if fnmatchcase(name, rule)]
        if not fitting and rule != "*":
            fitting = [find_name(rule, names, "The declared name", what)]
        takes_text = rules[rule] not in ("feature", "sample", "value")
        roles |= {name: rules[rule] for name in fitting if name not in roles and (takes_text or is_numeric(name))}
    return {name: roles[name] for name in names if name in roles}


def _beside(declaring: str, name: str) -> str:
    return str(PurePosixPath(declaring).parent / name)


def _match_tables(
    source: str, entries: list[TableDeclaration], paths: Mapping[str, Path], excluded: Collection[str]
) -> dict[TableId, TableDeclaration]:
    """Each table that an entry is about. A name beats a pattern, a worksheet its workbook, and else the first holds."""
    folder = PurePosixPath(source).parent
    files = {str(PurePosixPath(n).relative_to(folder)): n for n in paths if PurePosixPath(n).is_relative_to(folder)}
    files |= {name: name for name in paths if Path(name).is_absolute()}  # a sheet outside the folder
    ranked: dict[TableId, tuple[tuple[bool, bool, bool], TableDeclaration]] = {}
    for entry in entries:
        _check_values(entry, source)
        wanted = str(PurePosixPath(entry.file))
        for own in _fitting(wanted, files, f"{source}: the file", "file of the folder"):
            if (file := files[own]) in excluded:
                continue
            for part in _parts(entry, source, file, paths[file]):
                rank = (own == wanted, bool(entry.worksheet), entry.worksheet == part)
                earlier = ranked.get((file, part))
                if earlier and earlier[0] == rank and rank[0] and rank[2]:
                    raise InputError(f"{source} declares {table_name(file, part)} twice. Keep one [[table]].")
                if not earlier or rank > earlier[0]:
                    ranked[file, part] = rank, entry
    return {table: entry for table, (_, entry) in ranked.items()}


def _fitting(wanted: str, names: Collection[str], source: str, what: str) -> list[str]:
    if wanted in names:
        return [wanted]
    return [name for name in names if fnmatchcase(name, wanted)] or [find_name(wanted, list(names), source, what)]


def _parts(entry: TableDeclaration, source: str, file: str, path: Path) -> list[str | None]:
    try:
        parts = table_parts(path)
        names = worksheet_names(path) if parts == [None] and table_format(path) == "workbook" else parts
    except (InputError, OSError):
        return [None]  # reading it says why, unless it is not used
    if entry.worksheet is None:
        if len(parts) > 1 and entry.use:
            raise InputError(
                f"{source}: {file} has the worksheets {listing(map(str, parts), 12)}. State its worksheet."
            )
        return parts
    if names == [None]:
        raise InputError(f"{source}: {file} is no workbook, and has no worksheet {entry.worksheet!r}.")
    chosen = _fitting(entry.worksheet, list(map(str, names)), f"{source}:", f"worksheet of {file}")
    return list(chosen) if len(parts) > 1 else parts


def _plain_files(tables: Mapping[TableId, TableDeclaration], paths: Mapping[str, Path]) -> frozenset[str]:
    """To declare a sheet among the worksheets of an instrument's workbook leaves the others to its reader."""
    laid_out = {table: entry for table, entry in tables.items() if not export_columns(entry.value_kind)}
    plain = {file for (file, part), entry in laid_out.items() if part is None or entry.holds_values}
    workbooks = {file for file, _ in laid_out} - plain
    return frozenset(plain | {f for f in workbooks if all((f, part) in laid_out for part in table_parts(paths[f]))})


def _check_values(entry: TableDeclaration, source: str) -> None:
    if entry.value_kind:
        _check_value_kind(entry.value_kind, source)
    readers = [name for name, spec in FEATURE_BOOK.items() if "table" in spec.accepts]
    if entry.assay and assay_named(entry.assay) not in readers and not export_columns(entry.value_kind):
        find_name(entry.assay, readers, f"{source}: the assay", "reader of tables")


def _check_value_kind(kind: str, source: str) -> None:
    kinds = [*SCALES, *(own for spec in FEATURE_BOOK.values() for own in spec.value_kinds)]
    if kind not in kinds:
        raise InputError(f"{source}: value_kind {kind!r} is not one of {', '.join(kinds)}.")


def _require_one_design(stated: Mapping[str, AssayFile], sheets: Mapping[str, Path | None]) -> None:
    """A study has one sheet and one comparison, which would be given to the other declaration's table too."""
    said: dict[str, Mapping[str, object]] = {
        "metadata": {table: path.read_bytes() for table, path in sheets.items() if path},
        "group_column": {table: own.group_column for table, own in stated.items() if own.group_column},
        "contrast": {table: str(own.options()) for table, own in stated.items() if own.contrast},
    }
    for what, values in said.items():
        if len(set(values.values())) > 1:
            raise InputError(f"The declarations of {listing(values)} differ in {what}. Give each study its own folder.")


def toml_lines(tables: Sequence[TableDeclaration], options: Mapping[str, Any] | None = None) -> str:
    """Options and declarations as the text of a settings file."""
    import tomlkit

    entries = []
    for table in tables:
        entry = table.model_dump(mode="json", exclude_defaults=True)
        entries.append(entry | {"key": table.key[0]} if len(table.key) == 1 else entry)
    return tomlkit.dumps({**(options or {}), **({"table": entries} if entries else {})})


def shortened(
    tables: Sequence[TableDeclaration], files: Collection[str]
) -> list[tuple[TableDeclaration, list[TableDeclaration]]]:
    """One entry for those that differ only in their file, if a pattern fits them and no other of the `files`.

    Each entry comes with those that it stands for.
    """
    alike = defaultdict(list)
    for table in tables:
        alike[table.model_dump_json(exclude={"file"})].append(table)
    entries = []
    for members in alike.values():
        names = [table.file for table in members]
        pattern = _pattern(names) if len(members) >= _MIN_FOR_A_PATTERN else ""
        if pattern and {name for name in files if fnmatchcase(name, pattern)} <= set(names):
            entries.append((members[0].model_copy(update={"file": pattern}), members))
        else:
            entries += [(table, [table]) for table in members]
    return entries


def _pattern(names: list[str]) -> str:
    """What the names start and end with, but for any digits there."""
    start = os.path.commonprefix(names).rstrip(digits)  # noqa: RUF071 (by character)
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names]).rstrip(digits)[::-1]  # noqa: RUF071
    return f"{glob.escape(start)}*{glob.escape(end)}"
