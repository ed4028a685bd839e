import subprocess
import sys
from itertools import permutations

import dagster as dg
import numpy as np
import polars as pl
import pytest
from cohorts import LB, lb, summary, write_table_cohort

import lb_agent
from lb_agent import PlanLedger, run_autopilot
from lb_agent.autopilot import stages as loop
from lb_agent.autopilot.concepts import LIFECYCLE, generate_concepts, merge_concepts
from lb_agent.autopilot.decide import Snapshot, decide
from lb_assets.assay.findings import ResultSignal
from lb_assets.cohort.follow_ups import robustness
from lb_assets.cohort.follow_ups.answer import Answer
from lb_assets.graph.resources import open_instance
from lb_assets.simulate.tables import SimulatedTable


def stages(result):
    return {concept.novelty_key: concept.lifecycle_stage for concept in result.concepts}


def runs():
    with open_instance() as instance:
        return [(run.job_name, run.status.name) for run in reversed(instance.get_runs())]


@pytest.fixture
def answered(monkeypatch):
    """The name of each follow-up that has been computed."""
    done, compute = [], loop.run_follow_up
    monkeypatch.setattr(loop, "run_follow_up", lambda *given: done.append(given[-1]) or compute(*given))
    return done


@pytest.fixture
def confounded(tmp_path):
    """A true effect, in a cohort whose batch is its label."""
    return write_table_cohort(tmp_path / "in", batch=["A", "B"] * 10)


@pytest.mark.parametrize(
    ("state", "action"),
    [
        ({"busy": True, "pending": ["k"]}, "wait"),
        ({"inputs": "new", "blocked": True}, "analyse"),
        ({"blocked": True, "pending": ["k"]}, "stop"),
        ({"planned_inputs": "old", "pending": ["k"]}, "analyse"),
        ({"pending": ["k", "j"], "answered": {"k"}}, "follow_up"),
        ({"pending": ["k"], "answered": {"k"}}, "report"),
        ({"pending": ["k"], "failures": 3}, "stop"),
        ({"pending": ["k"], "cancelled": True}, "stop"),
        ({"report_is_current": False}, "report"),
        ({}, "stop"),
    ],
)
def test_decide(state, action):
    settled = {"inputs": "x", "surveyed_inputs": "x", "planned_inputs": "x", "report_is_current": True}
    assert decide(Snapshot(**settled | state)).action == action


def test_a_lower_stage_never_erases_a_higher_until_the_evidence_changes():
    signal = ResultSignal(kind="no_effect", key="no_effect", text="", source="")
    (concept,) = generate_concepts([signal], "evidence", ["feature_table"])
    for pair in permutations(LIFECYCLE, 2):
        (merged,) = merge_concepts(concept.model_copy(update={"lifecycle_stage": stage}) for stage in pair).values()
        assert merged.lifecycle_stage == max(pair, key=LIFECYCLE.index)
    actioned = concept.model_copy(update={"lifecycle_stage": "actioned"})
    (merged,) = merge_concepts([actioned, *generate_concepts([signal], "other", ["feature_table"])]).values()
    assert merged.lifecycle_stage == "generated"


def test_an_inseparable_confounder_reaches_the_headline_and_goes_with_a_corrected_sheet(confounded, tmp_path):
    first = run_autopilot(confounded, out=tmp_path / "out")
    assert "cannot be separated from batch" in first.headline
    assert stages(first) == {"stratified_effect:batch": "actioned", "effect_robustness:proteins": "actioned"}

    write_table_cohort(confounded, batch=["A"] * 10 + ["B"] * 10)
    second = run_autopilot(confounded)
    assert [(concept.novelty_key, concept.verdict) for concept in second.concepts] == [
        ("effect_robustness:proteins", "holds")
    ]
    assert "separated" not in (tmp_path / "out" / "report.html").read_text()
    assert len(PlanLedger(confounded).runs()) == 3


@pytest.mark.dagster
def test_touching_the_files_repeats_no_follow_up(confounded, tmp_path):
    run_autopilot(confounded, out=tmp_path / "out")
    before = runs()
    (confounded / "samples.csv").touch()
    (confounded / "notes.md").write_text("A new file that is no evidence.")
    assert run_autopilot(confounded).stop_reason == "nothing_new"
    assert runs() == [*before, ("analyse", "SUCCESS")]
    assert len(PlanLedger(confounded).runs()) == 2


