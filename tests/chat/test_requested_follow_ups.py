"""Requests and a model's proposals, through the stages themselves: Dagster adds only time here."""

import json

import pytest
from cohorts import write_table_cohort
from scipy import stats
from scripted_model import Failure

from lb_agent import InputError, PlanLedger, request_follow_up, scan_project_profile
from lb_agent.autopilot.ledger import RequestRecord
from lb_agent.autopilot.requests import FollowUpRequest, question_of
from lb_agent.autopilot.stages import AGENDA, Agenda, answer_concept, follow_up_folder
from lb_agent.chat.models.profiles import save_profile, set_default_model
from lb_agent.report.results import load_results
from lb_assets.stages.matrices import load_cohort
from lb_assets.workspace.outputs import load_record, load_tables
from lb_assets.workspace.stage import run_stage

SEX = ["F", "F", "M", "M"] * 4
BY_SEX = {"kind": "group_comparison", "column": "sex", "case": ["F"]}


@pytest.fixture
def scan(tmp_path):
    folder = write_table_cohort(tmp_path / "study", people=16, shift=0, sex=SEX)
    return lambda **options: scan_project_profile(folder, out=tmp_path / "out", **options)


def finish(dataset):
    """The agenda, once nothing on it is pending."""
    for stage in [*AGENDA.ancestors(), AGENDA]:
        run_stage(stage, dataset)
    agenda = load_record(dataset, "agenda", Agenda)
    return finish(dataset) if [answer_concept(dataset, one.run_name) for one in agenda.pending] else agenda


def test_a_request_is_one_question_however_it_is_spelt(scan):
    state = scan().data_state
    spelt = [BY_SEX, BY_SEX | {"column": "Sex", "case": ["f", "F"], "control": ["m"]}]
    first, second = (question_of(FollowUpRequest(**request), state) for request in spelt)
    assert first == second
    assert first.parameters == {"column": "sex", "case": ["F"], "control": ["M"]}


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (BY_SEX | {"case": ["X"]}, "'X' is not one of F and M"),
        (BY_SEX | {"control": ["F"]}, "share none"),
        (BY_SEX | {"where": {"stage": "I"}}, "'stage' is not one of"),
        (BY_SEX | {"samples": ["P01"]}, "needs case, and may have"),
        ({"kind": "sample_influence", "samples": ["P99"]}, "'P99' is not one of"),
        ({"kind": "region_detail", "region": "chr1:5-10Mb"}, "No assay of this dataset offers"),
        ({"kind": "stratified_effect", "column": "group"}, "another column"),
        ({"kind": "delete"}, "can be asked for are group_comparison"),
        ({"samples": ["P01"]}, "The field kind is needed"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(scan, asked, cause):
    with pytest.raises(InputError, match=cause):
        request_follow_up(profile := scan(), asked)
    assert not PlanLedger(profile.dataset).folder.exists()


def test_requests_go_first_on_a_budget_of_their_own_and_compare_the_samples_asked_for(scan):
    dataset, names = scan(budget=1).dataset, [f"P{number:02}" for number in range(16)]
    request = FollowUpRequest(kind="group_comparison", case=names[:8], where={"sex": "F"})
    PlanLedger(dataset).write_request(RequestRecord(request=request, asked_by="user"), "a")
    agenda = finish(dataset)
    assert [(one.kind, one.lifecycle_stage) for one in agenda.concepts] == [
        ("group_comparison", "actioned"), ("detectable_effect", "actioned"),
    ]  # fmt: skip
    (table,) = load_tables(follow_up_folder(dataset, agenda.concepts[0].run_name)).values()
    values = load_cohort(dataset).compared_matrices[0].values[0]
    expected = stats.tmean(values[[0, 1, 4, 5]]) - stats.tmean(values[[8, 9, 12, 13]])
    assert table.select("n_case", "n_control", "difference").row(0) == (4, 4, pytest.approx(expected))
    assert load_results(dataset).concepts("group_comparison", "described") == []


def test_a_planner_is_asked_only_if_named_and_only_until_it_answers(scan, scripted):
    proposals = [BY_SEX, {"kind": "detectable_effect"}, {"kind": "sample_influence", "samples": ["nobody"]}]
    model = scripted(Failure(401), "I cannot say.", f"```json\n{json.dumps(proposals)}\n```")
    save_profile(model.profile())
    set_default_model("scripted")
    by_rules = finish(scan().dataset).concepts
    assert not model.requests

    dataset = scan(planner="scripted").dataset
    for _ in range(2):
        agenda = finish(dataset)
        assert (agenda.concepts, agenda.stop_reason) == (by_rules, "nothing_new")
        assert "the rules alone" in agenda.planner_fault
    agenda = finish(dataset)
    assert [(one.kind, one.lifecycle_stage, one.raised_by) for one in agenda.concepts] == [
        ("detectable_effect", "actioned", ["no_effect", "proposal"]),
        ("group_comparison", "actioned", ["proposal"]),
    ]
    assert "'nobody' is not one of" in PlanLedger(dataset).proposal(by_rules[0].evidence).refused[0]
    assert (len(model.requests), agenda.planner_fault, "P0" in model.sent) == (3, "", False)
