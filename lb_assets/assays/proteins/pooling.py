"""Which exports form one matrix. Values that cannot be compared are never pooled."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from lb_assets.assay.gathering import row_medians
from lb_assets.assays.proteins.run import OLINK, Floats, ProteinRun
from lb_assets.cohort.data import Matrix
from lb_assets.errors import InputError
from lb_assets.wording import counted, listing

MIN_BRIDGES = 8
_LEAST_BRIDGE_CORRELATION = 0.3


@dataclass
class Pooled:
    runs: list[ProteinRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bridges: list[pl.DataFrame] = field(default_factory=list)


def pool(runs: Iterable[ProteinRun]) -> Pooled:
    """The largest and most processed export comes first, and is the reference for the others."""
    pooled = Pooled()
    for run in sorted(runs, key=lambda run: (-len(run.samples), -run.steps, "matrix" not in run.layout, run.source)):
        for index, held in enumerate(pooled.runs):
            if held.platform == run.platform and (joined := _join(held, run, pooled)):
                pooled.runs[index] = joined
                break
        else:
            pooled.runs.append(run)
    return pooled


def without_copies(matrices: list[Matrix]) -> tuple[list[Matrix], dict[str, str]]:
    """A table that was saved twice counts once. The copy with more digits is kept, and the other has a note."""
    kept: list[Matrix] = []
    notes = {}
    for matrix in sorted(matrices, key=_roundness):
        if original := next((other for other in kept if _is_copy(matrix, other)), None):
            title = matrix.info.title
            notes[title] = f"{title} was not used: it repeats the values of {original.info.title}."
        else:
            kept.append(matrix)
    return [matrix for matrix in matrices if any(matrix is own for own in kept)], notes


def _roundness(matrix: Matrix) -> float:
    return sum(float(np.mean(matrix.values == matrix.values.round(digits))) for digits in range(5))


def _is_copy(matrix: Matrix, other: Matrix) -> bool:
    rows, columns = ({name: at for at, name in enumerate(names)} for names in (other.features, other.samples))
    if not (rows.keys() >= set(matrix.features) and columns.keys() >= set(matrix.samples)):
        return False
    theirs = other.values[np.ix_([rows[name] for name in matrix.features], [columns[name] for name in matrix.samples])]
    return bool(np.isclose(matrix.values, theirs, rtol=1e-3, atol=0.0051, equal_nan=True).mean() > 0.99)


def by_sample(run: ProteinRun, values: Floats, samples: list[str]) -> Floats:
    """The mean of each sample's wells."""
    column_of = {name: column for column, name in enumerate(samples)}
    sums, counts = np.zeros((2, len(samples), len(values)))
    for well, own in zip(run.wells, values.T, strict=True):
        if well.role == "sample" and well.name in column_of:
            sums[column_of[well.name]] += np.nan_to_num(own)
            counts[column_of[well.name]] += np.isfinite(own)
    return np.ascontiguousarray((sums / np.where(counts, counts, np.nan)).T)


def _join(held: ProteinRun, run: ProteinRun, pooled: Pooled) -> ProteinRun | None:
    shared = sorted(set(held.samples) & set(run.samples))
    if 2 * len(set(held.features) & set(run.features)) < len(run.features):
        are_panels = run.platform == OLINK and 2 * len(shared) >= len(run.samples)
        return _side_by_side(held, run) if are_panels else None
    differences = _differences(held, run, shared)
    # Olink's plates can arrive a panel and a plate a file, so that `held` has the samples without these assays.
    if len(shared) == len(run.samples) and (run.platform != OLINK or np.isfinite(differences).any()):
        same = not (np.abs(differences) > 1e-3).any()
        pooled.notes.append(
            f"{run.source} was not used: {held.source} has all its samples, with "
            + ("the same values." if same else "other values. To use it, leave the other out with --exclude.")
        )
        return held
    if not run.is_targeted or held.version != run.version:
        why = "differ in assay version or processing" if run.is_targeted else "come from separate searches"
        pooled.notes.append(f"{run.source} and {held.source} {why}, so their values were not pooled.")
        return None
    bridges = int(np.isfinite(differences).any(axis=0).sum())
    if run.platform == OLINK and bridges >= MIN_BRIDGES:
        if _agreement(by_sample(run, run.values, shared), differences) < _LEAST_BRIDGE_CORRELATION:
            raise InputError(
                f"{run.source} and {held.source} both name {listing(shared, 4)}, but their values are unrelated, so "
                "these are not bridging samples. Give different samples different IDs, or --exclude one file."
            )
        return _side_by_side(held, _bridged(held, run, differences, pooled))
    plates = [{well.plate for well in own.wells} for own in (held, run)]
    if bridges or "" in plates[0] | plates[1] or (plates[0] & plates[1] and len(shared) < len(run.samples)):
        why = f"share {counted(bridges, 'sample')}" if bridges else "do not name distinct plates"
        need = f" Bridging needs {MIN_BRIDGES} shared samples." * (run.platform == OLINK)
        pooled.notes.append(f"{run.source} and {held.source} {why}, so their values were not pooled.{need}")
        return None
    pooled.notes.append(f"{run.source} was pooled with {held.source} without bridging, as further plates of one study.")
    return _side_by_side(held, run)


