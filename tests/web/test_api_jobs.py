"""Runs under one real `lb ui`, whoever asks for them: the page, the chat, a sensor, the sweep or the Dagster UI."""

import json
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil
import pytest
from cohorts import read_tsv, summary, write_fragments, write_sheet, write_table_cohort
from dagster._core.remote_origin import RemoteInstigatorOrigin
from dagster._core.scheduler import instigation
from playwright.sync_api import expect
from running_ui import ask, is_running, new_session, running_ui, wait_for
from scripted_model import Reply, ScriptedModel, call
from test_browser import browser, user  # noqa: F401

from lb_agent import PlanLedger, scan_project_profile
from lb_agent.autopilot.ledger import RequestRecord
from lb_agent.autopilot.stages import open_questions
from lb_agent.drivers.execution import job_named, job_origin
from lb_agent.drivers.orders import LOOP_TAG
from lb_agent.drivers.sensors import SETTLE_SECONDS, SWEEPS
from lb_assets.formats.files import write_text
from lb_assets.graph.ownership import GONE
from lb_assets.graph.resources import DATASET_TAG, add_dataset, open_instance

pytestmark = [pytest.mark.xdist_group("jobs"), pytest.mark.dagster]
NAMES = [f"S{number:02}" for number in range(12)]
PLACE = {"repositoryLocationName": "plasmagraph", "repositoryName": "__repository__"}


def registered(folder, **options):
    """A small cohort that the sensors leave alone."""
    dataset = scan_project_profile(write_table_cohort(folder), out=f"{folder}-out", **options).dataset
    dataset.pause()
    return dataset


def materialize(instance, dataset, job="analyse"):
    """A single step, which leaves the questions open."""
    add_dataset(instance, dataset.id)
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    job_named(job).execute_in_process(quiet, instance=instance, partition_key=dataset.id, tags={LOOP_TAG: "false"})


@pytest.fixture(scope="module")
def given_up(tmp_path_factory):
    """A dataset with open questions that the sensors have given up, in a home whose sweep is overdue."""
    root = tmp_path_factory.mktemp("ui")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LB_HOME", str(root / "home"))
        dataset, settled = registered(root / "given-up"), time.time() + SETTLE_SECONDS
        with open_instance() as instance:
            materialize(instance, dataset)
            for _ in range(3):
                job, tags = job_named("add_folder"), {DATASET_TAG: dataset.id}
                config = {"ops": {"register_folder": {"config": {"path": ""}}}}
                instance.report_run_failed(instance.create_run_for_job(job, run_config=config, tags=tags))
            origin = RemoteInstigatorOrigin(job_origin("").repository_origin, (sweep := SWEEPS[1]).name)
            since = instigation.ScheduleInstigatorData(sweep.cron_schedule, time.time() - 3601)
            kind, status = instigation.InstigatorType.SCHEDULE, instigation.InstigatorStatus.RUNNING
            instance.add_instigator_state(instigation.InstigatorState(origin, kind, status, since))
        dataset.pause(False)
    time.sleep(max(settled - time.time(), 0))
    return dataset


@pytest.fixture(scope="module")
def ui(given_up):
    with running_ui(given_up.folder.parent) as running:
        yield running


@pytest.fixture
def instance(ui, monkeypatch):
    monkeypatch.setenv("LB_HOME", str(ui.home))
    with open_instance() as opened:
        yield opened


def graphql(ui, query, **variables):
    answer = ask(ui.client, "POST", "/dagster/graphql", {"query": query, "variables": variables})
    (result,) = answer["data"].values()
    return result


def launch(ui, job, config=None, partition=None):
    """As from the Launchpad. Gives the ID of its run."""
    tags = [{"key": "dagster/partition", "value": partition}] if partition else []
    how = {"selector": PLACE | {"jobName": job}, "runConfigData": config or {}, "executionMetadata": {"tags": tags}}
    query = "mutation($how: ExecutionParams!) { launchRun(executionParams: $how) { ...on LaunchRunSuccess {run {id}} }}"
    return graphql(ui, query, how=how)["run"]


