"""The process of one turn of chat: how it is started, and what it does.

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

from lb_agent.drivers.processes import GRACE_SECONDS, end_child, end_with_parent, log_path, start_module
from lb_assets.errors import InputError, RunFailed

Emit = Callable[[BaseModel], object]
DIED = "Its process ended without a result, perhaps for lack of memory. The log of lb ui may say why."


class TurnOrder(BaseModel):
    conversation: str
    text: str
    model: str | None
    run: bool | None
    accept: bool = False
    images: list[Path]
    confirm_images: bool


class Outcome(BaseModel):
    type: Literal["failed"]
    text: str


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


def main() -> None:
    gc.set_threshold(100_000)  # as in `lb` itself
    channel = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)  # what a library prints goes to the log

    def emit(event: BaseModel) -> None:
        channel.write(f"{event.model_dump_json()}\n")

    for module in ("lb_agent.chat.agent", "lb_agent.chat.models.anthropic_protocol"):  # ahead of its order
        import_module(module)
    if not (order := sys.stdin.buffer.readline()):
        return
    end_with_parent()
    try:
        run_turn(TurnOrder.model_validate_json(order), emit)
    except (InputError, RunFailed, OSError) as error:
        emit(Outcome(type="failed", text=str(error)))


class Worker:
    def __init__(self) -> None:
        with log_path().open("a") as log:
            self._process = start_module(__name__, stdout=subprocess.PIPE, stderr=log)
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
        main()
    gc.freeze()
