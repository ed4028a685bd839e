"""Under `lb ui`, a run of the page, a sensor, a backfill or the Launchpad gets a process of its own, started here.

That process owns the run. The launcher keeps no state of it, and only ends one that will not stop by itself.
"""

import gc
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import BaseModel

from lb_agent.autopilot.stages import split_partition_key
from lb_agent.drivers.execution import add_partitions, execute, in_charge_of
from lb_agent.drivers.orders import Order, carrying_out
from lb_agent.drivers.processes import GRACE_SECONDS, end_child, end_with_parent, log_path, start_module
from lb_assets.errors import InputError, RunFailed
from lb_assets.graph.ownership import Owner, ask_to_stop, close_run, is_cancelled
from lb_assets.graph.resources import PARTITION_TAG, open_instance
from lb_assets.workspace.registry import load_dataset

WAITING = "Waiting for another run of this dataset"


class Launch(BaseModel):
    """What a run's process reads from its standard input. Without an order, the dataset is as it is registered."""

    run_id: str
    order: Order | None = None


class ProcessLauncher(dg.DefaultRunLauncher):
    """`folder` is where runs work, and so where relative paths start."""

    def __init__(self, inst_data: Any = None, folder: str | None = None) -> None:
        super().__init__(inst_data)
        self._folder = folder
        self._attended: dict[subprocess.Popen[bytes], threading.Thread] = {}

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {"folder": str}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "ProcessLauncher":
        return cls(inst_data, **config_value)

    def launch_run(self, context: Any) -> None:
        with self.launching(Launch(run_id=context.dagster_run.run_id)):
            pass

    @contextmanager
    def launching(self, launch: Launch) -> Iterator[None]:
        """Start its process, which loads while the caller creates the run."""
        with log_path().open("a") as log:
            child = start_module(__spec__.name, cwd=self._folder, stdout=log, stderr=log)
        assert child.stdin
        try:
            yield
        except BaseException:
            end_child(child, 0)
            raise
        attendant = threading.Thread(target=self._attend, args=(self._instance, child, launch), daemon=True)
        self._attended[child] = attendant
        attendant.start()

    def terminate(self, run_id: str) -> bool:
        """Any run, whatever process owns it."""
        return ask_to_stop(self._instance, run_id)

    def dispose(self) -> None:
        """The runs fail, and are not cancelled, so that the sensors take them up again."""
        for child, attendant in list(self._attended.items()):
            child.kill()
            attendant.join(GRACE_SECONDS)

    def _attend(self, instance: dg.DagsterInstance, child: subprocess.Popen[bytes], launch: Launch) -> None:
        """Kill a cancelled process that is stuck, and end the run of one that has died."""
        assert child.stdin
        try:
            with suppress(BrokenPipeError):
                child.stdin.write(f"{launch.model_dump_json()}\n".encode())
                child.stdin.flush()
            while child.poll() is None and not is_cancelled(instance, launch.run_id):
                time.sleep(0.5)
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
        finally:
            end_child(child, 0)
            with suppress(BrokenPipeError):
                child.stdin.close()
            close_run(instance, launch.run_id)
            del self._attended[child]


def open_launching_instance(folder: Path) -> dg.DagsterInstance:
    """The instance of `LB_HOME`, with this launcher. Its runs work in `folder`."""
    launcher = {"module": __spec__.name, "class": ProcessLauncher.__name__, "config": {"folder": str(folder)}}
    return open_instance(run_launcher=launcher)


def _turn_at_dataset(owner: Owner, order: Order | None) -> AbstractContextManager[None]:
    """The run is the only one on its dataset from its first step to its last."""
    if order:
        return carrying_out(order, lambda: owner.begin("start", WAITING))
    run = owner.instance.get_run_by_id(owner.run_id)
    if not run or PARTITION_TAG not in run.tags:
        return nullcontext()
    if (dataset := load_dataset(split_partition_key(run.tags[PARTITION_TAG])[0])).is_locked():
        owner.begin("start", WAITING)
    return dataset.lock()


def main() -> None:
    gc.set_threshold(100_000)  # as in `lb` itself
    if not (line := sys.stdin.buffer.readline()):
        return
    end_with_parent()
    launch = Launch.model_validate_json(line)
    with (
        suppress(InputError, RunFailed, KeyboardInterrupt),  # the run has recorded it
        open_instance() as instance,
        in_charge_of(instance, launch.run_id) as owner,
        _turn_at_dataset(owner, launch.order),
    ):
        if launch.order:
            add_partitions(instance, launch.order)
        execute(instance, launch.run_id)
    gc.freeze()


if __name__ == "__main__":
    main()
