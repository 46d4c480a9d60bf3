"""From a search to actions: a plan is kept and followed until a new card is seen."""

import numpy as np

from canfield_agents.players.planner.tree import ROOT, Tree, grow
from canfield_env.constants import COLUMNS, DRAW, PLAYING
from canfield_env.engine.core.bits import count, has
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.card_actions import card_macro
from canfield_env.engine.rules.legality import first_legal, has_choice, is_legal, legal_actions
from canfield_env.engine.rules.looks import draw_on_to, look_macro, looking_is_free
from canfield_env.engine.rules.macros import (
    NO_PLACE,
    follow_up,
    macro_action,
    macro_place,
    make_macro,
    obvious_macro,
    reachable_places,
)
from canfield_env.engine.rules.moves import draw, move_cards
from canfield_env.engine.rules.state import RESERVE_SLOTS, TALON_SLOTS, Array, Record

_STEPS = 24  # a longer line is searched again when these have been played
# Each step is a macro, with the position that it is for and what drawing could reach there.
PLAN = np.dtype(
    [
        ("size", np.int64),
        ("positions", np.int64, (_STEPS,)),
        ("reaches", np.int64, (_STEPS,)),
        ("macros", np.int64, (_STEPS,)),
    ]
)
NO_STEP = -1


@compiled
def fingerprint(game: Record) -> int:
    """A hash of all that the player knows, but for where the drawing stands."""
    mixed = game.foundations
    for column in range(COLUMNS):
        mixed = scramble(mixed) + game.columns[column]
    for slot in range(RESERVE_SLOTS):
        mixed = mixed * 131 + game.reserve[slot]
    for slot in range(TALON_SLOTS):
        mixed = mixed * 131 + game.talon[slot]
    return scramble(mixed)


@inline
def _append(plan: Record, game: Record, macro: int) -> None:
    if plan.size < _STEPS:
        plan.positions[plan.size], plan.macros[plan.size] = fingerprint(game), macro
        plan.reaches[plan.size] = reachable_places(game)
        plan.size += 1


@compiled
def add_step(plan: Record, game: Record, macro: int) -> None:
    """Add a macro to a plan, and the follow-up move that belongs to it."""
    _append(plan, game, macro)
    then = follow_up(game, macro_action(macro))
    if then:
        after = local_copy(game)
        move_cards(after, macro_action(macro))
        _append(plan, after, make_macro(NO_PLACE, then))


@compiled
def write_plan(plan: Record, tree: Tree, leaf: int) -> None:
    """Plan the line to a node. If that is the root, draw to see a card, or to end the game."""
    depth, node, line = 0, leaf, tree.queue  # the search is over, so its queue is free
    while node != ROOT:
        line[depth], node = node, tree.nodes[node].parent
        depth += 1
    plan.size = 0
    for step in range(depth - 1, -1, -1):
        reached = tree.nodes[line[step]]
        add_step(plan, tree.games[reached.parent], reached.macro)
    if leaf == ROOT:
        add_step(plan, tree.games[ROOT], look_macro(tree.games[ROOT]))


@compiled
def planned_macro(plan: Record, game: Record) -> int:
    """The plan's macro for this position, or NO_STEP.

    Drawing only ever narrows the reach. A wider one, or one that has lost the macro's card, means
    that this is another game, or that the plan was not followed.
    """
    position, reach = fingerprint(game), reachable_places(game)
    for step in range(plan.size):
        macro: int = plan.macros[step]
        in_reach = macro_place(macro) == NO_PLACE or has(reach, macro_place(macro))
        if plan.positions[step] == position and reach & ~plan.reaches[step] == 0 and in_reach:
            return macro
    return NO_STEP


@compiled
def ready_macro(plan: Record, game: Record) -> int:
    """A macro that takes no search: an obvious one, a free look, or the plan's. Else NO_STEP."""
    moves, splits = legal_actions(game)
    if not has_choice(moves, splits):
        return make_macro(NO_PLACE, first_legal(moves, splits))
    if obvious_macro(game):
        return obvious_macro(game)
    return look_macro(game) if looking_is_free(game) else planned_macro(plan, game)


@compiled
def first_action(game: Record, macro: int) -> int:
    """The action that begins a macro. Where the game is given up and no draw is left, any."""
    is_on_top = macro_place(macro) in (NO_PLACE, game.waste_size - 1)
    action = macro_action(macro) if is_on_top else DRAW
    moves, splits = legal_actions(game)
    return action if is_legal(moves, splits, action) else first_legal(moves, splits)


@kernel
def choose(tree: Tree, games: Array, plans: Array, budget: int, actions: Array) -> None:
    """Fill `actions` with a legal action for each game, and keep each game's plan."""
    for row in range(len(games)):
        game, plan = games[row], plans[row]
        macro = ready_macro(plan, game)
        if macro == NO_STEP:
            write_plan(plan, tree, grow(tree, game, budget)[1])
            macro = plan.macros[0]
        actions[row] = first_action(game, macro)


@kernel
def value_games(tree: Tree, games: Array, budget: int, values: Array) -> None:
    """Fill `values` with the value of each game's best line, or with its cards if it is over."""
    for row in range(len(games)):
        values[row] = count(games[row].foundations)
        if games[row].outcome == PLAYING:
            values[row] = tree.nodes[grow(tree, games[row], budget)[1]].value


@inline
def _value_after(tree: Tree, start: Record, macro: int, budget: int) -> float:
    """The value of the best line that begins with a legal move, and any draws before it."""
    game: Record = local_copy(start)
    if macro_place(macro) != NO_PLACE:
        draw_on_to(game, macro_place(macro))
    elif macro_action(macro) == DRAW and game.outcome == PLAYING:
        draw(game)
    if macro_action(macro) != DRAW:
        move_cards(game, macro_action(macro))
    if game.outcome != PLAYING:
        return float(count(game.foundations))
    value: float = tree.nodes[grow(tree, game, budget)[1]].value
    return value


@kernel
def value_actions(
    tree: Tree, games: Array, masks: Array, by_card: bool, budget: int, values: Array
) -> None:
    """Set each legal action's entry of `values` to the value of the best line that follows it."""
    for row in range(len(games)):
        game = games[row]
        for action in range(values.shape[1]):
            if masks[row, action]:
                is_named = by_card and game.outcome == PLAYING
                macro = card_macro(game, action) if is_named else make_macro(NO_PLACE, action)
                values[row, action] = _value_after(tree, game, macro, budget)
