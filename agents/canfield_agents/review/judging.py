"""The review of one game: each decision's cost, and why the game ended as it did."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from canfield_agents.evaluation.luck import luck_of
from canfield_agents.evaluation.records import Record
from canfield_agents.review.expert import Decision, Expert
from canfield_agents.review.hindsight import Hindsight, look_back, with_winning_moves
from canfield_env import Outcome

RESULTS = ("won", "unwinnable", "thrown_away", "unlucky", "unknown", "unfinished", "forfeit")
_BY_OUTCOME = {Outcome.WON: "won", Outcome.PLAYING: "unfinished", Outcome.FORFEIT: "forfeit"}
_expert = functools.lru_cache(maxsize=8)(Expert)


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
        return float(sum(each.cost.cards for each in self.decisions))

    @property
    def mistakes(self) -> list[Decision]:
        return [each for each in self.decisions if each.is_mistake]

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
        if not self.mistakes or self.mistakes[0].move > lost_from:
            return "unlucky"
        return "thrown_away" if self.mistakes[0].move <= winnable_until + 1 else "unknown"

    @property
    def story(self) -> str:
        """Why the game has its result."""
        seen = self.hindsight
        if self.result == "won":
            return "The deal was winnable, and was won."
        if seen.verdict == "unknown":
            return "The solver could not tell whether this deal can be won."
        if seen.verdict == "unwinnable":
            return "Unwinnable: no play could have won this deal."
        until = seen.winnable_until or 0
        if seen.lost_from is None and until == len(self.record.actions):
            return "The game could still be won when it was left."
        if seen.lost_from is None:
            return f"The game could still be won after {until} moves. The solver can tell no more."
        loss = f"The deal was winnable until move {seen.losing_move} lost it."
        if seen.losing_move is None:
            loss = (
                f"The deal was winnable. One of moves {until + 1} to {seen.lost_from} lost it; the "
                "solver could not tell which."
            )
        if self.result == "unlucky":
            return f"Unlucky. {loss} Up to there the player made no mistake, by what it could know."
        if self.result != "thrown_away":
            return loss
        if self.record.rules.visibility == "all":
            return f"Thrown away. {loss} Nothing was hidden, so that is proved to be a mistake."
        first = self.mistakes[0].move
        return f"Thrown away. Move {first} was a mistake while the game could still be won. {loss}"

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
            "hindsight": {
                "verdict": seen.verdict,
                "winnable_until": seen.winnable_until,
                "lost_from": seen.lost_from,
                "losing_move": seen.losing_move,
                "winning_moves": list(seen.winning_moves),
            },
            "expected_cards": [round(cards, 2) for cards in self.expected_cards],
            "decisions": [each.to_dict() for each in self.decisions],
        }


def review_game(record: Record, shuffles: int, max_nodes: int) -> GameReview:
    expert, positions = _expert(record.rules, shuffles), list(record.positions())
    seen = with_winning_moves(look_back(positions, max_nodes), positions, max_nodes)
    piles = np.array([game.observe() for game in positions])
    values = expert.values(piles)
    decisions = []
    for at, action in enumerate(record.actions):
        if len(positions[at].legal_moves()) > 1:
            decision = expert.judge(piles[at], values[at], action, move=at + 1)
            if decision.move == seen.losing_move:
                decision = replace(decision, winning_moves=seen.winning_moves)
            decisions.append(decision)
    expected = tuple(
        float(game.foundation_cards if game.is_over else np.nanmax(row))
        for game, row in zip(positions, values, strict=True)
    )
    return GameReview(record, tuple(decisions), expected, seen, luck_of(record))
