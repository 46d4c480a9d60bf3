"""The ceiling: a player who sees every card."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.agent import Actions
from canfield_agents.players.baselines import GreedyAgent
from canfield_env import Game, solve
from canfield_env.deals.deal import DealLike
from canfield_env.rules import RulesLike
from canfield_env.solver import DEFAULT_NODES, check_nodes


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
