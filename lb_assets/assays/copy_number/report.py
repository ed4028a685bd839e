"""What copy number finds, follows up and reports: tumour DNA, and each sample's tumour fraction.

Tumour DNA is short, so a real gain has more short fragments, and a loss fewer.
"""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from lb_assets.assay.blocks import Block, Paragraph, Table, long_table
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.records import AssayResults, LookupSubjects
from lb_assets.assays.copy_number.analysis import NO_NORMALS
from lb_assets.assays.copy_number.cohort import describe_call, matrix_bins, ranked_calls
from lb_assets.assays.copy_number.contract import COPY_NUMBER, EVENT
from lb_assets.assays.copy_number.detection import DETECTED_P
from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable, Verdict
from lb_assets.cohort.stats.segmentation import neighbour_noise
from lb_assets.wording import counted, estimate, listing

MAX_EVENTS_NAMED = 100
_MAX_NAMED = 3
_FINDING_P = 0.005


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    """One faint call among many samples is expected by chance, so the clearest must allow for their number."""
    if "copy_number_segments" not in results.tables:
        return
    assessed = results.samples.drop_nulls("tumour_call")
    detected = assessed.filter(tumour_call="detected").sort("tumour_fraction", descending=True, maintain_order=True)
    lone = assessed.filter(tumour_basis="one chromosome")["sample_id"].to_list()
    events = results.tables["copy_number_segments"].filter(pl.col("call") != "none")
    by_lengths = results.tables["copy_number_samples"].select(pl.min("short_fragment_p").cast(pl.Float64)).item()
    evidence, p = detected.select(pl.max("tumour_evidence"), pl.min("tumour_p").cast(pl.Float64)).row(0)
    least_p = min((own for own in (p, by_lengths) if own is not None), default=1)
    if len(detected) and (evidence > math.log(len(assessed)) or least_p * len(assessed) < _FINDING_P):
        named = (f"{sample} ({fraction:.1%})" for sample, fraction in detected["sample_id", "tumour_fraction"].rows())
        text = f"Gains and losses show tumour DNA in {len(detected):,} of {counted(len(assessed), 'sample')}"
        yield _signal("tumour", f"{text}: {listing(named, 5)}.", detected["sample_id"].to_list(), events)
    if lone:
        text = (
            f"One chromosome alone is clearly gained or lost in {listing(lone)}. That can be inherited, fetal, from a "
            "clone of blood cells, or from a tumour."
        )
        yield _signal("lone", text, lone, events)


def _signal(subject: str, text: str, samples: list[str], events: pl.DataFrame) -> ResultSignal:
    own = events.filter(pl.col("sample_id").is_in(samples)).sort(-pl.col("z").abs(), maintain_order=True)
    regions = own.select(pl.format("{}:{}-{}", "chrom", "start", "end").unique(maintain_order=True)).to_series()
    return EVENT.signal(
        text,
        subject=subject,
        source="tables/copy_number_segments.tsv",
        samples=samples,
        features=regions.head(MAX_EVENTS_NAMED).to_list(),
    )


def choose_lookups(results: AssayResults, _: str | None) -> LookupSubjects:
    """The genes that tumours gained or lost. One altered chromosome alone may be inherited, and is another signal."""
    if not (tumours := next((one for one in results.signals_of(EVENT) if one.key.endswith(":tumour")), None)):
        return LookupSubjects({})
    segments = results.tables["copy_number_segments"]
    events = segments.filter(pl.col("sample_id").is_in(tumours.samples), pl.col("call") != "none")
    events = events.filter(pl.col("genes") != "").with_columns(pl.col("genes").str.split(", ")).explode("genes")
    genes = events.group_by("genes").agg(pl.n_unique("sample_id"), pl.col("log2").abs().max())
    ranked = genes.sort("sample_id", "log2", "genes", descending=True)["genes"].to_list()
    return LookupSubjects({"gained or lost": ranked})


def headline(results: AssayResults) -> Iterator[Statement]:
    if (assessed := _assessed(results)).is_empty():
        return
    detected = assessed.filter(tumour_call="detected")
    if len(assessed) == 1:
        text = f"Copy number of {assessed['sample_id'][0]}: {describe_call(assessed.row(0, named=True))}."
        yield Conclusion(text, ("copy_number_genome",))
    elif detected.is_empty():
        yield Conclusion(f"Copy number shows tumour DNA in none of {len(assessed):,} samples.", ("tumour_fractions",))
    else:
        tally = results.tally(
            {sample: call == "detected" for sample, call in assessed["sample_id", "tumour_call"].rows()}
        )
        named = listing(f"{_fraction(row)} in {row['sample_id']}" for row in detected.rows(named=True))
        span = " to ".join(f"{share:.1%}" for share in detected["tumour_fraction"].sort().gather([0, -1]))
        fractions = named if len(detected) <= _MAX_NAMED else span
        text = f"Copy number shows tumour DNA in {tally}. Where detected, its share of the DNA is {fractions}."
        if uncertain := len(assessed.filter(tumour_call="uncertain")):
            text += f" The call is uncertain in {counted(uncertain, 'more sample')}."
        cases = detected.filter(pl.col("label").is_in(results.design.case))
        yield Conclusion(text, ("tumour_fractions",), bool(results.signals_of(EVENT)) and len(cases) == len(detected))
    yield from _doubts(assessed.join(results.tables["copy_number_samples"], on="sample_id", maintain_order="left"))


