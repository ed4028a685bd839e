"""What a test need not pay for: Dagster, worker processes, and the pixels of figures.

Every test takes all three shortcuts, unless it is marked `dagster`, `workers` or `figures`. A process that a test
starts takes none. The stages, the follow-ups and the loop are always the product's own.
"""

import uuid
from pathlib import Path

from PIL import Image

from lb_agent import headless
from lb_agent.autopilot.decide import Decision
from lb_agent.autopilot.stages import AGENDA, EVALUATION, answer_agenda, answer_concept
from lb_agent.report.stage import REPORT
from lb_assets.cohort.plots import Drawing
from lb_assets.errors import InputError
from lb_assets.workspace import sample_map
from lb_assets.workspace.registry import load_dataset
from lb_assets.workspace.sample_scan import run_sample_task
from lb_assets.workspace.stage import run_stage


def without_dagster(patch):
    """Each job runs its stages directly. An error in one reaches the test as it is, and not as `RunFailed`."""
    patch.setattr(headless.Driver, "execute", _execute)


def _execute(driver, order):
    dataset = load_dataset(order.dataset.id)

    def make(stage):
        record, _ = run_stage(stage, dataset, workers=driver.workers, scheduler=driver.scheduler)
        if blockers := stage.blockers(record):
            raise InputError("\n".join(blockers))

    def answer(questions):
        driver.on_step(Decision("follow_up", "its agenda has open questions", [one.run_name for one in questions]))
        for concept in questions:
            answer_concept(dataset, concept.run_name)

    for stage in AGENDA.ancestors() if order.job == "analyse" else [EVALUATION]:
        make(stage)
    if order.to_the_end:
        answer_agenda(dataset, make, answer)
    else:
        make(AGENDA)
    if order.follow_up:
        answer_concept(dataset, order.follow_up)
    else:
        make(REPORT)
    driver.on_run(str(uuid.uuid4()))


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
