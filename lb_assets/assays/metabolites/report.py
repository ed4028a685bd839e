"""Metabolites in the report: how many peaks met each rule."""

from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Table
from lb_assets.assay.headline import Doubt, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assays.metabolites import contract
from lb_assets.assays.metabolites.contract import MetaboliteSettings


def headline(results: AssayResults) -> Iterator[Statement]:
    for own in _runs(results):
        if 2 * own["kept"].sum() < len(own):
            yield Doubt(f"Only {own['kept'].sum():,} of {len(own):,} peaks in {own['source'][0]} passed QC.")


def report_blocks(results: AssayResults[MetaboliteSettings]) -> Iterator[Block]:
    runs, rsd = _runs(results), pl.col("qc_rsd_held_out")
    limits = sorted({contract.STRICT_QC_RSD, results.settings.max_qc_rsd or contract.MAX_QC_RSD})
    counts = {
        "Peaks": pl.col("peak").is_not_null(),
        f"In at least {contract.MIN_QC_DETECTION:g}% of QCs": pl.col("detected_in_qcs") >= contract.MIN_QC_DETECTION,
        **{f"QC RSD up to {limit:g}%": rsd <= limit for limit in limits},
        f"D-ratio up to {contract.MAX_D_RATIO:g}%": pl.col("d_ratio") <= contract.MAX_D_RATIO,
        **{f"Blank up to {n:g}%": pl.col("blank_ratio") <= n for n in (contract.STRICT_BLANK, contract.MAX_BLANK)},
        "Compared": pl.col("kept"),
    }
    rows = [[name, *(_count(own.select(rule).to_series()) for own in runs)] for name, rule in counts.items()]
    rows.append(["Median QC RSD, as measured", *(_median(own["qc_rsd"]) for own in runs)])
    if any(own["drift_corrected"].any() for own in runs):
        rows.append(["Median RSD of held-out QCs, corrected", *(_median(own["qc_rsd_held_out"]) for own in runs)])
    yield Table(["", *(own["source"][0] for own in runs)], rows, range(1, len(runs) + 1))


def _runs(results: AssayResults) -> list[pl.DataFrame]:
    return results.tables["peak_quality"].partition_by("matrix")


def _count(passed: pl.Series) -> str:
    return f"{passed.sum():,}" if passed.count() else "not assessed"


def _median(values: pl.Series) -> str:
    return f"{pl.select(pl.lit(values).median()).item():.1f}%" if values.count() else "not assessed"
