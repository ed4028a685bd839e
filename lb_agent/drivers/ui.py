"""Dagster's daemon, as a child of `lb ui`: the sensors, the schedules and the run queue."""

import json
import sys
from importlib.metadata import entry_points
from pathlib import Path

from lb_agent.drivers.history import fail_orphans
from lb_agent.drivers.processes import end_with_parent
from lb_assets.formats.files import write_text
from lb_assets.graph.instance import dagster_home, open_instance

_LOCATION = {"module_name": "lb_agent.definitions", "location_name": "plasmagraph"}


def write_workspace() -> Path:
    """Code is loaded from the installation, and never from the folder in which `lb ui` was started."""
    path = dagster_home() / "workspace.yaml"
    write_text(path, json.dumps({"load_from": [{"python_module": _LOCATION | {"working_directory": "."}}]}))
    return path


def run_daemon(started: float) -> None:
    """`started` is when this `lb ui` became the only one."""
    end_with_parent()
    with open_instance() as instance:
        fail_orphans(instance, before=started)
    sys.argv = ["dagster-daemon", "run", "--log-level", "warning", "--workspace", str(write_workspace())]
    entry_points(group="console_scripts")["dagster-daemon"].load()()


if __name__ == "__main__":
    run_daemon(float(sys.argv[1]))
