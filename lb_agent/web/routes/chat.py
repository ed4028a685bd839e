"""Chat: streamed turns, their history, and uploads."""

import re
import shutil
import tempfile
import uuid
from html import escape
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Response, UploadFile
from fastapi.responses import StreamingResponse
from markdown_it import MarkdownIt
from pydantic import BaseModel, Field

from lb_agent.chat.agent import MAX_MESSAGE, acceptance
from lb_agent.chat.events import Artifact, Proposal, Step, Turn
from lb_agent.chat.memory.conversations import decline_proposals, load_turns, open_proposals
from lb_agent.chat.memory.store import Conversation
from lb_agent.chat.models.profiles import require_key, resolve_profile, without_keys
from lb_agent.chat.turn import MAX_IMAGES
from lb_agent.web.backend.files import session_file
from lb_agent.web.backend.worker import TurnOrder
from lb_agent.web.routes.context import SESSION, Body, Server, TheServer, TheSession, make_own, would_overwrite
from lb_assets.errors import InputError
from lb_assets.formats.files import atomic_path

router = APIRouter(tags=["chat"])
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(["image", "link", "autolink", "reference", "entity"])
_MAX_NAME_BYTES = 200
_STREAM: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "Server-sent events, each a JSON object. Its `type` is text, tool_started, tool_progress or "
        "tool_finished, and at last turn_ended, or failed if the turn could not be made.",
        "content": {"text/event-stream": {}},
    }
}


class Message(Body):
    text: Annotated[str, Field(pattern=r"\S", max_length=MAX_MESSAGE)]
    model: str | None = Field(default=None, description="A profile; by default the chosen one.")
    run: bool | None = Field(default=None, description="Allow or forbid analyses; by default they are proposed.")
    images: list[str] = Field(default=[], max_length=MAX_IMAGES, description="Paths of uploads or figures.")
    confirm_images: bool = Field(default=False, description="Needed to send images to a remote model.")


class Acceptance(Body):
    turn: int = Field(ge=1, description="The number of the turn that made the proposals. It must be the last.")
    model: str | None = Field(default=None, description="The profile that goes on; by default that turn's.")


class ShownTurn(BaseModel):
    turn: Turn
    html: list[str] = Field(
        description="Each step's Markdown, rendered. It holds no raw HTML, link or image. A cited value is a `data` "
        "element, whose `value` is its place among the step's citations."
    )
    proposals: list[Proposal]
    artifacts: list[Artifact]
    skill_drafts: list[str]


class Markdown(Body):
    text: str = Field(max_length=200_000)


class Rendered(BaseModel):
    html: str


class Upload(BaseModel):
    name: str
    path: Path = Field(description="For a message's images, skills/ingest, or an option such as sheet.")
    size: int


@router.post(f"{SESSION}/message", response_class=StreamingResponse, responses=_STREAM)
def send_message(session: TheSession, body: Message, server: TheServer) -> StreamingResponse:
    """The turn goes on if the connection closes."""
    return _start_turn(session, body, server, [])


@router.post(f"{SESSION}/proposals", response_class=StreamingResponse, responses=_STREAM)
def accept_proposals(session: TheSession, body: Acceptance, server: TheServer) -> StreamingResponse:
    """Do what the last turn proposed, in a new turn."""
    turns = load_turns(session.id)
    proposals = open_proposals(turns) if body.turn == len(turns) else []
    return _start_turn(
        session, Message(text=acceptance(proposals), model=body.model or turns[-1].model), server, proposals
    )


@router.delete(f"{SESSION}/proposals", status_code=204)
def decline(session: TheSession, server: TheServer) -> None:
    """Leave undone what the last turn proposed."""
    server.turns.require_idle(session.id)
    decline_proposals(session.id)


