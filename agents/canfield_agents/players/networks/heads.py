"""The heads of the network in `moves.py`, for playing without torch.

BLAS sums in an order that depends on the size of a batch and on a row's place in it. These sums
have one order, so a position gets the same numbers in any company, and a search repeats.
"""

from collections.abc import Mapping

import numpy as np

from canfield_agents.players.networks.matrices import STRIP, add_product, aligned
from canfield_env.constants import CARD_ACTIONS
from canfield_env.engine.core.jit import kernel
from canfield_env.support import Array

_ROWS = 4  # `add_product` takes so many at a time


class Heads:
    """From a `state_dict` that has passed `checked_layers`."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        hidden = arrays["score.weight"].size
        critic = {
            "critic.weight": (hidden, 2 * hidden),
            "critic.bias": (hidden,),
            "value.weight": (1, hidden),
            "value.bias": (1,),
        }
        for name, shape in critic.items():
            if name not in arrays or arrays[name].shape != shape:
                raise ValueError(f"{name} is missing, or its shape is not {shape}")
        self._table, self._context, self._move, self._critic, self._value = (
            _Linear(arrays[f"{name}.weight"], arrays[f"{name}.bias"])
            for name in ("table", "context", "move", "critic", "value")
        )
        self._score = _Linear(arrays["score.weight"], np.zeros(1))

    def __call__(
        self, tables: Array, moves: Array, games: Array, actions: Array
    ) -> tuple[Array, Array]:
        """From what `MovesNetwork.read_out` gives to logits (n, CARD_ACTIONS) and values (n,)."""
        tables = np.maximum(self._table(tables), 0)
        moves = np.maximum(self._move(moves) + self._context(tables)[games], 0)
        logits = np.zeros((len(tables), CARD_ACTIONS), np.float32)
        logits[games, actions] = self._score(moves)[:, 0]
        return logits, self._value(np.maximum(self._critic(tables), 0))[:, 0]


class _Linear:
    """`torch.nn.Linear`, with its outputs padded to whole strips."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self._outputs, inputs = weight.shape
        width = _rounded_up(self._outputs, STRIP)
        self._weights, self._bias = aligned(inputs, width), aligned(width)
        self._weights[:, : self._outputs], self._bias[: self._outputs] = weight.T, bias

    def __call__(self, inputs: Array) -> Array:
        rows = len(inputs)
        padded = np.empty((_rounded_up(rows, _ROWS), inputs.shape[1]), np.float32)
        padded[:rows], padded[rows:] = inputs, 0
        out = np.empty((len(padded), len(self._bias)), np.float32)
        out[:] = self._bias
        _add_product(out, padded, self._weights)
        return out[:rows, : self._outputs]


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@kernel
def _add_product(out: Array, left: Array, right: Array) -> None:
    add_product(out, left, right)
