"""Work on the next pieces of a file while the caller is busy with one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def map_ahead(work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int) -> Generator[Result]:
    """In order. Unlike `Executor.map`, it takes only a few pieces ahead. With no threads, it is `map`."""
    if not threads:
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for piece in pieces:
            ahead.append(pool.submit(work, piece))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
