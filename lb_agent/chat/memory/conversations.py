"""Conversations and their turns, from the first to the purge of the trash.

A conversation owns its turns, handles, notes, links, folder and log, and no more.
"""

import json
import shutil
import sqlite3
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from lb_agent.chat.events import Proposal, Turn
from lb_agent.chat.memory.store import Conversation, ConversationInfo, now, one_line, transaction
from lb_agent.chat.privacy.gateway import blank_sent, default_log
from lb_assets.errors import InputError
from lb_assets.wording import counted
from lb_assets.workspace.registry import Dataset, after_move, branch, load_dataset, registered_ids, remembered_options

_TITLE_LENGTH = 80
_KNOWS_NAMES = "knows_names"  # not in a record from when a folder had one analysis, which its studies overwrote


def create_conversation(datasets: Iterable[Dataset] = (), *, title: str = "") -> Conversation:
    """Store a new conversation. Without a title, it takes its first question."""
    conversation = Conversation(id=uuid.uuid4().hex[:10], title=_as_title(title), datasets=list(datasets))
    with transaction() as database:
        database.execute(
            "INSERT INTO conversations VALUES (:id, :title, :created, :updated, NULL, 0, :datasets, :handles, 0)",
            _columns(conversation),
        )
    _make_folder(conversation)
    return conversation


def list_conversations(*, trashed: bool = False) -> list[ConversationInfo]:
    """The history, or else the trash; the latest first."""
    with transaction() as database:
        rows = database.execute(
            f"SELECT {', '.join(ConversationInfo.model_fields)} FROM conversations WHERE (trashed NOT NULL) = ?",
            [trashed],
        ).fetchall()
    return sorted((ConversationInfo(**row) for row in rows), key=lambda info: info.updated, reverse=True)


def load_conversation(conversation_id: str) -> Conversation:
    """Read a conversation. Its datasets have the options that it left them with, unless a run has changed those."""
    with transaction() as database:
        row = dict(conversation_row(database, conversation_id))
    row |= {"datasets": _datasets(conversation_id, json.loads(row["datasets"])), "handles": json.loads(row["handles"])}
    conversation = Conversation(**row)
    _make_folder(conversation)
    return conversation


def held_by_others(conversation_id: str) -> list[Dataset]:
    """The datasets of all other conversations, those in the trash too; the latest first."""
    return [one for other, stored in _stored_by_others(conversation_id).items() for one in _datasets(other, stored)]


def load_turns(conversation_id: str) -> list[Turn]:
    with transaction() as database:
        conversation_row(database, conversation_id)
        rows = database.execute("SELECT record FROM turns WHERE conversation = ? ORDER BY number", [conversation_id])
        return [Turn.model_validate_json(row["record"]) for row in rows]


def save_conversation(conversation: Conversation) -> None:
    """Store its datasets and handles."""
    with transaction() as database:
        _update(database, conversation, added=0)


def save_turn(conversation: Conversation, turn: Turn) -> None:
    """Add a finished or failed turn, together with the datasets and handles that it left."""
    with transaction() as database:
        title = _update(database, conversation, added=1, title=_as_title(turn.question))
        values = conversation.id, conversation.turn_count + 1, turn.model_dump_json()
        database.execute("INSERT INTO turns VALUES (?, ?, ?)", values)
    conversation.title, conversation.turn_count = title, conversation.turn_count + 1


def rename_conversation(conversation_id: str, title: str) -> None:
    if not (title := _as_title(title)):
        raise InputError("The title is empty.")
    with transaction() as database:
        conversation_row(database, conversation_id)
        database.execute("UPDATE conversations SET title = ? WHERE id = ?", [title, conversation_id])


def allow_runs(conversation_id: str, allowed: bool = True) -> None:
    """Let its analyses run without being proposed first, or take that back."""
    with transaction() as database:
        conversation_row(database, conversation_id)
        database.execute("UPDATE conversations SET allows_runs = ? WHERE id = ?", [allowed, conversation_id])


def open_proposals(turns: list[Turn]) -> list[Proposal]:
    """Those that wait for the user. Only the last turn's can."""
    return turns[-1].proposals if turns and not turns[-1].declined else []


def decline_proposals(conversation_id: str) -> None:
    if open_proposals(turns := load_turns(conversation_id)):
        values = turns[-1].model_copy(update={"declined": True}).model_dump_json(), conversation_id, len(turns)
        with transaction() as database:
            database.execute("UPDATE turns SET record = ? WHERE conversation = ? AND number = ?", values)


def conversation_line(info: ConversationInfo) -> str:
    return f"{info.id}  {info.updated.astimezone():%Y-%m-%d %H:%M}  {counted(info.turn_count, 'turn'):>9}  {info.title}"


def conversation_row(
    database: sqlite3.Connection, conversation_id: str, *, trashed: bool | None = False
) -> sqlite3.Row:
    """The row of a conversation, which must be in the trash or out of it, unless `trashed` is None."""
    row = database.execute("SELECT * FROM conversations WHERE id = ?", [conversation_id]).fetchone()
    if not row:
        raise InputError(f"There is no conversation {conversation_id!r}. See lb conversations list.")
    if row["trashed"] and trashed is False:
        raise InputError(f"{conversation_id} is in the trash. Get it back with: lb conversations restore {row['id']}")
    if trashed and not row["trashed"]:
        raise InputError(f"{conversation_id} is not in the trash.")
    return row


