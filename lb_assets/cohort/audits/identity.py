"""Samples that are not whose the sheet says: one person under two names, the wrong patient, or the wrong sex."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.duplicates.by_values import MIN_FEATURES, strays
from lb_assets.cohort.duplicates.search import MIN_SAMPLES, searched_matrices
from lb_assets.cohort.robust import MAD_TO_SD, standardise, well_measured

EITHER = "either"
_SCHEMA = {
    "sample_a": pl.String, "sample_b": pl.String, "evidence": pl.String, "value": pl.Float64,
    "expected": pl.Float64, "misplaced": pl.String,
}  # fmt: skip


def audit_identity(cohort: Cohort) -> pl.DataFrame | str:
    """The cohort's duplicates, and swaps. `misplaced` is the one that is unlike its own patient, or `EITHER`."""
    matrices = searched_matrices(cohort)
    has_molecules = "shared_molecules" in cohort.tables and len(cohort.samples) > 1
    if not (
        cohort.study.duplicates or has_molecules or any(len(matrix.features) >= MIN_FEATURES for matrix in matrices)
    ):
        return f"it needs reads of two samples, or {MIN_SAMPLES} samples and {MIN_FEATURES} features"
    rows = [(*found.samples, found.evidence, found.value, found.expected, None) for found in cohort.study.duplicates]
    table = pl.DataFrame(
        [*rows, *(row for matrix in matrices for row in _swaps(cohort, matrix))], _SCHEMA, orient="row"
    )
    return table.unique(["sample_a", "sample_b"], keep="first", maintain_order=True).with_columns(flagged=True)


def _swaps(cohort: Cohort, matrix: Matrix) -> Iterator[tuple[str, str, str, float, float, str]]:
    people = np.unique(cohort.patients(matrix.samples), return_inverse=True)[1]
    if len(set(people)) == len(people):
        return
    scores, _ = standardise(matrix.values)
    found = strays(scores, people)
    for stray, match in found.items():
        one, other = sorted([matrix.samples[stray], matrix.samples[match]])
        correlation = float(np.corrcoef(scores[:, stray], scores[:, match])[0, 1])
        yield one, other, matrix.info.name, correlation, 0.0, EITHER if match in found else matrix.samples[stray]


SEXES = {
    "m": "male",
    "male": "male",
    "man": "male",
    "f": "female",
    "female": "female",
    "woman": "female",
    "w": "female",
}
MIN_FRAGMENTS = 2000
Y_GENES = ("RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y", "ZFY", "TXLNGY")
_Y_LINKED = re.compile(rf"(chr)?Y[:_]|(.*\W)?({'|'.join(Y_GENES)})\b", re.IGNORECASE)


def audit_sex(cohort: Cohort) -> pl.DataFrame | str:
    cells = cohort.cells(cohort.design.sex, cohort.sample_ids)
    stated = {
        s: SEXES[cell.casefold()]
        for s, cell in zip(cohort.sample_ids, cells, strict=True)
        if cell and cell.casefold() in SEXES
    }
    if not stated:
        return "the sheet gives no sex as male or female"
    inferred: dict[str, str] = {}
    for matrix in cohort.compared_matrices:
        inferred |= _from_features(well_measured(matrix), stated)
    for measure in (name for name in ("rna_sex", "inferred_sex") if name in cohort.samples):
        inferred |= dict(cohort.samples.select("sample_id", measure).drop_nulls().rows())
    inferred |= _from_depths(cohort.samples)
    rows = [
        (sample, sex, inferred[sample], sex != inferred[sample]) for sample, sex in stated.items() if sample in inferred
    ]
    if not rows:
        return "the data do not show the sex chromosomes clearly"
    table = pl.DataFrame(rows, ["sample_id", "stated", "inferred", "flagged"], orient="row")
    if table["inferred"].n_unique() == 1 and table["flagged"].sum() >= max(3, 0.25 * len(table)):
        return f"every sample looks {table['inferred'][0]}, as with a panel that does not cover the sex chromosomes"
    return table


def _from_depths(samples: pl.DataFrame) -> dict[str, str]:
    """No call between the two: loss of Y, a male foetus and tumour DNA all lie there."""
    if "x_ratio" not in samples:
        return {}
    calls = {}
    for sample, fragments, x, y in samples.select("sample_id", "fragments", "x_ratio", "y_ratio").rows():
        if x is None or fragments < MIN_FRAGMENTS:
            continue
        if (x < 0.65 and (y is None or y >= 0.03)) or (y or 0) >= 0.3:
            calls[sample] = "male"
        elif x > 0.8 and (y or 0) < 0.05:
            calls[sample] = "female"
    return calls


def _from_features(matrix: Matrix, stated: dict[str, str]) -> dict[str, str]:
    """Calls only if the Y-linked features split the stated sexes cleanly."""
    names = [matrix.features, *([matrix.titles] if matrix.info.feature_titles else [])]
    linked = matrix.values[sorted({row for own in names for row, name in enumerate(own) if _Y_LINKED.match(name)})]
    linked = linked[np.isfinite(linked).all(axis=1)]
    sexes = np.array([stated.get(sample, "") for sample in matrix.samples])
    if not len(linked) or min((sexes == "male").sum(), (sexes == "female").sum()) < 3:
        return {}
    level = linked.mean(axis=0)
    centres = {sex: np.median(level[sexes == sex]) for sex in ("female", "male")}
    spread = max(MAD_TO_SD * np.median(np.abs(level[sexes == sex] - centre)) for sex, centre in centres.items())
    separation = centres["male"] - centres["female"]
    if separation <= 5 * spread:
        return {}
    position = (level - centres["female"]) / separation
    return {
        s: "male" if at > 0.7 else "female"
        for s, at in zip(matrix.samples, position, strict=True)
        if not 0.3 <= at <= 0.7
    }
