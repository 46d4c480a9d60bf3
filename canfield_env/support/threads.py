"""Sharing the rows of a batch among threads. The kernels release the interpreter's lock."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent import futures

_FEWEST_ROWS, _MOST_ROWS = 16, 4096  # of a share, which costs a call and holds up Ctrl-C


@functools.cache
def _executor(threads: int, _process: int) -> "futures.ThreadPoolExecutor":
    """A forked process has none of its parent's threads, so it gets an executor of its own."""
    return futures.ThreadPoolExecutor(threads, "canfield")


def _shares(rows: int, threads: int) -> Iterator[slice]:
    """Ever smaller slices, so that calls are few and the threads finish together."""
    first = 0
    while first < rows:
        size = min(max((rows - first) // (2 * threads), _FEWEST_ROWS), _MOST_ROWS)
        yield slice(first, first + size)
        first += size


def share_rows(work: Callable[[slice], None], rows: int, threads: int) -> None:
    """Call `work` for slices that cover the rows, and return once all are done."""
    work(slice(0))  # any compiling happens here, where Ctrl-C is heard
    shares = collections.deque(_shares(rows, threads))

    def take_shares() -> None:
        while True:
            try:
                share = shares.popleft()
            except IndexError:
                return
            work(share)

    helpers = []
    with contextlib.suppress(RuntimeError):  # once the main thread has returned, there are none
        for _ in range(threads - 1):
            helpers.append(_executor(threads - 1, os.getpid()).submit(take_shares))
    try:
        take_shares()  # this thread works too, and need not wait for the others to wake
    finally:
        shares.clear()  # after Ctrl-C
    for helper in helpers:
        helper.result()
