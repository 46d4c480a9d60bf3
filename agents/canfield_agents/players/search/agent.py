"""Fair search: guess the unseen cards many times, and try each move with the solver."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.planner.plans import NO_STEP, PLAN
from canfield_agents.players.planner.weights import shipped_weights
from canfield_agents.players.search import guided_search, plain_search
from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.piles import rebuild_games
from canfield_env.support import Array, checks

MAX_WORK = 4_000_000  # a decision is one compiled call, during which Ctrl-C waits


class SearchAgent(BuiltIn):
    """Works from `piles` alone. The same seeds and observations give the same moves.

    Args:
        rules: the rules that it plays.
        budget: the most shuffles of the unseen cards that one decision may try.
        nodes: the solver's positions for each move on each shuffle.
        guided: try only the planner's best lines, which makes a small budget go much further.
    """

    name = "search"
    games_at_once = 4
    searches = True

    def __init__(
        self, rules: Rules | str, budget: int = 128, nodes: int = 1000, guided: bool = False
    ) -> None:
        super().__init__(rules)
        self._budget = checks.integer("budget", budget, 1, 100_000)
        self._nodes = checks.integer("nodes", nodes, 1, 100_000)
        self._guided = checks.flag("guided", guided)
        if self._budget * self._nodes > MAX_WORK:
            raise ValueError(f"budget * nodes must be at most {MAX_WORK:,}, not {budget * nodes:,}")
        self._intents, self._plans = np.zeros((0, 2), np.int64), np.zeros(0, PLAN)

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._intents, self._plans = np.zeros((0, 2), np.int64), np.zeros(0, PLAN)

    def values(self, observations: ArrayLike) -> NDArray[np.float64]:
        """Each legal action's estimated foundation cards at the end: (n, actions), NaN if illegal.

        The estimates are optimistic, since each shuffle is played on with all its cards known.
        """
        games = rebuild_games(observations, self.rules)
        space = plain_search.make_workspace(self._budget, for_values=True)
        values = np.full((len(games), action_count(self.rules)), np.nan)
        for row, seed in enumerate(self._row_seeds(len(games)).tolist()):
            plain_search.estimate(space, games, row, seed, self._nodes, values[row])
        return values

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        games = rebuild_games(observations, self.rules)
        if self._guided:
            return self._choose_guided(games)
        space = plain_search.make_workspace(self._budget)
        if len(self._intents) != len(games):
            self._intents = np.zeros((len(games), 2), np.int64)
        actions = np.zeros(len(games), np.int64)
        for row, seed in enumerate(self._row_seeds(len(games)).tolist()):
            actions[row] = plain_search.choose(
                space, games, row, seed, self._nodes, self._intents[row]
            )
        return actions

    def _choose_guided(self, games: Array) -> Actions:
        if len(self._plans) != len(games):
            self._plans = np.zeros(len(games), PLAN)
        plans, actions = self._plans, np.zeros(len(games), np.int64)
        guided_search.follow_plans(games, plans, actions)
        if rows := np.flatnonzero(actions == NO_STEP).tolist():
            space = guided_search.make_workspace(shipped_weights(self.rules).network, self._budget)
            for row in rows:
                seed = int(self._row_seeds(len(games))[row])
                actions[row] = guided_search.make_plan(space, games, plans, row, seed, self._nodes)
        return actions
