"""The connection to a Ray cluster."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from canfield_env.support import checks, extras

_PATIENCE_AT_START, _PATIENCE_AT_WORK = 3, 8  # seconds for the head to answer
_RETRIES = 10  # of a job whose worker or node died


class Cluster:
    """A cluster that this process has joined."""

    def __init__(self, address: str) -> None:
        import ray

        self._address = ray.get_runtime_context().gcs_address if address == "auto" else address
        self.cores = int(ray.cluster_resources().get("CPU", 0))
        if self.cores == 0:
            raise ConnectionError(f"the Ray cluster at {address} has no CPUs")
        self._task: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(_call)

    def submit(self, *call: Any) -> Future[Any]:
        future: Future[Any] = self._task.remote(*call).future()
        return future

    def require_alive(self) -> None:
        """Ray itself would wait for a minute, and then end this process without a word to it."""
        if not _answers(self._address, _PATIENCE_AT_WORK):
            raise ConnectionError(f"the head of the Ray cluster at {self._address} was lost")


@contextlib.contextmanager
def connect(address: str) -> Iterator[Cluster]:
    if address != "auto" and not _answers(address, _PATIENCE_AT_START):
        raise ConnectionError(f"no Ray cluster answers at {address}")
    extras.require("ray", "a Ray cluster")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            # Ray prints news of its nodes on standard output, which is for results.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, RuntimeError, ValueError) as error:
                problem = f"cannot join the Ray cluster at {address}: {error}"
                raise ConnectionError(problem) from error
            stack.callback(ray.shutdown)
        yield Cluster(address)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _answers(address: str, seconds: float) -> bool:
    """Whether a gRPC server takes a new connection in time. Ray would retry for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except (ValueError, TypeError):
        host = port = None
    if not host or not port:
        raise ValueError(f"a Ray address is HOST:PORT or auto, not {checks.brief(address)}")
    extras.require("ray", "a Ray cluster")
    import grpc

    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(parts.netloc, options) as channel:
        try:
            grpc.channel_ready_future(channel).result(seconds)
        except grpc.FutureTimeoutError:
            return False
    return True