def _doubts(assessed: pl.DataFrame) -> Iterator[Doubt]:
    detected = assessed.filter(tumour_call="detected")
    if detected["normals_cancel_out"].any():
        yield Doubt(
            "Faint calls of tumour DNA may be false. The controls seem to be the reference of the tool that made the "
            "copy ratios, so they look quieter than a new healthy sample would.",
            Gravity.GRAVE,
        )
    if NO_NORMALS in assessed["normals"]:
        yield Doubt("No healthy samples were given to compare with, so faint tumour DNA is missed, or is uncertain.")
    if len(borrowed := detected.filter(pl.col("tumour_basis").str.starts_with("profile"))["sample_id"]):
        yield Doubt(
            f"The tumour fraction of {listing(borrowed, 3)} was fitted with the gains and losses of another sample of "
            "the patient. A clone with other changes would be missed."
        )
    if len(limits := assessed.filter(tumour_call="not_detected")["detection_limit"].drop_nulls()):
        text = (
            f"Not detected is not absent: copy number typically misses a tumour fraction under {np.median(limits):.1%}."
        )
        yield Doubt(text, Gravity.USUAL if len(detected) else Gravity.NOTABLE)


def report_blocks(results: AssayResults) -> Iterator[Block]:
    if (assessed := _assessed(results)).is_empty():
        return
    names = ("tumour_call", "ploidy", "altered_fraction", "detection_limit")
    rows = []
    for row in assessed.rows(named=True):
        call, ploidy, altered, limit = (COPY_NUMBER.measure(name).show(row[name]) for name in names)
        found = [ploidy, altered] if row["ploidy"] is not None else ["", ""]
        basis = row["tumour_basis"] + (", needed a later draw" if row["needed_later_draw"] == "yes" else "")
        rows.append([row["sample_id"], call, basis, _fraction(row), *found, limit])
    columns = ["Sample", "Tumour DNA", "Basis", "Fraction (95% interval)", "Ploidy", "Altered genome", "Limit"]
    yield from long_table(columns, rows, 3, "Tumour fraction of each sample")
    yield from _what_profiles_add(assessed)
    yield from _specificity(results, assessed)


def _what_profiles_add(assessed: pl.DataFrame) -> Iterator[Block]:
    alone, at_draw, final = (
        assessed[f"tumour_call{end}"].to_list().count("detected") for end in ("_alone", "_at_draw", "")
    )
    if final <= alone:
        return
    text = (
        f"Tumour DNA is detected in {counted(alone, 'sample')} from the sample alone, and in {final:,} with the "
        "patient's other samples."
    )
    if final > at_draw:
        text += (
            f" Of these calls, {final - at_draw:,} needed a later draw, or one whose time is not known. No analysis "
            "from a landmark counts those."
        )
    yield Paragraph(text)


def _specificity(results: AssayResults, assessed: pl.DataFrame) -> Iterator[Block]:
    """How often each way of detecting calls a sample in which it should find nothing."""
    controls = assessed.join(results.tables["copy_number_samples"].filter("is_control"), on="sample_id", how="semi")
    calls = controls.drop_nulls("tumour_p")["tumour_call_alone"]
    checks = {"Each control, left out of the normals": calls == "detected"}
    if (trials := results.tables.get("copy_number_profile_checks")) is not None:
        checks["Each patient's profile, on each control"] = trials.filter(tried_on="control")["detected"]
        checks["Each patient's profile, on other patients' draws"] = trials.filter(tried_on="other patient")["detected"]
    rows = [[name, f"{len(own):,}", f"{own.sum():,}", f"{own.mean():.1%}"] for name, own in checks.items() if len(own)]  # type: ignore[str-bytes-safe]
    if rows:
        yield Table(["Check of specificity", "Tried", "Detected", "Share"], rows, range(1, 4))
        text = f"The threshold aims at one false call in {1 / DETECTED_P:.0f} samples that are like the normals."
        if trials is not None:
            text += (
                " Profiles are tried on the draws of other patients that are not detected by themselves. These may "
                "hold a little DNA of a similar tumour, so not every call among them is false."
            )
        yield Paragraph(text)


