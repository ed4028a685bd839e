"""What a run is given: its Dagster instance, its dataset's partition, and its processors.

The instance in `LB_HOME` holds history only, and can be deleted.
"""

from collections.abc import Generator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from lb_assets.disks import file_lock
from lb_assets.formats.files import write_text
from lb_assets.graph.ownership import owning
from lb_assets.workspace.registry import registered_ids
from lb_assets.workspace.space import dagster_home

DATASET_TAG = "plasmagraph/dataset"
PARTITION_TAG = "dagster/partition"

DATASETS = dg.DynamicPartitionsDefinition(name="dataset")


class Compute(dg.ConfigurableResource):
    """The process of a run, which owns it, and the processors that it may use."""

    workers: int | None = Field(default=None, description="Processors for the scans; all by default.")
    scheduler: str | None = Field(default=None, description="The address of a Dask scheduler, to run the scans.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator["Compute"]:
        assert context.instance and context.run
        with owning(context.instance, context.run.run_id):
            yield self


_SETTINGS = f"""\
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 2
    tag_concurrency_limits:
      - key: {DATASET_TAG}
        value:
          applyLimitPerUniqueValue: true
        limit: 1
compute_logs:  # capturing output would hide the progress bar
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
storage:
  custom:
    module: lb_assets.graph.storage
    class: HostStorage
"""


def open_instance(**overrides: object) -> dg.DagsterInstance:
    """Under a lock, since processes that create the tables at once all fail. `overrides` replace settings."""
    home = dagster_home()
    with file_lock(home / "setup.lock"):
        if not (home / "dagster.yaml").exists():
            write_text(home / "dagster.yaml", _SETTINGS)
        instance = dg.DagsterInstance.local_temp(str(home), overrides)
        _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
    return instance


def add_dataset(instance: dg.DagsterInstance, dataset_id: str) -> None:
    """Give it a partition, and drop those that have left the registry, as the ID of a moved folder does."""
    partitions = DATASETS.name or ""
    for stale in set(instance.get_dynamic_partitions(partitions)) - set(registered_ids()):
        instance.delete_dynamic_partition(partitions, stale)
    instance.add_dynamic_partitions(partitions, [dataset_id])
