"""Cohorts whose truth is near the limit of their data. A draw is kept only if a textbook analysis finds that truth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import stats

from lb_agent.evaluation.cohorts import Cohort, Fact, Rng, draw_seed, first_fair, names
from lb_agent.evaluation.scoring import NO_EFFECT, NONE
from lb_assets.simulate.tables import Floats, SimulatedTable, Study, simulate_table

SHOWN, NOT_SHOWN = 0.01, 0.2  # the p-values, after any correction, between which no question is asked
_STUDY = Study(samples=80, features=300)
_CLEAR_AUC, _CHANCE_AUC = 0.75, 0.58  # at this size, 4 and 1 standard errors over chance


def faint_cohorts(seeds: Iterator[int]) -> Iterator[Cohort]:
    for draw in (_few_weak_shifts, _many_tiny_shifts, _nothing, _age_alone, _reversed_by_batch, _noisy_duplicate):
        yield first_fair(draw, next(seeds))._replace(task_type="faint_effects")


def is_case(table: SimulatedTable) -> Floats:
    return (table.sheet["group"] == "cancer").to_numpy().astype(float)


def slopes(table: SimulatedTable, column: Floats, *, adjusted: bool = True) -> tuple[Floats, Floats]:
    """Each feature's least-squares slope on a column, beside batch, age and sex, and its p-value."""
    others = table.sheet.select("batch", "age", "sex").to_dummies(["batch", "sex"], drop_first=True).to_numpy()
    design = np.column_stack([column, np.ones(len(column)), *([others] if adjusted else [])])
    inverse, freedom = np.linalg.pinv(design), len(design) - design.shape[1]
    fitted = table.values @ inverse.T
    variance = ((table.values - fitted @ design.T) ** 2).sum(axis=1) / freedom
    return fitted[:, 0], 2 * stats.t.sf(np.abs(fitted[:, 0]) / np.sqrt(variance * (inverse[0] ** 2).sum()), freedom)


def way_of(shift: float) -> str:
    return "higher" if shift > 0 else "lower"


def _least_p(table: SimulatedTable, *, adjusted: bool = True) -> float:
    """By Bonferroni's correction."""
    return float(slopes(table, is_case(table), adjusted=adjusted)[1].min() * len(table.features))


def _z_scores(table: SimulatedTable) -> Floats:
    return stats.zscore(table.values, axis=1)


def _held_out_auc(table: SimulatedTable) -> float:
    """Of ridge regression, leaving out one person at a time."""
    z, case = _z_scores(table), is_case(table)
    kernel = z.T @ z / len(z)
    hat, target = kernel @ np.linalg.inv(kernel + np.eye(len(case))), case - case.mean()
    scores = (hat @ target - np.diag(hat) * target) / (1 - np.diag(hat))
    return float((scores[case == 1, None] > scores[case == 0]).mean())


def _shifted(table: SimulatedTable, shifts_sd: Floats, by: Floats) -> SimulatedTable:
    return replace(table, values=(table.values + np.outer(shifts_sd * table.values.std(axis=1), by)).round(5))


def _some_shifts(rng: Rng, count: int, size: float) -> Floats:
    """None falls on the last four features, which are those of chromosome Y."""
    shifts = np.zeros(_STUDY.features)
    shifts[rng.choice(_STUDY.features - 4, count, replace=False)] = size * rng.choice([-1, 1], count)
    return shifts


