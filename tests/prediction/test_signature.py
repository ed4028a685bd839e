"""The small signature: its choice against scikit-learn, its formula as text, and what it refuses to score."""

import math
import re

import numpy as np
import pytest
from prediction_cohorts import cohort, matrix, names, planted, study, training_folder
from sklearn.linear_model import LogisticRegression

from lb_assets.cohort.data import Matrix
from lb_assets.cohort.prediction.listed import listed_features
from lb_assets.cohort.prediction.panels import make_panels
from lb_assets.cohort.prediction.stored import read_model
from lb_assets.cohort.signature.candidates import read_measured
from lb_assets.cohort.signature.frozen import predict_signature, read_signature
from lb_assets.cohort.signature.selection import BEST, Sizes, fit_path
from lb_assets.cohort.signature.training import train_signature
from lb_assets.errors import InputError
from lb_assets.workspace.outputs import load_tables


def trained(data):
    panel = next(make_panels(data, data.sample_ids))
    return train_signature(data, panel), panel


def levels(count, seed):
    return np.exp2(5 + planted(count, shift=2, seed=seed))


def counts(count, seed):
    random = np.random.default_rng(seed)
    means = np.exp2(7 + planted(count, shift=2, seed=seed) / 2) * random.uniform(0.3, 3, count)
    return random.poisson(means).astype(float)


def new_cohort(values, rows, scale, count=None):
    values, features = values[rows][:, :count], [f"proteins{row}" for row in rows]
    samples = names(values.shape[1], "N")
    groups = (["cancer", "healthy"] * len(samples))[: len(samples)]
    return cohort(matrix(values, samples, "new", features=features, scale=scale), group=groups)


@pytest.fixture(scope="module", params=[(levels, "abundance"), (counts, "counts")], ids=["levels", "counts"])
def model(request, tmp_path_factory):
    """A training folder, the rows of its markers, and a new cohort's values."""
    make, scale = request.param
    folder = training_folder(cohort(matrix(make(48, 0), names(48), scale=scale)), tmp_path_factory.mktemp("model"))
    rows = [int(name.removeprefix("proteins")) for name in load_tables(folder)["signature_markers"]["feature_id"]]
    return folder, rows, make(40, 1), scale


def typed_in(formula, row):
    """The spreadsheet's formula, evaluated as text on one row of values."""
    inner = re.fullmatch(r"=IF\(COUNT\(B2:\w2\)=\d+,(.*),NA\(\)\)", formula)[1]
    cells = {f"{chr(ord('B') + place)}2": value for place, value in enumerate(row)}
    return eval(inner, {"MIN": min, "MAX": max, "LOG": math.log} | cells)


def test_a_table_of_only_the_markers_gets_the_scores_of_the_printed_formula(model, tmp_path):
    folder, rows, values, scale = model
    record, alone = study(new_cohort(values, rows, "abundance"), tmp_path / "alone", folder)
    _, beside = study(new_cohort(values, range(30), scale), tmp_path / "beside", folder)
    typed = [typed_in(record.signature.spreadsheet, row) for row in values[rows].T]
    assert alone["predictions"]["matrix"].unique().to_list() == ["signature"]
    for tables in (alone, beside):
        assert tables["signature_predictions"]["score"].to_numpy() == pytest.approx(typed, abs=1e-9)
        assert tables["signature_performance"]["auc"][0] > 0.9
    assert alone["signature_performance"]["full_auc"][0] is None
    assert beside["signature_performance"]["full_auc"][0] == pytest.approx(beside["model_performance"]["auc"][0])


def test_a_sample_scores_the_same_alone_and_one_without_a_value_has_no_score(model, tmp_path):
    folder, rows, values, _ = model
    _, one = study(new_cohort(values, rows, "abundance", 1), tmp_path / "one", folder)
    values = values.copy()
    values[rows[0], 1] = np.nan
    record, many = study(new_cohort(values, rows, "abundance"), tmp_path / "many", folder)
    assert many["predictions"]["score"][:2].to_list() == [one["predictions"]["score"][0], None]
    assert "N001: not scored by the signature" in record.signature.notes[0]


def test_a_marker_that_the_table_lacks_gives_a_message_and_no_score(model, tmp_path):
    folder, rows, values, scale = model
    with pytest.raises(InputError, match=f"The signature needs proteins{rows[0]},"):
        study(new_cohort(values, rows[1:], scale), tmp_path / "few", folder)
    record, tables = study(
        new_cohort(values, [r for r in range(30) if r != rows[-1]], scale), tmp_path / "most", folder
    )
    assert f"needs proteins{rows[-1]}," in record.signature.not_scored
    assert "predictions" in tables
    assert not {"signature_predictions", "signature_performance"} & tables.keys()


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("change", ["one marker", "thousandth", "logarithms"])
def test_other_units_are_refused(model, tmp_path, change, count):
    folder, rows, values, _ = model
    factors = np.where(np.arange(30) == rows[0], 1000, 1)[:, None]
    changed = {"one marker": values * factors, "thousandth": values / 1000, "logarithms": np.log10(values + 1) / 4}
    with pytest.raises(InputError, match=r"other units|raw counts"):
        study(new_cohort(changed[change], rows, "abundance", count), tmp_path, folder)


