"""What a run is given besides its partition."""

import dagster as dg
from pydantic import Field


class Compute(dg.ConfigurableResource):
    """The processors that a run may use. It never changes a result, so it is not remembered."""

    workers: int | None = Field(None, description="Processors for the scans; all by default.")
