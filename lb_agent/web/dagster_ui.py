"""The Dagster UI under /dagster. It is loaded when first asked for, so that the page need not wait for it."""

import threading
from contextlib import ExitStack

from starlette.concurrency import run_in_threadpool
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from lb_agent.drivers.runs import DAGSTER_PREFIX
from lb_agent.web.access import route_path
from lb_agent.web.job_board import JobBoard


class DagsterUi(BaseRoute):
    """Not a `Mount`, which would double the prefix that Dagster's own routes have."""

    path = DAGSTER_PREFIX

    def __init__(self, jobs: JobBoard, root: str) -> None:
        self._jobs, self._root = jobs, root
        self._app: ASGIApp | None = None
        self._loading, self._open = threading.Lock(), ExitStack()

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return (Match.FULL if f"{route_path(scope)}/".startswith(f"{DAGSTER_PREFIX}/") else Match.NONE), {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        whole = {**scope, "path": self._root + route_path(scope), "root_path": ""}
        await (self._app or await run_in_threadpool(self._load))(whole, receive, send)

    def close(self) -> None:
        self._open.close()

    def _load(self) -> ASGIApp:
        self._jobs.log()  # Dagster's imports are circular, and fail if two threads make them at once
        with self._loading:
            from lb_agent.drivers.webserver import dagster_app

            self._app = self._app or self._open.enter_context(dagster_app(self._root + DAGSTER_PREFIX))
            return self._app
