"""Turns that are being answered. They go on when the page closes, and their events can be read again."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from fastapi import HTTPException

from lb_agent.web.backend.worker import DIED, Outcome, TurnOrder, Worker

_POLL_SECONDS = 0.03
_QUIET_POLLS = 500


@dataclass
class LiveTurn:
    question: str
    worker: Worker
    events: list[str] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)
    answered: threading.Event = field(default_factory=threading.Event)

    def record_event(self, line: str) -> None:
        if not self.answered.is_set():
            self.events.append(line)
            if json.loads(line)["type"] in ("turn_ended", "failed"):
                self.answered.set()

    async def stream(self) -> AsyncIterator[str]:
        """As server-sent events, from the first."""
        sent = polls = 0
        while not self.answered.is_set() or sent < len(self.events):
            for line in self.events[sent:]:
                yield f"data: {line}\n\n"
                sent += 1
            if (polls := polls + 1) % _QUIET_POLLS == 0:
                yield ":\n\n"  # keeps a tunnel open
            await asyncio.sleep(_POLL_SECONDS)


class TurnBoard:
    """Once there has been a turn, a spare worker waits with its imports done."""

    def __init__(self) -> None:
        self._turns: dict[str, LiveTurn] = {}
        self._spare: Worker | None = None
        self._lock = threading.Lock()
        self._is_closing = False

    def start(self, order: TurnOrder) -> LiveTurn:
        with self._lock:
            self.require_idle(order.conversation)
            worker, self._spare = self._spare if self._spare and self._spare.is_alive else Worker(), None
            turn = self._turns[order.conversation] = LiveTurn(order.text, worker)
        worker.order(order, turn.record_event)
        threading.Thread(target=self._watch, args=(turn,), daemon=True).start()
        return turn

    def latest(self, session: str) -> LiveTurn | None:
        return self._turns.get(session)

    def answering(self) -> dict[str, LiveTurn]:
        return {session: turn for session, turn in list(self._turns.items()) if not turn.answered.is_set()}

    def require_idle(self, session: str) -> None:
        if session in self.answering():
            raise HTTPException(409, "This conversation is still answering. Wait, or stop that turn.")

    def stop(self, session: str) -> None:
        if turn := self.answering().get(session):
            turn.stop.set()
            turn.answered.wait(30)

    def forget(self, session: str) -> None:
        self._turns.pop(session, None)

    def close(self) -> None:
        with self._lock:
            self._is_closing = True
            if self._spare:
                self._spare.end(0)
        for session in self.answering():
            self.stop(session)

    def _watch(self, turn: LiveTurn) -> None:
        while not turn.stop.wait(0.1) and turn.worker.is_alive and not turn.answered.is_set():
            pass
        with self._lock:
            if not (self._spare or self._is_closing):
                self._spare = Worker()
        turn.worker.end()
        turn.record_event(Outcome(type="failed", text="Stopped." if turn.stop.is_set() else DIED).model_dump_json())
