"""A real `lb ui`, in a folder and a home of its own."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil
from cohorts import LB

from lb_agent.chat.settings import PROVIDERS

KEY_VARIABLES = {"LB_MODEL", *(provider.key_variable for provider in PROVIDERS.values())}
LAB_KEY = "dummy-0123456789"
ENDED = ("succeeded", "failed", "cancelled")


@dataclass
class RunningUi:
    """`client` has the token. `root` is the folder that it was started in, so results go to `root/results`."""

    process: subprocess.Popen
    link: str
    root: Path
    home: Path

    def __post_init__(self):
        self.url, self.token = self.link.split("/?token=")
        headers = {"Authorization": f"Bearer {self.token}"}
        self.client = httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def finished(self, job):
        return wait_for(lambda: (now := ask(self.client, "GET", f"/api/jobs/{job['id']}"))["status"] in ENDED and now)

    def stop(self):
        """Ctrl-C. Returns the processes that outlived it."""
        family = self.family()
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(60) == 0
        return [process for process in family if is_running(process)]


@contextmanager
def running_ui(root, port=0):
    """It sees no key of this machine, and no public service."""
    home = root / "home"
    environment = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}
    environment |= {
        "LB_HOME": str(home),
        "LAB_KEY": LAB_KEY,
        "LB_LOOKUP_URL": "off",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    }
    command = [LB, "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            ui = RunningUi(process, re.search(r"http\S+", process.stdout.readline())[0], root, home)
            with ui.client:
                yield ui
            assert process.poll() is not None or ui.stop() == []
        finally:
            process.terminate()


def ask(client, method, path, body=None, /, **query):
    """The JSON of an answer that must be a success."""
    response = client.request(method, path, json=body, params=query)
    assert response.is_success, response.text
    return response.json() if response.content else None


def new_session(client, folder=None, **fields):
    """The path that its routes begin with."""
    session = f"/api/session/{ask(client, 'POST', '/api/session')['id']}"
    if folder:
        ask(client, "POST", f"{session}/sources", {"path": str(folder), **fields})
    return session


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
