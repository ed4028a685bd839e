"""The gateway: an allow-list for what tools found, handles for what people wrote, and a log of all that left."""

import json
import os
import unicodedata
from collections.abc import Callable, Iterable
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from pydantic import Field

from lb_agent.chat.privacy.finder import Found, NameFinder
from lb_agent.chat.privacy.marks import MARK, MIN_PEOPLE, Handles, Marked, singles_out, with_handles
from lb_agent.chat.privacy.names import KnownNames
from lb_agent.chat.privacy.surnames import proper_nouns
from lb_agent.knowledge.vocabulary import is_plain
from lb_assets.home import lb_home
from lb_assets.stored import Stored
from lb_assets.survey.state import DataState
from lb_assets.workspace.registry import Dataset

WITHHELD = "withheld"
TOO_FEW = (
    f"withheld: alone or with earlier results, it would describe fewer than {MIN_PEOPLE} people. "
    "The user can see it on their machine."
)
HANDLES_EXPLAINED = (
    "Private names reach you as handles, such as [sample#h3] or [path#h1]. Write a handle exactly as it is, in "
    "answers and in tool arguments: the user sees the real name. Do not guess what one stands for."
)


class Sent(Stored):
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    destination: str
    body: Any


class Result(Protocol):
    data: dict[str, Any]
    shared: dict[str, Any]


