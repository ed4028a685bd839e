"""Methylation in a sample's gained against its lost segments.

Most tumours are less methylated than blood, and a gained segment holds more tumour DNA than a lost one. A bias of
depth alone would not do that.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtr

from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.records import AssayResults
from lb_assets.assays.copy_number import report as copy_number
from lb_assets.assays.methylation.contract import TUMOUR_METHYLATION
from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.wording import counted, listing

TILES = "methylation_tiles"
LEAST_CONTROLS, LEAST_TILES, ALPHA = 3, 20, 0.05


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    """A further question about the samples in which copy number shows a tumour."""
    for signal in copy_number.find_signals(results) if TILES in results.matrices else ():
        samples = [sample for sample in signal.samples if sample in results.measures]
        if signal.key.endswith(":tumour") and samples:
            yield signal.model_copy(update={"kind": TUMOUR_METHYLATION.kind, "samples": samples})


def check_segments(cohort: Cohort, *, samples: list[str]) -> Answer:
    """Regions differ in methylation in everyone, so each gap is set against those of people without tumour DNA."""
    if TILES not in cohort.matrices or "copy_number_segments" not in cohort.tables:
        raise Unanswerable("That needs both copy number and methylation by tile.")
    tiles = cohort.matrices[TILES]
    person_of = dict(zip(tiles.samples, cohort.patients(tiles.samples), strict=True))
    tumours = {
        person_of.get(one) for one in cohort.samples.filter(pl.col("tumour_call") != "not_detected")["sample_id"]
    }
    clear = cohort.samples.filter(tumour_call="not_detected")["sample_id"]
    controls = {person_of[one]: one for one in clear if one in person_of and person_of[one] not in tumours}
    columns = [tiles.samples.index(sample) for sample in controls.values()]
    places = pl.Series(tiles.features).str.extract_groups(r"^(?<chrom>.+):(?<start>\d+)-(?<end>\d+)$").struct.unnest()
    places = places.cast({"start": pl.Int64, "end": pl.Int64})
    rows = []
    for sample in (sample for sample in samples if sample in person_of):
        calls = _calls_of_tiles(places, cohort.tables["copy_number_segments"].filter(sample_id=sample))
        if row := _gap(tiles, tiles.samples.index(sample), columns, calls):
            rows.append({"sample_id": sample, **row})
    if not rows:
        raise Unanswerable("Too few tiles have a methylation level in these gains and losses.")
    table = pl.DataFrame(rows, schema_overrides={"control_gap": pl.Float64, "p": pl.Float64})
    tested, lower = table.drop_nulls("p"), table.filter(pl.col("p") < ALPHA)
    if tested.is_empty():
        text = (
            f"Methylation in the gained and lost segments of {counted(len(table), 'sample')} is listed, but was not "
            f"tested: that needs {LEAST_CONTROLS} other people without tumour DNA."
        )
        return Answer("described", text, {"segments": table})
    points = lower.select("sample_id", 100 * (pl.col("control_gap") - pl.col("gap"))).rows()
    named = f": {listing((f'{sample} (by {gap:.1f} points)' for sample, gap in points), 5)}" if points else ""
    text = (
        f"In {len(lower)} of {counted(len(tested), 'sample')}, segments with more copies are less methylated than in "
        f"{len(columns)} people without tumour DNA, as a tumour's would be{named}."
    )
    return Answer("holds" if 2 * len(lower) > len(tested) else "described", text, {"segments": table})


def _calls_of_tiles(places: pl.DataFrame, segments: pl.DataFrame) -> NDArray:
    """`gain`, `loss` or `none` for each tile that lies within a segment."""
    calls = np.full(len(places), "", object)
    for chrom, start, end, call in segments["chrom", "start", "end", "call"].rows():
        calls[((places["chrom"] == chrom) & (places["start"] >= start) & (places["end"] <= end)).to_numpy()] = call
    return calls


def _gap(tiles: Matrix, own: int, controls: list[int], calls: NDArray) -> dict[str, object] | None:
    """Gains against losses, or the one that there is against unchanged segments. All have the same tiles."""
    levels = tiles.values[:, [own, *controls]]
    is_shared = np.isfinite(levels).all(axis=1)
    groups = {call: levels[is_shared & (calls == call)] for call in ("gain", "none", "loss")}
    names = [call for call, rows in groups.items() if len(rows) >= LEAST_TILES]
    if len(names) < 2:
        return None
    more, fewer = groups[names[0]], groups[names[-1]]
    gap, *others = more.mean(axis=0) - fewer.mean(axis=0)
    row: dict[str, object] = {
        "compared": f"{names[0]} against {names[-1]}".replace("none", "unchanged"),
        "tiles": len(more) + len(fewer),
        "level_more_copies": more[:, 0].mean(),
        "level_fewer_copies": fewer[:, 0].mean(),
        "gap": gap,
        "control_gap": np.mean(others) if others else None,
        "p": None,
    }
    if len(others) >= LEAST_CONTROLS:
        # A shallow sample strays further than the controls do, so its own noise counts as well.
        noise = sum(np.var(side[:, 0] - side[:, 1:].mean(axis=1)) / len(side) for side in (more, fewer))
        spread = np.sqrt(np.var(others, ddof=1) * (1 + 1 / len(others)) + noise)
        row["p"] = stdtr(len(others) - 1, (gap - np.mean(others)) / spread) if spread else None
    return row
