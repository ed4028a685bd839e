"""The report, the result files with their tables and figures, each sample, and the agenda."""

import os
import shutil
import tempfile
import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.background import BackgroundTask

from lb_agent.autopilot.concepts import VERDICTS, Concept
from lb_agent.autopilot.ledger import PlanLedger
from lb_agent.autopilot.stages import follow_up_folder
from lb_agent.drivers.runs import RunLog, run_url
from lb_agent.report.summary import FIGURES_FILE, PAGES_TABLE, FigureIndex, Finding, Summary
from lb_agent.web.backend.failures import with_failures
from lb_agent.web.backend.files import REPORT_FILE, inert_response, is_own_page, result_file, result_names, session_file
from lb_agent.web.backend.scans import files_of
from lb_agent.web.backend.tables import (
    MAX_SERIES,
    TABLE_ENDINGS,
    GenomePlot,
    Paging,
    PlotKind,
    Projection,
    RowQuery,
    TablePage,
    as_tsv,
    genome_plot,
    page_of,
    plot_kind,
    projections,
    read_table,
)
from lb_agent.web.routes.context import SESSION, TheServer, TheSession, TheSource, find_source, make_own
from lb_assets.assay.contract import Measure
from lb_assets.assay.registry import FEATURE_BOOK, FINDINGS, genome_figures
from lb_assets.errors import InputError
from lb_assets.formats.files import file_identity
from lb_assets.stages.inputs import watch_inputs
from lb_assets.workspace.outputs import SUMMARY_FILE, FigureInfo, published_files, read_publication, withdraw
from lb_assets.workspace.registry import Dataset

router = APIRouter(tags=["results"])
_STALE = "These results are out of date: the files or settings have changed since. Run the analysis again."
FilePath = Annotated[
    str, Query(min_length=1, max_length=4096, description="Within the result folder, or the whole path of an artifact.")
]


class ResultFile(BaseModel):
    path: str
    size: int
    is_table: bool
    has_samples: bool = Field(description="A table that can be asked for one sample.")


class RegionRequest(BaseModel):
    """What to add to a `region_detail` about a selection. A figure of one sample at a time adds that sample."""

    matrix: str
    samples: list[str] = []


class Figure(FigureInfo):
    picture: str
    vector: str | None = Field(description="The picture as SVG.")
    of_patients: bool = Field(description="Whether it follows patients over time.")
    region: RegionRequest | None = Field(description="Null if no follow-up answers a region of it.")
    table: str
    plot: PlotKind | None = Field(description="Which of /projections and /genome has its data.")


class PatientPage(BaseModel):
    patient: str
    samples: int
    page: str


class Results(BaseModel):
    """Empty before the first report."""

    source: str
    out: Path
    summary: Summary | None = None
    report: str | None = None
    figures: list[Figure] = []
    files: list[ResultFile] = []
    patients: list[PatientPage] = []
    doubts: list[Finding] = Field(default=[], description="The findings that doubt samples.")


class Staleness(BaseModel):
    reason: str | None = Field(default=None, description="Null if there are no results, or they match their input.")


class SampleMeasure(BaseModel):
    """`text` is as the report shows it. A null `value` was not assessed."""

    name: str
    title: str
    definition: str
    value: float | str | None
    text: str


class SampleDetail(BaseModel):
    """Its status, cells and files are from the last scan. The rest is from the results, once there are any."""

    sample_id: str
    label: str | None
    status: str
    reason: str | None
    qc_flags: str | None = None
    failed_checks: list[str] = Field(default=[], description="A sentence for each of `qc_flags`.")
    can_include: bool = Field(description="Whether it is left out by its own name, which /exclusions can undo.")
    patient_page: str | None = None
    cells: dict[str, str]
    files: list[str]
    measures: list[SampleMeasure] = []
    findings: list[Finding] = []


