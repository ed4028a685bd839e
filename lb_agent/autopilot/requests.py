"""What a user, a model or a page asks for: follow-ups, and goals in words.

Each is checked against the data, and becomes a question. Goals are read by rules: nothing is guessed.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lb_assets.assay.findings import FollowUp, GenomeFigure, Question
from lb_assets.assay.registry import FEATURE_BOOK, FOLLOW_UPS, genome_figures, offered_follow_up
from lb_assets.assay.standard import (
    BATCH_ADJUSTMENT,
    OUTCOME_TREND,
    POOLED_STUDIES,
    POWER_QUESTION,
    TREND_POWER_QUESTION,
    influence_question,
    region_question,
    strata_question,
    trend_strata_question,
)
from lb_assets.errors import AdvisedError
from lb_assets.formats.files import digest
from lb_assets.formats.genome import canonical_name
from lb_assets.stages.contrasts import CONTRASTS
from lb_assets.survey.state import DataState
from lb_assets.wording import counted, listing, region_title
from lb_assets.workspace.registry import load_dataset, registered_ids
from lb_assets.workspace.stage import are_current, read_record

_REGION = re.compile(
    r"\b((?:chr)?(?:\d{1,2}|[XY])):([\d,.]+)\s*([km]b)?\s*[-\u2013]\s*([\d,]+(?:\.\d+)?)\s*([km]b)?", re.IGNORECASE
)
_COMPARES = re.compile(r"\b(compar\w+|versus|vs|against|differ\w*|between|distinguish)\b", re.IGNORECASE)
_ADJUSTS = re.compile(
    r"\b(?:adjust\w*|control(?:ling)?|account\w*|correct\w*) for\b|\b(?:stratif\w+ by|within)\b", re.IGNORECASE
)
_AUDITS = re.compile(
    r"\b(qc|quality|outliers?|audit|duplicates?|swaps?|contamination|first.pass|overview|report)\b", re.IGNORECASE
)
_OTHER_SIGNALS = re.compile(
    r"\b(methylation|copy.number|cnv|tumou?r fraction|variants?|mutations?|survival|classifier)\b", re.IGNORECASE
)
_FILLER = frozenset(
    """a an the and or of in on at to for with by from do does is are how what which whether please me i we want like
    compare compared comparing comparison versus vs against differ differs different difference differences between
    distinguish groups group cases controls classes samples people patients individuals donors subjects their
    signal signals data levels profiles features make draw show plot figure figures look find tell run analyse analyze
    analysis there any them it also then cfdna plasma ratio ratios end""".split()  # noqa: SIM905
)
_UNITS = {"": 1, "kb": 1_000, "mb": 1_000_000}


class AnalysisIdea(BaseModel):
    """`covered` is what every run answers anyway; `questions` become follow-ups."""

    goal: str
    status: Literal["ready", "needs_input"] = "ready"
    assays: list[str] = []
    covered: list[str] = []
    questions: list[Question] = []
    missing: list[str] = []


def compile_goal(goal: str, state: DataState) -> AnalysisIdea:
    idea = AnalysisIdea(goal=goal)
    named = [
        name
        for name, spec in FEATURE_BOOK.items()
        if any(_position(word, goal, "s?") is not None for word in spec.keywords)
    ]
    idea.assays = [name for name in named if name in state.signal_families] or state.signal_families
    if named and not set(named) & set(state.signal_families):
        idea.missing.append(
            f"The folder holds no data for {listing(FEATURE_BOOK[name].title.lower() for name in named)}."
        )
    file_names = " ".join(name for sample in state.usable for name in sample.tables).casefold()
    idea.missing += [
        f"No assay of this dataset measures {word}."
        for word in _OTHER_SIGNALS.findall(goal)
        if word.casefold() not in file_names
    ]
    main_clause, *adjustments = _ADJUSTS.split(_REGION.sub("", goal))
    if _COMPARES.search(main_clause):
        _add_comparison(idea, main_clause, state)
    for clause in adjustments:
        _add_adjustment(idea, clause, state)
    for region in _REGION.finditer(goal):
        _add_region(idea, region, state)
    if not idea.missing and (_COMPARES.search(main_clause) or adjustments):
        _require_understood(idea, " ".join([main_clause, *adjustments]), state)
    if _AUDITS.search(goal) or (named and not idea.covered and not idea.questions):
        idea.covered.append("The standard analysis and its audits.")
    if not idea.covered and not idea.questions and not idea.missing:
        idea.missing.append(
            "The goal names nothing that can be run. Name two classes of the sheet to compare, a column to "
            "adjust for, or a region such as chr1:5-10Mb."
        )
    if idea.missing:
        idea.status = "needs_input"
    return idea


def comparison_question(column: str | None, case: list[str], control: list[str], where: dict[str, str]) -> Question:
    """Without a column, `case` and `control` are samples."""
    parameters = {"column": column, "case": case, "control": control} | ({"where": where} if where else {})
    subject = f"{column}={'+'.join(case)}/{'+'.join(control)}" if column else f"samples {digest(case, control)[:8]}"
    conditions = [f"{name} is {value}" for name, value in where.items()]
    sides = f"How {'does' if len(case) == 1 else 'do'} {listing(case, 4)} differ from {listing(control, 4)}"
    text = [sides, *([f"in column {column}"] if column else []), *([f"where {listing(conditions)}"] if where else [])]
    return Question(
        kind="group_comparison",
        subject=", ".join([subject, *conditions]),
        text=", ".join(text) + "?",
        parameters=parameters,
    )


def _position(name: str, text: str, ending: str = "") -> int | None:
    """Where the text has this name as whole words, whatever their case and punctuation."""
    words = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+|[+-]$", name)))
    match = re.search(rf"(?<![\w-]){words}{ending}(?!\w)", text, re.IGNORECASE) if words else None
    return match.start() if match else None


def _add_comparison(idea: AnalysisIdea, text: str, state: DataState) -> None:
    design, columns = state.design, state.study.columns
    classes = {column: sorted({s.cells[column] for s in state.usable if column in s.cells}) for column in columns}
    named_columns = [column for column in columns if _position(column, text, "s?") is not None]
    mentioned = {}
    for column, values in classes.items():
        places = {value: at for value in values if (at := _position(value, text, "s?")) is not None}
        if len(places) == 2:
            mentioned[column] = sorted(places, key=places.__getitem__)
    candidates = [column for column in mentioned if column in named_columns] or list(mentioned)
    if design.label in candidates:
        candidates = [design.label]
    if len(candidates) == 1:
        column, (case, control) = candidates[0], mentioned[candidates[0]]
        if column != design.label or {case, control} != {*design.case, *design.control}:
            idea.questions.append(comparison_question(column, [case], [control], {}))
            return
    elif candidates:
        idea.missing.append(f"The classes appear in {listing(candidates)}: name the column too.")
        return
    elif not design.compares or not re.search(r"\b(groups|cases|controls|classes)\b", text, re.IGNORECASE):
        offered = [f"{c} ({listing(values, 4)})" for c, values in classes.items() if 2 <= len(values) <= 12]
        choices = f"The sheet has {listing(offered)}." if offered else "There is no sample sheet with groups."
        idea.missing.append(f"The goal does not name two classes of one column. {choices}")
        return
    idea.covered.append(f"The main comparison, of {design.case_name} with {design.control_name}.")


def _add_adjustment(idea: AnalysisIdea, text: str, state: DataState) -> None:
    columns = state.study.columns
    named = [
        column for column in columns if column != state.design.label and _position(column, text, "(e?s)?") is not None
    ]
    if not named:
        idea.missing.append(f"The sheet has no column for {text.strip(' .?')!r}; it has {listing(columns) or 'none'}.")
    elif state.design.outcome and not state.design.compares and not idea.questions:
        idea.questions += (trend_strata_question(column) for column in named if column != state.design.outcome)
    elif not state.design.compares or any(question.kind == "group_comparison" for question in idea.questions):
        idea.missing.append("Only the main comparison can be adjusted. Choose it with --label, --case and --control.")
    else:
        idea.questions += map(strata_question, named)


def _require_understood(idea: AnalysisIdea, text: str, state: DataState) -> None:
    """A word that played no part may be a condition, such as "females only", so nothing is answered without it."""
    used = [state.design.label or "", *state.design.case, *state.design.control] if idea.covered else []
    for value in (value for question in idea.questions for value in question.parameters.values()):
        used += value if isinstance(value, list) else [value]
    used += [word for spec in FEATURE_BOOK.values() for word in spec.keywords]
    known = _FILLER | {word + ending for name in used for word in _words(name) for ending in ("", "s", "es")}
    if unknown := [word for word in _words(_OTHER_SIGNALS.sub("", _AUDITS.sub("", text))) if word not in known]:
        idea.covered, idea.questions = [], []
        idea.missing.append(
            f"These words of the goal were not understood: {listing(dict.fromkeys(unknown))}. A goal names classes, "
            "columns and regions; choose samples with --subset or --exclude."
        )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _add_region(idea: AnalysisIdea, found: re.Match[str], state: DataState) -> None:
    if not (region := _coordinates(found)):
        idea.missing.append(f"{found[0]!r} is not a region such as chr1:5-10Mb.")
    elif not (offered := genome_figures(idea.assays) or genome_figures(state.signal_families)):
        idea.missing.append("Looking at a region needs data along the genome, such as reads, fragments or read counts.")
    else:
        idea.questions.append(_region_question(*offered[0], None, region, []))


def _coordinates(found: re.Match[str]) -> str | None:
    """In bases, as `chr1:5000000-10000000`."""
    contig, start, start_unit, end, end_unit = found.groups("")
    try:
        low = round(float(start.replace(",", "")) * _UNITS[(start_unit or end_unit).lower()])
        high = round(float(end.replace(",", "")) * _UNITS[end_unit.lower()])
    except ValueError:
        return None
    return f"{canonical_name(contig)}:{low}-{high}" if low < high else None


def _region_question(
    card: FollowUp, figure: GenomeFigure, matrix: str | None, region: str, samples: list[str]
) -> Question:
    question = region_question(region, samples)
    if len(samples) > 1:
        question.subject += f" and {len(samples) - 1} more ({digest(samples)[:8]})"
    if card.kind == question.kind and not matrix:
        return question
    matrix = matrix or figure.matrix
    whose = f" of {listing(samples, 3)}" if samples else ""
    subject = (
        f"{question.subject}, {matrix}" if "*" in figure.matrix or card.kind == question.kind else question.subject
    )
    text = f"Does the {figure.quantity}{whose} stand out in {region_title(region)}?"
    return card.question(text, subject, matrix=matrix, **question.parameters)


_STANDARD_KINDS = (
    "group_comparison", "region_detail", "sample_influence", "stratified_effect", "detectable_effect",
    "outcome_trend", "stratified_trend", "detectable_trend", "batch_adjustment", "pooled_studies",
)  # fmt: skip
SAMPLE_QUESTIONS = tuple(kind for kind, follow_up in FOLLOW_UPS.items() if follow_up.sample_question)


class FollowUpRequest(BaseModel):
    """Each kind takes only its own fields."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    # Any text, so that the ledger's request to an assay that has been uninstalled is not taken for damaged.
    kind: str = Field(json_schema_extra={"enum": [*_STANDARD_KINDS, *SAMPLE_QUESTIONS]})
    column: str | None = Field(default=None, description="A sheet column: of the groups, outcome, strata or batches.")
    case: list[str] = Field(default=[], description="Classes of the column; without a column, sample IDs.")
    control: list[str] = Field(default=[], description="Likewise. By default, all the others.")
    where: dict[str, str] = Field(default={}, description="Compare only samples with this value in each column.")
    samples: list[str] = Field(default=[], description="Samples to explain and leave out, or to set against the rest.")
    order: list[str] = Field(default=[], description="An ordered outcome's levels, from the lowest up.")
    datasets: list[str] = Field(default=[], description="Other datasets that were analysed, to pool with.")
    region: str | None = Field(default=None, description="As chr8:120-130Mb or chr8:120000000-130000000.")
    matrix: str | None = Field(default=None, description="The region's quantity, such as copy_ratios.")


