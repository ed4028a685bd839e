"""Signals from the tests of the groups, of several classes, of courses over time and of survival."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from lb_assets.assay.findings import MAX_FEATURES_NAMED, ResultSignal
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.assay.standard import CLASS_EFFECT, GROUP_BY_TIME, GROUP_EFFECT, NO_EFFECT, REGION, SURVIVAL_ASSOCIATION
from lb_assets.cohort.outcomes.survival_rows import (
    BURDEN,
    CLEARANCE,
    Row,
    adjusted_p,
    fine_gray_ratio,
    hazard_ratio,
    horizon,
    is_proportional,
    label_rows,
    mean_difference,
    median_time,
    occasion,
    ratio_name,
    since,
    status_pairs,
    strongest_features,
)
from lb_assets.cohort.stats.effects import FEATURE_FDR, carriers
from lb_assets.stages.matrices import CohortIndex
from lb_assets.study.design import Design
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.wording import counted, in_sentence, interval, listing, p_value
from lb_assets.workspace.outputs import load_record, load_tables
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import stage_folder

Tables = Mapping[str, pl.DataFrame]
Infos = Mapping[str, MatrixInfo]


def _technical_subject(tables: Tables, info: MatrixInfo) -> str:
    """Empty if none of the assay's technical measures varies, so that there is nothing to ask."""
    spec = FEATURE_BOOK.get(info.assay)
    varies = spec and any(tables["samples"][name].drop_nulls().n_unique() > 1 for name in spec.technical_measures)
    return spec.technical_subject if spec and varies else ""


def effect_signals(tables: Tables, design: Design, infos: Mapping[str, MatrixInfo]) -> Iterator[ResultSignal]:
    if "matrix_effects" not in tables:
        return
    summary, groups = tables["matrix_effects"], f"{design.case_name} and {design.control_name}"
    found = summary.filter("finding").rows(named=True)
    for row in found:
        info, carrying = infos[row["matrix"]], carriers(tables["group_contrast"], row["matrix"])
        best = carrying.row(0, named=True)
        clearest = f"The clearest is {_describe(best, info, design)}."
        if row["differing"] > max(1000, row["tested"] / 3):
            clearest += " So wide a difference often comes from how the samples were collected or processed."
        extent = f"{row['differing']:,} of {row['tested']:,} {info.noun}"
        yield GROUP_EFFECT.signal(
            f"{info.title}: {groups} differ in {extent}. {clearest}",
            subject=info.name,
            source="tables/group_contrast.tsv",
            features=carrying["feature_id"].head(MAX_FEATURES_NAMED).to_list(),
            columns=[design.label or ""],
            matrix=info.name,
            strength=min(abs(best["effect_size"]) / 4, 1),
            details={
                "in_short": _describe(best, info, design, with_statistics=False),
                "extent": extent,
                "is_called": best["feature_id"] in info.feature_calls,
                "technical_subject": _technical_subject(tables, info),
            },
        )
        if info.regional:
            text = f"{best['feature_id']} is the region that differs most."
            yield ResultSignal(
                kind=REGION.kind,
                key=f"group_effect:{info.name}",
                text=text,
                source="tables/group_contrast.tsv",
                features=[best["feature_id"]],
            )
    if not found and (tested := int(summary["tested"].sum())):
        text = f"Of {counted(tested, 'feature')}, none differs clearly between {groups}."
        if weak := int(summary["differing"].sum()):
            text += f" A false discovery rate of {FEATURE_FDR:.0%} lets {weak:,} pass, which is weak evidence."
        details = {}
        if len(suggestive := summary.filter(pl.col("padj") < FEATURE_FDR).sort("padj")):
            name = suggestive["matrix"][0]
            details["nearest"] = _describe(
                carriers(tables["group_contrast"], name).row(0, named=True), infos[name], design
            )
        source = "tables/matrix_effects.tsv"
        yield NO_EFFECT.signal(text, source=source, details=details)


