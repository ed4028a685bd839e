"""One sample, from its reads to its measures. No Dagster, so that any workflow engine can call it."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from lb_assets.assay.records import SUMMARY_FILE, SampleSummary
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.assay.settings import AssaySettings
from lb_assets.errors import InputError
from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.alignments.header import read_header, require_complete
from lb_assets.formats.files import write_text
from lb_assets.formats.kinds import ALIGNMENT_KINDS, FileKind
from lb_assets.formats.reference import Reference
from lb_assets.home import cache_folder
from lb_assets.processors import scan_threads
from lb_assets.reads.fragment_store import DamagedStore, FragmentStore
from lb_assets.reads.scan import scan_to_store
from lb_assets.workspace.cache import SampleTask

OnProgress = Callable[[int], object]


def run_sample_task(task: SampleTask, threads: int = 1, on_progress: OnProgress = int) -> None:
    """Fill the sample's cache entries. Input that cannot be used is recorded, so it is not read twice."""
    try:
        reference = Reference(task.settings.reference, task.cache) if task.settings.reference else None
        _check_settings(task.assays, task.settings, _check_headers(task.reads, reference), reference)
        try:
            _measure_from_cache(task, reference, threads, on_progress)
        except DamagedStore as error:
            if error.args[0].parent != task.entry:
                raise
            task.store.unlink()
            _measure_from_cache(task, reference, threads, on_progress)
    except DamagedStore as error:
        write_text(task.failure_file, f"{Path(*error.args[0].parts[-2:])} fails its checksums. Make that output again.")
    except InputError as error:
        write_text(task.failure_file, str(error))


def _check_headers(reads: Sequence[tuple[Path, FileKind]], reference: Reference | None) -> dict[str, int]:
    """Refuse a wrong or missing reference before the long read. Returns the contig lengths in the headers."""
    lengths: dict[str, int] = {}
    for path, kind in reads:
        if kind in ALIGNMENT_KINDS:
            require_complete(path, kind)
            header = read_header(path, kind)
            lengths |= header.lengths
            if reference:
                reference.check_header(path.name, header.lengths, header.md5s)
            elif kind == "cram" and header.md5s:
                raise InputError(f"{path.name} is a CRAM without its reference. Pass --reference, as FASTA or 2bit.")
        elif kind == "fragment_store":
            for source in FragmentStore(path).index.sources:
                if any(lengths.setdefault(contig, length) != length for contig, length in source.lengths.items()):
                    raise InputError(f"{source.name} is on another genome build than its sample's other files.")
                if reference:
                    reference.check_header(source.name, source.lengths, source.md5s)
    return lengths


def _check_settings(
    assays: Iterable[str], settings: AssaySettings, lengths: dict[str, int], reference: Reference | None
) -> None:
    """Let the assays refuse their own options before the long read, such as sites of another build."""
    for check in filter(None, (FEATURE_BOOK[name].check_settings for name in assays)):
        check.load()(settings, lengths, reference)


def _measure_from_cache(task: SampleTask, reference: Reference | None, threads: int, on_progress: OnProgress) -> None:
    task.entry.mkdir(parents=True, exist_ok=True)
    if not task.store.exists():
        methylation = (task.chemistry, reference) if task.chemistry and reference else None
        scan_to_store(task.reads, task.store, threads=threads, on_progress=on_progress, methylation=methylation)
    for assay in task.assays:
        if not (task.folder(assay) / SUMMARY_FILE).exists():
            with tempfile.TemporaryDirectory(dir=task.entry, prefix=".") as name:
                measure_store(assay, task.store, Path(name) / assay, reference, task.settings, threads)
                try:
                    (Path(name) / assay).rename(task.folder(assay))
                except OSError:
                    # Another run finished the same entry first, or part of an old one is in the way.
                    if not (task.folder(assay) / SUMMARY_FILE).exists():  # a finished one may be being read
                        shutil.copytree(Path(name) / assay, task.folder(assay), dirs_exist_ok=True)


def measure_store(
    assay: str, store: Path, folder: Path, reference: Reference | None, settings: AssaySettings, threads: int = 1
) -> SampleSummary:
    """Write one assay's tables and `summary.json` into `folder`."""
    folder.mkdir(exist_ok=True)
    measure = FEATURE_BOOK[assay].measure_sample
    assert measure, f"{assay} does not read fragment stores"
    summary = measure.load()(FragmentStore(store, threads), folder, reference=reference, settings=settings)
    write_text(folder / SUMMARY_FILE, summary.model_dump_json(indent=2))
    return summary


def scan_file(
    path: Path,
    kind: FileKind,
    store: Path,
    settings: AssaySettings,
    cache: Path | None,
    workers: int | None,
    on_progress: OnProgress,
    *,
    assays: Iterable[str] = (),
    chemistry: Chemistry | None = None,
) -> Reference | None:
    """Write the store of one file, outside the cache, and return the reference that its header was checked against."""
    genome = Reference(settings.reference, cache_folder(cache)) if settings.reference else None
    _check_settings(assays, settings, _check_headers([(path, kind)], genome), genome)
    methylation = (chemistry, genome) if chemistry and genome else None
    scan_to_store(
        [(path, kind)], store, threads=scan_threads(workers), on_progress=on_progress, methylation=methylation
    )
    return genome
