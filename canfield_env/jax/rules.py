"""The rules of one game, without a branch. `Rules` is static, and all else is a small array.

A card is `4 * rank + suit`, with ranks counted from the base. Piles run from their bottoms.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from canfield_env import constants as c
from canfield_env.actions import MOVES
from canfield_env.constants import COLUMNS, DECK, EMPTY, RANKS, RESERVE, SUITS, TALON
from canfield_env.rules import Rules

WASTE, FROM_RESERVE, UP, SPACE = COLUMNS, COLUMNS + 1, -1, -2  # the places that are no column
_PLACES = {
    "stock": WASTE,
    "waste": WASTE,
    "reserve": FROM_RESERVE,
    "foundation": UP,
    "space": SPACE,
}
# Each action's source, its target, and for a split its number of cards.
_ACTIONS = np.array(
    [[_PLACES.get(str(each), each) for each in (*move[:2], move.cards or 0)] for move in MOVES],
    np.int8,
)
SLOTS, DEPTHS = np.arange(TALON, dtype=np.int8), np.arange(RANKS, dtype=np.int8)


class Table(NamedTuple):
    reserve: Array  # (13,)
    reserve_size: Array
    columns: Array  # (4, 13), padded with EMPTY
    sizes: Array  # (4,)
    talon: Array  # (34,): the waste, and then the stock in the order in which it is turned
    seen: Array  # (34,)
    talon_size: Array
    waste_size: Array
    foundations: Array  # (4,): the number of cards of each suit
    base: Array
    passes: Array
    turnovers: Array  # since the last progress, like the next
    part_moves: Array
    outcome: Array


def either(is_first: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(is_first, one, other), first, second)


def lay_out(rules: Rules, deck: Array) -> Table:
    """From 52 cards in dealing order, whose ranks count from the Ace."""
    base = deck[RESERVE] // SUITS
    cards = deck - SUITS * base + DECK * (deck < SUITS * base).astype(jnp.int8)
    reserve, first, columns, stock = jnp.split(cards, [RESERVE, RESERVE + 1, DECK - TALON])
    return Table(  # no two fields are one array, or a state could not be donated
        reserve=reserve,
        reserve_size=jnp.int8(RESERVE),
        columns=jnp.where(DEPTHS == 0, columns[:, None], EMPTY),
        sizes=jnp.ones(COLUMNS, jnp.int8),
        talon=stock,
        seen=jnp.full(TALON, rules.visibility == "all", bool),
        talon_size=jnp.int8(TALON),
        waste_size=jnp.int8(0),
        foundations=(first == jnp.arange(SUITS)).astype(jnp.int8),
        base=base,
        passes=jnp.uint8(0),
        turnovers=jnp.int8(0),
        part_moves=jnp.int8(0),
        outcome=jnp.int8(c.PLAYING),
    )


def reshuffle(rules: Rules, table: Table, key: Array) -> Table:
    """Deal the unseen cards anew. The result does not depend on where they lay."""
    is_held = jnp.append(table.reserve_size > DEPTHS, table.talon_size > SLOTS)
    is_buried = (table.reserve_size - 1 > DEPTHS) & (rules.visibility != "all")
    is_unseen = is_held & jnp.append(is_buried, ~table.seen)
    cards = jnp.where(is_held, jnp.append(table.reserve, table.talon), EMPTY)

    unseen_cards_first = jnp.sort(jnp.where(is_unseen, cards, EMPTY))
    unseen_slots_first = jnp.lexsort((jax.random.bits(key, cards.shape, jnp.uint32), ~is_unseen))
    dealt = cards.at[unseen_slots_first].set(unseen_cards_first)
    reserve, talon = jnp.split(jnp.where(is_unseen, dealt, cards), [RESERVE])
    return table._replace(reserve=reserve, talon=talon)


def top_of(pile: Array, size: Array) -> Array:
    return jnp.where(size > 0, pile[size - 1], EMPTY)


def _tops(table: Table) -> Array:
    """The top card of each column, of the waste and of the reserve."""
    others = top_of(table.talon, table.waste_size), top_of(table.reserve, table.reserve_size)
    return jnp.append(jax.vmap(top_of)(table.columns, table.sizes), jnp.stack(others))


def _rank(cards: Array) -> Array:
    return cards >> 2


def _ladder(cards: Array) -> Array:
    """Colours alternate as ranks fall, so all cards of a run agree in this."""
    return (cards >> 2 ^ cards >> 1) & 1


def any_of(flags: Iterable[Array]) -> Array:
    """Unrolled, since XLA does not vectorise `any` over a short axis: it doubled a step's time."""
    return functools.reduce(operator.or_, flags)


