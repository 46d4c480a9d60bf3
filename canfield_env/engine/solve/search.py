"""Depth-first search for a win, with all cards known.

Every plan is progress or leaves one column fewer, so no line comes back to a position. The table
of visited positions therefore only saves time: it may forget anything, and needs no more memory
than it is given. Its keys are exact, not hashes, so it never mistakes one position for another.
"""

import numpy as np

from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.rules.actions import COLUMNS, DRAW
from canfield_env.engine.rules.cards import DECK, EVEN_SUITS, SUITS, bottom_of, other_colour
from canfield_env.engine.rules.dealing import scramble
from canfield_env.engine.rules.legality import may_move_parts
from canfield_env.engine.rules.macros import (
    MAX_PLANS,
    NO_PLACE,
    follow,
    list_plans,
    obvious_plan,
    plan_action,
    plan_place,
    pop_best,
    reachable_places,
    sequel,
    settle,
)
from canfield_env.engine.rules.moves import is_won, play
from canfield_env.engine.rules.state import UNLIMITED, Array, Record
from canfield_env.engine.rules.unseen import reveal_all
from canfield_env.engine.solve.relaxation import is_hopeless

# A line has at most 98 moves that are progress, and 38 that only join columns.
MAX_DEPTH = 140
# Before each of these come at most two passes of single draws, and a part move.
MAX_ACTIONS = MAX_DEPTH * 72

FRAME = np.dtype(
    [
        ("plans", np.int64, (MAX_PLANS,)),
        ("left", np.int64),  # how many of the plans are still to be tried
        ("chosen", np.int64),
        ("born", np.int64),  # the count of positions when this one was reached
    ]
)
# Where a search is: `games[depth]` is new, and the positions before `vetted` are not hopeless.
# `is_hopeless` rests until the count of positions reaches `rest`, so it takes a bounded share.
# The last two fields say how close to a win it has come.
_CURSOR_FIELDS = ("depth", "nodes", "vetted", "rest", "most_up", "least_reserve")
CURSOR = np.dtype([(name, np.int64) for name in _CURSOR_FIELDS])
# `tried` holds the talon places whose moves have been searched from this position.
ENTRY = np.dtype([("key", np.int64, (3,)), ("tried", np.int64)])

UNDECIDED, WINNABLE, UNWINNABLE = range(3)
_PATIENCE = 64  # a position is put to `is_hopeless` once it has cost so many others
_MOVES_A_NODE = 8  # about how many of its moves take the time of one position here
_KNOWN = -1  # all that can be done here has been searched


@inline
def _key(game: Record) -> tuple[int, int, int]:
    """The position, less what cannot matter. The talon is the cards that are nowhere else.

    The order of the columns is left out: each card only says whether it lies on nothing, or on
    which of its two parents. While parts may move, it can change parents at will, so that goes too.
    With unlimited passes the waste's size only decides what is in reach, and `tried` covers that.
    """
    bottoms, cards, on_odd = 0, 0, 0
    for index in range(COLUMNS):
        column = game.columns[index]
        bottoms |= bottom_of(column)
        cards |= column
        on_odd |= column & (other_colour(column & ~EVEN_SUITS) >> SUITS)
    if may_move_parts(game):
        on_odd = 0
    first, second = bottoms | on_odd, cards & ~on_odd
    if game.max_passes != UNLIMITED:
        first |= game.waste_size << DECK
        second |= game.passes << DECK
    return first, second, game.foundations | game.reserve_size << DECK


@inline
def _bucket(table: Array, first: int, second: int, third: int) -> int:
    """The first of the two entries where a key may be. The table's size is a power of two."""
    mixed = scramble(first * 0x2545F4914F6CDD1D + second * 0x1B03738712FAD5C9 + third)
    return mixed & (len(table) - 2)


@inline
def _store(table: Array, first: int, second: int, third: int, tried: int) -> None:
    at = _bucket(table, first, second, third)
    table[at + 1] = table[at]
    entry = table[at]
    entry.key[0], entry.key[1], entry.key[2], entry.tried = first, second, third, tried


@inline
def _visit(table: Array, game: Record) -> int:
    """Note a visit, and give the reachable places that no earlier one had, or _KNOWN.

    A line from here is some table moves, which leave the talon alone, and then a talon move, after
    which it no longer matters where drawing began. So each place needs searching only once.
    """
    places = reachable_places(game)
    first, second, third = _key(game)
    at = _bucket(table, first, second, third)
    for entry in (table[at], table[at + 1]):
        if (entry.key[0] == first) & (entry.key[1] == second) & (entry.key[2] == third):
            fresh: int = places & ~entry.tried
            entry.tried |= places
            return fresh if fresh else _KNOWN
    _store(table, first, second, third, places)
    return places


@inline
def _drop_hopeless(games: Array, frames: Array, sketches: Array, at: Record) -> None:
    """Test the oldest untested position of the line, if it is due, and give it up if it fails."""
    if at.vetted <= at.depth and at.nodes >= max(frames[at.vetted].born + _PATIENCE, at.rest):
        hopeless, work = is_hopeless(games[at.vetted], sketches)
        at.rest = at.nodes + work // _MOVES_A_NODE
        if hopeless:
            at.depth = at.vetted
            frames[at.depth].left = 0
        else:
            at.vetted += 1


@compiled
def explore(
    games: Array, frames: Array, table: Array, sketches: Array, at: Record, limit: int
) -> int:
    """Search on from the cursor until there is a verdict, or it has counted `limit` positions."""
    while at.nodes < limit:
        game, frame = games[at.depth], frames[at.depth]
        at.nodes += 1
        settle(game)
        at.most_up = max(at.most_up, count(game.foundations))
        at.least_reserve = min(at.least_reserve, game.reserve_size)
        if is_won(game):
            return WINNABLE
        places = _visit(table, game)
        frame.left = 0 if places == _KNOWN else list_plans(game, places, frame.plans)
        frame.born = at.nodes
        _drop_hopeless(games, frames, sketches, at)
        while frames[at.depth].left == 0:
            if at.depth == 0:
                return UNWINNABLE
            at.depth -= 1
        frame = frames[at.depth]
        frame.chosen = pop_best(frame.plans, frame.left)
        frame.left -= 1
        at.depth += 1
        at.vetted = min(at.vetted, at.depth)
        games[at.depth] = games[at.depth - 1]
        follow(games[at.depth], frame.chosen)
    return UNDECIDED


@kernel
def search(
    games: Array, frames: Array, table: Array, sketches: Array, cursor: Array, limit: int
) -> int:
    """`explore`, for a game that may have face-down cards."""
    reveal_all(games[0])
    return explore(games, frames, table, sketches, cursor[0], limit)


@kernel
def copy_entries(old: Array, new: Array) -> None:
    for index in range(len(old) - 1, -1, -1):  # backwards, to keep the newer of a bucket first
        entry = old[index]
        if entry.key[2]:
            _store(new, entry.key[0], entry.key[1], entry.key[2], entry.tried)


@compiled
def _spell_plan(game: Record, plan: int, actions: Array, size: int) -> int:
    while plan_place(plan) not in (NO_PLACE, game.waste_size - 1) and not game.outcome:
        play(game, DRAW)
        actions[size] = DRAW
        size += 1
    for action in (plan_action(plan), sequel(game, plan_action(plan))):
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
        while obvious_plan(game):
            size = _spell_plan(game, obvious_plan(game), actions, size)
        if level < depth:
            size = _spell_plan(game, frames[level].chosen, actions, size)
    return size
