"""The sparse features from which the network values a position.

Each feature is one row of the network's first layer, and a position has up to about 160 of them.
None names a suit, so what is learned of one suit holds for all. Stored weights depend on every
detail here: a change needs a new format version in `weights`.
"""

import math

import numpy as np

from canfield_agents.players.planner.blanks import HIDDEN
from canfield_env.constants import COLUMNS, DECK, RANKS, RESERVE, SUITS, TALON, UNSEEN
from canfield_env.engine.core.bits import below, count, has, highest, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    foundation_size,
    lower_child,
    lower_parent,
    parents,
    rank_of,
)
from canfield_env.engine.rules.legality import (
    first_space,
    places_of,
    playable_cards,
    reserve_top,
    tops_from,
)
from canfield_env.engine.rules.macros import reachable_places
from canfield_env.engine.rules.relations import stranded_cards
from canfield_env.engine.rules.state import Record
from canfield_env.engine.rules.unseen import seen_cards

# Where a card lies. The talon's cards are in reach in every pass, in this pass only, or once one
# or two earlier cards have left. Unseen cards differ in how likely they are to be in the reserve.
(
    _UP,
    _RESERVE_TOP,
    _ALONE,
    _COLUMN_TOP,
    _COLUMN_BOTTOM,
    _COLUMN_MIDDLE,
    _IN_REACH,
    _IN_REACH_NOW,
    _ONE_SHIFT,
    _TWO_SHIFTS,
    _LIKELY_TALON,
    _EITHER_PILE,
    _LIKELY_RESERVE,
    _LOCATIONS,
) = range(14)
# Each location, more roughly: up, a column's top, covered, at hand, further off, or unseen.
_ROUGHLY = np.array([0, 3, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 5], np.uint8)
_ROUGH = 6

# A cost is a rough count of the talon moves and the luck that something takes.
_NEVER = 40
_GRADES = 7
_GRADE = np.searchsorted([1, 2, 4, 7, 12, 24], np.arange(256), "right").astype(np.uint8)
_NEEDS = 6  # how a stranded card needs this one: as a parent or a grandparent, and to go up first
_SLOT_KINDS = 12
RANK_PAIRS = RANKS * (RANKS + 1) // 2  # a rank, and a number that is at most that rank
_SHARES = 9

# The features come in groups. Each group has a feature for every combination of a few attributes.
GROUPS = (
    (1,),  # a row of zeros, for padding
    (_LOCATIONS, RANK_PAIRS),
    (_LOCATIONS, _GRADES, _GRADES, _NEEDS),
    (_LOCATIONS, _ROUGH, _ROUGH, 3),
    (TALON, _SLOT_KINDS, 3),
    (RANK_PAIRS + 2,),
    (RESERVE + 1, _GRADES, _GRADES),
    (RESERVE + 1, 2, COLUMNS + 1),
    (RESERVE + 1, RANKS + 1),
    (TALON + 1, 3),
    (TALON + 1,),
    (RANKS, _SHARES),
    (2, 3, _SHARES),
    (3, 4),
    (_ROUGH, _ROUGH, _GRADES),
    (_GRADES, _GRADES, 4),
)
(
    PADDING,
    _AT_HEIGHT,
    _AT_COSTS,
    _AT_PARENTS,
    _AT_SLOT,
    _AT_COLUMN,
    _AT_RESERVE_TOP,
    _AT_BLANKS,
    _AT_LOWEST_FOUNDATION,
    _AT_TALON_SIZE,
    _AT_UNSEEN_IN_TALON,
    _AT_DRAWING_ODDS,
    _AT_TABLE_ODDS,
    _AT_PASSES,
    _AT_CHILDREN,
    _AT_EASIEST,
    FEATURES,
) = (sum(map(math.prod, GROUPS[:index])) for index in range(len(GROUPS) + 1))

STRIDE = 8  # the list is padded to a multiple of this
MOST_ACTIVE = 256  # three for each card, one for each place of the talon, and a few more

# The arrays by card have room for the blanks, and for the parents that the highest rank lacks.
_SLOTS = 64
ENCODING = np.dtype(
    [
        ("active", np.uint16, (MOST_ACTIVE,)),
        ("location", np.uint8, (_SLOTS,)),
        ("access", np.uint8, (_SLOTS,)),  # the cost of getting the card to the top of its pile
        ("cover", np.uint8, (_SLOTS,)),  # the card that lies on it in a column, or DECK
        ("up_cost", np.uint8, (_SLOTS,)),  # of all that must go up before it can
        ("up_total", np.uint8, (_SLOTS,)),  # the same, with its own access
        ("fit_cost", np.uint8, (_SLOTS,)),  # of a column's top that takes it
        ("offer", np.uint8, (_SLOTS,)),  # of making it a column's top
    ]
)


