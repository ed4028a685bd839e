"""Each sample's levels at the markers of the atlas, from whichever of its data the atlas can be set against."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assay.records import AssayInput, DataFile, read_summary
from lb_assets.assays.feature_table.assemble import assemble
from lb_assets.assays.tissue_of_origin.contract import TISSUE_OF_ORIGIN
from lb_assets.assays.tissue_of_origin.mixture import Floats
from lb_assets.assays.tissue_of_origin.sample import COUNTS, COUNTS_FILE
from lb_assets.cohort.scales import require_scale, to_usual_units
from lb_assets.errors import InputError
from lb_assets.formats.files import atomic_path, digest, file_identity
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.methylation.atlas import Atlas, MarkerKind, read_marker_counts
from lb_assets.formats.methylation.marker_columns import are_probes, plain_probe
from lb_assets.formats.methylation.pat import pat_blocks
from lb_assets.formats.methylation.sites import site_blocks
from lb_assets.formats.tables.table import read_text_table
from lb_assets.study.matrix_info import MatrixSource

_CPGS_A_BUCKET = 64


def count_patterns(path: Path, atlas: Atlas) -> Floats:
    """Two rows: the reads of each marker's direction, and all its reads with enough calls inside it."""
    markers = atlas.markers.select("chrom", "direction", "stop", start="first").with_row_index("marker")
    by_bucket = _in_buckets(markers, pl.col("start"), pl.col("stop"))
    counts, extents = np.zeros((2, len(markers))), []
    for reads in pat_blocks(path):
        extents.append(reads.group_by("chrom").agg(low=pl.min("first"), high=pl.max("first")))
        reads = reads.with_columns(last=pl.col("first") + pl.col("pattern").str.len_bytes())
        reads = _in_buckets(
            reads.filter(pl.col("last") - pl.col("first") >= atlas.min_cpgs), pl.col("first"), pl.col("last")
        )
        tallies = _tally(reads.join(by_bucket, on=["chrom", "bucket"]), atlas.min_cpgs)
        counts[:, tallies["marker"]] += tallies.drop("marker").to_numpy().T
    _require_one_numbering(path, atlas, markers, pl.concat(extents))
    return counts


