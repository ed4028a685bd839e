"""Limits as batch systems and containers state them, on a made-up machine of 64 processors and 256 GB."""

import os
from types import SimpleNamespace

import pytest

from lb_assets import processors

GB = 1 << 30
V1 = "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7\n0::/\n"
V2 = "0::/system.slice/job_7/step_0\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=256 * GB))
    monkeypatch.setattr(processors, "_CGROUPS", tmp_path)
    monkeypatch.setattr(processors, "_OWN_CGROUPS", tmp_path / "own")
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "cpus", "gigabytes"),
    [
        ({}, 64, 256),
        ({"own": "0::/\n", "memory.max": 8 * GB, "cpu.max": "max 100000"}, 64, 8),
        (
            {
                "own": V2,
                "system.slice/job_7/step_0/memory.max": "max",
                "system.slice/job_7/memory.max": 6 * GB,
                "system.slice/job_8/memory.max": GB,
                "system.slice/cpu.max": "250000 100000",
            },
            3,
            6,
        ),
        (
            {
                "own": V1,
                "memory/memory.limit_in_bytes": 9223372036854771712,
                "memory/slurm/job_7/memory.limit_in_bytes": 4 * GB,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "cpu/slurm/job_7/cpu.cfs_quota_us": 200000,
                "cpu/slurm/job_7/cpu.cfs_period_us": 100000,
            },
            2,
            4,
        ),
    ],
    ids=["no cgroups", "container", "version 2", "version 1"],
)
def test_the_tightest_cgroup_above_the_process_holds(machine, files, cpus, gigabytes):
    for name, content in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(str(content))
    assert (processors.usable_processors(), processors.usable_memory()) == (cpus, gigabytes * GB)


@pytest.mark.parametrize(
    ("slurm", "samples", "workers", "processes_and_threads"),
    [
        ({}, 100, None, (64, 1)),
        ({}, 2, None, (2, 8)),
        ({"CPUS_ON_NODE": 16, "CPUS_PER_TASK": 4, "MEM_PER_NODE": 0}, 100, None, (4, 1)),
        ({"CPUS_ON_NODE": 16, "MEM_PER_NODE": 5120}, 100, None, (4, 4)),
        ({"CPUS_ON_NODE": 8, "MEM_PER_CPU": 384}, 100, None, (2, 4)),
        ({"MEM_PER_NODE": 500}, 100, 6, (1, 6)),
    ],
)
def test_processes_fit_the_job(machine, monkeypatch, slurm, samples, workers, processes_and_threads):
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert processors.share_processors([1 << 30] * samples, workers) == processes_and_threads
    assert processors.share_processors([1 << 10] * min(samples, 30), None)[0] == 1  # too little work for a second
