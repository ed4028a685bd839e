"""The report's section on a continuous or ordered outcome, and its part of the headline and the summary."""

from collections.abc import Iterator
from typing import Any

from lb_agent.autopilot.trend_signals import TIES_FILE, slope_interval, step_name
from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Bullets, Heading, Paragraph, Table
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.registry import column_title
from lb_assets.cohort.prediction.ensemble import ACROSS_ASSAYS
from lb_assets.cohort.stats.effects import FEATURE_FDR
from lb_assets.cohort.trends.prediction import SHEET_ALONE
from lb_assets.stages.trends import TRENDS, Trends
from lb_assets.study.outcome_scale import describe_scale
from lb_assets.wording import estimate, listing, p_value, three_digits
from lb_assets.workspace.outputs import load_record

_TOP_FEATURES = 8


def trends_section(results: Results) -> Iterator[Block]:
    design, trends = results.state.design, load_record(results.dataset, TRENDS.name, Trends)
    if not design.outcome:
        return
    yield Heading(f"Trends with {design.outcome}")
    if trends.not_assessed:
        yield Paragraph(f"Not assessed. {trends.not_assessed}")
        return
    table = results.tables_of(TRENDS.name)["outcome_association"].drop_nulls("padj")
    yield Paragraph(
        f"{trends.analysed}. {design.outcome} is {describe_scale(design.outcome_scale)}. "
        f"{(table['padj'] < FEATURE_FDR).sum():,} of {len(table):,} features follow it at a false discovery rate of "
        f"{FEATURE_FDR:.0%}; tables/outcome_association.tsv has all."
    )
    if trends.notes:
        yield Bullets(trends.notes)
    rows = [
        [
            (info := results.infos[row["matrix"]]).title,
            info.title_of(row["feature_id"]),
            slope_interval(row),
            _shown(row["correlation"], "+.2f"),
            *([_shown(row["slope_within"], "+.3g")] if trends.repeated else []),
            p_value(row["padj"]),
        ]
        for row in table.sort("p_cautious", maintain_order=True).head(_TOP_FEATURES).rows(named=True)
    ]
    columns = ["Matrix", "Feature", f"Slope for each {step_name(design)} (95% CI)", "Correlation"]
    columns += [*(["Slope within patients"] if trends.repeated else []), "Adjusted p"]
    if rows:
        yield Table(columns, rows, range(2, len(columns)))
    repeats = (
        " A person's draws were taken as correlated, with errors that are robust to it." if trends.repeated else ""
    )
    yield Paragraph(
        "A slope is the feature's change on its tested scale: log2 for counts and abundances. Each had the moderated "
        f"t-test of a linear model, and must pass the same test of ranks too.{repeats}",
        "small",
    )
    if trends.figure:
        yield results.picture(TRENDS.name, trends.figure)
    yield from _prediction(results, trends)


def trend_headline(results: Results) -> Iterator[Statement]:
    """The main trend with what weakens it, and the prediction."""
    if not (outcome := results.state.design.outcome):
        return
    trends, models = load_record(results.dataset, TRENDS.name, Trends), _performance(results)
    if not results.signals("outcome_association", "no_trend"):
        reason = trends.not_assessed or "No feature varies and has enough values."
        yield Doubt(f"Trends with {outcome} were not assessed. {reason}", Gravity.GRAVE)
        return
    if found := results.signals("outcome_association"):
        lead = max(found, key=lambda signal: signal.strength).details
        text = f"{lead['extent']} follow {outcome}, most clearly {lead['in_short']}."
    else:
        text = f"No single feature clearly follows {outcome}."
    yield Conclusion(f"{text} {trends.analysed}.", ("outcome_trends",))
    yield from _caveats(results, outcome)
    if models and (best := models[0])["spearman_low"] > 0:
        yield Conclusion(
            f"A model predicts it with a rank correlation of {estimate(best, 'spearman', 'z.2f')}, in the "
            f"{best['evaluation']} of {best['people']:,} people."
        )
        if best["gain_low"] is not None and best["gain_low"] <= 0 and _sheet_predicts(models):
            yield Doubt(f"The model is not clearly better than {listing(trends.traits)} alone.")
    elif models:
        yield Conclusion("A model does not clearly predict it better than chance.")
    if found:
        yield Doubt("The strongest trends were picked from many, so new samples will show less.", Gravity.USUAL)


