"""Examples to learn from: sibling positions of one search, each scored on the same hidden cards.

They are its best position and up to three others. Their blanks are filled alike, and each is scored
by the next search and a short run of the solver.

What tells two lines apart is small beside the luck of the deal. That luck is the same for all the
siblings, so it cancels from their differences.
"""

from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.blanks import advance_obviously, play_on
from canfield_agents.players.planner.tree import Tree, grow, is_settled, make_tree
from canfield_agents.players.planner.value_features import ENCODING, MOST_ACTIVE, PADDING, encode
from canfield_agents.players.planner.value_network import Network
from canfield_env import Rules
from canfield_env.constants import DECK
from canfield_env.deals.deal import NO_DECKS
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import inline, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.engine.rules.dealing import fill_deck
from canfield_env.engine.rules.moves import lay_out
from canfield_env.engine.rules.state import GAME, Array
from canfield_env.engine.solve.brief import Scratch, make_scratch, search_briefly
from canfield_env.piles import blank_games

SIBLINGS = 4
_MOST_SEARCHES = 64  # in one game; later ones are not used
_CARDS_A_RESERVE_CARD = 5  # a line that digs deep into the reserve came close to a win
_NOISE_STEPS = 1024
_TAKEN = -1


class Examples(NamedTuple):
    """A row for each search of some games, in order. The first sibling is the one played."""

    positions: Array  # GAME (n, SIBLINGS), with blanks
    next_values: Array  # float32 (n, SIBLINGS): the best value of the search that follows
    solver_scores: Array  # float32 (n, SIBLINGS): how far a brief search with all cards known gets
    siblings: Array  # int64 (n,): how many there are; the rest of the row repeats the first
    is_last: Array  # bool (n,): whether the row ends its game


def play_deals(
    network: Network, rules: Rules, deals: range, nodes: int, solver_nodes: int, spread: float
) -> Examples:
    """Play each deal once. Siblings are mostly within `spread` cards of the best line's value."""
    room = len(deals) * _MOST_SEARCHES
    values, scores = np.zeros((2, room, SIBLINGS), np.float32)
    examples = Examples(
        np.zeros((room, SIBLINGS), GAME),
        values,
        scores,
        np.zeros(room, np.int64),
        np.zeros(room, bool),
    )
    tree, scratch, size = make_tree(network, nodes), make_scratch(), 0
    game, deck = blank_games(rules, 1), np.zeros(DECK, np.uint8)
    for first in range(0, len(deals), 8):
        codes = np.array(deals[first : first + 8], np.int64)
        size = _play(
            tree, scratch, game, deck, codes, NO_DECKS, nodes, solver_nodes, spread, examples, size
        )
    return Examples(*(each[:size] for each in examples))


@inline
def _pick_siblings(tree: Tree, size: int, best: int, spread: float, state: int, out: Array) -> int:
    """The best node, and then the best of the rest under ever more noise. Gives their number."""
    nodes, siblings, pick = tree.nodes, 0, best
    for sibling in range(SIBLINGS):
        out[sibling] = tree.games[best]
    while pick != _TAKEN and siblings < SIBLINGS:
        out[siblings], nodes[pick].best = tree.games[pick], _TAKEN
        siblings, pick, highest = siblings + 1, _TAKEN, -np.inf
        for index in range(size):
            state, noise = next_below(state, _NOISE_STEPS)
            score = nodes[index].estimate + spread * siblings * (noise / _NOISE_STEPS) ** 4
            if nodes[index].best != _TAKEN and score > highest:
                pick, highest = index, score
    return siblings


@kernel
def _play(
    tree: Tree,
    scratch: Scratch,
    games: Array,
    deck: Array,
    deals: Array,
    written: Array,
    nodes: int,
    solver_nodes: int,
    spread: float,
    examples: Examples,
    row: int,
) -> int:
    """Add the deals' examples from `row` on, and give the next free row."""
    for deal in deals:
        fill_deck(deck, deal, written)
        lay_out(games[0], deck)
        advance_obviously(games[0])
        size, best = grow(tree, games[0], nodes)
        for turn in range(_MOST_SEARCHES):
            if is_settled(tree, best):
                break
            positions, origin = examples.positions[row], local_copy(games[0])
            siblings = _pick_siblings(tree, size, best, spread, deal * 64 + turn, positions)
            for sibling in range(siblings - 1, -1, -1):  # the game goes on from the first
                games[0] = positions[sibling]
                play_on(games[0], origin)
                size, best = grow(tree, games[0], nodes)
                examples.next_values[row, sibling] = tree.nodes[best].value
                if solver_nodes > 0 and siblings > 1:
                    up, reserve = search_briefly(scratch, games[0], solver_nodes)
                    examples.solver_scores[row, sibling] = up - _CARDS_A_RESERVE_CARD * reserve
            examples.siblings[row] = siblings
            row += 1
        if row > 0:
            examples.is_last[row - 1] = True
    return row


def encode_positions(positions: Array) -> tuple[Array, Array]:
    """For games of any shape: their padded features (..., MOST_ACTIVE), and their cards up."""
    active = np.full((positions.size, MOST_ACTIVE), PADDING, np.uint16)
    up = np.zeros(positions.size, np.float32)
    _encode_all(positions.ravel(), np.zeros(1, ENCODING), active, up)
    return active.reshape(*positions.shape, MOST_ACTIVE), up.reshape(positions.shape)


@kernel
def _encode_all(games: Array, code: Array, active: Array, up: Array) -> None:
    for row in range(len(games)):
        for index in range(encode(games[row], code[0])):
            active[row, index] = code[0].active[index]
        up[row] = count(games[row].foundations)
