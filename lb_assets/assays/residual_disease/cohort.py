"""Residual disease in every draw of a cohort."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.gathering import stacked
from lb_assets.assay.records import AssayInput, AssayOutput
from lb_assets.assays.molecules.counting import FLANK, SITE, count_in_sample
from lb_assets.assays.molecules.identity import Identity, check_identity
from lb_assets.assays.residual_disease.contract import ALPHA, POWER, ResidualSettings
from lb_assets.assays.residual_disease.detection import Cells, own_background, pool_draws
from lb_assets.assays.residual_disease.draws import OF_HOST, OUTLYING, Draw, assess_draw
from lb_assets.assays.residual_disease.tracking import (
    LISTED,
    Tracking,
    earlier_fractions,
    from_calls,
    from_option,
    with_host_evidence,
    with_times,
)
from lb_assets.assays.variants.calls import read_calls
from lb_assets.assays.variants.tracing import blocked_samples, list_specimens
from lb_assets.errors import InputError
from lb_assets.formats.reference import Reference
from lb_assets.parallel import map_samples
from lb_assets.wording import counted, listing


@dataclass
class Counts:
    """`cells` have a row for each of `variants`. `own` are the counts at the sample's own patient's variants."""

    variants: pl.Series
    cells: dict[str, Cells] = field(default_factory=dict)
    own: dict[str, pl.DataFrame] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def among(self, listed: pl.DataFrame) -> NDArray[np.bool_]:
        return self.variants.is_in(listed["variant"].implode()).to_numpy()

    def backgrounds(self, plasma: pl.DataFrame, carried: pl.DataFrame) -> dict[str, Cells]:
        """Each patient's draws together, at the variants that they are not known to carry."""
        counted = plasma.filter(pl.col("sample_id").is_in(list(self.cells)))
        return {
            patient: pool_draws([self.cells[s] for s in samples], ~self.among(carried.filter(patient=patient)))
            for patient, samples in counted.group_by("patient", maintain_order=True).agg("sample_id").rows()
        }


def count_cohort(
    given: AssayInput, specimens: pl.DataFrame, tracked: pl.DataFrame, reference: Reference | None
) -> Counts:
    sites = tracked.unique("variant", keep="first", maintain_order=True).select("variant", *SITE)
    counts = Counts(sites["variant"])
    read = {row[0]: row[1:] for row in specimens.rows() if row[0] in given.alignments and row[2] != "tissue"}

    def count(sample: str) -> pl.DataFrame | None:
        patient, material = read[sample]
        wanted = sites if material == "plasma" else sites.filter(counts.among(tracked.filter(patient=patient)))
        if wanted.is_empty():
            return None
        found = count_in_sample(given.alignments[sample], wanted, reference, cache=given.cache)
        return found.with_columns(wanted["variant"])

    for sample, found in map_samples(count, list(read)):
        patient, material = read[sample]
        if isinstance(found, InputError):
            counts.failed[sample] = str(found)
        if not isinstance(found, pl.DataFrame):
            continue
        if material == "plasma" and found["needs_reference"].any():
            counts.failed[sample] = (
                f"The reads of {sample} write = for the bases of their genome, so that their errors cannot be "
                "measured without it: give --reference."
            )
            continue
        if material == "plasma":
            is_own = counts.among(tracked.filter(patient=patient))
            counts.cells[sample], found = own_background(found), found.filter(is_own)
        counts.own[sample] = found.drop("nearby", "by_support")
    return counts


_IS_TRACKED = pl.col("left_out").is_null()
_METHODS = (
    "Each patient's tumour variants were counted in molecules: overlapping mates, the reads of a UMI family (or with "
    "the same ends) and the two strands of a duplex gave one consensus call. The error rate of each substitution was "
    f"taken from the {FLANK} bases on either side of all sites, separately for single reads, overlapping mates, "
    "families and duplexes, and scaled for each site by the reads of patients who do not carry the variant. Mutant "
    "molecules were weighted by how unlikely each is to be an error, and their sum was tested against its exact "
    f"distribution under negative binomial errors, at a level of {ALPHA:g}. The limit is the allele fraction at which "
    f"this test has {POWER:.0%} power. The fraction has a 95% score interval, widened where variants disagree. "
    "Unless white cells spoke for them, variants in DNMT3A, TET2 and ASXL1 were set aside, as were those in other "
    "genes of clonal haematopoiesis that stayed while the rest cleared. A call that needed them is uncertain."
)


