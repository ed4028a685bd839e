"""A question in the chat changes no analysis."""

import pytest
from cohorts import lb, summary, write_table_cohort
from scripted_model import call, last_result

from lb_agent import Agent, list_analyses, run_autopilot
from lb_agent.chat.memory.store import public_datasets
from lb_agent.chat.privacy.gateway import TOO_FEW, Gateway
from lb_agent.chat.privacy.marks import aggregate
from lb_agent.chat.tools.base import ToolContext
from lb_agent.chat.tools.catalogue import call_tool
from lb_assets.workspace.registry import find_dataset, register

BY_SITE = {"label": "site", "case": "north"}


@pytest.fixture
def study(tmp_path):
    folder = write_table_cohort(tmp_path / "study", site=["north"] * 10 + ["south"] * 10)
    run_autopilot(folder, out=tmp_path / "out", budget=0)
    return find_dataset(folder)


def labels():
    return {one.name: summary(one.out)["label"]["column"] for one in list_analyses()}


def test_other_options_make_a_side_analysis_until_a_change_is_accepted(study, scripted):
    def ask(*steps):
        agent = Agent(study.folder, llm=scripted(*steps, "Done.").profile(local=True), allow_runs=True)
        return agent, [use.result.failure for use in agent.ask("Go").tools]

    report = (study.out / "report.html").read_bytes()
    ask(call("scan_dataset", options=BY_SITE), call("plan_analysis", goal="north vs south"))
    assert labels() == {None: "group"}
    for _ in range(2):
        ask(call("scan_dataset", options=BY_SITE), call("run_analysis"))
        assert labels() == {None: "group", "chat-2": "site"}

    change = call("scan_dataset", options=BY_SITE, replace=True)
    agent, failures = ask(change, call("run_analysis"), "May I?", call("run_analysis"))
    assert (failures, agent.proposals[0].facts["Label"]) == (
        [None, "not_allowed"],
        "site, in place of what is inferred",
    )
    assert (study.out / "report.html").read_bytes() == report
    assert find_dataset(study.folder) == study == agent.dataset_in_hand()
    agent.accept()
    assert labels() == {None: "site", "chat-2": "site"}


def test_a_conversation_does_not_undo_a_later_run(study, scripted):
    agent = Agent(study.folder, llm=scripted(call("run_analysis"), "Done.").profile(local=True))
    run_autopilot(study.folder, **BY_SITE)
    agent.go("Run it", run=True)
    assert labels() == {None: "site"}


def test_tools_take_a_name_and_a_client_must_ask_to_replace(study, tmp_path):
    context = ToolContext(out=tmp_path / "client", datasets=[study], may_open=False)
    assert call_tool("read_results", {"name": "sites"}, context).failure == "bad_arguments"
    assert call_tool("scan_dataset", {"name": "a/b"}, context).failure == "bad_arguments"
    call_tool("scan_dataset", {"options": {"label": "group", "case": "cancer"}}, context)
    assert context.datasets == [study]
    scan = call_tool("scan_dataset", {"name": "sites", "options": BY_SITE}, context)
    assert scan.data["other_analyses"] == [{"dataset": study.id, "name": None}]
    assert not call_tool("run_analysis", {}, context).failure
    assert not call_tool("read_results", {"dataset": study.id, "name": "sites"}, context).failure
    assert labels() == {None: "group", "sites": "site"}
    call_tool("scan_dataset", {"dataset": study.id, "options": BY_SITE, "replace": True}, context)
    call_tool("run_analysis", {}, context)
    assert labels() == {None: "site", "sites": "site"}


def test_two_analyses_of_a_folder_give_nobody_away(tmp_path, scripted):
    folder, people = write_table_cohort(tmp_path / "study"), [f"P{number:02}" for number in range(20)]
    first, second = find_dataset(folder), find_dataset(folder, name="zqxokafor")
    gateway = Gateway([first, second])
    assert gateway.release(aggregate(0.5, first.id, [people[:10]])) == 0.5
    assert gateway.release(aggregate(0.5, second.id, [people[:9]])) == TOO_FEW

    register(second)
    for arguments, public in (([], [first.id]), (["--name", second.name], [first.id, second.id]), (["--undo"], [])):
        lb("public", folder, *arguments)
        assert public_datasets() == public
    model = scripted(call("scan_dataset"), last_result)
    Agent(folder, llm=model.profile()).go("What is here?")
    assert "other_analyses" in model.sent
    assert "zqxokafor" not in model.sent
