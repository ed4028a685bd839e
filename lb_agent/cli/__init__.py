"""The `lb` command. Each command imports what it needs when it runs, so that `lb --help` is instant."""

import atexit
import gc
import os

import click

from lb_agent.cli import analyses, cache, chat, lookup, memory, methods, models, servers, single_sample, skills
from lb_agent.cli.options import Commands
from lb_assets import __version__


@click.group(
    cls=Commands,
    commands=[
        *(analyses.run, analyses.demo, analyses.scan, analyses.status, analyses.add),
        *(analyses.joint, analyses.predict, analyses.compare),
        *(chat.ask, chat.chat, chat.evaluation, models.models, memory.conversations, memory.memory),
        *(servers.ui, servers.mcp, servers.reveal, servers.public),
        *(methods.methods, methods.tools, skills.skills, lookup.lookup, cache.cache),
        *(single_sample.fragments, single_sample.methylation, single_sample.cnv),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="plasmagraph")
def main() -> None:
    """Plasmagraph: a folder of plasma data becomes a report. For research use, not diagnosis."""
    # Imports make many objects and little garbage. Collecting often, and again at exit, costs a fifth of start-up.
    gc.set_threshold(100_000, 50)
    atexit.register(gc.freeze)
    # OpenBLAS's threads gain little on products this small, and spin while they wait: a fifth of a run's CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
