"""The report's sections on several classes, change over time, and survival."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from lb_agent.autopilot.effect_signals import class_means, group_means, slope
from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Bullets, Heading, Paragraph, Table
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.cohort.outcomes.survival_rows import (
    BURDEN,
    CLEARANCE,
    LABEL,
    Row,
    adjusted_p,
    fine_gray_ratio,
    hazard_ratio,
    horizon,
    is_proportional,
    label_rows,
    mean_difference,
    occasion,
    ratio_name,
    status_pairs,
    strongest_features,
)
from lb_assets.cohort.outcomes.times import OUTCOME_ALPHA
from lb_assets.cohort.stats.effects import FEATURE_FDR
from lb_assets.stages.outcomes import Outcomes
from lb_assets.wording import counted, listing, p_value
from lb_assets.workspace.outputs import load_record

_TOP_FEATURES = 5
_MAX_ASSOCIATIONS = 3
_LONGEST_REASON = 250  # characters, on the first screen
_SUGGESTIVE = 0.01


def outcomes_section(results: Results) -> Iterator[Block]:
    outcomes = load_record(results.dataset, "outcomes", Outcomes)
    tables = results.tables_of("outcomes")
    for title, analysis, table, body in (
        ("Comparison of all classes", outcomes.classes, "class_contrast", _classes),
        ("Change over time", outcomes.trajectories, "time_changes", _changes),
        ("Survival", outcomes.survival, "survival", _survival),
        ("Survival by tumour DNA", outcomes.status, "survival", _statuses),
    ):
        if analysis is None:
            continue
        yield Heading(title)
        if analysis.not_assessed:
            yield Paragraph(f"Not assessed. {analysis.not_assessed}")
            continue
        yield Paragraph(analysis.description)
        if analysis.notes:
            yield Bullets(analysis.notes)
        yield from body(results, tables[table])
        if analysis.figure:
            yield results.picture("outcomes", analysis.figure)


def outcome_headline(results: Results) -> Iterator[Statement]:
    design = results.state.design
    yield from _survival_headline(results)
    if effects := results.signals("class_effect"):
        lead = max(effects, key=lambda signal: signal.strength).details
        text = f"The classes of {design.label} differ in {lead['extent']}, most clearly in {lead['in_short']}."
        yield Conclusion(text, ("class_features",))
    if courses := results.signals("group_by_time"):
        lead = max(courses, key=lambda signal: signal.strength).details
        text = f"Courses over time differ by {design.label}, for example in {lead['in_short']}."
        yield Conclusion(text, ("trajectories",))
    if results.concepts("course_check", "does_not_hold"):
        yield Doubt("A difference in course rests on one patient, or on unequal follow-up.", Gravity.GRAVE)
    outcomes = load_record(results.dataset, "outcomes", Outcomes)
    if outcomes.survival and outcomes.survival.not_assessed:
        yield Doubt(_not_assessed("Survival", outcomes.survival.not_assessed))
    if outcomes.status and outcomes.status.not_assessed and not results.infos:  # it is all that the study has
        yield Doubt(_not_assessed("Survival by tumour DNA", outcomes.status.not_assessed), Gravity.GRAVE)


def _not_assessed(subject: str, reason: str) -> str:
    return f"{subject} was not assessed. {reason if len(reason) <= _LONGEST_REASON else 'Its section says why.'}"


def _survival_headline(results: Results) -> Iterator[Statement]:
    design, curves = results.state.design, ("survival_curves",)
    survival = f"Survival ({design.duration})"
    associations = [signal.details for signal in results.signals("survival_association")]
    if by_status := next((details for details in associations if "ratio" in details), None):
        yield from _by_status(results, by_status)
    others = {details["in_short"]: details for details in reversed(associations) if "effect" in details}
    for name, details in list(reversed(others.items()))[:_MAX_ASSOCIATIONS]:
        shape = ", and hazards are not proportional" if "restricted_mean" in details else ""
        effect = details.get("restricted_mean", details["effect"])
        yield Conclusion(f"{survival} is associated with {name}{shape}. {effect}.", curves)
    if (groups := differing_groups(results)) and not groups[0]["finding"]:
        yield Conclusion(
            f"Survival by {design.label} is unsettled: hazards do not seem proportional, and the curves may cross. "
            f"{group_means(groups)}.",
            curves,
        )
    for concept in results.concepts("adjusted_survival", "does_not_hold", "inseparable")[:1]:
        answer = concept.result.answer if concept.result else ""
        yield Doubt(f"An association with survival may be due to the patients' other traits. {answer}", Gravity.GRAVE)
    if associations:
        text = "The association with survival is from one cohort, and was not tested in new patients."
        yield Doubt(text, Gravity.USUAL)


def _by_status(results: Results, details: Row) -> Iterator[Statement]:
    """The patients with tumour DNA against those without."""
    (found, free), ratio, design = details["groups"], details["hazard_ratio"], results.state.design
    course = "differs" if ratio is None else "is shorter" if ratio > 1 else "is longer"
    terms = listing([*design.covariates, *filter(None, [design.batch])])
    adjusted = f"adjusted for {terms}" if terms else "unadjusted"
    yield Conclusion(
        f"By {details['in_short']}, survival ({design.duration}) {course} if {found['group']}: {_events(found)} "
        f"patients had the event, against {_events(free)} if {free['group']}. The {details['ratio']}, "
        f"{adjusted}.{_left_out(results, details['row'])}",
        ("status_curves", "survival_curves"),
    )
    if free["events"] and ratio and ratio > 1:
        text = (
            f"The call does not settle an individual's outcome. Of the {found['events'] + free['events']:,} who had "
            f"the event, {free['events']:,} were “{free['group']}”."
        )
        if details["median"]:
            text += (
                f" Of all {found['patients']:,} who were “{found['group']}”, half stayed free of it for "
                f"{details['median']}, by Kaplan-Meier."
            )
        yield Doubt(text)


def _left_out(results: Results, row: Row) -> str:
    """A sentence on the patients who are in neither group of a comparison by tumour DNA."""
    table = results.tables_of("outcomes")["survival_groups"]
    reasons = table.filter(analysis=row["analysis"], landmark=row["landmark"] or 0)["left_out"].drop_nulls()
    if reasons.is_empty():
        return ""
    why = f", as {reasons[0]}" if reasons.n_unique() == 1 else " (tables/survival_groups.tsv says why)"
    return f" This leaves out {counted(len(reasons), 'patient')}{why}."


def differing_groups(results: Results) -> list[Row]:
    """The label's rows of the survival table, if the groups' survival differs, or seems to at some times."""
    table = results.tables_of("outcomes").get("survival")
    if table is None or not (groups := label_rows(table)):
        return []
    may_cross = not is_proportional(groups[0]) and (p := groups[0]["p_varying"]) is not None and p < _SUGGESTIVE
    return groups if groups[0]["finding"] or may_cross else []


def _classes(results: Results, table: pl.DataFrame) -> Iterator[Block]:
    yield Paragraph(_discoveries(table, "class_contrast"))
    rows = []
    for row in _strongest(table):
        means = class_means(row)
        lowest, *_, highest = sorted(means, key=means.__getitem__)
        tests = [f"{row['variance_explained']:.0%}", _p(row["padj"]), _p(row["padj_kruskal"])]
        rows.append([_feature(results, row), highest, lowest, *tests])
    if rows:
        columns = ["Feature", "Highest in", "Lowest in", "Variance explained", "Adjusted p", "Kruskal-Wallis, adjusted"]
        yield Table(columns, rows, range(3, 6))


def _changes(results: Results, table: pl.DataFrame) -> Iterator[Block]:
    yield Paragraph(_discoveries(table, "time_changes"))
    if rows := _strongest(table):
        cells = [[_feature(results, row), str(row["patients"]), slope(row, "slope"), _p(row["padj"])] for row in rows]
        yield Table(
            ["Feature", "Patients", f"Change for each {rows[0]['per']} (95% CI)", "Adjusted p"], cells, range(1, 4)
        )
    if rows := _strongest(by_group := table.with_columns(p="p_interaction", padj="padj_interaction")):
        yield Paragraph(
            f"Whether the slope differs by {results.state.design.label}. {_discoveries(by_group, 'time_changes')}"
        )
        cells = [
            [
                _feature(results, row),
                f"{row['group']} against {row['reference']}",
                slope(row, "slope_difference"),
                _p(row["padj"]),
            ]
            for row in rows
        ]
        yield Table(["Feature", "Groups", "Difference in slope (95% CI)", "Adjusted p"], cells, range(2, 4))


def _survival(results: Results, table: pl.DataFrame) -> Iterator[Block]:
    if groups := label_rows(table):
        yield from _survival_of_groups(groups)
    features = strongest_features(table)[:_TOP_FEATURES]
    for proportional in dict.fromkeys(map(is_proportional, features)):
        rows = [
            [
                _feature(results, row),
                "landmark" if row["landmark"] else "baseline",
                _events(row),
                hazard_ratio(row) if proportional else f"{mean_difference(row)}, up to {horizon(row)}",
                _p(row["p_proportional"]),
                _p(adjusted_p(row)),
            ]
            for row in features
            if is_proportional(row) == proportional
        ]
        effect = ratio_name(features[0]) if proportional else "Difference in restricted mean survival"
        effect += " for one SD (95% CI)"
        yield Table(["Feature", "From", "Events", effect, "Proportional hazards, p", "Adjusted p"], rows, range(2, 6))
    if groups or features:
        yield Paragraph(
            f"A finding needs an adjusted p under {OUTCOME_ALPHA}; the tables have every test and every ratio. Where "
            "hazards are not proportional, the restricted mean is shown: the mean time without the event, up to a "
            "horizon.",
            "small",
        )


def _survival_of_groups(groups: list[Row]) -> Iterator[Block]:
    reference = groups[0]
    tests = {"Log-rank": "p_log_rank", "Cox": "p_cox", "the larger, adjusted": "padj"}
    show: Callable[[Row], str]
    if is_proportional(reference):
        title = "Median after the landmark" if reference["landmark"] else "Median"
        sizes = ["not reached" if row["median_survival"] is None else f"{row['median_survival']:.4g}" for row in groups]
        effect, show = f"{ratio_name(reference)} (95% CI)", hazard_ratio
        tests["proportional hazards"] = "p_proportional"
    else:
        yield Paragraph(
            f"{group_means(groups)}. Hazards are not proportional "
            f"(p = {_p(reference['p_proportional'])}), so no one ratio describes these groups, and the log-rank and "
            "Cox tests can miss a difference between them."
        )
        title = f"Restricted mean, up to {horizon(reference)}"
        sizes = ["follow-up too short" if row["rmst"] is None else f"{row['rmst']:.4g}" for row in groups]
        effect, show = "Difference (95% CI)", mean_difference
        tests = {"For an effect that varies with time, adjusted": "padj_varying"} | tests
    rows = [
        [row["group"], _events(row), size, "reference" if row is reference else show(row)]
        for row, size in zip(groups, sizes, strict=True)
    ]
    yield Table(["Group", "Events", title, effect], rows, range(1, 4))
    yield Paragraph(f"P-values across the groups. {'; '.join(f'{n}: {_p(reference[c])}' for n, c in tests.items())}.")
    if reference["competing_events"] is not None:
        yield from _competing([groups])


def _statuses(results: Results, table: pl.DataFrame) -> Iterator[Block]:
    pairs, rows = status_pairs(table), []
    for reference, row in pairs:
        events = [_events(row), _events(reference)]
        rows.append([_comparison(row), *events, hazard_ratio(row), _p(row["p_proportional"]), _p(adjusted_p(row))])
    groups = ["Events with tumour DNA", "Events without", f"{ratio_name(pairs[0][0])} (95% CI)"]
    yield Table(["Comparison", *groups, "Proportional hazards, p", "Adjusted p"], rows, range(1, 6))
    if varying := [
        f"{_comparison(row)}: hazards are not proportional, so the ratio is an average of one that "
        f"{'rises' if row['hazard_trend'] > 0 else 'falls'} with time."
        + (f" {group_means([reference, row])}." if row["horizon"] else "")
        for reference, row in pairs
        if not is_proportional(row)
    ]:
        yield Bullets(varying)
    if pairs[0][0]["competing_events"] is not None:
        yield from _competing([pair for pair in pairs if pair[0]["horizon"]])


def _competing(comparisons: Sequence[Sequence[Row]]) -> Iterator[Block]:
    rows = [
        [
            row["group"] if row["analysis"] == LABEL else f"{_comparison(row)}: {row['group']}",
            str(row["competing_events"]),
            "follow-up too short"
            if (share := row["cumulative_incidence"]) is None
            else f"{share:.0%} at {horizon(row)}",
            "reference" if row is groups[0] else fine_gray_ratio(row),
        ]
        for groups in comparisons
        for row in groups
    ]
    yield Table(["Group", "Competing events", "Cumulative incidence", "Fine-Gray ratio (95% CI)"], rows, range(1, 4))
    yield Paragraph(
        "A cause-specific ratio compares the rates of the event among those still free of any. A Fine-Gray ratio "
        "compares how many come to have it, which competing events lower too. Findings rest on the first.",
        "small",
    )


def _comparison(row: Row) -> str:
    return f"{'Clearance' if row['analysis'] == CLEARANCE else 'Status'} {occasion(row)}"


def _events(row: Row) -> str:
    return f"{row['events']} of {row['patients']}"


def _discoveries(table: pl.DataFrame, name: str) -> str:
    if not (tested := table["padj"].count()):
        return "No feature could be tested."
    passing = int((table["padj"] < FEATURE_FDR).sum())
    return (
        f"Significant at a false discovery rate of {FEATURE_FDR:.0%}: {passing:,} of {counted(tested, 'feature')} "
        f"(tables/{name}.tsv)."
    )


def _strongest(table: pl.DataFrame) -> list[dict]:
    return table.drop_nulls("padj").sort("padj", "p", maintain_order=True).head(_TOP_FEATURES).rows(named=True)


def _feature(results: Results, row: dict) -> str:
    info = results.infos.get(row["matrix"], BURDEN)
    name = info.title_of(row["feature_id"])
    return name if info.of_measures or len(results.infos) <= 1 else f"{name} ({info.title})"


def _p(p: float | None) -> str:
    return "not assessed" if p is None else p_value(p)
