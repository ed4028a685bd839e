"""Each page's examples run as they are written. The tutorial has a test of its own."""

import os
import shutil
from pathlib import Path

import pytest
from cohorts import LB
from example_files import write_examples
from pages import PAGES, name_of, run_page, runnable

WITH_EXAMPLES = [page for page in PAGES if page.stem != "tutorial" and runnable(page, "sh") + runnable(page, "python")]


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    write_examples(root := tmp_path_factory.mktemp("examples"))
    return root


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_the_examples_run(page, examples, tmp_path):
    """With one processor, as a batch job would say, no workers are started."""
    environment = os.environ | {"PATH": f"{Path(LB).parent}:{os.environ['PATH']}", "SLURM_CPUS_PER_TASK": "1"}
    printed = run_page(page, shutil.copytree(examples, tmp_path / "work"), environment)
    assert printed
    assert "\nFailed " not in printed
