"""A search of a few positions, which scores a game by how far it gets."""

import threading
from typing import NamedTuple

import numpy as np

from canfield_env.constants import PLAYING
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled
from canfield_env.engine.rules.state import GAME, Array, Record
from canfield_env.engine.rules.unseen import reveal_all
from canfield_env.engine.solve.relaxation import RELAXED, RELAXED_SLOTS
from canfield_env.engine.solve.search import CURSOR, FRAME, MAX_DEPTH, explore
from canfield_env.engine.solve.transpositions import ENTRY, clear_for

_RELAXATION_RESTS = 1001  # positions; in a shorter search it costs more than it saves
_kept = threading.local()


class Scratch(NamedTuple):
    """The memory of brief searches."""

    line: Array
    frames: Array
    table: Array
    relaxed: Array
    cursor: Array


def make_scratch() -> Scratch:
    """This thread's scratch. It is kept, since zeroing its megabytes costs more than many moves."""
    if not hasattr(_kept, "scratch"):
        _kept.scratch = Scratch(
            np.zeros(MAX_DEPTH, GAME),
            np.zeros(MAX_DEPTH, FRAME),
            np.zeros(2**16, ENTRY),
            np.zeros(RELAXED_SLOTS + 1, RELAXED),
            np.zeros(1, CURSOR),
        )
    scratch: Scratch = _kept.scratch
    return scratch


@compiled
def search_briefly(scratch: Scratch, game: Record, nodes: int) -> tuple[int, int]:
    """The most cards up and the smallest reserve within `nodes` positions with all cards known."""
    at = scratch.cursor[0]
    at.most_up, at.least_reserve = count(game.foundations), game.reserve_size
    if game.outcome == PLAYING:
        scratch.line[0] = game
        reveal_all(scratch.line[0])
        at.depth, at.nodes, at.untested, at.misses, at.next_test = 0, 0, 0, 0, _RELAXATION_RESTS
        table = scratch.table[: clear_for(scratch.table, nodes)]
        explore(scratch.line, scratch.frames, table, scratch.relaxed, at, nodes)
    return at.most_up, at.least_reserve