def goes_up(table: Table, cards: Array) -> Array:
    wanted = SUITS * table.foundations + jnp.arange(SUITS, dtype=jnp.int8)
    return (cards < EMPTY) & any_of(cards == each for each in wanted)


def _goes_on(cards: Array, top: Array) -> Array:
    """One rank down, in either suit of the other colour. A space means that the reserve is gone."""
    wanted = ((top | 1) ^ 2) - SUITS  # `| 1` merges a colour's two suits, and `^ 2` swaps colours
    return (cards < EMPTY) & ((cards | 1 == wanted) | (top == EMPTY))


def _may_turn_over(rules: Rules, table: Table) -> Array:
    return table.passes < min((rules.passes or 256) - 1, 255)


def tops_of_passes(rules: Rules, table: Table) -> tuple[Array, Array]:
    """The talon's places that are the waste's top in the rest of this pass, and in the next."""
    sizes, every = SLOTS + 1, rules.draw  # the waste's, with each place on top
    is_inner, is_last = sizes < table.talon_size, sizes == table.talon_size
    now = (sizes >= table.waste_size) & (
        sizes % every == jax.lax.rem(table.waste_size, np.int8(every))
    )
    later = (sizes % every == 0) & is_inner | is_last
    return now & is_inner | is_last, later & _may_turn_over(rules, table)


def _between_columns(table: Table, tops: Array, parts: Array) -> tuple[Array, Array]:
    """Which columns can go on which, whole or with `parts`; and which splits there are."""
    source, target = np.transpose(c.COLUMN_PAIRS)
    cards, size = _rank(tops[target]) - _rank(tops[source]), table.sizes[source]
    fits = (tops[target] < EMPTY) & (_ladder(tops[source]) == _ladder(tops[target])) & (cards > 0)
    splits = parts & (table.sizes == 0).any() & (DEPTHS[1:] < table.sizes[:, None])
    return fits & ((cards == size) | parts & (cards < size)), splits.ravel()


def legal_actions(rules: Rules, table: Table) -> Array:
    """As if the game went on."""
    tops, is_runs = _tops(table), rules.column_moves == "runs"
    movers, columns = jnp.roll(tops, 2), tops[:COLUMNS]  # in the order of the actions
    has_stock, has_waste = table.waste_size < table.talon_size, table.waste_size > 0
    draws, up = has_stock | has_waste & _may_turn_over(rules, table), goes_up(table, movers)
    parts = is_runs & (table.part_moves < c.MAX_PART_MOVES)
    across, splits = _between_columns(table, columns, parts)
    moves = [draws[None], up, _goes_on(movers[:2, None], columns).ravel()]
    moves.append(across & (rules.column_moves != "none"))
    if is_runs:
        moves.append(splits)
    legal = jnp.concatenate(moves)
    if rules.force_base:
        forced = jnp.zeros_like(legal).at[c.WASTE_UP : c.WASTE_TO].set(movers < SUITS)
        return jnp.where(forced.any(), forced, legal)
    return legal


def draw(rules: Rules, table: Table) -> Table:
    turns = table.waste_size == table.talon_size
    first = jnp.where(turns, 0, table.waste_size)
    size = jnp.minimum(first + rules.draw, table.talon_size)
    shown = ((first if rules.visibility == "fan" else size - 1) <= SLOTS) & (size > SLOTS)
    drawn = table._replace(
        waste_size=size,
        seen=table.seen | shown,
        passes=table.passes + turns,
        turnovers=table.turnovers + turns,
    )
    stalls = turns & (table.turnovers == c.MAX_IDLE_PASSES)
    result: Table = either(stalls, table._replace(outcome=jnp.int8(c.STALLED)), drawn)
    return result