def outcome_summary(results: Results) -> dict[str, Any] | None:
    """`outcome` of `summary.json`."""
    design = results.state.design
    if not design.outcome:
        return None
    effects, scale = results.tables_of(TRENDS.name).get("outcome_effects"), design.outcome_scale
    return {
        "column": design.outcome,
        "levels": list(scale.levels.values()) if scale.is_ordered else None,
        "features": None if effects is None else int(effects["differing"].sum()),
        "models": _performance(results),
    }


def _performance(results: Results) -> list[dict[str, Any]]:
    table = results.tables_of(TRENDS.name).get("outcome_performance")
    return [] if table is None else table.rows(named=True)


def _sheet_predicts(models: list[dict[str, Any]]) -> bool:
    return any(row["matrix"] == SHEET_ALONE and row["spearman_low"] > 0 for row in models)


def _caveats(results: Results, outcome: str) -> Iterator[Doubt]:
    verdicts = {
        concept.parameters["column"]: concept.result.verdict
        for concept in results.concepts("stratified_trend", "holds", "does_not_hold", "inseparable")
        if concept.result
    }
    tied = [signal.columns[0] for signal in results.signals("confounder") if signal.source == TIES_FILE]
    for verdict, gravity, sentence in (
        ("inseparable", Gravity.FATAL, "{0} cannot be told apart from {1}, so a trend cannot be credited to it."),
        ("does_not_hold", Gravity.FATAL, "Much of the trend is explained by {1}."),
        ("holds", Gravity.NOTABLE, "{0} is tied to {1}, but the trend remains with that held fixed."),
        (None, Gravity.GRAVE, "{0} is tied to {1}."),
    ):
        if columns := [column_title(column) for column in tied if verdicts.get(column) == verdict]:
            yield Doubt(sentence.format(outcome, listing(columns, 4)), gravity)
    if fragile := results.concepts("trend_robustness", "does_not_hold", "inseparable"):
        titles = listing(results.infos[concept.parameters["matrix"]].title for concept in fragile)
        yield Doubt(f"The trend in {titles} did not pass every robustness test.", Gravity.GRAVE)


def _prediction(results: Results, trends: Trends) -> Iterator[Block]:
    yield Heading(f"Prediction of {results.state.design.outcome}", 3)
    if trends.not_predicted:
        yield Paragraph(f"Not assessed. {trends.not_predicted}")
        return
    titles = {name: info.title for name, info in results.infos.items()}
    titles |= {ACROSS_ASSAYS: "All assays together", SHEET_ALONE: f"{listing(trends.traits)} alone"}
    models = _performance(results)
    rows = [
        [
            titles[row["matrix"]],
            row["evaluation"],
            f"{row['people']:,}",
            estimate(row, "spearman", "z.2f"),
            estimate(row, "mean_error", three_digits),
            three_digits(row["mean_error_of_median"]),
            _shown(row["r_squared"], "z.2f"),
        ]
        for row in models
    ]
    columns = ["Rank correlation (95% CI)", "Mean error (95% CI)", "Error of the median", "R²"]
    yield Table(["Model", "Evaluation", "People", *columns], rows, range(2, 7))
    gains = [
        f"In {row['evaluation']}, the features' rank correlation less that of {listing(trends.traits)} alone is "
        f"{estimate(row, 'gain', 'z.2f')}."
        for row in models
        if row["gain"] is not None
    ]
    if lines := [*gains, *trends.prediction_notes]:
        yield Bullets(lines)
    yield Paragraph(
        f"A blend of ridge regressions and trees, in {trends.folds} folds that keep each person whole. Features were "
        f"chosen, scaled and blended inside each fold. Errors are in {step_name(results.state.design)}s of the "
        "outcome. The error of the median is that of always guessing the training set's.",
        "small",
    )
    if trends.prediction_figure:
        yield results.picture(TRENDS.name, trends.prediction_figure)


def _shown(number: float | None, style: str) -> str:
    return "not assessed" if number is None else format(number, style)
