"""Random play."""

from canfield_env.engine.core.jit import kernel
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.support.arrays import Array


@kernel
def pick_uniformly(masks: Array, states: Array, actions: Array) -> None:
    for row in range(len(masks)):
        legal = 0
        for action in range(masks.shape[1]):
            legal += masks[row, action]
        if legal > 1:  # so that a row's numbers do not depend on being asked about forced moves
            states[row], skip = next_below(states[row], legal)
        else:
            skip = 0
        for action in range(masks.shape[1]):
            skip -= masks[row, action]
            if skip < 0:
                actions[row] = action
                break
