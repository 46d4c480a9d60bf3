"""Guided search: `rollout_search` with a trained network, for a player who moves the piles.

The search chooses a card action. That becomes the row's plan, which is followed draw by draw.
"""

import numpy as np

from canfield_agents.players.planner.plans import (
    NO_STEP,
    add_step,
    first_action,
    planned_macro,
)
from canfield_agents.players.policy import PolicyAgent
from canfield_agents.players.search.network_model import NetworkModel
from canfield_agents.players.search.rollout_search import Settings, search
from canfield_agents.players.search.steps import is_idle, list_steps
from canfield_env import Rules
from canfield_env.constants import CARD_ACTIONS, DRAW
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.rules.card_actions import NO_MACRO, card_macro, own_macro
from canfield_env.engine.rules.macros import NO_PLACE, make_macro
from canfield_env.engine.solve.search import MAX_DEPTH
from canfield_env.games import games_of
from canfield_env.rules import COLUMN_MOVES
from canfield_env.support import Array

_DEEPEST_BY_DEFAULT = 16
_SHUFFLES_A_BLOCK = 4096
_FEWEST_GAMES, _MOST_GAMES = 32, 256  # of a block; fewer make the network's batches too small


class GuidedSearch:
    """It is given games whose unseen cards are blanks."""

    def __init__(self, guide: PolicyAgent, rules: Rules, budget: int, depth: int | None) -> None:
        self.model, self.rules = NetworkModel(guide), rules
        if _allows_less(rules, guide.critic().rules):
            self.settings = Settings(budget, depth or MAX_DEPTH, td_lambda=1.0)
        else:
            depth = depth or min(2 + budget // 2, _DEEPEST_BY_DEFAULT)
            self.settings = Settings(budget, depth, td_lambda=1 - 1 / (depth + 2))
        self.games_at_once = min(max(_SHUFFLES_A_BLOCK // budget, _FEWEST_GAMES), _MOST_GAMES)

    def choose(self, games: Array, plans: Array, seeds: Array) -> Array:
        """An action for each game, which must be running. It keeps their plans."""
        actions = np.empty(len(games), np.int64)
        _follow_plans(games, plans, np.empty(CARD_ACTIONS, np.int64), actions)
        rows = np.flatnonzero(actions == NO_STEP)
        if len(rows):
            roots = games_of(games[rows], self.rules, "cards")
            chosen = search(self.model, roots, seeds[rows], self.settings)
            made = plans[rows]
            actions[rows] = begin_steps(games[rows], made, chosen)
            plans[rows] = made
        return actions


def _allows_less(rules: Rules, trained: Rules) -> bool:
    """Whether a critic would count on moves that these rules forbid.

    Its values then mislead, as under `casino`, where they are twice the truth. So the rollouts go
    on to the game's end.
    """
    return (
        COLUMN_MOVES.index(rules.column_moves) < COLUMN_MOVES.index(trained.column_moves)
        or (rules.passes or np.inf) < (trained.passes or np.inf)
        or rules.draw > trained.draw
    )


def begin_steps(games: Array, plans: Array, steps: Array) -> Array:
    """Make each game's step its plan, and give the first actions."""
    actions = np.empty(len(games), np.int64)
    _make_plans(games, plans, steps, actions)
    return actions


@kernel
def _make_plans(games: Array, plans: Array, steps: Array, actions: Array) -> None:
    for row in range(len(games)):
        game, macro = games[row], card_macro(games[row], steps[row])
        plans[row].size = 0
        add_step(plans[row], game, macro)
        actions[row] = first_action(game, macro)


@kernel
def _follow_plans(games: Array, plans: Array, steps: Array, actions: Array) -> None:
    """Fill `actions` with each game's action, or with NO_STEP where that takes a search."""
    for row in range(len(games)):
        game = games[row]
        macro = own_macro(game)
        if macro == NO_MACRO or is_idle(game, macro):
            macro = planned_macro(plans[row], game)
        if macro == NO_STEP:
            size = list_steps(game, steps)
            if size == 0:  # the game is lost, and drawing ends it
                macro = make_macro(NO_PLACE, DRAW)
            elif size == 1:
                macro = card_macro(game, steps[0])
        actions[row] = NO_STEP if macro == NO_STEP else first_action(game, macro)