def jobs_of(ui, dataset_id, limit=200):
    return [job for job in ask(ui.client, "GET", "/api/activity", limit=limit)["jobs"] if job["dataset"] == dataset_id]


def stays_stopped(ui, dataset_id, sensor="folder_sensor"):
    """Waits for a tick that leaves it alone for that reason. It is still watched."""
    query = "query($it: SensorSelector!) { sensorOrError(sensorSelector: $it) { ...on Sensor { sensorState { ticks(limit: 2) { skipReason } } } } }"  # noqa: E501

    def reasons():
        ticks = graphql(ui, query, it=PLACE | {"sensorName": sensor})["sensorState"]["ticks"]
        return [part for tick in ticks for part in (tick["skipReason"] or "").split(". ") if dataset_id in part]

    wait_for(lambda: any("its last run was cancelled" in reason for reason in reasons()), 120)
    assert jobs_of(ui, dataset_id)[0]["status"] == "cancelled"
    assert next(one for one in ask(ui.client, "GET", "/api/datasets") if one["id"] == dataset_id)["watched"]


def run_processes(ui):
    found = []
    for process in psutil.Process(ui.process.pid).children():
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[-1:] == ["lb_agent.drivers.launcher"] else []
    return found


def events(response):
    return (json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line.startswith("data: "))


def test_the_hourly_sweep_finishes_what_the_sensors_gave_up(ui, given_up):
    job = ui.finished(
        wait_for(lambda: next((one for one in jobs_of(ui, given_up.id) if one["asked_by"] == "sweep"), 0))
    )
    assert (job["status"], job["runs"][0]["name"]) == ("succeeded", "run_follow_ups")
    assert (job["message"], "nothing_new") == tuple(map(summary(given_up.out).get, ("headline", "stop_reason")))


def test_a_job_that_the_first_release_stored_is_listed_and_read(ui):
    with tarfile.open(Path(__file__).parents[1] / "release/stored/0.1.0.tar.xz") as archive:
        (name,) = (name for name in archive.getnames() if Path(name).match("home/jobs/*.json"))
        record = json.load(archive.extractfile(name))
    write_text(ui.home / "jobs" / Path(name).name, json.dumps(record))
    told = ask(ui.client, "GET", f"/api/jobs/{record['job']['id']}/events")
    assert told["events"] == record["events"] and record["job"].items() <= told["job"].items()
    assert told["job"] in jobs_of(ui, record["job"]["dataset"])


