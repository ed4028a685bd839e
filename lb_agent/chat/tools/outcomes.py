"""Tools that read how patients fared: tumour burden over time, survival, and features by time or by class.

What describes five people or more may leave. A patient's calls, levels and times may not, nor a median or a horizon,
which are one patient's time.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
from pydantic import Field

from lb_agent.autopilot.effect_signals import class_means
from lb_agent.chat.events import Artifact, ToolResult
from lb_agent.chat.privacy.marks import MIN_PEOPLE, Marked, aggregate, public, without
from lb_agent.chat.privacy.names import shared_values
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, ToolError, figure_artifact, open_results, result_of
from lb_agent.chat.tools.overview import FEATURES_LISTED, class_name, feature_name, gaps, rounded
from lb_agent.report.results import Results, load_results
from lb_agent.report.summary import PAGES_TABLE
from lb_assets.cohort.burden_series import leading
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.monitoring.table import by_draw
from lb_assets.cohort.monitoring.wording import STATE_TITLES
from lb_assets.cohort.outcomes import survival_rows
from lb_assets.cohort.outcomes.endpoint import label_set, read_endpoint
from lb_assets.cohort.outcomes.statuses import with_burden_level
from lb_assets.cohort.outcomes.survival_rows import Row
from lb_assets.stages.matrices import load_cohort
from lb_assets.stages.monitoring import MONITORING, Monitoring
from lb_assets.stages.outcomes import OUTCOMES, Analysis, Outcomes
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import FigureInfo, load_record

_RATIOS = ("hazard_ratio", "ci_low", "ci_high", "subdistribution_hazard_ratio")
_MEAN_TIMES = ("rmst_difference", "rmst_ci_low", "rmst_ci_high")
_SLOPES = ("slope", "slope_ci_low", "slope_ci_high", "padj", "slope_difference", "padj_interaction")
_SHARES = {
    "sensitivity": ("true_positive", "false_negative"),
    "specificity": ("true_negative", "false_positive"),
    "positive_predictive_value": ("true_positive", "false_positive"),
    "negative_predictive_value": ("true_negative", "false_negative"),
}
_READING = {
    "monitoring": "States are conventions for research. A censored patient counts as free of the event, so short "
    "follow-up lowers the specificity. Lead times depend on the intervals between draws and scans.",
    "survival": "Each group is set against the first, and a feature's ratio is for one SD; intervals are 95%. Where "
    "hazards are not proportional, report the difference in restricted mean time, and no ratio. "
    "The user sees its horizon.",
    "time": "A slope is the change for each unit of time. Only slopes that differ between groups are a finding.",
    "classes": "Each feature had an F test across all classes. assess_test has the model that names the class.",
}


class Read(OnDataset):
    part: Literal["monitoring", "survival", "time", "classes"] = Field(
        description="monitoring: clearance, response, progression, lead times, and how well tumour DNA foretells the "
        "event. survival: hazard ratios by group, tumour DNA and feature. time: features' slopes over the draws. "
        "classes: features that differ among three or more classes."
    )


class Patients(OnDataset):
    patients: list[str] = Field(min_length=1, max_length=10, description="Their IDs, or those of their samples.")


@dataclass(frozen=True)
class _Study:
    results: Results
    cohort: Cohort

    def of_people(self, value: Any, groups: Iterable[Iterable[str]], topic: str, otherwise: Any = None) -> Marked:
        """An aggregate of what each patient has once, whichever of their samples stand for them in `groups`."""
        first = {sample: own.samples[0] for own in self.cohort.study.patients.values() for sample in own.samples}
        people = [sorted({first[sample] for sample in group}) for group in groups]
        return aggregate(value, self.results.dataset.id, people, topic=topic, otherwise=otherwise)

    def samples_of(self, patients: Iterable[str]) -> list[str]:
        wanted = set(patients)
        return [own.samples[0] for own in self.cohort.study.patients.values() if own.name in wanted]

    def feature(self, row: Row, names: Iterable[str], **more: Any) -> dict[str, Any]:
        matrix = self.cohort.matrices[row["matrix"]]
        feature = matrix, matrix.features.index(row["feature_id"])
        test = without(_figures(row, names) | more, gaps(self.cohort, feature)[0])
        return {"matrix": row["matrix"], "feature": feature_name(self.cohort, feature), "test": test}

    def class_name(self, name: str) -> Marked:
        return class_name(name, shared_values(self.results.state, self.cohort.design.label or ""))


def read_outcomes(arguments: Read, context: ToolContext) -> ToolResult:
    dataset = open_results(arguments.dataset, context).dataset
    study = _Study(load_results(dataset), with_burden_level(load_cohort(dataset)))
    if arguments.part == "monitoring":
        return _monitoring(study, load_record(dataset, MONITORING.name, Monitoring))
    record, tables = load_record(dataset, OUTCOMES.name, Outcomes), study.results.tables_of(OUTCOMES.name)
    analysis, name, view = {
        "survival": (record.survival, "survival", _survival),
        "time": (record.trajectories, "time_changes", _slopes),
        "classes": (record.classes, "class_contrast", _classes),
    }[arguments.part]
    if not analysis or name not in tables:
        raise _not_assessed(analysis.not_assessed if analysis else "")
    analyses: list[Analysis] = [analysis, *filter(None, [record.status if name == "survival" else None])]
    lines = [line for one in analyses for line in (one.description or one.not_assessed, *one.notes)]
    shared = view(study, tables[name]) | {"how_to_read": public(_READING[arguments.part])}
    shown = _artifacts(study, [one.figure for one in analyses if one.figure], [name])
    local = {"groups": tables[name].drop_nulls("group").to_dicts()} if name == "survival" else {}
    return result_of("\n".join(lines), shared, shown, notes=lines, **local)


def show_patients(arguments: Patients, context: ToolContext) -> ToolResult:
    """The user is shown the pages. Only a local model is given the patients' draws."""
    dataset = open_results(arguments.dataset, context).dataset
    if not (dataset.out / PAGES_TABLE).exists():
        raise ToolError("This study has no patients' pages. read_results gives its samples.", failure="unusable_input")
    pages = dict(pl.read_csv(dataset.out / PAGES_TABLE, separator="\t", infer_schema=False)["patient", "page"].rows())
    people = load_cohort(dataset).study.patients.values()
    owners = {sample: own.name for own in people for sample in own.samples}
    names = list(dict.fromkeys(name if name in pages else owners.get(name, name) for name in arguments.patients))
    if unknown := [name for name in names if name not in pages]:
        raise ToolError("Name a patient or a sample of the study.", f"There is no patient {listing(unknown)}.")
    shown = [Artifact(kind="report", path=dataset.out / pages[name], title=f"Patient {name}") for name in names]
    results = load_results(dataset)
    tables = {
        "draws": results.tables.get("monitoring"),
        "changes": results.tables_of(MONITORING.name).get("monitoring_changes"),
    }
    rows = {
        key: table.filter(pl.col("patient").is_in(names)).to_dicts()
        for key, table in tables.items()
        if table is not None
    }
    shared = {"note": public("The user is shown the pages, and you are not. Say nothing of what is on them.")}
    result = result_of(f"The pages of {listing(names, len(names))}.", shared, shown)
    return result.model_copy(update={"data": {"pages_shown_to_user": names} | rows})


