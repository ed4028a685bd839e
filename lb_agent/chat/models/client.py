"""The only place where a model is asked. Every request is logged as it leaves, and goes to one address."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from queue import Empty, SimpleQueue
from threading import Event, Thread
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from lb_agent.chat.errors import AgentError, ModelNotConfigured, TurnStopped, TurnTimeout
from lb_agent.chat.models.failures import is_passing_fault, refused_tool, require_whole, translate
from lb_agent.chat.models.profiles import provider_of, require_key, resolve_profile, without_keys
from lb_agent.chat.models.prompt import Prompt, Question, Reply, ToolSpec
from lb_agent.chat.privacy.gateway import HANDLES_EXPLAINED, Gateway
from lb_agent.chat.settings import AgentSettings, ModelProfile
from lb_assets import __version__

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2

POLL_SECONDS = 0.05
RETRY_SECONDS, _LONGEST_PAUSE = 1.0, 30
_CONNECT_SECONDS = 10
_MAX_BOUND = 100
_OPENAI_ACCOUNT = ("openai-organization", "openai-project")

_SCHEMA = {"type": "object", "properties": {"chrom": {"type": "string"}}, "required": ["chrom"]}
PROBE = Prompt("", [Question("Call drill on chr8")], [ToolSpec("drill", "Look closer at one chromosome.", _SCHEMA)])


class Limit:
    """A time limit and a stop flag, which another thread may set."""

    def __init__(self, seconds: float, stop: Event | None = None) -> None:
        self.seconds, self.stop, self._end = seconds, stop or Event(), time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def check(self) -> None:
        if not self.seconds_left:
            raise TurnTimeout(f"The turn passed its limit of {self.seconds:g} s. Ask for less, or raise the limit.")
        if self.stop.is_set():
            raise TurnStopped("Stopped.")


@dataclass(frozen=True)
class OutsideTool(ToolSpec):
    """A tool that the turn can do without. `on_refused` is told why a model's server would not take it."""

    on_refused: Callable[[str], object]


class ProbeResult(BaseModel):
    profile: str
    calls_tools: bool
    detail: str


def complete(
    text: str,
    gateway: Gateway,
    *,
    system: str = "",
    evidence: Any = None,
    settings: AgentSettings | None = None,
    stop: Event | None = None,
    restore: bool = True,
) -> str:
    """One answer without tools. `system` is the program's own wording, and `evidence` has `privacy.marks`.

    Without `restore` the answer keeps its handles: parse it as JSON first, then call `gateway.arguments_in`.
    """
    settings = settings or AgentSettings()
    profile = resolve_profile(settings.model)
    text = gateway.text_out(without_keys(text, [require_key(profile)]))
    if evidence is not None:
        text += f"\n\n{json.dumps(gateway.release(evidence), ensure_ascii=False)}"
    prompt = Prompt(f"{system}\n\n{HANDLES_EXPLAINED}".strip(), [Question(text)])
    reply = ask_model(prompt, profile, gateway, settings, Limit(settings.timeout_seconds, stop))
    require_whole(reply, profile, settings.max_tokens)
    return gateway.text_in(reply.text) if restore else reply.text


def ask_model(
    prompt: Prompt,
    profile: ModelProfile,
    gateway: Gateway,
    settings: AgentSettings,
    limit: Limit,
    on_text: Callable[[str], object] | None = None,
    on_restart: Callable[[], object] | None = None,
) -> Reply:
    """Get one reply. A server that breaks off its stream for an overload is asked again.

    `on_restart` must then take back what `on_text` was given; without it, a reply that has begun is not asked for
    again. An outside tool that the server refuses is taken out of `prompt`.
    """
    secret, protocol = require_key(profile), _protocol(profile)
    retries, is_shown = 0, False
    settings = settings.model_copy(update={"max_tokens": settings.max_tokens or _default_max_tokens(profile)})

    def show(text: str) -> None:
        nonlocal is_shown
        if on_text:
            is_shown = True
            on_text(text)

    while True:
        outcome = _ask_once(protocol, prompt, profile, secret, gateway, settings, limit, show)
        if isinstance(outcome, Reply):
            return outcome
        limit.check()  # the connection has the same time limit, and may be the first to notice
        error = translate(outcome, profile, secret)
        if isinstance(tool := refused_tool(outcome, prompt.tools), OutsideTool):
            prompt.tools.remove(tool)
            tool.on_refused(str(error))
        elif is_passing_fault(outcome) and retries < settings.max_retries and (on_restart or not is_shown):
            if on_restart and is_shown:
                on_restart()
            limit.stop.wait(min(RETRY_SECONDS * 2**retries, _LONGEST_PAUSE, limit.seconds_left))
            retries, is_shown = retries + 1, False
        else:
            raise error


