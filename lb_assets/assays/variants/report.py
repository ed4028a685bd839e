"""What variants find and report: tumour DNA, blood clones, and samples that are not their patient's."""

from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, long_table
from lb_assets.assay.findings import Finding, ResultSignal
from lb_assets.assay.headline import Conclusion, Doubt, Statement
from lb_assets.assay.pages import Row
from lb_assets.assay.records import AssayResults, LookupSubjects
from lb_assets.assays.variants.contract import (
    ANOTHER_PERSON,
    BLOOD,
    BLOOD_CLONE,
    FOREIGN_DNA,
    GERMLINE,
    OF_TUMOUR,
    ORIGIN_TITLES,
    TUMOUR_VARIANT,
    UNRESOLVED,
)
from lb_assets.assays.variants.origin import COMMON_IN_POPULATION
from lb_assets.formats.variants.alterations import COPY_CHANGE, FUSION, GAIN, LOSS, REARRANGEMENT
from lb_assets.wording import counted, listing, percent

MAX_VARIANTS_NAMED = 100
_MAX_UNRESOLVED_VAF = 0.2  # from here on, a variant of unknown origin may be inherited
_ALTERATION_NAMES = {
    GAIN: ("gain", "gains"),
    LOSS: ("loss", "losses"),
    COPY_CHANGE: ("copy change", "copy changes"),
    FUSION: ("fusion", "fusions"),
    REARRANGEMENT: ("rearrangement", "rearrangements"),
}
ALTERATION_COLUMNS = ["Sample", "Gene", "The caller reports", "Copies", "Fold change", "Reads", "Fraction"]
_ALTERATION_STYLES = {"copies": ".3g", "fold_change": ".2f", "supporting_reads": ",", "vaf": ".2%"}
_ONLY_BY_ORIGIN = "^(ch_genes|matched_normal)"  # marks that cast no doubt on the call itself, and so come last


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    if "variants" in results.tables:
        found, marks = results.tables["variants"].filter(call="detected"), pl.col("marks")
        if len(tumour := found.filter(pl.col("origin").is_in(OF_TUMOUR), marks.is_null())):
            yield _signal(TUMOUR_VARIANT, tumour, "tumour-confirmed or likely tumour")
        if len(blood := found.filter(marks.fill_null("matched_normal").str.contains(_ONLY_BY_ORIGIN), origin=BLOOD)):
            yield _signal(BLOOD_CLONE, blood, "from clones of blood cells, and should not be counted as tumour DNA")
    yield from identity_signals(results)


def identity_signals(results: AssayResults) -> Iterator[ResultSignal]:
    """Samples whose genotypes show that they are not, or not only, their patient's."""
    if (samples := results.tables.get("identity_samples")) is None:
        return
    for own in samples.filter(identity="mismatch").partition_by("patient"):
        patient, reasons = own["patient"][0], own["reason"].head(1 if len(own) == 2 else 3)
        yield ANOTHER_PERSON.signal(
            f"The samples of patient {patient} are not of one person. {' '.join(reasons)} No origin or residual "
            f"disease was called from {listing(own['sample_id'])}.",
            subject=patient,
            source="tables/identity_pairs.tsv",
            samples=own["sample_id"].to_list(),
            strength=1,
        )
    if len(mixed := samples.filter("contaminated")):
        named = (f"{sample} (about {percent(share)})" for sample, share in mixed["sample_id", "contamination"].rows())
        yield FOREIGN_DNA.signal(
            f"Alleles that the patient lacks show another person's DNA in {listing(named)}. A transplant, a "
            "transfusion or a pregnancy does that, too. No origin or residual disease was called from such a sample.",
            subject="cohort",
            source="tables/identity_samples.tsv",
            samples=mixed["sample_id"].to_list(),
        )


def _signal(finding: Finding, rows: pl.DataFrame, origin: str) -> ResultSignal:
    distinct = rows.sort("vaf", descending=True, nulls_last=True, maintain_order=True).unique(
        ["patient", "variant"], keep="first", maintain_order=True
    )
    genes = distinct["gene"].drop_nulls().value_counts().sort("count", "gene", descending=[True, False])
    most = f" Genes: {listing((f'{gene} ({count})' for gene, count in genes.rows()), 5)}." if len(genes) else ""
    samples = rows["sample_id"].unique(maintain_order=True).to_list()
    verb = "is" if len(distinct) == 1 else "are"
    return finding.signal(
        f"{counted(len(distinct), 'variant')} in {counted(len(samples), 'sample')} {verb} {origin}.{most}",
        subject="cohort",
        source="tables/variants.tsv",
        samples=samples,
        features=distinct["variant"].unique(maintain_order=True).head(MAX_VARIANTS_NAMED).to_list(),
    )


def headline(results: AssayResults) -> list[Statement]:
    if (found := _detected(results)) is None:
        return []
    altered: list[Statement] = []
    if (alterations := results.tables.get("gene_alterations")) is not None:
        kinds = alterations["alteration"].value_counts().sort("alteration").rows()
        named = listing(f"{count:,} {_ALTERATION_NAMES[kind][count > 1]}" for kind, count in kinds)
        samples = counted(alterations["sample_id"].n_unique(), "sample")
        altered = [Conclusion(f"The caller reports {named} of genes in {samples}.")]
    if found.is_empty():
        is_tested = not altered or any(own["candidate_variants"] is not None for own in results.measures.values())
        return [Conclusion("No variant was detected that passes the filters."), *altered] if is_tested else altered
    origins = found.unique(["patient", "variant", "origin"])["origin"]
    parts = (f"{(origins == name).sum():,} {title}" for name, title in ORIGIN_TITLES.items() if name in origins)
    text = f"{counted(len(origins), 'variant')} detected, in {found['sample_id'].n_unique():,} of "
    text += f"{counted(len(results.measures), 'sample')}: {listing(parts)}."
    if unresolved := (origins == UNRESOLVED).sum():
        doubt = f"The origin of {counted(int(unresolved), 'variant')} is unresolved."
        altered.append(Doubt(f"{doubt} Such a variant may be from a clone of blood cells, or inherited."))
    return [Conclusion(text, ("oncoprint", "variant_fractions")), *altered]


