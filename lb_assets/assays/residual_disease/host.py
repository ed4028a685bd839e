"""Keep germline and blood-derived variants out of a list that the user gave."""

from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from lb_assets.assays.residual_disease.tracking import LISTED
from lb_assets.assays.variants.contract import OF_HOST, ORIGIN_TITLES
from lb_assets.assays.variants.origin import COMMON_IN_POPULATION, MIN_READS, Evidence, find_origin


def without_host_variants(
    variants: pl.DataFrame, specimens: pl.DataFrame, counts: Mapping[str, pl.DataFrame], calls: pl.DataFrame
) -> pl.DataFrame:
    """The white cells speak by their molecules, or else by their own `calls`, or else by the list's columns.

    `counts` are each sample's at its patient's variants.
    """
    draws, white_cells = defaultdict(list), defaultdict(list)
    for sample, patient, material in specimens.rows():
        listed = calls.filter(sample_id=sample) if material == "white_cells" else calls.clear()
        for variant, *values in listed["variant", "alt_count", "depth", "vaf"].rows():
            white_cells[patient, variant].append((False, Evidence(*values)))
        molecules = counts[sample].filter(pl.col("depth") > 0) if sample in counts else listed.clear()
        for variant, alt, depth in molecules["variant", "alt_count", "depth"].rows():
            if material == "white_cells":
                white_cells[patient, variant].append((True, Evidence(alt, depth, alt / depth)))
            elif material == "plasma":
                draws[patient, variant].append(Evidence(alt, depth, alt / depth))
    reasons = []
    for row in variants.rows(named=True):
        key = row["patient"], row["variant"]
        beside = False, Evidence(row["normal_alt_count"], row["normal_depth"], row["normal_vaf"])
        _, blood = max([*white_cells[key], beside], key=lambda found: (found[0], found[1].depth or 0))
        origin = find_origin(draws[key], blood, Evidence(), row["population_af"])
        of_host = ORIGIN_TITLES[origin.name] if origin.name in OF_HOST else None
        # Among a few molecules any count fits a half, and leaving those out would leave out the tumour's.
        is_seen = sum(draw.alt or 0 for draw in draws[key]) >= MIN_READS
        is_doubtful = origin.may_be_germline and (is_seen or (row["population_af"] or 0) >= COMMON_IN_POPULATION)
        reasons.append(row["left_out"] or of_host or ("possibly germline" if is_doubtful else None))
    return variants.with_columns(left_out=pl.Series(reasons, dtype=pl.String)).select(LISTED)
