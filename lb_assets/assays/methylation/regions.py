"""Levels of tiles, of the user's intervals and of tables by region, as matrices that keep the calls behind them."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assay.contract import Measures
from lb_assets.assay.records import DataFile
from lb_assets.assays.methylation.summary import SampleSites, autosomes
from lb_assets.cohort.data import Matrix, MatrixInfo
from lb_assets.errors import InputError
from lb_assets.formats.methylation.atlas import read_marker_counts
from lb_assets.formats.methylation.layout import METHYL
from lb_assets.formats.methylation.sites import LEVEL_STEPS
from lb_assets.formats.native import kernel

MIN_REGION_CALLS, MIN_REGION_SITES = 10, 3
TILE_SIZES, MAX_TILES = (1000, 10_000, 100_000), 500_000
BASES_A_CPG = 100


@dataclass(frozen=True)
class Series:
    """The samples that can be compared: one mark, placed either by position or by the number of each CpG."""

    mark: str
    by_number: bool
    members: list[SampleSites]

    @property
    def samples(self) -> list[str]:
        return [sites.sample for sites in self.members]

    @property
    def contigs(self) -> list[str]:
        return list(dict.fromkeys(name for sites in self.members for name in sites.facts.marks[self.mark].rows))

    @property
    def labels(self) -> dict[str, str]:
        return {"mark": self.mark, "placed_by": "CpG number" if self.by_number else "position"}

    def info(self, noun: str, title: str) -> MatrixInfo:
        name, mark = ("methylation", "Methylation") if self.mark == METHYL else ("hydroxymethylation", self.mark)
        has_depth = all(sites.facts.has_depth for sites in self.members)
        return MatrixInfo(
            name=f"{name}_{'pat_' if self.by_number else ''}{noun}",
            title=f"{mark} of {title}",
            noun=noun,
            quantity=mark,
            depth_measure="cpg_calls" if has_depth else None,
        )


def tile_matrix(series: Series, size: int | None) -> Matrix | None:
    """The autosomal tiles that at least half of the samples have a level for."""
    contigs, unit = autosomes(series.contigs), BASES_A_CPG if series.by_number else 1
    step = size // unit if size else _fitting_step(series, contigs, unit)
    names, parts = [], []
    for contig in contigs:
        last = max(int(start) for sites in series.members for start in sites.calls(series.mark, contig)[0][-1:])
        starts = np.arange(0, last + 1, step)
        levels, calls = _levels(series, contig, starts, starts + step)
        kept = 2 * np.count_nonzero(calls, axis=1) >= len(series.members)
        pattern = f"{contig}:{'CpG' if series.by_number else ''}{{}}-{{}}"
        names += [pattern.format(start, start + step) for start in starts[kept].tolist()]
        parts.append((levels[kept], calls[kept]))
    title = f"tiles of {step:,} CpGs" if series.by_number else f"{step / 1000:g} kb tiles"
    return _matrix(series, series.info("tiles", title), names, parts)


def interval_matrix(series: Series, regions: pl.DataFrame) -> Matrix | None:
    """Every distinct interval, named by the file if its names tell them apart."""
    regions = regions.unique(["chrom", "start", "end"], maintain_order=True)
    is_named = not regions["name"].has_nulls() and regions["name"].is_unique().all()
    regions = regions.with_columns(name=pl.col("name") if is_named else pl.format("{}:{}-{}", "chrom", "start", "end"))
    by_contig = regions.partition_by("chrom")
    parts = [_levels(series, own["chrom"][0], own["start"].to_numpy(), own["end"].to_numpy()) for own in by_contig]
    return _matrix(
        series, series.info("intervals", "the intervals"), [n for own in by_contig for n in own["name"]], parts
    )


def levels_of(
    methylated: np.ndarray, depth: np.ndarray, least: np.ndarray | int = MIN_REGION_CALLS
) -> tuple[np.ndarray, np.ndarray]:
    """Levels and calls. A region with too few calls has neither."""
    calls = np.where(depth >= least, depth, 0)
    return np.divide(methylated, calls, out=np.full(calls.shape, np.nan), where=calls > 0), calls.astype(np.float32)


def _levels(series: Series, contig: str, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums = np.empty((2, len(series.members), len(starts)))
    for column, sites in enumerate(series.members):
        at, methylated, depth = sites.calls(series.mark, contig)
        first, last = (np.searchsorted(at, edges.astype(at.dtype)) for edges in (starts, ends))
        _sum_rows(methylated, first, last, sums[0, column])
        _sum_rows(depth, first, last, sums[1, column])
    least = [MIN_REGION_CALLS if sites.facts.has_depth else MIN_REGION_SITES * LEVEL_STEPS for sites in series.members]
    return levels_of(sums[0].T, sums[1].T, np.array(least))


@kernel
def _sum_rows(counts: np.ndarray, first: np.ndarray, last: np.ndarray, sums: np.ndarray) -> None:
    for region in range(len(first)):
        sums[region] = counts[first[region] : last[region]].sum()


def _fitting_step(series: Series, contigs: list[str], unit: int) -> int:
    """The finest tiles of which the widest sample fills a manageable number, and most of them with enough calls."""
    widest = max(series.members, key=lambda sites: sites.facts.marks[series.mark].sites)
    for step in (size // unit for size in TILE_SIZES[:-1]):
        filled = deep = 0
        for contig in contigs:
            starts, _, depths = widest.calls(series.mark, contig)
            calls = np.bincount(starts // step, depths)
            filled += int(np.count_nonzero(calls))
            deep += int(np.count_nonzero(calls >= MIN_REGION_CALLS))
            if filled > MAX_TILES:
                break
        if filled <= min(MAX_TILES, 2 * deep):
            return step
    return TILE_SIZES[-1] // unit


def _matrix(
    series: Series, info: MatrixInfo, names: list[str], parts: list[tuple[np.ndarray, np.ndarray]]
) -> Matrix | None:
    if not any(calls.any() for _, calls in parts):
        return None
    levels, calls = map(np.vstack, zip(*parts, strict=True))
    return Matrix(info, names, series.samples, levels, calls=calls if info.depth_measure else None)


@dataclass
class CountTables:
    matrix: Matrix | None = None
    measures: dict[str, Measures] = field(default_factory=dict)
    files: list[dict[str, str | int]] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)


def read_count_tables(files: dict[str, DataFile]) -> CountTables:
    """One matrix of the regions of all tables. A sample is missing where its own table lacks a region."""
    found = CountTables()
    by_path: dict[Path, dict[str, str | None]] = defaultdict(dict)
    for sample, file in files.items():
        by_path[file.path][sample] = file.part
    row_of: dict[str, int] = {}
    columns: dict[str, tuple[list[int], np.ndarray, np.ndarray]] = {}
    for path, parts in by_path.items():
        try:
            table = read_marker_counts(path)
        except InputError as error:
            found.faults |= dict.fromkeys(parts, str(error))
            continue
        rows = [row_of.setdefault(name, len(row_of)) for name in table.region_names]
        for sample, part in parts.items():
            column = table.names.index(part) if part else 0
            levels, calls = levels_of(table.methylated[:, column], table.depth[:, column])
            if calls.any():
                columns[sample] = rows, levels, calls
                found.files.append(_file_row(sample, path, table.depth[:, column]))
                found.measures[sample] = {
                    "cpg_calls": round(table.depth[:, column].sum()),
                    "region_level": float(np.nanmean(levels)),
                    "regions_covered": float(np.mean(calls > 0)),
                }
            else:
                found.faults[sample] = f"{path.name} has no region with enough calls for {sample}."
    if columns:
        levels, calls = np.full((len(row_of), len(columns)), np.nan), np.zeros((len(row_of), len(columns)), np.float32)
        for column, (rows, own_levels, own_calls) in enumerate(columns.values()):
            levels[rows, column], calls[rows, column] = own_levels, own_calls
        info = MatrixInfo(
            name="methylation_regions",
            title="Methylation by region",
            noun="regions",
            quantity="Methylation",
            depth_measure="cpg_calls",
        )
        found.matrix = Matrix(info, list(row_of), list(columns), levels, calls=calls)
    return found


def _file_row(sample: str, path: Path, depth: np.ndarray) -> dict[str, str | int]:
    counts = {"rows": len(depth), "without_reads": int((depth == 0).sum())}
    return {"sample_id": sample, "file": path.name, "layout": "counts by region", **counts}
