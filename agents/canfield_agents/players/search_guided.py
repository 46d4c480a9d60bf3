"""Guided search: the planner proposes lines, and they race on shuffles of the unseen cards."""

import math
from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.blanks import (
    has_turned_blank,
    look_macro,
    play_on,
    unseen_ahead,
)
from canfield_agents.players.planner.network import Network
from canfield_agents.players.planner.plans import (
    NO_STEP,
    add_step,
    fingerprint,
    first_action,
    ready_macro,
    write_plan,
)
from canfield_agents.players.planner.tree import ROOT, Tree, grow, is_settled, make_tree
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.cards import DECK
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import determinize, seen_cards
from canfield_env.engine.solve.brief import Scratch, make_scratch, search_briefly

_TREE_NODES = 1500  # positions of the search that finds the candidates
_NEXT_NODES = 80  # of the search that follows a candidate on one shuffle
_CANDIDATES = 8
_ROUND = 4  # shuffles between two looks at the standings
# A candidate's worth mixes its prior, the value of the next search and the solver's score. The
# weights follow a regression, on validation deals, of the cards that the planner went on to get.
_PRIOR_WEIGHT, _NEXT_WEIGHT, _SOLVER_WEIGHT = 0.15, 0.45, 0.27
_PRIOR_SHUFFLES = 4  # at first the prior also counts as so many shuffles
_ERRORS = 1.5  # a candidate is dropped when it is so many standard errors behind
# These four are in foundation cards.
_CARDS_A_RESERVE_CARD = 2  # a line that digs deep into the reserve came close to a win
_MARGIN = 3.5  # no candidate's prior is further behind the best
_DOUBT = 5  # counts as one more difference between two candidates, lest a few shuffles seem sure
_NEGLIGIBLE = 0.08

# A line, by its last node. Its prior is the best value that the network sees at or below that node.
CANDIDATE = np.dtype([("node", np.int64), ("prior", np.float64), ("total", np.float64)])


class Workspace(NamedTuple):
    """The memory of one search."""

    tree: Tree  # of the lines over the seen cards
    next_tree: Tree  # of those that follow one of them, on one shuffle
    scratch: Scratch
    is_quiet: Array  # for each node of `tree`: whether its line shows no new card
    candidates: Array
    scores: Array  # of each candidate on each shuffle


def make_workspace(network: Network, shuffles: int) -> Workspace:
    tree = make_tree(network, _TREE_NODES)
    return Workspace(
        tree,
        make_tree(network, _NEXT_NODES),
        make_scratch(),
        np.zeros(len(tree.nodes), np.bool_),
        np.zeros(_CANDIDATES + 1, CANDIDATE),
        np.zeros((_CANDIDATES, shuffles), np.float64),
    )


@inline
def _insert(candidates: Array, size: int, node: int, prior: float) -> int:
    """Keep the candidates sorted from the best prior down. Gives their new number."""
    at = size
    while at > 0 and candidates[at - 1].prior < prior:
        candidates[at] = candidates[at - 1]
        at -= 1
    candidates[at].node, candidates[at].prior, candidates[at].total = node, prior, 0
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
            size = _insert(space.candidates, size, index, prior)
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


@inline
def _standing(space: Workspace, index: int, shuffles: int) -> float:
    candidate = space.candidates[index]
    evidence = candidate.total + shuffles * _PRIOR_WEIGHT * candidate.prior
    return float((_PRIOR_SHUFFLES * candidate.prior + evidence) / (shuffles + _PRIOR_SHUFFLES))


@compiled
def _is_beaten(space: Workspace, index: int, shuffles: int) -> bool:
    """Whether a candidate is clearly behind the first."""
    total, squares = 0.0, 0.0
    for shuffle in range(shuffles):
        gap = space.scores[0, shuffle] - space.scores[index, shuffle]
        total, squares = total + gap, squares + gap * gap
    error = math.sqrt(squares - total * total / shuffles + _DOUBT**2) / (shuffles + _PRIOR_SHUFFLES)
    lead = _standing(space, 0, shuffles) - _standing(space, index, shuffles)
    return lead + _NEGLIGIBLE > _ERRORS * error


@compiled
def _swap(space: Workspace, one: int, other: int, shuffles: int) -> None:
    kept, scores = local_copy(space.candidates[one]), space.scores
    space.candidates[one] = space.candidates[other]
    space.candidates[other] = kept
    for at in range(shuffles):
        scores[one, at], scores[other, at] = scores[other, at], scores[one, at]


@inline
def _fit_budget(game: Record, shuffles: int, nodes: int) -> tuple[int, int]:
    """With at most one card unseen every shuffle is the same, so one gets all the nodes."""
    return (1, shuffles * nodes) if count(seen_cards(game)) >= DECK - 1 else (shuffles, nodes)


@compiled
def _race(space: Workspace, game: Record, size: int, state: int, nodes: int) -> int:
    """Try the candidates on the same shuffles, dropping the beaten ones. Gives the best's node."""
    (shuffles, nodes), done = _fit_budget(game, space.scores.shape[1], nodes), 0
    while done < shuffles and size > 1:
        shuffled = local_copy(game)
        state = determinize(shuffled, state)
        for index in range(size):
            candidate = space.candidates[index]
            space.scores[index, done] = _score(space, candidate.node, shuffled, nodes)
            candidate.total += space.scores[index, done]
        done += 1
        if done % _ROUND == 0 or done == shuffles:
            for index in range(1, size):
                if _standing(space, index, done) > _standing(space, 0, done):
                    _swap(space, 0, index, done)
            for index in range(size - 1, 0, -1):
                if _is_beaten(space, index, done):
                    size -= 1
                    _swap(space, index, size, done)
    winner: int = space.candidates[0].node
    return winner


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
        leaf = _race(space, game, _list_candidates(space, size), state, nodes)
    write_plan(plan, tree, leaf)
    if leaf != ROOT and not has_turned_blank(tree.games[leaf]) and unseen_ahead(tree.games[leaf]):
        add_step(plan, tree.games[leaf], look_macro(tree.games[leaf]))
    return first_action(game, plan.macros[0])
