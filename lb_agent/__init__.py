"""What is decided and said. The Python API is exported here, and loaded on first use."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "InputError": "lb_assets.errors",
    "PlanLedger": "lb_agent.autopilot.ledger",
    "ProjectProfile": "lb_agent.api",
    "build_liquid_biopsy_data_state": "lb_agent.api",
    "compile_user_analysis_idea": "lb_agent.api",
    "evaluate_project_results": "lb_agent.api",
    "execute_assistant_task": "lb_agent.api",
    "extract_result_signals": "lb_agent.api",
    "list_feature_specs": "lb_assets.assays.registry",
    "measure_file": "lb_assets.workspace.sample_scan",
    "plan_assistant_tasks": "lb_agent.api",
    "run_autopilot": "lb_agent.api",
    "scan_project_profile": "lb_agent.api",
    "summarize_project_outputs": "lb_agent.api",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
