"""The stages of the loop: `evaluation` reads the results, `agenda` plans from it, and a follow-up answers a concept."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel

from lb_agent.autopilot.concepts import KEY_SEPARATOR, Concept, generate_concepts
from lb_agent.autopilot.ledger import EvaluationRecord, Plan, PlanLedger, ProposalRecord, StopReason, Task
from lb_agent.autopilot.requests import AnalysisIdea, FollowUpRequest, compile_goal, question_of
from lb_assets import __version__
from lb_assets.assay.findings import Finding, ResultSignal
from lb_assets.assay.registry import (
    FEATURE_BOOK,
    FINDINGS,
    FOLLOW_UPS,
    PluginError,
    is_finding,
    offered_follow_up,
    outside_code,
)
from lb_assets.assay.standard import (
    ASKED,
    COHORT_FOLLOW_UPS,
    GOAL,
    GROUP_EFFECT,
    INFLUENTIAL_SAMPLE,
    OUTCOME_ASSOCIATION,
    PROPOSAL,
    REQUEST,
    TECHNICAL_CHECK,
)
from lb_assets.disks import using_cache
from lb_assets.errors import AdvisedError
from lb_assets.formats.files import digest, file_checksum
from lb_assets.stages.audits import AUDITS_STAGE
from lb_assets.stages.batches import BATCHES
from lb_assets.stages.clinical import CLINICAL
from lb_assets.stages.contrasts import Comparison
from lb_assets.stages.figures import EXPLORATION, FIGURES
from lb_assets.stages.follow_up import assay_views, run_follow_up
from lb_assets.stages.genes import GENES, Genes
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import CohortIndex
from lb_assets.stages.models import MODELS
from lb_assets.stages.monitoring import MONITORING, Monitoring
from lb_assets.stages.outcomes import OUTCOMES
from lb_assets.stages.trends import TRENDS
from lb_assets.survey.state import DataState
from lb_assets.wording import listing
from lb_assets.workspace.outputs import load_record, load_shared, load_tables, save_record
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import (
    Check,
    CheckOutcome,
    Outcome,
    Stage,
    StageRun,
    StaleInput,
    read_record,
    require_current,
    stage_folder,
)

DEFAULT_BUDGET = 20
MAX_PROPOSALS = 3
_CLAIMS = {GROUP_EFFECT.kind: "difference", OUTCOME_ASSOCIATION.kind: "trend"}
# Named, not imported: the autopilot loads no model's code, and opens no connection, unless it has a planner.
_PROPOSER = "lb_agent.chat.tools.proposals:propose_follow_ups"


class Evaluation(BaseModel):
    """`answered` are the finished follow-ups on this evidence, by run name."""

    evidence: str
    signals: list[ResultSignal]
    answered: dict[str, Concept]
    idea: AnalysisIdea | None
    damaged: list[str]


class Agenda(BaseModel):
    concepts: list[Concept]
    stop_reason: StopReason | None
    planner_fault: str = ""

    @property
    def pending(self) -> list[Concept]:
        return [concept for concept in self.concepts if concept.lifecycle_stage == "pending"]


def current_evidence(dataset: Dataset) -> str:
    """The key of all that an answer rests on: matrices, sample table, design, test of counts, release and plug-ins."""
    index, samples = load_shared(dataset, "matrices", CohortIndex), stage_folder(dataset, "matrices") / "samples.tsv"
    count_test = load_record(dataset, "contrasts", Comparison).count_test
    plugins = outside_code(load_state(dataset).signal_families)
    return digest(__version__, index.model_dump(), file_checksum(samples), count_test, *plugins.values())


def evaluate(dataset: Dataset) -> Evaluation:
    from lb_agent.autopilot.audit_signals import audit_signals, model_signals
    from lb_agent.autopilot.effect_signals import effect_signals, outcome_signals
    from lb_agent.autopilot.trend_signals import trend_signals

    state, evidence = load_state(dataset), current_evidence(dataset)
    index = load_record(dataset, "matrices", CohortIndex)
    stages = ("matrices", "contrasts", "audits", TRENDS.name)
    tables = {name: table for stage in stages for name, table in load_tables(stage_folder(dataset, stage)).items()}
    signals = [*effect_signals(tables, index.design, index.infos), *audit_signals(tables, index.design, index.infos)]
    signals += trend_signals(tables, index.design, index.infos)
    signals += [*_assay_signals(dataset), *outcome_signals(dataset), *model_signals(dataset)]
    signals += load_record(dataset, MONITORING.name, Monitoring).signals
    signals += load_record(dataset, GENES.name, Genes).signals
    ledger = PlanLedger(dataset)
    answered = {run.concept.run_name: run.concept for run in ledger.runs() if run.concept.evidence == evidence}
    for signal in [signal for signal in signals if signal.kind in _CLAIMS]:
        for concept in (concept for concept in answered.values() if signal.key in concept.raised_by):
            if concept.result and (needed := concept.result.influential):
                title = index.infos[signal.matrix or ""].title
                text = f"The {_CLAIMS[signal.kind]} in {title} rests on {listing(needed)}."
                signals.append(
                    ResultSignal(
                        kind=INFLUENTIAL_SAMPLE.kind, key=signal.key, text=text, source=concept.run_name, samples=needed
                    )
                )
    signals += _asked_signals(ledger, state, evidence)
    goal = state.options.get("goal")
    idea = compile_goal(goal, state) if goal else None
    if idea:
        details = {"questions": [question.model_dump() for question in idea.questions]}
        signals.insert(0, GOAL.signal(idea.goal, source="--goal", details=details))
    return Evaluation(evidence=evidence, signals=signals, answered=answered, idea=idea, damaged=ledger.damaged())


def _assay_signals(dataset: Dataset) -> list[ResultSignal]:
    """A signal that two assays give alike is given once."""
    signals: list[ResultSignal] = []
    for name, results in assay_views(dataset).items():
        find = FEATURE_BOOK[name].find_signals
        for signal in find.load()(results) if find else ():
            if signal.kind not in FINDINGS:
                raise PluginError(
                    f"The assay {name} found {signal.kind!r}, which is not among its contract's findings."
                )
            if signal not in signals:
                signals.append(signal)
    return signals


def _asked_signals(ledger: PlanLedger, state: DataState, evidence: str) -> Iterator[ResultSignal]:
    """A request stands until it is withdrawn, and is checked against the data each time."""
    if records := ledger.requests():
        yield _asked_signal(
            REQUEST, "Asked for in addition to the standard analysis.", [record.request for record in records], state
        )
    if (proposal := ledger.proposal(evidence)) and proposal.requests:
        yield _asked_signal(PROPOSAL, f"Proposed by the model profile {proposal.planner}.", proposal.requests, state)


def _consult_planner(
    dataset: Dataset, state: DataState, evidence: str, signals: list[ResultSignal], concepts: list[Concept]
) -> str:
    """Ask the dataset's planner, once for this evidence. Returns why that failed, or nothing."""
    ledger, planner = PlanLedger(dataset), state.options["planner"]
    if ledger.proposal(evidence):
        return ""
    try:
        proposed: list[FollowUpRequest] = resolve_name(_PROPOSER)(dataset, state, planner, signals, concepts)
    except Exception as error:
        return f"The model profile {planner} gave no proposals, so the rules alone chose the follow-ups. {error}"
    record = ProposalRecord(evidence=evidence, planner=planner)
    for request in proposed:
        try:
            question_of(request, state)
            if len(record.requests) == MAX_PROPOSALS:
                raise AdvisedError(f"Only {MAX_PROPOSALS} proposals are taken.")
            record.requests.append(request)
        except AdvisedError as error:
            record.refused.append(f"{request.kind}: {error}")
    ledger.write_proposal(record)
    return ""


