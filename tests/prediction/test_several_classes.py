"""The model of several classes: its fit against scikit-learn, its honesty, and its frozen form."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import lb
from prediction_cohorts import cohort, matrix, names, study
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, top_k_accuracy_score

from lb_agent.chat.tools.base import ToolContext
from lb_agent.chat.tools.catalogue import call_tool
from lb_assets.cohort.matrix_files import write_matrix
from lb_assets.cohort.prediction.frozen import Unscorable
from lb_assets.cohort.prediction.several import ClassLabels, fit_multinomial
from lb_assets.cohort.prediction.stored import read_model
from lb_assets.errors import InputError
from lb_assets.graph.assets import asset_metadata
from lb_assets.stages.classes import run_classes
from lb_assets.workspace.outputs import load_tables
from lb_assets.workspace.registry import dataset_at
from lb_assets.workspace.stage import read_record

TYPES = ["colon", "liver", "lung"]


def typed(groups, *, shift=2.0, seed=0):
    """Each type has three features of its own, and all share four more."""
    values, groups = np.random.default_rng(seed).normal(size=(30, len(groups))), np.array(groups)
    for at, name in enumerate(TYPES):
        values[3 * at : 3 * at + 3, groups == name] += shift
    values[9:13, groups != "healthy"] += shift
    return values


def several(groups, values=None, *, prefix="S", design=None, **columns):
    values = typed(groups) if values is None else values
    own = values if not isinstance(values, np.ndarray) else matrix(values, names(len(groups), prefix))
    cases = sorted(set(groups) - {"healthy"})
    sides = {"case": cases, "control": ["healthy"]} if "healthy" in groups else {"case": [], "control": []}
    data = cohort(own, design={"classes": sorted(set(groups))} | (design or {}), group=groups, **columns)
    return data.with_design(**sides)


def classes(data, folder, trained=None):
    folder.mkdir(exist_ok=True)
    return run_classes(data, folder, *([trained / "model.json", trained] if trained else [])), load_tables(folder)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    data, folder = several(TYPES * 20), tmp_path_factory.mktemp("classes")
    write_matrix(folder, data.matrices["proteins"])
    return folder, classes(data, folder)[1]


@pytest.mark.parametrize("features", [5, 80])
def test_the_fit_is_scikit_learns(features):
    random = np.random.default_rng(0)
    codes = random.choice(3, 60, p=[0.5, 0.3, 0.2])
    x = random.normal(size=(60, features)) + codes[:, None] / 2
    labels = ClassLabels(TYPES, codes, np.array(names(60)), np.full(60, -1))
    ours = special.softmax(fit_multinomial(x, labels, 4).score(x) + labels.log_priors, axis=1)
    assert ours == pytest.approx(LogisticRegression(C=1 / 4, tol=1e-8).fit(x, codes).predict_proba(x), abs=0.01)


def test_accuracy_and_confusion_are_scikit_learns(trained):
    tables = trained[1]
    people, (row,) = tables["class_scores"], tables["class_performance"].rows(named=True)
    probabilities = people.select(f"probability_{name}" for name in TYPES).to_numpy()
    for top in (1, 2):
        assert row[f"top{top}"] == pytest.approx(top_k_accuracy_score(people["class"], probabilities, k=top))
    assert row["top1_low"] > 0.8
    assert tables["class_confusion"]["people"].to_list() == [*confusion_matrix(people["class"], people["first"]).flat]


def test_neither_selection_nor_repeated_draws_beat_chance(tmp_path):
    noise = np.random.default_rng(1).normal(size=(1500, 45))
    data = several(TYPES * 30, np.tile(noise, 2), patient=names(45, "P") * 2, time=[0] * 45 + [1] * 45)
    (row,) = classes(data, tmp_path)[1]["class_performance"].rows(named=True)
    assert row["people"] == 45
    assert row["top1_low"] < 1 / 3 < row["top1_high"]


def test_limits_that_differ_by_class_do_not_name_it(tmp_path):
    groups = TYPES * 50
    values, limits = typed(groups, shift=0), np.tile([-1.0, -0.4, 0.2], 50)
    own = matrix(np.maximum(values, limits), names(150))
    own = replace(own, sides=-(values < limits).astype(np.int8))
    (row,) = classes(several(groups, own), tmp_path)[1]["class_performance"].rows(named=True)
    assert row["top1_low"] < 1 / 3


def test_sex_is_no_credit_to_the_markers(tmp_path):
    sexes = ["F", "M", "F", "F", "M", "M"] * 15
    data = several(TYPES * 30, typed(TYPES * 30, shift=0), design={"sex": "sex"}, sex=sexes)
    record, tables = classes(data, tmp_path)
    (row,) = tables["class_performance"].rows(named=True)
    assert record.uses_sex
    assert row["top1_without_sex"] < 0.45 < row["top1"]
    assert row["top1_low"] < row["top1_by_chance"] == pytest.approx(2 / 3)


def test_a_frozen_model_scores_new_people_and_knows_its_own(trained, tmp_path):
    values = typed(TYPES * 10, seed=1)
    values[:, 0] = typed(TYPES * 20)[:, 0]
    record, tables = classes(several([name.upper() for name in TYPES * 10], values, prefix="N"), tmp_path, trained[0])
    (row,) = tables["class_performance"].rows(named=True)
    assert (record.scored, row["evaluation"], row["people"]) == (30, "validation", 29)
    assert row["top1"] > 0.85
    assert tables["shared_samples"]["sample_id"].to_list() == ["N000"]
    assert not tables["cohort_shift"]["flagged"].any()
    assert "S00" not in json.dumps(json.loads((trained[0] / "model.json").read_text())["model"]["classes"]["sources"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: values * 100 + 500, "other units"),
        (lambda values: values[:12], "lacks 18 of"),
        (lambda values: np.vstack([values[:2] * np.nan, values[2:]]), "without proteins[01] and .* marks colon"),
    ],
)
def test_other_units_and_absent_markers_get_no_class(trained, tmp_path, change, message):
    with pytest.raises(Unscorable, match=message):
        classes(several(TYPES * 10, change(typed(TYPES * 10, seed=1)), prefix="N"), tmp_path, trained[0])
    assert not (tmp_path / "tables").exists()


def test_a_damaged_model_is_refused(trained, tmp_path):
    (tmp_path / "model.json").write_text((trained[0] / "model.json").read_text().replace("liver", "river"))
    with pytest.raises(InputError, match="damaged"):
        classes(several(TYPES * 3), tmp_path / "out", tmp_path)


def test_a_class_of_few_is_left_out_or_stops_the_model(tmp_path):
    record, _ = classes(several(TYPES * 8 + ["ovary"] * 7), tmp_path / "enough")
    assert record.classes == TYPES
    assert record.notes[0].startswith("ovary: left out")
    record, tables = classes(several((TYPES * 8)[:-1]), tmp_path / "few")
    assert "8 colon, 8 liver and 7 lung" in record.not_made
    assert not tables


def test_only_the_detected_are_given_an_origin(tmp_path):
    groups = [*TYPES, "healthy", "healthy"] * 20
    data = several(groups, typed(groups, shift=1.5), design={"validation": ["new"]}, split=["old"] * 70 + ["new"] * 30)
    detection = study(data, tmp_path)[1]["model_scores"].filter(evaluation="cross-validation")
    record, tables = classes(data, tmp_path)
    first = tables["class_performance"].filter(evaluation="cross-validation").row(0, named=True)
    assert (first["specificity"], first["people"]) == (0.95, len(detection.filter("is_case", "called_at_95")))
    assert record.classes == TYPES
    predictions = tables["class_predictions"]
    assert predictions["detected"].to_list() == predictions["first"].is_not_null().to_list()
    assert 0 < predictions.filter(~pl.col("detected")).height < 30
    assert read_model(tmp_path / "model.json").cases == 42


def test_one_marker_in_other_units_gets_no_class(tmp_path):
    old, new = (matrix(2 * typed(TYPES * 10, seed=seed), names(30, f"S{seed}"), scale="log") for seed in (0, 1))
    classes(several(TYPES * 10, old), tmp_path / "model")
    new.values[0] += np.log2(1000)
    with pytest.raises(Unscorable, match="in proteins0 they lie over 8-fold"):
        classes(several(TYPES * 10, new), tmp_path / "new", tmp_path / "model")


def test_a_screened_cohort_of_controls_is_not_taken_for_another_scale(tmp_path):
    groups = [*TYPES, "healthy", "healthy", "healthy"] * 10
    study(data := several(groups, typed(groups, shift=12)), tmp_path / "model")
    classes(data, tmp_path / "model")
    groups = ["healthy"] * 29 + ["lung"]
    study(data := several(groups, typed(groups, shift=12, seed=1), prefix="N"), tmp_path, tmp_path / "model")
    assert classes(data, tmp_path, tmp_path / "model")[1]["class_predictions"]["first"][-1] == "lung"


def test_a_model_of_classes_alone_is_trained_scored_and_told(tmp_path):
    for seed, name in enumerate(("old", "new")):
        (tmp_path / name).mkdir()
        values = typed(TYPES * 8, seed=seed).T.round(3)
        table = pl.DataFrame(values, [f"f{at}" for at in range(30)]).with_columns(
            sample_id=pl.Series(names(24, name)), diagnosis=pl.Series(TYPES * 8)
        )
        table.select("sample_id", "diagnosis", "^f.*$").write_csv(tmp_path / name / "proteins.csv")
    lb("run", tmp_path / "old", "--out", tmp_path / "model", "--budget", 0)
    said = lb("predict", tmp_path / "model", tmp_path / "new", "--out", tmp_path / "scored", "--budget", 0)
    assert "Among 24 people, a frozen model names the right one of 3 classes" in said
    told = json.loads((tmp_path / "scored/summary.json").read_text())["class_model"]
    assert (told["classes"], told["evaluation"]) == (TYPES, "validation")
    assert 0.8 < told["top1"] <= told["top2"] <= 1
    dataset = dataset_at(tmp_path / "model")
    answer = call_tool("assess_test", {"part": "classes"}, ToolContext(datasets=[dataset], out=tmp_path))
    assert answer.data["accuracy"]["people"] == 24
    assert asset_metadata(read_record(dataset, "models").facts)["classes"]
