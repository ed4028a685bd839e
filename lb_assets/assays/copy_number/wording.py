"""A sample's call in words."""

from collections.abc import Mapping
from typing import Any


def describe_call(measures: Mapping[str, Any]) -> str:
    """Such as "tumour fraction 26.0% (24.1% to 29.0%), ploidy 1.91"."""
    fraction, low, high = (measures[f"tumour_fraction{end}"] for end in ("", "_low", "_high"))
    if measures["tumour_call"] == "not_detected":
        return f"no tumour detected; up to {high:.1%} could be hidden"
    if fraction is None:
        return "uncertain, since only one chromosome is altered"
    if measures["tumour_call"] == "uncertain":
        return f"uncertain: perhaps {fraction:.1%}, and between none and {high:.1%}"
    ploidy = "" if measures["ploidy"] is None else f", ploidy {measures['ploidy']:.2f}"
    return f"tumour fraction {fraction:.1%} ({low:.1%} to {high:.1%}){ploidy}"
