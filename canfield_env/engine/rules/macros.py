"""Moves as a planner sees them: any number of draws and the move that follows count as one.

A plan is an int: its promise, the talon place to draw to (if any), and the action. So sorting plans
sorts them by promise. Planners work on games without face-down cards: all revealed, or blanked.
"""

from canfield_env.engine.core.bits import below, count, has, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.actions import (
    COLUMN_TO,
    COLUMN_UP,
    COLUMNS,
    RESERVE_UP,
    WASTE_MOVES,
    WASTE_TO,
    WASTE_UP,
    column_pair,
    split_action,
)
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    BASE_RANK,
    SUITS,
    bottom_of,
    next_up,
    parents,
    rank_of,
    suit_cards,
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
    reserve_top,
    tops_next_pass,
    tops_this_pass,
)
from canfield_env.engine.rules.moves import move_cards, run_of, turn_over
from canfield_env.engine.rules.state import MAX_TURNOVERS, NONE, TALON, UNLIMITED, Array, Record

# Each talon card has at most five moves; the table has fewer than 30.
MAX_PLANS = 5 * TALON + 30
PROMISE = 1 << 16  # one unit of promise
NO_PLACE = -1


@inline
def make_plan(promise: int, place: int, action: int) -> int:
    return promise * PROMISE | (place + 1) << 8 | action


@inline
def plan_place(plan: int) -> int:
    return ((plan >> 8) & 0xFF) - 1


@inline
def plan_action(plan: int) -> int:
    return plan & 0xFF


@inline
def _up_to_first(places: int, stops: int) -> int:
    return places & below(lowest(places & stops) + 1) if places & stops else places


@compiled
def reachable_places(game: Record) -> int:
    """The talon's places that drawing can bring to the waste's top, before any other move."""
    now = tops_this_pass(game)
    later = tops_next_pass(game) if game.turnovers < MAX_TURNOVERS else 0
    if not game.force_base:
        return now | later
    stops = places_of(game, BASE_RANK)  # no draw is legal while one of these is on top
    return _up_to_first(now, stops) | (0 if now & stops else _up_to_first(later, stops))


@inline
def draw_to(game: Record, place: int) -> None:
    """Skip the draws that bring a reachable place to the top, in this pass if they can."""
    if not has(tops_this_pass(game), place):
        turn_over(game)
    game.waste_size = place + 1


@inline
def spare_cards(foundations: int) -> int:
    """The cards that no other card needs to lie on.

    Either both cards that build on one are up, or both can go up at once, and so can each card
    that builds on those. Whatever would be laid on a spare card can go to a foundation instead.
    """
    waiting = ALL_CARDS & ~foundations
    blocked = waiting & ~next_up(foundations)
    needed = parents(blocked | (waiting & parents(blocked)))
    return ALL_CARDS & ~needed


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
def obvious_plan(game: Record) -> int:
    """A forced or safe move, which needs no search; or 0.

    Forced moves may come in any order: all base cards go up, and the same cards fill the columns.
    """
    moves = forced_moves(game) or safe_moves(game)
    if moves:
        return make_plan(0, NO_PLACE, lowest(moves))
    if game.draw == 1 and game.max_passes == UNLIMITED:
        # Every card is in reach whatever is taken out, so spare talon cards are safe too.
        spare = next_up(game.foundations) & spare_cards(game.foundations)
        places = places_of(game, spare) & reachable_places(game)
        if places:
            return make_plan(0, lowest(places), WASTE_UP)
    return 0


@compiled
def sequel(game: Record, action: int) -> int:
    """If the action moves part of a column off a card that can go up, that move up; else 0."""
    if action < COLUMN_TO:
        return 0
    source, _, cards = run_of(game, action)
    uncovered = top_of(game.columns[source] & ~cards)
    return COLUMN_UP + source if uncovered & next_up(game.foundations) else 0


@compiled
def follow(game: Record, plan: int) -> None:
    if plan_place(plan) != NO_PLACE:
        draw_to(game, plan_place(plan))
    then = sequel(game, plan_action(plan))
    move_cards(game, plan_action(plan))
    if then:
        move_cards(game, then)


@compiled
def settle(game: Record) -> None:
    """Make every obvious move."""
    plan = obvious_plan(game)
    while plan:
        follow(game, plan)
        plan = obvious_plan(game)


@compiled
def list_table_plans(game: Record, plans: Array) -> int:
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
        if action == RESERVE_UP:
            promise = 100
        elif action < WASTE_TO:
            promise = 80 if count(game.columns[action - COLUMN_UP]) == 1 else 55
        elif action < COLUMN_TO:
            promise = 90
        elif run_of(game, action)[2] == game.columns[column_pair(action)[0]]:
            promise = 85
        elif sequel(game, action):
            promise = 50
        else:
            continue
        plans[size] = make_plan(promise, NO_PLACE, action)
        size += 1
    if may_move_parts(game) and first_space(game) >= 0:
        for source in range(COLUMNS):
            column = game.columns[source]
            buried = column & up & ~top_of(column)
            while buried:
                cards = count(column & below(lowest(buried)))
                plans[size] = make_plan(50, NO_PLACE, split_action(source, cards))
                size += 1
                buried &= buried - 1
    return size


@inline
def stranded_cards(game: Record) -> int:
    """The cards whose move takes a card off the reserve or opens a space."""
    cards = only(reserve_top(game))
    if game.column_moves != NONE:
        for column in range(COLUMNS):
            cards |= bottom_of(game.columns[column])
    return cards & ALL_CARDS


@inline
def awaited_cards(game: Record) -> int:
    """The cards that must go up before the reserve's top can."""
    card = reserve_top(game)
    return suit_cards(card) & below(card) & ~game.foundations if has(ALL_CARDS, card) else 0


@compiled
def list_talon_plans(game: Record, places: int, plans: Array, size: int) -> int:
    """Add the moves of the cards at these places to the list, and give its new size.

    Among equals the later place comes first, as taking it leaves the earlier ones in reach.
    """
    places &= places_of(game, playable_cards(game))
    if places == 0:
        return size
    up, space = next_up(game.foundations), first_space(game)
    helps = parents(stranded_cards(game))
    helps_soon = parents(helps)
    frees = (stranded_cards(game) >> SUITS) | awaited_cards(game)
    while places:
        place = lowest(places)
        places &= places - 1
        card = game.talon[place]
        if has(up, card):
            plans[size] = make_plan(50 + 22 * has(frees, card), place, WASTE_UP)
            size += 1
            if game.force_base and has(BASE_RANK, card):
                continue
        for target in range(COLUMNS):
            column = game.columns[target]
            if has(column_takes(column), card) and (column != 0 or target == space):
                promise = 20 + rank_of(card) + 45 * has(helps, card) + 20 * has(helps_soon, card)
                plans[size] = make_plan(promise, place, WASTE_TO + target)
                size += 1
    return size


@inline
def list_plans(game: Record, places: int, plans: Array) -> int:
    return list_talon_plans(game, places, plans, list_table_plans(game, plans))


@inline
def pop_best(plans: Array, size: int) -> int:
    """Take the most promising of the first `size` plans out of the list."""
    best = 0
    for index in range(1, size):
        if plans[index] > plans[best]:
            best = index
    plan: int = plans[best]
    plans[best] = plans[size - 1]
    return plan
