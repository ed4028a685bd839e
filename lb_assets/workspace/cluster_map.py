"""Map the scan over samples on a Dask cluster, whose workers see the input and the cache at the same paths."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from distributed import Client, Future, KilledWorker, as_completed, get_worker
from distributed.utils import silence_logging_cmgr

from lb_assets import __version__
from lb_assets.assay.registry import FEATURE_BOOK, outside_code
from lb_assets.errors import InputError, RunFailed
from lb_assets.processors import MAX_THREADS
from lb_assets.wording import counted
from lb_assets.workspace.cache import SampleTask
from lb_assets.workspace.progress import ON_PROGRESS, byte_progress
from lb_assets.workspace.sample_map import explain_failures

_POLL_SECONDS = 0.2
_VISIBLE_WITHIN_SECONDS = 65  # NFS may remember for a minute that a file was absent
_ONE_AT_A_TIME = threading.Lock()


def scan_on_cluster(tasks: list[SampleTask], scheduler: str) -> dict[str, str]:
    """Run the tasks. Returns the failures that another run may not repeat. Dask moves a lost worker's samples."""
    tasks[0].cache.mkdir(parents=True, exist_ok=True)
    with (
        silence_logging_cmgr(logging.CRITICAL),  # Dask logs a traceback for what is raised here in words
        _connect(scheduler) as client,
        tempfile.NamedTemporaryFile(dir=tasks[0].cache, prefix=".shared-") as marker,
    ):
        errors = dict(_map(client, tasks, Path(marker.name)))
        # Dask blames a death on every task that the worker held, so the suspects get another turn, each alone.
        suspects = [task for task in tasks if isinstance(errors.get(task.sample_id), KilledWorker)]
        for task in suspects if len(suspects) > 1 else ():
            del errors[task.sample_id]
            errors.update(_map(client, [task], Path(marker.name)))
    _await_entries([task for task in tasks if task.sample_id not in errors])
    return explain_failures(tasks, errors, death=KilledWorker)


def _connect(scheduler: str) -> Client:
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"--scheduler {scheduler}: no Dask scheduler could be reached ({error}).") from error


def _map(client: Client, tasks: list[SampleTask], marker: Path) -> Iterator[tuple[str, BaseException]]:
    """The samples that failed, with their errors. The largest files start first."""
    tasks = sorted(tasks, key=lambda task: -task.size)
    records = [task.model_dump_json() for task in tasks]
    plugins = outside_code({assay for task in tasks for assay in task.assays})
    futures = client.map(_scan, records, pure=False, version=__version__, plugins=plugins, marker=marker)
    waiting: dict[Future, SampleTask] = dict(zip(futures, tasks, strict=True))
    completed, title = as_completed(waiting, loop=client.loop), f"Scanning {counted(len(tasks), 'sample')}"
    with byte_progress(sum(task.size for task in tasks), f"{title} on the cluster") as bar:
        while waiting:
            time.sleep(_POLL_SECONDS)
            for future in completed.next_batch(block=False):
                task = waiting.pop(future)
                if future.cancelled():
                    raise RunFailed("The Dask scheduler was lost. Run again to scan the remaining samples.")
                if isinstance(error := future.exception(), InputError):
                    raise error
                if error:
                    yield task.sample_id, error
                future.release()  # or the death of its worker would run it again
                bar.update(task.size)
            bar.refresh()
            done = len(tasks) - len(waiting)
            ON_PROGRESS.get()(f"{title}: {done:,} done", done / len(tasks))


def _await_entries(tasks: list[SampleTask]) -> None:
    deadline = time.monotonic() + _VISIBLE_WITHIN_SECONDS
    while tasks := [task for task in tasks if not task.is_measured and not task.failure_file.exists()]:
        if time.monotonic() > deadline:
            raise RunFailed(f"What the Dask workers wrote has not appeared in {tasks[0].cache}. Run again.")
        time.sleep(_POLL_SECONDS)


def _scan(record: str, version: str, plugins: dict[str, str], marker: Path) -> None:
    """On a worker. An InputError is a fault of the cluster: those of a sample are recorded in the cache."""
    from lb_assets.workspace.sample_scan import run_sample_task

    if version != __version__:
        raise InputError(f"A Dask worker has Plasmagraph {__version__}, and this run has {version}. Install the same.")
    installed = outside_code(plugins.keys() & FEATURE_BOOK.keys())
    if differing := [name for name, key in plugins.items() if installed.get(name) != key]:
        raise InputError(f"A Dask worker lacks the assay {differing[0]}, or has other code for it. Install the same.")
    if not marker.exists():
        raise InputError(f"A Dask worker cannot see the cache {marker.parent}. Pass --cache on a shared filesystem.")
    task = SampleTask.model_validate_json(record)
    for path in [path for path, _ in task.reads] + ([task.settings.reference] if task.settings.reference else []):
        path.stat()  # what one node cannot see must not be cached as unusable
    with _ONE_AT_A_TIME:  # a worker's threads all go to one sample, which bounds its memory
        run_sample_task(task, min(get_worker().state.nthreads, MAX_THREADS))
