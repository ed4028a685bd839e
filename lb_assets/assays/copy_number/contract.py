"""The FeatureBook contract of copy number."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, Burden, FeatureSpec, Measure, QcCheck
from lb_assets.assay.findings import EXPLORATORY, Finding, FollowUp, GenomeFigure, Question, ResultSignal
from lb_assets.assay.settings import Names
from lb_assets.assay.standard import region_follow_up
from lb_assets.assays.enrichment.protocols import ProtocolSettings
from lb_assets.formats.kinds import READ_KINDS

MIN_MAPQ = 20  # as ichorCNA counts, so that its panels fit
DEFAULT_BIN_SIZE = 1_000_000
LEAST_SAFE_BIN_SIZE = 500_000
TISSUE_KINDS = ("read_counts", "copy_ratios", "segments")  # that give a profile, in order of preference


class CopyNumberSettings(ProtocolSettings):
    gc: Path | None = Field(default=None, description="GC content by bin, as ichorCNA's WIG.")
    mappability: Path | None = Field(default=None, description="Mappability by bin, as ichorCNA's WIG.")
    normals: Path | None = Field(default=None, description="A panel of normals, as ichorCNA writes it.")
    solution: Names | None = Field(
        default=None, description="Report another tumour-fraction solution than the first, as SAMPLE=NUMBER."
    )


def _ask_about_events(signal: ResultSignal) -> Iterator[Question]:
    if signal.features:
        text = "Do fragment lengths bear out the gains and losses, and which cancer genes lie in them?"
        yield EVENT_CHECK.question(text, signal.key.partition(":")[2], samples=signal.samples)


EVENT = Finding("copy_number_event", "Copy number", order=70, ask=_ask_about_events)
EVENT_CHECK = FollowUp(
    "event_check",
    Code("lb_assets.assays.copy_number.report:check_events"),
    priority=0.75,
    task_sequence=("set each gain and loss against its fragment lengths", "list the cancer genes in it"),
    required_outputs=("events",),
    verification_standard="Every called event is listed with its genes, and with its lengths where there are any.",
    limits=(EXPLORATORY, "A gene in a broad event need not be what drives it."),
)
REGION = region_follow_up(
    "copy_number_region",
    GenomeFigure("copy ratio", "copy_number_*", "copy_ratios"),
    answer="lb_assets.assays.copy_number.region:copy_number_region",
)

COPY_NUMBER = FeatureSpec(
    name="copy_number",
    title="Copy number",
    description="Gains, losses and tumour fraction, from read depth in large bins.",
    version=1,
    order=30,
    accepts=(*READ_KINDS, "read_counts", "copy_ratios", "segments"),
    tissue_kinds=TISSUE_KINDS,
    readers=Code("lb_assets.assays.copy_number.read:READERS"),
    settings=("reference", "blacklist", "targets", "enrichment"),
    sample_options=("solution",),
    cohort_settings=("gc", "mappability", "normals", "bin_size", "solution"),
    learns_from_controls=True,
    technical_measures=("bin_noise",),
    measures=(
        Measure(
            name="tumour_call",
            title="Tumour DNA",
            definition="detected, uncertain or not_detected: against the normals, and by the patient's other samples",
            style="s",
            headline=True,
        ),
        Measure(
            name="tumour_fraction",
            title="Tumour fraction",
            definition="Share of genomes that are from the tumour; 0 stands for not detected",
            style=".1%",
            compared=True,
            estimate="tumour_fraction_estimate",
            call="tumour_call",
        ),
        Measure(
            name="tumour_fraction_estimate",
            title="Estimate",
            definition="The fraction before the threshold of detection, which means, tests and trajectories take",
            style=".1%",
        ),
        Measure(name="tumour_fraction_low", title="At least", definition="Lower end of its 95% interval", style=".1%"),
        Measure(
            name="tumour_fraction_high",
            title="At most",
            definition="Upper end of its 95% interval; where none is detected, the most that could be hidden",
            style=".1%",
        ),
        Measure(
            name="detection_limit",
            title="Detection limit",
            definition="About the fraction found nine times in ten, if a third of the tumour's arms are altered",
            style=".1%",
        ),
        Measure(
            name="tumour_basis",
            title="Basis",
            definition="What the fraction rests on: copy number, short fragments, or the patient's profile",
            style="s",
        ),
        Measure(name="tumour_call_alone", title="Alone", definition="The call from this sample alone", style="s"),
        Measure(
            name="tumour_call_at_draw",
            title="At the draw",
            definition="The call from the patient's samples up to this one's time, which a landmark analysis takes",
            style="s",
        ),
        Measure(
            name="tumour_fraction_at_draw",
            title="Estimate at the draw",
            definition="The estimate from the patient's samples up to this one's time, which survival models take",
            style=".1%",
        ),
        Measure(
            name="needed_later_draw",
            title="Needed a later draw",
            definition="yes if the final call differs from that at the draw, and else no",
            style="s",
        ),
        Measure(
            name="tumour_p",
            title="p",
            definition="Chance of depth this uneven in a sample like the normals; empty without normals",
            style=".1g",
        ),
        Measure(
            name="tumour_evidence",
            title="Evidence",
            definition="Natural log of the Bayes factor for a tumour above the limit, from depth alone",
            style=".1f",
        ),
        Measure(name="ploidy", title="Ploidy", definition="The tumour's mean autosomal copy number", style=".2f"),
        Measure(
            name="altered_fraction",
            title="Altered genome",
            definition="Share of the usable autosomes in called gains and losses",
            style=".0%",
        ),
        Measure(name="altered_arms", title="Altered arms", definition="Arms over half gained or lost", style=".0f"),
        Measure(name="inferred_sex", title="Sex", definition="From the depth of X and Y", style="s"),
        Measure(name="bin_noise", title="Bin noise", definition="SD of a bin's corrected ratio within segments"),
        Measure(name="bin_size", title="Bin size", definition="Bases in a copy-number bin", style=",.0f", unit="bp"),
    ),
    burden=Burden(
        name="tumour_fraction",
        title="Tumour fraction",
        columns={
            "value": "tumour_fraction_estimate",
            "call": "tumour_call",
            "call_at_draw": "tumour_call_at_draw",
            "low": "tumour_fraction_low",
            "high": "tumour_fraction_high",
            "limit": "detection_limit",
        },
        to_tumour_fraction=1,
        usual_limit=0.01,
    ),
    artifacts=(
        Artifact(kind="table", name="copy_number_samples"),
        Artifact(kind="table", name="copy_number_segments", needs="depth"),
        Artifact(kind="table", name="copy_number_solutions", needs="depth"),
        Artifact(kind="table", name="copy_number_alternatives", needs="depth"),
        Artifact(kind="table", name="copy_number_arms", needs="depth"),
        Artifact(kind="table", name="copy_number_profile_checks", needs="depth"),
        Artifact(kind="table", name="imported_segments", needs="option"),
        Artifact(kind="matrix", name="copy_ratios", needs="depth"),
        Artifact(kind="matrix", name="bin_short_fraction", needs="depth"),
        Artifact(kind="matrix", name="arm_copy_ratios", needs="depth"),
    ),
    checks=(
        QcCheck(
            name="bins_are_quiet",
            measure="bin_noise",
            high=0.15,
            meaning="only a large tumour fraction can be seen through it.",
        ),
    ),
    limits=(
        "A tumour without large gains or losses is invisible at any fraction, so not detected does not mean absent.",
        "Depth alone does not fix the ploidy. If the tumour has doubled its genome, its fraction is higher than the "
        "first solution says; the table of solutions has the others.",
        "Where many gains and losses are subclonal, the fraction can be off by half, and outside its interval.",
        "A gain or loss can also be inherited, fetal, or from a clone of blood cells, above all a focal or lone one.",
        "A few healthy people in a hundred are detected at under 1%, so confirm so faint a call in another draw.",
        "The limit of detection holds for samples that were prepared, sequenced and aligned like the normals.",
    ),
    options=CopyNumberSettings,
    measure_sample=Code("lb_assets.assays.copy_number.sample:measure_sample"),
    choose_resources=Code("lb_assets.assays.copy_number.read:choose_resources"),
    review=Code("lb_assets.assays.copy_number.read:review"),
    collect=Code("lb_assets.assays.copy_number.cohort:collect"),
    draw_figures=Code("lb_assets.assays.copy_number.figures:draw_figures"),
    find_signals=Code("lb_assets.assays.copy_number.report:find_signals"),
    headline=Code("lb_assets.assays.copy_number.report:headline"),
    patient_parts=Code("lb_assets.assays.copy_number.page:patient_parts"),
    report_blocks=Code("lb_assets.assays.copy_number.report:report_blocks"),
    choose_lookups=Code("lb_assets.assays.copy_number.report:choose_lookups"),
    findings=(EVENT,),
    own_follow_ups=(EVENT_CHECK, REGION),
    keywords=("copy", "cnv", "cna", "aneuploidy", "ichorcna", "ploidy", "tumour fraction", "tumor fraction"),
    skill="copy-number",
)
