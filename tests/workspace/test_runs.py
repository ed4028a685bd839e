import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cohorts import (
    lb,
    lb_process,
    read_tsv,
    samples,
    summary,
    write_fragments,
    write_pairs,
    write_sheet,
    write_table_cohort,
)

from lb_agent import InputError, run_autopilot
from lb_agent.drivers.orders import Order
from lb_agent.headless import Driver
from lb_agent.report.stage import REPORT
from lb_assets.graph.resources import open_instance
from lb_assets.workspace.registry import find_dataset
from lb_assets.workspace.stage import StaleInput, read_record, run_stage


@pytest.mark.dagster
def test_real_reads_give_one_result_from_lb_run_and_from_dagster(real_reads, tmp_path, lb_home):
    folder = tmp_path / "plasma"
    folder.mkdir()
    for name in ("chr1_6mb.noseq.bam", "hg19.chr1.6Mb.cram"):
        shutil.copy(real_reads / name, folder)
    lb("add", folder, "--reference", real_reads / "hg19.chr1.10Mb.2bit", "--out", tmp_path / "out")
    command = ["asset", "materialize", "-m", "lb_agent.definitions", "--select", "group:dataset"]
    subprocess.run(
        [Path(sys.executable).with_name("dagster"), *command, "--partition", find_dataset(folder).id],
        env=os.environ | {"DAGSTER_HOME": str(lb_home / "dagster")},
        check=True,
        capture_output=True,
    )
    from_dagster = samples(tmp_path / "out")
    assert "--reference" in lb("run", folder, "--out", tmp_path / "again")
    assert samples(tmp_path / "again") == from_dagster
    bam, cram = ([row[name] for name in ("fragments", "median_length", "mds")] for row in from_dagster.values())
    assert bam == cram
    assert bam[:2] == ["48706", "172.0"]
    assert [finding["kind"] for finding in summary(tmp_path / "again")["findings"]] == ["duplicate_sample"]
    assert len(list(folder.iterdir())) == 2
    assert read_tsv(tmp_path / "again" / "figures" / "read_filters.tsv")[-1]["pairs"] == str(2 * 48706)


def test_a_new_sample_is_the_only_one_scanned_and_a_bad_one_fails_alone(tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    write_fragments(folder / "a.frag.tsv", seed=1)
    whole = write_pairs(folder / "b.bam").read_bytes()
    (folder / "b.bam").write_bytes(whole[:-28])
    assert "b.bam is truncated" in lb("run", folder, "--out", out)
    assert [(row["status"], row["fragments"]) for row in samples(out).values()] == [("ok", "3000"), ("failed", "")]
    assert samples(out)["a"]["mds"] == ""

    write_fragments(folder / "c.frag.tsv", seed=2)
    run_autopilot(folder)
    facts = read_record(find_dataset(folder), "sample_scans").facts
    assert (facts["scanned_now"], facts["from_cache"]) == (1, 1)
    (folder / "b.bam").write_bytes(whole)
    assert run_autopilot(folder).samples == {"ok": 3, "failed": 0, "excluded": 0}


@pytest.mark.dagster
def test_a_cohort_with_no_readable_sample_exits_2_and_stays_blocked(tmp_path):
    write_pairs(tmp_path / "in" / "empty.bam", pairs=0)
    assert "empty.bam has no passing fragment" in lb("run", tmp_path / "in", "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out" / "summary.json").exists()
    with pytest.raises(StaleInput, match="No sample could be read"):
        run_stage(REPORT, find_dataset(tmp_path / "in"))


def test_a_worker_that_dies_twice_costs_one_sample_which_the_next_run_tries_again(tmp_path, monkeypatch):
    for name in ("a", "crash", "once"):
        write_fragments(tmp_path / "in" / f"{name}.frag.tsv", seed=len(name) + ord(name[0]))
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def crash(event, arguments):\n"
        "    if event == 'open' and 'crash.frag' in str(arguments[0]) and 'numba' in sys.modules:\n"
        "        os._exit(9)\n"
        "    if event == 'open' and 'once.frag' in str(arguments[0]) and 'numba' in sys.modules:\n"
        "        if not os.path.exists(died := __file__ + '.died'):\n"
        "            os._exit(os.mkdir(died) or 9)\n"
        "sys.addaudithook(crash)\n"
    )
    lb_process(
        "run",
        tmp_path / "in",
        "--out",
        tmp_path / "out",
        "--workers",
        1,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
    )
    assert [row["status"] for row in samples(tmp_path / "out").values()] == ["ok", "failed", "ok"]
    assert (tmp_path / "sitecustomize.py.died").exists()
    assert run_autopilot(tmp_path / "in").samples["ok"] == 3


