"""The `cards` observation: a row for each card that says where it is, with the table's counters."""

import numpy as np

from canfield_env.constants import (
    COLUMNS,
    DECK,
    MAX_IDLE_PASSES,
    MAX_PART_MOVES,
    RANKS,
    RESERVE,
    STALLED,
    TALON,
)
from canfield_env.engine.core.bits import count, has, lowest
from canfield_env.engine.core.jit import inline, kernel
from canfield_env.engine.core.lanes import write_each
from canfield_env.engine.rules.cards import rank_of
from canfield_env.engine.rules.state import Array, Record

# A row's entries. Exactly one of those before IS_TOP is 1.
IS_UNSEEN, IN_FOUNDATION, IN_RESERVE, IN_WASTE, IN_STOCK, IN_COLUMN = range(6)  # + column
IS_TOP, IS_BOTTOM, PLACE, PLACE_MOD_3 = range(IN_COLUMN + COLUMNS, IN_COLUMN + COLUMNS + 4)
DEPTH_MOD_3 = PLACE_MOD_3 + 3  # in the stock, from its top
RANK = DEPTH_MOD_3 + 3
COUNTERS = RANK + 1
WIDTH = COUNTERS + 8


@inline
def _ratio(part: int, whole: int) -> np.float32:
    return np.float32(part) / np.float32(whole)


@inline
def _write_blank_rows(game: Record, out: Array) -> None:
    counters = (
        _ratio(game.reserve_size, RESERVE),
        _ratio(game.talon_size, TALON),
        _ratio(game.waste_size, TALON),
        _ratio(game.base, RANKS - 1),
        _ratio(game.passes, 255),
        _ratio(game.idle_passes, MAX_IDLE_PASSES),
        _ratio(game.part_moves, MAX_PART_MOVES),
        _ratio(game.outcome, STALLED),
    )
    for card in range(DECK):
        row = out[card]
        for entry in range(RANK):
            row[entry] = 0
        row[IS_UNSEEN], row[IN_FOUNDATION] = (
            1 - has(game.foundations, card),
            has(game.foundations, card),
        )
        row[RANK] = _ratio(rank_of(card), RANKS - 1)
        write_each(row, COUNTERS, counters)


@inline
def _place(row: Array, pile: int, place: int, last_place: int, is_top: bool) -> None:
    row[IS_UNSEEN], row[pile], row[IS_TOP], row[PLACE] = 0, 1, is_top, _ratio(place, last_place)


@inline
def _write_places(game: Record, out: Array) -> None:
    for place in range(RESERVE):
        if game.reserve[place] < DECK:
            is_top = place == game.reserve_size - 1
            _place(out[game.reserve[place]], IN_RESERVE, place, RESERVE - 1, is_top)
    for place in range(TALON):
        if game.talon[place] < DECK:
            row, depth = out[game.talon[place]], place - game.waste_size
            _place(row, IN_WASTE if depth < 0 else IN_STOCK, place, TALON - 1, depth == -1)
            row[PLACE_MOD_3 + place % 3], row[DEPTH_MOD_3 + depth % 3] = 1, depth >= 0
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
        _write_blank_rows(games[row], out[row])
        _write_places(games[row], out[row])
