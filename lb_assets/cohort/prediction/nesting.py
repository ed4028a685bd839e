"""Nested cross-validation whose inner folds are the other outer folds, so that each fit serves twice.

The fit without folds A and B scores B for the outer fold A, and A for the outer fold B. The outer fits are in turn the
inner ones of the final model. Five folds and that model take 16 fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from lb_assets.cohort.arrays import Flags, Floats, Indices
from lb_assets.cohort.prediction.labels import Labels

Model = TypeVar("Model")

_SMALL_CLASS, _MANY_DRAWS, _MANY_CELLS = 30, 1000, 600_000


def deal_folds(labels: Labels, cells: int) -> Indices:
    """Ten, or five where a fold would be tiny or a fit slow. `cells` is the size of the inputs."""
    is_small = min(labels.cases, labels.controls) < _SMALL_CLASS
    return labels.folds(5 if is_small or is_slow(len(labels.is_case), cells) else 10)


def is_slow(draws: int, cells: int) -> bool:
    return draws > _MANY_DRAWS or cells > _MANY_CELLS


@dataclass(frozen=True)
class Nest(Generic[Model]):
    """`folds` has each row's. `fit` learns from the flagged rows alone, and returns its model and the rest's scores."""

    folds: Indices
    fit: Callable[[Flags], tuple[Model, Floats]]
    _scores: dict[frozenset[int], Floats] = field(default_factory=dict)

    def without(self, *held_out: int) -> tuple[Model, Floats]:
        """The model that saw no row of these folds, and a score for every row.

        Those folds have its own scores. Each other one has those of a fit that saw neither it nor them.
        """
        test = np.isin(self.folds, held_out)
        model, own = self.fit(~test)
        self._scores[frozenset(held_out)] = own
        scores = np.empty((len(test), *own.shape[1:]))
        scores[test] = own
        for fold in np.unique(self.folds[~test]).tolist():
            inner = self.folds == fold
            if (key := frozenset([fold, *held_out])) not in self._scores:
                self._scores[key] = self.fit(~(test | inner))[1]
            scores[inner] = self._scores[key][inner[test | inner]]
        return model, scores
