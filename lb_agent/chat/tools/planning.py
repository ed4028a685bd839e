"""Tools that look before anything runs: the FeatureBook, a folder, and the plan."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from lb_agent.api import plan_assistant_tasks
from lb_agent.chat.events import Proposal, ToolResult
from lb_agent.chat.memory.store import public_datasets
from lb_agent.chat.privacy.marks import private, public
from lb_agent.chat.tools.base import (
    Arguments,
    OnDataset,
    Tool,
    ToolContext,
    ToolError,
    dataset_named,
    folder_analyses,
    open_profile,
    result_of,
    side_analysis,
)
from lb_agent.chat.tools.consent import in_words, require_consent, value_text
from lb_agent.chat.tools.overview import inventory
from lb_agent.project import ProjectProfile, compile_user_analysis_idea
from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.registry import FEATURE_BOOK, FOLLOW_UPS, assay_named
from lb_assets.errors import InputError
from lb_assets.options import Options, parse_options
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import current_state
from lb_assets.workspace.registry import Dataset, unused_name

# They write elsewhere, send data out, or say whose names are private, so only the user sets them.
USER_ONLY = ("cache", "declare", "lookups", "planner", "samples_in", "tool_results")
_STUDY_OPTIONS = ("label", "case", "control", "patient", "time", "batch", "covariates", "subset", "exclude", "sheet")


class Describe(Arguments):
    assay: str | None = Field(default=None, description=f"One of {', '.join(FEATURE_BOOK)}.")


class Scan(OnDataset):
    options: dict[str, str | float | int | list[str]] = Field(
        default={},
        description=f"Only what the user asks to change, such as {', '.join(_STUDY_OPTIONS)}. subset is COLUMN=VALUE; "
        "exclude lists samples. describe_assays lists all. They hold for later calls.",
    )
    replace: bool = Field(
        default=False,
        description="Only if the user asks to change this analysis itself. Otherwise other options make a new one.",
    )
    may_be_new = True

    @field_validator("options", mode="before")
    @classmethod
    def _without_nulls(cls, options: Any) -> Any:
        return {k: v for k, v in options.items() if v is not None} if isinstance(options, dict) else options or {}


class PlanRequest(OnDataset):
    goal: str | None = Field(default=None, description="Such as 'compare lung with healthy, adjusting for age'.")
    may_be_new = True


def describe_assays(arguments: Describe, _: ToolContext) -> ToolResult:
    if not arguments.assay:
        of_assays = {name for spec in FEATURE_BOOK.values() for name in spec.option_names}
        facts = {
            "assays": {name: spec.description for name, spec in FEATURE_BOOK.items()},
            "options": _options([name for name in Options.model_fields if name not in of_assays - {"reference"}]),
        }
        return result_of(f"There are {len(FEATURE_BOOK)} assays.", {key: public(fact) for key, fact in facts.items()})
    if not (name := assay_named(arguments.assay)):
        raise ToolError(f"The assays are {', '.join(FEATURE_BOOK)}.")
    return result_of(FEATURE_BOOK[name].description, {"contract": public(_contract(FEATURE_BOOK[name]))})


def scan_dataset(arguments: Scan, context: ToolContext) -> ToolResult:
    options = _parsed(arguments, context)
    # The gateway first learns it without the options: they must not turn a private column into the label.
    first = profile = open_profile(arguments.dataset, context)
    if options:
        profile = _with_options(first, options, arguments, context)
    dataset, state = profile.dataset, profile.data_state
    held = listing((FEATURE_BOOK[name].title for name in state.signal_families), 20) or "no data"
    notes = [*state.blockers, *state.design.questions, *state.warnings]
    shared = inventory(dataset.id, state)
    if others := [one for one in folder_analyses(dataset, context) if one.id != dataset.id]:
        shared["other_analyses"] = [{"dataset": private("dataset", one.id), "name": one.name} for one in others]
    if dataset.id not in (first.dataset.id, first.dataset.side_of) and not state.blockers:
        shared["is_side_analysis"] = public("The earlier analysis stays as it is. Later calls use this one.")
        notes.insert(0, f"These options make the analysis {dataset.title}, and {first.dataset.title} stays as it is.")
    text = " ".join([f"{dataset.folder} has {counted(len(state.usable), 'sample')}, with {held}.", *notes])
    return result_of(text, shared, folder=str(dataset.folder), options=state.options, notes=notes)


def _with_options(profile: ProjectProfile, options: Options, arguments: Scan, context: ToolContext) -> ProjectProfile:
    """The analysis that takes these options. It is then the one in hand, unless they block it."""
    dataset = profile.dataset
    remembered = options.over(dataset.remembered)
    is_asked = arguments.replace
    target = dataset
    if is_asked and dataset.side_of and not (dataset.exists() or arguments.name):  # it was only talked about
        target = next((one for one in context.datasets if one.id == dataset.side_of), dataset)
        remembered = options.over(target.remembered)
    elif _is_in_force(options, profile):
        return profile
    elif not (is_asked or _has_nothing_to_lose(dataset, remembered, context)):
        others = folder_analyses(dataset, context)
        made_before = next((one for one in others if one.remembered == remembered), None)
        target = made_before or side_analysis(dataset, unused_name(dataset, dataset.name or "chat", others))
    chosen = target.model_copy(update={"remembered": remembered.over(target.remembered)})
    context.gateway.learn(chosen, state := current_state(chosen))
    if state.blockers:  # the options are dropped, and so is any file that only they name
        context.gateway.learn(dataset)
    else:
        if is_asked and not (context.may_change or _has_nothing_to_lose(target, chosen.remembered, context)):
            require_consent(_change(dataset, target, chosen), context)
        context.take_in_hand(chosen)
    return ProjectProfile(dataset=chosen, data_state=state)


def _change(meant: Dataset, before: Dataset, after: Dataset) -> Proposal:
    old, new = before.options().stated(), after.options().stated()
    facts = {
        in_words(name): f"{value_text(value)}, in place of {value_text(old.get(name, 'what is inferred'))}"
        for name, value in new.items()
        if old.get(name) != value
    }
    facts["Results"] = "Its next run replaces them."
    title = f"Change the analysis {before.title}"
    return Proposal(kind="change", title=title, facts=facts, dataset=meant.id, folder=meant.folder)


def _is_in_force(options: Options, profile: ProjectProfile) -> bool:
    """Whether they only repeat what is stated, or the groups that were inferred."""
    groups = profile.data_state.design.model_dump(include={"label", "case", "control"})
    return options.stated().items() <= (groups | profile.dataset.options().stated()).items()


def _has_nothing_to_lose(dataset: Dataset, remembered: Options, context: ToolContext) -> bool:
    """Whether it has no results, and is either the conversation's own, or only gains options for its first run."""
    only_gains = dataset.remembered.stated().items() <= remembered.stated().items()
    return not dataset.exists() and bool(dataset.side_of or (context.may_run is not False and only_gains))


