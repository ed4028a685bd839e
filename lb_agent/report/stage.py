"""The last stage: write the report, and publish every stage's outputs with it."""

import shutil
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from lb_agent.autopilot.stages import AGENDA, Agenda, follow_up_folder
from lb_agent.report.summary import FIGURES_FILE, ConceptSummary, FigureIndex, Finding, LabelSummary, Summary
from lb_agent.skills.loader import guiding_skills, skills_key
from lb_assets.assay.blocks import Block, Chain, Heading, Opening, Paragraph, Picture
from lb_assets.assay.headline import Gravity
from lb_assets.assay.registry import FEATURE_BOOK, PluginError, is_finding
from lb_assets.formats.files import write_text
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import SUMMARY_FILE, FigureInfo, is_published, load_record, publish
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import PRIVATE_FOLDER, Outcome, Stage, StageRun, are_current

if TYPE_CHECKING:
    from lb_agent.report.headline import Headline
    from lb_agent.report.results import Results


def _report(run: StageRun) -> Outcome:
    from lb_agent.report.headline import headline
    from lb_agent.report.patients import only_course, patient_pages, write_pages
    from lb_agent.report.results import load_results

    results = load_results(run.dataset)
    pages = patient_pages(results)
    course = only_course(pages)
    opening = headline(results, course)
    summary = _summarise(results, opening)
    annotations, are_complete = _annotations(results)
    body = _body(results, summary, annotations, write_pages(pages, run.folder), is_of_one=bool(course))
    _write_report(results, opening, body, run.folder)
    for concept in results.agenda.concepts:
        if concept.result and (outputs := follow_up_folder(run.dataset, concept.run_name)).exists():
            shutil.copytree(outputs, run.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(PRIVATE_FOLDER))
    (run.folder / SUMMARY_FILE).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    findings = [{"kind": finding.kind, "text": finding.text} for finding in summary.findings]
    return Outcome(
        facts={"headline": summary.headline, "report": str(run.dataset.out / "report.html"), "findings": findings},
        retry=not are_complete,
    )


def _annotations(results: "Results") -> tuple[list[Block], bool]:
    if results.state.options.get("lookups", "off") == "off":
        return [], True
    from lb_agent.report.annotations import annotations_section

    return annotations_section(results)


def _body(
    results: "Results", summary: Summary, annotations: list[Block], patients: list[Block], *, is_of_one: bool
) -> list[Block]:
    """The report of one patient leads with their course."""
    from lb_agent.report import classes, clinical, findings, genes, models, monitoring, outcomes, sections, signature
    from lb_agent.report.batches import batches_section
    from lb_agent.report.trends import trends_section

    courses = [*monitoring.monitoring_section(results), *patients]
    return [
        *(courses if is_of_one else ()),
        *findings.findings_section(results),
        *sections.design_section(results),
        *clinical.cohort_section(results),
        *sections.comparison_section(results),
        *genes.genes_section(results),
        *trends_section(results),
        *(() if is_of_one else courses),
        *outcomes.outcomes_section(results),
        *models.models_section(results),
        *signature.signature_section(results),
        *classes.classes_section(results),
        *clinical.clinical_section(results),
        *sections.assay_sections(results),
        *annotations,
        *sections.exploration_section(results),
        *batches_section(results),
        *sections.quality_section(results),
        *sections.limits_section(results),
        *sections.methods_section(results),
        *sections.skills_section(summary.skills),
    ]


def _write_report(results: "Results", opening: "Headline", body: list[Block], folder: Path) -> None:
    """The figure of the first conclusion that has one moves to the first screen."""
    from lb_agent.report.render import render

    pictures = {block.path.stem: block for block in body if isinstance(block, Picture)}
    picture = next((pictures[name] for own in opening.conclusions for name in own.figures if name in pictures), None)
    is_undermined = bool(opening.doubts) and opening.doubts[0].gravity <= Gravity.GRAVE
    design = results.state.design
    pooled = f"“{design.case_name}” is {listing(design.case, 4)}" if design.case_name != " + ".join(design.case) else ""
    facts = [_who(results), *(spec.title for spec in results.specs), results.state.genome_build, pooled]
    blocks: list[Block] = [
        Paragraph(" · ".join(filter(None, ["Plasmagraph report", *facts, "For research use, not diagnosis"])), "small"),
        Opening(
            [own.text for own in opening.conclusions], [own.text for own in opening.doubts], picture, is_undermined
        ),
        *(
            Paragraph(f"{picture.title}: the figure is at the top.", "small") if picture and one is picture else one
            for one in body
        ),
    ]
    render(results.dataset.title, blocks, folder, folded=True)
    figures = sorted(_figures(body), key=lambda figure: not picture or figure.name != picture.path.stem)
    write_text(folder / FIGURES_FILE, FigureIndex(figures=figures).model_dump_json(indent=1))


