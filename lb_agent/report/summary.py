"""`summary.json`: the result for programs."""

from typing import Any

from pydantic import BaseModel

from lb_agent.autopilot.ledger import StopReason
from lb_agent.skills.loader import SkillUse
from lb_assets.stored import Stored
from lb_assets.workspace.outputs import FigureInfo

PAGES_TABLE = "tables/patient_pages.tsv"
FIGURES_FILE = "assistant/figures.json"


class LabelSummary(BaseModel):
    column: str | None
    case: str | None
    control: str | None
    counts: dict[str, int]


class Finding(BaseModel):
    kind: str
    samples: list[str]
    features: list[str]
    columns: list[str]
    matrix: str | None
    text: str


class ConceptSummary(BaseModel):
    novelty_key: str
    lifecycle_stage: str
    question: str
    verdict: str | None
    answer: str | None


class FigureIndex(Stored):
    """The report's figures, in its order. `section` is the heading above each."""

    figures: list[FigureInfo] = []


class Summary(Stored):
    """`headline` has every conclusion and doubt, led by the `answer` and its gravest `doubt`.

    `stop_reason` is None while follow-ups are still to run.
    """

    dataset: str
    headline: str
    answer: str | None = None
    doubt: str | None = None
    samples: dict[str, int]
    failed_samples: dict[str, str]
    genome_build: str | None
    options: dict[str, Any]
    label: LabelSummary
    models: list[dict[str, Any]] = []
    class_model: dict[str, Any] | None = None
    signature: dict[str, Any] | None = None
    outcome: dict[str, Any] | None = None
    findings: list[Finding]
    concepts: list[ConceptSummary]
    stop_reason: StopReason | None
    next_steps: list[str]
    input_notes: list[str]
    skills: list[SkillUse] = []
