"""The `features` observation: how the cards that the player knows relate to each other."""

from typing import NamedTuple

import numpy as np

from canfield_env.constants import (
    COLUMNS,
    DECK,
    EMPTY,
    MAX_PART_MOVES,
    RANKS,
    RESERVE,
    SPLIT,
    SUITS,
    TALON,
    UNSEEN,
)
from canfield_env.engine.core.bits import below, count, highest, lowest, only
from canfield_env.engine.core.jit import inline, kernel
from canfield_env.engine.core.lanes import (
    local_copy,
    slots_from,
    write_flags,
    write_memberships,
    write_overlaps,
    write_shares,
)
from canfield_env.engine.observe.talon_sets import TalonSets, talon_sets
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    children,
    foundation_size,
    next_up,
    parents,
    shown,
)
from canfield_env.engine.rules.legality import (
    EVERY,
    column_takes,
    four_columns,
    legal_actions,
    reserve_top,
    tops_next_pass,
    tops_this_pass,
    waste_top,
)
from canfield_env.engine.rules.relations import awaited_cards, spare_cards, stranded_cards
from canfield_env.engine.rules.state import Array, Record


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
_TWELFTHS = np.arange(65, dtype=np.float32).clip(max=12) * np.float32(1 / 12)  # of any set's size
# For each card, and as 0 for EMPTY and UNSEEN: its rank from 1, and the cards of its suit up to it.
_HEIGHTS = np.append(_THIRTEENTHS[1:].repeat(SUITS), np.zeros(2, np.float32))
_UP_TO = np.array(
    [sum(1 << each for each in range(card, -1, -SUITS)) for card in range(DECK)] + [0, 0]
)
# Whether a count is 1, and whether it is 2, modulo 3.
_MOD_3 = np.array([np.arange(TALON + 1) % 3 == rest for rest in (1, 2)], np.int64).T.copy()


@inline
def _relations(game: Record, talon: TalonSets) -> Relations:
    up, fits, in_columns = next_up(game.foundations), 0, 0
    for column in range(COLUMNS):
        fits |= column_takes(game.columns[column])
        in_columns |= game.columns[column]
    reserve, stranded, awaited = only(reserve_top(game)), stranded_cards(game), awaited_cards(game)
    seen, in_reach = talon.seen, (talon.from_top[0] | talon.last) & ~talon.buried | talon.next_pass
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
def _wide(card: int) -> int:
    """A slot's byte as an int64, which is how every argument arrives."""
    return card


@inline
def _of(part: int, whole: int) -> tuple[int, int]:
    """A pair for `write_shares`, with both as int64."""
    return part, whole


@inline
def _ends(column: int) -> tuple[int, int]:
    cards = column or only(EMPTY)
    return lowest(cards), highest(cards)


@inline
def _write_cards(game: Record, relations: Relations, out: Array) -> None:
    """The reserve's top, the waste's top two, then each column's top and bottom."""
    a, b, c, d = four_columns(game)
    under = shown(game.talon[game.waste_size - 2])
    tops = _wide(reserve_top(game)), _wide(waste_top(game)), under
    cards = tops + _ends(a) + _ends(b) + _ends(c) + _ends(d)
    write_memberships(out, AT_CARDS, PER_CARD, relations, cards)
    for index, card in enumerate(cards):
        at = AT_CARDS + index * PER_CARD + RELATIONS
        out[at] = _HEIGHTS[np.uint64(card)]
        out[at + 1] = _THIRTEENTHS[np.uint64(count(_UP_TO[np.uint64(card)] & ~game.foundations))]


@inline
def _write_group(relations: Relations, cards: int, unseen: int, out: Array, group: int) -> None:
    at = AT_GROUPS + group * PER_GROUP
    write_overlaps(out, at, relations[:8], cards, 3)
    write_overlaps(out, at + 8, relations[8:12], cards, 3)
    out[at + GROUP_RELATIONS] = _TWELFTHS[np.uint64(count(unseen))]


