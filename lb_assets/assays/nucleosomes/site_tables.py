"""One sample's profiles and features for each list of sites."""

from typing import Any

import numpy as np
import polars as pl

from lb_assets.assays.nucleosomes import end_profiles, midpoint_profiles
from lb_assets.assays.nucleosomes.gc_weights import GcBias
from lb_assets.assays.nucleosomes.library import Library
from lb_assets.assays.nucleosomes.site_lists import SiteLists

FEATURES = (*midpoint_profiles.FEATURES, "ocf", "central_wps")
_UNCORRECTED = tuple(f"{name}_uncorrected" for name in midpoint_profiles.FEATURES)
_SUMMARY_SCHEMA: dict[str, Any] = (
    {"site_list": pl.String}
    | dict.fromkeys(("sites", "sites_off_autosomes_with_reads", "sites_near_excluded", "midpoints"), pl.Int64)
    | dict.fromkeys((*FEATURES, *_UNCORRECTED), pl.Float64)
    | {"not_assessed": pl.String}
)
_CENTRE = 30  # bases to each side, as for central coverage


def measure_sites(
    library: Library, lists: SiteLists, gc_bias: GcBias | None, wps_mapq: int, *, corrects_gc: bool
) -> dict[str, pl.DataFrame]:
    """`site_summary`, and the profiles of the lists that have enough fragments.

    Where a run `corrects_gc`, a sample without a `gc_bias` has only the features that are named uncorrected.
    """
    placed = np.zeros(len(lists.names), np.int64)
    for contig in lists.by_contig.keys() & set(library.autosomes):
        placed += np.bincount(lists.by_contig[contig].lists, minlength=len(placed))
    rows: list[dict[str, Any]] = [
        {"site_list": name, "sites": sites, "sites_off_autosomes_with_reads": sites - used}
        for name, sites, used in zip(lists.names, lists.rows, placed.tolist(), strict=True)
    ]
    profiles: dict[str, list[pl.DataFrame]] = {}
    if library.store.index.has_lengths:
        profiles["nucleosome_profiles"] = _add_midpoint_features(rows, library, lists, gc_bias, corrects_gc)
        profiles["site_profiles"] = _add_end_features(rows, library, lists, wps_mapq)
    for row in rows:
        if any(row.get(name) is None for name in FEATURES):
            row["not_assessed"] = _why_missing(row, library)
    tables = {name: pl.concat(frames) for name, frames in profiles.items() if frames}
    return tables | {"site_summary": pl.DataFrame(rows, _SUMMARY_SCHEMA)}


def _add_midpoint_features(
    rows: list[dict[str, Any]], library: Library, lists: SiteLists, gc_bias: GcBias | None, corrects_gc: bool
) -> list[pl.DataFrame]:
    tally, frames = midpoint_profiles.tally_midpoints(library, lists, gc_bias), []
    for number, row in enumerate(rows):
        row["midpoints"] = int(tally.counts[number].sum())
        if (plain := tally.profile(number, weighted=False)) is None:
            continue
        row |= dict(zip(_UNCORRECTED, midpoint_profiles.profile_features(plain).values(), strict=True))
        if (profile := tally.profile(number, weighted=corrects_gc)) is not None:
            row |= midpoint_profiles.profile_features(profile)
        place = {"site_list": row["site_list"], "offset": midpoint_profiles.OFFSETS[midpoint_profiles.SHOWN]}
        frames.append(pl.DataFrame(place | {"coverage": np.nan if profile is None else profile, "uncorrected": plain}))
    return frames


def _add_end_features(
    rows: list[dict[str, Any]], library: Library, lists: SiteLists, wps_mapq: int
) -> list[pl.DataFrame]:
    tally, frames = end_profiles.tally_ends(library, lists, wps_mapq), []
    for number, row in enumerate(rows):
        row["sites_near_excluded"] = row["sites"] - row["sites_off_autosomes_with_reads"] - int(tally.sites[number])
        if (profiles := tally.profiles(number)) is None:
            continue
        row["ocf"] = end_profiles.ocf(profiles["upstream_ends"], profiles["downstream_ends"])
        if wps_depth := profiles["wps_depth"].mean():
            centre = profiles["adjusted_wps"][abs(end_profiles.OFFSETS) <= _CENTRE]
            row["central_wps"] = 100 * centre.mean() / wps_depth
        frames.append(pl.DataFrame({"site_list": row["site_list"], "offset": end_profiles.OFFSETS} | profiles))
    return frames


def _why_missing(row: dict[str, Any], library: Library) -> str:
    if not library.store.index.has_lengths:
        return "short single-end reads have no fragment lengths"
    if row["sites"] == row["sites_off_autosomes_with_reads"]:
        return "no site is on an autosome with fragments"
    if row.get("amplitude") is None and row.get("amplitude_uncorrected") is not None:
        return "too few fragments to estimate GC bias"
    if row["sites"] == row["sites_off_autosomes_with_reads"] + row["sites_near_excluded"]:
        return "every site is near an excluded region" + (" or a capture target" if library.is_captured else "")
    return f"too few {'off-target ' if library.is_captured else ''}fragments at these sites"
