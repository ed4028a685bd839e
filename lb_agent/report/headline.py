"""The report's first screen: the answer to this kind of study, the figure that shows it, and the gravest doubt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from lb_agent.report.causes import confounding_doubts
from lb_agent.report.classes import class_headline
from lb_agent.report.genes import genes_headline
from lb_agent.report.models import FEW_PEOPLE, classifier_beats_chance, is_validated, model_headline, tests_accuracy
from lb_agent.report.monitoring import follows_most_patients, monitoring_headline, restated_assays
from lb_agent.report.outcomes import differing_groups, outcome_headline
from lb_agent.report.results import Results
from lb_agent.report.signature import signature_headline
from lb_agent.report.trends import trend_headline
from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.registry import FINDINGS, is_finding
from lb_assets.stages.model_records import given_model
from lb_assets.study.burdens import DETECTED
from lb_assets.wording import counted, in_sentence, listing

_MANY_SAMPLES = 0.25  # the share from which doubts about samples are a doubt about the study
_OTHER_TOPIC = 1.5  # by how many steps of gravity a doubt yields, if it is not about the answer


@dataclass(frozen=True)
class Headline:
    """The answer is the first of the `conclusions`, and its gravest doubt the first of the `doubts`."""

    conclusions: list[Conclusion]
    doubts: list[Doubt]

    @property
    def text(self) -> str:
        """As one paragraph. What is true of any study is left out, unless there is no other doubt."""
        doubts = [*self.doubts[:1], *(doubt for doubt in self.doubts[1:] if doubt.gravity != Gravity.USUAL)]
        statements: list[Statement] = [*self.conclusions[:1], *doubts[:1], *self.conclusions[1:], *doubts[1:]]
        return " ".join(statement.text for statement in statements)


def headline(results: Results, course: str = "") -> Headline:
    """`course` is that of a study's only patient."""
    said = {spec.name: [*spec.headline.load()(results.views[spec.name])] for spec in results.specs if spec.headline}
    assays = [own for statements in said.values() for own in statements]
    silent = [spec for spec in results.specs if not any(isinstance(own, Conclusion) for own in said.get(spec.name, ()))]
    found = {name: [own for own in statements if isinstance(own, Conclusion)] for name, statements in said.items()}
    topics = _topics(results, course, found, silent)
    conclusions = [own for topic in topics for own in topic if isinstance(own, Conclusion)]
    conclusions = conclusions or [_measured(results)]
    of_data: list[Statement] = [*(own for own in assays if isinstance(own, Doubt)), *_sample_doubts(results)]
    ranks = {
        own: own.gravity + (0 if conclusions[0] in topic or topic is of_data else _OTHER_TOPIC)
        for topic in (*topics, of_data)
        for own in topic
        if isinstance(own, Doubt)
    }
    limits = [Doubt(limit, Gravity.USUAL) for spec in results.specs for limit in spec.limits[:1]]
    return Headline(conclusions, sorted(ranks, key=ranks.__getitem__) or limits)


def _topics(
    results: Results, course: str, found: dict[str, list[Conclusion]], silent: list[FeatureSpec]
) -> list[list[Statement]]:
    """Each question that the study can answer, with its statements. That which it was made for comes first.

    `found` has the conclusions of each assay, and `silent` are the assays that have none.
    """
    repeated = restated_assays(results) if course else []
    assays = [own for name, conclusions in found.items() if name not in repeated for own in conclusions]
    models = [*model_headline(results), *class_headline(results), *signature_headline(results)]
    if given_model(results.dataset).exists() and any(isinstance(own, Conclusion) for own in models):
        return [[*models, *confounding_doubts(results)]]
    not_made = results.comparison.not_made
    comparison = [] if course or not_made else [*_comparison(results)]
    groups = [*models, *comparison] if tests_accuracy(results) else [*comparison, *models]
    groups = [*confounding_doubts(results), *groups, *_robustness(results), *genes_headline(results)]
    trend, outcomes = [*trend_headline(results)], [*outcome_headline(results)]
    courses = [*monitoring_headline(results, course)]
    if course:
        return [courses, trend, outcomes, [*assays], groups]
    if not_made:
        if any(isinstance(own, Conclusion) for own in (*trend, *outcomes, *courses)):
            return [trend, outcomes, courses, [*assays, *groups]]
        described = [*assays, *(own for spec in silent for own in _typical(results, spec))]
        scope = [Conclusion(f"No two groups were compared. {not_made}")] if len(results.samples("ok")) > 1 else []
        return [[*(described or [_measured(results)]), *scope, *groups, *trend, *outcomes, *courses]]
    if follows_most_patients(results) and not is_validated(results):
        return [trend, outcomes, courses, [*assays], groups]
    if results.signals("group_effect") or tests_accuracy(results):
        # What each assay calls comes right after the answer, ahead of the models and tests that restate it.
        # If the groups differ in a measure that has a call, the count of those calls is the answer itself.
        called = [
            results.infos[s.matrix or ""].assay for s in results.signals("group_effect") if s.details["is_called"]
        ]
        calls = [] if tests_accuracy(results) else [own for name in called for own in found.get(name, ())]
        answer = [own for own in groups if isinstance(own, Conclusion)][:1]
        return [trend, list(dict.fromkeys([*calls, *answer, *assays, *groups])), outcomes, courses]
    parting = [own for own in assays if own.parts_groups]
    is_of_label = results.signals("class_effect", "group_by_time")  # so that the label's doubts are theirs too
    middle = [[*outcomes, *parting, *groups]] if is_of_label else [outcomes, [*parting, *groups]]
    return [trend, *middle, [own for own in assays if own not in parting], courses]


