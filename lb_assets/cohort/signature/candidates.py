"""The terms that a signature may be built from: each promising feature, held between several pairs of bounds."""

from dataclasses import dataclass, replace

import numpy as np

from lb_assets.cohort.arrays import Flags, Floats, Indices
from lb_assets.cohort.censoring import Cells, common_limits, keyed_cells, level_groups
from lb_assets.cohort.data import Matrix
from lb_assets.cohort.prediction.inputs import (
    Source,
    measured_sides,
    measured_values,
    most_correlated,
    pooled_quantiles,
    upper_quartiles,
    varies_in_several,
)
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.panels import Draw
from lb_assets.cohort.scales import MIN_COUNT
from lb_assets.cohort.signature.formula import Form, Term, on_scale
from lb_assets.cohort.stats.linear import moments

_SCREENED, _REFERENCES = 200, 20  # features of each matrix
_LEAST_PRESENT = 0.9
_TAIL = 0.01
_BENDS = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)  # quantiles at which a marker may begin to count, or cease to
_FORMS: dict[str, Form] = {"counts": "count", "abundance": "log2"}


@dataclass(frozen=True)
class Measured:
    """One matrix's draws by features, in the measured units. A value past a detection limit is infinite.

    `rough` is on a scale that serves to rank the features. `depths` are the log2 sizes of libraries, or zeros.
    `limits` are the floors and ceilings of `common_limits`, which `with_limits` learns from `cells`.
    """

    matrix: str
    form: Form
    features: list[str]
    titles: list[str]
    values: Floats
    rough: Floats
    depths: Floats
    cells: Cells | None
    limits: Floats

    def with_limits(self, rows: Indices, labels: Labels, batches: list[str | None]) -> "Measured":
        """With the limits that these rows show."""
        if self.cells is None:
            return self
        groups = level_groups(labels.is_case[rows].tolist(), [batches[row] for row in rows] if batches else [])
        return replace(self, limits=common_limits(self.cells.of(rows), groups))


def read_cells(matrix: Matrix, features: list[str], draws: list[Draw]) -> Cells:
    """Features by draws, in the measured units."""
    samples = [draw.sample_in.get(matrix.info.name) for draw in draws]
    values, sides = measured_values(matrix, features, samples), measured_sides(matrix, features, samples)
    return keyed_cells(values.T, sides.T, features, [sample or "" for sample in samples])


def formula_input(cells: Cells) -> Floats:
    """Draws by features. A value past a detection limit is infinite, so that it counts as the term's bound."""
    return np.where(cells.sides == 0, cells.values, np.copysign(np.inf, cells.sides)).T


def read_measured(source: Source, matrix: Matrix, draws: list[Draw]) -> Measured:
    """Reads no label."""
    form, features = _FORMS.get(source.scale, "plain"), source.modelled or source.features
    cells, depths = read_cells(matrix, features, draws), np.zeros(len(draws))
    values, rough = formula_input(cells), cells.values.T
    if form == "count":
        library = read_cells(matrix, source.features, draws) if source.modelled else cells
        depths = np.log2(upper_quartiles(library.values.T))
        values[np.isnan(depths)] = np.nan
        values, rough = np.maximum(values, 0), on_scale(rough, form) - depths[:, None]
    elif form == "log2":
        rough = source.rescale(rough)
    lowest, highest = np.fmin.reduce(rough), np.fmax.reduce(rough)
    rough = np.where(np.isinf(values), np.where(values < 0, lowest, highest), rough)
    is_censored = form != "count" and (cells.sides.any() or cells.has_piles)
    titles, limits = [*map(matrix.info.title_of, features)], np.full((2, len(features)), np.nan)
    return Measured(source.name, form, features, titles, values, rough, depths, cells if is_censored else None, limits)


@dataclass(frozen=True)
class Candidates:
    """Terms of one matrix: each is of the feature in `columns`, and a `bent` one counts over a part of its range only.

    `x` has the training rows on the terms' scale, less their depth. `usual` stands for a missing value, on that scale.
    """

    measured: Measured
    columns: Indices
    floors: Floats
    ceilings: Floats
    bent: Flags
    usual: Floats
    x: Floats

    def apply(self, rows: Indices, chosen: Indices) -> Floats:
        """As `x`, for other rows and the `chosen` terms."""
        x = _terms(self.measured, rows, self.columns[chosen], self.floors[chosen], self.ceilings[chosen])
        return np.where(np.isnan(x), self.usual[chosen], x)

    def term(self, index: int, weight: float) -> Term:
        own, column = self.measured, self.columns[index]
        bounds = {} if own.form == "count" else {"floor": self.floors[index], "ceiling": self.ceilings[index]}
        names = {"matrix": own.matrix, "feature": own.features[column], "title": own.titles[column]}
        return Term.model_validate(names | bounds | {"form": own.form, "weight": weight})


