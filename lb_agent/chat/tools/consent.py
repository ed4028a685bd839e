"""The user's consent. A call that needs it ends as a proposal, and is made again once they have accepted that."""

from typing import Any

from lb_agent.chat.events import Proposal, ToolResult
from lb_agent.chat.privacy.marks import public
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, ToolError, open_profile, result_of
from lb_agent.project import ProjectProfile
from lb_agent.report.stage import report_is_current
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.wording import counted, listing

_WAITS = (
    "Nothing was done. The user is shown this call, and decides. Say in a sentence why you propose it, and end your "
    "turn. If they accept, you get its result; if not, it stays undone."
)


class Proposed(Exception):
    """Ends a call that waits for the user."""

    def __init__(self, proposal: Proposal, is_repeat: bool) -> None:
        self.proposal, self.is_repeat = proposal, is_repeat

    def result(self) -> ToolResult:
        result = result_of(f"Proposed: {self.proposal.title}.", {"proposed": public(_WAITS)})
        return result.model_copy(update={"proposal": None if self.is_repeat else self.proposal})


def require_consent(proposal: Proposal, context: ToolContext) -> None:
    """Go on only if the user has accepted just this. If files or options have changed since, they are asked again."""
    shown = {"kind", "facts", "listing", "folder"}
    if context.accepted and context.accepted.model_dump(include=shown) == proposal.model_dump(include=shown):
        return
    if not (is_repeat := proposal in context.proposed):
        context.proposed.append(proposal)
    raise Proposed(proposal, is_repeat)


def require_consent_to_run(tool: Tool, arguments: OnDataset, context: ToolContext) -> None:
    if any(one.kind != "run" for one in context.proposed):
        raise ToolError("The user must first decide on the change that you proposed.", failure="not_allowed")
    if context.may_run:
        return
    given = arguments.model_dump(exclude=set(OnDataset.model_fields), exclude_defaults=True)
    proposal = Proposal(kind="run", title=in_words(tool.name), listing=given.pop("code", ""))
    proposal.facts = {in_words(name): value_text(value) for name, value in given.items()}
    if arguments.needs_dataset or arguments.dataset or context.datasets:
        dataset = (profile := open_profile(arguments.dataset, context)).dataset
        proposal.title += f": {dataset.title}"
        proposal.dataset, proposal.folder = dataset.id, dataset.folder
        if arguments.needs_dataset:
            proposal.facts |= _study_facts(profile)
            if given and not report_is_current(dataset):
                proposal.title += ", after the whole analysis"
    require_consent(proposal, context)


def in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def value_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} = {value_text(item)}" for name, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _study_facts(profile: ProjectProfile) -> dict[str, str]:
    state, design = profile.data_state, profile.data_state.design
    if state.blockers:
        advice = "This folder cannot be analysed yet. The user is shown why."
        raise ToolError(advice, " ".join(state.blockers), "unusable_input")
    assays = listing((FEATURE_BOOK[name].title for name in state.signal_families), 20)
    facts = {
        "Data": counted(len(state.usable), "sample") + (f": {assays}" if assays else ""),
        "Main comparison": f"{design.case_name} against {design.control_name}, by {design.label}"
        if design.compares
        else "",
        "Options": value_text(profile.dataset.remembered.stated()),
    }
    return {name: fact for name, fact in facts.items() if fact}
