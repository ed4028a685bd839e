"""From a matrix to a model's input: selected and scaled as the training rows alone decide.

A sample's input never depends on the samples that are scored with it.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from lb_assets.cohort.arrays import Array, Flags, Floats, Indices
from lb_assets.cohort.censoring import UNSTATED, Distributions, Sides
from lb_assets.cohort.data import Matrix, positions
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.robust import row_quantiles
from lb_assets.cohort.scales import betas, testing_transform
from lb_assets.cohort.stats.linear import correlate

MAX_FEATURES = 1000
_LEAST_PRESENT = 0.3
_IQR_TO_SD = 1.349
_SEVERAL = 5  # people


class Scaler(BaseModel):
    """A missing value becomes the median. Tails beyond about two robust SDs grow only as a logarithm."""

    columns: Array
    medians: Array
    widths: Array
    means: Array
    deviations: Array

    def apply(self, values: Floats) -> Floats:
        return (_tame(values[:, self.columns], self.medians, self.widths) - self.means) / self.deviations

    def undo(self, scaled: Floats) -> Floats:
        """The values of its columns that `apply` brings to these."""
        return np.sinh(scaled * self.deviations + self.means) * self.widths + self.medians


def fit_scaler(values: Floats, labels: Labels) -> Scaler:
    present = np.count_nonzero(np.isfinite(values), axis=0) >= _LEAST_PRESENT * len(values) - 1e-9
    columns = np.flatnonzero(present & (np.fmax.reduce(values) > np.fmin.reduce(values)))
    if len(columns) > MAX_FEATURES:
        columns = most_correlated(values, labels, MAX_FEATURES, columns)
    columns = columns[varies_in_several(values[:, columns], labels.person)]
    kept = values[:, columns]
    low, medians, high = pooled_quantiles(kept, (0.25, 0.5, 0.75), len(kept) / (labels.person.max() + 1))
    # A feature that mostly sits at a floor has next to no interquartile range.
    widths = 2 * np.maximum((high - low) / _IQR_TO_SD, np.nanstd(kept, axis=0) / 10)
    tamed = _tame(kept, medians, widths)
    return Scaler(
        columns=columns, medians=medians, widths=widths, means=tamed.mean(axis=0), deviations=tamed.std(axis=0)
    )


def varies_in_several(values: Floats, person: Indices) -> Flags:
    """The columns in which several people are off the middle value. `person` numbers each row's person from 0.

    The mean and SD of a variant that one person has would give away their value, and its coefficient their class.
    """
    present, people = np.isfinite(values), person.max() + 1
    off = present & (values != np.take_along_axis(np.sort(values, axis=0), present.sum(axis=0)[None] // 2, axis=0))
    if people < len(person):
        order = np.argsort(person, kind="stable")
        off = np.logical_or.reduceat(off[order], np.searchsorted(person[order], np.arange(people)))
    return off.sum(axis=0) >= np.clip(people // 5, 2, _SEVERAL)


def _tame(values: Floats, medians: Floats, widths: Floats) -> Floats:
    return np.nan_to_num(np.arcsinh((values - medians) / widths))


def pooled_quantiles(values: Floats, shares: tuple[float, ...], draws_each: float) -> Floats:
    """Each is the mean of several people's values around it, so that none is a person's own."""
    last, ordered = np.isfinite(values).sum(axis=0) - 1, np.sort(values, axis=0)
    steps = (np.arange(_SEVERAL) - _SEVERAL // 2)[:, None] * np.minimum(draws_each, last / 8)
    places = [np.rint(np.clip(share * last, steps[-1], last - steps[-1]) + steps).astype(int) for share in shares]
    return np.array([np.take_along_axis(ordered, at, axis=0).mean(axis=0) for at in places])


def most_correlated(values: Floats, labels: Labels, count: int, among: Indices | None = None) -> Indices:
    """The `count` columns, of all or `among` some, that follow the label most closely, in their own order."""
    among = np.arange(values.shape[1]) if among is None else among
    strength = np.abs(correlate(values, labels.weights * (labels.is_case - 0.5)))[among]
    return np.sort(among[np.argsort(-strength)[:count]])


MAX_CANDIDATES = 20_000
_ROWS_AT_ONCE = 20_000
_LEAST_BETA = 0.001
_LEAST_EXPOSED = 5  # people: the mean of fewer would tell of them
_SEX_GENES = (
    "XIST|TSIX|SRY|RPS4Y[12]|DDX3Y|KDM5D|EIF1AY|UTY|USP9Y|ZFY|TXLNGY|PRKY|NLGN4Y|TMSB4Y|PCDH11Y|TBL1Y|AMELY|TTTY[0-9]+"
    "|ENSG00000(229807|270641|129824|067048|012817|198692|183878|114374|067646|131002)"
)
_SEX_LINKED = (
    rf"(^|[^A-Za-z0-9])((?i:chr[XY][pq]?|{_SEX_GENES})|[XY][pq][0-9]*)($|[^A-Za-z0-9])"
    r"|(^|[^A-Za-z0-9])[XY](:[0-9]|[_.-][0-9]+[_.-][0-9])|^[xy]_ratio$"
)


class Source(BaseModel):
    """The features that a model reads from one matrix, and their way to its scale.

    `constant` is the usual upper quartile of counts, or what is added to abundances before the logarithm. It is
    rounded to a power of two, so as to be no sample's own.
    `distributions` fill the cells past a detection limit. A model of release 0.1.0 clips to `floors` and `ceilings`.
    `exposures` are the training set's usual ones (see `Matrix`), to which each sample's values are brought.
    If only some counts are `modelled`, the other features give the size of the library.
    """

    name: str
    title: str
    scale: str
    units: str = ""
    pull_down: str = ""
    features: list[str]
    modelled: list[str] = []
    distributions: Distributions | None = None
    floors: Array | None = None
    ceilings: Array | None = None
    exposures: Array | None = None
    constant: float

    def rescale(self, measured: Floats) -> Floats:
        """Samples by features, from the same."""
        values = measured
        if self.floors is not None and self.ceilings is not None:
            values = np.where(values < self.floors, self.floors, values)
            values = np.where(values > self.ceilings, self.ceilings, values)
        if self.scale == "counts":
            return np.log2(np.maximum(values, 0) * (self.constant / upper_quartiles(values))[:, None] + 1)
        if self.scale == "abundance":
            return np.log2(np.maximum(values, 0) + self.constant)
        if self.scale == "beta":
            shares = np.clip(values, _LEAST_BETA, 1 - _LEAST_BETA)
            return np.log2(shares / (1 - shares))
        return values


def is_sex_linked(features: list[str]) -> NDArray[np.bool_]:
    return pl.Series(features, dtype=pl.String).str.contains(_SEX_LINKED).to_numpy()


def sex_linked_rows(matrix: Matrix) -> NDArray[np.bool_]:
    """An ID such as Ensembl's shows it only in its title."""
    by_id = is_sex_linked(matrix.features)
    return by_id | is_sex_linked(matrix.titles) if matrix.info.feature_titles else by_id