def test_training_samples_that_their_markers_give_away_count_in_no_auc(model, tmp_path):
    folder, rows, values, scale = model
    old = (counts if scale == "counts" else levels)(48, 0)
    data = new_cohort(np.hstack([old[:, :2], values]), rows, "abundance")
    _, tables = study(data, tmp_path, folder)
    shared, row = set(tables["shared_samples"]["sample_id"]), tables["signature_performance"].row(0, named=True)
    assert set() < shared <= {"N000", "N001"}  # three or four values do not always rule out chance
    assert row["cases"] + row["controls"] == 42 - len(shared)


def test_the_weights_are_scikit_learn_s_and_a_library_s_depth_cancels():
    for values, scale in ((planted(60), "linear"), (counts(60, 2), "counts")):
        data = cohort(matrix(values, names(60), scale=scale))
        panel = next(make_panels(data, data.sample_ids))
        measured = read_measured(panel.sources[0], data.matrices["proteins"], panel.draws)
        formula = fit_path([measured], np.arange(60), panel.labels, Sizes(4, BEST)).formula(4)
        x = measured.values[:, [measured.features.index(term.feature) for term in formula.terms]]
        if scale == "counts":
            assert formula.score(100 * x) == pytest.approx(formula.score(1000 * x), abs=0.005)
            continue
        terms = np.column_stack([np.clip(own, t.floor, t.ceiling) for t, own in zip(formula.terms, x.T, strict=True)])
        z = (terms - terms.mean(axis=0)) / terms.std(axis=0)
        oracle = LogisticRegression(C=1 / 5, tol=1e-8).fit(z, panel.labels.is_case)
        assert formula.score(x) == pytest.approx(oracle.decision_function(z), abs=0.005)


def test_planted_markers_are_chosen_and_a_twin_is_a_stand_in():
    values = planted(200, shift=1.2, features=60)
    values[59] = values[0] + np.random.default_rng(1).normal(scale=0.3, size=200)
    signature = trained(cohort(matrix(values, names(200))))[0].signature
    stand_ins = dict(zip((term.feature for term in signature.formula.terms), signature.stand_ins, strict=True))
    twins = {"proteins0", "proteins59"}
    (chosen,) = twins & stand_ins.keys()
    assert stand_ins.keys() - twins == {"proteins1", "proteins2", "proteins3"}
    assert stand_ins[chosen].keys() == twins - {chosen}
    small = trained(cohort(matrix(values, names(200)), design={"signature_size": 2}))[0]
    assert len(small.signature.formula.terms) == 2


def test_noise_is_at_chance_though_the_markers_are_picked_from_thousands():
    areas = []
    for seed in range(8):
        result, _ = trained(cohort(matrix(planted(60, shift=0, features=2000, seed=seed), names(60))))
        areas.append(np.mean([row["auc"] for row in result.sizes]))
    assert abs(np.mean(areas) - 0.5) < 0.08


def test_detection_limits_that_differ_by_group_do_not_reach_the_signature():
    values = np.exp2(5 + planted(200, shift=0, features=6))
    limits = np.where(np.arange(200) % 2, 16.0, 32.0)
    own = matrix(np.maximum(values, limits), names(200), scale="abundance")
    sides = -(values < limits).astype(np.int8)
    result, _ = trained(cohort(Matrix(own.info, own.features, own.samples, own.values, sides=sides)))
    assert all(term.floor >= 32 for term in result.signature.formula.terms)
    assert not result.signature.beats_chance


def test_a_fixed_list_is_all_that_the_models_read(tmp_path):
    listed = ["proteins7", "PROTEINS8", "proteins9"]
    for scale, values in (("abundance", levels(40, 3)), ("counts", counts(40, 3))):
        data = cohort(matrix(values, names(40), scale=scale), design={"only_features": listed})
        _, tables = study(data, tmp_path / scale)
        assert set(tables["signature_markers"]["feature_id"]) == {name.lower() for name in listed}
        assert set(tables["model_features"]["feature_id"]) <= {name.lower() for name in listed}
        assert tables["model_performance"]["auc_low"][0] < 0.5


def test_listed_names_may_lack_units_or_hold_commas_but_must_exist():
    features = ["CA-125 (U/ml)", "1,5-anhydroglucitol", "ENSG00000000003.14", "CD4+", "CD4-"]

    def listed(*wanted):
        own = matrix(planted(20, features=5), names(20), features=features)
        return listed_features(cohort(own, design={"only_features": list(wanted)}))["proteins"]

    assert listed("ca125", "1", "5-anhydroglucitol", "ENSG00000000003", "CD4+") == features[:4]
    with pytest.raises(InputError, match="can be CD4"):
        listed("CD4")
    with pytest.raises(InputError, match="has CA-153"):
        listed("CA-153")


def test_a_marker_may_go_by_its_printed_symbol_or_another_version(tmp_path):
    ids = [f"ENSG{row:011}.1" for row in range(30)]
    own = matrix(levels(40, 5), names(40), features=ids, scale="abundance")
    own.info.feature_titles = {name: f"GENE{row}" for row, name in enumerate(ids)}
    study(cohort(own), tmp_path)
    signature, sources = read_signature(tmp_path / "model.json"), read_model(tmp_path / "model.json").sources
    scores = []
    for features in (ids, own.titles, [name.replace(".1", ".2") for name in ids]):
        new = cohort(matrix(levels(10, 6), names(10), features=features, scale="abundance"))
        scores.append(predict_signature(signature, sources, new, new.sample_ids).scores["signature"].tolist())
    assert scores[0] == scores[1] == scores[2]


def test_one_count_makes_no_signature():
    data = cohort(matrix(counts(40, 4), names(40), scale="counts"), design={"signature_size": 1})
    assert "at least two" in trained(data)[0]
