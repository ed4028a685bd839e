"""Planted truth is found, and nothing is learned from noise, repeated patients, sex or batches unannounced."""

import numpy as np
import polars as pl
import pytest
from prediction_cohorts import cohort, matrix, names, planted, study

from lb_assets.cohort.prediction import inputs
from lb_assets.cohort.prediction.baselines import leak_rows
from lb_assets.cohort.prediction.cross_validation import cross_validate
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.metrics import auc
from lb_assets.cohort.prediction.nesting import Nest
from lb_assets.cohort.prediction.panels import Panel, make_panels


def panel_of(data):
    return next(make_panels(data, data.sample_ids))


def headline_auc(data):
    scored = cross_validate(panel_of(data)).scored[0]
    return auc(scored.unit_scores, scored.labels.units.is_case)


def test_a_planted_effect_with_its_features_and_stages(tmp_path):
    values = planted(56)
    values[:4, ::4] += 2
    stages = ["IV", "", "I", ""] * 14
    _, tables = study(cohort(matrix(values, names(56)), stage=stages, design={"subgroups": ["stage"]}), tmp_path)
    assert tables["model_performance"]["auc"][0] > 0.93
    assert set(tables["model_features"]["feature_id"][:4]) == {f"proteins{row}" for row in range(4)}
    early, late = tables["model_subgroups"].rows(named=True)
    assert (early["subgroup"], early["cases"], early["controls"]) == ("I", 14, 28)
    assert early["auc"] < late["auc"]
    assert tables["model_sensitivity"]["specificity"].is_null().to_list() == [False, True, True]


def test_selection_among_many_noise_features_learns_nothing():
    areas = [headline_auc(cohort(matrix(planted(30, shift=0, features=3000, seed=s), names(30)))) for s in range(8)]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.1)


def test_a_label_changes_no_score_or_threshold_of_its_own_fold(monkeypatch):
    panel = panel_of(cohort(matrix(planted(56), names(56))))
    first = cross_validate(panel)
    monkeypatch.setattr(Labels, "folds", lambda self, count: first.folds)
    own = first.folds == 0
    flipped = Labels(panel.labels.is_case ^ own, panel.labels.people)
    before, after = first.scored[0], cross_validate(Panel(panel.sources, panel.draws, flipped, panel.inputs)).scored[0]
    assert np.array_equal(before.scores[own], after.scores[own])
    assert np.array_equal(before.thresholds[own], after.thresholds[own], equal_nan=True)
    assert not np.array_equal(before.scores, after.scores)


def test_each_shared_fit_saw_neither_the_outer_fold_nor_the_row():
    folds, fits = np.arange(20) % 5, []

    def fit(train):
        fits.append(train)
        return train, np.tile(train, ((~train).sum(), 1))  # a row's score is the rows that were learned from

    nest = Nest(folds, fit)
    for held_out in [*([fold] for fold in range(5)), []]:
        model, seen = nest.without(*held_out)
        assert (model == ~np.isin(folds, held_out)).all()
        assert (seen == model & (folds != folds[:, None])).all()
    assert len(fits) == 16


def test_repeated_draws_do_not_leak(tmp_path):
    draws = matrix(np.tile(planted(24, shift=0), 3) + 0.05 * planted(72, shift=0, seed=1), names(72))
    row = study(cohort(draws, patient=names(24, "P") * 3), tmp_path)[1]["model_performance"].row(0, named=True)
    assert (row["cases"], row["controls"]) == (12, 12)
    assert row["auc"] < 0.75


def test_a_person_in_both_groups_is_in_one_fold():
    labels = Labels(np.arange(40) % 2 == 0, np.repeat(names(20), 2))
    assert (labels.folds(5)[::2] == labels.folds(5)[1::2]).all()


