"""The commands of `lb skills` that draft and review changes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from lb_agent.cli.options import EXISTING_FILE, echo_json, json_option

if TYPE_CHECKING:
    from lb_agent.skills.overlay import Draft

_COLOURS = {"+": "green", "-": "red"}


@click.command()
@click.argument("key")
@click.option("--reason", required=True, help="Why the guidance should change.")
@click.option("--add", "additions", multiple=True, metavar="TEXT", help="A paragraph to add at the end.")
@click.option("--replace", "replacements", nargs=2, multiple=True, metavar="OLD NEW", help="A passage to replace.")
@click.option("--from", "file", type=EXISTING_FILE, help="An edited copy of what lb skills show prints.")
def draft(key: str, reason: str, file: Path | None, **edits: Any) -> None:
    """Propose a change to a skill. It has no effect until it is accepted."""
    from lb_agent.skills.document import MAX_DOCUMENT_BYTES, read_text
    from lb_agent.skills.review import draft_skill_change

    _show_draft(draft_skill_change(key, reason, text=read_text(file, MAX_DOCUMENT_BYTES) if file else None, **edits))


@click.command()
@click.argument("draft_id", required=False)
@click.option("--all", "decided", is_flag=True, help="Decided drafts too.")
@json_option
def review(draft_id: str | None, decided: bool, as_json: bool) -> None:
    """Show the drafts that wait for a decision, as diffs."""
    from lb_agent.skills.review import get_skill_draft, list_skill_drafts

    drafts = [get_skill_draft(draft_id)] if draft_id else list_skill_drafts(decided=decided)
    if as_json:
        echo_json(drafts)
        return
    for draft in drafts:
        _show_draft(draft)
    if not drafts:
        click.echo("No draft is waiting.")


@click.command()
@click.argument("draft_id")
@click.argument("hunks", nargs=-1, type=int)
def accept(draft_id: str, hunks: tuple[int, ...]) -> None:
    """Add hunks of a draft, by default all that are pending, to your private overlay."""
    _decide(draft_id, "accept", hunks)


@click.command()
@click.argument("draft_id")
@click.argument("hunks", nargs=-1, type=int)
def reject(draft_id: str, hunks: tuple[int, ...]) -> None:
    """Reject hunks of a draft, by default all that are pending. An accepted one is withdrawn."""
    _decide(draft_id, "reject", hunks)


def _decide(draft_id: str, decision: Literal["accept", "reject"], hunks: tuple[int, ...]) -> None:
    from lb_agent.skills.review import decide_skill_draft

    draft = decide_skill_draft(draft_id, decision, hunks)
    click.echo(f"Draft {draft.id} of {draft.key}: " + ", ".join(f"hunk {h.id} {h.status}" for h in draft.hunks))


def _show_draft(draft: "Draft") -> None:
    click.secho(f"Draft {draft.id} of {draft.key} ({draft.status.replace('_', ' ')}): {draft.reason}", bold=True)
    for hunk in draft.hunks:
        click.secho(f"@@ hunk {hunk.id}: {hunk.status}{', in conflict' * hunk.conflicts}", fg="cyan")
        for line in hunk.diff():
            click.secho(line, fg=_COLOURS.get(line[:1]))
    advice = {
        "pending": f"Decide with lb skills accept {draft.id} [HUNK], or lb skills reject.\n",
        "conflict": "The skill has changed since. Reject the hunks in conflict, and draft them anew.\n",
    }
    click.echo(advice.get(draft.status, ""))


COMMANDS = [draft, review, accept, reject]
