"""Each finding of the report with its follow-ups, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator

from lb_agent.autopilot.concepts import VERDICTS, Concept
from lb_agent.autopilot.stages import follow_up_folder
from lb_agent.report.causes import one_sided, ties_by_cause
from lb_agent.report.method_advice import advisor_offer
from lb_agent.report.models import classifier_beats_chance, is_validated, load_models
from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Bullets, Chain, Heading, Paragraph, Picture, Step
from lb_assets.assay.findings import EXPLORATORY, Finding, ResultSignal
from lb_assets.assay.registry import FINDINGS, column_title
from lb_assets.wording import in_sentence, listing

_STOPS = {
    "nothing_new": "The autopilot stopped because nothing new was left to ask.",
    "budget_spent": "The autopilot stopped because its budget was spent; --budget raises it.",
    "blocked": "The autopilot stopped because the remaining questions are blocked.",
    None: "Follow-ups are still to run, so this report is not final.",
}
_MAX_PARTS = 10
# What a follow-up that is passed says, while something else may account for the difference.
_PASSED_IN_DOUBT = {
    "stratified_effect": "This alone does not explain it.",
    "technical_check": "This alone does not explain it.",
    "effect_robustness": "Yes, but these tests do not rule out a confounder.",
}


def findings_section(results: Results) -> Iterator[Block]:
    yield Heading("Findings")
    chains = list(_chains(results))
    yield from chains
    if not chains:
        made = [in_sentence(audit.title) for audit in results.audits if audit.flagged is not None]
        yield Paragraph(f"None. The audits that could be made ({listing(made)}) found nothing." if made else "None.")
    if results.agenda.concepts:
        yield Paragraph(f"A follow-up is exploratory. {EXPLORATORY} {_STOPS[results.agenda.stop_reason]}", "small")
    if actions := next_steps(results):
        yield Heading("What to do next")
        yield Bullets(actions)


def next_steps(results: Results) -> list[str]:
    steps = [
        f"Sample {row['sample_id']} failed: {row['reason']}"
        for row in results.samples("failed").head(10).rows(named=True)
    ]
    if absent := results.rows_without_data:
        steps.append(f"Check that the data of {listing(absent)} are not meant to be in the folder.")
    steps += [result.failure for result in results.assays.values() if result.failure]
    steps += results.evaluation.idea.missing if results.evaluation.idea else []
    steps += advisor_offer(results)
    steps += filter(None, [results.agenda.planner_fault])
    if unrecorded := one_sided(results):
        steps.append(f"Add {listing(unrecorded)} of both groups to the sheet.")
    for kind, finding in FINDINGS.items():
        named = None if kind == "label_leak" else 1  # a confounder's first column stands for those like it
        subjects = [
            name
            for signal in results.signals(kind)
            for name in signal.samples or (column_title(own) for own in signal.columns[:named] if own not in unrecorded)
        ]
        if finding.advice and subjects:
            steps.append(finding.advice.format(listing(dict.fromkeys(subjects))))
    is_tested = load_models(results)[0].frozen is not None  # these are new samples, or have some among them
    if results.signals("group_effect") and not is_tested:
        steps.append("Test the differences in new samples, with the features and the direction fixed beforehand.")
    elif results.signals("no_effect") and classifier_beats_chance(results) and not is_tested:
        steps.append("Test the classifier in new samples, with lb predict: the evidence for a difference rests on it.")
    steps += results.state.next_actions[1:]
    return steps + [f"The ledger record {name} is damaged, and was passed over." for name in results.evaluation.damaged]


def _chains(results: Results) -> Iterator[Chain]:
    shown: set[str] = set()
    for finding in (finding for finding in FINDINGS.values() if finding.label):
        for text, signals in _by_cause(results, finding).items():
            keys = {signal.key for signal in signals}
            concepts = [c for c in results.agenda.concepts if keys & set(c.raised_by) and c.run_name not in shown]
            shown.update(concept.run_name for concept in concepts)
            parts = [signal.text for signal in signals if not text.startswith(signal.text) and finding.kind != "goal"]
            if len(parts) > _MAX_PARTS:
                parts[_MAX_PARTS:] = [f"{len(parts) - _MAX_PARTS:,} more are in {signals[-1].source}."]
            label = finding.label
            if finding.kind == "no_effect" and classifier_beats_chance(results):
                label = "No single feature"
            yield Chain(label, "warn" if finding.is_doubt else "info", text, _steps(results, concepts), parts)


def _by_cause(results: Results, finding: Finding) -> dict[str, list[ResultSignal]]:
    """The signals of a kind, under the text of each finding that they make."""
    signals, design = results.signals(finding.kind), results.state.design
    if not signals or (finding.kind == "no_effect" and is_validated(results)):
        return {}
    text = signals[0].text
    if finding.kind == "confounder":
        return ties_by_cause(results)
    if finding.kind == "goal" and (idea := results.evaluation.idea):
        text = " ".join([f"“{text}”", *(f"Covered by: {line}" for line in idea.covered), *idea.missing])
    elif finding.kind == "no_effect" and classifier_beats_chance(results):
        text += " A classifier on all of them does better than chance: see Prediction."
    elif finding.kind == "group_effect" and len(signals) > 1:
        titles = listing((results.infos[signal.matrix or ""].title for signal in signals), 8)
        text = (
            f"{design.case_name} and {design.control_name} differ in {titles}. These describe the same samples, so "
            "they do not confirm each other."
        )
    return {text: signals}


def _steps(results: Results, concepts: list[Concept]) -> list[Step]:
    """A question that was asked of several matrices or tests, with one verdict, is one step."""
    alike = defaultdict(list)
    for concept in concepts:
        step = _step(results, concept)
        alike[step.question, step.verdict, step.tone, step.picture].append((concept, step.answers[0]))
    steps = []
    for (question, verdict, tone, picture), own in alike.items():
        answers = [
            f"{info.title}: {answer}"
            if len(own) > 1 and (info := results.infos.get(concept.parameters.get("matrix", "")))
            else answer
            for concept, answer in own
        ]
        steps.append(Step(question, verdict, tone, answers, picture))
    return steps


def _step(results: Results, concept: Concept) -> Step:
    result, question = concept.result, concept.question
    if column := concept.parameters.get("column"):
        question = question.replace(column, column_title(column))
    if result is None:
        waiting = "Not run: the budget is spent." if concept.lifecycle_stage == "generated" else "Not yet run."
        return Step(question, waiting, "plain", [""])
    if result.blocked:
        return Step(question, "Blocked.", "warn", [result.blocked])
    picture = None
    if figure := result.figure:
        path = follow_up_folder(results.dataset, concept.run_name) / "figures" / f"{figure.name}.png"
        picture = Picture(path, figure.title, figure.caption) if path.exists() else None
    verdict, tone = VERDICTS.get(result.verdict or "", ("", "plain"))
    if result.verdict == "holds" and concept.kind in _PASSED_IN_DOUBT and results.is_confounded:
        verdict, tone = _PASSED_IN_DOUBT[concept.kind], "plain"
    return Step(question, verdict, tone, [result.answer], picture)
