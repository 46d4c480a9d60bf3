"""How long work tells of its progress. The library prints nothing: the command sets `display`."""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar

Bar = contextlib.AbstractContextManager[Callable[..., None]]

display: ContextVar[Callable[[str, float], Bar] | None] = ContextVar("display", default=None)


def bar(title: str, total: float) -> Bar:
    """Gives `show(done, note="")`."""
    make = display.get()
    return make(title, total) if make else contextlib.nullcontext(lambda *_: None)
