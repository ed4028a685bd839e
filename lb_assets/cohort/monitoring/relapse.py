"""How well tumour DNA foretells the clinical event: by how long, and with what sensitivity and specificity.

Every call here is the one that could be made at the draw, without the patient's later draws.
"""

import polars as pl
from scipy.special import betaincinv

from lb_assets.cohort.monitoring.clinical import CENSORED, COMPETING, EVENT
from lb_assets.study.burdens import DETECTED, NOT_DETECTED

AT_BASELINE, AT_LANDMARK, SURVEILLANCE = "baseline", "landmark", "surveillance"
_IS_POSITIVE = pl.col("call_at_draw") == DETECTED
_IS_CALLED = pl.col("call_at_draw").is_in([DETECTED, NOT_DETECTED])
_ROUNDING = 1e-6
_CELLS = ("true_positive", "false_negative", "true_negative", "false_positive")


def _followed(draws: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """The draws up to each patient's event, or their end of follow-up."""
    joined = draws.drop_nulls("call_at_draw").join(ends, on="patient", maintain_order="left")
    return joined.filter(pl.col("time") <= pl.col("end") + _ROUNDING)


def lead_times(draws: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """A row for each patient with the event: the time to it from their first detection after the start.

    `sustained_lead_time` counts from the first detection that no negative followed. `reason` says why there is none.
    """
    time = pl.col("time")
    last_negative = time.filter(pl.col("call_at_draw") == NOT_DETECTED).max().fill_null(0)
    after_start = (
        _followed(draws, ends)
        .filter(time > 0)
        .group_by("patient")
        .agg(
            first_detected=time.filter(_IS_POSITIVE).min(),
            detected_since=time.filter(_IS_POSITIVE & (time > last_negative)).min(),
            last_draw=time.max(),
        )
    )
    table = (
        ends.filter(outcome=EVENT)
        .join(draws.group_by("patient").agg(first_draw=time.min()), on="patient", maintain_order="left")
        .join(after_start, on="patient", how="left", maintain_order="left")
    )
    reason = (
        pl.when(pl.col("first_draw") > pl.col("end") + _ROUNDING)
        .then(pl.lit("the event came before the first draw"))
        .when(pl.col("last_draw").is_null())
        .then(pl.lit("no draw was assessed between the start and the event"))
        .when(pl.col("first_detected").is_null())
        .then(pl.lit("no draw between the start and the event was positive"))
    )
    return table.select(
        "patient",
        event_time="end",
        first_detected="first_detected",
        lead_time=(pl.col("end") - pl.col("first_detected")).clip(0),
        sustained_lead_time=(pl.col("end") - pl.col("detected_since")).clip(0),
        last_draw="last_draw",
        reason=reason,
    )


def accuracy(draws: pl.DataFrame, ends: pl.DataFrame, landmark: float | None) -> pl.DataFrame:
    """A row for each window with patients in it, who count once. Those with a competing event are left out.

    At baseline and at the landmark, a patient has the call of their last draw, and must still be free of the event.
    Over surveillance, they are positive if any draw after the start is.
    """
    time, draws = pl.col("time"), _followed(draws, ends).filter(pl.col("outcome") != COMPETING)
    windows = {AT_BASELINE: draws.filter(time <= 0, pl.col("end") > 0).unique("patient", keep="last")}
    if landmark:
        in_window = time.is_between(0, landmark + _ROUNDING, closed="right")
        windows[AT_LANDMARK] = draws.filter(in_window, pl.col("end") > landmark + _ROUNDING).unique(
            "patient", keep="last"
        )
    windows[SURVEILLANCE] = draws.filter(time > 0)
    rows = []
    for window, own in windows.items():
        patients = own.filter(_IS_CALLED).group_by("patient", "outcome").agg(positive=_IS_POSITIVE.any())
        pairs = [(EVENT, True), (EVENT, False), (CENSORED, False), (CENSORED, True)]
        hits, misses, clear, alarms = counts = [len(patients.filter(outcome=o, positive=p)) for o, p in pairs]
        if len(patients):
            row = {"window": window, "landmark": landmark if window == AT_LANDMARK else None}
            rows.append(
                row
                | dict(zip(_CELLS, counts, strict=True))
                | _share("sensitivity", hits, misses)
                | _share("specificity", clear, alarms)
                | _share("positive_predictive_value", hits, alarms)
                | _share("negative_predictive_value", clear, misses)
            )
    return pl.DataFrame(rows).cast({pl.Null: pl.Float64})


def _share(name: str, right: int, wrong: int) -> dict[str, float | None]:
    """With Clopper and Pearson's 95% interval."""
    names = name, f"{name}_low", f"{name}_high"
    if not right + wrong:
        return dict.fromkeys(names)
    low, high = betaincinv([right, right + 1], [wrong + 1, wrong], [0.025, 0.975]).tolist()
    return dict(zip(names, (right / (right + wrong), low if right else 0.0, high if wrong else 1.0), strict=True))
