"""Follow up a detection. Tumour DNA is short; errors and blood clones are as long as other molecules."""

import numpy as np
import polars as pl
from scipy.stats import mannwhitneyu, norm

from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict
from lb_assets.cohort.plots import Drawing, add_legend, new_figure
from lb_assets.wording import counted, listing

CLEAR_Z = 3.0
MIN_MOLECULES = 5
_ENOUGH_TO_DOUBT = 200  # mutant molecules, which would show a shift of a quarter of the spread
_LONGEST_DRAWN = 400


def compare_lengths(cohort: Cohort) -> Answer:
    """A rank-sum test in each sample. `z` is positive where mutant molecules are shorter."""
    lengths = cohort.tables.get("residual_lengths", pl.DataFrame(schema={"sample_id": pl.String}))
    rows = [row for own in lengths.partition_by("sample_id") if (row := _compare(own))]
    if not rows:
        raise Unanswerable(f"No sample has the lengths of {MIN_MOLECULES} molecules of each allele.")
    table = pl.DataFrame(rows)
    weights = np.sqrt(table["mutant_molecules"].to_numpy())
    together = float(weights @ table["z"].to_numpy() / np.sqrt(weights @ weights))
    shift = float(np.median(table["mutant_median"] - table["wild_type_median"]))
    text = (
        f"In {counted(len(table), 'sample')} with {table['mutant_molecules'].sum():,} mutant molecules, their median "
        f"length is typically {abs(shift):g} bp {'below' if shift < 0 else 'above'} that of wild-type molecules at "
        f"the same sites (z = {together:.1f})."
    )
    verdict: Verdict = "holds" if together >= CLEAR_Z else "described"
    if len(plain := table.filter(pl.col("mutant_molecules") >= _ENOUGH_TO_DOUBT, pl.col("z") < 1)):
        text += f" They are no shorter in {listing(plain['sample_id'])}, as with variants from blood cells."
    elif verdict == "described":
        text += " That is too little to tell."
    return Answer(verdict, text, {"lengths": table}, _draw(lengths.join(table, on="sample_id", how="semi")))


def _compare(own: pl.DataFrame) -> dict[str, object] | None:
    mutant, wild = (np.repeat(*own.filter(allele=a)["length", "molecules"]) for a in ("mutant", "wild_type"))
    if min(len(mutant), len(wild)) < MIN_MOLECULES:
        return None
    p = mannwhitneyu(mutant, wild, alternative="less", method="asymptotic").pvalue
    return {
        "sample_id": own["sample_id"][0],
        "mutant_molecules": len(mutant),
        "wild_type_molecules": len(wild),
        "mutant_median": float(np.median(mutant)),
        "wild_type_median": float(np.median(wild)),
        "z": float(np.clip(norm.isf(p), -37, 37)),
        "p": float(p),
    }


def _draw(lengths: pl.DataFrame) -> Drawing:
    """Each sample's wild-type molecules weigh as much as its mutant ones, so that both curves mix samples alike."""
    molecules = pl.col("molecules")
    weight = molecules / molecules.sum().over("sample_id", "allele")
    weight *= molecules.filter(allele="mutant").sum().over("sample_id")
    table = (
        lengths.with_columns(weight=weight).group_by("allele", "length").agg(pl.sum("weight")).sort("allele", "length")
    )
    table = table.select("allele", "length", share=(pl.col("weight").cum_sum() / pl.sum("weight")).over("allele"))
    figure, (axes,) = new_figure()
    handles = {}
    for allele, colour in (("wild_type", PALETTE[0]), ("mutant", PALETTE[1])):
        own = table.filter(pl.col("length") <= _LONGEST_DRAWN, allele=allele)
        (handles[allele.replace("_", "-")],) = axes.step(own["length"], own["share"], where="post", color=colour)
    add_legend(axes, handles)
    axes.set(xlabel="Length (bp)", ylabel="Share at most this long", ylim=(0, 1.02))
    caption = "The molecules at the tracked variants, in the draws with residual disease."
    return Drawing("mutant_lengths", "Lengths of mutant and wild-type molecules", caption, figure, table)
