"""Fair search: guess the unseen cards many times, and try the planner's best lines on each."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players import search_kernels as kernels
from canfield_agents.players.planner.network import Network
from canfield_agents.players.planner.plans import NO_STEP, PLAN
from canfield_agents.players.planner.weights import shipped_weights
from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.engine.solve.brief import make_scratch
from canfield_env.piles import rebuild_games
from canfield_env.support import checks

MAX_WORK = 4_000_000  # a decision is one compiled call, during which Ctrl-C waits


@functools.lru_cache(maxsize=4)
def _network(rules: Rules) -> Network:
    return shipped_weights(rules).network


class SearchAgent(BuiltIn):
    """Works from `piles` alone. The same seeds and observations give the same moves.

    Args:
        rules: the rules that it plays.
        budget: the most shuffles of the unseen cards that one decision may try.
        nodes: the solver's positions for each candidate on each shuffle.
    """

    name = "search"
    games_at_once = 8
    searches = True
    _plans = np.zeros(0, PLAN)  # a default, since pickles of release 1.0 have none

    def __init__(self, rules: Rules | str, budget: int = 128, nodes: int = 1000) -> None:
        super().__init__(rules)
        self._budget = checks.integer("budget", budget, 1, 100_000)
        self._nodes = checks.integer("nodes", nodes, 1, 100_000)
        if self._budget * self._nodes > MAX_WORK:
            raise ValueError(f"budget * nodes must be at most {MAX_WORK:,}, not {budget * nodes:,}")

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._plans = np.zeros(0, PLAN)

    def values(self, observations: ArrayLike) -> NDArray[np.float64]:
        """Each legal action's estimated foundation cards at the end: (n, actions), NaN if illegal.

        The estimates are optimistic, since each shuffle is played on with all its cards known.
        """
        games = rebuild_games(observations, self.rules)
        scratch = make_scratch()
        values = np.full((len(games), action_count(self.rules)), np.nan)
        for row, seed in enumerate(self._row_seeds(len(games)).tolist()):
            kernels.estimate(scratch, games, row, seed, self._budget, self._nodes, values[row])
        return values

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        games = rebuild_games(observations, self.rules)
        if len(self._plans) != len(games):
            self._plans = np.zeros(len(games), PLAN)
        actions, seeds = np.zeros(len(games), np.int64), self._row_seeds(len(games)).tolist()
        kernels.follow_plans(games, self._plans, actions)
        if rows := np.flatnonzero(actions == NO_STEP).tolist():
            space = kernels.make_workspace(_network(self.rules), self._budget)
            for row in rows:
                seed = seeds[row]
                actions[row] = kernels.make_plan(space, games, self._plans, row, seed, self._nodes)
        return actions
