"""Running jobs in this process, on local cores or on a Ray cluster, with the same results."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

import canfield_env
from canfield_agents.workers.cluster import connect
from canfield_agents.workers.local import LocalWorkers
from canfield_env.support import checks

MAX_WORKERS = 256
_AHEAD = 16  # jobs in flight for each worker, so that one slow job leaves none idle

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
        with contextlib.closing(LocalWorkers(workers, prepare)) as local:
            yield Pool(workers, True, local.submit)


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
    version, job = packed
    if version != canfield_env.__version__:
        raise ValueError(f"a worker has canfield-env {canfield_env.__version__}, not {version}")
    return cloudpickle.loads(job)(argument)
