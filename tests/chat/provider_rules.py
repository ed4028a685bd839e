"""What Anthropic, OpenAI and llama-server refuse, by their SDKs' types and by the errors that their users report.

Each function yields the faults of a request's body, in the provider's words where a client relies on those.
"""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
THINKING_GPT = re.compile(r"gpt-(5\.[4-9]|[6-9])")


def messages_faults(request):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    if request["model"].startswith("claude"):
        yield from _unknown_fields(request, MessageCreateParamsStreaming)
    if not isinstance(request.get("max_tokens"), int):
        yield "max_tokens: Field required"
    tools = request.get("tools", [])
    for number, tool in enumerate(tools):
        place, schema = f"tools.{number}.custom", tool["input_schema"]
        if extra := tool.keys() - {"name", "description", "input_schema"}:
            yield f"{place}.{min(extra)}: Extra inputs are not permitted"
        if schema.keys() & {"oneOf", "allOf", "anyOf"}:
            yield f"{place}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        if not NAME.fullmatch(tool["name"]) or schema.get("type") != "object" or not _is_valid(json.dumps(schema)):
            yield f"{place}.input_schema: JSON schema is invalid"
        if not all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in schema.get("properties", ())):
            yield f"{place}.input_schema.properties: Property keys should match pattern"
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "tools: Tool names must be unique."
    waiting = []
    for number, message in enumerate(request["messages"]):
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or not all(block.get("text", "x").strip() for block in blocks):
            yield f"messages.{number}: text content blocks must be non-empty"
        if sorted(block.get("tool_use_id", "") for block in blocks[: len(waiting)]) != sorted(waiting):
            yield f"messages.{number}: tool_use ids were found without tool_result blocks immediately after"
        if any(block["type"] == "tool_result" for block in blocks[len(waiting) :]):
            yield f"messages.{number}: unexpected tool_use_id found in tool_result blocks"
        if any(block["type"] == "thinking" and not block.get("signature") for block in blocks):
            yield f"messages.{number}: Invalid signature in thinking block"
        calls = [block for block in blocks if block["type"] == "tool_use"]
        if not all(NAME.fullmatch(call["id"]) and isinstance(call["input"], dict) for call in calls):
            yield f"messages.{number}: tool_use is invalid"
        waiting = [call["id"] for call in calls]
    if request["messages"][-1]["role"] != "user":
        yield "The conversation must end with a user message."


def chat_completions_faults(request):
    if THINKING_GPT.match(request["model"]) and "tools" in request and request.get("reasoning_effort") != "none":
        yield "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
    if any(part.get("maxLength") == 2000 for part in _parts(request.get("tools"))):  # some builds: any larger too
        yield "Failed to initialize samplers: failed to parse grammar"
    yield from _function_faults([tool["function"] for tool in request.get("tools", [])], "function.parameters")
    waiting = []
    for message in request["messages"]:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif message["role"] == "tool" or waiting:
            yield "An assistant message with 'tool_calls' must be followed by tool messages responding to each."
        elif not message["content"] and not message.get("tool_calls"):
            yield "Invalid value for 'content': expected a string, got null."
        waiting += [call["id"] for call in message.get("tool_calls", [])]
    if waiting:
        yield "An assistant message with 'tool_calls' must be followed by tool messages responding to each."


def responses_faults(request):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    yield from _unknown_fields(request, ResponseCreateParamsStreaming)
    if request.get("max_output_tokens", 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
    yield from _function_faults(request.get("tools", []), "parameters")
    items = request["input"]
    for item, following in zip(items, [*items[1:], {}], strict=True):
        parts = item["content"] if isinstance(item.get("content"), list) else []
        if any(part["type"].startswith("input_") == (item.get("role") == "assistant") for part in parts):
            yield f"Invalid value for the content of a message of the {item['role']}."
        if item["type"] == "reasoning" and not item.get("encrypted_content") and request.get("store") is False:
            yield f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
        if item["type"] == "reasoning" and "id" not in following:
            yield f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
        if item["type"] == "function_call" and not (NAME.fullmatch(item["name"]) and len(item["call_id"]) <= 64):
            yield "Invalid 'input.name': string does not match pattern."
    calls, outputs = (
        sorted(item["call_id"] for item in items if item["type"] == kind)
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        yield "No tool output found for function call."


def _function_faults(functions, field):
    for number, function in enumerate(functions):
        schema, invalid = function["parameters"], f"Invalid schema for tools[{number}].{field}"
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
            yield f"{invalid}: schema must have type 'object' and no 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top."
        if not NAME.fullmatch(function["name"]) or "properties" not in schema or not _is_valid(json.dumps(schema)):
            yield f"{invalid}: object schema missing properties, or not valid."
        if any(part.get("type") == "array" and "items" not in part for part in _parts(schema)):
            yield f"{invalid}: array schema missing items."


def _parts(schema):
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _parts(child)


def _unknown_fields(request, parameters):
    return (f"Unknown parameter: '{name}'." for name in request.keys() - parameters.__annotations__.keys())


@cache
def _is_valid(schema):
    return Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(json.loads(schema))
