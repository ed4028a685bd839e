"""Each sample's depth on the targets: in molecules where its reads have bases, and else in fragments."""

import numpy as np
import polars as pl

from lb_assets.assay.contract import Measures
from lb_assets.assay.gathering import stacked
from lb_assets.assay.records import AssayInput, AssayOutput, DataFile, read_summary
from lb_assets.assays.molecules.families import DUPLEX, FAMILY
from lb_assets.assays.molecules.pileup import Alignment, cache_file
from lb_assets.assays.panel.contract import EVEN_FROM
from lb_assets.assays.panel.sample import DEPTHS_FILE, MAX_POSITIONS
from lb_assets.errors import InputError
from lb_assets.formats.files import atomic_path
from lb_assets.formats.reference import Reference
from lb_assets.parallel import map_samples
from lb_assets.wording import counted, listing

_TARGET = ["chrom", "start", "end"]
_NO_MOLECULES = np.zeros((0, 0), np.int64)
_METHODS = (
    "Overlapping targets were merged. Unique depth is the median number of molecules (overlapping mates, a UMI family "
    f"and a duplex count once) with a consensus base, at about {MAX_POSITIONS:,} evenly spaced target bases at most."
)


def collect(given: AssayInput) -> AssayOutput:
    reference = given.reference
    measures, targets, notes = {}, {}, []
    tables = {sample: pl.read_parquet(folder / DEPTHS_FILE) for sample, folder in given.sample_folders.items()}

    def count(sample: str) -> np.ndarray:
        files = given.alignments.get(sample)
        return _molecules(files, tables[sample], reference, given) if files else _NO_MOLECULES

    for sample, supports in map_samples(count, list(tables)):
        places, folder = tables[sample], given.sample_folders[sample]
        if isinstance(supports, InputError):
            notes.append(f"The depth of {sample} is in fragments. {supports}")
            supports = _NO_MOLECULES
        if supports.any():
            places = places.with_columns(depth=supports.sum(axis=1))
        measures[sample] = read_summary(folder).measures | _depth_measures(places, supports)
        targets[sample] = places.group_by(_TARGET, maintain_order=True).agg(unique_depth=pl.mean("depth"))
    table = stacked(targets)
    return AssayOutput(measures, [], [], _METHODS, tables={"target_depths": table}, notes=_notes(table) + notes)


def _molecules(
    files: list[DataFile], places: pl.DataFrame, reference: Reference | None, given: AssayInput
) -> np.ndarray:
    """By position and support."""
    stored = cache_file(given.cache, files, reference, "depth", places["chrom", "position"].write_csv()).with_suffix(
        ".npy"
    )
    if not stored.exists():
        by_contig = places.group_by("chrom", maintain_order=True)
        counts = Alignment(files, reference).count_bases(
            {str(c): own["position"].to_numpy() for (c,), own in by_contig}
        )
        with atomic_path(stored) as temporary, temporary.open("wb") as handle:
            np.save(handle, counts.sum(axis=2, dtype=np.int64))
    return np.load(stored)


def _depth_measures(places: pl.DataFrame, supports: np.ndarray) -> Measures:
    depths, bases, molecules = places["depth"].to_numpy(), places["bases"].to_numpy(), supports.sum()
    median = int(np.quantile(depths, 0.5, weights=bases, method="inverted_cdf"))
    return {
        "unique_depth": median,
        "target_uniformity": float(np.average(depths >= EVEN_FROM * median, weights=bases)) if median else None,
        "family_fraction": float(supports[:, FAMILY:].sum() / molecules) if molecules else None,
        "duplex_fraction": float(supports[:, DUPLEX].sum() / molecules) if molecules else None,
        "depth_basis": "molecules" if molecules else "fragments",
    }


def _notes(table: pl.DataFrame) -> list[str]:
    is_shallow = pl.col("unique_depth") < EVEN_FROM * pl.median("unique_depth").over("sample_id")
    targets = table.with_columns(shallow=is_shallow).group_by(_TARGET, maintain_order=True).agg(pl.mean("shallow"))
    note = (
        f"The panel has {counted(len(targets), 'merged target')} of {(targets['end'] - targets['start']).sum():,} bp."
    )
    if weak := targets.filter(pl.col("shallow") > 0.5).select(_TARGET).rows():
        names = listing((f"{chrom}:{start}-{end}" for chrom, start, end in weak), 4)
        note += f" In most samples, these have under {EVEN_FROM:.0%} of the median depth: {names}."
    return [note]
