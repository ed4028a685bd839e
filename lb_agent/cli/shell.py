"""The terminal shell: messages go to the agent, and lines that start with a slash are commands.

The docstring of each command is its line of /help.
"""

import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from lb_agent.chat.agent import Agent, Source
from lb_agent.chat.display import Display, echo, show_proposal
from lb_agent.chat.events import Turn, Usage
from lb_agent.chat.memory.conversations import allow_runs, create_conversation
from lb_agent.chat.models.profiles import resolve_profile
from lb_agent.chat.privacy.gateway import default_log
from lb_agent.chat.turn import read_pictures
from lb_agent.cli.analyses import analyse, survey
from lb_agent.cli.lookup import lookup
from lb_agent.cli.memory import conversations, memory
from lb_agent.cli.methods import methods, tools
from lb_agent.cli.models import models
from lb_agent.cli.options import Commands
from lb_agent.cli.servers import public
from lb_agent.cli.skills import skills
from lb_assets.errors import InputError, RunFailed
from lb_assets.wording import counted
from lb_assets.workspace.registry import Dataset

_COMMAND = re.compile(r"/([a-z-]*)(?:\s+(.*))?", re.DOTALL)


@dataclass
class Session:
    agent: Agent
    send: Callable[[str, bool | None], None]
    images: list[Path] = field(default_factory=list)


def run_liquid_agent_shell(path: Source | list[Source] | None = None, **options: Any) -> None:
    """Converse on the terminal until /quit or Ctrl-D. Ctrl-C stops a turn.

    Args:
        path: The folder or folders to talk about.
        **options: Those of `Agent`.

    Example:
        >>> run_liquid_agent_shell("trial")  # doctest: +SKIP
    """
    if sys.stdin.isatty():
        with suppress(ImportError):
            import_module("readline")  # line editing and history for input()
    with Agent(path, **options) as agent:
        session = Session(agent, send=lambda text, run: _send(session, text, run))
        echo(f"{_describe_model(agent)}\n/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.")
        while True:
            try:
                if (turn := settle_proposals(agent, on_event=Display())) and turn.error:
                    raise turn.error.exception()
                _handle(session, input("\n> ").strip())
            except EOFError:
                if agent.conversation:
                    echo(f"\nTo go on: lb chat --resume {agent.conversation.id}")
                return
            except (KeyboardInterrupt, click.Abort):
                echo("\nStopped.", err=True)
            except (InputError, RunFailed, OSError) as error:
                echo(str(error), err=True)


def confirm_sending(images: list[Path], agent: Agent) -> bool:
    profile = resolve_profile(agent.settings.model)
    names = ", ".join(image.name for image in images)
    return profile.local or click.confirm(f"Send {names} to {profile.url}, with every name it shows?", err=True)


def settle_proposals(agent: Agent, **options: Any) -> Turn | None:
    """Show what the model has proposed, and ask, until nothing waits. Gives the last turn that came of it."""
    turn = None
    while (proposals := agent.proposals) and agent.conversation:
        for proposal in proposals:
            show_proposal(proposal)
        are_runs = all(one.kind == "run" for one in proposals)
        question = (
            "Run (y), not now (n), or allow runs in this conversation (a)?"
            if are_runs
            else "Accept (y), or not now (n)?"
        )
        try:
            choices = click.Choice(["y", "n", "a"] if are_runs else ["y", "n"], case_sensitive=False)
            if (choice := click.prompt(question, "n", type=choices, show_choices=False, err=True)) == "a":
                allow_runs(agent.conversation.id)
            if choice != "n":
                turn = agent.accept(**options)
        finally:
            if agent.turns[-1] is not turn:  # it was refused, interrupted, or could not start
                agent.decline()
        if turn and turn.error:
            break
    return turn


def _handle(session: Session, line: str) -> None:
    if command := _COMMAND.fullmatch(line):
        _run_command(session, command[1], command[2] or "")
    elif line:
        _send(session, line, None)


def _send(session: Session, text: str, run: bool | None) -> None:
    """Asked as they leave, since the model may have changed since the images were attached."""
    images, session.images = session.images, []
    if images and not confirm_sending(images, session.agent):
        raise InputError("Nothing was sent, and the images are detached.")
    if error := session.agent.ask(text, run=run, images=images, confirm_images=True, on_event=Display()).error:
        raise error.exception()


def _run_command(session: Session, name: str, rest: str) -> None:
    if any(name == command.name for command in _OF_LB):
        return _lb([name, *_words(rest)])
    if name not in _COMMANDS:
        raise InputError(f"There is no command /{name}. See /help.")
    return _COMMANDS[name](session, rest)


def _describe_model(agent: Agent) -> str:
    profile = resolve_profile(agent.settings.model)
    sees = "local, and may see patient data" if profile.local else "remote, and sees aggregates and handles"
    return f"The model is {profile.name}. It is {sees}."


