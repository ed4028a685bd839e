"""Start the Dagster UI and daemon on this installation, and stop them together."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from lb_assets.errors import InputError, RunFailed
from lb_assets.formats.files import write_text
from lb_assets.graph.instance import add_dataset, dagster_home, open_instance
from lb_assets.workspace.home import lb_home
from lb_assets.workspace.registry import registered_ids

HOST = "127.0.0.1"
_WORKSPACE = {"load_from": [{"python_module": {"module_name": "lb_agent.definitions", "location_name": "plasmagraph"}}]}
_GRACE_SECONDS = 10


def serve(port: int, on_ready: Callable[[str], object]) -> None:
    """Runs until it is interrupted."""
    if _is_listening(port):
        raise InputError(f"Port {port} is in use. Pass another with --port.")
    with open_instance() as instance:
        for dataset_id in registered_ids():
            add_dataset(instance, dataset_id)
    home = dagster_home()
    write_text(home / "workspace.yaml", json.dumps(_WORKSPACE))
    shared = ["--workspace", str(home / "workspace.yaml"), "--log-level", "warning"]
    commands = [["dagster_webserver", "--host", HOST, "--port", str(port), *shared], ["dagster.daemon", "run", *shared]]
    environment = os.environ | {"DAGSTER_HOME": str(home), "LB_HOME": str(lb_home())}
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    children = [
        subprocess.Popen(
            [sys.executable, "-m", *command], cwd=home, env=environment, start_new_session=True, umask=0o077
        )
        for command in commands
    ]
    try:
        ready = False
        while all(child.poll() is None for child in children):
            if not ready and (ready := _is_listening(port)):
                on_ready(f"http://{HOST}:{port}")
            time.sleep(0.3)
        raise RunFailed("Dagster stopped by itself. Its messages are above.")
    except KeyboardInterrupt:
        pass
    finally:
        _stop(children)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(children: list[subprocess.Popen[bytes]]) -> None:
    """Whole process groups: code servers and runs outlive their parents. A killed run is taken up again."""
    for stop in (signal.SIGTERM, signal.SIGKILL):
        for child in children:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, stop)
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
