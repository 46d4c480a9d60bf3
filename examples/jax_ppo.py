"""Masked PPO in the style of PureJaxRL: env and learner are one compiled function, on all devices.

It needs flax and optax. The settings are those of the track `cards`, which it can enter with
`canfield benchmark cards --agents examples.jax_ppo:load:seed=0 ... --steps 2e6 --out entries/jax`.

Usage: python examples/jax_ppo.py [STEPS [SEED]]
"""

import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization

import canfield_agents
from canfield_env.jax import Batch, Canfield

ROWS, STEPS, MINIBATCHES = 256, 16, 16  # the games are shared out among the devices
RATE, GAMMA, LAMBDA, ENTROPY, WIDTH = 2e-3, 0.99, 0.8, 0.04, 16
ENV = Canfield(observation="cards", auto_draw=True)
# The cards that can move, and six groups of the talon: those that have both of two entries.
PICKED = [(3, 9), (2, 9), *((5 + c, end) for end in (9, 10) for c in range(4))]
PICKED += [*((3, place) for place in (12, 13, 14)), *((4, depth) for depth in (15, 16, 17))]
# For each action but the draw, the card that it moves, and whether onto a column.
MOVERS = [*range(6), *[0] * 4, *[1] * 4, *np.repeat(range(6, 10), 3)], [0] * 6 + [1] * 20


class Network(nn.Module):
    """All cards share their weights. Each hears from those that it follows, takes or fits on."""

    @nn.compact
    def __call__(self, seen: Any, masks: Any) -> tuple[Any, Any]:
        cards = nn.Dense(WIDTH)(seen[..., :19]).reshape(-1, 13, 2, 2, WIDTH)  # rank, colour, suit
        for _ in range(2):
            padded = jnp.pad(cards, ((0, 0), (1, 1), (0, 0), (0, 0), (0, 0)))
            others = (padded[:, :, :, 0] + padded[:, :, :, 1])[:, :, ::-1]
            in_suit = jnp.concatenate([padded[:, :-2], cards, padded[:, 2:]], -1)
            across = jnp.concatenate([others[:, :-2], others[:, 2:]], -1)
            cards += nn.relu(nn.Dense(WIDTH)(in_suit) + nn.Dense(WIDTH)(across)[:, :, :, None])
        one, other = (seen[..., np.array(each)] for each in zip(*PICKED, strict=True))
        rows = jnp.einsum("ncp,ncw->npw", one * other, cards.reshape(-1, 52, WIDTH))
        columns = rows[:, 2:10].reshape(-1, 2, 4, WIDTH).sum(2) / 2
        summary = jnp.concatenate([rows[:, :2], columns, rows[:, 10:] / 4], 1).reshape(
            len(seen), -1
        )
        table = nn.relu(nn.Dense(128)(jnp.concatenate([summary, seen[:, 0, 19:]], 1)))
        movers = nn.relu(nn.Dense(64)(rows[:, :10]) + nn.Dense(64)(table)[:, None])
        small = nn.initializers.normal(0.02)
        moves = nn.Dense(2, kernel_init=small)(movers)[:, *map(np.array, MOVERS)]
        draw, value = (nn.Dense(1, kernel_init=small)(nn.relu(nn.Dense(64)(table))) for _ in "dv")
        logits = jnp.where(masks, jnp.concatenate([draw, moves], 1), -1e8)
        return nn.log_softmax(logits), value[:, 0]


def judge(weights: Any, state: Any) -> Any:
    return Network().apply(weights, state.observation, state.legal_action_mask)


def loss_of(
    weights: Any, seen: Any, masks: Any, taken: Any, old: Any, gains: Any, goals: Any
) -> Any:
    log_probs, values = Network().apply(weights, seen, masks)
    ratio = jnp.exp(jnp.take_along_axis(log_probs, taken[:, None], 1)[:, 0] - old)
    gains = (gains - gains.mean()) / (gains.std() + 1e-8)
    policy = -jnp.minimum(ratio * gains, ratio.clip(0.8, 1.2) * gains)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    return (policy - ENTROPY * entropy + (values - goals) ** 2 / 2).mean()


def train(steps: int, seed: int) -> Any:
    """Gives the weights, on each device."""
    devices = jax.local_device_count()
    batch = Batch(ENV, ROWS // devices)
    updates = steps // (batch.size * devices * STEPS)
    schedule = optax.linear_schedule(RATE, 0, updates * MINIBATCHES)
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(schedule, eps=1e-5))

    def learn(carry: Any, minibatch: Any) -> Any:
        weights, moments = carry
        gradient = jax.lax.pmean(jax.grad(loss_of)(weights, *minibatch), "devices")
        change, moments = optimiser.update(gradient, moments)
        return (optax.apply_updates(weights, change), moments), None

    def update(carry: Any, key: Any) -> Any:
        def act(state: Any, key: Any) -> Any:
            choosing, dealing = jax.random.split(key)
            log_probs, values = judge(weights, state)
            taken = jax.random.categorical(choosing, log_probs)
            after = batch.step(state, taken, dealing)
            old = jnp.take_along_axis(log_probs, taken[:, None], 1)[:, 0]
            seen = state.observation, state.legal_action_mask, taken, old
            return after, (seen, (values, after.reward / 20, GAMMA * ~after.terminated))

        def look_back(later: Any, step: Any) -> Any:
            values, rewards, discounts = step
            goals = rewards + discounts * later
            return values + LAMBDA * (goals - values), (goals - values, goals)

        (weights, moments), state = carry
        acting, shuffling = jax.random.split(key)
        state, (seen, earned) = jax.lax.scan(act, state, jax.random.split(acting, STEPS))
        _, targets = jax.lax.scan(look_back, judge(weights, state)[1], earned, reverse=True)
        order = jax.random.permutation(shuffling, STEPS * batch.size).reshape(MINIBATCHES, -1)
        minibatches = [each.reshape(-1, *each.shape[2:])[order] for each in (*seen, *targets)]
        return (jax.lax.scan(learn, (weights, moments), minibatches)[0], state), None

    def on_one_device(key: Any) -> Any:
        dealing, playing = jax.random.split(key)
        state = batch.init(dealing)
        weights = Network().init(jax.random.key(seed), state.observation, state.legal_action_mask)
        start = (weights, optimiser.init(weights)), state
        return jax.lax.scan(update, start, jax.random.split(playing, updates))[0][0][0]

    keys = jax.random.split(jax.random.PRNGKey(seed), devices)
    return jax.device_get(jax.pmap(on_one_device, "devices")(keys))


class Player:
    name, observation, auto_draw = "jax_ppo", "cards", True

    def __init__(self, weights: Any) -> None:
        self.weights = weights

    def act(self, observations: Any, masks: Any) -> Any:
        return np.asarray(_apply(self.weights, observations, masks)[0]).argmax(1)


_apply = jax.jit(Network().apply)


def load(rules: Any, seed: int = 0) -> Player:
    return Player(serialization.msgpack_restore(Path(f"jax_ppo-{seed}.msgpack").read_bytes()))


if __name__ == "__main__":
    steps = int(float(sys.argv[1])) if sys.argv[1:] else 2_000_000
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    weights = jax.tree.map(lambda each: each[0], train(steps, seed))
    Path(f"jax_ppo-{seed}.msgpack").write_bytes(serialization.to_bytes(weights))
    for agent in (load("classic", seed), "greedy"):
        print(canfield_agents.evaluate(agent, deals=range(min(steps // 100, 10_000))))
