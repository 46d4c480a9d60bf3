"""Drawing on to a place of the talon, in a game that has unseen cards."""

from canfield_env.constants import DRAW, MAX_IDLE_PASSES, UNSEEN
from canfield_env.engine.core.bits import below, has, lowest
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import slots_from
from canfield_env.engine.rules.cards import face_up
from canfield_env.engine.rules.legality import tops_next_pass, tops_this_pass
from canfield_env.engine.rules.macros import draw_to, make_macro, reachable_places
from canfield_env.engine.rules.state import FAN, UNLIMITED, Record


@inline
def unseen_places(game: Record) -> int:
    return slots_from(game.talon, UNSEEN)


@inline
def unseen_ahead(game: Record) -> int:
    """The talon's places where drawing would show an unseen card."""
    return reachable_places(game) & unseen_places(game)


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
def _turned_on_the_way(game: Record, place: int) -> int:
    """The places that show while the player draws on to this one."""
    now, later = tops_this_pass(game), tops_next_pass(game)
    if game.visibility == FAN:
        now, later = below(game.talon_size) & ~below(game.waste_size), -1
    if has(tops_this_pass(game), place):
        return now & below(place + 1)
    return now | later & below(place + 1)


@compiled
def draw_on_to(game: Record, place: int) -> None:
    """`draw_to`, which also turns up the cards that those draws show."""
    turned = _turned_on_the_way(game, place) & unseen_places(game)
    while turned:
        game.talon[lowest(turned)] = face_up(game.talon[lowest(turned)])
        turned &= turned - 1
    draw_to(game, place)
