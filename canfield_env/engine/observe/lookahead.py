"""The `lookahead` observation: the features, and where each legal move leads over the seen cards.

Unseen cards are blanks that fit nowhere, and the noise of the playouts is fixed, so this is a
function of what the player knows.
"""

from typing import Any

import numpy as np

from canfield_env.constants import ALL_ACTIONS, COLUMNS, DECK, DRAW, UNSEEN
from canfield_env.engine.core.bits import count, lowest, only
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.engine.observe.features import FEATURES, describe
from canfield_env.engine.observe.playout_graph import (
    LONGEST_LINE,
    NOT_PLAYED,
    Graph,
    find,
    forget,
    make_room,
)
from canfield_env.engine.observe.playout_ranking import playout_priority
from canfield_env.engine.rules.cards import ALL_CARDS, rank_of
from canfield_env.engine.rules.legality import (
    has_choice,
    is_legal,
    legal_actions,
    places_of,
    playable_cards,
)
from canfield_env.engine.rules.macros import (
    MAX_MACROS,
    PRIORITY,
    list_macros,
    list_talon_macros,
    play_macro,
    play_obvious_moves,
    reachable_places,
)
from canfield_env.engine.rules.moves import is_won, move_cards
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import blank_unseen, seen_cards

PER_ACTION = 10
_CLOSENESS, _IS_BEST, _BEATS_DRAWING = range(PER_ACTION - 3, PER_ACTION)

PLAYOUTS = 4  # the first is greedy
NOISE = 50  # in units of priority

# The caller's scratch space: a Graph, COPIES games, and LISTS int64s.
_NOW, _AFTER, _BEST, COPIES = range(4)
_MACROS, _FIRST_MACROS, _VALUES = range(3)
LISTS = (3, max(MAX_MACROS, ALL_ACTIONS))
_NO_VALUE = -(10**6)


@inline
def _share(part: int, whole: int) -> np.float32:
    """`part / whole`, at most 1."""
    return np.float32(min(part, whole)) * np.float32(1 / whole)


@compiled
def _in_reach(game: Record, cards: int) -> int:
    return count(reachable_places(game) & places_of(game, cards))


@compiled
def _chance_of_a_move(game: Record, unseen: int) -> int:
    """About how likely an unseen card is to have a move, out of 32."""
    return 32 * count(playable_cards(game) & unseen) // (count(unseen) + 4)


@compiled
def _heuristic_value(game: Record, unseen: int) -> int:
    """A rough value of a position. The weights were fitted on validation deals."""
    value: int = 10 * count(game.foundations) - 100 * game.reserve_size + 10_000 * is_won(game)
    value += 22 * _in_reach(game, only(UNSEEN)) + 5 * _in_reach(game, playable_cards(game))
    if game.reserve_size > 0:
        value += 6 * _chance_of_a_move(game, unseen)
    for index in range(COLUMNS):
        column = game.columns[index]
        value += 4 * rank_of(min(lowest(column), DECK - 1)) + 60 * (column == 0)
    return value


@compiled
def _reach(graph: Graph, start: Record, macro: int, macros: Array, unseen: int) -> int:
    """The node after a macro, unless that is 0, and after the obvious moves that follow."""
    new = graph.sizes[0]
    graph.games[new] = start
    game, node = graph.games[new], graph.nodes[new]
    if macro:
        play_macro(game, macro)
    play_obvious_moves(game)
    found = find(graph)
    if found == new:
        node.value, node.first = _heuristic_value(game, unseen), graph.sizes[1]
        node.size = list_macros(game, reachable_places(game), macros)
        for index in range(node.size):
            edge = graph.edges[node.first + index]
            edge.macro = macros[index] + playout_priority(game, macros[index]) * PRIORITY
            edge.child = NOT_PLAYED
        graph.sizes[0], graph.sizes[1] = new + 1, node.first + node.size
    return found


