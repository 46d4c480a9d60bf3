"""How long work tells of its progress, and hears that it should stop.

The library prints nothing: the command sets `display`.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

Bar = contextlib.AbstractContextManager[Callable[..., None]]

display: ContextVar[Callable[[str, float], Bar] | None] = ContextVar("display", default=None)
# Ctrl-C, `kill`, and a terminal that was closed. Windows lacks the last.
STOPS = tuple(each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP"))


def bar(title: str, total: float) -> Bar:
    """Gives `show(done, note="")`."""
    make = display.get()
    return make(title, total) if make else contextlib.nullcontext(lambda *_: None)


@contextlib.contextmanager
def stops_handled_by(
    handler: Callable[[int, Any], object], stops: Iterable[signal.Signals] = STOPS
) -> Iterator[None]:
    """Meanwhile each of these calls the handler. Under `nohup`, a hang-up stays ignored."""
    with contextlib.ExitStack() as stack:
        for stop in stops if threading.current_thread() is threading.main_thread() else ():
            before = signal.getsignal(stop)
            if before is not None and (stop.name, before) != ("SIGHUP", signal.SIG_IGN):
                stack.callback(signal.signal, stop, signal.signal(stop, handler))
        yield


@contextlib.contextmanager
def stops_deferred() -> Iterator[None]:
    """Answer a signal to stop only after the block: work there is neither cut, nor swallows it."""
    heard: list[int] = []
    try:
        with stops_handled_by(lambda number, _: heard.append(number)):
            yield
    finally:
        if heard:
            signal.raise_signal(heard[0])
