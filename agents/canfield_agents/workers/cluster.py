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

_PATIENCE = 3  # seconds
_RETRIES = 10  # of a job whose worker or node died


@contextlib.contextmanager
def connect(address: str) -> Iterator[tuple[int, Callable[..., Future[Any]]]]:
    """Gives the cluster's number of cores, and a function that submits a call to it."""
    if address != "auto":
        _probe(address)
    extras.require("ray", "a Ray cluster")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    is_ours = not ray.is_initialized()
    if is_ours:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise ConnectionError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        cores = int(ray.cluster_resources().get("CPU", 0))
        if cores == 0:
            raise ConnectionError(f"the Ray cluster at {address} has no CPUs")
        task: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(_call)
        # Ray prints news of dead nodes on standard output, which is for results.
        with contextlib.redirect_stdout(sys.stderr if is_ours else sys.stdout):
            yield cores, lambda *call: task.remote(*call).future()
    finally:
        if is_ours:
            ray.shutdown()


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _probe(address: str) -> None:
    """Fail within seconds unless a gRPC server answers. Ray itself would retry for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except (ValueError, TypeError):
        host = port = None
    if not host or not port:
        raise ValueError(f"a Ray address is HOST:PORT or auto, not {checks.brief(address)}")
    extras.require("ray", "a Ray cluster")
    import grpc

    with grpc.insecure_channel(parts.netloc, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            grpc.channel_ready_future(channel).result(_PATIENCE)
        except grpc.FutureTimeoutError:
            raise ConnectionError(f"no Ray cluster answers at {address}") from None
