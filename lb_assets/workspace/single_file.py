"""What the commands for one file share: its options, its kind, its figures, and a folder written all or none."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lb_assets.assay.blocks import Picture
from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.records import SUMMARY_FILE, AssayInput, AssayOutput, DataFile, SampleSummary
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.assay.settings import AssaySettings
from lb_assets.errors import InputError
from lb_assets.formats.alignments.chemistry import Chemistry, chemistry_of
from lb_assets.formats.files import write_text
from lb_assets.formats.kinds import CALLS_KIND, READ_KINDS, FileKind
from lb_assets.home import cache_folder, is_result_folder
from lb_assets.options import Settings, parse_options
from lb_assets.pages.files import PAGES_FOLDER
from lb_assets.processors import scan_threads
from lb_assets.reads.fragment_store import FragmentStore
from lb_assets.study.model import Study
from lb_assets.survey.readers import claim_file
from lb_assets.survey.reads import describe_read_file
from lb_assets.survey.sample_output import (
    COPY_PREFIX,
    RECORD_FILE,
    STORE_FILE,
    UNFINISHED,
    KnownFile,
    SampleOutput,
    content_key,
)
from lb_assets.workspace.sample_scan import OnProgress, measure_store, scan_file


def read_settings(options: dict[str, Any]) -> Any:
    """The options of a command, as an instance of every assay's settings."""
    stated = {name: value for name, value in options.items() if value not in (None, ())}
    settings = parse_options(stated, base=Path.cwd(), source="Options")
    settings.require_files()
    return settings


def sample_name(path: Path) -> str:
    return path.name.partition(".")[0] or path.name


def file_kind(path: Path, accepted: tuple[FileKind, ...], wanted: str) -> FileKind:
    found = claim_file(path)
    kind = found.if_listed or found.kind
    if found.damage or kind not in accepted:
        remark = found.reason or f"a {found.kind.replace('_', ' ')} file"
        raise found.damage or InputError(f"{path.name} is not {wanted}: {remark}.")
    return kind


@contextmanager
def staged(
    out: Path, command: str, source: DataFile, settings: AssaySettings, chemistry: Chemistry | None = None
) -> Iterator[Path]:
    """A folder whose files replace those that `command` wrote into `out` before, with `summary.json` last.

    The caller writes the store of a file of reads into it. Any other `source` is copied.
    With a `chemistry`, it writes the call store too.
    """
    if is_result_folder(out):
        raise InputError(f"{out} holds the results of a cohort. Choose another --out.")
    if (out / SUMMARY_FILE).exists() and not any((out / name).exists() for name in (RECORD_FILE, STORE_FILE)):
        raise InputError(f"{out} already holds {SUMMARY_FILE}, which would be overwritten. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    earlier = None
    with suppress(FileNotFoundError, ValidationError):  # a damaged output may be made again
        earlier = SampleOutput.model_validate_json((out / RECORD_FILE).read_bytes())
    if earlier and earlier.command != command:
        raise InputError(f"{out} holds the results of lb {earlier.command}. Choose another --out.")
    with tempfile.TemporaryDirectory(dir=out, prefix=UNFINISHED) as name:
        yield Path(name)
        record = _record(Path(name), command, source, settings).model_copy(update={"chemistry": chemistry})
        for stale in (SUMMARY_FILE, *(earlier.files if earlier else ())):
            within = out / PAGES_FOLDER if stale.startswith(f"{PAGES_FOLDER}/") else out
            (within / Path(stale).name).unlink(missing_ok=True)
        write_text(out / RECORD_FILE, record.model_dump_json(indent=2))
        for file in sorted(record.files, key=SUMMARY_FILE.__eq__):
            (out / file).parent.mkdir(exist_ok=True)
            Path(name, file).replace(out / file)


def _record(staging: Path, command: str, source: DataFile, settings: AssaySettings) -> SampleOutput:
    kept = staging / STORE_FILE
    if source.kind not in READ_KINDS:
        kept = shutil.copyfile(source.path, staging / f"{COPY_PREFIX}{source.path.name}")
    resources = defaultdict(list)
    for path, option in settings.files().items():
        resources[option].append(KnownFile(path=path.resolve(), key=content_key(path)))
    header = describe_read_file(source.path.name, source.path, source.kind, "")
    return SampleOutput(
        command=command,
        kind=source.kind,
        source=KnownFile(path=Path(source.path.name), key=content_key(source.path)),
        kept=KnownFile(path=Path(kept.name), key=content_key(kept)),
        samples=sorted(header.samples),
        read_groups=sorted(header.read_groups),
        lengths=header.lengths,
        resources=resources,
        options=settings.model_dump(mode="json", include=Settings.model_fields.keys() - resources, exclude_none=True),
        files=sorted(file.relative_to(staging).as_posix() for file in staging.rglob("*") if file.is_file()),
    )


def measure_reads(
    source: DataFile,
    staging: Path,
    assays: Iterable[str],
    settings: AssaySettings,
    cache: Path | None,
    workers: int | None,
    on_progress: OnProgress,
    plot: bool,
    chemistry: Chemistry | None = None,
) -> SampleSummary:
    """Scan one file, and write the tables of those of the `assays` that apply, with one summary of them all."""
    path, kind, store = source.path, source.kind, staging / STORE_FILE
    specs = [FEATURE_BOOK[name] for name in assays if FEATURE_BOOK[name].applies({kind, CALLS_KIND}, settings)]
    names = [spec.name for spec in specs]
    genome = scan_file(path, kind, store, settings, cache, workers, on_progress, assays=names, chemistry=chemistry)
    index = FragmentStore(store).index
    if chemistry and index.layout == "long_reads" and not index.chunks:  # all are too long to be fragments
        specs = [spec for spec in specs if CALLS_KIND in spec.accepts]
    given = AssayInput(settings, cache_folder(cache), {"sample": staging})
    summaries, pictures = [], []
    for spec in specs:
        summaries.append(measure_store(spec.name, store, staging, genome, settings, scan_threads(workers)))
        if plot:
            pictures += draw_sample(spec, spec.collect.load()(given), "sample", staging)
    summary, *others = summaries
    for other in others:
        summary.measures.update(other.measures)
        summary.not_assessed |= other.not_assessed
        summary.qc_flags |= other.qc_flags
        summary.notes += other.notes
    if not chemistry and chemistry_of(path, kind, None):
        summary.notes.append("These reads carry methylation too. lb methylation measures both in one pass.")
    if plot:
        from lb_assets.pages.single import write_sample_page

        write_sample_page(staging, sample_name(path), summary, specs, {}, pictures)
    write_text(staging / SUMMARY_FILE, summary.model_dump_json(indent=2))
    return summary


def draw_sample(spec: FeatureSpec, output: AssayOutput, sample: str, folder: Path) -> list[Picture]:
    """Draw the assay's figures beside its tables, as those of a cohort of one."""
    import polars as pl

    from lb_assets.cohort.data import Cohort
    from lb_assets.cohort.plots import figure_style

    matrices = {matrix.info.name: matrix for matrix in output.matrices}
    samples = pl.DataFrame([{"sample_id": sample} | output.measures[sample]])
    pictures = []
    with figure_style():
        for drawing in (
            spec.draw_figures.load()(Cohort(samples, Study(), matrices, output.tables)) if spec.draw_figures else ()
        ):
            pictures.append(Picture(folder / f"{drawing.name}.png", drawing.title, drawing.caption.strip()))
            drawing.save(pictures[-1].path)
    return pictures