def _describe(row: dict, info: MatrixInfo, design: Design, *, with_statistics: bool = True) -> str:
    name, numbers = info.title_of(row["feature_id"]), []
    if info.of_measures:
        show = FEATURE_BOOK[info.assay].measure(row["feature_id"]).show
        name = f"the {in_sentence(name)}"
        if row["feature_id"] not in info.feature_calls:  # a mean of undetected estimates is no amount
            numbers.append(f"{show(row['mean_case'])} against {show(row['mean_control'])}")
    if row["beta_difference"] is not None:
        numbers.append(f"beta difference {row['beta_difference']:+.2g}")
    if with_statistics:
        bounds = f"95% CI {row['effect_ci_low']:.1f} to {row['effect_ci_high']:.1f}"
        numbers += [f"effect size {row['effect_size']:.1f} SD, {bounds}", f"adjusted p = {p_value(row['padj'])}"]
    text = f"{name}, {'higher' if row['difference'] > 0 else 'lower'} in {design.case_name}"
    return f"{text} ({'; '.join(numbers)})" if numbers else text


def outcome_signals(dataset: Dataset) -> list[ResultSignal]:
    index, signals = load_record(dataset, "matrices", CohortIndex), list[ResultSignal]()
    tables = load_tables(stage_folder(dataset, "outcomes"))
    # The comparison of cases with controls is the finding. But one class of several can differ while all do not.
    if "class_effects" in tables and len(index.design.case) != 1:
        compared = load_tables(stage_folder(dataset, "contrasts")).get("matrix_effects")
        found = [] if compared is None else compared.filter("finding")["matrix"].to_list()
        effects = tables["class_effects"].filter(~pl.col("matrix").is_in(found))
        signals += _class_effects(effects, tables["class_contrast"], index.design, index.infos)
    infos = index.infos | {BURDEN.name: BURDEN}
    if "time_changes" in tables:
        signals += _group_by_time(tables["time_changes"], index.design, infos)
    if "survival" in tables:
        signals += _label_survival(tables["survival"], index.design)
        signals += _status_survival(tables["survival"], index.design)
        signals += _feature_survival(tables["survival"], index.design, infos)
    return signals


def group_means(rows: list[Row]) -> str:
    """The differences in restricted mean survival of the groups in `rows`, of which the first is the reference."""
    reference, *others = rows
    differences = listing((f"{row['group']} {mean_difference(row)}" for row in others), len(others))
    return f"{_restricted_mean(reference)}, against {reference['group']} (95% CI): {differences}"


def slope(row: Row, name: str) -> str:
    """A column of the table of changes over time, with its interval."""
    if row[f"{name}_ci_low"] is None:
        return "not estimable"
    return interval(row[name], row[f"{name}_ci_low"], row[f"{name}_ci_high"], "+.3g")


def class_means(row: dict[str, Any]) -> dict[str, float]:
    means = {name: mean for name, mean in row.items() if name.startswith("mean_") and mean is not None}
    return {name.removeprefix("mean_"): mean for name, mean in means.items()}


def _class_effects(
    effects: pl.DataFrame, contrast: pl.DataFrame, design: Design, infos: Infos
) -> Iterator[ResultSignal]:
    for row in effects.filter("finding").rows(named=True):
        info, carrying = infos[row["matrix"]], carriers(contrast, row["matrix"])
        means = class_means(best := carrying.row(0, named=True))
        lowest, *_, highest = sorted(means, key=means.__getitem__)
        in_short = f"{info.title_of(best['feature_id'])}, highest in {highest} and lowest in {lowest}"
        extent = f"{row['differing']:,} of {row['tested']:,} {info.noun}"
        yield CLASS_EFFECT.signal(
            f"{info.title}: the classes of {design.label} differ in {extent}. "
            f"The clearest is {in_short} (adjusted p = {p_value(best['padj'])}).",
            subject=info.name,
            source="tables/class_contrast.tsv",
            features=carrying["feature_id"].head(MAX_FEATURES_NAMED).to_list(),
            columns=[design.label or ""],
            matrix=info.name,
            strength=best["variance_explained"],
            details={"in_short": in_short, "extent": extent},
        )