def _asked_signal(finding: Finding, text: str, requests: list[FollowUpRequest], state: DataState) -> ResultSignal:
    questions = {}
    for request in requests:
        try:
            question = question_of(request, state).model_dump()
            questions[digest(question)] = question
        except AdvisedError as error:
            text += f" One {request.kind} no longer fits the data: {error.detail or error}"
    details = {"questions": list(questions.values())}
    return finding.signal(text, source="assistant/ledger", details=details)


def plan_agenda(evaluation: Evaluation, assays: list[str], budget: int | None) -> Agenda:
    """A concept stays `generated` while the budget has no room for it.

    The user's questions have a budget of their own, so that they never keep a finding from being tested.
    """
    concepts = generate_concepts(evaluation.signals, evaluation.evidence, assays)
    room = dict.fromkeys(("user", "findings"), DEFAULT_BUDGET if budget is None else budget)
    for concept in sorted(concepts, key=lambda concept: concept.run_name not in evaluation.answered):
        askers = {"user" if key in (GOAL.kind, REQUEST.kind) else "findings" for key in concept.raised_by}
        if payer := next((name for name in room if name in askers and room[name] > 0), None):
            room[payer] -= 1
            concept.lifecycle_stage = "pending"
        if done := evaluation.answered.get(concept.run_name):
            concept.lifecycle_stage, concept.result = done.lifecycle_stage, done.result
    stages = {concept.lifecycle_stage for concept in concepts}
    reason: StopReason = (
        "budget_spent" if "generated" in stages else "blocked" if "blocked" in stages else "nothing_new"
    )
    return Agenda(concepts=concepts, stop_reason=None if "pending" in stages else reason)