def _monitoring(study: _Study, record: Monitoring) -> ToolResult:
    tables = study.results.tables_of(MONITORING.name)
    if "monitoring_patients" not in tables:
        raise _not_assessed(record.not_assessed)
    draws = leading(by_draw(study.results.tables["monitoring"]))
    patients = tables["monitoring_patients"].join(draws, on=["patient", "measure"], how="semi")
    serial, everyone = patients.filter(pl.col("draws") > 1), [study.samples_of(patients["patient"])]
    states = {"patients": len(serial)} | {state: serial[f"{state}_time"].count() for state in STATE_TITLES}
    shared: dict[str, Any] = {
        "time_unit": public(record.time_unit),
        "patients_with_several_draws": study.of_people(states, [study.samples_of(serial["patient"])], "states"),
    }
    if (table := tables.get("lead_times")) is not None:
        early = table.drop_nulls("lead_time")
        leads = {
            "patients": len(early),
            "mean": rounded(early["lead_time"].mean()),
            "sd": rounded(early["lead_time"].std()),
        }
        shared["lead_time"] = study.of_people(leads, [study.samples_of(early["patient"])], "lead times")
    shared["foretelling_the_event"] = [
        {"window": public(row["window"])}
        | {
            name: study.of_people(
                {"patients": (size := row[right] + row[wrong]), "share": rounded(row[name])}
                | {end: rounded(row[f"{name}_{end}"]) for end in ("low", "high")},
                everyone if size >= MIN_PEOPLE else [],
                "calls",
            )
            for name, (right, wrong) in _SHARES.items()
        }
        for row in study.results.rows_of(MONITORING.name)["relapse_accuracy"]
    ] or public("not assessed")
    shared["how_to_read"] = public(_READING["monitoring"])
    lines = [f"{counted(len(patients), 'patient')}, by {record.title}.", *record.notes, record.relapse_not_assessed]
    shown = _artifacts(study, record.figures, ["monitoring_patients", "lead_times", "relapse_accuracy"])
    return result_of("\n".join(filter(None, lines)), shared, shown, measure=record.title, notes=lines)


