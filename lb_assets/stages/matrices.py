"""The stage that joins every assay into one cohort, and the way to load that cohort."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from lb_assets.assay.records import InputFile
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.formats.files import cached_checksum
from lb_assets.stages.assays import ASSAY_STAGES, AssayResult
from lb_assets.stages.inputs import Scans, load_state
from lb_assets.study.design import Design, Duplicate
from lb_assets.study.matrix_info import SHARE, MatrixInfo
from lb_assets.study.model import Event, Study
from lb_assets.survey.state import DataState, Sample
from lb_assets.workspace.outputs import load_record, load_shared, load_tables, save_record, save_table
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import Check, CheckOutcome, Outcome, Stage, StageRun, read_record, stage_folder

if TYPE_CHECKING:
    from lb_assets.cohort.data import Cohort


class CohortIndex(BaseModel):
    """With the sample table, all that conclusions rest on."""

    design: Design
    sheet: dict[str, dict[str, str]]
    matrices: dict[str, list[MatrixInfo]]
    assay_keys: dict[str, str]
    duplicates: list[Duplicate] = []
    events: list[Event] = []

    @cached_property
    def study(self) -> Study:
        """The measured samples, in which those that were found to be one person's count as such."""
        return replace(Study.from_sheet(self.sheet, self.design), events=self.events).with_duplicates(self.duplicates)

    @property
    def infos(self) -> dict[str, MatrixInfo]:
        return {info.name: info for infos in self.matrices.values() for info in infos}


def load_assay_results(dataset: Dataset) -> dict[str, AssayResult]:
    return {name: load_shared(dataset, name, AssayResult) for name in FEATURE_BOOK}


def load_cohort(dataset: Dataset) -> "Cohort":
    """The measured cohort, as every statistic reads it."""
    return _cohort(dataset, load_shared(dataset, "matrices", CohortIndex), stage_folder(dataset, "matrices"))


def _cohort(dataset: Dataset, index: CohortIndex, own_folder: Path) -> "Cohort":
    import numpy as np
    import polars as pl

    from lb_assets.cohort.data import Cohort, Matrix
    from lb_assets.cohort.matrix_files import read_matrix

    matrices: dict[str, Matrix] = {}
    tables: dict[str, pl.DataFrame] = {}
    for stage, infos in index.matrices.items():
        folder = own_folder if stage == "matrices" else stage_folder(dataset, stage)
        matrices |= {info.name: read_matrix(folder, info) for info in infos}
        tables |= load_tables(folder)
    samples = tables["samples"].filter(pl.col("status") == "ok")
    for name, matrix in matrices.items():
        if (measure := matrix.info.depth_measure) and measure in samples:  # --assay can leave its assay out
            depth_of = dict(samples.select("sample_id", measure).rows())
            matrices[name] = replace(matrix, depths=np.array([depth_of[sample] for sample in matrix.samples], float))
    technical = {
        name: spec.negligible.get(name, 0)
        for spec in FEATURE_BOOK.values()
        for name in spec.technical_measures
        if name in samples and samples[name].drop_nulls().n_unique() > 1
    }
    study, measures = index.study, samples.drop("label", "status", "reason").rows_by_key("sample_id", named=True)
    study = study.with_samples(sample.changed(measures=measures[sample.sample_id][0]) for sample in study.samples)
    return Cohort(samples, study, matrices, tables, technical_measures=technical)


def _join(run: StageRun) -> Outcome:
    import polars as pl

    from lb_assets.cohort.clinical.columns import clinical_markers
    from lb_assets.cohort.duplicates.search import with_duplicates_found
    from lb_assets.cohort.monitoring.table import monitoring_table

    state = load_state(run.dataset)
    results = load_assay_results(run.dataset)
    failures = load_record(run.dataset, "sample_scans", Scans).failures
    rows = [_sample_row(sample, state.design, results, failures) for sample in state.samples]
    schema: dict[str, Any] = dict.fromkeys(("sample_id", "label", "status", "reason"), pl.String)
    for name in state.signal_families:
        schema |= {
            m.name: pl.String if m.style == "s" else pl.Int64 if m.style.endswith(".0f") else pl.Float64
            for m in FEATURE_BOOK[name].measures
        }
    save_table(run.folder, "samples", pl.DataFrame(rows, schema | {"qc_flags": pl.String}), within=".")
    _save_file_tables(run, state, results)

    measured = {row["sample_id"] for row in rows if row["status"] == "ok"}
    _save_overlap(run, state, measured)
    index = CohortIndex(
        design=state.design,
        events=list(state.events),
        sheet={sample.sample_id: sample.cells for sample in state.samples if sample.sample_id in measured},
        matrices={"matrices": _save_measure_matrices(run, results)} | {name: r.matrices for name, r in results.items()},
        assay_keys={name: record.key for name in results if (record := read_record(run.dataset, name))},
    )
    cohort = with_duplicates_found(_cohort(run.dataset, index, run.folder))
    if measured and (markers := state.options.get("clinical_marker")):
        clinical_markers(cohort, markers)  # refuses a mistyped name as soon as the features are known
    index.duplicates = list(cohort.study.duplicates)
    burdens = [own for name, result in results.items() if result.measures and (own := FEATURE_BOOK[name].burden)]
    burdens.sort(key=lambda burden: burden.usual_limit)
    if len(monitoring := monitoring_table(cohort, [burden.read(cohort) for burden in burdens])):
        save_table(run.folder, "monitoring", monitoring)
    save_record(run.folder, index)
    faults = [] if measured else ["No assay gave a result.", *dict.fromkeys(row["reason"] for row in rows[:10])]
    listed = [{"matrix": info.name, "holds": info.title} for info in index.infos.values()]
    return Outcome(
        facts={"samples": len(measured), "matrices": listed},
        checks={"some_sample_was_measured": CheckOutcome(passed=not faults, details=faults)},
    )