def plan_analysis(arguments: PlanRequest, context: ToolContext) -> ToolResult:
    profile = open_profile(arguments.dataset, context)
    state, plan = profile.data_state, plan_assistant_tasks(profile)
    specs = [FEATURE_BOOK[name] for name in state.signal_families]
    shared: dict[str, Any] = {
        "nothing_was_run": True,
        "can_run": not state.blockers,
        "tasks_left": public([task.kind for task in plan.tasks]),
        "assays": public({spec.name: spec.description for spec in specs}),
        "compares_groups": state.design.compares,
        "follow_ups_if_findings_call_for_them": public(sorted({kind for spec in specs for kind in spec.follow_ups})),
    }
    lines = [task.title for task in plan.tasks] + plan.missing
    if arguments.goal:
        idea = compile_user_analysis_idea(arguments.goal, profile)
        steps = {question.kind: FOLLOW_UPS[question.kind].task_sequence for question in idea.questions}
        shared["goal"] = public({"status": idea.status, "covered_by_run_analysis": bool(idea.covered), "needs": steps})
        lines += [*idea.covered, *(question.text for question in idea.questions), *idea.missing]
    return result_of("\n".join(lines) or "Nothing is left to run.", shared, plan=lines)


def _parsed(arguments: Scan, context: ToolContext) -> Options | None:
    if not (values := arguments.options):
        return None
    if any(name.replace("-", "_") in USER_ONLY for name in values):
        raise ToolError(f"Only the user can set {listing(USER_ONLY)}, with lb add.", failure="not_allowed")
    try:
        options = parse_options(values, base=Path.cwd(), source="Options")
    except InputError as error:
        raise ToolError("An option or its value is not valid. describe_assays lists them.", str(error)) from error
    files, dataset = [*filter(None, [*options.files(), options.sheet])], dataset_named(arguments.dataset, context)
    if dataset.id in public_datasets() and not all(file.resolve().is_relative_to(dataset.folder) for file in files):
        raise ToolError("Only the user can add a file from elsewhere to a public dataset.", failure="not_allowed")
    if not context.may_open and not all(any(f.is_relative_to(d.folder) for d in context.datasets) for f in files):
        raise ToolError("Only files inside the open datasets can be used.", failure="not_allowed")
    return options


def _options(names: list[str]) -> dict[str, str | None]:
    return {name: Options.model_fields[name].description for name in names if name not in USER_ONLY}


def _contract(spec: FeatureSpec) -> dict[str, Any]:
    return spec.model_dump(mode="json", include={"name", "description", "accepts", "limits", "follow_ups", "skill"}) | {
        "measures": {measure.name: f"{measure.definition} {measure.unit}".strip() for measure in spec.measures},
        "checks": {check.name: f"{check.measure} {spec.expectation(check)}: {check.meaning}" for check in spec.checks},
        "outputs": [artifact.name for artifact in spec.artifacts],
        "options": _options(spec.option_names),
    }


TOOLS = (
    Tool(
        "describe_assays",
        "The assays and options; or one assay's measures, quality checks and limits of interpretation.",
        Describe,
        describe_assays,
    ),
    Tool(
        "scan_dataset",
        "Open a folder, perhaps with other options. Gives its assays, samples, sheet columns and groups. Runs nothing.",
        Scan,
        scan_dataset,
    ),
    Tool(
        "plan_analysis",
        "What an analysis would do, and what is left. Runs nothing.",
        PlanRequest,
        plan_analysis,
        measures=False,
    ),
)
