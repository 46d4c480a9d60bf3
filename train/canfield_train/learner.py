"""What a run's loop asks of a learner. The loop owns the curves, the checkpoints and the files."""

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from canfield_agents import Agent, evaluate
from canfield_env.deals.deal_list import DealList
from canfield_env.support import Array

Point = dict[str, float]  # of a learning curve
Arrays = dict[str, Array]


class Learner(abc.ABC):
    """It learns in updates, and what follows one depends only on its `state`."""

    wants_stop = False
    _settings: Any

    @abc.abstractmethod
    def __init__(
        self, settings: Any, deals: DealList | None = None, callbacks: Sequence[Any] = ()
    ) -> None: ...

    @classmethod
    def check(cls, settings: Any, initial: Path | None) -> None:
        """Raise what the settings alone cannot tell, before a folder is made."""
        if initial:
            cls(settings).start_from(initial)

    @property
    @abc.abstractmethod
    def counts(self) -> dict[str, int]:
        """Its `steps` so far, and last whatever else measures its length."""

    @abc.abstractmethod
    def share(self, seconds: float) -> float:
        """How much of the run is done."""

    @abc.abstractmethod
    def learn(self, learning_rate: float, share: float = 0.0) -> Point:
        """Make one update, and give its figures for the curve, such as its losses."""

    @abc.abstractmethod
    def export(self) -> Arrays:
        """A copy of what playing needs."""

    @abc.abstractmethod
    def weights(self, arrays: Arrays, training: dict[str, Any]) -> Any:
        """What `export` gave, with this record of the run, as weights that have `save(path)`."""

    @abc.abstractmethod
    def agent(self, weights: Any) -> Agent: ...

    def final_cards(self, arrays: Arrays, deals: range) -> list[int]:
        """The foundation cards that these weights reach on the deals, in any order."""
        # Without a record, since a run from before release 2.0 may have trained on these deals.
        agent = self.agent(self.weights(arrays, {}))
        cards: list[int] = evaluate(agent, self._settings.game, deals).foundation_cards.tolist()
        return cards

    @abc.abstractmethod
    def start_from(self, path: Path) -> None:
        """Take the weights of this file."""

    @abc.abstractmethod
    def state(self) -> Arrays: ...

    @abc.abstractmethod
    def restore(self, state: Arrays, steps: int) -> None: ...

    def validated(self, point: Point) -> None:  # noqa: B027
        """Hear of a new point of the curve."""

    def finish(self, folder: Path) -> None:  # noqa: B027
        """The run has ended or is stopped, and all that the loop writes is saved."""


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
