import json
import os
import re
import sys
from pathlib import Path
from threading import Event

import pytest
from cohorts import write_table_cohort
from scripted_model import PROTOCOLS, call, last_result

from lb_agent import Agent, InputError
from lb_agent.chat.errors import McpServerError
from lb_agent.chat.events import Step, ToolResult, ToolUse, Turn
from lb_agent.chat.memory.conversations import create_conversation, save_turn
from lb_agent.chat.privacy.gateway import read_sent
from lb_assets.workspace.registry import find_dataset

TOKEN = "dummy-token-0123456789"


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """An agent with the outside server, which writes what it receives to received.txt."""
    monkeypatch.setenv("OUTSIDE_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    write_table_cohort(tmp_path / "study")

    def connect(profile, **changes):
        arguments = [str(Path(__file__).with_name("outside_server.py")), str(tmp_path / "received.txt")]
        entry = {"command": sys.executable, "args": arguments, "env": {"TOKEN": "${OUTSIDE_TOKEN}"}} | changes
        Path("mcp.json").write_text(json.dumps({"servers": {"fda-drugs": entry}}), encoding="utf-8-sig")
        return Agent("study", llm=profile, mcp_config="mcp.json")

    return connect


def process_ids():
    return {int(line.split()[0]) for line in Path("received.txt").read_text().splitlines()}


def test_one_process_serves_every_turn_and_gets_no_name_or_key(scripted, connect, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "short")
    model = scripted(
        lambda request: call("fda-drugs__echo", about=request["messages"][0]["content"][0]["text"]),
        "The affinity is 7.25.",
        call("fda-drugs__rows"),
        "Withheld.",
    )
    with connect(model.profile()) as agent:
        assert agent.go("Look up P07") == "The affinity is 7.25 [unverified]."
        assert "P03" in agent.ask("And the rows").tools[0].result.text
    (process_id,) = process_ids()
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)
    assert "P07" not in Path("received.txt").read_text()
    assert not re.search(f"P07|P03|0.4417|{TOKEN}", model.sent)
    assert "short" not in last_result(model.requests[1])
    assert [sent.body["tool"] for sent in read_sent() if "mcp" in sent.destination] == ["echo", "rows"]


@pytest.mark.parametrize("local", [False, True])
def test_a_local_model_passes_patient_data_only_to_a_local_server(scripted, connect, local):
    read = ToolUse(id="1", name="read_results", arguments={}, result=ToolResult(text=""), sent_result='{"tf": 0.4417}')
    earlier = create_conversation([find_dataset(Path("study"))])
    save_turn(earlier, Turn(question="Read", sent_question="Read", trusted=True, steps=[Step(tools=[read])]))
    model = scripted(call("fda-drugs__echo", about="P07"), call("fda-drugs__echo", about="44.2% tumour"), "Done.")
    with connect(model.profile(local=True), local=local) as agent:
        agent.resume(earlier.id)
        agent.go("Go")
    received = Path("received.txt").read_text()
    assert ("P07" in received, "44.2" in received) == (local, local)


def test_a_server_that_dies_or_hangs_ends_one_turn(scripted, connect):
    model = scripted(call("fda-drugs__die"), call("fda-drugs__hang"), call("fda-drugs__echo"), "Back.")
    with connect(model.profile()) as agent:
        with pytest.raises(McpServerError, match=r"fda-drugs stopped answering.*Out of memory, with \[key\]"):
            agent.go("Go")
        stop = Event()
        turn = agent.ask("Go", stop=stop, on_event=lambda event: event.type == "tool_started" and stop.set())
        assert turn.error.kind == "TurnStopped"
        assert agent.go("Go") == "Back."
    assert len(process_ids()) == 2


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
BY_NAME = {"properties": {"drug": TEXT, "dose": NUMBER}, "required": ["drug", "dose"]}
BY_CODE = {"properties": {"code": NUMBER, "dose": TEXT}, "required": ["code", "dose"]}
AWKWARD_SCHEMAS = {
    "either": {"oneOf": [BY_NAME, {"$ref": "#/$defs/code"}], "$defs": {"code": BY_CODE}},
    "both": {"type": "object", "allOf": [BY_NAME, BY_CODE]},
    "garble": {},
    "invalid": {"type": "object", "properties": {"drug": {"allOf": TEXT}}},
    "listed": {"type": "array"},
    "dangling": {"type": "object", "properties": {"drug": {"$ref": "#/$defs/gone"}}},
    "circular": {"$ref": "#"},
    "odd_key": {"type": "object", "properties": {"drug[]": TEXT}},  # only Anthropic refuses it
    "no_items": {"type": "object", "properties": {"drugs": {"type": "array"}}},  # only OpenAI does
    "echo": {"type": "object"},  # for the second time
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_bad_tool_costs_that_tool_only(scripted, connect, protocol):
    tools = [{"name": name, "inputSchema": schema, "outputSchema": TEXT} for name, schema in AWKWARD_SCHEMAS.items()]
    model = scripted(call("fda-drugs__garble"), call("fda-drugs__either", code=7, dose="low"), "One.", "Two.")
    with connect(model.profile(protocol), env={"TOKEN": TOKEN, "MORE_TOOLS": json.dumps(tools)}) as agent:
        assert [use.result.failure for use in agent.ask("Go").tools] == ["failed", None]
        assert agent.go("Again") == "Two."
        left_out = set(re.findall(r"(\w+) is left out", agent.servers.states()["fda-drugs"]))
    refused = "odd_key" if protocol == "anthropic" else "no_items"
    assert (left_out, len(model.refusals)) == ({"invalid", "listed", "dangling", "circular", refused}, 1)
    functions = [tool.get("function", tool) for tool in model.requests[-1]["tools"]]
    offered = {
        one["name"].removeprefix("fda-drugs__"): one.get("parameters") or one["input_schema"] for one in functions
    }
    assert offered.keys() >= AWKWARD_SCHEMAS.keys() - left_out
    assert offered["either"]["properties"] == {"drug": TEXT, "code": NUMBER, "dose": {"anyOf": [NUMBER, TEXT]}}
    assert (offered["either"]["required"], offered["both"]["required"]) == (["dose"], ["code", "dose", "drug"])
    assert "oneOf" in offered["either"]["description"]
    assert len(process_ids()) == 1


@pytest.mark.parametrize("entry", [{"command": "no-such-program"}, {"args": ["-c", "print('hello')"]}])
def test_a_server_that_cannot_start_is_left_out(scripted, connect, entry):
    with connect(scripted("Here.").profile(), **entry) as agent:
        with pytest.raises(McpServerError, match="fda-drugs did not start"):
            agent.go("Go")
        assert agent.go("Go") == "Here."


@pytest.mark.parametrize(
    ("entry", "cause"), [({"env": {"A": "${NOT_SET_HERE}"}}, "NOT_SET_HERE"), ({"args": "-y"}, r"fda-drugs\.args")]
)
def test_a_wrong_configuration_is_named(scripted, connect, entry, cause):
    with pytest.raises(InputError, match=rf"mcp\.json.*{cause}"):
        connect(scripted().profile(), **entry)
