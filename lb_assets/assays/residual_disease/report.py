"""What residual disease finds, follows up and reports: the draws in which tracked variants are detected.

Tumour DNA is short; errors and blood clones are as long as other molecules.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from lb_assets.assay.blocks import Block, long_table
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assays.residual_disease.contract import ALPHA, DETECTED, RESIDUAL_DISEASE
from lb_assets.assays.variants.report import identity_signals
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict
from lb_assets.cohort.plots import Drawing, add_legend, new_figure
from lb_assets.wording import counted, estimate, listing, percent

_DOUBT = "the only signal may be from blood cells or inherited"


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    yield from identity_signals(results)
    if "residual_samples" in results.tables:
        yield from _residual_disease(results.tables["residual_samples"])


def _residual_disease(samples: pl.DataFrame) -> Iterator[ResultSignal]:
    """One faint call among many draws is expected by chance, so the clearest must allow for their number."""
    tested = samples.filter(pl.col("residual_call").is_not_null(), ~pl.col("gave_the_variants"))
    found = tested.filter(pl.col("residual_call").cast(pl.String) == "detected")
    if len(found) and min(found["residual_p"]) <= ALPHA / len(tested):
        found = found.sort("residual_fraction", descending=True, maintain_order=True)
        named = (
            f"{sample} ({percent(fraction)})" for sample, fraction in found["sample_id", "residual_fraction"].rows()
        )
        draws = counted(len(tested), "later draw" if samples["gave_the_variants"].any() else "draw")
        yield DETECTED.signal(
            f"Tumour variants that were known beforehand are in {len(found):,} of {draws}, "
            f"at these allele fractions: {listing(named, 5)}.",
            subject="cohort",
            source="tables/residual_samples.tsv",
            samples=found["sample_id"].to_list(),
        )


def headline(results: AssayResults) -> Iterator[Statement]:
    assessed = {sample: row for sample, row in results.measures.items() if row["residual_call"]}
    calls = {sample: row["residual_call"] for sample, row in assessed.items()}
    if len(assessed) == 1:
        ((sample, row),) = assessed.items()
        if row["residual_call"] == "uncertain":
            yield Conclusion(f"Residual disease in {sample}: uncertain, since {_DOUBT}.")
        else:
            yield Conclusion(f"Residual disease in {sample}: {_call(row)}, at an allele fraction of {_fraction(row)}.")
    elif assessed:
        tally = results.tally({sample: call == "detected" for sample, call in calls.items()})
        yield Conclusion(f"Tracked tumour variants are detected in {tally}.", ("residual_fractions",))
        if doubtful := Counter(calls.values())["uncertain"]:
            yield Doubt(f"In {counted(doubtful, 'draw')} the call is uncertain: {_DOUBT}.")
    elif results.measures:
        yield Doubt("Residual disease could not be assessed.", Gravity.GRAVE)


def report_blocks(results: AssayResults) -> Iterator[Block]:
    rows = [
        [sample, _call(row), _fraction(row), _limit(row), *_evidence(row)]
        for sample, row in results.measures.items()
        if row["residual_call"]
    ]
    columns = [
        "Draw",
        "Call",
        "Allele fraction (95% interval)",
        "Limit",
        "Variants",
        "Molecules",
        "Mutant (errors due)",
    ]
    yield from long_table([*columns, "Other patients"], rows, 2, "Residual disease in each draw")


def _call(row: dict) -> str:
    return RESIDUAL_DISEASE.measure("residual_call").show(row["residual_call"])


def _fraction(row: dict) -> str:
    high = percent(row["residual_fraction_high"])
    if row["residual_call"] != "detected":
        return f"under {high} in the variants kept" if row["residual_call"] == "uncertain" else f"under {high}"
    return estimate(row, "residual_fraction", percent)


def _limit(row: dict) -> str:
    return "none reached" if row["residual_limit"] is None else percent(row["residual_limit"])


def _evidence(row: dict) -> list[str]:
    mutant = f"{row['mutant_molecules']:,} ({row['expected_errors']:.1f})"
    return [f"{row['tracked_variants']:,}", f"{row['tracked_molecules']:,}", mutant, f"{row['background_patients']:,}"]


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
    from scipy.stats import mannwhitneyu, norm  # slow to import, and only this follow-up needs it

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