def make_source(
    matrix: Matrix, samples: list[str], people: list[str] | None = None, listed: list[str] | None = None
) -> Source:
    """Reads no label. Of a very wide matrix it keeps the features that vary most among `samples`, of these `people`.

    With `listed`, only those features are modelled.
    """
    columns = np.flatnonzero(np.isin(matrix.samples, samples))
    rows = np.flatnonzero(~sex_linked_rows(matrix))
    if listed is not None and not (listed and matrix.info.scale == "counts"):
        rows = rows[:0]
    if len(rows) > MAX_CANDIDATES:
        rows = np.sort(rows[np.argsort(-_sums_of_squares(matrix, columns)[rows])[:MAX_CANDIDATES]])
    rows = np.union1d(rows, positions(listed or [], matrix.features))
    measured, person_of = _measured(matrix, rows, columns), dict(zip(samples, people or samples, strict=True))
    owners = [person_of[matrix.samples[column]] for column in columns]
    if matrix.sides is not None:  # what stands for an unstated limit may be a validation sample's value
        measured[np.abs(matrix.sides[np.ix_(rows, columns)].T) == UNSTATED] = np.nan
    if matrix.info.scale != "counts":  # whose library size needs every feature
        kept = ~_are_private(measured, owners)
        rows, measured = rows[kept], measured[:, kept]
    return Source(
        name=matrix.info.name,
        title=matrix.info.title,
        scale=matrix.info.scale,
        units=matrix.info.units,
        pull_down=matrix.info.pull_down,
        features=[matrix.features[row] for row in rows],
        modelled=list(dict.fromkeys(listed or [])) if matrix.info.scale == "counts" else [],
        exposures=None if matrix.exposures is None else _usual(matrix.exposures[np.ix_(rows, columns)], owners),
        constant=float(np.exp2(np.rint(np.log2(_constant(matrix.info.scale, measured))))),
    )