def test_an_unchanged_analysis_needs_no_dagster_and_puts_back_a_deleted_result(confounded, tmp_path):
    run_autopilot(confounded, out=tmp_path / "out")
    (tmp_path / "out/samples.tsv").unlink()
    script = "import sys, lb_agent; lb_agent.run_autopilot(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, confounded], text=True)
    assert not {"dagster", "polars"} & set(loaded.split())
    assert (tmp_path / "out/samples.tsv").exists()


def test_no_effect_asks_what_could_have_been_found(tmp_path):
    result = run_autopilot(write_table_cohort(tmp_path / "in", shift=0), out=tmp_path / "out")
    assert (result.findings, stages(result)) == ([], {"detectable_effect:cohort": "actioned"})
    assert result.headline.startswith("No difference between")


def test_a_classifier_that_beats_chance_is_not_headed_by_no_difference(tmp_path):
    """The groups differ a little in every feature, and clearly in none."""
    rng, is_case = np.random.default_rng(0), np.arange(40) % 2 == 0
    values = rng.normal(size=(150, 40))
    for side, shift in ((is_case, 0.5), (~is_case, 0)):
        values[:, side] += shift - values[:, side].mean(axis=1, keepdims=True)
    sheet = pl.DataFrame({"sample_id": [f"S{n}" for n in range(40)], "group": np.where(is_case, "cancer", "healthy")})
    SimulatedTable([f"F{n}" for n in range(150)], values, sheet, []).write(tmp_path / "in")
    summary = run_autopilot(tmp_path / "in", out=tmp_path / "out", budget=0)
    assert summary.findings == [] and summary.models[0]["auc_ci"][0] > 0.5
    assert "together the features may tell them apart" in summary.headline


def test_the_budget_goes_to_the_most_urgent_question(confounded, answered, tmp_path):
    result = run_autopilot(confounded, out=tmp_path / "out", budget=1)
    assert stages(result) == {"stratified_effect:batch": "actioned", "effect_robustness:proteins": "generated"}
    assert result.stop_reason == "budget_spent"
    assert run_autopilot(confounded, budget=5).stop_reason == "nothing_new"
    assert len(answered) == 2


def test_old_questions_leave_the_findings_their_budget_and_can_be_withdrawn(tmp_path):
    folder = write_table_cohort(tmp_path / "in")
    profile = lb_agent.scan_project_profile(folder, out=tmp_path / "out", budget=1)
    first, second = (
        lb_agent.request_follow_up(profile, {"kind": "sample_influence", "samples": [name]}) for name in ("P01", "P02")
    )
    assert first.result and not second.result
    write_table_cohort(folder, seed=1)  # every question is open again
    now = stages(run_autopilot(folder))
    assert [now[key] for key in ("effect_robustness:proteins", first.novelty_key, second.novelty_key)] == [
        "actioned", "actioned", "generated",
    ]  # fmt: skip
    lb_agent.withdraw_follow_up(profile, first)
    concepts = {one["novelty_key"]: one["lifecycle_stage"] for one in summary(tmp_path / "out")["concepts"]}
    assert concepts == {"effect_robustness:proteins": "actioned", second.novelty_key: "actioned"}
    with pytest.raises(lb_agent.InputError, match="has been withdrawn"):
        lb_agent.withdraw_follow_up(profile, first)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: Answer("holds", "", {"tests": pl.DataFrame()}), "missing or empty"),
    ],
)
def test_a_failed_or_empty_follow_up_is_blocked_once_and_the_rest_go_on(
    confounded, answered, tmp_path, monkeypatch, answer, reason
):
    monkeypatch.setattr(robustness, "test_robustness", lambda *_, **__: answer())
    result = run_autopilot(confounded, out=tmp_path / "out")
    assert stages(result) == {"stratified_effect:batch": "actioned", "effect_robustness:proteins": "blocked"}
    assert result.stop_reason == "blocked"
    report = (tmp_path / "out" / "report.html").read_text()
    assert reason in report
    assert "lb methods FOLDER --query" in report
    (confounded / "samples.csv").touch()
    run_autopilot(confounded)
    assert len(answered) == 2


