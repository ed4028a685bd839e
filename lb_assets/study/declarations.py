"""What a user states about a table: in `lb.toml`, by `--declare` or in a `*.assay.json`. It beats every inference."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError, model_validator

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.decompress import read_whole
from lb_assets.study.matrix_info import Scale
from lb_assets.study.names import squash
from lb_assets.validation import broken_rule
from lb_assets.wording import listing

SUFFIX = ".assay.json"
SCALES: dict[str, Scale] = {"raw_counts": "counts", "abundance": "abundance", "log_abundance": "log", "beta": "beta"}

Level = Literal["patient", "draw", "sample", "feature"]
SamplesIn = Literal["rows", "columns", "files"]
DesignRole = Literal[
    "label", "patient", "time", "batch", "site", "age", "sex", "covariate", "duration", "event", "censored", "burden",
    "outcome",
]  # fmt: skip
Role = Literal[DesignRole, "feature", "clinical", "ignored", "sample", "value"]
DESIGN_ROLES: tuple[DesignRole, ...] = get_args(DesignRole)


class TableDeclaration(BaseModel):
    """What is left out is inferred. `file`, `worksheet` and the names in `columns` and `rows` may be patterns.

    `key` names what `level` says that the table describes. `rows` are the roles of a matrix's rows, or of the features
    of a long table.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    file: str
    worksheet: str | None = None
    use: bool = True
    header_row: int | None = Field(default=None, ge=1)
    level: Level | None = None
    key: Annotated[tuple[str, ...], BeforeValidator(lambda key: key if isinstance(key, list | tuple) else [key])] = ()
    layout: Literal["wide", "long"] | None = None
    samples_in: SamplesIn | None = None
    value_kind: str | None = None
    units: str = ""
    assay: str | None = None
    columns: dict[str, Role] = {}
    rows: dict[str, Role] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        roles, direction = list(self.columns.values()), self.direction
        if direction == "long":
            if "feature" not in roles or roles.count("value") != 1 or not (self.key or "sample" in roles):
                raise ValueError("a long table needs a key, and in its columns a feature and one value")
            if self.level == "feature" or self.samples_in not in (None, "rows"):
                raise ValueError("a long table has its samples in rows, and its level is that of its key")
        elif direction == "rows" and (self.level == "feature" or self.rows or "value" in roles):
            raise ValueError('with samples in rows, a wide table has no level "feature", no rows and no role "value"')
        elif direction in ("columns", "files"):
            allowed = ("feature", "ignored", "sample" if direction == "columns" else "value")
            if others := [role for role in roles if role not in allowed and (self.samples_in or role != "value")]:
                raise ValueError(f"with samples in {direction}, a column is {' or '.join(allowed)}, not {others[0]}")
        if {"sample", "value"} & set(self.rows.values()):
            raise ValueError("no row is a sample or a value")
        return self

    @property
    def direction(self) -> SamplesIn | Literal["long"] | None:
        """Where its samples are, if it says so or the rest leaves no doubt."""
        roles = set(self.columns.values()) - {"ignored"}
        if self.layout == "long" or (not (self.layout or self.samples_in) and roles >= {"feature", "value"}):
            return "long"
        if self.samples_in or "value" in roles:
            return self.samples_in or "files"
        if self.level:
            return "columns" if self.level == "feature" else "rows"
        samples = [name for name, role in self.columns.items() if role == "sample"]
        if self.rows or len(samples) > 1 or any(map(is_pattern, samples)):
            return "columns"
        return "rows" if roles else None

    @property
    def holds_values(self) -> bool:
        """Whether it says that the table is a matrix, and does not just describe samples or features."""
        roles = {*self.columns.values(), *self.rows.values()}
        has_sample_columns = self.direction in ("columns", "files") and bool(self.samples_in or roles - {"ignored"})
        return bool("feature" in roles or self.value_kind or self.assay or has_sample_columns)


class UnknownTable(BaseModel, frozen=True):
    """A table that was not read. `why` follows its name, and `if_so` says when `guess` would read it rightly.

    `file` is the first of the `count` that the guess fits. `advice` is how the survey's notes offer the guess.
    """

    file: str
    count: int
    why: str
    if_so: str
    guess: TableDeclaration
    seems_data: bool
    advice: str


