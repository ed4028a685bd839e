"""What went wrong with a request or its reply, in the user's terms, and whether asking again can help."""

import re
from textwrap import shorten

from lb_agent.chat.errors import ContextFull, ModelError, ModelNotConfigured, ModelRefused, RateLimited
from lb_agent.chat.models.profiles import without_keys
from lb_agent.chat.models.prompt import Reply, ToolSpec
from lb_agent.chat.settings import ModelProfile

_TOO_LONG = re.compile(r"prompt is too long|context.(length|window|size|limit)|input token count.*exceeds", re.I)
_BUSY = re.compile(r"rate.limit|overloaded", re.I)
_SERVER_FAULT = re.compile(r"\b(api|server|timeout)_error\b")
# How a refusal names a tool: tools.3.custom (Anthropic), tools[3] (OpenAI, Groq), function_declarations[3] (Gemini).
_TOOL_NUMBER = re.compile(r"\b(?:tools(?!\[\d+\]\.function_?d)|function_?declarations)[.\[](\d+)", re.I)


def translate(error: Exception, profile: ModelProfile, key: str | None) -> ModelError:
    """What an SDK raised, as one of our errors. The two SDKs' errors have the same shape."""
    status, body = _status_and_body(error)
    said = _message_of(getattr(error, "body", None)) or str(error.__cause__ or error)
    said = shorten(without_keys(said, [key]), 300)
    if status in (401, 403):
        advice = f"Check {profile.key_variable}." if key else "Add the profile again with --key-variable."
        return ModelNotConfigured(f"{profile.name} refused the key ({status}). {advice} It said: {said}")
    if (status == 413 and _BUSY.search(body)) or (status == 429 and "request too large" in body.lower()):
        return RateLimited(
            f"This request alone is over your account's rate limit at {profile.name}, so waiting will not help. "
            f"Lower max_tokens, offer fewer tools, or raise the limit. It said: {said}"
        )
    if status in (429, 529) or (not status and _BUSY.search(body)):
        return RateLimited(f"{profile.name} is busy, or its rate limit is reached. Try again later. It said: {said}")
    if status == 413 or _TOO_LONG.search(body):
        return _context_full(profile)
    if profile.protocol == "openai" and "/v1/responses" in body:
        return ModelError(f"Add the profile {profile.name} again, with --protocol responses. It said: {said}")
    if status:
        return ModelError(f"{profile.name} at {profile.url} answered with an error ({status}): {said}")
    return ModelError(f"{profile.name} at {profile.url} gave no usable reply: {said}")


def is_passing_fault(error: Exception) -> bool:
    """Whether a server broke off its stream for a reason that passes. The SDKs retry only before a stream starts."""
    status, body = _status_and_body(error)
    return not status and bool(_BUSY.search(body) or _SERVER_FAULT.search(body))


def refused_tool(error: Exception, tools: list[ToolSpec]) -> ToolSpec | None:
    """The tool for whose definition the whole request was refused."""
    status, body = _status_and_body(error)
    if status != 400:
        return None
    number = int(found[1]) if (found := _TOOL_NUMBER.search(body)) else len(tools)
    return tools[number] if number < len(tools) else None


def require_whole(reply: Reply, profile: ModelProfile, max_tokens: int | None) -> None:
    """Raise unless the reply is whole: half an answer could mislead, and half a tool call must not run."""
    match reply.ending:
        case None:
            raise ModelError(f"The reply of {profile.name} at {profile.url} broke off. Try again.")
        case "refusal":
            raise ModelRefused(f"{profile.name} declined to answer. Put the request in other words.")
        case "context_full":
            raise _context_full(profile)
        case "max_tokens":
            tokens = max_tokens or reply.usage.output_tokens
            cut = f"The reply was cut off at {tokens:,} tokens" if tokens else "The reply was cut off"
            raise ModelError(f"{cut}, which count the model's thinking too. Ask for less, or raise max_tokens.")
        case "malformed":
            raise ModelError(f"{profile.name} could not write a valid tool call. Try again.")
    if not reply.calls and not reply.text.strip():
        raise ModelError(f"{profile.name} gave an empty reply. Try again.")


def _context_full(profile: ModelProfile) -> ContextFull:
    return ContextFull(f"The request does not fit the context of {profile.name}.")


def _status_and_body(error: Exception) -> tuple[int | None, str]:
    """An error inside a stream has no status."""
    status = getattr(error, "status_code", None)
    return None if status == 200 else status, str(getattr(error, "body", None))


def _message_of(body: object) -> str:
    if isinstance(body, dict):
        return _message_of(body.get("error") or body.get("message"))
    return _message_of(body[0]) if isinstance(body, list) and body else str(body or "")
