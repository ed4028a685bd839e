"""A study is people: patients have draws, draws have samples, and samples have files and measures.

Only samples, events and the design are stored. Patients and draws follow from them, here and nowhere else, so a changed
copy of a study can never disagree with itself.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.kinds import CALLS_KIND, FileKind
from lb_assets.formats.tables.table import NUMBER
from lb_assets.study.design import Design, Duplicate
from lb_assets.study.matrix_info import MatrixSource

Material = Literal["white_cells", "tissue"]


class SampleFile(BaseModel, frozen=True):
    """A file of a sample. `part` is the sample's name in a file that can hold several."""

    name: str
    kind: FileKind
    part: str | None = None


class Sample(BaseModel, frozen=True):
    """One specimen or library, with its data and its row of the sheet.

    `reads` are the files to scan, `tables` hold its features and `files` its other data. `cells` are its row, with
    those of its draw and its patient. `measures` are known once the assays have run, and are None where one was not
    assessed. `reason` tells the reader why it is not `ok`; no code reads it.
    """

    sample_id: str
    status: Literal["ok", "failed", "excluded"] = "ok"
    reason: str = ""
    reads: dict[str, FileKind] = {}
    tables: list[str] = []
    files: list[SampleFile] = []
    result_table: str | None = None  # the file of which its row, with results or outcomes, is all its data
    genome_build: str | None = None
    chemistry: Chemistry | None = None  # how its reads carry methylation
    has_calls: bool = False  # whether that can be called, which takes a reference
    cells: dict[str, str] = {}
    measures: dict[str, float | str | None] = {}
    material: Material | None = None  # of white cells and tumour tissue, which are not compared with plasma
    control: str | None = None  # its kind, if an assay took it for a control and no subject: "qc", "blank", "input"
    outside_subset: bool = False
    withheld_from: list[str] = []  # assays that must not read it, since another reads it in their place
    settings: dict[str, str | None] = {}  # options that hold for it alone
    protocol: str | None = None  # how its library was made, if an assay took its reads or tracks for no plain ones
    library_kind: str = ""  # the same in full, as with an antibody: different kinds are never pooled
    control_for: list[str] | None = None  # the samples whose control it is, or none for a pool

    @property
    def kinds(self) -> set[FileKind]:
        kinds = {*self.reads.values(), *(file.kind for file in self.files), *([CALLS_KIND] if self.has_calls else [])}
        return kinds | {"table"} if self.tables else kinds | {"results"} if self.result_table else kinds

    def measure(self, name: str) -> float | str | None:
        """One of ours, or else a result that was computed elsewhere and stands in the sheet's column of that name."""
        if name in self.measures:
            return self.measures[name]
        cell = self.cells.get(name)
        return float(cell) if cell and NUMBER.fullmatch(cell) and "," not in cell else cell

    def changed(self, **fields: Any) -> "Sample":
        """A copy with these fields, which shares the others."""
        return self.model_copy(update=fields)

    def without_cell(self, column: str) -> "Sample":
        """A copy in which this column's value is missing."""
        return self.changed(cells={name: cell for name, cell in self.cells.items() if name != column})

    def excluded(self, reason: str, **fields: Any) -> "Sample":
        """A copy that is left out of the analysis."""
        return self.changed(status="excluded", reason=reason, **fields)

    def failed(self, reason: str) -> "Sample":
        """A copy that cannot be analysed."""
        return self.changed(status="failed", reason=reason)


class Event(BaseModel, frozen=True):
    """Something that happened to a patient, such as a therapy or a scan. `patient` is a `Patient.name`.

    `start` and `end` are the cells of `table`: numbers or dates. It has no `end` if it is a point in time, or is
    `ongoing`. `unit` is that of the numbers, such as `days`, where their heading or their format says so.
    """

    patient: str
    kind: str
    label: str | None = None
    start: str
    end: str | None = None
    ongoing: bool = False
    unit: str | None = None
    table: str = ""


@dataclass(frozen=True)
class Draw:
    """What was taken from one patient at one time. Its samples are replicates, or are for different assays.

    `patient` is a `Patient.key`, and `time` is the sheet's cell. Samples are told apart by the ID of their draw, or
    else by its time: those of a patient that have neither are one draw.
    """

    patient: str
    time: str | None
    samples: tuple[str, ...]


@dataclass(frozen=True)
class Patient:
    """One person. `name` is their ID in the sheet or, if it gives none, that of their sample.

    `key` is unique, even where a patient and a sample share a name. `companions` are their white cells and tissue.
    """

    key: str
    name: str
    draws: tuple[Draw, ...]
    samples: tuple[str, ...]
    companions: tuple[Sample, ...] = ()


