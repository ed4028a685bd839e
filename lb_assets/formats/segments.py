"""Copy-number results of other tools: ratios by bin (`.cnr`) and segments (`.cns`, SEG).

CNVkit's files are 0-based. SEG and ichorCNA's files are 1-based and closed.
"""

from dataclasses import replace
from pathlib import Path

import polars as pl

from lb_assets.errors import InputError
from lb_assets.formats.bin_columns import column_roles
from lb_assets.formats.bin_table import interval_frame, refuse_overlaps, required_roles
from lb_assets.formats.table import TextTable, read_text_table
from lb_assets.wording import listing


def read_copy_ratios(path: Path) -> pl.DataFrame:
    """`chrom`, `start`, `end`, `log2`, `weight` (1 if absent) and `gene`, from `.cnr` or ichorCNA's `.cna.seg`."""
    table = read_text_table(path)
    roles = column_roles(table.columns)
    of_ichor = "log2" not in roles and "ichor_log2" in roles
    numbers = {"log2": roles["ichor_log2"] if of_ichor else required_roles(table, ["log2"])["log2"]}
    numbers |= {"weight": roles["weight"]} if "weight" in roles else {}
    frame = interval_frame(table, numbers, one_based=of_ichor)
    genes = pl.Series("gene", table.column(roles["gene"]) if "gene" in roles else [None] * len(frame), pl.String)
    return frame.with_columns(pl.col("weight") if "weight" in roles else pl.lit(1.0).alias("weight"), genes)


def read_segments(path: Path, part: str | None = None) -> pl.DataFrame:
    """`chrom`, `start`, `end`, `log2` and `bins` (null if absent). `part` is one of `segment_samples`."""
    table = _rows_of(read_text_table(path), part)
    roles = column_roles(table.columns)
    level = next((roles[role] for role in ("segment_mean", "log2", "median") if role in roles), None)
    if level is None:
        raise InputError(f"{path.name} has no column of log2 ratios, such as seg.mean, Segment_Mean or log2.")
    numbers = {"log2": level} | ({"bins": roles["bins"]} if "bins" in roles else {})
    of_cnvkit = "sample" not in roles and level == roles.get("log2")
    frame = interval_frame(table, numbers, one_based=not of_cnvkit)
    refuse_overlaps(table, frame)
    # DNAcopy and older TCGA files number the human sex chromosomes.
    numbered = {"chr23": "chrX", "chr24": "chrY"} if {"chrX", "chr25"}.isdisjoint(frame["chrom"]) else {}
    bins = pl.col("bins").round() if "bins" in roles else pl.lit(None)
    return frame.with_columns(pl.col("chrom").replace(numbered), bins=bins.cast(pl.Int64, strict=False))


def segment_samples(path: Path) -> list[str]:
    """The samples that a SEG file names, in its order. A `.cns` file names none."""
    return list(dict.fromkeys(_owners(read_text_table(path))))


def _owners(table: TextTable) -> list[str]:
    column = column_roles(table.columns).get("sample")
    owners = table.column(column) if column else []
    if "" in owners:
        raise InputError(f"{table.name}, line {table.lines[owners.index('')]:,}: the segment names no sample.")
    return owners


def _rows_of(table: TextTable, part: str | None) -> TextTable:
    owners = _owners(table)
    samples = list(dict.fromkeys(owners))
    if part is None and len(samples) <= 1:
        return table
    if part not in samples:
        wanted = "several samples" if part is None else f"no sample {part!r}"
        raise InputError(f"{table.name} holds {wanted}: it has {listing(samples) or 'no column of samples'}.")
    kept = [row for row, owner in enumerate(owners) if owner == part]
    lines = [table.lines[row] for row in kept]
    short_rows = {line: table.short_rows[line] for line in lines if line in table.short_rows}
    return replace(table, rows=[table.rows[row] for row in kept], lines=lines, short_rows=short_rows)
