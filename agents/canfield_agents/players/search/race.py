"""The race between candidate moves: all are tried on the same shuffles, and the beaten drop out."""

import math
from typing import NamedTuple

import numpy as np

from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import local_copy
from canfield_env.engine.rules.state import Array

# `total` is the sum of its scores.
CANDIDATE = np.dtype([("macro", np.int64), ("prior", np.float64), ("total", np.float64)])
# These were chosen on validation deals. The last two are in foundation cards.
ROUND = 16  # shuffles between two looks at the standings
_PRIOR_WEIGHT = 0.05  # the prior's part in the score of each shuffle
_ERRORS = 2.0  # a candidate drops out when it is so many standard errors behind
_DOUBT = 20.0  # counts as one more difference between two, lest a few shuffles seem sure
_NEGLIGIBLE = 0.1


class Race(NamedTuple):
    candidates: Array
    scores: Array  # of each candidate on each shuffle


def make_race(candidates: int, shuffles: int) -> Race:
    return Race(np.zeros(candidates, CANDIDATE), np.zeros((candidates, shuffles)))


@inline
def _standing(race: Race, index: int, shuffles: int) -> float:
    candidate = race.candidates[index]
    return float(candidate.total / shuffles + _PRIOR_WEIGHT * candidate.prior)


@compiled
def _is_beaten(race: Race, index: int, shuffles: int) -> bool:
    """Whether a candidate is clearly behind the first."""
    total, squares = 0.0, 0.0
    for shuffle in range(shuffles):
        gap = race.scores[0, shuffle] - race.scores[index, shuffle]
        total, squares = total + gap, squares + gap * gap
    spread = math.sqrt(squares - total * total / shuffles + _DOUBT * _DOUBT)
    lead = _standing(race, 0, shuffles) - _standing(race, index, shuffles)
    return lead + _NEGLIGIBLE > _ERRORS * (spread / shuffles)


@compiled
def _swap(race: Race, one: int, other: int, shuffles: int) -> None:
    kept, scores = local_copy(race.candidates[one]), race.scores
    race.candidates[one] = race.candidates[other]
    race.candidates[other] = kept
    for at in range(shuffles):
        scores[one, at], scores[other, at] = scores[other, at], scores[one, at]


@compiled
def drop_beaten(race: Race, size: int, shuffles: int) -> int:
    """Put the leader first, and give the number of candidates that are left."""
    for index in range(1, size):
        if _standing(race, index, shuffles) > _standing(race, 0, shuffles):
            _swap(race, 0, index, shuffles)
    for index in range(size - 1, 0, -1):
        if _is_beaten(race, index, shuffles):
            size -= 1
            _swap(race, index, size, shuffles)
    return size
