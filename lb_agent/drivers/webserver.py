"""The Dagster UI behind a token. It has no login of its own, and other accounts can reach a local port.

Building its app needs two private names of Dagster. They are used in this module only.
"""

import os
import secrets
import sys

import dagster as dg
import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from lb_agent.drivers.ui import HOST, TOKEN_VARIABLE


def require_token(app: ASGIApp, token: str, cookie: str) -> ASGIApp:
    """The token in the printed link becomes a cookie. Pages of other origins cannot use that cookie."""

    def is_token(given: str) -> bool:
        return secrets.compare_digest(given.encode(), token.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        respond = app
        if scope["type"] != "lifespan":
            request = HTTPConnection(scope)
            own_origin = f"http://{request.headers.get('host')}"
            if scope["type"] == "http" and is_token(request.query_params.get("token", "")):
                respond = redirect = RedirectResponse("/")
                redirect.set_cookie(cookie, token, httponly=True, samesite="lax")
            elif (
                not is_token(request.cookies.get(cookie, "")) or request.headers.get("origin", own_origin) != own_origin
            ):
                refusal = PlainTextResponse("Open the link that lb ui printed.", 403)
                respond = refusal if scope["type"] == "http" else WebSocketClose(1008)
        await respond(scope, receive, send)

    return guarded


def main(workspace: str, port: int) -> None:
    token = os.environ.pop(TOKEN_VARIABLE)
    with (
        dg.DagsterInstance.get() as instance,
        WorkspaceProcessContext(instance, WorkspaceFileTarget([workspace]), version=dg.__version__) as context,
    ):
        app = require_token(create_app_from_workspace_process_context(context), token, f"plasmagraph_{port}")
        uvicorn.run(app, host=HOST, port=port, log_level="warning")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
