"""The fair expert's value of every move, for any learner to be taught by."""

import numpy as np
from numpy.typing import NDArray

from canfield_agents.players.planner import DEFAULT_NODES, shipped_planner
from canfield_env import Game, Games
from canfield_env.support import checks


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