def question_of(request: FollowUpRequest, state: DataState) -> Question:
    """The same question however it is spelt or ordered. Raises `AdvisedError` if these data cannot be asked it."""
    if request.kind not in _KINDS:
        raise AdvisedError(f"The follow-ups that can be asked for are {listing(_KINDS, len(_KINDS))}.")
    build, needed, optional = _KINDS[request.kind]
    given = {name for name, value in request if value} - {"kind"}
    if not set(needed) <= given <= {*needed, *optional}:
        may_have = f", and may have {listing(optional)}" if optional else ""
        raise AdvisedError(f"{request.kind} needs {listing(needed) or 'no field'}{may_have}.")
    if build is not _region and not offered_follow_up(request.kind, state.signal_families):
        raise AdvisedError(f"No assay of this dataset offers {request.kind}.")
    return build(request, state)


def _comparison(request: FollowUpRequest, state: DataState) -> Question:
    column = request.column and column_named(request.column, state)
    known = _values(column, state) if column else [sample.sample_id for sample in state.usable]
    noun = "class of that column" if column else "analysed sample"
    case = _among(request.case, known, noun)
    control = _among(request.control, known, noun) or sorted(set(known) - set(case))
    if set(case) & set(control) or not control:
        raise AdvisedError("The two groups must both have members, and share none.")
    return comparison_question(column, case, control, _conditions(request, state))


