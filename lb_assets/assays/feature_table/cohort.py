"""Read each table into a matrix, and say what its values were taken to be."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assays.records import AssayInput, AssayOutput, InputFile
from lb_assets.cohort.matrix import Matrix, MatrixInfo
from lb_assets.cohort.scales import SCALE_MEANINGS, guess_scale
from lb_assets.formats.feature_table import read_feature_table
from lb_assets.formats.files import file_checksum


def collect(given: AssayInput) -> AssayOutput:
    matrices: list[Matrix] = []
    missing, cells = defaultdict[str, int](int), defaultdict[str, int](int)
    for path, sample_of in given.tables.items():
        features, values = read_feature_table(path, list(sample_of))
        name = _matrix_name(path, given.taken_names | {matrix.info.name for matrix in matrices})
        info = MatrixInfo(name=name, title=path.name, scale=guess_scale(values))
        matrices.append(Matrix(info, features, list(sample_of.values()), values))
        for sample, absent in zip(sample_of.values(), np.isnan(values).sum(axis=0).tolist(), strict=True):
            missing[sample] += absent
            cells[sample] += len(features)
    described = [(m.info.name, m.info.title, len(m.features), len(m.samples), m.info.scale) for m in matrices]
    return AssayOutput(
        measures={sample: {"missing_fraction": missing[sample] / cells[sample]} for sample in cells},
        matrices=matrices,
        tables={
            "feature_tables": pl.DataFrame(described, ["matrix", "file", "features", "samples", "scale"], orient="row")
        },
        inputs=[InputFile(name=p.name, size=p.stat().st_size, checksum=file_checksum(p)) for p in given.tables],
        methods=" ".join(
            f"The values of {m.info.title} were taken as {SCALE_MEANINGS[m.info.scale]}." for m in matrices
        ),
    )


def _matrix_name(path: Path, taken: set[str]) -> str:
    """The file's name, safe in a path and distinct from every other matrix's."""
    stem = (
        re.sub(r"\W+", "_", Path(path.name.removesuffix(".gz")).stem.lower(), flags=re.ASCII).strip("_")[:60] or "table"
    )
    return next(name for name in (stem, *(f"{stem}_{n}" for n in range(2, len(taken) + 3))) if name not in taken)
