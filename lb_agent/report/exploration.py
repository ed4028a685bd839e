"""The report's section on the exploration stage."""

from collections.abc import Iterator

from lb_agent.report.blocks import Block
from lb_agent.report.results import Results


def exploration_section(results: Results) -> Iterator[Block]:
    yield from ()
