"""Games that start anew by themselves.

Under `vmap` every row pays for a shuffle at every step, which costs several steps. So a row's next
deck is its last one in a new order, and the orders come cheaply.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from canfield_env.batch import MAX_ENVS
from canfield_env.constants import DECK
from canfield_env.jax.env import Canfield, State, shuffled
from canfield_env.jax.rules import either, lay_out
from canfield_env.observations import Encoder
from canfield_env.support import checks

_ORDERS = 4096


def _step_and_reset(env: Canfield, state: State, action: Array, order: Array) -> State:
    ended = env.step(state, action)
    deck, kept = state.deck[order], (ended.table, ended.deck, ended.paid)
    new = env._taken_up(*either(ended.terminated, (lay_out(env.rules, deck), deck, 0), kept))
    last = {
        key: getattr(ended, key) for key in ("reward", "terminated", "foundation_cards", "outcome")
    }
    return new._replace(**last)


class Batch:
    """So many games, of which each finished one is replaced within the same step.

    Such a row has the new game's observation and mask, and the old one's `reward`, `terminated`,
    `foundation_cards` and `outcome`. Each deal is uniform, and independent of its row's others.
    """

    def __init__(self, env: Canfield, size: int) -> None:
        self.env, self.size = env, checks.integer("size", size, 1, MAX_ENVS)

    def init(self, key: Array) -> State:
        return jax.vmap(self.env.init)(jax.random.split(key, self.size))

    def step(self, state: State, actions: Array, key: Array) -> State:
        """`actions` is (size,), and `key` is one new key."""
        step = functools.partial(_step_and_reset, self.env, order=shuffled(key))
        return jax.vmap(step)(state, actions)


class Gymnax:
    """One game with the five values of gymnax 0.0, as PureJaxRL's scripts expect them.

    The mask is `info["action_mask"]`, and `state.legal_action_mask`. Each new deck is the last one
    in one of 4,096 fixed orders, so that it is uniform but not independent of it.
    """

    default_params = None

    def __init__(self, env: Canfield) -> None:
        self.env, self.num_actions = env, env.num_actions
        decks = np.tile(np.arange(DECK, dtype=np.int8), (_ORDERS, 1))
        self._orders = np.random.default_rng(0).permuted(decks, axis=1)

    def reset(self, key: Array, params: None = None) -> tuple[Array, State]:
        state = self.env.init(key)
        return state.observation, state

    def step(
        self, key: Array, state: State, action: Array, params: None = None
    ) -> tuple[Array, State, Array, Array, dict[str, Array]]:
        order = jnp.asarray(self._orders)[jax.random.randint(key, (), 0, _ORDERS)]
        new = _step_and_reset(self.env, state, action, order)
        info = {"action_mask": new.legal_action_mask, "foundation_cards": new.foundation_cards}
        return new.observation, new, new.reward, new.terminated, info

    def action_space(self, params: None = None) -> Any:
        """gymnax's own, as its wrappers need. Only these two methods import it."""
        from gymnax.environments import spaces

        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: None = None) -> Any:
        from gymnax.environments import spaces

        encoder = Encoder(self.env.observation, self.env.rules)
        return spaces.Box(0, encoder.high.max(), encoder.shape, encoder.dtype)
