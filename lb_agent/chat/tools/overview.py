"""What may be told of a folder, its analysis and its follow-ups. Each statistic is marked with its samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_agent.autopilot.concepts import Concept
from lb_agent.autopilot.stages import follow_up_folder
from lb_agent.chat.events import ToolResult
from lb_agent.chat.privacy.marks import MIN_PEOPLE, Marked, aggregate, named, private, public, without, written
from lb_agent.chat.privacy.names import shared_values, unsure_tables
from lb_agent.chat.tools.base import ToolError, report_artifact, result_of
from lb_agent.project import ProjectProfile
from lb_agent.report.results import load_results
from lb_agent.report.summary import Summary
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.registry import FEATURE_BOOK, FOLLOW_UPS, is_finding
from lb_assets.cohort.data import Cohort, Matrix, MatrixInfo
from lb_assets.cohort.follow_ups.comparison import regroup
from lb_assets.cohort.follow_ups.trends import with_outcome
from lb_assets.cohort.scales import SCALE_MEANINGS
from lb_assets.cohort.stats.effects import FEATURE_FDR, adjustment, matrix_effects
from lb_assets.cohort.studies.joint import LEFT_OUT, POOLED, count_differing
from lb_assets.cohort.trends.design import TrendDesign, trend_design
from lb_assets.cohort.units import Units, as_number, comparison_units
from lb_assets.stages.matrices import load_cohort
from lb_assets.survey.state import DataState
from lb_assets.wording import listing
from lb_assets.workspace.outputs import SUMMARY_FILE, load_tables

Feature = tuple[Matrix, int]
_READING = (
    f"Differences are case minus control, on the tested scale; effect_size is in SD; intervals are 95%. A feature "
    f"differs at padj < {FEATURE_FDR}. Only a matrix that is_a_finding survives correction across matrices."
)
_READING_SLOPES = (
    "A slope is the feature's change on its tested scale for one unit or step of the outcome; intervals are 95%. "
    f"A feature follows the outcome at padj < {FEATURE_FDR}."
)


def sides(units: Units) -> list[list[str]]:
    halves = units.members[: units.cases], units.members[units.cases :]
    return [[sample for members in half for sample in members] for half in halves]


def contrast_view(dataset_id: str, cohort: Cohort, units: Units, table: pl.DataFrame, shown: pl.DataFrame) -> Marked:
    """What may be told of the comparison `table`, with the rows that are `shown`."""
    matrices = [
        {"matrix": row["matrix"], "scale": public(SCALE_MEANINGS[cohort.matrices[row["matrix"]].info.scale])}
        | {"tested": row["tested"], "differing": row["differing"], "padj": rounded(row["padj"])}
        | {"is_a_finding": row["finding"]}
        for row in matrix_effects(table).rows(named=True)
    ]
    effects = [_effect(cohort, row) for row in shown.rows(named=True)]
    view = {
        "people": {"case": units.cases, "control": units.controls},
        "paired": units.paired,
        "adjusted_for": adjustment(cohort, units).columns,
        "matrices": matrices,
        "features": effects,
        "how_to_read": public(_READING),
    }
    conclusion = {
        "matrices_with_a_finding": [matrix["matrix"] for matrix in matrices if matrix["is_a_finding"]],
        "features_that_differ": [
            {"feature": effect["feature"], "higher_in": "case" if row["difference"] > 0 else "control"}
            for effect, row in zip(effects, shown.rows(named=True), strict=True)
            if row["padj"] is not None and row["padj"] < FEATURE_FDR
        ],
    }
    return aggregate(view, dataset_id, sides(units), otherwise=conclusion)


def trend_view(dataset_id: str, cohort: Cohort, design: TrendDesign, table: pl.DataFrame) -> dict[str, Any]:
    """Of the table `outcome_association`. A slope on levels weighs their totals, so each level counts as a group."""
    groups: dict[float, list[str]] = defaultdict(list)
    for members, value in zip(design.units.members, design.outcome, strict=True):
        groups[value if cohort.design.outcome_scale.is_ordered else 0] += members
    features, conclusion = [], []
    for row in strongest(table, FEATURES_LISTED).rows(named=True):
        matrix = cohort.matrices[row["matrix"]]
        missing, at_floor = gaps(cohort, feature := (matrix, matrix.features.index(row["feature_id"])))
        numbers = {name: rounded(row[name]) for name in ("slope", "ci_low", "ci_high", "correlation", "padj")}
        name = {"matrix": row["matrix"], "feature": feature_name(cohort, feature)}
        features.append(name | {"test": without(without(numbers, missing), [*missing, *at_floor])})
        if row["padj"] < FEATURE_FDR:
            conclusion.append(name | {"direction": public("rises" if row["slope"] > 0 else "falls")})
    result = {"people": len(design.starts), "adjusted_for": list(design.held), "features": features}
    return {
        "column": cohort.design.outcome,
        "matrices_with_a_finding": matrix_effects(table).filter("finding")["matrix"].to_list(),
        "result": aggregate(result, dataset_id, groups.values(), otherwise=conclusion),
        "how_to_read": public(_READING_SLOPES),
    }


def strongest(table: pl.DataFrame, count: int) -> pl.DataFrame:
    return table.drop_nulls("padj").sort("padj", "p_cautious", maintain_order=True).head(count)


def find_features(cohort: Cohort, names: list[str], matrix: str | None) -> list[Feature]:
    """Measures of the sample table, or features by ID or symbol, in any case. Each must be in one matrix only."""
    searched = [matrix_named(cohort, matrix)] if matrix else list(cohort.matrices.values())
    found = []
    for name in names:
        places = [] if matrix else _as_measure(cohort, name)
        places = places or _places(searched, name, str)
        places = places or _places(searched, name, str.casefold)
        places = places or ([] if matrix else _as_covariate(cohort, name))
        if not places:
            raise ToolError("Name a measure or feature of the results.", f"{name!r} is not in the results.")
        if len(places) > 1:
            where = listing(f"{one.features[row]} in {one.info.name}" for one, row in places)
            raise ToolError("Several features have that name: give the matrix or the ID.", f"{name!r} can be {where}.")
        found += places
    return found


def matrix_named(cohort: Cohort, name: str) -> Matrix:
    if name not in cohort.matrices:
        raise ToolError("Name a matrix that read_results lists.", f"{name!r} is not one of {listing(cohort.matrices)}.")
    return cohort.matrices[name]


def group_summary(dataset_id: str, cohort: Cohort, feature: Feature, group: list[str]) -> Marked:
    """A group's mean and SD over people. No median or range, which are one person's value."""
    matrix, row = feature
    by_sample = dict(zip(matrix.samples, matrix.values[row], strict=True))
    frame = pl.DataFrame(
        {"person": cohort.patients(group), "value": [float(by_sample.get(sample, np.nan)) for sample in group]}
    )
    values = frame.filter(pl.col("value").is_finite()).group_by("person").mean()["value"]
    moments = {"people": len(values), "mean": rounded(values.mean()), "sd": rounded(values.std())}
    missing, at_floor = gaps(cohort, feature)
    return aggregate(without(without(moments, missing), [*missing, *at_floor]), dataset_id, [group])


def feature_name(cohort: Cohort, feature: Feature) -> Marked:
    """A feature's name, or a handle if few people have it, as with a private variant."""
    (matrix, row), (missing, at_floor) = feature, gaps(cohort, feature)
    if matrix.info.of_measures:
        return public(matrix.features[row])
    carriers = set(cohort.patients(sorted(set(cohort.sample_ids) - {*missing, *at_floor})))
    return (named if len(carriers) >= MIN_PEOPLE else private)("feature", matrix.info.title_of(matrix.features[row]))


