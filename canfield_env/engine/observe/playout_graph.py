"""The positions that the playouts from one game have reached.

Playouts often repeat each other's moves, or make them in another order. So each position is valued,
and its moves are listed and played, only once.
"""

from typing import NamedTuple

import numpy as np

from canfield_env.constants import COLUMNS
from canfield_env.engine.core.jit import inline
from canfield_env.engine.rules.macros import MAX_MACROS
from canfield_env.engine.rules.state import GAME, Array, Record

# A line has at most 47 moves onto a column, 51 up, and 102 of a whole column, each of which needs a
# column that was dealt, refilled or begun by one of the others.
LONGEST_LINE = 200
NOT_PLAYED = -1
_ROOM = 2048
_SLOT_BITS = 11

NODE = np.dtype([("value", np.int32), ("first", np.int32), ("size", np.int32)])
EDGE = np.dtype([("macro", np.int32), ("child", np.int32)])  # the macro has its priority


class Graph(NamedTuple):
    games: Array
    nodes: Array  # with each game's value, and where its edges are
    edges: Array
    slots: Array  # by hash, the last node that had it; stale entries do no harm
    sizes: Array  # of `nodes` and of `edges`


def make_graph() -> Graph:
    parts = np.empty(_ROOM, GAME), np.empty(_ROOM, NODE), np.empty(_ROOM * MAX_MACROS, EDGE)
    return Graph(*parts, np.zeros(2**_SLOT_BITS, np.int32), np.zeros(2, np.int64))


@inline
def forget(graph: Graph) -> None:
    graph.sizes[0], graph.sizes[1] = 0, 0


@inline
def make_room(graph: Graph, nodes: int) -> None:
    if graph.sizes[0] + nodes >= _ROOM:
        forget(graph)


@inline
def _counters(game: Record) -> int:
    sizes: int = game.waste_size << 8 | game.reserve_size
    packed: int = ((sizes << 8 | game.passes) << 8 | game.idle_passes) << 8 | game.part_moves
    return packed


@inline
def find(graph: Graph) -> int:
    """The node of the game that lies after the last node. If that is new, it is its own index.

    All of them come from one game, so the table and the counters say what is left of the piles.
    """
    new: int = graph.sizes[0]
    game = graph.games[new]
    mixed = game.foundations + _counters(game) * 0x51ED27
    for column in range(COLUMNS):
        mixed = (mixed + game.columns[column]) * 0x2545F4914F6CDD1D
    slot = (mixed >> (64 - _SLOT_BITS)) & (2**_SLOT_BITS - 1)
    known: int = graph.slots[slot]
    if known < new:
        other = graph.games[known]
        differences = (game.foundations ^ other.foundations) | (_counters(game) ^ _counters(other))
        for column in range(COLUMNS):
            differences |= game.columns[column] ^ other.columns[column]
        if differences == 0:
            return known
    graph.slots[slot] = new
    return new
