"""The report's section on the models stage."""

from collections.abc import Iterator

from lb_agent.report.blocks import Block
from lb_agent.report.results import Results


def models_section(results: Results) -> Iterator[Block]:
    yield from ()


def model_summaries(results: Results) -> list[dict]:
    return []


def model_headline(results: Results) -> list[str]:
    return []
