"""A test outside its cohort: its predictive values at a prevalence, and the size of a study that would confirm it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from lb_assets.cohort.prediction.metrics import SPECIFICITIES, Z_95, placements, wilson_interval

EXAMPLE_PREVALENCES = (0.001, 0.01, 0.1)
POWER = 0.9  # of each claim, so that sensitivity and specificity are both confirmed in 80% of studies
AUC_MARGIN, SENSITIVITY_MARGIN = 0.05, 0.1
_ALPHA = 0.025  # one side of a 95% interval
_MOST_PEOPLE = 20_000


@dataclass(frozen=True)
class Calls:
    """How many cases and controls were called cases, at a threshold set for the `target` specificity."""

    target: float
    true: int
    cases: int
    false: int
    controls: int


def calls_of(scores: pl.DataFrame) -> list[Calls]:
    """From one model's rows of `model_scores`, at each specificity that it has a threshold for."""
    cases, controls = scores.filter("is_case"), scores.filter(~pl.col("is_case"))
    return [
        Calls(at / 100, len(cases.filter(called)), len(cases), len(controls.filter(called)), len(controls))
        for at in SPECIFICITIES
        if not scores[called := f"called_at_{at}"].has_nulls()
    ]


def predictive_rows(points: Sequence[Calls], prevalences: Sequence[float]) -> Iterator[dict[str, Any]]:
    """By Bayes' rule, with the intervals of the likelihood ratios. A value is None where nobody had that result."""
    for calls in points:
        positive = _ratio(calls.true, calls.cases, calls.false, calls.controls)
        negative = _ratio(calls.controls - calls.false, calls.controls, calls.cases - calls.true, calls.cases)
        for prevalence in prevalences:
            row: dict[str, Any] = {"target_specificity": calls.target, "prevalence": prevalence}
            odds = prevalence / (1 - prevalence)
            for name, ratios in (("ppv", positive * odds), ("npv", negative / odds)):
                values = [None] * 3 if np.isnan(ratios[0]) else 1 - 1 / (1 + ratios)
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
            yield row | {
                "true_positives_in_1000": 1000 * prevalence * calls.true / calls.cases,
                "false_positives_in_1000": 1000 * (1 - prevalence) * calls.false / calls.controls,
            }


def _ratio(hits: int, total: int, other_hits: int, other_total: int) -> np.ndarray:
    """The ratio of two shares, and its 95% interval."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.divide(hits / total, other_hits / other_total)
        high = np.divide(1, _least_ratio(other_hits, other_total, hits, total))
    return np.array([ratio, _least_ratio(hits, total, other_hits, other_total), high])


def _least_ratio(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """From the two shares' Wilson intervals (MOVER). Unlike statsmodels' ratios, it allows a count of zero."""
    top, bottom = hits / total, other_hits / other_total
    low, high = wilson_interval(hits, total)[0], wilson_interval(other_hits, other_total)[1]
    above, below = low * (2 * top - low), high * (2 * bottom - high)
    return above / (top * bottom + math.sqrt(max((top * bottom) ** 2 - above * below, 0))) if hits else 0.0


def study_sizes(scores: pl.DataFrame, prevalence: float | None = None) -> Iterator[dict[str, Any]]:
    """For each claim, the people with whom its 95% interval would lie over a floor, if the test is as good as here.

    The floor of a specificity has twice the false positives. `enrolled` people hold that many, at the prevalence.
    """
    claims = [{"claim": "auc", "target_specificity": None} | _auc_size(scores)]
    for calls in calls_of(scores):
        # A perfect share is partly luck, and would ask for next to nobody.
        sensitivity = (calls.true + 1) / (calls.cases + 2)
        specificity = min(1 - calls.false / calls.controls, calls.target)
        shares = [
            ("sensitivity", "cases", sensitivity, sensitivity - SENSITIVITY_MARGIN),
            ("specificity", "controls", specificity, 2 * specificity - 1),
        ]
        claims += [
            {"claim": claim, "target_specificity": calls.target, "assumed": assumed, "floor": floor}
            | {side: binomial_size(assumed, floor)}
            for claim, side, assumed, floor in shares
            if min(floor for *_, floor in shares) > 1 - specificity  # or else the calls may be chance
        ]
    for claim in claims:
        row: dict[str, Any] = (
            dict.fromkeys(("claim", "target_specificity", "assumed", "floor", "cases", "controls", "enrolled")) | claim
        )
        if prevalence:
            row["enrolled"] = math.ceil(
                max((row["cases"] or 0) / prevalence, (row["controls"] or 0) / (1 - prevalence))
            )
        yield row


def binomial_size(share: float, floor: float) -> int:
    """The size from which an exact test has its `POWER` at every size, since power rises in a sawtooth."""
    guess = ((Z_95 + special.ndtri(POWER)) / (share - floor)) ** 2 * max(p * (1 - p) for p in (share, floor))
    sizes = np.arange(1, min(int(2 * guess) + 50, _MOST_PEOPLE))
    most_failing = np.ceil(np.nan_to_num(special.bdtrik(1 - _ALPHA, sizes, floor))).astype(int)
    return int(sizes[special.bdtrc(most_failing, sizes, share) < POWER].max()) + 1


def _auc_size(scores: pl.DataFrame) -> dict[str, Any]:
    """Equal groups. The variance is DeLong's of these scores, or Hanley and McNeil's if that is more."""
    is_case = scores["is_case"].to_numpy()
    shares, fewer = placements(scores["score"].to_numpy(), is_case), min(is_case.sum(), (~is_case).sum())
    area = float(min(shares[is_case].mean(), 1 - 1 / (2 * fewer + 2)))
    floor = max(area - AUC_MARGIN, 0.5)
    usual = area * (1 - area) * ((1 - area) / (2 - area) + area / (1 + area))
    spread = math.sqrt(max(shares[is_case].var(ddof=1) + shares[~is_case].var(ddof=1), usual)) / (area * (1 - area))
    size = math.ceil(((Z_95 + special.ndtri(POWER)) * spread / (special.logit(area) - special.logit(floor))) ** 2)
    return {"assumed": area, "floor": floor, "cases": size, "controls": size}
