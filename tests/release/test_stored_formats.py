"""What each release stored still opens, whole."""

import json
import pkgutil
import sqlite3
from contextlib import closing
from statistics import median

import polars as pl
import pytest
from click.testing import CliRunner
from cohorts import read_tsv, samples, summary
from polars.testing import assert_frame_equal
from stored_samples import STORED, restore

import lb_agent
import lb_assets
from lb_agent.chat.memory.conversations import list_conversations, load_turns
from lb_agent.cli import main
from lb_assets.errors import InputError

RECORDS = {
    "home/conversations/*/code/*/run.json": "lb_agent.chat.sandbox.run:CodeRun",
    "home/datasets/*.json": "lb_assets.workspace.registry:Dataset",
    "home/lookups/names/*.json": "lb_agent.knowledge.guard:KnownNames",
    "home/mcp/handles.json": "lb_agent.chat.privacy.marks:Handles",
    "home/models.json": "lb_agent.chat.models.profiles:SavedProfiles",
    "home/sent/*.jsonl": "lb_agent.chat.privacy.gateway:Sent",
    "home/skills/.reviews/*.json": "lb_agent.skills.document:Reviews",
    "home/tools/*/installation.json": "lb_agent.methods.environments:Installation",
    "memory:links": "lb_agent.chat.memory.store:Link",
    "memory:memories": "lb_agent.chat.memory.store:Memory",
    "memory:turns": "lb_agent.chat.events:Turn",
    "results/*/.work/dataset.json": "lb_assets.workspace.registry:Dataset",
    "results/*/.work/published.json": "lb_assets.workspace.outputs:Publication",
    "results/*/assistant/figures.json": "lb_agent.report.summary:FigureIndex",
    "results/*/assistant/ledger/concept_book.json": "lb_agent.autopilot.ledger:ConceptBook",
    "results/*/assistant/ledger/plan_*.json": "lb_agent.autopilot.ledger:Plan",
    "results/*/assistant/ledger/proposal_*.json": "lb_agent.autopilot.ledger:ProposalRecord",
    "results/*/assistant/ledger/request_*.json": "lb_agent.autopilot.ledger:RequestRecord",
    "results/*/assistant/ledger/result_evaluation_*.json": "lb_agent.autopilot.ledger:EvaluationRecord",
    "results/*/assistant/ledger/run_*.json": "lb_agent.autopilot.ledger:RunRecord",
    "results/*/tool_results/*.json": "lb_assets.study.tool_results:ToolResult",
    "results/*/tool_runs/*/run.json": "lb_agent.methods.on_dataset:ToolRun",
    "results/advice/external_tools.json": "lb_agent.report.method_advice:ToolStatusReport",
    "results/advice/method_advice.json": "lb_agent.methods.advice:MethodAdvice",
    "results/joint/summary.json": "lb_agent.report.joint:JointSummary",
    "results/lung/summary.json": "lb_agent.report.summary:Summary",
    "results/scores/evaluation.json": "lb_agent.evaluation.scoring:Benchmark",
    "scans/*/lb-output.json": "lb_assets.survey.sample_output:SampleOutput",
    "scans/*/summary.json": "lb_assets.assay.records:SampleSummary",
}
ADDED_RECORDS = {
    "calls/*/lb-output.json": "lb_assets.survey.sample_output:SampleOutput",
    "calls/*/summary.json": "lb_assets.assay.records:SampleSummary",
    "results/named/.work/given_model.json": "lb_assets.stages.model_records:GivenModel",
    **{f"results/{name}/summary.json": RECORDS["results/lung/summary.json"] for name in ("origins", "trial")},
}
ARCHIVES = sorted(STORED.iterdir())
after_the_first = pytest.mark.parametrize("root", ARCHIVES[1:], indirect=True, ids=lambda archive: archive.name)


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def root(request, tmp_path, monkeypatch):
    restore(request.param, tmp_path)
    monkeypatch.setenv("LB_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def stored_texts(root, place):
    if place.startswith("memory:"):
        with closing(sqlite3.connect(root / "home" / "memory.sqlite")) as database:
            return [text for (text,) in database.execute(f"SELECT record FROM {place.removeprefix('memory:')}")]
    texts = [path.read_text() for path in root.glob(place)]
    return [line for text in texts for line in text.splitlines()] if place.endswith(".jsonl") else texts


def holds(read, written):
    """Whether all that was written was read. A later release may add fields."""
    if isinstance(written, dict) and isinstance(read, dict):
        return all(key in read and holds(read[key], written[key]) for key in written.keys() - {"format_version"})
    if isinstance(written, list) and isinstance(read, list):
        return len(read) == len(written) and all(any(holds(one, old) for one in read) for old in written)
    return read == written


def lb(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_this_release_has_its_samples():
    assert "dev" in lb_assets.__version__ or (STORED / f"{lb_assets.__version__}.tar.xz").exists()


def assert_nothing_is_lost(root, records):
    for place, name in records.items():
        texts = stored_texts(root, place)
        assert texts, place
        for text in texts:
            read = pkgutil.resolve_name(name).model_validate_json(text)
            assert holds(read.model_dump(mode="json"), json.loads(text)), place


def test_every_record_opens_with_nothing_lost(root):
    assert_nothing_is_lost(root, RECORDS)


@pytest.mark.parametrize("root", ARCHIVES[:1], indirect=True, ids=lambda archive: archive.name)
def test_the_jobs_that_were_files_still_open(root):
    assert_nothing_is_lost(root, {"home/jobs/*.json": "lb_agent.web.backend.jobs:JobRecord"})


@after_the_first
def test_every_added_record_opens_with_nothing_lost(root):
    assert_nothing_is_lost(root, ADDED_RECORDS)


@after_the_first
def test_named_analyses_and_declarations_are_remembered(root):
    assert "adjusted" in [analysis.name for analysis in lb_agent.list_analyses("studies/lung")]
    assert len(lb_agent.scan_project_profile("studies/lab").data_state.usable) == 12


@after_the_first
def test_a_model_of_classes_and_a_signature_give_the_scores_that_they_gave(root):
    lb("predict", "results/origins/model.json", "studies/unnamed", "--out", "classes", "--workers", 1)
    lb("predict", "results/lung/model.json", "studies/colon", "--out", "markers", "--workers", 1)
    for now, then, table in (("classes", "named", "class"), ("markers", "colon", "signature")):
        path = f"tables/{table}_predictions.tsv"
        assert_frame_equal(*(pl.read_csv(root / out / path, separator="\t") for out in (now, f"results/{then}")))


@after_the_first
def test_stored_methylation_calls_are_still_input(root):
    (root / "converted" / "M1.bam").unlink()
    lb("run", "calls", "--assay", "methylation", "--out", "again", "--workers", 1)
    now, then = samples(root / "again")["M1"], summary(root / "calls" / "M1")
    assert int(now["cpg_calls"]) == then["cpg_calls"]
    assert float(now["methylation_level"]) == pytest.approx(then["methylation_level"], abs=1e-4)


def test_a_record_of_a_later_release_is_refused_and_left_as_it_is(root):
    path = next(root.glob("results/lung/assistant/ledger/concept_book.json"))
    path.write_text(later := json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="later release"):
        lb_agent.PlanLedger("results/lung").write_concept_book()
    assert path.read_text() == later


def test_a_dataset_keeps_its_options_requests_and_history(root):
    before, ledger = summary(root / "results" / "lung"), lb_agent.PlanLedger("results/lung")
    runs = ledger.runs()
    after = lb_agent.run_autopilot("studies/lung", workers=1)
    assert after.options == before["options"] == {"covariates": ["stage"]}
    assert {concept.question for concept in after.concepts} >= {concept["question"] for concept in before["concepts"]}
    assert (ledger.runs()[: len(runs)], ledger.damaged()) == (runs, [])


def test_a_model_gives_the_scores_that_it_gave(root):
    lb("predict", "results/lung/model.json", "studies/colon", "--out", "again", "--workers", 1)
    now, then = (read_tsv(root / out / "tables" / "predictions.tsv") for out in ("again", "results/colon"))
    assert [float(row["score"]) for row in now] == pytest.approx([float(row["score"]) for row in then])


def test_the_scans_of_a_pipeline_are_still_input(root):
    assert {one.sample_id for one in lb_agent.scan_project_profile("scans").data_state.usable} == {"R1", "W1"}
    lb("run", "scans", "--assay", "fragmentomics", "--out", "again", "--workers", 1)
    rows = map(str.split, (root / "studies" / "reads" / "R1.frag.bed").read_text().splitlines())
    lengths = [int(end) - int(start) for _, start, end, *_ in rows]
    found = samples(root / "again")["R1"]
    assert (int(found["fragments"]), float(found["median_length"])) == (len(lengths), median(lengths))


def test_conversations_memories_and_skills_open(root):
    (pilot,) = (one for one in list_conversations() if one.title == "Lung pilot")
    assert [turn.answer for turn in load_turns(pilot.id)] == ["P07 is ordinary."]
    assert "The tube of P07 was cracked." in lb("conversations", "show", pilot.id)
    assert "Give intervals." in lb("memory", "list")
    assert "lung" in lb("public")
    assert "P07" in lb("reveal", "[sample#h1]")
    assert "Keep technical replicates apart." in lb("skills", "load", "professional-observations")
    assert "Match on age." in lb("skills", "show", "cohort-design")
    assert "Match on sex." in lb("skills", "review")
