"""Studies compared by the paired difference of their AUCs, on the people that both scored."""

from itertools import combinations

import numpy as np
import polars as pl

from lb_assets.cohort.prediction.metrics import auc, auc_difference
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION
from lb_assets.cohort.units import MIN_GROUP
from lb_assets.errors import InputError
from lb_assets.wording import listing


def compare_scores(studies: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Every pair of studies, each with one model's rows of `model_scores`. `padj` is Holm's."""
    rows = []
    for (first, ours), (second, theirs) in combinations(studies.items(), 2):
        both = _paired(ours, theirs, f"{first} and {second}")
        is_case, scores, others = (both[name].to_numpy() for name in ("is_case", "score", "score_right"))
        in_folds = CROSS_VALIDATION in (ours["evaluation"][0], theirs["evaluation"][0])
        difference = auc_difference(scores, others, is_case, both["person"].to_numpy(), cross_validated=in_folds)
        rows.append(
            {"first": first, "second": second, "cases": is_case.sum(), "controls": (~is_case).sum()}
            | {"auc_first": auc(scores, is_case), "auc_second": auc(others, is_case)}
            | dict(zip(("difference", "ci_low", "ci_high", "p"), difference, strict=True))
        )
    table = pl.DataFrame(rows)
    order = table["p"].arg_sort().to_numpy()
    holm = np.minimum(np.maximum.accumulate(table["p"].to_numpy()[order] * np.arange(len(order), 0, -1)), 1)
    return table.with_columns(padj=holm[np.argsort(order)])


def _paired(ours: pl.DataFrame, theirs: pl.DataFrame, names: str) -> pl.DataFrame:
    """By patient, or by sample where only one sheet names the patients."""
    same_samples = ours.join(theirs, on="samples")
    if len(disputed := same_samples.filter(pl.col("is_case") != pl.col("is_case_right"))):
        raise InputError(f"{names} label {listing(disputed['samples'])} differently.")
    both = max(ours.join(theirs, on=["person", "is_case"]), same_samples, key=len)
    cases = int(both["is_case"].sum())
    if min(cases, len(both) - cases) < MIN_GROUP:
        raise InputError(
            f"{names} scored {cases} cases and {len(both) - cases} controls in common. "
            f"A paired comparison needs {MIN_GROUP} of each: score one cohort with both models."
        )
    return both