def follow_up_tasks(agenda: Agenda) -> list[Task]:
    return [Task(key=c.run_name, kind=c.kind, title=c.question, novelty_key=c.novelty_key) for c in agenda.pending]


def _evaluate(run: StageRun) -> Outcome:
    evaluation = evaluate(run.dataset)
    save_record(run.folder, evaluation)
    signals = [
        {"kind": s.kind, "finding": is_finding(s), "text": s.text, "source": s.source} for s in evaluation.signals
    ]
    return Outcome(
        facts={"evidence": evaluation.evidence, "signals": signals, "follow_ups_read": len(evaluation.answered)},
        checks={"ledger_is_intact": CheckOutcome(passed=not evaluation.damaged, details=evaluation.damaged)},
    )


def _plan(run: StageRun) -> Outcome:
    dataset, state = run.dataset, load_state(run.dataset)
    evaluation = load_record(dataset, "evaluation", Evaluation)
    agenda = plan_agenda(evaluation, state.signal_families, state.options.get("budget"))
    ledger, overview = PlanLedger(dataset), state.overview()
    if state.options.get("planner") and agenda.stop_reason in ("nothing_new", "blocked"):
        fault = _consult_planner(dataset, state, evaluation.evidence, evaluation.signals, agenda.concepts)
        by_rules = [signal for signal in evaluation.signals if signal.kind not in ASKED]
        evaluation.signals = [*by_rules, *_asked_signals(ledger, state, evaluation.evidence)]
        agenda = plan_agenda(evaluation, state.signal_families, state.options.get("budget"))
        agenda.planner_fault = fault
    save_record(run.folder, agenda)
    ledger.write_evaluation(
        EvaluationRecord(
            evidence=evaluation.evidence,
            data_state=overview,
            result_signals=evaluation.signals,
            analysis_concepts=agenda.concepts,
        )
    )
    ledger.write_plan(
        Plan(
            goal=state.options.get("goal"),
            tasks=follow_up_tasks(agenda),
            stop_reason=agenda.stop_reason,
            data_state=overview,
            feature_book=state.signal_families,
        )
    )
    rows = [
        {"concept": c.novelty_key, "stage": c.lifecycle_stage, "priority": c.priority_score, "question": c.question,
         "verdict": c.result.verdict if c.result else None}
        for c in agenda.concepts
    ]  # fmt: skip
    pending = {concept.partition_key(dataset.id): concept.priority_score for concept in agenda.pending}
    facts = {"concepts": rows, "pending": pending, "stop_reason": agenda.stop_reason or "not stopped"}
    faults = {"planner_fault": agenda.planner_fault} if agenda.planner_fault else {}
    return Outcome(facts=facts | faults, retry=bool(faults))