def _group_by_time(table: pl.DataFrame, design: Design, infos: Infos) -> Iterator[ResultSignal]:
    for found in table.filter("finding").sort("p_interaction", maintain_order=True).partition_by("matrix"):
        info = infos[(best := found.row(0, named=True))["matrix"]]
        name, *others = map(info.title_of, found["feature_id"])
        direction = "rises" if best["slope_difference"] > 0 else "falls"
        in_short = f"{name}, which {direction} in {best['group']} relative to {best['reference']}"
        yield GROUP_BY_TIME.signal(
            f"{info.title}: the course over time differs by {design.label} in {in_short}. The slopes differ by "
            f"{slope(best, 'slope_difference')} for each {best['per']} (95% CI); adjusted p = "
            f"{p_value(best['padj_interaction'])}." + (f" Also in: {listing(others)}." if others else ""),
            subject=info.name,
            source="tables/time_changes.tsv",
            features=found["feature_id"].head(MAX_FEATURES_NAMED).to_list(),
            columns=[design.label or "", design.time or ""],
            matrix=None if info is BURDEN else info.name,
            strength=min(-math.log10(max(best["padj_interaction"], 1e-300)) / 10, 1),
            details={"in_short": in_short},
        )


def _label_survival(table: pl.DataFrame, design: Design) -> Iterator[ResultSignal]:
    if rows := label_rows(table.filter("finding")):
        reference, *others = rows
        steepest = max(others, key=lambda row: abs(row["hazard_trend"] or 0))
        ratios = listing(f"{row['group']} {hazard_ratio(row)}" for row in others)
        effect = f"{ratio_name(reference)} (95% CI) against {reference['group']}: {ratios}"
        effect += f", from {_events(*others, reference)}"
        details = {"in_short": reference["variable"], "effect": effect} | _to_adjust(max(others, key=_clarity), design)
        if not is_proportional(reference):
            details["restricted_mean"] = effect = group_means(rows)
        yield SURVIVAL_ASSOCIATION.signal(
            f"{design.duration} differs by {design.label}{since(reference)}. {effect}"
            + _evidence(steepest, f"of {steepest['group']} against {reference['group']}")
            + _fine_gray(others),
            subject="label",
            source="tables/survival.tsv",
            columns=[design.duration or "", design.label or ""],
            strength=max(map(_strength, others)),
            details=details,
        )


def _status_survival(table: pl.DataFrame, design: Design) -> Iterator[ResultSignal]:
    """One finding for clearance, and one for the other comparisons by tumour DNA, led by the earliest."""
    found = defaultdict(list)
    for pair in status_pairs(table.filter("finding")):
        found["clearance" if pair[0]["analysis"] == CLEARANCE else "status"].append(pair)
    for subject, ((reference, row), *others) in found.items():
        name = f"{'clearance of ' if subject == 'clearance' else ''}{row['variable']} {occasion(row)}"
        groups, average = f"{row['group']} against {reference['group']}", "" if is_proportional(row) else "average "
        ratio = f"{average}{ratio_name(row).lower()} of {groups}"
        text = f"{design.duration} differs by {name}. The {ratio} (95% CI) is {hazard_ratio(row)}"
        text += f", from {_events(row, reference)}" + _evidence(row, f"of {groups}") + _fine_gray([row])
        if average and row["horizon"]:
            text += f" {group_means([reference, row])}."
        if row["p_any_order"] is not None:
            text += (
                " Those with several draws have no times, and leaving them out can bias the ratio. The difference "
                "holds with them, whichever of their draws came first."
            )
        if others:
            text += f" It also differs {listing(f'{occasion(own)}: {hazard_ratio(own)}' for _, own in others)}."
        yield SURVIVAL_ASSOCIATION.signal(
            text,
            subject=subject,
            source="tables/survival.tsv",
            columns=[design.duration or "", row["variable"]],
            strength=_strength(row),
            details={"in_short": name, "ratio": f"{average}{ratio_name(row).lower()} is {hazard_ratio(row)}"}
            | {"hazard_ratio": row["hazard_ratio"], "median": median_time(row)}
            | {"groups": [{key: own[key] for key in ("group", "events", "patients")} for own in (row, reference)]}
            | _to_adjust(row, design),
        )


