"""A run's one owner is the process that executes it, whoever started that. Its one state is Dagster's.

The owner holds a lock that the system frees when it dies, logs its progress, and stops when the run is cancelled.
"""

import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

import dagster as dg
from filelock import FileLock

from lb_assets.disks import is_held
from lb_assets.workspace.progress import ON_PROGRESS

UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
INTERRUPTS = (KeyboardInterrupt, dg.DagsterExecutionInterruptedError)
GONE = "It ended early: lb ui was stopped, or its process was killed, as for lack of memory. What was finished is kept."
SILENT_SECONDS = 180
_POLL_SECONDS = 0.4
_CANCELLATIONS = {dg.DagsterEventType.RUN_CANCELING, dg.DagsterEventType.RUN_CANCELED}


@dataclass(frozen=True)
class Activity:
    """What a run is doing: `step` is an asset, and `percent` the part of a scan that is done."""

    step: str
    text: str
    percent: int | None = None

    def __str__(self) -> str:
        return f"Now at {self.step}: {self.text}" + ("" if self.percent is None else f" ({self.percent}%)")

    @classmethod
    def parse(cls, line: str) -> "Activity | None":
        """From a line of a run's log."""
        match = re.fullmatch(r"Now at (\w+): (.*?)(?: \((\d+)%\))?", line)
        return cls(match[1], match[2], int(match[3]) if match[3] else None) if match else None


@dataclass
class Owner:
    """`stop` is another way to cancel the run. `was_told` says that it was cancelled so, or in Dagster."""

    instance: dg.DagsterInstance
    run_id: str
    stop: threading.Event
    activity: Activity | None = None
    was_told: bool = False
    _was_interrupted: bool = False
    _thread: int = field(default_factory=threading.get_ident)
    _ended: threading.Event = field(default_factory=threading.Event)

    def begin(self, step: str, text: str) -> None:
        """Say what comes next. Only what lasts a moment is logged."""
        self._heed()
        self.activity = Activity(step, text)

    def _advance(self, text: str, share: float) -> None:
        self._heed()
        if self.activity and self.activity.percent != int(100 * share):
            self.activity = replace(self.activity, text=text, percent=int(100 * share))

    def _heed(self) -> None:
        """For a run that no signal has reached: only the main thread can be sent one."""
        if self.was_told:
            raise dg.DagsterExecutionInterruptedError

    def _watch(self) -> None:
        logged = None
        while not self._ended.wait(_POLL_SECONDS):
            if self.stop.is_set() or is_cancelled(self.instance, self.run_id):
                if self._was_interrupted:
                    return
                ask_to_stop(self.instance, self.run_id)
                if self._thread == threading.main_thread().ident and not self._ended.is_set():
                    signal.pthread_kill(self._thread, signal.SIGINT)
                self.was_told = True
                return
            if (activity := self.activity) != logged and (run := self.instance.get_run_by_id(self.run_id)):
                self.instance.report_engine_event(str(logged := activity), run)


_OWNER: ContextVar[Owner | None] = ContextVar("owner", default=None)


@contextmanager
def owning(instance: dg.DagsterInstance, run_id: str, stop: threading.Event | None = None) -> Iterator[Owner]:
    """Be the owner of a run, which need not have been created yet. Re-entrant."""
    if (owner := _OWNER.get()) and owner.run_id == run_id:
        yield owner
        return
    owner, marker = Owner(instance, run_id, stop or threading.Event()), _marker(instance, run_id)
    watcher = threading.Thread(target=owner._watch, daemon=True)
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        outer, listener = _OWNER.set(owner), ON_PROGRESS.set(owner._advance)
        watcher.start()
        try:
            yield owner
        finally:
            owner._ended.set()
            ON_PROGRESS.reset(listener)
            _OWNER.reset(outer)
            watcher.join()
            _forget(marker)


def note_interrupt() -> None:
    """Before the owner cancels its own run, so that it does not take that for an order, and interrupt itself again."""
    if owner := _OWNER.get():
        owner._was_interrupted = True


def is_cancelled(instance: dg.DagsterInstance, run_id: str) -> bool:
    """By its events: the status of a run that is cancelled as it starts can be overwritten by that start."""
    return bool(instance.get_records_for_run(run_id, of_type=_CANCELLATIONS, limit=1).records)


def ask_to_stop(instance: dg.DagsterInstance, run_id: str) -> bool:
    """Mark the run as being cancelled, which its owner obeys. False if it has ended."""
    if not (run := instance.get_run_by_id(run_id)) or run.is_finished:
        return False
    if run.status != dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceling(run)
    return True


def close_run(instance: dg.DagsterInstance, run_id: str, cause: str = GONE) -> None:
    """End a run that nobody will execute any further: as cancelled if that was asked for, and else as failed."""
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        if is_cancelled(instance, run_id):
            instance.report_run_canceled(run)
        else:
            instance.report_run_failed(run, cause)


def live_runs(instance: dg.DagsterInstance, launched_before: float = 0) -> list[dg.RunRecord]:
    """The runs that have not ended. One whose owner has died would stay started for ever, so it is ended here.

    A run that was launched before that time, and has found no owner yet, never will.
    """
    live = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED)):
        if _is_orphan(instance, record, launched_before):
            close_run(instance, record.dagster_run.run_id)
            _forget(_marker(instance, record.dagster_run.run_id))
        else:
            live.append(record)
    return live


def _is_orphan(instance: dg.DagsterInstance, record: dg.RunRecord, launched_before: float) -> bool:
    run = record.dagster_run
    if run.status == dg.DagsterRunStatus.QUEUED:
        return False
    if (marker := _marker(instance, run.run_id)).exists():
        return not is_held(FileLock(marker.with_suffix(".lock"))) and marker.exists()
    # Its process is starting or ending, and neither takes long.
    changed = record.update_timestamp.timestamp()
    return time.time() - changed > SILENT_SECONDS or bool(run.remote_job_origin and changed < launched_before)


def _marker(instance: dg.DagsterInstance, run_id: str) -> Path:
    return Path(instance.root_directory) / "alive" / run_id


def _forget(marker: Path) -> None:
    marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)