def test_a_cancelled_job_leaves_no_process_and_the_next_resumes_from_the_cache(ui, instance, tmp_path):
    folder, cache = tmp_path / "plasma", tmp_path / "cache"
    for seed, name in enumerate(NAMES):
        write_fragments(folder / f"{name}.frag.bed", seed=seed)
    write_sheet(folder, NAMES, group=["cancer", "healthy"] * 6)
    session = new_session(ui.client, folder, options={"cache": str(cache), "assay": "fragmentomics", "budget": 1})
    job = ask(ui.client, "POST", f"{session}/autopilot")
    assert ui.client.post(f"{session}/autopilot").status_code == 409

    def scanned():
        return {path: path.stat().st_mtime_ns for path in cache.glob("samples/*/[!.]*/summary.json")}

    (worker,) = wait_for(lambda: run_processes(ui))
    while not scanned():
        assert is_running(worker)
        time.sleep(0.005)
    worker.suspend()  # it hands out no more samples
    scanners = worker.children(recursive=True)
    for process in scanners:  # as if stuck on a large file
        process.suspend()
    worker.resume()
    wait_for(lambda: ask(ui.client, "GET", f"/api/jobs/{job['id']}")["step"] == "sample_scans")
    (run,) = ask(ui.client, "GET", f"/api/jobs/{job['id']}")["runs"]
    terminate = {"query": f'mutation {{ terminateRun(runId: "{run["id"]}") {{ __typename }} }}'}
    assert "TerminateRunSuccess" in str(ask(ui.client, "POST", "/dagster/graphql", terminate))
    cancelled = ui.finished(job)  # the page's Cancel, in the browser tests, ends a job the same way
    assert (cancelled["status"], [run["status"] for run in cancelled["runs"]]) == ("cancelled", ["cancelled"])
    wait_for(lambda: scanners and not any(map(is_running, [worker, *scanners])), 30)
    assert 0 < len(before := scanned()) < len(NAMES)
    stays_stopped(ui, job["dataset"])

    # A follow-up first finishes the analysis.
    region = {"kind": "region_detail", "region": "chr1:200000-600000", "samples": NAMES[:3]}
    resumed = ui.finished(ask(ui.client, "POST", f"{session}/follow-ups", region))
    assert resumed["status"] == "succeeded", resumed["message"]
    assert before.items() < scanned().items()
    scans = dg.AssetRecordsFilter(dg.AssetKey("sample_scans"), asset_partitions=[job["dataset"]])
    facts = instance.fetch_materializations(scans, limit=1).records[0].asset_materialization.metadata
    assert (facts["from_cache"].value, facts["scanned_now"].value) == (len(before), len(NAMES) - len(before))

    asked = next(item for item in ask(ui.client, "GET", f"{session}/agenda") if item["kind"] == "region_detail")
    assert asked["result"]["answer"] == resumed["message"]
    assert instance.get_run_by_id(asked["run_id"]).is_success
    assert [run["name"] for run in resumed["runs"]] == ["analyse"]
    told = ask(ui.client, "GET", f"/api/jobs/{resumed['id']}/events")
    begun, ended = ([one["step"] for one in told["events"][first::2]] for first in (0, 1))
    assert begun == ended and {"sample_scans", "follow_up", "report"} < set(ended) and told["next"] == 2 * len(ended)

    plot = ask(ui.client, "GET", f"{session}/genome", figure=asked["result"]["figure"]["name"])
    drawn = read_tsv(ui.root / "results" / job["dataset"] / asked["picture"].replace(".png", ".tsv"))
    served = [
        (one["name"], f"{chrom}:{start}-{end}", value)
        for one in plot["series"]
        for chrom, start, end, value in zip(one["chrom"], one["start"], one["end"], one["value"], strict=True)
    ]
    assert served == [
        (row["group"], row["feature_id"], float(row["median"]) if row["median"] else None) for row in drawn
    ]


def test_a_turn_streams_outlives_its_connection_and_can_be_stopped(ui, tmp_path):
    session = new_session(ui.client, write_table_cohort(tmp_path / "study"))
    answer = "**Done** <img src=x> ![a](http://127.0.0.1:1/a) [b](javascript:b)"
    with ScriptedModel(call("scan_dataset"), answer, Reply("Let me think. " * 20, ending="hang")) as model:
        ask(ui.client, "POST", "/api/llm/config", {"name": "streamed", "model": "m", "url": model.url, "use": False})
        message = {"text": "What is here?", "model": "streamed"}
        with ui.client.stream("POST", f"{session}/message", json=message) as response:
            assert next(events(response))["tool"]["name"] == "scan_dataset"
        replayed = list(events(ui.client.get(f"{session}/message/events")))
        assert "".join(event["text"] for event in replayed if event["type"] == "text").strip() == answer
        (html,) = filter(None, ask(ui.client, "GET", f"{session}/turns")[0]["html"])
        assert "<strong>Done</strong>" in html and "<img" not in html and "<a" not in html

        with ui.client.stream("POST", f"{session}/message", json=message) as response:
            assert next(stream := events(response))["type"] == "text"
            assert ask(ui.client, "GET", session)["answering"] == message["text"]
            assert ui.client.post(f"{session}/message", json=message).status_code == 409
            ask(ui.client, "POST", f"{session}/message/stop")
            assert list(stream)[-1]["turn"]["error"]["kind"] == "TurnStopped"
    ask(ui.client, "DELETE", "/api/llm/config/streamed")
    assert ask(ui.client, "GET", session)["turn_count"] == 2