def report_blocks(results: AssayResults) -> Iterator[Block]:
    yield from _variant_table(results)
    if (alterations := results.tables.get("gene_alterations")) is not None:
        rows = [alteration_cells(row) for row in alterations.rows(named=True)]
        yield from long_table(ALTERATION_COLUMNS, rows, 3, "Gains, losses and fusions", "tables/gene_alterations.tsv")


def alteration_cells(row: Row) -> list[str]:
    """A row of `gene_alterations`, under `ALTERATION_COLUMNS`."""
    return [
        row["sample_id"],
        "::".join(filter(None, [row["gene"], row["partner"]])),
        _ALTERATION_NAMES[row["alteration"]][0] + (f" ({row['reported_as']})" if row["reported_as"] else ""),
        *("" if row[name] is None else format(row[name], style) for name, style in _ALTERATION_STYLES.items()),
    ]


def variant_title(row: Row) -> str:
    return " ".join(filter(None, [row["gene"], row["protein"] or row["variant"]])) if row["chrom"] else row["variant"]


def _variant_table(results: AssayResults) -> Iterator[Block]:
    if (found := _detected(results)) is None or found.is_empty():
        return
    rank = pl.col("origin").replace_strict({origin: rank for rank, origin in enumerate(ORIGIN_TITLES)})
    rows = [
        [
            row["sample_id"],
            variant_title(row),
            origin_title(row),
            *(_evidence(row, prefix) for prefix in ("", "wbc_", "tissue_")),
            "" if row["detection_limit"] is None else f"{row['detection_limit']:.2%}",
        ]
        for row in found.sort(rank, -pl.col("vaf"), nulls_last=True, maintain_order=True).rows(named=True)
    ]
    columns = ["Sample", "Variant", "Origin", "Plasma", "White cells", "Tissue", "Limit"]
    yield from long_table(columns, rows, 3, "Detected variants", "tables/variants.tsv")


def choose_lookups(results: AssayResults, reference_build: str | None) -> LookupSubjects:
    """An inherited variant can identify a person, so only acquired ones count. Each is on the build of its own file."""
    if "variants" not in results.tables or results.tables["variants"].is_empty():
        return LookupSubjects({})
    build = pl.col("genome_build")
    builds = (
        results.tables["variant_files"]
        .with_columns(build.replace("unknown", reference_build or "unknown"))
        .group_by("file")
        .agg(pl.when(build.n_unique() == 1).then(build.first()))
    )
    rows = results.tables["variants"].join(builds, on="file", how="left", maintain_order="left")
    # Rows that were counted in reads have no file, and are of a variant that another row has.
    rows = rows.with_columns(build.fill_null(build.drop_nulls().first().over("patient")))
    detected = rows.filter(pl.col("marks").is_null(), call="detected").n_unique(["variant", "genome_build"])
    acquired = _acquired(rows)
    by_gene = acquired.drop_nulls("gene").group_by("gene", maintain_order=True).agg(pl.sum("patients"))
    genes = by_gene.sort("patients", descending=True, maintain_order=True)["gene"].to_list()
    return LookupSubjects({"has variants": genes}, acquired, detected)


def _acquired(variants: pl.DataFrame) -> pl.DataFrame:
    """Detected variants that nothing shows to be inherited, in anyone; those of the most patients first."""
    could_be_inherited = pl.any_horizontal(
        pl.col("origin") == GERMLINE,
        pl.col("possible_germline"),
        pl.col("population_af") >= COMMON_IN_POPULATION,
        (pl.col("origin") == UNRESOLVED) & (pl.col("vaf").fill_null(1) >= _MAX_UNRESOLVED_VAF),
    ).fill_null(False)
    return (
        variants.filter(~could_be_inherited.any().over("variant"), pl.col("marks").is_null(), call="detected")
        .group_by("variant", "genome_build", maintain_order=True)
        .agg(
            pl.col("chrom", "pos", "ref", "alt", "gene", "protein").drop_nulls().first(),
            patients=pl.n_unique("patient"),
            vaf=pl.max("vaf"),
        )
        .sort("patients", "vaf", descending=True, nulls_last=True, maintain_order=True)
    )


def _detected(results: AssayResults) -> pl.DataFrame | None:
    if not results.measures:
        return None
    variants = results.tables["variants"]
    return variants.filter(pl.col("marks").is_null(), call="detected")


def origin_title(row: Row) -> str:
    doubts = [name for name, column in (("blood", "possible_ch"), ("germline", "possible_germline")) if row[column]]
    return ORIGIN_TITLES[row["origin"]] + (f" (possibly {' or '.join(doubts)})" if doubts else "")


def _evidence(row: dict, prefix: str) -> str:
    alt, depth, vaf = (row[prefix + name] for name in ("alt_count", "depth", "vaf"))
    if vaf is None:
        return "not assessed"
    return f"{vaf:.2%}" + ("" if None in (alt, depth) else f" ({alt:,}/{depth:,})")
