"""A turn of a conversation, in no provider's terms, and the events by which a terminal or a page follows it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from lb_agent.chat import errors
from lb_assets.stored import Stored

Failure = Literal["unknown_tool", "bad_arguments", "not_allowed", "unusable_input", "failed", "stopped"]


class Artifact(BaseModel):
    """A file for the user, with a caption from code. Neither goes to a remote model."""

    kind: Literal["figure", "table", "report", "code", "file"]
    path: Path
    title: str
    caption: str = ""


class Proposal(BaseModel):
    """What a call would do, in the program's words. Nothing is done until the user accepts it.

    `listing` is the code that would run, or the lines that would be declared. `dataset` is an ID.
    """

    kind: Literal["run", "change", "declaration"]
    title: str
    facts: dict[str, str] = {}
    listing: str = ""
    dataset: str | None = None
    folder: Path | None = None

    @property
    def verb(self) -> str:
        return "Run" if self.kind == "run" else "Accept"


class Citation(BaseModel):
    """A value of a tool's result, as the program printed it. `start` is its place in the step's text."""

    text: str
    name: str
    source: str
    start: int = 0

    @property
    def line(self) -> str:
        return f"{self.text}: {self.name} ({self.source})"


class ToolResult(Stored):
    """`text` and `data` are for the user, and for a trusted model; `data` is JSON.

    `shared` is what a remote model may learn, with the marks of `privacy.marks`. Only `Gateway.result_out` reads it.
    The values of a result that has a `source` can be cited. `origin` is the key of the dataset as it then was.
    """

    text: str
    data: dict[str, Any] = {}
    shared: dict[str, Any] = {}
    artifacts: list[Artifact] = []
    skill_drafts: list[str] = []
    run_ids: list[str] = []
    failure: Failure | None = None
    proposal: Proposal | None = None
    source: str = ""
    origin: str = ""


class Usage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


class ToolUse(BaseModel):
    """One call of a tool. `arguments` and `result` have real names, and the `sent_` fields the model's handles."""

    id: str
    name: str
    arguments: dict[str, Any]
    result: ToolResult | None = None
    sent_arguments: dict[str, Any] = {}
    sent_result: str = ""


class Step(BaseModel):
    """One reply of the model, or the calls that the user `accepted`.

    `text` has real names, the values that were cited, and a mark on every other figure.
    """

    text: str = ""
    sent_text: str = ""
    tools: list[ToolUse] = []
    citations: list[Citation] = []
    accepted: bool = False


class TurnError(BaseModel):
    """Why a turn failed. `kind` names a class of `errors`."""

    kind: str
    message: str

    def exception(self) -> errors.AgentError:
        return getattr(errors, self.kind)(self.message)


class Turn(Stored):
    """A message and all that came of it. A `trusted` one was by a local model, and no remote model may read it.

    Its proposals can be accepted until the next turn, unless they were `declined`.
    """

    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    question: str
    sent_question: str = ""
    images: list[Path] = []
    model: str = ""
    trusted: bool = False
    steps: list[Step] = []
    unverified: list[str] = []
    usage: Usage = Usage()
    error: TurnError | None = None
    declined: bool = False

    @property
    def answer(self) -> str:
        return self.steps[-1].text.strip() if self.steps and not self.error else ""

    @property
    def tools(self) -> list[ToolUse]:
        return [use for step in self.steps for use in step.tools]

    @property
    def proposals(self) -> list[Proposal]:
        return [use.result.proposal for use in self.tools if use.result and use.result.proposal]

    @property
    def citations(self) -> list[Citation]:
        """Each once."""
        return list({one.line: one for step in self.steps for one in step.citations}.values())

    @property
    def artifacts(self) -> list[Artifact]:
        return list({one.path: one for use in self.tools if use.result for one in use.result.artifacts}.values())


class TextWritten(BaseModel):
    """The next piece of the answer, with real names. A cited value is a piece of its own."""

    type: Literal["text"] = "text"
    text: str
    citation: Citation | None = None


class ToolStarted(BaseModel):
    type: Literal["tool_started"] = "tool_started"
    tool: ToolUse


class ToolProgress(BaseModel):
    type: Literal["tool_progress"] = "tool_progress"
    text: str
    restarts: bool = Field(default=False, description="The text of the reply so far is taken back.")


class ToolFinished(BaseModel):
    type: Literal["tool_finished"] = "tool_finished"
    tool: ToolUse


class TurnEnded(BaseModel):
    """Always the last event, after a failure too."""

    type: Literal["turn_ended"] = "turn_ended"
    turn: Turn


TurnEvent = Annotated[TextWritten | ToolStarted | ToolProgress | ToolFinished | TurnEnded, Field(discriminator="type")]
