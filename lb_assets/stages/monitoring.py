"""The stage that follows each patient's tumour burden: changes, states, lead times, findings and figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.standard import ASSAY_DISAGREEMENT, CLEARANCE, RISING_BURDEN, TUMOUR_BURDEN
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import MATRICES, load_cohort
from lb_assets.study.endpoints import SURVIVAL_ROLES
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import FigureInfo, has_table, save_drawing, save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun, stage_folder

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.data import Cohort
    from lb_assets.cohort.monitoring.follow import Followed

_MAX_COURSE_FIGURES = 3


class Monitoring(BaseModel):
    """`title` is that of the measure that leads, and empty if no patient was followed. `time_unit` is that of `time`.

    `not_assessed` says why nobody's draws could be put in order, and `relapse_not_assessed` why they could not be set
    against the event.
    """

    title: str = ""
    time_unit: str = ""
    least_shown_fold: float | None = None
    notes: list[str] = []
    not_assessed: str = ""
    relapse_not_assessed: str = ""
    figures: list[FigureInfo] = []
    signals: list[ResultSignal] = []


def _compute(run: StageRun) -> Outcome:
    if not has_table(stage_folder(run.dataset, MATRICES.name), "monitoring"):
        save_record(run.folder, Monitoring())
        return Outcome(status="absent")
    options = load_state(run.dataset).options
    stated = [role for role in SURVIVAL_ROLES if options.get(role)]
    record = monitor(load_cohort(run.dataset), run.folder, options.get("landmark"), stated)
    save_record(run.folder, record)
    return Outcome(
        status="ok" if record.title or record.signals else "absent",
        facts={"measure": record.title, "not_assessed": record.not_assessed},
        previews=record.figures,
    )


def monitor(cohort: "Cohort", folder: Path, landmark: float | None, stated: list[str]) -> Monitoring:
    """Write the tables and the figures of a cohort that has the table `monitoring`."""
    from lb_assets.cohort.monitoring.follow import follow_patients
    from lb_assets.cohort.outcomes.times import NotAssessed

    try:
        followed = follow_patients(cohort, landmark, stated)
    except NotAssessed as reason:
        return Monitoring(not_assessed=str(reason), signals=list(_agreement_signals(cohort, None)))
    if followed is None:
        return Monitoring(signals=list(_agreement_signals(cohort, None)))
    for name, table in followed.tables.items():
        save_table(folder, name, table)
    return Monitoring(
        title=followed.title,
        time_unit=followed.timeline.time_unit or "",
        least_shown_fold=followed.least_shown_fold,
        notes=followed.notes,
        relapse_not_assessed=followed.relapse_not_assessed,
        figures=_save_figures(cohort, followed, folder),
        signals=[*_change_signals(followed), *_agreement_signals(cohort, followed.changes)],
    )


def _save_figures(cohort: "Cohort", followed: "Followed", folder: Path) -> list[FigureInfo]:
    from lb_assets.cohort.burden_series import by_assay
    from lb_assets.cohort.monitoring.figures import draw_courses, draw_spider, draw_swimmer
    from lb_assets.cohort.plots import figure_style

    axis, clinical = (followed.timeline, cohort.design.time or ""), followed.clinical
    assays = by_assay(followed.draws)[:_MAX_COURSE_FIGURES]
    names = ["burden_courses", *(f"burden_courses_{number + 1}" for number in range(1, len(assays)))]
    with figure_style():
        drawings = [
            draw_courses(own, followed.changes, clinical, *axis, name) for own, name in zip(assays, names, strict=True)
        ]
        if assays[0]["patient"].n_unique() > 1:
            swimmer = draw_swimmer(assays[0], clinical, *axis, cohort.design.duration or "")
            drawings = [swimmer, draw_spider(assays[0], followed.changes, *axis), *drawings]
        return [save_drawing(folder, drawing, "monitoring") for drawing in drawings if drawing]


def _change_signals(followed: "Followed") -> Iterator[ResultSignal]:
    from lb_assets.cohort.monitoring.changes import CLEARED, PROGRESSION
    from lb_assets.cohort.monitoring.patterns import find_pattern

    for finding, state, verb in ((RISING_BURDEN, PROGRESSION, "rose or appeared"), (CLEARANCE, CLEARED, "cleared")):
        title, firsts, basis = find_pattern(followed.draws, followed.changes, state)
        if basis:
            named = (
                f"{patient} ({followed.timeline.name_of(time)})" for patient, time in firsts["patient", "time"].rows()
            )
            yield finding.signal(
                f"By {title}, tumour burden {verb} in {counted(len(firsts), 'patient')}: {listing(named, 5)}. {basis}",
                source="tables/monitoring_changes.tsv",
                samples=firsts["sample_id"].to_list(),
            )


def _agreement_signals(cohort: "Cohort", changes: "pl.DataFrame | None") -> Iterator[ResultSignal]:
    """Calls alone may differ by the assays' limits, so only amounts can disagree."""
    from lb_assets.cohort.monitoring.agreement import TOLERANCE, burden_pairs, far_apart, opposite_courses

    if (pairs := burden_pairs(cohort)).is_empty():
        return
    apart = far_apart(pairs)["sample_id"].unique(maintain_order=True).to_list()
    opposite = [] if changes is None else opposite_courses(changes)["sample_id"].unique(maintain_order=True).to_list()
    faults = {
        f"Two assays differ over {TOLERANCE}-fold, beyond their intervals, in {listing(apart)}.": apart,
        f"One measure rose while another fell in {listing(opposite)}.": opposite,
    }
    if samples := list(dict.fromkeys([*apart, *opposite])):
        text = " ".join(sentence for sentence, own in faults.items() if own)
        yield ASSAY_DISAGREEMENT.signal(text, source="tables/monitoring.tsv", samples=samples)
    else:
        text = f"Several assays estimate the tumour burden of {counted(pairs['sample_id'].n_unique(), 'sample')}."
        yield TUMOUR_BURDEN.signal(text, subject="cohort", source="tables/monitoring.tsv")


MONITORING = Stage(
    "monitoring", "Each patient's tumour burden over time, and how it foretells the event.", _compute, (MATRICES,)
)
