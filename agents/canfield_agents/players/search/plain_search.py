"""Plain search: the solver scores each move on shuffles whose cards it all knows.

This is perfect-information Monte Carlo (PIMC), and each shuffle is a determinization.
"""

from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.plans import (
    NO_STEP,
    add_step,
    fingerprint,
    first_action,
    ready_macro,
)
from canfield_agents.players.search.race import ROUND, Race, drop_beaten, make_race
from canfield_env.constants import DECK, DRAW
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.looks import look_macro, unseen_ahead
from canfield_env.engine.rules.macros import (
    MAX_MACROS,
    NO_PLACE,
    PRIORITY,
    draw_to,
    list_macros,
    macro_action,
    macro_place,
    make_macro,
    play_macro,
    reachable_places,
)
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import blank_unseen, determinize, reveal_all, seen_cards
from canfield_env.engine.solve.brief import Scratch, make_scratch, search_briefly
from canfield_env.engine.solve.ordering import order_macros

# A candidate's prior settles close calls, by the rules of thumb that order the solver's moves.
# These numbers were chosen on validation deals.
_CARDS_A_RESERVE_CARD = 5  # a line that digs deep into the reserve came close to a win
_LOOKING = 60  # the priority of drawing on to an unseen card
_CANDIDATES = MAX_MACROS + 1


class PlainSearch:
    """It is given games whose unseen cards are blanks."""

    games_at_once = 4

    def __init__(self, budget: int, nodes: int) -> None:
        self._budget, self._nodes = budget, nodes

    def choose(self, games: Array, plans: Array, seeds: Array) -> list[int]:
        """An action for each game. It keeps their plans."""
        race, macros = make_race(_CANDIDATES, self._budget), np.zeros(_CANDIDATES, np.int64)
        space = Workspace(race, macros, make_scratch())
        return [
            choose(space, games, plans, row, seed, self._nodes)
            for row, seed in enumerate(seeds.tolist())
        ]


class Workspace(NamedTuple):
    """The memory of one search."""

    race: Race
    macros: Array
    scratch: Scratch


@compiled
def _score(space: Workspace, macro: int, shuffled: Record, nodes: int) -> float:
    """The most cards that the solver gets up after this macro, less the penalties."""
    game: Record = local_copy(shuffled)
    reveal_all(game)
    if macro_action(macro) != DRAW:
        play_macro(game, macro)
    else:
        draw_to(game, macro_place(macro))
    up, reserve = search_briefly(space.scratch, game, nodes)
    return float(up - _CARDS_A_RESERVE_CARD * reserve)


@compiled
def _race(space: Workspace, game: Record, size: int, state: int, nodes: int) -> None:
    """Race the first `size` candidates, so that the winner comes first."""
    race, done, shuffles = space.race, 0, space.race.scores.shape[1]
    if count(seen_cards(game)) >= DECK - 1:  # every shuffle would be the same
        shuffles, nodes = 1, nodes * shuffles
    while done < shuffles and size > 1:
        shuffled = local_copy(game)
        state = determinize(shuffled, state)
        for index in range(size):
            candidate = race.candidates[index]
            race.scores[index, done] = _score(space, candidate.macro, shuffled, nodes)
            candidate.total += race.scores[index, done]
        done += 1
        if done % ROUND == 0 or done == shuffles:
            size = drop_beaten(race, size, done)


@compiled
def _list_candidates(game: Record, macros: Array) -> int:
    """Every macro over the seen cards, and drawing on to the next unseen one."""
    unseen = unseen_ahead(game)
    size = list_macros(game, reachable_places(game) & ~unseen, macros)
    order_macros(game, macros, size)
    if unseen:
        macros[size] = look_macro(game) + _LOOKING * PRIORITY
    return size + (unseen != 0)


@kernel
def choose(space: Workspace, games: Array, plans: Array, row: int, seed: int, nodes: int) -> int:
    """One game's action. The macro that it begins is kept as the game's plan."""
    game, plan, candidates = games[row], plans[row], space.race.candidates
    # Hindsight sets no value on learning, so no shuffle would show that a free look is good.
    macro = ready_macro(plan, game)
    if macro == NO_STEP:
        blanked = local_copy(game)
        blank_unseen(blanked)
        size = _list_candidates(blanked, space.macros)
        for index in range(size):
            candidate = candidates[index]
            candidate.prior, candidate.macro = divmod(space.macros[index], PRIORITY)
            candidate.total = 0
        _race(space, game, size, scramble(seed) ^ fingerprint(game), nodes)
        macro = candidates[0].macro if size else make_macro(NO_PLACE, DRAW)
        plan.size = 0
        add_step(plan, game, macro)
    return first_action(game, macro)