def _start_turn(session: Conversation, body: Message, server: Server, accepted: list[Proposal]) -> StreamingResponse:
    key = require_key(profile := resolve_profile(body.model))
    if body.images and not (profile.local or body.confirm_images):
        raise InputError(f"An image would go to {profile.name} with every name it shows. Confirm that first.")
    in_hand = next(reversed(session.datasets), None)
    images = [session_file(session, in_hand, path) for path in body.images]
    changed = {one.dataset for one in accepted if one.kind != "run"}
    changed |= {one.side_of for one in session.datasets if one.id in changed}
    if shared := [
        one for one in session.datasets if one.id in changed or (one is in_hand and would_overwrite(session, one))
    ]:
        with server.editing(session) as current:
            for dataset in shared:
                make_own(current, dataset)
    order = TurnOrder(
        **body.model_dump(exclude={"images", "text"}),
        text=without_keys(body.text, [key]),
        conversation=session.id,
        images=images,
        accept=bool(accepted),
    )
    return StreamingResponse(server.turns.start(order).stream(), media_type="text/event-stream")


@router.get(f"{SESSION}/message/events", response_class=StreamingResponse, responses=_STREAM)
def replay_message(session: TheSession, server: TheServer) -> StreamingResponse:
    """The latest turn's events from the first, for a page that was loaded again."""
    if not (turn := server.turns.latest(session.id)):
        raise HTTPException(404, "This session has had no turn since lb ui started.")
    return StreamingResponse(turn.stream(), media_type="text/event-stream")


@router.post(f"{SESSION}/message/stop", status_code=204)
def stop_message(session: TheSession, server: TheServer) -> None:
    """Ends the turn, and any analysis that it is running."""
    server.jobs.cancel_of(session.id)
    server.turns.stop(session.id)


@router.get(f"{SESSION}/turns")
def list_turns(session: TheSession) -> list[ShownTurn]:
    return [
        ShownTurn(
            turn=turn,
            html=list(map(_rendered, turn.steps)),
            proposals=turn.proposals,
            artifacts=turn.artifacts,
            skill_drafts=[draft for use in turn.tools if use.result for draft in use.result.skill_drafts],
        )
        for turn in load_turns(session.id)
    ]


@router.post("/api/markdown")
def render_markdown(body: Markdown) -> Rendered:
    """As a turn is rendered, for a skill or its reference."""
    return Rendered(html=_MARKDOWN.render(body.text))


@router.get(f"{SESSION}/export", response_class=Response)
def export_conversation(session: TheSession, format: Literal["pdf", "html", "markdown"] = "pdf") -> Response:
    from lb_agent.chat.export import export_turns

    name = f"conversation-{session.id}.{'md' if format == 'markdown' else format}"
    with tempfile.TemporaryDirectory() as scratch:
        content = export_turns(load_turns(session.id), Path(scratch, name), one_file=True).read_bytes()
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


@router.post(f"{SESSION}/uploads", status_code=201)
def upload(session: TheSession, file: UploadFile) -> Upload:
    """One file of at most 100 MB, kept with the conversation. It never replaces another."""
    name = file.filename or ""
    if (
        not name.isprintable()
        or name[:1] in ("", ".")
        or {"/", "\\"} & set(name)
        or len(name.encode()) > _MAX_NAME_BYTES
    ):
        raise InputError(f"{name!r} cannot be a file's name. Rename the file.")
    path = session.folder / "uploads" / name
    if path.exists():
        path = path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:6]}")
    with atomic_path(path) as temporary, temporary.open("wb") as copy:
        shutil.copyfileobj(file.file, copy)
    return _describe(path)


@router.get(f"{SESSION}/uploads")
def list_uploads(session: TheSession) -> list[Upload]:
    return [_describe(path) for path in sorted((session.folder / "uploads").glob("[!.]*"))]


def _rendered(step: Step) -> str:
    """While the Markdown is read, each cited value is a word that the model cannot know, and so cannot forge."""
    word, text = f"v{uuid.uuid4().hex}", step.text
    for place, citation in reversed(list(enumerate(step.citations))):
        text = f"{text[: citation.start]}{word}{place}v{text[citation.start + len(citation.text) :]}"

    def value(found: re.Match[str]) -> str:
        return (
            f'<data value="{found[1]}">{escape(step.citations[int(found[1])].text, False)}</data>'
            if found[1]
            else found[0]
        )

    return re.sub(rf"<[^>]*>|{word}(\d+)v", value, _MARKDOWN.render(text))


def _describe(path: Path) -> Upload:
    return Upload(name=path.name, path=path, size=path.stat().st_size)
