"""One sample, from its reads to its measures. No Dagster, so that any workflow engine can call it."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from lb_assets.assays.records import SUMMARY_FILE, SampleSummary
from lb_assets.assays.registry import FEATURE_BOOK
from lb_assets.errors import InputError
from lb_assets.formats.alignment import require_complete
from lb_assets.formats.alignment_header import read_header
from lb_assets.formats.files import write_text
from lb_assets.formats.fragment_store import DamagedStore, FragmentStore
from lb_assets.formats.kinds import ALIGNMENT_KINDS, READ_KINDS, FileKind
from lb_assets.formats.recognise import recognise
from lb_assets.formats.reference import Reference
from lb_assets.formats.scan import scan_to_store
from lb_assets.workspace.cache import STORE_FILE, SampleTask
from lb_assets.workspace.home import cache_folder
from lb_assets.workspace.processors import MAX_THREADS, usable_processors
from lb_assets.workspace.registry import is_result_folder

OnProgress = Callable[[int], object]
_OPTIONAL_OUTPUTS = ("end_motifs.tsv",)


def run_sample_task(task: SampleTask, threads: int = 1, on_progress: OnProgress = int) -> None:
    """Fill the sample's cache entries. Input that cannot be used is recorded, so it is not read twice."""
    try:
        reference = Reference(task.reference, task.cache) if task.reference else None
        _check_headers(task.reads, reference)
        try:
            _measure_from_cache(task, reference, threads, on_progress)
        except DamagedStore:
            task.store.unlink()
            _measure_from_cache(task, reference, threads, on_progress)
    except InputError as error:
        write_text(task.failure_file, str(error))


def measure_file(
    path: Path,
    out: Path,
    *,
    reference: Path | None,
    min_mapq: int | None = None,
    cache: Path | None = None,
    workers: int | None = None,
    on_progress: OnProgress = int,
) -> SampleSummary:
    """Write one file's fragment store, tables and `summary.json` into `out`, all or none."""
    found = recognise(path)
    kind = "fragments" if found.kind == "intervals" else found.kind
    if found.damage or kind not in READ_KINDS:
        remark = found.remark or f"a {found.kind} file"
        raise InputError(found.damage or f"{path.name} is not a BAM, CRAM, SAM or fragment file: {remark}.")
    if is_result_folder(out):
        raise InputError(f"{out} holds the results of a cohort. Choose another --out.")
    genome = Reference(reference, cache_folder(cache)) if reference else None
    _check_headers([(path, kind)], genome)
    threads = min(workers or usable_processors(), MAX_THREADS)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as name:
        staging = Path(name)
        scan_to_store([(path, kind)], staging / STORE_FILE, threads=threads, on_progress=on_progress)
        summary = _measure("fragmentomics", staging / STORE_FILE, staging, genome, min_mapq)
        for earlier in (SUMMARY_FILE, *_OPTIONAL_OUTPUTS):
            (out / earlier).unlink(missing_ok=True)
        for written in sorted(staging.iterdir(), key=lambda file: file.name == SUMMARY_FILE):
            written.replace(out / written.name)
    return summary


def _check_headers(reads: Sequence[tuple[Path, FileKind]], reference: Reference | None) -> None:
    """Refuse a wrong or missing reference before the long read."""
    for path, kind in reads:
        if kind in ALIGNMENT_KINDS:
            require_complete(path, kind)
            header = read_header(path, kind)
            if reference:
                reference.check_header(path.name, header.lengths, header.md5s)
            elif kind == "cram" and header.md5s:
                raise InputError(f"{path.name} is a CRAM without its reference. Pass --reference, as FASTA or 2bit.")


def _measure_from_cache(task: SampleTask, reference: Reference | None, threads: int, on_progress: OnProgress) -> None:
    if not task.store.exists():
        scan_to_store(task.reads, task.store, threads=threads, on_progress=on_progress)
    for assay in task.assays:
        if not (task.folder(assay) / SUMMARY_FILE).exists():
            with tempfile.TemporaryDirectory(dir=task.store.parent, prefix=".") as name:
                _measure(assay, task.store, Path(name) / assay, reference, task.min_mapq)
                try:
                    (Path(name) / assay).rename(task.folder(assay))
                except OSError:
                    # Another run finished the same entry first, or part of an old one is in the way.
                    shutil.copytree(Path(name) / assay, task.folder(assay), dirs_exist_ok=True)


def _measure(assay: str, store: Path, folder: Path, reference: Reference | None, min_mapq: int | None) -> SampleSummary:
    measure_sample = FEATURE_BOOK[assay].code("sample").measure_sample
    summary: SampleSummary = measure_sample(FragmentStore(store), folder, reference=reference, min_mapq=min_mapq)
    write_text(folder / SUMMARY_FILE, summary.model_dump_json(indent=2))
    return summary
