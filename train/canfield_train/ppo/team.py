"""The processes of one run, and what they can say to one another, on `torch.distributed`.

Everything goes over gloo, from the CPU's memory: a network's gradients are about a megabyte.
"""

import contextlib
import datetime
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import psutil
import torch
from torch import Tensor, distributed

FIRST = 0  # the rank of the worker that leads, and that has the run's folder
JOINING = datetime.timedelta(minutes=5)
# A machine that is unplugged closes no connection, so only its silence tells.
_PATIENCE = datetime.timedelta(minutes=30)
_FOREVER = datetime.timedelta(days=10_000)
_GLANCE = datetime.timedelta(seconds=0.5)  # between looks at signals, while waiting for the others
_NAMING_SECONDS = 5  # that a failed call waits to hear whose fault it was
_INTERFACE = "GLOO_SOCKET_IFNAME"
_SHORT = 1024  # bytes, which is as long as last words may be, and as most messages are

T = TypeVar("T")


class WorkerError(ChildProcessError):
    """A worker of the run has died or failed, and the others cannot go on."""


class Team:
    """One worker's view of all. Each must make the same calls, in the same order.

    Besides those calls, each other worker has a lifeline to the first: a receive that is always
    waiting, at both ends. Last words arrive on it, or it breaks when a process dies. So the first
    worker knows who failed, and tells the rest.

    Args:
        store: where they find one another.
        local_rank: this one's number among those on its machine.
        is_local: whether all are on this machine. They then wait for one another for ever.
        on_failure: called with the cause, from another thread.
    """

    def __init__(
        self,
        store: distributed.Store,
        rank: int,
        size: int,
        local_rank: int,
        is_local: bool,
        on_failure: Callable[[str], None] = lambda cause: None,
    ) -> None:
        self.rank, self.size, self.local_rank = rank, size, local_rank
        self.is_first, self.is_local = rank == FIRST, is_local
        self._patience, self._on_failure = _FOREVER if is_local else _PATIENCE, on_failure
        gloo: Any = distributed.ProcessGroupGloo
        self._calls, self._lifelines = (
            gloo(distributed.PrefixStore(name, store), rank, size, JOINING)
            for name in ("calls", "lifelines")
        )
        self._cause, self._has_failed, self._has_spoken = "", threading.Event(), threading.Lock()
        self._peers = range(1, size) if self.is_first else [FIRST]
        self._listeners = [
            threading.Thread(target=self._listen, args=(peer,), daemon=True) for peer in self._peers
        ]
        for listener in self._listeners:
            listener.start()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of each worker's tensor, which may be overwritten."""
        here, options = tensor.cpu(), distributed.AllreduceOptions()
        options.timeout = self._patience
        self._finish(self._calls.allreduce([here], options))
        return here.to(tensor.device)

    def gather(self, own: T) -> list[T]:
        """Each worker's object."""
        content, lengths = _as_tensor(cloudpickle.dumps(own)), torch.zeros(self.size).long()
        lengths[self.rank] = len(content)
        rows = torch.zeros(self.size, int(self.total(lengths).max()), dtype=torch.uint8)
        rows[self.rank, : len(content)] = content
        return [cloudpickle.loads(row.numpy()) for row in self.total(rows)]

    def from_first(self, own: Any = None) -> Any:
        """The first worker's object. One call takes its length and a short one's bytes."""
        content = cloudpickle.dumps(own) if self.is_first else b""
        head = _as_tensor(len(content).to_bytes(8) + content[:_SHORT].ljust(_SHORT))
        self._broadcast(head)
        length, start = int.from_bytes(head[:8].numpy()), head[8:].numpy().tobytes()
        rest = _as_tensor(content[_SHORT:].ljust(length - _SHORT))
        if len(rest):
            self._broadcast(rest)
        return own if self.is_first else cloudpickle.loads(start + rest.numpy().tobytes())

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """Give these tensors the values that the first worker's have."""
        listed = list(tensors)
        for dtype in dict.fromkeys(each.dtype for each in listed):
            alike = [each for each in listed if each.dtype == dtype]
            flat = torch.cat([each.flatten() for each in alike]).cpu()
            self._broadcast(flat)
            if not self.is_first:
                parts = torch.split(flat, [each.numel() for each in alike])
                for each, part in zip(alike, parts, strict=True):
                    each.copy_(part.view_as(each))

    def leave(self, error: BaseException | None = None) -> None:
        """Say this worker's last words: the error that ends it, or none if all went well."""
        said = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
        self._say("" if error is None else f"worker {self.rank} failed: {said}")
        for listener in self._listeners:
            listener.join(_NAMING_SECONDS)

    def _broadcast(self, tensor: Tensor) -> None:
        options = distributed.BroadcastOptions()
        options.rootRank, options.timeout = FIRST, self._patience
        self._finish(self._calls.broadcast([tensor], options))

    def _finish(self, work: Any) -> None:
        while not self._has_failed.is_set():
            has_ended = work.is_completed()
            try:
                work.wait(_GLANCE)
                return
            except RuntimeError as error:  # the call failed, or has only not ended yet
                if has_ended and not self._has_failed.wait(_NAMING_SECONDS):
                    raise WorkerError(f"a worker does not answer ({error})") from None
        raise WorkerError(self._cause)

    def _listen(self, peer: int) -> None:
        words = torch.zeros(_SHORT, dtype=torch.uint8)
        try:
            self._lifelines.recv([words], peer, 0).wait(_FOREVER)
            cause = words.numpy().tobytes().decode(errors="replace").rstrip()
        except RuntimeError:
            cause = f"worker {peer} died: it was killed, or it crashed"
        if cause and not self._has_failed.is_set():
            self._cause = cause
            self._has_failed.set()
            self._say(cause)
            self._on_failure(cause)

    def _say(self, words: str) -> None:
        if not self._has_spoken.acquire(blocking=False):
            return
        for peer in self._peers:
            try:
                message = _as_tensor(words.encode()[:_SHORT].ljust(_SHORT))
                self._lifelines.send([message], peer, 0).wait(_FOREVER)
            except RuntimeError:  # it has died, which its lifeline tells
                continue


@contextlib.contextmanager
def on_loopback() -> Iterator[None]:
    """A team that is made meanwhile listens there, and not on the address of the host's name."""
    interfaces = psutil.net_if_addrs().items()
    names = [name for name, own in interfaces if any(e.address == "127.0.0.1" for e in own)]
    if not names:
        raise OSError("workers talk over the loopback interface, and this machine has none")
    before, os.environ[_INTERFACE] = os.environ.get(_INTERFACE), names[0]
    try:
        yield
    finally:
        del os.environ[_INTERFACE]
        os.environ.update({} if before is None else {_INTERFACE: before})


def _as_tensor(content: bytes) -> Tensor:
    return torch.tensor(np.frombuffer(content, np.uint8))
