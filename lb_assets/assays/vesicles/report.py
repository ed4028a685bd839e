"""Vesicles in the report: a sentence for the headline, each sample's sizes, and the checklist of evidence."""

from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Paragraph, Table, long_table
from lb_assets.assay.headline import Conclusion, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assays.vesicles.contract import VESICLES
from lb_assets.wording import counted, listing

_SHOWN = (
    "videos", "particle_tracks", "measured_particles_per_ml", "particles_per_ml", "particles_per_ml_plasma", "video_cv",
    "particle_mean", "particle_mode", "particle_d10", "particle_d50", "particle_d90",
)  # fmt: skip
_COMPARED = {"mean": "mean", "mode": "mode", "d10": "D10", "d50": "D50", "d90": "D90"}


def headline(results: AssayResults) -> list[Statement]:
    if not len(sizes := results.samples["particle_d50"].drop_nulls().sort()):
        return []
    span = " to ".join(dict.fromkeys(f"{size:.0f}" for size in (sizes[0], sizes[-1])))
    return [
        Conclusion(
            f"The particles' median diameter is {span} nm, in {counted(len(sizes), 'sample')}.", ("particle_sizes",)
        )
    ]


def report_blocks(results: AssayResults) -> Iterator[Block]:
    own = results.tables
    sized = {sample: row for sample, row in results.measures.items() if row["videos"]}
    measures = [VESICLES.measure(name) for name in _SHOWN if any(row[name] is not None for row in sized.values())]
    rows = [[sample, *(measure.show(row[measure.name]) for measure in measures)] for sample, row in sized.items()]
    yield from long_table(["Sample", *(measure.title for measure in measures)], rows, 1, "Sizes of each sample")
    for videos in own["particle_videos"].partition_by("layout") if "particle_videos" in own else ():
        if gaps := list(_gaps(videos)):
            yield Paragraph(f"Largest differences from the figures of the {videos['layout'][0]}: {listing(gaps)}.")
    yield Table(["Evidence that MISEV asks for", "Status", "Here"], list(map(list, own["vesicle_checklist"].rows())))


def _gaps(videos: pl.DataFrame) -> Iterator[str]:
    ratios = videos["exported_particles_per_ml"] / videos["vendor_particles_per_ml"].replace(0, None)
    if len(shares := (ratios - 1).abs().drop_nulls()):
        yield f"concentration {max(shares):.1%}"
    for name, title in _COMPARED.items():
        if len(gaps := (videos[name] - videos[f"vendor_{name}"]).abs().drop_nulls()):
            yield f"{title} {max(gaps):.2f} nm"
