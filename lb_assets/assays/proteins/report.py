"""What proteins find and report: haemolysis, the quality of each set, and the proteins that differ most."""

import re
from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Paragraph, Table
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assay.settings import AssaySettings
from lb_assets.assay.standard import HAEMOLYSIS
from lb_assets.assays.proteins.contract import DETECTION_EFFECT, MARKER_LIMIT, RED_CELLS
from lb_assets.assays.proteins.quality import HIGH_CV, PLATE_FDR
from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.stats.effects import FEATURE_FDR, carriers
from lb_assets.cohort.units import MIN_GROUP
from lb_assets.formats.genes import gene_symbols
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.wording import counted, interval, listing, p_value

DETECTION_ALPHA = 0.005  # on top of the comparison of matrices, so stricter than that
_ROWS = 15
_QUALITY = {
    "samples": ("Samples", ","),
    "proteins": ("Proteins analysed", ","),
    "left_out": ("Analytes left out", ","),
    "flagged": ("Proteins with a vendor's flag", ","),
    "mostly_below_lod": ("Proteins under the limit of detection in most samples", ","),
    "qc_wells": ("QC wells", ","),
    "median_cv": ("Median CV of the QC wells", ".1%"),
    "median_cv_within_plates": ("The same within a plate", ".1%"),
    "high_cv": (f"Proteins with a CV over {HIGH_CV:.0%}", ","),
    "differ_by_plate": (f"Proteins that differ between plates (FDR {PLATE_FDR:.0%})", ","),
}


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    if "protein_assays" not in results.tables:
        return
    if burst := results.samples.filter(pl.col(RED_CELLS) > MARKER_LIMIT)["sample_id"].to_list():
        yield HAEMOLYSIS.signal(
            f"Red-cell proteins are over {MARKER_LIMIT} robust SD above the cohort's median in {listing(burst)}.",
            subject="proteins",
            source="samples.tsv",
            samples=burst,
        )
    if "protein_detection" not in results.tables:
        return
    lacking = pl.min_horizontal("detected_case", "detected_control") < MIN_GROUP
    found = (
        results.tables["protein_detection"]
        .filter(lacking, pl.col("padj") < DETECTION_ALPHA)
        .sort("p", maintain_order=True)
    )
    if len(found):
        best = found.row(0, named=True)
        name = results.tables["protein_assays"].filter(matrix=best["matrix"], feature_id=best["feature_id"])["name"][0]
        yield DETECTION_EFFECT.signal(
            (
                f"{counted(len(found), 'protein')} {'is' if len(found) == 1 else 'are'} detected in one group and "
                f"hardly in the other. The clearest is {name or best['feature_id']}: in {best['detected_case']} of "
                f"{best['assessed_case']} people of {results.design.case_name}, and {best['detected_control']} of "
                f"{best['assessed_control']} of {results.design.control_name} (adjusted p = {p_value(best['padj'])}). "
                "This test is not adjusted for batch or covariates."
            ),
            source="tables/protein_detection.tsv",
            features=found["feature_id"].to_list(),
            columns=[results.design.label or ""],
        )


def headline(results: AssayResults) -> Iterator[Statement]:
    for signal in results.signals_of(DETECTION_EFFECT):
        text = f"Detected almost only in one group: {counted(len(signal.features), 'protein')}."
        yield Conclusion(text, parts_groups=True)
    if flagged := results.samples.filter(pl.col("protein_vendor_flags") > 0)["sample_id"].to_list():
        yield Doubt(f"The vendor flagged {'sample' if len(flagged) == 1 else 'samples'} {listing(flagged)}.")
    for title, cv in results.tables["protein_sets"].filter(pl.col("median_cv") > HIGH_CV)["title", "median_cv"].rows():
        yield Doubt(f"{title} repeat poorly: the median CV of the QC wells is {cv:.0%}.", Gravity.GRAVE)


def report_blocks(results: AssayResults) -> Iterator[Block]:
    sets = results.tables["protein_sets"]
    rows = [
        [title, *("not assessed" if value is None else f"{value:{style}}" for value in sets[name])]
        for name, (title, style) in _QUALITY.items()
        if name != "flagged" or sets[name].sum()  # not every export has such flags
    ]
    yield Table(["Quality", *sets["title"]], rows, range(1, len(sets) + 1))
    for info in results.matrices.values() if "group_contrast" in results.tables else ():
        yield from _differing(results, info)


def _differing(results: AssayResults, info: MatrixInfo) -> Iterator[Block]:
    differing, design = carriers(results.tables["group_contrast"], info.name), results.design
    if differing.is_empty() or not (info.units or info.scale == "abundance"):
        return  # only log2 values give a fold change
    top = differing.head(_ROWS).select("matrix", "feature_id", "difference", "ci_low", "ci_high", "padj")
    for name in ("protein_assays", "protein_detection"):
        if name in results.tables:
            top = top.join(
                results.tables[name].drop("padj", strict=False), ["matrix", "feature_id"], "left", maintain_order="left"
            )
    higher = (differing["difference"] > 0).sum()
    yield Paragraph(
        f"{info.title}: at a false discovery rate of {FEATURE_FDR:.0%}, {design.case_name} is higher in "
        f"{counted(int(higher), 'protein')} and lower in {len(differing) - higher:,}. The clearest:"
    )
    rows = [
        [
            info.title_of(row["feature_id"]),
            "; ".join(_cautions(row, design.case_name, design.control_name)),
            interval(2 ** row["difference"], 2 ** row["ci_low"], 2 ** row["ci_high"], ".2f"),
            p_value(row["padj"]),
        ]
        for row in top.rows(named=True)
    ]
    yield Table(["Protein", "Cautions", "Fold change (95% CI)", "Adjusted p"], rows, range(2, 4))


def _cautions(row: dict, case: str, control: str) -> Iterator[str]:
    for side, group in (("case", case), ("control", control)):
        if 2 * (row.get(f"detected_{side}") or 0) < (row.get(f"assessed_{side}") or 0):
            yield f"detected in {row[f'detected_{side}']:,} of {row[f'assessed_{side}']:,} {group}"
    if row["marker_of"]:
        yield "a marker of blood handling"
    if row["vendor_flag"]:
        yield f"flagged: {row['vendor_flag']}"
    if (row["cv"] or 0) > HIGH_CV:
        yield f"CV {row['cv']:.0%}"
    if row["plate_padj"] is not None and row["plate_padj"] < PLATE_FDR:
        yield "differs between plates"


def map_genes(cohort: Cohort, matrix: Matrix, _: AssaySettings) -> pl.DataFrame:
    """Each protein's genes, and then its accessions. One without either goes by its name."""
    assays = cohort.tables["protein_assays"].filter(matrix=matrix.info.name)
    rows = [
        (feature, name)
        for feature, gene, uniprot in assays.select("feature_id", pl.col("gene", "uniprot").fill_null("")).rows()
        for name in [*_gene_names(gene), *re.findall(r"[A-Z\d]{6,10}", uniprot)] or [feature]
    ]
    return pl.DataFrame(rows, dict.fromkeys(("feature_id", "gene"), pl.String), orient="row")


def _gene_names(text: str) -> list[str]:
    """`IL-6` is IL6, and `IL12A_IL12B` two genes. Words that are not all symbols, as `TNF alpha`, stay one name."""
    parts = [part for part in re.split(r"[\s,;|_]+", text.upper()) if part]
    for spelt in (parts, [re.sub(r"[\s-]", "", text.upper())]):
        if gene_symbols().issuperset(spelt):
            return spelt
    return [part.strip() for part in re.split("[;|]", text) if part.strip()]
