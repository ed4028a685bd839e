"""`lb conversations` and `lb memory`."""

import sys
from pathlib import Path

import click

from lb_agent.cli.options import PATH, echo_json, json_option

_conversation_argument = click.argument("conversation", metavar="ID")
_task_option = click.option("--task", metavar="ID", help="A conversation's notes, in place of the preferences.")


@click.group()
def conversations() -> None:
    """The history of lb ask and lb chat: list, link, trash and restore."""


@conversations.command("list")
@click.option("--trash", "trashed", is_flag=True, help="List the trash.")
@json_option
def list_history(trashed: bool, as_json: bool) -> None:
    """List conversations, the latest first. Go on with one by lb chat --resume ID."""
    from lb_agent.chat.memory.conversations import conversation_line, list_conversations

    found = list_conversations(trashed=trashed)
    if as_json:
        return echo_json(found)
    return click.echo("\n".join(map(conversation_line, found)) or ("The trash is empty." if trashed else "None yet."))


@conversations.command()
@_conversation_argument
@click.option("--save", type=PATH, help="Save all of it as .md, .html or .pdf.")
def show(conversation: str, save: Path | None) -> None:
    """Show a conversation's handoff: its datasets, notes, links and last turns."""
    from lb_agent.chat.display import echo
    from lb_agent.chat.export import export_turns
    from lb_agent.chat.memory.conversations import load_turns
    from lb_agent.chat.memory.links import handoff_text, list_links, read_handoff
    from lb_agent.chat.memory.store import Link

    echo(handoff_text(read_handoff(Link(source=conversation))))
    for one in list_links(conversation):
        echo(f"Linked to {one.source}")
    if save:
        echo(f"Saved {export_turns(load_turns(conversation), save)}")


@conversations.command()
@_conversation_argument
@click.argument("title")
def rename(conversation: str, title: str) -> None:
    """Give a conversation a title."""
    from lb_agent.chat.memory.conversations import rename_conversation

    rename_conversation(conversation, title)
    click.echo(f"Renamed {conversation}.")


@conversations.command()
@click.argument("sources", metavar="ID...", nargs=-1, required=True)
@click.option("--to", "conversation", metavar="ID", help="The conversation that reads them; by default a new one.")
def link(sources: tuple[str, ...], conversation: str | None) -> None:
    """Hand tasks over to a conversation. Linking again accepts their present results."""
    from lb_agent.chat.memory.conversations import create_conversation, load_conversation
    from lb_agent.chat.memory.links import link_tasks

    datasets = {one.id: one for source in sources for one in load_conversation(source).datasets}
    conversation = conversation or create_conversation(datasets.values(), title=f"From {', '.join(sources)}").id
    link_tasks(conversation, sources)
    click.echo(f"Linked to {conversation}. Go on with: lb chat --resume {conversation}")


@conversations.command()
@_conversation_argument
@click.argument("source")
def unlink(conversation: str, source: str) -> None:
    """Remove a conversation's link to the task SOURCE."""
    from lb_agent.chat.memory.links import unlink_task

    unlink_task(conversation, source)
    click.echo(f"Unlinked {source}.")


@conversations.command()
@_conversation_argument
def synthesize(conversation: str) -> None:
    """Report how far the results of a conversation and its linked tasks agree. It needs no model."""
    from lb_agent.chat.memory.conversations import load_conversation
    from lb_agent.chat.memory.links import synthesize_tasks

    joint = synthesize_tasks(conversation, load_conversation(conversation).datasets)
    click.echo(f"{joint.summary.headline}\nReport   {joint.out / 'report.html'}")


@conversations.command()
@_conversation_argument
def trash(conversation: str) -> None:
    """Move a conversation to the trash. Nothing is deleted."""
    from lb_agent.chat.memory.conversations import trash_conversation

    trash_conversation(conversation)
    click.echo(f"It is in the trash. Undo that with: lb conversations restore {conversation}")


@conversations.command()
@_conversation_argument
def restore(conversation: str) -> None:
    """Take a conversation out of the trash."""
    from lb_agent.chat.memory.conversations import restore_conversation

    restore_conversation(conversation)
    click.echo(f"Restored {conversation}.")


@conversations.command()
@_conversation_argument
def purge(conversation: str) -> None:
    """Delete a trashed conversation for good, with the files that it made. Each is named first; those in use stay."""
    from lb_agent.chat.memory.conversations import plan_purge, purge_conversation

    plan = plan_purge(conversation)
    for what, paths in {
        "Stays, as it is in use": plan.kept,
        "Upload to delete": plan.uploads,
        "Made by the chat, to delete": plan.made,
    }.items():
        click.echo("".join(f"{what}: {path}\n" for path in paths), nl=False)
    if (plan.uploads or plan.made) and sys.stdin.isatty():
        click.confirm("Delete them for good?", abort=True)
    purge_conversation(conversation)
    click.echo(f"Purged {conversation}.")


@click.group()
def memory() -> None:
    """Preferences and task notes for the model, and which of them may leave the machine."""


@memory.command("list")
@_task_option
@click.option("--all", "superseded", is_flag=True, help="With those that were superseded.")
@json_option
def list_stored(task: str | None, superseded: bool, as_json: bool) -> None:
    """List the preferences, or a task's notes."""
    from lb_agent.chat.memory.memories import list_memories, memory_line

    found = list_memories(task, superseded=superseded)
    return echo_json(found) if as_json else click.echo("\n".join(map(memory_line, found)) or "None yet.")


@memory.command()
@click.argument("text")
@_task_option
@click.option("--key", default="", help="Its topic. It supersedes the one of the same key.")
@click.option("--allow-remote", is_flag=True, help="Let remote models read it too.")
def remember(text: str, task: str | None, key: str, allow_remote: bool) -> None:
    """Store a preference, or a note on a task. Only local models read it, unless you allow more."""
    from lb_agent.chat.memory import memories
    from lb_agent.chat.memory.memories import memory_line

    stored = memories.remember(text, key=key, conversation=task, local_only=not allow_remote)
    click.echo(memory_line(stored) + f"\nTo let remote models read it: lb memory share {stored.id}" * stored.local_only)


@memory.command()
@click.argument("number", type=int)
@click.option("--undo", is_flag=True, help="Make it local only.")
def share(number: int, undo: bool) -> None:
    """Let remote models read a preference or a note."""
    from lb_agent.chat.memory.memories import memory_line, set_local_only

    click.echo(memory_line(set_local_only(number, undo)))


@memory.command()
@click.argument("number", type=int)
def forget(number: int) -> None:
    """Delete a preference or a note, with its earlier versions."""
    from lb_agent.chat.memory import memories

    click.echo(f"Forgot: {memories.forget(number).line}")