class AssayFile(BaseModel):
    """A `*.assay.json`: a table's values, its sheet and the design. `table` and `metadata` are relative to it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    version: int = Field(1, le=1)
    table: str
    value_kind: str
    assay: str = ""
    units: str = ""
    metadata: str | None = None
    group_column: str | None = None
    contrast: list[str] | dict[str, str] | None = None
    independent_samples: bool | None = None
    synthetic: bool = False

    def declaration(self) -> TableDeclaration:
        """Every row of its table is a feature."""
        values: dict[str, Any] = self.model_dump(include={"value_kind", "units"}) | {"assay": self.assay or None}
        return TableDeclaration(file=self.table, level="feature", rows={"*": "feature"}, **values)

    def options(self) -> dict[str, Any]:
        """The design that it states. A contrast as a list ends with the case, then the control."""
        contrast = self.contrast or []
        if isinstance(contrast, dict):
            sides = (("case", "test", "numerator"), ("control", "reference", "denominator"))
            contrast = [contrast[key] for keys in sides for key in keys if key in contrast]
        case, control = ([name] for name in contrast[-2:]) if len(contrast) >= 2 else (None, None)
        return {"label": self.group_column, "case": case, "control": control}


def is_pattern(name: str) -> bool:
    return not set("*?[").isdisjoint(name)


def parse_tables(settings: Mapping[str, Any], source: str) -> list[TableDeclaration]:
    """The `[[table]]` entries of a settings file."""
    entries = settings.get("table", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{source}: write each table under a heading of its own, [[table]].")
    return [parse_table(entry, f"{source}, [[table]] {number}") for number, entry in enumerate(entries, 1)]


def inline_tables(entries: Iterable[Mapping[str, Any]]) -> str:
    """Declarations as `--declare` takes them."""
    import tomlkit

    array = tomlkit.array()
    array.extend(entries)
    return array.as_string()[1:-1]


def _stated_tables(value: Any) -> list[TableDeclaration]:
    """Each is a declaration, a mapping, or TOML's inline tables."""
    entries: list[Any] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        try:
            entries += tomllib.loads(f"tables = [{item}]")["tables"] if isinstance(item, str) else [item]
        except (tomllib.TOMLDecodeError, RecursionError):
            entries.append(item)
    if not all(isinstance(entry, dict | TableDeclaration) for entry in entries):
        raise ValueError('write each table as {file = "values.csv", samples_in = "rows"}')
    return [parse_table(entry, "--declare") if isinstance(entry, dict) else entry for entry in entries]


StatedTables = Annotated[
    list[TableDeclaration],
    BeforeValidator(_stated_tables),
    PlainSerializer(lambda tables: [table.model_dump(mode="json", exclude_defaults=True) for table in tables]),
]


def parse_table(entry: Mapping[str, Any], source: str) -> TableDeclaration:
    known = TableDeclaration.model_fields
    entry = {key.replace("-", "_"): value for key, value in entry.items()}
    if unknown := [key for key in entry if key not in known]:
        raise InputError(
            f"{source}: {unknown[0]!r} is not a key of a table. Did you mean one of: "
            f"{listing(get_close_matches(unknown[0], known) or known, 20)}? Options go above the first [[table]]."
        )
    try:
        return TableDeclaration.model_validate(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        given = f" = {fault['input']!r}" if fault["loc"] and fault["type"] != "missing" else ""
        raise InputError(f"{source}: {broken_rule('.'.join(map(str, fault['loc'])) + given, fault)}") from error


def declared_roles(tables: Iterable[TableDeclaration], source: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The columns of the design, under the names of their options. The same file's `options` must not contradict them.

    Tables may each have their own name for the patient and the time, by which they are joined: the first is taken.
    """
    tables = [table for table in tables if table.use]
    named = [pair for table in tables for pair in (*table.columns.items(), *table.rows.items())]
    design: dict[str, Any] = {}
    for role in DESIGN_ROLES:
        names = list({squash(name) or name: name for name, own in named if own == role}.values())
        if not names:
            continue
        if role == "covariate":
            design["covariates"] = names
            continue
        others = [name for name in map(str, [*names, options.get(role, names[0])]) if squash(name) != squash(names[0])]
        if others and role not in ("patient", "time"):
            raise InputError(f"{source} gives the role {role} to both {names[0]!r} and {others[0]!r}. Keep one.")
        design[role] = names[0]
    for table in tables:
        if table.level == "draw" and len(table.key) == 2:
            design = {"patient": table.key[0], "time": table.key[1]} | design
    return design


def read_assay_file(path: Path) -> AssayFile:
    text = read_whole(path, limits.SETTINGS_BYTES).decode("utf-8-sig", errors="replace")
    try:
        stated = AssayFile.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(broken_rule(": ".join([path.name, *map(str, fault["loc"][:1])]), fault)) from error
    if stated.contrast and not stated.options()["case"]:
        raise InputError(f'{path.name}: write the contrast as ["case class", "control class"].')
    for name in filter(None, (stated.table, stated.metadata)):
        is_file = os.path.isfile(path.parent / name)  # noqa: PTH113 (pathlib raises for a name that is too long)
        if Path(name).is_absolute() or ".." in Path(name).parts or not is_file:
            raise InputError(f"{path.name} names {name!r}, which is not a file in its folder.")
    return stated
