"""Dagster's SQLite databases: always on a local disk, since their write-ahead logs cannot be shared between hosts.

This extends private classes, so Dagster is held to one minor version.
"""

import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.legacy_storage import CompositeStorage
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from filelock import FileLock

from lb_assets.graph.resources import DATASETS
from lb_assets.workspace.registry import registered_ids
from lb_assets.workspace.space import history_folder, run_pictures

_INDEX = "index"  # the shard with the events of assets; each run has one more
_OPEN_SHARDS = 8
_BUSY_SECONDS = 30


class HostStorage(CompositeStorage):
    """The place is chosen as it is opened, so one `DAGSTER_HOME` serves every host, and Dagster's own commands."""

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "HostStorage":
        folder = history_folder()
        with FileLock(folder / "setup.lock"):  # processes that create the tables at once all fail
            runs, schedules = SqliteRunStorage.from_local(str(folder)), SqliteScheduleStorage.from_local(str(folder))
            events = _PooledEventLog(folder / "runs")
        events.add_dynamic_partitions(DATASETS.name or "", registered_ids())  # they may have been added elsewhere
        return cls(runs, events, schedules, inst_data)


class _PooledEventLog(SqliteEventLogStorage):
    """Dagster's own makes an engine and syncs the file for each event, which is most of the time of a small run."""

    def __init__(self, folder: Path) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}  # the least recently used first
        self._turn = threading.RLock()
        self._tables: set[str] = set()
        self._adding = FileLock(folder / "partitions.lock")
        super().__init__(str(folder))

    def add_dynamic_partitions(self, partitions_def_name: str, partition_keys: Sequence[str]) -> None:
        with self._adding:  # Dagster looks and then inserts, which fails for the second of two processes
            super().add_dynamic_partitions(partitions_def_name, partition_keys)

    def has_table(self, table_name: str) -> bool:
        """Dagster asks before most queries, and never drops one."""
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def store_event(self, event: dg.EventLogEntry) -> None:
        super().store_event(event)
        # The UI follows a run by watching this file, which a write to its write-ahead log does not change.
        os.utime(self.path_for_shard(event.run_id))

    def delete_events(self, run_id: str) -> None:
        """With its pictures, and the results of its checks, which Dagster would leave."""
        super().delete_events(run_id)
        self._delete("asset_check_executions", run_id=[run_id])
        shutil.rmtree(run_pictures(run_id), ignore_errors=True)

    def wipe_asset_partitions(self, asset_key: dg.AssetKey, partition_keys: Sequence[str]) -> None:
        """Dagster's own can only wipe a whole asset."""
        self._delete("event_logs", asset_key=[asset_key.to_string()], partition=partition_keys)
        if self.get_materialized_partitions(asset_key):
            self.wipe_asset_cached_status(asset_key)
        else:
            self.wipe_asset(asset_key)

    def wipe_check_partition(self, asset_key: dg.AssetKey, names: Sequence[str], partition: str) -> None:
        """Dagster has no result for "not assessed", so these checks are left as if they had never run."""
        self._delete(
            "asset_check_executions", asset_key=[asset_key.to_string()], check_name=names, partition=[partition]
        )

    def _delete(self, table: str, **among: Sequence[str]) -> None:
        matches = (sqlalchemy.column(name).in_(values) for name, values in among.items())
        with self.index_connection() as connection:
            connection.execute(sqlalchemy.delete(sqlalchemy.table(table)).where(*matches))

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self.run_connection(_INDEX)

    @contextmanager
    def run_connection(self, run_id: str | None = None) -> Iterator[sqlalchemy.Connection]:
        shard = _INDEX if run_id is None else run_id
        with self._turn:
            engine = self._engines[shard] = self._engines.pop(shard) if shard in self._engines else self._open(shard)
            if len(self._engines) > _OPEN_SHARDS:
                self._engines.pop(next(iter(self._engines))).dispose()
            with engine.begin() as connection:
                yield connection

    def _open(self, shard: str) -> sqlalchemy.Engine:
        with super().run_connection(shard):  # makes its tables
            pass
        engine = sqlalchemy.create_engine(self.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS})
        # A power cut can then lose the last events, but cannot damage the file.
        sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=NORMAL"))
        return engine
