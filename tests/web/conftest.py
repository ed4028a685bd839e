import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import keyring
import pytest
from cohorts import write_table_cohort
from keyring.backends import null
from running_ui import KEY_VARIABLES, new_session, running_ui
from starlette.testclient import TestClient

from lb_agent import run_autopilot
from lb_agent.web.app import create_app

sys.path.append(str(Path(__file__).parents[1] / "chat"))  # for scripted_model


@pytest.fixture(scope="session")
def shared_ui(tmp_path_factory):
    with ExitStack() as stack:
        yield stack.enter_context(running_ui(tmp_path_factory.mktemp("ui"))), stack.close


@pytest.fixture(scope="module")
def ui(shared_ui, request):
    """One real `lb ui` for the modules of the xdist group "ui". It ends with the last, as its daemon is never idle."""
    running, stop = shared_ui
    yield running
    if request.module is [item.module for item in request.session.items if "shared_ui" in item.fixturenames][-1]:
        stop()


@pytest.fixture(scope="session")
def analysed_once(tmp_path_factory):
    """A small cohort with its results. One sample has markup for a name, and the others look like numbers."""
    root = tmp_path_factory.mktemp("analysed")
    folder = write_table_cohort(root / "study", site=["north"] * 10 + ["south"] * 10)
    for path in folder.iterdir():
        path.write_text(path.read_text().replace("P00", "<script>x</script>").replace("P", "0"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LB_HOME", str(root / "home"))
        run_autopilot(folder, out=root / "out")
    return root


@pytest.fixture
def client(tmp_path, monkeypatch):
    """The app in this process, with the token. It sees no key of this machine."""
    monkeypatch.chdir(tmp_path)
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    keyring.set_keyring(null.Keyring())
    headers = {"Authorization": "Bearer secret"}
    with TestClient(create_app("secret"), base_url="http://127.0.0.1:3000", headers=headers) as opened:
        yield opened


@pytest.fixture
def analysed(analysed_once, client, tmp_path):
    """A session on that cohort, with a copy of its results in `tmp_path/out`."""
    shutil.copytree(analysed_once / "out", tmp_path / "out")
    return new_session(client, analysed_once / "study", out=str(tmp_path / "out"))
