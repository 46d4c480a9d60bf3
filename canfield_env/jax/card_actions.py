"""The actions that name a card, over the moves of `rules.py`. Nothing here reads an unseen card.

Drawing brings the talon's places to the top in a fixed order. A place's *arrival* is its index if
that happens in this pass, TALON more if only in the next, and otherwise NEVER.

A game of these actions never meets the limit on idle passes: after one whole pass there is nothing
left to look at, and a move from the talon is progress.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from canfield_env import constants as c
from canfield_env.constants import COLUMNS, DECK, EMPTY, LOOK, RANKS, RESERVE, SUITS, TALON, TARGETS
from canfield_env.engine.rules.state import UNLIMITED
from canfield_env.jax import rules as game
from canfield_env.jax.rules import DEPTHS, SLOTS, Table, any_of, either
from canfield_env.rules import Rules

NEVER, NO_DRAW = 2 * TALON, -1  # arrivals
_CARDS = np.arange(DECK, dtype=np.int8)
_LOWER_PARENT = np.array([min(parents, default=c.UNSEEN) for parents in c.PARENTS], np.int8)


class Macro(NamedTuple):
    """Draws until an arrival, and then the move of an action, unless that is LOOK."""

    arrivals: Array  # (34,)
    until: Array
    action: Array


class Options(NamedTuple):
    """What the player can do in a game that goes on, and in which no move is forced."""

    arrivals: Array  # (34,)
    stops: Array  # (34,): where `force_base` would stop the drawing, or might for all one knows
    reached: Array  # (34,): the places that drawing is sure to bring to the top
    in_reach: Array  # (52,): the seen cards at those places
    moves: list[Array]  # for each target, (52,): the cards that may go there
    may_look: Array  # whether an unseen card is among those places


def legal_actions(rules: Rules, table: Table) -> tuple[Array, Array]:
    """The mask, which is never empty, and the talon's cards that are in reach."""
    options, is_playing = _options(rules, table), table.outcome == c.PLAYING
    moves = jnp.stack(options.moves, 1) & is_playing
    mask = jnp.append(options.may_look | ~is_playing, moves)
    return mask, options.in_reach & is_playing


def play(rules: Rules, table: Table, action: Array, is_played: Array) -> Table:
    """If `is_played`, a legal action in a running game, and then the env's own moves."""
    arrivals, action = _arrivals(rules, table), action.astype(jnp.int32)
    macro = Macro(arrivals, _until(table, arrivals, action), action)
    return _play_from(rules, table, macro, is_played)


def play_to_choice(rules: Rules, table: Table) -> Table:
    """The env's own moves in a game that has just been dealt."""
    nothing = Macro(_arrivals(rules, table), jnp.int8(NO_DRAW), jnp.int32(LOOK))
    table = _play_from(rules, table, nothing, jnp.bool_(True))
    # An open game can be stuck as it is dealt. The rules find that out after its first draw.
    is_unplayed = table.reserve_size + table.talon_size == RESERVE + TALON
    draws = is_unplayed & (table.waste_size == 0) & (table.outcome != c.PLAYING)
    return table._replace(waste_size=jnp.where(draws, rules.draw, table.waste_size))


def _play_from(rules: Rules, table: Table, macro: Macro, is_played: Array) -> Table:
    """Under `vmap` every row waits for the longest chain, so a turn does all that it can."""

    def turn(now: tuple[Table, Macro, Array]) -> tuple[Table, Macro, Array]:
        table, macro, _ = now
        table = _unload(_move(_draw_on(rules, table, macro), macro.action))
        return table, *_own_macro(rules, table)

    table, _, _ = jax.lax.while_loop(lambda now: now[2], turn, (table, macro, is_played))
    return game.settle(rules, table)[0]


def _tops(table: Table) -> Array:
    """The top card of each column, of the waste and of the reserve.

    A column's is its lowest. Within the loop, finding that is a third quicker than indexing.
    """
    waste = game.top_of(table.talon, table.waste_size)
    reserve = game.top_of(table.reserve, table.reserve_size)
    return jnp.append(table.columns.min(1), jnp.stack([waste, reserve]))


def _arrivals(rules: Rules, table: Table) -> Array:
    now, later = game.tops_of_passes(rules, table)
    return jnp.where(now, SLOTS, jnp.where(later, SLOTS + TALON, NEVER))


def _first(arrivals: Array, places: Array) -> Array:
    return jnp.where(places, arrivals, NEVER).min()


def _up_to(arrivals: Array, stops: Array) -> Array:
    """The places that drawing brings to the top, if it cannot go on from these stops."""
    return (arrivals < NEVER) & (arrivals <= _first(arrivals, stops))


