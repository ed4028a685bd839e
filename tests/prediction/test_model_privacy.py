"""What can be read back from a model's file."""

import base64
import hashlib
import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from prediction_cohorts import cohort, matrix, names, planted

from lb_assets.cohort.prediction.ensemble import blend_learners, fit_matrices
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.nesting import Nest
from lb_assets.cohort.prediction.panels import make_panels
from lb_assets.cohort.prediction.stored import read_model, train_model, write_model
from lb_assets.cohort.prediction.trees import fit_trees
from lb_assets.cohort.scales import for_testing


def stored(data, folder):
    panel = next(make_panels(data, data.sample_ids))
    write_model(folder / "model.json", train_model(data, panel))
    return (folder / "model.json").read_text(), read_model(folder / "model.json"), panel


def arrays(content):
    if isinstance(content, dict) and "base64" in content:
        yield np.frombuffer(base64.b64decode(content["base64"]), content["type"]).reshape(content["shape"])
    elif isinstance(content, dict | list):
        for part in content.values() if isinstance(content, dict) else content:
            yield from arrays(part)
    elif isinstance(content, float):
        yield np.array([content])


def test_no_value_or_row_can_be_read_back(tmp_path):
    """With few people, many features, and one case who looks like a control and so weighs most in every fit."""
    logs = planted(41, shift=0, features=300)
    logs[:100, 2::2] += 1.5
    data = cohort(for_testing(matrix(2**logs, names(41), scale="abundance")), group=["cancer", "healthy"] * 21)
    text, model, panel = stored(data, tmp_path)
    found, inputs = list(arrays(json.loads(text))), panel.inputs["proteins"]
    x = model.ensemble.learners["proteins"].scaler.apply(inputs)

    numbers = np.concatenate([array.ravel() for array in found]).astype(float)
    for own in (2**logs, 2**logs / 100, inputs, x):
        assert not np.isin(own, numbers).any()
    assert not any(41 in array.shape[1:] or array.shape == (41,) for array in found)

    # The best mix of all that is stored by feature, chosen with the answer in hand, is still not a person's row.
    by_feature = [array.reshape(300, -1) for array in found if array.shape[0] == 300 and array.size]
    by_feature += [array.T for array in found if array.shape[1:] == (300,)]
    basis = np.nan_to_num(np.column_stack([*by_feature, np.ones(300)]))
    is_case = panel.labels.is_case
    rows = (x - np.where(is_case[:, None], x[is_case].mean(axis=0), x[~is_case].mean(axis=0))).T
    explained = 1 - ((rows - basis @ np.linalg.lstsq(basis, rows)[0]) ** 2).sum(axis=0) / (rows**2).sum(axis=0)
    assert (explained.max() < 0.6, np.median(explained) < 0.1) == (True, True)


def test_no_name_or_hash_of_one_is_stored(tmp_path):
    values = planted(20, features=8)
    values[7] = np.where(np.arange(20) == 4, 0.31, 0)
    own = matrix(values, names(20), "Smith_visits", features=[*names(7, "f"), "BRCA2:c.1234del"])
    own = replace(own, info=own.info.model_copy(update={"title": "S001.csv + S002.csv"}))
    groups = ["sarcoma of the heart", "healthy"] + ["cancer", "healthy"] * 9
    data = cohort(own, patient=["Smith", *names(19, "Jones")], group=groups)
    data = data.with_design(case=["cancer", groups[0]])
    text = re.sub(r'"base64": "[^"]*"', "", stored(data, tmp_path)[0])
    assert not re.search(r"S0\d\d|Smith|Jones|BRCA2|sarcoma", text)
    body = json.dumps(json.loads((tmp_path / "model.json").read_text())["model"], sort_keys=True)
    assert re.findall(r'"([0-9a-f]{12,})"', text) == [hashlib.sha256(body.encode()).hexdigest()]


def test_no_leaf_holds_one_persons_draws():
    x, people = np.repeat(planted(16, features=6).T, 6, axis=0), np.repeat(np.arange(16), 6)
    trees = fit_trees(x, Labels(people % 2 == 0, people.astype(str)))
    for tree in range(10):
        one = trees.model_copy(update={name: value[[tree]] for name, value in trees if name != "depth"})
        one.values = np.arange(31.0)[None]
        assert np.unique(one.score(x[::6]), return_counts=True)[1].min() >= 2


def test_merged_learners_score_the_same():
    inputs = {"rna": planted(20).T, "dna": planted(20, features=5, seed=1).T}
    labels = Labels(np.arange(20) % 2 == 0, np.array(names(20)))
    ensemble = blend_learners(
        list(inputs), *Nest(labels.folds(3), partial(fit_matrices, inputs, labels)).without(), labels
    )
    for name, scores in ensemble.merged().score(inputs).items():
        assert scores == pytest.approx(ensemble.score(inputs)[name])
