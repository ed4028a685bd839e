"""One file in, one folder out, without Dagster: for Nextflow and Snakemake."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lb_assets.assays.records import SUMMARY_FILE, AssayInput, SampleSummary
from lb_assets.assays.registry import FEATURE_BOOK
from lb_assets.assays.settings import AssaySettings
from lb_assets.errors import InputError
from lb_assets.formats.files import write_text
from lb_assets.formats.kinds import READ_KINDS, FileKind
from lb_assets.formats.recognise import recognise
from lb_assets.formats.reference import Reference
from lb_assets.formats.scan import scan_to_store
from lb_assets.workspace.cache import STORE_FILE
from lb_assets.workspace.home import cache_folder
from lb_assets.workspace.options import parse_options
from lb_assets.workspace.processors import MAX_THREADS, usable_processors
from lb_assets.workspace.registry import is_result_folder
from lb_assets.workspace.sample_scan import OnProgress, check_headers, check_settings, measure_store

FRAGMENT_ASSAYS = ("fragmentomics", "nucleosomes")
_WRITTEN = ".written-by-{}.json"


def measure_file(
    path: Path,
    out: Path,
    *,
    cache: Path | None = None,
    workers: int | None = None,
    on_progress: OnProgress = int,
    **options: Any,
) -> SampleSummary:
    """Write one file's fragment store, tables and `summary.json` into `out`, all or none.

    `options` are those of `lb fragments`, such as `reference`.
    """
    settings = read_settings(options)
    kind = file_kind(path, READ_KINDS, "a BAM, CRAM, SAM or fragment file")
    with staged(out, "fragments") as staging:
        assays = [name for name in FRAGMENT_ASSAYS if FEATURE_BOOK[name].applies({kind}, settings)]
        genome = scan_file(path, kind, staging / STORE_FILE, settings, cache, workers, on_progress, assays=assays)
        summary, *others = [measure_store(name, staging / STORE_FILE, staging, genome, settings) for name in assays]
        if settings.sites or settings.tss:
            _draw_sample("nucleosomes", staging, settings, cache_folder(cache))
        for other in others:
            summary.measures.update(other.measures)
            summary.not_assessed |= other.not_assessed
            summary.qc_flags |= other.qc_flags
            summary.notes += other.notes
        write_text(staging / SUMMARY_FILE, summary.model_dump_json(indent=2))
    return summary


def _draw_sample(assay: str, folder: Path, settings: AssaySettings, cache: Path) -> None:
    """Draw the assay's figures beside its tables, as those of a cohort of one."""
    import polars as pl

    from lb_assets.cohort.data import Cohort
    from lb_assets.cohort.plots import figure_style

    spec, given = FEATURE_BOOK[assay], AssayInput(settings, cache, {"sample": folder})
    output = spec.code("cohort").collect(given)
    matrices = {matrix.info.name: matrix for matrix in output.matrices}
    cohort = Cohort(pl.DataFrame({"sample_id": ["sample"]}), {}, given.design, matrices, output.tables)
    with figure_style():
        for drawing in spec.code("figures").draw_figures(cohort):
            drawing.save(folder / f"{drawing.name}.png")


def read_settings(options: dict[str, Any]) -> AssaySettings:
    stated = {name: value for name, value in options.items() if value not in (None, ())}
    settings = parse_options(stated, base=Path.cwd(), source="Options")
    settings.require_files()
    return settings


def file_kind(path: Path, accepted: tuple[FileKind, ...], wanted: str) -> FileKind:
    found = recognise(path)
    kind = found.if_listed or found.kind
    if found.damage or kind not in accepted:
        remark = found.remark or f"a {found.kind.replace('_', ' ')} file"
        raise InputError(found.damage or f"{path.name} is not {wanted}: {remark}.")
    return kind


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
) -> Reference | None:
    """Write the store, and return the reference that its header was checked against."""
    genome = Reference(settings.reference, cache_folder(cache)) if settings.reference else None
    check_settings(assays, settings, check_headers([(path, kind)], genome), genome)
    threads = min(workers or usable_processors(), MAX_THREADS)
    scan_to_store([(path, kind)], store, threads=threads, on_progress=on_progress)
    return genome


@contextmanager
def staged(out: Path, command: str) -> Iterator[Path]:
    """A folder whose files replace those that `command` wrote into `out` before, with `summary.json` last."""
    if is_result_folder(out):
        raise InputError(f"{out} holds the results of a cohort. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    manifest = out / _WRITTEN.format(command)
    for other in set(out.glob(_WRITTEN.format("*"))) - {manifest}:
        raise InputError(f"{out} holds the results of lb {other.stem.rpartition('-')[2]}. Choose another --out.")
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as name:
        yield Path(name)
        written = sorted(Path(name).iterdir(), key=lambda file: file.name == SUMMARY_FILE)
        for earlier in (SUMMARY_FILE, *(json.loads(manifest.read_text()) if manifest.exists() else ())):
            (out / Path(earlier).name).unlink(missing_ok=True)
        write_text(manifest, json.dumps([file.name for file in written]))
        for file in written:
            file.replace(out / file.name)
