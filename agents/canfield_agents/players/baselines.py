"""The floor and the ceiling: random and greedy play, and an oracle who sees every card."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_env import Game, solve, split_piles
from canfield_env import constants as ids
from canfield_env.actions import ACTION_KINDS
from canfield_env.constants import SUITS
from canfield_env.deals.deal import DealLike
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.rules import RulesLike
from canfield_env.solver import DEFAULT_NODES, check_nodes
from canfield_env.support import Array, checks


class RandomAgent(BuiltIn):
    """Uniform over the legal actions, of either kind."""

    name = "random"
    is_instant = True

    def __init__(self, rules: RulesLike, actions: str = "piles") -> None:
        super().__init__(rules)
        self.actions = checks.choice("actions", actions, ACTION_KINDS)

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        actions = np.zeros(len(masks), np.int64)
        pick_uniformly(masks, self._row_seeds(len(masks)), actions)
        return actions


_FIRST_TO_LAST = (
    ids.RESERVE_UP,
    *range(ids.RESERVE_TO, ids.COLUMN_TO),
    *range(ids.COLUMN_UP, ids.WASTE_TO),
    *range(ids.COLUMN_TO, ids.SPLIT),
    ids.WASTE_UP,
    *range(ids.WASTE_TO, ids.RESERVE_TO),
    ids.DRAW,
    *range(ids.SPLIT, ids.ALL_ACTIONS),
)
_LIKING = (ids.ALL_ACTIONS + 1 - np.argsort(_FIRST_TO_LAST)).astype(np.uint8)
_SOURCES, _TARGETS = np.transpose(ids.COLUMN_PAIRS)


class GreedyAgent(BuiltIn):
    """Reserve moves, then column moves, then the waste, then the draw; foundations first.

    It moves part of a column only when nothing else is legal.
    """

    name = "greedy"
    is_instant = True

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        liking = masks * _LIKING[: masks.shape[1]]
        if self.rules.column_moves == "runs":
            ranks = split_piles(observations).columns // SUITS
            is_part = ranks[:, _SOURCES, 0] >= ranks.min(axis=2)[:, _TARGETS]
            between = liking[:, ids.COLUMN_TO : ids.SPLIT]
            np.minimum(between, 1, out=between, where=is_part)
        actions: Actions = liking.argmax(axis=1)
        return actions


class OracleAgent(GreedyAgent):
    """Plays the solver's line, and greedily where there is none. It is not fair."""

    name = "oracle"
    auto_draw = False  # the solver's lines spell out every draw
    games_at_once = 64
    fair = is_instant = False
    searches = True

    def __init__(self, rules: RulesLike, max_nodes: int = DEFAULT_NODES) -> None:
        super().__init__(rules)
        self._max_nodes = check_nodes(max_nodes)
        self._lines: list[Iterator[int]] = []

    def see(self, deals: Iterable[DealLike | Game]) -> None:
        """Learn the deal or the puzzle of each row, before it moves. `evaluate` calls this."""
        self._lines = [iter(solve(d, self.rules, max_nodes=self._max_nodes).moves) for d in deals]

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        if len(self._lines) != len(masks):
            raise ValueError(
                "the oracle must first be shown one deal for each row: call see(deals)"
            )
        greedy = super()._choose(observations, masks).tolist()
        return np.array([next(*pair) for pair in zip(self._lines, greedy, strict=True)], np.int64)


@kernel
def pick_uniformly(masks: Array, states: Array, actions: Array) -> None:
    for row in range(len(masks)):
        legal = 0
        for action in range(masks.shape[1]):
            legal += masks[row, action]
        if legal > 1:  # so that a row's numbers do not depend on being asked about forced moves
            states[row], skip = next_below(states[row], legal)
        else:
            skip = 0
        for action in range(masks.shape[1]):
            skip -= masks[row, action]
            if skip < 0:
                actions[row] = action
                break
