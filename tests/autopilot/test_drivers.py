import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import dagster as dg
import pytest
from cohorts import lb, write_table_cohort

from lb_agent import execute_assistant_task, plan_assistant_tasks, run_autopilot, scan_project_profile
from lb_agent.definitions import defs
from lb_agent.drivers import sensors
from lb_agent.drivers.execution import job_origin
from lb_agent.drivers.history import read_snapshots
from lb_agent.headless import run_dataset
from lb_agent.web.backend.jobs import JobBoard
from lb_assets.errors import RunCancelled
from lb_assets.graph.ownership import SILENT_SECONDS, live_runs
from lb_assets.graph.resources import open_instance
from lb_assets.stages import inputs
from lb_assets.workspace.space import history_size, run_pictures

pytestmark = pytest.mark.dagster


@pytest.fixture
def instance(monkeypatch):
    monkeypatch.setattr(sensors, "SETTLE_SECONDS", 0)
    with open_instance() as opened:
        yield opened


def tick(sensor, instance, cursor=None):
    return sensor(dg.build_sensor_context(instance=instance, cursor=cursor))


def requested(result):
    return [(request.job_name, request.partition_key) for request in result.run_requests or []]


def swept(instance):
    """The datasets that each schedule requests."""
    context = dg.build_schedule_context(instance, repository_def=defs.get_repository_def())
    ticks = [defs.resolve_schedule_def(sweep.name).evaluate_tick(context) for sweep in sensors.SWEEPS]
    return [[request.partition_key for request in result.run_requests] for result in ticks]


def registered(tmp_path, name):
    return scan_project_profile(write_table_cohort(tmp_path / name), out=tmp_path / f"{name}-out")


def test_the_agent_sensor_goes_on_past_a_folder_that_has_gone(tmp_path, instance):
    gone, kept = registered(tmp_path, "a"), registered(tmp_path, "b")
    assert requested(tick(sensors.agent_sensor, instance)) == []
    for profile in (gone, kept):
        execute_assistant_task(profile, "analyse")
    shutil.rmtree(gone.dataset_root)
    assert requested(tick(sensors.agent_sensor, instance)) == [("run_follow_ups", kept.dataset.id)]
    with kept.dataset.lock():
        assert requested(tick(sensors.agent_sensor, instance)) == []
    execute_assistant_task(kept, plan_assistant_tasks(kept).tasks[0])
    assert requested(tick(sensors.agent_sensor, instance)) == [("refresh_report", kept.dataset.id)]
    execute_assistant_task(kept, "report")
    assert requested(tick(sensors.agent_sensor, instance)) == requested(tick(sensors.folder_sensor, instance)) == []
    assert tick(sensors.folder_sensor, instance).skip_reason.skip_message == (
        f"{gone.dataset.id}: The input folder {gone.dataset_root} is gone. {kept.dataset.id}: its report is up to date."
    )


def test_a_folder_that_is_slow_to_list_holds_up_neither_the_tick_nor_the_others(tmp_path, instance, monkeypatch):
    slow, quick = registered(tmp_path, "a").dataset, registered(tmp_path, "b").dataset
    listed, watch = threading.Event(), sensors.watch_inputs
    monkeypatch.setattr(sensors, "FOLDER_SECONDS", 0.5)
    monkeypatch.setattr(sensors, "watch_inputs", lambda one: (one != slow or listed.wait()) and watch(one))
    assert requested(tick(sensors.folder_sensor, instance)) == [("analyse", quick.id)]
    quick.pause()
    assert "still being listed" in tick(sensors.folder_sensor, instance).skip_reason.skip_message
    assert swept(instance) == [[slow.id], [], []]
    listed.set()
    assert requested(tick(sensors.folder_sensor, instance)) == [("analyse", slow.id)]


