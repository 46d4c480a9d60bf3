"""An easier game, which proves most hopeless positions lost without trying the talon's orders.

In it, nearly every talon card is at hand at all times. It goes up when a table card needs it to,
fills a gap in a column when a table card needs that, and is free again once the gap closes. So a
column is just its table cards, and there are few positions.

The exception is the *packet*, the cards that the first draw of a pass turns. No other move shifts
them, so each can be reached only when those above it have left. They count as table cards, in a
pile of their own.

Each line of the real game is a line here too, less the moves of the cards at hand. If no line here
clears the reserve, the real game is lost.
"""

import numpy as np

from canfield_env.constants import COLUMNS, PARENTS
from canfield_env.engine.core.bits import below, highest, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.cards import EVEN_SUITS, rank_of, suit_cards, top_of
from canfield_env.engine.rules.legality import cards_at
from canfield_env.engine.rules.state import NONE, RUNS, Array, Record

RELAXED = np.dtype(
    [
        ("columns", np.int64, (COLUMNS,)),  # sorted, and with gaps
        ("foundations", np.int64),
        ("reserve_size", np.int64),
        ("packet_size", np.int64),
        ("trial", np.int64),  # the call that wrote this entry; older ones count as empty
        ("next", np.int64),  # the slot of the next position to visit, or -1
    ]
)
RELAXED_SLOTS = 2**15  # slots in the table of positions; a trial gives up when half are taken


def _ladder_from(card: int) -> int:
    return 1 << card | (_ladder_from(PARENTS[card][0]) if PARENTS[card] else 0)


# A kind is a rank and a colour, marked by its card of the even suit. Going down a column, the
# kinds follow one of these two ladders.
_LADDER = _ladder_from(0)
_OTHER_LADDER = EVEN_SUITS ^ _LADDER

_RESERVE, _PACKET = -1, -2  # the sources that are no column
_SOURCES = (*range(COLUMNS), _PACKET, _RESERVE)  # what is listed last is tried first


@inline
def _kinds(cards: int) -> int:
    return (cards | cards >> 1) & EVEN_SUITS


@inline
def _ladder(cards: int) -> int:
    return _LADDER if _kinds(cards) & _LADDER else _OTHER_LADDER


@inline
def _may_stack(cards: int, column: int) -> bool:
    """Whether these cards can lie on a column, given the right cards between."""
    is_lower = rank_of(highest(cards)) < rank_of(lowest(column))
    return is_lower & (_ladder(cards) == _ladder(column))


@inline
def _gaps_can_be_filled(columns: Array, spare: int) -> bool:
    once, twice, thrice = 0, 0, 0
    for index in range(COLUMNS):
        column = columns[index]
        span = below(highest(column)) & ~below(lowest(column))
        gaps = _ladder(column) & span & ~_kinds(column)
        thrice |= twice & gaps
        twice |= once & gaps
        once |= gaps
    return (thrice | twice & ~(spare & spare >> 1) | once & ~_kinds(spare)) == 0


@inline
def _sort(columns: Array) -> None:
    for low, high in ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2)):
        a, b = columns[low], columns[high]
        columns[low], columns[high] = min(a, b), max(a, b)


@inline
def _add(relaxed: Array, new: Record, trial: int, first: int) -> int:
    """Put a position at the head of the list to visit, unless it is known. Gives the head."""
    _sort(new.columns)
    mixed = new.reserve_size + (new.packet_size << 8)
    for index in range(COLUMNS):
        mixed = mixed * 0x2545F4914F6CDD1D + new.columns[index]
    slot = scramble(mixed) & (RELAXED_SLOTS - 1)
    while relaxed[slot].trial == trial:
        differs = relaxed[slot].reserve_size ^ new.reserve_size
        differs |= relaxed[slot].packet_size ^ new.packet_size
        for index in range(COLUMNS):
            differs |= relaxed[slot].columns[index] ^ new.columns[index]
        if not differs:
            return first
        slot = (slot + 1) & (RELAXED_SLOTS - 1)
    new.trial, new.next = trial, first
    relaxed[slot] = new
    return slot


@inline
def _packet_size(game: Record) -> int:
    """A waste of fewer cards than a draw turns has already uncovered part of the packet."""
    size: int = min(game.draw, game.waste_size if game.waste_size else game.talon_size)
    return size if size > 1 else 0


@inline
def _movable(game: Record, position: Record, source: int) -> int:
    """A whole column, or the top card of the reserve or the packet."""
    if source == _RESERVE:
        return only(game.reserve[position.reserve_size - 1])
    if source == _PACKET:
        return only(game.talon[position.packet_size - 1]) if position.packet_size else 0
    column: int = position.columns[source]
    return column


@inline
def _move(game: Record, talon: int, new: Record, cards: int, source: int, target: int) -> bool:
    """Move cards from a pile to a column, or up if `target` is -1. Says whether that is allowed."""
    if target >= 0:
        new.columns[target] |= cards
    else:
        before = suit_cards(lowest(cards)) & (cards - 1)
        if before & ~(new.foundations | talon):
            return False
        new.foundations |= before | cards
    if source == _PACKET:
        new.packet_size -= 1
    elif source == _RESERVE:
        new.reserve_size -= 1
    else:
        new.columns[source] ^= cards
        if new.columns[source] == 0:
            new.reserve_size -= 1
            new.columns[source] = only(game.reserve[new.reserve_size])
    return _gaps_can_be_filled(new.columns, talon & ~new.foundations)


@compiled
def is_hopeless(game: Record, relaxed: Array) -> tuple[bool, int]:
    """True only if the reserve cannot be cleared; and how many moves it took to tell.

    `relaxed` has RELAXED_SLOTS + 1 entries. They start as zeros, and are not cleared between calls.
    """
    if game.reserve_size == 0:
        return False, 0
    new = relaxed[RELAXED_SLOTS]
    new.packet_size = _packet_size(game)
    talon = cards_at(game, ~below(new.packet_size))
    trial = new.trial + 1
    for index in range(COLUMNS):
        new.columns[index] = game.columns[index]
    new.foundations, new.reserve_size = game.foundations, game.reserve_size
    first, known, work = _add(relaxed, new, trial, -1), 1, 0
    while first >= 0:
        old = relaxed[first]
        first = old.next
        for source in _SOURCES:
            pile = _movable(game, old, source)
            cards = 0
            while cards != pile:
                cards |= top_of(pile & ~cards)
                may_move = game.column_moves == RUNS or (
                    cards == pile and (source < 0 or game.column_moves != NONE)
                )
                for target in range(-1 if cards == top_of(pile) else 0, COLUMNS * may_move):
                    if target >= 0 and not _may_stack(cards, old.columns[target]):
                        continue
                    relaxed[RELAXED_SLOTS], work = old, work + 1
                    if _move(game, talon, new, cards, source, target):
                        head = _add(relaxed, new, trial, first)
                        first, known = head, known + (head != first)
                        if new.reserve_size == 0 or known > RELAXED_SLOTS // 2:
                            return False, work
    return True, work
