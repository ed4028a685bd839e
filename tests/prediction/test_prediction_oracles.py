"""Learners and metrics against scikit-learn, statsmodels and brute force."""

import numpy as np
import pytest
from prediction_cohorts import matrix, names, planted
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight
from statsmodels.stats.proportion import proportion_confint

from lb_assets.cohort.prediction.ensemble import threshold_for
from lb_assets.cohort.prediction.figures import curve_table
from lb_assets.cohort.prediction.inputs import is_sex_linked, make_source, measured_values
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import LEARNERS, fit_lassos, fit_learners
from lb_assets.cohort.prediction.metrics import auc_difference, auc_interval, wilson_interval
from lb_assets.cohort.prediction.panels import Draw
from lb_assets.cohort.prediction.scores import Scored, performance_row, score_table
from lb_assets.cohort.prediction.trees import fit_trees, grow_tree
from lb_assets.cohort.scales import for_testing


@pytest.mark.parametrize("features", [12, 150])
def test_the_learners_score_as_scikit_learn_does(features):
    values = planted(120, features=features).T
    is_case = (np.arange(80) % 2 == 0) & (np.arange(80) < 60)
    learners = fit_learners(values[:80], Labels(is_case, np.array(names(80))))
    x, new = learners.scaler.apply(values[:80]), learners.scaler.apply(values[80:])
    ours = dict(zip(LEARNERS, learners.score(values[80:]).T, strict=True))

    def logistic(penalty, transform=np.asarray):
        model = LogisticRegression(C=1 / penalty, class_weight="balanced", tol=1e-9, max_iter=5000)
        return model.fit(transform(x), is_case).decision_function(transform(new))

    assert ours["ridge 0.03"] == pytest.approx(logistic(0.03 * features), abs=0.03)
    assert ours["deviations"] == pytest.approx(logistic(0.03 * features, np.abs), abs=0.03)
    leading = PCA(min(PCA(0.9).fit(x).n_components_, 50), whiten=True).fit(x)
    assert ours["pca"] == pytest.approx(logistic(10, leading.transform), abs=0.03)
    if features > 80:
        direction = x[is_case].mean(axis=0) - x[~is_case].mean(axis=0)
        direction /= (x @ direction).std()

        def faded(rows):
            return metrics.pairwise.rbf_kernel(rows, 0 * rows[:1]) * np.column_stack(
                [np.ones(len(rows)), rows @ direction]
            )

        assert ours["kernel"] == pytest.approx(logistic(1 / 9, faded), abs=0.03)
        return
    terms = PolynomialFeatures(include_bias=False).fit_transform(
        np.tanh(np.vstack([x, new])[:, learners.kernel.columns])
    )
    terms[:, : len(learners.kernel.columns)] *= 3
    ridge = Ridge(0.12 * terms.shape[1]).fit(terms[:80], 2 * is_case - 1, compute_sample_weight("balanced", is_case))
    assert ours["kernel"] == pytest.approx(ridge.predict(terms[80:]), abs=1e-4)


@pytest.mark.parametrize("features", [12, 400])
def test_the_lasso_reaches_the_optimum_of_scikit_learn(features):
    x = planted(80, features=features).T + np.random.default_rng(1).normal(size=(80, 1))  # all correlated
    labels = Labels((np.arange(80) % 2 == 0) & (np.arange(80) < 60), np.array(names(80)))
    emptying = np.abs((labels.weights * (labels.is_case - 0.5)) @ x).max()
    for share, (beta, intercept) in zip((0.3, 0.1), fit_lassos(x, labels, (0.3, 0.1)), strict=True):
        lasso = LogisticRegression(
            C=1 / (share * emptying), l1_ratio=1, solver="liblinear", tol=1e-7, intercept_scaling=1000, max_iter=10_000
        ).fit(x, labels.is_case, labels.weights)
        assert x @ beta + intercept == pytest.approx(lasso.decision_function(x), abs=0.1)
        assert np.count_nonzero(beta) == pytest.approx(np.count_nonzero(lasso.coef_), abs=2)


def test_a_tree_takes_the_splits_that_scikit_learn_does():
    rng = np.random.default_rng(0)
    goes_right = np.vstack([np.zeros(300), rng.random((12, 300)) < rng.random((12, 1))]).astype(np.float32)
    target, weights = rng.normal(size=300) + goes_right[3] * goes_right[5], rng.random(300) * (rng.random(300) < 0.7)
    _, leaves = grow_tree(goes_right, [slice(1, 13)] * 4, weights * target, weights, 5)
    tree = DecisionTreeRegressor(max_depth=4, min_samples_leaf=5).fit(goes_right.T, target, weights)
    means = np.bincount(leaves, weights * target)[leaves] / np.bincount(leaves, weights)[leaves]
    assert means == pytest.approx(tree.predict(goes_right.T))


def test_boosted_trees_learn_what_no_line_can():
    x = np.random.default_rng(0).normal(size=(600, 6))
    is_case = x[:, 1] * x[:, 4] > 0
    trees = fit_trees(x[:300], Labels(is_case[:300], np.array(names(300))))
    assert metrics.roc_auc_score(is_case[300:], trees.score(x[300:])) > 0.95


