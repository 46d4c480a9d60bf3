"""The review of one game, move by move."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from canfield_agents.evaluation.records import Record
from canfield_agents.review.expert import Expert
from canfield_agents.review.hindsight import Hindsight, look_back
from canfield_env import Outcome, Rules

RESULTS = ("won", "unwinnable", "thrown_away", "unlucky", "unknown", "unfinished")
_MISTAKE_CARDS = 1.0
_MISTAKE_ERRORS = 2.0


@dataclass(frozen=True)
class Decision:
    """A move that was not forced. Moves count from 1, and the other fields are a `Judgement`'s."""

    move: int
    action: int
    expert_action: int
    cost: float
    standard_error: float

    @property
    def is_mistake(self) -> bool:
        """Whether it cost a card or more, and more than noise would explain."""
        return self.cost >= max(_MISTAKE_CARDS, _MISTAKE_ERRORS * self.standard_error)


@dataclass(frozen=True)
class GameReview:
    """One game, judged.

    Attributes:
        expected_cards: the planner's estimate of the final score, at the deal and after each move.
    """

    record: Record
    decisions: tuple[Decision, ...]
    expected_cards: tuple[float, ...]
    hindsight: Hindsight

    @property
    def cost(self) -> float:
        """The costs added up, those below zero too: leaving them out would count noise as cost."""
        return float(sum(each.cost for each in self.decisions))

    @property
    def result(self) -> str:
        """One of RESULTS. A game is thrown away by a mistake made while it could still be won."""
        if self.record.outcome in (Outcome.WON, Outcome.PLAYING):
            return "won" if self.record.outcome == Outcome.WON else "unfinished"
        winnable_until, lost_from = self.hindsight.winnable_until, self.hindsight.lost_from
        if winnable_until is None or lost_from is None:
            return self.hindsight.verdict
        first = next((each.move for each in self.decisions if each.is_mistake), None)
        if first is None or first > lost_from:
            return "unlucky"
        return "thrown_away" if first <= winnable_until + 1 else "unknown"

    def to_dict(self) -> dict[str, Any]:
        """An entry of `games` in the command's JSON."""
        record = self.record
        return {
            "agent": record.agent,
            "rules": record.rules.to_dict(),
            "deal": str(record.deal),
            "deal_number": -1 if record.deal.number is None else record.deal.number,
            "foundation_cards": record.foundation_cards,
            "outcome": record.outcome.name.lower(),
            "result": self.result,
            "cost": self.cost,
            "hindsight": vars(self.hindsight) | {"losing_move": self.hindsight.losing_move},
            "expected_cards": [round(cards, 2) for cards in self.expected_cards],
            "decisions": [vars(each) | {"mistake": each.is_mistake} for each in self.decisions],
        }


def review_game(record: Record, shuffles: int, max_nodes: int) -> GameReview:
    expert, positions = _expert(record.rules, shuffles), list(record.positions())
    piles = np.array([game.observe() for game in positions])
    values = expert.values(piles)
    decisions = tuple(
        Decision(at + 1, action, *expert.judge(piles[at], values[at], action))
        for at, action in enumerate(record.actions)
        if len(positions[at].legal_moves()) > 1
    )
    expected = tuple(
        float(game.foundation_cards if game.is_over else np.nanmax(row))
        for game, row in zip(positions, values, strict=True)
    )
    return GameReview(record, decisions, expected, look_back(positions, max_nodes))


@functools.lru_cache(maxsize=8)
def _expert(rules: Rules, shuffles: int) -> Expert:
    # `review_each` warns of rules that the planner was not trained for, once for all workers.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return Expert(rules, shuffles)
