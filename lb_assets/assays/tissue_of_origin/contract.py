"""The FeatureBook contract of tissue of origin."""

from collections.abc import Iterator

from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, FeatureSpec, Measure, QcCheck
from lb_assets.assay.findings import EXPLORATORY, Finding, FollowUp, Question, ResultSignal
from lb_assets.assays.methylation.contract import CallSettings
from lb_assets.formats.kinds import CALLS_KIND

UNKNOWN = "unknown"
LEAST_OVERLAP = 0.25
LEAST_GOOD_FIT = 0.85


def _ask_about_rise(signal: ResultSignal) -> Iterator[Question]:
    tissue, text = signal.features[0], "Does the rise show in each half of the markers?"
    yield TISSUE_CHECK.question(text, tissue, tissue=tissue, samples=signal.samples)


RAISED = Finding("raised_tissue", "Raised tissue", order=80, ask=_ask_about_rise)
TISSUE_CHECK = FollowUp(
    "tissue_check",
    Code("lb_assets.assays.tissue_of_origin.report:check_tissue"),
    priority=0.72,
    task_sequence=("fit each sample alone", "fit each half of the markers", "set each fit against the controls"),
    required_outputs=("checks",),
    verification_standard="Every raised sample has three fits, each with the limit of the controls.",
    limits=(EXPLORATORY, "Injury, inflammation and pregnancy raise a tissue, as a tumour can."),
)

TISSUE_OF_ORIGIN = FeatureSpec(
    name="tissue_of_origin",
    title="Tissue of origin",
    description="The share of each tissue of a methylation atlas in each sample.",
    version=1,
    order=110,
    accepts=(CALLS_KIND, "marker_counts", "methylation_sites", "pat", "table"),
    readers=Code("lb_assets.assays.tissue_of_origin.read:READERS"),
    options=CallSettings,
    settings=("reference", "min_mapq", "atlas"),
    needs_one_of=("atlas",),
    technical_measures=("marker_overlap",),
    negligible={"marker_overlap": 0.02},
    measures=(
        Measure(name="main_tissue", title="Main tissue", definition="The tissue with the largest share", style="s"),
        Measure(
            name="unknown_fraction",
            title="Unknown tissue",
            definition="Share that carries the markers of none of the atlas's tissues",
            style=".1%",
        ),
        Measure(name="markers_used", title="Markers", definition="Atlas markers with a value", style=",.0f"),
        Measure(
            name="marker_overlap",
            title="Marker overlap",
            definition="Share of the atlas's markers that the sample has a value for",
            style=".0%",
            headline=True,
        ),
        Measure(
            name="level_offset",
            title="Level offset",
            definition="Share of the calls that depart from the atlas whatever the marker; 0 unless that is clear",
            style=".1%",
        ),
        Measure(
            name="atlas_fit",
            title="Atlas fit",
            definition="Share of the variance between markers, less counting noise, that the atlas as given explains",
            style=".2f",
            headline=True,
        ),
        Measure(
            name="atlas_residual",
            title="Atlas residual",
            definition="Root mean square of the levels' misfit to the atlas as given, less counting noise",
        ),
    ),
    artifacts=(
        Artifact(kind="table", name="tissue_fractions"),
        Artifact(kind="table", name="tissue_samples"),
        Artifact(kind="table", name="tissue_halves"),
        Artifact(kind="matrix", name="tissue_fractions"),
        Artifact(kind="matrix", name="tissue_fractions_alone"),
    ),
    checks=(
        QcCheck(
            name="most_markers_are_covered",
            measure="marker_overlap",
            low=0.6,
            meaning="its fractions rest on few markers, and some tissues may have none.",
        ),
        QcCheck(
            name="atlas_fits",
            measure="atlas_fit",
            low=LEAST_GOOD_FIT,
            meaning="do not trust its fractions. It may have been processed otherwise than the atlas, be on another "
            "genome build, or hold a tissue that the atlas lacks.",
        ),
    ),
    limits=(
        "A tissue's fraction is a weight in a fit, not a tumour fraction. Healthy plasma gets weight on tumour types "
        "too, so judge it against controls that were processed alike.",
        "A tissue that the atlas lacks goes partly to the unknown share and partly to the tissues that resemble it.",
    ),
    choose_resources=Code("lb_assets.assays.tissue_of_origin.read:choose_atlas"),
    after_design=Code("lb_assets.assays.tissue_of_origin.read:leave_gene_atlas"),
    review=Code("lb_assets.assays.tissue_of_origin.read:review"),
    measure_sample=Code("lb_assets.assays.tissue_of_origin.sample:measure_sample"),
    collect=Code("lb_assets.assays.tissue_of_origin.cohort:collect"),
    draw_figures=Code("lb_assets.assays.tissue_of_origin.figures:draw_figures"),
    find_signals=Code("lb_assets.assays.tissue_of_origin.report:find_signals"),
    headline=Code("lb_assets.assays.tissue_of_origin.report:headline"),
    report_blocks=Code("lb_assets.assays.tissue_of_origin.report:report_blocks"),
    findings=(RAISED,),
    own_follow_ups=(TISSUE_CHECK,),
    keywords=("tissue of origin", "deconvolution", "deconvolve", "atlas", "cell type", "placenta"),
    skill="genomics-epigenomics",
)
