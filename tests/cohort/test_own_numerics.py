"""What is written here to spare an import, against the library that it spares."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.manifold import TSNE, trustworthiness
from statsmodels.nonparametric.smoothers_lowess import lowess as their_lowess

from lb_assets.cohort.exploration.tsne import tsne
from lb_assets.cohort.stats.linear import _inverse_trigamma, correlate
from lb_assets.cohort.stats.lowess import lowess
from lb_assets.cohort.stats.ranks import rank_test, ranks


def tied_values():
    """With negative ties, both zeros, gaps, and a tie from the end of one row to the start of the next."""
    rng = np.random.default_rng(0)
    values = np.where(rng.random((40, 25)) < 0.1, np.nan, rng.normal(size=(40, 25)).round(1))
    values[0], values[1], values[2] = 1, np.arange(25) // 2 + 1, rng.normal(size=25)
    return values


def test_ranks():
    np.testing.assert_array_equal(ranks(tied_values()), stats.rankdata(tied_values(), axis=1, nan_policy="omit"))
    assert ranks(np.array([3, 1, 3])).tolist() == [2.5, 1, 2.5]


def test_the_rank_test_with_every_kind_of_tie():
    values = tied_values()[1:]
    values[3, :2], values[3, -1], values[4, 0] = np.inf, np.inf, -np.inf
    cases, controls = np.hsplit(values, [10])
    expected = stats.mannwhitneyu(cases, controls, axis=1, nan_policy="omit", method="asymptotic").pvalue
    assert rank_test(cases, controls, paired=False) == pytest.approx(expected)


@pytest.mark.parametrize("count", [12, 3000])
def test_lowess(count):
    rng = np.random.default_rng(0)
    x = rng.gamma(2, size=count).round(2)
    y = np.sin(x) + rng.standard_t(3, count) / 4
    at, expected = their_lowess(y, x, frac=0.5, it=3, delta=0.01 * np.ptp(x)).T
    assert np.interp(at, *lowess(x, y, 0.5)) == pytest.approx(expected)


def test_correlations_with_gaps_and_weights():
    values, weights = tied_values().T, np.arange(25) % 3 + 1
    target = np.random.default_rng(1).normal(size=25)
    repeated = np.repeat(values[:, 1:], weights, axis=0)
    filled = np.where(np.isnan(repeated), np.nanmean(repeated, axis=0), repeated)
    expected = np.corrcoef(np.repeat(target, weights), filled.T)[0, 1:]
    assert correlate(values, target, weights) == pytest.approx([0, *expected])


@pytest.mark.parametrize("half_freedom", [1e-2, 0.7, 30, 1e7])
def test_the_inverse_of_trigamma(half_freedom):
    assert _inverse_trigamma(special.polygamma(1, half_freedom)) == pytest.approx(half_freedom)


@pytest.mark.parametrize("count", [60, 400], ids=["exact", "on a grid"])
def test_tsne_keeps_neighbours_as_well_as_scikit_learn(count):
    rng = np.random.default_rng(0)
    x = 3 * rng.normal(size=(6, 10))[np.arange(count) % 6] + rng.normal(size=(count, 10))
    x[1] = x[0]
    theirs = TSNE(perplexity=min(30, (count - 1) // 3), max_iter=500, random_state=0).fit_transform(x)
    assert trustworthiness(x, tsne(x)) > trustworthiness(x, theirs) - 0.01


def test_lowess_of_few_points_is_finite():
    for seed in range(200):
        x, y = np.random.default_rng(seed).normal(size=(2, 6))
        assert np.isfinite(lowess(x, y, 0.5)[1]).all()
