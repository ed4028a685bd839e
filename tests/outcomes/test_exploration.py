import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from outcome_cohorts import cohort_with
from scipy.spatial.distance import cdist, pdist

from lb_assets.cohort.exploration import summaries
from lb_assets.cohort.exploration.figures import choose_panels, draw_heatmaps, draw_projections
from lb_assets.cohort.exploration.summaries import sample_pairs, summary_tables, view_of
from lb_assets.errors import InputError


def two_clusters(samples, features=60):
    values = np.random.default_rng(0).normal(size=(features, samples))
    values[: features // 2, ::2] += 4
    cohort = cohort_with(values, {"label": ["a", "b"] * (samples // 2)})
    return cohort, view_of(cohort.matrices["m"])


def test_pairs_match_numpy_and_scipy():
    values = np.random.default_rng(1).normal(size=(50, 12))
    values[:4, 1] = np.nan
    view = view_of(cohort_with(values, {}).matrices["m"])
    pairs = sample_pairs(view)
    assert_allclose(pairs["correlation"][:2], [np.corrcoef(values[4:, :2].T)[0, 1], np.corrcoef(values.T)[0, 2]])
    assert_allclose(pairs["distance"], pdist(view.scores.T) / np.sqrt(50))


def test_a_large_matrix_is_counted_whole_but_not_copied():
    values = np.random.default_rng(2).standard_normal((400_000, 40), np.float32)
    values[12_345:12_349, 7] = np.nan
    matrix = cohort_with(values, {}).matrices["m"]
    tracemalloc.start()
    overview = summary_tables([matrix], {"m": view_of(matrix)})["matrix_overview"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert overview["complete_features"][0] == 400_000 - 4
    assert peak < values.nbytes / 2


def assert_clusters_stay_apart(method):
    cohort, view = two_clusters(40)
    drawn = draw_projections(cohort, [view], method).table
    points = drawn.select("x", "y").to_numpy()
    nearest = np.argsort(cdist(points, points))[:, 1]
    assert set(drawn["method"]) == {method}
    assert (nearest % 2 == np.arange(40) % 2).all()


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_projections_keep_clusters_apart(method):
    assert_clusters_stay_apart(method)


def test_umap_keeps_clusters_apart():
    """In a process where numba is off: to compile UMAP takes far longer than to interpret it on 40 samples."""
    script = "import test_exploration; test_exploration.assert_clusters_stay_apart('umap')"
    command = [sys.executable, "-W", "error::FutureWarning", "-c", script]
    subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)


def test_many_samples_give_the_exact_leading_component():
    _, view = two_clusters(700)
    _, sizes, right = np.linalg.svd(view.scores - view.scores.mean(axis=1, keepdims=True), full_matrices=False)
    assert_allclose(np.abs(view.components[:, 0]), np.abs(right[0] * sizes[0]), atol=1e-6)


@pytest.mark.parametrize(
    ("samples", "choice", "methods"), [(24, "auto", ["pca"]), (150, "auto", ["pca", "tsne"]), (6, "tsne", ["pca"])]
)
def test_the_method_suits_the_size_of_the_cohort(samples, choice, methods):
    assert [method for _, method in choose_panels([two_clusters(samples)[1]], choice)] == methods


def test_umap_without_the_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(summaries, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"plasmagraph\[umap\]"):
        summaries.require_installed("umap")


@pytest.mark.figures
def test_the_heatmap_gathers_each_cluster(tmp_path):
    cohort, view = two_clusters(20)
    drawing = draw_heatmaps(cohort, [view])
    drawing.save(tmp_path / "heatmaps.png")
    clusters = [int(sample[1:]) % 2 for sample in drawing.table["sample_id"][:20]]
    assert np.count_nonzero(np.diff(clusters)) == 1