def _default_max_tokens(profile: ModelProfile) -> int | None:
    """Thinking counts as part of a reply, so the makers' models get room for it. None is the model's own limit.

    Groq counts the limit against the tokens of a minute, and other servers against the context, so theirs is low.
    """
    maker = profile.provider or provider_of(profile.model)
    if maker == "anthropic":
        return 32_000  # its protocol needs a number, and every current Claude takes this one
    return None if maker in ("openai", "gemini") and profile.protocol != "anthropic" else 8192


def _ask_once(
    protocol: ModuleType,
    prompt: Prompt,
    profile: ModelProfile,
    secret: str | None,
    gateway: Gateway,
    settings: AgentSettings,
    limit: Limit,
    on_text: Callable[[str], object],
) -> Reply | Exception:
    """The reply, or what the SDK raised. It has a thread, so that a silent server cannot hold up the `limit`."""
    import httpx2

    tools = [ToolSpec(one.name, one.description, _without_large_bounds(one.input_schema)) for one in prompt.tools]
    prompt = replace(prompt, tools=tools)
    key = secret or "none"  # without any, the SDKs would look for one in the environment and in their files
    limit.check()
    pieces: SimpleQueue[str | Reply | Exception] = SimpleQueue()

    def before_sending(request: httpx2.Request) -> None:
        if not profile.is_sdk_address:
            request.headers = httpx2.Headers(_own_headers(request, profile, key) | protocol.HEADERS)
        gateway.record(str(request.url), json.loads(request.content))

    http = httpx2.Client(
        timeout=httpx2.Timeout(limit.seconds, connect=_CONNECT_SECONDS),
        follow_redirects=False,
        trust_env=not profile.local,  # a proxy would carry a local model's data off the machine
        verify=_certificates(trust_env=not profile.local),
        event_hooks={"request": [before_sending]},
    )

    def request() -> None:
        try:
            pieces.put(protocol.ask(prompt, profile, settings, key, http, pieces.put))
        except Exception as error:
            pieces.put(error)

    with http:
        Thread(target=request, daemon=True).start()
        while True:
            limit.check()
            try:
                piece = pieces.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            if not isinstance(piece, str):
                return piece
            on_text(piece)


def _without_large_bounds(schema: Any) -> Any:
    """llama.cpp spells each bound out in a grammar, and fails on large ones. The tools check them all the same."""
    if isinstance(schema, list):
        return [*map(_without_large_bounds, schema)]
    if not isinstance(schema, dict):
        return schema
    large = {key for key in ("maxLength", "maxItems") if isinstance(schema.get(key), int) and schema[key] > _MAX_BOUND}
    return {key: _without_large_bounds(part) for key, part in schema.items() if key not in large}


@cache
def _certificates(*, trust_env: bool) -> "SSLContext":
    """Read once, and not for each request."""
    import httpx2

    return httpx2.create_ssl_context(trust_env=trust_env)


def _own_headers(request: "httpx2.Request", profile: ModelProfile, key: str) -> dict[str, str]:
    """The headers for another host than the SDK's own. The environment can add to the SDK's, and replace any."""
    headers = {
        "host": request.url.netloc.decode(),
        "user-agent": f"plasmagraph/{__version__}",
        "accept": "application/json",
        "content-type": "application/json",
        "content-length": str(len(request.content)),
        "authorization": f"Bearer {key}",
    }
    if profile.provider == "openai":
        headers |= {name: request.headers[name] for name in _OPENAI_ACCOUNT if name in request.headers}
    return headers


def _protocol(profile: ModelProfile) -> ModuleType:
    """The module that speaks to a profile. At OpenAI itself, Chat Completions refuses tools to a model that thinks."""
    name = "responses" if profile.protocol == profile.provider == "openai" else profile.protocol
    try:
        return import_module(f"{__package__}.{name}_protocol")
    except ModuleNotFoundError:
        raise ModelNotConfigured(f"{profile.name} needs OpenAI's SDK: pip install 'plasmagraph[openai]'.") from None


def probe_model(model: ModelProfile | str | None = None, *, timeout_seconds: float = 120) -> ProbeResult:
    """Test whether a model can call a tool. Nothing of the user's is sent."""
    profile, settings = resolve_profile(model), AgentSettings()
    try:
        reply = ask_model(PROBE, profile, Gateway(), settings, Limit(timeout_seconds))
        require_whole(reply, profile, settings.max_tokens)
    except AgentError as error:
        return ProbeResult(profile=profile.name, calls_tools=False, detail=str(error))
    if any((call.name, call.arguments) == ("drill", {"chrom": "chr8"}) for call in reply.calls):
        return ProbeResult(profile=profile.name, calls_tools=True, detail="It called the tool with the right argument.")
    detail = "It called the tool wrongly." if reply.calls else "It answered in words, and called no tool."
    return ProbeResult(profile=profile.name, calls_tools=False, detail=f"{detail} It cannot drive the agent.")
