"""The memory track can be solved: this agent rebuilds, from what it is shown, all that was seen.

With the planner behind it, it plays the planner's own games. A search is outside the tracks, so
this is a proof and not an entry.

Usage: python examples/remembering_agent.py [DEALS]
"""

import sys
from typing import Any

import numpy as np

import canfield_agents
from canfield_env import split_piles

EMPTY, UNSEEN = 52, 53


def piles_of(cards: Any) -> Any:
    """The `piles` observation that a batch of `cards` observations stands for."""
    counts = np.rint(cards[:, 0, 19:] * (13, 34, 34, 12, 255, 2, 32, 3)).astype(np.uint8)
    reserve, talon, waste, base, *rest = counts.T
    piles = np.full((len(cards), 109), EMPTY, np.uint8)
    piles[:, :13][np.arange(13) < reserve[:, None]] = UNSEEN
    piles[:, 65:99][np.arange(34) < talon[:, None]] = UNSEEN
    piles[:, 99:103] = cards[:, :, 1].reshape(-1, 13, 4).sum(axis=1)
    piles[:, 103:] = np.stack([base, waste, *rest], axis=1)
    # The reserve, the waste, the stock and the columns: where each begins, and its scale of places.
    firsts, scales = np.array([[0, 65, 65, 13, 26, 39, 52], [12, 33, 33, 12, 12, 12, 12]])
    row, card, pile = np.nonzero(cards[:, :, 2:9])
    piles[row, firsts[pile] + np.rint(cards[row, card, 11] * scales[pile]).astype(int)] = card
    return piles


class Remembering:
    """It sees the memory track's observations, and shows `player` what a perfect memory holds."""

    name = "remembering"
    observation, memory, auto_draw = "cards", False, False

    def __init__(self, player: Any) -> None:
        self._player, self.games_at_once = player, player.games_at_once

    def reset(self, seeds: Any) -> None:
        self._player.reset(seeds)
        self._talon = np.full((len(seeds), 34), UNSEEN, np.uint8)
        self._waste_size = np.zeros(len(seeds), int)

    def recall(self, cards: Any) -> Any:
        """The talon keeps its order, and loses cards only from the top of the waste."""
        piles = piles_of(cards)
        shown = split_piles(piles)
        gone = (shown.talon == EMPTY).sum(axis=1) - (self._talon == EMPTY).sum(axis=1)
        slots = np.arange(34)
        moved = slots + gone[:, None] * (slots >= (self._waste_size - gone)[:, None])
        known = np.take_along_axis(self._talon, moved.clip(max=33), axis=1)
        piles[:, 65:99] = self._talon = np.where(shown.talon == UNSEEN, known, shown.talon)
        self._waste_size = shown.waste_size.astype(int)
        return piles

    def act(self, observations: Any, masks: Any) -> Any:
        return self._player.act(self.recall(observations), masks)


if __name__ == "__main__":
    deals = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    for agent in (Remembering(canfield_agents.load("planner")), "planner"):
        print(canfield_agents.evaluate(agent, deals=deals))
