"""The process of one job or one turn: how it is started, and what it does.

It reads its order from standard input, and writes a JSON line an event.
The server computes nothing itself, so it stays quick, and to cancel is to end a process.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from lb_agent.autopilot.decide import Decision
from lb_agent.autopilot.requests import FollowUpRequest
from lb_agent.drivers.processes import end_child, end_with_parent, start_module
from lb_agent.drivers.runs import JOB_TAG
from lb_assets.errors import InputError, RunFailed
from lb_assets.home import lb_home
from lb_assets.workspace.progress import ON_PROGRESS
from lb_assets.workspace.registry import Dataset

Emit = Callable[[BaseModel], object]
_PHASES = {
    "analyse": "Analysing",
    "follow_up": "Following up",
    "report": "Updating the report",
    "wait": "Waiting for another run of this dataset",
}

GRACE_SECONDS = 4
DIED = "Its process ended without a result, perhaps for lack of memory. The log of lb ui may say why."


class JobOrder(BaseModel):
    """One task, one requested follow-up, or else the whole autopilot."""

    id: str
    dataset: Dataset
    task: str | None = None
    follow_up: FollowUpRequest | None = None


class TurnOrder(BaseModel):
    conversation: str
    text: str
    model: str | None
    run: bool | None
    accept: bool = False
    images: list[Path]
    confirm_images: bool


class Progress(BaseModel):
    """`share` is that of the scan's bytes, while samples are scanned."""

    type: Literal["progress"] = "progress"
    text: str
    share: float | None = None


class Outcome(BaseModel):
    type: Literal["succeeded", "failed"]
    text: str


def run_job(order: JobOrder, emit: Emit) -> None:
    from lb_agent.api import execute_assistant_task, request_follow_up
    from lb_agent.headless import run_dataset
    from lb_agent.project import ProjectProfile
    from lb_assets.workspace.outputs import current_state

    def on_step(decision: Decision) -> None:
        emit(Progress(text=_PHASES[decision.action]))

    ON_PROGRESS.set(lambda text, share: emit(Progress(text=text, share=share)))
    dataset, tags = order.dataset, {JOB_TAG: order.id}
    if order.follow_up:
        profile = ProjectProfile(dataset=dataset, data_state=current_state(dataset))
        result = request_follow_up(profile, order.follow_up, on_step=on_step, tags=tags).result
        text = (result.answer or result.blocked) if result else "Not run: the budget of follow-ups is spent."
    elif order.task:
        profile = ProjectProfile(dataset=dataset, data_state=current_state(dataset))
        done = execute_assistant_task(profile, order.task, tags=tags)
        text = done.get("answer") or done.get("blocked") or "The report is written."
    else:
        text = run_dataset(dataset, on_step=on_step, tags=tags).headline
    emit(Outcome(type="succeeded", text=text))


def run_turn(order: TurnOrder, emit: Emit) -> None:
    from lb_agent.chat.agent import Agent

    with Agent(llm=order.model, conversation=order.conversation) as agent:
        agent.ask(
            order.text,
            run=order.run,
            accept=order.accept,
            images=order.images,
            confirm_images=order.confirm_images,
            on_event=emit,
        )


def main(kind: str) -> None:
    gc.set_threshold(100_000)  # as in `lb` itself
    channel = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)  # what a library prints goes to the log

    def emit(event: BaseModel) -> None:
        channel.write(f"{event.model_dump_json()}\n")

    if kind == "turn":  # it is started ahead of its order
        for module in ("lb_agent.chat.agent", "lb_agent.chat.models.anthropic_protocol"):
            import_module(module)
    if not (order := sys.stdin.buffer.readline()):
        return
    end_with_parent()
    try:
        if kind == "turn":
            run_turn(TurnOrder.model_validate_json(order), emit)
        else:
            run_job(JobOrder.model_validate_json(order), emit)
    except (InputError, RunFailed, OSError) as error:
        emit(Outcome(type="failed", text=str(error)))


def log_path() -> Path:
    return lb_home() / "ui.log"


class Worker:
    def __init__(self, kind: Literal["job", "turn"]) -> None:
        with log_path().open("a") as log:
            self._process = start_module(__name__, kind, stdout=subprocess.PIPE, stderr=log)
        self._reader: threading.Thread | None = None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def order(self, order: BaseModel, on_line: Callable[[str], object]) -> None:
        """Returns at once. `on_line` is called from another thread."""

        def converse() -> None:
            assert self._process.stdin and self._process.stdout
            with suppress(BrokenPipeError):
                self._process.stdin.write(f"{order.model_dump_json()}\n".encode())
                self._process.stdin.flush()
            for line in self._process.stdout:
                if line.endswith(b"\n"):
                    on_line(line.decode().rstrip())

        self._reader = threading.Thread(target=converse, daemon=True)
        self._reader.start()

    def end(self, grace_seconds: float = GRACE_SECONDS) -> None:
        """Once this returns, its processes are gone and its last event has been read."""
        end_child(self._process, grace_seconds)
        if self._reader:
            self._reader.join(GRACE_SECONDS)
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(sys.argv[1])
    gc.freeze()
