"""Does a group effect survive permutation, covariates, and the loss of any one person or of some samples?"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.cohort.audits.ties import confounders
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict, worst_verdict
from lb_assets.cohort.follow_ups.confounding import remaining_effects
from lb_assets.cohort.outcomes.times import NotAssessed
from lb_assets.cohort.robust import standardise, well_measured
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.effects import FEATURE_FDR, adjustment, carriers, contrast_all, matrix_effects
from lb_assets.cohort.stats.linear import two_sided_p
from lb_assets.cohort.stats.moderated import model_design
from lb_assets.cohort.trends.design import trend_design
from lb_assets.cohort.trends.slopes import associate_all
from lb_assets.cohort.units import ID_FAMILY, MIN_GROUP, Units, comparison_units
from lb_assets.wording import listing, p_value

PERMUTATIONS = 1999
_BLOCK_FEATURES = 1000
_FEATURES_RETESTED = 200
_SPARED_TO_STOP = 200


def test_robustness(cohort: Cohort, *, matrix: str) -> Answer:
    data, contrast = cohort.matrices[matrix], cohort.tables["group_contrast"]
    units, carrying = comparison_units(cohort), carriers(contrast, matrix)
    model = model_design(units, adjustment(cohort, units).regressors)
    tests: list[tuple[str, Verdict | None, str]] = []

    p, least_possible = permutation_p(data.values, data.samples, units, model)
    if least_possible > FEATURE_FDR:
        tests.append(("permutation", None, "there are too few people to permute"))
    else:
        tests.append(
            (
                "permutation",
                "holds" if p <= FEATURE_FDR else "does_not_hold",
                f"permuting the labels gives p {'≤' if p * (PERMUTATIONS + 1) < 1.5 else '='} {p_value(p)}",
            )
        )

    influential: list[str] = []
    if min(units.cases, units.controls) <= MIN_GROUP:
        tests.append(("leave_one_out", None, "there are too few people to leave one out"))
    else:
        tested = contrast.filter(pl.col("matrix") == matrix).drop_nulls("p")["feature_id"]
        retested = {
            *carrying["feature_id"][:_FEATURES_RETESTED],
            *tested.gather_every(len(tested) // _FEATURES_RETESTED + 1),
        }
        rows = [row for row, feature in enumerate(data.features) if feature in retested]
        influential = _needed_samples(units.average(data.values[rows], data.samples), units, model, len(tested))
        outcome = f"it is lost without {listing(influential)}" if influential else "it remains whoever is left out"
        tests.append(("leave_one_out", "does_not_hold" if influential else "holds", outcome))

    tests.append(("covariates", *_with_covariates(cohort, units, matrix)))
    if "audit_ties" in cohort.tables:
        tied = confounders(cohort.tables["audit_ties"], groups_differ=True).filter("inseparable")["column"]
        if len(tied := tied.filter(tied != ID_FAMILY)):
            tests.append(("confounders", "inseparable", f"it cannot be told apart from {listing(tied, 4)}"))

    verdicts = {verdict for _, verdict, _ in tests}
    text = "; ".join(outcome for _, _, outcome in tests)
    return Answer(
        worst_verdict(verdicts),
        f"{text[0].upper()}{text[1:]}. It is carried by {listing(map(data.info.title_of, carrying['feature_id']), 4)}.",
        {
            "tests": pl.DataFrame(tests, dict.fromkeys(("test", "verdict", "outcome"), pl.String), orient="row"),
            "features": carrying,
        },
        influential=influential,
    )


def _with_covariates(cohort: Cohort, units: Units, matrix: str) -> tuple[Verdict | None, str]:
    design = cohort.design
    columns = list(dict.fromkeys(filter(None, [design.batch, design.site, design.age, design.sex, *design.covariates])))
    if not columns:
        return None, "the sheet has no covariate to adjust for"
    if matrix not in (remaining := remaining_effects(cohort, units, columns)):  # the main model's columns hid it
        in_model = adjustment(cohort, units).columns
        if not (columns := [column for column in columns if column not in in_model]):
            return "holds", f"it shows only when adjusted for {listing(in_model)}"
        remaining = remaining_effects(cohort, units, columns)
    return remaining[matrix].verdict, f"adjusted for {listing(columns)}, {remaining[matrix]}"


def permutation_p(
    values: NDArray[np.float64], samples: list[str], units: Units, design: NDArray[np.float64]
) -> tuple[float, float]:
    """Of the largest |t| among all features, so that choosing the best is paid for; and the least p possible.

    The model's other columns are taken out of values and labels. Then t rises with the projection computed here.
    """
    generator = np.random.default_rng(0)
    if units.paired:
        labels = np.vstack([design[:, 0], generator.choice([-1.0, 1.0], (PERMUTATIONS, units.cases))])
    else:
        labels = np.vstack([design[:, 0], generator.permuted(np.tile(design[:, 0], (PERMUTATIONS, 1)), axis=1)])
    others, solver = design[:, 1:], np.linalg.pinv(design[:, 1:])
    labels = _unit_rows(labels - labels @ others @ solver)
    largest, rough = np.zeros(len(labels)), labels.T.astype(np.float32)
    for start in range(0, len(values), _BLOCK_FEATURES):
        block = units.responses(units.average(values[start : start + _BLOCK_FEATURES], samples))
        if not np.isfinite(block).all():
            block = block[np.isfinite(block).any(axis=1)]
            block = np.nan_to_num(block if units.paired else block - np.nanmean(block, axis=1, keepdims=True))
        elif not units.paired:
            block = block[block.any(axis=1)]  # a third of all genes may have no count
            block -= block.mean(axis=1, keepdims=True)
        block = _unit_rows(block - block @ others @ solver)
        products = block.astype(np.float32) @ rough
        largest = np.maximum(largest, np.abs(products, out=products).max(axis=0, initial=0))
    same_split = np.isclose(np.abs(labels @ labels[0]), 1)
    return float((largest >= largest[0] * (1 - 1e-5)).mean()), float(same_split.mean())


def _unit_rows(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows / np.where(sizes > 1e-12, sizes, np.inf)


def _needed_samples(values: NDArray[np.float64], units: Units, design: NDArray[np.float64], tested: int) -> list[str]:
    """The samples of each person without whom no carrying feature passes the false discovery rate.

    The variances are moderated towards those of the other rows of `values`, which stand for the matrix.
    """
    fits, needed = linear.fits_without_each(units.responses(values), design), list[int]()
    with np.errstate(invalid="ignore", divide="ignore"):
        left = [np.fmax.reduce(f.coefficient**2 * f.freedom / (f.residual_squares * f.unscaled_variance)) for f in fits]
        # Those without whom the best t is least come first. After many who are not needed, nobody later is.
        for tried, person in enumerate(np.argsort(np.nan_to_num(left), kind="stable").tolist()):
            if tried - len(needed) >= _SPARED_TO_STOP:
                break
            fit = fits[person]
            variance, freedom = linear.moderate(fit.residual_squares / fit.freedom, fit.freedom)
            p = np.sort(two_sided_p(fit.coefficient / np.sqrt(variance * fit.unscaled_variance), freedom))
            if not (p * tested / np.arange(1, len(p) + 1) < FEATURE_FDR).any():
                needed.append(person)
    return [sample for person in sorted(needed) for own in units.members[person :: len(design)] for sample in own]


_FEATURES_EACH = 5
_SAMPLES_EXPLAINED = 3
_FAR = 3


def explain_and_leave_out(cohort: Cohort, *, samples: list[str]) -> Answer:
    deviations = _deviations(cohort, samples)
    if deviations.is_empty():
        raise Unanswerable("There are too few samples with values to say what is usual.")
    sentences = []
    for sample in deviations["sample_id"].unique(maintain_order=True)[:_SAMPLES_EXPLAINED]:
        worst = deviations.filter(pl.col("sample_id") == sample).row(0, named=True)
        info = cohort.matrices[worst["matrix"]].info
        if sample not in well_measured(cohort.matrices[worst["matrix"]]).samples:
            sentences.append(f"{sample} has too few values in {info.title} to compare it with the cohort.")
            continue
        if abs(worst["z"]) < _FAR:
            sentences.append(f"No feature of {sample} is far from the cohort's.")
            continue
        sentences.append(
            f"{sample} is furthest out in {info.title}, where {worst['share_far']:.1%} of the {info.noun} are over "
            f"{_FAR} SD from the median, led by {info.title_of(worst['feature_id'])} ({worst['z']:+.1f} SD)."
        )
    verdict, outcome, tables = _again_without(cohort, samples)
    return Answer(verdict, " ".join([*sentences, outcome]), {"deviations": deviations} | tables)


def count_once(cohort: Cohort, *, pairs: list[list[str]]) -> Answer:
    """The deeper of a pair stays. If their labels differ neither does, since one label is wrong.

    A sample given alone is known to be in the wrong patient.
    """
    depths = {
        s: d for m in cohort.matrices.values() if m.depths is not None for s, d in zip(m.samples, m.depths, strict=True)
    }
    set_aside: dict[str, str] = {}
    conflicts = []
    for pair in pairs:
        if len(pair) == 1:
            set_aside[pair[0]] = "it does not resemble its patient's other samples"
            continue
        kept, other = sorted(pair, key=lambda sample: -depths.get(sample, 0))
        if len(set(cohort.cells(cohort.design.label, pair)) - {None}) > 1:
            conflicts.append(f"{kept} and {other} have different labels")
            set_aside |= dict.fromkeys(pair, conflicts[-1])
        else:
            set_aside.setdefault(other, f"the same as {kept}")
    verdict, outcome, tables = _again_without(cohort, list(set_aside))
    table = pl.DataFrame({"sample_id": list(set_aside), "reason": list(set_aside.values())})
    note = f"{listing(conflicts, 3)}, so neither counts. " if conflicts else ""
    return Answer(verdict, note + outcome, {"set_aside": table} | tables)


def _deviations(cohort: Cohort, samples: list[str]) -> pl.DataFrame:
    """Each sample's furthest features in each matrix, the matrix with the largest deviations first."""
    rows = []
    for matrix in cohort.compared_matrices:
        scores, features = standardise(matrix.values, limit=1000)
        if len(matrix.samples) < 4 or not len(features):
            continue
        scores *= matrix.is_as_stated(features)
        for sample in (sample for sample in samples if sample in matrix.samples):
            own = scores[:, matrix.samples.index(sample)]
            size, share_far = float(np.sqrt((own**2).mean())), float((np.abs(own) > _FAR).mean())
            for row in np.argsort(-np.abs(own), kind="stable")[:_FEATURES_EACH]:
                rows.append((sample, matrix.info.name, size, share_far, matrix.features[features[row]], own[row]))
    table = pl.DataFrame(rows, ["sample_id", "matrix", "rms_z", "share_far", "feature_id", "z"], orient="row")
    return table.sort("rms_z", descending=True, maintain_order=True)


