"""Where a sample's store and measures are cached. Keys cover input identity, parameters and code version."""

from pathlib import Path

from pydantic import BaseModel

from lb_assets.assays.records import SUMMARY_FILE
from lb_assets.assays.registry import FEATURE_BOOK
from lb_assets.formats.files import digest, file_identity
from lb_assets.formats.kinds import FileKind
from lb_assets.workspace.home import cache_folder
from lb_assets.workspace.options import Options
from lb_assets.workspace.state import DataState, Sample

SCAN_VERSION = 1  # raise with any change to what the scan keeps
STORE_FILE = "fragments.store"


class SampleTask(BaseModel):
    """All that a worker needs to scan and measure one sample."""

    sample_id: str
    reads: list[tuple[Path, FileKind]]
    size: int
    reference: Path | None
    min_mapq: int | None
    assays: list[str]
    cache: Path
    reads_key: str
    parameters_key: str

    @property
    def store(self) -> Path:
        return self.cache / "samples" / self.reads_key / STORE_FILE

    @property
    def failure_file(self) -> Path:
        return self.store.with_name(f"{self.parameters_key}.failed")

    def folder(self, assay: str) -> Path:
        return self.store.with_name(f"{assay}-{FEATURE_BOOK[assay].version}-{self.parameters_key}")

    @property
    def is_measured(self) -> bool:
        return all((self.folder(assay) / SUMMARY_FILE).exists() for assay in self.assays)

    @property
    def is_complete(self) -> bool:
        return self.is_measured and self.store.exists()


def sample_task(state: DataState, sample: Sample) -> SampleTask:
    options = Options.model_validate(state.options)
    reads = [(state.locate(name), kind) for name, kind in sample.reads.items()]
    return SampleTask(
        sample_id=sample.sample_id,
        reads=reads,
        size=sum(path.stat().st_size for path, _ in reads),
        reference=state.reference,
        min_mapq=options.min_mapq,
        assays=[name for name in state.signal_families if FEATURE_BOOK[name].reads_fragment_store],
        cache=cache_folder(options.cache),
        reads_key=digest(SCAN_VERSION, [(path.name, file_identity(path)) for path, _ in reads]),
        parameters_key=digest(state.reference and file_identity(state.reference), options.min_mapq),
    )