def test_assays_join_on_patient_and_time_and_a_sparse_one_stands_alone(tmp_path):
    rna, dna = matrix(planted(48), names(48, "R"), "rna"), matrix(planted(48, seed=1), names(48, "D"), "dna")
    rare = matrix(planted(16), names(16, "R"), "rare")
    data = cohort(rna, dna, rare, patient=names(24, "P") * 4, time=(["t0"] * 24 + ["t1"] * 24) * 2)
    assert panel_of(data).draws[0].samples == ["D000", "R000"]
    record, tables = study(data, tmp_path)
    people = tables["model_performance"].select("matrix", "cases").rows()
    assert people == [("across_assays", 12), ("rna", 12), ("dna", 12), ("rare", 8)]
    assert "cannot be compared" in record.notes[0]


def test_sex_chromosomes_are_left_out():
    features = ["XIST", "chrY:1-100", "zscore_Xq", "DDX3Y", *names(26, "f")]
    assert headline_auc(cohort(matrix(planted(40, shift=5), names(40), features=features))) < 0.75


def test_a_batch_effect_is_shown_for_what_it_is(tmp_path):
    rng = np.random.default_rng(0)
    rich = (np.arange(80) % 2 == 0) ^ (np.arange(80) < 10)
    values = planted(80, shift=0) + 3 * rich * rng.normal(size=(30, 1))
    batches = [f"{'rich' if high else 'poor'}{int(number >= 70)}" for number, high in enumerate(rich)]
    _, tables = study(cohort(matrix(values, names(80)), batch=batches), tmp_path)
    areas = dict(tables["model_baselines"].select("check", "auc").rows())
    assert min(tables["model_performance"]["auc"][0], areas["alone"]) > 0.75 > areas["within"]
    each = tables["model_baselines"].filter(check="one_left_out")
    assert each.select("level", pl.col("auc").is_null()).rows() == [
        ("poor0", False), ("poor1", True), ("rich0", False), ("rich1", True),
    ]  # fmt: skip


def flagged_leaks(data):
    panel = panel_of(data)
    return [row["column"] for row in leak_rows(data, panel, panel.labels.folds(5)) if row["flagged"]]


@pytest.mark.parametrize(
    ("limits", "shift", "expected"),
    [([0, 0], 3, []), ([0, 0, -0.5, -0.5], 3, []), ([0, -0.5], 0, ["detection_limits"])],
    ids=["constant", "by plate", "by label"],
)
def test_limits_are_a_confounder_only_when_they_follow_the_label(limits, shift, expected):
    values, limit = planted(100, shift=shift), np.resize(np.array(limits, float), 100)
    cells = [("proteins", f"proteins{f}", names(100)[s], limit[s], "below") for f, s in np.argwhere(values < limit)]
    table = pl.DataFrame(cells, ["matrix", "feature_id", "sample_id", "limit", "side"], orient="row")
    assert flagged_leaks(cohort(matrix(values.clip(0), names(100)), tables={"detection_limits": table})) == expected


def test_missingness_is_flagged_only_when_it_follows_the_label():
    def with_gaps(chances, seed):
        values = planted(60, seed=seed)
        values[np.random.default_rng(seed).random(values.shape) < np.resize(chances, 60)] = np.nan
        return cohort(matrix(values, names(60)))

    assert flagged_leaks(with_gaps([0.4, 0.05], 0)) == ["missingness"]
    assert not any(flagged_leaks(with_gaps([0.2], seed)) for seed in range(40))


def test_small_classes_get_a_reason(tmp_path):
    record, tables = study(cohort(matrix(planted(14), names(14))), tmp_path)
    assert "there are 7 cancer and 7 healthy" in record.not_made
    assert not tables


@pytest.mark.filterwarnings("error")
def test_constant_and_empty_features_and_samples(tmp_path):
    values = planted(20)
    values[5], values[6], values[:, 0] = 1, np.nan, np.nan
    flat = matrix(np.where(np.isnan(values[:2]), np.nan, 1), names(20), "flat")
    record, tables = study(cohort(matrix(values, names(20)), flat), tmp_path)
    assert tables["model_performance"]["cases"].to_list() == [9, 9, 9]
    assert "S000: in no model" in record.notes[0]


def test_a_very_wide_matrix_keeps_what_varies(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_CANDIDATES", 4)
    values = planted(20, shift=5).astype(np.float32)
    values[0, 3] = np.nan
    assert inputs.make_source(matrix(values, names(20)), names(20)).features == [f"proteins{row}" for row in range(4)]
