from itertools import islice
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from cohorts import write_sheet
from numpy.testing import assert_allclose
from outcome_cohorts import cohort_with, follow_up
from scipy import stats

from lb_agent.api import run_autopilot
from lb_agent.autopilot.effect_signals import outcome_signals
from lb_agent.report.outcomes import differing_groups, outcome_headline, outcomes_section
from lb_assets.cohort.follow_ups.survival import adjust_survival
from lb_assets.cohort.outcomes.curves import (
    event_curve,
    log_rank,
    mean_differences,
    median_survival,
    pseudo_values,
    shared_horizon,
)
from lb_assets.cohort.outcomes.endpoint import event_coding, read_endpoint, require_plain_coding
from lb_assets.cohort.outcomes.hazards import FollowUp, cox
from lb_assets.cohort.outcomes.survival import MAX_FEATURES, analyse_survival
from lb_assets.cohort.outcomes.times import NotAssessed
from lb_assets.stages.inputs import load_state
from lb_assets.stages.outcomes import OUTCOMES
from lb_assets.workspace.outputs import load_tables
from lb_assets.workspace.registry import find_dataset, register
from lb_assets.workspace.stage import run_stage, stage_folder

ENDPOINT = {"duration": "os_months", "event": "dead"}
# Weeks of remission on 6-mercaptopurine and on placebo (Freireich 1963). A negative time is censored.
TREATED = [6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34, -35]
PLACEBO = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]


def test_kaplan_meier_by_hand():
    curve = event_curve(np.array([1.0, 2, 2, 3, 4]), np.array([1, 1, 0, 1, 0], bool), np.zeros(5, bool))
    assert curve["at_risk"].to_list() == [5, 5, 4, 2, 1]
    assert_allclose(curve["survival"], [1, 4 / 5, 3 / 5, 3 / 10, 3 / 10])
    assert median_survival(curve) == 3
    assert median_survival(event_curve(np.array([1.0, 2]), *np.zeros((2, 2), bool))) is None


def test_the_leukaemia_trial_gives_the_textbook_results():
    signed, placebo = np.array(TREATED + PLACEBO, float), np.repeat([0.0, 1], 21)
    times, events = np.abs(signed), signed > 0
    treated = stats.CensoredData.right_censored(times[:21], ~events[:21])
    assert_allclose(log_rank(times, events, [placebo == 0, placebo == 1]), stats.logrank(treated, PLACEBO).pvalue)
    fit = cox(FollowUp.from_start(times, events), placebo[:, None], np.ones((42, 1)), np.zeros(42))
    assert_allclose([fit.log_ratios[0], fit.errors[0], stats.chi2.isf(fit.p, 1)], [1.572, 0.412, 16.35], rtol=2e-3)


def test_a_marker_s_proportional_hazards_and_restricted_mean_are_those_of_r():
    """With ties, three groups as covariates, and strata. From cox.zph and pseudo of survival 3.5-3."""
    i = np.arange(60)
    times, events = ((7 * i * i + 3 * i) % 23 + 1 + (i % 3 == 1) * (i % 2) * 15).astype(float), i % 5 != 0
    groups, marker, strata = (i[:, None] % 3 == [1, 2]).astype(float), (i**3 % 11.0)[:, None], i // 7 % 2
    patients = FollowUp.from_start(times, events)
    assert_allclose(cox(patients, marker, groups, strata).p_proportional, 0.2714995207, rtol=1e-6)
    assert_allclose(mean_differences(pseudo_values(*patients.outcomes, 20), marker, groups, strata)[0], -0.0562059314)