@pytest.mark.dagster
def test_a_killed_follow_up_runs_again(confounded, tmp_path):
    script = (
        "import os, sys, lb_agent; from lb_assets.cohort.follow_ups import robustness;"
        "robustness.test_robustness = lambda *_, **__: os.kill(os.getpid(), 9);"
        "lb_agent.run_autopilot(sys.argv[1], out=sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, confounded, tmp_path / "out"], check=False).returncode == -9
    assert not (tmp_path / "out" / "summary.json").exists()
    assert set(stages(run_autopilot(confounded)).values()) == {"actioned"}
    assert runs() == [("analyse", "FAILURE"), ("analyse", "SUCCESS")]
    assert len(PlanLedger(confounded).runs()) == 2


def test_a_damaged_record_is_named_and_only_its_work_is_repeated(confounded, answered, tmp_path):
    first = run_autopilot(confounded, out=tmp_path / "out")
    ledger = PlanLedger(tmp_path / "out")
    damaged = [next(ledger.folder.glob("run_effect*")), next(ledger.folder.glob("plan_*"))]
    for path in damaged:
        path.write_bytes(b'{"cut \xff')
    printed = lb("run", confounded)
    assert all(path.name in printed for path in damaged)
    assert summary(tmp_path / "out")["concepts"] == first.model_dump()["concepts"]
    assert len(answered) == 3


def test_two_drivers_at_once_do_the_work_once(confounded, tmp_path):
    command = [LB, "run", confounded, "--out", tmp_path / "out"]
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert runs() == [("analyse", "SUCCESS")]


@pytest.mark.dagster
def test_the_python_api_walks_the_loop_through_dagster(confounded, tmp_path):
    profile = lb_agent.scan_project_profile(confounded, out=tmp_path / "out")
    assert profile.metadata_profile["label"] == "group"
    assert lb_agent.build_liquid_biopsy_data_state(profile).signal_families == ["proteins"]
    assert lb_agent.extract_result_signals(profile) == []
    kinds = []
    while (plan := lb_agent.plan_assistant_tasks(profile)).tasks:
        kinds += [task.kind for task in plan.tasks]
        assert {lb_agent.execute_assistant_task(profile, task)["status"] for task in plan.tasks} == {"ok"}
    assert (kinds, plan.stop_reason) == (["analyse", "stratified_effect", "effect_robustness", "report"], "nothing_new")

    evaluation = lb_agent.evaluate_project_results(profile)
    assert [signal["kind"] for signal in evaluation["result_signals"]] == ["group_effect", "confounder"]
    assert len(evaluation["actioned_analysis_concepts"]) == 2
    assert lb_agent.summarize_project_outputs(profile)["is_current"]
    ledger = PlanLedger(profile.dataset_root)
    ledger.write_evaluation(evaluation)
    assert ledger.concept_memory()["counts"] == {"generated": 0, "pending": 0, "blocked": 0, "actioned": 2}
    assert ledger.write_plan(plan, profile) == ledger.plans()[-1]
    assert ledger.plans()[-1].plan_novelty.transitions["effect_robustness:proteins"] == ("pending", "actioned")
    with open_instance() as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey("follow_up"))) == 2


def test_a_region_that_stands_out_in_one_sample_is_looked_at_more_finely(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(10):
        rng = np.random.default_rng(number)
        starts = np.sort(rng.integers(0, 60_000_000, 40_000))
        shortened = (number == 3) & (starts >= 21_000_000) & (starts < 24_000_000)
        ends = starts + rng.normal(167 - 30 * shortened, 18).astype(int)
        rows = pl.DataFrame({"contig": "chr1", "start": starts, "end": ends, "mapq": 60, "strand": "+"})
        rows.write_csv(tmp_path / "in" / f"S{number}.frag.tsv", separator="\t", include_header=False)
    answers = {c.novelty_key: c.answer for c in run_autopilot(tmp_path / "in", out=tmp_path / "out").concepts}
    answer = answers["region_detail:chr1:20000000-25000000 in S3"]
    assert answer.startswith("In chr1:20-25 Mb, S3 has") and "from chr1:21,000,000 to 24,000,000." in answer

    picked = {"kind": "region_detail", "region": "chr1:20-25Mb", "samples": ["S3"], "matrix": "short_long_ratio"}
    closer = lb_agent.request_follow_up(lb_agent.scan_project_profile(tmp_path / "in"), picked).result.answer
    ratios = pl.read_parquet(tmp_path / "out/matrices/short_long_ratio.parquet")
    plotted = ratios.filter(feature_id="chr1:20000000-25000000")["S3"].item()
    assert closer.startswith(f"In chr1:20-25 Mb, S3 has a short/long ratio of {plotted:.2f} (1 bin)")
    assert closer.endswith(answer)
