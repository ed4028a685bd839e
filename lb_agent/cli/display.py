"""What the commands print."""

import json
import shlex
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lb_assets.assay.records import SUMMARY_FILE, SampleSummary
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.options import option_text
from lb_assets.wording import counted
from lb_assets.workspace.registry import Dataset, analyses_of

if TYPE_CHECKING:
    from lb_agent.autopilot.decide import Decision
    from lb_agent.autopilot.ledger import Plan
    from lb_agent.project import Analysis, ProjectProfile
    from lb_agent.report.summary import Summary
    from lb_assets.survey.state import DataState

_LINES_SHOWN = 20


def show_sample(summary: SampleSummary, out: Path) -> None:
    for measure in (measure for spec in FEATURE_BOOK.values() for measure in spec.measures):
        if measure.headline and measure.name in summary.measures:
            why = summary.not_assessed.get(measure.name)
            click.echo(
                f"{measure.title:<24}{measure.show(summary.measures[measure.name])}" + (f": {why}" if why else "")
            )
    for line in [*summary.notes, *summary.qc_flags.values()]:
        click.echo(f"Note: {line}")
    click.echo(f"Written: {out / SUMMARY_FILE}")


def show_dataset(dataset: Dataset) -> None:
    click.echo(f"Dataset  {dataset.id} ({dataset.folder})")
    if dataset.name:
        click.echo(f"Name     {dataset.name}")
    click.echo(f"Options  {_as_flags(dataset.options().stated())}")


def show_analyses(analyses: list["Analysis"]) -> None:
    for folder, own in groupby(analyses, key=lambda one: one.folder):
        click.secho(str(folder), bold=True)
        for one in own:
            click.echo(f"  {one.name or '(no name)'}: {one.results.replace('_', ' ')}")
            click.echo(f"    Options  {_as_flags(one.options)}\n    Results  {one.out}")
    if not analyses:
        click.echo("There is no such analysis yet. lb run FOLDER makes one.")


def _as_flags(options: dict[str, Any]) -> str:
    flags = (f"--{name.replace('_', '-')} {shlex.quote(option_text(value))}" for name, value in options.items())
    return " ".join(flags) or "none"


def show_added(dataset: Dataset, dagster_home: Path) -> None:
    click.echo(f"Results  {dataset.out}\n\nlb ui will analyse it. To do so from a shell:\n")
    click.echo(f"  export DAGSTER_HOME={shlex.quote(str(dagster_home))}")
    click.echo(f"  dagster asset materialize -m lb_agent.definitions --select group:dataset --partition {dataset.id}")


def show_step(decision: "Decision") -> None:
    steps = {
        "analyse": "Analysing",
        "follow_up": f"Running {counted(len(decision.follow_ups), 'follow-up')}",
        "report": "Writing the report",
        "stop": "Nothing has changed since the last run",
    }
    click.echo(steps.get(decision.action) or f"Waiting: {decision.reason}")


def show_summary(summary: "Summary", out: Path) -> None:
    click.echo(f"\n{summary.headline}\n")
    for finding in summary.findings[:_LINES_SHOWN]:
        click.echo(f"- {finding.text}")
    for note in summary.input_notes[:_LINES_SHOWN]:
        click.echo(f"Note     {note}")
    for sample, reason in summary.failed_samples.items():
        click.echo(f"Failed   {sample}: {reason}")
    for step in (step for step in summary.next_steps if not step.startswith("Sample ")):
        click.echo(f"Next     {step}")
    click.echo(f"Stopped  {(summary.stop_reason or '').replace('_', ' ')}\nReport   {out / 'report.html'}")


def _people(state: "DataState") -> str:
    if not state.usable:
        return "none"
    if not state.design.patient:
        return f"{state.patients}, each with one draw, as no column names them"
    if not (state.design.time or state.design.draw) and state.patients < len(state.usable):
        return f"{state.patients}; no column tells their draws apart"
    return f"{state.patients}, with {counted(state.draws, 'draw')}"


def show_scan(profile: "ProjectProfile", plan: "Plan", *, as_json: bool) -> None:
    dataset, state = profile.dataset, profile.data_state
    analyses = analyses_of(dataset.folder)
    if as_json:
        tasks = plan.model_dump(mode="json", include={"tasks", "missing", "stop_reason"})
        listed = [{"id": one.id, "name": one.name, "out": str(one.out)} for one in analyses]
        about = {"dataset": dataset.id, "name": dataset.name, "analyses": listed}
        click.echo(json.dumps(about | state.model_dump(mode="json") | {"plan": tasks}, indent=2))
        return
    show_dataset(dataset)
    for other in (one for one in analyses if one.id != dataset.id):
        which = f"--name {other.name}" if other.name else "without --name"
        click.echo(f"Also     the analysis {which}, in {other.out}")
    design, statuses = state.design, Counter(sample.status for sample in state.samples)
    sheet = (
        f"{', '.join(state.sheet.tables)}, which covers {state.sheet.coverage:.0%} of the samples"
        if state.sheet
        else "none"
    )
    groups = (
        f"{design.case_name} against {design.control_name}, in column {design.label}" if design.compares else "none"
    )
    lines = [
        ("Signals", ", ".join(state.signal_families) or "none"),
        ("Samples", ", ".join(f"{count} {status}" for status, count in statuses.items()) or "none"),
        ("Patients", _people(state)),
        ("Genome", f"{state.genome_build or 'build unknown'}; reference: {state.reference or 'none'}"),
        ("Sheet", sheet),
        ("Groups", groups),
        *(("Design", reason) for reason in design.reasons),
        *((file.status.title(), f"{file.path}: {file.reason}") for file in state.files),
        *(("Note", warning) for warning in state.warnings),
        *(("Plan", task.title) for task in plan.tasks),
        *(("Blocker" if line in state.blockers else "Missing", line) for line in plan.missing),
        *(("Next", action) for action in state.next_actions),
    ]
    if dataset.name and not state.blockers:
        flags = dataset.remembered.stated()
        lines.append(("Command", f"{dataset.command('run')} {_as_flags(flags)}" if flags else dataset.command("run")))
    for label, text in lines:
        click.echo(f"{label:<9}{text}")
