"""Games in which the unseen cards are blanks that fit nowhere.

A blank is HIDDEN until a line of play turns it, and is UNSEEN from then on: by that point the
player will know the card, but does not know it yet.
"""

from canfield_env.constants import COLUMNS, DRAW, UNSEEN
from canfield_env.engine.core.bits import has, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.cards import FACE_DOWN, face_up
from canfield_env.engine.rules.legality import (
    reserve_top,
)
from canfield_env.engine.rules.looks import draw_on_to, look_macro, looking_is_free, unseen_ahead
from canfield_env.engine.rules.macros import (
    NO_PLACE,
    macro_action,
    macro_place,
    make_macro,
    obvious_macro,
    play_macro,
)
from canfield_env.engine.rules.state import RESERVE_SLOTS, TALON_SLOTS, Record

HIDDEN = UNSEEN + FACE_DOWN


@inline
def hide_unseen(game: Record) -> None:
    """Put a blank in place of each face-down card."""
    for slot in range(RESERVE_SLOTS):
        game.reserve[slot] = HIDDEN if game.reserve[slot] >= FACE_DOWN else game.reserve[slot]
    for slot in range(TALON_SLOTS):
        game.talon[slot] = HIDDEN if game.talon[slot] >= FACE_DOWN else game.talon[slot]


@inline
def shows_blank(game: Record) -> bool:
    """Whether a blank lies on top of the reserve or in a column."""
    cards = only(reserve_top(game))
    for column in range(COLUMNS):
        cards |= game.columns[column]
    return has(cards, UNSEEN) == 1


@compiled
def has_turned_blank(game: Record) -> bool:
    """Whether the line that led here has shown the player a new card."""
    turned = 0
    for place in range(TALON_SLOTS):
        turned += game.talon[place] == UNSEEN
    return turned > 0 or shows_blank(game)


@compiled
def advance(game: Record, macro: int) -> None:
    """`play_macro` for a game with face-down cards: it turns those that its draws show."""
    if macro_place(macro) != NO_PLACE:
        draw_on_to(game, macro_place(macro))
    if macro_action(macro) != DRAW:
        play_macro(game, make_macro(NO_PLACE, macro_action(macro)))


@compiled
def advance_obviously(game: Record) -> None:
    """Make every forced or safe move."""
    macro = obvious_macro(game)
    while macro:
        advance(game, macro)
        macro = obvious_macro(game)


@compiled
def _fill_blanks(game: Record, origin: Record) -> None:
    """Give each blank its card from `origin`, the real game from which a line led here.

    No blank leaves the talon, and one leaves the reserve only to refill a column, where it stays.
    """
    source = 0
    for place in range(game.talon_size):
        if game.talon[place] >= UNSEEN:
            while origin.talon[source] < FACE_DOWN:
                source += 1
            game.talon[place] += face_up(origin.talon[source]) - UNSEEN
            source += 1
    for slot in range(game.reserve_size):
        if game.reserve[slot] >= UNSEEN:
            game.reserve[slot] += face_up(origin.reserve[slot]) - UNSEEN
    slot = game.reserve_size + 0
    for column in range(COLUMNS):
        if game.columns[column] == only(UNSEEN):
            game.columns[column] = only(face_up(origin.reserve[slot]))
            slot += 1


@compiled
def play_on(game: Record, origin: Record) -> None:
    """Turn the end of a line from `origin` into a real game, and play it on to its next choice.

    A line that has shown no new card ends by drawing on to one, if it can.
    """
    must_look = not has_turned_blank(game) and unseen_ahead(game) != 0
    _fill_blanks(game, origin)
    if must_look:
        advance(game, look_macro(game))
    advance_obviously(game)
    while looking_is_free(game):
        advance(game, look_macro(game))
        advance_obviously(game)