@pytest.mark.parametrize("change", ["a file goes", "it is added again"])
def test_an_interrupted_command_is_cancelled_and_left_alone_until_a_change(tmp_path, instance, monkeypatch, change):
    folder = registered(tmp_path, "a").dataset_root
    (folder / "spare.txt").touch()
    monkeypatch.setattr("lb_assets.graph.ownership._POLL_SECONDS", 0.001)  # its watcher sees it cancel itself
    monkeypatch.setattr("lb_assets.stages.inputs.survey_folder", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run_autopilot(folder)
    assert [run.status.name for run in instance.get_runs()] == ["CANCELED"]
    assert "was cancelled" in tick(sensors.folder_sensor, instance).skip_reason.skip_message
    assert swept(instance) == [[], [], []]
    (folder / "spare.txt").unlink() if change == "a file goes" else lb("add", folder)
    assert len(requested(tick(sensors.folder_sensor, instance))) == 1


def test_a_run_in_a_thread_obeys_a_cancellation_at_its_next_stage(tmp_path, instance, monkeypatch):
    dataset, stop, survey = registered(tmp_path, "a").dataset, threading.Event(), inputs.survey_folder

    def survey_until_cancelled(*given):
        stop.set()
        while instance.get_runs()[0].status.name != "CANCELING":
            time.sleep(0.05)
        return survey(*given)

    monkeypatch.setattr(inputs, "survey_folder", survey_until_cancelled)
    with ThreadPoolExecutor() as pool, pytest.raises(RunCancelled):
        pool.submit(run_dataset, dataset, stop=stop).result()
    assert [run.status.name for run in instance.get_runs()] == ["CANCELED"]
    assert not (dataset.out / "summary.json").exists()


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
    assert swept(instance) == [[new.dataset.id], [begun.dataset.id], []]


def test_questions_on_results_of_older_code_lead_to_a_new_analysis(tmp_path, instance):
    execute_assistant_task(profile := registered(tmp_path, "a"), "analyse")
    record = profile.dataset.work / "stages/matrices/stage.json"
    record.write_text(record.read_text().replace('"code":"', '"code":"older'))
    assert requested(tick(sensors.agent_sensor, instance)) == []
    assert requested(tick(sensors.folder_sensor, instance)) == [("analyse", profile.dataset.id)]


def test_an_asset_or_a_check_that_no_longer_applies_is_no_longer_green(tmp_path, instance):
    def results(name):
        found = instance.event_log_storage.get_asset_check_partition_info([key for key in checks if key.name == name])
        return {one.partition_key: one.latest_execution_status.value for one in found}

    checks = defs.resolve_asset_graph().asset_check_keys
    changed, kept = (registered(tmp_path, name).dataset for name in "ab")
    for dataset in (changed, kept):
        run_autopilot(write_table_cohort(dataset.folder, site=["north"] * 10 + ["south"] * 10), budget=0)
    names = ("sheet_covers_every_sample", "audit_ties")
    assert list(map(results, names)) == [{changed.id: "SUCCEEDED", kept.id: "SUCCEEDED"}] * 2
    (changed.folder / "samples.csv").unlink()
    run_autopilot(changed.folder)
    assert list(map(results, names)) == [{kept.id: "SUCCEEDED"}] * 2
    assert results("audit_outliers") == {changed.id: "SUCCEEDED", kept.id: "SUCCEEDED"}
    assert instance.get_materialized_partitions(dg.AssetKey("contrasts")) == {kept.id}
    assert instance.get_materialized_partitions(dg.AssetKey("proteins")) == {changed.id, kept.id}


def test_pruning_frees_the_history_and_the_sensors_find_nothing_to_do(tmp_path, instance):
    folder = registered(tmp_path, "a").dataset_root
    for _ in range(3):
        execute_assistant_task(scan_project_profile(folder), "analyse")
    run_autopilot(folder)
    last, before = instance.get_runs()[0].run_id, history_size()
    assert "run history" in lb("cache") and "Deleted 0 runs" in lb("cache", "prune", "--keep-days", 1)
    assert "Deleted 3 runs" in lb("cache", "prune")
    assert [path.name for path in run_pictures("").iterdir()] == [last]
    assert history_size() < before * 0.6 and [run.run_id for run in instance.get_runs()] == [last]
    assert "up to date" in tick(sensors.folder_sensor, instance).skip_reason.skip_message


@dg.job
def idle():
    pass


def test_the_page_puts_first_the_run_that_ended_last(instance):
    queued, younger = (instance.create_run_for_job(idle) for _ in range(2))
    instance.report_run_canceled(younger)
    instance.report_run_failed(queued)
    with closing(JobBoard()) as board:
        assert [job.status for job in board.recent(5)] == ["failed", "cancelled"]


def test_a_run_that_was_killed_before_its_first_event_does_not_block_its_dataset(instance, monkeypatch):
    def unstarted(dataset_id, origin=None):
        instance.create_run_for_job(idle, tags={"dagster/partition": dataset_id}, remote_job_origin=origin)

    def busy():
        return [name for name, snapshot in read_snapshots(instance, ["page", "shell"]).items() if snapshot.busy]

    unstarted("page", job_origin("idle"))
    unstarted("shell")
    now = time.time()
    live_runs(instance, launched_before=now - 60)
    assert busy() == ["page", "shell"]
    live_runs(instance, launched_before=now + 1)  # a later lb ui knows that its own runs are dead, but not a command's
    assert busy() == ["shell"]
    monkeypatch.setattr(time, "time", lambda: now + SILENT_SECONDS + 1)
    assert busy() == []
