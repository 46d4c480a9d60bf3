"""Cards and sets of cards, and which goes on which.

A card is `4 * rank + suit`. Ranks count from the base, so all 13 bases are one game and no rank
wraps around. Suits 0 and 1 are black, 2 and 3 red. A column is always one descending run, so its
set of cards says all about it: the lowest is its top, the highest its bottom.
"""

from canfield_env import constants
from canfield_env.constants import DECK, FIRST_SUIT, SUITS, UNSEEN
from canfield_env.engine.core.bits import count, highest, lowest, only
from canfield_env.engine.core.jit import inline

FACE_DOWN = 64  # added to a card until the player has seen it

ALL_CARDS = (1 << DECK) - 1
BASE_RANK = 0b1111
EVEN_SUITS = FIRST_SUIT * 0b0101  # the lower suit of each colour

_other_colour = inline(constants.other_colour)


@inline
def rank_of(card: int) -> int:
    return card >> 2


@inline
def suit_cards(card: int) -> int:
    """The 13 cards of this card's suit."""
    return FIRST_SUIT << (card & 3)


@inline
def shown(card: int) -> int:
    """A slot as the player sees it."""
    return min(card, UNSEEN)


@inline
def face_up(card: int) -> int:
    return card & (FACE_DOWN - 1)


@inline
def top_of(column: int) -> int:
    """A column's top card as a set, which is empty if the column is."""
    return column & -column


@inline
def bottom_of(column: int) -> int:
    """A column's bottom card as a set, which is empty if the column is."""
    return column & only(highest(column))


@inline
def children(cards: int) -> int:
    """The cards that build on any of these: one rank down, in the other colour."""
    return _other_colour(cards) >> SUITS


@inline
def parents(cards: int) -> int:
    """The cards on which any of these builds."""
    return (_other_colour(cards) << SUITS) & ALL_CARDS


@inline
def lower_parent(card: int) -> int:
    """A card's parent of the lower suit; the other is the next card. At least DECK if none."""
    return lowest(_other_colour(only(card))) + SUITS


@inline
def lower_child(card: int) -> int:
    """A card's child of the lower suit; the other is the next card. Negative if it has none."""
    return lowest(_other_colour(only(card))) - SUITS


@inline
def next_up(foundations: int) -> int:
    """The cards that the foundations take next."""
    return (foundations << SUITS | BASE_RANK) & ~foundations & ALL_CARDS


@inline
def foundation_size(foundations: int, suit: int) -> int:
    return count(foundations & suit_cards(suit))
