"""The project's own random numbers, which no platform or NumPy version changes."""

from typing import Any

import numpy as np

from canfield_env.engine.core.jit import inline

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
