"""A dataset's options: a flag, then the remembered value, then `lb.toml`, then inference."""

import inspect
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, Field, ValidationError, create_model, field_validator

from lb_assets.assay.registry import FEATURE_BOOK, PluginError
from lb_assets.assay.settings import AssaySettings, Names
from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.decompress import read_whole
from lb_assets.study.declarations import StatedTables, TableDeclaration, declared_roles, inline_tables, parse_tables
from lb_assets.study.design import MAX_SIGNATURE_SIZE, TimeUnit
from lb_assets.validation import broken_rule
from lb_assets.wording import listing

SETTINGS_FILE = "lb.toml"
_OTHER_FLAGS = ("folder", "help", "json", "name", "out", "reset", "scheduler", "table", "toml", "workers")


def _composed(classes: Iterable[type[AssaySettings]]) -> type[AssaySettings]:
    """One subclass of them all, with their fields in this order."""
    distinct = list(dict.fromkeys(classes))
    bases = [own for own in distinct if not any(other is not own and issubclass(other, own) for other in distinct)]
    doc = "The options of every installed assay. It is an instance of each assay's own class of options."
    return create_model("Settings", __base__=tuple(reversed(bases)), __module__=__name__, __doc__=doc)


if TYPE_CHECKING:
    Settings = AssaySettings
else:
    Settings = _composed(spec.options for spec in FEATURE_BOOK.values())


class Options(Settings):
    """None is "not stated". The command line's flags and their help are derived from these fields.

    The remembered option of an assay that is no longer installed is kept as an extra, and has no effect.
    """

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    sheet: Path | None = Field(default=None, description="The sample sheet.")
    assay: Names | None = Field(default=None, description="Run only these assays.")
    goal: str | None = Field(default=None, description="A question in words, such as 'compare lung with healthy'.")
    label: str | None = Field(default=None, description="The sheet column that holds the groups.")
    case: Names | None = Field(default=None, description="The class or classes that are cases.")
    control: Names | None = Field(default=None, description="The class or classes that are controls.")
    outcome: str | None = Field(default=None, description="The sheet column with a continuous or ordered outcome.")
    outcome_order: Names | None = Field(default=None, description="The levels of --outcome, from the lowest up.")
    patient: str | None = Field(default=None, description="The sheet column that names the person.")
    limits: Literal["piles", "marked"] | None = Field(
        default=None, description="Piles of equal values are detection limits too (the default), or only marked cells."
    )
    duplicates: Literal["once", "apart"] | None = Field(
        default=None, description="Samples that seem to be one person's count once (the default), or apart."
    )
    time: str | None = Field(default=None, description="The sheet column with the time of each draw.")
    burden: str | None = Field(
        default=None, description="The sheet column with each draw's ctDNA status or level, computed elsewhere."
    )
    batch: str | None = Field(default=None, description="The sheet column that names the batch.")
    covariates: Names | None = Field(default=None, description="Further sheet columns to adjust for.")
    sample_type: Names | None = Field(
        default=None, description="The column with the material, or COLUMN=VALUE to compare."
    )
    duration: str | None = Field(default=None, description="The sheet column with the time to an event.")
    event: str | None = Field(default=None, description="The sheet column that is true where the event happened.")
    censored: str | None = Field(default=None, description="The sheet column that is true where it did not.")
    competing: Names | None = Field(default=None, description="The value of --event that is a competing event.")
    duration_unit: TimeUnit | None = Field(
        default=None, description="The unit of --duration: hours, days, weeks, months or years."
    )
    time_unit: TimeUnit | None = Field(default=None, description="The unit of --time, where the sheet names none.")
    landmark: float | None = Field(
        default=None, ge=0, description="The time from which a marker under treatment is tested."
    )
    validation: Names | None = Field(default=None, description="The validation set, as COLUMN=VALUE.")
    only_features: Names | None = Field(
        default=None, description="Restrict the models to these features, a list that was fixed beforehand."
    )
    signature_size: int | None = Field(
        default=None, ge=1, le=MAX_SIGNATURE_SIZE, description="The most markers that the signature may use."
    )
    prevalence: float | None = Field(
        default=None, gt=0, lt=1, description="The share of cases among those to be tested: 0.01 for 1%."
    )
    clinical_marker: Names | None = Field(
        default=None, description="Markers in clinical use, as sheet columns or features, that the model must add to."
    )
    samples_in: Literal["rows", "columns"] | None = Field(
        default=None, description="rows or columns, where a table does not show it."
    )
    features: Names | None = Field(
        default=None, description="Columns or patterns that are features, though they look clinical."
    )
    clinical: Names | None = Field(default=None, description="Columns that are never features.")
    declare: StatedTables | None = Field(
        default=None, description='How tables are read, as in lb.toml: {file = "a.csv", samples_in = "rows"}.'
    )
    projection: Literal["auto", "pca", "tsne", "umap"] | None = Field(
        default=None, description="auto, pca, tsne or umap."
    )
    count_test: Literal["voom", "deseq2"] | None = Field(
        default=None, description="The test of counts: voom (the default), or deseq2, which is an extra."
    )
    subset: Names | None = Field(default=None, description="Analyse only the samples with COLUMN=VALUE.")
    exclude: Names | None = Field(default=None, description="Leave out samples, file patterns or COLUMN=VALUE.")
    budget: int | None = Field(
        default=None, ge=0, description="The most follow-ups for one state of the data; 20 by default."
    )
    planner: str | None = Field(
        default=None, description="A model profile that may propose follow-ups after the rules; none by default."
    )
    tool_results: Path | None = Field(
        default=None, description="Results that lb tools brought back; those in the result folder by default."
    )
    cache: Path | None = Field(default=None, description="The folder for fragment stores; in LB_HOME by default.")
    lookups: Literal["off", "genes", "on"] | None = Field(
        default=None, description="Annotate the report from public databases: off (the default), genes, or on."
    )

    @field_validator("lookups", mode="before")
    @classmethod
    def _as_switch(cls, value: Any) -> Any:
        word = str(value).lower()
        return {"true": "on", "yes": "on", "false": "off", "no": "off", "none": None}.get(word, word)

    @field_validator("count_test")
    @classmethod
    def _is_installed(cls, test: str | None) -> str | None:
        if test == "deseq2" and not find_spec("pydeseq2"):
            raise ValueError("deseq2 needs PyDESeq2: pip install 'plasmagraph[deseq2]'")
        return test

    @classmethod
    def assay_options(cls) -> list[str]:
        return Settings.assay_options()

    def stated(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True, exclude=set(self.model_extra or ()))

    def result_files(self) -> list[Path]:
        """The files of `tool_results`, which are input although they lie outside the folder."""
        return sorted(self.tool_results.glob("[!.]*.json")) if self.tool_results else []

    def named_columns(self) -> list[str]:
        """The columns that have a stated role, and so are not features."""
        single = [self.label, self.patient, self.time, self.batch, self.duration, self.event, self.censored]
        conditions = [
            rule.partition("=")[0]
            for rules in (self.sample_type, self.validation, self.subset)
            for rule in (rules or [])[:1]
        ]
        return [
            *filter(None, [*single, self.burden, self.outcome]),
            *conditions,
            *(self.covariates or []),
            *(self.clinical or []),
        ]

    def declaring(self, table: TableDeclaration) -> "Options":
        """With this declaration, in the place of an earlier one of the same table."""
        others = [one for one in self.declare or [] if (one.file, one.worksheet) != (table.file, table.worksheet)]
        return self.model_copy(update={"declare": [*others, table]})

    def over(self, weaker: "Options") -> "Options":
        """Classes belong to their column, so another label leaves the weaker ones behind."""
        dropped = {"case", "control"} if self.label and weaker.label not in (None, self.label) else set()
        if self.outcome and weaker.outcome not in (None, self.outcome):
            dropped.add("outcome_order")
        kept = weaker.model_dump(mode="json", exclude_none=True, exclude=dropped)
        return Options.model_validate(kept | self.model_dump(mode="json", exclude_none=True))


