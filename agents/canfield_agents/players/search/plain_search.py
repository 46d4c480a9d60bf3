"""The compiled part of the search agent. It is given games whose unseen cards are blanks."""

from typing import NamedTuple

import numpy as np

from canfield_agents.players.search.race import Race, Terms, make_race, race_by
from canfield_env.constants import ALL_ACTIONS, COLUMNS, DRAW, PLAYING
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.legality import (
    first_legal,
    has_choice,
    is_legal,
    legal_actions,
)
from canfield_env.engine.rules.looks import look_macro, looking_is_free, unseen_ahead
from canfield_env.engine.rules.macros import (
    MAX_MACROS,
    NO_PLACE,
    PRIORITY,
    draw_to,
    follow_up,
    list_macros,
    macro_action,
    macro_place,
    make_macro,
    obvious_macro,
    play_macro,
    reachable_places,
)
from canfield_env.engine.rules.moves import draw, move_cards
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import blank_unseen, reveal_all, seen_cards
from canfield_env.engine.solve.brief import Scratch, make_scratch, search_briefly
from canfield_env.engine.solve.ordering import order_macros

# A candidate is a macro. Its prior settles close calls, by the rules of thumb that order the
# solver's moves. These numbers were chosen on validation deals.
_TERMS = Terms(
    round=16, prior_weight=0.05, prior_shuffles=0, errors=2.0, doubt=20.0, negligible=0.1
)
_CARDS_A_RESERVE_CARD = 5  # a line that digs deep into the reserve came close to a win
_LOOKING = 60  # the priority of drawing on to an unseen card
_CANDIDATES = MAX_MACROS + ALL_ACTIONS


class Workspace(NamedTuple):
    """The memory of one search."""

    race: Race
    macros: Array
    scratch: Scratch
    penalty: int  # for each card that never leaves the reserve


def make_workspace(shuffles: int, for_values: bool = False) -> Workspace:
    """`for_values`, every candidate is tried on every shuffle, and a score is just cards up."""
    race = make_race(_TERMS._replace(round=0) if for_values else _TERMS, _CANDIDATES, shuffles)
    penalty = 0 if for_values else _CARDS_A_RESERVE_CARD
    return Workspace(race, np.zeros(_CANDIDATES, np.int64), make_scratch(), penalty)


@compiled
def _score(space: Workspace, macro: int, shuffled: Record, nodes: int) -> float:
    """The most cards that the solver gets up after this macro, less the penalties."""
    game: Record = local_copy(shuffled)
    reveal_all(game)
    if macro_action(macro) != DRAW:
        play_macro(game, macro)
    elif macro_place(macro) != NO_PLACE:
        draw_to(game, macro_place(macro))
    elif game.outcome == PLAYING:
        draw(game)
    up, reserve = search_briefly(space.scratch, game, nodes)
    return float(up - space.penalty * reserve)


_race = race_by(_score)


@compiled
def _list_candidates(game: Record, macros: Array) -> int:
    """Every macro over the seen cards, and drawing on to the next unseen one."""
    unseen = unseen_ahead(game)
    size = list_macros(game, reachable_places(game) & ~unseen, macros)
    order_macros(game, macros, size)
    if unseen:
        macros[size] = look_macro(game) + _LOOKING * PRIORITY
    return size + (unseen != 0)


@inline
def _fingerprint(game: Record) -> int:
    """A hash of all that the player knows, but for where the drawing stands."""
    mixed = scramble(seen_cards(game)) ^ game.foundations
    for index in range(COLUMNS):
        mixed = scramble(mixed + game.columns[index])
    return int(mixed)


@inline
def _first_action(game: Record, macro: int) -> int:
    return macro_action(macro) if macro_place(macro) in (NO_PLACE, game.waste_size - 1) else DRAW


@kernel
def choose(space: Workspace, games: Array, row: int, seed: int, nodes: int, intent: Array) -> int:
    """`intent` keeps the last macro and the position that it is for, to save searching again."""
    game, candidates = local_copy(games[row]), space.race.candidates
    blank_unseen(game)
    moves, splits = legal_actions(game)
    if not has_choice(moves, splits):
        return first_legal(moves, splits)
    macro, position = obvious_macro(game), _fingerprint(game)
    if macro:
        return _first_action(game, macro)
    if looking_is_free(game):  # hindsight sets no value on learning, so no shuffle would show this
        return DRAW
    size = _list_candidates(game, space.macros)
    if size == 0:
        return first_legal(moves, splits)
    for index in range(size):
        macro = space.macros[index]
        candidates[index].line, candidates[index].prior = macro, macro // PRIORITY
        if position == intent[0] and macro % PRIORITY == intent[1]:
            candidates[0].line, size = macro, 1
            break
    _race(space, games[row], size, scramble(seed) ^ position, nodes)
    action = _first_action(game, candidates[0].line)
    intent[0], intent[1] = position, candidates[0].line % PRIORITY
    if follow_up(game, action):
        intent[1] = make_macro(NO_PLACE, follow_up(game, action))
        move_cards(game, action)
        intent[0] = _fingerprint(game)
    return action


@kernel
def estimate(space: Workspace, games: Array, row: int, seed: int, nodes: int, out: Array) -> None:
    """Set each legal action's entry of `out` to its mean score."""
    game, candidates, size = games[row], space.race.candidates, 0
    moves, splits = legal_actions(game)
    for action in range(len(out)):
        if is_legal(moves, splits, action):
            candidates[size].line = make_macro(NO_PLACE, action)
            size += 1
    shuffles = _race(space, game, size, scramble(seed) ^ _fingerprint(game), nodes)
    for index in range(size):
        out[macro_action(candidates[index].line)] = candidates[index].total / shuffles
