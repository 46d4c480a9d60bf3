"""The fair expert: which move it would make, and how many cards another move gives away.

The planner's values propose moves, and rollouts on shuffles of the unseen cards decide. It is
given only `piles` observations, so no judgement can depend on a card that the player had not seen.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.players.planner.agent import PlannerAgent, shipped_planner
from canfield_agents.players.planner.weights import shipped_weights
from canfield_env import Game, Games, Rules, solve
from canfield_env.constants import DECK
from canfield_env.piles import count_unseen
from canfield_env.rules import is_same_game
from canfield_env.solver import Verdict
from canfield_env.support import Array

DEFAULT_SHUFFLES = 192
LEAST_SHUFFLES, MOST_SHUFFLES = 32, 16_384
# These were chosen on validation deals.
_JUDGING_PER_CHOOSING = 4  # shuffles that judge the expert's move, for each one that chooses it
_RIVALS = 2  # moves that may compete with the one played
_LEAD = 0.5  # cards by which the planner must prefer a rival
# The planner's nodes in a rollout, for up to so many unseen cards. With few left, the shuffles are
# so alike that a weak player's slips would not average out; and the rollouts are short.
_ROLLOUT_NODES = {4: 512, 12: 64, 52: 16}
_SOLVER_NODES = 10_000  # for the end of a rollout
DEDUCIBLE = 1  # the last unseen card is known too
MISTAKE_CARDS = 1.0
MISTAKE_ERRORS = 2.0


@dataclass(frozen=True)
class Gap:
    """The foundation cards by which one move did better than another, on the same shuffles."""

    cards: float = 0.0
    standard_error: float = 0.0

    @staticmethod
    def between(better: Array, worse: Array) -> "Gap":
        gaps = better - worse
        return Gap(float(gaps.mean()), float(gaps.std(ddof=1)) / math.sqrt(len(gaps)))

    @property
    def is_clear(self) -> bool:
        """Whether it is a card or more, and more than noise would explain."""
        return self.cards >= max(MISTAKE_CARDS, MISTAKE_ERRORS * self.standard_error)

    def __str__(self) -> str:
        if not self.standard_error:
            return f"{abs(self.cards):.0f}"
        return f"{abs(self.cards):.2f} ± {MISTAKE_ERRORS * self.standard_error:.2f}"


@dataclass(frozen=True)
class Alternative:
    """A third move: what it gains on the one played, and what it loses to the expert's."""

    action: int
    gain: Gap
    shortfall: Gap


@dataclass(frozen=True)
class Decision:
    """A move that was not forced, as it was judged.

    Attributes:
        move: its number, from 1.
        cost: what the expert's move gains on it.
        alternatives: every other legal move, at least if it is a mistake.
        verdicts: the solver's, on the game after some legal moves; at a mistake, after each.
        is_known: whether the player knew every card. If not, the verdicts are only hindsight.
    """

    move: int
    action: int
    expert_action: int
    cost: Gap
    alternatives: tuple[Alternative, ...] = ()
    verdicts: tuple[tuple[int, Verdict], ...] = ()
    is_known: bool = False

    @property
    def verdict(self) -> Verdict | None:
        """On the game after the move played, if the player knew every card."""
        return dict(self.verdicts)[self.action] if self.is_known else None

    @property
    def is_mistake(self) -> bool:
        """Whether its cost is clear. With every card known, a move that may yet win is none."""
        return self.cost.is_clear and self.verdict in (None, "unwinnable")

    @property
    def winning_moves(self) -> tuple[int, ...]:
        """Those that were proved to win, if the player knew every card and gave the win away."""
        if self.verdict != "unwinnable":
            return ()
        return tuple(action for action, verdict in self.verdicts if verdict == "winnable")

    @property
    def better_moves(self) -> tuple[int, ...]:
        return self.winning_moves or (self.expert_action,)

    def to_dict(self) -> dict[str, Any]:
        return {
            "move": self.move,
            "action": self.action,
            "expert_action": self.expert_action,
            "cost": self.cost.cards,
            "standard_error": self.cost.standard_error,
            "mistake": self.is_mistake,
            "verdict": self.verdict,
        }


