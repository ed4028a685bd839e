"""The two sensors and the hourly sweep. They ask `decide()` about each dataset, and all work is done in runs."""

import json
import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any, NamedTuple

import dagster as dg

from lb_agent.autopilot.decide import Decision, Snapshot, decide
from lb_agent.autopilot.stages import EVALUATION
from lb_agent.drivers.history import latest_runs, read_snapshots, tag_cancelled_runs
from lb_agent.drivers.jobs import JOBS
from lb_agent.drivers.orders import LOOP_TAG
from lb_assets.errors import InputError
from lb_assets.graph.resources import DATASET_TAG, DATASETS
from lb_assets.stages.inputs import watch_inputs
from lb_assets.survey.inventory import last_change
from lb_assets.wording import listing
from lb_assets.workspace.outputs import SUMMARY_FILE
from lb_assets.workspace.registry import Dataset, load_dataset, registered_ids
from lb_assets.workspace.stage import are_current

SETTLE_SECONDS = 10
TICK_SECONDS = 20  # for listing folders; Dagster ends a tick after 60
FOLDER_SECONDS = 5
_STOPPED_AT = "plasmagraph/stopped_at"  # on a cancelled run: the key of the files and options that were left alone
_UNLISTED = Decision("wait", "its folder is still being listed")
_CHANGING = Decision("wait", "its files are still changing")


class _Listing(NamedTuple):
    """The key of a dataset's files and options, and when a file last changed.

    `is_stale` says that work is left on results that are out of date, as they are after an upgrade.
    """

    inputs: str
    changed_at: float
    is_stale: bool


# Those that have outlasted a tick, for the next one to collect.
_listings: dict[str, Future[_Listing]] = {}


@dg.sensor(
    jobs=[JOBS["follow_up"], JOBS["report"]],
    minimum_interval_seconds=5,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description=(
        "Reads each dataset's asset metadata and check results. Where a run has left questions open, as materializing "
        "assets does, it requests the follow-ups and a fresh report."
    ),
)
def agent_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    snapshots = read_snapshots(context.instance, registered_ids())
    decisions = {name: decide(snapshot) for name, snapshot in snapshots.items()}
    wanting = {name: snapshots[name] for name, wish in decisions.items() if wish.action in ("follow_up", "report")}
    for name, seen in _with_folders(context.instance, wanting):
        decisions[name] = seen if isinstance(seen, Decision) else decide(seen)
    return _result(decisions, ("follow_up", "report"))


@dg.sensor(
    job=JOBS["analyse"],
    minimum_interval_seconds=5,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description=(
        f"Notices new or changed files in the watched folders, and analyses them once they have not changed for "
        f"{SETTLE_SECONDS} s. Work that was cancelled is left alone until its files change."
    ),
)
def folder_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    snapshots, decisions = read_snapshots(context.instance, registered_ids()), {}
    cursor = {name: known for name, known in json.loads(context.cursor or "{}").items() if name in snapshots}
    for name, seen in _with_folders(context.instance, snapshots):
        if isinstance(seen, Decision):
            decisions[name] = seen
            continue
        if name not in cursor or cursor[name]["inputs"] != seen.inputs:
            cursor[name] = {"inputs": seen.inputs, "since": time.time(), "requested": False}
        known: dict[str, Any] = cursor[name]
        decisions[name] = decide(seen if known["requested"] else replace(seen, failures=0))
        if decisions[name].action == "analyse":
            if time.time() - known["since"] < SETTLE_SECONDS:
                decisions[name] = _CHANGING
            else:
                known["requested"] = True
    return _result(decisions, ("analyse",), cursor=json.dumps(cursor))