def _assessed(results: AssayResults) -> pl.DataFrame:
    samples = results.samples
    return ranked_calls(samples) if "tumour_call" in samples else samples.clear()


def _fraction(row: dict) -> str:
    if row["tumour_fraction_high"] is None:
        return "not assessed"
    if not row["tumour_fraction"]:
        return f"under {row['tumour_fraction_high']:.1%}"
    return estimate(row, "tumour_fraction", ".1%")


CLEAR_Z = 3.0
_CHROMATIN_SD = 0.02  # log2; how far the short share of a region strays without a tumour
_MIN_CONTROLS = 4


def check_events(cohort: Cohort, *, samples: list[str]) -> Answer:
    segments = cohort.tables["copy_number_segments"].filter(pl.col("sample_id").is_in(samples))
    if (segments["call"] == "none").all():
        raise Unanswerable("No single gain or loss is clear enough to be called.")
    shares = _short_shares(cohort)
    events = pl.concat(
        (_with_lengths(own, shares) for own in segments.partition_by("sample_id")), how="vertical_relaxed"
    ).filter(pl.col("call") != "none")
    verdict, text = _verdict(events)
    return Answer(verdict, f"{text} {_genes(events)}".strip(), {"events": events})


def _short_shares(cohort: Cohort) -> Matrix | None:
    """Less what tumour-free samples have in each bin, where there are some."""
    if (shares := cohort.matrices.get("bin_short_fraction")) is None:
        return None
    free = np.isin(shares.samples, cohort.samples.filter(tumour_call="not_detected")["sample_id"].to_list())
    if free.sum() < _MIN_CONTROLS:
        return shares
    usual = np.nan_to_num(shares.values[:, free]).mean(axis=1, keepdims=True)
    return Matrix(shares.info, shares.features, shares.samples, shares.values - usual)


def _with_lengths(segments: pl.DataFrame, shares: Matrix | None) -> pl.DataFrame:
    """`short_log2` is over the sample's unaltered bins. `length_z` is positive where it agrees with the call."""
    sample = segments["sample_id"][0]
    if shares is None or sample not in shares.samples:
        return segments.with_columns(short_log2=pl.lit(None, pl.Float64), length_z=pl.lit(None, pl.Float64))
    bins = matrix_bins(shares, sample, segments.select("chrom", "start", "segment", "call"))
    shift = pl.col("log2").mean() - (bins.filter(call="none")["log2"].mean() or 0)
    error = (neighbour_noise(bins["log2"].to_numpy()) ** 2 / pl.len() + _CHROMATIN_SD**2).sqrt()
    side = pl.when(pl.first("call") == "gain").then(1).otherwise(-1)
    lengths = bins.group_by("segment").agg(short_log2=shift, length_z=side * shift / error)
    return segments.join(lengths, on="segment", how="left", maintain_order="left")


def _verdict(events: pl.DataFrame) -> tuple[Verdict, str]:
    tested = events.drop_nulls("length_z")
    if tested.is_empty():
        return "described", f"{counted(len(events), 'event')} called. The input has no fragment lengths to check."
    # A clear event says more than a faint one.
    weight = pl.col("log2").abs() * pl.col("bins").sqrt()
    together = (weight * pl.col("length_z")).sum() / (weight**2).sum().sqrt()
    scores = tested.group_by("sample_id", maintain_order=True).agg(z=together)
    agreeing, against = (scores.filter(side * pl.col("z") >= CLEAR_Z)["sample_id"] for side in (1, -1))
    text = (
        f"In {len(agreeing)} of {counted(len(scores), 'sample')}, gains have clearly more short fragments and losses "
        "fewer, as tumour DNA would give."
    )
    if len(against):
        return "does_not_hold", f"{text} In {listing(against)} it is the other way round."
    if len(agreeing) < len(scores):
        text += " The others are too faint to tell, or their tumour DNA is not short."
    return "holds" if 2 * len(agreeing) >= len(scores) else "described", text


def _genes(events: pl.DataFrame) -> str:
    """Those in the most samples first, and then those in the strongest events."""
    genes = events.filter(pl.col("genes") != "").with_columns(pl.col("genes").str.split(", ")).explode("genes")
    ranked = genes.group_by("call", "genes").agg(pl.n_unique("sample_id"), pl.col("log2").abs().max())
    ranked = ranked.sort("sample_id", "log2", "genes", descending=[True, True, False])
    parts = [
        f"{word} {listing(own['genes'], 8)}"
        for call, word in (("gain", "gained are"), ("loss", "lost are"))
        if len(own := ranked.filter(call=call))
    ]
    return f"Of the known cancer genes, {'; '.join(parts)}." if parts else ""
