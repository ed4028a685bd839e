"""The part of the Python API that plans and runs. Cohort work goes through Dagster, as that of `lb run` does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from lb_agent.autopilot.concepts import Concept
from lb_agent.autopilot.ledger import Plan, PlanLedger, RequestRecord, Task, question_key
from lb_agent.autopilot.requests import FollowUpRequest, compile_goal, question_of
from lb_agent.autopilot.stages import EVALUATION, Agenda, follow_up_tasks
from lb_agent.drivers.orders import Order
from lb_agent.headless import Driver, run_dataset
from lb_agent.project import ProjectProfile, current_agenda, dataset_of
from lb_agent.report.stage import report_is_current
from lb_agent.report.summary import Summary
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.errors import InputError
from lb_assets.validation import broken_rule
from lb_assets.wording import counted, in_sentence, listing
from lb_assets.workspace.outputs import load_record
from lb_assets.workspace.stage import are_current


def plan_assistant_tasks(profile: ProjectProfile, goal: str | None = None) -> Plan:
    """List what is left to run, in order. Nothing runs. Plan again after the tasks, until there are none.

    Args:
        profile: From `scan_project_profile`.
        goal: A question in words. It becomes an option of this profile, and is remembered only once a task is executed.

    Example:
        >>> [task.key for task in plan_assistant_tasks(scan_project_profile("trial", name="new")).tasks]
        ['analyse']
    """
    if goal is not None:
        remembered = profile.dataset.remembered.model_copy(update={"goal": goal})
        profile.dataset = profile.dataset.model_copy(update={"remembered": remembered})
    dataset, state = profile.dataset, profile.data_state
    plan = Plan(
        goal=dataset.options().goal,
        tasks=[],
        missing=list(state.blockers),
        data_state=state.overview(),
        feature_book=state.signal_families,
    )
    if state.blockers:
        return plan.model_copy(update={"stop_reason": "blocked"})
    plan.missing += compile_goal(plan.goal, state).missing if plan.goal else []
    if not are_current(EVALUATION.ancestors(), dataset):
        assays = listing(in_sentence(FEATURE_BOOK[name].title) for name in state.signal_families)
        work = f"Measure {assays} in" if assays else "Read the results of"
        title = f"{work} {counted(len(state.usable), 'sample')}, audit them and write the report"
        plan.tasks = [Task(key="analyse", kind="analyse", title=title)]
        return plan
    _, agenda = current_agenda(profile)
    plan.tasks = follow_up_tasks(agenda)
    if plan.tasks or not report_is_current(dataset):
        plan.tasks.append(Task(key="report", kind="report", title="Evaluate the answers and write the report again"))
    else:
        plan.stop_reason = agenda.stop_reason
    return plan


def execute_assistant_task(
    profile: ProjectProfile, task: Task | str, *, workers: int | None = None, tags: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Run one task of a plan, or the task with that key. Raises `InputError` for input that cannot be used.

    Args:
        profile: The profile that was planned.
        task: A task of `plan_assistant_tasks`, or its key.
        workers: The processors to use; all by default.
        tags: Tags for its Dagster runs.

    Example:
        >>> execute_assistant_task(scan_project_profile("trial"), "analyse")["status"]
        'ok'
    """
    key, dataset = task if isinstance(task, str) else task.key, profile.dataset
    is_follow_up = key not in ("analyse", "report")
    if is_follow_up and key not in [concept.run_name for concept in current_agenda(profile)[1].concepts]:
        raise InputError(f"{key!r} is not a task of the current plan.")
    Driver(workers=workers, tags=tags).carry_out(Order.for_task(dataset, key))
    if not is_follow_up:
        return {"task": key, "status": "ok", "report": str(dataset.out / "report.html")}
    run = PlanLedger(dataset).run(key)
    result = run.concept.result.model_dump(mode="json") if run and run.concept.result else {}
    return {"task": key, "status": "blocked" if result.get("blocked") else "ok"} | result


def request_follow_up(
    profile: ProjectProfile,
    request: FollowUpRequest | Mapping[str, Any],
    *,
    asked_by: Literal["user", "model"] = "user",
    **running: Any,
) -> Concept:
    """Put a question on the agenda, and run what is left of it. A question that was answered is not run again.

    The analysis keeps its options and its main results, and its report gains the answer.

    Args:
        profile: From `scan_project_profile`.
        request: A `kind` of follow-up, with the fields that it takes.
        asked_by: Who asked, for the ledger.
        **running: `workers`, `tags`, the event `stop`, and the callbacks `on_step` and `on_run`.

    Returns:
        The question with its `result`, which is None if the budget is spent.

    Example:
        >>> request_follow_up(scan_project_profile("trial"), {"kind": "detectable_effect"}).lifecycle_stage
        'actioned'
    """
    try:
        request = FollowUpRequest.model_validate(request)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(broken_rule(f"The field {'.'.join(map(str, fault['loc']))}", fault)) from error
    dataset, state = profile.dataset, profile.data_state
    if state.blockers:
        raise InputError(state.blockers[0])
    key = question_key(question_of(request, state))
    order = Order.for_question(dataset, key, RequestRecord(request=request, asked_by=asked_by))
    Driver(**running).carry_out(order)
    with dataset.lock():
        for concept in load_record(dataset, "agenda", Agenda).concepts:
            if question_key(concept) == key:
                return concept
    raise InputError(f"{dataset.folder} has changed since it was scanned. Scan it, and ask again.")


def withdraw_follow_up(profile: ProjectProfile, question: Concept | str, **running: Any) -> None:
    """Take back a question that was requested. It leaves the agenda and the report, and is not asked of new data.

    Args:
        profile: From `scan_project_profile`.
        question: What `request_follow_up` returned, or its key in `PlanLedger.requests_by_key()`.
        **running: As for `request_follow_up`.

    Example:
        >>> profile = scan_project_profile("trial")
        >>> withdraw_follow_up(profile, request_follow_up(profile, {"kind": "detectable_effect"}))
    """
    key = question if isinstance(question, str) else question_key(question)
    if key not in PlanLedger(profile.dataset).requests_by_key():
        raise InputError("That question was not requested, or has been withdrawn. One that a finding raised stays.")
    Driver(**running).carry_out(Order.for_question(profile.dataset, key, None))


def run_autopilot(
    folder: str | Path,
    *,
    name: str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    reset: bool = False,
    **options: Any,
) -> Summary:
    """Analyse a folder, follow up the findings and write the report, as `lb run` does.

    Args:
        folder: The input folder, which is never written to.
        name: One of several analyses of the folder, each with its own options and results.
        out: The result folder; by default the one used last, or `results/<dataset>`.
        workers: The processors to use; all by default.
        scheduler: The address of a Dask cluster that scans the samples.
        reset: Forget the remembered options first.
        **options: Dataset options, such as `label` and `covariates`. They are remembered.

    Returns:
        The content of `summary.json`.

    Example:
        >>> run_autopilot("trial", name="adjusted", covariates="stage").options
        {'covariates': ['stage']}
    """
    return run_dataset(dataset_of(folder, name, out, reset, options), workers=workers, scheduler=scheduler)
