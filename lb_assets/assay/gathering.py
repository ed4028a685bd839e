"""What several assays do to gather their samples' results into tables and matrices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.records import AssayInput, InputFile, SampleSummary
from lb_assets.cohort.data import Cohort, Matrix, MatrixInfo
from lb_assets.cohort.robust import row_quantiles
from lb_assets.formats.files import file_checksum
from lb_assets.study.fluids import fluids_of
from lb_assets.wording import listing

UNSTATED = "unstated fluid"


def stacked(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Each sample's table under the other's, with `sample_id` first."""
    named = [table.select(pl.lit(sample).alias("sample_id"), pl.all()) for sample, table in tables.items()]
    return pl.concat(named, how="diagonal_relaxed") if named else pl.DataFrame()


def sample_notes(summaries: Mapping[str, SampleSummary]) -> list[str]:
    """Each note once, after the samples that have it."""
    noted = defaultdict(list)
    for sample, summary in summaries.items():
        for note in summary.notes:
            noted[note].append(sample)
    return [f"{listing(samples)}: {note}" for note, samples in noted.items()]


def own_cohort(
    given: AssayInput, samples: list[str], matrices: list[Matrix], tables: Mapping[str, pl.DataFrame] | None = None
) -> Cohort:
    """For a test that an assay makes itself: its samples, with the duplicates that its results show as one person."""
    from lb_assets.cohort.duplicates.search import with_duplicates_found
    from lb_assets.cohort.scales import for_testing

    table = pl.DataFrame({"sample_id": samples}, {"sample_id": pl.String})
    tested = {matrix.info.name: for_testing(matrix) for matrix in matrices if matrix.info.audited}
    return with_duplicates_found(Cohort(table, given.study, tested, tables or {}))


def people_with_controls(given: AssayInput, samples: list[str], controls: Mapping[str, NDArray]) -> list[str]:
    """A key for each sample's person, in which duplicates among the `controls` are one, by their IDs or these values.

    The other samples are not searched: two tumours can be alike, and no case may change what the normals are.
    """
    matrices = []
    if controls:
        values = np.column_stack(list(controls.values()))
        info = MatrixInfo(name="controls", title="Controls")
        matrices.append(Matrix(info, list(map(str, range(len(values)))), list(controls), values))
    return own_cohort(given, list(controls), matrices).patients(samples)


def input_files(paths: Iterable[Path]) -> list[InputFile]:
    return [InputFile(name=p.name, size=p.stat().st_size, checksum=file_checksum(p)) for p in dict.fromkeys(paths)]


def samples_by_fluid(samples: Sequence[str], given: AssayInput) -> dict[str, list[str]]:
    """All under "" unless a sheet column names several fluids. Fluids that are the groups to compare stay together."""
    found = fluids_of([given.sheet.get(sample, {}) for sample in samples], given.design.label)
    if not any(found):
        return {"": list(samples)}
    fluids = [fluid or UNSTATED for fluid in found]
    return {
        fluid: [sample for sample, own in zip(samples, fluids, strict=True) if own == fluid]
        for fluid in sorted(set(fluids))
    }


def of_fluid(name: str, title: str, fluid: str) -> dict[str, str]:
    """The name and the title of one fluid's matrix."""
    return {"name": f"{name}_{fluid.replace(' ', '_')}".rstrip("_"), "title": f"{title}, {fluid}" if fluid else title}


def row_medians(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """As `numpy.nanmedian`, which is many times slower on short rows, and warns of a row that has no value."""
    return row_quantiles(values, 0.5)
