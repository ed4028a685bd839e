"""Markers in IDs, file and folder names, cells and errors reach no request, whatever the tool."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from knowledge.mock_services import MockServices
from scripted_model import Reply
from tool_calls import BROKEN, MARKER, RARE_FEATURE, SAMPLES, example_calls, user_request, write_marked_study

from lb_agent import Agent
from lb_agent.chat.privacy.gateway import read_sent
from lb_agent.chat.tools.base import Arguments, ToolContext
from lb_agent.chat.tools.catalogue import call_tool, list_tools
from lb_assets.errors import InputError, RunFailed
from lb_assets.graph.resources import open_instance
from lb_assets.workspace.registry import find_dataset


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_marked_study(tmp_path)


@pytest.fixture
def services(monkeypatch):
    with MockServices() as mock:
        monkeypatch.setenv("LB_LOOKUP_URL", mock.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        mock.on("mygene/query", {"total": 1, "hits": [{"_id": "7157", "symbol": "TP53", "name": "tumor protein p53"}]})
        yield mock


def test_every_tool_has_an_example_that_works_offline(tmp_path):
    shown = {name for name, _, failure in example_calls(tmp_path / "a" / "b") if failure in (None, "failed")}
    assert shown == {tool.name for tool in list_tools()}


@pytest.mark.dagster
def test_no_marker_reaches_the_model_through_any_tool(study, scripted, services, bubblewrap):
    def as_the_model_knows_it(value):
        if isinstance(value, dict):
            return {as_the_model_knows_it(key): as_the_model_knows_it(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(as_the_model_knows_it, value))
        is_private = isinstance(value, str) and MARKER in value.lower()
        return agent.conversation.handles.handle_of("text", value) if is_private else value

    calls = example_calls(study)
    batches = [calls[start : start + 6] for start in range(0, len(calls), 6)]
    steps = [lambda _, own=own: Reply(calls=[(n, as_the_model_knows_it(a)) for n, a, _ in own]) for own in batches]
    model = scripted(*steps, "Done.", steps[0], "Done.")
    agent = Agent(llm=model.profile())
    turn = agent.ask(user_request(study), run=True)
    uses = [use for step in turn.steps for use in step.tools]
    assert (turn.error, [(use.name, use.result.failure) for use in uses]) == (None, [(n, f) for n, _, f in calls])

    # The other protocol carries every call and result again, with the note and the dataset that came of them.
    agent.settings.model = model.profile("openai")
    agent.go(user_request(study), run=False)
    carried = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert len(carried) == len(calls) + len(batches[0])
    assert "tumor protein p53" in " ".join(carried)

    assert MARKER not in f"{model.sent}{services.requests}".lower()
    assert str(study.parents[1]) not in model.sent
    assert [sent.body for sent in read_sent()] == model.requests
    shown = " ".join(use.result.model_dump_json(exclude={"shared"}) for use in uses)
    assert all(name in shown for name in (SAMPLES[0], BROKEN, "zqxerror", "zqxlevels", "Zqxnorth", RARE_FEATURE))
    assert all(artifact.path.exists() for use in uses for artifact in use.result.artifacts)

    # The model still learns the result, and it is that of the input.
    first = {use.name: use for use in reversed(uses)}
    told = json.loads(first["run_analysis"].sent_result)["comparison"]
    assert (told["case"], told["result"]["people"]) == (["cancer"], {"case": 11, "control": 12})
    best = told["result"]["features"][0]
    levels = pl.read_csv(study / "zqxlevels.tsv", separator="\t").filter(feature=best["feature"])
    assert best["means"]["mean_case"] == pytest.approx(np.mean(levels.select(SAMPLES[:22:2]).row(0)), abs=1e-3)
    # All 24, less the 23 of the main comparison, would be one person.
    assert set(json.loads(first["compare_groups"].sent_result)["result"]) == {"numbers", "conclusion"}

    with open_instance() as instance:
        runs = {run.run_id: run.job_name for run in instance.get_runs()}
    analyses = {tool.name for tool in list_tools() if tool.runs_analysis}
    assert {run_id for use in uses if use.name in analyses for run_id in use.result.run_ids} == runs.keys()
    assert "run_follow_ups" in map(runs.get, first["compare_groups"].result.run_ids)


def test_no_tool_repeats_a_private_argument_or_an_error(study, tmp_path):
    def filled(schema):
        by_type = {"array": [SAMPLES[1]], "object": {}, "integer": 1, "boolean": False}
        return schema["enum"][0] if "enum" in schema else by_type.get(schema.get("type"), SAMPLES[0])

    context = ToolContext(out=tmp_path / "chat", datasets=[find_dataset(study)], may_run=False)
    for tool in list_tools():
        arguments = {name: filled(schema) for name, schema in tool.input_schema.get("properties", {}).items()}
        results = [call_tool(tool.name, arguments, context)]
        for kind in (InputError, RunFailed, OSError, KeyError):

            def fail(*_, kind=kind):
                raise kind("line 3 has zqxunknown")

            failing = replace(tool, function=fail, arguments=Arguments, runs_analysis=False)
            results.append(call_tool(tool.name, {}, context, tools=[failing]))
            assert "zqxunknown" in results[-1].text
        assert MARKER not in " ".join(map(context.gateway.result_out, results)).lower(), tool.name
    assert not (tmp_path / "results").exists()


def test_no_analysis_starts_unless_one_was_asked_for(study, tmp_path):
    context = ToolContext(out=tmp_path / "chat", datasets=[find_dataset(study)], may_run=False)
    analyses = {tool.name for tool in list_tools() if tool.runs_analysis}
    calls = [(name, arguments) for name, arguments, _ in example_calls(study) if name in analyses]
    assert {call_tool(name, arguments, context).failure for name, arguments in calls} == {"not_allowed"}
    assert call_tool("plan_analysis", {}, context).data["tasks_left"] == ["analyse"]
    assert not (tmp_path / "results").exists()
