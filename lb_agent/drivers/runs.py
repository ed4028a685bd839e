"""Dagster's runs as plain records, for whoever starts, follows or cancels them."""

import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from lb_agent.autopilot.stages import split_partition_key
from lb_agent.drivers.orders import JOB_NAMES, JOB_TAG, ONE_FOLLOW_UP, Order
from lb_agent.report.stage import STAGES

if TYPE_CHECKING:
    import dagster as dg

    from lb_assets.graph.ownership import Activity

DAGSTER_PREFIX = "/dagster"
Status = Literal["queued", "running", "cancelling", "succeeded", "failed", "cancelled"]
ENDED: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
_STATUSES: dict[str, Status] = {
    "QUEUED": "queued", "CANCELING": "cancelling", "SUCCESS": "succeeded", "FAILURE": "failed", "CANCELED": "cancelled",
}  # fmt: skip
_STAGE_NAMES = [stage.name for stage in STAGES]
_STEPS = {
    JOB_NAMES["follow_up"]: _STAGE_NAMES[-3:],
    JOB_NAMES["report"]: _STAGE_NAMES[-3:],
    ONE_FOLLOW_UP: ["follow_up"],
    "add_folder": ["register_folder"],
}
_CANCEL_SECONDS = 15
_ENGINE_EVENTS_READ = 5


class Run(BaseModel):
    """`name` is its job's, such as analyse. `url` is its page in the Dagster UI."""

    id: str
    name: str
    dataset: str
    partition: str
    job: str | None
    status: Status
    created: datetime
    steps: int
    url: str
    tags: dict[str, str] = Field(default={}, exclude=True)
    ended: float | None = Field(default=None, exclude=True)

    def steps_before(self, step: str) -> int:
        """Follow-ups are answered as part of the agenda."""
        steps = _STEPS.get(self.name, _STAGE_NAMES)
        return next((steps.index(name) for name in (step, step == "follow_up" and "agenda") if name in steps), 0)


class StepEvent(BaseModel):
    """A step is an asset, such as sample_scans."""

    type: Literal["step_started", "step_succeeded", "step_failed"]
    time: datetime
    run_id: str
    step: str
    message: str = ""


class Outcome(NamedTuple):
    """`text` is the answer or why there is none, the report's headline, or the cause of a failure."""

    text: str
    unanswered: bool = False


