"""The Messages protocol, through the `anthropic` SDK. Each request holds the whole conversation: no server keeps it."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any

import anthropic
import httpx2

from lb_agent.chat.events import Usage
from lb_agent.chat.models.prompt import Call, Ending, Outcome, Prompt, Question, Reply, parse_arguments
from lb_agent.chat.settings import AgentSettings, ModelProfile

HEADERS = {"anthropic-version": "2026-10-21"}  # the version whose events `_read` knows
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "max_tokens",
    "refusal": "refusal",
    "model_context_window_exceeded": "context_full",
    "schema_enforcement_failed": "malformed",
}
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def ask(
    prompt: Prompt,
    profile: ModelProfile,
    settings: AgentSettings,
    key: str,
    http: httpx2.Client,
    on_text: Callable[[str], object],
) -> Reply:
    client = anthropic.Anthropic(
        api_key=key,
        base_url=profile.url.rstrip("/").removesuffix("/v1"),
        http_client=http,
        timeout=http.timeout,
        max_retries=settings.max_retries,
        open_telemetry=False,
    )
    # Raw events, since the SDK's accumulator completes broken JSON, and a tool must never run on half its arguments.
    with client.messages.create(stream=True, **_request(prompt, profile, settings)) as events:
        return _read((event.to_dict(warnings=False) for event in events), on_text)


def _request(prompt: Prompt, profile: ModelProfile, settings: AgentSettings) -> dict[str, Any]:
    by_role = groupby(prompt.messages, lambda message: "assistant" if isinstance(message, Reply) else "user")
    messages = [{"role": role, "content": [b for one in run for b in _blocks(one)]} for role, run in by_role]
    request: dict[str, Any] = {"model": profile.model, "max_tokens": settings.max_tokens, "messages": messages}
    if prompt.system:
        request["system"] = prompt.system
    if prompt.tools:
        request["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in prompt.tools
        ]
    is_claude = "claude" in profile.model.lower()
    if is_claude and settings.enable_caching:
        request["cache_control"] = {"type": "ephemeral"}
    if not is_claude and settings.temperature is not None:
        request["extra_body"] = {"temperature": settings.temperature}
    return request


def _blocks(message: Question | Reply | Outcome) -> list[dict[str, Any]]:
    if isinstance(message, Outcome):
        result = {"tool_use_id": message.call_id, "content": message.text, "is_error": message.is_error}
        return [{"type": "tool_result", **result}]
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    if isinstance(message, Question):
        sources = [{"type": "base64", "media_type": one.media_type, "data": one.base64} for one in message.pictures]
        return [*({"type": "image", "source": source} for source in sources), *text]
    calls = [
        {"type": "tool_use", "id": one.id, "name": one.name, "input": one.arguments or {}} for one in message.calls
    ]
    return message.blocks or [*text, *calls]


def _read(events: Any, on_text: Callable[[str], object]) -> Reply:
    reply, blocks = Reply(), {}
    arguments: dict[int, str] = defaultdict(str)
    tokens: dict[str, int] = {}
    for event in events:
        delta = event.get("delta") or {}
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif delta.get("type") == "input_json_delta":
            arguments[event["index"]] += delta["partial_json"]
        elif field := _DELTA_FIELDS.get(delta.get("type", "")):
            blocks[event["index"]][field] = blocks[event["index"]].get(field, "") + delta[field]
            if field == "text":
                on_text(delta[field])
        elif reason := delta.get("stop_reason"):
            reply.ending = _ENDINGS.get(reason, "finished")
        usage = event.get("message", event).get("usage") or {}
        tokens |= {name: count for name, count in usage.items() if isinstance(count, int)}
    for index, block in blocks.items():
        if block["type"] == "tool_use":
            parsed = parse_arguments(arguments[index]) if index in arguments else block.get("input") or {}
            reply.calls.append(Call(block["id"], block["name"], parsed))
            block["input"] = parsed or {}
    reply.text = "".join(block["text"] for block in blocks.values() if block["type"] == "text")
    reply.blocks = [block for block in blocks.values() if block["type"] != "text" or block["text"].strip()]
    read = sum(count for name, count in tokens.items() if name.endswith("input_tokens"))
    reply.usage = Usage(input_tokens=read, output_tokens=tokens.get("output_tokens", 0))
    return reply
