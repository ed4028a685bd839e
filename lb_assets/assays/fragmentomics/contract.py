"""The FeatureBook contract of fragmentomics."""

from pydantic import Field

from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, FeatureSpec, Measure, QcCheck
from lb_assets.assay.findings import Audit, FollowUp, GenomeFigure
from lb_assets.assay.settings import LengthRange
from lb_assets.assay.standard import REGION_DETAIL, region_follow_up
from lb_assets.assays.enrichment.protocols import ProtocolSettings
from lb_assets.formats.kinds import READ_KINDS

DEFAULT_WINDOW_SIZE = 5_000_000
DEFAULT_BREAKPOINT_SIZE = 6


class FragmentSettings(ProtocolSettings):
    window_size: int | None = Field(
        default=None, ge=100_000, multiple_of=100_000, description="Bases in a DELFI window; 5000000 by default."
    )
    breakpoint_size: int | None = Field(
        default=None, ge=2, le=8, description="Bases in a breakpoint motif; 6 by default."
    )
    motif_lengths: LengthRange | None = Field(
        default=None, description="Count motifs only of such fragments, as 160-170."
    )


REGION_IN_DETAIL = FollowUp(
    REGION_DETAIL,
    Code("lb_assets.assays.fragmentomics.region:region_detail"),
    priority=0.5,
    task_sequence=("read the region from each fragment store", "measure it in finer bins"),
    required_outputs=("bins",),
    verification_standard="The region's bins have fragments in them.",
    genome_figures=(GenomeFigure("short/long ratio", "short_long_ratio", "short_long_ratio"),),
)
DIVERSITY_REGION = region_follow_up("diversity_region", GenomeFigure("motif diversity", "regional_mds", "regional_mds"))