class Expert:
    """Judges moves under one set of rules. `shuffles` is how many go into each cost."""

    def __init__(self, rules: Rules, shuffles: int = DEFAULT_SHUFFLES) -> None:
        self._rules, self._shuffles = rules, shuffles
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # see `caveat`
            self._planner = shipped_planner(rules)
            self._rollout_planners = {
                unseen: shipped_planner(rules, nodes) for unseen, nodes in _ROLLOUT_NODES.items()
            }

    def values(self, piles: Array) -> NDArray[np.float64]:
        """The expected foundation cards after each action: (n, actions), NaN if illegal."""
        return self._planner.values(piles)

    def judge(self, piles: Array, values: Array, played: int, move: int) -> Decision:
        """Judge the move of that number, given the position's `piles` and its row of `values`.

        Whichever move does best on some shuffles is flattered by them. So the cost is measured on
        fresh ones, which makes it unbiased, and also lets it come out below zero.
        """
        rng = np.random.default_rng(piles.tolist())
        best = self._choose(piles, values, played, rng)
        if best == played:
            return Decision(move, played, played, Gap())
        shuffled = self._shuffle(piles, self._shuffles, rng)
        best_cards, played_cards = self._roll_out(shuffled, [best, played])
        cost = Gap.between(best_cards, played_cards)
        legal = np.flatnonzero(~np.isnan(values)).tolist()
        others = [action for action in legal if action not in (best, played)]
        if not cost.is_clear or not others:
            return Decision(move, played, best, cost)
        alternatives = tuple(
            Alternative(action, Gap.between(cards, played_cards), Gap.between(best_cards, cards))
            for action, cards in zip(others, self._roll_out(shuffled, others), strict=True)
        )
        return Decision(move, played, best, cost, alternatives)

    def play_out(self, positions: Sequence[Game]) -> list[int]:
        """The foundation cards with which the planner ends each of these games."""
        if not positions:
            return []
        games = Games.from_games(positions)
        _play_to_the_end(games, self._planner)
        return list(games.foundation_cards.tolist())

    def _choose(self, piles: Array, values: Array, played: int, rng: np.random.Generator) -> int:
        ranked = np.argsort(-values, kind="stable")[:_RIVALS].tolist()
        moves = [played, *(each for each in ranked if values[each] > values[played] + _LEAD)]
        if len(moves) == 1:
            return played
        shuffled = self._shuffle(piles, self._shuffles // _JUDGING_PER_CHOOSING, rng)
        # Few shuffles are noisy and the planner's values can be wrong, so both have a say.
        scores = self._roll_out(shuffled, moves).mean(axis=1) + values[moves]
        return moves[int(np.argmax(scores))]

    def _shuffle(self, piles: Array, shuffles: int, rng: np.random.Generator) -> Games:
        return Games.from_piles(np.tile(piles, (shuffles, 1)), self._rules, rng)

    def _roll_out(self, shuffled: Games, moves: Sequence[int]) -> NDArray[np.int64]:
        """The final foundation cards after each move, on each shuffle: (moves, shuffles)."""
        keys = np.array([shuffled[row].key() for row in range(len(shuffled))])
        _, distinct, repeats = np.unique(keys, return_index=True, return_inverse=True)
        shuffled, size = shuffled[distinct], len(distinct)
        games = shuffled[np.tile(np.arange(size), len(moves))]
        for index, move in enumerate(moves):
            games[index * size : (index + 1) * size] = self._play_alike(shuffled, move)
        unseen = count_unseen(shuffled[0].observe())
        planner = next(each for most, each in self._rollout_planners.items() if unseen <= most)
        known, cards = _play_to_the_end(games, planner), games.foundation_cards.copy()
        for row, game in known.items():  # where the planner's slip is no fault of the move
            if cards[row] < DECK and solve(game, max_nodes=_SOLVER_NODES).verdict == "winnable":
                cards[row] = DECK
        return cards.reshape(len(moves), size)[:, repeats]

    def _play_alike(self, shuffled: Games, move: int) -> Games:
        """Make a move in copies of the games, and play on until a new card tells them apart.

        Up to there one search serves every shuffle, so the planner can afford its full depth.
        """
        games = shuffled.copy()
        self._planner.reset([0])
        while True:
            games.play(np.full(len(games), move))
            seen = games.observe()
            if games.is_over.any() or (seen != seen[0]).any():
                return games
            move = int(self._planner.act(seen[:1], games[:1].masks())[0])


def _play_to_the_end(games: Games, planner: PlannerAgent) -> dict[int, Game]:
    """Gives the first position in which the planner knew every card, for the rows that had one."""
    known: dict[int, Game] = {}
    is_waiting = np.ones(len(games), np.bool_)
    planner.reset(np.zeros(len(games), np.int64))
    while not games.is_over.all():
        seen = games.observe()
        for row in np.flatnonzero(is_waiting & (count_unseen(seen) <= DEDUCIBLE)).tolist():
            known[row], is_waiting[row] = games[row], False
        games.play(planner.act(seen, games.masks()))
    return known


def caveat(rules: Rules) -> str | None:
    """What a reader must know, if no planner is shipped for these rules."""
    trained = shipped_weights(rules).rules
    if is_same_game(trained, rules):
        return None
    return (
        f"The expert's planner was trained under other rules, {trained}. "
        f"Under {rules} it may overlook more mistakes."
    )
