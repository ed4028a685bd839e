"""What the commands print."""

from pathlib import Path

import click

from lb_assets.assays.records import SUMMARY_FILE, SampleSummary
from lb_assets.assays.registry import FEATURE_BOOK


def show_sample(summary: SampleSummary, out: Path) -> None:
    for measure in FEATURE_BOOK["fragmentomics"].measures:
        if measure.headline:
            why = summary.not_assessed.get(measure.name)
            click.echo(f"{measure.title:<24}{measure.show(summary.measures[measure.name])}" + (f": {why}" if why else ""))
    for line in [*summary.notes, *summary.qc_flags.values()]:
        click.echo(f"Note: {line}")
    click.echo(f"Written: {out / SUMMARY_FILE}")