def _events(*groups: Row) -> str:
    counts = listing(f"{row['events']:,} of {row['patients']:,}" for row in groups)
    return f"events in {counts} patients"


def _fine_gray(rows: list[Row]) -> str:
    if all(row["subdistribution_hazard_ratio"] is None for row in rows):
        return ""
    ratios = listing(f"{row['group'] or 'one SD'} {fine_gray_ratio(row)}" for row in rows)
    return f" Fine-Gray ratio, for the share who have the event: {ratios}."


def _feature_survival(table: pl.DataFrame, design: Design, infos: Infos) -> Iterator[ResultSignal]:
    found = defaultdict(list)
    for row in strongest_features(table.filter("finding")):
        found[row["matrix"], row["landmark"]].append(row)
    for rows in found.values():
        info = infos[(best := rows[0])["matrix"]]
        name, *others = (info.title_of(row["feature_id"]) for row in rows)
        details = {"in_short": name} | _to_adjust(best, design)
        if is_proportional(best):
            direction = f"higher {name} goes with {'shorter' if best['hazard_ratio'] > 1 else 'longer'}"
            effect = f"{ratio_name(best)} (95% CI) for one SD: {hazard_ratio(best)}, from {_events(best)}"
        else:
            direction = f"{name} is associated with"
            effect = f"{_restricted_mean(best)}, for one SD more of {name} (95% CI): {mean_difference(best)}"
            details["restricted_mean"] = effect
        details["effect"] = effect
        yield SURVIVAL_ASSOCIATION.signal(
            f"{info.title}: {direction} {design.duration}{since(best)}. {effect}"
            + _evidence(best, f"for higher {name}")
            + _fine_gray([best])
            + (f" Also associated: {listing(others)}." if others else ""),
            subject=f"{info.name}:{'landmark' if best['landmark'] else 'baseline'}",
            source="tables/survival.tsv",
            features=[row["feature_id"] for row in rows],
            columns=[design.duration or ""],
            matrix=None if info is BURDEN else info.name,
            strength=_strength(best),
            details=details,
        )


def _restricted_mean(row: Row) -> str:
    return f"Difference in restricted mean survival up to {horizon(row)}"


def _evidence(row: Row, whose: str) -> str:
    """The end of a sentence on an effect: its test, and how the hazard ratio changes if it does."""
    test = f"adjusted p = {p_value(adjusted_p(row) or 0)}"
    if is_proportional(row):
        return f"; {test}."
    return (
        f". Hazards differ at some time ({test}), and are not proportional (p = {p_value(row['p_proportional'])}): "
        f"the ratio {whose} {'rises' if row['hazard_trend'] > 0 else 'falls'} with time."
    )


def _to_adjust(row: Row, design: Design) -> dict[str, Any]:
    """What the follow-up needs: the cells that identify the row, and the traits that its model lacks."""
    known = {None, design.label, design.batch, *design.covariates}
    traits = dict.fromkeys([design.age, design.sex, design.site, *design.subgroups])
    return {
        "row": {name: row[name] for name in ("analysis", "landmark", "matrix", "feature_id", "group")},
        "traits": [column for column in traits if column not in known],
    }


def _clarity(row: Row) -> float:
    """The log hazard ratio, over the width of its interval."""
    return abs(math.log(row["hazard_ratio"]) / math.log(row["ci_high"] / row["ci_low"])) if row["hazard_ratio"] else 0


def _strength(row: Row) -> float:
    if not is_proportional(row) and row["rmst_difference"] is not None and row["horizon"]:
        return min(2 * abs(row["rmst_difference"]) / row["horizon"], 1)
    return min(abs(math.log(row["hazard_ratio"])) / 2, 1) if row["hazard_ratio"] else 1
