"""Guided search: the planner proposes lines, and they race on shuffles of the unseen cards."""

from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.blanks import has_turned_blank, play_on
from canfield_agents.players.planner.plans import (
    NO_STEP,
    add_step,
    fingerprint,
    first_action,
    ready_macro,
    write_plan,
)
from canfield_agents.players.planner.tree import ROOT, Tree, grow, is_settled, make_tree
from canfield_agents.players.planner.value_network import Network
from canfield_agents.players.search.race import Race, Terms, make_race, race_by
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.looks import look_macro, unseen_ahead
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.solve.brief import Scratch, make_scratch, search_briefly

_TREE_NODES = 1500  # positions of the search that finds the candidates
_NEXT_NODES = 80  # of the search that follows a candidate on one shuffle
_CANDIDATES = 8
# A candidate is a line, by its last node. Its worth mixes its prior, the best value that the
# network sees at or below that node, the value of the next search, and the solver's score. The
# weights follow a regression, on validation deals, of the cards that the planner went on to get.
_TERMS = Terms(round=4, prior_weight=0.15, prior_shuffles=4, errors=1.5, doubt=5.0, negligible=0.08)
_NEXT_WEIGHT, _SOLVER_WEIGHT = 0.45, 0.27
# These two are in foundation cards.
_CARDS_A_RESERVE_CARD = 2  # a line that digs deep into the reserve came close to a win
_MARGIN = 3.5  # no candidate's prior is further behind the best


class Workspace(NamedTuple):
    """The memory of one search."""

    tree: Tree  # of the lines over the seen cards
    next_tree: Tree  # of those that follow one of them, on one shuffle
    scratch: Scratch
    is_quiet: Array  # for each node of `tree`: whether its line shows no new card
    race: Race


def make_workspace(network: Network, shuffles: int) -> Workspace:
    tree = make_tree(network, _TREE_NODES)
    return Workspace(
        tree,
        make_tree(network, _NEXT_NODES),
        make_scratch(),
        np.zeros(len(tree.nodes), np.bool_),
        make_race(_TERMS, _CANDIDATES + 1, shuffles),
    )


@inline
def _insert(candidates: Array, size: int, node: int, prior: float) -> int:
    """Keep the candidates sorted from the best prior down. Gives their new number."""
    at = size
    while at > 0 and candidates[at - 1].prior < prior:
        candidates[at] = candidates[at - 1]
        at -= 1
    candidates[at].line, candidates[at].prior = node, prior
    return min(size + 1, _CANDIDATES)


@compiled
def _list_candidates(space: Workspace, nodes: int) -> int:
    """The best lines that end where a new card first shows, or where the search stopped."""
    tree, size = space.tree, 0
    least = tree.nodes[tree.nodes[ROOT].best].value - _MARGIN
    for index in range(nodes):
        node, game = tree.nodes[index], tree.games[index]
        follows_quiet = index == ROOT or space.is_quiet[node.parent]
        space.is_quiet[index] = follows_quiet and not has_turned_blank(game)
        prior = node.value if space.is_quiet[index] else tree.nodes[node.best].value
        if follows_quiet and prior > least and not is_settled(tree, index):
            size = _insert(space.race.candidates, size, index, prior)
    return size


@compiled
def _score(space: Workspace, node: int, shuffled: Record, nodes: int) -> float:
    """The solver sees far but knows too much; the next search is fair but sees one step."""
    game = local_copy(space.tree.games[node])
    play_on(game, shuffled)
    up, reserve = search_briefly(space.scratch, game, nodes)
    best = space.next_tree.nodes[grow(space.next_tree, game, _NEXT_NODES)[1]]
    return float(
        _NEXT_WEIGHT * best.value + _SOLVER_WEIGHT * (up - _CARDS_A_RESERVE_CARD * reserve)
    )


_race = race_by(_score)


@kernel
def follow_plans(games: Array, plans: Array, actions: Array) -> None:
    """Fill `actions` with each game's action, or with NO_STEP where that takes a search."""
    for row in range(len(games)):
        macro = ready_macro(plans[row], games[row])
        actions[row] = NO_STEP if macro == NO_STEP else first_action(games[row], macro)


@kernel
def make_plan(space: Workspace, games: Array, plans: Array, row: int, seed: int, nodes: int) -> int:
    """Search for one game's plan, and give its first action."""
    tree, game, plan = space.tree, games[row], plans[row]
    size, leaf = grow(tree, game, _TREE_NODES)
    if not is_settled(tree, leaf):
        state = scramble(seed) ^ fingerprint(game)
        _race(space, game, _list_candidates(space, size), state, nodes)
        leaf = space.race.candidates[0].line
    write_plan(plan, tree, leaf)
    if leaf != ROOT and not has_turned_blank(tree.games[leaf]) and unseen_ahead(tree.games[leaf]):
        add_step(plan, tree.games[leaf], look_macro(tree.games[leaf]))
    return first_action(game, plan.macros[0])