def _conditions(request: FollowUpRequest, state: DataState) -> dict[str, str]:
    where = {column_named(name, state): value for name, value in sorted(request.where.items())}
    return {name: _among([value], _values(name, state), "class of that column")[0] for name, value in where.items()}


def _trend(request: FollowUpRequest, state: DataState) -> Question:
    column, where = column_named(request.column or "", state), _conditions(request, state)
    order = [_among([level], _values(column, state), "class of that column")[0] for level in request.order]
    subject = " where ".join([column, *(f"{name} is {value}" for name, value in where.items())])
    subject += f" ({' < '.join(order)})" if order else ""
    return OUTCOME_TREND.question(f"Which features follow {subject}?", subject, column=column, order=order, where=where)


def _trend_strata(request: FollowUpRequest, state: DataState) -> Question:
    _require_outcome(state)
    if (column := column_named(request.column or "", state)) == state.design.outcome:
        raise AdvisedError("The strata must come from another column than the outcome.")
    return trend_strata_question(column)


def _trend_power(request: FollowUpRequest, state: DataState) -> Question:
    _require_outcome(state)
    return TREND_POWER_QUESTION


def _require_outcome(state: DataState) -> None:
    if not state.design.outcome:
        raise AdvisedError("This needs a main outcome. Choose it with the option outcome.")