class AgendaItem(Concept):
    raised_because: list[str] = Field(description="What the signals that raised it say.")
    run_id: str | None = Field(description="The Dagster run that answered it, if Dagster's history still has it.")
    run_url: str | None
    verdict_text: str | None = Field(description="As the report words it.")
    verdict_tone: str | None = Field(description="good or warn.")
    tables: list[str]
    picture: str | None


@router.get(f"{SESSION}/results")
def read_results(dataset: TheSource) -> Results:
    try:
        return _published(dataset.model_dump_json(), file_identity(dataset.out / SUMMARY_FILE))
    except FileNotFoundError:
        return Results(source=dataset.id, out=dataset.out)


@router.get(f"{SESSION}/results/staleness")
def read_staleness(dataset: TheSource) -> Staleness:
    """Apart from the results, since it lists the input folder."""
    if not (dataset.out / SUMMARY_FILE).exists():
        return Staleness()
    try:
        is_current = read_publication(dataset).origin == watch_inputs(dataset)
    except InputError as error:
        return Staleness(reason=f"These results cannot be checked against their input. {error}")
    return Staleness(reason=None if is_current else _STALE)


@router.delete(f"{SESSION}/results")
def delete_results(session: TheSession, dataset: TheSource, server: TheServer) -> Results:
    """Only the files that a run wrote, with the ledger. Inputs and the cache stay, and the dataset is paused.

    Results that another session has too stay with that one, and this session gets a new analysis.
    """
    server.jobs.require_idle(dataset)
    with server.editing(session) as current:
        dataset = make_own(current, dataset)
    if dataset.is_locked():
        raise HTTPException(409, "A run is under way on this dataset. Wait for it, or cancel it.")
    if dataset.work.exists():
        with dataset.lock():
            dataset.pause()
            withdraw(dataset)
            for folder in (PlanLedger(dataset).folder, follow_up_folder(dataset, "")):
                shutil.rmtree(folder, ignore_errors=True)
    return read_results(dataset)


@router.get(f"{SESSION}/artifact", response_class=FileResponse)
def show_artifact(session: TheSession, path: FilePath, source: str | None = None) -> FileResponse:
    """A picture, a text, the report or a patient's page, to be shown. It can run no script."""
    file = _file(session, source, path)
    return inert_response(file, download=False, is_report=any(is_own_page(one, file) for one in session.datasets))


@router.get(f"{SESSION}/file", response_class=FileResponse)
def download_file(session: TheSession, path: FilePath, source: str | None = None) -> FileResponse:
    return inert_response(_file(session, source, path), download=True, is_report=False)


@router.get(f"{SESSION}/results/archive", response_class=FileResponse)
def download_results(dataset: TheSource) -> FileResponse:
    """All of them, as a ZIP file."""
    before = file_identity(result_file(dataset, SUMMARY_FILE))
    handle, name = tempfile.mkstemp(".zip")
    try:
        with (
            os.fdopen(handle, "wb") as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        ):
            for result in result_names(dataset):
                with suppress(HTTPException):  # deleted by hand, or a link that leads out
                    packed.write(result_file(dataset, result), f"{dataset.id}/{result}")
        if before != file_identity(result_file(dataset, SUMMARY_FILE)):
            raise HTTPException(409, "A run changed the results while they were packed. Ask again.")
    except BaseException:
        Path(name).unlink()
        raise
    return FileResponse(name, filename=f"{dataset.id}.zip", background=BackgroundTask(os.unlink, name))


@router.get(f"{SESSION}/table")
def read_table_page(session: TheSession, path: FilePath, query: Paging, source: str | None = None) -> TablePage:
    return page_of(read_table(_file(session, source, path)), query)


@router.get(f"{SESSION}/table/file", response_class=Response)
def download_rows(
    session: TheSession, path: FilePath, query: Annotated[RowQuery, Depends()], source: str | None = None
) -> Response:
    """All that /table pages through for this sample, search and order, as a TSV file."""
    text = as_tsv(read_table(_file(session, source, path)), query)
    title = "_".join(filter(None, [Path(path).stem, query.sample, "rows" if query.search else ""]))
    headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(title, safe='')}.tsv"}
    return Response(text, media_type="text/tab-separated-values", headers=headers)