def move(table: Table, action: Array) -> Table:
    """Any legal action but the draw."""
    return move_cards(table, _tops(table), *jnp.asarray(_ACTIONS)[action])


def move_cards(table: Table, tops: Array, source: Array, target: Array, count: Array) -> Table:
    """Between columns, `count` cards move; or if that is 0, as many as the ranks ask for."""
    target = jnp.where(target == SPACE, table.sizes.argmin().astype(jnp.int8), target)
    is_source, is_target = source == DEPTHS[:COLUMNS], target == DEPTHS[:COLUMNS]
    card, is_across = tops[source], (source < COLUMNS) & (target != UP)
    count = jnp.where(is_across, jnp.where(count, count, _rank(tops[target]) - _rank(card)), 1)

    left = table.sizes - count * is_source
    first = RANKS + left[source] - table.sizes[target]  # where the target's bottom would come from
    run = jax.lax.dynamic_slice(jnp.pad(table.columns[source], RANKS), [first], [RANKS])
    run = jnp.where(is_across, run, card)
    sizes = left + count * is_target
    columns = jnp.where(table.sizes[:, None] > DEPTHS, table.columns, run)
    refills = is_source & (left == 0) & (table.reserve_size > 0)
    columns = jnp.where(refills[:, None], tops[FROM_RESERVE], columns)
    sizes += refills

    of_waste, of_reserve = source == WASTE, (source == FROM_RESERVE) | refills.any()
    waste_size, is_later = table.waste_size - of_waste, of_waste & (table.waste_size - 1 <= SLOTS)
    is_progress = of_waste | of_reserve | (target == UP)
    is_part = is_across & (left[source] > 0)
    return table._replace(
        reserve_size=table.reserve_size - of_reserve,
        columns=jnp.where(sizes[:, None] > DEPTHS, columns, EMPTY),
        sizes=sizes,
        talon=jnp.where(is_later, jnp.roll(table.talon, -1), table.talon),
        seen=jnp.where(is_later, jnp.roll(table.seen, -1), table.seen) | (waste_size - 1 == SLOTS),
        talon_size=table.talon_size - of_waste,
        waste_size=waste_size,
        foundations=table.foundations + ((target == UP) & (card % SUITS == DEPTHS[:SUITS])),
        turnovers=jnp.where(is_progress, 0, table.turnovers),
        part_moves=jnp.where(is_progress, 0, table.part_moves + is_part),
    )


def settle(rules: Rules, table: Table) -> tuple[Table, Array]:
    """End the game if it is over, and give its mask: then the draw alone."""
    legal, tops = legal_actions(rules, table), _tops(table)[:COLUMNS]
    in_reach = any_of(tops_of_passes(rules, table))
    fits = any_of(_goes_on(table.talon, top) for top in tops)
    hopeful = in_reach & (~table.seen | goes_up(table, table.talon) | fits)
    hopeful = hopeful[:32] | hopeful[-32:]  # XLA vectorises over 32 slots, but not over 34
    is_dead = ~legal[c.DRAW + 1 :].any() & ~hopeful.any()
    is_limited = jnp.concatenate(_between_columns(table, tops, jnp.bool_(True))).any()
    dead_end = jnp.where(is_limited & (rules.column_moves == "runs"), c.STALLED, c.STUCK)
    outcome = jnp.where(is_dead & (table.outcome == c.PLAYING), dead_end, table.outcome)
    outcome = jnp.where((table.foundations == RANKS).all(), c.WON, outcome).astype(jnp.int8)
    mask = jnp.where(outcome == c.PLAYING, legal, np.arange(len(legal)) == c.DRAW)
    return table._replace(outcome=outcome), mask
