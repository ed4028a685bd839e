"""Dagster's history: each dataset's snapshot, read from asset metadata, check results and runs; and its pruning."""

import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import dagster as dg

from lb_agent.autopilot.decide import MAX_FAILURES, Snapshot
from lb_agent.autopilot.stages import split_partition_key
from lb_agent.report.stage import REPORT
from lb_assets.graph.assets import INPUTS_METADATA
from lb_assets.graph.ownership import live_runs
from lb_assets.graph.resources import DATASET_TAG, PARTITION_TAG
from lb_assets.workspace.registry import registered_ids
from lb_assets.workspace.space import history_folder, run_pictures

_CANCELLED_RUNS_READ = 100
_LAST_TICKS_SECONDS = 3600
_READ_BY_SENSORS = ("data_state", "agenda", "report")
_BLOCKING_CHECKS = [
    dg.AssetCheckKey(dg.AssetKey(stage.name), check.name)
    for stage in REPORT.ancestors()
    for check in stage.checks
    if check.blocking
]


@dataclass(frozen=True)
class Materialization:
    order: int
    run_id: str
    metadata: dict[str, Any]


def read_snapshots(instance: dg.DagsterInstance, dataset_ids: list[str]) -> dict[str, Snapshot]:
    """As if no file had changed since the data state was made, and no run had failed."""
    busy = {split_partition_key(one.dagster_run.tags.get(PARTITION_TAG, ""))[0] for one in live_runs(instance)}
    states, agendas, reports = (_latest(instance, asset, dataset_ids) for asset in _READ_BY_SENSORS)
    answers = _latest_ids(
        instance, "follow_up", (key for agenda in agendas.values() for key in agenda.metadata["pending"])
    )
    checks = instance.event_log_storage.get_asset_check_partition_info(_BLOCKING_CHECKS, partition_keys=dataset_ids)
    snapshots = {}
    for name in dataset_ids:
        state, agenda, report = states.get(name), agendas.get(name), reports.get(name)
        surveyed = state.metadata[INPUTS_METADATA] if state else None
        priorities = agenda.metadata["pending"] if agenda else {}
        pending = sorted(priorities, key=priorities.__getitem__, reverse=True)
        failed = [
            check for check in checks if check.partition_key == name and check.latest_execution_status.value == "FAILED"
        ]
        snapshots[name] = Snapshot(
            inputs=surveyed,
            surveyed_inputs=surveyed,
            planned_inputs=agenda.metadata[INPUTS_METADATA] if agenda else None,
            blocked=any(state and check.latest_check_event_storage_id > state.order for check in failed),
            pending=pending,
            # An older answer is one that the agenda did not find in the ledger.
            answered=frozenset(key for key in pending if agenda and answers.get(key, 0) > agenda.order),
            report_is_current=bool(agenda and report and report.order > agenda.order),
            stop_reason=agenda.metadata["stop_reason"] if agenda else "",
            busy=name in busy,
        )
    return snapshots


def tag_cancelled_runs(instance: dg.DagsterInstance) -> None:
    """One from the Dagster UI is tagged with its dataset by its first step, which it may not have reached."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.CANCELED]), limit=_CANCELLED_RUNS_READ):
        if DATASET_TAG not in run.tags and PARTITION_TAG in run.tags:
            instance.add_run_tags(run.run_id, {DATASET_TAG: split_partition_key(run.tags[PARTITION_TAG])[0]})


def latest_runs(instance: dg.DagsterInstance, dataset_id: str) -> tuple[int, dg.RunRecord | None]:
    """How many of the dataset's last runs have failed in a row, and its last run if that was cancelled."""
    records = instance.get_run_records(dg.RunsFilter(tags={DATASET_TAG: dataset_id}), limit=MAX_FAILURES)
    failures = len(list(takewhile(lambda one: one.dagster_run.status == dg.DagsterRunStatus.FAILURE, records)))
    return failures, next((one for one in records[:1] if one.dagster_run.status == dg.DagsterRunStatus.CANCELED), None)


def prune_history(instance: dg.DagsterInstance, before: float) -> int:
    """Delete the runs that ended before then, but for those that show each dataset as it is. Returns their number."""
    names = registered_ids()
    kept = {one.run_id for asset in _READ_BY_SENSORS for one in _latest(instance, asset, names).values()}
    kept |= {
        run.run_id for name in names for run in instance.get_runs(dg.RunsFilter(tags={DATASET_TAG: name}), limit=1)
    }
    old = [
        record.dagster_run.run_id
        for record in instance.get_run_records()
        if record.dagster_run.is_finished and (record.end_time or 0) < before and record.dagster_run.run_id not in kept
    ]
    for run_id in old:
        instance.delete_run(run_id)
        shutil.rmtree(run_pictures(run_id), ignore_errors=True)  # which only our own storage deletes with the run
        for path in (history_folder() / "runs").glob(f"{run_id}.db*"):  # Dagster empties the file, and leaves it
            path.unlink()
    _forget_what_has_gone(instance, before)
    for name in ("runs.db", "schedules.db", "runs/index.db"):
        if (path := history_folder() / name).exists():
            with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
    return len(old)


def _forget_what_has_gone(instance: dg.DagsterInstance, before: float) -> None:
    """Dagster caches which partitions are green, and keeps each tick of a sensor for a week."""
    for key in instance.get_asset_keys():
        if instance.get_materialized_partitions(key):
            instance.wipe_asset_cached_status([key])
        else:
            instance.wipe_assets([key])
    answered = instance.get_materialized_partitions(dg.AssetKey("follow_up"))
    for partition in set(instance.get_dynamic_partitions("follow_up")) - answered if not live_runs(instance) else ():
        instance.delete_dynamic_partition("follow_up", partition)
    for state in instance.all_instigator_state():
        instance.purge_ticks(state.instigator_origin_id, state.selector_id, before - _LAST_TICKS_SECONDS)


def _latest_ids(instance: dg.DagsterInstance, asset: str, keys: Iterable[str]) -> dict[str, int]:
    wanted, event = set(keys), dg.DagsterEventType.ASSET_MATERIALIZATION
    return dict(instance.get_latest_storage_id_by_partition(dg.AssetKey(asset), event, wanted)) if wanted else {}


def _latest(instance: dg.DagsterInstance, asset: str, keys: list[str]) -> dict[str, Materialization]:
    """Only those that a stage made, and none that was reported by hand."""
    return {
        key: one
        for key, one in latest_materializations(instance, asset, keys).items()
        if INPUTS_METADATA in one.metadata
    }


def latest_materializations(instance: dg.DagsterInstance, asset: str, keys: list[str]) -> dict[str, Materialization]:
    """Of each of these partitions that has one."""
    if not (ids := list(_latest_ids(instance, asset, keys).values())):
        return {}
    records = instance.fetch_materializations(
        dg.AssetRecordsFilter(dg.AssetKey(asset), storage_ids=ids), limit=len(ids)
    ).records
    return {
        event.partition: Materialization(
            record.storage_id, record.run_id, {name: entry.value for name, entry in event.metadata.items()}
        )
        for record in records
        if (event := record.asset_materialization) and event.partition
    }