def _sample_row(
    sample: Sample, design: Design, results: dict[str, AssayResult], failures: dict[str, str]
) -> dict[str, Any]:
    row: dict[str, Any] = {
        "sample_id": sample.sample_id,
        "label": sample.cells.get(design.label or ""),
        "status": sample.status if sample.status == "excluded" or sample.result_table else "failed",
        "reason": failures.get(sample.sample_id) or sample.reason,
    }
    flags: list[str] = []
    for name, result in results.items():
        if (measures := result.measures.get(sample.sample_id)) is not None:
            row |= measures | {"status": "ok"}
            flags += FEATURE_BOOK[name].qc_flags(measures)
        if fault := result.failed_samples.get(sample.sample_id):
            row["reason"] = f"{row['reason']} {fault}".strip()
    if row["status"] == "failed" and not row["reason"]:
        row["reason"] = " ".join(result.failure for result in results.values() if result.failure)
    return row | {"qc_flags": ",".join(flags)}


def _save_file_tables(run: StageRun, state: DataState, results: dict[str, AssayResult]) -> None:
    import polars as pl

    inputs = [file for result in results.values() for file in result.inputs]
    data_files = {part.file for source in state.matrices for part in source.parts}
    sheets = [file for file in state.sheet.files if file not in data_files] if state.sheet else []
    held = dict.fromkeys(file.name for sample in state.usable for file in sample.files)
    for path in [*map(state.locate, [*held, *state.side_files, *sheets]), *state.settings().files()]:
        inputs.append(
            InputFile(name=path.name, size=path.stat().st_size, checksum=cached_checksum(path, run.dataset.work))
        )
    listed = pl.DataFrame([file.model_dump() for file in inputs], list(InputFile.model_fields))
    save_table(run.folder, "input_files", listed.unique(maintain_order=True))
    save_table(run.folder, "files", pl.DataFrame([file.model_dump() for file in state.files]))


def _save_overlap(run: StageRun, state: DataState, measured: set[str]) -> None:
    """How many draws each two sources share. Samples under different IDs are one draw by patient and time."""
    import polars as pl

    study = state.study
    sources = {"Reads": {sample.sample_id for sample in state.usable if sample.reads} & measured}
    sources |= {
        spec.title: {s.sample_id for s in state.usable if any(f.kind in spec.accepts for f in s.files)} & measured
        for spec in FEATURE_BOOK.values()
        if not (spec.needs_one_of or spec.needs_protocol)  # such an assay reads the files of another
    }
    sources |= {
        source.title: {s for part in source.parts for s in part.sample_of.values()}
        for source in state.analysed_matrices()
    }
    draws = {title: {*map(study.draw, samples)} for title, samples in sources.items() if samples}
    rows = [(a, b, len(draws[a]), len(draws[b]), len(draws[a] & draws[b])) for a, b in combinations(draws, 2)]
    if rows:
        save_table(
            run.folder,
            "assay_overlap",
            pl.DataFrame(rows, ["first", "second", "draws_first", "draws_second", "shared"], orient="row"),
        )


def _save_measure_matrices(run: StageRun, results: dict[str, AssayResult]) -> list[MatrixInfo]:
    """Each assay's summary measures form a matrix too, so that one code compares everything."""
    import numpy as np

    from lb_assets.cohort.data import Matrix
    from lb_assets.cohort.matrix_files import write_matrix

    infos = []
    for name, result in results.items():
        spec, samples = FEATURE_BOOK[name], result.measures.values()
        if compared := spec.compared_measures(samples):
            title = f"{spec.title} summary"
            infos.append(
                MatrixInfo(
                    name=f"{name}_measures",
                    title=title,
                    noun="measures",
                    assay=name,
                    depth_measure=spec.depth_measure,
                    of_measures=True,
                    modelled=not spec.learns_from_controls,
                    audited=not spec.learns_from_controls,
                    feature_titles={m.name: m.title for m in spec.measures},
                    feature_units={m.name: SHARE if m.style.endswith("%") else m.unit for m in compared},
                    feature_calls={m.name: m.call for m in compared if m.call},
                )
            )
            values = np.array([[row[measure.value_column] for row in samples] for measure in compared], float)
            matrix = Matrix(infos[-1], [measure.name for measure in compared], list(result.measures), values)
            write_matrix(run.folder, matrix)
    return infos


MATRICES = Stage(
    "matrices",
    "The sample table and every features-by-samples matrix of the cohort, with its duplicates resolved.",
    _join,
    upstream=ASSAY_STAGES,
    checks=(Check("some_sample_was_measured", "At least one assay measured a sample.", blocking=True),),
)
