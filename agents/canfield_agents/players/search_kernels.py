"""The compiled part of the search agent. It is given games whose unseen cards are blanks."""

import math
from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.blanks import look_macro, looking_is_free, unseen_ahead
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.actions import ALL_ACTIONS, COLUMNS, DRAW
from canfield_env.engine.rules.cards import DECK
from canfield_env.engine.rules.legality import (
    first_legal,
    has_choice,
    is_legal,
    legal_actions,
)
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
from canfield_env.engine.rules.state import GAME, PLAYING, Array, Record
from canfield_env.engine.rules.unseen import blank_unseen, determinize, reveal_all, seen_cards
from canfield_env.engine.solve.brief import Scratch, make_scratch, search_briefly
from canfield_env.engine.solve.ordering import order_macros

_ROUND = 16  # shuffles between two looks at the standings
# These four are in foundation cards, and were chosen on validation deals.
_CARDS_A_RESERVE_CARD = 5  # a line that digs deep into the reserve came close to a win
_CARDS_A_PRIORITY = 0.05  # settles close calls by the rules of thumb that order the solver's moves
_DOUBT = 20  # counts as one more difference between two macros, lest a few shuffles seem sure
_NEGLIGIBLE = 0.1
_LOOKING = 60  # the priority of drawing on to an unseen card
_CANDIDATES = MAX_MACROS + ALL_ACTIONS
_NOW, _DETERMINIZED, _BLANKED = range(3)


class Workspace(NamedTuple):
    """The memory of one search."""

    copies: Array
    macros: Array
    scores: Array  # the score of each candidate on each shuffle
    scratch: Scratch


def make_workspace(shuffles: int) -> Workspace:
    return Workspace(
        np.zeros(3, GAME),
        np.zeros(_CANDIDATES, np.int64),
        np.zeros((_CANDIDATES, shuffles), np.int16),
        make_scratch(),
    )


@compiled
def _score(space: Workspace, macro: int, nodes: int, penalty: int) -> int:
    """How far the solver gets, within its nodes, after this macro on the determinization.

    That is the most cards that it gets up, less `penalty` for each that never leaves the reserve.
    """
    game: Record = local_copy(space.copies[_DETERMINIZED])
    if macro_action(macro) != DRAW:
        play_macro(game, macro)
    elif macro_place(macro) != NO_PLACE:
        draw_to(game, macro_place(macro))
    elif game.outcome == PLAYING:
        draw(game)
    up, reserve = search_briefly(space.scratch, game, nodes)
    return up - penalty * reserve


@inline
def _mean(space: Workspace, candidate: int, shuffles: int) -> float:
    total = 0
    for shuffle in range(shuffles):
        total += space.scores[candidate, shuffle]
    return total / shuffles


@inline
def _standing(space: Workspace, candidate: int, shuffles: int) -> float:
    priority: int = space.macros[candidate] // PRIORITY
    return _mean(space, candidate, shuffles) + _CARDS_A_PRIORITY * priority


@compiled
def _is_beaten(space: Workspace, candidate: int, leader: int, shuffles: int) -> bool:
    """Whether it is about two standard errors behind the leader."""
    total, squares = 0, 0
    for shuffle in range(shuffles):
        gap = space.scores[leader, shuffle] - space.scores[candidate, shuffle]
        total, squares = total + gap, squares + gap * gap
    error = math.sqrt(squares - total * total / shuffles + _DOUBT**2) / shuffles
    lead = _standing(space, leader, shuffles) - _standing(space, candidate, shuffles)
    return lead + _NEGLIGIBLE > 2 * error


@compiled
def _race(space: Workspace, size: int, state: int, nodes: int, to_the_end: bool) -> int:
    """Try the macros on the same shuffles, dropping the beaten ones; the best ends up first.

    With `to_the_end`, all stay in their places, and a score is just foundation cards. Gives the
    number of shuffles.
    """
    shuffles, penalty = space.scores.shape[1], 0 if to_the_end else _CARDS_A_RESERVE_CARD
    if count(seen_cards(space.copies[_NOW])) >= DECK - 1:  # every shuffle would be the same
        shuffles, nodes = 1, nodes * shuffles
    done = 0
    while done < shuffles and (size > 1 or to_the_end):
        space.copies[_DETERMINIZED] = space.copies[_NOW]
        state = determinize(space.copies[_DETERMINIZED], state)
        reveal_all(space.copies[_DETERMINIZED])
        for candidate in range(size):
            space.scores[candidate, done] = _score(space, space.macros[candidate], nodes, penalty)
        done += 1
        if not to_the_end and (done % _ROUND == 0 or done == shuffles):
            for candidate in range(1, size):
                if _standing(space, candidate, done) > _standing(space, 0, done):
                    _swap(space, 0, candidate, done)
            for candidate in range(size - 1, 0, -1):
                if _is_beaten(space, candidate, 0, done):
                    size -= 1
                    _swap(space, candidate, size, done)
    return done


@compiled
def _swap(space: Workspace, one: int, other: int, shuffles: int) -> None:
    macros, scores = space.macros, space.scores
    macros[one], macros[other] = macros[other], macros[one]
    for at in range(shuffles):
        scores[one, at], scores[other, at] = scores[other, at], scores[one, at]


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


@inline
def _prepare(space: Workspace, games: Array, row: int) -> Record:
    space.copies[_NOW] = space.copies[_BLANKED] = games[row]
    blank_unseen(space.copies[_BLANKED])
    return space.copies[_BLANKED]


@compiled
def _decide(space: Workspace, game: Record, seed: int, nodes: int, intent: Array) -> int:
    """`intent` keeps the last macro and the position that it is for, to save searching again."""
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
    for candidate in range(size):
        if position == intent[0] and space.macros[candidate] % PRIORITY == intent[1]:
            space.macros[0], size = space.macros[candidate], 1
            break
    _race(space, size, scramble(seed) ^ position, nodes, False)
    action = _first_action(game, space.macros[0])
    intent[0], intent[1] = position, space.macros[0] % PRIORITY
    if follow_up(game, action):
        intent[1] = make_macro(NO_PLACE, follow_up(game, action))
        move_cards(game, action)
        intent[0] = _fingerprint(game)
    return action


@kernel
def choose(space: Workspace, games: Array, row: int, seed: int, nodes: int, intent: Array) -> int:
    return _decide(space, _prepare(space, games, row), seed, nodes, intent)


@kernel
def estimate(space: Workspace, games: Array, row: int, seed: int, nodes: int, out: Array) -> None:
    """Set each legal action's entry of `out` to its mean score."""
    game, size = _prepare(space, games, row), 0
    moves, splits = legal_actions(game)
    for action in range(len(out)):
        if is_legal(moves, splits, action):
            space.macros[size] = make_macro(NO_PLACE, action)
            size += 1
    shuffles = _race(space, size, scramble(seed) ^ _fingerprint(game), nodes, True)
    for candidate in range(size):
        out[macro_action(space.macros[candidate])] = _mean(space, candidate, shuffles)
