"""The follow-ups of a slope on an outcome, which ask what those of a group difference do."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import special

from lb_assets.cohort.arrays import Floats
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict, worst_verdict
from lb_assets.cohort.follow_ups.confounding import RELIABILITY_RANGE, Adjusted, as_strata, effect_score
from lb_assets.cohort.follow_ups.power import POWER
from lb_assets.cohort.outcomes.times import NotAssessed
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.correlated import shared_correlation
from lb_assets.cohort.stats.effects import FEATURE_FDR, FINDING_ALPHA, carriers, matrix_effects
from lb_assets.cohort.stats.ranks import ranks
from lb_assets.cohort.trends.design import MIN_PEOPLE, TrendDesign, describe_design, trend_design
from lb_assets.cohort.trends.figures import draw_trends
from lb_assets.cohort.trends.slopes import associate_all, fit_slopes, rank_test
from lb_assets.cohort.trends.ties import with_outcome_families
from lb_assets.cohort.units import DEPTH, ID_FAMILY, unit_variable
from lb_assets.errors import InputError
from lb_assets.study.outcome_scale import describe_scale, read_scale
from lb_assets.wording import listing, p_value

_PERMUTATIONS = 1999
_BLOCK_FEATURES = 2000
_FEATURES_RETESTED = 200
_MOST_LEFT_OUT = 200  # people; of more, those who pull the slope most


def with_outcome(
    cohort: Cohort, *, column: str, order: Sequence[str] = (), where: dict[str, str] | None = None
) -> tuple[Cohort, TrendDesign]:
    """The cohort with this column as its outcome, and the design of the samples that have the cells in `where`."""
    wanted = (where or {}).items()
    kept = [sample for sample in cohort.sample_ids if wanted <= cohort.sheet.get(sample, {}).items()]
    try:
        if order or column != cohort.design.outcome:
            scale = read_scale(column, filter(None, cohort.cells(column, kept)), order)
            cohort = cohort.with_design(outcome=column, outcome_scale=scale)
        return cohort, trend_design(cohort, kept)
    except (InputError, NotAssessed) as reason:
        raise Unanswerable(str(reason)) from None


def test_outcome(
    cohort: Cohort, *, column: str, order: Sequence[str] = (), where: dict[str, str] | None = None
) -> Answer:
    """Each feature's slope on any column, as a request asks for it."""
    cohort, design = with_outcome(cohort, column=column, order=order, where=where)
    if not cohort.compared_matrices:
        raise Unanswerable("No assay gave values that can be tested.")
    table = associate_all(cohort, design)
    found = [
        f"{cohort.matrices[row['matrix']].info.title} ({row['differing']:,} of {row['tested']:,})"
        for row in matrix_effects(table).filter("finding").rows(named=True)
    ]
    result = f"features follow it at a false discovery rate of {FEATURE_FDR:.0%} in {listing(found)}"
    text = (
        f"{column} is {describe_scale(cohort.design.outcome_scale)}. In {describe_design(design)}, "
        f"{result if found else 'no trend stands out'}."
    )
    if design.impossible:
        text += f" It cannot be told apart from {listing(design.impossible)}."
    return Answer("described", text, {"association": table}, draw_trends(cohort, design, table))


