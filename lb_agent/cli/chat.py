"""The commands that put questions to the agent: `lb ask`, `lb chat` and `lb eval`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lb_agent.cli.options import EXISTING_FILE, PATH, UnusableInput, all_of, echo_json, json_option, name_option, stated

if TYPE_CHECKING:
    from lb_agent.evaluation.scoring import TaskResult

_AGENT_OPTIONS = (
    name_option,
    click.option("--model", "llm", metavar="NAME", help="A profile of lb models, a model ID, or provider:model."),
    click.option("--resume", "conversation", metavar="ID", help="Go on with a stored conversation."),
    click.option("--mcp-config", type=EXISTING_FILE, help="A JSON file of MCP servers to use."),
    click.option("--timeout", "timeout_seconds", type=float, metavar="SECONDS", help="The time limit of a turn."),
    click.option("--max-iterations", type=int, metavar="N", help="Replies of the model in one turn."),
    click.option("--max-tokens", type=int, metavar="N", help="Tokens in one reply."),
    click.option("--temperature", type=float, metavar="N", help="For providers that have it."),
    click.option("--tools", metavar="A,B", help="Offer only these tools, for a model with a small context."),
    click.option("--no-caching", "enable_caching", flag_value=False, default=True, help="Do not cache the prompt."),
    click.option("--no-code", "enable_code_execution", flag_value=False, default=True, help="Show code; run none."),
)

_COLUMNS = {
    "tasks": ("Tasks", "d"),
    "right": ("Right", "d"),
    "blind_score": ("Blind", ".2f"),
    "net_score": ("Net score", ".2f"),
    "mean_time": ("s a task", ".1f"),
    "input_tokens": ("Tokens in", ","),
    "output_tokens": ("Tokens out", ","),
}
_SHOWN = 70
_ONLY_PROPOSED = 3  # an exit status


@click.command()
@click.argument("folders", type=PATH, nargs=-1)
@click.argument("message")
@click.option("--run/--no-run", default=None, help="Allow or forbid analyses; by default they are proposed first.")
@click.option("--image", "images", type=EXISTING_FILE, multiple=True, help="Attach an image.")
@click.option("--send-images", is_flag=True, help="Confirm that they may go to a remote model.")
@click.option("--save", type=PATH, help="Save the conversation as .md, .html or .pdf.")
@json_option
@all_of(_AGENT_OPTIONS)
def ask(
    folders: tuple[Path, ...],
    message: str,
    run: bool | None,
    images: tuple[Path, ...],
    send_images: bool,
    save: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Ask one thing in words, about these folders. The message - is read from standard input."""
    from lb_agent.chat.agent import Agent
    from lb_agent.chat.display import echo, show_proposal
    from lb_agent.chat.export import export_format
    from lb_agent.cli.shell import confirm_sending, settle_proposals

    if save:
        export_format(save)
    if missing := [folder for folder in folders if not folder.expanduser().exists()]:
        raise UnusableInput(f"There is no folder {missing[0]}. Folders come first, and then the message in quotes.")
    text = sys.stdin.read() if message == "-" else message
    with Agent(list(folders), verbose=not as_json, **stated(flags)) as agent:
        if images and not send_images and sys.stdin.isatty() and not (send_images := confirm_sending([*images], agent)):
            raise UnusableInput("Nothing was sent.")
        turn = agent.ask(text, run=run, images=images, confirm_images=send_images)
        if sys.stdin.isatty() and not turn.error:
            turn = settle_proposals(agent, run=run) or turn
        if agent.proposals and agent.conversation:
            for proposal in agent.proposals:
                show_proposal(proposal)
            how = "Pass --run, or decide" if all(one.kind == "run" for one in agent.proposals) else "Decide"
            echo(f"That was not done. {how} in: lb chat --resume {agent.conversation.id}", err=True, bold=True)
        if save:
            agent.save_conversation_history(save)
    if as_json:
        told = {"answer": turn.answer, "conversation": agent.conversation and agent.conversation.id}
        echo_json(told | {"proposals": [one.model_dump() for one in agent.proposals]} | turn.model_dump())
    if turn.error:
        raise turn.error.exception()
    if turn.proposals:
        sys.exit(_ONLY_PROPOSED)


@click.command()
@click.argument("folders", type=PATH, nargs=-1)
@all_of(_AGENT_OPTIONS)
def chat(folders: tuple[Path, ...], **flags: Any) -> None:
    """Converse about your data. /help lists the commands, and Ctrl-C stops a turn."""
    from lb_agent.cli.shell import run_liquid_agent_shell

    run_liquid_agent_shell(list(folders), **stated(flags))


@click.command("eval")
@click.option("--model", metavar="NAME", help="Score this model, as in lb ask. Without it, the autopilot is scored.")
@click.option("--answers", type=EXISTING_FILE, help="Score a table of task_type, instance_id and answer instead.")
@click.option("--eval1", "dataset_path", type=EXISTING_FILE, help="Use the tasks of a local copy of Biomni's Eval1.")
@click.option("--type", "types", metavar="A,B", multiple=True, help="Only tasks of these types.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N tasks of each type.")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="Of the simulated cohorts.")
@click.option("--timeout", type=float, metavar="SECONDS", help="The model's time limit for a task.")
@click.option("--out", type=PATH, help="A new folder for the scores and every reply.")
@click.option("--export", type=PATH, help="Run nothing; write the prompts and cohorts to this new folder.")
@json_option
def evaluation(
    model: str | None, types: tuple[str, ...], timeout: float | None, export: Path | None, as_json: bool, **flags: Any
) -> None:
    """Score the autopilot or a model on tasks with known answers."""
    from lb_agent.chat.agent import Agent
    from lb_agent.evaluation.benchmark import export_tasks, run_benchmark

    task_types = " ".join(types).replace(",", " ").split()
    if timeout is not None and not model:
        raise UnusableInput("--timeout limits a model. Give --model too.")
    if export:
        if model or flags.pop("answers") or flags.pop("out"):
            raise UnusableInput("--export runs nothing, and so takes no --model, --answers or --out.")
        path = export_tasks(export, task_types, **flags)
        click.echo(f"Fill in the column answer of {path}, and score it with --answers and the same options.")
        return
    changes: dict[str, Any] = {} if timeout is None else {"timeout_seconds": timeout}
    agent = Agent(llm=model, **changes) if model else None
    benchmark = run_benchmark(agent, task_types, on_result=_show_result, **flags)
    (echo_json if as_json else _show_scores)(benchmark)


def _show_result(result: "TaskResult") -> None:
    outcome = "right" if result.score else f"WRONG: {result.given[:_SHOWN]!r} for {result.expected[:_SHOWN]!r}"
    outcome = f"FAILED: {result.error}" if result.error else outcome
    click.echo(f"{result.task_type} {result.instance_id}: {outcome}", err=True)


def _show_scores(benchmark: Any) -> None:
    rows = benchmark["by_type"] | {"All": benchmark}
    width = max(map(len, rows))
    click.echo(f"\n{benchmark['agent']} on {benchmark['source']}\n")
    click.echo(" " * width + "".join(f"{title:>12}" for title, _ in _COLUMNS.values()))
    for name, scores in rows.items():
        cells = ("-" if scores[key] is None else format(scores[key], form) for key, (_, form) in _COLUMNS.items())
        click.echo(f"{name:{width}}" + "".join(f"{cell:>12}" for cell in cells))
    click.echo("\nBlind is the share that the best fixed answers get. The net score is the share of the rest.")
    if benchmark["failed"]:
        click.echo(f"Without an answer, and counted as wrong: {benchmark['failed']} of {benchmark['tasks']}.")
