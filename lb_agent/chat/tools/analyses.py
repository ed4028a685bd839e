"""Tools that run analyses, each as Dagster materializations."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from lb_agent.api import request_follow_up
from lb_agent.autopilot.requests import SAMPLE_QUESTIONS, FollowUpRequest
from lb_agent.autopilot.stages import outcome_of
from lb_agent.chat.events import Artifact, ToolResult
from lb_agent.chat.tools.base import (
    OnDataset,
    Tool,
    ToolContext,
    ToolError,
    figure_artifact,
    open_profile,
    report_artifact,
    result_of,
)
from lb_agent.drivers.orders import SESSION_TAG
from lb_assets.assay.registry import FOLLOW_UPS
from lb_assets.errors import RunCancelled

_FIELDS = FollowUpRequest.model_fields
_CHECK_KINDS = (
    "sample_influence",
    "stratified_effect",
    "detectable_effect",
    "stratified_trend",
    "detectable_trend",
    *SAMPLE_QUESTIONS,
)


class Run(OnDataset):
    may_be_new = True


class Compare(OnDataset):
    column: str | None = Field(default=None, description="The sheet column that holds the groups.")
    case: list[str] = Field(min_length=1, description=_FIELDS["case"].description)
    control: list[str] = _FIELDS["control"]  # type: ignore[assignment]
    where: dict[str, str] = _FIELDS["where"]  # type: ignore[assignment]


class Trend(OnDataset):
    column: str = Field(description="The sheet column with numbers or ordered levels.")
    order: list[str] = _FIELDS["order"]  # type: ignore[assignment]
    where: dict[str, str] = _FIELDS["where"]  # type: ignore[assignment]


class Batches(OnDataset):
    column: str | None = Field(default=None, description="By default, the study's batch.")


class Studies(OnDataset):
    datasets: list[str] = Field(min_length=1, description=_FIELDS["datasets"].description)


class Region(OnDataset):
    region: str = Field(description=_FIELDS["region"].description)
    samples: list[str] = Field(
        default=[], description="Set these against the rest; by default, cases against controls."
    )


class Check(OnDataset):
    kind: Literal[_CHECK_KINDS]  # type: ignore[valid-type]
    samples: list[str] = Field(default=[], description=f"For {', '.join(['sample_influence', *SAMPLE_QUESTIONS])}.")
    column: str | None = Field(default=None, description="For stratified_effect and stratified_trend.")


def run_analysis(arguments: OnDataset, context: ToolContext) -> ToolResult:
    from lb_agent.chat.tools.overview import overview
    from lb_agent.headless import run_dataset

    profile = open_profile(arguments.dataset, context)
    _, run_ids = _run(context, lambda **running: run_dataset(profile.dataset, **running))
    return overview(open_profile(profile.dataset.id, context)).model_copy(update={"run_ids": run_ids})


def _follow_up(kind: str | None) -> Callable[[OnDataset, ToolContext], ToolResult]:
    def ask(arguments: OnDataset, context: ToolContext) -> ToolResult:
        from lb_agent.chat.tools.overview import concept_answer
        from lb_assets.stages.matrices import load_cohort

        profile = open_profile(arguments.dataset, context)
        request = {"kind": kind} | arguments.model_dump(exclude=set(OnDataset.model_fields))
        concept, run_ids = _run(context, lambda **how: request_follow_up(profile, request, asked_by="model", **how))
        out, result, artifacts = profile.dataset.out, concept.result, []
        if result and result.figure:
            artifacts.append(figure_artifact(out, result.figure))
        for path in sorted((out / "tables").glob(f"{concept.output_name}_*.tsv")):
            artifacts.append(Artifact(kind="table", path=path, title=concept.question))
        answer = outcome_of(concept)
        shared = concept_answer(profile, load_cohort(profile.dataset), concept)
        text, artifacts = f"{concept.question} {answer}", [*artifacts, report_artifact(profile.dataset)]
        return result_of(text, shared, artifacts, answer=answer).model_copy(update={"run_ids": run_ids})

    return ask


def pool_studies(arguments: Studies, context: ToolContext) -> ToolResult:
    """The others are opened too, so that the gateway knows their private names."""
    own = open_profile(arguments.dataset, context).dataset.id
    others = [open_profile(name, context).dataset.id for name in arguments.datasets]
    return _follow_up("pooled_studies")(Studies(dataset=own, datasets=others), context)


def _run(context: ToolContext, start: Callable[..., Any]) -> tuple[Any, list[str]]:
    """What `start` gives, and the IDs of its Dagster runs."""
    run_ids: list[str] = []
    try:
        outcome = start(
            workers=context.workers,
            tags={SESSION_TAG: context.conversation_id} if context.conversation_id else None,
            stop=context.stop,
            on_step=lambda step: context.on_progress(f"{step.action.replace('_', '-')}: {step.reason}"),
            on_run=run_ids.append,
        )
    except RunCancelled:
        context.stop.set()  # wherever it was cancelled, the model must not start it again
        raise ToolError("The user stopped the analysis. What was finished is kept.", failure="stopped") from None
    return outcome, run_ids


_CHECKS = "; ".join(f"{kind}: {', '.join(FOLLOW_UPS[kind].task_sequence)}" for kind in _CHECK_KINDS)
TOOLS = (
    Tool(
        "run_analysis",
        "Run the whole analysis: every assay, the main comparison, audits, classifiers, follow-ups and the report. "
        "Finished work is reused.",
        Run,
        run_analysis,
        runs_analysis=True,
    ),
    Tool(
        "compare_groups",
        "Compare any two groups, by classes of a column or by samples, in every matrix. The main results stay as they "
        "are. It first runs the whole analysis if that is not done.",
        Compare,
        _follow_up("group_comparison"),
        runs_analysis=True,
    ),
    Tool(
        "test_outcome",
        "Each feature's slope on a number or an ordered column, such as age or stage. The main results stay as they "
        "are. To predict it too, set the option outcome and run the analysis.",
        Trend,
        _follow_up("outcome_trend"),
        runs_analysis=True,
    ),
    Tool(
        "remove_batches",
        "Draw and export the matrices without their batches' shifts. No test uses them.",
        Batches,
        _follow_up("batch_adjustment"),
        runs_analysis=True,
    ),
    Tool(
        "pool_studies",
        "Pool the group effects with those of other analysed datasets, and score each by a model of the rest.",
        Studies,
        pool_studies,
        runs_analysis=True,
    ),
    Tool(
        "inspect_region",
        "Measure and draw fragment lengths across a genomic region. It needs reads or fragment files.",
        Region,
        _follow_up("region_detail"),
        runs_analysis=True,
    ),
    Tool("check_result", f"Test the main result. {_CHECKS}.", Check, _follow_up(None), runs_analysis=True),
)
