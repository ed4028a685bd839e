"""Command-line plumbing: dataset options derived from their model, and exit statuses."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

import click

from lb_assets.errors import InputError, RunFailed

if TYPE_CHECKING:
    from lb_assets.workspace.registry import Dataset

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
workers_option = click.option("--workers", type=click.IntRange(1), help="Processors to use; all by default.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Scan the samples on this Dask cluster.")
out_option = click.option("--out", type=PATH, help="The result folder; results/<dataset> by default.")
_NAME_HELP = "One of several analyses of the folder, each with its own options and results."
name_option = click.option("--name", metavar="NAME", help=_NAME_HELP)


class UnusableInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Exit status 2 for input that cannot be used, 1 for anything else, and no traceback for either."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise UnusableInput(str(error)) from error
        except BrokenPipeError:
            raise
        except (OSError, RunFailed) as error:
            raise click.ClickException(str(error)) from error


class DatasetCommand(click.Command):
    """A command that takes a folder and every dataset option."""

    @cached_property
    def _dataset_params(self) -> list[click.Parameter]:
        from lb_assets.options import Options

        name = click.Option(["--name"], metavar="NAME", help=_NAME_HELP)
        reset = click.Option(["--reset"], is_flag=True, help="Forget the remembered options first.")
        names = sorted(Options.model_fields, key=lambda name: name in Options.assay_options() and name != "reference")
        return [click.Argument(["folder"], type=PATH), *model_options(names), name, reset]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._dataset_params, *super().get_params(ctx)]


def model_options(names: Iterable[str]) -> list[click.Parameter]:
    """A flag for each of these fields of `Options`."""
    from lb_assets.options import Options

    params: list[click.Parameter] = []
    for name in names:
        field = Options.model_fields[name]
        kind: Any = next((own for own in get_args(field.annotation) if own is not NoneType), field.annotation)
        kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
        metavar = "A,B" if get_origin(kind) is list else {Path: "PATH", int: "N", float: "N"}.get(kind, "TEXT")
        flag = f"--{name.replace('_', '-')}"
        metavar = "TABLE" if name == "declare" else metavar
        params.append(click.Option([flag], metavar=metavar, multiple=get_origin(kind) is list, help=field.description))
    return params


def all_of(decorators: Sequence[Decorator]) -> Decorator:
    """Several of click's options as one decorator, in their order."""
    return lambda command: reduce(lambda done, decorator: decorator(done), reversed(decorators), command)


def echo_json(records: object) -> None:
    from pydantic_core import to_json

    click.echo(to_json(records, indent=2).decode())


def stated(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


def dataset_from_flags(
    folder: Path, *, name: str | None = None, out: Path | None = None, reset: bool = False, **flags: Any
) -> "Dataset":
    """The analysis that the arguments of a `DatasetCommand` mean."""
    from lb_assets.options import parse_options
    from lb_assets.workspace.registry import find_dataset

    options = parse_options(stated(flags), base=Path.cwd(), source="Options")
    return find_dataset(folder, name=name, out=out, flags=options, reset=reset)
