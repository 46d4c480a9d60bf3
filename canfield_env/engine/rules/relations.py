"""Sets of cards that matter to a player. Observations are made of them, so they never change."""

from canfield_env.constants import COLUMNS
from canfield_env.engine.core.bits import below, has, only
from canfield_env.engine.core.jit import inline
from canfield_env.engine.rules.cards import ALL_CARDS, bottom_of, next_up, parents, suit_cards
from canfield_env.engine.rules.legality import reserve_top
from canfield_env.engine.rules.state import NONE, Record


@inline
def spare_cards(foundations: int) -> int:
    """The cards that no other card needs to lie on.

    Either both cards that build on one are up, or both can go up at once, and so can each card
    that builds on those. Whatever would be laid on a spare card can go to a foundation instead.
    """
    waiting = ALL_CARDS & ~foundations
    blocked = waiting & ~next_up(foundations)
    needed = parents(blocked | (waiting & parents(blocked)))
    return ALL_CARDS & ~needed


@inline
def stranded_cards(game: Record) -> int:
    """The cards whose move takes a card off the reserve or opens a space."""
    cards = only(reserve_top(game))
    if game.column_moves != NONE:
        for column in range(COLUMNS):
            cards |= bottom_of(game.columns[column])
    return cards & ALL_CARDS


@inline
def awaited_cards(game: Record) -> int:
    """The cards that must go up before the reserve's top can."""
    card = reserve_top(game)
    return suit_cards(card) & below(card) & ~game.foundations if has(ALL_CARDS, card) else 0
