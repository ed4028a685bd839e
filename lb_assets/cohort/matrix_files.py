"""A matrix on disk: Parquet as measured, for people; and arrays on the tested scale, which stages map into memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from lb_assets.cohort.arrays import Floats
from lb_assets.cohort.data import Matrix, row_blocks
from lb_assets.cohort.scales import testing_transform, untransformed
from lb_assets.formats.files import file_stamp
from lb_assets.study.matrix_info import FEATURE_ID, MatrixInfo

_ROW_GROUP_CELLS = 1 << 22
_ARRAYS = {field.name for field in fields(Matrix)}


def write_matrix(folder: Path, matrix: Matrix) -> None:
    published, arrays = _paths(folder, matrix.info)
    for needed in (published.parent, arrays):
        needed.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(_write_arrays, arrays, matrix)
        write_parquet(published, matrix, matrix.shown.__getitem__)
        beside.result()


def write_parquet(path: Path, matrix: Matrix, values_of: Callable[[slice], Floats]) -> None:
    """The matrix's features and samples with these values, a few rows at a time."""

    def frames(*_: Any) -> Iterator[pl.DataFrame]:
        return (matrix_frame(matrix, rows, values_of(rows)) for rows in row_blocks(matrix.values, _ROW_GROUP_CELLS))

    group = max(_ROW_GROUP_CELLS // len(matrix.samples), 1)
    source = register_io_source(frames, schema=matrix_frame(matrix, slice(0), values_of(slice(0))).schema)
    source.sink_parquet(path, compression="lz4", statistics=False, row_group_size=group)


def matrix_frame(matrix: Matrix, rows: slice, values: Floats) -> pl.DataFrame:
    """These rows' `values`, with a column for each sample."""
    columns = dict(zip(matrix.samples, np.ascontiguousarray(values.T), strict=True))
    return pl.DataFrame({FEATURE_ID: pl.Series(matrix.features[rows], dtype=pl.String)} | columns, nan_to_null=True)


def _write_arrays(arrays: Path, matrix: Matrix) -> None:
    transform, dtype = testing_transform(matrix), matrix.values.dtype
    with (arrays / "values.npy").open("wb") as handle:
        np.lib.format.write_array_header_1_0(
            handle, {"descr": dtype.str, "fortran_order": False, "shape": matrix.values.shape}
        )
        for rows in row_blocks(matrix.values):
            handle.write(np.ascontiguousarray(transform(matrix.values[rows]), dtype).data)
    beside = {"sides": matrix.sides, "reported": matrix.reported, "calls": matrix.calls, "exposures": matrix.exposures}
    for name, array in (untransformed(matrix) | beside).items():
        if array is not None:
            np.save(arrays / f"{name}.npy", array)


def read_matrix(folder: Path, info: MatrixInfo) -> Matrix:
    """The arrays are read-only, and take memory only as they are used."""
    published, arrays = _paths(folder, info)
    features, samples = _names(published, file_stamp(published, published.stat()))
    stored = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in arrays.iterdir() if path.stem in _ARRAYS}
    return Matrix(info, list(features), list(samples), **stored)


@lru_cache(maxsize=32)
def _names(path: Path, stamp: tuple[int, ...]) -> tuple[list[str], list[str]]:
    """The features and the samples. `stamp` only keys the cache: every stage and follow-up asks again."""
    frame = pl.scan_parquet(path, glob=False)
    return frame.select(FEATURE_ID).collect()[FEATURE_ID].to_list(), frame.collect_schema().names()[1:]


def _paths(folder: Path, info: MatrixInfo) -> tuple[Path, Path]:
    return folder / "matrices" / f"{info.name}.parquet", folder / "data" / "matrices" / info.name