@inline
def _at(card: int) -> int:
    """A card as an index, which the compiler knows is not negative."""
    return card & (_SLOTS - 1)


@inline
def _put(code: Record, index: int, feature: int) -> None:
    code.active[index & (MOST_ACTIVE - 1)] = feature


@inline
def _pair_kind(code: Record, first: int) -> int:
    """Where a card and its twin of the same colour lie, roughly and in either order."""
    one, other = _ROUGHLY[code.location[_at(first)]], _ROUGHLY[code.location[_at(first + 1)]]
    kind: int = min(one, other) * _ROUGH + max(one, other)
    return kind


@inline
def _ease(code: Record, card: int) -> int:
    """The grade of a card's cheapest move."""
    grade: int = _GRADE[min(code.up_cost[_at(card)], code.fit_cost[_at(card)])]
    return grade


@inline
def _rank_pair(rank: int, at_most_rank: int) -> int:
    return (rank * (rank + 1) >> 1) + at_most_rank


@inline
def _locate_table(game: Record, code: Record, unseen_location: int) -> None:
    for card in range(_SLOTS):
        code.location[card], code.access[card], code.cover[card] = unseen_location, 4, DECK
        code.up_total[card], code.offer[card] = 0, _NEVER
    cards = game.foundations
    while cards:
        code.location[_at(lowest(cards))] = _UP
        cards &= cards - 1
    for column in range(COLUMNS):
        cards, cover = game.columns[column] & ALL_CARDS, DECK
        while cards:
            card = _at(lowest(cards))
            cards &= cards - 1
            code.location[card] = _ALONE + (cards != 0) + 2 * (cover != DECK)
            code.access[card], code.cover[card], cover = 0, cover, card
    code.location[_at(reserve_top(game))], code.access[_at(reserve_top(game))] = _RESERVE_TOP, 0


@inline
def _locate_talon(game: Record, code: Record, reach: int, hopeful: int) -> None:
    """`hopeful` holds the places in reach whose card may leave, and so shift the later ones."""
    always = tops_from(game, 0)
    for place in range(game.talon_size):
        card, is_blocked = _at(game.talon[place]), (hopeful & below(place + 3)) == 0
        shifts = 2 - (has(always << 1, place) | (place == 0))
        location, access = _ONE_SHIFT + shifts - 1, 1 + shifts + 2 * is_blocked
        if has(reach, place):
            location, access = _IN_REACH_NOW - has(always, place), 1
        code.location[card], code.access[card] = location, access
    code.location[DECK] = code.location[UNSEEN] = code.location[DECK + 2] = _UP
    code.location[DECK + 3] = _UP


@inline
def _estimate_costs(game: Record, code: Record) -> None:
    waiting = cards = ALL_CARDS & ~game.foundations
    while cards:
        card = _at(lowest(cards))
        cards &= cards - 1
        cost = max(code.up_total[_at(card - SUITS)], code.up_total[_at(code.cover[card])])
        code.up_cost[card], code.up_total[card] = cost, min(cost + code.access[card], _NEVER)
    ceiling = 0 if first_space(game) >= 0 else _NEVER
    while waiting:
        card = _at(highest(waiting))
        waiting ^= only(card)
        parent = _at(lower_parent(card))
        cost = min(min(code.offer[parent], code.offer[parent + 1]), ceiling)
        in_column = _ALONE <= code.location[card] <= _COLUMN_MIDDLE
        uncovering = code.up_total[_at(code.cover[card])]
        code.fit_cost[card] = cost
        code.offer[card] = uncovering if in_column else cost + code.access[card]


@inline
def _list_cards(game: Record, code: Record, unseen: int) -> tuple[int, int]:
    """Gives the list's size, and the cards that a stranded one needs soon."""
    stranded, size = stranded_cards(game), 0
    takes, nearly_takes = parents(stranded), parents(parents(stranded))
    nearly_takes &= ~takes
    awaited = stranded >> SUITS | stranded >> 2 * SUITS | stranded >> 3 * SUITS
    cards = ALL_CARDS & ~game.foundations
    while cards:
        card = _at(lowest(cards))
        cards &= cards - 1
        location, rank = code.location[card], rank_of(card)
        height = _rank_pair(rank, foundation_size(game.foundations, card))
        costs = _GRADE[code.up_cost[card]] * _GRADES + _GRADE[code.fit_cost[card]]
        need = 4 * has(takes, card) + 2 * has(nearly_takes, card) + has(awaited, card)
        _put(code, size, _AT_HEIGHT + location * RANK_PAIRS + height)
        _put(code, size + 1, _AT_COSTS + (location * _GRADES**2 + costs) * _NEEDS + need)
        size += 2
    cards = unseen | stranded
    while cards:
        card = _at(lowest(cards))
        cards &= cards - 1
        pair = _pair_kind(code, _at(lower_parent(card)))
        twin = code.location[card ^ 1]  # it competes for the same parents
        rival = has(stranded, card ^ 1) + 2 * (twin >= _LIKELY_TALON)
        _put(code, size, _AT_PARENTS + (code.location[card] * _ROUGH**2 + pair) * 3 + rival)
        size += 1
    return size, takes | awaited