def rounded(value: Any) -> float | None:
    return float(f"{value:.4g}") if value is not None and np.isfinite(value) else None


def _effect(cohort: Cohort, row: dict[str, Any]) -> dict[str, Any]:
    matrix = cohort.matrices[row["matrix"]]
    feature = matrix, matrix.features.index(row["feature_id"])
    missing, at_floor = gaps(cohort, feature)
    test = _rounded(row, ("padj", "effect_size", "effect_ci_low", "effect_ci_high"))
    means = _rounded(row, ("mean_case", "mean_control", "difference", "ci_low", "ci_high", "beta_difference"))
    view = {"matrix": row["matrix"], "feature": feature_name(cohort, feature)}
    if not test:
        return view | {"test": public("not assessed")}
    return view | {"test": without(test, missing), "means": without(without(means, missing), [*missing, *at_floor])}


def _rounded(row: dict[str, Any], names: Iterable[str]) -> dict[str, float | None]:
    return {name: rounded(row[name]) for name in names if row[name] is not None}


def gaps(cohort: Cohort, feature: Feature) -> tuple[list[str], list[str]]:
    """Samples without a value, and those at zero or at a shared floor: a mean then tells only of the others."""
    matrix, row = feature
    values: NDArray[np.float64] = (matrix.values if matrix.measured is None else matrix.measured)[row]
    present, at_floor = np.isfinite(values), values == np.fmin.reduce(values)
    at_floor = (values == 0) | (at_floor & (2 * at_floor.sum() >= present.sum()))
    samples = np.array(matrix.samples)
    return sorted(set(cohort.sample_ids) - set(samples[present].tolist())), samples[at_floor].tolist()


