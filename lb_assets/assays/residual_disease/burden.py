"""Follow up several estimates of tumour burden: whether they agree, on the scale of the tumour fraction."""

import numpy as np
import polars as pl

from lb_assets.assays.residual_disease.burden_pairs import TOLERANCE, burden_pairs
from lb_assets.assays.residual_disease.figures import show_percent
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.plots import Drawing, new_figure
from lb_assets.wording import listing

MIN_AGREEING = 0.8
_SMALLEST_DRAWN = 1e-6


def compare_burdens(cohort: Cohort) -> Answer:
    if (pairs := burden_pairs(cohort.samples)).is_empty():
        raise Unanswerable("No sample with tumour DNA has two estimates of it.")
    sentences = []
    for own in pairs.partition_by("assay", "assay_other"):
        names = f"{own['assay'][0].capitalize()} and {own['assay_other'][0]}"
        differing = own.filter(~pl.col("agrees"))["sample_id"]
        but = f", but not in {listing(differing, 4)}" if len(differing) else ""
        sentences.append(f"{names} agree within {TOLERANCE}-fold in {own['agrees'].sum():,} of {len(own):,}{but}.")
    if len(pairs.filter(assay="variants")):
        sentences.append("Variants and residual disease can rest on the same reads, and then are not independent.")
    holds = pairs.group_by("assay", "assay_other").agg(pl.mean("agrees") >= MIN_AGREEING)["agrees"].all()
    return Answer("holds" if holds else "does_not_hold", " ".join(sentences), {"estimates": pairs}, _draw(pairs))


def _draw(pairs: pl.DataFrame) -> Drawing:
    parts = pairs.partition_by("assay", "assay_other")
    figure, panels = new_figure(len(parts), height=3.2)
    for axes, own in zip(panels, parts, strict=True):
        x, y = (
            np.maximum(np.where(own[f"low{side}"] > 0, own[f"fraction{side}"], own[f"high{side}"]), _SMALLEST_DRAWN)
            for side in ("", "_other")
        )
        span = np.array([10 ** np.floor(np.log10(min(x.min(), y.min())) - 0.1), 1.2])
        axes.fill_between(span, span / TOLERANCE, span * TOLERANCE, color="0.93", linewidth=0)
        colours = np.where(own["agrees"], PALETTE[0], PALETTE[1])
        is_bound = ((own["low"] == 0) | (own["low_other"] == 0)).to_numpy()
        axes.scatter(x, y, 20, np.where(is_bound, "white", colours), edgecolors=colours.tolist())
        for which in "xy":
            show_percent(axes, which)
        axes.set(xlim=span, ylim=span, xlabel=f"By {own['assay'][0]}", ylabel=f"By {own['assay_other'][0]}")
        axes.set_box_aspect(1)
    caption = (
        f"Allele fractions are doubled. The band is {TOLERANCE}-fold, and red points disagree beyond their intervals. "
        "Hollow: one assay found none, and is drawn at the most that it could have missed."
    )
    return Drawing("burden_agreement", "Tumour fraction by each assay", caption, figure, pairs)
