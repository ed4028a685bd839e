"""A features-by-samples matrix. A missing value is NaN here and null on disk."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.cohort.matrix_info import FEATURE_ID, MatrixInfo

__all__ = ["Matrix", "MatrixInfo", "read_matrix", "write_matrix"]


@dataclass(frozen=True)
class Matrix:
    """`measured` has the values before they were put on the tested scale, if that changed them.

    `limits` has each feature's common floor and ceiling, to which the measured values were clipped; NaN for none.
    """

    info: MatrixInfo
    features: list[str]
    samples: list[str]
    values: NDArray[np.float64]
    depths: NDArray[np.float64] | None = None
    measured: NDArray[np.float64] | None = None
    limits: NDArray[np.float64] | None = None


def write_matrix(path: Path, matrix: Matrix) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {FEATURE_ID: matrix.features} | dict(zip(matrix.samples, matrix.values.T, strict=True))
    pl.DataFrame(columns, nan_to_null=True).write_parquet(path)


def read_matrix(path: Path, info: MatrixInfo) -> Matrix:
    features, *columns = pl.read_parquet(path, glob=False).get_columns()
    values = np.column_stack([column.to_numpy() for column in columns])
    return Matrix(info, features.to_list(), [column.name for column in columns], values)
