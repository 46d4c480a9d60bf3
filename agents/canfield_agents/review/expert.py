"""The fair expert: which move it would make, and how many cards another move gives away.

The planner's values propose moves, and rollouts on shuffles of the unseen cards decide. It is
given only `piles` observations, so nothing here can depend on a card that the player had not seen.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.loading import BUILT_IN
from canfield_env import Games, Rules
from canfield_env.piles import count_unseen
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


class Judgement(NamedTuple):
    """The expert's move, and the cost of the move played with its standard error, in cards."""

    expert_action: int
    cost: float = 0.0
    standard_error: float = 0.0


class Expert:
    """Judges moves under one set of rules. `shuffles` is how many go into each cost."""

    def __init__(self, rules: Rules, shuffles: int = DEFAULT_SHUFFLES) -> None:
        self._rules, self._shuffles = rules, shuffles
        self._planner = BUILT_IN["planner"](rules)
        self._rollout_planners = {
            unseen: BUILT_IN["planner"](rules, nodes=nodes)
            for unseen, nodes in _ROLLOUT_NODES.items()
        }

    def values(self, piles: Array) -> NDArray[np.float64]:
        """The expected foundation cards after each action: (n, actions), NaN if illegal."""
        values: NDArray[np.float64] = self._planner.values(piles)
        return values

    def judge(self, piles: Array, values: Array, played: int) -> Judgement:
        """Judge a move, given the position's `piles` and its row of `values`.

        Whichever move does best on some shuffles is flattered by them. So the cost is measured on
        fresh ones, which makes it unbiased, and also lets it come out below zero.
        """
        ranked = np.argsort(-values, kind="stable")[:_RIVALS].tolist()
        moves = [played, *(each for each in ranked if values[each] > values[played] + _LEAD)]
        if len(moves) == 1:
            return Judgement(played)
        rng = np.random.default_rng(piles.tolist())
        trial = self._roll_out(piles, moves, self._shuffles // _JUDGING_PER_CHOOSING, rng)
        # Few shuffles are noisy and the planner's values can be wrong, so both have a say.
        best = moves[int(np.argmax(trial.mean(axis=1) + values[moves]))]
        if best == played:
            return Judgement(played)
        better, worse = self._roll_out(piles, [best, played], self._shuffles, rng)
        gaps = better - worse
        return Judgement(best, float(gaps.mean()), float(gaps.std(ddof=1)) / math.sqrt(len(gaps)))

    def _roll_out(
        self, piles: Array, moves: Sequence[int], shuffles: int, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """The final foundation cards after each move, on the same shuffles: (moves, shuffles)."""
        shuffled = Games.from_piles(np.tile(piles, (shuffles, 1)), self._rules, rng)
        keys = np.array([shuffled[row].key() for row in range(shuffles)])
        _, distinct, repeats = np.unique(keys, return_index=True, return_inverse=True)
        shuffled, size = shuffled[distinct], len(distinct)
        games = shuffled[np.tile(np.arange(size), len(moves))]
        for index, move in enumerate(moves):
            games[index * size : (index + 1) * size] = self._play_alike(shuffled, move)
        unseen = count_unseen(piles)
        planner = next(each for most, each in self._rollout_planners.items() if unseen <= most)
        planner.reset(np.zeros(len(games), np.int64))
        while not games.is_over.all():
            games.play(planner.act(games.observe(), games.masks()))
        return games.foundation_cards.reshape(len(moves), size)[:, repeats]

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
