"""The patients' pages, the report's links to them, and the course that a study of one patient leads with."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lb_agent.report.results import Results
from lb_agent.report.summary import PAGES_TABLE
from lb_assets.assay.blocks import Block, Heading, Links
from lb_assets.assay.registry import FINDINGS
from lb_assets.assay.standard import FAILED_QC
from lb_assets.formats.tables.table import write_tsv
from lb_assets.pages.patients import PatientPages

_MAX_PLAIN_PAGES = 1000  # of pages that only repeat one row of samples.tsv


def patient_pages(results: Results) -> PatientPages:
    cohort = results.cohort
    failed = set(results.samples("failed")["sample_id"])
    return PatientPages(
        replace(cohort, tables={**cohort.tables, **results.tables_of("monitoring")}),
        [(spec, results.assays[spec.name].measures) for spec in results.specs],
        results.dataset.title,
        [sample for sample in results.state.samples if sample.sample_id in failed],
        _remarks(results),
    )


def write_pages(pages: PatientPages, folder: Path) -> list[Block]:
    """Write the pages, and give the report's section. A plain comparison of samples has none, nor has a large one."""
    has_more = any(len(own) > 1 for own in pages.people.values()) or any(spec.patient_parts for spec, _ in pages.assays)
    is_of_patients = pages.cohort.design.patient and (has_more or len(pages.people) <= _MAX_PLAIN_PAGES)
    if not ("monitoring" in pages.cohort.tables or is_of_patients or len(pages.people) == 1):
        return []
    write_tsv(folder / PAGES_TABLE, index := pages.write(folder))
    return [Heading("Patients"), Links("A page for each patient, to print", index["patient", "page"].rows())]


def only_course(pages: PatientPages) -> str:
    """The course of the only patient, if there is one with several draws. Any other people must be controls."""
    study, design = pages.cohort.study, pages.cohort.design
    patients = [
        patient
        for patient in study.patients.values()
        if len(patient.draws) > 1
        or not design.compares
        or any(design.group_of(study.cell(sample, design.label)) != design.control_name for sample in patient.samples)
    ]
    if len(patients) != 1 or len(patients[0].draws) < 2 or not (course := pages.course(patients[0].key)):
        return ""
    return f"Patient {patients[0].name}. {course.text}"


def _remarks(results: Results) -> dict[str, list[str]]:
    """A doubt is given by its kind alone, since its text may be about other patients too."""
    remarks = defaultdict(list)
    for sample, status, reason in results.tables["samples"]["sample_id", "status", "reason"].rows():
        if status == "failed" or (status == "ok" and reason):
            remarks[sample].append(f"No result. {reason}" if status == "failed" else reason)
    doubts = {
        (sample, finding.label): None
        for signal in results.evaluation.signals
        if (finding := FINDINGS[signal.kind]).is_doubt and finding is not FAILED_QC
        for sample in signal.samples
    }
    for sample, label in doubts:
        remarks[sample].append(f"{label}: see the report's findings.")
    return remarks
