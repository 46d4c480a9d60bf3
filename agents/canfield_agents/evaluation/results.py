"""The results of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation.intervals import mean_entries, wilson
from canfield_env import Deal, Outcome, Rules
from canfield_env.batch import money_by_cards
from canfield_env.rules import POINTS_PER_CARD


@dataclass(frozen=True, eq=False)
class Results:
    """How one agent did. The arrays have one entry for each deal, in the order of `deals`.

    Attributes:
        name: the agent's name.
        fair: False if the agent saw the hidden cards.
        rules: the rules played.
        deals: the deals played.
        foundation_cards: 1 to 52.
        outcome: `Outcome` values.
        seconds: the time spent playing, summed over the workers.
    """

    name: str
    fair: bool
    rules: Rules
    deals: Sequence[Deal]
    foundation_cards: NDArray[np.int16]
    outcome: NDArray[np.int8]
    seconds: float

    @property
    def won(self) -> NDArray[np.bool_]:
        won: NDArray[np.bool_] = self.outcome == Outcome.WON
        return won

    @property
    def points(self) -> NDArray[np.int16]:
        return self.foundation_cards * np.int16(POINTS_PER_CARD)

    @property
    def money(self) -> NDArray[np.float64]:
        return money_by_cards(self.rules)[self.foundation_cards]

    @property
    def summary(self) -> dict[str, Any]:
        """`win_rate`, `mean_cards`, `mean_points` and `mean_money`, each with its 95% `_ci`."""
        wins, games = int(np.count_nonzero(self.won)), len(self.deals)
        return {
            "name": self.name,
            "fair": self.fair,
            "wins": wins,
            "win_rate": wins / games,
            "win_rate_ci": list(wilson(wins, games)),
            **mean_entries("mean_cards", self.foundation_cards),
            **mean_entries("mean_points", self.points),
            **mean_entries("mean_money", self.money),
            "seconds": self.seconds,
        }

    def difference(self, baseline: "Results") -> dict[str, Any]:
        """The means of `summary` less the baseline's, with intervals from pairing deal by deal."""
        if self.deals != baseline.deals:
            raise ValueError("results can only be paired if they are for the same deals, in order")
        return {
            "from": baseline.name,
            **mean_entries("win_rate", self.won.astype(np.int8) - baseline.won),
            **mean_entries("mean_cards", self.foundation_cards - baseline.foundation_cards),
            **mean_entries("mean_points", self.points - baseline.points),
            **mean_entries("mean_money", self.money - baseline.money),
        }
