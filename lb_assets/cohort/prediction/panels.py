"""Which matrices are modelled together, and on which rows: blood draws, each with its sample in every assay."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from lb_assets.cohort.arrays import Flags, Floats, Indices
from lb_assets.cohort.censoring import Cells, Distributions, fit_distributions, keyed_cells, level_groups
from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.prediction.ensemble import Ensemble, blend_learners, fit_matrices
from lb_assets.cohort.prediction.inputs import Source, make_source, measured_sides, source_values
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import Learners
from lb_assets.cohort.prediction.listed import listed_features
from lb_assets.cohort.prediction.nesting import Nest, deal_folds


@dataclass(frozen=True)
class Draw:
    """`sample_in` gives its sample by matrix."""

    person: str
    sample_in: dict[str, str]

    @property
    def samples(self) -> list[str]:
        return list(dict.fromkeys(self.sample_in.values()))


def join_draws(cohort: Cohort, matrices: list[Matrix], samples: list[str]) -> list[Draw]:
    """Samples of one patient and time are one draw, unless a matrix holds two of them. Reads no label."""
    held = {matrix.info.name: set(matrix.samples) for matrix in matrices}
    visits = defaultdict(list)
    times = [*map(cohort.study.time, samples)]
    for sample, person, time in zip(samples, cohort.patients(samples), times, strict=True):
        if sample_in := {name: sample for name in held if sample in held[name]}:
            visits[person, time].append(sample_in)
    draws = []
    for (person, _), parts in visits.items():
        joined = {name: sample for part in parts for name, sample in part.items()}
        is_one = len(joined) == sum(map(len, parts))
        draws += [Draw(person, sample_in) for sample_in in ([joined] if is_one else parts)]
    return draws


def source_cells(source: Source, matrix: Matrix, draws: list[Draw]) -> Cells:
    """Features by draws, on the model's scale, with the detection limits still in their cells."""
    samples = [draw.sample_in.get(matrix.info.name) for draw in draws]
    values = source_values(source, matrix, samples)
    if source.modelled:
        values[:, ~np.isin(source.features, source.modelled)] = np.nan
    sides = measured_sides(matrix, source.features, samples)
    return keyed_cells(values.T, sides.T, source.features, [sample or "" for sample in samples])


def source_input(source: Source, matrix: Matrix, draws: list[Draw]) -> Floats:
    """Draws by features, as a trained model reads them."""
    if source.distributions is None:
        return source_values(source, matrix, [draw.sample_in.get(matrix.info.name) for draw in draws])
    return source.distributions.fill(source_cells(source, matrix, draws)).T


def without_limits(source: Source, matrix: Matrix, draws: list[Draw]) -> Floats:
    """Draws by features, on the model's scale, and empty past a limit: only measurements identify a sample."""
    cells = source_cells(source.model_copy(update={"modelled": []}), matrix, draws)
    return np.where(cells.sides == 0, cells.values, np.nan).T


def draw_cells(cohort: Cohort, column: str | None, draws: list[Draw]) -> list[str | None]:
    """None where a draw's samples have no cell, or disagree."""
    found = [set(cohort.cells(column, draw.samples)) - {None} for draw in draws]
    return [cells.pop() if len(cells) == 1 else None for cells in found]


def has_values(inputs: dict[str, Floats]) -> np.ndarray:
    return np.any([np.isfinite(values).any(axis=1) for values in inputs.values()], axis=0)


