"""What an assay is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

from lb_assets.assay.findings import Finding, ResultSignal
from lb_assets.assay.settings import AssaySettings
from lb_assets.formats.alignments.chemistry import CONVERTING
from lb_assets.formats.kinds import ALIGNMENT_KINDS, FileKind
from lb_assets.stored import Stored
from lb_assets.study.design import Design
from lb_assets.study.matrix_info import MatrixInfo, MatrixSource
from lb_assets.study.model import Material, Sample, Study
from lb_assets.wording import counted, listing

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.data import Matrix
    from lb_assets.formats.reference import Reference

SUMMARY_FILE = "summary.json"
Measures = dict[str, int | float | str | None]
Settings_co = TypeVar("Settings_co", bound=AssaySettings, default=AssaySettings, covariant=True)


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class InputFile(BaseModel):
    name: str
    size: int
    checksum: str


class SampleSummary(Stored):
    """One sample's `summary.json`. Its measures are further keys at the top level."""

    model_config = ConfigDict(extra="allow")

    genome_build: str | None = None
    layout: str | None = None
    min_mapq: int | None = None
    motif_min_mapq: int | None = None
    duplicates: str | None = None
    inputs: list[InputFile] = []
    not_assessed: dict[str, str] = {}
    qc_flags: dict[str, str] = {}
    notes: list[str] = []

    @property
    def measures(self) -> Measures:
        return self.model_extra or {}


def read_summary(folder: Path) -> SampleSummary:
    return SampleSummary.model_validate_json((folder / SUMMARY_FILE).read_bytes())


class DataFile(NamedTuple):
    """`part` is the sample's name in a file that can hold several."""

    path: Path
    kind: FileKind
    part: str | None = None


class Companion(NamedTuple):
    """A patient's white cells or tumour tissue. Its reads are in `AssayInput.alignments`."""

    sample_id: str
    material: Material
    files: list[DataFile]


@dataclass(frozen=True)
class AssayInput(Generic[Settings_co]):
    """`sample_folders` hold what `measure_sample` wrote. `locate` finds the files of `matrices`.

    `sample_files` are the other files that the contract accepts. `study` has the analysed samples, the controls that
    this assay reads, and the patients' white cells and tissue.
    """

    settings: Settings_co
    cache: Path
    sample_folders: dict[str, Path] = field(default_factory=dict)
    sample_files: dict[str, list[DataFile]] = field(default_factory=dict)
    matrices: list[MatrixSource] = field(default_factory=list)
    locate: Callable[[str], Path] = Path
    taken_names: set[str] = field(default_factory=set)
    study: Study = field(default_factory=Study)
    genome_build: str | None = None
    side_files: list[Path] = field(default_factory=list)

    @cached_property
    def reference(self) -> "Reference | None":
        from lb_assets.formats.reference import Reference

        return Reference(self.settings.reference, self.cache) if self.settings.reference else None

    @property
    def design(self) -> Design:
        return self.study.design

    @cached_property
    def sheet(self) -> dict[str, dict[str, str]]:
        """The cells of each analysed sample and control."""
        return {sample.sample_id: sample.cells for sample in self.study.samples if not sample.material}

    @cached_property
    def controls(self) -> dict[str, Sample]:
        """The controls that this assay reads, by their IDs."""
        return {sample.sample_id: sample for sample in self.study.samples if sample.control}

    @cached_property
    def protocols(self) -> dict[str, str]:
        """The protocol of each analysed library that is no plain one."""
        return {sample.sample_id: sample.protocol for sample in self.study.usable if sample.protocol}

    @cached_property
    def companions(self) -> dict[str, list[Companion]]:
        """The white cells and tissue of each analysed sample's patient, if they have any."""
        return {
            sample.sample_id: [
                Companion(other.sample_id, other.material, self.files_of(other)) for other in others if other.material
            ]
            for sample in self.study.usable
            if (others := self.study.patients[self.study.person(sample.sample_id)].companions)
        }

    @cached_property
    def alignments(self) -> dict[str, list[DataFile]]:
        """The BAM, CRAM and SAM files of analysed samples and of companions: several for lanes.

        Converted reads are left out: each converted cytosine would pass for a mutation.
        """
        found = {
            sample.sample_id: [
                DataFile(self.locate(name), kind) for name, kind in sample.reads.items() if kind in ALIGNMENT_KINDS
            ]
            for sample in self.study.samples
            if (sample.status == "ok" or sample.material) and sample.chemistry not in CONVERTING
        }
        return {sample: files for sample, files in found.items() if files}

    def files_of(self, sample: Sample) -> list[DataFile]:
        return [DataFile(self.locate(file.name), file.kind, file.part) for file in sample.files]

    def cell(self, sample: str, column: str | None) -> str | None:
        return self.study.cell(sample, column)

    def tables_of(self, spec: _Named) -> list[MatrixSource]:
        return [source for source in self.matrices if source.assay == spec.name]

    def exports(self) -> dict[Path, dict[str, str]]:
        """Each of `sample_files`, with the ID of each analysed sample by its name in that file."""
        named: dict[Path, dict[str, str]] = {}
        for sample_id, files in self.sample_files.items():
            for file in files:
                named.setdefault(file.path, {})[file.part or sample_id] = sample_id
        return named