def test_robustness(cohort: Cohort, *, matrix: str) -> Answer:
    """Permutation, the loss of each person, and the people's traits and technical measures held fixed."""
    data, table, design = cohort.matrices[matrix], cohort.tables["outcome_association"], trend_design(cohort)
    carrying, tested = carriers(table, matrix), table.filter(matrix=matrix)["padj"].is_not_null().to_numpy()
    p = _permutation_p(cohort, matrix, design, np.flatnonzero(tested))
    at_most = "≤" if p * (_PERMUTATIONS + 1) < 1.5 else "="
    tests: list[tuple[str, Verdict | None, str]] = [
        ("permutation", "holds" if p <= FEATURE_FDR else "does_not_hold", f"permuting gives p {at_most} {p_value(p)}")
    ]
    influential: list[str] = []
    if len(design.starts) <= MIN_PEOPLE:
        tests.append(("leave_one_out", None, "there are too few people to leave one out"))
    else:
        influential = _needed_samples(cohort, matrix, design, carrying, int(tested.sum()))
        outcome = f"it is lost without {listing(influential)}" if influential else "it remains whoever is left out"
        tests.append(("leave_one_out", "does_not_hold" if influential else "holds", outcome))
    roles = cohort.design
    traits = [
        c for c in (roles.site, roles.age, roles.sex, roles.label) if c and c not in (roles.outcome, *design.held)
    ]
    ties = cohort.tables.get("audit_outcome_ties")
    if ties is not None and roles.label in ties.filter(kind="related")["column"]:  # the groups restate the outcome
        traits = [column for column in traits if column != roles.label]
    if traits:
        left = _remaining(cohort, matrix, design, carrying, traits)
        tests.append(("covariates", left.verdict, f"adjusted for {listing([*design.held, *traits])}, {_said(left)}"))
    else:
        tests.append(("covariates", None, "the sheet has no further covariate to adjust for"))
    if ties is not None and len(tied := ties.filter("flagged", "inseparable")["column"]):
        tests.append(("confounders", "inseparable", f"it cannot be told apart from {listing(tied, 4)}"))
    text, verdicts = "; ".join(outcome for _, _, outcome in tests), {verdict for _, verdict, _ in tests}
    return Answer(
        worst_verdict(verdicts),
        f"{text[0].upper()}{text[1:]}. It is carried by {listing(map(data.info.title_of, carrying['feature_id']), 4)}.",
        {
            "tests": pl.DataFrame(tests, dict.fromkeys(("test", "verdict", "outcome"), pl.String), orient="row"),
            "features": carrying,
        },
        influential=influential,
    )


def within_strata(cohort: Cohort, *, column: str) -> Answer:
    """The share of each matrix's trend that is left once the column is held fixed."""
    cohort = with_outcome_families(cohort) if column == ID_FAMILY else cohort
    design, outcome = _design(cohort, without=[column]), cohort.design.outcome
    strata = as_strata(unit_variable(cohort, design.units, column))
    names = [strata.levels[int(at)] if strata.levels and np.isfinite(at) else "not given" for at in strata.numbers]
    counts = (
        pl.DataFrame({"stratum": names, "person": design.person, "outcome": design.outcome})
        .group_by("stratum")
        .agg(people=pl.n_unique("person"), mean_outcome=pl.mean("outcome"), sd_outcome=pl.std("outcome"))
        .sort("stratum")
    )
    if column in design.holding(cohort, [column]).impossible:
        text = f"{outcome} hardly varies among those who are alike in {column}: the two cannot be told apart."
        return Answer("inseparable", text, {"strata": counts})
    table = cohort.tables["outcome_association"]
    if not (found := cohort.tables["outcome_effects"].filter("finding")["matrix"].to_list()):
        return Answer("described", f"There is no trend for {column} to explain.", {"strata": counts})
    if column in trend_design(cohort).held:
        return Answer("holds", f"Every slope is already adjusted for {column}.", {"strata": counts})
    left = {name: _remaining(cohort, name, design, carriers(table, name), [column]) for name in found}
    rows = [(name, own.verdict, own.retained, own.low, own.high, own.p) for name, own in left.items()]
    effects = pl.DataFrame(rows, ["matrix", "verdict", "retained", "ci_low", "ci_high", "p"], orient="row")
    parts = [f"in {cohort.matrices[name].info.title}, {_said(own)}" for name, own in left.items()]
    return Answer(
        worst_verdict(effects["verdict"]),
        f"With {column} held fixed: {listing(parts, 5)}.",
        {"strata": counts, "effects": effects},
    )


def detectable_trend(cohort: Cohort) -> Answer:
    """The smallest correlation that these people would have shown, by Fisher's z."""
    design = _design(cohort)
    tested = cohort.tables["outcome_effects"].filter(pl.col("tested") > 0)
    if tested.is_empty():
        raise Unanswerable("No feature could be tested.")
    size = max(len(design.starts) - np.linalg.matrix_rank(design.others) - 2, 1)
    alphas = np.append(FINDING_ALPHA / len(tested) / tested["tested"].to_numpy(), 0.05)
    *each, alone = np.tanh((special.ndtri(1 - alphas / 2) + special.ndtri(POWER)) / np.sqrt(size))
    text = (
        f"A correlation of {' to '.join(dict.fromkeys(f'{r:.2f}' for r in (min(each), max(each))))} in one feature "
        f"would have been found {POWER:.0%} of the time; {alone:.2f} in a feature named beforehand. Weaker trends are "
        "not ruled out."
    )
    table = tested.select("matrix", "tested", alpha=alphas[:-1], detectable_correlation=np.array(each))
    return Answer("described", text, {"power": table})


