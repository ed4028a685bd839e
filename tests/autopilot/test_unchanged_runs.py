"""`lb run` makes no run if nothing has changed, and only then."""

import os
import shutil

import pytest
from cohorts import write_table_cohort

from lb_agent import PlanLedger, scan_project_profile
from lb_agent.autopilot.ledger import RequestRecord
from lb_agent.headless import run_dataset
from lb_assets.workspace import stage


def rewrite(path, old, new):
    """Its size and its time of modification stay."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new, 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def dataset(tmp_path):
    (sets := tmp_path / "sets.gmt").write_text("first\t\tTP53\tEGFR\n")
    folder = write_table_cohort(tmp_path / "study")
    (folder / "lb.toml").write_text("budget = 0\n")
    return scan_project_profile(folder, out=tmp_path / "out", gmt=sets).dataset


def makes_a_run(dataset):
    run_dataset(dataset, on_run=(runs := []).append)
    return bool(runs)


def test_every_kind_of_change_makes_one_run(dataset, tmp_path, monkeypatch):
    request = RequestRecord(request={"kind": "detectable_effect"}, asked_by="user")
    changes = {
        "nothing was run": lambda: None,
        "an input": lambda: rewrite(dataset.folder / "samples.csv", "P00,cancer", "P00,Cancer"),
        "an option's file": lambda: rewrite(tmp_path / "sets.gmt", "TP53", "KRAS"),
        "lb.toml": lambda: rewrite(dataset.folder / "lb.toml", "0", "1"),
        "a request": lambda: PlanLedger(dataset).write_request(request, "asked"),
        "its withdrawal": lambda: PlanLedger(dataset).withdraw_request("asked"),
        "summary.json": (dataset.out / "summary.json").unlink,
        "a stage's files": lambda: shutil.rmtree(dataset.work / "stages/contrasts/data"),
        "the code": lambda: monkeypatch.setattr(stage, "_code_key", lambda _: "newer"),
    }
    for name, change in changes.items():
        change()
        assert (makes_a_run(dataset), makes_a_run(dataset)) == (True, False), name

    report, table = (dataset.out / name for name in ("report.html", "samples.tsv"))
    before = report.read_bytes(), table.read_bytes()
    report.unlink()
    table.write_text("edited")
    assert not makes_a_run(dataset)
    assert (report.read_bytes(), table.read_bytes()) == before
