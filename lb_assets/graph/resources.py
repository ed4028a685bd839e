"""What a run is given besides its partition."""

from collections.abc import Generator
from contextlib import contextmanager, nullcontext

import dagster as dg
from pydantic import Field

from lb_assets.graph.liveness import staying_alive

DATASET_TAG = "plasmagraph/dataset"
LOOP_TAG = "plasmagraph/loop"  # on the runs of a driver that goes on until nothing is left to do


class Compute(dg.ConfigurableResource):
    """The process of a run: the processors that it may use, and the sign that it is alive."""

    workers: int | None = Field(default=None, description="Processors for the scans; all by default.")
    scheduler: str | None = Field(default=None, description="The address of a Dask scheduler, to run the scans.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator["Compute"]:
        with staying_alive(context.instance, context.run.run_id) if context.instance and context.run else nullcontext():
            yield self
