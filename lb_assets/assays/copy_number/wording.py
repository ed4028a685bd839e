"""Calls as they are shown: in words, and in order."""

from collections.abc import Mapping
from typing import Any

import polars as pl


def ranked_calls(samples: pl.DataFrame) -> pl.DataFrame:
    """The assessed samples, the highest fraction first. One without a fraction comes before those not detected."""
    keys = pl.col("tumour_fraction").fill_null(0), pl.col("tumour_call") != "not_detected", "tumour_evidence"
    return samples.drop_nulls("tumour_call").sort(keys, descending=True, maintain_order=True)


def describe_call(measures: Mapping[str, Any]) -> str:
    """Such as "tumour fraction 26.0% (24.1% to 29.0%), ploidy 1.91"."""
    fraction, low, high = (measures[f"tumour_fraction{end}"] for end in ("", "_low", "_high"))
    if measures["tumour_call"] == "not_detected":
        return f"no tumour detected; up to {high:.1%} could be hidden"
    if high is None:
        return "uncertain, since only one chromosome is altered"
    if fraction is None:
        return f"uncertain: a few segments stand out, and up to {high:.1%} is possible"
    if measures["tumour_call"] == "uncertain":
        return f"uncertain: perhaps {fraction:.1%}, and between none and {high:.1%}"
    ploidy = "" if measures["ploidy"] is None else f", ploidy {measures['ploidy']:.2f}"
    return f"tumour fraction {fraction:.1%} ({low:.1%} to {high:.1%}){ploidy}"
