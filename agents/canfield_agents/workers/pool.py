"""Running jobs in this process, on local cores or on a Ray cluster, with the same results."""

import collections
import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

import canfield_env
from canfield_agents.jobs.cluster import connect
from canfield_agents.jobs.local import LocalWorkers
from canfield_agents.jobs.pool import is_worker as is_worker
from canfield_agents.jobs.pool import worker_start as worker_start
from canfield_env.support import checks

MAX_WORKERS = 256
_WATCH_SECONDS = 2  # without a result, before asking whether the cluster is still there
_AHEAD = 16  # jobs in flight for each worker, so that one slow job leaves none idle


T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Pool:
    """Somewhere to run jobs. Without `_submit`, that is here and now."""

    _cores: Callable[[], int] = lambda: 1
    shares_disk: bool = True
    _submit: Callable[..., Future[Any]] | None = None
    _require_alive: Callable[[], None] = lambda: None

    @property
    def size(self) -> int:
        """How many jobs it runs at once. A cluster may grow."""
        return self._cores()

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
            for argument in arguments:  # the built-in map would take a StopIteration for its end
                yield job(argument)
            return
        packed = _pack(job)
        pending: collections.deque[Future[R]] = collections.deque()
        for argument in arguments:
            pending.append(self._submit(_run_packed, packed, argument))
            while pending and (len(pending) >= _AHEAD * self.size or pending[0].done()):
                yield result_of(*self.wait([pending.popleft()]))
        while pending:
            yield result_of(*self.wait([pending.popleft()]))

    def wait(self, futures: Collection[Future[R]]) -> set[Future[R]]:
        """Those that are done, once one is. Raises ConnectionError if the cluster is gone."""
        while not (done := wait(futures, _WATCH_SECONDS, FIRST_COMPLETED).done):
            self._require_alive()
        if any(future.exception() for future in done):  # an older Ray fails a lost head's jobs
            self._require_alive()
        return done


def result_of(future: Future[R]) -> R:
    """A job's result, or its own exception, wherever it ran."""
    try:
        return future.result()
    except BrokenExecutor as error:
        raise ChildProcessError("a worker process died: it was killed, or it crashed") from error
    except Exception as error:
        is_wrapped = type(error).__name__.startswith("RayTaskError")
        raise vars(error)["cause"] if is_wrapped else error from None


@contextlib.contextmanager
def open_pool(workers: int = 1, ray: str | None = None, device: str = "cpu") -> Iterator[Pool]:
    """The Ray cluster at an address, or so many local processes. `device` is the jobs' own."""
    workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    if ray is not None:
        if workers != 1:
            raise ValueError("give workers or ray, not both: a cluster uses all of its cores")
        with connect(ray, device) as cluster:
            yield Pool(cluster.cores, False, cluster.submit, cluster.require_alive)
    elif workers == 1:
        yield Pool()
    else:
        with contextlib.closing(LocalWorkers(workers, worker_start.get())) as local:
            yield Pool(lambda: workers, True, local.submit)


def send_by_value(module: ModuleType) -> None:
    """Send this module's code along with jobs, since other machines do not have it."""
    if not module.__name__.startswith("canfield_"):
        cloudpickle.register_pickle_by_value(module)


def _pack(job: Callable[[T], R]) -> tuple[str, bytes]:
    try:
        return canfield_env.__version__, cloudpickle.dumps(job)
    except Exception as error:
        raise ValueError(f"this agent cannot be sent to other workers: {error}") from error


def _run_packed(packed: tuple[str, bytes], argument: Any) -> Any:
    is_worker.set()
    version, job = packed
    if version != canfield_env.__version__:
        raise ValueError(f"a worker has canfield-env {canfield_env.__version__}, not {version}")
    try:
        return cloudpickle.loads(job)(argument)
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
