"""The stage that tests several classes, change over time, and survival."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from lb_assets.stages.contrasts import CONTRASTS
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import load_cohort
from lb_assets.study.endpoints import SURVIVAL_ROLES
from lb_assets.wording import counted, listing
from lb_assets.workspace.outputs import FigureInfo, save_drawing, save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun

if TYPE_CHECKING:
    from lb_assets.cohort.data import Cohort
    from lb_assets.cohort.outcomes.survival import Survival


class Analysis(BaseModel):
    """`description` says who was analysed and how. `not_assessed` says why nobody was."""

    description: str = ""
    notes: list[str] = []
    figure: FigureInfo | None = None
    not_assessed: str = ""


class Outcomes(BaseModel):
    """An analysis is None if the sheet does not call for it."""

    classes: Analysis | None = None
    trajectories: Analysis | None = None
    survival: Analysis | None = None
    status: Analysis | None = None


def _compute(run: StageRun) -> Outcome:
    state, outcomes = load_state(run.dataset), Outcomes()
    design = state.design
    has_classes, has_times = len(design.classes) >= 3, design.time
    has_endpoint = design.duration or design.event or design.censored
    if has_classes or has_times or has_endpoint:
        cohort, landmark = load_cohort(run.dataset), state.options.get("landmark")
        outcomes.classes = _attempt(lambda: _classes(cohort, run.folder)) if has_classes else None
        if has_times or has_endpoint:
            from lb_assets.cohort.outcomes.statuses import with_burden_level

            cohort = with_burden_level(cohort)
        outcomes.trajectories = _attempt(lambda: _trajectories(cohort, run.folder)) if has_times else None
        if has_endpoint:
            stated = [role for role in SURVIVAL_ROLES if state.options.get(role)]
            outcomes.survival, outcomes.status = _survival(cohort, run.folder, landmark, stated)
    save_record(run.folder, outcomes)
    analyses: dict[str, Analysis] = {name: analysis for name, analysis in outcomes if analysis}
    return Outcome(
        status="ok" if any(not analysis.not_assessed for analysis in analyses.values()) else "absent",
        facts={name: analysis.not_assessed or analysis.description for name, analysis in analyses.items()},
        previews=[analysis.figure for analysis in analyses.values() if analysis.figure],
    )


def _attempt(analyse: Callable[[], Analysis | None]) -> Analysis | None:
    from lb_assets.cohort.outcomes.times import NotAssessed
    from lb_assets.cohort.plots import figure_style

    try:
        with figure_style():
            return analyse()
    except NotAssessed as reason:
        return Analysis(not_assessed=str(reason))


def _classes(cohort: "Cohort", folder: Path) -> Analysis:
    import polars as pl

    from lb_assets.cohort.data import PALETTE
    from lb_assets.cohort.exploration.strongest import draw_strongest
    from lb_assets.cohort.outcomes.classes import class_contrast, class_design, class_effects

    design = class_design(cohort)
    table = pl.concat(class_contrast(matrix, design) for matrix in cohort.compared_matrices)
    save_table(folder, "class_contrast", table)
    save_table(folder, "class_effects", class_effects(table))
    known = cohort.colours()
    colours = {name: known.get(cohort.design.group_of(name) or name, PALETTE[0]) for name in design.counts}
    drawing = draw_strongest(cohort, table, design.units, design.labels, colours, name="class_features")
    sizes = listing((f"{count} {name}" for name, count in design.counts.items()), len(design.counts))
    terms = ["the patient", *design.adjusted_for] if design.repeated else design.adjusted_for
    return Analysis(
        description=f"{sizes}, by the sheet's column {cohort.design.label}. Each feature had a moderated F test"
        f"{f', adjusted for {listing(terms)}' if terms else ''}. A finding must also hold for ranks.",
        notes=design.notes,
        figure=save_drawing(folder, drawing, "classes") if drawing else None,
    )


def _trajectories(cohort: "Cohort", folder: Path) -> Analysis | None:
    from lb_assets.cohort.outcomes.slopes import time_changes
    from lb_assets.cohort.outcomes.trajectories import read_courses
    from lb_assets.cohort.outcomes.trajectory_plots import draw_trajectories

    is_serial = any(len({draw.time for draw in own.draws} - {None}) > 1 for own in cohort.study.patients.values())
    if not is_serial or not cohort.compared_matrices:
        return None
    courses, design = read_courses(cohort), cohort.design
    changes, notes = time_changes(cohort, courses)
    save_table(folder, "time_changes", changes)
    drawing, terms = draw_trajectories(cohort, courses, changes), [*design.covariates, *filter(None, [design.batch])]
    return Analysis(
        description=f"{counted(len(courses.serial), 'patient')} had several draws, by the sheet's column "
        f"{design.time}. Each feature had a mixed model of all its draws, with a slope over time and a level for each "
        f"patient{f', adjusted for {listing(terms)}' if terms else ''}. A slope must also hold within patients, who "
        "may each have a course of their own.",
        notes=notes,
        figure=save_drawing(folder, drawing, "trajectories") if drawing else None,
    )


def _survival(
    cohort: "Cohort", folder: Path, landmark: float | None, stated: list[str]
) -> tuple[Analysis, Analysis | None]:
    """Survival by the label and the features, and by tumour DNA."""
    from lb_assets.cohort.outcomes.endpoint import require_plain_coding
    from lb_assets.cohort.outcomes.survival import analyse_survival
    from lb_assets.cohort.outcomes.survival_plots import draw_survival
    from lb_assets.cohort.outcomes.times import NotAssessed
    from lb_assets.cohort.plots import figure_style

    try:
        require_plain_coding(cohort, stated)
        survival = analyse_survival(cohort, landmark)
    except NotAssessed as reason:
        return Analysis(not_assessed=str(reason)), None
    save_table(folder, "survival", survival.table)
    with figure_style():
        figure = save_drawing(folder, draw_survival(cohort, survival), "survival")
        overall = Analysis(description=" ".join(_describe(cohort, survival)), notes=survival.notes, figure=figure)
        return overall, _status(survival, folder)


def _describe(cohort: "Cohort", survival: "Survival") -> Iterator[str]:
    from lb_assets.cohort.outcomes.curves import event_curve, median_survival
    from lb_assets.cohort.outcomes.endpoint import event_coding

    endpoint, table, design = survival.endpoint, survival.table, cohort.design
    curve = event_curve(*endpoint.follow_up(endpoint.patients).outcomes)
    events = counted(int(curve["events"].sum()), "event")
    if endpoint.has_competing:
        events += f" and {counted(int(curve['competing_events'].sum()), 'competing event')}"
    yield f"{counted(len(endpoint.patients), 'patient')} with {events}, by {endpoint.column}."
    median = median_survival(curve)
    yield f"The median {'is not reached' if median is None else f'is {endpoint.amount(median)}'}."
    yield from filter(None, [event_coding(cohort)])
    if endpoint.unit_assumed:
        yield (
            f"{endpoint.column} names no unit, so it was taken to be in {endpoint.unit or 'the same one'}, like "
            f"{design.time}. If not, pass --duration-unit."
        )
    if endpoint.starts_at_first_draw:
        yield f"{endpoint.column} was taken to start at each patient's first draw."
    if tested := table["feature_id"].count():
        yield f"{counted(tested, 'Cox model')} tested features that were chosen by their variance alone."
    if len(table) and (terms := [*design.covariates, *filter(None, [design.batch])]):
        yield f"Hazard ratios and differences in restricted mean are adjusted for {listing(terms)}."
    if times := [endpoint.amount(time) for time in table["landmark"].unique().sort() if time]:
        yield (
            f"From the landmark{'s' if len(times) > 1 else ''} at {listing(times)}, only patients still free of the "
            "event count, with what was measured by then."
        )


def _status(survival: "Survival", folder: Path) -> Analysis | None:
    from lb_assets.cohort.outcomes.survival_plots import draw_statuses

    if not (statuses := survival.statuses):
        return None
    if not statuses.comparisons:
        return Analysis(not_assessed=" ".join(statuses.notes).replace(": not assessed.", ":"))
    save_table(folder, "survival_groups", patients := statuses.patients())
    if own := statuses.after_treatment:
        chosen = {"analysis": own.analysis, "landmark": own.at_risk.landmark}
        save_table(folder, "clearance", patients.filter(**chosen).drop(*chosen))
        save_table(folder, "clearance_survival", survival.table.filter(**chosen))
    drawing = draw_statuses(survival, statuses)
    return Analysis(
        description=f"Patients are compared by {statuses.title}, as it was known at the time: no later draw changes "
        "a call or a group. tables/survival_groups.tsv has each patient's group, or why they have none.",
        notes=statuses.notes,
        figure=save_drawing(folder, drawing, "status") if drawing else None,
    )


OUTCOMES = Stage("outcomes", "Tests across several groups, trajectories and survival.", _compute, (CONTRASTS,))
