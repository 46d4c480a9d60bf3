"""Sharing the rows of a batch among threads. The kernels release the interpreter's lock."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_SHARES_A_THREAD = 4  # so that a thread with slow rows leaves the others no time to idle
_MOST_ROWS = 4096  # of a share, which Ctrl-C cannot interrupt


@functools.cache
def _executor(threads: int, _process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets an executor of its own."""
    return ThreadPoolExecutor(threads, "canfield")


def share_rows(work: Callable[[slice], None], rows: int, threads: int) -> None:
    """Call `work` for slices that cover the rows, and return once all are done."""
    work(slice(0))  # any compiling happens here, where Ctrl-C is heard
    size = min(-(-rows // (threads * _SHARES_A_THREAD)), _MOST_ROWS) or 1
    shares = [slice(first, first + size) for first in range(0, rows, size)]
    for _ in _executor(threads, os.getpid()).map(work, shares):
        pass
