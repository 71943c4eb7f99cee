"""Threads, so that one large log keeps several cores busy. Kernels and Arrow release the GIL."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

AHEAD = 4
"""Tasks under way at once. It is the same on every machine, since it shapes what is written."""

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def pool() -> ThreadPoolExecutor:
    """Return the threads of this process."""
    return ThreadPoolExecutor(min(AHEAD, os.cpu_count() or 1))


os.register_at_fork(after_in_child=pool.cache_clear)  # a child would wait for threads it lacks


def in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map lazily. The first item needs no thread, and a small log has no other."""
    running: deque[Future[Result]] = deque()
    for number, item in enumerate(items):
        if number == 0:
            yield function(item)
            continue
        running.append(pool().submit(function, item))
        if len(running) > AHEAD:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