class RunLog:
    """The Dagster instance of `lb ui`. Dagster is imported when one is made."""

    def __init__(self) -> None:
        from lb_agent.drivers.execution import job_named
        from lb_agent.drivers.launcher import open_launching_instance

        self.instance = open_launching_instance(Path.cwd())
        for name in JOB_NAMES.values():  # ahead of the first request
            job_named(name)
        self._outcomes: dict[str, Outcome] = {}
        self._reaping = threading.Lock()

    def launch(self, order: Order, tags: dict[str, str]) -> Run:
        """At once, and not through the queue: somebody is waiting for it."""
        from lb_agent.drivers.execution import create_run, new_run_id
        from lb_agent.drivers.launcher import Launch, ProcessLauncher

        run_id, launcher = new_run_id(), self.instance.run_launcher
        assert isinstance(launcher, ProcessLauncher)
        with launcher.launching(Launch(run_id=run_id, order=order)):
            create_run(self.instance, run_id, order, tags | {JOB_TAG: run_id})
        return self.runs(run_ids=[run_id])[0]

    def runs(self, limit: int | None = None, **filters: Any) -> list[Run]:
        """The latest first. `filters` are those of `dagster.RunsFilter`."""
        from dagster import RunsFilter

        return [_run(record) for record in self.instance.get_run_records(RunsFilter(**filters), limit=limit)]

    def live(self) -> list[Run]:
        """All that have not ended, however many have come since."""
        from lb_assets.graph.ownership import live_runs

        with self._reaping:
            return [_run(record) for record in live_runs(self.instance)]

    def follow_ups(self, keys: list[str]) -> dict[str, str]:
        """The ID of the run that answered each of these partitions."""
        from lb_agent.drivers.history import latest_materializations

        return {key: one.run_id for key, one in latest_materializations(self.instance, "follow_up", keys).items()}

    def activity(self, run_id: str) -> "Activity | None":
        """What its owner last said that it was doing."""
        from lb_assets.graph.ownership import Activity

        entries = self._entries(run_id, "ENGINE_EVENT", limit=_ENGINE_EVENTS_READ, ascending=False)
        return next(filter(None, (Activity.parse(entry.get_dagster_event().message or "") for entry in entries)), None)

    def outcome(self, run: Run) -> Outcome:
        """Of a run that has ended."""
        from lb_agent.drivers.execution import CANCELLED, failure_of

        if run.status == "cancelled":
            return Outcome(CANCELLED)
        if run.id not in self._outcomes:
            self._outcomes[run.id] = (
                self._result(run.id) if run.status == "succeeded" else Outcome(str(failure_of(self.instance, run.id)))
            )
        return self._outcomes[run.id]

    def events(self, run_id: str) -> list[StepEvent]:
        """An asset that the dataset lacks has none. Later events never change the earlier ones."""
        from lb_assets.graph.assets import FAILED_ASSET
        from lb_assets.graph.ownership import Activity

        events: list[StepEvent] = []

        def add(kind: Any, step: str, entry: "dg.EventLogEntry", message: str = "") -> None:
            begun = events[-1].step if events and events[-1].type == "step_started" else None
            moment = datetime.fromtimestamp(entry.timestamp, UTC)
            kinds = [("step_succeeded", begun)] if begun not in (None, step) else []
            kinds += [("step_started", step)] if begun != step else []
            events.extend(StepEvent(type=k, time=moment, run_id=run_id, step=s) for k, s in kinds)  # type: ignore[arg-type]
            if kind != "step_started":
                events.append(StepEvent(type=kind, time=moment, run_id=run_id, step=step, message=message))

        for entry in self._entries(run_id, "ENGINE_EVENT", "ASSET_MATERIALIZATION", "STEP_FAILURE"):
            event = entry.get_dagster_event()
            if event.asset_key:
                add("step_succeeded", event.asset_key.to_user_string(), entry)
            elif event.is_step_failure and (failure := event.step_failure_data.user_failure_data):
                asset = failure.metadata[FAILED_ASSET].value if FAILED_ASSET in failure.metadata else None
                add("step_failed", str(asset or event.step_key), entry, failure.description or "")
            elif (now := Activity.parse(event.message or "")) and now.step in (*_STAGE_NAMES, "follow_up"):
                add("step_started", now.step, entry)
        return events

    def cancel(self, runs: list[Run]) -> None:
        """Returns when they have ended, or after a while if their owners are slow to obey."""
        for run in sorted(runs, key=lambda run: run.status != "queued"):  # or the queue would start the next
            self.instance.run_coordinator.cancel_run(run.id)
        deadline, wanted = time.monotonic() + _CANCEL_SECONDS, {run.id for run in runs}
        while wanted & {run.id for run in self.live()} and time.monotonic() < deadline:
            time.sleep(0.2)

    def close(self) -> None:
        self.instance.run_launcher.dispose()  # first, while it can still end its runs
        self.instance.dispose()

    def _result(self, run_id: str) -> Outcome:
        """From the last asset that it made."""
        for entry in self._entries(run_id, "ASSET_MATERIALIZATION", limit=1, ascending=False):
            facts = entry.asset_materialization.metadata if entry.asset_materialization else {}
            if name := next((name for name in ("answer", "blocked", "headline") if name in facts), None):
                return Outcome(str(facts[name].value), unanswered=name == "blocked")
        return Outcome("")

    def _entries(self, run_id: str, *kinds: str, **how: Any) -> list["dg.EventLogEntry"]:
        from dagster import DagsterEventType

        found = self.instance.get_records_for_run(run_id, of_type={DagsterEventType[kind] for kind in kinds}, **how)
        return [record.event_log_entry for record in found.records]


def run_url(run_id: str) -> str:
    return f"{DAGSTER_PREFIX}/runs/{run_id}"


def _run(record: "dg.RunRecord") -> Run:
    from lb_assets.graph.resources import DATASET_TAG, PARTITION_TAG

    run = record.dagster_run
    partition = run.tags.get(PARTITION_TAG, "")
    dataset, follow_up = split_partition_key(partition)
    name = ONE_FOLLOW_UP if follow_up else run.job_name
    return Run(
        id=run.run_id,
        name=name,
        dataset=dataset or run.tags.get(DATASET_TAG, ""),
        partition=partition,
        job=run.tags.get(JOB_TAG),
        status=_STATUSES.get(run.status.value, "running"),
        created=record.create_timestamp,
        steps=len(_STEPS.get(name, _STAGE_NAMES)),
        url=run_url(run.run_id),
        tags=dict(run.tags),
        ended=record.end_time,
    )