def test_the_horizon_is_where_the_first_open_curve_ends():
    times, members = np.array([1.0, 2, 3, 5, 4, 9]), [np.arange(6) // 2 == group for group in range(3)]
    assert shared_horizon(times, np.array([1, 1, 1, 0, 1, 0], bool), members) == 5
    assert shared_horizon(times, np.ones(6, bool), members) == 9


def test_crossing_curves_lead_with_the_restricted_mean(shared_cases, tmp_path):
    """R gives restricted means of 16.1121 and 20.3857, with standard errors of 1.3934 and 0.6824."""
    register(dataset := find_dataset(shared_cases / "crossing_curves", out=tmp_path))
    for stage in [*OUTCOMES.ancestors(), OUTCOMES]:
        run_stage(stage, dataset)
    (finding,), tables = outcome_signals(dataset), load_tables(stage_folder(dataset, "outcomes"))
    case = tables["survival"].filter(group="case").row(0, named=True)
    assert_allclose([case["hazard_ratio"], case["p_proportional"]], [0.6313, 3.8125e-28], rtol=1e-3)
    results = SimpleNamespace(
        dataset=dataset,
        state=load_state(dataset),
        signals=lambda kind: [finding] if kind == finding.kind else [],
        tables_of=lambda _: tables,
    )
    section = list(islice(outcomes_section(results), 3, 5))
    for text in (next(outcome_headline(results)).text, finding.text, *map(str, section)):
        assert "up to 30.01 months" in text and "-4.3 (-7.3 to -1.2)" in text and "0.63" not in text
    assert differing_groups(results)


@pytest.mark.parametrize("subject", ["label", "feature"])
def test_crossing_curves_that_the_log_rank_test_misses_are_found(subject):
    rng, arm = np.random.default_rng(0), np.tile([0, 1], 100)
    ends, leaves = 12 * rng.weibull(np.where(arm, 0.7, 2.5)) * np.where(arm, 0.85, 1), rng.uniform(10, 40, 200)
    sheet = {"os_months": np.minimum(ends, leaves), "dead": (ends <= leaves).astype(int)}
    values = rng.normal(size=(3, 200))
    if subject == "label":
        sheet["label"] = arm
    else:
        values[1] += 4 * arm
    found = analyse_survival(cohort_with(values, sheet, **ENDPOINT)).table.filter("finding")
    assert set(found["feature_id"]) == {None if subject == "label" else "f1"}
    assert found["p"].min() > 0.05 and found["hazard_trend"].min() < 0


def test_a_small_group_without_events_hides_no_crossing_and_shortens_no_horizon():
    rng, arm = np.random.default_rng(0), np.repeat(["control", "treated", "pilot"], [70, 80, 6])
    ends = 12 * rng.weibull(np.where(arm == "control", 2.5, 0.6))
    leaves = np.where(arm == "pilot", 2, rng.uniform(20, 40, 156))
    dead = (ends <= leaves) & (arm != "pilot")
    sheet = {"label": arm, "os_months": np.where(dead, ends, leaves), "dead": dead.astype(int)}
    with_pilot, without = (
        analyse_survival(cohort_with(np.ones((1, n)), {name: cells[:n] for name, cells in sheet.items()}, **ENDPOINT))
        for n in (156, 150)
    )
    columns = ["hazard_ratio", "horizon", "rmst_difference", "rmst_ci_low"]
    assert with_pilot.table["group"].to_list() == ["control", "treated", "pilot"]
    assert_allclose(with_pilot.table[1].select(columns), without.table[1].select(columns), rtol=1e-3)
    assert with_pilot.table["p_proportional"][1] < 1e-6 and with_pilot.table["rmst"][2] is None


def test_a_planted_label_and_feature_are_found_at_their_size():
    rng = np.random.default_rng(0)
    values, arm = rng.normal(size=(8, 500)).repeat(2, axis=1), np.tile(["a", "b"], 500)
    sheet = {"label": arm} | follow_up(rng, 0.5 * values[0] - 0.9 * (arm == "b"))
    found = analyse_survival(cohort_with(values, sheet, **ENDPOINT)).table.filter("finding")
    assert found.select(pl.coalesce("group", "feature_id")).to_series().to_list() == ["a", "b", "f0"]
    assert_allclose(np.log(found["hazard_ratio"][1:]), [-0.9, 0.5], atol=0.2)


@pytest.mark.parametrize("adjustment", [{"batch": "centre"}, {"covariates": ["centre"]}])
def test_a_confounded_feature_is_adjusted_away(adjustment):
    rng, centre = np.random.default_rng(1), np.tile([0, 1], 80)
    values, sheet = rng.normal(size=(1, 160)) + 3 * centre, {"centre": centre} | follow_up(rng, 1.5 * centre)
    assert analyse_survival(cohort_with(values, sheet, **ENDPOINT)).table["finding"].all()
    adjusted = analyse_survival(cohort_with(values, sheet, **ENDPOINT, **adjustment)).table.row(0, named=True)
    assert adjusted["p"] > 0.05 and adjusted["rmst_ci_low"] < 0 < adjusted["rmst_ci_high"]


@pytest.mark.parametrize(("own_effect", "verdict"), [(0, "does_not_hold"), (0.8, "holds")])
def test_a_marker_of_stage_alone_does_not_hold_with_stage_fixed(own_effect, verdict):
    rng, late = np.random.default_rng(0), np.arange(300) % 2
    own = rng.normal(size=300)
    sheet = follow_up(rng, 1.5 * late + own_effect * own) | {
        "stage": np.where(late, "IV", "I"),
        "sex": ["f", "f", "m"] * 100,
    }
    row = {"analysis": "feature", "landmark": 0, "matrix": "m", "feature_id": "f0", "group": None}
    answer = adjust_survival(cohort_with([own + 2 * late], sheet, **ENDPOINT), row, ["sex", "stage"])
    assert answer.verdict == verdict and (verdict == "holds" or "With stage held fixed" in answer.text)
    assert answer.tables["models"]["adjusted_for"].to_list() == ["nothing more", "sex", "stage", "sex and stage"]


def test_features_are_chosen_by_variance_and_noise_gives_no_finding():
    rng = np.random.default_rng(2)
    values = rng.normal(size=(200, 40)) * np.where(np.arange(200) < MAX_FEATURES, 9, 1)[:, None]
    table = analyse_survival(cohort_with(values, follow_up(rng, np.zeros(40)), **ENDPOINT)).table
    assert set(table["feature_id"]) == {f"f{row}" for row in range(MAX_FEATURES)}
    assert not table["finding"].any()


def serial_cohort(time_column="draw_days", effect=0.0):
    """Eight draws, 90 days apart, while the patient lives. The marker rises with time, which favours survivors."""
    rng = np.random.default_rng(3)
    own = rng.normal(size=200)
    outcome = follow_up(rng, effect * own)
    draws = [
        (p, day) for p, months in enumerate(outcome["os_months"]) for day in range(0, int(months * 30.4) + 1, 90)[:8]
    ]
    patient, day = np.array(draws).T
    values = day / 90 + np.where(day > 0, own[patient], rng.normal(size=len(day)))
    sheet = {"patient": patient, time_column: day} | {name: cells[patient] for name, cells in outcome.items()}
    return cohort_with([values], sheet, time=time_column, **ENDPOINT), outcome


def test_the_landmark_removes_immortal_time():
    cohort, outcome = serial_cohort()
    last = dict(zip(cohort.patients(cohort.sample_ids), cohort.matrices["m"].values[0], strict=True))
    naive = analyse_survival(cohort_with([list(last.values())], outcome, **ENDPOINT)).table
    assert naive["p"][0] < 1e-10
    for landmark, used in ((None, 90 / 30.4375), (7, 7)):
        table = analyse_survival(cohort, landmark).table
        assert_allclose(table["landmark"], [0, used])
        assert table["patients"].to_list() == [200, (outcome["os_months"] > used).sum()]
        assert table["p"].min() > 0.01


def test_a_true_marker_is_found_from_the_landmark_only():
    assert analyse_survival(serial_cohort(effect=0.7)[0]).table["finding"].to_list() == [False, True]


def test_times_without_a_unit_are_not_put_on_the_scale_of_the_duration():
    survival = analyse_survival(serial_cohort("timepoint")[0], landmark=3)
    assert survival.table["landmark"].to_list() == [0]
    assert "cannot be put on one scale" in survival.notes[0]


def test_response_needs_a_landmark():
    outcome = follow_up(np.random.default_rng(4), np.zeros(200))
    label = np.where((outcome["os_months"] > 4) & (np.arange(200) % 3 > 0), "responder", "non-responder")
    cohort = cohort_with(np.zeros((1, 200)), outcome | {"label": label}, **ENDPOINT)
    assert "Pass --landmark" in analyse_survival(cohort).notes[0]
    assert analyse_survival(cohort, landmark=4).table["p"].min() > 0.05


@pytest.mark.parametrize(
    ("role", "cells"),
    [
        ("event", ["1.0", "0"]),
        ("event", ["1:DECEASED", "0:LIVING"]),
        ("censored", ["no", "TRUE"]),
        ("censored", ["dead", "censored"]),
    ],
)
def test_statuses(role, cells):
    cohort = cohort_with([[0, 0, 0]], {"t": [3, 4, "lost"], "s": [*cells, cells[0]]}, duration="t", **{role: "s"})
    endpoint = read_endpoint(cohort)
    assert [patient.event for patient in endpoint.patients.values()] == [True, False]
    assert endpoint.left_out == ["sample s2"]


@pytest.mark.parametrize(
    ("sheet", "reason"),
    [
        ({"t": [3, 4], "s": [1, 2]}, "Use 1 and 0"),
        ({"t": [3, 4], "s": [1, 1], "patient": "pp"}, "disagree in column t"),
    ],
)
def test_an_unclear_outcome_is_refused(sheet, reason):
    with pytest.raises(NotAssessed, match=reason):
        read_endpoint(cohort_with([[0, 0]], sheet, duration="t", event="s"))


def test_a_sheet_with_times_and_survival_reaches_the_report(tmp_path):
    cohort, _ = serial_cohort(effect=0.7)
    ids, values = cohort.sample_ids, cohort.matrices["m"].values[0]
    (folder := tmp_path / "in").mkdir()
    noise = np.random.default_rng(5).normal(size=(4, len(ids)))
    columns = dict(zip(ids, np.vstack([values, noise]).T, strict=True))
    pl.DataFrame({"feature": ["marker", *"abcd"]} | columns).write_csv(folder / "markers.csv")
    write_sheet(folder, ids, **{column: cohort.cells(column, ids) for column in cohort.sheet[ids[0]]})
    result = run_autopilot(folder, out=tmp_path / "out", time="draw_days", budget=0, **ENDPOINT)
    assert [f.features for f in result.findings if f.kind == "survival_association"] == [["marker"]]
    report = (tmp_path / "out" / "report.md").read_text()
    assert all(text in report for text in ("landmark at 2.96 months", "trajectories.png", "survival_curves.png"))


@pytest.mark.parametrize(
    ("role", "column", "reason"), [("censored", "os_censor", "could mean"), ("event", "pfs_event", "different")]
)
def test_an_inferred_status_is_not_guessed(role, column, reason):
    cohort = cohort_with([[0, 0]], {"os_months": [3, 4], column: [1, 0]}, duration="os_months", **{role: column})
    with pytest.raises(NotAssessed, match=reason):
        require_plain_coding(cohort)
    assert event_coding(cohort) == f"An event is {int(role == 'event')} in column {column}."


def test_a_label_of_later_draws_needs_a_landmark():
    rng = np.random.default_rng(0)
    sheet = follow_up(rng, np.zeros(60)) | {"label": ["detected", "undetected"] * 30, "draw_days": [60] * 60}
    cohort = cohort_with(rng.normal(size=(2, 60)), sheet, time="draw_days", **ENDPOINT)
    assert analyse_survival(cohort).labelled is None
    assert analyse_survival(cohort, 2).labelled


def test_a_refused_status_is_in_the_headline(tmp_path):
    (folder := tmp_path / "in").mkdir()
    ids, values = [f"s{number}" for number in range(12)], np.random.default_rng(0).normal(size=(12, 5))
    pl.DataFrame({"feature": list("abcde")} | dict(zip(ids, values, strict=True))).write_csv(folder / "markers.csv")
    write_sheet(folder, ids, os_months=range(12), dead=[1, 2] * 6)
    assert "Use 1 and 0" in run_autopilot(folder, out=tmp_path / "out", budget=0, **ENDPOINT).headline
