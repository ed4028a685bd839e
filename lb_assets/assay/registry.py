"""The FeatureBook: the contract of every installed assay, found by the entry point `plasmagraph.assays`."""

import inspect
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import EntryPoint, entry_points

from lb_assets.assay.code import package_key
from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.findings import Finding, FollowUp, GenomeFigure, ResultSignal
from lb_assets.assay.settings import AssaySettings
from lb_assets.assay.standard import COHORT_FINDINGS, COHORT_FOLLOW_UPS, SHEET_FOLLOW_UPS, TECHNICAL_CHECK
from lb_assets.errors import InputError
from lb_assets.formats.files import digest
from lb_assets.study.names import squash

ENTRY_POINT_GROUP = "plasmagraph.assays"
_CORE_FOLLOW_UPS = (*COHORT_FOLLOW_UPS, TECHNICAL_CHECK, *SHEET_FOLLOW_UPS)
CORE_COLUMNS = ("sample_id", "label", "status", "reason", "qc_flags")


class PluginError(InputError):
    """An installed assay cannot be used."""


def load_assays(entries: Iterable[EntryPoint]) -> dict[str, FeatureSpec]:
    """The contracts by name, in their `order`. Refuses one that does not load, or that uses another's names."""
    loaded = sorted(((_load(entry), entry) for entry in entries), key=lambda pair: (pair[0].order, pair[0].name))
    if not loaded:
        raise PluginError(f"No package has the entry point {ENTRY_POINT_GROUP}. Install Plasmagraph again, with pip.")
    core: list[tuple[str, str, object]] = [
        *(("measure", name, None) for name in CORE_COLUMNS),
        *_declared_names(AssaySettings, COHORT_FINDINGS, _CORE_FOLLOW_UPS),
    ]
    owners: dict[tuple[str, str], tuple[object, EntryPoint | None]] = {
        (what, name): (value, None) for what, name, value in core
    }
    for spec, entry in loaded:
        own = [
            *(("name", name, entry) for name in map(squash, (spec.name, *spec.aliases))),
            *(("measure", measure.name, entry) for measure in spec.measures),
            *(("check", check.name, entry) for check in spec.checks),
            *(("audit", audit.table, entry) for audit in spec.audits),
            *_declared_names(spec.options, spec.findings, spec.own_follow_ups),
        ]
        for what, name, value in own:
            known, owner = owners.setdefault((what, name), (value, entry))
            if known is not value:  # two assays may share one declaration
                other = f"the assay {_title(owner)}" if owner else "Plasmagraph itself"
                raise PluginError(
                    f"The assay {_title(entry)} has the {what} {name!r}, and so has {other}. "
                    "Rename it, or uninstall that assay."
                )
    return {spec.name: spec for spec, _ in loaded}


def _load(entry: EntryPoint) -> FeatureSpec:
    try:
        spec = entry.load()
        if not isinstance(spec, FeatureSpec):
            raise TypeError(f"{entry.value} is not a FeatureSpec")
        if spec.name != entry.name:
            raise ValueError(f"its contract is named {spec.name!r}, unlike its entry point")
    except Exception as error:
        raise PluginError(
            f"The assay {_title(entry)} cannot be loaded. Mend it, or uninstall it. {type(error).__name__}: {error}"
        ) from error
    return spec


def _title(entry: EntryPoint) -> str:
    return f"{entry.name} of the package {entry.dist.name}" if entry.dist else entry.name


def _declared_names(
    options: type[AssaySettings], findings: Iterable[Finding], follow_ups: Iterable[FollowUp]
) -> Iterator[tuple[str, str, object]]:
    """What each name is of, the name, and its declaration. All classes of options become the bases of one."""
    for declaring in (base for base in options.__mro__ if issubclass(base, AssaySettings)):
        yield from (("option", name, declaring) for name in inspect.get_annotations(declaring))
        validators = declaring.__pydantic_decorators__
        names = {*validators.field_validators, *validators.model_validators} & vars(declaring).keys()
        yield from (("validator of options", name, declaring) for name in names)
    yield from (("finding", finding.kind, finding) for finding in findings)
    yield from (("follow-up", follow_up.kind, follow_up) for follow_up in follow_ups)


_ENTRIES = entry_points(group=ENTRY_POINT_GROUP)
FEATURE_BOOK = load_assays(_ENTRIES)
FOLLOW_UPS = {
    follow_up.kind: follow_up
    for follow_up in (*_CORE_FOLLOW_UPS, *(own for spec in FEATURE_BOOK.values() for own in spec.own_follow_ups))
}
FINDINGS = {
    finding.kind: finding
    for finding in sorted(
        (*COHORT_FINDINGS, *(own for spec in FEATURE_BOOK.values() for own in spec.findings)),
        key=lambda finding: finding.order,
    )
}


def list_feature_specs() -> list[FeatureSpec]:
    """List the contract of each assay.

    Example:
        >>> "fragmentomics" in [spec.name for spec in list_feature_specs()]
        True
    """
    return list(FEATURE_BOOK.values())


def assay_named(name: str) -> str | None:
    """The assay with this name or alias, however it is spelt."""
    named = (spec.name for spec in FEATURE_BOOK.values() if squash(name) in map(squash, (spec.name, *spec.aliases)))
    known = (spec.name for spec in FEATURE_BOOK.values() if spec.spelling_of(name))
    return next(named, None) or next(known, None)


def outside_code(assays: Iterable[str]) -> dict[str, str]:
    """The key of the code of each of these assays that has any outside Plasmagraph."""
    keys = {}
    for name in assays:
        modules = [_ENTRIES[name].module, *(code.target for code in FEATURE_BOOK[name].references)]
        if packages := sorted({re.split("[.:]", module)[0] for module in modules} - {"lb_assets"}):
            keys[name] = digest([package_key(package) for package in packages])
    return keys


def offered_follow_up(kind: str, assays: Iterable[str]) -> FollowUp | None:
    """None if no contract of these assays offers it. Those of monitoring and survival need none."""
    offered = [own.kind for own in SHEET_FOLLOW_UPS] + [own for name in assays for own in FEATURE_BOOK[name].follow_ups]
    return FOLLOW_UPS[kind] if kind in offered else None


def genome_figures(assays: Iterable[str]) -> list[tuple[FollowUp, GenomeFigure]]:
    """The figures of these assays in which a region can be asked about, each with the follow-up that answers."""
    follow_ups = (own for name in assays for own in FEATURE_BOOK[name].own_follow_ups)
    return [(follow_up, figure) for follow_up in follow_ups for figure in follow_up.genome_figures]


def is_finding(signal: ResultSignal) -> bool:
    """Whether it counts among the findings, rather than being a note or a question."""
    return not FINDINGS[signal.kind].is_note


_LEAK_TITLES = {"detection_limits": "the detection limits", "missingness": "which values are missing"}


def column_title(column: str) -> str:
    """What a sentence calls a column: a technical measure by its title, and any other by its name."""
    titles = (spec.measure(column).title for spec in FEATURE_BOOK.values() if column in spec.technical_measures)
    return next((f"“{title}”" for title in titles), _LEAK_TITLES.get(column, column))
