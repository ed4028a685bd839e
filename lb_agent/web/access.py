"""One guard for every route, Dagster's too: Host, token, Origin and size. It also sets the protective headers."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from lb_agent.drivers.runs import DAGSTER_PREFIX
from lb_assets.formats.files import digest

HEALTH_PATH, DOCS_PATH = "/api/system/health", "/api/docs"
MAX_BODY_MEGABYTES, MAX_UPLOAD_MEGABYTES = 2, 100
# Any port, since an SSH tunnel may end on another than ours.
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d{1,5})?", re.IGNORECASE)
_COOKIE = "plasmagraph"
_HEADERS = {
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_ANY_POLICY = "frame-ancestors 'self'; img-src 'self' data: blob:; base-uri 'none'"
_PAGE_POLICY = f"{_ANY_POLICY}; default-src 'self'; style-src 'self' 'unsafe-inline'; form-action 'self'"


def page_root(token: str) -> str:
    """A browser sends a cookie to every port of its host, but only with this path, which no other server knows."""
    return f"/{digest(token)}"


class Guard:
    """Every route is served at its own path, for scripts, and below the page's root, for the browser."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self._token, self._root = app, token.encode(), page_root(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        scope["root_path"] = self._root if scope["path"].startswith(f"{self._root}/") else ""
        path = route_path(scope)
        answer = self._intercept(HTTPConnection(scope), path)
        if scope["type"] == "websocket":
            await (WebSocketClose(1008) if answer else self.app)(scope, receive, send)
        else:
            await (answer or self.app)(scope, _limited(receive, path), _protected(send, path))

    def _intercept(self, request: HTTPConnection, path: str) -> Response | None:
        """A refusal, or the redirect that turns the link's token into a cookie. None lets the request in."""
        headers = request.headers
        if not _LOOPBACK.fullmatch(host := headers.get("host", "")):
            return _refusal(403, "Only 127.0.0.1 and localhost are served. From another machine, use an SSH tunnel.")
        if request.scope["path"] == HEALTH_PATH:
            return None
        if path.startswith("/favicon"):  # Dagster's page of a run asks for one outside its prefix
            return Response(status_code=204)
        if path == "/" and self._is_token(request.query_params.get("token", "")):
            redirect = RedirectResponse(f"{self._root}/", 303)
            redirect.set_cookie(_COOKIE, self._token.decode(), path=f"{self._root}/", httponly=True, samesite="lax")
            return redirect
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if not (self._is_token(bearer) or self._is_token(request.cookies.get(_COOKIE, ""))):
            return _refusal(403, "Open the link that lb ui printed. Each start of lb ui has a new one.")
        # To SameSite, another port of this host is the same site. A browser sends no Origin with a plain GET.
        opens_page = path == "/" and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not opens_page
        if is_foreign or headers.get("origin") not in (None, f"http://{host}"):
            return _refusal(403, "Requests from other pages are refused.")
        if "\0" in path or b"%00" in request.scope["query_string"]:
            return _refusal(400, "The address holds a NUL character.")
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > _megabytes(path) * 1e6:
            return _refusal(413, _too_large(path))
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token)


def route_path(scope: Scope) -> str:
    return scope["path"].removeprefix(scope["root_path"])


def _refusal(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)


def _megabytes(path: str) -> int:
    return MAX_UPLOAD_MEGABYTES if path.endswith("/uploads") else MAX_BODY_MEGABYTES


def _too_large(path: str) -> str:
    return f"At most {_megabytes(path)} MB can be sent. Put larger data in a folder, and add that."


def _limited(receive: Receive, path: str) -> Receive:
    """For a body that does not state its length."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > _megabytes(path) * 1e6:
            raise HTTPException(413, _too_large(path))
        return message

    return counting


def _protected(send: Send, path: str) -> Send:
    """Dagster's pages and the API's manual have inline scripts. A browser enforces every policy that it is sent."""
    is_dagster = path.startswith(DAGSTER_PREFIX)

    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            if is_dagster and "/_next/" in path:
                headers.setdefault("cache-control", "private, max-age=86400")
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
            headers.append("content-security-policy", _ANY_POLICY if is_dagster or path == DOCS_PATH else _PAGE_POLICY)
        await send(message)

    return with_headers