def _places(matrices: list[Matrix], name: str, spelt: Callable[[str], str]) -> list[Feature]:
    return [
        (matrix, row)
        for matrix in matrices
        for row, feature in enumerate(matrix.features)
        if spelt(name) in (spelt(feature), spelt(matrix.info.title_of(feature)))
    ]


def _as_covariate(cohort: Cohort, name: str) -> list[Feature]:
    """The age or a numeric covariate. Another column of numbers may hold IDs or dates."""
    for column in filter(None, [cohort.design.age, *cohort.design.covariates]):
        if column.casefold() == name.casefold():
            values = np.array([[as_number(cell or "") for cell in cohort.cells(column, cohort.sample_ids)]])
            if np.isfinite(values).any():
                return [(Matrix(MatrixInfo(name="sheet", title="Sheet"), [column], cohort.sample_ids, values), 0)]
    return []


def _as_measure(cohort: Cohort, name: str) -> list[Feature]:
    """A numeric column of the sample table, as a matrix of one row."""
    for spec in FEATURE_BOOK.values():
        for measure in spec.measures:
            if measure.name == name and measure.style != "s" and measure.value_column in cohort.samples:
                title = measure.title + (f" ({measure.unit})" if measure.unit else "")
                info = MatrixInfo(
                    name=f"{spec.name}_measures", title=spec.title, of_measures=True, feature_titles={name: title}
                )
                values = cohort.samples[measure.value_column].cast(pl.Float64).to_numpy()[None]
                return [(Matrix(info, [name], cohort.sample_ids, values), 0)]
    return []


MAX_COLUMNS = 40
MAX_CLASSES = 12
_UNSURE = "Nothing says which way a table lies. Its numbers are withheld until the user runs lb add --samples-in."
_ROLES = (
    "label",
    "outcome",
    "patient",
    "time",
    "batch",
    "site",
    "age",
    "sex",
    "duration",
    "event",
    "censored",
    "split",
)

# By the table that shows that there is something to read.
_MORE_TO_READ = {
    "monitoring_patients": "read_outcomes: monitoring",
    "survival": "read_outcomes: survival",
    "time_changes": "read_outcomes: time",
    "class_contrast": "read_outcomes: classes",
    "class_performance": "assess_test: classes",
    "signature_markers": "read_signature",
}
MAX_LISTED = 20
FEATURES_LISTED = 10
_MODEL_FIGURES = ("auc", "cases", "controls", "sensitivity_at_95", "sensitivity_at_98")


def inventory(dataset_id: str, state: DataState) -> dict[str, Any]:
    design = state.design
    columns = list(dict.fromkeys(column for sample in state.usable for column in sample.cells))
    roles = {column: role for role in reversed(_ROLES) if (column := getattr(design, role))}
    listed = [
        {"column": column, "role": public(roles.get(column))} | _classes(state, column)
        for column in sorted(columns, key=lambda column: column not in roles)[:MAX_COLUMNS]
    ]
    usable = [sample.sample_id for sample in state.usable]
    counts = public(Counter(sample.status for sample in state.samples))
    is_chosen = "subset" in state.options or "exclude" in state.options
    return {
        "dataset": private("dataset", dataset_id),
        "assays": public(state.signal_families),
        "genome_build": state.genome_build and named("value", state.genome_build),
        "has_reference": state.reference is not None,
        "samples": aggregate(counts, dataset_id, [usable], topic="sheet") if is_chosen else counts,
        "files": public(Counter(file.kind for file in state.files)),
        "sheet_columns": aggregate(listed, dataset_id, [usable], topic="sheet") if listed else [],
        "columns_not_listed": max(len(columns) - MAX_COLUMNS, 0),
        "comparison": comparison_names(state, design.label, design.case, design.control) if design.compares else None,
        "groups_must_be_chosen": bool(design.questions),
        "can_run": not state.blockers,
        "unknown_tables": len(state.unknown_tables),
        "warnings_shown_to_user": len(state.warnings),
    } | ({"note": public(_UNSURE)} if unsure_tables(state) else {})


