"""Each study of the page owns its analysis."""

import json
import shutil
from types import SimpleNamespace

import pytest
from cohorts import write_table_cohort
from running_ui import ask, new_session
from scripted_model import ScriptedModel, call

from lb_agent import Agent, run_autopilot
from lb_agent.chat.memory.conversations import load_conversation
from lb_agent.chat.memory.store import transaction
from lb_agent.chat.models.profiles import save_profile
from lb_agent.headless import run_dataset
from lb_agent.web.backend.jobs import Job
from lb_agent.web.backend.worker import run_turn

BY_SITE = {"label": "site", "case": "north"}


def run(session):
    """As its job does."""
    run_dataset(load_conversation(session.rpartition("/")[2]).datasets[-1])


def shown(client, session):
    """Its analysis's name, its label, the state of its results, and the label of its report."""
    scan, results = ask(client, "POST", f"{session}/scan"), ask(client, "GET", f"{session}/results")["summary"]
    (source,) = (one for one in ask(client, "GET", f"{session}/sources") if one["id"] == scan["source"])
    return source["analysis"], scan["design"]["label"], scan["results"], results and results["label"]["column"]


@pytest.fixture
def folder(tmp_path):
    return write_table_cohort(tmp_path / "study", site=["north"] * 10 + ["south"] * 10)


@pytest.fixture
def first(client, folder):
    run(session := new_session(client, folder, options={"budget": 0}))
    return session


UNCHANGED = (None, "group", "current", "group")


def test_a_second_study_of_a_folder_has_an_analysis_of_its_own(client, folder, first):
    second, third = new_session(client, folder), new_session(client, folder, name="mine")
    ask(client, "PATCH", f"{second}/sources/study", {"options": BY_SITE})
    run(second)
    ask(client, "POST", f"{second}/sources", {"path": str(folder)})
    assert [shown(client, one) for one in (first, second, third)] == [
        UNCHANGED,
        ("study-2", "site", "current", "site"),
        ("mine", "group", "not_run", None),
    ]
    assert ask(client, "GET", second)["title"] == "study (study-2)"
    for body, status in (({"name": "mine", "options": BY_SITE}, 409), ({"name": "a--b"}, 400)):
        assert client.post(f"{first}/sources", json={"path": str(folder)} | body).status_code == status


def test_a_study_that_opens_anothers_analysis_can_neither_change_nor_delete_it(client, folder, first):
    (source,) = ask(client, "GET", "/api/datasets")
    second, third = (new_session(client, folder, out=source["out"], options=source["options"]) for _ in range(2))
    assert shown(client, second) == UNCHANGED
    scan = ask(client, "PATCH", f"{second}/sources/{source['id']}", {"options": BY_SITE})
    assert scan["source"] == f"{source['id']}-study-2"
    assert ask(client, "DELETE", f"{third}/results")["summary"] is None
    assert [shown(client, one) for one in (first, second, third)] == [
        UNCHANGED,
        ("study-2", "site", "not_run", None),
        ("study-3", "group", "not_run", None),
    ]


def test_results_open_as_they_are_while_their_study_has_other_groups_in_mind(client, folder):
    run(owner := new_session(client, folder, name="a", options={"budget": 0}))
    ask(client, "PATCH", f"{owner}/sources/a", {"options": BY_SITE})
    (source,) = ask(client, "GET", "/api/datasets")
    visitor = new_session(client, folder, name="a", out=source["out"], options=source["options"])
    assert shown(client, visitor) == ("a", "group", "current", "group")
    orders = []
    client.app.state.server.jobs.start = lambda _, __, order: (
        orders.append(order.dataset) or Job(id="", kind="run", dataset="")
    )
    for session in (visitor, owner):
        ask(client, "POST", f"{session}/autopilot")
    assert [(one.name, one.remembered.label) for one in orders] == [("a", None), ("study-2", "site")]


def test_a_question_leaves_the_study_showing_its_own_analysis(client, first):
    with ScriptedModel(call("scan_dataset", options=BY_SITE), call("run_analysis"), "Done.") as model:
        Agent(llm=model.profile(local=True), conversation=first.rpartition("/")[2]).go("Compare", run=True)
    assert shown(client, first) == UNCHANGED
    assert ask(client, "GET", f"{first}/results", source="chat-2")["summary"]["label"]["column"] == "site"


def test_an_accepted_change_leaves_a_shared_analysis_to_the_other_study(client, folder, first, monkeypatch):
    def start(order):
        run_turn(order, id)
        return SimpleNamespace(stream=list)

    monkeypatch.setattr(client.app.state.server.turns, "start", start)
    (source,) = ask(client, "GET", "/api/datasets")
    second = new_session(client, folder, out=source["out"], options=source["options"])
    with ScriptedModel(call("scan_dataset", options=BY_SITE, replace=True), "May I?", "Done.") as model:
        save_profile(model.profile(local=True))
        ask(client, "POST", f"{second}/message", {"text": "Go by site", "model": "scripted"})
        assert shown(client, second) == UNCHANGED
        assert client.post(f"{second}/proposals", json={"turn": 2}).status_code == 400
        ask(client, "POST", f"{second}/proposals", {"turn": 1})
    assert [shown(client, one) for one in (first, second)] == [UNCHANGED, ("study-2", "site", "not_run", None)]


def test_two_studies_that_shared_a_folder_in_release_0_1_0_keep_their_groups(client, folder):
    sessions = [new_session(client), new_session(client)]
    run_autopilot(folder, budget=0, **BY_SITE)
    (source,) = ask(client, "GET", "/api/datasets")
    record = {"format_version": 1, "registered": {}} | {key: source[key] for key in ("id", "folder", "out")}
    with transaction() as database:
        for session, options in zip(sessions, ({"case": ["cancer"]}, source["options"]), strict=True):
            datasets = json.dumps([record | {"remembered": options}])
            database.execute("UPDATE conversations SET datasets = ? WHERE id = ?", [datasets, session[-10:]])
    assert shown(client, sessions[1]) == (None, "site", "current", "site")
    ask(client, "PATCH", f"{sessions[1]}/sources/study", {"options": {"case": "south"}})
    assert shown(client, sessions[0]) == (f"study-{sessions[0][-10:]}", "group", "not_run", None)


def test_a_study_follows_its_folder(client, folder, first, tmp_path):
    (source,) = ask(client, "GET", f"{first}/sources")
    new = shutil.move(folder, tmp_path / "moved")
    ask(client, "POST", f"{first}/sources", {"path": str(new), "out": source["out"]})
    assert shown(client, first) == (None, "group", "out_of_date", "group")
    run_autopilot(again := shutil.move(new, tmp_path / "again"), out=source["out"])
    assert [one["folder"] for one in ask(client, "GET", f"{first}/sources")] == [str(again)]
    assert shown(client, first) == UNCHANGED
