import json
import re

import pytest
from click.testing import CliRunner
from cohorts import write_table_cohort
from scripted_model import call, last_result

from lb_agent import Agent
from lb_agent.chat.memory.store import declare_public
from lb_agent.cli import main
from lb_assets.workspace.registry import find_dataset

LEAKY = """
open("zqxname.png", "w").write("a")
print("zqx" + "printed", open("/input/samples.csv").read().split()[1])
"""


@pytest.fixture
def cohort(bubblewrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table_cohort(folder := tmp_path / "study")
    return folder


def told(model):
    return json.loads(last_result(model.requests[-1]))


def test_figures_and_tables_join_the_results_with_the_code(scripted, cohort, tmp_path):
    code = """
import matplotlib.pyplot as plt, polars as pl
counts = pl.read_csv("/input/samples.csv").group_by("group").len().sort("group")
counts.write_csv("counts.tsv", separator="\\t")
plt.bar(counts["group"], counts["len"])
plt.show()"""
    agent = Agent(cohort, llm=scripted(call("run_python", code=code), "Drawn.").profile())
    artifacts = {one.kind: one.path for one in agent.ask("Plot the groups.", run=True).artifacts}
    names = {"table": "counts.tsv", "figure": "figure_1.png", "code": "code.py"}
    assert {kind: path.name for kind, path in artifacts.items()} == names
    assert artifacts["table"].read_text() == "group\tlen\ncancer\t10\nhealthy\t10\n"
    assert artifacts["code"].read_text() == code
    assert all(path.is_relative_to(agent.conversation.folder) for path in artifacts.values())


@pytest.mark.parametrize(("ending", "error"), [("", None), ("{}['zqxkey']", "KeyError"), ("exit('zqxError')", None)])
def test_a_remote_model_reads_nothing_that_code_prints_names_or_raises(scripted, cohort, ending, error):
    model = scripted(call("run_python", code=LEAKY + ending), "Done.")
    turn = Agent(cohort, llm=model.profile()).ask("Run it.", run=True)
    assert "zqxprinted P00" in turn.tools[0].result.text
    assert "figure" not in {one.kind for one in turn.artifacts}
    assert not re.search("zqx|P00", last_result(model.requests[-1]))
    assert told(model).get("error") == error


@pytest.mark.parametrize("declared", ["local", "public"])
def test_printed_output_reaches_a_local_model_or_comes_from_public_data(scripted, cohort, declared):
    if declared == "public":
        CliRunner().invoke(main, ["public", str(cohort)])
    model = scripted(call("run_python", code=LEAKY), "Done.")
    Agent(cohort, llm=model.profile(local=declared == "local")).go("Run it.", run=True)
    assert told(model)["printed"] == "zqxprinted P00,cancer"


@pytest.mark.parametrize("private", ["a second dataset", "a name in the code", "undone"])
def test_public_data_does_not_carry_out_what_is_private(scripted, cohort, tmp_path, private):
    def print_the_address(request):
        return call("run_python", code=f"print({re.findall(r'.text#h[0-9]+.', json.dumps(request))[-1]!r}.upper())")

    declare_public(find_dataset(cohort))
    declare_public(find_dataset(cohort), private != "undone")
    write_table_cohort(other := tmp_path / "other")
    model = scripted(print_the_address if "name" in private else call("run_python", code=LEAKY), "Done.")
    turn = Agent([other, cohort] if "second" in private else cohort, llm=model.profile()).ask(
        "Run it for zqx@lab.test", run=True
    )
    assert "zqx" in turn.tools[0].result.text.lower()
    assert "zqx" not in last_result(model.requests[-1]).lower()


@pytest.mark.parametrize(
    ("settings", "code", "status"),
    [({"enable_code_execution": False}, "print(1)", "not_run"), ({"code_seconds": 0.2}, "while 1: 0", "time_limit")],
)
def test_the_settings_govern_code(scripted, cohort, settings, code, status):
    model = scripted(call("run_python", code=code), "Done.")
    turn = Agent(cohort, llm=model.profile(), **settings).ask("Run it.", run=True)
    assert told(model)["status"] == status
    assert (code in turn.tools[0].result.text) == (status == "not_run")
