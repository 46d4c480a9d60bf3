"""The `features` observation: how the cards that the player knows relate to each other."""

from typing import NamedTuple

import numpy as np

from canfield_env.engine.core.bits import below, count, highest, lowest, only
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import (
    local_copy,
    write_each,
    write_flags,
    write_memberships,
    write_overlaps,
)
from canfield_env.engine.rules.actions import COLUMNS, SPLIT
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    DECK,
    EMPTY,
    RANKS,
    SUITS,
    UNSEEN,
    children,
    foundation_size,
    next_up,
    parents,
    shown,
)
from canfield_env.engine.rules.legality import (
    EVERY,
    cards_at,
    column_takes,
    legal_actions,
    may_turn_over,
    places_of,
    playable_cards,
    reserve_top,
    tops_next_pass,
    tops_this_pass,
    waste_top,
)
from canfield_env.engine.rules.relations import awaited_cards, spare_cards, stranded_cards
from canfield_env.engine.rules.state import (
    MAX_PART_MOVES,
    RESERVE,
    TALON,
    Array,
    Record,
)


class Relations(NamedTuple):
    """For each relation, the set of the cards that have it.

    A stranded card is the reserve's top, or a column's bottom where columns may move. "Nearly"
    means with one card between. The first GROUP_RELATIONS are also counted in the talon.
    """

    goes_up: int
    goes_up_next: int  # after one more card of its suit
    is_spare: int  # no other card needs to lie on it
    fits_column: int
    nearly_fits_column: int
    takes_reserve: int
    takes_column: int
    nearly_takes_stranded: int
    leads_to_stranded: int  # through seen cards
    is_awaited: int  # it must go up before the reserve's top can
    frees_stranded: int  # it has a move after which a stranded card has one
    starts_chain: int  # it has a move that begins a chain of seen cards to a stranded one
    follows_column: int  # through seen cards
    goes_up_after_seen: int
    fits_talon_card: int  # one that drawing can reach
    takes_talon_card: int


RELATIONS = len(Relations._fields)
PER_CARD = RELATIONS + 2
CARDS = 3 + 2 * COLUMNS
GROUP_RELATIONS = 12
PER_GROUP = GROUP_RELATIONS + 1
GROUPS = 6
COUNTS = 25
_CHAIN = 3  # seen cards that may lie between two related ones

AT_CARDS = 0
AT_GROUPS = AT_CARDS + CARDS * PER_CARD
AT_COUNTS = AT_GROUPS + GROUPS * PER_GROUP
AT_LEGAL = AT_COUNTS + COUNTS
FEATURES = AT_LEGAL + SPLIT

# Looking these up is quicker than computing them. Unsigned indices need no test for a negative.
_THIRTEENTHS = np.arange(RANKS + 1, dtype=np.float32) * np.float32(1 / RANKS)
# For each card, and as 0 for EMPTY and UNSEEN: its rank from 1, and the cards of its suit up to it.
_HEIGHTS = np.append(_THIRTEENTHS[1:].repeat(SUITS), np.zeros(2, np.float32))
_UP_TO = np.array(
    [sum(1 << each for each in range(card, -1, -SUITS)) for card in range(DECK)] + [0, 0]
)


@inline
def share(part: int, whole: int) -> np.float32:
    """`part / whole`, at most 1."""
    return np.float32(min(part, whole)) * np.float32(1 / whole)


class _Talon(NamedTuple):
    """Sets of the talon's seen cards. Every group of it is a quick intersection of these."""

    seen: int
    buried: int  # in the waste, under its top
    stock: int
    last: int
    by_place: tuple[int, int, int]  # those whose place is 0, 1 and 2, modulo the draw


@inline
def _talon_sets(game: Record) -> _Talon:
    seen, stock = cards_at(game, -1), cards_at(game, ~below(game.waste_size))
    if game.draw == 3:
        first, second = cards_at(game, EVERY[3]), cards_at(game, EVERY[3] << 1)
    else:
        first = cards_at(game, EVERY[game.draw])
        second = seen & ~first
    buried = seen & ~stock & ~only(waste_top(game))
    last = only(shown(game.talon[game.talon_size - 1])) & ALL_CARDS
    return _Talon(seen, buried, stock, last, (first, second, seen & ~first & ~second))


@inline
def _in_step_with(game: Record, talon: _Talon, waste_size: int) -> int:
    """The cards a whole number of draws from the top of a waste of this size."""
    place = (waste_size + 2) % 3 if game.draw == 3 else (waste_size + 1) & (game.draw - 1)
    first, second, third = talon.by_place
    return first * (place == 0) | second * (place == 1) | third * (place == 2)


@inline
def _shown_after(game: Record, talon: _Talon, waste_size: int) -> int:
    return _in_step_with(game, talon, waste_size) | talon.last


