"""The planner as an agent, and as a teacher of any learner."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.planner.plans import PLAN, choose, value_actions, value_games
from canfield_agents.players.planner.tree import MAX_NODES, make_tree
from canfield_agents.players.planner.weights import PlannerWeights, shipped_weights
from canfield_env import Game, Games, Rules
from canfield_env.games import games_of
from canfield_env.piles import rebuild_games
from canfield_env.rules import as_rules, is_same_game
from canfield_env.support import checks

DEFAULT_NODES = 512
_NODES_A_CALL = 200_000  # Ctrl-C waits for a compiled call to return


class PlannerAgent(BuiltIn):
    """Plays the line over the seen cards that ends in the position that its network likes best.

    It works from `piles` alone and draws no random numbers. It keeps each row's plan, and checks
    it against the position at every call, so the rows may change between calls.

    Args:
        weights: the network.
        rules: the rules that it plays.
        name: what to call it in results.
        nodes: the positions that one search may value.

    Attributes:
        training: the settings, games and seconds of the run that made the weights.
    """

    searches = True

    def __init__(
        self,
        weights: PlannerWeights,
        rules: Rules | str,
        name: str = "planner",
        nodes: int = DEFAULT_NODES,
    ) -> None:
        super().__init__(rules)
        self.name, self.training, self._network = name, weights.training, weights.network
        self._nodes = checks.integer("nodes", nodes, 1, MAX_NODES)
        self._plans = np.zeros(0, PLAN)
        if not is_same_game(weights.rules, self.rules):
            warnings.warn(
                f"{name} uses weights that were trained under other rules, {weights.rules}; "
                f"it may play {self.rules} less well",
                stacklevel=2,
            )

    def reset(self, seeds: ArrayLike) -> None:
        """Forget the plans. The seeds make no difference."""
        super().reset(seeds)
        self._plans = np.zeros(0, PLAN)

    def values(self, observations: ArrayLike, actions: str = "piles") -> NDArray[np.float64]:
        """Each legal action's expected foundation cards at the end: (n, actions), NaN if illegal.

        Each action gets a search of its own, so this takes several times as long as `act`.

        Args:
            observations: `piles`.
            actions: the kind of the actions to value, `"piles"` or `"cards"`.
        """
        games = rebuild_games(observations, self.rules)
        tree = make_tree(self._network, self._nodes)
        masks = games_of(games, self.rules, actions).masks()
        values, by_card = np.full(masks.shape, np.nan), actions == "cards"
        for rows in _slices(len(games), 4 * self._nodes):
            value_actions(tree, games[rows], masks[rows], by_card, self._nodes, values[rows])
        return values

    def expected_cards(self, observations: ArrayLike) -> NDArray[np.float64]:
        """Each position's expected foundation cards at the end, from one search: (n,)."""
        games = rebuild_games(observations, self.rules)
        tree, values = make_tree(self._network, self._nodes), np.empty(len(games))
        for rows in _slices(len(games), self._nodes):
            value_games(tree, games[rows], self._nodes, values[rows])
        return values

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        games = rebuild_games(observations, self.rules)
        tree = make_tree(self._network, self._nodes)
        if len(self._plans) != len(games):
            self._plans = np.zeros(len(games), PLAN)
        actions = np.zeros(len(games), np.int64)
        for rows in _slices(len(games), self._nodes):
            choose(tree, games[rows], self._plans[rows], self._nodes, actions[rows])
        return actions


def _slices(rows: int, nodes_a_row: int) -> Iterator[slice]:
    step = max(_NODES_A_CALL // nodes_a_row, 1)
    return (slice(first, first + step) for first in range(0, rows, step))


def shipped_planner(rules: Rules | str, nodes: int = DEFAULT_NODES) -> PlannerAgent:
    """The planner with the shipped weights that are nearest to these rules."""
    return PlannerAgent(shipped_weights(as_rules(rules)), rules, nodes=nodes)


def move_values(games: Games | Game, nodes: int = DEFAULT_NODES) -> NDArray[np.float64]:
    """The foundation cards that the planner expects after each action: (n, actions).

    A masked action gets NaN. It reads only what a fair player with a perfect memory has seen.

    Args:
        games: such as `envs.unwrapped.games`, whose kind of actions it values. One `Game` gives one
            row.
        nodes: the positions that it may value for each action. 8 is enough to teach by.
    """
    if not isinstance(games, Games | Game):
        raise ValueError(f"move_values takes a Games, not {checks.brief(games)}")
    actions = games.actions if isinstance(games, Games) else "piles"
    return shipped_planner(games.rules, nodes).values(games.observe("piles"), actions)
