"""Whether rises and clearances are more than chance, and whether later draws bear them out."""

from typing import NamedTuple

import numpy as np
import polars as pl

from lb_assets.cohort.burden_series import leading, title_of
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict
from lb_assets.cohort.monitoring.changes import BASELINE, CLEARED, PROGRESSION, changes_table
from lb_assets.cohort.monitoring.table import by_draw, start_of
from lb_assets.cohort.outcomes.trajectories import read_courses
from lb_assets.cohort.stats.linear import correlate
from lb_assets.study.burdens import DETECTED, NOT_DETECTED
from lb_assets.wording import counted, listing

ALPHA = 0.002  # for each of two states and each of two tests
_PERMUTATIONS = 1999
_MIN_CONFIRMED, _MAX_REVERTED = 0.8, 0.5
_COURSE = ["patient", "measure"]
_BY_INTERVALS = "Each change is beyond the noise of its draws."
_BY_ORDER = "Calls that only flicker would not give this order of draws, but any one of them may be noise."


class Pattern(NamedTuple):
    """`firsts` has each patient's first draw in the state, by the measure of this `title`.

    `basis` says what makes it more than chance, and is empty if nothing does.
    """

    title: str
    firsts: pl.DataFrame
    basis: str


def find_pattern(draws: pl.DataFrame, changes: pl.DataFrame, state: str) -> Pattern:
    """One patient's change is enough if the assay's own intervals show it, allowing for every pair of draws.

    Calls and levels without intervals may only flicker, so they count where the order of the cohort's draws matters.
    The measure that leads is asked first.
    """

    def pattern(rows: pl.DataFrame, title: str, basis: str) -> Pattern:
        reached = changes.filter(state=state).join(rows, on=_COURSE, how="semi", maintain_order="left")
        return Pattern(title, reached.unique("patient", keep="first", maintain_order=True), basis)

    pairs = changes.group_by(_COURSE).len().select((pl.col("len") * (pl.col("len") - 1) / 2).sum()).item()
    clear, lead = changes.filter(pl.col("state_p") * pairs <= ALPHA, state=state), leading(draws)
    if len(clear.join(lead, on=_COURSE, how="semi")):
        return pattern(lead, title_of(lead), _BY_INTERVALS)
    in_order = pattern(lead, title_of(lead), _BY_ORDER)
    courses = lead.join(changes, on=[*_COURSE, "time"], how="semi", maintain_order="left")
    if len(in_order.firsts) and order_p(courses, state) <= ALPHA:
        return in_order
    if len(clear):
        other = draws.filter(measure=clear["measure"][0])
        return pattern(other, other["title"][0], _BY_INTERVALS)
    return in_order._replace(basis="")


def order_p(courses: pl.DataFrame, state: str) -> float:
    """A permutation test, within patients, of their squared rank correlations with time that have the state's sign.

    Patients who move the other way thus hide nothing. Clearance goes by the calls alone, and sets the baseline against
    the later draws as well, as tumour DNA that clears often comes back.
    """
    is_negative = (pl.col("call") == NOT_DETECTED).fill_null(False)
    level = pl.when(is_negative).then(-1).otherwise(0 if state == CLEARED else pl.col("value").fill_null(0))
    ranked = courses.group_by("patient", maintain_order=True).agg(level.rank().alias("ranks"))["ranks"]
    rng, totals = np.random.default_rng(0), np.zeros(_PERMUTATIONS + 1)
    for ranks in (own.to_numpy() for own in ranked if own.n_unique() > 1):
        shuffled = np.vstack([ranks, rng.permuted(np.tile(ranks, (_PERMUTATIONS, 1)), axis=1)])
        order = np.arange(len(ranks))
        shapes = np.array([-order, order == 0] if state == CLEARED else [order])
        correlations = correlate(shuffled.T, shapes)
        totals += (len(ranks) - 1) * np.maximum(correlations.max(axis=0), 0) ** 2
    return float(np.mean(totals >= totals[0] - 1e-9))


def confirm_state(cohort: Cohort, *, state: str) -> Answer:
    """Set each patient's first draw in the state against their next one, and look for technical causes."""
    if "monitoring" not in cohort.tables:
        raise Unanswerable("No sample has a measure of tumour burden.")
    draws = by_draw(cohort.tables["monitoring"])
    changes = changes_table(draws, start_of(read_courses(cohort).timeline))
    changes = changes.join(find_pattern(draws, changes, state).firsts, on=_COURSE, how="semi", maintain_order="left")
    changes = changes.join(draws.select(*_COURSE, "time", "call"), on=[*_COURSE, "time"], maintain_order="left")
    batch = cohort.design.batch
    kept = pl.col("call") == NOT_DETECTED if state == CLEARED else pl.col("state") == PROGRESSION
    flags = dict(cohort.samples["sample_id", "qc_flags"].rows()) if "qc_flags" in cohort.samples else {}
    table = (
        changes.with_columns(batch=pl.Series(cohort.cells(batch, changes["sample_id"].to_list()), dtype=pl.String))
        .filter(
            pl.col("call").is_in([DETECTED, NOT_DETECTED]).fill_null(True) | pl.col("state").is_in([state, BASELINE])
        )
        .with_columns(
            next_time=pl.col("time").shift(-1).over(_COURSE),
            confirmed=kept.shift(-1).over(_COURSE),
            new_batch=(pl.col("batch") != pl.col("batch").shift()).over(_COURSE),
            qc_flags=pl.col("sample_id").replace_strict(flags, default=None, return_dtype=pl.String).replace("", None),
        )
        .filter(state=state)
        .unique("patient", keep="first", maintain_order=True)
        .select("patient", "measure", "sample_id", "time", "next_time", "confirmed", "new_batch", "qc_flags")
    )
    if table.is_empty():
        raise Unanswerable("No patient is in this state.")
    return Answer(*_verdict(table, state), {"patients": table})


def _verdict(table: pl.DataFrame, state: str) -> tuple[Verdict, str]:
    known, sentences = table["confirmed"].drop_nulls(), []
    stays = "is negative too" if state == CLEARED else "is still raised"
    reverted = listing(table.filter(~pl.col("confirmed"))["patient"], 4)
    if known.any():
        but = f", but not in {reverted}" if reverted else ""
        sentences.append(f"The next draw {stays} in {known.sum():,} of {counted(len(known), 'patient')}{but}.")
    elif reverted:
        sentences.append(f"The next draw is {'positive again' if state == CLEARED else 'not raised'} in {reverted}.")
    if len(last := table.filter(pl.col("confirmed").is_null())["patient"]):
        sentences.append(f"There is no later draw of {listing(last, 4)}.")
    if len(flagged := table.drop_nulls("qc_flags")["sample_id"]):
        sentences.append(f"{listing(flagged, 4)} failed a quality check.")
    if len(moved := table.filter("new_batch")["patient"]):
        sentences.append(f"The batch changed with that draw for {listing(moved, 4)}.")
    share = known.sum() / len(known) if len(known) else _MAX_REVERTED
    holds = share >= _MIN_CONFIRMED and not len(flagged)
    return "holds" if holds else "does_not_hold" if share < _MAX_REVERTED else "described", " ".join(sentences)
