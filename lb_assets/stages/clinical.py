"""The stage that gives what a clinical paper must show, from the sheet and the headline model's held-out scores."""

from pydantic import BaseModel

from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import load_cohort
from lb_assets.stages.models import MODELS
from lb_assets.workspace.outputs import FigureInfo, load_tables, save_drawing, save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun, stage_folder


class Clinical(BaseModel):
    """`evaluation` is that of the scores that were used, if any. `prevalence` is as stated."""

    evaluation: str = ""
    prevalence: float | None = None
    markers: list[str] = []
    beats_chance: bool = False
    figure: FigureInfo | None = None


def _compute(run: StageRun) -> Outcome:
    import polars as pl

    from lb_assets.cohort.clinical.cohort_table import cohort_table
    from lb_assets.cohort.clinical.columns import clinical_markers

    cohort, options = load_cohort(run.dataset), load_state(run.dataset).options
    record = Clinical(prevalence=options.get("prevalence"))
    record.markers = clinical_markers(cohort, options.get("clinical_marker") or [])
    tables, models = (
        {"cohort_table": cohort_table(cohort, record.markers)},
        load_tables(stage_folder(run.dataset, MODELS.name)),
    )
    if "model_scores" in models:
        from lb_assets.cohort.clinical import screening
        from lb_assets.cohort.clinical.added_value import added_value_rows
        from lb_assets.cohort.clinical.figures import draw_sensitivity
        from lb_assets.cohort.plots import figure_style

        scores, headline = models["model_scores"].partition_by("matrix", "evaluation")[0], models["model_performance"]
        record.evaluation, record.beats_chance = scores["evaluation"][0], headline["auc_low"][0] > 0.5
        prevalences = [record.prevalence] if record.prevalence else screening.EXAMPLE_PREVALENCES
        rows = {
            "predictive_values": screening.predictive_rows(screening.calls_of(scores), prevalences),
            "added_value": added_value_rows(cohort, scores, record.markers),
            "validation_size": screening.study_sizes(scores, record.prevalence) if record.beats_chance else (),
        }
        tables |= {name: pl.DataFrame(list(own), infer_schema_length=None) for name, own in rows.items()}
        if (subgroups := models.get("model_subgroups")) is not None:
            with figure_style():
                drawing = draw_sensitivity(subgroups.filter(evaluation=record.evaluation))
                record.figure = save_drawing(run.folder, drawing, "clinical") if drawing else None
    made = {name: table for name, table in tables.items() if table is not None and len(table)}
    for name, table in made.items():
        save_table(run.folder, name, table)
    save_record(run.folder, record)
    previews = [record.figure] if record.figure else []
    return Outcome(status="ok" if made else "absent", facts={"tables": ", ".join(made)}, previews=previews)


CLINICAL = Stage(
    "clinical",
    "The cohort by group, predictive values, what the model adds, and the size of a validation study.",
    _compute,
    (MODELS,),
)
