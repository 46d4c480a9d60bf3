"""Sharing the rows of a batch among threads. The kernels release the interpreter's lock."""

import collections
import functools
import os
from collections.abc import Callable
from concurrent import futures

_SHARES_A_THREAD = 16  # so that a thread with slow rows leaves the others no time to idle
_FEWEST_ROWS, _MOST_ROWS = 16, 4096  # of a share, which costs a call and holds up Ctrl-C


@functools.cache
def _executor(threads: int, _process: int) -> "futures.ThreadPoolExecutor":
    """A forked process has none of its parent's threads, so it gets an executor of its own."""
    return futures.ThreadPoolExecutor(threads, "canfield")


def share_rows(work: Callable[[slice], None], rows: int, threads: int) -> None:
    """Call `work` for slices that cover the rows, and return once all are done."""
    work(slice(0))  # any compiling happens here, where Ctrl-C is heard
    size = min(max(rows // (threads * _SHARES_A_THREAD), _FEWEST_ROWS), _MOST_ROWS)
    shares = collections.deque(slice(first, first + size) for first in range(0, rows, size))

    def take_shares() -> None:
        while True:
            try:
                share = shares.popleft()
            except IndexError:
                return
            work(share)

    helpers = [_executor(threads - 1, os.getpid()).submit(take_shares) for _ in range(threads - 1)]
    try:
        take_shares()  # this thread works too, and need not wait for the others to wake
    finally:
        shares.clear()  # after Ctrl-C
    for helper in helpers:
        helper.result()
