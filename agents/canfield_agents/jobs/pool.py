"""Running tasks here, on threads, on local cores or on a Ray cluster, with the same results."""

import contextlib
import functools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

import canfield_env
from canfield_agents.jobs.cluster import connect
from canfield_agents.jobs.local import LocalWorkers
from canfield_env.support import checks

MAX_WORKERS = 256
_WATCH_SECONDS = 2  # without a result, before asking whether the cluster is still there

is_worker = threading.Event()  # set in a process that runs tasks for another
# What each local worker calls first. The command sets it.
worker_start: ContextVar[Callable[[], None] | None] = ContextVar("worker_start", default=None)
# In a thread of `open_threads`, this is set once its result is no longer wanted.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)

T = TypeVar("T")
R = TypeVar("R")


def _run_here(function: Callable[[T], R], argument: T) -> Future[R]:
    future: Future[R] = Future()
    try:
        future.set_result(function(argument))
    except Exception as error:
        future.set_exception(error)
    return future


@dataclass(frozen=True)
class Pool:
    """Somewhere to run tasks. By default that is here and now.

    Attributes:
        cores: gives how many tasks it runs at once. A cluster may grow.
        is_remote: whether it runs them in other processes, which are sent pickles.
        shares_disk: whether they see this machine's files.
    """

    submit: Callable[..., Future[Any]] = _run_here
    cores: Callable[[], int] = lambda: 1
    is_remote: bool = False
    shares_disk: bool = True
    require_alive: Callable[[], None] = lambda: None

    def schedule(
        self, function: Callable[[T], R], take: Callable[[], T | None], ahead: int = 1
    ) -> Generator[tuple[T, Future[R]], None, None]:
        """Keep the workers busy, and give each argument with its future as that ends.

        Args:
            take: gives the next argument, or None if there is none for now. It is called whenever
                a worker is free, and the work is over when it has none and nothing is running.
            ahead: tasks in flight for each worker. More than one hides the time of sending them.

        Raises:
            ConnectionError: if the cluster is gone.
        """
        task = functools.partial(_run_packed, _pack(function)) if self.is_remote else function
        running: dict[Future[R], T] = {}
        while True:
            while len(running) < ahead * self.cores() and (argument := take()) is not None:
                running[self.submit(task, argument)] = argument
            if not running:
                return
            done = wait(running, _WATCH_SECONDS, FIRST_COMPLETED).done
            # The tasks of a lost head never end, or with an older Ray they fail.
            if not done or any(future.exception() for future in done):
                self.require_alive()
            for future in done:
                yield running.pop(future), future

    def as_completed(
        self, function: Callable[[T], R], arguments: Iterable[T], ahead: int = 1
    ) -> Generator[tuple[T, R], None, None]:
        """Each argument with its result, as they end.

        After a failure no new task begins, and those in flight are given before it is raised.
        """
        waiting = iter(arguments)
        failed: list[Future[R]] = []

        def take() -> T | None:
            return None if failed else next(waiting, None)

        for argument, future in self.schedule(function, take, ahead):
            if future.exception() is None:
                yield argument, future.result()
            else:
                failed.append(future)
        if failed:
            result_of(failed[0])


def result_of(future: Future[R]) -> R:
    """A task's result, or its own exception, wherever it ran."""
    try:
        return future.result()
    except BrokenExecutor as error:
        raise ChildProcessError("a worker process died: it was killed, or it crashed") from error
    except Exception as error:
        if type(error).__name__.startswith("RayTaskError"):
            raise vars(error)["cause"] from None
        raise


@contextlib.contextmanager
def open_pool(workers: int = 1, ray: str | None = None, device: str = "cpu") -> Iterator[Pool]:
    """The Ray cluster at an address, or so many local processes. `device` is the tasks' own."""
    workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    if ray is not None:
        if workers != 1:
            raise ValueError("give workers or ray, not both: a cluster uses all of its cores")
        with connect(ray, device) as cluster:
            yield Pool(
                cluster.submit,
                cluster.cores,
                is_remote=True,
                shares_disk=False,
                require_alive=cluster.require_alive,
            )
    elif workers == 1:
        yield Pool()
    else:
        with contextlib.closing(LocalWorkers(workers, worker_start.get())) as local:
            yield Pool(local.submit, lambda: workers, is_remote=True)


@contextlib.contextmanager
def open_threads(threads: int) -> Iterator[Pool]:
    """A pool in this process, for tasks that wait for a server.

    Ctrl-C must not wait for that server too. So these are daemon threads, which those of
    `concurrent.futures` are not.
    """
    abandoned = threading.Event()

    def run(future: Future[R], function: Callable[[T], R], argument: T) -> None:
        _abandoned.set(abandoned)
        try:
            future.set_result(function(argument))
        except BaseException as error:
            future.set_exception(error)

    def submit(function: Callable[[T], R], argument: T) -> Future[R]:
        future: Future[R] = Future()
        threading.Thread(target=run, args=(future, function, argument), daemon=True).start()
        return future

    try:
        yield Pool() if threads == 1 else Pool(submit, lambda: threads)
    finally:
        abandoned.set()


def is_abandoned() -> bool:
    """Whether this thread's result is no longer wanted, so that it should make no more calls."""
    event = _abandoned.get()
    return event is not None and event.is_set()


def send_by_value(module: ModuleType) -> None:
    """Send this module's code along with tasks, since other machines do not have it."""
    if not module.__name__.startswith("canfield_"):
        cloudpickle.register_pickle_by_value(module)


def _pack(function: Callable[[T], R]) -> tuple[str, bytes]:
    try:
        return canfield_env.__version__, cloudpickle.dumps(function)
    except Exception as error:
        raise ValueError(f"this agent cannot be sent to other workers: {error}") from error


def _run_packed(packed: tuple[str, bytes], argument: Any) -> Any:
    is_worker.set()
    version, function = packed
    if version != canfield_env.__version__:
        raise ValueError(f"a worker has canfield-env {canfield_env.__version__}, not {version}")
    try:
        return cloudpickle.loads(function)(argument)
    except Exception as error:
        if can_travel(error):
            raise
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def can_travel(thing: object) -> bool:
    """Whether it survives pickling. An exception that does not would look like a dead worker."""
    try:
        return type(cloudpickle.loads(cloudpickle.dumps(thing))) is type(thing)
    except Exception:
        return False
