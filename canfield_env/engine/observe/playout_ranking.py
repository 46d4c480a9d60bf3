"""How the playouts of `lookahead` rank their moves.

This is part of a released observation, so it is frozen. The solver has an ordering of its own.
"""

from canfield_env.constants import COLUMN_TO, COLUMN_UP, RESERVE_UP, SUITS, WASTE_TO, WASTE_UP
from canfield_env.engine.core.bits import count, has
from canfield_env.engine.core.jit import inline
from canfield_env.engine.rules.cards import parents, rank_of
from canfield_env.engine.rules.macros import (
    NO_PLACE,
    macro_action,
    macro_place,
    moves_a_part,
)
from canfield_env.engine.rules.relations import awaited_cards, stranded_cards
from canfield_env.engine.rules.state import Record

_RESERVE_UP, _RESERVE_TO_COLUMN, _WHOLE_COLUMN, _LAST_CARD_UP = 100, 90, 85, 80
_COLUMN_UP, _PART, _TALON_UP, _TALON_TO_COLUMN = 55, 50, 50, 20
_FREES_STRANDED, _TAKES_STRANDED, _NEARLY_TAKES_STRANDED = 22, 45, 20


@inline
def playout_priority(game: Record, macro: int) -> int:
    action, stranded = macro_action(macro), stranded_cards(game)
    if macro_place(macro) != NO_PLACE:
        card = game.talon[macro_place(macro)]
        if action == WASTE_UP:
            return _TALON_UP + _FREES_STRANDED * has(stranded >> SUITS | awaited_cards(game), card)
        bonus = _TAKES_STRANDED * has(parents(stranded), card)
        bonus += _NEARLY_TAKES_STRANDED * has(parents(parents(stranded)), card)
        return _TALON_TO_COLUMN + rank_of(card) + bonus
    if action >= COLUMN_TO:
        return _PART if moves_a_part(game, action) else _WHOLE_COLUMN
    if action >= WASTE_TO:
        return _RESERVE_TO_COLUMN
    if action == RESERVE_UP:
        return _RESERVE_UP
    return _LAST_CARD_UP if count(game.columns[action - COLUMN_UP]) == 1 else _COLUMN_UP
