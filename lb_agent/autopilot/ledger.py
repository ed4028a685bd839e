"""The ledger: plans, runs, evaluations and the concept book, as JSON files in the result folder."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from lb_agent.autopilot.concepts import LIFECYCLE, Concept, merge_concepts
from lb_agent.autopilot.requests import FollowUpRequest
from lb_assets.assay.findings import Question, ResultSignal
from lb_assets.formats.files import digest, write_text
from lb_assets.stored import Stored
from lb_assets.workspace.registry import Dataset, dataset_at

StopReason = Literal["nothing_new", "budget_spent", "blocked"]
_SET_ASIDE = ".damaged"


class LedgerRecord(Stored):
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))


class RunRecord(LedgerRecord):
    """One finished follow-up. It is written once and never changed."""

    concept: Concept


class RequestRecord(LedgerRecord):
    request: FollowUpRequest
    asked_by: Literal["user", "model"]


def question_key(question: Question | Concept) -> str:
    """What a request is stored under: the same for one question, however it was put."""
    return digest(question.kind, question.parameters)


class ProposalRecord(LedgerRecord):
    """What a model proposed on this evidence. `refused` has the reason for each proposal that was not taken."""

    evidence: str
    planner: str
    requests: list[FollowUpRequest] = []
    refused: list[str] = []


class EvaluationRecord(LedgerRecord):
    evidence: str
    data_state: dict[str, Any]
    result_signals: list[ResultSignal]
    analysis_concepts: list[Concept]


class Task(BaseModel):
    """`key` is `analyse`, `report`, or the run name of a follow-up."""

    key: str
    kind: str
    title: str
    novelty_key: str | None = None


class PlanChange(BaseModel):
    """How a plan differs from the one before. `transitions` has each concept's stage before and after."""

    added_tasks: list[str] = []
    removed_tasks: list[str] = []
    transitions: dict[str, tuple[str | None, str]] = {}


class Plan(LedgerRecord):
    goal: str | None = None
    tasks: list[Task]
    missing: list[str] = []
    stop_reason: StopReason | None = None
    data_state: dict[str, Any] = {}
    feature_book: list[str] = []
    plan_id: str = ""
    concept_stages: dict[str, str] = {}
    plan_novelty: PlanChange = PlanChange()


class ConceptBook(LedgerRecord):
    concepts: list[Concept]


Record = TypeVar("Record", bound=LedgerRecord)
_KINDS: dict[str, type[LedgerRecord]] = {
    "plan_": Plan, "run_": RunRecord, "result_evaluation_": EvaluationRecord, "concept_book": ConceptBook,
    "request_": RequestRecord, "proposal_": ProposalRecord,
}  # fmt: skip


