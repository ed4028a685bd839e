import json
import os
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from scripted_model import INPUT_TOKENS, OUTPUT_TOKENS, Failure, Reply, call, last_result

from lb_agent import Agent, AgentError, load_dataset, run_benchmark
from lb_agent.chat.models.profiles import save_profile
from lb_agent.chat.privacy.gateway import read_sent
from lb_agent.cli import main
from lb_agent.evaluation.attempts import autopilot_attempts
from lb_agent.evaluation.scoring import is_right


def lb_eval(*arguments):
    return CliRunner().invoke(main, ["eval", *map(str, arguments)], catch_exceptions=False)


def test_the_autopilot_is_scored_and_leaves_nothing_behind(lb_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = json.loads(lb_eval("--type", "variant_origin", "--json", "--out", "scores").stdout)
    assert (result["agent"], result["tasks"], result["net_score"], result["input_tokens"]) == ("autopilot", 6, 1, 0)
    assert pl.read_csv("scores/results.tsv", separator="\t")["score"].to_list() == [1] * 6
    assert os.environ["LB_HOME"] == str(lb_home)
    assert [*lb_home.iterdir(), *tmp_path.iterdir()] == [tmp_path / "scores"]


def test_the_autopilots_answers_are_read_from_each_kind_of_analysis():
    by_type = load_dataset()
    firsts = [by_type[name][0] for name in ("monitoring", "outcomes", "signatures", "classes")]
    cohorts = {task.cohort for task in (*firsts, by_type["outcomes"][-2])}
    tasks = sorted(
        (one for own in by_type.values() for one in own if one.cohort in cohorts), key=lambda one: one.cohort
    )
    replies = {
        task.instance_id: (task, one.reply) for task, one in zip(tasks, autopilot_attempts(tasks, 1), strict=True)
    }
    assert len({task.question for task in tasks}) == 10
    assert {name: reply for name, (task, reply) in replies.items() if not is_right(task, reply)} == {}


def test_a_wrong_model_scores_zero_in_conversations_that_are_not_kept(scripted, lb_home):
    model = scripted(call("scan_dataset"), *["Answer: tumour, germline"] * 3, *["Answer: tumour"] * 3)
    save_profile(model.profile())
    result = json.loads(lb_eval("--model", "scripted", "--type", "variant_origin", "--json").stdout)
    scores = result["by_type"]["variant_origin"]
    assert (scores["right"], scores["net_score"], scores["failed"]) == (0, 0, 0)
    assert (scores["input_tokens"], scores["output_tokens"]) == (7 * INPUT_TOKENS, 7 * OUTPUT_TOKENS)
    assert "notes" in json.loads(last_result(model.requests[1]))  # which is told only of public data
    assert "variants" in last_result(model.requests[1])
    assert [len(request["messages"]) for request in model.requests] == [1, 3, 1, 1, 1, 1, 1]
    assert {path.stem for path in lb_home.iterdir()} == {"models", "sent"}
    assert len(read_sent()) == 7


def test_a_models_declaration_is_accepted(scripted):
    columns = {"an": "feature", "r2": "value", "r1": "ignored"}
    declare = call("propose_declaration", file="export.csv", layout="long", key=["tb"], columns=columns)
    model = scripted(declare, "Shall I?", call("scan_dataset"), "Answer: none")
    (result,) = run_benchmark(Agent(llm=model.profile()), ["declarations"], limit=1)["results"]
    assert (result["given"], result["error"], result["input_tokens"]) == ("none", None, 4 * INPUT_TOKENS)
    assert json.loads(last_result(model.requests[3]))["samples"] == {"ok": 50}


def test_a_refusal_costs_one_task_and_an_outage_ends_the_run(scripted, tmp_path):
    model = scripted(Reply(stop_reason="refusal"), "Answer: tumour", *[Failure(500)] * 3)
    with pytest.raises(AgentError):
        run_benchmark(Agent(llm=model.profile(), max_retries=0), ["variant_origin"], out=tmp_path)
    kept = json.loads((tmp_path / "evaluation.json").read_text())
    assert (kept["right"], kept["failed"], kept["not_run"]) == (1, 3, 2)


def test_a_function_is_given_the_data_and_no_truth():
    def scale_the_count(problem):
        (path,) = problem.folder.iterdir()
        (row,) = (row for row in pl.read_csv(path).to_dicts() if row["sample_id"] in problem.prompt)
        assert set(dict(problem)) == {"prompt", "folder", "out"}
        if "cell_count" not in row:
            return str(row["positive_partitions"] / row["total_partitions"] / 0.00085)  # neither Poisson nor dilution
        return "cannot tell" if row["cell_count"] is None else str(row["cell_count"] * 7.5 / row["volume_ml"])

    scores = [result["score"] for result in run_benchmark(scale_the_count, ["quantification"])["results"]]
    assert (scores[1:4], scores[4:]) == ([0, 1, 0], [1] * 4)


def test_exported_tasks_are_answered_elsewhere_and_scored(tmp_path):
    lb_eval("--type", "variant_origin", "--export", tmp_path)
    table = pl.read_csv(tmp_path / "tasks.tsv", separator="\t")
    assert table["answer"].count() == 0 and (tmp_path / table["cohort"][0] / "variants.csv").exists()
    truths = [task.answer for task in load_dataset()["variant_origin"]]
    table.with_columns(answer=pl.Series([*truths[:4], "tumour", None])).write_csv(tmp_path / "filled.csv")
    shown = lb_eval("--type", "variant_origin", "--answers", tmp_path / "filled.csv").stdout
    assert "All 6 4 0.33 0.50 - - -" in " ".join(shown.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--type", "origin"], "The types are group_difference"),
        (["--model", "nobody"], "no model profile 'nobody'"),
        (["--out", Path(__file__).parent], "not an empty folder"),
    ],
    ids=["type", "model", "out"],
)
def test_mistakes_are_refused_before_anything_runs(arguments, message):
    result = lb_eval(*arguments)
    assert result.exit_code == 2 and message in result.stderr