def _base_cards(rules: Rules, table: Table) -> Array:
    """The talon's places that show a card which `force_base` sends up."""
    return (table.talon_size > SLOTS) & table.seen & (table.talon < SUITS) & rules.force_base


def _as_set(cards: Array) -> Array:
    """bool (52,), from cards and EMPTY. It goes through two words, since a scatter is slow."""
    bits = jnp.uint32(1) << (cards & 31).astype(jnp.uint32)
    low, high = (jnp.bitwise_or.reduce(jnp.where(cards >> 5 == half, bits, 0)) for half in (0, 1))
    return (jnp.where(_CARDS < 32, low, high) >> (_CARDS & 31).astype(np.uint32)) & 1 == 1


def _among(cards: Array | np.ndarray, few: Array) -> Array:
    return any_of(cards == each for each in few)


def _options(rules: Rules, table: Table) -> Options:
    arrivals, stops = _arrivals(rules, table), _base_cards(rules, table)
    reached = arrivals < NEVER
    if rules.force_base:
        stops |= ~table.seen & (stops.sum() + (table.foundations > 0).sum() < SUITS)
        reached = _up_to(arrivals, stops)
    in_reach = _as_set(jnp.where(reached & table.seen, table.talon, EMPTY))

    tops = _tops(table)
    movable = in_reach | (tops[game.FROM_RESERVE] == _CARDS)
    up = (movable | _among(_CARDS, tops[:COLUMNS])) & game.goes_up(table, jnp.asarray(_CARDS))
    if rules.force_base:
        movable &= _CARDS >= SUITS
    if rules.column_moves == "runs":
        parts = _as_set(table.columns[:, 1:].ravel())
        movable |= parts & (table.part_moves < c.MAX_PART_MOVES)
    into_space = movable & any_of(table.sizes == 0)
    if rules.column_moves != "none":
        movable |= _among(_CARDS, table.columns[:, 0])
    onto = [movable & _among(_LOWER_PARENT + higher, tops[:COLUMNS]) for higher in (0, 1)]
    moves = [up, *onto, into_space]
    return Options(arrivals, stops, reached, in_reach, moves, (reached & ~table.seen).any())


def _card_action(card: Array | np.ndarray, target: int) -> Array | np.ndarray:
    return 1 + TARGETS * card.astype(np.int32) + target


def _card_and_target(action: Array) -> tuple[Array, Array]:
    """The inverse of `_card_action`. LOOK gives the card -1."""
    return ((action - 1) >> 2).astype(jnp.int8), ((action - 1) & 3).astype(jnp.int8)


def _until(table: Table, arrivals: Array, action: Array) -> Array:
    """The arrival to which a legal action draws, or NO_DRAW."""
    wanted = jnp.where(action == LOOK, ~table.seen, table.talon == _card_and_target(action)[0])
    until = _first(arrivals, wanted)
    return jnp.where(until == NEVER, NO_DRAW, until)


def _own_macro(rules: Rules, table: Table) -> tuple[Macro, Array]:
    """What the env plays by itself: a forced or safe move, a free look, or the only action.

    Also gives whether there is any. There is none at a choice, and none once the game is over.
    """
    options = _options(rules, table)
    obvious = _obvious_card(rules, table, options)
    look_until = _free_look(rules, table, options)
    # One sum gives the number of moves, in its higher bits, and below them the id of an only one.
    marks = (
        jnp.where(cards, 256 + _card_action(_CARDS, to), 0)
        for to, cards in enumerate(options.moves)
    )
    total = functools.reduce(jnp.add, marks).sum(dtype=jnp.int32)
    count, only = (total >> 8) + options.may_look, total & 255

    is_obvious = obvious != EMPTY
    looks = ~is_obvious & (look_until != NO_DRAW)
    action = jnp.where(is_obvious, _card_action(obvious, c.UP), jnp.where(looks, LOOK, only))
    until = jnp.where(looks, look_until, _until(table, options.arrivals, action))
    return Macro(options.arrivals, until, action), is_obvious | looks | (count == 1)


def _is_unlimited(rules: Rules) -> bool:
    return (rules.passes or UNLIMITED) >= UNLIMITED


def _is_safe(table: Table, cards: Array) -> Array:
    """Whether each card can go up, and whatever might be laid on it could go up instead."""
    heights, ranks = table.foundations, cards >> 2
    black, red = jnp.minimum(heights[0], heights[1]), jnp.minimum(heights[2], heights[3])
    is_red = cards & 2 != 0
    own, other = jnp.where(is_red, red, black), jnp.where(is_red, black, red)
    is_spare = (ranks <= other) | (ranks == other + 1) & (ranks <= own + 2)
    return game.goes_up(table, cards) & is_spare