@router.get(f"{SESSION}/projections")
def read_projections(dataset: TheSource, figure: str = "projections") -> list[Projection]:
    return projections(read_table(_plotted(dataset, figure, "projection")))


@router.get(f"{SESSION}/genome")
def read_genome_plot(
    dataset: TheSource, figure: str, series: Annotated[list[str] | None, Query(max_length=MAX_SERIES)] = None
) -> GenomePlot:
    return genome_plot(read_table(_plotted(dataset, figure, "genome")), series or [])


def _file(session: TheSession, source: str | None, path: str) -> Path:
    return session_file(session, None if Path(path).is_absolute() else find_source(session, source), path)


def _plotted(dataset: Dataset, name: str, kind: PlotKind) -> Path:
    if not (figures := [one for one in read_results(dataset).figures if (one.name, one.plot) == (name, kind)]):
        raise HTTPException(404, f"There is no {kind} figure {name!r}.")
    return result_file(dataset, figures[0].table)


@lru_cache(maxsize=16)
def _published(dataset_json: str, _summary_identity: str) -> Results:
    """`summary.json` is published last, so it stands for all the files."""
    dataset = Dataset.model_validate_json(dataset_json)
    out, index = dataset.out, dataset.out / FIGURES_FILE
    try:
        summary = Summary.model_validate_json((out / SUMMARY_FILE).read_bytes())
        infos = FigureIndex.model_validate_json(index.read_bytes()).figures if index.exists() else []
    except ValidationError:
        raise InputError(f"The results in {out} are damaged. Run the dataset again.") from None
    if summary.dataset not in (dataset.id, *(dataset.former_ids or ())):
        raise InputError(f"{out} holds the results of another dataset. Add the folder again, with another out.")
    names = [name for name in published_files(dataset) if (out / name).is_file()]
    heads = {name: _head(out / name) for name in names if name.endswith(".tsv")}
    asked = {one.output_name: one for last in PlanLedger(dataset).evaluations()[-1:] for one in last.analysis_concepts}
    figures = [
        Figure(
            **dict(info),
            picture=f"figures/{info.name}.png",
            vector=vector if (vector := f"figures/{info.name}.svg") in names else None,
            table=table,
            plot=plot_kind(*heads[table]),
            of_patients={"patient", "time"} <= set(heads[table][0]),
            region=_region_request(info.name, asked.get(info.name)),
        )
        for info in infos
        if (table := f"figures/{info.name}.tsv") in heads
    ]
    files = [
        ResultFile(
            path=name,
            size=(out / name).stat().st_size,
            is_table=name.endswith(TABLE_ENDINGS),
            has_samples="sample_id" in heads[name][0] if name in heads else name.endswith(".parquet"),
        )
        for name in names
    ]
    pages = read_table(out / PAGES_TABLE).to_dicts() if PAGES_TABLE in names else []
    patients = [PatientPage.model_validate(row) for row in pages]
    doubts = [one for one in summary.findings if one.samples and one.kind in FINDINGS and FINDINGS[one.kind].is_doubt]
    found = {"figures": figures, "files": files, "patients": patients, "doubts": doubts}
    return Results.model_validate(found | {"source": dataset.id, "out": out, "summary": summary, "report": REPORT_FILE})


def _region_request(figure: str, concept: Concept | None) -> RegionRequest | None:
    """`concept` is the question that the figure answers, if any: a part of its region is asked about likewise."""
    for follow_up, own in genome_figures(FEATURE_BOOK):
        if concept and concept.kind == follow_up.kind:
            return RegionRequest.model_validate({"matrix": own.matrix} | concept.parameters)
        if not concept and (matrix := own.matrix_of(figure)):
            return RegionRequest(matrix=matrix)
    return None


