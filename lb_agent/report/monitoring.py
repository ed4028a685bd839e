"""The report's section on tumour burden over time."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from lb_agent.report.models import FEW_PEOPLE
from lb_agent.report.results import Results
from lb_assets.assay.blocks import MAX_ROWS, Block, Bullets, Heading, Paragraph, Table, long_table
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.cohort.burden_series import leading
from lb_assets.cohort.monitoring.relapse import AT_LANDMARK, SURVEILLANCE
from lb_assets.cohort.monitoring.table import by_draw
from lb_assets.cohort.monitoring.wording import MAX_PANELS, STATE_RULES, STATE_TITLES, describe_change, describe_level
from lb_assets.stages.monitoring import Monitoring
from lb_assets.study.burdens import DETECTED
from lb_assets.wording import counted, in_sentence, listing, share_of, three_digits
from lb_assets.workspace.outputs import load_record

Row = dict[str, Any]
_KEY = ["patient", "measure"]


def monitoring_section(results: Results) -> Iterator[Block]:
    record, tables = load_record(results.dataset, "monitoring", Monitoring), results.tables_of("monitoring")
    if not (record.title or record.not_assessed):
        return
    yield Heading("Monitoring")
    if record.not_assessed:
        yield Paragraph(f"Not assessed. {record.not_assessed} tables/monitoring.tsv has each sample's results.")
        return
    draws = leading(by_draw(results.tables["monitoring"]))
    draws = draws.join(tables["monitoring_patients"], on=_KEY, how="semi", maintain_order="left")
    others = results.tables["monitoring"]["measure"].n_unique() - draws["measure"].n_unique()
    also = f" The tables also have {counted(others, 'other measure')}." if others else ""
    followed = f"{counted(len(draws), 'draw')} of {counted(draws['patient'].n_unique(), 'patient')}"
    yield Paragraph(
        f"{followed}, by {in_sentence(record.title)} (tables/monitoring.tsv).{also} {_states(record, tables, draws)}"
    )
    if record.notes:
        yield Bullets(record.notes)
    yield from (results.picture("monitoring", figure) for figure in record.figures)
    yield from _changes(record, tables["monitoring_changes"], draws)
    yield from _relapse(record, tables, results.state.design.duration or "")


def follows_most_patients(results: Results) -> bool:
    """Whether the study is one of monitoring: most of its people, apart from the controls, have a course."""
    if (table := results.tables_of("monitoring").get("monitoring_patients")) is None:
        return False
    design, samples = results.state.design, results.samples("ok")
    patients = samples.filter(~pl.col("label").is_in(design.control).fill_null(False))["sample_id"].to_list()
    return 2 * table.filter(pl.col("draws") > 1)["patient"].n_unique() > len(set(results.cohort.patients(patients)))


def monitoring_headline(results: Results, course: str) -> Iterator[Statement]:
    """`course` is that of a study's only patient."""
    record, tables = load_record(results.dataset, "monitoring", Monitoring), results.tables_of("monitoring")
    if course:
        yield Conclusion(course, ("burden_courses",))
    if not record.title:
        return
    draws = leading(by_draw(results.tables["monitoring"]))
    patients = _followed(tables, draws)
    if course:
        yield from _latest_state(tables["monitoring_changes"].join(patients[_KEY], on=_KEY, how="semi"))
    elif len(patients):
        figures = ("burden_courses", "swimmer") if len(patients) <= MAX_PANELS else ("spider", "swimmer")
        own = draws.join(patients, on=_KEY, how="semi")
        found = f"Tumour DNA is detected in {(own['call'] == DETECTED).sum():,} of {len(own):,} serial draws. "
        yield Conclusion((found if own["call"].count() else "") + _states(record, tables, draws), figures)
    if "lead_times" in tables and (leads := tables["lead_times"]["lead_time"].drop_nulls()).len():
        row = tables["relapse_accuracy"].filter(window=SURVEILLANCE).row(0, named=True)
        without = row["false_positive"] + row["true_negative"]
        others = f", and in {row['false_positive']:,} of {without:,} without" if without else ""
        followed = counted(row["true_positive"] + row["false_negative"], "patient")
        yield Conclusion(
            f"A draw after the start was positive in {len(leads):,} of {followed} with an event of "
            f"{results.state.design.duration}, a median of {_amount(record, leads.median())} before it{others}."
        )
    yield from _doubts(results, patients)


