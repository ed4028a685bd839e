"""Create a Dagster run, execute it in this process, and say why it failed."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from threading import Event
from typing import Any

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run

from lb_agent.drivers.orders import Order
from lb_assets.errors import InputError, RunCancelled, RunFailed
from lb_assets.graph.assets import INPUT_ERROR
from lb_assets.graph.ownership import INTERRUPTS, Owner, ask_to_stop, close_run, is_cancelled, note_interrupt, owning
from lb_assets.graph.resources import DATASET_TAG, PARTITION_TAG, add_dataset

DEFINITIONS = "lb_agent.definitions"
LOCATION = "plasmagraph"
CANCELLED = "Cancelled. What was finished is kept."
_FAILURES = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}


def new_run_id() -> str:
    return str(uuid.uuid4())


def job_named(name: str) -> dg.JobDefinition:
    """Any job that a run can name, also the implicit one of selected assets."""
    definitions: dg.Definitions = resolve_name(f"{DEFINITIONS}:defs")  # they import this package
    return definitions.get_repository_def().get_job(name)


def job_origin(job: str) -> Any:
    """Where the Dagster UI finds a job. The classes are private, so it is read from the form that Dagster stores."""
    location = {"__class__": "RegisteredRepositoryLocationOrigin", "location_name": LOCATION}
    repository = {"repository_location_origin": location, "repository_name": "__repository__"}
    origin = {"external_repository_origin": {"__class__": "ExternalRepositoryOrigin"} | repository}
    return dg.deserialize_value(json.dumps({"__class__": "ExternalPipelineOrigin", "pipeline_name": job} | origin))


def create_run(
    instance: dg.DagsterInstance, run_id: str, order: Order, tags: Mapping[str, str], **compute: object
) -> None:
    """It names its code location, as one from the Launchpad does, so that the Dagster UI can execute it again."""
    config = {
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        "resources": {"compute": {"config": {name: value for name, value in compute.items() if value}}},
    }
    instance.create_run_for_job(
        job_named(order.job),
        run_id=run_id,
        run_config=config,
        tags={DATASET_TAG: order.dataset.id, PARTITION_TAG: order.partition, **order.tags, **tags},
        remote_job_origin=job_origin(order.job),
    )


def add_partitions(instance: dg.DagsterInstance, order: Order) -> None:
    """Those that its run needs. The dataset must be registered."""
    add_dataset(instance, order.dataset.id)
    if order.follow_up:
        instance.add_dynamic_partitions("follow_up", [order.partition])


@contextmanager
def in_charge_of(instance: dg.DagsterInstance, run_id: str, stop: Event | None = None) -> Iterator[Owner]:
    """Own a run, and see that it has ended when this does. An interrupt cancels it."""
    owner = None
    try:
        with owning(instance, run_id, stop) as owner:
            yield owner
    except INTERRUPTS:
        ask_to_stop(instance, run_id)
        close_run(instance, run_id)
        if owner and owner.was_told:
            raise RunCancelled(CANCELLED) from None
        raise KeyboardInterrupt from None
    except Exception as error:
        close_run(instance, run_id, str(error))
        raise


def execute(instance: dg.DagsterInstance, run_id: str) -> None:
    """Execute a run that this process is in charge of. Raises the cause of its failure."""
    run = instance.get_run_by_id(run_id)
    assert run
    if is_cancelled(instance, run_id):
        raise RunCancelled(CANCELLED)
    ended = execute_run(InMemoryJob(job_named(run.job_name)), run, instance).dagster_run
    if ended.tags.get("dagster/failure_reason") == "UNEXPECTED_TERMINATION":  # interrupted between two stages
        note_interrupt()
        instance.report_run_canceled(ended)
    if not ended.is_success:
        raise KeyboardInterrupt if is_cancelled(instance, run_id) else failure_of(instance, run_id)


def failure_of(instance: dg.DagsterInstance, run_id: str) -> Exception:
    """Why a run failed: an `InputError` if its input is the cause."""
    for record in instance.get_records_for_run(run_id, of_type=_FAILURES, limit=1).records:
        event = record.event_log_entry.get_dagster_event()
        if not event.is_step_failure:
            return RunFailed(event.message)
        failure, error = event.step_failure_data.user_failure_data, event.step_failure_data.error
        if failure and INPUT_ERROR in failure.metadata:
            return InputError(failure.description)
        if cause := failure.description if failure else error and (error.cause or error).message.strip():
            return RunFailed(f"{cause} (Dagster run {run_id} has the details.)")
    return RunFailed(f"Dagster run {run_id} failed, and recorded no cause.")
