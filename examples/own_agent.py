"""An agent of one's own, against the ladder.

From this folder, the command takes it too: canfield evaluate greedy own_agent:LookFirst
"""

import numpy as np
from numpy.typing import NDArray

import canfield_agents
from canfield_env import Rules, split_piles


class LookFirst:
    """Goes through the stock once to see it, and then plays like `greedy`."""

    name = "look first"
    observation = "piles"

    def __init__(self, rules: Rules) -> None:
        self.greedy = canfield_agents.load("greedy", rules)

    def act(self, observations: NDArray[np.uint8], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        looking = (split_piles(observations).passes == 0) & masks[:, 0]
        return np.where(looking, 0, self.greedy.act(observations, masks))


if __name__ == "__main__":
    mine = LookFirst(Rules.preset("classic"))
    # Each of the others is paired with the first, deal by deal.
    print(canfield_agents.compare([mine, "random", "greedy", "ppo"], deals=range(1000)))
