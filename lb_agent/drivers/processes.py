"""Child processes that end with their parent, and leave nothing behind."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from lb_assets.home import lb_home

GRACE_SECONDS = 4


def log_path() -> Path:
    """Where the processes of `lb ui` write their messages."""
    return lb_home() / "ui.log"


def start_module(module: str, *arguments: str, **settings: Any) -> subprocess.Popen[bytes]:
    """In a process group of its own. The module must call `end_with_parent`."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **settings)


def end_with_parent() -> None:
    """Standard input closes when the parent ends, even if it is killed. The whole group then ends too."""

    def watch() -> None:
        while os.read(0, 4096):
            pass
        os.killpg(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
    threading.Thread(target=watch, daemon=True).start()


def end_child(child: subprocess.Popen[bytes], grace_seconds: float) -> None:
    """Interrupt it, then kill what is left of it and of all that it started."""
    family = []
    if child.poll() is None:
        with suppress(psutil.Error):
            family = psutil.Process(child.pid).children(recursive=True)
        child.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace_seconds)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    kill_all(family)


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=1)