def _measured(results: Results) -> Conclusion:
    return Conclusion(f"{counted(len(results.samples('ok')), 'sample')} measured.")


def _comparison(results: Results) -> Iterator[Statement]:
    design, comparison = results.state.design, results.comparison
    is_even = comparison.cases == comparison.controls
    people = (
        f"{comparison.cases:,} people each" if is_even else f"{comparison.cases:,} and {comparison.controls:,} people"
    )
    if effects := results.signals("group_effect"):
        uncalled = [signal for signal in effects if not signal.details["is_called"]] or effects
        lead = max(uncalled, key=lambda signal: (results.infos[signal.matrix or ""].of_measures, signal.strength))
        of_measures = results.infos[lead.matrix or ""].of_measures
        extent = ", for example" if of_measures else f" in {lead.details['extent']}, most clearly"
        how = f"{extent} in {lead.details['in_short']}"
        if any(doubt.gravity == Gravity.FATAL for doubt in confounding_doubts(results)):  # no feature is a marker
            how = f" in {lead.details['extent']}, but the comparison is confounded, so none can be taken as a marker"
        yield Conclusion(
            f"The {design.case_name} and {design.control_name} groups ({people}) differ{how}.",
            ("strongest_features",) if of_measures else ("group_effects",),
        )
    elif not results.signals("no_effect"):
        yield Conclusion("The groups could not be compared: no feature varies and has enough values.")
        return
    elif not is_validated(results):
        yield Conclusion(_without_finding(results, people), ("group_effects", "strongest_features"))
        for concept in results.concepts("detectable_effect", "described"):
            yield Doubt(f"The study could have missed a difference. {concept.result and concept.result.answer}")
    if effects and not is_validated(results):
        is_small = min(comparison.cases, comparison.controls) < FEW_PEOPLE
        size = f"The groups are small ({people})" if is_small else "All of this is from one cohort"
        text = f"{size}, and nothing was tested on new samples. Expect smaller differences there."
        yield Doubt(text, Gravity.NOTABLE if is_small else Gravity.USUAL)


def _without_finding(results: Results, people: str) -> str:
    """Many small differences can add up to a prediction, though none is clear alone."""
    groups = f"{results.state.design.case_name} and {results.state.design.control_name} ({people})"
    calls = [column for info in results.infos.values() for column in info.feature_calls.values()]
    if any(DETECTED in results.samples("ok")[column] for column in calls):
        together = " Together they may tell the groups apart." if classifier_beats_chance(results) else ""
        return f"Calls of tumour DNA aside, no feature's mean level differs clearly between {groups}.{together}"
    if classifier_beats_chance(results):
        return f"No single feature differs clearly between {groups}, but together the features may tell them apart."
    if nearest := results.signals("no_effect")[0].details.get("nearest"):
        return f"No difference between {groups} is clear. There is weak evidence for {nearest}."
    if differing_groups(results):
        return f"No measured feature differs clearly between {groups}."
    return f"No difference between {groups} stands out."


def _robustness(results: Results) -> Iterator[Statement]:
    failures = ("does_not_hold",) if results.inseparable else ("does_not_hold", "inseparable")
    if fragile := results.concepts("effect_robustness", *failures):
        titles = listing(results.infos[concept.parameters["matrix"]].title for concept in fragile)
        gravity = Gravity.NOTABLE if results.concepts("effect_robustness", "holds") else Gravity.GRAVE
        yield Doubt(f"The difference in {titles} did not pass every robustness test.", gravity)
    elif results.concepts("effect_robustness", "holds") and not results.is_confounded:
        yield Conclusion("The differences that were followed up passed their robustness tests.")


