"""From `cards` observations to the sets of cards, and the facts, that the network `moves` reads.

`moves.py` says the same in plain torch, with the reasons.
"""

from typing import NamedTuple

import numpy as np

from canfield_agents.players.networks import move_layout as layout
from canfield_agents.players.networks.move_layout import INTO_SPACE, ONTO_HIGHER, ONTO_LOWER, UP
from canfield_env.constants import COLUMNS, DECK, RANKS, TALON, TARGETS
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

NO_CARD = -1
_EVERY_THIRD = EVERY[3]
_ENTRIES = entry.WIDTH_WITH_MOVES


class Sets(NamedTuple):
    """A batch of games. Each game's moves are its look, and then its other legal actions."""

    inputs: Array  # (n, DECK, CARD_INPUTS)
    talon: Array  # (n, TALON, 3): for each seen card, the one beneath it, itself, and the one above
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
        np.empty((games, DECK, layout.CARD_INPUTS), np.float32),
        np.empty((games, _ENTRIES), int),
    )
    moves = _read_cards(seen, inputs, having)
    sets = Sets(
        inputs=inputs,
        talon=np.empty((games, TALON, layout.EARLIER), np.int64),
        talon_sizes=np.empty(games, np.int64),
        tables=np.empty((games, layout.TABLE_SCALES.size), np.int64),
        table_facts=np.zeros((games, layout.TABLE_FACTS), np.float32),
        first_moves=np.zeros(games + 1, np.int64),
        games=np.empty(moves, np.int64),
        actions=np.empty(moves, np.int64),
        moves=np.zeros((moves, layout.MOVE_SCALES.size), np.int64),
        move_facts=np.zeros((moves, layout.MOVE_FACTS), np.float32),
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
        out = inputs[card]
        out[layout.FITS_UP], out[layout.FITS_ONTO] = has(goes_up, card), has(goes_on, card)
        out[layout.TAKES], out[layout.IS_AWAITED] = has(takes, card), has(awaited, card)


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
            for index in range(layout.AFTER_COLUMNS):
                out[index] = row[index]
            for column in range(1, COLUMNS):
                out[entry.IN_COLUMN] += row[entry.IN_COLUMN + column]
            for index in range(entry.COUNTERS - entry.IS_TOP):
                out[layout.AFTER_COLUMNS + index] = row[entry.IS_TOP + index]
            out[layout.MAY_GO_UP], out[layout.MAY_FILL_SPACE] = row[UP], row[INTO_SPACE]
            out[layout.MAY_GO_ONTO] = row[ONTO_LOWER] + row[ONTO_HIGHER]
            out[layout.IS_IN_REACH] = row[entry.IN_REACH]
        _write_fits(sets, inputs[game])
        for target in range(UP, UP + TARGETS):
            moves += count(sets[target])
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
    unseen, cards = below(_whole(seen[0, layout.TALON_SIZE], TALON)), _talon_cards(having)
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


@inline
def _unseen_in(unseen: int, third: int) -> float:
    """The fact that counts those of these places that are `third` modulo 3."""
    return count(unseen & _EVERY_THIRD << third) * layout.UNSEEN_SCALE


@compiled
def _describe_table(seen: Array, having: Array, unseen: int, sets: Array, facts: Array) -> None:
    tops, row = having[entry.IS_TOP], seen[0]
    sets[layout.RESERVE_TOP] = having[entry.IN_RESERVE] & tops
    sets[layout.COLUMN_TOPS] = _column_cards(having) & tops
    sets[layout.COLUMN_BOTTOMS] = having[entry.IS_BOTTOM]
    sets[layout.REACHABLE], sets[layout.UNSEEN] = having[entry.IN_REACH], having[entry.IS_UNSEEN]
    for third in range(3):
        sets[layout.TALON_THIRDS + third] = having[entry.PLACE_MOD_3 + third]
        facts[layout.UNSEEN_THIRDS + third] = _unseen_in(unseen, third)
    for index, counter in enumerate(layout.COUNTERS_AS_GIVEN):
        facts[index] = row[counter]
    passes = _whole(row[layout.PASSES], layout.MOST_PASSES)
    facts[layout.PASSES_MADE] = min(passes / layout.PASSES_TOLD_APART, 1)
    facts[layout.CARDS_UP] = count(having[entry.IN_FOUNDATION]) / DECK
    facts[layout.TALON_SIZE_THIRDS + _whole(row[layout.TALON_SIZE], TALON) % 3] = 1
    facts[layout.WASTE_SIZE_THIRDS + _whole(row[layout.WASTE_SIZE], TALON) % 3] = 1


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
    card, target = (action - 1) // TARGETS, UP + (action - 1) % TARGETS
    sets[layout.MOVER] = only(card)
    facts[layout.IS_UP], facts[layout.IS_INTO_SPACE] = target == UP, target == INTO_SPACE
    if ONTO_LOWER <= target <= ONTO_HIGHER:
        facts[layout.IS_ONTO] = 1
        sets[layout.PARENT] = only(lower_parent(card) + target - ONTO_LOWER) & ALL_CARDS
    if has(_talon_cards(having), card):
        place, at, earlier = _whole(seen[card, entry.PLACE], TALON - 1), order[0], order[1]
        sets[layout.UNCOVERED] = at[place]
        sets[layout.EARLIER_IN_REACH] = earlier[place] & having[entry.IN_REACH]
        later, unseen_later = ~earlier[place + 1], unseen & ~below(place + 1)
        for third in range(3):
            sets[layout.LATER_THIRDS + third] = having[entry.PLACE_MOD_3 + third] & later
            facts[layout.UNSEEN_LATER_THIRDS + third] = _unseen_in(unseen_later, third)
        facts[layout.UNSEEN_EARLIER] = _unseen_in(unseen & below(place), 2)
        facts[layout.TAKES_A_PASS] = has(having[entry.IN_WASTE] & ~having[entry.IS_TOP], card)
    else:
        place = _whole(seen[card, entry.PLACE], RANKS - 1)
        sets[layout.UNCOVERED] = _beneath(seen, having, card, place)
    facts[layout.UNCOVERS_UNSEEN] = place > 0 and sets[layout.UNCOVERED] == 0


@kernel
def _fill_sets(all_seen: Array, all_having: Array, order: Array, sets: Sets) -> None:
    move = 0
    for game in range(len(all_seen)):
        seen, having, at, earlier = all_seen[game], all_having[game], order[0], order[1]
        unseen, size = _order_talon(seen, having, at, earlier), 0
        for place in range(TALON):
            for source in range(layout.EARLIER):
                card = at[place + source]
                sets.talon[game, size, source] = lowest(card) if card else NO_CARD
            size += at[place + layout.ITSELF] != 0
        sets.talon_sizes[game] = size
        _describe_table(seen, having, unseen, sets.tables[game], sets.table_facts[game])
        sets.games[move], sets.actions[move], sets.move_facts[move, layout.IS_LOOK] = game, 0, 1
        move += 1
        movers = having[UP] | having[ONTO_LOWER] | having[ONTO_HIGHER] | having[INTO_SPACE]
        while movers:
            card, movers = lowest(movers), movers & (movers - 1)
            for target in range(TARGETS):
                if has(having[UP + target], card):
                    action = 1 + TARGETS * card + target
                    sets.games[move], sets.actions[move] = game, action
                    _describe_move(
                        seen, having, order, unseen, action, sets.moves[move], sets.move_facts[move]
                    )
                    move += 1
        sets.first_moves[game + 1] = move
