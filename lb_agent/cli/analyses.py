"""The commands that scan, register and analyse folders, and compare their results."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lb_agent.cli.options import (
    PATH,
    DatasetCommand,
    UnusableInput,
    dataset_from_flags,
    echo_json,
    json_option,
    name_option,
    out_option,
    scheduler_option,
    stated,
    workers_option,
)
from lb_assets.errors import InputError

if TYPE_CHECKING:
    from lb_assets.workspace.registry import Dataset


class _ModelAndDataset(DatasetCommand):
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [_MODEL, *super().get_params(ctx)]


_MODEL = click.Argument(["model"], type=click.Path(exists=True, path_type=Path))


@click.command(cls=DatasetCommand)
@out_option
@workers_option
@scheduler_option
def run(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Analyse a folder, follow up the findings and write the report."""
    analyse(dataset_from_flags(**flags), workers, scheduler)


@click.command()
@click.option("--out", type=PATH, default=Path("results/demo"), show_default=True, help="The result folder.")
@workers_option
def demo(out: Path, workers: int | None) -> None:
    """Simulate a small cohort and run it."""
    from lb_assets.workspace.registry import find_dataset, require_own_folder

    folder = out / "demo-cohort"
    if not folder.exists():
        require_own_folder(out, None)
        click.echo(f"Simulating a study in {folder}")
        from lb_assets.simulate.cohort import simulate_demo

        simulate_demo(unfinished := out / ".demo-cohort")
        unfinished.rename(folder)
    analyse(find_dataset(folder, out=out), workers)


@click.command(cls=DatasetCommand)
@click.option("--json", "as_json", is_flag=True, help="Print the data state and the plan as JSON.")
@click.option("--toml", "as_toml", is_flag=True, help="Print an lb.toml that declares all that was inferred.")
def scan(as_json: bool, as_toml: bool, **flags: Any) -> None:
    """Show what a folder holds and what would be run. Computes nothing."""
    if as_json and as_toml:
        raise click.UsageError("Pass --json or --toml, not both.")
    dataset = dataset_from_flags(**flags)
    if not (_print_toml(dataset) if as_toml else survey(dataset, as_json=as_json)):
        sys.exit(UnusableInput.exit_code)


def _print_toml(dataset: "Dataset") -> bool:
    """Print the declarations, and any warnings apart from them. Returns whether the folder can be analysed."""
    from lb_assets.survey.folder import survey_as_toml

    state, text = survey_as_toml(dataset.folder, dataset.options())
    click.echo(text, nl=False)
    for line in state.blockers or state.warnings:
        click.echo(line, err=True)
    return not state.blockers


@click.command()
@click.argument("folder", type=PATH, required=False)
@name_option
@json_option
def status(folder: Path | None, name: str | None, as_json: bool) -> None:
    """List the analyses of FOLDER, or of every folder, with their options and the state of their results."""
    from lb_agent.cli.display import show_analyses
    from lb_agent.project import list_analyses

    analyses = [one for one in list_analyses(folder) if name in (None, one.name)]
    (echo_json if as_json else show_analyses)(analyses)


@click.command(cls=DatasetCommand)
@out_option
def add(**flags: Any) -> None:
    """Register a folder for the sensor, the Dagster UI and dagster asset materialize."""
    from lb_agent.cli.display import show_added, show_dataset
    from lb_agent.drivers.orders import admit
    from lb_assets.graph.resources import add_dataset, open_instance
    from lb_assets.workspace.space import dagster_home

    dataset = dataset_from_flags(**flags)
    show_dataset(dataset)
    for blocker in admit(dataset):
        click.echo(f"Waiting  {blocker}")
    with open_instance() as instance:
        add_dataset(instance, dataset.id)
    show_added(dataset, dagster_home())


@click.command(cls=DatasetCommand)
@click.option("--out", type=PATH, required=True, help="The folder for the joint report and each dataset's results.")
@workers_option
@scheduler_option
def joint(folder: Path, out: Path, **flags: Any) -> None:
    """Analyse each dataset in a parent folder, and report how far their effects agree."""
    from lb_agent.sources import run_joint_autopilot

    summary = run_joint_autopilot(
        folder, out=out, on_source=lambda source: click.echo(f"Analysing {source.source_id}"), **stated(flags)
    )
    click.echo(f"\n{summary.headline}\n")
    for row in (row for row in summary.sources if row["problem"]):
        click.echo(f"Failed   {row['source_id']}: {row['problem']}")
    click.echo(f"Report   {out / 'report.html'}")


@click.command(cls=_ModelAndDataset)
@click.option("--out", type=PATH, help="The result folder; beside that of lb run by default.")
@workers_option
@scheduler_option
def predict(model: Path, out: Path | None, workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Score FOLDER with a frozen model: a result folder of lb run, or its model.json."""
    from lb_assets.stages.prediction_studies import prepare_scoring

    has_groups = any(flags[name] for name in ("label", "case", "control"))
    dataset = prepare_scoring(model, dataset_from_flags(**flags), out, groups_stated=has_groups)
    analyse(dataset, workers, scheduler)


@click.command()
@click.argument("results", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the comparisons as JSON.")
def compare(results: tuple[Path, ...], as_json: bool) -> None:
    """Compare the headline models of two or more result folders, by paired AUC difference."""
    from lb_assets.cohort.prediction.scores import compare_scores
    from lb_assets.stages.prediction_studies import headline_scores
    from lb_assets.wording import p_value

    if len({result.resolve() for result in results}) < 2:
        raise InputError("Name at least two result folders.")
    table = compare_scores({str(result): headline_scores(result) for result in results})
    if as_json:
        click.echo(table.write_json())
        return
    for row in table.rows(named=True):
        click.echo(
            f"{row['first']} (AUC {row['auc_first']:.3f}) against {row['second']} (AUC {row['auc_second']:.3f}): "
            f"{row['difference']:+.3f} (95% CI {row['ci_low']:+.3f} to {row['ci_high']:+.3f}; adjusted p = "
            f"{p_value(row['padj'])}) in {row['cases']:,} cases and {row['controls']:,} controls"
        )


def analyse(dataset: "Dataset", workers: int | None = None, scheduler: str | None = None) -> None:
    """Run it, and print its steps and its summary."""
    from lb_agent.cli.display import show_dataset, show_step, show_summary

    show_dataset(dataset)
    from lb_agent.headless import run_dataset

    show_summary(run_dataset(dataset, workers=workers, scheduler=scheduler, on_step=show_step), dataset.out)


def survey(dataset: "Dataset", *, as_json: bool = False) -> bool:
    """Print what its folder holds, and the plan. Returns whether it can run."""
    from lb_agent.api import plan_assistant_tasks
    from lb_agent.cli.display import show_scan
    from lb_agent.project import ProjectProfile
    from lb_assets.survey.folder import survey_folder

    profile = ProjectProfile(dataset=dataset, data_state=survey_folder(dataset.folder, dataset.options()))
    show_scan(profile, plan_assistant_tasks(profile), as_json=as_json)
    return not profile.data_state.blockers
