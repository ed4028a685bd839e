"""Distributions, distances, heatmaps and projections of every matrix."""

from lb_assets.workspace.stage import Outcome, Stage, StageRun
from lb_assets.workspace.stages.contrasts import CONTRASTS


def _compute(run: StageRun) -> Outcome:
    return Outcome(status="absent")


EXPLORATION = Stage(
    "exploration", "Distributions, distances, heatmaps and projections of every matrix.", _compute, (CONTRASTS,)
)
