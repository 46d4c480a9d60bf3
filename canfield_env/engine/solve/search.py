"""Depth-first search for a win, with all cards known."""

import numpy as np

from canfield_env.constants import DRAW
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.rules.macros import (
    MAX_MACROS,
    NO_PLACE,
    follow_up,
    list_macros,
    macro_action,
    macro_place,
    obvious_macro,
    play_macro,
    play_obvious_moves,
)
from canfield_env.engine.rules.moves import is_won, play
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import reveal_all
from canfield_env.engine.solve.ordering import order_macros, pop_best
from canfield_env.engine.solve.relaxation import is_hopeless
from canfield_env.engine.solve.transpositions import KNOWN, visit

# A line has at most 98 moves that are progress, and 38 that only join columns.
MAX_DEPTH = 140
# Before each of these come at most two passes of single draws, and a part move.
MAX_ACTIONS = MAX_DEPTH * 72

FRAME = np.dtype(
    [
        ("macros", np.int64, (MAX_MACROS,)),
        ("left", np.int64),  # how many of the macros are still to be tried
        ("chosen", np.int64),
        ("reached_at", np.int64),  # the count of positions when this one was reached
    ]
)
# Where a search is: `games[depth]` is new, and the positions before `untested` are not hopeless.
# `is_hopeless` rests until the count of positions reaches `next_test`, so it takes a bounded share.
# `misses` grows while it proves nothing. The last two fields say how close to a win it has come.
_CURSOR_FIELDS = ("depth", "nodes", "untested", "next_test", "misses", "most_up", "least_reserve")
CURSOR = np.dtype([(name, np.int64) for name in _CURSOR_FIELDS])

UNDECIDED, WINNABLE, UNWINNABLE = range(3)
_PATIENCE = 64  # a position is put to `is_hopeless` once it has cost so many others
_PATIENCE_A_MISS = 16  # and so many more for each of the cursor's `misses`
_MOVES_A_NODE = 8  # about how many of its moves take the time of one position here


@inline
def _drop_hopeless(games: Array, frames: Array, relaxed: Array, at: Record) -> None:
    """Test the oldest untested position of the line, if it is due, and give it up if it fails."""
    if at.untested <= at.depth and at.nodes >= max(
        frames[at.untested].reached_at + _PATIENCE + _PATIENCE_A_MISS * at.misses, at.next_test
    ):
        hopeless, work = is_hopeless(games[at.untested], relaxed)
        at.next_test = at.nodes + work // _MOVES_A_NODE
        if hopeless:
            at.depth = at.untested
            frames[at.depth].left = 0
            at.misses //= 4
        else:
            at.untested += 1
            at.misses += 1


@compiled
def explore(
    games: Array, frames: Array, table: Array, relaxed: Array, at: Record, limit: int
) -> int:
    """Search on from the cursor until there is a verdict, or it has counted `limit` positions."""
    while at.nodes < limit:
        game, frame = games[at.depth], frames[at.depth]
        at.nodes += 1
        play_obvious_moves(game)
        at.most_up = max(at.most_up, count(game.foundations))
        at.least_reserve = min(at.least_reserve, game.reserve_size)
        if is_won(game):
            return WINNABLE
        places = visit(table, game)
        frame.left = 0 if places == KNOWN else list_macros(game, places, frame.macros)
        order_macros(game, frame.macros, frame.left)
        frame.reached_at = at.nodes
        _drop_hopeless(games, frames, relaxed, at)
        while frames[at.depth].left == 0:
            if at.depth == 0:
                return UNWINNABLE
            at.depth -= 1
        frame = frames[at.depth]
        frame.chosen = pop_best(frame.macros, frame.left)
        frame.left -= 1
        at.depth += 1
        at.untested = min(at.untested, at.depth)
        games[at.depth] = games[at.depth - 1]
        play_macro(games[at.depth], frame.chosen)
    return UNDECIDED


@kernel
def search(
    games: Array, frames: Array, table: Array, relaxed: Array, cursor: Array, limit: int
) -> int:
    """`explore`, for a game that may have face-down cards."""
    reveal_all(games[0])
    return explore(games, frames, table, relaxed, cursor[0], limit)


@compiled
def _spell_macro(game: Record, macro: int, actions: Array, size: int) -> int:
    while macro_place(macro) not in (NO_PLACE, game.waste_size - 1) and not game.outcome:
        play(game, DRAW)
        actions[size] = DRAW
        size += 1
    for action in (macro_action(macro), follow_up(game, macro_action(macro))):
        if action:
            play(game, action)
            actions[size] = action
            size += 1
    return size


@kernel
def spell_out(start: Array, frames: Array, depth: int, actions: Array) -> int:
    """Play the line that `search` found on `start[0]`, list its actions, and give their number."""
    game, size = start[0], 0
    reveal_all(game)
    for level in range(depth + 1):
        while obvious_macro(game):
            size = _spell_macro(game, obvious_macro(game), actions, size)
        if level < depth:
            size = _spell_macro(game, frames[level].chosen, actions, size)
    return size
