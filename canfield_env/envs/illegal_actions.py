"""Telling a trainer that it ignores the action masks."""

import logging
import textwrap
import time
import warnings

_FIRST_REPORT = 100  # illegal actions; the next comes at ten times as many, and so on
_QUIET_SECONDS = 10  # after a report, so that a thousand envs do not each make the same one

_CONSEQUENCE = {
    "piles": "is replaced by the lowest-numbered legal one",
    "cards": "forfeits its game",
}
_ADVICE = (
    "Use a trainer that reads the action mask, such as sb3-contrib's MaskablePPO in place of PPO. "
    'The keyword layout gives others the mask, and on_illegal="raise" finds where it is ignored.'
)

log = logging.getLogger("canfield_env")


class IllegalActions:
    """One env's count. Reports go to the log, since trainers often silence warnings."""

    _quiet_until = 0.0

    def __init__(self) -> None:
        self._count, self._reported, self._due = 0, 0, _FIRST_REPORT

    def add(self, count: int, steps: int, actions: str) -> None:
        """Count so many more, among the `steps` actions that the env has been given in all."""
        if self._count == 0:
            warnings.warn(f"A masked action {_CONSEQUENCE[actions]}. {_ADVICE}", stacklevel=4)
        self._count += count
        if self._count >= self._due:
            self._due = 10 * self._count
            self.report(steps, actions)

    def report(self, steps: int, actions: str) -> None:
        """Say how many there were, unless that has been said."""
        if self._count == self._reported or time.monotonic() < IllegalActions._quiet_until:
            return
        self._reported, IllegalActions._quiet_until = self._count, time.monotonic() + _QUIET_SECONDS
        rule = "!" * 78
        cause = f"Each {_CONSEQUENCE[actions]}, so the agent is not playing the game as it should."
        log.warning(
            f"{rule}\ncanfield-env: {self._count / steps:.1%} OF THE ACTIONS WERE ILLEGAL "
            f"({self._count:,} of {steps:,}).\n{textwrap.fill(f'{cause} {_ADVICE}', 78)}\n{rule}"
        )