def make_candidates(measured: Measured, rows: Indices, labels: Labels, *, is_listed: bool) -> Candidates:
    """From the training `rows`, whose `labels` these are. Features that the user listed are not screened."""
    columns = np.arange(len(measured.features)) if is_listed else _screen(measured, rows, labels)
    columns = columns[varies_in_several(measured.rough[np.ix_(rows, columns)], labels.person)]
    floors, ceilings = _bounds(measured, rows, columns, labels)
    bent = np.repeat(np.arange(len(floors)) > 0, len(columns))
    columns, floors, ceilings = np.tile(columns, len(floors)), floors.ravel(), ceilings.ravel()
    x = _terms(measured, rows, columns, floors, ceilings)
    kept = (floors < ceilings) & (np.fmax.reduce(x) > np.fmin.reduce(x))
    x = x.compress(kept, axis=1)
    if np.isnan(usual := x.mean(axis=0)).any():
        usual = np.nanmean(x, axis=0)
        x = np.where(np.isnan(x), usual, x)
    return Candidates(measured, columns[kept], floors[kept], ceilings[kept], bent[kept], usual, x)


def _terms(measured: Measured, rows: Indices, columns: Indices, floors: Floats, ceilings: Floats) -> Floats:
    form, (features, of_term) = measured.form, np.unique(columns, return_inverse=True)
    x = on_scale(measured.values[np.ix_(rows, features)], form).take(of_term, axis=1)
    np.clip(x, on_scale(floors, form), on_scale(ceilings, form), out=x)
    x -= measured.depths[rows, None]
    return x


def _screen(measured: Measured, rows: Indices, labels: Labels) -> Indices:
    """The features that can be measured reliably and follow the label best; of counts also the steadiest."""
    usable = np.count_nonzero(np.isnan(measured.values)[rows], axis=0) <= (1 - _LEAST_PRESENT) * len(rows)
    if measured.form == "count":  # depth does not cancel between counts near zero
        counted = (
            np.count_nonzero((measured.values >= MIN_COUNT)[rows], axis=0)
            * (labels.cases + labels.controls)
            / len(rows)
        )
        usable &= counted >= min(labels.cases, labels.controls) / 2
    columns = np.flatnonzero(usable)
    rough = measured.rough.T[columns].take(rows, axis=1).T
    varying = np.flatnonzero(np.fmax.reduce(rough) > np.fmin.reduce(rough))
    if len(varying) <= _SCREENED:
        return columns[varying]
    best = most_correlated(rough, labels, _SCREENED, varying)
    if measured.form == "count":
        best = np.union1d(best, varying[np.argsort(moments(rough.T).variance[varying])[:_REFERENCES]])
    return columns[best]


def _bounds(measured: Measured, rows: Indices, columns: Indices, labels: Labels) -> tuple[Floats, Floats]:
    """Floors and ceilings, shapes by features: first the whole range, then the parts over and under each bend."""
    if measured.form == "count":  # a bound on a count would depend on the depth
        return np.full((1, len(columns)), -np.inf), np.full((1, len(columns)), np.inf)
    values, (least, most) = measured.values[np.ix_(rows, columns)], measured.limits[:, columns]
    finite = np.where(np.isfinite(values), values, np.nan)
    least, most = np.fmax(least, np.fmin.reduce(finite)), np.fmin(most, np.fmax.reduce(finite))
    if measured.form == "log2":
        least = np.where(least > 0, least, np.fmin.reduce(np.where(finite > 0, finite, np.nan)) / 2)
    x = on_scale(np.clip(values, least, most), measured.form)
    points = pooled_quantiles(x, (_TAIL, *_BENDS, 1 - _TAIL), len(rows) / (labels.person.max() + 1))
    steps = (points[-1] - points[0]) / 50
    if measured.form == "log2":
        points, steps = np.exp2(points), np.exp2(points) * np.minimum(steps, 0.1)
    # Round numbers, and inwards, so that no detection limit comes back within the bounds.
    units = 10 ** np.floor(np.log10(np.where(steps > 0, steps, 1)))
    ups, downs = np.ceil(points / units - 1e-6) * units, np.floor(points / units + 1e-6) * units
    bends = len(_BENDS)
    return np.vstack([ups[:-1], *[ups[0]] * bends]), np.vstack([*[downs[-1]] * (bends + 1), downs[1:-1]])