EVALUATION = Stage(
    "evaluation",
    "Result signals from the effect tables, audit tables and checks, and the follow-ups answered so far.",
    _evaluate,
    upstream=(FIGURES, AUDITS_STAGE, GENES, MODELS, CLINICAL, EXPLORATION, OUTCOMES, TRENDS, BATCHES, MONITORING),
    checks=(Check("ledger_is_intact", "Every record of the ledger can be read."),),
    watches=lambda dataset: PlanLedger(dataset).runs_key(),
)
AGENDA = Stage(
    "agenda", "The questions that the signals raise, each with its priority and its stage.", _plan, (EVALUATION,)
)


def open_questions(dataset: Dataset) -> list[Concept]:
    """Those of the last agenda that are still to be answered, the most urgent first."""
    return load_record(dataset, AGENDA.name, Agenda).pending


def outcome_of(concept: Concept) -> str:
    """Its answer, or why it has none."""
    result = concept.result
    return (result.answer or result.blocked) if result else "Not run: the budget of follow-ups is spent."


def answer_agenda(dataset: Dataset, make: Callable[[Stage], object], answer: Callable[[list[Concept]], object]) -> None:
    """The loop: evaluate, plan, answer and plan again, until there is a reason to stop."""
    while True:
        make(EVALUATION)
        make(AGENDA)
        if not (questions := open_questions(dataset)):
            return
        answer(questions)


def split_partition_key(key: str) -> tuple[str, str]:
    """The dataset's ID, and the follow-up's run name if the key has one."""
    dataset_id, _, run_name = key.partition(KEY_SEPARATOR)
    return dataset_id, run_name


def follow_up_folder(dataset: Dataset, run_name: str) -> Path:
    return dataset.work / "follow_ups" / run_name


def answer_concept(dataset: Dataset, run_name: str) -> tuple[Concept, bool]:
    """The concept with its result, and whether that was already in the ledger.

    The record is written last. A killed run therefore leaves none, and is simply run again.
    """
    ledger = PlanLedger(dataset)
    with dataset.lock(), using_cache(dataset.options().cache):
        concepts = load_record(dataset, "agenda", Agenda).concepts if read_record(dataset, "agenda") else []
        concept = next((concept for concept in concepts if concept.run_name == run_name), None)
        if concept and (done := ledger.run(run_name)):
            return done.concept, True
        require_current(EVALUATION.ancestors(), dataset)
        card = concept and offered_follow_up(concept.kind, load_state(dataset).signal_families)
        if not concept or not card or concept.evidence != current_evidence(dataset):
            raise StaleInput(f"{run_name} is not on the current agenda of {dataset.id}: the data have changed since.")
        folder = follow_up_folder(dataset, run_name)
        shutil.rmtree(folder, ignore_errors=True)
        concept.result = run_follow_up(dataset, card, concept.parameters, folder, concept.output_name)
        if concept.result.answer and uses_another_test(dataset, concept.kind, concept.parameters.get("matrix")):
            concept.result.answer += " This follow-up used voom's log counts, not DESeq2, which is too slow to repeat."
        concept.lifecycle_stage = "blocked" if concept.result.blocked else "actioned"
        return ledger.write_run(concept).concept, False


def uses_another_test(dataset: Dataset, kind: str, matrix: str | None) -> bool:
    """Than the main comparison, for counts. A follow-up without a `matrix` is about them all."""
    infos = load_shared(dataset, "matrices", CohortIndex).infos
    has_counts = any(info.scale == "counts" and matrix in (None, name) for name, info in infos.items())
    by_deseq2 = load_record(dataset, "contrasts", Comparison).count_test == "deseq2"
    return by_deseq2 and has_counts and FOLLOW_UPS[kind] in (*COHORT_FOLLOW_UPS, TECHNICAL_CHECK)
