"""From `cards` observations to the sets of cards, and the facts, that the network `moves` reads.

`moves.py` says the same in plain torch, with the reasons.
"""

from typing import NamedTuple

import numpy as np

from canfield_env.constants import COLUMNS, DECK, RANKS, TALON
from canfield_env.engine.core.bits import below, count, has, lowest, only
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.observe import card_rows as entry
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    children,
    lower_parent,
    next_up,
    parents,
    suit_cards,
)
from canfield_env.engine.rules.legality import EVERY
from canfield_env.support import Array

UP, ONTO_LOWER, ONTO_HIGHER, INTO_SPACE = range(entry.MASK, entry.IN_REACH)
IN_REACH = entry.IN_REACH
CARD_INPUTS, TABLE_FACTS, MOVE_FACTS = 24, 16, 10
# What the sum over each set is multiplied by.
TALON_SCALES = np.array([[1, 1, 1, 1 / 8]], np.float32)
TABLE_SCALES = np.array([[1, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 4, 1 / 8]], np.float32)
MOVE_SCALES = np.array([[1, 1, 1, 1 / 2, 1 / 2, 1 / 2, 1 / 2]], np.float32)

_EVERY_THIRD = EVERY[3]
_AFTER_COLUMNS = entry.COUNTERS - entry.IS_TOP  # entries that are inputs as they stand
_MOVES = entry.IN_COLUMN + 1 + _AFTER_COLUMNS  # the first input that says how a card can move
_FITS = _MOVES + 4
_ENTRIES = entry.WIDTH_WITH_MOVES


class Sets(NamedTuple):
    """A batch of games. Each game's moves are its look, and then its other legal actions."""

    inputs: Array  # (n, DECK, CARD_INPUTS)
    talon: Array  # (n, TALON, 4): for each seen card, beneath it, itself, above it, and earlier
    talon_sizes: Array
    tables: Array
    table_facts: Array
    first_moves: Array  # (n + 1,)
    games: Array  # of each move
    actions: Array
    moves: Array
    move_facts: Array


def describe(seen: Array) -> Sets:
    """`seen` is float32 and contiguous, (n, DECK, 32)."""
    games = len(seen)
    if seen.shape[1:] != (DECK, _ENTRIES):
        raise ValueError(f"observations must have shape (n, {DECK}, {_ENTRIES}), not {seen.shape}")
    inputs, having = (
        np.empty((games, DECK, CARD_INPUTS), np.float32),
        np.empty((games, _ENTRIES), int),
    )
    moves = _read_cards(seen, inputs, having)
    sets = Sets(
        inputs=inputs,
        talon=np.empty((games, TALON, TALON_SCALES.size), np.int64),
        talon_sizes=np.empty(games, np.int64),
        tables=np.empty((games, TABLE_SCALES.size), np.int64),
        table_facts=np.zeros((games, TABLE_FACTS), np.float32),
        first_moves=np.zeros(games + 1, np.int64),
        games=np.empty(moves, np.int64),
        actions=np.empty(moves, np.int64),
        moves=np.zeros((moves, MOVE_SCALES.size), np.int64),
        move_facts=np.zeros((moves, MOVE_FACTS), np.float32),
    )
    _fill_sets(seen, having, np.empty((2, TALON + 2), np.int64), sets)
    return sets


@inline
def _column_cards(having: Array) -> int:
    cards = 0
    for column in range(COLUMNS):
        cards |= having[entry.IN_COLUMN + column]
    return cards


@compiled
def _write_fits(having: Array, inputs: Array) -> None:
    up, tops = having[entry.IN_FOUNDATION], having[entry.IS_TOP]
    reserve_top = having[entry.IN_RESERVE] & tops
    goes_up, goes_on = next_up(up), children(_column_cards(having) & tops)
    takes = parents(reserve_top | having[entry.IS_BOTTOM])
    awaited = suit_cards(lowest(reserve_top)) & below(lowest(reserve_top)) & ~up
    for card in range(DECK):
        inputs[card, _FITS], inputs[card, _FITS + 1] = has(goes_up, card), has(goes_on, card)
        inputs[card, _FITS + 2], inputs[card, _FITS + 3] = has(takes, card), has(awaited, card)


@kernel
def _read_cards(seen: Array, inputs: Array, having: Array) -> int:
    """Fill in the inputs, and for each entry the set of cards that have it. Counts the moves."""
    moves = len(seen)
    for game in range(len(seen)):
        sets = having[game]
        for index in range(_ENTRIES):
            sets[index] = 0
        for card in range(DECK):
            row, out = seen[game, card], inputs[game, card]
            for index in range(_ENTRIES):
                sets[index] |= np.int64(row[index] != 0) << card
            for index in range(entry.IN_COLUMN + 1):
                out[index] = row[index]
            for column in range(1, COLUMNS):
                out[entry.IN_COLUMN] += row[entry.IN_COLUMN + column]
            for index in range(_AFTER_COLUMNS):
                out[entry.IN_COLUMN + 1 + index] = row[entry.IS_TOP + index]
            out[_MOVES], out[_MOVES + 1] = row[UP], row[ONTO_LOWER] + row[ONTO_HIGHER]
            out[_MOVES + 2], out[_MOVES + 3] = row[INTO_SPACE], row[IN_REACH]
        _write_fits(sets, inputs[game])
        for kind in range(4):
            moves += count(sets[UP + kind])
    return moves


