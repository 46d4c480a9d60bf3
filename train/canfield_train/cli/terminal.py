"""Tables on standard output; progress and messages on standard error."""

import contextlib
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event
from rich import progress
from rich.console import Console

from canfield_agents.evaluation.tables import printable
from canfield_agents.jobs.pool import worker_start
from canfield_env.support.progress import STOPS, display, stops_handled_by

_LOG_SECONDS = 10  # between lines of progress where there is no terminal for a bar


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._said = False

    def on_start(self, _event: Any) -> None:
        if not self._said:
            self._said = True
            say("Compiling. This takes some seconds, and is cached for next time.")

    def on_end(self, _event: Any) -> None:
        """numba requires this method."""


def _announce_compiling() -> None:
    """For worker processes, which `notices` does not reach."""
    event.register("numba:compile", _CompileNotice())


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextlib.contextmanager
def notices() -> Iterator[None]:
    """Show the library's progress, compiling, warnings and log as plain lines.

    Like Ctrl-C, SIGTERM and a closed terminal then stop the workers and leave no half-written file.
    """
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("canfield_agents", "canfield_train")):
            logger.setLevel(logging.INFO)
            logger.addHandler(handler := _Messages())
            stack.callback(logger.removeHandler, handler)
        stack.callback(display.reset, display.set(progress_bar))
        stack.callback(worker_start.reset, worker_start.set(_announce_compiling))
        others = [stop for stop in STOPS if stop != signal.SIGINT]
        stack.enter_context(stops_handled_by(signal.default_int_handler, others))
        stack.enter_context(event.install_listener("numba:compile", _CompileNotice()))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        yield


@contextlib.contextmanager
def progress_bar(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Gives `show(done, note="")`. It draws a bar, or without a terminal, logs now and then."""
    if not sys.stderr.isatty():
        logged = started = time.monotonic()

        def log(done: float, note: str = "") -> None:
            nonlocal logged
            if time.monotonic() - logged >= _LOG_SECONDS:
                logged = time.monotonic()
                say(f"{title}: {min(done / total, 1):.0%} {note}".rstrip())

        yield log
        if logged != started:  # or the last line would look like a job that stopped short
            say(f"{title}: ended after {time.monotonic() - started:.0f} s")
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(printable(title), total=total, note="")
        yield lambda done, note="": bar.update(task, completed=done, note=note)


class StopRequest:
    """As a handler, it takes the first signal to stop for a wish. A second one interrupts."""

    status = 0

    def __call__(self, number: int, _frame: object) -> None:
        if self.status and signal.Signals(number).name != "SIGHUP":  # which comes twice
            raise KeyboardInterrupt
        self.status = self.status or 128 + number


@contextlib.contextmanager
def printed_at_the_end(show: Callable[[dict[str, str]], None]) -> Iterator[None]:
    """Show what was finished when the block ends; if it ends badly, with the key `error`."""
    failure = {}
    try:
        yield
    except BaseException as error:
        failure["error"] = str(error) or "interrupted"
        raise
    finally:
        show(failure)


@contextlib.contextmanager
def stdout_reserved(wanted: bool) -> Iterator[None]:
    """Meanwhile, what agents, workers and libraries print goes to standard error."""
    if not wanted:
        yield
        return
    stdout, saved = sys.stdout, os.dup(1)
    stdout.flush()
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
