"""Once at most one card is unseen, the player knows them all, and the solver's win is fair."""

import numpy as np

from canfield_agents.players.planner.plans import NO_STEP
from canfield_env import Game, Rules, solve
from canfield_env.piles import count_unseen
from canfield_env.support import Array

_LEAST_NODES = 100_000  # enough for each of 800 such positions of the validation deals


class Endgames:
    """Keeps each row's winning line by its positions, so the rows may change between calls."""

    def __init__(self, rules: Rules, max_nodes: int) -> None:
        self._rules, self._max_nodes = rules, max(max_nodes, _LEAST_NODES)
        self._lines: dict[int, dict[bytes, int]] = {}

    def forget(self) -> None:
        self._lines = {}

    def winning_actions(self, piles: Array, rows: Array) -> Array:
        """For each of these rows of `piles`, the next action of a proved win, or NO_STEP."""
        actions = np.full(len(rows), NO_STEP)
        for at in np.flatnonzero(count_unseen(piles[rows]) <= 1):
            row = int(rows[at])
            position = piles[row].astype(np.uint8).tobytes()
            if position not in self._lines.get(row, ()):
                self._lines[row] = self._line_from(piles[row])
            actions[at] = self._lines[row].get(position, NO_STEP)
        return actions

    def _line_from(self, piles: Array) -> dict[bytes, int]:
        game, line = Game.from_piles(piles, self._rules, rng=0), {}
        for action in solve(game, max_nodes=self._max_nodes).moves:
            line[game.observe().tobytes()] = action
            game.play(action)
        return line
