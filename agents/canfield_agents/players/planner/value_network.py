"""The value network, shaped like NNUE: a sum of integer rows, a layer of floats, and one output.

Each float is summed in a fixed order, and the only function is a square root, which IEEE 754
defines exactly. So every processor gives the same values.
"""

import math
from typing import NamedTuple

import numpy as np

from canfield_agents.players.planner.value_features import STRIDE, encode
from canfield_env.constants import DECK
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.state import Array, Record

SCALE = 1024  # the integer that stands for 1 in the first layer, whose sums then hold -32 to 32


class Network(NamedTuple):
    """The layers. The first needs no bias, since every position has one of each counter."""

    rows: Array  # int16 (FEATURES, width)
    hidden: Array  # float32 (width, units)
    hidden_bias: Array  # float32 (units,)
    output: Array  # float32 (units + 1,), with the bias last


class Activations(NamedTuple):
    """The memory of one evaluation."""

    code: Array  # one ENCODING
    sums: Array  # int16 (width,)
    units: Array  # float32 (units,)


@inline
def _sum_rows(rows: Array, active: Array, size: int, sums: Array) -> None:
    """Eight rows at a time, so that the sums are loaded and stored an eighth as often."""
    for unit in range(len(sums)):
        sums[unit] = 0
    for at in range(0, size, STRIDE):
        a, b, c, d = active[at], active[at + 1], active[at + 2], active[at + 3]
        e, f, g, h = active[at + 4], active[at + 5], active[at + 6], active[at + 7]
        for unit in range(len(sums)):
            first = rows[a, unit] + rows[b, unit] + rows[c, unit] + rows[d, unit]
            sums[unit] += first + rows[e, unit] + rows[f, unit] + rows[g, unit] + rows[h, unit]


@inline
def _rectified(total: int) -> np.float32:
    return np.float32(max(total, 0)) * np.float32(1 / SCALE)


@inline
def _hidden_layer(network: Network, sums: Array, units: Array) -> None:
    weights = network.hidden
    for unit in range(len(units)):
        units[unit] = network.hidden_bias[unit]
    for quarter in range(len(sums) >> 2):
        at = 4 * quarter
        a, b = _rectified(sums[at]), _rectified(sums[at + 1])
        c, d = _rectified(sums[at + 2]), _rectified(sums[at + 3])
        for unit in range(len(units)):
            first = a * weights[at, unit] + b * weights[at + 1, unit]
            units[unit] += first + (c * weights[at + 2, unit] + d * weights[at + 3, unit])


@compiled
def estimate(network: Network, memory: Activations, game: Record) -> float:
    """The expected foundation cards at the end, if the player next looks at what has turned up."""
    code, units = memory.code[0], memory.units
    _sum_rows(network.rows, code.active, encode(game, code), memory.sums)
    _hidden_layer(network, memory.sums, units)
    total = network.output[len(units)]
    for unit in range(len(units)):
        total += max(units[unit], np.float32(0)) * network.output[unit]
    logit, up = np.float64(total), count(game.foundations)
    return float(up + (DECK - up) * (0.5 + 0.5 * logit / math.sqrt(1 + logit * logit)))
