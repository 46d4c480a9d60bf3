"""The project's own random numbers and shuffle, which no platform or NumPy version changes."""

from typing import Any

import numpy as np

from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.rules.cards import DECK
from canfield_env.engine.rules.state import Array

FIRST_VALIDATION_DEAL = 2**31
FIRST_TRAINING_DEAL = 2**32
LAST_DEAL = 2**63 - 1

# SplitMix64 (Steele, Lea and Flood, 2014). Its states are int64 here, and only `scramble` computes
# unsigned, because numba turns a sum of signed and unsigned integers into a float.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64


@inline
def scramble(state: int) -> int:
    z: Any = np.uint64(state)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    word: Any = np.int64(z ^ (z >> np.uint64(31)))
    return word  # type: ignore[no-any-return]


@inline
def next_random(state: int) -> tuple[int, int]:
    """The next state, and 64 random bits."""
    wrapped: Any = np.int64(np.uint64(state) + np.uint64(_GAMMA))
    return wrapped, scramble(wrapped)


@inline
def next_below(state: int, limit: int) -> tuple[int, int]:
    """The next state, and a number from 0 to `limit - 1`, for a limit below 2**31."""
    state, word = next_random(state)
    return state, (((word >> 32) & 0xFFFFFFFF) * limit) >> 32


@inline
def next_deal_number(state: int) -> tuple[int, int]:
    """The next state, and a deal number that is neither for testing nor for validation."""
    number = 0
    while number < FIRST_TRAINING_DEAL:
        state, word = next_random(state)
        number = word & LAST_DEAL
    return state, number


@inline
def shuffle(cards: Array, size: int, state: int) -> int:
    """Shuffle the first cards in place (Fisher-Yates, from the back), and give the next state."""
    for last in range(size - 1, 0, -1):
        state, other = next_below(state, last + 1)
        cards[last], cards[other] = cards[other], cards[last]
    return state


@compiled
def fill_deck(deck: Array, code: int, written: Array) -> None:
    """The cards of deal number `code`, or if that is negative, of row `~code` of `written`."""
    for place in range(DECK):
        deck[place] = place if code >= 0 else written[~code, place]
    if code >= 0:
        shuffle(deck, DECK, code)


@kernel
def fill_decks(decks: Array, codes: Array, written: Array) -> None:
    for row in range(len(codes)):
        fill_deck(decks[row], codes[row], written)
