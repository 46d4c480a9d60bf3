"""The transposition table: the positions that a search has visited.

Every macro is progress or leaves one column fewer, so no line comes back to a position. The table
therefore only saves time: it may forget anything, and needs no more memory than it is given. Its
keys are exact, not hashes, so it never mistakes one position for another.
"""

import numpy as np

from canfield_env.constants import COLUMNS, DECK, UNSEEN
from canfield_env.engine.core.jit import inline, kernel
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.cards import EVEN_SUITS, bottom_of, children
from canfield_env.engine.rules.legality import may_move_parts
from canfield_env.engine.rules.macros import reachable_places
from canfield_env.engine.rules.state import UNLIMITED, Array, Record

# `tried` holds the talon places whose moves have been searched from this position.
ENTRY = np.dtype([("key", np.int64, (3,)), ("tried", np.int64)])
KNOWN = -1  # all that can be done here has been searched
_ABOVE_CARDS = UNSEEN + 1  # the first bit that no column uses, even with a blank in it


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
        on_odd |= column & children(column & ~EVEN_SUITS)
    if may_move_parts(game):
        on_odd = 0
    first, second = bottoms | on_odd, cards & ~on_odd
    if game.max_passes != UNLIMITED:
        first |= game.waste_size << _ABOVE_CARDS
        second |= game.passes << _ABOVE_CARDS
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
def visit(table: Array, game: Record) -> int:
    """Note a visit, and give the reachable places that no earlier one had, or KNOWN.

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
            return fresh if fresh else KNOWN
    _store(table, first, second, third, places)
    return places


@kernel
def copy_entries(old: Array, new: Array) -> None:
    for index in range(len(old) - 1, -1, -1):  # backwards, to keep the newer of a bucket first
        entry = old[index]
        if entry.key[2]:
            _store(new, entry.key[0], entry.key[1], entry.key[2], entry.tried)


@inline
def clear_for(memory: Array, positions: int) -> int:
    """Empty a table for about so many positions at the start of a larger one. Gives its size."""
    entries = 2
    while entries < min(positions, len(memory)):
        entries *= 2
    for index in range(entries):
        memory[index].key[2] = 0
    return entries
