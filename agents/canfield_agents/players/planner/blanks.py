"""Games in which the unseen cards are blanks that fit nowhere.

A blank is HIDDEN until a line of play turns it, and is UNSEEN from then on: by that point the
player will know the card, but does not know it yet.
"""

from canfield_env.constants import COLUMNS, DRAW, MAX_IDLE_PASSES, UNSEEN
from canfield_env.engine.core.bits import below, has, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.cards import FACE_DOWN, face_up
from canfield_env.engine.rules.legality import (
    places_of,
    reserve_top,
    tops_next_pass,
    tops_this_pass,
)
from canfield_env.engine.rules.macros import (
    NO_PLACE,
    draw_to,
    macro_action,
    macro_place,
    make_macro,
    obvious_macro,
    play_macro,
    reachable_places,
)
from canfield_env.engine.rules.state import FAN, RESERVE_SLOTS, TALON_SLOTS, UNLIMITED, Record

HIDDEN = UNSEEN + FACE_DOWN


@inline
def hide_unseen(game: Record) -> None:
    """Put a blank in place of each face-down card."""
    for slot in range(RESERVE_SLOTS):
        game.reserve[slot] = HIDDEN if game.reserve[slot] >= FACE_DOWN else game.reserve[slot]
    for slot in range(TALON_SLOTS):
        game.talon[slot] = HIDDEN if game.talon[slot] >= FACE_DOWN else game.talon[slot]


@inline
def unseen_ahead(game: Record) -> int:
    """The talon's places where drawing would show an unseen card."""
    return reachable_places(game) & places_of(game, only(UNSEEN))


@inline
def look_macro(game: Record) -> int:
    """The macro that only draws, on to the next unseen card; or 0 if there is none."""
    unseen = unseen_ahead(game)
    return make_macro(lowest(unseen & tops_this_pass(game) or unseen), DRAW) if unseen else 0


@compiled
def looking_is_free(game: Record) -> bool:
    """Whether drawing will show an unseen card, and a whole later pass still shows this top."""
    unseen = unseen_ahead(game)
    if game.max_passes != UNLIMITED or unseen == 0:
        return False
    idle_passes = game.idle_passes + (unseen & tops_this_pass(game) == 0)
    comes_again = game.waste_size == 0 or has(tops_next_pass(game), game.waste_size - 1) == 1
    return idle_passes < MAX_IDLE_PASSES and comes_again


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


@inline
def _turned_on_the_way(game: Record, place: int) -> int:
    """The places that show while the player draws on to this one."""
    now, later = tops_this_pass(game), tops_next_pass(game)
    if game.visibility == FAN:
        now, later = below(game.talon_size) & ~below(game.waste_size), -1
    if has(tops_this_pass(game), place):
        return now & below(place + 1)
    return now | later & below(place + 1)


@compiled
def advance(game: Record, macro: int) -> None:
    """`play_macro` for a game with face-down cards: it turns those that its draws show."""
    place = macro_place(macro)
    if place != NO_PLACE:
        turned = _turned_on_the_way(game, place) & places_of(game, only(UNSEEN))
        while turned:
            game.talon[lowest(turned)] = face_up(game.talon[lowest(turned)])
            turned &= turned - 1
    if macro_action(macro) == DRAW:
        draw_to(game, place)
    else:
        play_macro(game, macro)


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
