"""The private names of Dagster that executing a run needs. The others are in `ui` and `lb_assets.graph.storage`."""

from dagster._core.definitions.job_base import InMemoryJob as InMemoryJob
from dagster._core.execution.api import execute_run as execute_run
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin

DEFINITIONS = "lb_agent.definitions"
LOCATION = "plasmagraph"


def job_origin(job: str) -> RemoteJobOrigin:
    return RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(LOCATION), "__repository__"), job)
