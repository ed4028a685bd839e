"""The Chat Completions protocol, through the `openai` SDK: Gemini, Groq and compatible servers."""

import json
import uuid
from collections.abc import Callable
from typing import Any

import httpx2
import openai

from lb_agent.chat.events import Usage
from lb_agent.chat.models.profiles import provider_of
from lb_agent.chat.models.prompt import Call, Ending, Outcome, Prompt, Question, Reply, parse_arguments
from lb_agent.chat.settings import AgentSettings, ModelProfile

HEADERS: dict[str, str] = {}
_ENDINGS: dict[str, Ending] = {"length": "max_tokens", "content_filter": "refusal"}


def open_client(profile: ModelProfile, settings: AgentSettings, key: str, http: httpx2.Client) -> openai.OpenAI:
    """The SDK's client, for Chat Completions and for Responses."""
    return openai.OpenAI(
        api_key=key, base_url=profile.url, http_client=http, timeout=http.timeout, max_retries=settings.max_retries
    )


def ask(
    prompt: Prompt,
    profile: ModelProfile,
    settings: AgentSettings,
    key: str,
    http: httpx2.Client,
    on_text: Callable[[str], object],
) -> Reply:
    client = open_client(profile, settings, key, http)
    with client.chat.completions.create(stream=True, **_request(prompt, profile, settings)) as chunks:
        return _read((chunk.to_dict(warnings=False) for chunk in chunks), on_text)


def _request(prompt: Prompt, profile: ModelProfile, settings: AgentSettings) -> dict[str, Any]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    # OpenAI has retired the older name, which is the only one that many other servers read.
    limit = "max_completion_tokens" if profile.key_variable == "OPENAI_API_KEY" or profile.provider else "max_tokens"
    request: dict[str, Any] = {
        "model": profile.model,
        "messages": [*system, *map(_message, prompt.messages)],
        "stream_options": {"include_usage": True},
    }
    if settings.max_tokens:
        request[limit] = settings.max_tokens
    # Compatible servers may refuse a field that they do not know. A gateway to OpenAI passes it on.
    if profile.is_sdk_address and provider_of(profile.model) == "openai":
        request["store"] = False
    if prompt.tools:
        functions = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in prompt.tools]
        request["tools"] = [{"type": "function", "function": function} for function in functions]
    if settings.temperature is not None:
        request["temperature"] = settings.temperature
    return request


def _message(message: Question | Reply | Outcome) -> dict[str, Any]:
    if isinstance(message, Outcome):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if isinstance(message, Question):
        links = [f"data:{picture.media_type};base64,{picture.base64}" for picture in message.pictures]
        images = [{"type": "image_url", "image_url": {"url": link}} for link in links]
        return {"role": "user", "content": [*images, {"type": "text", "text": message.text}] if links else message.text}
    calls = [
        {"id": one.id, "type": "function", "function": {"name": one.name, "arguments": json.dumps(one.arguments or {})}}
        | ({"extra_content": one.signature} if one.signature else {})
        for one in message.calls
    ]
    return {"role": "assistant", "content": message.text or None} | ({"tool_calls": calls} if calls else {})


def _read(chunks: Any, on_text: Callable[[str], object]) -> Reply:
    reply, refused = Reply(), False
    calls: list[dict[str, Any]] = []
    for chunk in chunks:
        if usage := chunk.get("usage"):
            reply.usage = Usage(
                input_tokens=usage.get("prompt_tokens") or 0, output_tokens=usage.get("completion_tokens") or 0
            )
        for choice in chunk.get("choices") or []:
            delta = choice.get("delta") or {}
            if text := delta.get("content"):
                reply.text += text
                on_text(text)
            refused = refused or bool(delta.get("refusal"))
            for part in delta.get("tool_calls") or []:
                _add_part(calls, part)
            if reason := choice.get("finish_reason"):
                reply.ending = "refusal" if refused else _ENDINGS.get(reason, "finished")
    for call in calls:
        call_id = call.get("id") or f"call_{uuid.uuid4().hex[:12]}"
        reply.calls.append(Call(call_id, call["name"], parse_arguments(call["arguments"]), call.get("extra_content")))
    return reply


def _add_part(calls: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Parts join by their index. Some servers give every call the same one, or none: then a new ID starts a call."""
    call = next((call for call in reversed(calls) if call.get("index") == part.get("index")), None)
    if call is None or (part.get("id") and part["id"] != call.get("id")):
        calls.append(call := {"name": "", "arguments": ""})
    function = part.get("function") or {}
    call |= {name: value for name, value in part.items() if value not in (None, "")}
    call["name"] = function.get("name") or call["name"]
    call["arguments"] += function.get("arguments") or ""
