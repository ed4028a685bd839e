"""Cross-validated classifiers of the label, beside what covariates and batch alone achieve."""

from pathlib import Path
from typing import TYPE_CHECKING

from lb_assets.formats.files import file_checksum
from lb_assets.stages.audits import AUDITS_STAGE, with_suspected_twins
from lb_assets.stages.class_records import Classes
from lb_assets.stages.matrices import load_cohort
from lb_assets.stages.model_records import Models, given_model, locate_model
from lb_assets.study.matrix_info import ALSO_IN, ALSO_IN_REASON
from lb_assets.workspace.outputs import save_record, save_table
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import Outcome, Stage, StageRun

if TYPE_CHECKING:
    from lb_assets.cohort.data import Cohort


def _watch_given_model(dataset: Dataset) -> str:
    return file_checksum(path) if (path := given_model(dataset)).exists() else ""


def _save_overlap(cohort: "Cohort", folder: Path) -> None:
    """A sample in both the training and the validation table is a fault even where no model was made."""
    import polars as pl

    if shared := [sample for sample in cohort.sample_ids if cohort.sheet[sample].get(ALSO_IN)]:
        save_table(folder, "shared_samples", pl.DataFrame({"sample_id": shared, "reason": ALSO_IN_REASON}))


def _has_two_groups(model: Path) -> bool:
    from lb_assets.cohort.prediction.stored import has_two_groups

    return has_two_groups(model)


def _compute(run: StageRun) -> Outcome:
    cohort, (given, trained_in) = with_suspected_twins(load_cohort(run.dataset), run.dataset), locate_model(run.dataset)
    if _has_two_groups(given) if given else cohort.design.compares:
        from lb_assets.stages.prediction import run_study

        models, performance = run_study(cohort, run.folder, given, trained_in)
    else:
        models, performance = Models(not_made="There are no two groups to tell apart."), []
    if cohort.design.validation and not models.frozen:
        _save_overlap(cohort, run.folder)
    classes = Classes()
    if given or len(cohort.design.classes) > 2:
        from lb_assets.stages.classes import run_classes

        classes = run_classes(cohort, run.folder, given, trained_in)
        models.titles |= classes.titles
    save_record(run.folder, models)
    save_record(run.folder, classes)
    if models.not_made and not classes.classes:
        return Outcome(status="absent", facts={"reason": models.not_made})
    previews = [*models.figures, *classes.figures]
    return Outcome(facts={"models": performance, "classes": ", ".join(classes.classes)}, previews=previews)


MODELS = Stage(
    "models",
    "Cross-validated classifiers of the label, beside what covariates and batch alone achieve.",
    _compute,
    (AUDITS_STAGE,),
    watches=_watch_given_model,
)
