"""Running jobs in this process, on local cores or on a Ray cluster, with the same results."""

import collections
import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle
import psutil

import canfield_env
from canfield_agents.workers.cluster import connect
from canfield_env.support import checks

MAX_WORKERS = 256
_AHEAD = 16  # jobs in flight for each worker, so that one slow job leaves none idle
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or loky takes the solver's tables for a leak
}

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Pool:
    """Somewhere to run jobs. Without `_submit`, that is here and now."""

    size: int = 1
    shares_disk: bool = True
    _submit: Callable[..., Future[Any]] | None = None

    def submit(self, job: Callable[[T], R], argument: T) -> Future[R]:
        if self._submit is not None:
            return self._submit(_run_packed, _pack(job), argument)
        future: Future[R] = Future()
        try:
            future.set_result(job(argument))
        except Exception as error:
            future.set_exception(error)
        return future

    def map(self, job: Callable[[T], R], arguments: Iterable[T]) -> Iterator[R]:
        """The job's results, in the order of its arguments."""
        if self._submit is None:
            yield from map(job, arguments)
            return
        packed = _pack(job)
        pending: collections.deque[Future[R]] = collections.deque()
        for argument in arguments:
            pending.append(self._submit(_run_packed, packed, argument))
            while pending and (len(pending) >= _AHEAD * self.size or pending[0].done()):
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())


def result_of(future: Future[R]) -> R:
    """A job's result, or its own exception, wherever it ran."""
    try:
        return future.result()
    except BrokenExecutor as error:
        raise ChildProcessError("a worker process died: it was killed, or it crashed") from error
    except Exception as error:
        raise getattr(error, "cause", error) from None  # Ray wraps it


@contextlib.contextmanager
def open_pool(
    workers: int = 1, ray: str | None = None, prepare: Callable[[], None] | None = None
) -> Iterator[Pool]:
    """The Ray cluster at an address, or so many local processes, which each call `prepare`."""
    workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    if ray is not None:
        if workers != 1:
            raise ValueError("give workers or ray, not both: a cluster uses all of its cores")
        with connect(ray) as (cores, submit):
            yield Pool(cores, False, submit)
    elif workers == 1:
        yield Pool()
    else:
        with contextlib.closing(_LocalWorkers(workers, prepare)) as local:
            yield Pool(workers, True, local.submit)


def send_by_value(module: ModuleType) -> None:
    """Send this module's code along with jobs, since other machines do not have it."""
    if not module.__name__.startswith("canfield_"):
        cloudpickle.register_pickle_by_value(module)


class _LocalWorkers:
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


def _pack(job: Callable[[T], R]) -> tuple[str, bytes]:
    try:
        return canfield_env.__version__, cloudpickle.dumps(job)
    except Exception as error:
        raise ValueError(f"this agent cannot be sent to other workers: {error}") from error


def _run_packed(packed: tuple[str, bytes], argument: Any) -> Any:
    version, job = packed
    if version != canfield_env.__version__:
        raise ValueError(f"a worker has canfield-env {canfield_env.__version__}, not {version}")
    return cloudpickle.loads(job)(argument)
