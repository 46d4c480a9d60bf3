"""The results of an evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation.intervals import Interval, mean_entries, share_entries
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
        seeds: for a sweep, each seed's results. Its own arrays are then (seeds, deals), and its
            intervals are over both.
    """

    name: str
    fair: bool
    rules: Rules
    deals: Sequence[Deal]
    foundation_cards: NDArray[np.int16]
    outcome: NDArray[np.int8]
    seconds: float

    seeds: tuple["Results", ...] = ()

    def __post_init__(self) -> None:
        played, games = (
            int(np.count_nonzero(self.outcome)),
            len(self.deals) * (len(self.seeds) or 1),
        )
        if not played == games == np.size(self.outcome) == np.size(self.foundation_cards):
            raise ValueError(
                f"{self.name} has no results, as it finished {played:,} of {games:,} deals"
            )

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
        bounds = score_bounds(self.rules)
        return {
            "name": self.name,
            "fair": self.fair,
            "wins": int(np.count_nonzero(self.won)),
            **share_entries("win_rate", self.won),
            **mean_entries("mean_cards", self.foundation_cards, bounds["mean_cards"]),
            **mean_entries("mean_points", self.points, bounds["mean_points"]),
            **mean_entries("mean_money", self.money, bounds["mean_money"]),
            "seconds": self.seconds,
            **({"seeds": [each.summary for each in self.seeds]} if self.seeds else {}),
        }

    def difference(self, baseline: "Results") -> dict[str, Any]:
        """The means of `summary` less the baseline's, with intervals from pairing deal by deal."""
        if self.deals != baseline.deals:
            raise ValueError("results can only be paired if they are for the same deals, in order")
        entries: dict[str, Any] = {"from": baseline.name}
        ours, theirs = score_bounds(self.rules), score_bounds(baseline.rules)
        for key, score in SCORES.items():
            bounds = ours[key][0] - theirs[key][1], ours[key][1] - theirs[key][0]
            entries |= mean_entries(key, score(self), bounds, score(baseline))
        return entries


def together(name: str, seeds: Sequence[Results]) -> Results:
    """The results of a sweep, from those of its seeds on the same deals."""
    cards = np.stack([each.foundation_cards for each in seeds])
    outcome, seconds = np.stack([each.outcome for each in seeds]), sum(e.seconds for e in seeds)
    fair, first = all(each.fair for each in seeds), seeds[0]
    return Results(name, fair, first.rules, first.deals, cards, outcome, seconds, tuple(seeds))


# Each mean of a summary, and the value of each deal that it is the mean of.
SCORES: dict[str, Callable[[Results], NDArray[Any]]] = {
    "win_rate": lambda results: results.won.view(np.int8),
    "mean_cards": lambda results: results.foundation_cards,
    "mean_points": lambda results: results.points,
    "mean_money": lambda results: results.money,
}


def score_bounds(rules: Rules) -> dict[str, Interval]:
    """The least and the greatest that each of SCORES can be."""
    money = money_by_cards(rules)[1:]
    return {
        "win_rate": (0, 1),
        "mean_cards": (1, len(money)),
        "mean_points": (POINTS_PER_CARD, POINTS_PER_CARD * len(money)),
        "mean_money": (money.min(), money.max()),
    }