def test_metrics_and_curves_with_ties():
    scores, is_case, people = planted(60)[0].round(), np.arange(60) % 2 == 0, names(60)
    draws = [Draw(person, {"m": person}) for person in people]
    scored = Scored("m", "validation", draws, Labels(is_case, np.array(people)), scores, np.zeros((60, 3)), 0)
    row, curves = performance_row(scored), curve_table(score_table(scored))
    assert row["auc"] == pytest.approx(metrics.roc_auc_score(is_case, scores))
    assert row["average_precision"] == pytest.approx(metrics.average_precision_score(is_case, scores))
    assert row["brier"] == pytest.approx(metrics.brier_score_loss(is_case, 1 / (1 + np.exp(-scores))))
    expected = np.array(metrics.roc_curve(is_case, scores, drop_intermediate=False)[:2])
    assert pytest.approx(expected) == curves.filter(curve="roc").select("x", "y").to_numpy().T
    assert wilson_interval(7, 812) == pytest.approx(proportion_confint(7, 812, method="wilson"))


def test_a_paired_difference_has_the_bootstraps_width():
    first, noise, is_case = planted(200)[0], planted(200)[9], np.arange(200) % 2 == 0
    difference, low, high, _ = auc_difference(first, first + noise, is_case, np.arange(200))
    resamples = np.random.default_rng(0).integers(0, 200, (300, 200))
    areas = np.array(
        [[np.mean(s[r][is_case[r], None] > s[r][~is_case[r]]) for s in (first, first + noise)] for r in resamples]
    )
    assert difference == pytest.approx(np.mean(areas @ [1, -1]), abs=0.005)
    assert (high - low) / 3.92 == pytest.approx(np.std(areas @ [1, -1]), rel=0.12)


def test_intervals_cover_the_true_auc_and_never_have_no_width():
    is_case, rng = np.arange(40) < 20, np.random.default_rng(0)
    intervals = [auc_interval(rng.normal(size=40) + 1.19 * is_case, is_case, np.arange(40)) for _ in range(500)]
    assert np.mean([low < 0.8 < high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.03)
    area, low, high = auc_interval(is_case.astype(float), is_case, np.arange(40))
    assert (area, high) == (1, 1)
    assert 0.8 < low < 0.95


def test_a_score_that_only_knows_the_batch_is_chance_within_batches():
    batch, is_case = np.repeat([0, 1], 10), np.arange(20) % 10 > np.repeat([7, 1], 10)
    assert auc_interval(batch.astype(float), is_case, np.arange(20), strata=batch)[0] == 0.5


def test_a_threshold_keeps_its_specificity_or_is_not_given():
    thresholds = [threshold_for(controls, 95) for controls in np.random.default_rng(0).random((2000, 39))]
    assert np.mean(thresholds) == pytest.approx(0.95, abs=0.003)
    assert np.isnan(threshold_for(np.arange(98.0), 99))
    assert threshold_for(np.arange(99.0), 99) == 98


def test_sex_linked_names():
    linked = ["chrX:1-500", "chrY_10_20", "zscore_Xp", "Xq28", "X:100-200", "XIST", "ENSG00000129824.16", "a|KDM5D"]
    others = ["chr1:1-500", "X1", "XPO1", "XP_001234", "SPRY2", "ZFYVE9", "zscore_1p", "CXCL8", "Neuropeptide Y"]
    assert is_sex_linked(linked).all()
    assert not is_sex_linked(others).any()


def test_counts_are_normalised_by_the_sample_alone():
    counts = np.random.default_rng(0).poisson(40, (50, 20)).astype(float)
    source = make_source(matrix(counts, names(20), scale="counts"), names(20))
    assert source.rescale(7 * counts.T[:1]) == pytest.approx(source.rescale(counts.T)[:1])


@pytest.mark.parametrize("scale", ["counts", "abundance", "beta", "log", "linear"])
def test_a_model_reads_the_values_as_they_were_measured(scale):
    values = np.random.default_rng(0).integers(0, 50, (30, 20)) / (50 if scale == "beta" else 1)
    tested = for_testing(matrix(values, names(20), scale=scale))
    assert measured_values(tested, tested.features, tested.samples) == pytest.approx(values.T)


def test_intervals_of_cross_validated_noise_cover_chance():
    """Each half is scored by the other's difference of means."""
    is_case, rng, covered = np.arange(80) % 2 == 0, np.random.default_rng(0), []
    for x in rng.normal(size=(500, 2, 40, 200)):
        scores = np.concatenate([own @ ((is_case[:40] - 0.5) @ other) for own, other in (x, x[::-1])])
        intervals = (auc_interval(scores, is_case, np.arange(80), cross_validated=wide) for wide in (False, True))
        covered.append([low < 0.5 < high for _, low, high in intervals])
    assert np.mean(covered, axis=0) == pytest.approx([0.83, 0.95], abs=0.04)
