"""The commands that measure one file."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lb_agent.cli.options import EXISTING_FILE, PATH, all_of, model_options, workers_option

if TYPE_CHECKING:
    from lb_assets.assay.records import SampleSummary

_ASSAYS = {
    "fragments": ("fragmentomics", "nucleosomes"),
    "methylation": ("methylation", "fragmentomics", "nucleosomes"),
    "cnv": ("copy_number",),
}
_OF_COHORTS = ("tile_size",)
_OPTIONS = (
    click.argument("file", type=EXISTING_FILE),
    click.option("--out", type=PATH, required=True, help="The folder for summary.json and the tables."),
    click.option("--cache", type=PATH, help="Where a FASTA is kept in packed form; in LB_HOME by default."),
    click.option("--plot", is_flag=True, help="Draw the figures and the sample's page too."),
    workers_option,
)


class SampleCommand(click.Command):
    """A command that takes the options that its assays' contracts name."""

    @cached_property
    def _assay_params(self) -> list[click.Parameter]:
        from lb_assets.assay.registry import FEATURE_BOOK

        specs = [FEATURE_BOOK[name] for name in _ASSAYS[self.name or ""]]
        return model_options(
            dict.fromkeys(name for spec in specs for name in spec.option_names if name not in _OF_COHORTS)
        )

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._assay_params, *super().get_params(ctx)]


@click.command(cls=SampleCommand)
@all_of(_OPTIONS)
def fragments(**arguments: Any) -> None:
    """Measure one BAM, CRAM, SAM or fragment file, without Dagster."""
    _use_one_library_thread()
    from lb_assets.assays.fragmentomics.single import measure_file

    _measure(measure_file, **arguments)


@click.command(cls=SampleCommand)
@all_of(_OPTIONS)
@click.option("--write", metavar="A,B", multiple=True, help="Write the CpGs as bedmethyl or as Bismark's coverage too.")
def methylation(write: tuple[str, ...], **arguments: Any) -> None:
    """Call the methylation of one BAM, CRAM or SAM file, and measure its fragments in the same pass."""
    _use_one_library_thread()
    from lb_assets.assays.methylation.single import measure_methylation

    _measure(measure_methylation, write=[name.strip().lower() for own in write for name in own.split(",")], **arguments)


@click.command(cls=SampleCommand)
@all_of(_OPTIONS)
def cnv(**arguments: Any) -> None:
    """Copy number and tumour fraction of one alignment, fragment file or read-count WIG, without Dagster."""
    _use_one_library_thread()
    from lb_assets.assays.copy_number.single import measure_copy_number

    _measure(measure_copy_number, **arguments)


def _use_one_library_thread() -> None:
    """Before they are imported. The matrices here are tiny, and idle threads would cost more than they save."""
    for variable in ("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(variable, "1")


def _measure(measure: Callable[..., "SampleSummary"], file: Path, out: Path, **options: Any) -> None:
    from lb_agent.cli.display import show_sample
    from lb_assets.workspace.progress import byte_progress

    with byte_progress(file.stat().st_size, file.name) as bar:
        summary = measure(file, out, on_progress=bar.update, **options)
    show_sample(summary, out)
