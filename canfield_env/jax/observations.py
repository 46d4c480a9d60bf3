"""`piles` and `cards` of one table, equal to the engine's."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from canfield_env import constants as c
from canfield_env.constants import COLUMNS, DECK, EMPTY, RANKS, RESERVE, SUITS, TALON, UNSEEN
from canfield_env.jax.rules import DEPTHS, SLOTS, Table
from canfield_env.rules import Rules

# The piles of `cards`, in the order of its first entries.
_UNSEEN, _UP, _RESERVE, _WASTE, _STOCK, _COLUMN = range(6)
# For each slot of `piles` that holds a card, its pile and its place; then for a card that has none.
_PILE = np.r_[[_RESERVE] * RESERVE, np.arange(COLUMNS).repeat(RANKS) + _COLUMN, [_STOCK] * TALON, 0]
_PLACE = np.r_[np.tile(DEPTHS, 1 + COLUMNS), SLOTS, 0]


def _shown(rules: Rules, memory: bool, table: Table) -> list[Array]:
    """The cards of the reserve, the columns and the talon, as the player knows them."""
    is_open, top = rules.visibility == "all", table.waste_size - 1
    face_up = top >= SLOTS if rules.visibility == "fan" else top == SLOTS
    talon = jnp.where(table.seen if memory or is_open else face_up, table.talon, UNSEEN)
    reserve = jnp.where(is_open | (table.reserve_size - 1 == DEPTHS), table.reserve, UNSEEN)
    reserve = jnp.where(table.reserve_size > DEPTHS, reserve, EMPTY)
    talon = jnp.where(table.talon_size > SLOTS, talon, EMPTY)
    return [reserve, table.columns.ravel(), talon]


def piles(rules: Rules, memory: bool, table: Table) -> Array:
    """uint8 (109,)"""
    counts = table.base, table.waste_size, table.passes, table.turnovers, table.part_moves
    parts = *_shown(rules, memory, table), table.foundations, *counts, table.outcome
    return jnp.concatenate([part.astype(jnp.uint8).ravel() for part in parts])


def _ratio(part: Array | np.ndarray, whole: int) -> Array:
    """Looked up, since XLA would multiply by the inverse, and round otherwise than the engine."""
    return jnp.asarray(np.arange(whole + 1, dtype=np.float32) / np.float32(whole))[part]


def cards(rules: Rules, memory: bool, table: Table) -> Array:
    """float32 (52, 27)"""
    shown, every = jnp.concatenate(_shown(rules, memory, table)), np.arange(DECK)
    slots = jnp.full(UNSEEN + 1, len(shown)).at[shown].set(jnp.arange(len(shown)))[:DECK]
    pile, place = jnp.asarray(_PILE)[slots], jnp.asarray(_PLACE)[slots]
    in_talon, depth = pile == _STOCK, place - table.waste_size
    pile = jnp.where(in_talon & (depth < 0), _WASTE, pile)
    pile = jnp.where(every // SUITS < table.foundations[every % SUITS], _UP, pile)
    sizes = jnp.array([0, 0, table.reserve_size, table.waste_size, 0, *table.sizes])
    flags = [
        *(pile == each for each in range(_COLUMN + COLUMNS)),
        place == sizes[pile] - 1,
        (pile >= _COLUMN) & (place == 0),
        jnp.where(in_talon, _ratio(place, TALON - 1), _ratio(place, RANKS - 1)),
        *(in_talon & (place % 3 == each) for each in range(3)),
        *((pile == _STOCK) & (depth % 3 == each) for each in range(3)),
        _ratio(every // SUITS, RANKS - 1),
    ]
    counters = [
        (table.reserve_size, RESERVE),
        (table.talon_size, TALON),
        (table.waste_size, TALON),
        (table.base, RANKS - 1),
        (table.passes, 255),
        (table.turnovers, c.MAX_IDLE_PASSES),
        (table.part_moves, c.MAX_PART_MOVES),
        (table.outcome, c.STALLED),
    ]
    same = jnp.stack([_ratio(part.astype(jnp.int32), whole) for part, whole in counters])
    return jnp.hstack([jnp.stack(flags, 1, dtype=jnp.float32), jnp.tile(same, (DECK, 1))])


def with_moves(rows: Array, mask: Array, in_reach: Array) -> Array:
    """float32 (52, 32): `cards` for the actions that name a card."""
    added = jnp.hstack([mask[c.LOOK + 1 :].reshape(DECK, c.TARGETS), in_reach[:, None]])
    return jnp.hstack([rows, added.astype(jnp.float32)])


OBSERVATIONS = {"piles": piles, "cards": cards}
