"""The FeatureBook contract: the one description of an assay. Loading it imports no science library."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, computed_field, model_validator

from lb_assets.assay.blocks import Block
from lb_assets.assay.code import Code
from lb_assets.assay.findings import Audit, Finding, FollowUp, ResultSignal
from lb_assets.assay.headline import Statement
from lb_assets.assay.pages import PagePart, PatientResults
from lb_assets.assay.readers import AdjustStudy, ChooseResources, FileHead, MatrixHead, Reader, Review
from lb_assets.assay.records import AssayInput, AssayOutput, AssayResults, LookupSubjects, Measures, SampleSummary
from lb_assets.assay.settings import AssaySettings
from lb_assets.assay.standard import COHORT_FOLLOW_UPS, MONITORING_FOLLOW_UPS, TECHNICAL_CHECK
from lb_assets.formats.kinds import CALLS_KIND, FileKind
from lb_assets.study.model import Sample
from lb_assets.wording import listing

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.data import Cohort, Matrix
    from lb_assets.cohort.plots import Drawing
    from lb_assets.cohort.units import Units
    from lb_assets.formats.reference import Reference
    from lb_assets.reads.fragment_store import FragmentStore

Settings = Any  # an instance of the assay's own `FeatureSpec.options`


class CheckSettings(Protocol):
    def __call__(self, settings: Settings, lengths: Mapping[str, int], reference: "Reference | None", /) -> None:
        """Before the long scan, raise an `InputError` for options that do not fit contigs of these lengths."""


class MeasureSample(Protocol):
    def __call__(
        self, store: "FragmentStore", folder: Path, /, *, reference: "Reference | None", settings: Settings
    ) -> SampleSummary:
        """Measure one sample's fragments, in a worker process. What it writes into `folder` is cached."""


class Collect(Protocol):
    def __call__(self, given: AssayInput[Settings], /) -> AssayOutput:
        """The cohort's measures, matrices and tables. An `InputError` fails this assay alone."""


class DrawFigures(Protocol):
    def __call__(self, cohort: "Cohort", /) -> Iterable["Drawing"]:
        """Figures for its section of the report, beside that of its measures."""


class CompareGroups(Protocol):
    def __call__(self, cohort: "Cohort", units: "Units", contrast: "pl.DataFrame", /) -> Mapping[str, "pl.DataFrame"]:
        """Tables of further tests, from the people of the main comparison and its `contrast` of every feature."""


class MapGenes(Protocol):
    def __call__(self, cohort: "Cohort", matrix: "Matrix", settings: Settings, /) -> "pl.DataFrame":
        """`feature_id` with each of its `gene`s, or with `chrom`, `start` and `end`, which give the nearest gene."""


class GeneEvents(Protocol):
    def __call__(self, cohort: "Cohort", /) -> "pl.DataFrame":
        """`sample_id`, `event` and `gene` of things that are counted by gene, such as mutations: for gene sets."""


class DifferingRegions(Protocol):
    def __call__(self, tables: Mapping[str, "pl.DataFrame"], /) -> "pl.DataFrame | None":
        """Runs of differing sites, as `chrom`, `start`, `end`, `sites` and `difference`: each gets its nearest gene."""


class FindSignals(Protocol):
    def __call__(self, results: AssayResults[Settings], /) -> Iterable[ResultSignal]:
        """What its results show, as signals of the findings that it declares or of the standard ones."""


class Headline(Protocol):
    def __call__(self, results: AssayResults[Settings], /) -> Iterable[Statement]:
        """Its conclusions for the report's first screen, each with its figure, and the reasons to doubt them."""


class ReportBlocks(Protocol):
    def __call__(self, results: AssayResults[Settings], /) -> Iterable[Block]:
        """Paragraphs and tables for its section of the report."""


class PatientParts(Protocol):
    def __call__(self, patient: PatientResults, /) -> Iterable[PagePart]:
        """Tables and charts for one patient's page, beside those of its burden, measures and checks."""


