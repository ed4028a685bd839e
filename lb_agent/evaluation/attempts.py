"""Who answers: the autopilot, a model or a function. Each works in an `LB_HOME` that is thrown away."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from lb_agent.api import run_autopilot
from lb_agent.chat import errors
from lb_agent.chat.agent import Agent
from lb_agent.chat.events import Usage
from lb_agent.chat.memory.store import declare_public
from lb_agent.chat.models.profiles import require_key, resolve_profile
from lb_agent.chat.privacy.gateway import default_log
from lb_agent.evaluation.baseline import baseline_answer
from lb_agent.evaluation.scoring import Attempt, Problem, Task
from lb_agent.evaluation.tasks import write_cohort
from lb_assets.errors import InputError, RunFailed
from lb_assets.workspace.registry import find_dataset

Attempts = Generator[Attempt, None, None]
_MAX_OUTAGES, _MAX_ACCEPTED = 3, 3
_OUTAGES = (errors.ModelError.__name__, errors.RateLimited.__name__)


def autopilot_attempts(tasks: Sequence[Task], seed: int) -> Attempts:
    """The autopilot's attempts. One run answers all the tasks of a cohort, which share its time equally."""
    with _scratch() as cohorts, _own_home() as home:
        for name, group in groupby(tasks, lambda task: task.cohort or ""):
            folder, out, shared = write_cohort(name, seed, cohorts), home / "results" / name, list(group)
            start, failure = time.perf_counter(), None
            try:
                run_autopilot(folder, out=out, workers=1)
            except (InputError, RunFailed) as error:
                failure = str(error)
            seconds = (time.perf_counter() - start) / len(shared)
            for task in shared:
                reply = "" if failure else baseline_answer(out, task.question, task.subject)
                yield Attempt(reply=reply, error=failure, seconds=seconds, input_tokens=0, output_tokens=0)


def attempts_of(solve: Callable[[Problem], Attempt], tasks: Sequence[Task], seed: int) -> Attempts:
    """Solve each task afresh, so that its score and time do not depend on those before it."""
    log = default_log().parent
    with _scratch() as cohorts:
        for task in tasks:
            folder = write_cohort(task.cohort, seed, cohorts) if task.cohort else None
            log.mkdir(exist_ok=True)
            with _own_home() as home, _scratch() as out:
                (home / log.name).symlink_to(log)  # what is sent to a model belongs in the user's log all the same
                start = time.perf_counter()
                attempt = solve(Problem(prompt=task.prompt, folder=folder, out=out))
                attempt.seconds = time.perf_counter() - start
            yield attempt


class ModelSolver:
    """An agent's model, settings and MCP servers, in a new conversation for each problem. All proposals are taken."""

    def __init__(self, agent: Agent) -> None:
        self.profile = resolve_profile(agent.settings.model)  # while the user's profiles are in reach
        require_key(self.profile)
        self._agent, self._outages = agent, 0

    def __call__(self, problem: Problem) -> Attempt:
        dataset = find_dataset(problem.folder, out=problem.out) if problem.folder else None
        if dataset:
            declare_public(dataset)  # it is simulated, and this home is thrown away
        fresh = Agent(dataset, self.profile, self._agent.verbose, settings=self._agent.settings, guess_names=False)
        fresh.servers = self._agent.servers
        turn = fresh.ask(problem.prompt, run=True)
        while fresh.proposals and not turn.error and len(fresh.turns) <= _MAX_ACCEPTED:  # such as a declaration
            turn = fresh.accept(run=True)
        usage = sum((one.usage for one in fresh.turns), Usage())
        if error := turn.error:
            self._outages = self._outages + 1 if error.kind in _OUTAGES else 0
            if error.kind == errors.ModelNotConfigured.__name__ or self._outages == _MAX_OUTAGES:
                raise error.exception()
        else:
            self._outages = 0
        return Attempt(reply=turn.answer, error=error.message if error else None, **usage.model_dump())


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="lb-eval-") as folder:
        yield Path(folder).resolve()


@contextmanager
def _own_home() -> Iterator[Path]:
    before = os.environ.get("LB_HOME")
    with _scratch() as home:
        os.environ["LB_HOME"] = str(home)
        try:
            yield home
        finally:
            del os.environ["LB_HOME"]
            os.environ.update({} if before is None else {"LB_HOME": before})
