"""The review of one game, move by move."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from canfield_agents.evaluation.luck import luck_of
from canfield_agents.evaluation.records import Record
from canfield_agents.review.expert import Expert
from canfield_agents.review.hindsight import Hindsight, look_back, with_winning_moves
from canfield_env import Outcome, Rules

RESULTS = ("won", "unwinnable", "thrown_away", "unlucky", "unknown", "unfinished", "forfeit")
_BY_OUTCOME = {Outcome.WON: "won", Outcome.PLAYING: "unfinished", Outcome.FORFEIT: "forfeit"}
MISTAKE_CARDS = 1.0
MISTAKE_ERRORS = 2.0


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
        return self.cost >= max(MISTAKE_CARDS, MISTAKE_ERRORS * self.standard_error)


@dataclass(frozen=True)
class GameReview:
    """One game, judged.

    Attributes:
        expected_cards: the planner's estimate of the final score, at the deal and after each move.
        luck: of the cards that turned up, in foundation cards.
    """

    record: Record
    decisions: tuple[Decision, ...]
    expected_cards: tuple[float, ...]
    hindsight: Hindsight
    luck: float = 0.0

    @property
    def cost(self) -> float:
        """The costs added up, those below zero too: leaving them out would count noise as cost."""
        return float(sum(each.cost for each in self.decisions))

    @property
    def result(self) -> str:
        """One of RESULTS. A game is thrown away by a mistake made while it could still be won.

        Where nothing is hidden there is no luck, so any losing move is such a mistake.
        """
        if self.record.outcome in _BY_OUTCOME:
            return _BY_OUTCOME[self.record.outcome]
        winnable_until, lost_from = self.hindsight.winnable_until, self.hindsight.lost_from
        if winnable_until is None or lost_from is None:
            return self.hindsight.verdict
        if self.record.rules.visibility == "all":
            return "thrown_away"
        first = next((each.move for each in self.decisions if each.is_mistake), None)
        if first is None or first > lost_from:
            return "unlucky"
        return "thrown_away" if first <= winnable_until + 1 else "unknown"

    def to_dict(self) -> dict[str, Any]:
        """An entry of `games` in the command's JSON."""
        record, seen = self.record, self.hindsight
        return {
            "agent": record.agent,
            "rules": record.rules.to_dict(),
            "deal": str(record.deal),
            "deal_number": -1 if record.deal.number is None else record.deal.number,
            "foundation_cards": record.foundation_cards,
            "outcome": record.outcome.name.lower(),
            "result": self.result,
            "cost": self.cost,
            "luck": self.luck,
            "hindsight": vars(seen)
            | {"losing_move": seen.losing_move, "winning_moves": [*seen.winning_moves]},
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
    seen = with_winning_moves(look_back(positions, max_nodes), positions, max_nodes)
    return GameReview(record, decisions, expected, seen, luck_of(record))


@functools.lru_cache(maxsize=8)
def _expert(rules: Rules, shuffles: int) -> Expert:
    # `review_each` warns of rules that the planner was not trained for, once for all workers.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return Expert(rules, shuffles)
