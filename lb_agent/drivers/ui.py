"""Dagster's daemon and UI, as parts of `lb ui`.

The daemon runs the sensors, the schedules and the run queue, in a child process. The UI is an app to mount, with no
login of its own. Building it needs two private names of Dagster, which only this module has.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path

import dagster as dg
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from starlette.applications import Starlette

from lb_agent.drivers.execution import DEFINITIONS, LOCATION
from lb_agent.drivers.launcher import open_launching_instance
from lb_agent.drivers.processes import end_with_parent
from lb_assets.formats.files import write_text
from lb_assets.graph.ownership import live_runs
from lb_assets.workspace.space import dagster_home

_LOCATION = {"module_name": DEFINITIONS, "location_name": LOCATION}


def _write_workspace() -> Path:
    """Code is loaded from the installation, and never from the folder in which `lb ui` was started."""
    path = dagster_home() / "workspace.yaml"
    write_text(path, json.dumps({"load_from": [{"python_module": _LOCATION | {"working_directory": "."}}]}))
    return path


def run_daemon(started: float, folder: Path) -> None:
    """`started` is when this `lb ui` became the only one, and `folder` where it was started."""
    end_with_parent()
    with open_launching_instance(folder) as instance:
        live_runs(instance, launched_before=started)
        settings = dg.serialize_value(instance.get_ref())
    sys.argv = ["dagster-daemon", "run", "--log-level", "warning", "--workspace", str(_write_workspace())]
    sys.argv += ["--instance-ref", settings]
    entry_points(group="console_scripts")["dagster-daemon"].load()()


@contextmanager
def dagster_app(instance: dg.DagsterInstance, prefix: str) -> Iterator[Starlette]:
    """It expects whole paths, with the prefix. Entering starts a code server."""
    from dagster_webserver.app import create_app_from_workspace_process_context

    workspace = WorkspaceFileTarget([str(_write_workspace())])
    with WorkspaceProcessContext(instance, workspace, version=dg.__version__, code_server_log_level="ERROR") as context:
        yield create_app_from_workspace_process_context(context, path_prefix=prefix)


if __name__ == "__main__":
    run_daemon(float(sys.argv[1]), Path(sys.argv[2]))