@compiled
def _play_out(graph: Graph, copies: Array, macros: Array, unseen: int, to_beat: int) -> int:
    """Play on from _AFTER a few times. A position worth more than `to_beat` is kept as _BEST."""
    make_room(graph, PLAYOUTS * (LONGEST_LINE + 1))
    root = _reach(graph, copies[_AFTER], 0, macros, unseen)
    for playout in range(PLAYOUTS):
        at, state, branched = root, playout, False
        while True:
            node = graph.nodes[at]
            if node.value > to_beat:
                to_beat, copies[_BEST] = node.value, graph.games[at]
            if node.size == 0:
                break
            branched |= node.size > 1
            chosen = 0  # the macro with its noise, and below it its index
            for index in range(node.size):
                state, noise = next_below(state, NOISE if playout else 1)
                macro = graph.edges[node.first + index].macro + noise * PRIORITY
                chosen = max(chosen, macro << 8 | index)
            edge = graph.edges[node.first + (chosen & 0xFF)]
            if edge.child == NOT_PLAYED:
                edge.child = _reach(graph, graph.games[at], edge.macro, macros, unseen)
            at = edge.child
        if is_won(graph.games[at]) or not branched:
            break
    return to_beat


@inline
def _try_drawing(graph: Graph, copies: Array, lists: Array, unseen: int) -> int:
    """The best of leaving things as they are, and of each move of a card other than the top."""
    now, first = copies[_NOW], lists[_FIRST_MACROS]
    copies[_BEST] = now
    value = _heuristic_value(now, unseen)
    others = reachable_places(now) & ~(only(now.waste_size) >> 1)
    for index in range(list_talon_macros(now, others, first, 0)):
        copies[_AFTER] = now
        play_macro(copies[_AFTER], first[index])
        value = _play_out(graph, copies, lists[_MACROS], unseen, value)
    return value


@compiled
def _write_reach(game: Record, out: Array) -> None:
    out[0] = _share(_in_reach(game, only(UNSEEN)), 6)
    out[1] = _share(_in_reach(game, playable_cards(game)), 4)


@inline
def _write_gains(now: Record, best: Record, unseen: int, out: Array) -> None:
    out[2] = _share(now.reserve_size - best.reserve_size, 1)
    out[3] = _share(count(best.foundations) - count(now.foundations), 8)
    out[4] = _share(now.talon_size - best.talon_size, 8)
    out[5] = _share(_in_reach(best, only(UNSEEN)), 6)
    out[6] = _share(_chance_of_a_move(best, unseen), 16)


@compiled
def _look_ahead(graph: Graph, copies: Array, lists: Array, out: Array) -> None:
    """Fill the entries of each legal action, if there is more than one."""
    now, values = copies[_NOW], lists[_VALUES]
    moves, splits = legal_actions(now)
    if not has_choice(moves, splits):
        return
    blank_unseen(now)
    forget(graph)
    unseen, actions, most = ALL_CARDS & ~seen_cards(now), len(out) // PER_ACTION, _NO_VALUE
    for action in range(actions):
        values[action] = _NO_VALUE
        if is_legal(moves, splits, action):
            entries = out[action * PER_ACTION :]
            if action == DRAW:
                _write_reach(now, entries)
                values[action] = _try_drawing(graph, copies, lists, unseen)
            else:
                copies[_AFTER] = now
                move_cards(copies[_AFTER], action)
                _write_reach(copies[_AFTER], entries)
                values[action] = _play_out(graph, copies, lists[_MACROS], unseen, _NO_VALUE)
            _write_gains(now, copies[_BEST], unseen, entries)
            most = max(most, values[action])
    for action in range(actions):
        if values[action] != _NO_VALUE:
            entries = out[action * PER_ACTION :]
            entries[_CLOSENESS] = np.float32(60 / (60 + most - values[action]))
            entries[_IS_BEST] = values[action] == most
            entries[_BEATS_DRAWING] = values[action] > values[DRAW]


@kernel
def write_lookahead(games: Array, out: Array, copies: Array, lists: Array, parts: Any) -> None:
    """Fill `out`, float32 (n, FEATURES + PER_ACTION * actions).

    `parts` are a Graph's, since numba is slow to tell the type of a named tuple from Python.
    """
    graph = Graph(*parts)
    for row in range(len(games)):
        describe(games[row], out[row])
        copies[_NOW], ahead = games[row], out[row][FEATURES:]
        for entry in range(len(ahead)):
            ahead[entry] = 0
        _look_ahead(graph, copies, lists, ahead)
