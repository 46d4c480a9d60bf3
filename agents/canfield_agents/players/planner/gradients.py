"""The loops of training that NumPy would be slow at: the sparse first layer, and Adam."""

import numpy as np

from canfield_agents.players.planner.features import ENCODING, MOST_ACTIVE, PADDING, encode
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.rules.state import Array

MOMENTUM, MEMORY = 0.9, 0.998  # Adam's two betas


def encode_positions(positions: Array) -> tuple[Array, Array]:
    """For games of any shape: their padded features (..., MOST_ACTIVE), and their cards up."""
    active = np.full((positions.size, MOST_ACTIVE), PADDING, np.uint16)
    up = np.zeros(positions.size, np.float32)
    _encode_all(positions.ravel(), np.zeros(1, ENCODING), active, up)
    return active.reshape(*positions.shape, MOST_ACTIVE), up.reshape(positions.shape)


@kernel
def _encode_all(games: Array, code: Array, active: Array, up: Array) -> None:
    for row in range(len(games)):
        for index in range(encode(games[row], code[0])):
            active[row, index] = code[0].active[index]
        up[row] = count(games[row].foundations)


@kernel
def gather(rows: Array, active: Array, sums: Array) -> None:
    """Add the rows of each position's features to its sums."""
    for position in range(len(active)):
        for feature in active[position]:
            if feature != PADDING:
                for unit in range(rows.shape[1]):
                    sums[position, unit] += rows[feature, unit]


@kernel
def scatter(rows: Array, active: Array, slopes: Array) -> None:
    """Add each position's slopes to the rows of its features."""
    for position in range(len(active)):
        for feature in active[position]:
            if feature != PADDING:
                for unit in range(rows.shape[1]):
                    rows[feature, unit] += slopes[position, unit]


@kernel
def adam_step(
    state: Array, first: int, end: int, rate: float, decay: float, averaging: float
) -> None:
    """One step of AdamW, which also clears the gradient and moves the running average.

    `state` is float32 (5, n): the weights, their gradient, its two moments, and the average.
    The step is for the weights from `first` to `end`.
    """
    weights, gradient, average = state[0][first:end], state[1][first:end], state[4][first:end]
    mean, square = state[2][first:end], state[3][first:end]
    step, kept, share = np.float32(rate), np.float32(1 - rate * decay), np.float32(averaging)
    tiny = np.float32(1e-12)  # keeps the moments of unused rows from becoming slow denormals
    for at in range(len(weights)):
        slope = gradient[at] + tiny
        mean[at] += np.float32(1 - MOMENTUM) * (slope - mean[at])
        square[at] += np.float32(1 - MEMORY) * (slope * slope - square[at])
        weights[at] = kept * weights[at] - step * mean[at] / (
            np.sqrt(square[at]) + np.float32(1e-3)
        )
        average[at] += share * (weights[at] - average[at])
        gradient[at] = 0