@inline
def _whole(share: float, most: int) -> int:
    """The number that an entry stands for. It stays in range, whatever the entry is."""
    return min(int(share * most + 0.5), most) if 0 < share < 2 else 0


@inline
def _talon_cards(having: Array) -> int:
    cards: int = having[entry.IN_WASTE] | having[entry.IN_STOCK]
    return cards


@compiled
def _order_talon(seen: Array, having: Array, at: Array, earlier: Array) -> int:
    """`at[place + 1]` becomes the card there as a set, and `earlier[place]` those before it.

    Gives the set of the places whose cards have not been seen.
    """
    unseen, cards = below(_whole(seen[0, entry.COUNTERS + 1], TALON)), _talon_cards(having)
    for place in range(len(at)):
        at[place] = 0
    while cards:
        card, cards = lowest(cards), cards & (cards - 1)
        place = _whole(seen[card, entry.PLACE], TALON - 1)
        at[place + 1], unseen = only(card), unseen & ~only(place)
    earlier[0] = 0
    for place in range(1, TALON + 1):
        earlier[place] = earlier[place - 1] | at[place]
    return unseen


@compiled
def _describe_table(seen: Array, having: Array, unseen: int, sets: Array, facts: Array) -> None:
    tops, in_columns = having[entry.IS_TOP], _column_cards(having)
    sets[0], sets[1] = having[entry.IN_RESERVE] & tops, in_columns & tops
    sets[2], sets[6], sets[7] = having[entry.IS_BOTTOM], having[IN_REACH], having[entry.IS_UNSEEN]
    counters = seen[0, entry.COUNTERS :]
    for third in range(3):
        sets[3 + third] = having[entry.PLACE_MOD_3 + third]
        facts[third] = counters[third]
        facts[7 + third] = count(unseen & _EVERY_THIRD << third) / 4
    facts[3], facts[4] = counters[5], counters[6]
    facts[5] = min(_whole(counters[4], 255), 4) / 4
    facts[6] = count(having[entry.IN_FOUNDATION]) / DECK
    facts[10 + _whole(counters[1], TALON) % 3] = 1
    facts[13 + _whole(counters[2], TALON) % 3] = 1


@compiled
def _beneath(seen: Array, having: Array, card: int, place: int) -> int:
    """What a card of the reserve or of a column uncovers, as a set."""
    if has(having[entry.IS_BOTTOM], card):
        refill: int = having[entry.IN_RESERVE] & having[entry.IS_TOP]
        return refill
    pile = having[entry.IN_RESERVE]
    for column in range(COLUMNS):
        if has(having[entry.IN_COLUMN + column], card):
            pile = having[entry.IN_COLUMN + column]
    while pile:
        other, pile = lowest(pile), pile & (pile - 1)
        if _whole(seen[other, entry.PLACE], RANKS - 1) == place - 1:
            return only(other)
    return 0


@compiled
def _describe_move(
    seen: Array, having: Array, order: Array, unseen: int, action: int, sets: Array, facts: Array
) -> None:
    card, kind = divmod(action - 1, 4)
    sets[0] = only(card)
    facts[1 + (kind + 1) // 2] = 1
    if kind in (1, 2):
        sets[1] = only(lower_parent(card) + kind - 1) & ALL_CARDS
    if has(_talon_cards(having), card):
        place, at, earlier = _whole(seen[card, entry.PLACE], TALON - 1), order[0], order[1]
        sets[2], sets[6] = at[place], earlier[place] & having[IN_REACH]
        for third in range(3):
            sets[3 + third] = having[entry.PLACE_MOD_3 + third] & ~earlier[place + 1]
            facts[4 + third] = count(unseen & ~below(place + 1) & _EVERY_THIRD << third) / 4
        facts[7] = count(unseen & below(place) & _EVERY_THIRD << 2) / 4
        facts[9] = has(having[entry.IN_WASTE] & ~having[entry.IS_TOP], card)
    else:
        place = _whole(seen[card, entry.PLACE], RANKS - 1)
        sets[2] = _beneath(seen, having, card, place)
    facts[8] = place > 0 and sets[2] == 0


@kernel
def _fill_sets(all_seen: Array, all_having: Array, order: Array, sets: Sets) -> None:
    move = 0
    for game in range(len(all_seen)):
        seen, having, at, earlier = all_seen[game], all_having[game], order[0], order[1]
        unseen, size = _order_talon(seen, having, at, earlier), 0
        for place in range(TALON):
            row = sets.talon[game, size]
            row[0], row[1], row[2], row[3] = at[place], at[place + 1], at[place + 2], earlier[place]
            size += at[place + 1] != 0
        sets.talon_sizes[game] = size
        _describe_table(seen, having, unseen, sets.tables[game], sets.table_facts[game])
        sets.games[move], sets.actions[move], sets.move_facts[move, 0] = game, 0, 1
        move += 1
        movers = having[UP] | having[ONTO_LOWER] | having[ONTO_HIGHER] | having[INTO_SPACE]
        while movers:
            card, movers = lowest(movers), movers & (movers - 1)
            for kind in range(4):
                if has(having[UP + kind], card):
                    action = 1 + 4 * card + kind
                    sets.games[move], sets.actions[move] = game, action
                    _describe_move(
                        seen, having, order, unseen, action, sets.moves[move], sets.move_facts[move]
                    )
                    move += 1
        sets.first_moves[game + 1] = move