def source_values(source: Source, matrix: Matrix, samples: list[str | None]) -> Floats:
    """Samples by features, on the model's scale. A value whose exposure is unknown is taken to have the usual one."""
    values = measured_values(matrix, source.features, samples)
    if source.exposures is not None and matrix.exposures is not None:
        rows, columns = positions(source.features, matrix.features), positions(samples, matrix.samples)
        factors = np.nan_to_num(source.exposures / matrix.exposures[np.ix_(rows, columns)].T, nan=1)
        values = values + np.log2(factors) if source.scale == "log" else values * factors
    return source.rescale(values)


def measured_values(matrix: Matrix, features: list[str], samples: list[str | None]) -> Floats:
    """Samples by features, as they were measured. NaN for what the matrix lacks, unless it omits zeros."""
    rows, columns = positions(features, matrix.features), positions(samples, matrix.samples)
    values = _measured(matrix, rows, columns)
    values[:, rows < 0] = 0 if matrix.info.omits_zeros else np.nan
    return np.where(np.isfinite(values) & (columns >= 0)[:, None], values, np.nan)


def measured_sides(matrix: Matrix, features: list[str], samples: list[str | None]) -> Sides:
    """Which of `measured_values` are detection limits, as in `Matrix.sides`."""
    if matrix.sides is None:
        return np.zeros((len(samples), len(features)), np.int8)
    rows, columns = positions(features, matrix.features), positions(samples, matrix.samples)
    return matrix.sides[np.ix_(rows, columns)].T * ((rows >= 0) & (columns >= 0)[:, None])


def _measured(matrix: Matrix, rows: Indices, columns: Indices) -> Floats:
    if matrix.reported is not None:
        return matrix.reported[np.ix_(rows, columns)].T
    values = (matrix.values if matrix.measured is None else matrix.measured)[np.ix_(rows, columns)].T.astype(float)
    return betas(values) if matrix.info.scale == "beta" and matrix.measured is None else values


def _usual(exposures: NDArray[np.float32], people: list[str]) -> Floats:
    """Each feature's geometric mean, over one sample of each person."""
    logs = np.log(exposures[:, np.unique(people, return_index=True)[1]], dtype=float)
    known = np.isfinite(logs).sum(axis=1)
    return np.exp(np.nansum(logs, axis=1) / np.where(known >= _LEAST_EXPOSED, known, np.nan))


def _are_private(measured: Floats, people: list[str]) -> NDArray[np.bool_]:
    """Features that only a few people have, such as a rare variant. Even their names would tell of those people."""
    is_flat = ~(np.fmax.reduce(measured) > np.fmin.reduce(measured)) & (np.isfinite(measured).mean(axis=0) >= 0.25)
    return ~is_flat & ~varies_in_several(measured, np.unique(people, return_inverse=True)[1])


def _sums_of_squares(matrix: Matrix, columns: Indices) -> Floats:
    """On the tested scale of these samples alone: a validation set has no part in the size factors."""
    if matrix.measured is not None and len(columns) < len(matrix.samples):
        own = replace(matrix, values=matrix.measured[:, columns])
        matrix, columns = replace(own, values=testing_transform(own)(own.values)), np.arange(len(columns))
    sums = []
    for start in range(0, len(matrix.values), _ROWS_AT_ONCE):
        block = matrix.values[start : start + _ROWS_AT_ONCE].take(columns, axis=1)
        absent = ~np.isfinite(block)
        block[absent] = 0
        block -= (block.sum(axis=1) / np.maximum(len(columns) - absent.sum(axis=1), 1))[:, None]
        block[absent] = 0
        sums.append(np.einsum("ij,ij->i", block, block))
    return np.concatenate(sums)


def upper_quartiles(counts: Floats) -> Floats:
    """Of each sample's own positive counts. NaN for an empty library."""
    return row_quantiles(np.where(counts > 0, counts, np.nan), 0.75)


def _constant(scale: str, measured: Floats) -> float:
    if scale not in ("counts", "abundance") or not (measured > 0).any():
        return 1.0
    if scale == "counts":
        return float(np.nanmedian(upper_quartiles(measured)))
    positive = measured[measured > 0]
    return float(np.quantile(positive, 0.01) if (measured <= 0).any() else positive.min() / 100)
