"""Best-first search over the moves that use seen cards."""

from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.blanks import (
    advance,
    advance_obviously,
    hide_unseen,
    shows_blank,
)
from canfield_agents.players.planner.value_features import ENCODING
from canfield_agents.players.planner.value_network import Activations, Network, estimate
from canfield_env.constants import DECK
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.looks import unseen_ahead
from canfield_env.engine.rules.macros import MAX_MACROS, list_macros
from canfield_env.engine.rules.moves import is_won
from canfield_env.engine.rules.state import GAME, Array, Record
from canfield_env.engine.solve.transpositions import ENTRY, KNOWN, clear_for, visit

MAX_NODES = 100_000
ROOT = 0
NODE = np.dtype(
    [
        ("parent", np.int64),
        ("macro", np.int64),  # which led here from the parent, before the obvious moves
        ("places", np.int64),  # of the talon, whose moves no other node covers
        ("estimate", np.float64),  # the network's
        ("value", np.float64),  # of a line that ends here
        ("best", np.int64),  # the node of the highest value among this and those below it
    ]
)
_INDEX_BITS = 20  # an entry of the queue is an estimate in fixed point, above a node's index


class Tree(NamedTuple):
    """A network, and the memory of one search."""

    network: Network
    activations: Activations
    games: Array
    nodes: Array
    queue: Array  # a binary heap of the nodes that are still to be expanded
    table: Array
    macros: Array


def make_tree(network: Network, budget: int) -> Tree:
    """Room for searches of up to `budget` positions."""
    width, units = network.hidden.shape
    room = budget + MAX_MACROS
    return Tree(
        network,
        Activations(np.zeros(1, ENCODING), np.zeros(width, np.int16), np.zeros(units, np.float32)),
        np.zeros(room, GAME),
        np.zeros(room, NODE),
        np.zeros(room, np.int64),
        np.zeros(1 << (2 * budget).bit_length(), ENTRY),
        np.zeros(MAX_MACROS, np.int64),
    )


@inline
def _push(queue: Array, size: int, entry: int) -> None:
    at = size
    while at > 0 and queue[(at - 1) >> 1] < entry:
        queue[at] = queue[(at - 1) >> 1]
        at = (at - 1) >> 1
    queue[at] = entry


@inline
def _pop(queue: Array, size: int) -> int:
    """Take out the greatest entry, and give its node."""
    greatest, last, at = queue[0], queue[size - 1], 0
    while 2 * at + 1 < size - 1:
        child = 2 * at + 1
        child += queue[child + 1] > queue[child]
        if queue[child] <= last:
            break
        queue[at], at = queue[child], child
    queue[at] = last
    return int(greatest & ((1 << _INDEX_BITS) - 1))


@inline
def _evaluate(tree: Tree, index: int, waiting: int) -> None:
    game, node = tree.games[index], tree.nodes[index]
    node.estimate = DECK if is_won(game) else estimate(tree.network, tree.activations, game)
    node.value, node.best = node.estimate, index
    _push(tree.queue, waiting, int(node.estimate * 2**24) << _INDEX_BITS | index)


@compiled
def grow(tree: Tree, start: Record, budget: int) -> tuple[int, int]:
    """Search from a game until about `budget` positions have been valued, or one is won.

    The game's face-down cards are not read. Gives the number of nodes, and the best to end a line
    at. A node that has been expanded, and has no unseen card to show, is worth only the cards that
    are up: whatever more can be had from it belongs to its children.
    """
    games, nodes, table = tree.games, tree.nodes, tree.table[: clear_for(tree.table, 2 * budget)]
    games[ROOT] = start
    hide_unseen(games[ROOT])
    advance_obviously(games[ROOT])
    nodes[ROOT].places = visit(table, games[ROOT])
    _evaluate(tree, ROOT, 0)
    size, waiting = 1, 1
    while waiting > 0 and (size < budget or size == 1):
        parent = _pop(tree.queue, waiting)
        waiting -= 1
        game = games[parent]
        if is_won(game):
            break
        if not shows_blank(game) and unseen_ahead(game) == 0:
            nodes[parent].value = count(game.foundations)
        for index in range(list_macros(game, nodes[parent].places, tree.macros)):
            games[size] = game
            child, node = games[size], nodes[size]
            advance(child, tree.macros[index])
            advance_obviously(child)
            node.parent, node.macro, node.places = parent, tree.macros[index], visit(table, child)
            if node.places != KNOWN:
                _evaluate(tree, size, waiting)
                size, waiting = size + 1, waiting + 1
    for index in range(size - 1, ROOT, -1):  # children come after their parents
        node, above = nodes[index], nodes[nodes[index].parent]
        if nodes[node.best].value > nodes[above.best].value:
            above.best = node.best
    return size, nodes[ROOT].best


@inline
def is_settled(tree: Tree, leaf: int) -> bool:
    """Whether the line to this node wins, or ends the game with nothing left to see."""
    game = tree.games[leaf]
    is_exact: bool = tree.nodes[leaf].value == count(game.foundations)
    return is_exact and not shows_blank(game) and unseen_ahead(game) == 0
