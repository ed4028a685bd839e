"""Map the scan over samples on worker processes. Crashes cost only the sample that causes them."""

import gc
import os
import signal
import tempfile
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import loky
from loky.process_executor import BrokenProcessPool

from lb_assets.processors import share_processors
from lb_assets.wording import counted, listing
from lb_assets.workspace.cache import SampleTask
from lb_assets.workspace.progress import ON_PROGRESS, byte_progress

_SINGLE_THREADED = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


@dataclass
class _Worker:
    """One process with a pool of its own: a shared pool would fail every sample when one crashes."""

    progress_file: Path
    pool: loky.ProcessPoolExecutor | None = None

    def submit(self, task: SampleTask, threads: int) -> Future[None]:
        self.progress_file.write_bytes(bytes(8))
        if self.pool:
            with suppress(BrokenProcessPool):  # it died between two samples
                return self.pool.submit(_scan, task, threads, self.progress_file)
            self.stop()
        self.pool = loky.ProcessPoolExecutor(
            1, initializer=_follow_parent, initargs=(os.getpid(),), env=_SINGLE_THREADED
        )
        return self.pool.submit(_scan, task, threads, self.progress_file)

    def stop(self) -> None:
        if self.pool:
            self.pool.shutdown(kill_workers=True)
        self.pool = None


def scan_samples(tasks: list[SampleTask], workers: int | None) -> dict[str, str]:
    """Run the tasks. Returns the failures that another run may not repeat, such as a crash or a full disk."""
    errors = _map(tasks, *share_processors([task.size for task in tasks], workers))
    # Once more, and one at a time, since the usual cause of a death is a lack of memory.
    if suspects := [task for task in tasks if isinstance(errors.get(task.sample_id), BrokenProcessPool)]:
        errors = {name: error for name, error in errors.items() if not isinstance(error, BrokenProcessPool)}
        errors |= _map(suspects, *share_processors([0], workers))
    return explain_failures(tasks, errors, death=BrokenProcessPool)


def _map(tasks: list[SampleTask], processes: int, threads: int) -> dict[str, BaseException]:
    """The samples that failed, with their errors. The largest files start first."""
    queue = sorted(tasks, key=lambda task: task.size)
    running: dict[Future[None], tuple[_Worker, SampleTask]] = {}
    errors, finished_bytes = {}, 0
    title = f"Scanning {counted(len(tasks), 'sample')}"
    total_bytes = sum(task.size for task in tasks)
    with tempfile.TemporaryDirectory() as scratch, byte_progress(total_bytes, title) as bar:
        idle = [_Worker(Path(scratch) / str(index)) for index in range(processes)]
        everyone = list(idle)
        try:
            while queue or running:
                while queue and idle:
                    worker, task = idle.pop(), queue.pop()
                    running[worker.submit(task, threads)] = worker, task
                for future in wait(running, timeout=0.3, return_when=FIRST_COMPLETED).done:
                    worker, task = running.pop(future)
                    if error := future.exception():
                        errors[task.sample_id] = error
                        worker.stop()
                    finished_bytes += task.size
                    idle.append(worker)
                read = sum(int.from_bytes(worker.progress_file.read_bytes()) for worker, _ in running.values())
                bar.update(finished_bytes + read - bar.n)
                done = len(tasks) - len(queue) - len(running)
                ON_PROGRESS.get()(f"{title}: {done:,} done", min((finished_bytes + read) / max(total_bytes, 1), 1))
        finally:
            for worker in everyone:
                worker.stop()
    return errors


def explain_failures(
    tasks: list[SampleTask], errors: dict[str, BaseException], *, death: type[BaseException]
) -> dict[str, str]:
    """`death` is the error that stands for a lost process."""
    failures = {}
    for task in (task for task in tasks if task.sample_id in errors):
        names, error = listing(path.name for path, _ in task.reads), errors[task.sample_id]
        failures[task.sample_id] = (
            f"The process that read {names} died, perhaps for lack of memory. Run again to retry it."
            if isinstance(error, death)
            else f"{names} could not be scanned ({type(error).__name__}: {error}). Run again to retry it."
        )
    return failures


def _scan(task: SampleTask, threads: int, progress_file: Path) -> None:
    from lb_assets.workspace.sample_scan import run_sample_task

    read = 0
    with progress_file.open("r+b", buffering=0) as shared:

        def report(size: int) -> None:
            nonlocal read
            read += size
            os.pwrite(shared.fileno(), read.to_bytes(8), 0)

        run_sample_task(task, threads, report)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.3)
        os._exit(1)

    gc.set_threshold(100_000)  # as in `lb` itself: imports make many objects and little garbage
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