@inline
def _write_groups(
    game: Record, relations: Relations, talon: TalonSets, unseen: int, shift: int, out: Array
) -> None:
    """The talon by place modulo the draw: the stock from its top, the waste from its bottom.

    Those of `shift` 0 are the cards that drawing shows. Playing a waste card shifts others there.
    """
    in_stock, in_waste = unseen & ~below(game.waste_size), unseen & below(game.waste_size)
    every, last = EVERY[game.draw], only(game.talon_size) >> 1
    exists, size = -int(shift < game.draw), game.waste_size + shift
    cards, places = talon.from_top[shift] | talon.last, (every << (size & 63)) >> 1 | last
    if shift:  # the last card always shows
        cards, places = cards & ~talon.last, places & ~last
    _write_group(relations, cards & talon.stock & exists, places & in_stock & exists, out, shift)
    cards, places = talon.from_bottom[shift], (every << shift) >> 1
    _write_group(
        relations, cards & talon.buried & exists, places & in_waste & exists, out, 3 + shift
    )


@inline
def _write_counts(
    game: Record, relations: Relations, talon: TalonSets, unseen: int, out: Array
) -> None:
    fewest, most = RANKS, 0
    for suit in range(SUITS):
        size = foundation_size(game.foundations, suit)
        fewest, most = min(fewest, size), max(most, size)
    now, later = tops_this_pass(game) & ~below(game.waste_size), tops_next_pass(game)
    playable = relations.goes_up | relations.fits_column
    counts = (
        _of(count(game.columns[0]), RANKS),
        _of(count(game.columns[1]), RANKS),
        _of(count(game.columns[2]), RANKS),
        _of(count(game.columns[3]), RANKS),
        _of(game.reserve_size, RESERVE),
        _of(game.reserve_size, 1),
        _of(count(game.foundations), DECK),
        _of(fewest, RANKS),
        _of(most, RANKS),
        _of(game.talon_size, TALON),
        _of(game.waste_size, TALON),
        _of(game.talon_size - game.waste_size, 1),
        _of(_MOD_3[np.uint64(game.waste_size), 0], 1),
        _of(_MOD_3[np.uint64(game.waste_size), 1], 1),
        _of(_MOD_3[np.uint64(game.talon_size), 0], 1),
        _of(_MOD_3[np.uint64(game.talon_size), 1], 1),
        _of(_MOD_3[np.uint64(game.idle_passes), 0], 1),
        _of(_MOD_3[np.uint64(game.idle_passes), 1], 1),
        _of(game.max_passes - game.passes - 1, 4),
        _of(game.part_moves, MAX_PART_MOVES),
        _of(count(unseen), TALON),
        _of(count(unseen & now), 3),
        _of(count(unseen & later), 3),
        _of(count(playable & (talon.from_top[0] | talon.last) & talon.stock), 4),
        _of(count(playable & talon.next_pass), 4),
    )
    write_shares(out, AT_COUNTS, counts)


@inline
def describe(game: Record, out: Array) -> None:
    """Fill the first FEATURES entries of `out`, each from 0 to 1."""
    game = local_copy(game)
    talon = talon_sets(game)
    relations, unseen = _relations(game, talon), slots_from(game.talon, UNSEEN)
    _write_cards(game, relations, out)
    _write_groups(game, relations, talon, unseen, 0, out)  # LLVM would not unroll a loop
    _write_groups(game, relations, talon, unseen, 1, out)
    _write_groups(game, relations, talon, unseen, 2, out)
    _write_counts(game, relations, talon, unseen, out)
    write_flags(out, AT_LEGAL, SPLIT, legal_actions(game)[0])


@kernel
def write_features(games: Array, out: Array) -> None:
    """Fill `out`, float32 (n, FEATURES)."""
    for row in range(len(games)):
        describe(games[row], out[row])
