"""Does a group effect survive permutation, the loss of any one person, and covariates?"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.cohort.columns import unit_variable
from lb_assets.cohort.contrast import t_test
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.effects import FEATURE_FDR, carriers
from lb_assets.cohort.follow_ups.adjustment import adjust, effect_score
from lb_assets.cohort.follow_ups.answer import Answer, Verdict
from lb_assets.cohort.units import MIN_GROUP, Units, comparison_units
from lb_assets.wording import listing, p_value

PERMUTATIONS = 1999
_BLOCK_FEATURES = 2000
_FEATURES_RETESTED = 200


def test_robustness(cohort: Cohort, *, matrix: str) -> Answer:
    data, contrast = cohort.matrices[matrix], cohort.tables["group_contrast"]
    units, carrying = comparison_units(cohort), carriers(contrast, matrix)
    values = units.average(data.values, data.samples)
    tests: list[tuple[str, Verdict | None, str]] = []

    p, least_possible = permutation_p(values, units)
    if least_possible > FEATURE_FDR:
        tests.append(("permutation", None, "there are too few people to permute"))
    else:
        tests.append(
            (
                "permutation",
                "holds" if p <= FEATURE_FDR else "does_not_hold",
                f"permuting the labels gives p = {p_value(p)}",
            )
        )

    influential: list[str] = []
    if min(units.cases, units.controls) <= MIN_GROUP:
        tests.append(("leave_one_out", None, "there are too few people to leave one out"))
    else:
        row_of = {feature: row for row, feature in enumerate(data.features)}
        rows = [row_of[feature] for feature in carrying["feature_id"][:_FEATURES_RETESTED]]
        tested = contrast.filter(pl.col("matrix") == matrix)["p"].count()
        influential = _needed_samples(values[rows], units, tested)
        outcome = f"it is lost without {listing(influential)}" if influential else "it remains whoever is left out"
        tests.append(("leave_one_out", "does_not_hold" if influential else "holds", outcome))

    design = cohort.design
    columns = list(dict.fromkeys(filter(None, [design.batch, design.site, design.age, design.sex, *design.covariates])))
    if columns:
        adjusted = adjust(
            effect_score(data, units, carrying), units, [unit_variable(cohort, units, c) for c in columns]
        )
        tests.append(("covariates", adjusted.verdict, f"adjusted for {listing(columns)}, {adjusted}"))
    else:
        tests.append(("covariates", None, "the sheet has no covariate to adjust for"))

    verdicts = {verdict for _, verdict, _ in tests}
    ranking: tuple[Verdict, ...] = ("does_not_hold", "inseparable", "holds")
    text = "; ".join(outcome for _, _, outcome in tests)
    return Answer(
        next((verdict for verdict in ranking if verdict in verdicts), "described"),
        f"{text[0].upper()}{text[1:]}. It is carried by {listing(map(data.info.title_of, carrying['feature_id']), 4)}.",
        {
            "tests": pl.DataFrame(tests, dict.fromkeys(("test", "verdict", "outcome"), pl.String), orient="row"),
            "features": carrying,
        },
        influential=influential,
    )


def permutation_p(values: NDArray[np.float64], units: Units) -> tuple[float, float]:
    """Of the largest |t| among all features, so that choosing the best is paid for; and the least p possible.

    With the total spread fixed, t is a rising function of the plain projection that is computed here.
    """
    generator = np.random.default_rng(0)
    if units.paired:
        values = values[:, : units.cases] - values[:, units.cases :]
        labels = np.vstack([np.ones(units.cases), generator.choice([-1.0, 1.0], (PERMUTATIONS, units.cases))])
    else:
        centred = units.is_case - units.is_case.mean()
        labels = np.vstack([centred, generator.permuted(np.tile(centred, (PERMUTATIONS, 1)), axis=1)])
    largest = np.zeros(len(labels))
    for start in range(0, len(values), _BLOCK_FEATURES):
        block = values[start : start + _BLOCK_FEATURES]
        block = block[np.isfinite(block).any(axis=1)]
        block = np.nan_to_num(block if units.paired else block - np.nanmean(block, axis=1, keepdims=True))
        sizes = np.linalg.norm(block, axis=1, keepdims=True)
        largest = np.maximum(
            largest, np.abs(block / np.where(sizes > 1e-12, sizes, np.inf) @ labels.T).max(axis=0, initial=0)
        )
    same_split = np.isclose(np.abs(labels @ labels[0]), labels[0] @ labels[0])
    return float((largest >= largest[0] * (1 - 1e-9)).mean()), float(same_split.mean())


def _needed_samples(values: NDArray[np.float64], units: Units, tested: int) -> list[str]:
    """The samples of each person without whom no carrying feature passes the false discovery rate."""
    needed = []
    for unit in range(units.cases if units.paired else len(units.members)):
        gone = [unit, unit + units.cases] if units.paired else [unit]
        kept = ~np.isin(np.arange(len(units.members)), gone)
        test = t_test(values[:, kept & units.is_case], values[:, kept & ~units.is_case], paired=units.paired)
        p = np.sort(test.cautious_p)
        if not (p * tested / np.arange(1, len(p) + 1) < FEATURE_FDR).any():
            needed += [sample for index in gone for sample in units.members[index]]
    return needed
