"""Move ordering: which macro the solver tries first. It changes node counts, and no verdict.

Among equals the later place of the talon comes first, as taking it leaves the earlier in reach.
"""

from canfield_env.constants import COLUMN_TO, COLUMN_UP, RESERVE_UP, SUITS, WASTE_TO, WASTE_UP
from canfield_env.engine.core.bits import count, has
from canfield_env.engine.core.jit import inline
from canfield_env.engine.rules.cards import parents, rank_of
from canfield_env.engine.rules.macros import (
    NO_PLACE,
    PRIORITY,
    macro_action,
    macro_place,
    moves_a_part,
)
from canfield_env.engine.rules.relations import awaited_cards, stranded_cards
from canfield_env.engine.rules.state import Array, Record


@inline
def _table_priority(game: Record, action: int) -> int:
    """Whatever takes a card off the reserve comes first."""
    if action == RESERVE_UP:
        return 100
    if action < WASTE_TO:
        return 80 if count(game.columns[action - COLUMN_UP]) == 1 else 55
    if action < COLUMN_TO:
        return 90
    return 50 if moves_a_part(game, action) else 85


@inline
def order_macros(game: Record, macros: Array, size: int) -> None:
    """Give each of the first `size` macros its priority."""
    stranded = stranded_cards(game)
    helps, frees = parents(stranded), (stranded >> SUITS) | awaited_cards(game)
    for index in range(size):
        place, action = macro_place(macros[index]), macro_action(macros[index])
        card = game.talon[place]
        if place == NO_PLACE:
            priority = _table_priority(game, action)
        elif action == WASTE_UP:
            priority = 50 + 22 * has(frees, card)
        else:
            priority = 20 + rank_of(card) + 45 * has(helps, card) + 20 * has(parents(helps), card)
        macros[index] += priority * PRIORITY


@inline
def pop_best(macros: Array, size: int) -> int:
    """Take the macro of the highest priority out of the list."""
    best = 0
    for index in range(1, size):
        if macros[index] > macros[best]:
            best = index
    macro: int = macros[best]
    macros[best] = macros[size - 1]
    return macro
