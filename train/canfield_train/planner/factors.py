"""Coarse features that exist only in training, so that similar features learn from each other.

A feature's row is the sum of its own parameters and those of a few coarser features, each of which
keeps only one or two of its attributes. Rare features so start from what their like have learned.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from canfield_agents.players.planner.value_features import FEATURES, GROUPS, PADDING, RANK_PAIRS
from canfield_env.support import Array

_RANKS = 13
_MOST_FACTORS = 11  # its own row, and the ones and twos of four attributes


def _attributes(shape: tuple[int, ...]) -> Iterator[Array]:
    """The value of each attribute for all of a group's features."""
    for size, values in zip(shape, np.indices(shape).reshape(len(shape), -1), strict=True):
        if size == RANK_PAIRS:
            rank, lower = (each[values] for each in np.tril_indices(_RANKS))
            yield from (rank, rank - lower)
        else:
            yield values


def make_factors() -> Array:
    """For each feature, the rows of parameters whose sum is its row: uint16 (FEATURES, n)."""
    factors = np.full((FEATURES, _MOST_FACTORS), PADDING, np.uint16)
    factors[:, 0] = np.arange(FEATURES)
    first, free = 1, FEATURES
    for shape in GROUPS[1:]:
        attributes = list(_attributes(shape))
        sizes = range(1, min(len(attributes), 3))
        subsets = [each for n in sizes for each in itertools.combinations(attributes, n)]
        size = len(attributes[0])
        for index, subset in enumerate(subsets, start=1):
            _, coarse = np.unique(np.stack(subset), axis=1, return_inverse=True)
            factors[first : first + size, index] = free + coarse.ravel()
            free += coarse.max() + 1
        first += size
    return factors