def restated_assays(results: Results) -> list[str]:
    """The assays whose calls the course of a study's only person has told already."""
    if len(set(results.cohort.patients(results.cohort.sample_ids))) > 1:
        return []
    followed = leading(by_draw(results.tables["monitoring"]))["measure"]
    return [spec.name for spec in results.specs if any(own.call and own.name in followed for own in spec.measures)]


def _latest_state(changes: pl.DataFrame) -> Iterator[Conclusion]:
    """The rule behind one patient's latest state, and the ratio to their baseline at its last draw."""
    for row in changes.filter(pl.col("state").is_in(list(STATE_TITLES))).tail(1).rows(named=True):
        text = f"{STATE_TITLES[row['state']].capitalize()} means {STATE_RULES[row['state']]}, and beyond noise."
        if all(bounds := [row[f"baseline_ratio{end}"] for end in ("", "_low", "_high")]):
            ratio, low, high = (three_digits(float(f"{own:.2g}")) for own in bounds)
            text += f" {row['sample_id']} has {ratio} times the baseline (95% interval {low} to {high}, with "
            text += "day-to-day variation)."
        yield Conclusion(text)


def _doubts(results: Results, patients: pl.DataFrame) -> Iterator[Doubt]:
    for concept in results.concepts("next_draw", "does_not_hold"):
        answer = concept.result.answer if concept.result else ""
        yield Doubt(f"Some changes may be noise. {answer}", Gravity.GRAVE)
    for signal in results.signals("assay_disagreement"):
        yield Doubt(signal.text, Gravity.GRAVE)
    is_new = pl.any_horizontal(pl.col(f"{state}_time") == pl.col("last_time") for state in STATE_TITLES)
    if unconfirmed := len(patients.filter(is_new)):
        whose = "" if len(patients) == 1 else f" in {unconfirmed:,} of {len(patients):,} patients"
        yield Doubt(f"The latest change{whose} rests on one draw, and no later draw confirms it.")
    if 1 < len(patients) < FEW_PEOPLE:
        yield Doubt(f"Only {len(patients)} patients were followed, too few to say what a course means.")


def _followed(tables: dict[str, pl.DataFrame], draws: pl.DataFrame) -> pl.DataFrame:
    """The rows of `monitoring_patients` that have several of these draws."""
    return tables["monitoring_patients"].join(draws, on=_KEY, how="semi").filter(pl.col("draws") > 1)


def _states(record: Monitoring, tables: dict[str, pl.DataFrame], draws: pl.DataFrame) -> str:
    if (patients := _followed(tables, draws)).is_empty():
        return ""
    reached = {name: patients[f"{state}_time"].count() for state, name in STATE_TITLES.items()}
    if len(patients) == 1:
        times = {name: patients[f"{state}_time"][0] for state, name in STATE_TITLES.items()}
        reached = dict(sorted(reached.items(), key=lambda item: times[item[0]] or 0))
    else:
        reached = dict(sorted(reached.items(), key=lambda item: -item[1]))
    subject = patients["patient"][0] if len(patients) == 1 else f"{len(patients):,} patients followed over time"
    parts = [name if len(patients) == 1 else f"{name} in {count:,}" for name, count in reached.items() if count]
    text = f"In {subject}, {in_sentence(record.title)} shows {listing(parts) or 'no change beyond noise'}"
    if len(patients) == 1 or not parts:
        return f"{text}."
    changed = len(patients.filter(pl.any_horizontal(pl.col(f"{state}_time").is_not_null() for state in STATE_TITLES)))
    text += f" ({counted(changed, 'patient')} in all)." if changed < sum(reached.values()) else "."
    return text + (f" The other {rest:,} had no change beyond noise." if (rest := len(patients) - changed) else "")


