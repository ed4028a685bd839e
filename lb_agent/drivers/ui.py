"""Start the Dagster UI and daemon on this installation, and stop them together."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from lb_assets.errors import InputError, RunFailed
from lb_assets.formats.files import write_text
from lb_assets.graph.instance import add_dataset, dagster_home, open_instance
from lb_assets.workspace.home import lb_home
from lb_assets.workspace.locks import is_held
from lb_assets.workspace.registry import registered_ids

HOST = "127.0.0.1"
TOKEN_VARIABLE = "LB_UI_TOKEN"
_WORKSPACE = {"load_from": [{"python_module": {"module_name": "lb_agent.definitions", "location_name": "plasmagraph"}}]}
_GRACE_SECONDS = 2
# The console script of this environment, which need not be on the PATH.
_DAEMON = "import importlib.metadata as m; m.entry_points(group='console_scripts')['dagster-daemon'].load()()"


def serve(port: int, on_ready: Callable[[str, Path], object]) -> None:
    """Runs until it is interrupted. `on_ready` gets the link and the log file."""
    home = dagster_home()
    if is_held(home / "ui.lock"):
        raise InputError(f"lb ui is already running for {lb_home()}.")
    if _is_listening(port):
        raise InputError(f"Port {port} is in use. Pass another with --port.")
    with open_instance() as instance:
        for dataset_id in registered_ids():
            add_dataset(instance, dataset_id)
    workspace, token = str(home / "workspace.yaml"), secrets.token_urlsafe(24)
    write_text(Path(workspace), json.dumps(_WORKSPACE))
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)

    # Code servers listen on sockets in the temporary folder, so they get one that only this user can enter.
    with FileLock(home / "ui.lock"), tempfile.TemporaryDirectory() as private, (home / "ui.log").open("w") as log:
        environment = os.environ | {"DAGSTER_HOME": str(home), "LB_HOME": str(lb_home()), "TMPDIR": private}
        commands = [
            (["-m", "lb_agent.drivers.webserver", workspace, str(port)], environment | {TOKEN_VARIABLE: token}),
            (["-c", _DAEMON, "run", "--workspace", workspace], environment),
        ]
        children = [
            subprocess.Popen(
                [sys.executable, *command], cwd=home, env=env, stdout=log, stderr=log, start_new_session=True
            )
            for command, env in commands
        ]
        try:
            with suppress(KeyboardInterrupt):
                _watch(children, port, lambda: on_ready(f"http://{HOST}:{port}/?token={token}", home / "ui.log"))
                raise RunFailed(f"Dagster stopped by itself. Its messages are in {log.name}.")
        finally:
            _stop(children)


def _watch(children: list[subprocess.Popen[bytes]], port: int, on_ready: Callable[[], object]) -> None:
    ready = False
    while all(child.poll() is None for child in children):
        if not ready and (ready := _is_listening(port)):
            on_ready()
        time.sleep(0.3)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(children: list[subprocess.Popen[bytes]]) -> None:
    """Whole process groups: code servers and runs outlive their parents. A killed run is taken up again."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stop in (signal.SIGTERM, signal.SIGKILL):
        for child in children:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, stop)
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
