"""The stage that exports and draws each matrix without its batches' shifts. No later stage reads those values."""

from functools import partial

from pydantic import BaseModel

from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import MATRICES, load_cohort
from lb_assets.workspace.outputs import FigureInfo, save_drawing, save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun

ADJUSTED_FOLDER = "batch_adjusted"


class Batches(BaseModel):
    """`protected` are the columns whose effects stay in the values."""

    protected: list[str] = []
    notes: list[str] = []
    figure: FigureInfo | None = None
    not_made: str = ""


def _adjust(run: StageRun) -> Outcome:
    column = load_state(run.dataset).design.batch
    batches = _export(run, column) if column else Batches(not_made="No column names the batches.")
    save_record(run.folder, batches)
    if batches.not_made:
        return Outcome(status="absent", facts={"reason": batches.not_made})
    return Outcome(facts={"batch": column}, previews=[batches.figure] if batches.figure else [])


def _export(run: StageRun, column: str) -> Batches:
    from lb_assets.cohort.batches import adjust_batches
    from lb_assets.cohort.matrix_files import write_parquet
    from lb_assets.cohort.outcomes.times import NotAssessed
    from lb_assets.cohort.plots import figure_style

    cohort = load_cohort(run.dataset)
    with figure_style():
        try:
            found = adjust_batches(cohort, column)
        except NotAssessed as reason:
            return Batches(not_made=str(reason))
        figure = save_drawing(run.folder, found.drawing, "batches") if found.drawing else None
    save_table(run.folder, "batch_shares", found.shares)
    (run.folder / ADJUSTED_FOLDER).mkdir()
    for name, design in found.designs.items():
        matrix = cohort.matrices[name]
        write_parquet(run.folder / ADJUSTED_FOLDER / f"{name}.parquet", matrix, partial(design.adjusted, matrix))
    protected = dict.fromkeys(column for design in found.designs.values() for column in design.protected)
    return Batches(protected=list(protected), notes=found.notes, figure=figure)


BATCHES = Stage("batches", "Each matrix without its batches' shifts, for plots and export.", _adjust, (MATRICES,))
