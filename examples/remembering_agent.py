"""The memory track can be solved: this agent rebuilds, from what it is shown, all that was seen.

With the planner behind it, it plays the planner's own games. A search is outside the tracks, so
this is a proof and not an entry.

Usage: python examples/remembering_agent.py [DEALS]
"""

import sys
from typing import Any

import numpy as np

import canfield_agents

EMPTY, UNSEEN = 52, 53
TALON, WASTE_SIZE = slice(65, 99), 104  # in the observation `piles`


class Memory:
    """The talon keeps its order, and loses cards only from the top of the waste."""

    def __init__(self, rows: int) -> None:
        self._talon = np.full((rows, 34), UNSEEN, np.uint8)
        self._waste_size = np.zeros(rows, int)

    def forget(self, rows: Any) -> None:
        self._talon[rows], self._waste_size[rows] = UNSEEN, 0

    def recall(self, piles: Any) -> Any:
        """What `memory=True` shows in place of these observations. It must be given every one."""
        shown, whole = piles[:, TALON], piles.copy()
        gone = (shown == EMPTY).sum(axis=1) - (self._talon == EMPTY).sum(axis=1)
        slots = np.arange(34)
        moved = slots + gone[:, None] * (slots >= (self._waste_size - gone)[:, None])
        known = np.take_along_axis(self._talon, moved.clip(max=33), axis=1)
        whole[:, TALON] = self._talon = np.where(shown == UNSEEN, known, shown)
        self._waste_size = piles[:, WASTE_SIZE].astype(int)
        return whole


class Remembering:
    """It sees the memory track's observations, and shows `player` what a perfect memory holds."""

    name = "remembering"
    observation, memory, auto_draw = "piles", False, False

    def __init__(self, player: Any) -> None:
        self._player, self.games_at_once = player, player.games_at_once

    def reset(self, seeds: Any) -> None:
        self._player.reset(seeds)
        self._memory = Memory(len(seeds))

    def act(self, observations: Any, masks: Any) -> Any:
        return self._player.act(self._memory.recall(observations), masks)


if __name__ == "__main__":
    deals = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    for agent in (Remembering(canfield_agents.load("planner")), "planner"):
        print(canfield_agents.evaluate(agent, deals=deals))