def _who(results: "Results") -> str:
    """The samples, and why the counts of people on the first screen are smaller."""
    samples, comparison = results.cohort.sample_ids, results.comparison
    text, people = counted(len(samples), "sample"), len(set(results.cohort.patients(samples)))
    if people < len(samples):
        recorded = len(set(map(results.state.study.person, samples)))
        causes = ["some sampled repeatedly"] if recorded < len(samples) else []
        causes += [counted(recorded - people, "likely duplicate")] if people < recorded else []
        text += " of one person" if people == 1 else f" of {people:,} people ({'; '.join(causes)})"
    compared = comparison.cases + (0 if comparison.paired else comparison.controls)
    return text if comparison.not_made or compared >= people else f"{text}, {people - compared:,} not in the comparison"


def _figures(blocks: list[Block]) -> list[FigureInfo]:
    figures, section = {}, ""
    for block in blocks:
        section = block.text if isinstance(block, Heading) and block.level == 2 else section
        for one in [step.picture for step in block.steps] if isinstance(block, Chain) else [block]:
            if isinstance(one, Picture):
                figures[one.path] = FigureInfo(
                    name=one.path.stem, title=one.title, caption=one.caption, section=section
                )
    return list(figures.values())


def _summarise(results: "Results", opening: "Headline") -> Summary:
    from lb_agent.report.classes import class_summary
    from lb_agent.report.findings import next_steps
    from lb_agent.report.models import model_summaries
    from lb_agent.report.signature import signature_summary
    from lb_agent.report.trends import outcome_summary

    design = results.state.design
    return Summary(
        dataset=results.dataset.id,
        headline=opening.text,
        answer=opening.conclusions[0].text,
        doubt=opening.doubts[0].text if opening.doubts else None,
        samples={status: len(results.samples(status)) for status in ("ok", "failed", "excluded")},
        failed_samples=dict(results.samples("failed").select("sample_id", "reason").rows()),
        genome_build=results.state.genome_build,
        options=results.state.options,
        label=LabelSummary(
            column=design.label,
            case=design.case_name or None,
            control=design.control_name or None,
            counts=Counter(results.samples("ok")["label"].drop_nulls()),
        ),
        models=model_summaries(results),
        class_model=class_summary(results),
        signature=signature_summary(results),
        outcome=outcome_summary(results),
        findings=[Finding.model_validate(dict(signal)) for signal in results.evaluation.signals if is_finding(signal)],
        concepts=[
            ConceptSummary(
                novelty_key=concept.novelty_key,
                lifecycle_stage=concept.lifecycle_stage,
                question=concept.question,
                verdict=concept.result.verdict if concept.result else None,
                answer=concept.result.answer or concept.result.blocked if concept.result else None,
            )
            for concept in results.agenda.concepts
        ],
        stop_reason=results.agenda.stop_reason,
        next_steps=next_steps(results),
        input_notes=results.state.warnings,
        skills=guiding_skills(spec.name for spec in results.specs),
    )


def report_is_current(dataset: Dataset) -> bool:
    """Whether the result folder shows the results of the files and options as they are now."""
    return are_current(STAGES, dataset) and is_published(dataset, STAGES)


def _awaits_follow_ups(dataset: Dataset) -> bool:
    return bool(load_record(dataset, AGENDA.name, Agenda).pending)


REPORT = Stage(
    "report",
    "The report and summary.json, published together with every table and figure.",
    _report,
    (AGENDA,),
    watches=lambda _: skills_key(),
    then=lambda dataset: publish(dataset, STAGES, is_final=not _awaits_follow_ups(dataset)),
)
STAGES: list[Stage] = [*REPORT.ancestors(), REPORT]
if taken := [name for name in FEATURE_BOOK if [*(stage.name for stage in STAGES), "follow_up"].count(name) > 1]:
    raise PluginError(f"The assay {taken[0]} has the name of one of Plasmagraph's own assets. Rename it.")