def test_the_chats_run_is_ended_by_stop_and_by_cancel_and_stays_stopped(ui, instance, tmp_path):
    """Its planner never answers, which holds the run at the agenda."""
    hang = Reply("Let me think. " * 20, ending="hang")
    with ScriptedModel(*[call("run_analysis"), hang] * 2) as model:
        ask(ui.client, "POST", "/api/llm/config", {"name": "slow", "model": "m", "url": model.url, "use": False})
        session = new_session(ui.client, write_table_cohort(tmp_path / "study"), options={"planner": "slow"})
        dataset_id, message = ask(ui.client, "GET", session)["default_source"], {"text": "Run it.", "model": "slow"}
        for turn, route in enumerate((f"{session}/message/stop", "/api/jobs/{id}/cancel"), 1):
            with ui.client.stream("POST", f"{session}/message", json=message | {"run": True}) as response:
                wait_for(lambda turn=turn: len(model.requests) == 2 * turn)
                job = wait_for(lambda: (now := jobs_of(ui, dataset_id)[0])["step"] == "agenda" and now)
                assert (job["status"], job["asked_by"], job["progress"]["text"]) == ("running", "chat", "Planning")
                ask(ui.client, "POST", route.format(id=job["id"]))
                assert list(events(response))[-1]["turn"]["error"]["kind"] == "TurnStopped"
        stays_stopped(ui, dataset_id)
    ask(ui.client, "DELETE", "/api/llm/config/slow")
    assert [job["status"] for job in jobs_of(ui, dataset_id)] == ["cancelled"] * 2


def test_cancel_ends_eight_queued_follow_ups_and_materializing_takes_them_up(ui, instance, tmp_path):
    dataset = registered(tmp_path / "asked", budget=8)
    for number in range(7):
        request = {"kind": "sample_influence", "samples": [f"P0{number}"]}
        PlanLedger(dataset).write_request(RequestRecord(request=request, asked_by="user"), str(number))
    materialize(instance, dataset)
    keys = [concept.partition_key(dataset.id) for concept in open_questions(dataset)]
    instance.add_dynamic_partitions("follow_up", keys)
    with dataset.lock():  # no run gets past its start
        dataset.pause(False)
        runs = [launch(ui, "answer_follow_up", partition=key) for key in keys]
        wait_for(lambda: any("Waiting for another" in job["progress"]["text"] for job in jobs_of(ui, dataset.id)))
        assert len(runs) == len(jobs_of(ui, dataset.id, limit=1)) == 8  # newer runs hide none that is under way
        assert ask(ui.client, "POST", f"/api/jobs/{runs[3]['id']}/cancel")["status"] == "cancelled"
        assert [ui.finished(run)["status"] for run in runs] == ["cancelled"] * 8
    stays_stopped(ui, dataset.id, "agent_sensor")
    assert PlanLedger(dataset).runs() == []

    materialize(instance, dataset, "refresh_report")
    job = ui.finished(wait_for(lambda: (now := jobs_of(ui, dataset.id)[0])["asked_by"] == "sensor" and now))
    assert job["status"] == "succeeded"
    assert set(keys) <= instance.get_materialized_partitions(dg.AssetKey("follow_up"))


def test_a_backfill_analyses_several_datasets_and_only_what_ran_is_green(ui, instance, tmp_path):
    datasets = [registered(tmp_path / name, budget=0) for name in ("first", "second")]
    for dataset in datasets:
        materialize(instance, dataset)
    names, backbone = [one.id for one in datasets], ("data_state", "feature_book", "matrices", "evaluation", "agenda")
    how = {"partitionNames": names, "assetSelection": [{"path": [name]} for name in (*backbone, "proteins", "report")]}
    query = "mutation($how: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $how) { __typename } }"
    assert graphql(ui, query, how=how) == {"__typename": "LaunchBackfillSuccess"}
    for name in names:
        job = ui.finished(wait_for(lambda name=name: (now := jobs_of(ui, name)[0])["asked_by"] == "dagster" and now))
        assert job["status"] == "succeeded", job["message"]
        told = [entry.dagster_event for entry in instance.all_logs(job["id"]) if entry.dagster_event]
        made = {event.asset_key.path[0] for event in told if event.is_step_materialization}
        assert {"proteins", "audits", "report"} < made and not made & {"sample_scans", "variants", "outcomes"}
        checks = [event.event_specific_data for event in told if event.event_type_value == "ASSET_CHECK_EVALUATION"]
        assert {check.asset_key.path[0] for check in checks} <= made
        flagged = {check.check_name: check.metadata["flagged"].value for check in checks}
        assert flagged["audit_outliers"] == 0 and "audit_sex" not in flagged


