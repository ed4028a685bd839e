"""A cluster, by a made-up mount table: each host has its own local disk, and all share the home."""

import errno
import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import psutil
import pytest
from filelock import SoftFileLease

from lb_agent.chat.memory.conversations import create_conversation, list_conversations
from lb_assets import disks
from lb_assets.disks import using_cache
from lb_assets.errors import RunFailed
from lb_assets.formats.native import machine_code_folder
from lb_assets.graph.resources import open_instance
from lb_assets.workspace.registry import find_dataset, register
from lb_assets.workspace.space import dagster_home


@pytest.fixture
def log_in(tmp_path, monkeypatch):
    """Gives the host's local disk. Everything else is on NFS."""

    def to(host, options="rw,local_lock=none"):
        (local := tmp_path / host).mkdir(exist_ok=True)
        rows = [("/", "autofs", ""), ("/", "nfs4", options), (local, "xfs", "rw"), (tmp_path / "net", "lustre", "rw")]
        table = [SimpleNamespace(mountpoint=str(place), fstype=kind, opts=opts) for place, kind, opts in rows]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
        monkeypatch.setattr(disks, "_TEMPORARY", (tmp_path / "net", local))
        return local

    (tmp_path / "net").mkdir()
    return to


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "in").mkdir()
    return find_dataset(tmp_path / "in", out=tmp_path / "out")


def test_one_dagster_home_serves_each_host_from_its_own_disk(log_in, dataset, lb_home, tmp_path):
    login = log_in("login")
    register(dataset)
    open_instance().dispose()
    node = log_in("node")
    with dg.DagsterInstance.from_config(str(dagster_home())) as instance:  # as Dagster's own commands open it
        assert instance.get_dynamic_partitions("dataset") == [dataset.id]
        assert not instance.telemetry_enabled
    assert [*lb_home.rglob("*.db*"), *(tmp_path / "net").iterdir()] == []
    assert [len(list(disk.rglob("runs.db"))) for disk in (login, node)] == [1, 1]


def test_the_local_folder_is_private_or_not_used(log_in, tmp_path, monkeypatch):
    (planted := log_in("node") / f"plasmagraph-{os.getuid()}").mkdir(mode=0o700)
    assert disks.private_local_folder() == planted
    assert not disks.is_local(tmp_path / "node2")
    planted.chmod(0o755)
    with pytest.raises(RunFailed, match="Set LB_HOME"):
        disks.private_local_folder()
    planted.chmod(0o700)
    planted.symlink_to(planted.rename(planted.with_name("elsewhere")))
    with pytest.raises(RunFailed, match="Set LB_HOME"):
        disks.private_local_folder()
    monkeypatch.setattr(os, "getuid", lambda: planted.stat().st_uid + 1)  # what it makes is then another's
    with pytest.raises(RunFailed, match="Set LB_HOME"):
        disks.private_local_folder()


def test_the_chat_memory_stays_in_the_home_and_waits_for_another_host(log_in, lb_home):
    log_in("login")
    first = create_conversation()
    log_in("node")
    with ThreadPoolExecutor() as threads:
        with SoftFileLease(lb_home / "memory.lease", lease_duration=60), pytest.raises(TimeoutError):
            (second := threads.submit(create_conversation)).result(0.3)
        assert {first.id, second.result().id} == {info.id for info in list_conversations()}


@pytest.mark.parametrize("options", ["rw,nolock", "rw,local_lock=all", "rw,noflock"])
def test_a_dataset_has_one_writer_where_the_systems_locks_do_nothing(log_in, dataset, monkeypatch, options):
    def flock(*_):
        if "noflock" in options:
            raise OSError(errno.ENOSYS, "not implemented")

    log_in("node", options)
    monkeypatch.setattr(fcntl, "flock", flock)
    with dataset.lock(), dataset.lock(), using_cache(None), ThreadPoolExecutor() as threads:
        assert threads.submit(dataset.is_locked).result()
    assert not dataset.is_locked()


def test_processes_that_start_at_once_share_a_new_history(dataset):
    register(dataset)
    together = threading.Barrier(4)

    def start(_):
        together.wait()
        with open_instance() as instance:
            instance.add_dynamic_partitions("dataset", ["other"])
            return instance.get_dynamic_partitions("dataset")

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start, range(4))) == [[dataset.id, "other"]] * 4


def test_a_shared_installation_keeps_machine_code_apart_for_each_processor(log_in, tmp_path, monkeypatch):
    local = log_in("node")
    monkeypatch.setattr("lb_assets.formats.native.user_cache_path", lambda _: tmp_path / "cache")
    folders = []
    for processor in ("skylake", "znver4"):
        monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda name=processor: name)
        folders.append(Path(machine_code_folder()))
    assert folders[0] != folders[1] and all(folder.is_relative_to(tmp_path / "cache") for folder in folders)
    monkeypatch.setattr("lb_assets.formats.native.user_cache_path", lambda _: Path(os.devnull))  # no home to write to
    assert Path(machine_code_folder()).is_relative_to(local)
