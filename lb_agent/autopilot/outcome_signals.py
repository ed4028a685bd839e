"""Signals from the outcomes stage."""

from lb_agent.autopilot.signals import ResultSignal
from lb_assets.workspace.registry import Dataset


def outcome_signals(dataset: Dataset) -> list[ResultSignal]:
    return []