def _obvious_card(rules: Rules, table: Table, options: Options) -> Array:
    """The first card that is forced up or safe, or EMPTY. The order decides who gets a refill."""
    tops = jnp.roll(_tops(table), 2)  # the waste's, the reserve's, and the columns'
    is_safe = _is_safe(table, tops) & (np.arange(len(tops)) > 0)
    if rules.column_moves == "none":  # a card that leaves the reserve could then not move on
        is_safe &= (table.reserve_size == 0) | jnp.append(np.zeros(2, bool), table.sizes > 1)
    if rules.force_base:
        is_safe = jnp.where(any_of(tops < SUITS), tops < SUITS, is_safe)
    card: Array = jnp.int8(EMPTY)
    if rules.draw == 1 and _is_unlimited(rules):  # the talon's cards are then safe too
        reachable = _up_to(options.arrivals, _base_cards(rules, table))
        places = reachable & table.seen & _is_safe(table, table.talon)
        place = places.argmax()
        card = jnp.where(places[place] & options.reached[place], table.talon[place], card)
    for top, goes in zip(tops[::-1], is_safe[::-1], strict=True):
        card = jnp.where(goes, top, card)
    return card


def _free_look(rules: Rules, table: Table, options: Options) -> Array:
    """The arrival of the last of the free looks that follow one another in a pass, or NO_DRAW.

    A look is free if a whole later pass still shows the waste's top, and no base card that is
    forced out on the way could shift what that pass shows.
    """
    if not _is_unlimited(rules):
        return jnp.array(NO_DRAW, jnp.int8)
    arrivals, unseen = options.arrivals, options.reached & ~table.seen
    turns = _first(arrivals, unseen) >= TALON
    is_free = (table.waste_size % rules.draw == 0) | (table.waste_size == table.talon_size)
    if rules.force_base and rules.draw > 1:
        is_free &= _first(arrivals, options.stops) == NEVER
    return jnp.where(is_free & unseen & (turns | (arrivals < TALON)), arrivals, NO_DRAW).max()


def _draw_on(rules: Rules, table: Table, macro: Macro) -> Table:
    """All the draws of a macro at once, with the cards that they show."""
    until, turns = macro.until, macro.until >= TALON
    place = jnp.where(turns, until - TALON, until)
    if rules.visibility == "fan":
        is_ahead, is_before = table.waste_size <= SLOTS, place >= SLOTS
        shown = jnp.where(turns, is_ahead | is_before, is_ahead & is_before)
    else:
        shown = macro.arrivals <= until
    return table._replace(
        waste_size=jnp.where(until == NO_DRAW, table.waste_size, place + 1),
        seen=table.seen | shown,
        passes=table.passes + turns,
        turnovers=table.turnovers + turns,
    )


def _move(table: Table, action: Array) -> Table:
    """The move of an action, whose card is in a column or on top of its pile."""
    card, target = _card_and_target(action)
    tops, columns = _tops(table), DEPTHS[:COLUMNS]
    holds = (table.columns == card).any(1)
    elsewhere = jnp.where(card == tops[game.FROM_RESERVE], game.FROM_RESERVE, game.WASTE)
    source = jnp.where(any_of(holds), jnp.where(holds, columns, 0).max(), elsewhere)
    parent = jnp.asarray(_LOWER_PARENT)[card] + target - c.ON_LOWER
    onto = jnp.where(tops[:COLUMNS] == parent, columns, 0).max()
    onto = jnp.where(target == c.UP, game.UP, jnp.where(target == c.INTO_SPACE, game.SPACE, onto))
    count = (card >> 2) - (tops[source] >> 2) + 1
    result: Table = either(action == LOOK, table, game.move_cards(table, tops, source, onto, count))
    return result


def _unload(table: Table) -> Table:
    """Once the reserve is gone, safe moves may come in any order. So every column makes one.

    Once the talon is gone too, the lowest card is always on top and safe, and so all go up.
    """
    tops, is_gone = _tops(table)[:COLUMNS], table.reserve_size == 0
    goes, is_won = is_gone & _is_safe(table, tops), is_gone & (table.talon_size == 0)
    gains = any_of(jnp.where(goes, tops % SUITS, SUITS)[:, None] == DEPTHS[:SUITS])
    sizes, is_progress = jnp.where(is_won, 0, table.sizes - goes), any_of(goes)
    return table._replace(
        columns=jnp.where(sizes[:, None] > DEPTHS, table.columns, EMPTY),
        sizes=sizes,
        foundations=jnp.where(is_won, RANKS, table.foundations + gains),
        turnovers=jnp.where(is_progress, 0, table.turnovers),
        part_moves=jnp.where(is_progress, 0, table.part_moves),
    )
