"""Worker processes on this machine."""

import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any

import psutil

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate, which threadpoolctl cannot limit
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or loky takes the solver's tables for a leak
}


class LocalWorkers:
    """Processes that are replaced if one dies, and that never outlive this one."""

    def __init__(self, workers: int, prepare: Callable[[], None] | None) -> None:
        import loky

        self._start = functools.partial(
            loky.ProcessPoolExecutor,
            workers,
            initializer=_serve,
            initargs=(os.getpid(), prepare),
            env=_WORKER_ENVIRONMENT,
        )
        self._other_threads = set(threading.enumerate())
        self._executor, self._has_workers = self._start(), False

    def submit(self, *call: Any) -> Future[Any]:
        # Workers start here and inherit the ignored Ctrl-C, which is for this process to answer.
        with _ignoring_interrupts() if not self._has_workers else contextlib.nullcontext():
            try:
                future: Future[Any] = self._executor.submit(*call)
            except BrokenExecutor:
                self._executor, self._has_workers = self._start(), False
                return self.submit(*call)
        self._has_workers = True
        return future

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        # loky does not wait for the daemon thread that frees its semaphores, and warns of a leak if
        # Python exits meanwhile. The wait is bounded, as a killed worker's pipe may stay full.
        for thread in set(threading.enumerate()) - self._other_threads:
            if thread.name == "QueueFeederThread":
                thread.join(1)


@contextlib.contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _serve(parent: int, prepare: Callable[[], None] | None) -> None:
    def exit_with_parent() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)  # on Windows, os.getppid() never changes
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if prepare is not None:
        prepare()