def _refuse_taken_names() -> None:
    """An assay's option is a flag, a keyword and a key of `lb.toml` beside the core's own."""
    taken = {*inspect.get_annotations(Options), *vars(Options), *_OTHER_FLAGS}
    for spec in FEATURE_BOOK.values():
        if clashes := sorted(taken.intersection(spec.options.model_fields)):
            raise PluginError(
                f"The assay {spec.name} has the option {clashes[0]!r}, and so has Plasmagraph itself. "
                "Rename it, or uninstall that assay."
            )


_refuse_taken_names()


def option_text(value: Any) -> str:
    """A stated value as it would be typed."""
    if not isinstance(value, list):
        return str(value)
    return inline_tables(value) if any(isinstance(item, dict) for item in value) else ",".join(map(str, value))


def parse_options(values: Mapping[str, Any], *, base: Path, source: str) -> Options:
    """Validate options, and make their paths absolute against `base`."""
    values = {key.replace("-", "_"): value for key, value in values.items()}
    if unknown := values.keys() - Options.model_fields.keys():
        key = min(unknown)
        near = get_close_matches(key, Options.model_fields) or Options.model_fields
        raise InputError(f"{source}: {key!r} is not an option. Did you mean one of: {listing(near, 20)}?")
    try:
        options = Options.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        subject = f"--{name.replace('_', '-')}" if source == "Options" else f"{source}: {name}"
        raise InputError(broken_rule(subject, fault)) from error

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(item) for item in value]
        # Unlike the method of Path, this leaves an unknown ~name as it is.
        return (base / os.path.expanduser(value)).resolve() if isinstance(value, Path) else value  # noqa: PTH111

    return options.model_copy(update={key: absolute(value) for key, value in options if value is not None})


def folder_options(folder: Path) -> Options:
    """The options of the folder's settings file, with the columns to which its tables give a role in the design."""
    path = folder / SETTINGS_FILE
    settings = read_settings_file(path)
    roles = declared_roles(parse_tables(settings, str(path)), str(path), settings)
    values = {key: value for key, value in roles.items() if key in Options.model_fields}
    values |= {key: value for key, value in settings.items() if key not in ("workers", "table")}
    return parse_options(values, base=folder, source=str(path))


def folder_workers(folder: Path) -> int | None:
    """`workers` may stand in the settings file, though it changes no result and is never remembered."""
    workers = read_settings_file(folder / SETTINGS_FILE).get("workers")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"{folder / SETTINGS_FILE}: workers must be a whole number of 1 or more.")
    return workers


def read_settings_file(path: Path) -> dict[str, Any]:
    """A settings file, or nothing if there is none."""
    try:
        text = read_whole(path, limits.SETTINGS_BYTES).decode("utf-8-sig") if path.is_file() else ""
        # A dotted key nests too, and tomllib takes quadratic memory for one.
        limits.NESTING.check(max(key.count(".") for key in re.split("[,=\n]", re.sub('".*?"|#.*', "", text))), path)
        limits.check_nesting(settings := tomllib.loads(text), path)
        return settings
    except RecursionError as error:
        raise limits.NESTING.error(path) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