def _changes(record: Monitoring, changes: pl.DataFrame, draws: pl.DataFrame) -> Iterator[Block]:
    table = draws.join(changes, on=[*_KEY, "time"], maintain_order="left").filter(pl.len().over("patient") > 1)
    title = "Each draw and its change"
    if len(table) > MAX_ROWS:
        table = table.filter((pl.col("state") != pl.col("state").shift()).over("patient").fill_null(True))
        table, title = table.filter(pl.col("state").is_in(list(STATE_TITLES))), "The draws at which a state began"
    has_state = pl.col("state").is_in(list(STATE_TITLES)).any().over("patient")
    rows = [
        [
            row["patient"],
            row["visit"],
            _words(row["call"]),
            STATE_TITLES.get(row["state"], ""),
            describe_level(row),
            describe_change(row),
        ]
        for row in table.sort(~has_state, maintain_order=True).rows(named=True)
    ]
    if not rows:
        return
    columns = ["Patient", "Time", "Call", "State", "Level (95% interval)", "Times the draw before (95% interval)"]
    yield from long_table(columns, rows, 4, title, "tables/monitoring_changes.tsv")
    fold = record.least_shown_fold
    bare = f" Levels without intervals must change {fold:.1f}-fold, as judged by their scatter." if fold else ""
    rules = " ".join(f"{STATE_TITLES[state].capitalize()}: {rule}." for state, rule in STATE_RULES.items())
    yield Paragraph(
        f"A change counts if its interval excludes 1. {rules} Without levels or limits, a change of call is "
        f"enough.{bare}",
        "small",
    )


def _relapse(record: Monitoring, tables: dict[str, pl.DataFrame], duration: str) -> Iterator[Block]:
    if not (record.relapse_not_assessed or {"lead_times", "relapse_accuracy"} & tables.keys()):
        return
    yield Heading(f"Before the event of {duration}", 3)
    if record.relapse_not_assessed:
        yield Paragraph(f"Not assessed. {record.relapse_not_assessed}")
        return
    if "lead_times" in tables:
        yield Paragraph(_lead_times(record, tables["lead_times"]))
        reasons = tables["lead_times"].drop_nulls("reason").group_by("reason", maintain_order=True).agg("patient")
        if len(reasons):
            yield Bullets([f"No lead time, as {reason}: {listing(names)}." for reason, names in reasons.rows()])
    if "relapse_accuracy" in tables:
        rows = [
            [
                _window(record, row),
                _share(row, "sensitivity", "true_positive", "false_negative"),
                _share(row, "specificity", "true_negative", "false_positive"),
                _share(row, "positive_predictive_value", "true_positive", "false_positive"),
                _share(row, "negative_predictive_value", "true_negative", "false_negative"),
            ]
            for row in tables["relapse_accuracy"].rows(named=True)
        ]
        columns = ["Call", "Sensitivity", "Specificity", "Positive predictive value", "Negative predictive value"]
        yield Table(columns, rows, range(1, 5))
        yield Paragraph(
            "Each patient counts once, with exact 95% intervals. Whoever was censored counts as free of the event, so "
            "short follow-up lowers the specificity. Lead times also depend on the intervals between draws and scans.",
            "small",
        )


def _lead_times(record: Monitoring, table: pl.DataFrame) -> str:
    leads, sustained = table["lead_time"].drop_nulls(), table["sustained_lead_time"].drop_nulls()
    text = f"Of {counted(len(table), 'patient')} with the event, {len(leads):,} had a positive draw after the start"
    text += " and by its time"
    if leads.is_empty():
        return f"{text}."
    spread = f" (range {leads.min():.4g} to {leads.max():.4g})" if len(leads) > 1 else ""  # type: ignore[str-bytes-safe]
    text += f". The median lead time from the first is {_amount(record, leads.median())}{spread}"
    if len(sustained) and not sustained.equals(leads):
        text += f"; from the first that stayed positive, {_amount(record, sustained.median())}, in {len(sustained):,}"
    return f"{text} (tables/lead_times.tsv)."


def _window(record: Monitoring, row: Row) -> str:
    if row["window"] == AT_LANDMARK:
        return f"Last draw up to the landmark at {_amount(record, row['landmark'])}"
    return "Any draw after the start" if row["window"] == SURVEILLANCE else "Baseline"


def _share(row: Row, name: str, right: str, wrong: str) -> str:
    if row[name] is None:
        return "not assessed"
    return share_of(row, name, row[right] + row[wrong], 0)


def _amount(record: Monitoring, time: Any) -> str:
    return f"{round(time, 1):g} {record.time_unit}".strip()


def _words(name: str | None) -> str:
    return (name or "").replace("_", " ")