def _in_buckets(rows: pl.DataFrame, start: pl.Expr, stop: pl.Expr) -> pl.DataFrame:
    buckets = pl.int_ranges(start // _CPGS_A_BUCKET, stop // _CPGS_A_BUCKET + 1)
    return rows.with_columns(bucket=buckets).explode("bucket")


def _tally(pairs: pl.DataFrame, min_cpgs: int) -> pl.DataFrame:
    """A read is clipped to the marker first. It counts in the bucket where the two begin to overlap."""
    start, stop = pl.max_horizontal("first", "start"), pl.min_horizontal("last", "stop")
    pairs = pairs.filter(stop - start >= min_cpgs, start // _CPGS_A_BUCKET == pl.col("bucket"))
    clipped = pl.col("pattern").str.slice(start - pl.col("first"), stop - start)
    pairs = pairs.with_columns(methylated=clipped.str.count_matches("[CH]"), calls=clipped.str.count_matches("[CHT]"))
    others = pl.when(direction="U").then("methylated").otherwise(pl.col("calls") - pl.col("methylated"))
    is_alike = others * min_cpgs <= pl.col("calls")
    called = pairs.filter(pl.col("calls") >= min_cpgs)
    return called.group_by("marker").agg(alike=(pl.col("count") * is_alike).sum(), reads=pl.sum("count"))


def _require_one_numbering(path: Path, atlas: Atlas, markers: pl.DataFrame, extents: pl.DataFrame) -> None:
    """CpGs are numbered through the genome, so no marker's number may lie among another chromosome's reads."""
    extents = extents.group_by("chrom").agg(pl.min("low"), pl.max("high")).rename({"chrom": "other"})
    strays = markers.join(extents, how="cross").filter(
        pl.col("start").is_between("low", "high"), pl.col("chrom") != pl.col("other")
    )
    for stray in strays.sort("marker", "other").head(1).rows(named=True):
        raise InputError(
            f"{path.name} numbers its CpGs otherwise than {atlas.name}: CpG {stray['start']:,} is on {stray['other']} "
            f"in it, and on {stray['chrom']} in the atlas. Make it with the reference genome of the atlas."
        )


# Values without counts are weighted as if they had this many. Each sample's dispersion is estimated anyway.
_CALLS_A_BETA, _CALLS_A_SITE_LEVEL = 300, 10
_NAMES_TO_JUDGE = 200
_SOURCES: dict[FileKind, tuple[str, MarkerKind]] = {
    "marker_counts": ("counts by region", "region"),
    "methylation_sites": ("calls by site", "region"),
    "pat": ("read patterns", "read"),
    "table": ("betas by probe", "probe"),
}
_NEEDS = {
    "region": "is by region, and needs counts by region or calls by site",
    "read": "holds shares of whole reads, and needs reads or pat files",
    "probe": "is by probe, and needs a matrix of betas",
}


@dataclass(frozen=True)
class Observed:
    """One sample at every marker; a depth of 0 is missing. With a `fault`, it has no values."""

    sample: str
    source: str
    file: str
    levels: Floats
    depth: Floats
    fault: str = ""

    @property
    def markers(self) -> int:
        return int(np.count_nonzero(self.depth))


def observe(given: AssayInput, atlas: Atlas) -> list[Observed]:
    """Of a sample's several files, the one that covers the most markers."""
    found = [
        *_of_files(given, atlas),
        *_of_reads(given),
        *(own for source in given.matrices for own in _of_table(source, given, atlas)),
    ]
    best: dict[str, Observed] = {}
    for own in found:
        if own.sample not in best or own.markers > best[own.sample].markers:
            best[own.sample] = own
    return list(best.values())


def _of_files(given: AssayInput, atlas: Atlas) -> Iterator[Observed]:
    at_markers = cache(lambda path: _table_counts(path, atlas))
    for sample, files in given.sample_files.items():
        by_site = [file for file in files if file.kind == "methylation_sites"]  # its strands, which are added
        for file in (file for file in files if file not in by_site[1:]):
            try:
                _require_kind(file.kind, file.path.name, atlas)
                if file.kind == "marker_counts":
                    alike, depth = at_markers(file.path)[file.part]
                else:
                    parts = by_site if file in by_site else [file]
                    alike, depth = np.sum([_cached(part, atlas, given.cache) for part in parts], axis=0)
            except InputError as error:
                yield _failed(sample, file.kind, file.path.name, error)
            else:
                yield _observed(sample, _SOURCES[file.kind][0], file.path.name, alike, depth)


def _of_reads(given: AssayInput) -> Iterator[Observed]:
    for sample, folder in given.sample_folders.items():
        file = ", ".join(given.study.by_id[sample].reads)
        if fault := read_summary(folder).not_assessed.get(COUNTS):
            yield Observed(sample, "reads", file, np.empty(0), np.empty(0), fault)
        else:
            yield _observed(sample, "reads", file, *np.load(folder / COUNTS_FILE))


def _observed(sample: str, source: str, file: str, alike: Floats, depth: Floats) -> Observed:
    return Observed(sample, source, file, np.divide(alike, depth, out=np.zeros(len(depth)), where=depth > 0), depth)


def _of_table(source: MatrixSource, given: AssayInput, atlas: Atlas) -> Iterator[Observed]:
    """Tables of anything but probes are not for this assay."""
    part = source.parts[0]
    names = part.feature_columns or read_text_table(
        given.locate(part.file), part.part, first_rows=True, header_line=part.header_line
    ).column(part.id_columns[0])
    if not are_probes(names[:_NAMES_TO_JUDGE]):
        return
    try:
        _require_kind("table", source.title, atlas)
        block = assemble(source.model_copy(update={"assay": "methylation_array"}), given.locate)
        row_of = {name: row for row, name in enumerate(atlas.markers["name"])}
        markers = np.array([row_of.get(plain_probe(name), -1) for name in block.features])
        rows = np.flatnonzero(markers >= 0)
        betas = to_usual_units(block.values, block.features)[0][rows]
        require_scale(betas, "beta", source.title, [block.features[row] for row in rows], block.samples)
    except InputError as error:
        reason = InputError(str(error).replace(" as declared", ""))
        yield from (_failed(s, "table", source.title, reason) for part in source.parts for s in part.sample_of.values())
        return
    sums, replicates = np.zeros((2, len(row_of), len(block.samples)))
    np.add.at(sums, markers[rows], np.nan_to_num(betas))
    np.add.at(replicates, markers[rows], np.isfinite(betas))
    for sample, own, count in zip(block.samples, sums.T, replicates.T, strict=True):
        depth = np.where(count > 0, float(_CALLS_A_BETA), 0)
        yield Observed(sample, _SOURCES["table"][0], source.title, own / np.maximum(count, 1), depth)


def _require_kind(kind: FileKind, name: str, atlas: Atlas) -> None:
    if _SOURCES[kind][1] != atlas.kind:
        raise InputError(f"{name} holds {_SOURCES[kind][0]}, but {atlas.name} {_NEEDS[atlas.kind]}.")


def _failed(sample: str, kind: FileKind, file: str, error: InputError) -> Observed:
    return Observed(sample, _SOURCES[kind][0], file, np.empty(0), np.empty(0), str(error))


def _table_counts(path: Path, atlas: Atlas) -> dict[str | None, Floats]:
    """Each sample's methylated and total calls. Rows are the atlas's own regions, or else single CpGs."""
    table = read_marker_counts(path)
    counts = np.stack([table.methylated, table.depth], axis=1)
    if (table.regions["end"] - table.regions["start"] <= 2).all():
        by_contig = table.regions.with_row_index().partition_by("chrom")
        sums = _sum_in_regions(((own, counts[own["index"]]) for own in by_contig), atlas, counts.shape[1:])
    else:
        row_of = {name: row for row, name in enumerate(table.region_names)}
        rows = np.array([row_of.get(name, -1) for name in atlas.markers["name"]])
        sums = counts[rows] * (rows >= 0)[:, None, None]
    return dict(zip(table.names, sums.T, strict=True))


def _cached(file: DataFile, atlas: Atlas, folder: Path) -> Floats:
    markers = atlas.markers.write_csv()
    key = digest(TISSUE_OF_ORIGIN.version, file_identity(file.path), markers, atlas.min_cpgs)
    if not (path := folder / "tissue_markers" / f"{key}.npy").exists():
        counts = count_patterns(file.path, atlas) if file.kind == "pat" else _site_counts(file.path, atlas)
        with atomic_path(path) as temporary, temporary.open("wb") as handle:
            np.save(handle, counts)
    return np.load(path)


def _site_counts(path: Path, atlas: Atlas) -> Floats:
    depth = pl.col("depth").fill_null(_CALLS_A_SITE_LEVEL)
    counted = (pl.col("level").fill_nan(0) * depth, depth)
    blocks = ((sites, sites.select(counted).to_numpy()) for sites in site_blocks(path) if len(sites))
    return _sum_in_regions(blocks, atlas, (2,)).T


def _sum_in_regions(blocks: Iterable[tuple[pl.DataFrame, Floats]], atlas: Atlas, shape: tuple[int, ...]) -> Floats:
    """Each block has sites on one contig, and a row of counts for each."""
    sums, regions = np.zeros((len(atlas.markers), *shape)), atlas.markers.with_row_index()
    for sites, counts in blocks:
        own, order = regions.filter(chrom=sites["chrom"][0]), sites["start"].arg_sort()
        running = np.concatenate([np.zeros((1, *shape)), counts[order].cumsum(axis=0)])
        first, last = (np.searchsorted(sites["start"][order], own[edge]) for edge in ("start", "end"))
        sums[own["index"]] += running[last] - running[first]
    return sums
