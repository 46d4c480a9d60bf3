"""The actions that name a card, as an encoding over the moves of the piles.

Each stands for a macro: some draws, and perhaps the move that follows. Between two of them the env
makes its own moves, which can cost nothing, so the player is only ever asked at a choice. Nothing
here reads an unseen card.
"""

from typing import TypeAlias

from canfield_env.constants import (
    CARD_ACTIONS,
    COLUMN_UP,
    COLUMNS,
    DRAW,
    INTO_SPACE,
    LOOK,
    ON_HIGHER,
    ON_LOWER,
    PLAYING,
    RESERVE_TO,
    RESERVE_UP,
    SUITS,
    TARGETS,
    UP,
    WASTE_TO,
    WASTE_UP,
    WON,
)
from canfield_env.engine.core.bits import below, count, has, highest, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.actions import column_action, split_action
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    BASE_RANK,
    EVEN_SUITS,
    bottom_of,
    children,
    lower_parent,
    next_up,
    top_of,
)
from canfield_env.engine.rules.legality import (
    cards_at,
    first_space,
    forced_moves,
    four_columns,
    legal_actions,
    may_move_parts,
    places_of,
    reserve_top,
    tops_next_pass,
    tops_this_pass,
)
from canfield_env.engine.rules.looks import (
    draw_on_to,
    look_macro,
    looking_is_free,
    unseen_places,
)
from canfield_env.engine.rules.macros import (
    NO_PLACE,
    macro_action,
    macro_place,
    make_macro,
    obvious_macro,
    places_up_to,
)
from canfield_env.engine.rules.moves import end_if_dead, is_won, move_cards, play
from canfield_env.engine.rules.state import NONE, Record

# For each target, the set of the cards that may go there.
CardMoves: TypeAlias = tuple[int, int, int, int]

NO_MACRO = -1
_IDLE_DRAW = 0  # the macro of one draw towards no card, which only brings the game's end nearer


@inline
def card_action(card: int, target: int) -> int:
    return 1 + TARGETS * card + target


@inline
def _possible_stops(game: Record) -> int:
    """The talon's places where `force_base` would stop the drawing, or might for all one knows."""
    if not game.force_base:
        return 0
    stops = places_of(game, BASE_RANK)
    is_all_found = count(stops) + count(game.foundations & BASE_RANK) == SUITS
    return stops if is_all_found else stops | unseen_places(game)


@inline
def places_in_reach(game: Record) -> int:
    """The talon's places that drawing is sure to bring to the top, whatever it shows on the way."""
    if game.outcome != PLAYING:
        return 0
    if forced_moves(game):
        return only(game.waste_size) >> 1
    return places_up_to(game, _possible_stops(game))


@inline
def card_moves(game: Record, from_talon: int) -> CardMoves:
    """The legal moves, given the talon's cards that are in reach."""
    if game.outcome != PLAYING:
        return 0, 0, 0, 0
    a, b, c, d = four_columns(game)
    tops = top_of(a) | top_of(b) | top_of(c) | top_of(d)
    movable = from_talon | only(reserve_top(game)) & ALL_CARDS
    up = (movable | tops) & next_up(game.foundations)
    if forced_moves(game):
        return up & BASE_RANK, 0, 0, 0
    if game.force_base:
        movable &= ~BASE_RANK
    bottoms = bottom_of(a) | bottom_of(b) | bottom_of(c) | bottom_of(d)
    if may_move_parts(game):
        movable |= (a | b | c | d) & ~bottoms
    into_space = movable if first_space(game) >= 0 else 0
    if game.column_moves != NONE:
        movable |= bottoms
    on_lower, on_higher = children(tops & EVEN_SUITS), children(tops & ~EVEN_SUITS)
    return up, movable & on_lower, movable & on_higher, into_space


@inline
def cards_that_move(moves: CardMoves) -> int:
    return moves[UP] | moves[ON_LOWER] | moves[ON_HIGHER] | moves[INTO_SPACE]


@compiled
def legal_card_actions(game: Record) -> tuple[bool, CardMoves]:
    """Whether LOOK is legal, and the legal moves. With no move it is, so a mask is never empty."""
    places = places_in_reach(game)
    moves = card_moves(game, cards_at(game, places))
    return (places & unseen_places(game) != 0) | (cards_that_move(moves) == 0), moves


