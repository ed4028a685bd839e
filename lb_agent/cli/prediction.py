"""The commands that score a cohort with a stored model, and compare studies."""

import click

COMMANDS: list[click.Command] = []
