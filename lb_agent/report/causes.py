"""What else may account for a difference between the groups. Ties of one cause are one finding, and one doubt."""

from collections import defaultdict
from collections.abc import Iterator

from lb_agent.report.results import Results
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Doubt, Gravity
from lb_assets.assay.registry import FEATURE_BOOK, column_title
from lb_assets.cohort.prediction.baselines import DETECTION_LIMITS
from lb_assets.cohort.units import ID_FAMILY, only_group_with
from lb_assets.wording import listing

_TIES, _LEAKS = "tables/audit_ties.tsv", "tables/model_leaks.tsv"
_BY_VERDICT = {
    "does_not_hold": ("Much of the difference is explained by {}.", Gravity.FATAL),
    None: ("The groups are tied to {}, which may account for a difference.", Gravity.GRAVE),
    "holds": ("The groups are tied to {}, but the difference remains within strata.", Gravity.NOTABLE),
}


def ties_by_cause(results: Results) -> dict[str, list[ResultSignal]]:
    """The confounders' signals under a sentence on what they have in common. One that stands alone is under its own."""
    causes, unrecorded = defaultdict(list), one_sided(results)
    for signal in results.signals("confounder"):
        column = signal.columns[0]
        handling = next((spec.technical_subject for spec in results.specs if column in spec.technical_measures), "")
        if signal.details.get("of_outcome"):
            cause = signal.text
        elif column in unrecorded:
            cause = _not_recorded(unrecorded)
        elif column in (ID_FAMILY, DETECTION_LIMITS):
            cause = "The groups seem to come from different sources, or to have been measured apart."
        elif handling:
            cause = f"The groups differ in {handling}, so a difference may be due to that."
        else:
            cause = signal.text
        causes[cause].append(signal)
    return causes


def one_sided(results: Results) -> dict[str, str]:
    """The confounders that are tied to the groups only by being blank in one, each with the group that has them."""
    return {column: group for column in _tied(results) if (group := only_group_with(results.cohort, column))}


def confounding_doubts(results: Results) -> Iterator[Doubt]:
    """Every confounder by name, with what became of the difference when it was held fixed."""
    verdicts: dict[str, str | None] = dict.fromkeys([*results.inseparable, *_tied(results)])
    for concept in results.concepts("stratified_effect", "does_not_hold", "holds"):
        if concept.result and (concept.parameters["column"] in verdicts or concept.result.verdict != "holds"):
            verdicts[concept.parameters["column"]] = concept.result.verdict
    unrecorded = one_sided(results)
    inseparable = [column for column in results.inseparable if column not in {*unrecorded, ID_FAMILY}]
    of_sources = list(_of_sources(results, verdicts.pop(ID_FAMILY, None)))
    verdicts = {column: verdict for column, verdict in verdicts.items() if column not in {*unrecorded, *inseparable}}

    technical = list(_technical(results))
    if inseparable:
        text = (
            f"The label cannot be separated from {listing(map(column_title, inseparable), 4)}: the groups hardly "
            "overlap in that, so the effects cannot be told apart."
        )
        yield Doubt(" ".join([text, *technical]), Gravity.FATAL)
    elif technical:
        yield Doubt(" ".join(technical), Gravity.GRAVE)
    yield from of_sources
    if unrecorded:
        yield Doubt(_not_recorded(unrecorded), Gravity.GRAVE)
    if inseparable and (others := [column for column, verdict in verdicts.items() if verdict != "does_not_hold"]):
        # What remains within the strata of one may be the other.
        yield Doubt(f"The groups are also tied to {listing(map(column_title, others), 4)}.")
        verdicts = {column: verdict for column, verdict in verdicts.items() if column not in others}
    for verdict, (sentence, gravity) in _BY_VERDICT.items():
        if columns := [column for column, found in verdicts.items() if found == verdict]:
            yield Doubt(sentence.format(listing(map(column_title, columns), 4)), gravity)


def _tied(results: Results) -> list[str]:
    return [signal.columns[0] for signal in results.signals("confounder") if signal.source == _TIES]


def _not_recorded(columns: dict[str, str]) -> str:
    return (
        f"The sheet gives {listing(columns, 4)} for one group only ({listing(dict.fromkeys(columns.values()))}), so "
        "whether the groups are alike in that cannot be checked."
    )


def _technical(results: Results) -> Iterator[str]:
    for concept in results.concepts("technical_check", "does_not_hold", "inseparable"):
        info = results.infos[concept.parameters["matrix"]]
        yield f"The difference in {info.title} may only reflect {FEATURE_BOOK[info.assay].technical_subject}."


def _of_sources(results: Results, within_families: str | None) -> Iterator[Doubt]:
    """`within_families` is the verdict on the difference within each family of sample IDs."""
    leaks = {signal.columns[0]: signal for signal in results.signals("confounder") if signal.source == _LEAKS}
    signs, is_fatal = [], within_families == "does_not_hold" or ID_FAMILY in results.inseparable
    if ID_FAMILY in _tied(results):
        shared = (
            "hardly any cases and controls share a pattern"
            if results.has_unshared_families
            else "the patterns are tied to the groups"
        )
        signs.append(f"Samples whose IDs follow different naming patterns have different data, and {shared}.")
    if is_fatal:
        signs.append("The difference cannot be shown within each pattern.")
    elif within_families == "holds" and not results.has_unshared_families:
        signs.append("The difference remains within each pattern.")
    if limits := leaks.pop(DETECTION_LIMITS, None):
        signs.append(
            "The assay's detection limits, which vary by run and not by person, alone tell the groups apart "
            f"(AUC {limits.details['auc']:.2f})."
        )
    if signs:
        opening = f"The groups seem to differ in source, which may be {'all that' if is_fatal else 'part of what'}"
        yield Doubt(" ".join([f"{opening} tells them apart.", *signs]), Gravity.FATAL if is_fatal else Gravity.GRAVE)
    for signal in leaks.values():
        yield Doubt(f"Which values are missing predicts the label by itself (AUC {signal.details['auc']:.2f}).")
