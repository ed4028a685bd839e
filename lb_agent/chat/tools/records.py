"""A tool, what it is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from lb_agent.chat.privacy.gateway import Gateway
from lb_assets.errors import AdvisedError
from lb_assets.stored import Stored
from lb_assets.workspace.registry import Dataset

Failure = Literal["unknown_tool", "bad_arguments", "not_allowed", "unusable_input", "failed", "stopped"]


class Arguments(BaseModel):
    """The base of every tool's arguments."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Artifact(BaseModel):
    """A file for the user. Its caption comes from code. Neither goes to a remote model."""

    kind: Literal["figure", "table", "report", "code", "file"]
    path: Path
    title: str
    caption: str = ""


class ToolResult(Stored):
    """`text` and `data` are for the user, and for a trusted model; `data` is JSON.

    `shared` is what a remote model may learn, with the marks of `privacy.marks`. Only `Gateway.result_out` reads it.
    """

    text: str
    data: dict[str, Any] = {}
    shared: dict[str, Any] = {}
    artifacts: list[Artifact] = []
    skill_drafts: list[str] = []
    run_ids: list[str] = []
    failure: Failure | None = None


class ToolError(AdvisedError):
    """A failure with advice for the model. Of any other error, a remote model learns only that it happened."""

    def __init__(self, advice: str, detail: str = "", failure: Failure = "bad_arguments") -> None:
        super().__init__(advice, detail)
        self.failure = failure


@dataclass
class ToolContext:
    """One conversation, as its tools see it. `scan_dataset` adds to `datasets`; the last is the one in hand.

    `out` is the conversation's own folder. `settings` are the agent's, and None under `lb mcp`. Setting `stop` ends an
    analysis during its scan of reads, or else after its current Dagster run. Without `may_run`, tools that run an
    analysis are refused; without `may_open`, so is a folder that is not among `datasets`.
    """

    out: Path
    datasets: list[Dataset] = field(default_factory=list)
    gateway: Gateway = field(default_factory=Gateway)
    settings: Any = None
    conversation_id: str | None = None
    stop: Event = field(default_factory=Event)
    may_run: bool = True
    may_open: bool = True
    results_root: Path | None = None  # for datasets that have no result folder yet; by default that of `lb run`
    workers: int | None = None
    on_progress: Callable[[str], object] = id

    def __post_init__(self) -> None:
        for dataset in self.datasets:
            self.gateway.learn(dataset)


@dataclass(frozen=True)
class Tool:
    """`function` takes an instance of `arguments` and the context.

    A tool that `needs_conversation` is not served by `lb mcp`. One that `writes` changes something on this machine
    without running an analysis, and one that `goes_online` asks a public database.
    """

    name: str
    description: str
    arguments: type[BaseModel]
    function: Callable[[Any, ToolContext], ToolResult]
    runs_analysis: bool = False
    writes: bool = False
    goes_online: bool = False
    needs_conversation: bool = False

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        """The JSON schema of its arguments, without what only costs tokens."""
        schema = _lean(self.arguments.model_json_schema())
        return {key: value for key, value in schema.items() if key != "description"}


def _lean(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if len(choices := [one for one in schema.get("anyOf", []) if one != {"type": "null"}]) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | choices[0]
    kept = {key: value for key, value in schema.items() if value is not None}
    return {key: _lean(value) for key, value in kept.items() if not (key == "title" and isinstance(value, str))}
