"""Cross-validated classifiers of the label, beside what covariates and batch alone achieve."""

from lb_assets.workspace.stage import Outcome, Stage, StageRun
from lb_assets.workspace.stages.matrices import MATRICES


def _compute(run: StageRun) -> Outcome:
    return Outcome(status="absent")


MODELS = Stage(
    "models",
    "Cross-validated classifiers of the label, beside what covariates and batch alone achieve.",
    _compute,
    (MATRICES,),
)
