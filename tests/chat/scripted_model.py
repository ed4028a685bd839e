"""A local server that plays a model from a script, in Anthropic's protocol and in OpenAI's two.

    model = scripted(call("scan_folder"), "There are 24 samples.")    # the fixture of conftest.py
    Agent(folder, llm=model.profile()).go("What is here?")
    assert "SECRET" not in model.sent

A step is a text, a `Reply`, a `Failure`, or a function from the request's body to one of those. A request that
the real provider would refuse gets its 400, uses no step, and is noted in `refusals`.
"""

import json
import math
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provider_rules import chat_completions_faults, messages_faults, responses_faults

from lb_agent.chat.settings import ModelProfile

PROTOCOLS = ("anthropic", "openai", "responses")
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OPENAI_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


@dataclass
class Reply:
    text: str = ""
    calls: list[tuple[str, dict | str]] = field(default_factory=list)  # arguments given as a text are sent as they are
    stop_reason: str | None = None  # by Anthropic's names
    thinking: str = ""
    ending: str = "complete"  # or, after the text: "cut" the connection, "hang", or send an "error" event
    thinking_tokens: int = 0  # they count against the limit of the request
    is_encrypted: bool = True  # its thinking, in the Responses protocol


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    kind: str = "invalid_request_error"
    headers: dict[str, str] = field(default_factory=dict)
    code: str | None = None


def call(tool, /, **arguments):
    return Reply(calls=[(tool, arguments)])


def last_result(request):
    """The text of the newest tool result in a request of any protocol."""
    if "input" in request:
        return request["input"][-1]["output"]
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["content"]


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, *steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps = list(steps)
        self.requests = []
        self.headers = []
        self.refusals = []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def sent(self):
        """Every body received, as one text."""
        return json.dumps(self.requests, ensure_ascii=False)

    def profile(self, protocol="anthropic", **fields):
        """Remote, unless `local=True`."""
        url = self.url + ("" if protocol == "anthropic" else "/v1")
        return ModelProfile(**{"name": "scripted", "model": "scripted", "url": url, "protocol": protocol} | fields)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        find_faults, events_of = _PATHS[self.path.rpartition("/v1/")[2]]
        if fault := next(find_faults(request), None):
            self.server.refusals.append(fault)
            step = Failure(400, fault)
        else:
            step = self.server.steps.pop(0) if self.server.steps else Failure(400, "the script has ended")
        step = step(request) if callable(step) else step
        with suppress(ConnectionError):
            self._play(Reply(step) if isinstance(step, str) else step, request, events_of)

    def _play(self, step, request, events_of):
        if isinstance(step, Failure):
            error = _error(step.kind, step.message, code=step.code)
            return self._json(step.status, error, {"retry-after-ms": "1"} | step.headers)
        if any(request.get(name, math.inf) <= step.thinking_tokens for name in _LIMITS):
            step = Reply(thinking=step.thinking, stop_reason="max_tokens")
        number = len(self.server.requests)
        calls = [
            (f"call_{number}_{index}", name, arguments if isinstance(arguments, str) else json.dumps(arguments))
            for index, (name, arguments) in enumerate(step.calls)
        ]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        body, end, overloaded = events_of(step, calls, step.stop_reason or ("tool_use" if calls else "end_turn"))
        for event in body + {"complete": end, "error": [overloaded]}.get(step.ending, []):
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            self.wfile.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
        return self.server.closing.wait() if step.ending == "hang" else None

    def _json(self, status, body, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def _error(kind, message, **more):
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


def _pieces(text):
    """Short enough to split handles and numbers."""
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _anthropic_events(step, calls, reason):
    blocks = []
    if step.thinking:
        deltas = [{"type": "thinking_delta", "thinking": step.thinking}, {"type": "signature_delta", "signature": "s"}]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if step.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(step.text)]))
    for key, name, text in calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(text)]
        blocks.append(({"type": "tool_use", "id": key, "name": name, "input": {}}, deltas))
    head = {"id": "msg", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    events = [{"type": "message_start", "message": head | {"usage": {"input_tokens": INPUT_TOKENS}}}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    last = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    return events, [last, {"type": "message_stop"}], _error("overloaded_error", "Overloaded")


def _openai_events(step, calls, reason):
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 0}
    whole = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m", "usage": usage}

    def chunk(delta, finish_reason=None):
        return whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], "usage": None}

    events = [chunk({"role": "assistant"}), *(chunk({"content": piece}) for piece in _pieces(step.text))]
    for index, (key, name, text) in enumerate(calls):
        start = {"index": index, "id": key, "type": "function", "function": {"name": name, "arguments": ""}}
        parts = [start, *({"index": index, "function": {"arguments": piece}} for piece in _pieces(text))]
        events += [chunk({"tool_calls": [part]}) for part in parts]
    end = [chunk({}, _OPENAI_REASONS[reason]), whole | {"choices": []}, "[DONE]"]
    return events, end, {"error": {"type": "server_error", "message": "The engine is currently overloaded."}}


def _responses_events(step, calls, reason):
    def event(kind, **fields):
        return {"type": f"response.{kind}", **fields}

    items = []
    if step.thinking:
        encrypted = step.thinking[::-1] if step.is_encrypted else None
        items.append(({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": encrypted}, []))
    if step.text:
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        message["phase"] = "commentary" if calls else "final_answer"
        message["content"] = [{"type": "output_text", "text": step.text, "annotations": []}]
        items.append((message, [event("output_text.delta", item_id="msg_1", delta=p) for p in _pieces(step.text)]))
    for key, name, text in calls:
        deltas = [event("function_call_arguments.delta", item_id=f"fc_{key}", delta=piece) for piece in _pieces(text)]
        items.append(
            ({"type": "function_call", "id": f"fc_{key}", "call_id": key, "name": name, "arguments": text}, deltas)
        )
    events = [event("created", response={"id": "resp", "status": "in_progress", "output": []})]
    for index, (item, deltas) in enumerate(items):
        events.append(event("output_item.added", output_index=index, item={"type": item["type"], "id": item["id"]}))
        events += [*deltas, event("output_item.done", output_index=index, item=item)]
    whole = {"id": "resp", "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}}
    cause = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reason)
    last = event(
        "incomplete" if cause else "completed", response=whole | {"incomplete_details": cause and {"reason": cause}}
    )
    overloaded = {"code": "server_is_overloaded", "message": "Our servers are currently overloaded."}
    return events, [last], event("failed", response=whole | {"error": overloaded})


_PATHS = {
    "messages": (messages_faults, _anthropic_events),
    "chat/completions": (chat_completions_faults, _openai_events),
    "responses": (responses_faults, _responses_events),
}
