"""Start, follow and cancel jobs."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from lb_agent.autopilot.ledger import PlanLedger, RequestRecord, question_key
from lb_agent.autopilot.requests import FollowUpRequest, question_of
from lb_agent.chat.memory.store import Conversation
from lb_agent.drivers.orders import Order
from lb_agent.drivers.runs import StepEvent
from lb_agent.web.backend.jobs import Job
from lb_agent.web.routes.context import (
    SESSION,
    Body,
    Server,
    TheServer,
    TheSession,
    TheSource,
    make_own,
    would_overwrite,
)
from lb_agent.web.routes.sources import plan_source
from lb_assets.errors import InputError
from lb_assets.survey.state import DataState
from lb_assets.workspace.registry import Dataset

router = APIRouter(tags=["jobs"])


class FollowUp(FollowUpRequest, Body):
    """Selected points: `sample_influence` with `samples`, or `group_comparison` with them as `case`.

    A selected region: `region_detail` with `region`, and perhaps `samples`.
    """


class Request(BaseModel):
    key: str
    request: FollowUpRequest
    question: str | None = None
    novelty_key: str | None = Field(default=None, description="That of its item of the agenda.")
    problem: str | None = Field(default=None, description="Why it no longer fits the data.")


class JobEvents(BaseModel):
    job: Job
    events: list[StepEvent]
    next: int = Field(description="The `after` of the next request.")


class Activity(BaseModel):
    jobs: list[Job] = Field(description="The latest first, with the runs of the sensors and of commands.")
    answering: list[str] = Field(description="Sessions whose turn is being answered.")


@router.post(f"{SESSION}/autopilot", status_code=202)
def start_autopilot(session: TheSession, dataset: TheSource, server: TheServer) -> Job:
    """What lb run does. Work that is done is reused."""
    dataset, _ = _runnable(session, dataset, server)
    return server.jobs.start(session.id, "autopilot", Order(dataset=dataset))


@router.post(f"{SESSION}/tasks/{{task_key}}/run", status_code=202)
def start_task(session: TheSession, task_key: str, dataset: TheSource, server: TheServer) -> Job:
    """One task of the plan."""
    dataset, _ = _runnable(session, dataset, server)
    if task_key not in [task.key for task in plan_source(session, dataset, server).tasks]:
        raise HTTPException(404, f"{task_key!r} is not a task of the current plan.")
    return server.jobs.start(session.id, "task", Order.for_task(dataset, task_key))


@router.post(f"{SESSION}/follow-ups", status_code=202)
def start_follow_up(session: TheSession, dataset: TheSource, body: FollowUp, server: TheServer) -> Job:
    """The question joins the agenda and the report. Its answer is the job's message."""
    dataset, state = _runnable(session, dataset, server)
    key, asked = question_key(question_of(body, state)), RequestRecord(request=body, asked_by="user")
    return server.jobs.start(session.id, "follow_up", Order.for_question(dataset, key, asked))


@router.get(f"{SESSION}/follow-ups")
def list_requests(dataset: TheSource, server: TheServer) -> list[Request]:
    """The questions that a user or a model has requested, and that are asked again when the data change."""
    requests = []
    for key, record in PlanLedger(dataset).requests_by_key().items():
        try:
            question = question_of(record.request, server.scans.last(dataset).state)
            found = {"question": question.text, "novelty_key": f"{question.kind}:{question.subject}"}
        except InputError as error:
            found = {"problem": str(error)}
        requests.append(Request(key=key, request=record.request, **found))
    return requests


@router.delete(f"{SESSION}/follow-ups/{{request_key}}", status_code=202)
def withdraw_request(session: TheSession, request_key: str, dataset: TheSource, server: TheServer) -> Job:
    """The question leaves the agenda and the report, and its share of the budget is free again."""
    if request_key not in PlanLedger(dataset).requests_by_key():
        raise HTTPException(404, f"No question has been requested as {request_key!r}.")
    dataset, _ = _runnable(session, dataset, server)
    return server.jobs.start(session.id, "task", Order.for_question(dataset, request_key, None))


@router.get("/api/jobs/{job_id}")
def read_job(job_id: str, server: TheServer) -> Job:
    """A job's ID is that of its Dagster run, whoever asked for it."""
    return server.jobs.read(job_id)


@router.get("/api/jobs/{job_id}/events")
def job_events(job_id: str, server: TheServer, after: Annotated[int, Query(ge=0)] = 0) -> JobEvents:
    """Ask again until the job has succeeded, failed or been cancelled."""
    job, events = server.jobs.read(job_id), server.jobs.events(job_id)
    return JobEvents(job=job, events=events[after:], next=len(events))


@router.post("/api/jobs/{job_id}/cancel")
def cancel_job(job_id: str, server: TheServer) -> Job:
    """Ends all runs of its dataset, until it is run again or its files change. That run resumes from the cache."""
    return server.jobs.cancel(job_id)


@router.get("/api/activity")
def activity(server: TheServer, limit: Annotated[int, Query(ge=1, le=200)] = 20) -> Activity:
    return Activity(jobs=server.jobs.recent(limit), answering=list(server.turns.answering()))


def _runnable(session: Conversation, dataset: Dataset, server: Server) -> tuple[Dataset, DataState]:
    """The analysis to run, with its survey. It is a new one if the run would change another study's options."""
    server.jobs.require_idle(dataset)
    if (state := server.scans.fresh(dataset).state).blockers:
        raise InputError("\n".join(state.blockers))
    if would_overwrite(session, dataset):
        with server.editing(session) as current:
            dataset = make_own(current, dataset)
    return dataset, state
