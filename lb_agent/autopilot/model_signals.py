"""Signals from the models stage."""

from lb_agent.autopilot.signals import ResultSignal
from lb_assets.workspace.registry import Dataset


def model_signals(dataset: Dataset) -> list[ResultSignal]:
    return []
