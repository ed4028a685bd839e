"""Each patient's variants, followed through their draws, white cells and tumour tissue.

Each is counted in all alignments that can be trusted, since absence from a caller's file says nothing.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assay.records import AssayInput, DataFile
from lb_assets.assays.molecules.counting import FLANK, count_in_sample
from lb_assets.assays.molecules.identity import Identity, check_identity
from lb_assets.assays.variants.calls import SITE, Calls, mark_blocked, mark_origins, read_calls
from lb_assets.assays.variants.contract import DEFAULT_ERROR_RATE, OF_TUMOUR, UNRESOLVED, VariantSettings
from lb_assets.assays.variants.origin import with_limits
from lb_assets.assays.variants.patients import ANNOTATIONS, PLASMA, patient_variants
from lb_assets.errors import InputError
from lb_assets.formats.reference import Reference
from lb_assets.parallel import map_samples
from lb_assets.wording import listing

SCHEMA = {
    "sample_id": pl.String, "variant": pl.String, "molecule_alt_count": pl.Int64, "molecule_ref_count": pl.Int64,
    "molecule_depth": pl.Int64, "measured_error": pl.Float64,
}  # fmt: skip
_MAX_ERROR = 0.02  # a position with more of a second base holds a variant


def recount(
    sample: str, files: list[DataFile], sites: pl.DataFrame, reference: Reference | None, cache: Path
) -> pl.DataFrame:
    """A row for each of `sites` that can be counted."""
    counts = count_in_sample(files, sites, reference, cache=cache).with_columns(sites["variant"]).drop_nulls("depth")
    error = _error_rate(counts["nearby"].to_numpy()) if len(counts) else None
    totals = pl.col("alt_count", "ref_count", "depth").name.prefix("molecule_")
    named = counts.select(pl.lit(sample).alias("sample_id"), "variant", totals)
    return named.with_columns(measured_error=pl.lit(error, pl.Float64))


def _error_rate(nearby: np.ndarray) -> float | None:
    """The chance of one particular wrong base, from the positions beside the variants."""
    bases = np.delete(nearby.sum(axis=2, dtype=np.int64), FLANK, axis=1)
    depths = bases.sum(axis=2)
    wrong = depths - bases.max(axis=2)
    clean = wrong <= np.maximum(_MAX_ERROR * depths, 1)
    return float(wrong[clean].sum() / 3 / depths[clean].sum()) if depths[clean].any() else None


_GERMLINE_FROM = 0.35


def check_patients(
    given: AssayInput, specimens: pl.DataFrame, sites: pl.DataFrame, reference: Reference | None
) -> Identity | None:
    """None without reads. Genotypes are not taken from the sites of variants that seem somatic."""
    if not given.alignments:
        return None
    patients = dict(specimens["sample_id", "patient"].rows())
    somatic = sites.filter((pl.col("vaf") < _GERMLINE_FROM) | (pl.col("normal_vaf") < _GERMLINE_FROM))
    return check_identity(given.alignments, patients, reference, cache=given.cache, ignored=somatic["chrom", "pos"])


def blocked_samples(identity: Identity | None) -> dict[str, str]:
    """Each with the reason."""
    if identity is None:
        return {}
    mixed = identity.samples.filter("contaminated")["sample_id", "contamination"].rows()
    return {
        name: f"About {share:.1%} of {name} is another person's DNA." for name, share in mixed
    } | identity.mismatched


def identity_notes(identity: Identity | None) -> list[str]:
    if identity is None:
        return []
    notes = [f"{reason} No origin was called from it." for reason in blocked_samples(identity).values()]
    unchecked = identity.samples.filter(pl.col("identity").is_null(), pl.len().over("patient") > 1)["sample_id"]
    if len(unchecked):
        notes.append(f"The genotypes of {listing(unchecked)} could not be compared with their patients' other samples.")
    return notes


_KEY = ["patient", "variant"]


@dataclass(frozen=True)
class Traced:
    """`draws` has a row for each plasma sample and variant; `patients`, one for each patient and variant."""

    draws: pl.DataFrame
    patients: pl.DataFrame
    calls: Calls
    identity: Identity | None
    counted: list[str]
    notes: list[str]


def trace_variants(given: AssayInput[VariantSettings]) -> Traced:
    settings = given.settings
    reference = given.reference
    specimens = list_specimens(given)
    calls = read_calls(given, reference, dict(specimens["sample_id", "patient"].rows()))
    rows = calls.rows.drop("patient", "time", "material", "group").join(
        specimens, on="sample_id", maintain_order="left"
    )
    is_wanted = pl.col("called") & pl.col("marks").is_null() & (pl.col("material") != "white_cells")
    sites = rows.filter(is_wanted).drop_nulls("chrom").unique(_KEY, keep="first", maintain_order=True)
    counts, notes = _count_molecules(given, specimens, sites, reference)
    identity = check_patients(given, specimens, sites, reference)
    rows = _with_molecules(rows, counts.join(specimens, on="sample_id"), sites)
    rows = rows.with_columns(
        error_rate=pl.lit(settings.error_rate)
        if settings.error_rate
        else pl.max_horizontal("measured_error", DEFAULT_ERROR_RATE),
        blocked=pl.col("sample_id").replace_strict(blocked_samples(identity), default=None, return_dtype=pl.String),
    )
    patients = mark_origins(patient_variants(rows, settings), settings)
    tissue = specimens.filter(material="tissue")["sample_id"].to_list()
    in_tissue = (pl.col("tissue_vaf") > 0) | pl.col("called_in").list.eval(pl.element().is_in(tissue)).list.any()
    only_in_plasma = pl.col("possible_ch") & ~in_tissue.fill_null(False)
    is_plausible = ~pl.any_horizontal(pl.col("wbc_vaf") > 0, only_in_plasma, "possible_germline").fill_null(False)
    is_tumour = pl.col("origin").is_in(OF_TUMOUR) | ((pl.col("origin") == UNRESOLVED) & is_plausible)
    is_usable = pl.col("marks").is_null() & pl.col("chrom").is_not_null() & (pl.col("called_in").list.len() > 0)
    patients = patients.with_columns(is_tracked=is_tumour & is_usable & ~pl.col("is_blocked")).drop("is_blocked")
    draws = mark_origins(mark_blocked(_draws(rows, patients)), settings)
    return Traced(draws, patients, calls, identity, counts["sample_id"].unique(maintain_order=True).to_list(), notes)


def list_specimens(given: AssayInput[VariantSettings]) -> pl.DataFrame:
    found: dict[str, tuple[str, str]] = {}
    for sample in given.sheet | given.sample_files:
        patient = given.study.patient_name(sample)
        found[sample] = patient, PLASMA
        found |= {other.sample_id: (patient, other.material) for other in given.companions.get(sample, ())}
    schema = dict.fromkeys(("sample_id", "patient", "material"), pl.String)
    return pl.DataFrame([(sample, *roles) for sample, roles in found.items()], schema, orient="row")


def _count_molecules(
    given: AssayInput[VariantSettings], specimens: pl.DataFrame, sites: pl.DataFrame, reference: Reference | None
) -> tuple[pl.DataFrame, list[str]]:
    counts, faults = [pl.DataFrame(schema=SCHEMA)], defaultdict(list)
    of_patient = sites.select(*_KEY, *SITE).partition_by("patient", as_dict=True) if given.alignments else {}
    wanted = {
        sample: of_patient[patient,]
        for sample, patient, _ in specimens.rows()
        if sample in given.alignments and (patient,) in of_patient
    }

    def count(sample: str) -> pl.DataFrame:
        return recount(sample, given.alignments[sample], wanted[sample], reference, given.cache)

    for sample, found in map_samples(count, list(wanted)):
        if isinstance(found, InputError):
            faults[str(found)].append(sample)
        else:
            counts.append(found)
    return pl.concat(counts), [f"Variants were not counted in {', '.join(s)}. {text}" for text, s in faults.items()]


def _with_molecules(rows: pl.DataFrame, counts: pl.DataFrame, sites: pl.DataFrame) -> pl.DataFrame:
    """A caller's counts stay as they are. The molecules stand in where a sample's files give none."""
    unlisted = counts.join(rows, on=["sample_id", "variant"], how="anti").select("sample_id", "material", *_KEY)
    added = unlisted.join(sites.select(*_KEY, *SITE, "context", *ANNOTATIONS), on=_KEY, maintain_order="left")
    rows = pl.concat([rows, added.with_columns(called=False)], how="diagonal")
    rows = rows.join(counts.drop("patient", "material"), on=["sample_id", "variant"], how="left", maintain_order="left")
    values = {name: pl.col(f"molecule_{name}") for name in ("alt_count", "ref_count", "depth")}
    values |= {"vaf": (values["alt_count"] / values["depth"]).fill_nan(None), "fields": pl.lit("molecules")}
    stands_in = pl.col("vaf").is_null() & pl.col("molecule_depth").is_not_null()
    return rows.with_columns(
        pl.when(stands_in).then(value).otherwise(name).alias(name) for name, value in values.items()
    )


def _draws(rows: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    is_expected = (pl.col("called_in").list.len() > 0) | (pl.col("wbc_vaf") > 0)
    shared = patients.select(*_KEY, *ANNOTATIONS, "^(origin|possible_|wbc_|tissue_).*$", is_expected=is_expected)
    own = rows.filter(material=PLASMA).drop(*ANNOTATIONS, "^(normal|tissue)_.*$")
    draws = with_limits(own.join(shared, on=_KEY, maintain_order="left"))
    return draws.with_columns(
        origin=pl.when(pl.col("blocked").is_null()).then("origin").otherwise(pl.lit(UNRESOLVED)),
        origin_reason=pl.coalesce("blocked", "origin_reason"),
    )