def _differences(held: ProteinRun, run: ProteinRun, samples: list[str]) -> Floats:
    """The reference less the run, for each of the run's analytes."""
    row_of = {name: row for row, name in enumerate(held.features)}
    reference = np.vstack([by_sample(held, held.values, samples), np.full(len(samples), np.nan)])
    return reference[[row_of.get(name, -1) for name in run.features]] - by_sample(run, run.values, samples)


def _agreement(values: Floats, differences: Floats) -> float:
    """The correlation of the two exports in what sets the shared samples apart."""
    paired = np.isfinite(differences)
    both = (np.where(paired, own, np.nan) for own in (values, values + differences))
    first, second = ((own - row_medians(own)[:, None])[paired] for own in both)
    return float(np.corrcoef(first, second).item(1))


def _bridged(held: ProteinRun, run: ProteinRun, differences: Floats, pooled: Pooled) -> ProteinRun:
    """Each assay moves by the median difference of the bridging samples, which then keep the reference's values."""
    offsets, pairs = row_medians(differences), np.isfinite(differences).sum(axis=1)
    unbridged = np.isin(run.features, held.features) & (pairs < MIN_BRIDGES / 2)
    values = run.values + np.where(unbridged, np.nan, np.nan_to_num(offsets))[:, None]
    known = set(held.samples)
    wells = [replace(w, role="bridge") if w.role == "sample" and w.name in known else w for w in run.wells]
    table = {"source": run.source, "reference": held.source, "feature_id": run.features, "pairs": pairs}
    pooled.bridges.append(pl.DataFrame(table | {"offset": np.where(unbridged, np.nan, offsets)}, nan_to_null=True))
    lost = f" Its values of {counted(int(unbridged.sum()), 'assay')} with too few pairs were left out."
    pooled.notes.append(
        f"{run.source} was bridged to {held.source} through {counted(int(pairs.max()), 'sample')}: the typical assay "
        f"moved by {np.nanmedian(np.abs(offsets)):.2f} NPX.{lost * bool(unbridged.any())}"
    )
    return replace(run, values=values, wells=wells)


def _side_by_side(first: ProteinRun, second: ProteinRun) -> ProteinRun:
    """All the analytes and all the wells of both."""
    both = pl.concat([first.analytes, second.analytes])
    analytes = both.group_by("feature_id", maintain_order=True).agg(pl.all().max())
    row_of = {name: row for row, name in enumerate(analytes["feature_id"])}
    grids = np.full((3, len(analytes), len(first.wells) + len(second.wells)), np.nan)
    for run, wells in ((first, slice(len(first.wells))), (second, slice(len(first.wells), None))):
        withheld = np.zeros(run.values.shape) if run.withheld is None else run.withheld
        grids[:, [row_of[name] for name in run.features], wells] = run.values, run.below, withheld
    return replace(
        first,
        source=f"{first.source}, {second.source}",
        analytes=analytes,
        wells=first.wells + second.wells,
        values=grids[0],
        below=grids[1],
        withheld=grids[2] == 1,
        notes=list(dict.fromkeys(first.notes + second.notes)),
    )
