"""`lb ui`: the page, the API and the Dagster UI behind one guard, on one port. The token never leaves this process."""

import errno
import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Literal
from uuid import UUID

import psutil
import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from filelock import FileLock, Timeout
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from lb_agent.drivers.orders import RESULTS_LINK
from lb_agent.drivers.processes import end_child, kill_all, log_path, start_module
from lb_agent.drivers.runs import DAGSTER_PREFIX
from lb_agent.web.access import DOCS_PATH, HEALTH_PATH, Guard, page_root, route_path
from lb_agent.web.backend.files import file_inside, inert_response, is_own_page, result_file
from lb_agent.web.backend.jobs import JobBoard
from lb_agent.web.routes import chat, guidance, jobs, models, results, sessions, sources
from lb_agent.web.routes.context import Problem, Server, as_not_found, explain_errors
from lb_assets import __version__
from lb_assets.errors import InputError, RunFailed
from lb_assets.home import lb_home
from lb_assets.workspace.registry import load_dataset
from lb_assets.workspace.space import PICTURES_LINK, run_pictures

STATIC = Path(__file__).with_name("static")

HOST = "127.0.0.1"
_PORTS_TRIED = 20


class DagsterUi(BaseRoute):
    """The Dagster UI under /dagster, loaded when first asked for, so that the page need not wait for it.

    Not a `Mount`, which would double the prefix that Dagster's own routes have.
    """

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
        log = self._jobs.log()  # Dagster's imports are circular, and fail if two threads make them at once
        with self._loading:
            from lb_agent.drivers.ui import dagster_app

            self._app = self._app or self._open.enter_context(dagster_app(log.instance, self._root + DAGSTER_PREFIX))
            return self._app


class Health(BaseModel):
    status: Literal["ok"] = "ok"


def create_app(token: str) -> FastAPI:
    server = Server()
    dagster_ui = DagsterUi(server.jobs, page_root(token))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        for close in (server.turns.close, dagster_ui.close, server.jobs.close):
            await run_in_threadpool(close)

    app = FastAPIOffline(
        title="Plasmagraph",
        description="For research use, not diagnosis. Send the token of the link as `Authorization: Bearer TOKEN`.",
        version=__version__,
        docs_url=DOCS_PATH,
        redoc_url=None,
        static_url=f"{DOCS_PATH}/static",
        swagger_ui_parameters={"validatorUrl": None},
        responses={"4XX": {"model": Problem, "description": "Refused, with the reason."}},
        lifespan=lifespan,
    )
    app.state.server = server
    app.add_middleware(Guard, token=token)
    explain_errors(app)

    @app.get(HEALTH_PATH, tags=["system"])
    async def health() -> Health:
        """The one route that needs no token."""
        return Health()

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get(f"{DAGSTER_PREFIX}/{{page:path}}{RESULTS_LINK}/{{dataset_id}}/{{name:path}}", include_in_schema=False)
    def result(dataset_id: str, name: str) -> FileResponse:
        """Where the link of the asset `report` leads, from any page of the Dagster UI."""
        with as_not_found():
            file = result_file(dataset := load_dataset(dataset_id), name)
        return inert_response(file, download=False, is_report=is_own_page(dataset, file))

    @app.get(f"{DAGSTER_PREFIX}/{{page:path}}{PICTURES_LINK}/{{run_id}}/{{checksum}}.png", include_in_schema=False)
    def picture(run_id: UUID, checksum: str) -> FileResponse:
        """A figure in an asset's metadata, as that run made it."""
        file = file_inside(run_pictures(str(run_id)).resolve(), f"{checksum}.png")
        return inert_response(file, download=False, is_report=False)

    for topic in (sessions, sources, jobs, results, chat, models, guidance):
        app.include_router(topic.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.router.routes.append(dagster_ui)
    return app


def serve(port: int, on_ready: Callable[[str, Path], object]) -> None:
    """Runs until it is interrupted. `on_ready` gets the link and the log file."""
    stop, token = threading.Event(), secrets.token_urlsafe(32)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with _private_home(), listen(port) as listener, log_path().open("a") as log:
        started = time.time()
        log.truncate(0)
        logging.basicConfig(stream=log, level=logging.WARNING, format="%(asctime)s %(name)s %(message)s")
        logging.captureWarnings(True)
        app = create_app(token)
        # The access log would hold the token.
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, timeout_graceful_shutdown=1)
        )
        serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
        serving.start()
        daemon = None
        try:
            while serving.is_alive() and not server.started:
                time.sleep(0.02)
            on_ready(f"http://{HOST}:{listener.getsockname()[1]}/?token={token}", log_path())
            import_module("polars")
            app.state.server.jobs.log()  # both ahead of the first request that needs them
            daemon = start_module(
                "lb_agent.drivers.ui", str(started), str(Path.cwd()), cwd=lb_home(), stdout=log, stderr=log
            )
            while not stop.wait(0.3):
                if daemon.poll() is not None or not serving.is_alive():
                    raise RunFailed(f"A part of lb ui stopped by itself. Its messages are in {log_path()}.")
        finally:
            family, server.should_exit = psutil.Process().children(recursive=True), True
            if daemon:
                end_child(daemon, 2)
            serving.join(30)
            kill_all([*family, *psutil.Process().children(recursive=True)])


def listen(port: int) -> socket.socket:
    """On the first free port from this one, or else on any."""
    for candidate in range(port, min(port + _PORTS_TRIED, 65536)):
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    return socket.create_server((HOST, 0))


@contextmanager
def _private_home() -> Iterator[None]:
    """Dagster's code servers listen on sockets in the temporary folder, so that is private too."""
    home = lb_home()
    if home.stat().st_mode & 0o077:
        home.chmod(0o700)
    try:
        with (
            FileLock(home / "ui.lock", timeout=0.5),
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as private,
        ):
            os.environ.update(LB_HOME=str(home), DAGSTER_HOME=str(home / "dagster"), TMPDIR=private)
            tempfile.tempdir = private
            yield
    except Timeout:
        raise InputError(f"lb ui is already running for {home} on some host. Use its link, or stop it.") from None
