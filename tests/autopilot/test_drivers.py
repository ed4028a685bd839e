import contextlib
import http.cookiejar
import json
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request

import dagster as dg
import pytest
from cohorts import LB, lb, summary, write_table_cohort

from lb_agent import execute_assistant_task, run_autopilot, scan_project_profile
from lb_agent.definitions import defs
from lb_agent.drivers import sensors
from lb_assets.graph.instance import open_instance


@pytest.fixture
def instance(monkeypatch):
    monkeypatch.setattr(sensors, "SETTLE_SECONDS", 0)
    with open_instance() as opened:
        yield opened


def tick(sensor, instance, cursor=None):
    return sensor(dg.build_sensor_context(instance=instance, cursor=cursor))


def requested(result):
    return [(request.job_name, request.partition_key) for request in result.run_requests or []]


def registered(tmp_path, name):
    return scan_project_profile(write_table_cohort(tmp_path / name), out=tmp_path / f"{name}-out")


def test_the_agent_sensor_goes_on_past_a_folder_that_has_gone(tmp_path, instance):
    gone, kept = registered(tmp_path, "a"), registered(tmp_path, "b")
    assert requested(tick(sensors.agent_sensor, instance)) == []
    for profile in (gone, kept):
        execute_assistant_task(profile, "analyse")
    shutil.rmtree(gone.dataset_root)
    ((job, key),) = requested(tick(sensors.agent_sensor, instance))
    assert (job, key.split("--")[:2]) == ("answer_follow_up", [kept.dataset.id, "effect_robustness"])
    with kept.dataset.lock():
        assert requested(tick(sensors.agent_sensor, instance)) == []
    execute_assistant_task(kept, key.split("--", 1)[1])
    assert requested(tick(sensors.agent_sensor, instance)) == [("refresh_report", kept.dataset.id)]
    execute_assistant_task(kept, "report")
    assert requested(tick(sensors.agent_sensor, instance)) == requested(tick(sensors.folder_sensor, instance)) == []


def test_the_folder_sensor_waits_until_a_file_has_stopped_growing(tmp_path, instance, monkeypatch):
    profile, now, cursor = registered(tmp_path, "a"), time.time(), None
    monkeypatch.setattr(sensors, "SETTLE_SECONDS", 10)
    for seconds, grows, expected in ((0, True, 0), (11, True, 0), (16, False, 0), (22, False, 1)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        if grows:
            (profile.dataset_root / "late.bam").write_bytes(bytes(seconds + 1))
        result = tick(sensors.folder_sensor, instance, cursor)
        cursor = result.cursor
        assert len(requested(result)) == expected


def test_a_failed_blocking_check_is_left_alone_until_the_files_change(tmp_path, instance):
    profile = registered(tmp_path, "a")
    sheet = profile.dataset_root / "samples.csv"
    sheet.write_text(sheet.read_text() + "P00,healthy\n")
    lb("run", profile.dataset_root, status=2)
    assert requested(tick(sensors.folder_sensor, instance)) == []
    write_table_cohort(profile.dataset_root)
    assert requested(tick(sensors.folder_sensor, instance)) == [("analyse", profile.dataset.id)]


def test_the_sweep_requests_only_what_is_needed(tmp_path, instance):
    new, begun, done = (registered(tmp_path, name) for name in "abc")
    execute_assistant_task(begun, "analyse")
    run_autopilot(done.dataset_root)
    context = dg.build_schedule_context(instance, repository_def=defs.get_repository_def())
    ticks = [defs.resolve_schedule_def(sweep.name).evaluate_tick(context) for sweep in sensors.SWEEPS]
    datasets = [[request.partition_key.split("--")[0] for request in result.run_requests] for result in ticks]
    assert datasets == [[new.dataset.id], [begun.dataset.id], []]


def wait_for(condition, what):
    deadline = time.time() + 300
    while time.time() < deadline:
        with contextlib.suppress(FileNotFoundError):
            if result := condition():
                return result
        time.sleep(0.5)
    pytest.fail(f"timed out waiting for {what}")


@pytest.fixture
def link():
    """The link that a running `lb ui` printed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen([LB, "ui", "--port", str(port)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0


def test_the_daemon_turns_dropped_files_into_a_followed_up_report(tmp_path, link):
    folder, out = tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    lb("add", folder, "--out", out)

    def final(people):
        result = summary(out)
        return result if result["stop_reason"] and result["samples"]["ok"] == people else None

    write_table_cohort(folder, batch=["A", "B"] * 10)
    first = wait_for(lambda: final(20), "the first report")
    assert [(c["lifecycle_stage"], c["verdict"]) for c in first["concepts"]] == [("actioned", "inseparable")] * 2

    write_table_cohort(folder, people=22, batch=["A"] * 10 + ["B"] * 12)
    second = wait_for(lambda: final(22), "the report with late samples and a corrected sheet")
    assert [(c["lifecycle_stage"], c["verdict"]) for c in second["concepts"]] == [("actioned", "holds")]
    assert "separated" not in (out / "report.html").read_text()

    with open_instance() as instance:
        before = instance.get_runs_count()
        time.sleep(sensors.SETTLE_SECONDS + 6)
        assert instance.get_runs_count() == before
        assert [run.job_name for run in instance.get_runs()].count("answer_follow_up") == 3


def test_the_ui_answers_only_with_the_token_and_from_its_own_origin(link):
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    )

    def query(**headers):
        body = json.dumps({"query": "{ assetNodes { assetKey { path } } }"}).encode()
        request = urllib.request.Request(
            link.split("?")[0] + "graphql", body, {"Content-Type": "application/json"} | headers
        )
        with browser.open(request) as response:
            return response.read().decode()

    with pytest.raises(urllib.error.HTTPError, match="403"):
        query()
    browser.open(link).close()
    assert "sample_scans" in query()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        query(Origin="http://127.0.0.1:1")
