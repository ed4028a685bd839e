"""The FeatureBook contract of tracks."""

from pydantic import Field

from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, FeatureSpec, Measure, QcCheck
from lb_assets.assay.findings import GenomeFigure
from lb_assets.assay.settings import AssaySettings, Names
from lb_assets.assay.standard import region_follow_up


class TrackSettings(AssaySettings):
    locus: Names | None = Field(default=None, description="Regions to draw from tracks, as chr1:1000-9000.")


TRACKS = FeatureSpec(
    name="tracks",
    title="Tracks",
    description="Coverage, scores and peaks along the genome, from bigWig, bigBed, bedGraph, WIG, BED and peak files.",
    version=1,
    order=40,
    accepts=("track",),
    readers=Code("lb_assets.assays.tracks.read:READERS"),
    cohort_settings=("reference", "sites", "tss", "locus", "bin_size"),
    technical_measures=("track_completeness",),
    negligible={"track_completeness": 0.02},
    measures=(
        Measure(
            name="track_files",
            title="Tracks",
            definition="The sample's tracks that were read",
            style=".0f",
            headline=True,
        ),
        Measure(
            name="track_completeness",
            title="Bins with data",
            definition="Share of the bins of most samples that this one has data in; the least of its tracks",
            style=".0%",
            headline=True,
        ),
    ),
    artifacts=(Artifact(kind="table", name="track_files"),),
    checks=(
        QcCheck(
            name="track_is_complete",
            measure="track_completeness",
            low=0.9,
            meaning="the file may be cut short, or made for a part of the genome.",
        ),
    ),
    limits=(
        "A track is taken as given: its read filters and its normalisation cannot be checked, and it is not "
        "corrected for GC content. Compare only tracks from one pipeline.",
        "A track holds no fragment lengths: the width of an interval is not one.",
        "Tracks are put on one scale, but their depth is unknown. Shallow samples stay noisier and have fewer peaks.",
    ),
    options=TrackSettings,
    review=Code("lb_assets.assays.tracks.read:review"),
    collect=Code("lb_assets.assays.tracks.cohort:collect"),
    map_genes=Code("lb_assets.assay.genes:by_place"),
    draw_figures=Code("lb_assets.assays.tracks.figures:draw_figures"),
    own_follow_ups=(
        region_follow_up(
            "track_region",
            GenomeFigure("signal", "track_genome_*", "track_bins_*"),
            GenomeFigure("signal", "track_heatmap_*", "track_bins_*"),
        ),
    ),
    keywords=("track", "bigwig", "bedgraph", "peak", "signal", "metaprofile", "locus"),
    skill="genomic-tracks",
)
