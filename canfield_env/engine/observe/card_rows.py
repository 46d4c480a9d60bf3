"""The `cards` observation: a row for each card that says where it is, with the table's counters."""

import numpy as np

from canfield_env.constants import (
    COLUMNS,
    DECK,
    EMPTY,
    MAX_IDLE_PASSES,
    MAX_PART_MOVES,
    RANKS,
    RESERVE,
    STALLED,
    SUITS,
    TALON,
    TARGETS,
)
from canfield_env.engine.core.bits import below, count, has, lowest
from canfield_env.engine.core.jit import inline, kernel
from canfield_env.engine.core.lanes import local_copy, slots_from, slots_holding, write_each
from canfield_env.engine.rules.card_actions import card_moves, cards_that_move, places_in_reach
from canfield_env.engine.rules.cards import ALL_CARDS, rank_of
from canfield_env.engine.rules.legality import cards_at
from canfield_env.engine.rules.state import Array, Record

# A row's entries. Exactly one of those before IS_TOP is 1.
IS_UNSEEN, IN_FOUNDATION, IN_RESERVE, IN_WASTE, IN_STOCK, IN_COLUMN = range(6)  # + column
IS_TOP, IS_BOTTOM, PLACE, PLACE_MOD_3 = range(IN_COLUMN + COLUMNS, IN_COLUMN + COLUMNS + 4)
DEPTH_MOD_3 = PLACE_MOD_3 + 3  # in the stock, from its top
RANK = DEPTH_MOD_3 + 3
COUNTERS = RANK + 1
WIDTH = COUNTERS + 8
# With the actions that name a card, a row goes on.
MASK = WIDTH  # + target
IN_REACH = MASK + TARGETS
WIDTH_WITH_MOVES = IN_REACH + 1

# Each `part / whole`, as a division in float32 gives it. Looking one up is quicker.
_RATIOS = (
    np.arange(256, dtype=np.float32) / np.arange(TALON + 1, dtype=np.float32).clip(min=1)[:, None]
)
_PLACES = (np.float32(1), *[np.float32(0)] * (RANK - 1))  # of a card that has not been seen
_NO_MOVES = (np.float32(0),) * (WIDTH_WITH_MOVES - WIDTH)
_MOD_3 = np.arange(TALON, dtype=np.uint8) % 3


@inline
def _ratio(part: int, whole: int) -> np.float32:
    ratio: np.float32 = _RATIOS[whole, np.uint64(part)]
    return ratio


@inline
def _counters(game: Record) -> tuple[np.float32, ...]:
    return (
        _ratio(game.reserve_size, RESERVE),
        _ratio(game.talon_size, TALON),
        _ratio(game.waste_size, TALON),
        _ratio(game.base, RANKS - 1),
        np.float32(game.passes) / np.float32(255),
        _ratio(game.idle_passes, MAX_IDLE_PASSES),
        _ratio(game.part_moves, MAX_PART_MOVES),
        _ratio(game.outcome, STALLED),
    )


@inline
def _write_blank_rows(game: Record, out: Array) -> None:
    counters = _counters(game)
    for card in range(DECK):
        row = out[card]  # in whole vectors, of which the second overlaps the others
        write_each(row, 0, _PLACES[:16])
        write_each(row, COUNTERS - 4, _PLACES[-3:] + (_ratio(rank_of(card), RANKS - 1),))  # noqa: RUF005
        write_each(row, COUNTERS, counters)


@inline
def _write_blank_rows_with_moves(game: Record, out: Array) -> None:
    ending = _counters(game) + _NO_MOVES
    for rank in range(RANKS):
        second_half = _PLACES[16:] + (_ratio(rank, RANKS - 1),) + ending  # noqa: RUF005
        for suit in range(SUITS):
            row = out[SUITS * rank + suit]
            write_each(row, 0, _PLACES[:16])
            write_each(row, 16, second_half)


@inline
def _write_foundations(game: Record, out: Array) -> None:
    up = game.foundations
    while up:
        row = out[np.uint64(lowest(up))]
        row[IS_UNSEEN], row[IN_FOUNDATION] = 0, 1
        up &= up - 1


@inline
def _place(row: Array, pile: int, place: int, last_place: int, is_top: bool) -> None:
    row[IS_UNSEEN], row[np.uint64(pile)] = 0, 1
    row[IS_TOP], row[PLACE] = is_top, _ratio(place, last_place)


@inline
def _write_places(game: Record, out: Array) -> None:
    seen = slots_holding(game.reserve, EMPTY, ALL_CARDS)
    while seen:
        place, seen = lowest(seen), seen & (seen - 1)
        is_top = place == game.reserve_size - 1
        _place(out[game.reserve[place]], IN_RESERVE, place, RESERVE - 1, is_top)
    seen = ~slots_from(game.talon, EMPTY) & below(TALON)
    while seen:
        place, seen = lowest(seen), seen & (seen - 1)
        row, depth = out[game.talon[place]], place - game.waste_size
        _place(row, IN_STOCK - (depth < 0), place, TALON - 1, depth == -1)
        row[np.uint64(PLACE_MOD_3) + _MOD_3[np.uint64(place)]] = 1
        row[np.uint64(DEPTH_MOD_3) + _MOD_3[np.uint64(max(depth, 0))]] = depth >= 0
    for index in range(COLUMNS):
        rest = game.columns[index]
        while rest:
            row, place = out[lowest(rest)], count(rest) - 1
            _place(row, IN_COLUMN + index, place, RANKS - 1, rest == game.columns[index])
            row[IS_BOTTOM] = place == 0
            rest &= rest - 1


@kernel
def write_card_rows(games: Array, out: Array) -> None:
    """Fill `out`, float32 (n, DECK, WIDTH), with entries from 0 to 1."""
    for row in range(len(games)):
        game = local_copy(games[row])
        _write_blank_rows(game, out[row])
        _write_foundations(game, out[row])
        _write_places(game, out[row])


@inline
def _write_moves(game: Record, out: Array) -> None:
    in_reach = cards_at(game, places_in_reach(game))
    moves = card_moves(game, in_reach)
    cards = in_reach | cards_that_move(moves)
    while cards:
        card, cards = lowest(cards), cards & (cards - 1)
        row = out[np.uint64(card)]
        for target in range(TARGETS):
            row[MASK + target] = has(moves[target], card)
        row[IN_REACH] = has(in_reach, card)


@kernel
def write_card_rows_with_moves(games: Array, out: Array) -> None:
    """Fill `out`, float32 (n, DECK, WIDTH_WITH_MOVES), with entries from 0 to 1."""
    for row in range(len(games)):
        game = local_copy(games[row])
        _write_blank_rows_with_moves(game, out[row])
        _write_foundations(game, out[row])
        _write_places(game, out[row])
        _write_moves(game, out[row])
