"""Sessions and the trash. A session is a conversation with its sources, whether or not anybody has chatted in it."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from lb_agent.chat.memory.conversations import (
    Purge,
    allow_runs,
    create_conversation,
    list_conversations,
    load_conversation,
    plan_purge,
    purge_conversation,
    rename_conversation,
    restore_conversation,
    trash_conversation,
)
from lb_agent.chat.memory.store import Conversation, ConversationInfo
from lb_agent.web.routes.context import SESSION, Body, Server, TheServer, TheSession, as_not_found, find_source
from lb_assets.workspace.outputs import SUMMARY_FILE
from lb_assets.workspace.registry import Dataset, registered_ids

router = APIRouter(tags=["sessions"])


class Source(BaseModel):
    """The sensors analyse a `watched` one again whenever its files change."""

    id: str
    name: str = Field(description="The folder's.")
    analysis: str | None = Field(description="The analysis's name, as in --name. Null for the folder's unnamed one.")
    title: str = Field(description="Both names.")
    folder: Path
    out: Path
    options: dict[str, Any] = Field(description="Those that are remembered.")
    has_results: bool
    watched: bool


class Session(ConversationInfo):
    sources: list[Source] = Field(description="The last is the one that the chat has in hand.")
    default_source: str | None = Field(description="The ID of the one that a route works on if it is given none.")
    answering: str | None = Field(description="The question that is being answered.")


class Titled(Body):
    title: str = Field(default="", max_length=1000)


class SessionChange(Body):
    title: str | None = Field(default=None, max_length=1000)
    allows_runs: bool | None = Field(default=None, description="Let the chat run analyses without proposing them.")


class Threads(Body):
    thread_ids: list[str] = Field(max_length=1000)


class ThreadStatus(BaseModel):
    id: str
    exists: bool
    trashed: bool
    answering: bool
    jobs: list[str] = Field(description="Those that are running.")


def describe_source(dataset: Dataset) -> Source:
    return Source(
        **dataset.model_dump(include={"id", "folder", "out"}),
        name=dataset.folder.name,
        analysis=dataset.name,
        title=dataset.title,
        options=dataset.remembered.stated(),
        has_results=(dataset.out / SUMMARY_FILE).exists(),
        watched=dataset.id in registered_ids() and not dataset.is_paused(),
    )


def describe_session(session: Conversation, server: Server) -> Session:
    turn = server.turns.answering().get(session.id)
    return Session(
        **session.model_dump(include=set(ConversationInfo.model_fields)),
        sources=[describe_source(dataset) for dataset in session.datasets],
        default_source=find_source(session, None).id if session.datasets else None,
        answering=turn.question if turn else None,
    )


@router.post("/api/session", status_code=201)
def create_session(server: TheServer, body: Titled | None = None) -> Session:
    """Without a title, it takes that of its first folder or question."""
    return describe_session(create_conversation(title=body.title if body else ""), server)


@router.get(SESSION)
def read_session(session: TheSession, server: TheServer) -> Session:
    return describe_session(session, server)


@router.patch(SESSION)
def change_session(session: TheSession, body: SessionChange, server: TheServer) -> Session:
    if body.title is not None:
        rename_conversation(session.id, body.title)
    if body.allows_runs is not None:
        allow_runs(session.id, body.allows_runs)
    return describe_session(load_conversation(session.id), server)


@router.get("/api/conversations")
def list_history() -> list[ConversationInfo]:
    """The latest first. Each ID is that of a session."""
    return list_conversations()


@router.post("/api/conversations/status")
def conversation_status(body: Threads, server: TheServer) -> list[ThreadStatus]:
    kept, trashed = ({one.id for one in list_conversations(trashed=which)} for which in (False, True))
    return [
        ThreadStatus(
            id=thread,
            exists=thread in kept or thread in trashed,
            trashed=thread in trashed,
            answering=thread in server.turns.answering(),
            jobs=[job.id for job in server.jobs.running() if job.session == thread],
        )
        for thread in body.thread_ids
    ]


@router.get("/api/conversations/trash")
def list_trash() -> list[ConversationInfo]:
    return list_conversations(trashed=True)


@router.post("/api/conversations/trash")
def move_to_trash(body: Threads, server: TheServer) -> list[ConversationInfo]:
    """All of them, or none. Their turns are stopped; their jobs go on. Returns the trash."""
    with as_not_found():
        threads = {load_conversation(thread).id for thread in body.thread_ids}
    for thread in threads:
        server.turns.stop(thread)
        trash_conversation(thread)
    return list_trash()


@router.post("/api/conversations/{thread_id}/restore")
def restore(thread_id: str, server: TheServer) -> Session:
    with as_not_found():
        restore_conversation(thread_id)
    return describe_session(load_conversation(thread_id), server)


@router.get("/api/conversations/{thread_id}/purge")
def preview_purge(thread_id: str) -> Purge:
    """The files that deleting it would keep and delete. Nothing is changed."""
    with as_not_found():
        return plan_purge(thread_id)


@router.delete("/api/conversations/{thread_id}/purge")
def purge(thread_id: str, server: TheServer) -> Purge:
    """Delete one that is in the trash, for good. No input or result of a dataset or another session is deleted."""
    with as_not_found():
        purged = purge_conversation(thread_id)
    server.turns.forget(thread_id)
    return purged
