"""OpenAI's Responses protocol, the only one in which its models both think and call tools. Nothing is stored there."""

import json
import re
from collections.abc import Callable
from typing import Any

import httpx2
import openai

from lb_agent.chat.events import Usage
from lb_agent.chat.models.openai_protocol import open_client
from lb_agent.chat.models.prompt import Call, Ending, Outcome, Prompt, Question, Reply, parse_arguments
from lb_agent.chat.settings import AgentSettings, ModelProfile

HEADERS: dict[str, str] = {}
_ENDINGS: dict[str, Ending] = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


def ask(
    prompt: Prompt,
    profile: ModelProfile,
    settings: AgentSettings,
    key: str,
    http: httpx2.Client,
    on_text: Callable[[str], object],
) -> Reply:
    client = open_client(profile, settings, key, http)
    with client.responses.create(stream=True, **_request(prompt, profile, settings)) as events:
        return _read((event.to_dict(warnings=False) for event in events), events.response.request, on_text)


def _request(prompt: Prompt, profile: ModelProfile, settings: AgentSettings) -> dict[str, Any]:
    items = [item for message in prompt.messages for item in _items(message)]
    # Unless told otherwise, it keeps each response for 30 days, and makes every argument of a tool required.
    functions = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in prompt.tools]
    optional = {
        "instructions": prompt.system or None,
        "tools": [{"type": "function", "strict": False, **function} for function in functions] or None,
        "max_output_tokens": settings.max_tokens,
        "temperature": settings.temperature,
    }
    stated = {name: value for name, value in optional.items() if value is not None}
    return {"model": profile.model, "input": items, "store": False, **stated}


def _items(message: Question | Reply | Outcome) -> list[dict[str, Any]]:
    if isinstance(message, Outcome):
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    if isinstance(message, Question):
        links = [f"data:{picture.media_type};base64,{picture.base64}" for picture in message.pictures]
        images = [{"type": "input_image", "image_url": link, "detail": "auto"} for link in links]
        return [{"type": "message", "role": "user", "content": [*images, {"type": "input_text", "text": message.text}]}]
    text = [{"type": "message", "role": "assistant", "content": message.text}] if message.text.strip() else []
    calls = [
        {"type": "function_call", "call_id": one.id, "name": one.name, "arguments": json.dumps(one.arguments or {})}
        for one in message.calls
    ]
    return message.blocks or [*text, *calls]


def _read(events: Any, request: httpx2.Request, on_text: Callable[[str], object]) -> Reply:
    reply, items, writing = Reply(), [], None
    for event in events:
        kind, response = event["type"], event.get("response") or {}
        if kind == "response.output_text.delta":
            text = ("\n\n" if reply.text and event.get("item_id") != writing else "") + event["delta"]
            reply.text, writing = reply.text + text, event.get("item_id")
            on_text(text)
        elif kind == "response.output_item.done":
            items.append(event["item"])
        elif kind in ("error", "response.failed"):
            raise openai.APIError("The response failed.", request, body=response.get("error") or event)
        elif kind in ("response.completed", "response.incomplete"):
            reason, usage = (response.get("incomplete_details") or {}).get("reason", ""), response.get("usage") or {}
            reply.ending = "finished" if kind == "response.completed" else _ENDINGS.get(reason)
            reply.usage = Usage(**{name: usage.get(name) or 0 for name in Usage.model_fields})
    for item in items:
        if item["type"] == "function_call":
            reply.calls.append(call := Call(item["call_id"], item["name"], parse_arguments(item["arguments"])))
            # What a server would refuse to take back would spoil the rest of the turn.
            item["name"] = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
            item["arguments"] = item["arguments"] if call.arguments else "{}"
        elif any(part["type"] == "refusal" for part in item.get("content") or ()):
            reply.ending = "refusal"
    # Thinking goes back as it came, encrypted. Its ID alone would refer to a stored item, and there is none.
    if all(item.get("encrypted_content") for item in items if item["type"] == "reasoning"):
        reply.blocks = items
    return reply