@dataclass(frozen=True)
class AssayOutput:
    """`notes` tell the reader what was done to this cohort; `methods` is a paragraph for a paper.

    `failed_samples` have a reason each. `exports` are files for the result folder, each with what writes it.
    """

    measures: dict[str, Measures]
    matrices: list["Matrix"] = field(default_factory=list)
    inputs: list[InputFile] = field(default_factory=list)
    methods: str = ""
    tables: dict[str, "pl.DataFrame"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    failed_samples: dict[str, str] = field(default_factory=dict)
    exports: dict[str, Callable[[Path], object]] = field(default_factory=dict)
    genome_build: str | None = None


@dataclass(frozen=True)
class AssayResults(Generic[Settings_co]):
    """The finished results, as one assay reads them to find its signals and to write its part of the report.

    `samples` has the rows of `samples.tsv` that are `ok`, and `tables` the tables of all assays and of the comparison.
    `measures` and `matrices` are the assay's own. `signals` are everyone's, once they have been found.
    """

    settings: Settings_co
    design: Design
    samples: "pl.DataFrame"
    tables: Mapping[str, "pl.DataFrame"]
    measures: Mapping[str, Measures] = field(default_factory=dict)
    matrices: Mapping[str, MatrixInfo] = field(default_factory=dict)
    paired: bool = False  # whether the groups were compared within people
    signals: Sequence[ResultSignal] = ()
    people: Mapping[str, str] = field(default_factory=dict)  # whose each sample is; given for the report

    def tally(self, calls: Mapping[str, bool]) -> str:
        """The positive calls of samples, as people and by group: "7 of 8 cancer and 1 of 56 healthy people".

        Samples outside the compared groups are counted apart, and only if one of them is positive.
        """
        labels, design = dict(self.samples["sample_id", "label"].rows()), self.design
        group_of = {sample: design.group_of(labels[sample]) or "" if design.compares else "" for sample in calls}
        grouped = {sample: call for sample, call in calls.items() if group_of[sample]} or calls
        others = [call for sample, call in calls.items() if sample not in grouped]
        rest = f", and in {counted(sum(others), 'sample')} of neither group" if any(others) else ""
        groups: dict[str, dict[str, bool]] = {design.case_name: {}, design.control_name: {}, "": {}}
        for sample, is_positive in grouped.items():
            own, person = groups[group_of[sample]], self.people.get(sample, sample)
            own[person] = own.get(person, False) or is_positive
        parts = listing(f"{sum(own.values()):,} of {len(own):,} {name}".strip() for name, own in groups.items() if own)
        if (people := sum(map(len, groups.values()))) == len(grouped):
            return f"{parts} {'sample' if people == 1 else 'samples'}{rest}"
        samples = f"{sum(grouped.values()):,} of {len(grouped):,} samples"
        return (f"{samples} of one person" if people == 1 else f"{parts} people (in {samples})") + rest

    def signals_of(self, finding: Finding) -> list[ResultSignal]:
        return [signal for signal in self.signals if signal.kind == finding.kind]


@dataclass(frozen=True)
class LookupSubjects:
    """What of an assay's results may be looked up in public databases.

    `genes` are symbols, the most telling first, by the words that say why, such as "gained or lost". `variants` are
    those of the `detected` ones that identify nobody, the most frequent first. Their columns are `variant`,
    `genome_build`, `chrom`, `pos`, `ref`, `alt`, `gene`, `protein` and `patients`.
    """

    genes: Mapping[str, Sequence[str]]
    variants: "pl.DataFrame | None" = None
    detected: int = 0