@pytest.mark.dagster
def test_nothing_is_recomputed_without_the_dagster_instance(tmp_path, lb_home):
    folder, out = write_table_cohort(tmp_path / "in"), tmp_path / "out"
    first = run_autopilot(folder, out=out)
    written = {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.suffix in (".html", ".png", ".tsv")}
    shutil.rmtree(lb_home / "dagster")
    assert run_autopilot(folder) == first
    assert not (lb_home / "dagster").exists()
    dataset = find_dataset(folder)
    with dataset.lock():
        Driver().execute(Order(dataset=dataset))  # as a sensor would, which finds no history
    assert {path: path.stat().st_mtime_ns for path in written} == written
    with open_instance() as instance:
        assert [run.job_name for run in instance.get_runs()] == ["analyse"]


def test_an_asset_alone_refuses_stale_input(tmp_path):
    folder = write_table_cohort(tmp_path / "in")
    run_autopilot(folder, out=tmp_path / "out")
    write_table_cohort(folder, seed=1)
    with pytest.raises(StaleInput, match="data_state"):
        run_stage(REPORT, find_dataset(folder))


def test_a_flag_beats_the_remembered_value_which_beats_the_settings_file(tmp_path):
    folder = write_table_cohort(tmp_path / "in", shift=0)
    (folder / "lb.toml").write_text('workers = 1\nbudget = 0\nexclude = ["P00"]\n')
    assert run_autopilot(folder, out=tmp_path / "out", exclude="P01").options == {"budget": 0, "exclude": ["P01"]}
    with pytest.raises(InputError, match="may not match the input"):
        run_autopilot(folder, label="nonsense")
    assert run_autopilot(folder).options == {"budget": 0, "exclude": ["P01"]}
    assert run_autopilot(folder, reset=True).options["exclude"] == ["P00"]


def test_obsolete_outputs_go_and_the_users_files_stay(tmp_path):
    folder, out = write_table_cohort(tmp_path / "in"), tmp_path / "out"
    run_autopilot(folder, out=out)
    (out / "tables" / "mine.tsv").write_text("kept")
    (folder / "samples.csv").unlink()
    run_autopilot(folder)
    assert not [path for path in out.glob("*/*") if "group_" in path.name or "robustness" in path.name]
    assert (out / "tables" / "mine.tsv").read_text() == "kept"


def test_a_result_folder_is_never_somebody_elses(tmp_path):
    first, second = write_table_cohort(tmp_path / "a" / "study"), write_table_cohort(tmp_path / "b" / "study")
    lb("add", first, "--out", tmp_path / "out")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "report.html").write_text("mine")
    for out, message in (
        (tmp_path / "out", "another dataset"),
        (second / "out", "inside"),
        (tmp_path / "mine", "overwritten"),
    ):
        with pytest.raises(InputError, match=message):
            run_autopilot(second, out=out)
    assert sorted(path.name for path in second.iterdir()) == ["proteins.tsv", "samples.csv"]


@pytest.mark.figures
def test_names_stay_text_in_the_report_and_the_tables(tmp_path):
    label = "=<script>$x$|[a](b)"
    folder, out = write_table_cohort(tmp_path / "in", group=[label, "healthy"] * 10), tmp_path / "out"
    run_autopilot(folder, out=out)
    assert "<script>" not in (out / "report.html").read_text()
    assert r"\<script\>\$x\$\|\[a\](b)" in (out / "report.md").read_text()
    assert samples(out)["P00"]["label"] == f"'{label}"


def test_scan_computes_and_writes_nothing(tmp_path, lb_home):
    folder = tmp_path / "in"
    write_pairs(folder / "a.bam")
    write_sheet(folder, ["a"], group=["cancer"])
    state = json.loads(lb_process("scan", folder, "--json", cwd=tmp_path))
    assert [task["key"] for task in state["plan"]["tasks"]] == ["analyse"]
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert not list(lb_home.iterdir())
    assert "is not a folder" in lb("scan", tmp_path / "absent", status=2)


def test_every_input_has_its_checksum_in_the_report(tmp_path):
    import xxhash

    folder, out = write_table_cohort(tmp_path / "in", shift=0), tmp_path / "out"
    run_autopilot(folder, out=out, budget=0)
    expected = {path.name: xxhash.xxh128_hexdigest(path.read_bytes()) for path in folder.iterdir()}
    assert {row["name"]: row["checksum"] for row in read_tsv(out / "tables" / "input_files.tsv")} == expected
    assert all(checksum in (out / "report.html").read_text() for checksum in expected.values())