def _design(cohort: Cohort, without: Sequence[str] = ()) -> TrendDesign:
    if "outcome_effects" not in cohort.tables:
        raise Unanswerable("No trend was tested.")
    return trend_design(cohort, without=without)


def _score(cohort: Cohort, matrix: str, design: TrendDesign, carrying: pl.DataFrame) -> Floats:
    return effect_score(cohort.matrices[matrix], design.units, carrying.rename({"slope": "difference"}))


def _remaining(
    cohort: Cohort, matrix: str, design: TrendDesign, carrying: pl.DataFrame, columns: list[str]
) -> Adjusted:
    """The slope of the carrying features' mean with the columns held fixed, as a share of that without."""
    score, held = _score(cohort, matrix, design, carrying)[None], design.holding(cohort, columns)
    before, after = fit_slopes(score, design), fit_slopes(score, held)
    whole, slope, reach = before.fit.coefficient[0], after.fit.coefficient[0], after.reach[0]
    if set(columns) & set(held.impossible) or not whole > 0 or not np.isfinite(reach):
        return Adjusted()
    reach_of_change = reach * np.sqrt(max(1 - before.fit.unscaled_variance[0] / after.fit.unscaled_variance[0], 0))
    retained, low, high, least = ((slope + np.array([0, -reach, reach, -reach_of_change])) / whole).tolist()
    by_proxy = any(column in (DEPTH, *cohort.technical_measures) for column in columns)
    return Adjusted(retained, low, high, float(after.p[0]), 1 - least, max(RELIABILITY_RANGE), by_proxy)


def _said(left: Adjusted) -> str:
    return "the two cannot be told apart" if np.isnan(left.retained) else str(left)


def _permutation_p(cohort: Cohort, matrix: str, design: TrendDesign, rows: np.ndarray) -> float:
    """Of the largest rank correlation among all features, so that choosing the best is paid for.

    People with equally many draws exchange their outcomes. Each one's draws are also put in a new order.
    """
    data, random = cohort.matrices[matrix], np.random.default_rng(0)
    sizes, outcome = np.diff(design.starts, append=len(design.person)), ranks(design.outcome)
    outcomes = np.tile(outcome, (_PERMUTATIONS + 1, 1))
    for size in np.unique(sizes):
        places = design.starts[sizes == size, None] + np.arange(size)
        donors = random.permuted(np.tile(np.arange(len(places)), (_PERMUTATIONS, 1)), axis=1)
        outcomes[1:, places] = random.permuted(outcome[places[donors]], axis=2)

    def directions(values: Floats) -> Floats:
        left = np.nan_to_num(linear.residuals(values, design.others))
        return left / np.maximum(np.linalg.norm(left, axis=1, keepdims=True), 1e-9)

    outcomes, largest = directions(outcomes), np.zeros(len(outcomes))
    for start in range(0, len(rows), _BLOCK_FEATURES):
        block = design.units.average(data.values[rows[start : start + _BLOCK_FEATURES]], data.samples)
        largest = np.maximum(largest, np.abs(directions(ranks(block)) @ outcomes.T).max(axis=0))
    return float((largest >= largest[0] * (1 - 1e-9)).mean())


def _needed_samples(cohort: Cohort, matrix: str, design: TrendDesign, carrying: pl.DataFrame, tested: int) -> list[str]:
    """The samples of each person without whom no carrying feature passes the false discovery rate."""
    data, score = cohort.matrices[matrix], _score(cohort, matrix, design, carrying)
    retested = np.isin(data.features, carrying["feature_id"][:_FEATURES_RETESTED].to_numpy())
    values, needed = design.units.average(data.values[retested], data.samples), []
    correlation = shared_correlation(values, design.model, design.starts) if design.is_repeated else 0
    pulls = np.bincount(design.person, np.nan_to_num(score) * design.model[:, 0])
    for person in np.sort(np.argsort(-pulls)[:_MOST_LEFT_OUT]):
        others = design[kept := design.person != person]
        p = np.sort(rank_test(values[:, kept], others, correlation)[1]) if np.ptp(others.outcome) else np.ones(0)
        if not (p * tested / np.arange(1, len(p) + 1) < FEATURE_FDR).any():
            needed += [sample for members in design[~kept].units.members for sample in members]
    return needed
