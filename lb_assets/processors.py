"""The processors and the memory that this process may use, within a batch job's or a container's limits."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

MAX_THREADS = 8  # for one sample: beyond this, pairing on one thread is the limit
PROCESS_BYTES = 1 << 30  # allowed for each scanning process, and for the run itself
_SAMPLES_A_PROCESS, _BYTES_A_PROCESS = 20, 200 << 20  # each takes about twice as long as starting a process
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_processors() -> int:
    """loky knows the affinity mask and a container's quota, but not that of a cgroup further down, as systemd sets."""
    from loky import cpu_count

    limits = [cpu_count(), *_slurm("SLURM_CPUS_ON_NODE"), *_slurm("SLURM_CPUS_PER_TASK")]
    limits += [math.ceil(quota / period) for quota, period in _cgroup_limits("", "cpu.max")]
    quotas = _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min(limits + [math.ceil(quota / period) for quota, period in quotas if quota > 0])


def usable_memory() -> int:
    """In bytes. psutil sees the whole machine, whatever the job was given."""
    import psutil

    limits = [psutil.virtual_memory().available]
    for controller, name in (("", "memory.max"), ("", "memory.high"), ("memory", "memory.limit_in_bytes")):
        limits += [limit for (limit,) in _cgroup_limits(controller, name)]
    by_processor = [each * cpus for each in _slurm("SLURM_MEM_PER_CPU") for cpus in _slurm("SLURM_CPUS_ON_NODE")]
    return min(limits + [megabytes << 20 for megabytes in _slurm("SLURM_MEM_PER_NODE") + by_processor])


def scan_threads(workers: int | None) -> int:
    """Those of a command that reads one file."""
    return min(workers or usable_processors(), MAX_THREADS)


def usable_workers(workers: int | None) -> int:
    """As many as were asked for, or as there are processors, if the memory allows."""
    return max(min(workers or usable_processors(), usable_memory() // PROCESS_BYTES - 1), 1)


def share_processors(sizes: Sequence[int], workers: int | None) -> tuple[int, int]:
    """For samples of these sizes in bytes: how many processes scan at once, and the threads of each.

    Unless `workers` is stated, a process is started only for work that outweighs its start. Idle processors become
    threads.
    """
    cpus = workers or usable_processors()
    worthwhile = workers or int(len(sizes) / _SAMPLES_A_PROCESS + sum(sizes) / _BYTES_A_PROCESS)
    processes = max(min(usable_workers(cpus), len(sizes), worthwhile), 1)
    return processes, min(cpus // processes, MAX_THREADS)


def _slurm(variable: str) -> list[int]:
    """Its value, if it is a limit: `--mem=0` asks for all there is."""
    text = os.environ.get(variable, "")
    return [int(text)] if text.isdecimal() and int(text) else []


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's cgroup and each above it. Version 2 names no controller."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for folder in (_CGROUPS / controller / group for group in (own, *own.parents)):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield [int(word) for name in names for word in (folder / name).read_text().split()]
