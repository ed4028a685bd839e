"""A first look at a matrix: missingness, distributions, correlations, distances and projections, without labels."""

import warnings
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import linalg

from lb_assets.cohort.data import Matrix
from lb_assets.cohort.robust import row_quantiles, standardise, well_measured
from lb_assets.errors import InputError

Floats = NDArray[np.float64]
METHOD_TITLES = {"pca": "PCA", "tsne": "t-SNE", "umap": "UMAP"}
SCORE_LIMIT = 10


def leading_components(scores: Floats, count: int) -> tuple[Floats, Floats]:
    """Samples by components, from standardised features by samples; and each component's share of the variance."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    count = min(count, *centred.shape)
    is_wide = len(centred) >= centred.shape[1]
    products = centred.T @ centred if is_wide else centred @ centred.T
    variances, directions = linalg.eigh(products, subset_by_index=(len(products) - count, len(products) - 1))
    variances, directions = np.maximum(variances[::-1], 0), directions[:, ::-1]
    leading = directions * np.sqrt(variances) if is_wide else centred.T @ directions
    signs = np.sign(leading[np.abs(leading).argmax(axis=0), np.arange(count)])
    return leading * signs, variances / np.square(centred).sum()


def require_installed(method: str) -> None:
    if method == "umap" and not find_spec("umap"):
        raise InputError(
            "--projection umap needs the umap extra. Run pip install 'plasmagraph[umap]', or choose pca or tsne."
        )


def embed(components: Floats, method: str) -> Floats:
    """A repeatable t-SNE or UMAP of samples by principal components."""
    if method == "tsne":
        from lb_assets.cohort.exploration.tsne import tsne

        return tsne(components)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportWarning)  # about TensorFlow, which only ParametricUMAP uses
        from umap import UMAP

    neighbours = min(15, (len(components) - 1) // 3)
    umap = UMAP(n_neighbors=neighbours, init="pca", random_state=0, n_jobs=1, compatibility_layout=True)
    return umap.fit_transform(components)


MAX_FEATURES = 10_000
_MIN_FEATURES = 1000
_MAX_CELLS = 2_000_000
_COMPONENTS = 30


@dataclass(frozen=True)
class View:
    """`matrix` has the well-measured samples and the features that vary. `scores` are its robust z-scores."""

    matrix: Matrix
    scores: Floats
    components: Floats
    shares: Floats


def even_spread(count: int, limit: int) -> NDArray[np.int64]:
    """At most `limit` of `count` positions, from first to last."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)


def thinned(matrix: Matrix) -> Matrix:
    """A copy with an even spread of the features, if there are many."""
    limit = min(MAX_FEATURES, max(_MAX_CELLS // len(matrix.samples), _MIN_FEATURES))
    return _with_rows(matrix, even_spread(len(matrix.features), limit))


def view_of(matrix: Matrix) -> View | None:
    """None if under three features vary, or there are under three samples."""
    if len((matrix := well_measured(thinned(matrix))).samples) < 3:
        return None
    scores, rows = standardise(matrix.values, limit=SCORE_LIMIT)
    if len(rows) < 3:
        return None
    return View(_with_rows(matrix, rows), scores, *leading_components(scores, _COMPONENTS))


def _with_rows(matrix: Matrix, rows: NDArray[np.int64]) -> Matrix:
    features = [matrix.features[row] for row in rows]
    stated = None if matrix.stated is None else matrix.stated[rows]
    return Matrix(matrix.info, features, matrix.samples, matrix.values[rows].astype(float, copy=False), stated=stated)


MAX_PAIRED_SAMPLES = 200
QUANTILES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
_ROWS_AT_ONCE = 8192


def count_missing(values: Floats) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each feature and for each sample, over the whole matrix."""
    by_feature, by_sample = np.zeros(len(values), np.int64), np.zeros(values.shape[1], np.int64)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        if (missing := ~np.isfinite(values[rows])).any():
            by_feature[rows] = missing.sum(axis=1)
            by_sample += missing.sum(axis=0)
    return by_feature, by_sample


def sample_quantiles(matrix: Matrix) -> pl.DataFrame:
    """One row a sample, on the tested scale. Of counts, only the features that most samples have."""
    values = thinned(matrix).shown
    if matrix.info.scale == "counts" and (seen := (values > 0).mean(axis=1) >= 0.5).any():
        values = values[seen]
    quantiles = row_quantiles(values.T, list(QUANTILES.values())).astype(float)
    columns = {"matrix": matrix.info.name, "sample_id": matrix.samples} | dict(zip(QUANTILES, quantiles, strict=True))
    return pl.DataFrame(columns, nan_to_null=True)


def correlations(values: Floats) -> Floats:
    """Pearson's, between columns, each pair over the rows that both have."""
    present = np.isfinite(values).astype(float)
    centred = np.where(present, values - np.nanmean(values), 0)
    counts, sums = present.T @ present, centred.T @ present
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = (centred**2).T @ present - sums**2 / counts
        return np.clip((centred.T @ centred - sums * sums.T / counts) / np.sqrt(squares * squares.T), -1, 1)


def distances(scores: Floats) -> Floats:
    """The root mean square difference between columns."""
    products = scores.T @ scores / len(scores)
    own = np.diag(products)
    return np.sqrt(np.maximum(own[:, None] + own - 2 * products, 0))


def paired_samples(view: View) -> NDArray[np.int64]:
    return even_spread(len(view.matrix.samples), MAX_PAIRED_SAMPLES)


def sample_pairs(view: View) -> pl.DataFrame:
    """One row a pair of samples. Correlations are of the tested values, and distances of the z-scores."""
    kept = paired_samples(view)
    first, second = np.triu_indices(len(kept), 1)
    samples = pl.Series(view.matrix.samples).gather(kept)
    columns = {
        "matrix": view.matrix.info.name,
        "sample_a": samples.gather(first),
        "sample_b": samples.gather(second),
        "correlation": correlations(view.matrix.values[:, kept])[first, second],
        "distance": distances(view.scores[:, kept])[first, second],
    }
    return pl.DataFrame(columns, nan_to_null=True)


def summary_tables(matrices: list[Matrix], views: dict[str, View]) -> dict[str, pl.DataFrame]:
    pairs = {name: sample_pairs(view) for name, view in views.items()}
    overview, by_samples = [], []
    for matrix in matrices:
        name, (features, samples) = matrix.info.name, matrix.values.shape
        by_feature, by_sample = count_missing(matrix.values)
        by_samples.append(sample_quantiles(matrix).with_columns(missing_fraction=by_sample / features))
        overview.append(
            {
                "matrix": name,
                "features": features,
                "samples": samples,
                "missing_fraction": float(by_sample.mean() / features),
                "complete_features": int((by_feature == 0).sum()),
                "median_correlation": pairs[name]["correlation"].median() if name in pairs else None,
            }
        )
    tables = {
        "matrix_overview": pl.DataFrame(overview, schema_overrides={"median_correlation": pl.Float64}),
        "sample_distributions": pl.concat(by_samples),
    }
    return tables | ({"sample_distances": pl.concat(pairs.values())} if pairs else {})
