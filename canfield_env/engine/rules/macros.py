"""Macro moves: any number of draws and the move that follows, as one edge of a search.

A macro is an int: a priority, the talon place to draw to (if any), and the action. This module
lists them with a priority of 0. Whoever searches ranks them, and the greatest then comes first.
Searches work on games without face-down cards: all revealed, or blanked.

The `lookahead` observation plays out these lists, so a search that wants fewer moves must filter.
"""

from canfield_env.constants import (
    COLUMN_TO,
    COLUMN_UP,
    COLUMNS,
    MAX_IDLE_PASSES,
    RESERVE_UP,
    TALON,
    WASTE_TO,
    WASTE_UP,
)
from canfield_env.engine.core.bits import below, count, has, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.actions import WASTE_MOVES, split_action
from canfield_env.engine.rules.cards import (
    BASE_RANK,
    next_up,
    top_of,
)
from canfield_env.engine.rules.legality import (
    ONLY_DRAW,
    column_takes,
    first_space,
    forced_moves,
    may_move_parts,
    moves_between_columns,
    moves_to_columns,
    moves_up,
    places_of,
    playable_cards,
    tops_next_pass,
    tops_this_pass,
)
from canfield_env.engine.rules.moves import move_cards, run_of, turn_over
from canfield_env.engine.rules.relations import spare_cards
from canfield_env.engine.rules.state import NONE, RUNS, UNLIMITED, Array, Record

# Each talon card has at most five moves; the table has fewer than 30.
MAX_MACROS = 5 * TALON + 30
PRIORITY = 1 << 16  # one unit of priority
NO_PLACE = -1


@inline
def make_macro(place: int, action: int) -> int:
    return (place + 1) << 8 | action


@inline
def macro_place(macro: int) -> int:
    return ((macro >> 8) & 0xFF) - 1


@inline
def macro_action(macro: int) -> int:
    return macro & 0xFF


@inline
def _up_to_first(places: int, stops: int) -> int:
    return places & below(lowest(places & stops) + 1) if places & stops else places


@inline
def places_up_to(game: Record, stops: int) -> int:
    """The talon's places that drawing brings to the top, if it cannot go on from these stops."""
    now = tops_this_pass(game)
    later = tops_next_pass(game) if game.idle_passes < MAX_IDLE_PASSES else 0
    return _up_to_first(now, stops) | (0 if now & stops else _up_to_first(later, stops))


@compiled
def reachable_places(game: Record) -> int:
    """The talon's places that drawing can bring to the waste's top, before any other move."""
    if not game.force_base:
        return places_up_to(game, 0)
    return places_up_to(game, places_of(game, BASE_RANK))  # no draw is legal with one on top


@inline
def draw_to(game: Record, place: int) -> None:
    """Skip the draws that bring a reachable place to the top, in this pass if they can."""
    if not has(tops_this_pass(game), place):
        turn_over(game)
    game.waste_size = place + 1


@inline
def safe_moves(game: Record) -> int:
    """The moves of spare cards from the reserve and the columns to the foundations.

    None can spoil a win. If one empties a column, the reserve's top moves there, and can still go
    wherever it could. That fails when columns cannot move, so then no move that takes a card off
    the reserve is safe. The waste's top is never safe: it shifts what the next pass shows.
    """
    moves = moves_up(game, next_up(game.foundations) & spare_cards(game.foundations))
    if game.column_moves == NONE and game.reserve_size > 0:
        moves &= ~only(RESERVE_UP)
        for column in range(COLUMNS):
            if count(game.columns[column]) == 1:
                moves &= ~only(COLUMN_UP + column)
    return moves & ~WASTE_MOVES


@compiled
def obvious_macro(game: Record) -> int:
    """A forced or safe move, which needs no search; or 0.

    Forced moves may come in any order: all base cards go up, and the same cards fill the columns.
    """
    moves = forced_moves(game) or safe_moves(game)
    if moves:
        return make_macro(NO_PLACE, lowest(moves))
    if game.draw == 1 and game.max_passes == UNLIMITED:
        # Every card is in reach whatever is taken out, so spare talon cards are safe too.
        spare = next_up(game.foundations) & spare_cards(game.foundations)
        places = places_of(game, spare) & reachable_places(game)
        if places:
            return make_macro(lowest(places), WASTE_UP)
    return 0


@compiled
def follow_up(game: Record, action: int) -> int:
    """If the action moves part of a column off a card that can go up, that move up; else 0."""
    if action < COLUMN_TO:
        return 0
    source, _, cards = run_of(game, action)
    uncovered = top_of(game.columns[source] & ~cards)
    return COLUMN_UP + source if uncovered & next_up(game.foundations) else 0


@inline
def moves_a_part(game: Record, action: int) -> bool:
    """Whether an action moves part of a column, and not all of it, onto another or a space."""
    if action < COLUMN_TO or game.column_moves != RUNS:
        return False
    source, _, cards = run_of(game, action)
    is_part: bool = cards != game.columns[source]
    return is_part


@compiled
def play_macro(game: Record, macro: int) -> None:
    if macro_place(macro) != NO_PLACE:
        draw_to(game, macro_place(macro))
    then = follow_up(game, macro_action(macro))
    move_cards(game, macro_action(macro))
    if then:
        move_cards(game, then)


@compiled
def play_obvious_moves(game: Record) -> None:
    """Make every obvious move."""
    macro = obvious_macro(game)
    while macro:
        play_macro(game, macro)
        macro = obvious_macro(game)


@compiled
def list_table_macros(game: Record, macros: Array) -> int:
    """List the moves that need no talon card, when none is forced. Gives their number.

    A part of a column moves only to uncover a card that can go up. Any other such move can wait,
    since the two cards that take the part take the same cards (Blake and Gent, JAIR 85, 2026).
    """
    up, size = next_up(game.foundations), 0
    moves = moves_up(game, up) | moves_to_columns(game) | moves_between_columns(game)
    moves &= ~(WASTE_MOVES | ONLY_DRAW)
    while moves:
        action = lowest(moves)
        moves &= moves - 1
        if not moves_a_part(game, action) or follow_up(game, action):
            macros[size] = make_macro(NO_PLACE, action)
            size += 1
    if may_move_parts(game) and first_space(game) >= 0:
        for source in range(COLUMNS):
            column = game.columns[source]
            buried = column & up & ~top_of(column)
            while buried:
                cards = count(column & below(lowest(buried)))
                macros[size] = make_macro(NO_PLACE, split_action(source, cards))
                size += 1
                buried &= buried - 1
    return size


@compiled
def list_talon_macros(game: Record, places: int, macros: Array, size: int) -> int:
    """Add the moves of the cards at these places to the list, and give its new size."""
    places &= places_of(game, playable_cards(game))
    if places == 0:
        return size
    up, space = next_up(game.foundations), first_space(game)
    while places:
        place = lowest(places)
        places &= places - 1
        card = game.talon[place]
        if has(up, card):
            macros[size] = make_macro(place, WASTE_UP)
            size += 1
            if game.force_base and has(BASE_RANK, card):
                continue
        for target in range(COLUMNS):
            column = game.columns[target]
            if has(column_takes(column), card) and (column != 0 or target == space):
                macros[size] = make_macro(place, WASTE_TO + target)
                size += 1
    return size


@inline
def list_macros(game: Record, places: int, macros: Array) -> int:
    return list_talon_macros(game, places, macros, list_table_macros(game, macros))
