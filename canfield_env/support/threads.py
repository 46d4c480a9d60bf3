"""Sharing work among threads. The kernels and torch release the interpreter's lock."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TypeVar

_FEWEST_ROWS, _MOST_ROWS = 16, 4096  # of a share, which costs a call and holds up Ctrl-C
_FINEST = 32  # no share is less than this part of a thread's rows

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _executor(threads: int, _process: int) -> "futures.ThreadPoolExecutor":
    """A forked process has none of its parent's threads, so it gets an executor of its own."""
    return futures.ThreadPoolExecutor(threads, "canfield")


def share(work: Callable[[T], R], tasks: Iterable[T], threads: int) -> list[R]:
    """The result of each task, in order, whichever thread did it."""
    waiting = collections.deque(enumerate(tasks))
    results: dict[int, R] = {}

    def take_tasks() -> None:
        while True:
            try:
                index, task = waiting.popleft()
            except IndexError:
                return
            results[index] = work(task)

    helpers = []
    with contextlib.suppress(RuntimeError):  # once the main thread has returned, there are none
        for _ in range(min(threads, len(waiting)) - 1):
            helpers.append(_executor(threads - 1, os.getpid()).submit(take_tasks))
    try:
        take_tasks()  # this thread works too, and need not wait for the others to wake
    finally:
        waiting.clear()  # after Ctrl-C
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(results))]


def _shares(rows: int, threads: int) -> Iterator[slice]:
    """Ever smaller slices, so that calls are few and the threads finish together."""
    first, fewest = 0, max(rows // (threads * _FINEST), _FEWEST_ROWS)
    while first < rows:
        size = min(max((rows - first) // (2 * threads), fewest), _MOST_ROWS)
        yield slice(first, first + size)
        first += size


def share_rows(work: Callable[[slice], R], rows: int, threads: int) -> list[R]:
    """Call a kernel's `work` for slices that cover the rows."""
    work(slice(0))  # any compiling happens here, where Ctrl-C is heard
    return share(work, _shares(rows, threads), threads)
