"""The `features` observation: how the cards that the player knows relate to each other."""

from typing import NamedTuple

import numpy as np

from canfield_env.engine.core.bits import below, count, has, highest, lowest, only
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import local_copy, write_each, write_flags, write_overlaps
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
    rank_of,
    shown,
)
from canfield_env.engine.rules.legality import (
    cards_at,
    column_takes,
    legal_actions,
    places_of,
    playable_cards,
    reserve_top,
    tops_from,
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


@inline
def share(part: int, whole: int) -> np.float32:
    """`part / whole`, at most 1."""
    return np.float32(min(part, whole)) * np.float32(1 / whole)


@inline
def _relations(game: Record) -> Relations:
    up, fits, in_columns = next_up(game.foundations), 0, 0
    for column in range(COLUMNS):
        fits |= column_takes(game.columns[column])
        in_columns |= game.columns[column]
    reserve, stranded, awaited = only(reserve_top(game)), stranded_cards(game), awaited_cards(game)
    seen, in_reach = cards_at(game, -1), cards_at(game, tops_this_pass(game) | tops_next_pass(game))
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
def _card_to_describe(game: Record, index: int) -> int:
    """The reserve's top, the waste's top two, then each column's top and bottom."""
    if index == 0:
        return reserve_top(game)
    if index == 1:
        return waste_top(game)
    if index == 2:
        return shown(game.talon[game.waste_size - 2])
    column = game.columns[(index - 3) >> 1]
    card = lowest(column) if index & 1 else highest(column)
    return card if column else EMPTY


@inline
def _write_cards(game: Record, relations: Relations, out: Array) -> None:
    for index in range(CARDS):
        card, at = _card_to_describe(game, index), AT_CARDS + index * PER_CARD
        write_overlaps(out, at, relations, only(card), 1)
        height = (rank_of(card) + 1) * has(ALL_CARDS, card)
        out[at + RELATIONS] = share(height, RANKS)
        distance = max(height - foundation_size(game.foundations, card), 0)
        out[at + RELATIONS + 1] = share(distance, RANKS)


@inline
def _write_groups(game: Record, relations: Relations, unseen: int, out: Array) -> None:
    """The talon by place modulo the draw: the stock from its top, the waste from its bottom.

    Groups 0 and 3 are the cards that drawing shows. Playing a waste card shifts the others there.
    """
    for group in range(GROUPS):
        shift, at = group % 3, AT_GROUPS + group * PER_GROUP
        if group < 3:
            part = below(game.talon_size) & ~below(game.waste_size)
            places = tops_from(game, game.waste_size + shift)
        else:
            part = below(game.waste_size) >> 1
            places = tops_from(game, shift)
        if shift:  # the last card always shows
            part &= below(game.talon_size) >> 1
        places &= part if shift < game.draw else 0
        # This writes all the relations, which is quicker; what follows overwrites the surplus.
        write_overlaps(out, at, relations, cards_at(game, places), 3)
        out[at + GROUP_RELATIONS] = share(count(places & unseen), 12)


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
    write_flags(out, AT_LEGAL, SPLIT, legal_actions(game)[0])
    game = local_copy(game)
    relations, unseen = _relations(game), places_of(game, only(UNSEEN))
    _write_cards(game, relations, out)
    _write_groups(game, relations, unseen, out)
    _write_counts(game, unseen, out)


@kernel
def write_features(games: Array, out: Array) -> None:
    """Fill `out`, float32 (n, FEATURES)."""
    for row in range(len(games)):
        describe(games[row], out[row])
