"""Several depth-first searches that take turns on one transposition table.

A single search can spend millions of positions below one bad early move. So after each turn, a line
hands its earliest untried moves to a new line. Every move still belongs to exactly one line, so the
game is lost only when all lines have ended, and a lost game costs about as much as with one.
"""

from typing import NamedTuple

import numpy as np

from canfield_env.engine.rules.state import GAME, Array
from canfield_env.engine.solve.search import CURSOR, FRAME, MAX_DEPTH


class Line(NamedTuple):
    """The stack of one depth-first search."""

    games: Array
    frames: Array
    cursor: Array

    @staticmethod
    def starting_at(game: Array) -> "Line":
        line = Line(np.empty(MAX_DEPTH, GAME), np.empty(MAX_DEPTH, FRAME), np.zeros(1, CURSOR))
        line.games[0] = game
        return line

    @property
    def depth(self) -> int:
        return int(self.cursor["depth"][0])

    @property
    def nodes(self) -> int:
        """A clock that runs with this line's positions. A new line takes its time from the old."""
        return int(self.cursor["nodes"][0])

    def split(self) -> "Line | None":
        """Give the untried moves of the earliest position that has any to a new line.

        That line starts one step further, where the table sends it straight back.
        """
        open_levels = np.flatnonzero(self.frames["left"][: max(self.depth - 1, 0)])
        if len(open_levels) == 0:
            return None
        depth, other = open_levels[0] + 1, Line.starting_at(self.games[0])
        other.games[: depth + 1], other.frames[:depth] = (
            self.games[: depth + 1],
            self.frames[:depth],
        )
        other.cursor[:] = self.cursor
        other.cursor["depth"], other.cursor["untested"] = (
            depth,
            min(self.cursor["untested"][0], depth),
        )
        self.frames["left"][depth - 1] = 0
        return other