def collect(given: AssayInput[ResidualSettings]) -> AssayOutput:
    """Without `--variants`, a cohort whose calls give nothing to track has no result."""
    reference = given.reference
    specimens = list_specimens(given)
    is_stated = bool(given.settings.variants)
    tracking = from_option(given, specimens, reference) if is_stated else from_calls(given, specimens)
    candidates = tracking.variants.filter(_IS_TRACKED)
    if candidates.is_empty() and is_stated:
        raise InputError(f"No variant of --variants can be tracked: {_reasons(tracking.variants)}.")
    if candidates.is_empty():
        return AssayOutput(measures={}, matrices=[], inputs=[], methods="")
    counts = count_cohort(given, specimens, candidates, reference)
    if not counts.cells:
        raise InputError(" ".join(list(dict.fromkeys(counts.failed.values()))[:3]))
    patients = dict(specimens["sample_id", "patient"].rows())
    identity = check_identity(given.alignments, patients, reference, cache=given.cache, ignored=candidates)
    trusted = specimens.filter(~pl.col("sample_id").is_in(list(blocked_samples(identity))))
    carried = tracking.variants.select("patient", "variant")
    calls = read_calls(given, reference, patients).rows if is_stated else None
    tracking.variants = with_host_evidence(tracking.variants, trusted, counts.own, calls, given.settings)
    if calls is not None:  # the calls of the folder had their origins traced, and a list has not
        tracking.variants = tracking.variants.with_columns(left_out=pl.coalesce("left_out", "of_host"))
        called = calls.filter("called").select(pl.col("sample_id").replace(patients).alias("patient"), "variant")
        carried = pl.concat([carried, called])
    draws = _assess(
        with_times(given, specimens.filter(material="plasma")),
        trusted,
        tracking,
        counts,
        carried,
        _blocked(specimens, identity, is_stated),
    )
    tables = _tables(draws, patients, tracking) | identity.tables
    return AssayOutput(
        measures={sample: draw.measures for sample, draw in draws.items()},
        matrices=[],
        inputs=[],
        tables=tables,
        notes=tracking.notes + _notes(tables, specimens, counts, has_reference=bool(reference)),
        methods=_METHODS,
        failed_samples=counts.failed,
    )


def _blocked(specimens: pl.DataFrame, identity: Identity, is_stated: bool) -> dict[str, str]:
    """A list from the wrong person's tissue is wrong for every draw. Calls in such tissue were never tracked."""
    mismatched = identity.mismatched
    tissue = specimens.filter(pl.col("sample_id").is_in(list(mismatched)), pl.lit(is_stated), material="tissue")
    of_patient = {patient: mismatched[sample] for sample, patient, _ in tissue.rows()}
    return {s: of_patient[patient] for s, patient, _ in specimens.rows() if patient in of_patient} | blocked_samples(
        identity
    )


