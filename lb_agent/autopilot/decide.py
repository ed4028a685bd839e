"""What to run next for one dataset. The sensors and the hourly sweep all ask this one function."""

from dataclasses import dataclass, field
from typing import Literal

MAX_FAILURES = 3


@dataclass(frozen=True)
class Snapshot:
    """A dataset as its asset metadata, check results and runs show it.

    The three `*_inputs` are keys of the input files and options: as they are now, and as they were when the
    data state and the agenda were made. `cancelled` says that nothing has changed since its last run was stopped.
    """

    inputs: str | None
    surveyed_inputs: str | None = None
    planned_inputs: str | None = None
    blocked: bool = False
    pending: list[str] = field(default_factory=list)
    answered: frozenset[str] = frozenset()
    report_is_current: bool = False
    stop_reason: str = ""
    busy: bool = False
    failures: int = 0
    cancelled: bool = False
    changed_at: float = 0


@dataclass(frozen=True)
class Decision:
    action: Literal["analyse", "follow_up", "report", "wait", "stop"]
    reason: str
    follow_ups: list[str] = field(default_factory=list)


def decide(snapshot: Snapshot) -> Decision:
    if snapshot.busy:
        return Decision("wait", "a run is under way")
    if snapshot.cancelled:
        return Decision("stop", "its last run was cancelled, and nothing has changed since")
    if snapshot.failures >= MAX_FAILURES:
        return Decision("stop", f"its last {MAX_FAILURES} runs failed")
    if snapshot.inputs is None or snapshot.inputs != snapshot.surveyed_inputs:
        return Decision("analyse", "its files or options are new")
    if snapshot.blocked:
        return Decision("stop", "a blocking check failed, and its files have not changed since")
    if snapshot.planned_inputs != snapshot.surveyed_inputs:
        return Decision("analyse", "its analysis did not finish")
    if unanswered := [key for key in snapshot.pending if key not in snapshot.answered]:
        return Decision("follow_up", "its agenda has open questions", unanswered)
    if snapshot.pending or not snapshot.report_is_current:
        return Decision("report", "its report is behind its results")
    spent = ", and its budget of follow-ups is spent" if snapshot.stop_reason == "budget_spent" else ""
    return Decision("stop", f"its report is up to date{spent}")