def _head(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", errors="replace") as lines:
        return lines.readline().rstrip("\n").split("\t"), lines.readline().rstrip("\n").split("\t")


@router.get(f"{SESSION}/sample")
def read_sample(dataset: TheSource, sample_id: str, server: TheServer) -> SampleDetail:
    state, results = with_failures(server.scans.last(dataset)).state, read_results(dataset)
    table = read_table(result_file(dataset, "samples.tsv")) if results.summary else None
    row = next(iter(table.filter(table["sample_id"] == sample_id).to_dicts()), {}) if table is not None else {}
    if not (sample := state.study.by_id.get(sample_id)) and not row:
        raise HTTPException(404, f"There is no sample {sample_id!r}.")
    cells = sample.cells if sample else {}
    scanned = sample.model_dump(include={"sample_id", "status", "reason"}) if sample else {}
    declared = {one.name: one for spec in FEATURE_BOOK.values() for one in spec.measures}
    measures = [_measure(declared[name], cell) for name, cell in row.items() if name in declared]
    values, patient = {one.name: one.value for one in measures}, cells.get(state.design.patient or "") or sample_id
    found = {
        "label": cells.get(state.design.label or "") if sample else row["label"],
        "cells": cells,
        "files": files_of(sample) if sample else [],
        "measures": measures,
        "failed_checks": [text for spec in FEATURE_BOOK.values() for text in spec.qc_flags(values).values()],
        "findings": [one for one in results.summary.findings if sample_id in one.samples] if results.summary else [],
        "can_include": sample_id in state.options.get("exclude", []),
        "patient_page": next((one.page for one in results.patients if one.patient == patient), None),
    }
    return SampleDetail.model_validate(row | scanned | found)


@router.get(f"{SESSION}/agenda")
def read_agenda(dataset: TheSource, server: TheServer) -> list[AgendaItem]:
    """The concepts of the latest evaluation, the most urgent first. It fills while a job runs."""
    if not (folder := PlanLedger(dataset).folder).is_dir():
        return []
    published = {file.path for file in read_results(dataset).files}
    return [
        item.model_copy(
            update={
                "tables": [name for name in item.tables if name in published],
                "picture": item.picture if item.picture in published else None,
            }
        )
        for item in _agenda(dataset.model_dump_json(), file_identity(folder), server.jobs.log())
    ]


def _measure(measure: Measure, cell: str | None) -> SampleMeasure:
    value = cell if cell is None or measure.style == "s" else float(cell)
    return SampleMeasure(
        name=measure.name, title=measure.title, definition=measure.definition, value=value, text=measure.show(value)
    )


@lru_cache(maxsize=16)
def _agenda(dataset_json: str, _ledger_identity: str, log: RunLog) -> list[AgendaItem]:
    dataset = Dataset.model_validate_json(dataset_json)
    ledger, items = PlanLedger(dataset), []
    for evaluation in ledger.evaluations()[-1:]:
        runs = log.follow_ups([asked.partition_key(dataset.id) for asked in evaluation.analysis_concepts])
        for asked in evaluation.analysis_concepts:
            concept = done.concept if (done := ledger.run(asked.run_name)) else asked
            run = runs.get(concept.partition_key(dataset.id)) if done else None
            outputs, verdict = (concept.result.outputs, concept.result.verdict) if concept.result else ({}, None)
            text, tone = VERDICTS.get(verdict or "", (None, None))
            items.append(
                AgendaItem(
                    **dict(concept),
                    raised_because=[
                        signal.text for signal in evaluation.result_signals if signal.key in asked.raised_by
                    ],
                    run_id=run,
                    run_url=run_url(run) if run else None,
                    verdict_text=text,
                    verdict_tone=tone,
                    tables=[f"tables/{concept.output_name}_{name}.tsv" for name in outputs],
                    picture=f"figures/{concept.output_name}.png",
                )
            )
    return items
