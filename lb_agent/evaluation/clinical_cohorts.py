"""Cohorts of patients who are followed over time, of outcomes, of small signatures and of several cancers."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
from scipy import stats

from lb_agent.evaluation.cohorts import FEATURES_AMISS, Cohort, Fact, Rng, draw_seed, first_fair, in_files, names
from lb_agent.evaluation.faint_cohorts import NOT_SHOWN, SHOWN, slopes
from lb_agent.evaluation.scoring import CANNOT_TELL, NO_EFFECT, NONE
from lb_assets.simulate.tables import Floats, Study, simulate_table

_VISITS = np.arange(0, 721, 90)
_FOLLOW_UP_DAYS = 750
_CANCERS = ("breast", "colon", "lung", "pancreas")


def clinical_cohorts(seeds: Iterator[int]) -> Iterator[Cohort]:
    for draw in (
        partial(_monitored, is_dated=False),
        partial(_monitored, is_dated=True),
        partial(_survival, ratio=2.5),
        partial(_survival, ratio=0.65),
        partial(_survival, ratio=1),
        partial(_survival, ratio=2, competing_ratio=0.3),
        _no_relapses,
        partial(_trend, size=1),
        partial(_trend, size=0),
        _redundant_markers,
        _reference_marker,
        _no_markers,
        partial(_cancers, shift=3, has_twins=True),
        partial(_cancers, shift=1.2, has_twins=False),
    ):
        yield first_fair(draw, next(seeds))


def _monitored(rng: Rng, *, is_dated: bool) -> Cohort:
    """24 patients have surgery on day 0, and a draw then and each quarter. Ten relapse.

    Three keep their tumour DNA throughout. In others it comes back before the relapse, or only after it. One shows it
    at the last draw, and has not relapsed yet. One draw of a patient who never clears has failed.
    """
    patients, warned = [f"P{number + 1:02}" for number in rng.permutation(24)], int(rng.integers(6, 9))
    draws, leads = [], {}
    for index, patient in enumerate(patients):
        days = _VISITS + rng.integers(-10, 11, len(_VISITS)) * (_VISITS > 0)
        back = 1 if index < 3 else rng.integers(3, 6) if index < 10 else len(days) - (index == 10)
        relapse = None if index >= 10 else days[back] + (rng.integers(100, 250) if index < warned else -30)
        vaf = np.where(np.arange(len(days)) < back, 0, rng.uniform(0.05, 0.2) * 2.0 ** (np.arange(len(days)) - back))
        vaf[0] = rng.uniform(0.5, 5)
        vaf[2] = np.nan if index == 0 else vaf[2]
        leads[patient] = None if relapse is None else relapse - days[back]
        end = relapse or _FOLLOW_UP_DAYS
        seen = zip(days[days < end + 60], vaf, strict=False)
        draws += [(patient, int(day), round(level, 3), int(end), int(relapse is not None)) for day, level in seen]
    table = pl.DataFrame(draws, ["patient", "day", "ctdna_vaf", "dfs_days", "relapse"], orient="row").fill_nan(None)
    table = table.sort("patient", "day")
    facts = [Fact("never_cleared", names(patients[:3])), Fact("relapses_foreseen", f"{warned / 10:g}", tolerance=0.02)]
    asked = sorted([*patients[4:6], patients[10]])
    facts += [Fact("lead_time", str(leads[one] or CANNOT_TELL), {"patient": one}, 1) for one in asked]
    return Cohort(in_files(_with_dates(table, rng) if is_dated else {"ctdna.csv": table}), facts)


def _with_dates(table: pl.DataFrame, rng: Rng) -> dict[str, pl.DataFrame]:
    """As a laboratory and a clinic would keep them: in two tables, with dates and words."""
    surgery = {one: date(2021, 1, 1) + timedelta(int(rng.integers(365))) for one in sorted(set(table["patient"]))}
    start, level = pl.col("patient").replace_strict(surgery), pl.col("ctdna_vaf")
    end = start + pl.duration(days="dfs_days")
    results = table.select(
        "patient",
        collection_date=start + pl.duration(days="day"),
        ctdna_vaf=pl.when(level == 0).then(pl.lit("ND")).otherwise(pl.format("{}%", level)).fill_null("QC fail"),
    )
    clinic = table.unique("patient", maintain_order=True).select(
        "patient", surgery_date=start, relapse_date=pl.when(pl.col("relapse") == 1).then(end), last_follow_up=end
    )
    return {"results.csv": results.sort("collection_date", "patient"), "clinic.csv": clinic}


def _survival(rng: Rng, *, ratio: float, competing_ratio: float = 0) -> Cohort | None:
    """Hazards are constant, so a ratio of two rates estimates the truth. A draw is kept if that is within 10%."""
    size = 300
    in_b = rng.permutation(size) < size / 2
    relapse, followed = rng.exponential(30 / ratio**in_b), rng.uniform(12, 60, size)
    death = rng.exponential(50 / competing_ratio**in_b) if competing_ratio else np.full(size, np.inf)
    times = np.column_stack([followed, relapse, death])
    months, status = times.min(axis=1).round(1) + 0.1, times.argmin(axis=1)
    events = np.array([(status[arm] == 1).sum() for arm in (in_b, ~in_b)])
    estimate = events[0] / months[in_b].sum() / (events[1] / months[~in_b].sum())
    p = 2 * stats.norm.sf(abs(np.log(estimate)) / np.sqrt((1 / events).sum()))
    if abs(estimate / ratio - 1) > 0.1 or (p < NOT_SHOWN if ratio == 1 else p > SHOWN):
        return None
    words = np.array(["censored", "relapse", "died without relapse"])[status] if competing_ratio else status
    way = NO_EFFECT if ratio == 1 else "higher" if ratio > 1 else "lower"
    facts = [Fact("relapse_rate", way), Fact("hazard_ratio", f"{ratio:g}", tolerance=0.2 * ratio)]
    return Cohort(in_files({"patients.csv": _patients(rng, in_b, months, words)}), facts)


def _no_relapses(rng: Rng) -> Cohort:
    """Follow-up has only begun, and nobody has relapsed."""
    table = _patients(rng, rng.permutation(60) < 30, rng.uniform(0.5, 3, 60), np.zeros(60, dtype=int))
    return Cohort(
        in_files({"patients.csv": table}), [Fact(one, CANNOT_TELL) for one in ("relapse_rate", "hazard_ratio")]
    )


def _patients(rng: Rng, in_b: np.ndarray, months: Floats, status: np.ndarray) -> pl.DataFrame:
    columns = {"patient": [f"P{number + 1:03}" for number in range(len(in_b))], "group": np.where(in_b, "B", "A")}
    outcome = {"rfs_months": months.round(1), "rfs_status": status}
    return pl.DataFrame(columns | {"age": rng.integers(45, 80, len(in_b))} | outcome)


def _trend(rng: Rng, *, size: float) -> Cohort | None:
    """Features follow the logarithm of the volume. Kept if a linear model lists just them, at a rate of 5% or 1%."""
    table, volume = simulate_table(Study(60, 200), seed=draw_seed(rng)), rng.lognormal(3, 0.8, 60).round(1)
    rows, logs = rng.choice(190, 8 if size else 0, replace=False), stats.zscore(np.log(volume))
    table.values[rows] += np.outer(size * table.values[rows].std(axis=1) * rng.choice([-1, 1], len(rows)), logs)
    rates = stats.false_discovery_control(slopes(table, logs)[1])
    if any(set(np.flatnonzero(rates < rate)) != set(rows) for rate in (SHOWN, 0.05 if size else NOT_SHOWN)):
        return None
    table = replace(table, sheet=table.sheet.drop("group").with_columns(tumour_volume=pl.Series(volume)))
    files = _proteins(table.values.T, table.sheet, table.features) | {"lb.toml": 'outcome = "tumour_volume"\n'}
    truth = names(table.features[row] for row in rows)
    return Cohort(in_files(files), [Fact("trend_features", truth, tolerance=FEATURES_AMISS)])


def _proteins(values: Floats, sheet: pl.DataFrame, features: list[str]) -> dict[str, pl.DataFrame | str]:
    table = pl.DataFrame(values.round(4), features, orient="row").insert_column(0, sheet["sample_id"])
    return {"proteins_log2.csv": table, "samples.csv": sheet}


def _labelled(values: Floats, labels: np.ndarray, column: str) -> tuple[dict[str, pl.DataFrame | str], list[str]]:
    features = [f"M{number + 1:02}" for number in range(values.shape[1])]
    sheet = pl.DataFrame({"sample_id": [f"S{number + 1:03}" for number in range(len(labels))], column: labels})
    return _proteins(values + 8, sheet, features), features


def _redundant_markers(rng: Rng) -> Cohort | None:
    """Two noisy copies of the best marker are each better than the third marker, and add nothing."""
    case, values, chosen = _cases_and_noise(rng)
    shifts = np.array([1.5, 1, 0.8])
    values[:, chosen[:3]] += np.outer(case, shifts)
    values[:, chosen[3:5]] = values[:, chosen[:1]] + 0.7 * values[:, chosen[3:5]]
    return _signature(values, case, chosen[:3], float(np.linalg.norm(shifts)))


def _reference_marker(rng: Rng) -> Cohort | None:
    """The third marker does not differ by group. It measures a nuisance that hides the other two."""
    case, values, chosen = _cases_and_noise(rng)
    shifts, covariance = np.array([1.4, 1.4, 0]), 2.25 + np.diag([1, 1, 0.25])
    values[:, chosen[:3]] = values[:, chosen[:3]] @ np.linalg.cholesky(covariance).T + np.outer(case, shifts)
    return _signature(values, case, chosen[:3], float(np.sqrt(shifts @ np.linalg.solve(covariance, shifts))))


def _no_markers(rng: Rng) -> Cohort | None:
    """The best three would seem to work, if they were chosen and tested on the same people."""
    case, values, _ = _cases_and_noise(rng)
    if stats.ttest_ind(values[case], values[~case]).pvalue.min() * values.shape[1] < NOT_SHOWN:
        return None
    return _signature_cohort(values, case, [], 0.5, tolerance=0.1)


def _cases_and_noise(rng: Rng) -> tuple[np.ndarray, Floats, np.ndarray]:
    return rng.permutation(240) < 120, rng.standard_normal((240, 40)), rng.permutation(40)


def _signature(values: Floats, case: np.ndarray, markers: np.ndarray, distance: float) -> Cohort | None:
    """Kept if no exchange of one marker comes near these three, and they do about as well as they should."""

    def distance_of(columns: list[int]) -> float:
        cases, controls = values[case][:, columns], values[~case][:, columns]
        shift = cases.mean(axis=0) - controls.mean(axis=0)
        return float(np.sqrt(shift @ np.linalg.solve((np.cov(cases.T) + np.cov(controls.T)) / 2, shift)))

    others = sorted(set(range(values.shape[1])) - set(markers))
    rival = max(distance_of([*np.delete(markers, place), other]) for place in range(3) for other in others)
    found = distance_of(list(markers))
    if rival > 0.95 * found or abs(found / distance - 1) > 0.04:
        return None
    return _signature_cohort(values, case, list(markers), stats.norm.cdf(distance / np.sqrt(2)), tolerance=0.04)


def _signature_cohort(values: Floats, case: np.ndarray, markers: list[int], auc: float, *, tolerance: float) -> Cohort:
    files, features = _labelled(values, np.where(case, "cancer", "healthy"), "group")
    facts = [
        Fact("signature_markers", names(features[column] for column in markers)),
        Fact("signature_auc", f"{auc:.3f}", tolerance=tolerance),
    ]
    return Cohort(in_files(files | {"lb.toml": "signature_size = 3\n"}), facts)


def _cancers(rng: Rng, *, shift: float, has_twins: bool) -> Cohort | None:
    """Each cancer raises three proteins, and twins raise the same.

    A draw is kept if the true rule does as well as it should, and chance has not made the twins look different.
    """
    order, kind = rng.permutation(len(_CANCERS)), rng.permutation(200) % len(_CANCERS)
    centres = shift * np.hstack([np.repeat(np.eye(len(_CANCERS)), 3, axis=1), np.zeros((len(_CANCERS), 18))])
    centres = rng.permutation(centres, axis=1)
    centres[order[0]] = centres[order[1 if has_twins else 0]]

    def accuracy(kinds: np.ndarray, values: Floats) -> float:
        nearest = (values @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        return float((nearest == kinds).mean())

    many = np.arange(20_000) % len(_CANCERS)
    values, new = (centres[kinds] + rng.standard_normal((len(kinds), centres.shape[1])) for kinds in (kind, many))
    if abs(accuracy(kind, values) - (best := accuracy(many, new))) > 0.02:
        return None
    p_apart = stats.combine_pvalues(stats.ttest_ind(*(values[kind == one] for one in order[:2])).pvalue).pvalue
    if has_twins and p_apart < 0.5:
        return None
    twins = names(_CANCERS[one] for one in order[:2]) if has_twins else NONE
    facts = [Fact("twin_classes", twins), Fact("class_accuracy", f"{best:.2f}", tolerance=0.1)]
    return Cohort(in_files(_labelled(values, np.array(_CANCERS)[kind], "diagnosis")[0]), facts)