FRAGMENTOMICS = FeatureSpec(
    name="fragmentomics",
    title="Fragmentomics",
    description="Coverage, lengths, motifs and regional short/long ratios of cell-free DNA fragments.",
    version=6,
    order=10,
    accepts=READ_KINDS,
    settings=(
        "reference",
        "min_mapq",
        "intervals",
        "blacklist",
        "targets",
        "window_size",
        "breakpoint_size",
        "motif_lengths",
        "enrichment",
    ),
    depth_measure="fragments",
    technical_measures=(
        "fragments",
        "trough_fraction",
        "gc_fraction",
        "usable_fraction",
        "duplicate_fraction",
        "on_target_fraction",
    ),
    negligible={
        "fragments": 0.5,
        "trough_fraction": 0.012,
        "gc_fraction": 0.005,
        "usable_fraction": 0.02,
        "duplicate_fraction": 0.02,
    },
    measures=(
        Measure(
            name="fragments",
            title="Fragments",
            definition="Fragments on nuclear chromosomes that pass every filter",
            style=",.0f",
            headline=True,
        ),
        Measure(
            name="median_length",
            title="Median length",
            definition="Median fragment length",
            style=".4g",
            unit="bp",
            compared=True,
            headline=True,
        ),
        Measure(
            name="mode_length",
            title="Modal length",
            definition="The commonest length; the shortest of equally common ones",
            style=".0f",
            unit="bp",
        ),
        Measure(
            name="short_fraction",
            title="Short fraction",
            definition="Share of fragments of 150 bp or less",
            style=".1%",
            compared=True,
            headline=True,
        ),
        Measure(
            name="long_fraction",
            title="Long fraction",
            definition="Share of fragments over 220 bp",
            style=".1%",
            compared=True,
        ),
        Measure(
            name="trough_fraction",
            title="Share between nucleosome peaks",
            definition="Share of fragments of 251 to 290, 421 to 480 or over 600 bp, where plasma has few",
            style=".1%",
        ),
        Measure(
            name="periodicity",
            title="10 bp periodicity",
            definition="Relative amplitude of the 10.3 bp ripple in lengths from 80 to 150 bp",
            compared=True,
            headline=True,
        ),
        Measure(
            name="mds",
            title="Motif diversity",
            definition="MDS: the entropy of the 256 four-base end motifs over its maximum, from both ends at MAPQ 20",
            style=".4f",
            compared=True,
            headline=True,
        ),
        Measure(
            name="breakpoint_mds",
            title="Breakpoint diversity",
            definition="The entropy of the motifs that span the fragments' ends, over its maximum",
            style=".4f",
        ),
        Measure(name="gc_fraction", title="GC content", definition="G and C in all fragments", style=".1%"),
        Measure(
            name="usable_fraction",
            title="Usable share",
            definition="Share of the file's reads or rows that became counted fragments",
            style=".0%",
        ),
        Measure(
            name="duplicate_fraction",
            title="Duplicate share",
            definition="Share of reads removed as duplicates; not assessed for fragment files",
            style=".0%",
        ),
        Measure(
            name="on_target_fraction",
            title="On-target share",
            definition="Share of a capture panel's fragments within 1 kb of a target or a peak of coverage",
            style=".0%",
        ),
        Measure(name="x_ratio", title="X depth", definition="Fragments per base on X over that on autosomes"),
        Measure(name="y_ratio", title="Y depth", definition="Fragments per base on Y over that on autosomes"),
    ),
    artifacts=(
        Artifact(kind="table", name="read_filters"),
        Artifact(kind="matrix", name="length_histogram", needs="depth"),
        Artifact(kind="matrix", name="length_profile", needs="depth"),
        Artifact(kind="matrix", name="end_motifs", needs="depth"),
        Artifact(kind="matrix", name="short_long_ratio", needs="depth"),
        Artifact(kind="matrix", name="regional_profile", needs="depth"),
        *(
            Artifact(kind="matrix", name=name, needs="depth")
            for name in (
                "short_long_100kb",
                "arm_short_long_ratio",
                "arm_depth",
                "arm_z_scores",
                "breakpoint_motifs",
                "regional_mds",
            )
        ),
        *(
            Artifact(kind="matrix", name=f"interval_{name}", needs="option")
            for name in ("coverage", "short_fraction", "median_length", "mds", "end_motifs")
        ),
    ),
    checks=(
        QcCheck(
            name="enough_fragments",
            measure="fragments",
            low=10_000,
            meaning="its measures are imprecise, and its MDS is biased downwards.",
        ),
        QcCheck(
            name="peak_is_mononucleosomal",
            measure="mode_length",
            low=140,
            high=185,
            meaning="this is not the usual shape of plasma DNA.",
        ),
        QcCheck(
            name="no_sheared_genomic_dna",
            measure="trough_fraction",
            high=0.06,
            meaning="genomic DNA from lysed blood cells fills these lengths.",
        ),
        QcCheck(
            name="most_reads_are_usable",
            measure="usable_fraction",
            low=0.5,
            meaning="the table of read filters shows where the rest went.",
        ),
        QcCheck(
            name="library_is_complex",
            measure="duplicate_fraction",
            high=0.5,
            meaning="the library holds few distinct molecules for its depth.",
        ),
    ),
    limits=(
        "Fragment lengths and end motifs also depend on the blood tube, the delay before spinning, the "
        "extraction and the library kit. Compare only samples that were processed alike.",
        "Short fragments are not specific to cancer: pregnancy, transplants and inflammation raise them too. "
        "None of these measures is a tumour fraction.",
        "Below about a million fragments in a human sample, counting noise dominates regional ratios and regional "
        "motif diversity. No blacklist is applied unless one is given.",
    ),
    options=FragmentSettings,
    check_settings=Code("lb_assets.assays.fragmentomics.sample:check_settings"),
    measure_sample=Code("lb_assets.assays.fragmentomics.sample:measure_sample"),
    collect=Code("lb_assets.assays.fragmentomics.cohort:collect"),
    map_genes=Code("lb_assets.assay.genes:by_place"),
    draw_figures=Code("lb_assets.assays.fragmentomics.figures:draw_figures"),
    audits=(
        Audit(
            "audit_genomic_dna",
            "Genomic DNA",
            Code("lb_assets.assays.fragmentomics.audits:audit_genomic_dna"),
            Code("lb_assets.assays.fragmentomics.audits:genomic_dna_signals"),
            explains_outliers=True,
        ),
        Audit(
            "audit_regions",
            "Regions of one sample",
            Code("lb_assets.assays.fragmentomics.audits:audit_regions"),
            Code("lb_assets.assays.fragmentomics.audits:region_signals"),
        ),
    ),
    own_follow_ups=(REGION_IN_DETAIL, DIVERSITY_REGION),
    keywords=("fragment", "fragmentomics", "length", "size", "motif", "delfi", "mds", "periodicity", "breakpoint"),
    skill="fragmentomics",
)
