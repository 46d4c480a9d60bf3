"""The connection to a Ray cluster."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from canfield_env.support import checks

_PATIENCE_AT_START, _PATIENCE_AT_WORK = 3, 8  # seconds for the head to answer
_RECOUNT_SECONDS = 10
_TLS_FILES = ("RAY_TLS_CA_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_SERVER_CERT")
_RETRIES = 10  # of a task whose worker or node died


class Cluster:
    """A cluster that this process has joined."""

    def __init__(self, address: str, device: str) -> None:
        import ray

        self._address = ray.get_runtime_context().gcs_address if address == "auto" else address
        self._resources, self._asked = ray.cluster_resources(), time.monotonic()
        # A task sees a GPU only if it asks for one.
        gpus = int(device == "cuda" or (device == "auto" and "GPU" in self._resources))
        self._task: Any = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES)(_call)
        if lacking := [kind for kind in ["CPU", *["GPU"] * gpus] if kind not in self._resources]:
            warnings.warn(
                f"the Ray cluster at {address} has no {lacking[0]} yet, so the work waits for one",
                stacklevel=2,
            )

    def cores(self) -> int:
        """At least one, since it is waiting work that makes an idle cluster grow."""
        if time.monotonic() - self._asked > _RECOUNT_SECONDS:
            self._asked = math.inf
            # Ray would never answer if the head has just died, so this must not wait for it.
            threading.Thread(target=self._recount, daemon=True).start()
        return max(int(self._resources.get("CPU", 0)), 1)

    def _recount(self) -> None:
        import ray

        with contextlib.suppress(Exception):  # `require_alive` tells of a lost head
            self._resources = ray.cluster_resources()
        self._asked = time.monotonic()

    def submit(self, *call: Any) -> Future[Any]:
        future: Future[Any] = self._task.remote(*call).future()
        return future

    def require_alive(self) -> None:
        """Ray itself would wait for a minute, and then end this process without a word to it."""
        if not _answers(self._address, _PATIENCE_AT_WORK):
            raise ConnectionError(f"the head of the Ray cluster at {self._address} was lost")


@contextlib.contextmanager
def connect(address: str, device: str) -> Iterator[Cluster]:
    if address != "auto" and not _answers(address, _PATIENCE_AT_START):
        raise ConnectionError(f"no Ray cluster answers at {address}")
    checks.require_extra("ray", "a Ray cluster")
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
        yield Cluster(address, device)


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
    checks.require_extra("ray", "a Ray cluster")
    import grpc

    with _channel(parts.netloc) as channel:
        try:
            grpc.channel_ready_future(channel).result(seconds)
        except grpc.FutureTimeoutError:
            return False
    return True


def _channel(target: str) -> Any:
    """With TLS if Ray's own variables ask for it."""
    import grpc

    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
        return grpc.insecure_channel(target, options)
    if missing := [name for name in _TLS_FILES if name not in os.environ]:
        raise ValueError(f"RAY_USE_TLS is set, but not {' or '.join(missing)}")
    files = (Path(os.environ[name]).read_bytes() for name in _TLS_FILES)
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), options)
