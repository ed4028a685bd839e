"""What all routes share: the server's state, the session and source that a request names, and strict bodies."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from lb_agent.chat.memory.conversations import held_by_others, load_conversation, rename_conversation, save_conversation
from lb_agent.chat.memory.store import Conversation
from lb_agent.web.backend.jobs import JobBoard
from lb_agent.web.backend.scans import Scans
from lb_agent.web.backend.turns import TurnBoard
from lb_assets.errors import InputError, RunFailed
from lb_assets.validation import broken_rule
from lb_assets.workspace.registry import Dataset, branch, remembered_options, unused_name

UserPath = Annotated[
    str,
    Field(min_length=1, max_length=4096, description="On the machine that runs lb ui."),
    AfterValidator(os.path.expanduser),
    AfterValidator(os.path.realpath),
]

SESSION = "/api/session/{session_id}"


class Problem(BaseModel):
    detail: str


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, value: Any) -> Any:
        if any("\0" in text or text.encode(errors="ignore").decode() != text for text in _texts(value)):
            raise ValueError("a text holds a NUL character, or is not valid Unicode")
        return value


@contextmanager
def as_not_found() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def explain_errors(app: FastAPI) -> None:
    statuses = {InputError: 400, OSError: 400, RunFailed: 409, RequestValidationError: 422}

    def respond(_: Request, error: Exception) -> JSONResponse:
        status = next(status for kind, status in statuses.items() if isinstance(error, kind))
        return JSONResponse({"detail": _reason(error).encode(errors="replace").decode()}, status)

    for kind in statuses:
        app.add_exception_handler(kind, respond)


def _reason(error: Exception) -> str:
    """Never with the value that was sent, which may be a key."""
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        names = [part for part in fault["loc"][1:] if isinstance(part, str)]
        return broken_rule(f"The field {'.'.join(names)}" if names else "The request", fault)
    if isinstance(error, OSError) and error.filename:
        return f"{Path(error.filename)}: {error.strerror}."
    return str(error)


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), str):
            yield item
        elif isinstance(item, dict | list):
            pending += [*item, *item.values()] if isinstance(item, dict) else item


@dataclass
class Server:
    jobs: JobBoard = field(default_factory=JobBoard)
    turns: TurnBoard = field(default_factory=TurnBoard)
    scans: Scans = field(default_factory=Scans)
    _edits: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def editing(self, session: Conversation) -> Iterator[Conversation]:
        """The session as it is now, saved afterwards. Not during a turn, which would save its own sources over it."""
        with self._edits:
            self.turns.require_idle(session.id)
            yield (current := load_conversation(session.id))
            save_conversation(current)


def make_own(session: Conversation, dataset: Dataset) -> Dataset:
    """The session's source, for it alone to change. If another study has it too, a new analysis takes its place."""
    others = held_by_others(session.id)
    if all(other.id != dataset.id for other in others):
        return dataset
    own = branch(dataset, unused_name(dataset, "study", [*others, *session.datasets]))
    session.datasets = [own if one.id == dataset.id else one for one in session.datasets]
    for side in (one for one in session.datasets if one.side_of == dataset.id):
        side.side_of = own.id
    if session.title == dataset.title:
        rename_conversation(session.id, own.title)
    return own


def would_overwrite(session: Conversation, dataset: Dataset) -> bool:
    """Whether a run of this source would register other options for an analysis that another study has too."""
    if dataset.exists() and dataset.remembered == remembered_options(dataset.id, dataset.out):
        return False
    return any(one.id == dataset.id and one.remembered != dataset.remembered for one in held_by_others(session.id))


def find_source(session: Conversation, selector: str | None) -> Dataset:
    """By its ID, its name or its folder's name. By default the last, but for the chat's side analyses."""
    if not session.datasets:
        raise HTTPException(404, "This session has no source. Add a folder first.")
    ids = {one.id for one in session.datasets}
    own = [one for one in session.datasets if one.side_of not in ids] or session.datasets
    if selector is None:
        return own[-1]
    named = [one for one in session.datasets if selector in (one.id, one.name)]
    if len(named := named or [one for one in own if selector == one.folder.name]) != 1:
        raise HTTPException(404, f"{selector!r} does not name one source of this session. Give its ID.")
    return named[0]


async def _server(request: Request) -> Server:
    return request.app.state.server


def _session(session_id: str) -> Conversation:
    with as_not_found():
        return load_conversation(session_id)


TheServer = Annotated[Server, Depends(_server)]
TheSession = Annotated[Conversation, Depends(_session)]


async def _source(
    session: TheSession, source: Annotated[str | None, Query(description="A source's ID; by default the last.")] = None
) -> Dataset:
    return find_source(session, source)


TheSource = Annotated[Dataset, Depends(_source)]
