"""Use every core on work that comes in pieces, with a result that does not depend on the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

MAX_THREADS = 8  # more only wait for Python's lock

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], most: int = MAX_THREADS
) -> Iterator[Result]:
    """`map`, in order. It takes only a few items ahead, where `Executor.map` takes them all."""
    threads = max(1, min(most, os.cpu_count() or 1))
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[Result]] = deque()
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
