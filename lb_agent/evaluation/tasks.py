"""The tasks: each fact of the simulated cohorts as a question, or those of a local copy of Biomni's Eval1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from lb_agent.evaluation.clinical_cohorts import clinical_cohorts
from lb_agent.evaluation.cohorts import Cohort, assay_cohorts, table_cohorts
from lb_agent.evaluation.faint_cohorts import faint_cohorts
from lb_agent.evaluation.scoring import CANNOT_TELL, NO_EFFECT, NONE, Rule, Task, parse_record
from lb_agent.evaluation.untidy_cohorts import untidy_cohorts
from lb_assets.errors import InputError
from lb_assets.formats.tables.table import read_text_table
from lb_assets.wording import listing

_ENDING = 'End with one line, "Answer: ...", that holds only {form}, or "{cannot}" if these data cannot show it.'
_SAMPLES = f'the sample IDs with commas between them, "{NONE}"'
_IDS = f'their IDs with commas between them, "{NONE}"'
_NUMBER = "one number without a unit"
_FRACTION = "one number from 0 to 1"

_SEEDS_A_RUN = 100

_EVAL1_RULES: dict[str, Rule] = {  # by the start of a task's name
    "crispr_delivery": "word",
    "gwas_causal_gene": "word",
    "gwas_variant_prioritization": "exact",
    "hle": "word",
    "lab_bench": "word",
    "patient_gene_detection": "gene",
    "rare_disease_diagnosis": "disease",
    "screen_gene_retrieval": "word",
}
_EVAL1_ENDING = (
    'End with one line, "Answer: ...", that holds only the answer, in the form asked for. Quote any IDs in braces.'
)
_OUR_NAMES = {"task_type": "task_name", "instance_id": "task_instance_id"}


class Question(NamedTuple):
    task_type: str
    rule: Rule
    text: str
    form: str

    def prompt(self, subject: dict[str, str]) -> str:
        ending = _ENDING.format(form=self.form, cannot=CANNOT_TELL)
        return f"Analyse this dataset. {self.text.format_map(subject)}\n\n{ending}"


def _choice(task_type: str, text: str, *options: str) -> Question:
    return Question(task_type, "word", text, ", ".join(f'"{option}"' for option in options))


def _samples(task_type: str, text: str) -> Question:
    return Question(task_type, "names", text, _SAMPLES)


QUESTIONS = {
    "effect": _choice("group_difference", "Does cancer itself change anything that was measured?", "effect", NO_EFFECT),
    "features": Question("biomarkers", "names", "Which features does cancer change?", _IDS),
    "direction": _choice("biomarkers", "How does cancer change {feature}?", "higher", "lower", NO_EFFECT),
    "classifier": _choice(
        "prediction", "Would a classifier from these data detect cancer in new people better than chance?", "yes", "no"
    ),
    "tied_column": Question(
        "study_design",
        "names",
        "Which other columns of the sheet are tied to the group, as a confounder or a leak of the label?",
        f'their names with commas between them, "{NONE}"',
    ),
    "duplicates": _samples("sample_quality", "Which samples are one person's material under two names?"),
    "shallow": _samples("sample_quality", "Which samples were sequenced far less deeply than the rest?"),
    "wrong_sex": _samples("sample_quality", "Which samples have the wrong sex in the sheet?"),
    "outliers": _samples("sample_quality", "Which samples are far noisier than the rest?"),
    "genomic_dna": _samples("sample_quality", "Which samples are contaminated with genomic DNA of lysed cells?"),
    "tumour_samples": _samples("tumour_burden", "Which samples hold tumour DNA, by their copy number?"),
    "tumour_fraction": Question("tumour_burden", "number", "What is the tumour fraction of {sample}?", _FRACTION),
    "origin": _choice(
        "variant_origin",
        "Where does the {gene} variant in the plasma of {sample} come from?",
        "tumour",
        "clonal haematopoiesis",
        "germline",
    ),
    "copies": Question(
        "quantification",
        "number",
        "How many copies of {target} does {sample} have in a microlitre, before its dilution?",
        _NUMBER,
    ),
    "cells": Question(
        "quantification",
        "number",
        "How many tumour cells does {sample} have in 7.5 mL of blood?",
        _NUMBER,
    ),
    "tissue_share": Question("tissue_of_origin", "number", "What share of {sample} comes from {tissue}?", _FRACTION),
    "raised_tissue": Question(
        "tissue_of_origin",
        "names",
        "Which tissues give more DNA in {sample} than in the healthy people?",
        f'their names with commas between them, "{NONE}"',
    ),
    "cases": Question("untidy_files", "number", "How many people with cancer have measurements?", _NUMBER),
    "never_cleared": Question(
        "monitoring", "names", "Which patients had tumour DNA in every draw that gave a result?", _IDS
    ),
    "relapses_foreseen": Question(
        "monitoring",
        "number",
        "Of those who relapsed, what share had tumour DNA in a draw after surgery (day 0) and before the relapse?",
        _FRACTION,
    ),
    "lead_time": Question(
        "monitoring",
        "number",
        "How many days before the relapse of {patient} was tumour DNA first found again after surgery (day 0)?",
        _NUMBER,
    ),
    "relapse_rate": _choice(
        "outcomes",
        "How does the hazard of relapse in group B compare with that in group A?",
        "higher",
        "lower",
        NO_EFFECT,
    ),
    "hazard_ratio": Question(
        "outcomes", "number", "What is the cause-specific hazard ratio of relapse, of group B to group A?", _NUMBER
    ),
    "trend_features": Question("outcomes", "names", "Which features rise or fall with the tumour's volume?", _IDS),
    "signature_markers": Question(
        "signatures", "names", "Which three features together detect cancer best, if any do better than chance?", _IDS
    ),
    "signature_auc": Question(
        "signatures", "number", "What AUC would a model of the best three features reach in new people?", _FRACTION
    ),
    "twin_classes": Question(
        "classes",
        "names",
        "Which cancers cannot be told from each other by these features?",
        f'their names with commas between them, "{NONE}"',
    ),
    "class_accuracy": Question(
        "classes", "number", "In what share of new patients would a good classifier name the right cancer?", _FRACTION
    ),
}


def simulated_tasks(seed: int) -> list[Task]:
    """The tasks of the simulated cohorts, cohort by cohort. Nothing is written."""
    tasks, asked = [], Counter[str]()
    for name, cohort in _cohorts(seed).items():
        for fact in cohort.facts:
            question = QUESTIONS[fact.question]
            asked[fact.question] += 1
            task = Task(
                task_type=cohort.task_type or question.task_type,
                instance_id=f"{fact.question}_{asked[fact.question]}",
                cohort=name,
                prompt=question.prompt(fact.subject),
                rule=question.rule,
                **vars(fact),
            )
            tasks.append(task)
    return tasks


def write_cohort(name: str, seed: int, root: Path) -> Path:
    """Its folder under `root`, written once. Neither its name nor its files hold the truth."""
    if not (folder := root / name).exists():
        folder.mkdir(parents=True)
        _cohorts(seed)[name].write(folder)
    return folder


@lru_cache(maxsize=1)
def _cohorts(seed: int) -> dict[str, Cohort]:
    if seed < 0:
        raise InputError("The seed must not be negative.")
    seeds = count(seed * _SEEDS_A_RUN)
    kinds = (table_cohorts, assay_cohorts, clinical_cohorts, faint_cohorts, untidy_cohorts)
    return {f"study-{n:02}": cohort for n, cohort in enumerate((one for kind in kinds for one in kind(seeds)), 1)}


def eval1_tasks(path: Path) -> list[Task]:
    """The tasks of a copy of Eval1. An instance's ID is its `task_instance_id`, as in Biomni's own scorer."""
    tasks = []
    for where, (name, instance, prompt, answer) in _rows(path, "prompt", "answer"):
        if not (rule := next((rule for start, rule in _EVAL1_RULES.items() if name.startswith(start)), None)):
            raise InputError(f"{where}: Eval1 has no rule for scoring the task {name!r}.")
        if not (prompt and answer) or (rule == "disease" and "OMIM_ID" not in parse_record(answer)):
            raise InputError(f"{where}: the prompt or the answer is missing.")
        prompt = f"{prompt}\n\n{_EVAL1_ENDING}"
        tasks.append(Task(task_type=name, instance_id=instance, question=name, prompt=prompt, rule=rule, answer=answer))
    return tasks


def read_answers(path: Path, tasks: Sequence[Task]) -> dict[tuple[str, str], str]:
    known, answers = {(task.task_type, task.instance_id) for task in tasks}, {}
    for where, (task_type, instance, answer) in _rows(path, "answer"):
        if (task_type, instance) not in known:
            raise InputError(f"{where}: there is no task {instance!r} of the type {task_type!r}.")
        answers[task_type, instance] = answer
    return answers


def _rows(path: Path, *more: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, and its task type, its instance and the cells of `more`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    table = read_text_table(path)
    headings = {heading.lower().replace(" ", "_"): heading for heading in table.columns}
    headings = {theirs: headings[ours] for ours, theirs in _OUR_NAMES.items() if ours in headings} | headings
    wanted = [*_OUR_NAMES.values(), *more]
    if missing := [name for name in wanted if name not in headings]:
        raise InputError(f"{path.name} has no column {listing(missing)}. It has {listing(table.columns)}.")
    seen = set()
    for line, row in zip(table.lines, table.select([headings[name] for name in wanted]).rows, strict=True):
        where, row[0] = f"{path.name}, line {line}", row[0].lower()
        if (key := (row[0], row[1])) in seen:
            raise InputError(f"{where}: {' '.join(key)} is there twice.")
        seen.add(key)
        yield where, row