@inline
def _list_talon(game: Record, code: Record, size: int, needed: int, movable: int) -> int:
    """For each place: how soon its card can leave, and how many earlier ones can leave now."""
    earlier = 0
    for place in range(game.talon_size):
        card = game.talon[place]
        up, fit = _GRADE[code.up_cost[_at(card)]], _GRADE[code.fit_cost[_at(card)]]
        soon = 0 if up == 0 else min(min(up, fit) + 1, 4)
        kind = 2 * soon + has(needed, card) if card < DECK else 10 + (card == HIDDEN)
        _put(code, size + place, _AT_SLOT + (place * _SLOT_KINDS + kind) * 3 + min(earlier, 2))
        earlier += has(movable, place)
    end: int = size + game.talon_size
    return end


@inline
def _list_columns(game: Record, code: Record, size: int) -> tuple[int, int]:
    """Two for each column. Gives the number of blanks, and the ease of the easiest to move."""
    blanks, easiest = 0, _GRADES - 1
    for index in range(COLUMNS):
        column = game.columns[index]
        shape, takes = has(column, UNSEEN), PADDING
        blanks += shape
        if column & ALL_CARDS:
            top, bottom = lowest(column), highest(column)
            shape, ease = 2 + _rank_pair(rank_of(bottom), rank_of(top)), _ease(code, bottom)
            pair = _pair_kind(code, _at(lower_child(top))) if top >= SUITS else 0
            takes, easiest = _AT_CHILDREN + pair * _GRADES + ease, min(easiest, ease)
        _put(code, size + 2 * index, _AT_COLUMN + shape)
        _put(code, size + 2 * index + 1, takes)
    return blanks, easiest


@compiled
def encode(game: Record, code: Record) -> int:
    """List the features of a game with blanks in `code.active`, and give their padded number."""
    game = local_copy(game)
    unseen, blank_places = ALL_CARDS & ~seen_cards(game), places_of(game, only(UNSEEN))
    reach, playable, in_talon = reachable_places(game), playable_cards(game), count(blank_places)
    movable = reach & places_of(game, playable)
    in_reserve = count(unseen) - in_talon
    _locate_table(
        game, code, _LIKELY_TALON + (in_talon < 2 * in_reserve) + (in_talon * 2 < in_reserve)
    )
    _locate_talon(game, code, reach, movable | reach & blank_places)
    _estimate_costs(game, code)
    size, needed = _list_cards(game, code, unseen)
    size = _list_talon(game, code, size, needed, movable)
    blank_columns, easiest = _list_columns(game, code, size)
    size += 2 * COLUMNS

    top, reserve, lowest_pile = _at(reserve_top(game)), game.reserve_size, RANKS
    for suit in range(SUITS):
        lowest_pile = min(lowest_pile, foundation_size(game.foundations, suit))
    costs = _GRADE[code.up_cost[top]] * _GRADES + _GRADE[code.fit_cost[top]]
    odds = min(16 * count(playable & unseen) // max(count(unseen), 1), _SHARES - 1)
    blank_top, top_ease = int(top == UNSEEN), _ease(code, top) if top < DECK else 0
    counters = (
        _AT_RESERVE_TOP + reserve * _GRADES**2 + costs if top < DECK else PADDING,
        _AT_BLANKS + (reserve * 2 + blank_top) * (COLUMNS + 1) + blank_columns,
        _AT_LOWEST_FOUNDATION + reserve * (RANKS + 1) + lowest_pile,
        _AT_TALON_SIZE + game.talon_size * 3 + game.waste_size % 3,
        _AT_UNSEEN_IN_TALON + in_talon,
        _AT_DRAWING_ODDS + min(count(reach & blank_places), RANKS - 1) * _SHARES + odds,
        _AT_TABLE_ODDS + (blank_top * 3 + min(blank_columns, 2)) * _SHARES + odds,
        _AT_PASSES + game.idle_passes * 4 + min(game.max_passes - game.passes - 1, 3),
        _AT_EASIEST + (easiest * _GRADES + top_ease) * 4 + (3 if blank_top else reserve // 5),
    )
    for index, feature in enumerate(counters):
        _put(code, size + index, feature)
    size += len(counters)
    for index in range(STRIDE):
        _put(code, size + index, PADDING)
    return (size + STRIDE - 1) & -STRIDE
