"""An analysis runs when the user accepts what was shown, and never for the wording of a message."""

import json
from pathlib import Path

import pytest
from cohorts import write_table_cohort
from scripted_model import Reply, call
from test_chat_commands import chosen, lb  # noqa: F401  (a fixture)

from lb_agent import Agent, InputError
from lb_agent.chat.errors import OnlyProposed
from lb_agent.chat.events import ToolResult
from lb_agent.chat.memory.conversations import allow_runs
from lb_agent.chat.tools import analyses
from lb_agent.chat.tools.catalogue import list_tools

RUN = call("run_analysis")


@pytest.fixture
def runs(monkeypatch):
    """The datasets on which a run was started. It does nothing else."""
    started = []

    def start(context, _):
        started.append(context.datasets[-1])
        return None, []

    list_tools()  # a module that is first imported later would keep the stand-in for good
    monkeypatch.setattr(analyses, "_run", start)
    monkeypatch.setattr("lb_agent.chat.tools.overview.overview", lambda _: ToolResult(text="Ran."))
    return started


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_table_cohort(tmp_path / "zebrastudy", age=list(range(40, 60)))


def test_no_wording_starts_a_run_or_stands_in_its_way(scripted, folder, runs):
    messages = ["Yes, that plan is good", "Could you do the analysis?", "No", "Not yet", "Wait", "Run it", "Ja, los"]
    model = scripted(*[RUN, "Shall I?"] * len(messages), "Done.")
    agent = Agent(folder, llm=model.profile())
    for message in messages:
        (proposal,) = agent.ask(message).proposals
    assert (runs, proposal.title) == ([], "Run analysis: zebrastudy")
    assert proposal.facts["Main comparison"] == "cancer against healthy, by group"
    assert (agent.accept().answer, len(runs)) == ("Done.", 1)
    with pytest.raises(InputError, match="no longer open"):
        agent.accept()
    assert "zebrastudy" not in model.sent


@pytest.mark.parametrize("protocol", ["anthropic", "openai", "responses"])
def test_each_proposed_call_runs_once_on_the_dataset_that_it_meant(scripted, folder, tmp_path, runs, protocol):
    other = write_table_cohort(tmp_path / "other")
    calls = [("run_analysis", {}), ("run_analysis", {}), ("scan_dataset", {"dataset": str(other)})]
    model = scripted(Reply(calls=calls), "Shall I?", "Done.", "Still here.")
    agent = Agent(folder, llm=model.profile(protocol))
    assert len(agent.ask("Go").proposals) == 1
    later = Agent(llm=model.profile(protocol), conversation=agent.conversation.id)
    assert (later.accept().answer, [one.folder for one in runs]) == ("Done.", [folder])
    with pytest.raises(InputError, match="no longer open"):
        agent.accept()
    assert later.go("And?") == "Still here."


def test_a_proposal_is_shown_anew_if_its_options_have_changed_since(scripted, folder, runs):
    model = scripted(RUN, call("scan_dataset", options={"covariates": "age"}), "Shall I?", "And now?", "Done.")
    agent = Agent(folder, llm=model.profile())
    assert "Options" not in agent.ask("Go").proposals[0].facts
    assert (agent.accept().proposals[0].facts["Options"], runs) == ("covariates = age", [])
    agent.accept()
    assert [(one.name, one.remembered.covariates) for one in runs] == [(None, ["age"])]


def test_runs_are_allowed_for_one_conversation_and_a_flag_overrules_that(scripted, folder, runs):
    model = scripted(*[RUN, "So."] * 5)
    agent = Agent(folder, llm=model.profile())
    with pytest.raises(OnlyProposed, match="Run analysis: zebrastudy"):
        agent.go("Go")
    agent.decline()
    assert Agent(conversation=agent.conversation.id).proposals == []
    allow_runs(agent.conversation.id)
    assert (agent.ask("Go").proposals, len(runs)) == ([], 1)
    assert agent.ask("Go", run=False).tools[0].result.failure == "not_allowed"
    agent.reset()
    assert agent.ask("Go").proposals
    assert (agent.ask("Go", run=True).proposals, len(runs)) == ([], 2)


def test_generated_code_is_shown_before_it_runs(scripted, lb_home):
    turn = Agent(llm=scripted(call("run_python", code="print(6)"), "Shall I?").profile()).ask("Go")
    assert turn.proposals[0].listing == "print(6)"
    assert not list(lb_home.rglob("code.py"))


def test_a_script_runs_nothing_without_the_flag_and_is_told_so(chosen, runs):  # noqa: F811
    chosen(*[RUN, "So."] * 2, "Done.")
    result = lb("ask", "my study", "Compare cancer with healthy", "--json", status=3)
    told = json.loads(result.stdout)
    assert (runs, told["proposals"][0]["kind"]) == ([], "run")
    assert "Proposed: Run analysis: my study" in result.stderr and "--run" in result.stderr
    lb("ask", "my study", "Compare cancer with healthy", "--run")
    assert len(runs) == 1
    assert "Done." in lb("chat", "--resume", told["conversation"], input="y\n").stdout
    assert len(runs) == 2


def test_a_terminal_keeps_the_flag_after_a_change_is_accepted(chosen, runs, monkeypatch):  # noqa: F811
    Path("my study/lb.toml").write_text('case = ["cancer"]')
    swap = call("scan_dataset", options={"case": "healthy", "control": "cancer"}, replace=True)
    chosen(swap, "Shall I?", RUN, "Forbidden.")
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    assert "Forbidden." in lb("ask", "my study", "Swap them", "--no-run", input="y\ny\n").stdout
    assert runs == []


def test_the_shell_asks_until_runs_are_allowed(chosen, runs):  # noqa: F811
    model = chosen(*[RUN, "So."] * 3, "Done.", RUN, "Done.", RUN, "So.")
    lines = ["Go", "", "Go", "wait", "n", "Go", "a", "Again", "/set allow_runs on", "/allow off", "Once more"]
    output = lb("chat", "my study", input="\n".join(lines) + "\n").output
    assert (len(runs), output.count("20 samples"), model.steps) == (2, 4, [])