class Gateway:
    """One for each conversation. Store `handles` with it, and give them back to go on.

    A `trusted` gateway lets everything through, and only logs: for a model that the user has declared local.
    Any other raises `NamesUnknown`, and so sends nothing, while a file that may name people cannot be read.
    Keep the model's own words as they came, and what went out as it went, for the next request.
    """

    def __init__(
        self,
        datasets: Iterable[Dataset] = (),
        *,
        handles: Handles | None = None,
        trusted: bool = False,
        log: Path | None = None,
    ) -> None:
        self.handles, self.trusted, self.log = handles or Handles(), trusted, log or default_log()
        self._known, self._handles_known = KnownNames(self.handles.known), 0
        for dataset in datasets:
            self.learn(dataset)

    def learn(self, dataset: Dataset, state: DataState | None = None) -> None:
        """Know a dataset's private names from now on. Without `state`, they are read when first needed."""
        self._known.learn(dataset, state)

    def untrusted(self) -> "Gateway":
        """The same gateway, for what goes to an outside server whatever the model."""
        gateway = copy(self)
        gateway.trusted = False
        return gateway

    def text_out(self, text: str, *, guess_names: bool = False) -> str:
        """What a person wrote, with a handle for each private name, path, date and so on in it.

        With `guess_names`, so is each proper noun that may be a person's name.
        A folder or table that it names is learnt under a local model too, for look-ups and outside MCP servers.
        """
        self._known.notice_changes()
        paths = [found.name for found in NameFinder().find(text) if found.kind == "path"]
        for path in [*paths, *(name for handle, name in self.handles.names.items() if handle.startswith("[path"))]:
            self._known.learn_path(path)
        return text if self.trusted else self._hide(text, guess_names)

    def stored_text_out(self, text: str, *, guess_names: bool = False) -> str:
        """`text_out` for a text in which a model's handles were restored."""
        return text if self.trusted else self.text_out(with_handles(text, self.handles), guess_names=guess_names)

    def result_out(self, result: Result) -> str:
        """A tool's result as JSON text. Call it once for each result, and keep the text."""
        return json.dumps(result.data if self.trusted else self.release(result.shared), ensure_ascii=False, default=str)

    def release(self, shared: Any) -> Any:
        """What may leave of a value that has the marks of `privacy.marks`."""
        self._known.read()
        self._known.notice_duplicates()
        return self._release(shared, None)

    def text_in(self, text: str) -> str:
        return self.handles.restore(text)

    def arguments_in(self, arguments: Any) -> Any:
        return _map_text(arguments, self.text_in)

    def arguments_out(self, arguments: Any) -> Any:
        """Any JSON that a person or the model wrote, such as the arguments for another MCP server."""
        return arguments if self.trusted else _map_text(arguments, self._hide)

    def holds_private(self, text: str) -> bool:
        """Whether `text_out` would hide a part of it from a model that is not trusted."""
        return bool(self._find(unicodedata.normalize("NFC", text)))

    def record(self, destination: str, body: Any) -> None:
        """Log a request's body before it is sent. Headers, which hold the key, are never given."""
        append_sent(self.log, Sent(destination=destination, body=body))

    def _hide(self, text: str, guess_names: bool = False) -> str:
        text, pieces, position = unicodedata.normalize("NFC", text), [], 0
        for found in self._find(text, proper_nouns(text) if guess_names else ()):
            pieces += [text[position : found.start], self.handles.handle_of(found.kind, found.name)]
            position = found.end
        return "".join([*pieces, text[position:]])

    def _find(self, text: str, suspected: Iterable[Found] = ()) -> list[Found]:
        """Whatever has had a handle is private from then on. An absolute path is known by its shape."""
        self._known.read()
        if len(self.handles.names) != self._handles_known:
            names = (name for name in self.handles.names.values() if not is_plain(name) and not name.startswith("/"))
            self._known.finder.add(dict.fromkeys(names, "text"))
            self._handles_known = len(self.handles.names)
        return self._known.finder.find(text, suspected)

    def _release(self, value: Any, scope: Marked | None) -> Any:
        if isinstance(value, dict) and MARK in value:
            return self._release_marked(value, scope)
        if isinstance(value, dict):
            return {self._key(key): self._release(item, scope) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._release(item, scope) for item in value]
        if isinstance(value, str):
            kind = next((found.kind for found in self._find(value)), None)
            return value if is_plain(value) and not kind else self.handles.handle_of(kind or "item", value)
        is_allowed = value is None or isinstance(value, int) or (isinstance(value, float) and scope is not None)
        return value if is_allowed else WITHHELD

    def _key(self, key: str) -> str:
        """A key as it may leave. One that is not the program's own word has come from the data, and gets a handle."""
        is_field = key.isidentifier() and key.islower() and (is_plain(key) or not self._find(key))
        return key if is_field else self.handles.handle_of("item", key)

    def _release_marked(self, marked: Marked, scope: Marked | None) -> Any:
        value = marked["value"]
        match marked[MARK]:
            case "public":
                return value
            case "written":
                return _map_text(value, self._hide)
            case "named" if not self._find(value):
                return value
            case "named" | "private":
                return self.handles.handle_of(marked["kind"], value)
            case "aggregate" if self._may_describe(marked):
                released = self._released(marked)
                released += [group for group in map(sorted, marked["groups"]) if group not in released]
                return self._release(value, marked)
            case "aggregate" if marked["otherwise"] is not None and self._may_describe(marked, alone=True):
                return {"numbers": TOO_FEW, "conclusion": self._release(marked["otherwise"], None)}
            case "without" if scope and (not marked["missing"] or self._may_describe(scope, marked["missing"])):
                return self._release(value, scope)
        return TOO_FEW

    def _may_describe(self, scope: Marked, missing: Iterable[str] = (), *, alone: bool = False) -> bool:
        people, groups = self._known.people.get(self._folder_id(scope)), scope["groups"]
        if people is None or not groups or not all(groups):
            return False
        return not singles_out(groups if alone else [*self._released(scope), *groups], people, set(missing))

    def _released(self, scope: Marked) -> list[list[str]]:
        """Of all analyses of the folder, or two of them would give a person away by their difference."""
        return self.handles.released.setdefault(f"{self._folder_id(scope)}/{scope['topic']}", [])

    def _folder_id(self, scope: Marked) -> str:
        return self._known.folder_ids.get(scope["dataset"], "")


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_map_text(key, change): _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def default_log(conversation_id: str | None = None) -> Path:
    """The log of a conversation, or else of the day."""
    return lb_home() / "sent" / f"{conversation_id or datetime.now(UTC).date()}.jsonl"


def append_sent(path: Path, sent: Sent) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as log:
        log.write(sent.model_dump_json().encode() + b"\n")


def blank_sent(path: Path) -> None:
    """Keep when and where each request went, without what it said."""
    if path.exists():
        with path.open("rb") as log:
            heads = [line.partition(b',"body":')[0] for line in log]  # not parsed: a killed writer may have cut one
        path.write_bytes(b"".join(head + b',"body":null}\n' for head in heads))


def read_sent() -> list[Sent]:
    """Every logged request, the oldest first."""
    lines = [line for path in default_log().parent.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    return sorted(map(Sent.model_validate_json, lines), key=lambda sent: sent.time)