def _batches(request: FollowUpRequest, state: DataState) -> Question:
    if not (name := request.column or state.design.batch):
        raise AdvisedError("No column is known to name the batches. Give the column.")
    column = column_named(name, state)
    return BATCH_ADJUSTMENT.question(f"How do the samples look without the shifts of {column}?", column, column=column)


def _pooling(request: FollowUpRequest, state: DataState) -> Question:
    _require_comparison(state)
    keys = {}
    for name in _among(request.datasets, registered_ids(), "dataset"):
        record = read_record(other := load_dataset(name), CONTRASTS.name)
        if not record or record.status != "ok" or not are_current([*CONTRASTS.ancestors(), CONTRASTS], other):
            raise AdvisedError("Each other dataset needs a current comparison of two groups.", f"{name} has none.")
        keys[name] = record.key
    return POOLED_STUDIES.question(
        f"What holds when this study is pooled with {listing(keys)}?", listing(keys), datasets=keys
    )


def _region(request: FollowUpRequest, state: DataState) -> Question:
    """It goes to the assay that has the `matrix`, or else to the first that measures along the genome."""
    offered = genome_figures(state.signal_families)
    offered = [(card, own) for card, own in offered if not request.matrix or fnmatchcase(request.matrix, own.matrix)]
    if not offered:
        of_matrix = " of that matrix" if request.matrix else ""
        raise AdvisedError(f"No assay of this dataset offers {request.kind}{of_matrix}.")
    text = (request.region or "").strip()
    if exact := re.fullmatch(r"([\w.]+):(\d+)-(\d+)", text):  # as a figure gives it, on any contig
        region = (
            f"{canonical_name(exact[1])}:{int(exact[2])}-{int(exact[3])}" if int(exact[2]) < int(exact[3]) else None
        )
    else:
        found = list(_REGION.finditer(text))
        region = _coordinates(found[0]) if len(found) == 1 else None
    if not region:
        raise AdvisedError("Give one region, as chr8:120-130Mb.")
    samples = _among(request.samples, [sample.sample_id for sample in state.usable], "analysed sample")
    return _region_question(*offered[0], request.matrix, region, samples)


