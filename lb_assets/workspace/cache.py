"""Where a sample's store and measures are cached. Keys cover input identity, parameters and code version."""

from pathlib import Path

from pydantic import BaseModel

from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.records import SUMMARY_FILE
from lb_assets.assay.registry import FEATURE_BOOK, outside_code
from lb_assets.assay.settings import AssaySettings
from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.files import digest, file_identity
from lb_assets.formats.kinds import CALLS_KIND, FileKind
from lb_assets.options import Settings
from lb_assets.survey.sample_output import SCAN_VERSION, STORE_FILE
from lb_assets.survey.state import DataState, Sample


class SampleTask(BaseModel):
    """All that a worker needs to scan and measure one sample. `assays` have the key of their settings."""

    sample_id: str
    reads: list[tuple[Path, FileKind]]
    size: int
    settings: Settings
    assays: dict[str, str]
    cache: Path
    reads_key: str
    chemistry: Chemistry | None = None  # if the scan is to call methylation

    @property
    def entry(self) -> Path:
        return self.cache / "samples" / self.reads_key

    @property
    def store(self) -> Path:
        """That of an output is read where it is, unless it is one of several lanes."""
        (path, kind), *lanes = self.reads
        return path if kind == "fragment_store" and not lanes else self.entry / STORE_FILE

    @property
    def failure_file(self) -> Path:
        return self.entry / f"{digest(self.assays)}.failed"

    def folder(self, assay: str) -> Path:
        return self.entry / f"{assay}-{self.assays[assay]}"

    @property
    def is_measured(self) -> bool:
        return all((self.folder(assay) / SUMMARY_FILE).exists() for assay in self.assays)

    @property
    def is_complete(self) -> bool:
        return self.is_measured and self.store.exists()


def sample_task(state: DataState, sample: Sample) -> SampleTask:
    settings = state.settings(sample)
    reads = [(state.locate(name), kind) for name, kind in sample.reads.items()]
    specs = [FEATURE_BOOK[name] for name in state.signal_families if FEATURE_BOOK[name].scans(sample)]
    chemistry = sample.chemistry if any(CALLS_KIND in spec.accepts for spec in specs) else None
    of_calls = [chemistry, settings.reference and file_identity(settings.reference)] if chemistry else []
    return SampleTask(
        sample_id=sample.sample_id,
        reads=reads,
        size=sum(path.stat().st_size for path, _ in reads),
        settings=settings,
        assays={spec.name: _settings_key(spec, settings) for spec in specs},
        chemistry=chemistry,
        cache=state.cache,
        reads_key=digest(SCAN_VERSION, [(path.name, file_identity(path)) for path, _ in reads], *of_calls),
    )


def _settings_key(spec: FeatureSpec, settings: AssaySettings) -> str:
    files = [file_identity(path) for path in settings.files(spec.cached_by)]
    return digest(
        spec.version, [getattr(settings, name) for name in spec.cached_by], files, *outside_code([spec.name]).values()
    )
