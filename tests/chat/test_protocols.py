"""What is sent in each protocol and how its stream is read, against a server that refuses what the real ones do."""

import json
import sys
from pathlib import Path

import httpx2
import pytest
from scripted_model import PROTOCOLS, Reply, call, last_result

from lb_agent import Agent
from lb_agent.chat.errors import ModelError, ModelRefused, RateLimited
from lb_agent.chat.memory.conversations import list_conversations
from lb_agent.chat.models import client
from lb_agent.chat.models.prompt import Call, Outcome, Prompt, Question
from lb_agent.chat.models.prompt import Reply as Said
from lb_agent.chat.privacy.gateway import Gateway, read_sent
from lb_agent.chat.settings import PROVIDERS, AgentSettings, ModelProfile

sys.path.append(str(Path(__file__).parents[1] / "release"))  # for stored_samples

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
GPT = "gpt-6-astra"


@pytest.fixture
def hosted(scripted, monkeypatch):
    """A scripted model that gets every request, whatever its address: none leaves the machine."""

    def start(*steps):
        def redirected(transport, request):
            path = request.url.path.replace("/v1beta/openai", "/v1")
            return send(transport, httpx2.Request("POST", model.url + path, content=request.content))

        model, send = scripted(*steps), httpx2.HTTPTransport.handle_request
        monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", redirected)
        return model

    monkeypatch.setenv("no_proxy", "*")
    for provider in PROVIDERS.values():
        monkeypatch.setenv(provider.key_variable, "dummy-key-0123456789")
        monkeypatch.delenv(provider.url_variable or "", raising=False)
    return start


def replay(monkeypatch, *events):
    """The reply that these events of the Responses protocol give."""
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    answer = httpx2.Response(200, text=stream, headers={"content-type": "text/event-stream"})
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", lambda *_: answer)
    profile = ModelProfile(name="m", model="m", url="http://127.0.0.1:1/v1", protocol="responses", local=True)
    return client.complete("Hello", Gateway(), settings=AgentSettings(model=profile))


def test_openai_itself_is_asked_through_responses_and_keeps_nothing(hosted):
    thought = Reply("Let me look.", [("describe_assays", {}), ("list_skills", {"query": "cnv"})], thinking="Hm")
    model = hosted(thought, "Found.", "Again.")
    agent = Agent(llm=GPT)
    assert [agent.go("Look"), agent.go("And again")] == ["Found.", "Again."]
    assert agent.turns[0].usage.input_tokens == 200
    assert {sent.destination for sent in read_sent()} == {"https://api.openai.com/v1/responses"}
    for request in model.requests:
        assert request["store"] is False and not request.keys() & {"previous_response_id", "conversation"}
        assert {tool["strict"] for tool in request["tools"]} == {False}
    _, reasoning, message, *_ = model.requests[1]["input"]
    assert (reasoning["encrypted_content"], message["phase"]) == ("mH", "commentary")
    assert not any("id" in item for item in model.requests[2]["input"])


def test_a_gateway_to_openai_needs_the_responses_protocol(scripted):
    model = scripted("Here.")
    with pytest.raises(ModelError, match="--protocol responses"):
        Agent(llm=model.profile("openai", model=GPT)).go("Look")
    assert Agent(llm=model.profile("responses", model=GPT)).go("Look") == "Here."


def test_thinking_that_is_not_encrypted_is_not_sent_back(scripted):
    model = scripted(Reply(calls=[("describe_assays", {})], thinking="Hm", is_encrypted=False), "Found.")
    assert Agent(llm=model.profile("responses")).go("Look") == "Found."


def test_messages_are_kept_apart_and_refusals_and_errors_are_told(monkeypatch):
    texts = [{"type": "response.output_text.delta", "item_id": key, "delta": text} for key, text in ("aA", "aB", "bC")]
    done = {"type": "response.completed", "response": {}}
    assert replay(monkeypatch, *texts, done) == "AB\n\nC"
    declined = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    with pytest.raises(ModelRefused):
        replay(monkeypatch, {"type": "response.output_item.done", "item": declined}, done)
    with pytest.raises(ModelError, match="A bad image"):
        replay(monkeypatch, {"type": "error", "code": "invalid_image", "message": "A bad image"})


@pytest.mark.parametrize("name", ["claude-sonnet-5-6", GPT, "gemini-3-pro"])
def test_long_thinking_leaves_room_for_the_answer(hosted, name):
    hosted(*[Reply("Yes.", thinking="Hm", thinking_tokens=20_000)] * 2)
    assert Agent(llm=name).go("Is it?") == "Yes."
    with pytest.raises(ModelError, match="8,192 tokens, which count the model's thinking"):
        Agent(llm=name, max_tokens=8192).go("Is it?")


def test_groq_is_asked_for_less_since_it_counts_the_limit_as_used(hosted):
    model = hosted("Yes.")
    Agent(llm="groq:llama").go("Is it?")
    assert model.requests[0]["max_completion_tokens"] == 8192


@every_protocol
def test_an_overload_inside_a_stream_is_retried_and_its_words_are_taken_back(scripted, monkeypatch, protocol):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    broken = Reply("The AUC is 0.91 and so", [("describe_assays", {})], ending="error")
    model = scripted(Reply(ending="error"), broken, "Whole.", broken, broken)
    turn = Agent(llm=model.profile(protocol)).ask("Go")
    assert (turn.answer, turn.unverified, turn.tools, len(read_sent())) == ("Whole.", [], [], 3)
    with pytest.raises(RateLimited):
        Agent(llm=model.profile(protocol), max_retries=1).go("Go")
    assert len(model.requests) == 5


@every_protocol
def test_a_conversation_of_the_first_release_goes_on(scripted, tmp_path, monkeypatch, protocol):
    from stored_samples import STORED, restore

    restore(STORED / "0.1.0.tar.xz", tmp_path)
    monkeypatch.setenv("LB_HOME", str(tmp_path / "home"))
    (pilot,) = (one for one in list_conversations() if one.title == "Lung pilot")
    model = scripted(call("describe_assays"), "As before.")
    assert Agent(llm=model.profile(protocol), conversation=pilot.id).go("And now?") == "As before."
    assert "is ordinary" in model.sent and "print(1)" in model.sent and "check on [sample#h1]" in model.sent
    assert last_result(model.requests[1])


@every_protocol
@pytest.mark.parametrize(
    "messages",
    [
        [Question("Go"), Said(calls=[Call("a", "drill", {})]), Question("Well?")],
        [Question("Go"), Outcome("a", "Done.")],
    ],
)
def test_the_stand_in_refuses_a_call_without_its_result_and_the_reverse(scripted, protocol, messages):
    model = scripted("Never said.")
    with pytest.raises(ModelError, match="400"):
        client.ask_model(Prompt("", messages), model.profile(protocol), Gateway(), AgentSettings(), client.Limit(60))
    assert len(model.refusals) == len(model.steps) == 1
