"""The app: the page, the API and the Dagster UI, behind one guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from lb_agent.web.access import DOCS_PATH, HEALTH_PATH, Guard, page_root
from lb_agent.web.context import Server
from lb_agent.web.dagster_ui import DagsterUi
from lb_agent.web.requests import Problem, explain_errors
from lb_agent.web.routes import chat, findings, jobs, methods, models, results, sessions, skills, sources
from lb_assets import __version__

STATIC = Path(__file__).with_name("static")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


def create_app(token: str) -> FastAPI:
    server = Server()
    dagster_ui = DagsterUi(server.jobs, page_root(token))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        for close in (server.turns.close, server.jobs.close, dagster_ui.close):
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

    for topic in (sessions, sources, jobs, results, findings, chat, models, skills, methods):
        app.include_router(topic.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.router.routes.append(dagster_ui)
    return app
