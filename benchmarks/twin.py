"""The JAX twin's steps a second beside Pgx's 2048, on JAX's default device.

Usage: python benchmarks/twin.py [ROWS]        (it needs jax and pgx)

Each contestant scans 32 steps of random legal actions from the same start, with every observation
written out. Choosing the actions is timed too. They take turns, and each figure is a median.
"""

import statistics
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import pgx

from canfield_env.jax import Batch, Canfield

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1024
STEPS, ROUNDS = 32, 15


def timer(step: Callable[[Any, Any, Any], Any], start: Any) -> Callable[[], float]:
    def one(state: Any, key: Any) -> tuple[Any, Any]:
        choosing, stepping = jax.random.split(key)
        legal = state.legal_action_mask.cumsum(1)
        picks = jax.random.uniform(choosing, (ROWS, 1)) * legal[:, -1:]
        state = step(state, jnp.argmax(legal > picks, 1), stepping)
        return state, state.observation

    scan = jax.jit(lambda state, keys: jax.lax.scan(one, state, keys))
    keys = jax.random.split(jax.random.key(1), STEPS)

    def run() -> float:
        started = perf_counter()
        jax.block_until_ready(scan(start, keys))
        return ROWS * STEPS / (perf_counter() - started)

    run()
    return run


def resting(env: Canfield) -> Callable[[], float]:
    start = jax.jit(Batch(env, ROWS).init)(jax.random.key(0))
    return timer(lambda state, actions, _: jax.vmap(env.step)(state, actions), start)


def resetting(env: Canfield) -> Callable[[], float]:
    return timer(Batch(env, ROWS).step, jax.jit(Batch(env, ROWS).init)(jax.random.key(0)))


def main() -> None:
    env, peer, keys = Canfield(), pgx.make("2048"), jax.random.split(jax.random.key(0), ROWS)
    for each in (env, Canfield(actions="cards")):
        state, started = jax.eval_shape(jax.vmap(each.init), keys), perf_counter()
        jax.jit(jax.vmap(each.step)).lower(state, jnp.zeros(ROWS, int)).compile()
        device, seconds = jax.devices()[0].device_kind, perf_counter() - started
        print(f"{device}: the step of actions={each.actions!r} compiles in {seconds:.1f} s")
    timers = {
        "Pgx's 2048": timer(
            lambda state, actions, key: jax.vmap(peer.step)(
                state, actions, jax.random.split(key, ROWS)
            ),
            jax.jit(jax.vmap(peer.init))(keys),
        ),
        "piles": resting(env),
        "piles, resetting": resetting(env),
        "cards, resetting": resetting(Canfield(observation="cards")),
        "piles, resetting, auto_draw": resetting(Canfield(auto_draw=True)),
        "card actions, resetting": resetting(Canfield(actions="cards")),
    }
    rounds = [{name: run() for name, run in timers.items()} for _ in range(ROUNDS)]
    for name in timers:
        speed, *ratios = (
            statistics.median(each[name] / each.get(other, 1) for each in rounds)
            for other in ("", "Pgx's 2048", "piles")
        )
        print(f"{name:28} {speed:11,.0f} a second, {ratios[0]:.2f}x 2048, {ratios[1]:.2f}x piles")


if __name__ == "__main__":
    main()
