"""A task, an attempt at it, and the scores of a run."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from lb_assets.stored import Stored

CANNOT_TELL, NO_EFFECT, NONE = "cannot tell", "no effect", "none"
Rule = Literal["word", "names", "number", "exact", "disease", "gene"]


class Task(BaseModel):
    """Tasks of one `question` are worded alike, but for their `subject`: a sample, a feature or a variant.

    `tolerance` is the distance allowed from a number, or the share of a list of names that may be wrong or missing.
    """

    task_type: str
    instance_id: str
    question: str
    subject: dict[str, str] = {}
    cohort: str | None = None
    prompt: str
    rule: Rule
    answer: str
    tolerance: float = 0


class Problem(BaseModel):
    """All that an agent is given. `folder` holds the cohort, if there is one, and `out` is free for results."""

    prompt: str
    folder: Path | None
    out: Path


class Attempt(BaseModel):
    """Time and tokens are None where they are not known."""

    reply: str = ""
    error: str | None = None
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class TaskResult(Attempt):
    task_type: str
    instance_id: str
    prompt: str
    expected: str
    given: str
    score: float


class Scores(BaseModel):
    """`blind_score` is what the best fixed answer to each question gets, and `net_score` the share of the rest.

    That is None where fixed answers get everything, as with a single task.
    """

    tasks: int
    right: int
    failed: int
    mean_score: float
    blind_score: float
    net_score: float | None
    mean_time: float | None
    input_tokens: int | None
    output_tokens: int | None


class Benchmark(Scores, Stored):
    """`not_run` counts the tasks that were left when a run was cut short."""

    version: str
    agent: str
    source: str
    not_run: int
    by_type: dict[str, Scores]
    results: list[TaskResult]
