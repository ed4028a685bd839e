"""What a test need not pay for: Dagster, worker processes, and the pixels of figures.

Every test takes all three shortcuts, unless it is marked `dagster`, `workers` or `figures`. A process that a test
starts takes none. The stages, the follow-ups, the loop and `decide()` are always the product's own.
"""

import uuid
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from lb_agent import headless
from lb_agent.autopilot.decide import Snapshot
from lb_agent.autopilot.stages import AGENDA, EVALUATION, answer_concept, split_partition_key
from lb_agent.report.stage import REPORT, STAGES
from lb_assets.cohort.plots import Drawing
from lb_assets.workspace import sample_map
from lb_assets.workspace.registry import load_dataset
from lb_assets.workspace.sample_scan import run_sample_task
from lb_assets.workspace.stage import read_record, run_stage


@dataclass
class History:
    """Stands in for the Dagster instance: what has run since the agenda was last made."""

    answered: set[str] = field(default_factory=set)
    reported: bool = False


def without_dagster(patch):
    """Each job runs its stages directly. An error in one reaches the test as it is, and not as `RunFailed`."""
    patch.setattr(headless, "open_instance", lambda: nullcontext(History()))
    patch.setattr(headless, "add_dataset", lambda *_: None)
    patch.setattr(headless, "read_snapshots", _read_snapshots)
    patch.setattr(headless.Driver, "execute", _execute)


def _execute(driver, history, decision, *, in_loop=True):
    driver.on_step(decision)
    dataset = load_dataset(driver.dataset.id)
    for key in decision.follow_ups:
        answer_concept(dataset, split_partition_key(key)[1])
        history.answered.add(key)
        driver.on_run(str(uuid.uuid4()))
    if not decision.follow_ups:
        history.answered, history.reported = set(), False
        for stage in STAGES if decision.action == "analyse" else [EVALUATION, AGENDA, REPORT]:
            if not (in_loop and stage.is_premature and stage.is_premature(dataset)):
                run_stage(stage, dataset, workers=driver.workers, scheduler=driver.scheduler)
                history.reported = stage is REPORT
        driver.on_run(str(uuid.uuid4()))


def _read_snapshots(history, dataset_ids):
    (name,) = dataset_ids
    surveyed, agenda = (read_record(load_dataset(name), stage.name) for stage in (STAGES[0], AGENDA))
    priorities = agenda.facts["pending"]
    snapshot = Snapshot(
        inputs=surveyed.origin,
        surveyed_inputs=surveyed.origin,
        planned_inputs=agenda.origin,
        pending=sorted(priorities, key=priorities.get, reverse=True),
        answered=frozenset(history.answered),
        report_is_current=history.reported,
    )
    return {name: snapshot}


def without_workers(patch):
    """Samples are scanned in this process, which has the kernels loaded."""

    def scan_here(tasks, _workers):
        for task in tasks:
            run_sample_task(task)
        return {}

    patch.setattr(sample_map, "scan_samples", scan_here)


def without_pixels(patch, rendered: Path):
    """Every figure is built, and saved blank. The first of each name is rendered too, and noted in `rendered`."""
    save = Drawing.save

    def save_blank(drawing, path):
        if not (mark := rendered / drawing.name).exists():
            mark.touch()
            save(drawing, rendered / f"{drawing.name}.png")
        Image.new("RGB", (8, 8)).save(path, "png")
        path.with_suffix(".svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')

    patch.setattr(Drawing, "save", save_blank)