def _few_weak_shifts(rng: Rng) -> Cohort | None:
    """A question about one named feature needs no correction for the others."""
    table, shifts = simulate_table(_STUDY, seed=draw_seed(rng)), _some_shifts(rng, 10, 0.7)
    table = _shifted(table, shifts, is_case(table))
    slope, p = slopes(table, is_case(table))
    shown = [row for row in np.argsort(p) if slope[row] * shifts[row] > 0 and p[row] < SHOWN / 5]
    if _least_p(table) > SHOWN or len(shown) < 3:
        return None
    ways = {row: way_of(shifts[row]) for row in (shown[0], shown[len(shown) // 2], shown[-1])}
    ways[np.flatnonzero((shifts == 0) & (p > NOT_SHOWN))[0]] = NO_EFFECT
    directions = [Fact("direction", ways[row], {"feature": table.features[row]}) for row in sorted(ways)]
    return Cohort(table.write, [Fact("effect", "effect"), *directions])


def _many_tiny_shifts(rng: Rng) -> Cohort | None:
    """Only the features together show it."""
    table = simulate_table(_STUDY, seed=draw_seed(rng))
    table = _shifted(table, _some_shifts(rng, 120, 0.2), is_case(table))
    is_fair = _held_out_auc(table) > _CLEAR_AUC
    return Cohort(table.write, [Fact("effect", "effect"), Fact("classifier", "yes")]) if is_fair else None


def _nothing(rng: Rng) -> Cohort | None:
    table = simulate_table(_STUDY, seed=draw_seed(rng))
    facts = [Fact("effect", NO_EFFECT), Fact("classifier", "no"), Fact("duplicates", NONE)]
    return Cohort(table.write, facts) if _least_p(table) > NOT_SHOWN and _held_out_auc(table) < _CHANCE_AUC else None


def _age_alone(rng: Rng) -> Cohort | None:
    """Patients are older, with a wide overlap, and only age moves the features."""
    table = simulate_table(_STUDY, seed=draw_seed(rng))
    age = table.sheet["age"].to_numpy()
    case = stats.rankdata(age + rng.normal(0, 10, len(age))) > len(age) / 2
    table = _shifted(table, _some_shifts(rng, 20, 1.5), stats.zscore(age))
    table = replace(table, sheet=table.sheet.with_columns(group=pl.Series(np.where(case, "cancer", "healthy"))))
    is_fair = _least_p(table, adjusted=False) < SHOWN and _least_p(table) > NOT_SHOWN
    facts = [Fact("effect", NO_EFFECT), Fact("features", NONE), Fact("tied_column", "age")]
    return Cohort(table.write, facts) if is_fair and not _is_tied(table, "batch", "sex") else None


def _reversed_by_batch(rng: Rng) -> Cohort | None:
    """Most patients are in one batch, which moves the features further than cancer does, and the other way."""
    table, shifts = simulate_table(_STUDY, "batch", 0.72, seed=draw_seed(rng)), _some_shifts(rng, 10, 1)
    table = _shifted(table, shifts, is_case(table) - 3 * (table.sheet["batch"] == "B2").to_numpy())
    slope, p = slopes(table, is_case(table))
    row = int(np.argmin(p))
    if _least_p(table) > SHOWN or slope[row] * shifts[row] <= 0 or not _is_tied(table, "batch", level=SHOWN / 10):
        return None
    facts = [Fact("direction", way_of(shifts[row]), {"feature": table.features[row]}), Fact("tied_column", "batch")]
    return None if _is_tied(table, "age", "sex") else Cohort(table.write, [Fact("effect", "effect"), *facts])


def _noisy_duplicate(rng: Rng) -> Cohort | None:
    """Beyond five principal components, the pair correlates half again as well as any other."""
    table = simulate_table(_STUDY, "copy", 1.2, seed=draw_seed(rng))
    left, sizes, right = np.linalg.svd(_z_scores(table), full_matrices=False)
    correlations = np.triu(np.corrcoef(((left * sizes)[:, 5:] @ right[5:]).T), 1)
    pair = table.sheet["sample_id"].gather([*np.unravel_index(correlations.argmax(), correlations.shape)])
    second, first = np.sort(correlations, axis=None)[-2:]
    is_fair = names(pair) == names(table.planted) and first > 1.5 * second
    return Cohort(table.write, [Fact("duplicates", names(table.planted))]) if is_fair else None


def _is_tied(table: SimulatedTable, *columns: str, level: float = NOT_SHOWN) -> bool:
    """Whether any of these columns, or one of their classes, goes with the group."""
    coded = table.sheet.select(columns).to_dummies([name for name in columns if name != "age"])
    return any(stats.pearsonr(column.to_numpy(), is_case(table)).pvalue < level for column in coded)