def _typical(results: Results, spec: FeatureSpec) -> Iterator[Conclusion]:
    """What any assay says of samples without groups: the medians of its contract's headline measures."""
    measures = results.assays[spec.name].measures
    assessed = [sample for sample, own in measures.items() if not own or any(v is not None for v in own.values())]
    samples = results.samples("ok").filter(pl.col("sample_id").is_in(assessed))
    parts = [
        f"{measure.show(samples.select(pl.col(measure.name).quantile(0.5)).item())} for “{measure.title}”"
        for measure in spec.measures
        if measure.headline and samples[measure.name].dtype.is_numeric() and samples[measure.name].count()
    ]
    own = [figure.name for figure in results.figures if figure.section == spec.name]
    figures = (*sorted(own, key=lambda name: name == f"{spec.name}_measures"), "projections")
    values = f" The {'median' if len(samples) > 1 else 'result'} is {listing(parts, len(parts))}." if parts else ""
    if len(samples):
        yield Conclusion(f"{spec.title}: {counted(len(samples), 'sample')} measured.{values}", figures)


def _sample_doubts(results: Results) -> Iterator[Doubt]:
    """What is wrong with single samples, and what became of the conclusions without them."""
    faults = [signal for signal in results.evaluation.signals if is_finding(signal) and FINDINGS[signal.kind].is_doubt]
    changes, hides = (
        bool(results.concepts("sample_influence", own) or results.concepts("count_once", own))
        for own in ("changes", "more")
    )
    is_merged = not results.state.design.independent
    doubtful: dict[str, list[str]] = defaultdict(list)
    for signal in faults:
        if signal.samples and not (is_merged and signal.kind == "duplicate_sample"):
            doubtful[in_sentence(FINDINGS[signal.kind].label)] += signal.samples
    named = {sample for samples in doubtful.values() for sample in samples}
    sentences = []
    if doubtful:
        parts = "; ".join(f"{listing(dict.fromkeys(own), 4)} ({label})" for label, own in doubtful.items())
        sentences.append(f"Take a second look at {'sample' if len(named) == 1 else 'samples'} {parts}.")
    if changes:
        sentences.append("Some conclusions change when doubtful samples are set aside.")
    elif hides:
        sentences.append("More differences stand out when doubtful samples are set aside.")
    measured, failed = results.samples("ok"), results.samples("failed")
    if sentences:
        is_grave = changes or len(named) >= _MANY_SAMPLES * len(measured)
        yield Doubt(" ".join(sentences), Gravity.GRAVE if is_grave else Gravity.NOTABLE)
    for signal in results.signals("failed_qc"):
        text = f"{len(signal.samples):,} of {counted(len(measured), 'sample')} failed a check of quality"
        is_grave = len(signal.samples) >= _MANY_SAMPLES * len(measured)
        yield Doubt(f"{text}: {listing(signal.samples, 4)}.", Gravity.GRAVE if is_grave else Gravity.NOTABLE)
    if flagged := _often_failed(results):
        yield Doubt(f"Many samples fail a check of quality: {flagged}.", Gravity.GRAVE)
    if len(failed):
        is_grave = len(failed) >= _MANY_SAMPLES * (len(measured) + len(failed))
        text = f"{counted(len(failed), 'sample')} could not be read: {listing(failed['sample_id'], 4)}."
        yield Doubt(text, Gravity.GRAVE if is_grave else Gravity.NOTABLE)
    for name, result in results.assays.items():
        if result.failure and not result.measures:
            yield Doubt(f"The assay {name.replace('_', ' ')} gave no result: see What to do next.")
    for signal in results.signals("duplicate_sample") if is_merged else ():
        yield Doubt(f"{listing(signal.samples, 4)} seem to be replicates or duplicates; each person counts once.")
    if absent := results.rows_without_data:
        yield Doubt(f"{counted(len(absent), 'sample')} in the sheet {'has' if len(absent) == 1 else 'have'} no data.")
    if blocked := [c for c in results.agenda.concepts if c.lifecycle_stage == "blocked" and not c.was_only_asked_for]:
        yield Doubt(f"{counted(len(blocked), 'follow-up')} could not be made.")


def _often_failed(results: Results) -> str:
    """Such a check singles nobody out, and so is no finding."""
    counts = [
        f"{in_sentence(spec.measure(check.measure).title)} in {failing:,} of {len(measures):,}"
        for spec in results.specs
        for check in spec.checks
        if (measures := results.assays[spec.name].measures.values())
        and 2 * (failing := sum(check.passes(own) is False for own in measures)) >= len(measures)
    ]
    return listing(counts, 3)
