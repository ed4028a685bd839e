import pytest
from cohorts import write_fragments, write_table_cohort

from lb_agent import compile_user_analysis_idea, run_autopilot, scan_project_profile


@pytest.fixture
def folder(tmp_path):
    return write_table_cohort(tmp_path / "in", HER2=["positive"] * 10 + ["negative"] * 10, age=list(range(40, 60)))


@pytest.mark.parametrize(
    ("goal", "questions"),
    [
        (
            "Compare HER2 positive and negative, and make a figure.",
            [{"column": "HER2", "case": ["positive"], "control": ["negative"]}],
        ),
        ("Do cancers differ from healthy people, adjusting for age?", [{"column": "age"}]),
        ("compare the groups", []),
        ("Run a first-pass liquid-biopsy analysis", []),
    ],
)
def test_a_goal_becomes_questions(folder, goal, questions):
    idea = compile_user_analysis_idea(goal, scan_project_profile(folder))
    assert (idea.status, [question.parameters for question in idea.questions]) == ("ready", questions)


@pytest.mark.parametrize(
    ("goal", "missing"),
    [
        ("compare smokers with the rest", "HER2 (negative and positive)"),
        ("compare cancer and healthy methylation", "methylation"),
        ("compare cancer and healthy, adjusted for BMI", "BMI"),
        ("look at chr1:5-10Mb", "needs data along the genome"),
        ("compare cancer with healthy in females only", "females and only"),
        ("compare cancer with healthy, adjusting for age and smoking", "smoking"),
        ("compare smokers and non-smokers groups", "smokers"),
        ("cure it", "names nothing"),
    ],
)
def test_a_goal_that_cannot_run_says_what_is_missing(folder, goal, missing):
    idea = compile_user_analysis_idea(goal, scan_project_profile(folder))
    assert idea.status == "needs_input"
    assert missing in " ".join(idea.missing)


def test_a_goal_is_answered_first(folder, tmp_path):
    first = run_autopilot(folder, out=tmp_path / "out", goal="HER2 positive vs negative").concepts[0]
    assert first.novelty_key == "group_comparison:HER2=positive/negative"
    assert first.answer == "With 10 positive against 10 negative, no difference stands out."


def test_a_region_is_read_from_the_store_even_if_the_cache_was_cleared(tmp_path, lb_home):
    write_fragments(tmp_path / "in" / "a.frag.tsv", count=20_000)
    run_autopilot(tmp_path / "in", out=tmp_path / "out", goal="show 1:300-500kb and chr2:1-2Mb", budget=0)
    next(lb_home.rglob("fragments.store")).unlink()
    concepts = run_autopilot(tmp_path / "in", budget=2).concepts
    assert [(concept.novelty_key, concept.lifecycle_stage) for concept in concepts] == [
        ("region_detail:chr1:300000-500000", "actioned"),
        ("region_detail:chr2:1000000-2000000", "blocked"),
    ]