class ChooseLookups(Protocol):
    def __call__(self, results: AssayResults[Settings], reference_build: str | None, /) -> LookupSubjects:
        """With `--lookups`, the genes and variants of its findings that may be sent to public databases."""


class BurdenRows(Protocol):
    def __call__(self, cohort: "Cohort", /) -> "pl.DataFrame":
        """`sample_id` and some of a `Burden`'s columns. It may add a `unit`, and a `target` for each series."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Measure(_Frozen):
    """One number for each sample: a column of `samples.tsv`. `style` is a Python format, `s` for text.

    If its 0 stands for not detected, as the measure `call` says, then `estimate` is the measure that has the value
    before that threshold. Means, tests and figures take that one in its place.
    """

    name: str
    title: str
    definition: str
    style: str = ".3f"
    unit: str = ""
    compared: bool = False
    headline: bool = False
    estimate: str = ""
    call: str = ""

    @property
    def value_column(self) -> str:
        return self.estimate or self.name

    def show(self, value: float | str | None) -> str:
        return "not assessed" if value is None else f"{value:{self.style}} {self.unit}".strip().replace("_", " ")


class Burden(_Frozen):
    """The assay's measure of how much tumour a draw shows, which becomes rows of `tables/monitoring.tsv`.

    `columns` names the measure behind each of `value`, `call` (detected, uncertain or not_detected), `low` and `high`
    (the 95% interval), `limit` (of detection) and `call_at_draw` (the call without the patient's later draws). `rows`
    computes them instead. The value times `to_tumour_fraction` can be set against other assays' values. Of several
    assays, the one with the lowest `usual_limit`, as a tumour fraction, leads.
    """

    name: str
    title: str
    unit: str = "fraction"
    columns: Mapping[Literal["value", "call", "low", "high", "limit", "call_at_draw"], str] = {}
    rows: Code[BurdenRows] | None = None
    to_tumour_fraction: float | None = None
    usual_limit: float = 1

    def read(self, cohort: "Cohort") -> "pl.DataFrame":
        """Its rows of the monitoring table, without patients and times."""
        import polars as pl

        columns = (pl.col(measure).alias(name) for name, measure in self.columns.items())
        rows = self.rows.load()(cohort) if self.rows else cohort.samples.select("sample_id", *columns)
        target = pl.col("target") if "target" in rows else pl.lit(None, pl.String)
        return rows.with_columns(
            measure=pl.concat_str(pl.lit(self.name), target, separator=":", ignore_nulls=True),
            title=pl.concat_str(pl.lit(self.title), target, separator=", ", ignore_nulls=True),
            unit=pl.col("unit") if "unit" in rows else pl.lit(self.unit),
            to_tumour_fraction=pl.lit(self.to_tumour_fraction, pl.Float64),
        )


class Artifact(_Frozen):
    """An output that must exist and have rows, unless it `needs` something that the dataset lacks."""

    kind: Literal["table", "matrix"]
    name: str
    needs: Literal["reference", "depth", "option"] | None = None


class QcCheck(_Frozen):
    """A range that a measure should lie in. A sample outside it is flagged, never dropped."""

    name: str
    measure: str
    low: float | None = None
    high: float | None = None
    meaning: str
    has_own_finding: bool = False  # so that it is not reported again as a failed check

    def passes(self, measures: Mapping[str, Any]) -> bool | None:
        """None when the measure was not assessed."""
        value = measures.get(self.measure)
        if value is None:
            return None
        return bool((self.low is None or value >= self.low) and (self.high is None or value <= self.high))


class FeatureSpec(_Frozen):
    """All that the core knows of an assay. Its `Code` is imported only when it runs, and meets the protocol named.

    Its asset and checks, its columns of `samples.tsv`, its flags and its section of the report follow from this.
    """

    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    title: str
    description: str
    version: int = 1  # of a built-in assay: raise it when its per-sample measures change
    order: int = 1000  # its place in samples.tsv and in the report; then by name
    aliases: tuple[str, ...] = ()  # its other names, in `--assay` and in declarations
    # For aliases that are too many to list: the usual spelling of one, and None for any other name.
    spelling_of: Callable[[str], str | None] = Field(default=lambda _: None, exclude=True)
    keywords: tuple[str, ...] = ()  # by which a goal names it
    skill: str | None = None  # the built-in skill that guides it
    limits: tuple[str, ...] = ()  # what the report says that it cannot show

    # What it reads
    accepts: tuple[FileKind, ...]
    readers: Code[Sequence[Reader[FileHead]]] | None = None  # which claim its files
    matrix_readers: Code[Sequence[Reader[MatrixHead]]] | None = None  # which claim plain tables of its features
    value_kinds: dict[str, str] = {}  # those that a table of its own can be declared to hold, each with its columns
    needs_kinds: tuple[FileKind, ...] = ()  # some sample must have one of these; by default, of all that it accepts
    needs_one_of: tuple[str, ...] = ()  # it runs only with one of these options, or with files of that kind
    needs_protocol: bool = False  # it is given only the files of samples with a `Sample.protocol`
    companion_kinds: tuple[FileKind, ...] = ()  # which count even if only white cells or tissue have them
    tissue_kinds: tuple[FileKind, ...] = ()  # which it reads of a patient's tissue, but only beside plasma of its own
    controls: tuple[str, ...] = ()  # the kinds of `Sample.control` that it is given beside the subjects
    # Of the files of reads that go by one sample's name, those of its control, by the kind of control.
    control_files: Mapping[str, Callable[[list[str]], list[str]]] = Field(default={}, exclude=True)

    # Its options
    options: type[AssaySettings] = Field(default=AssaySettings, exclude=True)
    settings: tuple[str, ...] = ()  # the shared options that `measure_sample` reads: they key its cache
    cohort_settings: tuple[str, ...] = ()  # those that only `collect` reads
    sample_options: tuple[str, ...] = ()  # those that may differ between the outputs of `lb fragments` or `lb cnv`

    # Its part in the survey
    before_design: Code[AdjustStudy] | None = None
    after_design: Code[AdjustStudy] | None = None
    choose_resources: Code[ChooseResources] | None = None
    review: Code[Review] | None = None

    # What it measures
    check_settings: Code[CheckSettings] | None = None
    measure_sample: Code[MeasureSample] | None = None
    collect: Code[Collect]
    measures: tuple[Measure, ...] = ()
    burden: Burden | None = None
    checks: tuple[QcCheck, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    depth_measure: str | None = None  # the measure of how deeply a sample was read
    technical_measures: tuple[str, ...] = ()  # how a sample was handled or run; each is audited against the label
    technical_subject: str = ""  # sums those up, for the follow-up `technical_check`
    negligible: Mapping[str, float] = {}  # a difference in one too small to audit; for a count, a share of it
    learns_from_controls: bool = False  # its measures depend on labels, and so never feed a classifier
    types_limits: bool = False  # whether its tables may have a detection limit as a plain number
    limits_table: str = ""  # of the cells past a detection limit; by default NAME_detection_limits

    # What it finds and reports
    compare_groups: Code[CompareGroups] | None = None
    map_genes: Code[MapGenes] | None = None
    gene_events: Code[GeneEvents] | None = None
    differing_regions: Code[DifferingRegions] | None = None
    audits: tuple[InstanceOf[Audit], ...] = Field(default=(), exclude=True)
    findings: tuple[InstanceOf[Finding], ...] = Field(default=(), exclude=True)
    own_follow_ups: tuple[InstanceOf[FollowUp], ...] = Field(default=(), exclude=True)
    find_signals: Code[FindSignals] | None = None
    headline: Code[Headline] | None = None  # by default, and without a comparison: the medians of its headline measures
    report_blocks: Code[ReportBlocks] | None = None
    patient_parts: Code[PatientParts] | None = None
    draw_figures: Code[DrawFigures] | None = None
    choose_lookups: Code[ChooseLookups] | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        measures, options = {measure.name for measure in self.measures}, self.options.model_fields
        of_burden = self.burden.columns.values() if self.burden else ()
        named = {
            "measures": {*self.technical_measures, *of_burden, *(check.measure for check in self.checks)} - measures,
            "options": {*self.settings, *self.cohort_settings, *self.needs_one_of} - options.keys(),
        }
        for what, unknown in named.items():
            if unknown:
                raise ValueError(f"{listing(sorted(unknown))}: not among its {what}")
        if stated := [name for name, field in options.items() if field.default is not None]:
            raise ValueError(f"the default of {listing(stated)} must be None, which stands for not stated")
        return self

    @computed_field  # type: ignore[prop-decorator]
    @property
    def follow_ups(self) -> tuple[str, ...]:
        """The kinds of follow-up that apply to its results."""
        technical = [TECHNICAL_CHECK] if self.technical_subject else []
        monitoring = MONITORING_FOLLOW_UPS if self.burden else ()
        return tuple(one.kind for one in (*COHORT_FOLLOW_UPS, *technical, *monitoring, *self.own_follow_ups))

    @property
    def references(self) -> list[Code[Any]]:
        """All the code that it names."""
        declared = filter(None, (self, self.burden, *self.own_follow_ups, *self.audits))
        return [value for one in declared for value in vars(one).values() if isinstance(value, Code)]

    @property
    def cached_by(self) -> list[str]:
        """The options that its per-sample measures depend on: `settings`, and its own but for `cohort_settings`."""
        return [name for name in self.option_names if name in self.settings or name not in self.cohort_settings]

    @property
    def option_names(self) -> list[str]:
        """Every option that it reads."""
        own = [name for name in self.options.model_fields if name not in AssaySettings.model_fields]
        return list(dict.fromkeys([*self.settings, *self.cohort_settings, *own]))

    def is_given(self, sample: Sample) -> bool:
        """Whether it may read this sample's reads and files."""
        if sample.control:
            return sample.control in self.controls
        return self.name not in sample.withheld_from and bool(sample.protocol or not self.needs_protocol)

    def scans(self, sample: Sample) -> bool:
        """Whether its `measure_sample` is run on this sample's reads. One that accepts calls needs them."""
        return (
            bool(self.measure_sample) and self.is_given(sample) and (sample.has_calls or CALLS_KIND not in self.accepts)
        )

    def applies(self, kinds: set[FileKind], settings: AssaySettings) -> bool:
        is_asked_for = not self.needs_one_of or any(getattr(settings, n) or n in kinds for n in self.needs_one_of)
        return is_asked_for and not kinds.isdisjoint(self.needs_kinds or self.accepts)

    def measure(self, name: str) -> Measure:
        return next(measure for measure in self.measures if measure.name == name)

    def compared_measures(self, samples: Collection[Mapping[str, Any]]) -> list[Measure]:
        """Those that some sample has. Where nothing is detected, estimates would only compare the samples' noise."""
        return [
            measure
            for measure in self.measures
            if measure.compared and any(row[measure.value_column] is not None for row in samples)
            if not measure.call or any(row[measure.call] == "detected" for row in samples)
        ]

    def unassessed(self) -> Measures:
        return dict.fromkeys(measure.name for measure in self.measures)

    def expectation(self, check: QcCheck) -> str:
        """Such as "at least 10,000"."""
        show = self.measure(check.measure).show
        if check.low is not None and check.high is not None:
            return f"{show(check.low)} to {show(check.high)}"
        return f"at most {show(check.high)}" if check.low is None else f"at least {show(check.low)}"

    def qc_flags(self, measures: Mapping[str, Any]) -> dict[str, str]:
        """A sentence for each check that these measures fail."""
        flags = {}
        for check in self.checks:
            if check.passes(measures) is False:
                measure = self.measure(check.measure)
                found = f"{measure.title} {measure.show(measures[check.measure])}"
                flags[check.name] = f"{found} (expected {self.expectation(check)}): {check.meaning}"
        return flags
