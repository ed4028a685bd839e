import gc
import os
import shutil
from pathlib import Path

import pytest
import shortcuts
from hypothesis import HealthCheck, settings

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
os.environ["LB_LOOKUP_URL"] = "off"  # no test, or process that it starts, can ask a public service
gc.set_threshold(100_000)  # as in `lb`: imports make many objects and little garbage


def pytest_configure(config):
    for marker in (
        "dagster: runs go through Dagster",
        "workers: samples are scanned on worker processes",
        "figures: figures are saved as they are drawn",
    ):
        config.addinivalue_line("markers", marker)
    config.option.loadscopereorder = False  # xdist would start with the groups of the most tests, not the longest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests go to one worker, so that its fixtures are made, and its kernels compiled, once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    # The page's tests wait the longest, so they start early. The manual's use the kernels that the others compile.
    places = {"reads": 0, "ui": 1, "jobs": 1.5, "manual": 3}
    items.sort(key=lambda item: places.get(item.get_closest_marker("xdist_group").args[0], 2))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """One for all the workers of a run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def shortcuts_taken(common_folder):
    """Each shortcut with its patches, under the marker that undoes it. They hold for fixtures of any scope."""
    (rendered := common_folder / "rendered").mkdir(exist_ok=True)
    taken = {
        "dagster": (shortcuts.without_dagster, pytest.MonkeyPatch()),
        "workers": (shortcuts.without_workers, pytest.MonkeyPatch()),
        "figures": (lambda patch: shortcuts.without_pixels(patch, rendered), pytest.MonkeyPatch()),
    }
    for take, patch in taken.values():
        take(patch)
    return taken


@pytest.fixture(autouse=True)
def shortcuts_declined(shortcuts_taken, request):
    declined = [shortcuts_taken[name] for name in shortcuts_taken if request.node.get_closest_marker(name)]
    for _, patch in declined:
        patch.undo()
    yield
    for take, patch in declined:
        take(patch)


@pytest.fixture(autouse=True)
def lb_home(tmp_path_factory, monkeypatch):
    """Each test has a registry, a cache and a Dagster instance of its own."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("LB_HOME", str(home))
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    return home


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the public test data is not in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture(scope="session")
def shared_cases(shared_data):
    """Small untidy inputs, whose right values are in their README."""
    return shared_data.parent / "cases"


@pytest.fixture(scope="session")
def bubblewrap():
    if not shutil.which("bwrap"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("bubblewrap is not installed")


@pytest.fixture(scope="session")
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    return program


@pytest.fixture(scope="session")
def real_reads(shared_data):
    """Plasma reads of hg19 chr1:1-6 Mb with their reference, from the FinaleToolkit repository."""
    return shared_data / "fragments" / "ftk_chr1_6mb"
