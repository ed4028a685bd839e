"""Digital PCR in the report: a sentence for the headline, and tables of the plates, samples and wells."""

from collections.abc import Callable, Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Table, long_table
from lb_assets.assay.headline import Conclusion, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.wording import counted, interval, listing, percent, three_digits


def headline(results: AssayResults) -> list[Statement]:
    pooled = results.tables["digital_pcr_samples"]
    targets = pooled if pooled["is_reference"].all() else pooled.filter(~pl.col("is_reference"))
    found = targets.group_by("target", maintain_order=True).agg(
        pl.col("call").is_in(["detected", "saturated"]).sum(), pl.len()
    )
    parts = (f"“{target}” in {hits:,} of {counted(total, 'sample')}" for target, hits, total in found.rows())
    return [Conclusion(f"Digital PCR detects {listing(parts, 4)}.", ("digital_pcr_copies",))]


def report_blocks(results: AssayResults) -> Iterator[Block]:
    own = results.tables
    wells = own["digital_pcr"]
    columns = ["Plate", "Read as", "Partition volume", "Rows", "Largest difference from the instrument, over 10/µL"]
    yield Table(columns, [_plate(plate) for plate in wells.partition_by("plate")], range(3, 5))
    pooled = own["digital_pcr_samples"].rows(named=True)
    yield from _table([_sample(row) for row in pooled], 3, "Results by sample and target", "digital_pcr_samples")
    yield from _table([_well(row) for row in wells.rows(named=True)], 4, "Results by well", "digital_pcr")


def _table(rows: list[dict[str, str]], first_number: int, title: str, name: str) -> Iterator[Block]:
    """Without the columns that are empty."""
    columns = [c for at, c in enumerate(rows[0]) if at < first_number or any(row[c] for row in rows)]
    return long_table(columns, [[row[c] for c in columns] for row in rows], first_number, title, f"tables/{name}.tsv")


def _plate(wells: pl.DataFrame) -> list[str]:
    known = wells.drop_nulls("partition_nl")
    span = " to ".join(dict.fromkeys(f"{nl:.3g}" for nl in known["partition_nl"].sort()[[0, -1]])) if len(known) else ""
    source = known["volume_source"].mode().sort()[0] if len(known) else ""
    high = wells.filter(pl.col("vendor_copies_per_ul") > 10)
    gap = high.select(pl.col("against_vendor").abs().max()).item()
    volume, difference = span and f"{span} nL, {source}", "not assessed" if gap is None else f"{gap:.2%}"
    return [wells["plate"][0], wells["layout"][0], volume, f"{len(wells):,}", difference]


def _sample(row: dict) -> dict[str, str]:
    fraction = _estimate(
        row["fraction"], row["fraction_low"], row["fraction_high"], lambda s: f"{three_digits(100 * s)}%"
    )
    limit = three_digits(row["limit_of_detection"])
    return {
        "Sample": row["sample_id"],
        "Target": row["target"],
        "Call": row["call"].replace("_", " ") + ", but its wells disagree" * row["discordant"],
        "Positive partitions": f"{row['positives']:,} of {row['partitions']:,}",
        "Copies/µL (95% interval)": _estimate(row["copies_per_ul"], row["ci_low"], row["ci_high"]),
        "Copies/µL of template": _estimate(row["template_copies_per_ul"], None, None),
        "Copies/mL of plasma": _estimate(row["copies_per_ml_plasma"], row["plasma_ci_low"], row["plasma_ci_high"]),
        "Reference": row["reference"] or "",
        "Fractional abundance": fraction,
        "Ratio": "" if row["ratio"] is None else three_digits(row["ratio"]),
        "Limit of detection, copies/µL": limit + (f" ({percent(share)})" if (share := row["fraction_limit"]) else ""),
    }


def _well(row: dict) -> dict[str, str]:
    return {
        "Plate": row["plate"],
        "Well": row["well"],
        "Sample": row["sample_id"],
        "Target": row["target"],
        "Positive partitions": "" if row["ci_low"] is None else f"{row['positives']:,} of {row['partitions']:,}",
        "Copies/µL (95% interval)": _estimate(row["copies_per_ul"], row["ci_low"], row["ci_high"]),
        "The instrument's own": _estimate(row["vendor_copies_per_ul"], row["vendor_low"], row["vendor_high"]),
        "Left out": row["left_out"],
    }


def _estimate(
    value: float | None, low: float | None, high: float | None, show: Callable[[float], str] = three_digits
) -> str:
    if value is None:
        return "" if low is None else f"over {show(low)}"
    if low is None:
        return show(value)
    if high is None:
        return f"{show(value)} (over {show(low)})"
    return interval(value, low, high, show) if value else f"0 (under {show(high)})"
