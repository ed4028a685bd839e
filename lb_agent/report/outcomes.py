"""The report's sections on several classes, change over time, and survival."""

from collections.abc import Iterator

import polars as pl

from lb_agent.autopilot.outcome_signals import class_means, hazard_ratio
from lb_agent.report.blocks import Block, Bullets, Heading, Paragraph, Table
from lb_agent.report.results import Results
from lb_assets.cohort.effects import FEATURE_FDR
from lb_assets.cohort.outcomes.people import OUTCOME_ALPHA
from lb_assets.wording import counted, listing, p_value
from lb_assets.workspace.outputs import load_record
from lb_assets.workspace.stages.outcomes import Outcomes

_TOP_FEATURES = 5


def outcomes_section(results: Results) -> Iterator[Block]:
    outcomes = load_record(results.dataset, "outcomes", Outcomes)
    tables = results.tables_of("outcomes")
    for title, analysis, table, body in (
        ("Comparison of all classes", outcomes.classes, "class_contrast", _classes),
        ("Change over time", outcomes.trajectories, "time_changes", _changes),
        ("Survival", outcomes.survival, "survival", _survival),
        ("Clearance and survival", outcomes.clearance, "clearance_survival", _survival),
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


def outcome_headline(results: Results) -> list[str]:
    design, sentences = results.state.design, []
    if effects := results.signals("class_effect"):
        lead = max(effects, key=lambda signal: signal.strength)
        sentences.append(f"The classes of {design.label} differ, for example in {lead.details['in_short']}.")
    if associations := results.signals("survival_association"):
        subjects = dict.fromkeys(signal.details["in_short"] for signal in associations)
        sentences.append(f"Survival ({design.duration}) is associated with {listing(subjects)}.")
    survival = load_record(results.dataset, "outcomes", Outcomes).survival
    if survival and survival.not_assessed:
        sentences.append(f"Survival was not assessed. {survival.not_assessed}")
    return sentences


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


def _survival(results: Results, table: pl.DataFrame) -> Iterator[Block]:
    if groups := table.drop_nulls("group").rows(named=True):
        rows = [
            [
                row["group"],
                f"{row['events']} of {row['patients']}",
                "not reached" if row["median_survival"] is None else f"{row['median_survival']:.4g}",
                hazard_ratio(row) if index else "reference",
            ]
            for index, row in enumerate(groups)
        ]
        median = "Median after the landmark" if groups[0]["landmark"] else "Median"
        yield Table(["Group", "Events", median, "Hazard ratio (95% CI)"], rows, range(1, 4))
        tests = {"Log-rank": "p_log_rank", "Cox": "p_cox", "the larger, adjusted": "padj"}
        yield Paragraph(
            "P-values across the groups. " + "; ".join(f"{n}: {_p(groups[0][c])}" for n, c in tests.items()) + "."
        )
    rows = [
        [
            _feature(results, row),
            "landmark" if row["landmark"] else "baseline",
            f"{row['events']} of {row['patients']}",
            hazard_ratio(row),
            _p(row["padj"]),
        ]
        for row in _strongest(table.drop_nulls("feature_id"))
    ]
    if rows:
        yield Table(["Feature", "From", "Events", "Hazard ratio for one SD (95% CI)", "Adjusted p"], rows, range(2, 5))
    if table["p"].count():
        yield Paragraph(
            f"A finding needs an adjusted p under {OUTCOME_ALPHA}; the tables have every test. A hazard "
            "ratio is an average over follow-up, and misleads where curves cross.",
            "small",
        )


def _discoveries(table: pl.DataFrame, name: str) -> str:
    if not (tested := table["padj"].count()):
        return "No feature had enough values for a test."
    passing = int((table["padj"] < FEATURE_FDR).sum())
    return (
        f"Significant at a false discovery rate of {FEATURE_FDR:.0%}: {passing:,} of {counted(tested, 'feature')} "
        f"(tables/{name}.tsv)."
    )


def _strongest(table: pl.DataFrame) -> list[dict]:
    return table.drop_nulls("padj").sort("padj", "p", maintain_order=True).head(_TOP_FEATURES).rows(named=True)


def _feature(results: Results, row: dict) -> str:
    info = results.infos[row["matrix"]]
    name = info.title_of(row["feature_id"])
    return name if info.of_measures or len(results.infos) == 1 else f"{name} ({info.title})"


def _p(p: float | None) -> str:
    return "not assessed" if p is None else p_value(p)
