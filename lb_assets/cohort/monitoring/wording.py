"""Levels, changes and states in words, as the report and the patients' pages have them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from lb_assets.cohort.monitoring.changes import CLEARED, LEAST_FOLD, PROGRESSION, RESPONSE, WITHIN_NOISE
from lb_assets.cohort.monitoring.table import FRACTION
from lb_assets.study.burdens import NOT_DETECTED
from lb_assets.wording import interval, percent, three_digits

MAX_PANELS = 12  # the patients whose courses one figure shows
STATE_TITLES = {CLEARED: "clearance", RESPONSE: "molecular response", PROGRESSION: "molecular progression"}
STATE_RULES = {
    CLEARED: "not detected after a detection, where the draw could have shown that level",
    RESPONSE: f"at most 1/{LEAST_FOLD} of the baseline",
    PROGRESSION: f"at least {LEAST_FOLD} times an earlier draw since baseline, or a negative draw's upper bound",
}


def amount(value: float, unit: str) -> str:
    """A level without its unit, unless that is a percentage."""
    return percent(value) if unit == FRACTION else three_digits(value) + ("%" if unit == "%" else "")


def describe_level(row: Mapping[str, Any]) -> str:
    """A row of `monitoring` as its level with any interval, or as the most that it could hide."""
    show = partial(amount, unit=row["unit"])
    if row["call"] == NOT_DETECTED or not row["value"]:
        return f"under {show(row['high'])}" if row["high"] else ""
    if row["low"] is None or row["high"] is None:
        return show(row["value"])
    return interval(row["value"], row["low"], row["high"], show)


def describe_change(row: Mapping[str, Any]) -> str:
    """A row of `monitoring_changes` as its ratio to the draw before, and whether that is beyond noise."""
    ratio, low, high = (
        row[name] and three_digits(float(f"{row[name]:.2g}")) for name in ("ratio", "ratio_low", "ratio_high")
    )
    change = (row["change"] or "").replace("_", " ")
    if ratio and high:
        return f"{ratio} ({low or 0} to {high}), {change}"
    bound = f"over {low}" if low else f"under {high}" if high else ""
    return "" if not bound and row["change"] == WITHIN_NOISE else ", ".join(filter(None, [bound, change]))