def _again_without(cohort: Cohort, samples: list[str]) -> tuple[Verdict, str, dict[str, pl.DataFrame]]:
    without, kept = f"Without {listing(samples, 4)}", [sample for sample in cohort.sample_ids if sample not in samples]
    tests = {}
    if "matrix_effects" in cohort.tables:
        if not (units := comparison_units(cohort, kept)).comparable:
            return "changes", f"{without}, too few people are left to compare the groups.", {}
        before = cohort.tables.get("default_effects", cohort.tables["matrix_effects"])  # by the same test
        tests["difference"] = before, contrast_all(cohort, units)
    if "outcome_effects" in cohort.tables:
        try:
            tests["trend"] = cohort.tables["outcome_effects"], associate_all(cohort, trend_design(cohort, kept))
        except NotAssessed:
            return "changes", f"{without}, too few people are left for a trend.", {}
    if not tests:
        return "described", "No group comparison depends on it.", {}
    table = pl.concat(
        before.join(matrix_effects(after), on="matrix", suffix="_without", maintain_order="left").with_columns(
            test=pl.lit(name)
        )
        for name, (before, after) in tests.items()
    )
    changes = [
        f"the {row['test']} in {cohort.matrices[row['matrix']].info.title} "
        f"{'is lost' if row['finding'] else 'stands out too'}"
        for row in table.filter(pl.col("finding") != pl.col("finding_without")).rows(named=True)
    ]
    if changes:
        are_kept = table["finding"].any() and table.filter("finding")["finding_without"].all()
        return "more" if are_kept else "changes", f"{without}, {listing(changes)}.", {"conclusions": table}
    found = listing(f"{name}s" for name in table.filter("finding")["test"].unique(maintain_order=True))
    same = f"the same {found} are found" if found else f"there is still no {' or '.join(tests)}"
    return "unchanged", f"{without}, {same}.", {"conclusions": table}
