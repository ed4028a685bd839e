"""Jobs: Dagster's runs, as the page and the HTTP API show them. A job has no state but that of its run."""

import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field, ValidationError

from lb_agent.drivers.orders import KIND_TAG, SESSION_TAG, Order
from lb_agent.drivers.runs import ENDED, Run, RunLog, Status, StepEvent
from lb_assets.home import lb_home
from lb_assets.stored import Stored
from lb_assets.workspace.registry import Dataset

Kind = Literal["autopilot", "task", "follow_up", "run"]
Asker = Literal["page", "chat", "sensor", "sweep", "dagster", "command"]
# The first of these tags that a run has says who asked for it.
_ASKERS: dict[str, Asker] = {
    "dagster/parent_run_id": "dagster",
    KIND_TAG: "page",
    SESSION_TAG: "chat",
    "dagster/sensor_name": "sensor",
    "dagster/schedule_name": "sweep",
    "dagster/backfill": "dagster",
    "dagster/from_ui": "dagster",
}


class Progress(BaseModel):
    """`share` is that of the scan's bytes, while samples are scanned."""

    type: Literal["progress"] = "progress"
    text: str
    share: float | None = None


class Job(Stored):
    """`message` is the headline, the answer or the cause of a failure. `step` is the asset being made."""

    id: str
    kind: Kind
    dataset: str
    session: str | None = None
    asked_by: Asker = "page"
    status: Status = "running"
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    progress: Progress = Progress(text="Starting")
    step: str | None = None
    steps_done: int = Field(default=0, description="Of the run, which has `steps`.")
    runs: list[Run] = Field(default=[], description="Its Dagster run. A job that release 0.1.0 stored has several.")
    message: str = ""
    unanswered: bool = Field(default=False, description="It ran, but its question was blocked or over the budget.")


class JobRecord(BaseModel):
    """A job with its events, as release 0.1.0 stored it."""

    job: Job
    events: list[StepEvent] = []


class JobBoard:
    def __init__(self) -> None:
        self._starting, self._opening = threading.Lock(), threading.Lock()
        self._log: RunLog | None = None

    def log(self) -> RunLog:
        with self._opening:
            self._log = self._log or RunLog()
            return self._log

    def start(self, session: str, kind: Kind, order: Order) -> Job:
        with self._starting:
            self.require_idle(order.dataset)
            return self._job(self.log().launch(order, {SESSION_TAG: session, KIND_TAG: kind}))

    def require_idle(self, dataset: Dataset) -> None:
        """Of what a session asked for. A job waits for any other run."""
        if job := next((job for job in self.running() if job.dataset == dataset.id and job.session), None):
            raise HTTPException(409, f"Job {job.id} is running on this dataset. Wait for it, or cancel it.")

    def running(self) -> list[Job]:
        return [self._job(run) for run in self.log().live()]

    def read(self, job_id: str) -> Job:
        if record := _stored(job_id):
            return record.job
        if not (runs := [run for run in self.log().live() if run.id == job_id] or self.log().runs(run_ids=[job_id])):
            raise HTTPException(404, f"There is no job {job_id!r}.")
        return self._job(runs[0])

    def events(self, job_id: str) -> list[StepEvent]:
        return record.events if (record := _stored(job_id)) else self.log().events(job_id)

    def recent(self, limit: int) -> list[Job]:
        """The latest first: a queued run can end after a younger one. Those that are running are always among them."""
        stored = _stored_ids()
        runs = {run.id: run for run in (*self.log().live(), *self.log().runs(limit)) if run.job not in stored}
        jobs = [*map(self._job, runs.values()), *(record.job for record in map(_stored, stored[-limit:]) if record)]
        jobs.sort(key=_last_news, reverse=True)
        return [job for place, job in enumerate(jobs) if place < limit or job.status not in ENDED]

    def cancel(self, job_id: str) -> Job:
        """With all else that is running or queued on its dataset, which would only take up the same work."""
        if (job := self.read(job_id)).status not in ENDED:
            self._cancel([job])
        return self.read(job_id)

    def cancel_of(self, session: str) -> None:
        """What its chat is running."""
        self._cancel([job for job in self.running() if (job.session, job.asked_by) == (session, "chat")])

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _cancel(self, jobs: list[Job]) -> None:
        ids, datasets = {job.id for job in jobs}, {job.dataset for job in jobs if job.dataset}
        self.log().cancel([run for run in self.log().live() if run.id in ids or run.dataset in datasets])

    def _job(self, run: Run) -> Job:
        asker: Asker = next((asker for tag, asker in _ASKERS.items() if tag in run.tags), "command")
        job = Job(
            id=run.id,
            kind=run.tags[KIND_TAG] if asker == "page" else "run",  # type: ignore[arg-type]
            dataset=run.dataset,
            session=run.tags[SESSION_TAG] if asker in ("page", "chat") else None,
            asked_by=asker,
            status=run.status,
            created=run.created,
            runs=[run],
        )
        if run.status in ENDED:
            job.message, job.unanswered = self.log().outcome(run)
            job.progress = Progress(text="Finished")
            job.steps_done = run.steps if run.status == "succeeded" else 0
        elif run.status == "queued":
            job.progress = Progress(text="Waiting for its turn")
        elif now := self.log().activity(run.id):
            share = None if now.percent in (None, 100) else (now.percent or 0) / 100
            job.progress, job.steps_done = Progress(text=now.text, share=share), run.steps_before(now.step)
            job.step = None if now.step == "start" else now.step
        return job


def _last_news(job: Job) -> float:
    return (job.runs and job.runs[-1].ended) or job.created.timestamp()


def _stored_folder() -> Path:
    return lb_home() / "jobs"


def _stored_ids() -> list[str]:
    return sorted(path.stem for path in _stored_folder().glob("[!.]*.json"))


def _stored(job_id: str) -> JobRecord | None:
    """If it never ended, its `lb ui` was killed."""
    if job_id not in _stored_ids():
        return None
    try:
        record = JobRecord.model_validate_json((_stored_folder() / f"{job_id}.json").read_bytes())
    except ValidationError:
        return None
    if record.job.status not in ENDED:
        record.job.status, record.job.message = "cancelled", "lb ui was stopped. What was finished is kept."
    return record