class PlanLedger:
    """Read a dataset's plans, evaluations and follow-ups. A damaged record is skipped and named.

    Args:
        root: The dataset, or its input or result folder.
        name: The analysis, if the folder has several.

    Example:
        >>> PlanLedger("trial").damaged()
        []
    """

    def __init__(self, root: Dataset | Path | str, name: str | None = None) -> None:
        self.dataset = root if isinstance(root, Dataset) else dataset_at(Path(root), name)
        self.folder = self.dataset.out / "assistant" / "ledger"

    def plans(self) -> list[Plan]:
        return self._read_all("plan_", Plan)

    def evaluations(self) -> list[EvaluationRecord]:
        return self._read_all("result_evaluation_", EvaluationRecord)

    def runs(self) -> list[RunRecord]:
        return sorted(self._read_all("run_", RunRecord), key=lambda run: run.created)

    def run(self, run_name: str) -> RunRecord | None:
        return _read(self.folder / f"run_{run_name}.json", RunRecord)

    def requests(self) -> list[RequestRecord]:
        return sorted(self.requests_by_key().values(), key=lambda record: record.created)

    def requests_by_key(self) -> dict[str, RequestRecord]:
        found = {path.stem.removeprefix("request_"): _read(path, RequestRecord) for path in self._paths("request_")}
        return {key: record for key, record in found.items() if record}

    def proposal(self, evidence: str) -> ProposalRecord | None:
        return _read(self.folder / f"proposal_{evidence}.json", ProposalRecord)

    def damaged(self) -> list[str]:
        unreadable = [path for prefix, kind in _KINDS.items() for path in self._paths(prefix) if not _read(path, kind)]
        return sorted(path.name for path in [*unreadable, *self.folder.glob(f"*{_SET_ASIDE}")])

    def runs_key(self) -> str:
        """Changes when a follow-up is asked for or recorded, or any record is damaged."""
        return digest([path.name for path in (*self._paths("run_"), *self._paths("request_"))], self.damaged())

    def write_run(self, concept: Concept) -> RunRecord:
        with self.dataset.lock():
            return self.run(concept.run_name) or self._write(f"run_{concept.run_name}", RunRecord(concept=concept))

    def write_request(self, record: RequestRecord, key: str) -> RequestRecord:
        with self.dataset.lock():
            return _read(self.folder / f"request_{key}.json", RequestRecord) or self._write(f"request_{key}", record)

    def withdraw_request(self, key: str) -> None:
        """It is no longer asked. Its answer stays on record, should it be asked again of the same data."""
        with self.dataset.lock():
            if key in self.requests_by_key():
                (self.folder / f"request_{key}.json").unlink()

    def write_proposal(self, record: ProposalRecord) -> ProposalRecord:
        with self.dataset.lock():
            return self._write(f"proposal_{record.evidence}", record)

    def write_evaluation(self, evaluation: EvaluationRecord | Mapping[str, Any]) -> EvaluationRecord:
        """Also refreshes the concept book. One that repeats the last is not written again."""
        record = EvaluationRecord.model_validate(evaluation)
        with self.dataset.lock():
            last = self.evaluations()[-1:]
            if not last or last[0].model_dump(exclude={"created"}) != record.model_dump(exclude={"created"}):
                self._write(self._next_name("result_evaluation_"), record)
            self.write_concept_book()
        return record

    def write_plan(self, plan: Plan, profile: Any = None) -> Plan:
        """Records how it differs from the last plan. `profile`, if given, supplies the data state."""
        with self.dataset.lock():
            before = (self.plans() or [Plan(tasks=[])])[-1]
            stages = {concept.novelty_key: str(concept.lifecycle_stage) for concept in self.concepts()}
            keys, earlier = [task.key for task in plan.tasks], [task.key for task in before.tasks]
            change = PlanChange(
                added_tasks=[key for key in keys if key not in earlier],
                removed_tasks=[key for key in earlier if key not in keys],
                transitions={
                    k: (before.concept_stages.get(k), stage)
                    for k, stage in stages.items()
                    if before.concept_stages.get(k) != stage
                },
            )
            if (
                before.plan_id
                and change == PlanChange()
                and (before.goal, before.stop_reason) == (plan.goal, plan.stop_reason)
            ):
                return before
            name = self._next_name("plan_")
            update = {"plan_id": name, "concept_stages": stages, "plan_novelty": change}
            state = {"data_state": profile.data_state.overview()} if profile else {}
            return self._write(name, plan.model_copy(update=update | state))

    def concepts(self) -> list[Concept]:
        """Every question ever asked, at the highest stage that it reached on its latest evidence."""
        evaluated = [concept for record in self.evaluations() for concept in record.analysis_concepts]
        latest = merge_concepts(evaluated)
        answered = [run.concept for concept in latest.values() if (run := self.run(concept.run_name))]
        return list(merge_concepts([*latest.values(), *answered]).values())

    def write_concept_book(self) -> ConceptBook:
        with self.dataset.lock():
            return self._write("concept_book", ConceptBook(concepts=self.concepts()))

    def concept_memory(self) -> dict[str, Any]:
        concepts = self.concepts()
        counts = Counter(concept.lifecycle_stage for concept in concepts)
        return {
            "counts": {stage: counts[stage] for stage in LIFECYCLE},
            "concepts": [c.model_dump(mode="json") for c in concepts],
        }

    def summary(self) -> dict[str, Any]:
        plans = self.plans()
        recent = [
            plan.model_dump(mode="json", include={"plan_id", "goal", "stop_reason", "plan_novelty"})
            for plan in plans[-5:]
        ]
        counts = {"plans": len(plans), "runs": len(self.runs()), "evaluations": len(self.evaluations())}
        return counts | {"concepts": self.concept_memory()["counts"], "recent_plans": recent, "damaged": self.damaged()}

    def _paths(self, prefix: str) -> list[Path]:
        return sorted(self.folder.glob(f"{prefix}*.json"))

    def _read_all(self, prefix: str, kind: type[Record]) -> list[Record]:
        return [record for path in self._paths(prefix) if (record := _read(path, kind))]

    def _next_name(self, prefix: str) -> str:
        numbers = [int(tail) for path in self._paths(prefix) if (tail := path.stem.removeprefix(prefix)).isdecimal()]
        return f"{prefix}{max(numbers, default=0) + 1:06}"

    def _write(self, name: str, record: Record) -> Record:
        path = self.folder / f"{name}.json"
        if path.exists() and not _read(path, type(record)):
            path.replace(path.with_name(path.name + _SET_ASIDE))
        write_text(path, record.model_dump_json(indent=1))
        return record


def _read(path: Path, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