def _influence(request: FollowUpRequest, state: DataState) -> Question:
    samples = _samples(request, state)
    return influence_question(samples, f"{counted(len(samples), 'sample')} ({digest(samples)[:8]})")


def _about_samples(request: FollowUpRequest, state: DataState) -> Question:
    samples = _among(request.samples, [sample.sample_id for sample in state.usable], "analysed sample")
    return FOLLOW_UPS[request.kind].about(samples)


def _strata(request: FollowUpRequest, state: DataState) -> Question:
    _require_comparison(state)
    if (column := column_named(request.column or "", state)) == state.design.label:
        raise AdvisedError("The strata must come from another column than the label.")
    return strata_question(column)


def _power(request: FollowUpRequest, state: DataState) -> Question:
    _require_comparison(state)
    return POWER_QUESTION


def _require_comparison(state: DataState) -> None:
    if not state.design.compares:
        raise AdvisedError("This needs a main comparison. Choose it with the options label, case and control.")


def _samples(request: FollowUpRequest, state: DataState) -> list[str]:
    samples = _among(request.samples, [sample.sample_id for sample in state.usable], "analysed sample")
    if len(samples) == len(state.usable):
        raise AdvisedError("Leave some samples to set these against.")
    return samples


def column_named(name: str, state: DataState) -> str:
    return _among([name], {column for sample in state.usable for column in sample.cells}, "column of the sheet")[0]


def _values(column: str, state: DataState) -> list[str]:
    return sorted({sample.cells[column] for sample in state.usable if sample.cells.get(column)})


def _among(names: list[str], known: Iterable[str], noun: str) -> list[str]:
    """Another case is accepted where it can mean only one."""
    known, found = set(known), set()
    for name in names:
        alike = [name] if name in known else [other for other in known if other.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            raise AdvisedError(f"Name a known {noun}.", f"{name!r} is not one of {listing(sorted(known)) or 'none'}.")
        found.add(alike[0])
    return sorted(found)


_KINDS: dict[str, tuple[Callable[[FollowUpRequest, DataState], Question], tuple[str, ...], tuple[str, ...]]] = {
    "group_comparison": (_comparison, ("case",), ("column", "control", "where")),
    "region_detail": (_region, ("region",), ("samples", "matrix")),
    "sample_influence": (_influence, ("samples",), ()),
    "stratified_effect": (_strata, ("column",), ()),
    "detectable_effect": (_power, (), ()),
    "outcome_trend": (_trend, ("column",), ("order", "where")),
    "stratified_trend": (_trend_strata, ("column",), ()),
    "detectable_trend": (_trend_power, (), ()),
    "batch_adjustment": (_batches, (), ("column",)),
    "pooled_studies": (_pooling, ("datasets",), ()),
    **dict.fromkeys(SAMPLE_QUESTIONS, (_about_samples, ("samples",), ())),
}
