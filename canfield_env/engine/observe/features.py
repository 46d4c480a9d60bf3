"""The `features` observation: how the cards that the player knows relate to each other."""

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
from canfield_env.engine.rules.macros import awaited_cards, spare_cards, stranded_cards
from canfield_env.engine.rules.state import (
    MAX_PART_MOVES,
    RESERVE,
    TALON,
    Array,
    Record,
)

RELATIONS = 16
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
def _relations(game: Record) -> tuple[int, ...]:
    """Sets of cards. The first GROUP_RELATIONS are also counted in the talon."""
    up, fits, in_columns = next_up(game.foundations), 0, 0
    for column in range(COLUMNS):
        fits |= column_takes(game.columns[column])
        in_columns |= game.columns[column]
    reserve, stranded, awaited = only(reserve_top(game)), stranded_cards(game), awaited_cards(game)
    seen, in_reach = cards_at(game, -1), cards_at(game, tops_this_pass(game) | tops_next_pass(game))
    leads, follows, climbs = parents(stranded), fits, up
    for _ in range(_CHAIN):
        leads |= parents(leads & seen)
        follows |= children(follows & seen)
        climbs |= (climbs & (seen | in_columns)) << SUITS
    return (
        up,
        (up << SUITS) & ALL_CARDS,
        spare_cards(game.foundations),
        fits,
        children(fits),
        parents(reserve),
        parents(stranded & ~reserve),
        parents(parents(stranded)),
        leads,
        awaited,
        fits & parents(stranded) | up & (stranded >> SUITS),
        fits & leads | (up & awaited if climbs & reserve else 0),
        follows,
        climbs & ALL_CARDS,
        children(in_reach),
        parents(in_reach),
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
def _write_cards(game: Record, relations: tuple[int, ...], out: Array) -> None:
    for index in range(CARDS):
        card, at = _card_to_describe(game, index), AT_CARDS + index * PER_CARD
        write_overlaps(out, at, relations, only(card), 1)
        height = (rank_of(card) + 1) * has(ALL_CARDS, card)
        out[at + RELATIONS] = share(height, RANKS)
        distance = max(height - foundation_size(game.foundations, card), 0)
        out[at + RELATIONS + 1] = share(distance, RANKS)


@inline
def _write_groups(game: Record, relations: tuple[int, ...], unseen: int, out: Array) -> None:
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
        np.float32(game.turnovers == 1),
        np.float32(game.turnovers == 2),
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
