"""The race between candidate moves: all are tried on the same shuffles, and the beaten drop out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from canfield_env.constants import DECK
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import determinize, seen_cards

# `line` is whatever the search knows a candidate by, and `total` the sum of its scores.
CANDIDATE = np.dtype([("line", np.int64), ("prior", np.float64), ("total", np.float64)])


class Terms(NamedTuple):
    """How a race is judged. The last two are in foundation cards."""

    round: int  # shuffles between two looks at the standings; with 0 nobody drops out
    prior_weight: float  # the prior's part in the score of each shuffle
    prior_shuffles: int  # at first the prior also counts as so many shuffles
    errors: float  # a candidate drops out when it is so many standard errors behind
    doubt: float  # counts as one more difference between two, lest a few shuffles seem sure
    negligible: float


class Race(NamedTuple):
    terms: Terms
    candidates: Array
    scores: Array  # of each candidate on each shuffle


def make_race(terms: Terms, candidates: int, shuffles: int) -> Race:
    return Race(terms, np.zeros(candidates, CANDIDATE), np.zeros((candidates, shuffles)))


@inline
def _standing(race: Race, index: int, shuffles: int) -> float:
    candidate, terms = race.candidates[index], race.terms
    counted = shuffles + terms.prior_shuffles
    mean = (terms.prior_shuffles * candidate.prior + candidate.total) / counted
    return float(mean + shuffles / counted * terms.prior_weight * candidate.prior)


@compiled
def _is_beaten(race: Race, index: int, shuffles: int) -> bool:
    """Whether a candidate is clearly behind the first."""
    total, squares, terms = 0.0, 0.0, race.terms
    for shuffle in range(shuffles):
        gap = race.scores[0, shuffle] - race.scores[index, shuffle]
        total, squares = total + gap, squares + gap * gap
    spread = math.sqrt(squares - total * total / shuffles + terms.doubt * terms.doubt)
    lead = _standing(race, 0, shuffles) - _standing(race, index, shuffles)
    return lead + terms.negligible > terms.errors * (spread / (shuffles + terms.prior_shuffles))


@compiled
def _swap(race: Race, one: int, other: int, shuffles: int) -> None:
    kept, scores = local_copy(race.candidates[one]), race.scores
    race.candidates[one] = race.candidates[other]
    race.candidates[other] = kept
    for at in range(shuffles):
        scores[one, at], scores[other, at] = scores[other, at], scores[one, at]


@compiled
def _drop_beaten(race: Race, size: int, shuffles: int) -> int:
    """Put the leader first, and give the number of candidates that are left."""
    for index in range(1, size):
        if _standing(race, index, shuffles) > _standing(race, 0, shuffles):
            _swap(race, 0, index, shuffles)
    for index in range(size - 1, 0, -1):
        if _is_beaten(race, index, shuffles):
            size -= 1
            _swap(race, index, size, shuffles)
    return size


def race_by(score: Callable[[Any, int, Record, int], float]) -> Callable[..., int]:
    """The race of a search that has its own `score(space, line, shuffled game, nodes)`."""

    @compiled
    def run(space: Any, game: Record, size: int, state: int, nodes: int) -> int:
        """Race the first `size` candidates of `space.race`. Gives the number of shuffles."""
        race, done = space.race, 0
        shuffles, every = race.scores.shape[1], race.terms.round
        if count(seen_cards(game)) >= DECK - 1:  # every shuffle would be the same
            shuffles, nodes = 1, nodes * shuffles
        for index in range(size):
            race.candidates[index].total = 0
        while done < shuffles and (size > 1 or every == 0):
            shuffled = local_copy(game)
            state = determinize(shuffled, state)
            for index in range(size):
                candidate = race.candidates[index]
                race.scores[index, done] = score(space, candidate.line, shuffled, nodes)
                candidate.total += race.scores[index, done]
            done += 1
            if every and (done % every == 0 or done == shuffles):
                size = _drop_beaten(race, size, done)
        return done

    return run