@inline
def is_legal_card_action(game: Record, action: int) -> bool:
    may_look, moves = legal_card_actions(game)
    if action == LOOK:
        return may_look
    card, target = divmod(action - 1, TARGETS)
    return LOOK < action < CARD_ACTIONS and has(moves[target], card) == 1


@inline
def _column_holding(game: Record, card: int) -> int:
    """The index of a card's column, or -1."""
    for column in range(COLUMNS):
        if has(game.columns[column], card):
            return column
    return -1


@compiled
def card_macro(game: Record, action: int) -> int:
    """The macro that a legal action stands for. A LOOK with nothing to see is one draw."""
    if action == LOOK:
        return look_macro(game)
    card, target = divmod(action - 1, TARGETS)
    onto = first_space(game)
    if target not in (UP, INTO_SPACE):
        onto = _column_holding(game, lower_parent(card) + target - ON_LOWER)
    if card == reserve_top(game):
        return make_macro(NO_PLACE, RESERVE_UP if target == UP else RESERVE_TO + onto)
    source = _column_holding(game, card)
    if source < 0:
        place = lowest(places_of(game, only(card)))
        return make_macro(place, WASTE_UP if target == UP else WASTE_TO + onto)
    if target == INTO_SPACE:
        cards = count(game.columns[source] & below(card + 1))
        return make_macro(NO_PLACE, split_action(source, cards))
    return make_macro(NO_PLACE, COLUMN_UP + source if target == UP else column_action(source, onto))


@inline
def _free_look(game: Record) -> int:
    """The macro of all the free looks that follow one another in a pass, or NO_MACRO.

    A base card that is forced out of the talon shifts what the next pass shows, unless a draw turns
    one card. So no look is free while drawing may meet one.
    """
    if unseen_places(game) == 0 or not looking_is_free(game):
        return NO_MACRO
    now, stops = tops_this_pass(game), _possible_stops(game)
    if game.draw > 1 and stops & (now | tops_next_pass(game)):
        return NO_MACRO
    unseen = places_up_to(game, stops) & unseen_places(game)
    return make_macro(highest(unseen & now or unseen), DRAW)


@inline
def _only_action(game: Record) -> int:
    """The macro of the only legal action, or NO_MACRO if there is a choice."""
    may_look, moves = legal_card_actions(game)
    actions = int(may_look)
    for target in range(TARGETS):
        actions += count(moves[target])
    if actions > 1:
        return NO_MACRO
    for target in range(TARGETS):
        if moves[target]:
            return card_macro(game, card_action(lowest(moves[target]), target))
    return look_macro(game)


@compiled
def own_macro(game: Record) -> int:
    """What the env plays by itself: a forced or safe move, a free look, or the only action.

    Gives NO_MACRO at a choice, and once the game is over.
    """
    if game.outcome != PLAYING:
        return NO_MACRO
    macro = obvious_macro(game)
    if macro and (macro_place(macro) == NO_PLACE or has(places_in_reach(game), macro_place(macro))):
        return macro
    macro = _free_look(game)
    return _only_action(game) if macro == NO_MACRO else macro


@compiled
def _play_from(game: Record, macro: int) -> None:
    """Play a macro and then the env's own, as `play` would move by move.

    A game that has a move to make or a card to draw to is not dead. So only when nothing but an
    idle draw is left is it asked whether the last move has ended the game.
    """
    while macro != NO_MACRO:
        if macro == _IDLE_DRAW:
            play(game, DRAW)
        if macro_place(macro) != NO_PLACE:
            draw_on_to(game, macro_place(macro))
        if macro_action(macro) != DRAW:
            move_cards(game, macro_action(macro))
        if is_won(game):
            game.outcome = WON
        macro = own_macro(game)
        if macro == _IDLE_DRAW:
            moves, splits = legal_actions(game)
            end_if_dead(game, moves, splits)
            macro = macro if game.outcome == PLAYING else NO_MACRO


@inline
def play_to_choice(game: Record) -> None:
    """Make the env's own moves, until there is a choice or the game is over."""
    _play_from(game, own_macro(game))


@inline
def play_card_action(game: Record, action: int) -> None:
    """Play a legal action in a running game, and then the env's own moves."""
    _play_from(game, card_macro(game, action))
