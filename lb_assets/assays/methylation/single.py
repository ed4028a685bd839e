"""`lb methylation`: one file of reads in, its CpGs and its fragments' measures out, without Dagster."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from lb_assets.assay.records import SUMMARY_FILE, DataFile, SampleSummary
from lb_assets.assays.fragmentomics.single import FRAGMENT_ASSAYS
from lb_assets.assays.methylation.bias import trim_notes
from lb_assets.assays.methylation.contract import EXPORTS, METHYLATION
from lb_assets.assays.methylation.summary import SampleSites, load_sites_saved, remove_saved
from lb_assets.disks import using_cache
from lb_assets.errors import InputError
from lb_assets.formats.alignments.chemistry import chemistry_of
from lb_assets.formats.alignments.header import read_header
from lb_assets.formats.files import write_text
from lb_assets.formats.kinds import ALIGNMENT_KINDS
from lb_assets.formats.methylation.layout import HYDROXYMETHYL, METHYL
from lb_assets.workspace.sample_scan import OnProgress
from lb_assets.workspace.single_file import file_kind, measure_reads, read_settings, sample_name, staged

CPG_FILE = "cpg.parquet"
_COLUMN_OF = {METHYL: "methylated", HYDROXYMETHYL: "hydroxymethylated"}
_CODE_OF = {METHYL: "m", HYDROXYMETHYL: "h"}


def measure_methylation(
    path: Path,
    out: Path,
    *,
    write: Sequence[str] = (),
    plot: bool = False,
    cache: Path | None = None,
    workers: int | None = None,
    on_progress: OnProgress = int,
    **options: Any,
) -> SampleSummary:
    """Call one file's methylation and measure its fragments in one pass, and write the results, all or none.

    Args:
        path: A BAM, CRAM or SAM file of converted reads, or of reads with MM and ML tags.
        out: The result folder.
        write: Further layouts of the CpGs: `bedmethyl`, and Bismark's `coverage`.
        plot: Draw its figures and its page too.
        cache: The folder of the cache; by default under `LB_HOME`.
        workers: The processors to use; all by default.
        on_progress: Called as the file is read.
        **options: Those of `lb methylation`. `reference` is needed.

    Example:
        >>> from pathlib import Path
        >>> summary = measure_methylation(Path("em-seq.bam"), Path("em-seq"), reference="hg38.2bit")  # doctest: +SKIP
    """
    settings, kind = read_settings(options), file_kind(path, ALIGNMENT_KINDS, "a BAM, CRAM or SAM file")
    if unknown := set(write) - EXPORTS.keys():
        raise InputError(f"--write takes {' and '.join(EXPORTS)}, not {min(unknown)}.")
    if not (chemistry := chemistry_of(path, kind, settings.chemistry)):
        raise InputError(
            f"{path.name} shows no methylation: its reads have no MM tags, and their cytosines were not converted. "
            "They are plain reads, or their conversion failed. For TAPS, pass --chemistry taps."
        )
    if not settings.reference:
        raise InputError(f"The methylation of {path.name} cannot be called without its genome: pass --reference.")
    source, assays = DataFile(path, kind), (*FRAGMENT_ASSAYS, METHYLATION.name)
    with staged(out, "methylation", source, settings, chemistry) as staging, using_cache(cache):
        summary = measure_reads(source, staging, assays, settings, cache, workers, on_progress, plot, chemistry)
        if "cpg_sites" not in summary.measures:
            raise InputError(summary.not_assessed["cpg_sites"])
        summary.notes += trim_notes([summary.measures])
        write_text(staging / SUMMARY_FILE, summary.model_dump_json(indent=2))
        sites = load_sites_saved(sample_name(path), path, staging)
        pl.concat(_cpg_frames(sites)).sink_parquet(staging / CPG_FILE, compression="lz4", statistics=False)
        for layout in write:
            rows = _bedmethyl(sites) if layout == "bedmethyl" else _coverage(sites)
            rows = rows.with_columns(pl.col("chrom").replace(read_header(path, kind).stored_names))
            target = staging / f"{sites.sample}{EXPORTS[layout]}"
            rows.sink_csv(target, separator="\t", include_header=False, float_precision=2, quote_style="never")
        remove_saved(staging)
    return summary


def _cpg_frames(sites: SampleSites) -> Iterator[pl.LazyFrame]:
    """`unmethylated` are all calls but those of 5mC, so they include any of 5hmC."""
    marks = sites.facts.marks
    for contig in next(iter(marks.values())).rows:
        by_mark = {_COLUMN_OF[mark]: sites.calls(mark, contig) for mark in marks}
        starts, _, depths = next(iter(by_mark.values()))
        frame = pl.LazyFrame({"start": starts, "depth": depths} | {name: own[1] for name, own in by_mark.items()})
        methylated = pl.col("methylated") if METHYL in marks else pl.lit(None)
        yield frame.cast(pl.Int32).select(
            pl.lit(contig).alias("chrom"),
            "start",
            methylated.cast(pl.Int32).alias("methylated"),
            (pl.col("depth") - methylated).alias("unmethylated"),
            *(["hydroxymethylated", "depth"] if HYDROXYMETHYL in marks else []),
        )


def _coverage(sites: SampleSites) -> pl.LazyFrame:
    """Bismark's layout, with both strands at the C."""
    if METHYL not in sites.facts.marks:
        raise InputError(f"{sites.path.name} has calls of 5hmC alone, which the coverage layout cannot hold.")
    place, percent = pl.col("start") + 1, 100 * pl.col("methylated") / (pl.col("methylated") + pl.col("unmethylated"))
    rows = pl.concat(_cpg_frames(sites))
    return rows.select("chrom", place, place.alias("end"), percent.alias("percent"), "methylated", "unmethylated")


def _bedmethyl(sites: SampleSites) -> pl.LazyFrame:
    """modkit's layout with the strands combined: a row for each mark. Its last four counts are not kept, and are 0."""
    counts = {_CODE_OF[mark]: pl.col(_COLUMN_OF[mark]) for mark in sites.facts.marks}
    depth = pl.col("depth") if "h" in counts else pl.col("methylated") + pl.col("unmethylated")
    start, modified = pl.col("start"), pl.sum_horizontal(counts.values())

    def row(code: str) -> pl.Expr:
        cells = (
            *(pl.col("chrom"), start, start + 1, pl.lit(code), depth, pl.lit("."), start, start + 1, pl.lit("255,0,0")),
            *(depth, 100 * counts[code] / depth, counts[code], depth - modified, modified - counts[code]),
            *[pl.lit(0)] * 4,
        )
        return pl.struct(cell.alias(f"field{at}" if at else "chrom") for at, cell in enumerate(cells))

    rows = pl.concat(_cpg_frames(sites)).select(rows=pl.concat_list(map(row, sorted(counts))))
    return rows.explode("rows").unnest("rows")
