"""The stage of a continuous or ordered outcome: each feature's slope, and the outcome's prediction."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from lb_assets.stages.audits import AUDITS_STAGE, with_suspected_twins
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import load_cohort
from lb_assets.wording import listing
from lb_assets.workspace.outputs import FigureInfo, save_drawing, save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun

if TYPE_CHECKING:
    from lb_assets.cohort.data import Cohort


class Trends(BaseModel):
    """`analysed` says who, and is empty if the study has no outcome or it was `not_assessed`.

    `traits` are the sheet's columns that the prediction is set against.
    """

    analysed: str = ""
    repeated: bool = False
    not_assessed: str = ""
    notes: list[str] = []
    figure: FigureInfo | None = None
    not_predicted: str = ""
    folds: int = 0
    traits: list[str] = []
    prediction_notes: list[str] = []
    prediction_figure: FigureInfo | None = None


def _compute(run: StageRun) -> Outcome:
    trends = Trends()
    if load_state(run.dataset).design.outcome:
        from lb_assets.cohort.plots import figure_style

        cohort = load_cohort(run.dataset)
        with figure_style():
            if (trends := _associate(cohort, run.folder)).analysed:
                trends = _predict(with_suspected_twins(cohort, run.dataset), trends, run.folder)
    save_record(run.folder, trends)
    if not trends.analysed:
        return Outcome(status="absent", facts={"reason": trends.not_assessed or "No outcome was stated."})
    figures = filter(None, [trends.figure, trends.prediction_figure])
    return Outcome(facts={"analysed": trends.analysed}, previews=list(figures))


def _associate(cohort: "Cohort", folder: Path) -> Trends:
    from lb_assets.cohort.outcomes.times import NotAssessed
    from lb_assets.cohort.stats.effects import matrix_effects
    from lb_assets.cohort.trends.design import describe_design, sample_outcomes, trend_design
    from lb_assets.cohort.trends.figures import draw_trends
    from lb_assets.cohort.trends.slopes import associate_all

    if not cohort.compared_matrices:
        return Trends(not_assessed="No assay gave values that can be tested.")
    try:
        design = trend_design(cohort)
    except NotAssessed as reason:
        return Trends(not_assessed=str(reason))
    save_table(folder, "outcome_association", table := associate_all(cohort, design))
    save_table(folder, "outcome_effects", matrix_effects(table))
    notes, outcomes = [], sample_outcomes(cohort)
    if without := [sample for sample in cohort.sample_ids if sample not in outcomes]:
        notes.append(f"{listing(without)}: left out, for want of a value of {cohort.design.outcome} on its scale.")
    if design.impossible:
        notes.append(
            f"It cannot be adjusted for {listing(design.impossible)}: too little of the outcome would be left."
        )
    drawing = draw_trends(cohort, design, table)
    return Trends(
        analysed=describe_design(design),
        repeated=design.is_repeated,
        notes=notes,
        figure=save_drawing(folder, drawing, "trends") if drawing else None,
    )


def _predict(cohort: "Cohort", trends: Trends, folder: Path) -> Trends:
    from threadpoolctl import threadpool_limits

    from lb_assets.cohort.outcomes.times import NotAssessed
    from lb_assets.cohort.trends.figures import draw_predictions
    from lb_assets.cohort.trends.prediction import predict_cohort

    try:
        with threadpool_limits(1):
            found = predict_cohort(cohort)
    except NotAssessed as reason:
        return trends.model_copy(update={"not_predicted": str(reason)})
    save_table(folder, "outcome_predictions", found.draws)
    save_table(folder, "outcome_performance", found.performance)
    drawing = draw_predictions(cohort.design, found.draws.filter(matrix=found.performance["matrix"][0]))
    facts = {"folds": found.folds, "traits": found.traits, "prediction_notes": found.notes}
    return trends.model_copy(update=facts | {"prediction_figure": save_drawing(folder, drawing, "trends")})


TRENDS = Stage(
    "trends",
    "Each feature's slope on a continuous or ordered outcome, and the outcome's cross-validated prediction.",
    _compute,
    (AUDITS_STAGE,),
)
