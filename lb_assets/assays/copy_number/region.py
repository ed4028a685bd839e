"""The copy ratio in one region, and the gains and losses that were called there."""

from dataclasses import replace

import numpy as np
import polars as pl

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.follow_ups.region import Bins, Region, answer_region, matrix_bins
from lb_assets.wording import counted, listing

_QUANTITY = "log2 copy ratio"
_STEPS = 10


def copy_number_region(cohort: Cohort, *, region: str, matrix: str, samples: list[str] | None = None) -> Answer:
    """From the bins, unless a sample has only imported segments. Tumour-free samples stand in for controls."""
    place, ratios = Region.parse(region), cohort.matrices.get(matrix)
    imported = cohort.tables.get("imported_segments")
    only_imported = set() if imported is None else set(imported["sample_id"]) - set(ratios.samples if ratios else ())
    if imported is not None and only_imported & set(samples or only_imported):
        bins = _segment_bins(cohort, imported.filter(pl.col("sample_id").is_in(only_imported)), place)
    elif ratios:
        bins = matrix_bins(ratios, place, _QUANTITY)
    else:
        raise Unanswerable("Not assessed: no sample has copy ratios.")
    free = cohort.samples.filter(tumour_call="not_detected")["sample_id"].to_list()
    answer = answer_region(cohort, bins, samples, ("people without detected tumour", free))
    return replace(answer, text=" ".join(filter(None, [answer.text, bins.note, _calls(cohort, place, samples)])))


def _segment_bins(cohort: Cohort, imported: pl.DataFrame, region: Region) -> Bins:
    """Each sample's segment level at even steps along the region and its flanks."""
    columns = ("sample_id", "chrom", "start", "end", "log2")
    own = cohort.tables.get("copy_number_segments", imported.clear())
    segments = pl.concat([own.select(columns), imported.select(columns)], how="vertical_relaxed")
    names = sorted(set(cohort.sample_ids) & set(segments["sample_id"]))
    width = max((region.end - region.start) // _STEPS, 1)
    starts = region.start + width * np.arange(-min(_STEPS, region.start // width), 2 * _STEPS)
    values, middles = np.full((len(starts), len(names)), np.nan), starts + width // 2
    for sample, _, start, end, level in segments.filter(pl.col("sample_id").is_in(names), chrom=region.contig).rows():
        values[(middles >= start) & (middles < end), names.index(sample)] = level
    return Bins(_QUANTITY, region, starts, starts + width, names, values, "The bins are even steps along segments.")


def _calls(cohort: Cohort, region: Region, samples: list[str] | None) -> str:
    if (segments := cohort.tables.get("copy_number_segments")) is None:
        return ""
    there = segments.filter(pl.col("start") < region.end, pl.col("end") > region.start, chrom=region.contig)
    if (there := there.filter(pl.col("sample_id").is_in(samples)) if samples else there).is_empty():
        return ""
    if (events := there.filter(pl.col("call") != "none")).is_empty():
        return "No gain or loss was called there."
    if there["sample_id"].n_unique() == 1:
        runs = there.group_by(run=pl.col("call").rle_id(), maintain_order=True)
        joined = runs.agg(pl.first("call", "start"), pl.last("end")).filter(pl.col("call") != "none")
        spans = (f"a {call} of {Region(region.contig, start, end)}" for _, call, start, end in joined.rows())
        return f"Called there: {listing(spans, 4)}."
    counts = events.group_by("call").agg(pl.n_unique("sample_id")).sort("call").rows()
    calls = (f"a {call} in {counted(count, 'sample')}" for call, count in counts)
    return f"Called there: {listing(calls)}."
