import numpy as np
import pytest

from lb_assets.reads import sorting
from lb_assets.workspace import single_file


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def small_chunks(monkeypatch):
    """A store of many chunks, as a deep sample has."""
    monkeypatch.setattr(sorting, "_MARK_SPACING", 64)
    monkeypatch.setattr(sorting, "CHUNK_FRAGMENTS", 256)


@pytest.fixture(autouse=True)
def no_figures(monkeypatch, request):
    """They take most of a small sample's time. A test that is marked `figures` draws them."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr(single_file, "draw_sample", lambda *_: None)