@inline
def _relations(game: Record, talon: _Talon) -> Relations:
    up, fits, in_columns = next_up(game.foundations), 0, 0
    for column in range(COLUMNS):
        fits |= column_takes(game.columns[column])
        in_columns |= game.columns[column]
    reserve, stranded, awaited = only(reserve_top(game)), stranded_cards(game), awaited_cards(game)
    seen, in_reach = talon.seen, _shown_after(game, talon, game.waste_size) & ~talon.buried
    if may_turn_over(game):
        in_reach |= _shown_after(game, talon, 0)
    leads_to_stranded, follows_column, climbs = parents(stranded), fits, up
    for _ in range(_CHAIN):
        leads_to_stranded |= parents(leads_to_stranded & seen)
        follows_column |= children(follows_column & seen)
        climbs |= (climbs & (seen | in_columns)) << SUITS
    awaited_now = up & awaited if climbs & reserve else 0
    return Relations(
        goes_up=up,
        goes_up_next=(up << SUITS) & ALL_CARDS,
        is_spare=spare_cards(game.foundations),
        fits_column=fits,
        nearly_fits_column=children(fits),
        takes_reserve=parents(reserve),
        takes_column=parents(stranded & ~reserve),
        nearly_takes_stranded=parents(parents(stranded)),
        leads_to_stranded=leads_to_stranded,
        is_awaited=awaited,
        frees_stranded=fits & parents(stranded) | up & (stranded >> SUITS),
        starts_chain=fits & leads_to_stranded | awaited_now,
        follows_column=follows_column,
        goes_up_after_seen=climbs & ALL_CARDS,
        fits_talon_card=children(in_reach),
        takes_talon_card=parents(in_reach),
    )


@inline
def _write_card(game: Record, relations: Relations, card: int, out: Array, index: int) -> None:
    at = AT_CARDS + index * PER_CARD
    write_memberships(out, at, relations, card)
    out[at + RELATIONS] = _HEIGHTS[np.uint64(card)]
    to_go_up = _UP_TO[np.uint64(card)] & ~game.foundations
    out[at + RELATIONS + 1] = _THIRTEENTHS[np.uint64(count(to_go_up))]


@inline
def _write_cards(game: Record, relations: Relations, out: Array) -> None:
    """The reserve's top, the waste's top two, then each column's top and bottom."""
    _write_card(game, relations, reserve_top(game), out, 0)
    _write_card(game, relations, waste_top(game), out, 1)
    _write_card(game, relations, shown(game.talon[game.waste_size - 2]), out, 2)
    for index in range(COLUMNS):
        column = game.columns[index] or only(EMPTY)
        _write_card(game, relations, lowest(column), out, 3 + 2 * index)
        _write_card(game, relations, highest(column), out, 4 + 2 * index)


@inline
def _write_group(relations: Relations, cards: int, unseen: int, out: Array, group: int) -> None:
    at = AT_GROUPS + group * PER_GROUP
    write_overlaps(out, at, relations[:8], cards, 3)
    write_overlaps(out, at + 8, relations[8:12], cards, 3)
    out[at + GROUP_RELATIONS] = share(count(unseen), 12)


@inline
def _write_groups(
    game: Record, relations: Relations, talon: _Talon, unseen: int, out: Array
) -> None:
    """The talon by place modulo the draw: the stock from its top, the waste from its bottom.

    Groups 0 and 3 are the cards that drawing shows. Playing a waste card shifts the others there.
    """
    in_stock, in_waste = unseen & ~below(game.waste_size), unseen & below(game.waste_size)
    every, last = EVERY[game.draw], only(game.talon_size) >> 1
    for shift in range(3):
        exists, size = -int(shift < game.draw), game.waste_size + shift
        cards, places = _shown_after(game, talon, size), (every << (size & 63)) >> 1 | last
        if shift:  # the last card always shows
            cards, places = cards & ~talon.last, places & ~last
        _write_group(
            relations, cards & talon.stock & exists, places & in_stock & exists, out, shift
        )
        cards, places = _in_step_with(game, talon, shift), (every << shift) >> 1
        _write_group(
            relations, cards & talon.buried & exists, places & in_waste & exists, out, 3 + shift
        )


@inline
def _write_counts(game: Record, unseen: int, out: Array) -> None:
    fewest, most = RANKS, 0
    for index in range(COLUMNS):
        out[AT_COUNTS + index] = share(count(game.columns[index]), RANKS)
        size = foundation_size(game.foundations, index)
        fewest, most = min(fewest, size), max(most, size)
    now, later = tops_this_pass(game) & ~below(game.waste_size), tops_next_pass(game)
    playable = places_of(game, playable_cards(game))
    counts = (
        share(game.reserve_size, RESERVE),
        share(game.reserve_size, 1),
        share(count(game.foundations), DECK),
        share(fewest, RANKS),
        share(most, RANKS),
        share(game.talon_size, TALON),
        share(game.waste_size, TALON),
        share(game.talon_size - game.waste_size, 1),
        np.float32(game.waste_size % 3 == 1),
        np.float32(game.waste_size % 3 == 2),
        np.float32(game.talon_size % 3 == 1),
        np.float32(game.talon_size % 3 == 2),
        np.float32(game.idle_passes == 1),
        np.float32(game.idle_passes == 2),
        share(game.max_passes - game.passes - 1, 4),
        share(game.part_moves, MAX_PART_MOVES),
        share(count(unseen), TALON),
        share(count(unseen & now), 3),
        share(count(unseen & later), 3),
        share(count(playable & now), 4),
        share(count(playable & later), 4),
    )
    write_each(out, AT_COUNTS + COLUMNS, counts)


@compiled
def describe(game: Record, out: Array) -> None:
    """Fill the first FEATURES entries of `out`, each from 0 to 1."""
    game = local_copy(game)
    talon = _talon_sets(game)
    relations, unseen = _relations(game, talon), places_of(game, only(UNSEEN))
    _write_cards(game, relations, out)
    _write_groups(game, relations, talon, unseen, out)
    _write_counts(game, unseen, out)
    write_flags(out, AT_LEGAL, SPLIT, legal_actions(game)[0])


@kernel
def write_features(games: Array, out: Array) -> None:
    """Fill `out`, float32 (n, FEATURES)."""
    for row in range(len(games)):
        describe(games[row], out[row])