def comparison_names(state: DataState, column: str | None, case: list[str], control: list[str]) -> dict[str, Any]:
    """The names of the compared groups. Without a column, the groups are samples."""
    if column is None:
        return {"case": public("the selected samples"), "control": public("the others")}
    common = shared_values(state, column)
    sides = {"case": case, "control": control}
    return {"column": column} | {
        side: [class_name(value, common) for value in values[:MAX_CLASSES]] for side, values in sides.items()
    }


def class_name(value: str, common: set[str]) -> Marked:
    return named("value", value) if value in common else private("value", value)


def _classes(state: DataState, column: str) -> dict[str, Any]:
    """The classes of a column. One of many values, such as ages or names, is only counted."""
    counts, common = Counter(s.cells[column] for s in state.usable if s.cells.get(column)), shared_values(state, column)
    if len(counts) > MAX_CLASSES:
        return {"distinct_values": len(counts)}
    few = public(f"of fewer than {MIN_PEOPLE} people")
    return {
        "classes": [
            {"name": class_name(value, common), "samples": count if value in common else few}
            for value, count in counts.most_common()
        ]
    }


def overview(profile: ProjectProfile) -> ToolResult:
    dataset, state, design = profile.dataset, profile.data_state, profile.data_state.design
    results, cohort = load_results(dataset), load_cohort(dataset)
    summary = Summary.model_validate_json((dataset.out / SUMMARY_FILE).read_bytes())
    findings = [signal for signal in results.evaluation.signals if is_finding(signal)]
    shared: dict[str, Any] = {
        "dataset": private("dataset", dataset.id),
        "samples": public(summary.samples),
        "failed_samples": [private("sample", sample) for sample in list(summary.failed_samples)[:MAX_LISTED]],
        "failed_assays": public([name for name, result in results.assays.items() if result.failure]),
        "finding_counts": public(Counter(signal.kind for signal in findings)),
        "findings": [finding_status(signal) for signal in findings[:MAX_LISTED]],
        "audits": [{"audit": public(audit.title), "was_made": audit.flagged is not None} for audit in results.audits],
        "follow_ups": [concept_status(concept) for concept in results.agenda.concepts[:MAX_LISTED]],
        "stop_reason": public(summary.stop_reason),
        "matrices": list(results.infos),
        "measures": public([m.name for s in results.specs for m in s.measures if cohort.samples[m.name].count()]),
        "comparison": public("not made: there are no two groups of three people"),
        "limits": public([limit for name in state.signal_families for limit in FEATURE_BOOK[name].limits]),
    }
    if (table := results.tables.get("group_contrast")) is not None:
        units = comparison_units(cohort)
        shared["comparison"] = comparison_names(state, design.label, design.case, design.control) | {
            "result": contrast_view(dataset.id, cohort, units, table, strongest(table, FEATURES_LISTED))
        }
        shared["classifiers"] = aggregate([_model(model) for model in summary.models[:5]], dataset.id, sides(units))
    if (table := results.tables_of("trends").get("outcome_association")) is not None:
        trend, models = trend_design(cohort), (summary.outcome or {}).get("models", [])
        figures = [
            {"matrix": row["matrix"], "evaluation": public(row["evaluation"])}
            | {name: rounded(row[name]) for name in ("spearman", "spearman_low", "spearman_high")}
            for row in models[:5]
        ]
        shared["outcome"] = trend_view(dataset.id, cohort, trend, table) | {
            "prediction": aggregate(figures, dataset.id, [[s for members in trend.units.members for s in members]])
        }
    further = {name for stage in ("monitoring", "outcomes", "models") for name in results.tables_of(stage)}
    shared["more_to_read"] = public([call for name, call in _MORE_TO_READ.items() if name in further])
    texts = [signal.text for signal in findings[:MAX_LISTED]]
    local = {"headline": summary.headline, "finding_texts": texts, "next_steps": summary.next_steps}
    return result_of("\n".join([summary.headline, *texts]), shared, [report_artifact(dataset)], **local)


