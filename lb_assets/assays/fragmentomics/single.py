"""`lb fragments`: one file in, one folder out, without Dagster, for Nextflow and Snakemake."""

from pathlib import Path
from typing import Any

from lb_assets.assay.records import DataFile, SampleSummary
from lb_assets.disks import using_cache
from lb_assets.formats.kinds import READ_KINDS
from lb_assets.workspace.sample_scan import OnProgress
from lb_assets.workspace.single_file import file_kind, measure_reads, read_settings, staged

FRAGMENT_ASSAYS = ("fragmentomics", "nucleosomes")


def measure_file(
    path: Path,
    out: Path,
    *,
    plot: bool = False,
    cache: Path | None = None,
    workers: int | None = None,
    on_progress: OnProgress = int,
    **options: Any,
) -> SampleSummary:
    """Measure one file's fragments, and write its fragment store, tables and `summary.json`, all or none.

    Args:
        path: A BAM, CRAM, SAM or fragment file.
        out: The result folder.
        plot: Draw its figures and its page too.
        cache: The folder of the cache; by default under `LB_HOME`.
        workers: The processors to use; all by default.
        on_progress: Called as the file is read.
        **options: Those of `lb fragments`, such as `reference`.

    Example:
        >>> from pathlib import Path
        >>> measure_file(Path("my-study/S01.frag.gz"), Path("S01-fragments")).measures["fragments"] > 0
        True
    """
    settings = read_settings(options)
    kind = file_kind(path, READ_KINDS, "a BAM, CRAM, SAM or fragment file")
    source = DataFile(path, kind)
    with staged(out, "fragments", source, settings) as staging, using_cache(cache):
        return measure_reads(source, staging, FRAGMENT_ASSAYS, settings, cache, workers, on_progress, plot)
