"""The network as a pytree: new, from a weights file, and into one."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from canfield_agents.evaluation.outputs import refuse_irreplaceable
from canfield_agents.loading.reading import named_weights
from canfield_agents.players import moves_jax
from canfield_agents.players.policy import agent_of
from canfield_agents.players.weights import MOVES, Weights
from canfield_agents.provenance import Provenance
from canfield_env.batch import REWARDS
from canfield_env.constants import CARD_ACTIONS
from canfield_env.deals.files import Deals, as_deals
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks

_MOST_SIZE, _MOST_STEPS = 4096, 10**13


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MovesNetwork:
    """A pytree, which `jax.grad` and optax take as it is. `init_network` makes a new one.

    Attributes:
        arrays: its leaves, with the names and shapes of the torch module's `state_dict`.
        reward, reward_scale: its values estimate the env's `reward` that is still to come, times
            this factor. Both are None for loaded weights that have no fair critic.
        origin: not promised. What went into loaded weights, which `save_policy` keeps.
    """

    arrays: dict[str, Array]
    reward: str | None = field(metadata={"static": True})
    reward_scale: float | None = field(metadata={"static": True})
    origin: Provenance = field(metadata={"static": True})

    def __call__(self, observations: ArrayLike) -> tuple[Array, Array]:
        """(..., 52, 32) -> logits (..., 209), values (...). A masked move's logit is 0.

        Give it a whole batch, since under `vmap` it scores every action and not the legal ones.
        """
        seen = jnp.asarray(observations, jnp.float32)
        if seen.shape[-2:] != moves_jax.SHAPE:
            raise ValueError(
                'this network needs the observation "cards" of actions="cards", whose shape ends '
                f"in {moves_jax.SHAPE}, not {seen.shape}"
            )
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            logits, values = moves_jax.forward(self.arrays, seen.reshape(-1, *moves_jax.SHAPE))
        return logits.reshape(*seen.shape[:-2], CARD_ACTIONS), values.reshape(seen.shape[:-2])


def init_network(
    key: Array,
    width: int = 16,
    layers: int = 2,
    hidden: int = 64,
    *,
    reward: str = "cards",
    reward_scale: float = 1.0,
) -> MovesNetwork:
    """An untrained network, whose numbers are drawn as torch's are.

    Args:
        width, layers, hidden: as for `canfield_train.MovesNetwork`.
        reward, reward_scale: what its critic is to learn: the env's `reward`, times this factor.
    """
    given = {"width": width, "layers": layers, "hidden": hidden}
    sizes = {name: checks.integer(name, size, 1, _MOST_SIZE) for name, size in given.items()}
    if not (isinstance(reward_scale, numbers.Real) and 0 < float(reward_scale) < math.inf):
        raise ValueError(
            f"reward_scale must be a positive number, not {checks.brief(reward_scale)}"
        )
    reward, arrays = checks.choice("reward", reward, REWARDS), moves_jax.new_arrays(key, **sizes)
    return MovesNetwork(arrays, reward, float(reward_scale), Provenance())


def load_network(name: str | os.PathLike[str]) -> MovesNetwork:
    """The network of `"ppo-cards"`, of a run folder or of a weights file."""
    weights = named_weights(name)
    if weights.policy != MOVES:
        raise ValueError(f"{name} holds the network {weights.policy}, and JAX has only {MOVES}")
    with checks.located(f"{name} does not fit the network"):
        _checked_sizes(weights.arrays)
    arrays = {key: jnp.asarray(each, jnp.float32) for key, each in weights.arrays.items()}
    agent, origin = agent_of(weights, str(name), weights.rules), Provenance.of(weights.training)
    try:
        critic = agent.critic()
    except ValueError:
        return MovesNetwork(arrays, None, None, origin)
    return MovesNetwork(arrays, critic.reward, critic.reward_scale, origin)


def save_policy(
    network: MovesNetwork,
    path: str | os.PathLike[str],
    rules: RulesLike = "classic",
    *,
    steps: int,
    deals: Deals | None = None,
    overwrite: bool = False,
) -> None:
    """Write a network as weights, which `evaluate` plays and `init_from` takes.

    Args:
        rules: those that it was trained on.
        steps: those of its training since `init_network` or `load_network`.
        deals: give them if that was on `decks(deals)`, and not on the shuffles of keys. It is then
            never scored on the test and validation deals among them.
        overwrite: replace even a file of another kind that cannot be made again.
    """
    if not isinstance(network, MovesNetwork):
        raise ValueError(f"save_policy takes a MovesNetwork, not {checks.brief(network)}")
    if not overwrite:
        refuse_irreplaceable(path, own_kind="weights")
    arrays = {key: np.asarray(each, np.float32) for key, each in network.arrays.items()}
    with checks.located("the network cannot be saved"):
        sizes = _checked_sizes(arrays)
    origin = network.origin.trained_on(None if deals is None else as_deals(deals))
    training = origin.record({}) | {"steps": checks.integer("steps", steps, 0, _MOST_STEPS)}
    if network.reward is not None:
        training["critic"] = {"reward": network.reward, "reward_scale": network.reward_scale}
    Weights(arrays, "cards", as_rules(rules), training, MOVES, sizes, actions="cards").save(path)


def _checked_sizes(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of the network that these arrays fill."""
    if np.ndim(arrays.get("suit_biases", ())) != 3:
        raise ValueError("suit_biases is missing, or has not three axes, as in a stack of networks")
    layers, _, width = arrays["suit_biases"].shape
    sizes = {"width": width, "layers": layers, "hidden": np.size(arrays.get("score.weight", ()))}
    shapes = moves_jax.shapes(**sizes)
    if others := sorted(arrays.keys() - shapes.keys()):
        raise ValueError(f"it has no array {others[0]}")
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != shape:
            raise ValueError(f"{name} is missing, or its shape is not {shape}")
        if not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} holds values that are not finite")
    return sizes
