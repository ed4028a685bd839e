"""Tests across several groups, trajectories and survival."""

from lb_assets.workspace.stage import Outcome, Stage, StageRun
from lb_assets.workspace.stages.contrasts import CONTRASTS


def _compute(run: StageRun) -> Outcome:
    return Outcome(status="absent")


OUTCOMES = Stage("outcomes", "Tests across several groups, trajectories and survival.", _compute, (CONTRASTS,))
