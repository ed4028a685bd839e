"""`lb cache`."""

import time
from pathlib import Path

import click

from lb_assets.wording import counted, listing


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show the size of each cache and of the run history, or make room."""
    if not context.invoked_subcommand:
        context.invoke(size)


_folder_argument = click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@cache.command()
@_folder_argument
def size(folder: Path | None) -> None:
    """Show the size of the cache in FOLDER; by default, of every cache that a dataset uses, and of the run history."""
    from lb_assets.workspace.space import cache_sizes, history_folder, history_size, known_caches

    caches = known_caches()
    for one in [folder] if folder else caches:
        sizes = cache_sizes(one)
        click.echo(f"{_megabytes(sizes.total()):>13}  {one}")
        for kind, count in sizes.most_common():
            click.echo(f"{_megabytes(count):>13}    {kind}")
        if users := caches.get(one.resolve()):
            click.echo(f"{'':>13}    used by {listing(users, 20)}")
    if not folder and (history := history_size()):
        click.echo(f"{_megabytes(history):>13}  {history_folder()}")
        click.echo(f"{'':>13}    Dagster's run history; lb cache prune deletes old runs")


@cache.command()
@_folder_argument
def clear(folder: Path | None) -> None:
    """Clear the cache in FOLDER, or in LB_HOME, for every analysis that shares it. Results and your own files stay."""
    from lb_assets.home import cache_folder
    from lb_assets.workspace.space import clear_cache, known_caches

    folder = cache_folder(folder)
    click.echo(f"Freed {_megabytes(freed := clear_cache(folder))} in {folder}.")
    if freed and (users := known_caches().get(folder.resolve())):
        click.echo(f"What these analyses need of it is made again when they next run: {listing(users, 20)}.")


@cache.command()
@click.option("--keep-days", type=click.IntRange(0), default=0, help="Keep the runs of so many last days too.")
def prune(keep_days: int) -> None:
    """Delete old runs from Dagster's history. Each dataset's latest runs stay, and so do all results."""
    from lb_agent.drivers.history import prune_history
    from lb_assets.graph.resources import open_instance
    from lb_assets.workspace.space import history_folder, history_size

    before = history_size()
    with open_instance() as instance:
        count = prune_history(instance, time.time() - 86_400 * keep_days)
    freed = _megabytes(max(before - history_size(), 0))
    click.echo(f"Deleted {counted(count, 'run')}, and freed {freed} in {history_folder()}.")


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