def _help(session: Session, rest: str) -> None:
    """: list the commands"""
    for name, command in _COMMANDS.items():
        arguments, _, what = (command.__doc__ or "").partition(": ")
        echo(f"{f'/{name} {arguments}':<28}{what}")
    echo(f"{', '.join(f'/{command.name}' for command in _OF_LB)}: as the lb commands of those names")


def _add(session: Session, rest: str) -> None:
    """[FOLDER [--name NAME]]: take a dataset in hand, and list the datasets"""
    if rest:
        folder, _, name = rest.partition(" --name ")
        session.agent.add_dataset(_path(folder.strip()), name.strip() or None)
    echo("\n".join(f"{one.id}  {one.folder}" for one in session.agent.datasets) or "No dataset yet: /add FOLDER")


def _plan(session: Session, rest: str) -> None:
    """[MESSAGE]: send it with analyses forbidden; alone, show the plan without a model"""
    if rest:
        session.send(rest, False)
    else:
        survey(_in_hand(session))


def _run(session: Session, rest: str) -> None:
    """[MESSAGE]: send it with analyses allowed; alone, run the autopilot without a model"""
    if rest:
        session.send(rest, True)
    else:
        analyse(_in_hand(session))


def _allow(session: Session, rest: str) -> None:
    """[off]: let analyses of this conversation run without asking, or ask again"""
    if rest not in ("", "off"):
        raise InputError("Write /allow, or /allow off.")
    agent = session.agent
    agent.conversation = agent.conversation or create_conversation(agent.datasets)
    allow_runs(agent.conversation.id, not rest)
    if rest:
        agent.settings.allow_runs = False
    echo("You are asked before each analysis." if rest else "Analyses run without asking. /allow off undoes that.")


def _image(session: Session, rest: str) -> None:
    """FILE: attach an image to the next message"""
    read_pictures(images := [*session.images, _path(rest)])
    session.images = images
    echo("It goes with your next message.")


def _model(session: Session, rest: str) -> None:
    """[NAME]: show or change the model of this conversation"""
    if rest:
        session.agent.settings.model = resolve_profile(rest)
    echo(_describe_model(session.agent))


def _set(session: Session, rest: str) -> None:
    """[NAME VALUE]: show or change the settings"""
    agent = session.agent
    if rest:
        name, _, value = rest.replace("=", " ").partition(" ")
        agent.settings = agent.settings.changed(**{name.replace("-", "_"): value.strip() or None})
    echo("\n".join(f"{name:<24}{value}" for name, value in agent.settings if name != "model"))


def _mcp(session: Session, rest: str) -> None:
    """[restart]: list the MCP servers and their tools"""
    if rest == "restart":
        session.agent.servers.close()
    echo("\n".join(f"{name}: {state}" for name, state in session.agent.servers.states().items()) or "None is set up.")


def _sent(session: Session, rest: str) -> None:
    """: count the tokens, and name the log of what was sent"""
    usage = sum((turn.usage for turn in session.agent.turns), Usage())
    log = f" Each request is in {default_log(held.id)}." if (held := session.agent.conversation) else ""
    echo(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out.{log}")


def _save(session: Session, rest: str) -> None:
    """FILE: save the conversation as .md, .html or .pdf"""
    echo(f"Saved {session.agent.save_conversation_history(_path(rest))}")


def _reset(session: Session, rest: str) -> None:
    """: start a new conversation"""
    session.agent.reset()
    session.images = []
    echo("This is a new conversation.")


def _resume(session: Session, rest: str) -> None:
    """ID: go on with a stored conversation"""
    session.agent.resume(rest)
    echo(f"Going on after {counted(len(session.agent.turns), 'turn')}.")


def _quit(session: Session, rest: str) -> None:
    """: leave"""
    raise EOFError


_COMMANDS = {
    command.__name__.lstrip("_"): command
    for command in (_help, _add, _plan, _run, _allow, _image, _model, _set, _mcp, _sent, _save, _reset, _resume, _quit)
} | {"exit": _quit}
_OF_LB = (skills, methods, tools, lookup, models, conversations, memory, public)
_LB = Commands(commands=_OF_LB)


def _lb(words: list[str]) -> None:
    try:
        _LB.main(words, "lb", standalone_mode=False)
    except click.ClickException as error:
        error.show()
    except SystemExit:
        return


def _in_hand(session: Session) -> Dataset:
    if not session.agent.datasets:
        raise InputError("No dataset yet: /add FOLDER")
    return session.agent.dataset_in_hand()


def _words(text: str) -> list[str]:
    """An apostrophe in prose is no quotation mark."""
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def _path(text: str) -> Path:
    """As typed, or quoted as a terminal does when a file is dropped on it."""
    if not text:
        raise InputError("Name a file. See /help.")
    words = _words(text)
    return Path(words[0] if len(words) == 1 else text).expanduser()