def _update(database: sqlite3.Connection, conversation: Conversation, *, added: int, title: str = "") -> str:
    """Store its state, unless another window has gone on: the two would give one handle to two samples."""
    row = conversation_row(database, conversation.id, trashed=None)
    if row["turn_count"] != conversation.turn_count:
        raise InputError(f"Conversation {conversation.id} has gone on elsewhere, so this was not saved. Open it again.")
    conversation.updated, title = now(), row["title"] or title
    database.execute(
        "UPDATE conversations SET title = :title, updated = :updated, turn_count = turn_count + :added,"
        " datasets = :datasets, handles = :handles WHERE id = :id",
        _columns(conversation) | {"title": title, "added": added},
    )
    return title


def _columns(conversation: Conversation) -> dict[str, object]:
    return conversation.model_dump(mode="json", include=set(ConversationInfo.model_fields)) | {
        "datasets": _as_stored(conversation.datasets),
        "handles": conversation.handles.model_dump_json(),
    }


def _as_stored(datasets: list[Dataset]) -> str:
    """Each with its options in the registry, by which a later run is noticed."""
    return json.dumps(
        [
            one.model_dump(mode="json", exclude_none=True)
            | {"registered": remembered_options(one.id, one.out).stated(), _KNOWS_NAMES: True}
            for one in datasets
        ]
    )


def _datasets(conversation_id: str, stored: list[dict[str, Any]]) -> list[Dataset]:
    """A conversation's datasets as they are now. One that has become another analysis is stored as that."""
    datasets = [_restored(one, conversation_id) for one in stored]
    if [one.id for one in datasets] != [one["id"] for one in stored]:
        text = _as_stored(datasets)
        with transaction() as database:
            database.execute("UPDATE conversations SET datasets = ? WHERE id = ?", [text, conversation_id])
    return datasets


def _restored(stored: dict[str, Any], conversation_id: str) -> Dataset:
    """It follows a move and a later run. But options that another study overwrote get an analysis of their own."""
    dataset = Dataset.model_validate(stored)
    if (moved := after_move(dataset)).id != dataset.id:
        return moved
    registered = remembered_options(dataset.id, dataset.out)
    if registered.stated() == stored.get("registered"):
        return dataset
    if not stored.get(_KNOWS_NAMES) and dataset.remembered != registered and dataset.folder.is_dir():
        others = (
            one for held in _stored_by_others(conversation_id).values() for one in held if one["id"] == dataset.id
        )
        if any(other["remembered"] == registered.stated() for other in others):
            return branch(dataset, f"study-{conversation_id}")
    return dataset.model_copy(update={"remembered": registered})


def _stored_by_others(conversation_id: str) -> dict[str, list[dict[str, Any]]]:
    with transaction() as database:
        query = "SELECT id, datasets FROM conversations WHERE id != ? ORDER BY updated DESC"
        rows = database.execute(query, [conversation_id]).fetchall()
    return {row["id"]: json.loads(row["datasets"]) for row in rows}


def _make_folder(conversation: ConversationInfo) -> None:
    for folder in (conversation.folder.parent, conversation.folder):
        folder.mkdir(mode=0o700, exist_ok=True)


def _as_title(text: str) -> str:
    title = one_line(text)
    return title if len(title) <= _TITLE_LENGTH else f"{title[:_TITLE_LENGTH].rsplit(' ', 1)[0]} ..."


def trash_conversation(conversation_id: str) -> None:
    """Hide it from the history and from linked tasks. No file moves."""
    with transaction() as database:
        conversation_row(database, conversation_id)
        database.execute("UPDATE conversations SET trashed = ? WHERE id = ?", [now().isoformat(), conversation_id])


def restore_conversation(conversation_id: str) -> None:
    with transaction() as database:
        conversation_row(database, conversation_id, trashed=True)
        database.execute("UPDATE conversations SET trashed = NULL WHERE id = ?", [conversation_id])


class Purge(BaseModel):
    """What becomes of the files in a conversation's folder when it is deleted."""

    kept: list[Path] = Field(description="Inputs and results of an analysis, or of another conversation. They stay.")
    uploads: list[Path] = Field(description="The other uploads. They are deleted.")
    made: list[Path] = Field(description="Figures, tables, reports and code that its turns made. They are deleted.")


def plan_purge(conversation_id: str) -> Purge:
    """What `purge_conversation` would keep and delete. Nothing is changed."""
    with transaction() as database:
        conversation_row(database, conversation_id, trashed=True)
    folder = ConversationInfo(id=conversation_id).folder.resolve()
    datasets = [*map(load_dataset, registered_ids()), *held_by_others(conversation_id)]
    kept = sorted({path for one in datasets for path in _paths_of(one) if path.is_relative_to(folder)})
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and not any(map(path.is_relative_to, kept))]
    uploads = [path for path in files if path.is_relative_to(folder / "uploads")]
    return Purge(kept=kept, uploads=uploads, made=[path for path in files if path not in uploads])


def _paths_of(dataset: Dataset) -> list[Path]:
    options = dataset.remembered
    with suppress(InputError, OSError):  # its lb.toml may name files too
        options = dataset.options()
    return [path.resolve() for path in (dataset.folder, dataset.out, options.sheet, *options.files()) if path]


def purge_conversation(conversation_id: str) -> Purge:
    """Delete one that is in the trash, for good, but for the files that are in use."""
    purge = plan_purge(conversation_id)
    # The files go first, so that a failure leaves it in the trash, to be purged again.
    _delete(ConversationInfo(id=conversation_id).folder, purge.kept)
    blank_sent(default_log(conversation_id))
    with transaction() as database:
        database.execute("DELETE FROM conversations WHERE id = ?", [conversation_id])
    return purge


def _delete(path: Path, kept: list[Path]) -> None:
    """Delete all under `path` but `kept`. A link is deleted, and never followed."""
    if not path.is_symlink() and path.resolve() in kept:
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    elif not any(one.is_relative_to(path.resolve()) for one in kept):
        shutil.rmtree(path)
    else:
        for child in list(path.iterdir()):
            _delete(child, kept)
