"""A turn's events, on a terminal. The answer goes to standard output, and the work behind it to standard error."""

import json
import re
from textwrap import shorten

import click

from lb_agent.chat.events import Proposal, TextWritten, ToolFinished, ToolProgress, ToolStarted, Turn, TurnEvent
from lb_assets.wording import listing

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LINES_SHOWN = 60
NOT_CITED = "Written by the model, and not taken from a result"


class Display:
    def __init__(self) -> None:
        self._is_mid_line = False

    def __call__(self, event: TurnEvent) -> None:
        if isinstance(event, TextWritten):
            echo(event.text, nl=False)
            self._is_mid_line = not event.text.endswith("\n")
            return
        if self._is_mid_line:
            click.echo()
            self._is_mid_line = False
        if isinstance(event, ToolStarted):
            arguments = json.dumps(event.tool.arguments, ensure_ascii=False) if event.tool.arguments else ""
            _aside(shorten(f"[{event.tool.name}] {arguments}", 200))
        elif isinstance(event, ToolProgress):
            _aside(f"  {event.text}")
        elif isinstance(event, ToolFinished):
            lines = event.tool.result.text.splitlines() if event.tool.result else []
            for line in lines[:_LINES_SHOWN]:
                _aside(f"  {line}")
            if len(lines) > _LINES_SHOWN:
                _aside(f"  ... and {len(lines) - _LINES_SHOWN} more lines; see /save or --save")
        else:
            _show_ending(event.turn)


def echo(text: str, *, nl: bool = True, err: bool = False, **style: bool) -> None:
    """Print text from a model or a file, without the control characters that could steer the terminal."""
    click.secho(_CONTROL.sub("", text), nl=nl, err=err, **style)  # type: ignore[arg-type]


def _show_ending(turn: Turn) -> None:
    for artifact in turn.artifacts:
        echo(f"{artifact.title}: {artifact.path}" + (f"\n  {artifact.caption}" if artifact.caption else ""))
    for draft in (draft for use in turn.tools if use.result for draft in use.result.skill_drafts):
        echo(f"A skill draft awaits your review: lb skills review {draft}")
    for citation in turn.citations:
        _aside(f"  {citation.line}")
    if turn.unverified:
        echo(f"{NOT_CITED}: {listing(dict.fromkeys(turn.unverified))}.", err=True, bold=True)


def show_proposal(proposal: Proposal) -> None:
    echo(f"\nProposed: {proposal.title}", err=True, bold=True)
    for line in [*(f"{name}: {fact}" for name, fact in proposal.facts.items()), *proposal.listing.splitlines()]:
        echo(f"  {line}", err=True)


def _aside(text: str) -> None:
    echo(text, err=True, dim=True)
