"""The report's section on the outcomes stage."""

from collections.abc import Iterator

from lb_agent.report.blocks import Block
from lb_agent.report.results import Results


def outcomes_section(results: Results) -> Iterator[Block]:
    yield from ()


def outcome_headline(results: Results) -> list[str]:
    return []
