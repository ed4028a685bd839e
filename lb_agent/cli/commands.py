"""The commands of `lb`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from lb_agent.cli.options import EXISTING_FILE, PATH, Commands, DatasetCommand, dataset_from_flags, out_option, workers_option
from lb_assets import __version__


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="plasmagraph")
def main() -> None:
    """Plasmagraph: a folder of plasma data becomes a report. For research use, not diagnosis."""


@main.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--out", type=PATH, required=True, help="The folder for summary.json, the tables and the store.")
@click.option("--reference", type=EXISTING_FILE, help="The genome that the reads were aligned to, as FASTA or 2bit.")
@click.option("--min-mapq", type=click.IntRange(0, 255), help="The least MAPQ of both mates; 30 by default.")
@click.option("--cache", type=PATH, help="Where a FASTA is kept in packed form; in LB_HOME by default.")
@workers_option
def fragments(file: Path, out: Path, reference: Path | None, min_mapq: int | None, cache: Path | None, workers: int | None) -> None:
    """Measure one BAM, CRAM, SAM or fragment file, without Dagster."""
    # The matrices here are tiny, and idle library threads would cost more than they save.
    for variable in ("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(variable, "1")
    from lb_agent.cli.display import show_sample
    from lb_assets.workspace.progress import byte_progress
    from lb_assets.workspace.sample_scan import measure_file

    with byte_progress(file.stat().st_size, file.name) as bar:
        summary = measure_file(file, out, reference=reference, min_mapq=min_mapq, cache=cache, workers=workers, on_progress=bar.update)
    show_sample(summary, out)
