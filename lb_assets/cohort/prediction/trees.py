"""Boosted, extremely randomised trees, grown and walked with NumPy.

Nested cross-validation grows thousands of small trees. Here one matrix product judges all splits of a level.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import special

from lb_assets.cohort.arrays import Array, Floats, Indices
from lb_assets.cohort.prediction.labels import Labels

DEPTH = 4
_LEAVES = 2**DEPTH
_ROUNDS = (20, 200)  # one for each training row, within these bounds
_TOTAL_STEP, _LEAST_STEP = 15, 0.15
_ROW_SHARE = 0.7
_SPLITS_TRIED = 50  # at each level
_SPLITS_A_FEATURE, _MOST_SPLITS = 32, 4000
_LEAF_PEOPLE = (2, 5)
_CUT_ROWS, _CUT_SDS = (100, 1000), (0.7, 1)  # a larger cohort can fill leaves further out in the tails


class Trees(BaseModel):
    """Trees by nodes. A leaf is its own child, so every walk takes `depth` steps."""

    depth: int
    features: Array
    thresholds: Array
    left: Array
    right: Array
    values: Array

    def score(self, x: Floats) -> Floats:
        x, (trees, size) = np.ascontiguousarray(x, np.float32), self.values.shape
        roots, starts = np.arange(trees) * size, np.arange(len(x))[:, None] * x.shape[1]
        children = (np.stack([self.right, self.left], axis=-1) + roots[:, None, None]).ravel()
        nodes = np.tile(roots, (len(x), 1))
        for _ in range(min(self.depth, size)):
            goes_left = x.take(starts + self.features.take(nodes)) <= self.thresholds.take(nodes)
            nodes = children.take(2 * nodes + goes_left)
        return self.values.take(nodes).sum(axis=1)


def fit_trees(x: Floats, labels: Labels) -> Trees:
    """From standardised features. No threshold or leaf tells of one person.

    Thresholds are drawn without a look at the values, and a tree sees one draw of each person.
    """
    random, rounds = np.random.default_rng(0), int(np.clip(len(x), *_ROUNDS)) if x.shape[1] else 0
    units, by_unit = np.argsort(labels.first_draws), np.argsort(labels.unit, kind="stable")
    starts, draws = np.searchsorted(labels.unit[by_unit], units), np.bincount(labels.unit)[units]
    least, unit_weights = int(np.clip(len(units) // 10 + 1, *_LEAF_PEOPLE)), labels.units.weights[units]
    features, thresholds, goes_right = _draw_splits(x, random)
    tried = min(_SPLITS_TRIED, x.shape[1])
    splits, steps, scores = np.empty((rounds, _LEAVES - 1), int), np.empty((rounds, _LEAVES)), np.zeros(len(x))
    for turn, firsts in enumerate(random.integers(1, len(features) - tried + 1, (rounds, DEPTH))):
        drawn, weights = random.permutation(len(units)) < _ROW_SHARE * len(units), np.zeros(len(x))
        weights[by_unit[starts + turn % draws]] = unit_weights * drawn
        fitted = special.expit(scores)
        residuals = weights * (labels.is_case - fitted)
        splits[turn], leaves = grow_tree(
            goes_right, [slice(at, at + tried) for at in firsts], residuals, weights, least
        )
        curvatures = np.bincount(leaves, weights * fitted * (1 - fitted), _LEAVES) + 1
        steps[turn] = np.bincount(leaves, residuals, _LEAVES) / curvatures * max(_TOTAL_STEP / rounds, _LEAST_STEP)
        scores += steps[turn][leaves]
    nodes, at_leaves = np.tile(np.arange(2 * _LEAVES - 1), (rounds, 1)), ((0, 0), (0, _LEAVES))
    return Trees(
        depth=DEPTH,
        features=np.pad(features[splits], at_leaves),
        thresholds=np.pad(thresholds[splits], at_leaves),
        left=np.where(nodes < _LEAVES - 1, 2 * nodes + 1, nodes),
        right=np.where(nodes < _LEAVES - 1, 2 * nodes + 2, nodes),
        values=np.pad(steps, ((0, 0), (_LEAVES - 1, 0))),
    )


def _draw_splits(x: Floats, random: np.random.Generator) -> tuple[Indices, Floats, NDArray[np.float32]]:
    """Random splits: their features, their thresholds, and 1 for each row that goes right. The first sends none."""
    count = x.shape[1]
    turns = int(np.clip(_MOST_SPLITS // max(count, 1), 1, _SPLITS_A_FEATURE))
    features = random.permuted(np.tile(np.arange(count), (turns, 1)), axis=1).ravel()
    cuts = random.normal(0, np.interp(len(x), _CUT_ROWS, _CUT_SDS), len(features)).astype(np.float32)
    goes_right = np.zeros((len(features) + 1, len(x)), np.float32)
    np.greater(np.ascontiguousarray(x.T, np.float32)[features], cuts[:, None], out=goes_right[1:])
    return np.append(0, features), np.append(np.inf, cuts), goes_right


def grow_tree(
    goes_right: NDArray[np.float32], tried: list[slice], residuals: Floats, weights: Floats, least: int
) -> tuple[Indices, Indices]:
    """The split of each node, level by level, and each row's leaf. `residuals` are already multiplied by `weights`.

    A node takes the one of its level's `tried` splits that leaves the least squares, with `least` weighted rows on
    either side. Where none does it takes split 0, which must send every row left.
    """
    rows, nodes, chosen = np.arange(len(weights)), np.zeros(len(weights), int), []
    terms = np.array([residuals, weights, weights > 0], np.float32)
    totals = terms.sum(axis=1)[:, None]  # terms by nodes
    for splits in tried:
        count = totals.shape[1]
        each = np.arange(count)
        by_node = (terms[:, None] * (nodes == each[:, None])).reshape(3 * count, -1)
        sides = np.empty((2, 3, count, splits.stop - splits.start), np.float32)  # left and right, by terms and nodes
        np.matmul(by_node, goes_right[splits].T, out=sides[1].reshape(3 * count, -1))
        np.subtract(totals[:, :, None], sides[1], out=sides[0])
        gains = np.where(sides[:, 2] >= least, sides[:, 0] ** 2 / np.maximum(sides[:, 1], 1e-9), -np.inf)
        gains = gains[0] + gains[1]
        best = gains.argmax(axis=1)
        is_split = gains[each, best] >= 0
        chosen.append((best + splits.start) * is_split)
        right = sides[1][:, each, best] * is_split
        totals = np.concatenate([(totals - right)[..., None], right[..., None]], axis=2).reshape(3, -1)
        nodes = 2 * nodes + (goes_right.take((chosen[-1] * len(rows))[nodes] + rows) > 0)
    return np.concatenate(chosen), nodes