def test_a_folder_from_the_launchpad_is_analysed_and_a_sensors_failure_shows_its_cause(ui, instance, user, tmp_path):  # noqa: F811
    folder = write_table_cohort(tmp_path / "launched")
    config = {"ops": {"register_folder": {"config": {"path": str(folder), "options": {"label": "group"}}}}}
    added = ui.finished(launch(ui, "add_folder", config))
    assert added["status"] == "succeeded", added["message"]
    analysed = ui.finished(wait_for(lambda: (now := jobs_of(ui, added["dataset"])[0])["asked_by"] == "sensor" and now))
    result = summary(ui.root / "results" / added["dataset"])
    assert (analysed["message"], result["options"]) == (result["headline"], {"label": "group"})
    assert [concept["verdict"] for concept in result["concepts"]] == ["holds"]
    link = instance.get_latest_materialization_event(dg.AssetKey("report")).asset_materialization.metadata
    assert "cancer" in ui.client.get(f"/dagster/assets/{link['open_the_report'].value}").text

    shown = instance.get_latest_materialization_event(dg.AssetKey("figures")).asset_materialization.metadata
    name, text = next((name, one.value) for name, one in shown.items() if isinstance(one, dg.MarkdownMetadataValue))
    picture = ui.client.get(f"/dagster/runs/{text.partition('](')[2].partition(')')[0]}")
    assert picture.content == (ui.root / "results" / added["dataset"] / "figures" / f"{name}.png").read_bytes()

    session = new_session(ui.client, folder)
    user.open(f"{session}/agenda")
    asked = ask(ui.client, "POST", f"{session}/follow-ups", {"kind": "detectable_effect"})
    user.job_ends("Follow-up finished")
    user.press("Withdraw")
    user.job_is("Task finished")
    expect(user.page.locator("article.card")).to_have_count(1)

    query = "mutation($how: ReexecutionParams!) { launchRunReexecution(reexecutionParams: $how) { ...on LaunchRunSuccess {run {id}} }}"  # noqa: E501
    again = graphql(ui, query, how={"parentRunId": asked["id"], "strategy": "ALL_STEPS"})["run"]
    assert ui.finished(again)["status"] == "succeeded"
    assert ask(ui.client, "GET", f"{session}/follow-ups") == []  # and it is not asked again by that

    user.press("Run analysis")
    user.job_is("The report is ready.")
    with (folder / "samples.csv").open("a") as sheet:
        sheet.write("P00,healthy\n")
    expect(bar := user.role("region", "Job")).to_contain_text("Background run failed", timeout=180_000)
    expect(bar).to_contain_text("P00")
    expect(bar).not_to_contain_text("ready")


def test_a_question_over_the_budget_is_not_called_answered_and_stopping_lb_ui_cancels_nothing(ui, instance, tmp_path):
    """The last test, since it stops the server. The sensors take up a failed run, and would leave a cancelled one."""
    materialize(instance, dataset := registered(tmp_path / "spent", budget=0))
    session = new_session(ui.client, dataset.folder, out=str(dataset.out))
    asked = ui.finished(ask(ui.client, "POST", f"{session}/follow-ups", {"kind": "detectable_effect"}))
    assert asked["unanswered"] and "budget" in asked["message"]
    with dataset.lock():
        wait_for(lambda: not run_processes(ui))
        killed = ask(ui.client, "POST", f"{session}/autopilot")
        wait_for(
            lambda: "Waiting for another" in ask(ui.client, "GET", f"/api/jobs/{killed['id']}")["progress"]["text"]
        )
        for process in run_processes(ui):
            process.kill()
        assert {"status": "failed", "message": GONE}.items() <= ui.finished(killed).items()
        job = ask(ui.client, "POST", f"{session}/autopilot")
        assert ui.stop() == []
    assert instance.get_run_by_id(job["id"]).status == dg.DagsterRunStatus.FAILURE
