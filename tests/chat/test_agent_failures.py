from threading import Event

import pytest
from scripted_model import PROTOCOLS, Failure, Reply, call, last_result

from lb_agent import Agent, InputError
from lb_agent.chat import errors
from lb_agent.chat.models import client

TOO_LONG = Failure(400, "prompt is too long: 210000 tokens > 200000 maximum")
OVER_THE_RATE = Failure(  # as Groq answers
    413,
    "Request too large on tokens per minute (TPM): Limit 8000, Requested 9000",
    "tokens",
    code="rate_limit_exceeded",
)
FAILURES = {
    "broken JSON": ([Reply(calls=[("list_skills", '{"query": "cn')])] * 3, errors.MalformedToolCall, "JSON object"),
    "unknown tools": ([call("a b"), call("rm"), call("list_skills", x=1)], errors.MalformedToolCall, "Bad arguments"),
    "a loop": ([call("describe_assays")] * 3, errors.LoopDetected, "in a loop"),
    "no end": ([call("list_skills", query=word) for word in "abcd"], errors.LoopDetected, "max_iterations"),
    "a refusal": ([Reply("I will", stop_reason="refusal")], errors.ModelRefused, "declined"),
    "a full context": ([call("describe_assays"), TOO_LONG], errors.ContextFull, "does not fit"),
    "a rate limit": ([Failure(429)] * 3, errors.RateLimited, "rate limit"),
    "a request over the rate limit": ([OVER_THE_RATE], errors.RateLimited, "waiting will not help.*Limit 8000"),
    "overload in the stream": ([Reply(ending="error")] * 3, errors.RateLimited, "busy"),
    "a server error": ([Failure(500, "Oops")] * 3, errors.ModelError, "500.*Oops"),
    "a broken stream": ([Reply("So", [("list_skills", {})], ending="cut")], errors.ModelError, "broke off"),
    "too many tokens": ([Reply("", [("list_skills", {})], "max_tokens")], errors.ModelError, "max_tokens"),
    "an empty reply": ([""], errors.ModelError, "empty"),
}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_ends_the_turn_and_the_conversation_survives(scripted, protocol, failure):
    steps, error, message = FAILURES[failure]
    model = scripted("One.", "Two.", *steps, "Still here.")
    agent = Agent(llm=model.profile(protocol), max_iterations=4)
    assert [agent.go("First"), agent.go("Second")] == ["One.", "Two."]
    with pytest.raises(error, match=message):
        agent.go("Third")
    assert agent.go("Fourth") == "Still here."
    sent = model.requests[-1]
    last = str([message for message in sent.get("input") or sent["messages"] if message.get("role") != "system"])
    assert "Second" in last
    assert ("First" in last) == (error is not errors.ContextFull)
    assert ("Third" in last) == (error not in (errors.ContextFull, errors.ModelRefused))
    if failure in ("a broken stream", "too many tokens"):
        assert agent.turns[2].tools == []


def test_a_model_may_repair_its_call_and_outwait_a_rate_limit(scripted):
    model = scripted(Failure(429), call("load_skill"), call("describe_assays"), "Done.")
    assert Agent(llm=model.profile()).go("Go") == "Done."
    assert "skill: Field required" in last_result(model.requests[2])


def test_a_stop_and_the_time_limit_end_a_silent_stream(scripted, monkeypatch):
    model = scripted(*[Reply("Let me see ", ending="hang")] * 3, "Back.")
    agent, stop = Agent(llm=model.profile()), Event()
    assert agent.ask("Go", stop=stop, on_event=lambda _: stop.set()).error.kind == "TurnStopped"
    agent.settings.timeout_seconds = 0.3
    for poll_seconds in (0.01, 60):  # the turn notices first, or its connection does
        monkeypatch.setattr(client, "POLL_SECONDS", poll_seconds)
        with pytest.raises(errors.TurnTimeout):
            agent.go("Go")
    agent.settings.timeout_seconds, model.steps = 60, ["Back."] * 3  # a timed-out request may arrive late
    assert agent.go("Go") == "Back."


def test_an_interrupt_between_calls_leaves_none_unanswered(scripted):
    def interrupt(event):
        if event.type == "tool_started":
            raise KeyboardInterrupt

    model = scripted(Reply(calls=[("list_skills", {}), ("describe_assays", {})]), "Back.")
    agent = Agent(llm=model.profile())
    with pytest.raises(KeyboardInterrupt):
        agent.go("Go", on_event=interrupt)
    assert agent.go("Again") == "Back."


def test_code_that_keeps_failing_ends_the_turn(scripted, bubblewrap):
    model = scripted(*(call("run_python", code=f"{number} / 0") for number in range(3)))
    with pytest.raises(errors.CodeExecutionError, match="ZeroDivisionError"):
        Agent(llm=model.profile()).go("Compute it", run=True)


def test_a_server_that_is_down_is_named(scripted):
    (model := scripted()).__exit__()
    with pytest.raises(errors.ModelError, match=f"{model.url}.*refused"):
        Agent(llm=model.profile(), max_retries=0).go("Go")


@pytest.mark.parametrize("settings", [{"max_tokens": 0}, {"timeout_seconds": float("nan")}, {"temprature": 1}])
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Agent(**settings)