def _assess(
    plasma: pl.DataFrame,
    trusted: pl.DataFrame,
    tracking: Tracking,
    counts: Counts,
    carried: pl.DataFrame,
    blocked: dict[str, str],
) -> dict[str, Draw]:
    backgrounds = counts.backgrounds(trusted, carried)
    draws = {}
    plasma = plasma.filter(pl.col("sample_id").is_in(list(counts.cells)))
    unblocked = plasma.filter(~pl.col("sample_id").is_in(list(blocked)))
    for sample, patient in plasma["sample_id", "patient"].rows():
        tracked = tracking.variants.filter(_IS_TRACKED, patient=patient)
        if sample in blocked or tracked.is_empty():
            draws[sample] = Draw(blocked.get(sample, "Its patient has no tumour variant to track."))
            continue
        rows = counts.among(tracked)
        own = counts.own[sample].join(tracked, on="variant", how="semi", maintain_order="left")
        others = [cells.select(rows) for other, cells in backgrounds.items() if other != patient]
        doubts = own.select("variant").join(tracked, on="variant", maintain_order="left")
        doubts = doubts.with_columns(
            earlier_fractions(sample, unblocked.filter(patient=patient), counts.own, own["variant"]),
            pl.when(sample not in tracking.sources).then("unproven_vaf"),
        )
        draws[sample] = assess_draw(own, counts.cells[sample].select(rows), others, doubts)
    return draws


def _tables(draws: dict[str, Draw], patients: dict[str, str], tracking: Tracking) -> dict[str, pl.DataFrame]:
    rows = [
        {"sample_id": sample, "patient": patients[sample]}
        | draw.measures
        | {"gave_the_variants": sample in tracking.sources, "not_assessed": draw.reason}
        for sample, draw in draws.items()
    ]
    tables = {
        "residual_samples": pl.DataFrame(rows, infer_schema_length=None),
        "tracked_variants": tracking.variants.select(LISTED),
    }
    for name in ("variants", "lengths"):
        parts = {sample: part for sample, draw in draws.items() if (part := getattr(draw, name)) is not None}
        if parts:
            tables[f"residual_{name}"] = stacked(parts)
    return tables


def _reasons(variants: pl.DataFrame) -> str:
    return listing(
        f"{count:,} ({reason})" for reason, count in Counter(variants["left_out"].drop_nulls()).most_common()
    )


def _notes(
    tables: dict[str, pl.DataFrame], specimens: pl.DataFrame, counts: Counts, *, has_reference: bool
) -> list[str]:
    listed, samples = tables["tracked_variants"], tables["residual_samples"]
    tracked = listed.filter(_IS_TRACKED)
    notes = [f"Tracked: {counted(len(tracked), 'variant')} of {counted(tracked['patient'].n_unique(), 'patient')}."]
    if len(tracked) < len(listed):
        notes[0] += f" Left out, in tables/tracked_variants.tsv: {_reasons(listed)}."
    if (rows := tables.get("residual_variants")) is not None and rows["left_out"].count():
        notes.append(f"Left out of single draws, in tables/residual_variants.tsv: {_reasons(rows)}.")
        if len(high := rows.filter(pl.col("left_out").is_in([OUTLYING, OF_HOST]), pl.col("alt_count") > 0)):
            named = tracked.join(high, on="variant", how="semi").select(
                pl.concat_str("gene", "variant", separator=" ", ignore_nulls=True).unique(maintain_order=True)
            )
            notes[-1] += f" Check {listing(named.to_series(), 4)} in white cells."
    if doubtful := samples.filter(pl.col("residual_call").cast(pl.String) == "uncertain")["sample_id"].to_list():
        notes.append(f"The signal of {listing(doubtful)} is in a few variants that may be from blood or inherited.")
    if alone := samples.filter(pl.col("background_patients").cast(pl.Int64) == 0)["sample_id"].to_list():
        notes.append(f"No other patient covers most variants of {listing(alone)}: errors are from their own reads.")
    if not has_reference and (tracked["ref"].str.len_bytes() != tracked["alt"].str.len_bytes()).any():
        notes.append("Without --reference, an indel in a repeat is not known as one, and its errors may pass for it.")
    unread = specimens.filter(pl.col("sample_id").is_in(list(counts.failed)), material="white_cells")["sample_id"]
    notes += [f"The white cells {sample} were not used. {counts.failed[sample]}" for sample in unread]
    by_reason = samples.drop_nulls("not_assessed").group_by("not_assessed", maintain_order=True).agg("sample_id")
    return notes + [f"Not assessed in {listing(names)}. {reason}" for reason, names in by_reason.rows()]
