"""Fair search: guess the unseen cards many times, and try each move on every guess."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn, name_of
from canfield_agents.players.planner.plans import NO_STEP, PLAN
from canfield_agents.players.policy import PolicyAgent
from canfield_agents.players.search.endgame import Endgames
from canfield_agents.players.search.guided_search import GuidedSearch
from canfield_agents.players.search.plain_search import PlainSearch
from canfield_env import Rules
from canfield_env.engine.solve.search import MAX_DEPTH
from canfield_env.piles import rebuild_games
from canfield_env.support import checks

MAX_WORK = 4_000_000  # a decision is one compiled call, during which Ctrl-C waits


class SearchAgent(BuiltIn):
    """Works from `piles` alone. The same seeds and observations give the same moves.

    Args:
        rules: the rules that it plays.
        budget: the most shuffles of the unseen cards that one decision may try.
        nodes: the solver's positions for each move on each shuffle. Once at most one card is
            unseen, it has `budget * nodes` to find a win, or 100,000 if that is more.
        guide: the network whose rollouts score the moves, in place of the solver.
        depth: the steps of such a rollout. If None, it grows with the budget.
    """

    name = "search"
    searches = True

    def __init__(
        self,
        rules: Rules | str,
        budget: int,
        nodes: int,
        guide: object = None,
        depth: int | None = None,
    ) -> None:
        super().__init__(rules)
        budget = checks.integer("budget", budget, 1, 100_000)
        nodes = checks.integer("nodes", nodes, 1, 100_000)
        if budget * nodes > MAX_WORK:
            raise ValueError(f"budget * nodes must be at most {MAX_WORK:,}, not {budget * nodes:,}")
        self._search: PlainSearch | GuidedSearch
        if guide is None:
            if depth is not None:
                raise ValueError("depth is that of a network's rollouts, so it needs guided=true")
            self._search = PlainSearch(budget, nodes)
        else:
            policy = _checked_guide(guide)
            depth = None if depth is None else checks.integer("depth", depth, 1, MAX_DEPTH)
            self._search = GuidedSearch(policy, self.rules, budget, depth)
            self.training, self.trained_rules = policy.training, policy.trained_rules
        self.games_at_once = self._search.games_at_once
        self._endgames, self._plans = Endgames(self.rules, budget * nodes), np.zeros(0, PLAN)

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._endgames.forget()
        self._plans = np.zeros(0, PLAN)

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        games, seeds = rebuild_games(observations, self.rules), self._row_seeds(len(masks))
        if len(self._plans) != len(games):
            self._plans = np.zeros(len(games), PLAN)
        actions: Actions = masks.argmax(axis=1)
        rows = np.flatnonzero(masks.sum(axis=1) > 1)
        actions[rows] = self._endgames.winning_actions(observations, rows)
        rows = np.flatnonzero(actions == NO_STEP)
        plans = self._plans[rows]
        actions[rows] = self._search.choose(games[rows], plans, seeds[rows])
        self._plans[rows] = plans
        return actions


def _checked_guide(guide: object) -> PolicyAgent:
    if not isinstance(guide, PolicyAgent) or guide.actions != "cards" or guide.is_recurrent:
        raise ValueError(
            f"{name_of(guide)} cannot guide a search, which takes a trained network with card "
            "actions and no recurrent state, such as ppo-cards or a run of canfield train"
        )
    return guide