def _survival(study: _Study, table: pl.DataFrame) -> dict[str, Any]:
    endpoint = read_endpoint(study.cohort)
    everyone = [own.samples[0] for key, own in study.cohort.study.patients.items() if key in endpoint.patients]
    comparisons = []
    for rows in table.drop_nulls("group").partition_by("analysis", "landmark", maintain_order=True):
        first, *others = own = rows.to_dicts()
        name = study.class_name if first["analysis"] == survival_rows.LABEL else public
        members = _members(study, first) or {row["group"]: everyone for row in own}
        groups = [members[row["group"]] if row["patients"] >= MIN_PEOPLE else [] for row in own]
        verdict = {"is_a_finding": first["finding"], "hazards_are_proportional": survival_rows.is_proportional(first)}
        test = verdict | {
            "padj": rounded(survival_rows.adjusted_p(first)),
            "reference": {"group": name(first["group"]), "patients": first["patients"]},
            "groups": [
                {"group": name(row["group"]), "patients": row["patients"]} | _figures(row, _effects(row))
                for row in others
            ],
        }
        about = {"by": public(_with_start(first))}
        comparisons.append(
            about
            | {"result": study.of_people(test, groups, f"survival {first['analysis']} {first['landmark']}", verdict)}
        )
    features = [
        study.feature(row, _effects(row), padj=rounded(survival_rows.adjusted_p(row)))
        | {"is_a_finding": row["finding"], "hazards_are_proportional": survival_rows.is_proportional(row)}
        | {"by": public(_with_start(row))}
        for row in survival_rows.strongest_features(table)[:FEATURES_LISTED]
        if row["patients"] >= MIN_PEOPLE
    ]
    return {
        "endpoint": study.cohort.design.duration,
        "time_unit": public(endpoint.unit),
        "comparisons": comparisons,
        "features": aggregate(features, study.results.dataset.id, [study.cohort.sample_ids], topic="survival"),
    }


def _with_start(row: Row) -> str:
    """The kind of comparison, and its landmark, which alone tells two of one kind apart."""
    return row["analysis"] + (f", from {row['landmark']:.4g} {row['unit'] or ''}".rstrip() if row["landmark"] else "")


def _effects(row: Row) -> tuple[str, ...]:
    return _RATIOS if survival_rows.is_proportional(row) else (*_RATIOS, *_MEAN_TIMES)


def _members(study: _Study, row: Row) -> dict[str, list[str]]:
    """The samples of each group of a comparison of survival. A status that changes over time has no fixed groups."""
    members: dict[str, list[str]] = defaultdict(list)
    if row["analysis"] == survival_rows.LABEL:
        at_risk = label_set(study.cohort, read_endpoint(study.cohort), study.results.state.options.get("landmark"))
        for samples in at_risk.units.members:
            members[study.cohort.groups(samples[:1])[0]] += samples
    else:
        table = study.results.tables_of(OUTCOMES.name)["survival_groups"].drop_nulls("group")
        for group, patient in table.filter(analysis=row["analysis"], landmark=row["landmark"])[
            "group", "patient"
        ].rows():
            members[group] += study.samples_of([patient])
    return members


def _slopes(study: _Study, table: pl.DataFrame) -> dict[str, Any]:
    clearest = table.drop_nulls("padj").sort(pl.min_horizontal("padj", "padj_interaction"), maintain_order=True)
    features = [
        study.feature(row, _SLOPES, patients=row["patients"], per=row["per"])
        | {side: study.class_name(row[side]) for side in ("group", "reference") if row[side]}
        for row in clearest.filter(pl.col("patients") >= MIN_PEOPLE).head(FEATURES_LISTED).to_dicts()
    ]
    groups = _by_class(study.cohort) if clearest["group"].count() else [study.cohort.sample_ids]
    return {"features": aggregate(features, study.results.dataset.id, groups, topic="slopes")}


def _classes(study: _Study, table: pl.DataFrame) -> dict[str, Any]:
    """No class's mean: summarise_features gives those, against all that has been told of the same values."""
    features = []
    for row in table.drop_nulls("padj").sort("padj", "p", maintain_order=True).head(FEATURES_LISTED).to_dicts():
        lowest, *_, highest = map(study.class_name, sorted(means := class_means(row), key=means.__getitem__))
        features.append(study.feature(row, ("variance_explained", "padj"), highest_in=highest, lowest_in=lowest))
    return {"features": aggregate(features, study.results.dataset.id, [study.cohort.sample_ids], topic="all classes")}


def _by_class(cohort: Cohort) -> list[list[str]]:
    groups = defaultdict(list)
    for sample, group in zip(cohort.sample_ids, cohort.groups(cohort.sample_ids), strict=True):
        groups[group].append(sample)
    return list(groups.values())


def _figures(row: Row, names: Iterable[str]) -> dict[str, float | None]:
    return {name: rounded(row[name]) for name in names if row[name] is not None}


def _artifacts(study: _Study, figures: list[FigureInfo], tables: list[str]) -> list[Artifact]:
    out = study.results.dataset.out
    paths = [path for name in tables if (path := out / "tables" / f"{name}.tsv").exists()]
    shown = [Artifact(kind="table", path=path, title=path.stem.replace("_", " ").capitalize()) for path in paths]
    return [*(figure_artifact(out, figure) for figure in figures), *shown]


def _not_assessed(why: str) -> ToolError:
    advice = (
        "That was not assessed, which is not the same as no effect. The user sees why. A column may need its role: "
        "the options patient, time, burden, duration and event."
    )
    return ToolError(advice, f"Not assessed. {why or 'The sheet has no columns for it.'}", "unusable_input")


TOOLS = (
    Tool(
        "read_outcomes",
        "Read monitoring, survival, or features by time or by class. Runs nothing.",
        Read,
        read_outcomes,
    ),
    Tool("show_patients", "Show the user the pages of these patients. Runs nothing.", Patients, show_patients),
)
