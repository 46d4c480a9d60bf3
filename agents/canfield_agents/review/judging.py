"""The review of one game: each decision's cost, and why the game ended as it did."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from canfield_agents.evaluation.luck import luck_of
from canfield_agents.evaluation.records import Record
from canfield_agents.review.endgame import judge_endgame
from canfield_agents.review.expert import Decision, Expert
from canfield_agents.review.hindsight import Hindsight, look_back
from canfield_env import Outcome, solve_moves
from canfield_env.actions import MOVES

RESULTS = ("won", "unwinnable", "thrown_away", "unlucky", "unknown", "unfinished", "forfeit")
REPLACED = "illegal choice"  # the kind of a move that the env made in place of one
_BY_OUTCOME = {Outcome.WON: "won", Outcome.PLAYING: "unfinished", Outcome.FORFEIT: "forfeit"}
_expert = functools.lru_cache(maxsize=8)(Expert)


@dataclass(frozen=True)
class GameReview:
    """One game, judged.

    Attributes:
        expected_cards: the final score to expect from good play, at the deal and after each move.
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

    def kind_of(self, decision: Decision) -> str:
        """Of the move played, such as `"waste to column"`."""
        return REPLACED if decision.move in self.record.replaced else MOVES[decision.action].kind

    @property
    def _last_chance(self) -> Decision | None:
        """The decision at the last position that is known to be winnable."""
        until = self.hindsight.winnable_until
        return next((each for each in self.decisions if each.move - 1 == until), None)

    @property
    def _knew_a_win(self) -> bool:
        return self._last_chance is not None and self._last_chance.is_known

    @property
    def result(self) -> str:
        """One of RESULTS. A game is thrown away by a mistake made while it could still be won.

        Once every card is known there is no luck, so any losing move is such a mistake.
        """
        if self.record.outcome in _BY_OUTCOME:
            return _BY_OUTCOME[self.record.outcome]
        winnable_until, lost_from = self.hindsight.winnable_until, self.hindsight.lost_from
        if winnable_until is None or lost_from is None:
            return self.hindsight.verdict
        if self._knew_a_win:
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
            how = "forfeit" if self.result == "forfeit" else "left"
            return f"The game could still be won when it was {how}."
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
        if self._knew_a_win:
            return f"Thrown away. {loss} Every card was known, so that is proved to be a mistake."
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
                "winning_moves": [move for each in self.decisions for move in each.winning_moves],
            },
            "expected_cards": [round(cards, 2) for cards in self.expected_cards],
            "decisions": [self.entry_of(each) for each in self.decisions],
        }

    def entry_of(self, decision: Decision) -> dict[str, Any]:
        return decision.to_dict() | {"replaced": decision.move in self.record.replaced}


def review_game(record: Record, shuffles: int, max_nodes: int) -> GameReview:
    expert, positions = _expert(record.rules, shuffles), list(record.positions())
    endgame = judge_endgame(record, positions, look_back(positions, max_nodes), expert, max_nodes)
    decisions, expected = [], []
    for at, game in enumerate(positions[: len(positions) - len(endgame.cards)]):
        piles = game.observe()
        (values,) = expert.values(piles[None])
        expected.append(float(game.foundation_cards if game.is_over else np.nanmax(values)))
        if at < len(record.actions) and len(game.legal_moves()) > 1:
            decision = expert.judge(piles, values, record.actions[at], move=at + 1)
            if decision.is_mistake and endgame.hindsight.verdict_at(at) != "unwinnable":
                decision = replace(decision, verdicts=tuple(solve_moves(game, max_nodes).items()))
            decisions.append(decision)
    return GameReview(
        record,
        decisions=(*decisions, *endgame.decisions),
        expected_cards=(*expected, *endgame.cards),
        hindsight=endgame.hindsight,
        luck=luck_of(record),
    )
