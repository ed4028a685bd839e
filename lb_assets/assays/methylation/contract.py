"""The FeatureBook contract of methylation counts."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, FeatureSpec, Measure, QcCheck
from lb_assets.assay.findings import EXPLORATORY, Finding, FollowUp, Question, ResultSignal
from lb_assets.assay.settings import COMMA_SEPARATED, AssaySettings
from lb_assets.formats.kinds import CALLS_KIND

DEFAULT_MAPQ, DEFAULT_BASE_QUALITY = 10, 5  # as MethylDackel's
LEAST_CONVERSION = 0.95  # below it there are no levels
MIN_CONTROL_CALLS = 200
SPIKE_INS = {
    "lambda": re.compile(r"lambda|^chrL$|J02459|NC_001416", re.IGNORECASE),
    "pUC19": re.compile(r"puc[_-]?19|L09137|M77789", re.IGNORECASE),
}
EXPORTS = {"bedmethyl": ".bedmethyl", "coverage": ".bismark.cov"}  # of `lb methylation`, with their endings


def _as_two(value: Any) -> Any:
    """One number holds for both ends."""
    parts = COMMA_SEPARATED.func(value)  # type: ignore[call-arg]
    return parts * 2 if len(parts) == 1 else parts


class CallSettings(AssaySettings):
    """For every assay that reads the methylation calls of reads."""

    trim_ends: Annotated[list[NonNegativeInt], BeforeValidator(_as_two), Field(max_length=2)] | None = Field(
        default=None, description="Bases without calls at a molecule's 5' and 3' end, as 5,20; by default as biased."
    )
    min_base_quality: int | None = Field(
        default=None, ge=0, le=93, description="The least quality of a converted read's cytosine; 5 by default."
    )
    min_confidence: float | None = Field(
        default=None, ge=0, lt=1, description="The least probability of a call from MM and ML tags; none by default."
    )
    keep_calls: Annotated[list[Literal["duplicates", "unconverted", "variants"]], COMMA_SEPARATED] | None = Field(
        default=None, description="Methylation calls to keep though doubtful: duplicates, unconverted, variants."
    )


class MethylationSettings(CallSettings):
    tile_size: int | None = Field(
        default=None,
        ge=100,
        le=10**7,
        multiple_of=100,
        description="Bases in a methylation tile; by default 1000, 10000 or 100000, as the depth allows.",
    )


CPG_EFFECT = Finding("cpg_effect", "Single CpGs", order=50)


def _ask_about_segments(signal: ResultSignal) -> Iterator[Question]:
    yield SEGMENT_METHYLATION.about(signal.samples)


TUMOUR_METHYLATION = Finding("tumour_methylation", "", ask=_ask_about_segments, is_note=True)
SEGMENT_METHYLATION = FollowUp(
    "segment_methylation",
    Code("lb_assets.assays.methylation.dosage:check_segments"),
    priority=0.7,
    sample_question="Are the gained segments of {} less methylated than the lost ones?",
    task_sequence=("take the level of gained and of lost segments", "set the gap against people without tumour DNA"),
    required_outputs=("segments",),
    verification_standard="Each sample has its gap, and that of the same tiles in people without tumour DNA.",
    limits=(EXPLORATORY, "Not every tumour is less methylated than blood, so no gap does not rule one out."),
)

METHYLATION = FeatureSpec(
    name="methylation",
    title="Methylation",
    description="Methylated and total calls by CpG or region, from bisulfite, enzymatic or nanopore sequencing.",
    version=1,
    order=90,
    accepts=(CALLS_KIND, "methylation_sites", "pat", "marker_counts"),
    readers=Code("lb_assets.assays.methylation.read:READERS"),
    settings=("reference", "min_mapq", "chemistry"),
    cohort_settings=("intervals", "tile_size"),
    sample_options=("chemistry",),
    depth_measure="cpg_calls",
    technical_measures=(
        "conversion_rate",
        "methylated_control",
        "unconverted_fraction",
        "cpg_calls",
        "cpg_sites",
        "cpg_depth",
        "regions_covered",
    ),
    negligible={"cpg_calls": 0.1, "cpg_sites": 0.1, "regions_covered": 0.02, "unconverted_fraction": 0.01},
    technical_subject="conversion or depth",
    measures=(
        Measure(name="cpg_sites", title="CpGs", definition="Autosomal CpGs with a call", style=",.0f", headline=True),
        Measure(name="cpg_calls", title="CpG calls", definition="Calls at those CpGs, or in the regions", style=",.0f"),
        Measure(
            name="cpg_depth",
            title="CpG depth",
            definition="Median calls at those CpGs, on both strands together",
            style=",.0f",
            headline=True,
        ),
        Measure(
            name="methylation_level",
            title="Mean methylation",
            definition="Mean of their levels",
            style=".1%",
            compared=True,
            headline=True,
        ),
        Measure(
            name="hydroxymethylation_level",
            title="Mean 5hmC",
            definition="The same for 5hmC, where a file calls it apart from 5mC",
            style=".2%",
            compared=True,
        ),
        Measure(
            name="conversion_rate",
            title="Conversion",
            definition="Share of the calls on lambda, or else outside CpGs, that are unmethylated",
            style=".2%",
            headline=True,
        ),
        Measure(name="conversion_basis", title="Conversion from", definition="lambda or non-CpG", style="s"),
        Measure(
            name="methylated_control",
            title="Methylated control",
            definition="Share of the calls at the CpGs of pUC19 that are methylated",
            style=".1%",
        ),
        Measure(name="chemistry", title="Chemistry", definition="Of reads: bisulfite, taps or tags", style="s"),
        Measure(
            name="non_cpg_level",
            title="Level outside CpGs",
            definition="Share of the reads' cytosines outside CpGs that read as methylated",
            style=".2%",
        ),
        Measure(
            name="unconverted_fraction",
            title="Unconverted fragments",
            definition="Share of the fragments with calls in which a read kept 3 cytosines outside CpGs",
            style=".2%",
        ),
        Measure(
            name="variant_cpgs",
            title="Variant CpGs",
            definition="Share of the covered CpGs that the other strand shows to be variants",
            style=".2%",
        ),
        Measure(
            name="trimmed_5p", title="Trimmed at 5'", definition="Bases left out at that end", style=".0f", unit="bp"
        ),
        Measure(
            name="trimmed_3p", title="Trimmed at 3'", definition="Bases left out at that end", style=".0f", unit="bp"
        ),
        Measure(
            name="end_repair_loss",
            title="End-repair loss",
            definition="Share of the interior's methylation that a molecule's last 30 bases lack: its jagged end",
            style=".1%",
            compared=True,
        ),
        Measure(
            name="short_methylation_gap",
            title="Short-fragment methylation gap",
            definition="Level of fragments up to 150 bp, less that of fragments of 151 to 220 bp",
            style=".2%",
            compared=True,
        ),
        Measure(
            name="shared_cpgs",
            title="Shared CpGs",
            definition="Share of the sample's CpGs that a widely covered sample also has, beyond chance",
            style=".0%",
        ),
        Measure(
            name="region_level",
            title="Mean level of regions",
            definition="Mean level of the regions of a table of counts",
            style=".1%",
            compared=True,
            headline=True,
        ),
        Measure(
            name="regions_covered",
            title="Regions covered",
            definition="Share of that table's regions with at least 10 calls",
            style=".0%",
            headline=True,
        ),
    ),
    artifacts=(
        Artifact(kind="table", name="methylation_files"),
        Artifact(kind="table", name="methylation_bias", needs="option"),
        Artifact(kind="table", name="methylation_by_length", needs="option"),
        Artifact(kind="matrix", name="methylation_tiles", needs="depth"),
        Artifact(kind="matrix", name="methylation_intervals", needs="option"),
        Artifact(kind="table", name="differential_sites", needs="depth"),
        Artifact(kind="table", name="differential_regions", needs="depth"),
    ),
    checks=(
        QcCheck(
            name="cytosines_are_converted",
            measure="conversion_rate",
            low=0.98,
            meaning="unconverted cytosines pass for methylated ones, so its levels are too high.",
        ),
        QcCheck(
            name="methylated_control_is_kept",
            measure="methylated_control",
            low=0.9,
            meaning="methylated cytosines were converted too, so its levels are too low.",
        ),
        QcCheck(
            name="cpgs_are_deep",
            measure="cpg_depth",
            low=5,
            meaning="single CpGs say little, though regions may still be measured well.",
        ),
        QcCheck(
            name="level_is_that_of_cpgs",
            measure="methylation_level",
            low=0.15,
            meaning="unless it is a panel of CpG islands, the file may hold other cytosines too. Pass --reference.",
        ),
        QcCheck(
            name="cpgs_are_shared",
            measure="shared_cpgs",
            low=0.1,
            meaning="it may be on another genome build or another panel than the rest.",
        ),
        QcCheck(
            name="regions_are_covered",
            measure="regions_covered",
            low=0.8,
            meaning="it takes part in few of the comparisons.",
        ),
    ),
    limits=(
        "Files of methylation calls are taken as given: their read filters, trimming and duplicates cannot be checked. "
        "Bisulfite, enzymatic and TAPS conversion count 5hmC as methylated.",
        "Plasma is mostly DNA of blood cells, so a difference in methylation can be one in their proportions.",
        "A region's level is that of the CpGs that each sample covers. Compare only libraries of one protocol.",
    ),
    options=MethylationSettings,
    measure_sample=Code("lb_assets.assays.methylation.sample:measure_sample"),
    collect=Code("lb_assets.assays.methylation.cohort:collect"),
    differing_regions=Code("lb_assets.assays.methylation.report:differing_regions"),
    map_genes=Code("lb_assets.assay.genes:by_place"),
    draw_figures=Code("lb_assets.assays.methylation.figures:draw_figures"),
    find_signals=Code("lb_assets.assays.methylation.report:find_signals"),
    headline=Code("lb_assets.assays.methylation.report:headline"),
    report_blocks=Code("lb_assets.assays.methylation.report:report_blocks"),
    findings=(CPG_EFFECT, TUMOUR_METHYLATION),
    own_follow_ups=(SEGMENT_METHYLATION,),
    keywords=("methylation", "bisulfite", "nanopore", "cpg", "dmr", "wgbs", "rrbs", "5hmc", "em-seq", "taps"),
    skill="methylation-bisulfite",
)
