"""The face-down cards of a game: shuffling (determinization), showing and blanking them."""

import numpy as np

from canfield_env.constants import COLUMNS, UNSEEN
from canfield_env.engine.core.bits import count, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import cards_in_slots, write_capped
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.engine.rules.cards import ALL_CARDS, FACE_DOWN, face_up
from canfield_env.engine.rules.state import (
    ALL,
    FAN,
    RESERVE_SLOTS,
    TALON_SLOTS,
    Array,
    Record,
)


@compiled
def seen_cards(game: Record) -> int:
    cards: int = game.foundations
    for column in range(COLUMNS):
        cards |= game.columns[column]
    cards |= cards_in_slots(game.reserve, UNSEEN, -1) | cards_in_slots(game.talon, UNSEEN, -1)
    return cards & ALL_CARDS


@compiled
def _deal_into(pile: Array, cards: int, state: int) -> tuple[int, int]:
    for slot in range(len(pile)):
        if pile[slot] >= FACE_DOWN:
            state, skipped = next_below(state, count(cards))
            rest = cards
            for _ in range(skipped):
                rest &= rest - 1
            pile[slot] = lowest(rest) + FACE_DOWN
            cards ^= only(lowest(rest))
    return cards, state


@compiled
def determinize(game: Record, state: int) -> int:
    """Deal the unseen cards anew into the face-down slots, and give the next random state."""
    cards, state = _deal_into(game.reserve, ALL_CARDS & ~seen_cards(game), state)
    return _deal_into(game.talon, cards, state)[1]


@inline
def reveal_all(game: Record) -> None:
    for slot in range(RESERVE_SLOTS):
        game.reserve[slot] = face_up(game.reserve[slot])
    for slot in range(TALON_SLOTS):
        game.talon[slot] = face_up(game.talon[slot])


@inline
def blank_unseen(game: Record) -> None:
    """Put a card that fits nowhere in place of each unseen one."""
    write_capped(game.reserve, 0, RESERVE_SLOTS, game.reserve, UNSEEN)
    write_capped(game.talon, 0, TALON_SLOTS, game.talon, UNSEEN)


@inline
def forget_buried(game: Record) -> None:
    """Turn down every card that does not lie face up now, as for a player without memory."""
    if game.visibility == ALL:
        return
    for slot in range(game.reserve_size - 1):
        game.reserve[slot] |= FACE_DOWN
    first_shown = 0 if game.visibility == FAN else game.waste_size - 1
    for slot in range(np.int64(game.talon_size)):
        if not first_shown <= slot < game.waste_size:
            game.talon[slot] |= FACE_DOWN
