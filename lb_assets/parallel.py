"""Work spread over threads, where it releases the GIL, or else over processes."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from lb_assets.errors import InputError
from lb_assets.processors import usable_workers

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_WORKERS: ContextVar[int | None] = ContextVar("workers", default=None)
_SECONDS_TO_JUDGE, _SECONDS_WORTH_PROCESSES = 0.3, 3.0


def map_ahead(work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int, ahead: int) -> Generator[Result]:
    """`map` on so many `threads`, of which the caller's is one. It takes at most `ahead` pieces before their turn."""
    if threads < 2:
        yield from map(work, pieces)
        return
    queue: deque[tuple[Piece, Future[Result]]] = deque()

    def take_first() -> Result:
        """Rather than wait for it, do pieces that no thread has begun."""
        for place in range(len(queue)):
            if queue[0][1].done():
                break
            piece, waiting = queue[place]
            if waiting.cancel():
                queue[place] = piece, Future()
                queue[place][1].set_result(work(piece))
        return queue.popleft()[1].result()

    pool = ThreadPoolExecutor(threads - 1)
    try:
        for piece in pieces:
            queue.append((piece, pool.submit(work, piece)))
            if len(queue) > ahead:
                yield take_first()
        while queue:
            yield take_first()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def using_workers(workers: int | None) -> Iterator[None]:
    """Limit `map_samples` and `map_files` to so many processors, as `--workers` does the scans."""
    token = _WORKERS.set(workers)
    try:
        yield
    finally:
        _WORKERS.reset(token)


def map_samples(work: Callable[[str], Result], samples: Sequence[str]) -> Iterator[tuple[str, Result | InputError]]:
    """Each sample in turn with its result, or with what is wrong with its files. Several are read at once."""

    def attempt(sample: str) -> tuple[str, Result | InputError]:
        try:
            return sample, work(sample)
        except InputError as error:
            return sample, error

    threads = min(usable_workers(_WORKERS.get()), len(samples))
    return map_ahead(attempt, samples, threads, ahead=2 * threads)


def map_files(work: Callable[[Piece], Result], files: Sequence[Piece]) -> list[Result]:
    """`map`, which goes on in worker processes if the first files show that they would pay for their start."""
    results: list[Result] = []
    begun = None
    for done, file in enumerate(files):
        spent = time.monotonic() - begun if begun else 0
        is_slow = spent > _SECONDS_TO_JUDGE and spent / done * (len(files) - done) > _SECONDS_WORTH_PROCESSES
        if is_slow and (processes := min(usable_workers(_WORKERS.get()), len(files) - done)) > 1:
            from loky import ProcessPoolExecutor

            with ProcessPoolExecutor(processes) as pool:
                return [*results, *pool.map(work, files[done:], chunksize=len(files) // (8 * processes) + 1)]
        results.append(work(file))
        begun = begun or time.monotonic()  # the first pays for imports
    return results
