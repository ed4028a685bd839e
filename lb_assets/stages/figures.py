"""The stages that take a first look at every matrix, and draw every figure beside its table."""

from pydantic import BaseModel

from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.stages.contrasts import CONTRASTS
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import load_assay_results, load_cohort
from lb_assets.workspace.outputs import FigureInfo, load_tables, save_drawing, save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun, stage_folder

COMPARISON_SECTION = "comparison"


class Figures(BaseModel):
    figures: list[FigureInfo]


def _draw(run: StageRun) -> Outcome:
    from lb_assets.assay.measure_plots import draw_measures
    from lb_assets.cohort.exploration.strongest import draw_effects
    from lb_assets.cohort.plots import figure_style

    cohort = load_cohort(run.dataset)
    specs = [FEATURE_BOOK[name] for name, result in load_assay_results(run.dataset).items() if result.measures]
    contrast = load_tables(stage_folder(run.dataset, "contrasts")).get("group_contrast")
    with figure_style():
        drawings = [(COMPARISON_SECTION, d) for d in draw_effects(cohort, contrast)] if contrast is not None else []
        for spec in specs:
            own = [*draw_measures(cohort, spec), *(spec.draw_figures.load()(cohort) if spec.draw_figures else ())]
            drawings += [(spec.name, drawing) for drawing in own]
        figures = [save_drawing(run.folder, drawing, section) for section, drawing in drawings]
    save_record(run.folder, Figures(figures=figures))
    return Outcome(facts={"figures": len(figures)}, previews=figures)


FIGURES = Stage("figures", "The cohort's figures, each with the table that it was drawn from.", _draw, (CONTRASTS,))


OVERVIEW_SECTION = "overview"


def _compute(run: StageRun) -> Outcome:
    from lb_assets.cohort.exploration.figures import draw_heatmaps, draw_projections
    from lb_assets.cohort.exploration.strongest import draw_group_features
    from lb_assets.cohort.exploration.summaries import require_installed, summary_tables, view_of
    from lb_assets.cohort.plots import figure_style

    require_installed(projection := load_state(run.dataset).options.get("projection") or "auto")
    cohort = load_cohort(run.dataset)
    # Summary measures are in units of their own, so a distribution or a distance across them means nothing.
    matrices = [m for m in cohort.compared_matrices if not m.info.of_measures and m.features and len(m.samples) > 1]
    matrices.sort(key=lambda matrix: -len(matrix.features))
    views = {matrix.info.name: view for matrix in matrices if (view := view_of(matrix))}
    for name, table in summary_tables(matrices, views).items() if matrices else ():
        save_table(run.folder, name, table)

    contrast = load_tables(stage_folder(run.dataset, "contrasts")).get("group_contrast")
    figures = []
    with figure_style():
        if contrast is not None and (strongest := draw_group_features(cohort, contrast)):
            figures.append(save_drawing(run.folder, strongest, COMPARISON_SECTION))
        if shown := list(views.values()):
            for drawing in (draw_projections(cohort, shown, projection), draw_heatmaps(cohort, shown)):
                figures.append(save_drawing(run.folder, drawing, OVERVIEW_SECTION))
    save_record(run.folder, Figures(figures=figures))
    return Outcome(
        status="ok" if matrices or figures else "absent",
        facts={"matrices": len(matrices), "projection": projection},
        previews=figures,
    )


EXPLORATION = Stage(
    "exploration", "Distributions, distances, heatmaps and projections of every matrix.", _compute, (CONTRASTS,)
)
