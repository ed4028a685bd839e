"""Monitoring, survival and the patients' pages: a model learns what holds for groups, and nothing of one patient."""

import json
import re
import shutil
from statistics import mean

import numpy as np
import polars as pl
import pytest
from analysed_cohort import analyse
from cohorts import read_tsv
from scripted_model import Reply
from test_mcp_server import ask

from lb_agent import Agent
from lb_agent.chat.mcp.server import build_server
from lb_agent.chat.privacy.gateway import TOO_FEW
from lb_assets.workspace.registry import register

# The even patients are positive from day 90 on, and relapse. Of the others, three do, unforetold.
ENDS = [211.371 + 7 * number if number % 2 == 0 or number < 6 else 611.371 + number for number in range(30)]
PARTS = ("monitoring", "survival", "time", "classes")
CALLS = [*(("read_outcomes", {"part": part}) for part in PARTS), ("read_results", {})]


@pytest.fixture(scope="module")
def trial_once(tmp_path_factory):
    root, noise = tmp_path_factory.mktemp("trial"), np.random.default_rng(0)
    (folder := root / "zqxtrial").mkdir()
    sheet, values = ["sample_id,patient,group,day,ctdna_vaf,dfs_days,relapse"], ["sample_id,f0,f1,f2,f3,f4,f5"]
    for number, end in enumerate(ENDS):
        for day in (0, 90, 180):
            level = 1.7319 + number if day == 0 or number % 2 == 0 else 0
            group, sample = ("healthy", "lung", "colon")[number % 3], f"zqxs{number}d{day}"
            sheet.append(f"{sample},zqxp{number},{group},{day},{level},{end},{int(end < 600)}")
            row = noise.normal(size=6) + np.array([day / 45, 4 * (group == "lung"), 0, 0, 0, 0])
            values.append(",".join([sample, *map(str, row.round(3))]))
    (folder / "samples.csv").write_text("\n".join(sheet))
    (folder / "levels.csv").write_text("\n".join(values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LB_HOME", str(root / "home"))
        return analyse(folder, root / "out")


@pytest.fixture
def trial(trial_once):
    register(trial_once)
    return trial_once


def assert_of_no_patient(sent):
    assert not re.search(r"zqx|\d\.7319|\d\.371|patients/", sent, re.IGNORECASE)


def test_a_remote_model_learns_the_results_of_groups_and_the_user_sees_the_pages(trial, scripted):
    model = scripted(Reply(calls=[*CALLS, ("show_patients", {"patients": ["[person#h1]"]})]), "So.")
    turn = Agent(trial, llm=model.profile()).ask("How did zqxp4 and the others fare?")
    assert [use.result.failure for use in turn.tools] == [None] * 6
    assert_of_no_patient(model.sent)
    monitoring, survival, slopes, classes, overview, _ = (json.loads(use.sent_result) for use in turn.tools)

    assert monitoring["patients_with_several_draws"].items() >= {"patients": 30, "cleared": 15}.items()
    assert monitoring["lead_time"]["mean"] == pytest.approx(mean(ENDS[::2]) - 90, abs=0.1)
    shares = monitoring["foretelling_the_event"][-1]
    assert (shares["sensitivity"]["share"], shares["specificity"]["share"]) == (pytest.approx(15 / 18, abs=1e-3), 1)
    assert monitoring["foretelling_the_event"][0]["negative_predictive_value"] == TOO_FEW  # nobody was negative

    rows = [row for row in read_tsv(trial.out / "tables" / "survival.tsv") if row["group"] and row["hazard_ratio"]]
    told = [group["hazard_ratio"] for one in survival["comparisons"] for group in one["result"]["groups"]]
    assert told == pytest.approx([float(row["hazard_ratio"]) for row in rows], rel=1e-3) != []
    assert not re.search(r'(median\w*|horizon)":', turn.tools[1].sent_result)
    (slope,) = (one["test"]["slope"] for one in slopes["features"] if one["feature"] == "f0")
    assert slope == pytest.approx(1 / 45, rel=0.2)
    assert (classes["features"][0]["feature"], classes["features"][0]["test"]["highest_in"]) == ("f1", "lung")
    assert {f"read_outcomes: {part}" for part in PARTS} <= set(overview["more_to_read"])
    assert "zqxp4" in turn.artifacts[-1].path.read_text()


def test_the_name_of_a_column_of_times_does_not_leave_as_their_unit(trial_once, scripted, tmp_path):
    folder = shutil.copytree(trial_once.folder, tmp_path / "study")
    sheet = pl.read_csv(folder / "samples.csv").select("sample_id", "patient", zqxclock="day")
    sheet.write_csv(folder / "samples.csv")
    (folder / "lb.toml").write_text('time = "zqxclock"')
    model = scripted(Reply(calls=[("read_outcomes", {"part": "time"})]), "So.")
    (use,) = Agent(analyse(folder, tmp_path / "out"), llm=model.profile()).ask("What changes?").tools
    assert use.result.data["features"][0]["test"]["per"] == "unit of zqxclock"
    assert_of_no_patient(model.sent)


def test_a_local_model_is_given_a_patients_draws(trial, scripted):
    model = scripted(Reply(calls=[("show_patients", {"patients": ["zqxs4d90"]})]), "So.")
    (use,) = Agent(trial, llm=model.profile(local=True)).ask("And that one?").tools
    assert {(row["patient"], round(row["value"], 4)) for row in json.loads(use.sent_result)["draws"]} == {
        ("zqxp4", 5.7319)
    }


def test_a_desktop_client_is_told_no_more(trial):
    _, replies = ask(build_server([trial]), *CALLS, ("show_patients", {"patients": ["zqxp4"]}))
    assert not any(reply.is_error for reply in replies)
    assert_of_no_patient(" ".join(reply.content[0].text for reply in replies))
