"""Jobs that wait for a server, side by side in this process."""

import itertools
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_own = threading.local()


def is_abandoned() -> bool:
    """Whether this thread's result is no longer wanted, so that it should make no more calls."""
    return hasattr(_own, "abandoned") and bool(_own.abandoned.is_set())


def on_threads(
    job: Callable[[T], R], arguments: Iterable[T], threads: int
) -> Generator[tuple[T, R], None, None]:
    """Each argument with its result, as they finish. After a failure, no new job begins.

    Those that are running then finish before its error is raised, but Ctrl-C waits for none. That
    is why these are daemon threads, and not those of `concurrent.futures`.
    """
    if threads == 1:
        yield from ((argument, job(argument)) for argument in arguments)
        return
    ended: queue.SimpleQueue[tuple[T, Any, BaseException | None]] = queue.SimpleQueue()
    waiting, abandoned, errors = iter(arguments), threading.Event(), list[BaseException]()

    def run(argument: T) -> None:
        _own.abandoned = abandoned
        try:
            ended.put((argument, job(argument), None))
        except BaseException as error:
            ended.put((argument, None, error))

    running = 0
    try:
        while True:
            for argument in itertools.islice(waiting, 0 if errors else threads - running):
                threading.Thread(target=run, args=(argument,), daemon=True).start()
                running += 1
            if not running:
                break
            (argument, result, error), running = ended.get(), running - 1
            if error is None:
                yield argument, result
            else:
                errors.append(error)
    finally:
        abandoned.set()
    if errors:
        raise errors[0]
