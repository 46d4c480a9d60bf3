"""Masked PPO in the style of PureJaxRL: env and learner are one compiled function, on all devices.

It trains our network on card actions, with the settings of `canfield train`, and needs optax. The
weights are ours, so `canfield evaluate jax_ppo-0.npz` scores them, and several seeds enter a track
with `canfield benchmark moves --agents jax_ppo-0.npz ... --steps 2e6 --out entries/jax`.

Usage: python examples/jax_ppo.py [STEPS [SEED]]
"""

import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

import canfield_agents
from canfield_agents.jax import MovesNetwork, init_network, save_policy
from canfield_env.jax import Batch, Canfield, State

ROWS, STEPS, MINIBATCHES = 256, 8, 4  # the games are shared out among the devices
ADAM_RATE, MUON_RATE, MAX_GRAD_NORM = 1e-2, 7e-3, 0.5
REWARD_SCALE, LAMBDA, CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT = 0.05, 0.8, 0.2, 0.04, 6.0
ENV = Canfield(actions="cards")


class Samples(NamedTuple):
    observations: Array
    masks: Array
    actions: Array
    log_probs: Array
    advantages: Array
    returns: Array


def judge(network: MovesNetwork, observations: Array, masks: Array) -> tuple[Array, Array]:
    """The log-probability of every action, and the value."""
    logits, values = network(observations)
    return jax.nn.log_softmax(jnp.where(masks, logits, -1e8)), values


def of_actions(log_probs: Array, actions: Array) -> Array:
    return jnp.take_along_axis(log_probs, actions[:, None], 1)[:, 0]


def loss_of(network: MovesNetwork, samples: Samples) -> Array:
    log_probs, values = judge(network, samples.observations, samples.masks)
    ratio = jnp.exp(of_actions(log_probs, samples.actions) - samples.log_probs)
    advantages = (samples.advantages - samples.advantages.mean()) / (
        samples.advantages.std() + 1e-8
    )
    gain = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    return (VALUE_WEIGHT * (values - samples.returns) ** 2 - gain - ENTROPY_WEIGHT * entropy).mean()


def optimiser_for(gradient_steps: int) -> Any:
    """Muon for the hidden matrices, and Adam for the rest. Both rates fall to 0."""
    axes = optax.contrib.MuonDimensionNumbers  # those of a matrix's inputs and outputs
    hidden = {f"{name}_weights": axes(1, 2) for name in ("talon", "suit")}
    hidden |= {f"{name}.weight": axes(1, 0) for name in ("table", "context", "move", "critic")}
    muon = optax.contrib.muon(
        optax.linear_schedule(MUON_RATE, 0, gradient_steps),
        adam_learning_rate=optax.linear_schedule(ADAM_RATE, 0, gradient_steps),
        muon_weight_dimension_numbers=lambda network: jax.tree.map_with_path(
            lambda path, _: hidden.get(path[-1].key), network
        ),
    )
    return optax.chain(optax.clip_by_global_norm(MAX_GRAD_NORM), muon)


def roll_out(
    network: MovesNetwork, batch: Batch, state: State, key: Array
) -> tuple[State, Samples]:
    def act(state: State, key: Array) -> tuple[State, Any]:
        choosing, dealing = jax.random.split(key)
        log_probs, values = judge(network, state.observation, state.legal_action_mask)
        actions = jax.random.categorical(choosing, log_probs)
        after = batch.step(state, actions, dealing)
        taken = state.observation, state.legal_action_mask, actions, of_actions(log_probs, actions)
        return after, (taken, (values, REWARD_SCALE * after.reward, after.terminated))

    def look_back(later: Array, step: Any) -> tuple[Array, Any]:
        """GAE, without a discount: every game ends."""
        values, rewards, terminated = step
        returns = rewards + jnp.where(terminated, 0, later)
        return values + LAMBDA * (returns - values), (returns - values, returns)

    state, (taken, earned) = jax.lax.scan(act, state, jax.random.split(key, STEPS))
    _, targets = jax.lax.scan(look_back, network(state.observation)[1], earned, reverse=True)
    return state, Samples(*(each.reshape(-1, *each.shape[2:]) for each in (*taken, *targets)))


def train(steps: int, seed: int) -> tuple[Any, int]:
    """Gives the network as each device has it, and the steps made, in whole rollouts."""
    devices = jax.local_device_count()
    batch = Batch(ENV, ROWS // devices)
    rollout = batch.size * devices * STEPS
    updates = max(steps // rollout, 1)
    optimiser = optimiser_for(updates * MINIBATCHES)

    def update(carry: Any, key: Array) -> tuple[Any, None]:
        def learn(learner: Any, rows: Array) -> tuple[Any, None]:
            network, moments = learner
            gradient = jax.grad(loss_of)(network, Samples(*(each[rows] for each in samples)))
            change, moments = optimiser.update(jax.lax.pmean(gradient, "devices"), moments, network)
            return (optax.apply_updates(network, change), moments), None

        (network, moments), state = carry
        acting, shuffling = jax.random.split(key)
        state, samples = roll_out(network, batch, state, acting)
        order = jax.random.permutation(shuffling, STEPS * batch.size).reshape(MINIBATCHES, -1)
        return (jax.lax.scan(learn, (network, moments), order)[0], state), None

    def on_one_device(key: Array) -> Any:
        dealing, playing = jax.random.split(key)
        network = init_network(jax.random.key(seed), reward_scale=REWARD_SCALE)
        start = (network, optimiser.init(network)), batch.init(dealing)
        ((network, _), _), _ = jax.lax.scan(update, start, jax.random.split(playing, updates))
        return network

    keys = jax.random.split(jax.random.PRNGKey(seed), devices)
    return jax.device_get(jax.pmap(on_one_device, "devices")(keys)), updates * rollout


if __name__ == "__main__":
    asked = int(float(sys.argv[1])) if sys.argv[1:] else 2_000_000
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    networks, steps = train(asked, seed)
    path = f"jax_ppo-{seed}.npz"
    save_policy(jax.tree.map(lambda each: each[0], networks), path, ENV.rules, steps=steps)
    print(canfield_agents.evaluate(path, deals=range(min(steps // 100 + 20, 10_000))))
