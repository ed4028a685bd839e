"""What a run is asked to do, and how it takes charge of its dataset. Nothing here imports Dagster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel

from lb_agent.autopilot.concepts import KEY_SEPARATOR
from lb_agent.autopilot.decide import Decision
from lb_agent.autopilot.ledger import PlanLedger, RequestRecord
from lb_agent.autopilot.stages import EVALUATION
from lb_assets.disks import using_cache
from lb_assets.errors import InputError
from lb_assets.home import lb_home
from lb_assets.workspace.outputs import SUMMARY_FILE
from lb_assets.workspace.registry import Dataset, register, remembered_options
from lb_assets.workspace.space import explaining_full_disk
from lb_assets.workspace.stage import are_current

JOB_NAMES = {"analyse": "analyse", "follow_up": "run_follow_ups", "report": "refresh_report"}
ONE_FOLLOW_UP = "answer_follow_up"

LOOP_TAG = "plasmagraph/loop"  # "true" on a run that answers the follow-ups before it writes the report
QUESTION_TAG = "plasmagraph/question"
JOB_TAG = "plasmagraph/job"  # on a run of the HTTP API, as are the next two; the chat's have the session too
KIND_TAG = "plasmagraph/kind"
SESSION_TAG = "plasmagraph/session"

# Starts a relative link, since the address of lb ui is new at each start. It is served below every page of Dagster.
RESULTS_LINK = "plasmagraph-results"

# Whoever waits for a run in its own process is told here when it turns to something else.
ON_STEP: ContextVar[Callable[[Decision], object]] = ContextVar("on_step", default=id)


class Order(BaseModel):
    """One run of a job on a dataset with these options.

    `follow_up` names the only one to answer. `question` is the key of the request to `ask`, or else to withdraw.
    """

    dataset: Dataset
    job: str = JOB_NAMES["analyse"]
    to_the_end: bool = True
    follow_up: str | None = None
    question: str | None = None
    ask: RequestRecord | None = None

    @classmethod
    def for_task(cls, dataset: Dataset, key: str) -> "Order":
        """A single step: `analyse`, `report`, or a follow-up."""
        if key in ("analyse", "report"):
            return cls(dataset=dataset, job=JOB_NAMES[key], to_the_end=False)
        return cls(dataset=dataset, job=ONE_FOLLOW_UP, to_the_end=False, follow_up=key)

    @classmethod
    def for_question(cls, dataset: Dataset, key: str, ask: RequestRecord | None) -> "Order":
        """Ask or withdraw it, and bring the report up to date. The analysis is run first if it must be."""
        job = JOB_NAMES["follow_up" if are_current(EVALUATION.ancestors(), dataset) else "analyse"]
        return cls(dataset=dataset, job=job, question=key, ask=ask)

    @property
    def partition(self) -> str:
        return KEY_SEPARATOR.join(filter(None, (self.dataset.id, self.follow_up)))

    @property
    def tags(self) -> dict[str, str]:
        return {LOOP_TAG: str(self.to_the_end).lower()} | (
            {QUESTION_TAG: self.question} if self.question and self.ask else {}
        )


@contextmanager
def carrying_out(order: Order, on_wait: Callable[[], object]) -> Iterator[None]:
    """Be the dataset's one driver. New options are stored under its lock, and dropped if they block the run."""
    dataset, cache = order.dataset, order.dataset.options().cache
    if dataset.is_locked():
        on_wait()
    with explaining_full_disk(dataset.out, lb_home(), *filter(None, [cache])), dataset.lock():
        before = dataset.model_copy(update={"remembered": remembered_options(dataset.id, dataset.out)})
        register(dataset)
        if order.question and order.ask:
            PlanLedger(dataset).write_request(order.ask, order.question)
        elif order.question:
            PlanLedger(dataset).withdraw_request(order.question)
        try:
            with using_cache(cache):
                yield
        except InputError as error:
            before.save()
            if (dataset.out / SUMMARY_FILE).exists():
                raise InputError(f"{error}\nThe report in {dataset.out} may not match the input.") from error
            raise


def admit(dataset: Dataset) -> list[str]:
    """Register a dataset for the sensors. Returns what it waits for, if its folder holds no samples yet."""
    from lb_assets.survey.folder import survey_folder

    state = survey_folder(dataset.folder, dataset.options())
    if state.blockers and any(sample.kinds for sample in state.samples):
        raise InputError(state.blockers[0])
    register(dataset)
    return state.blockers