MIN_CLASS = 8
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Panel:
    """Matrices that cover the same draws. `inputs` are draws by features, for each of `sources`.

    `censored` has the cells of those with a value past a detection limit, from which each fold draws its own inputs.
    """

    sources: list[Source]
    draws: list[Draw]
    labels: Labels
    inputs: dict[str, Floats]
    censored: dict[str, Cells] = field(default_factory=dict)
    batches: list[str | None] = field(default_factory=list)

    @property
    def is_large_enough(self) -> bool:
        return min(self.labels.cases, self.labels.controls) >= MIN_CLASS

    @cached_property
    def folds(self) -> Indices:
        return deal_folds(self.labels, sum(values.size for values in self.inputs.values()))

    @cached_property
    def nest(self) -> Nest[list[Learners]]:
        """The fits that its cross-validation and its final model share."""

        def fit(train: Flags) -> tuple[list[Learners], Floats]:
            inputs = self.inputs if train.all() else self.inputs_for(np.flatnonzero(train))
            return fit_matrices(inputs, self.labels, train)

        return Nest(self.folds, fit)

    def fold_scores(self, fold: int) -> tuple[Ensemble, dict[str, Floats]]:
        """The ensemble that saw nobody of one of its `folds`, and that fold's scores by model."""
        names, test, (learners, scores) = list(self.inputs), self.folds == fold, self.nest.without(fold)
        ensemble = blend_learners(names, learners, scores[~test], self.labels[~test])
        return ensemble, ensemble.blended(dict(zip(names, scores[test].swapaxes(0, 1), strict=True)))

    def held_out_scores(self, test: Flags, inner_folds: int) -> dict[str, Floats]:
        """Any rows' scores, by model. Neither the ensemble nor the draws past a limit learn from their people."""
        train = np.flatnonzero(~np.isin(self.labels.person, self.labels.person[test]))
        inputs, labels = self.inputs_for(train), self.labels[train]
        own = {name: values[train] for name, values in inputs.items()}
        learners, scores = Nest(labels.folds(inner_folds), partial(fit_matrices, own, labels)).without()
        ensemble = blend_learners(list(own), learners, scores, labels)
        return ensemble.score({name: values[test] for name, values in inputs.items()})

    def inputs_for(self, train: Indices) -> dict[str, Floats]:
        """The inputs of all draws, with those past a limit drawn as the rows of `train` alone decide."""
        batches = [self.batches[row] for row in train] if self.batches else []
        return self.inputs | {
            name: _distributions(cells.of(train), self.labels[train], batches).fill(cells).T
            for name, cells in self.censored.items()
        }


def make_sources(cohort: Cohort, matrices: list[Matrix], samples: list[str]) -> dict[str, Source]:
    """By matrix, what a model that is trained on `samples` may read. `--only-features` can leave one no feature."""
    listed, people = listed_features(cohort), cohort.patients(samples)
    return {
        matrix.info.name: make_source(matrix, samples, people, None if listed is None else listed[matrix.info.name])
        for matrix in matrices
    }


def make_panels(cohort: Cohort, samples: list[str]) -> Iterator[Panel]:
    """First the matrix that covers most people with all that cover nearly the same; then each other one alone."""
    matrices = [matrix for matrix in cohort.compared_matrices if matrix.info.modelled]
    draws = [draw for group in _by_group(cohort, samples) for draw in join_draws(cohort, matrices, group)]

    def covered(chosen: list[Matrix]) -> list[Draw]:
        return [draw for draw in draws if all(matrix.info.name in draw.sample_in for matrix in chosen)]

    def people(chosen: list[Matrix]) -> int:
        return len({draw.person for draw in covered(chosen)})

    sources = make_sources(cohort, [matrix for matrix in matrices if people([matrix])], samples)
    usable = [m for m in matrices if m.info.name in sources and sources[m.info.name].features]
    together: list[Matrix] = []
    alone = []
    for matrix in sorted(usable, key=lambda matrix: -people([matrix])):
        if not together or people([*together, matrix]) >= _NEARLY_ALL * people(together[:1]):
            together.append(matrix)
        else:
            alone.append([matrix])
    for chosen in filter(None, [together, *alone]):
        yield _panel(cohort, [sources[matrix.info.name] for matrix in chosen], covered(chosen))


def _by_group(cohort: Cohort, samples: list[str]) -> list[list[str]]:
    design = cohort.design
    labelled = list(zip(samples, cohort.cells(design.label, samples), strict=True))
    groups = [[sample for sample, label in labelled if label in classes] for classes in (design.case, design.control)]
    return [sorted(group) for group in groups]


def _panel(cohort: Cohort, sources: list[Source], draws: list[Draw]) -> Panel:
    found = {source.name: source_cells(source, cohort.matrices[source.name], draws) for source in sources}
    kept = has_values({name: np.where(own.sides != 0, 0, own.values).T for name, own in found.items()})
    found = {name: own.of(np.flatnonzero(kept)) for name, own in found.items()}
    draws = [draw for draw, keep in zip(draws, kept, strict=True) if keep]
    cells = cohort.cells(cohort.design.label, [draw.samples[0] for draw in draws])
    is_case = [cell in cohort.design.case for cell in cells]
    labels = Labels(np.array(is_case, bool), np.array([draw.person for draw in draws], str))
    batches = draw_cells(cohort, cohort.design.batch, draws)
    fitted = {name: _distributions(own, labels, batches) for name, own in found.items()}
    return Panel(
        [source.model_copy(update={"distributions": fitted[source.name]}) for source in sources],
        draws,
        labels,
        {name: fitted[name].fill(own).T for name, own in found.items()},
        {name: own for name, own in found.items() if own.sides.any() or own.has_piles},
        batches,
    )


def _distributions(cells: Cells, labels: Labels, batches: list[str | None]) -> Distributions:
    return fit_distributions(cells, level_groups(labels.is_case.tolist(), batches), for_model=True)
