"""The autopilot without a daemon: a Dagster run of the same jobs, executed in this process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from lb_agent.autopilot.decide import Decision
from lb_agent.autopilot.stages import open_questions
from lb_agent.drivers.orders import JOB_NAMES, ON_STEP, Order, carrying_out
from lb_agent.report.stage import STAGES, report_is_current
from lb_agent.report.summary import Summary
from lb_assets.workspace.outputs import SUMMARY_FILE
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import read_record


@dataclass(frozen=True)
class Driver:
    """`on_run` is given the ID of the Dagster run once it has succeeded. Setting `stop` cancels the run."""

    workers: int | None = None
    scheduler: str | None = None
    on_step: Callable[[Decision], object] = id
    on_run: Callable[[str], object] = id
    tags: Mapping[str, str] | None = None
    stop: Event = field(default_factory=Event)

    def carry_out(self, order: Order) -> None:
        """If all is done already, no run is made, and Dagster is not even imported."""
        dataset = order.dataset
        with carrying_out(order, lambda: self.on_step(Decision("wait", f"another run is writing {dataset.out}"))):
            if not order.follow_up and _is_finished(dataset):
                self.on_step(Decision("stop", "nothing has changed"))
                for stage in STAGES:
                    if stage.then:
                        stage.then(dataset)  # puts back a result that was deleted or edited
                return
            if order.job == JOB_NAMES["analyse"]:
                self.on_step(Decision("analyse", "it was asked for"))
            listener = ON_STEP.set(self.on_step)
            try:
                self.execute(order)
            finally:
                ON_STEP.reset(listener)

    def execute(self, order: Order) -> None:
        from lb_agent.drivers.execution import add_partitions, create_run, execute, in_charge_of, new_run_id
        from lb_assets.graph.ownership import live_runs
        from lb_assets.graph.resources import open_instance

        run_id = new_run_id()
        with open_instance() as instance, in_charge_of(instance, run_id, self.stop):
            live_runs(instance)  # ends any that was killed
            add_partitions(instance, order)
            create_run(instance, run_id, order, self.tags or {}, workers=self.workers, scheduler=self.scheduler)
            execute(instance, run_id)
        self.on_run(run_id)


def run_dataset(dataset: Dataset, **running: Any) -> Summary:
    """Plan, run, verify, evaluate and replan until there is a reason to stop. `running` are the fields of `Driver`."""
    Driver(**running).carry_out(Order(dataset=dataset))
    return Summary.model_validate_json((dataset.out / SUMMARY_FILE).read_bytes())


def _is_finished(dataset: Dataset) -> bool:
    """Whether the report is of the files and options as they are, with no question open and nothing to try again."""
    if not report_is_current(dataset) or open_questions(dataset):
        return False
    return not any(record and record.retry for record in (read_record(dataset, stage.name) for stage in STAGES))
