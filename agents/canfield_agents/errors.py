"""What users' agents raise."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Any

from canfield_agents.jobs.pool import can_travel, is_worker


class AgentError(RuntimeError):
    """Whatever an agent raised, in a form that nothing takes for an interrupt or a dead worker.

    Attributes:
        original: the agent's own exception, unless it could not be sent from a worker.
    """

    def __init__(self, message: str, original: BaseException | None, where: str) -> None:
        super().__init__(message)
        self.original, self.where = original, where

    def __reduce__(self) -> tuple[Any, ...]:
        travels = self.original is not None and can_travel(self.original)
        return AgentError, (str(self), self.original if travels else None, self.where)


@contextlib.contextmanager
def unwrapped() -> Iterator[None]:
    """For the library's callers, who may catch their agent's own exception.

    One that would end their loop or their program in silence stays an AgentError.
    """
    try:
        yield
    except AgentError as error:
        if not isinstance(error.original, Exception) or isinstance(error.original, StopIteration):
            raise
        error.original.add_note(str(error))
        raise error.original from error.original.__cause__


def call_agent(name: str, function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Call an agent's code, and raise AgentError for anything but a real Ctrl-C."""
    try:
        return function(*arguments, **keywords)
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt) and not is_worker.is_set()
        if is_interrupt or isinstance(error, AgentError):
            raise
        what = traceback.format_exception_only(error)[0].strip()
        raise AgentError(
            f"the agent {name} raised {what}", error, traceback.format_exc()
        ) from error
