"""A model proposes how an unknown table is read, from its form alone, and the user decides."""

import json

import pytest
from click.testing import CliRunner
from scripted_model import call, last_result
from test_mcp_server import ask

from lb_agent import Agent
from lb_agent.chat.mcp.server import build_server
from lb_agent.cli import main
from lb_assets.workspace.outputs import current_state
from lb_assets.workspace.registry import find_dataset

ROLES = {"Zqxwhat": "feature", "Zqxmuch": "value", "group": "label"}


@pytest.fixture
def unknown(tmp_path):
    """A folder that cannot be analysed: its one table is long, under headings that say nothing."""
    (folder := tmp_path / "zqxfolder").mkdir()
    rows = [
        f"ZQX-{person},m{marker},{person * 7 % 11 + marker}.4321,{'cancer' if person % 2 else 'healthy'}"
        for person in range(100, 112)
        for marker in range(6)
    ]
    (folder / "zqxlab.csv").write_text("\n".join(["Zqxwho,Zqxwhat,Zqxmuch,group", *rows]))
    dataset = find_dataset(folder, out=tmp_path / "out")
    assert current_state(dataset).blockers
    return dataset


def declaration(inspected):
    """As a model would make it of what it is told."""
    (table,) = json.loads(inspected)["tables"]
    who, what, much, group = columns = table["columns"]
    assert [(one["holds"], one["distinct"]) for one in (who, what, group)] == [("text", 12), ("text", 6), ("text", 2)]
    assert (much["holds"], group["heading"]) == ("numbers", "group")
    roles = dict(zip((one["heading"] for one in columns[1:]), ROLES.values(), strict=True))
    return {"file": table["file"], "layout": "long", "key": [who["heading"]], "columns": roles}


def test_a_declaration_holds_only_once_the_user_has_accepted_it(unknown, scripted):
    def propose(request):
        return call("propose_declaration", **declaration(last_result(request)))

    own_hand = call("scan_dataset", options={"declare": '{file = "*.csv", samples_in = "rows"}'})
    model = scripted(own_hand, call("inspect_tables"), propose, call("run_analysis"), "Is that right?", "Good.")
    agent = Agent(unknown, llm=model.profile())
    turn = agent.ask("Analyse ZQX-103 and the rest", run=True)
    assert [use.result.failure for use in turn.tools] == ["not_allowed", None, None, "not_allowed"]
    (proposal,) = agent.proposals
    assert proposal.facts["Samples"].startswith("12 samples, such as ZQX-100")
    assert proposal.facts["Features"].startswith("m0, m1") and 'Zqxmuch = "value"' in proposal.listing
    assert not agent.dataset_in_hand().remembered.declare

    told = json.loads(agent.accept().tools[0].sent_result)
    assert (told["can_run"], told["samples"], told["comparison"]["case"]) == (True, {"ok": 12}, ["cancer"])
    (declared,) = Agent(conversation=agent.conversation.id).dataset_in_hand().remembered.declare
    assert declared.columns == ROLES
    assert [path.name for path in unknown.folder.iterdir()] == ["zqxlab.csv"]
    assert "zqx" not in model.sent.lower() and "4321" not in model.sent


def test_a_folder_that_cannot_be_analysed_is_not_offered_to_run(unknown, scripted):
    model = scripted(call("run_analysis"), call("read_outcomes", part="survival"), "It cannot.")
    turn = Agent(unknown, llm=model.profile()).ask("Go")
    assert ([use.result.failure for use in turn.tools], turn.proposals) == (["unusable_input"] * 2, [])
    assert "zqx" not in model.sent.lower()


def test_the_first_row_of_a_table_without_a_header_is_not_told_as_headings(unknown, scripted):
    table = unknown.folder / "zqxlab.csv"
    table.write_text(table.read_text().partition("\n")[2].replace(".4321", ""))
    turn = Agent(unknown, llm=scripted(call("inspect_tables"), "So.").profile()).ask("Go")
    headings = [column["heading"] for column in json.loads(turn.tools[0].sent_result)["tables"][0]["columns"]]
    assert len(headings) == 4 and all("#h" in heading for heading in headings)


def test_a_desktop_client_cannot_declare_and_its_user_is_given_the_lines(unknown):
    server = build_server([unknown])
    _, (inspected,) = ask(server, ("inspect_tables", {}))
    _, replies = ask(server, ("propose_declaration", declaration(inspected.content[0].text)), ("scan_dataset", {}))
    assert json.loads(replies[1].content[0].text)["can_run"] is False
    assert "zqx" not in "".join(reply.content[0].text for reply in (inspected, *replies)).lower()
    revealed = CliRunner().invoke(main, ["reveal"]).output
    (unknown.folder / "lb.toml").write_text(revealed.partition("lb.toml:\n")[2].partition("== ")[0])
    assert len(current_state(unknown).usable) == 12