def concept_status(concept: Concept) -> dict[str, Any]:
    about = concept.parameters
    view = {
        "kind": public(concept.kind),
        "stage": public(concept.lifecycle_stage),
        "verdict": public(concept.result.verdict if concept.result else None),
    }
    view |= {name: about[name] for name in ("matrix", "column") if about.get(name)}
    return view | ({"samples": _handles(about["samples"])} if about.get("samples") else {})


def concept_answer(profile: ProjectProfile, cohort: Cohort, concept: Concept) -> dict[str, Any]:
    """Its status, and the numbers of those kinds that describe groups. The others describe single samples."""
    dataset, about, view = profile.dataset, concept.parameters, concept_status(concept)
    view["limits"] = public(concept.interpretation_limits)
    if concept.result is None:
        return view | {"not_run": public("The dataset's budget of follow-ups is spent; the option budget raises it.")}
    if concept.result.blocked:
        return view | {"blocked": public("These data cannot answer it, perhaps for too few people. The user sees why.")}
    groups = sides(units) if (units := comparison_units(cohort)).comparable else [cohort.sample_ids]
    if concept.kind == "group_comparison":
        (table,) = load_tables(follow_up_folder(dataset, concept.run_name)).values()
        names = comparison_names(profile.data_state, about["column"], about["case"], about["control"])
        result = contrast_view(dataset.id, *regroup(cohort, **about), table, strongest(table, FEATURES_LISTED))
        return view | names | {"result": result}
    if concept.kind == "outcome_trend":
        (table,) = load_tables(follow_up_folder(dataset, concept.run_name)).values()
        return view | trend_view(dataset.id, *with_outcome(cohort, **about), table)
    if concept.kind in ("batch_adjustment", "pooled_studies"):
        tables = load_tables(follow_up_folder(dataset, concept.run_name))
        own = {name.removeprefix(f"{concept.output_name}_"): table for name, table in tables.items()}
        return view | {"result": aggregate(_pooled(own) if POOLED in own else _shares(own), dataset.id, groups)}
    is_region = concept.kind == "region_detail" or getattr(FOLLOW_UPS[concept.kind], "region_of", None)
    if concept.kind in ("detectable_effect", "detectable_trend") or (is_region and not about.get("samples")):
        # Their sentences describe the compared groups. That of a region in chosen samples gives those samples' values.
        answer = written(concept.result.answer)
        return view | {"answer": aggregate(answer, dataset.id, groups, otherwise=None if is_region else answer)}
    return view


def _shares(tables: dict[str, pl.DataFrame]) -> list[dict[str, Any]]:
    """Of the median feature's variance, between batches."""
    rows = tables["shares"].rows(named=True)
    return [{"matrix": row["matrix"]} | _rounded(row, ("share_before", "share_after")) for row in rows]


def _pooled(tables: dict[str, pl.DataFrame]) -> dict[str, Any]:
    """Counts of features, and the AUC in each study whose groups are large enough to be told of."""
    counts = count_differing(tables[POOLED])
    scored = tables[LEFT_OUT].filter(pl.min_horizontal("cases", "controls") >= MIN_PEOPLE).rows(named=True)
    return {
        "features_pooled": counts["features"],
        "differing_by_random_effects": counts["differing"],
        "with_a_common_effect": counts["in_these_studies"],
        "of_those_heterogeneous": counts["heterogeneous"],
        "left_out_of_training": [
            {"dataset": private("dataset", row["left_out"])} | _rounded(row, ("auc", "auc_low", "auc_high"))
            for row in scored
        ],
    }


def finding_status(signal: ResultSignal) -> dict[str, Any]:
    view = {"matrix": signal.matrix, "columns": signal.columns[:MAX_LISTED], "samples": _handles(signal.samples)}
    counted = {"sample_count": len(signal.samples)} if signal.samples else {}
    return {"kind": public(signal.kind)} | {name: value for name, value in view.items() if value} | counted


def _handles(samples: list[str]) -> list[Any]:
    return [private("sample", sample) for sample in samples[:MAX_LISTED]]


def _model(model: dict[str, Any]) -> dict[str, Any]:
    figures = {name: rounded(model[name]) for name in _MODEL_FIGURES if name in model}
    interval = [rounded(bound) for bound in model["auc_ci"]]
    return {"matrix": model["matrix"], "evaluation": public(model["evaluation"]), "auc_ci": interval} | figures