def _sweep(action: str) -> dg.ScheduleDefinition:
    """A schedule has one job, so the sweep is one schedule for each. It retries what the sensors gave up."""

    @dg.schedule(
        name=f"sweep_{action}",
        job=JOBS[action],
        cron_schedule=f"{20 * list(JOBS).index(action)} * * * *",
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Each hour, {JOBS[action].name} for every dataset that needs it, even after three failed runs.",
    )
    def sweep(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        snapshots, decisions = read_snapshots(context.instance, registered_ids()), {}
        for name, seen in _with_folders(context.instance, snapshots):
            if seen is _UNLISTED:  # a run has the time to list it, and reuses what is unchanged
                decisions[name] = Decision("analyse", "its folder is too slow to watch")
            elif isinstance(seen, Decision):
                decisions[name] = seen
            elif time.time() - seen.changed_at < SETTLE_SECONDS:
                decisions[name] = _CHANGING
            else:
                decisions[name] = decide(replace(seen, failures=0))
        if not (names := [name for name, decision in decisions.items() if decision.action == action]):
            return dg.SkipReason(_reasons(decisions))
        context.instance.add_dynamic_partitions(DATASETS.name or "", names)
        return [_request(name) for name in names]

    return sweep


def _with_folders(
    instance: dg.DagsterInstance, snapshots: dict[str, Snapshot]
) -> Iterator[tuple[str, Snapshot | Decision]]:
    """Each snapshot with what its folder and its last runs tell, or else why the dataset is left alone.

    A folder that is slow, or has gone, does not hold up the others. Their order is random, so that each gets its turn.
    """
    deadline = time.monotonic() + TICK_SECONDS
    if snapshots:
        tag_cancelled_runs(instance)
    for name in random.sample(list(snapshots), len(snapshots)):
        try:
            yield name, _look(instance, load_dataset(name), snapshots[name], deadline - time.monotonic())
        except (InputError, OSError) as error:
            yield name, Decision("stop", str(error).rstrip("."))


def _look(instance: dg.DagsterInstance, dataset: Dataset, snapshot: Snapshot, seconds: float) -> Snapshot | Decision:
    if dataset.is_paused():
        return Decision("stop", "it is not watched")
    if snapshot.busy or dataset.is_locked():
        _listings.pop(dataset.id, None)
        return decide(replace(snapshot, busy=True))
    failures, cancelled = latest_runs(instance, dataset.id)
    if not (listed := _listed(dataset, snapshot, min(seconds, FOLDER_SECONDS))):
        return decide(replace(snapshot, cancelled=True)) if cancelled else _UNLISTED
    inputs, changed_at, is_stale = listed
    if is_stale or (snapshot.report_is_current and not (dataset.out / SUMMARY_FILE).exists()):
        snapshot = replace(snapshot, planned_inputs=None)  # the result folder is the truth
    is_stopped = bool(
        cancelled and _is_as_it_was_left(instance, cancelled, inputs, max(changed_at, dataset.saved_at()))
    )
    return replace(snapshot, inputs=inputs, changed_at=changed_at, failures=failures, cancelled=is_stopped)


def _is_as_it_was_left(instance: dg.DagsterInstance, cancelled: dg.RunRecord, inputs: str, changed_at: float) -> bool:
    """Whether the dataset has not changed, or been added again, since that run was cancelled."""
    run = cancelled.dagster_run
    if changed_at > (cancelled.end_time or 0):
        return False
    if _STOPPED_AT not in run.tags:  # times do not show that a file has gone
        instance.add_run_tags(run.run_id, {_STOPPED_AT: inputs})
    return run.tags.get(_STOPPED_AT, inputs) == inputs


def _listed(dataset: Dataset, snapshot: Snapshot, seconds: float) -> _Listing | None:
    """None if it takes longer."""

    def list_files(result: Future[_Listing]) -> None:
        try:
            is_begun = decide(snapshot).action in ("follow_up", "report")
            is_stale = is_begun and not are_current(EVALUATION.ancestors(), dataset)
            result.set_result(_Listing(watch_inputs(dataset), last_change(dataset.folder), is_stale))
        except Exception as error:
            result.set_exception(error)

    if dataset.id not in _listings:
        if seconds <= 0:
            return None
        _listings[dataset.id] = Future()
        threading.Thread(target=list_files, args=(_listings[dataset.id],), daemon=True).start()
    done, _ = wait([pending := _listings[dataset.id]], max(seconds, 0))
    if not done:
        return None
    _listings.pop(dataset.id, None)
    return pending.result()


def _request(dataset_id: str, job: str | None = None) -> dg.RunRequest:
    """No run key: work that is done is found in the ledger, and a killed run must be free to run again."""
    return dg.RunRequest(job_name=job, partition_key=dataset_id, tags={DATASET_TAG: dataset_id, LOOP_TAG: "true"})


def _result(decisions: dict[str, Decision], actions: tuple[str, ...], cursor: str | None = None) -> dg.SensorResult:
    wanted = {name: JOBS[decision.action].name for name, decision in decisions.items() if decision.action in actions}
    if not wanted:
        return dg.SensorResult(skip_reason=_reasons(decisions), cursor=cursor)
    return dg.SensorResult(
        [_request(name, job) for name, job in wanted.items()],
        dynamic_partitions_requests=[DATASETS.build_add_request(list(wanted))],
        cursor=cursor,
    )


def _reasons(decisions: dict[str, Decision]) -> str:
    """Why each dataset gets no run from this tick."""
    names = defaultdict(list)
    for name, decision in sorted(decisions.items()):
        sensor = "folder_sensor" if decision.action == "analyse" else "agent_sensor"
        names[decision.reason + (f", which is for {sensor}" if decision.action in JOBS else "")].append(name)
    lines = [f"{listing(alike, 5)}: {reason}." for reason, alike in names.items()]
    return " ".join(lines) or "No folder has been added. Launch the job add_folder, or run lb add."


SWEEPS = [_sweep(action) for action in JOBS]