@dataclass(frozen=True)
class Study:
    """Every sample that the folder or its sheet names, and the design that makes patients and draws of them.

    `columns` are the sheet's, in order. `duplicates` are the samples that were found to be one person's although the
    sheet keeps them apart. `same_person` has the key of each person that was merged into another.
    """

    samples: Sequence[Sample] = ()
    columns: Sequence[str] = ()
    design: Design = field(default_factory=Design)
    matrices: Sequence[MatrixSource] = ()
    events: Sequence[Event] = ()
    duplicates: Sequence[Duplicate] = ()
    same_person: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_sheet(cls, sheet: Mapping[str, Mapping[str, str]], design: Design | None = None) -> "Study":
        """The study of these rows, by sample ID."""
        samples = [Sample(sample_id=name, cells=dict(cells)) for name, cells in sheet.items()]
        columns = dict.fromkeys(column for cells in sheet.values() for column in cells)
        return cls(samples, list(columns), design or Design())

    @cached_property
    def by_id(self) -> Mapping[str, Sample]:
        return {sample.sample_id: sample for sample in self.samples}

    @cached_property
    def usable(self) -> Sequence[Sample]:
        """The samples that are analysed."""
        return [sample for sample in self.samples if sample.status == "ok"]

    @cached_property
    def sheet(self) -> Mapping[str, Mapping[str, str]]:
        """The cells of each analysed sample."""
        return {sample.sample_id: sample.cells for sample in self.usable}

    @property
    def protocol(self) -> str | None:
        """That of the first analysed library or table that is no plain one."""
        protocols = [sample.protocol for sample in self.usable] + [source.protocol for source in self.matrices]
        return next(filter(None, protocols), None)

    def cell(self, sample: str, column: str | None) -> str | None:
        """None for a missing value, and for a role that no column has."""
        known = self.by_id.get(sample)
        return known.cells.get(column) if known and column else None

    def patient_id(self, sample: str) -> str | None:
        """What the sheet calls a sample's patient."""
        return self.cell(sample, self.design.patient)

    def patient_name(self, sample: str) -> str:
        """What results call a sample's patient. One without a patient goes by the ID of its person's sample."""
        return self.patient_id(sample) or self.person(sample).partition(" ")[2]

    def time(self, sample: str) -> str | None:
        """When a sample was drawn, as the sheet has it."""
        return self.cell(sample, self.design.time)

    def is_validation(self, sample: str) -> bool:
        """Whether a sample is in the validation set, from which nothing is learned."""
        return self.cell(sample, self.design.split) in self.design.validation

    def person(self, sample: str) -> str:
        """The `Patient.key` of any sample. One without a patient is a person of its own."""
        patient = self.patient_id(sample)
        key = f"patient {patient}" if patient else f"sample {sample}"
        return self.same_person.get(key, key)

    def draw(self, sample: str) -> tuple[str, str | None]:
        """A key that the samples of one draw share."""
        return self.person(sample), self.cell(sample, self.design.draw) or self.time(sample)

    @cached_property
    def patients(self) -> Mapping[str, Patient]:
        """The people who have an analysed sample, by key, in the order of their samples."""
        samples: dict[str, list[str]] = defaultdict(list)
        companions: dict[str, list[Sample]] = defaultdict(list)
        for sample in self.samples:
            if sample.status == "ok":
                samples[self.person(sample.sample_id)].append(sample.sample_id)
            elif sample.material:
                companions[self.person(sample.sample_id)].append(sample)
        return {
            key: Patient(key, key.partition(" ")[2], self._draws(key, own), tuple(own), tuple(companions.get(key, ())))
            for key, own in samples.items()
        }

    @property
    def draws(self) -> list[Draw]:
        return [draw for patient in self.patients.values() for draw in patient.draws]

    def _draws(self, person: str, samples: list[str]) -> tuple[Draw, ...]:
        draws = defaultdict(list)
        for sample in samples:
            draws[self.draw(sample)].append(sample)
        return tuple(Draw(person, self.time(own[0]), tuple(own)) for own in draws.values())

    def measure(self, draw: Draw, name: str) -> float | str | None:
        """A draw's result: the mean of its replicates' numbers, or the call on which they agree."""
        results = [result for sample in draw.samples if (result := self.by_id[sample].measure(name)) is not None]
        numbers = [result for result in results if not isinstance(result, str)]
        if numbers and len(numbers) == len(results):
            return fmean(numbers)
        return results[0] if len(set(results)) == 1 else None

    def analysed_matrices(self, controls: Iterable[str] = ()) -> list[MatrixSource]:
        """The tables of features, without the samples that are excluded, except `controls`."""
        kept = {*self.sheet, *controls}
        return [own for source in self.matrices if (own := source.of_samples(kept)).parts]

    def with_samples(self, changed: Iterable[Sample]) -> "Study":
        """A copy in which each of these stands in place of the sample with its ID. New ones come last."""
        return replace(self, samples=list({**self.by_id, **{sample.sample_id: sample for sample in changed}}.values()))

    def of_samples(self, chosen: Container[str]) -> "Study":
        """A copy without the other samples."""
        return replace(self, samples=[sample for sample in self.samples if sample.sample_id in chosen])

    def with_column(self, column: str, cells: Mapping[str, str]) -> "Study":
        """A copy whose sheet has one more column, with these cells by sample."""
        known = (sample for sample in self.samples if sample.sample_id in cells)
        study = self.with_samples(s.changed(cells={**s.cells, column: cells[s.sample_id]}) for s in known)
        return replace(study, columns=list(dict.fromkeys([*self.columns, column])))

    def with_design(self, **roles: Any) -> "Study":
        """A copy whose design has these fields."""
        return replace(self, design=self.design.changed(**roles))

    def with_same_people(self, pairs: Iterable[Sequence[str]]) -> "Study":
        """A copy in which the people of each pair of samples are one."""
        merged_into = dict(self.same_person)

        def root(person: str) -> str:
            while person in merged_into:
                person = merged_into[person]
            return person

        for pair in pairs:
            kept, merged = (root(self.person(sample)) for sample in pair)
            if kept != merged:
                merged_into[merged] = kept
        return replace(self, same_person={person: root(person) for person in merged_into})

    def with_duplicates(self, duplicates: Sequence[Duplicate]) -> "Study":
        """A copy with its duplicates, each pair as one person unless the samples were declared independent."""
        pairs = [] if self.design.independent else [duplicate.samples for duplicate in duplicates]
        return replace(self.with_same_people(pairs), duplicates=duplicates)
