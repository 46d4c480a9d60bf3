"""Training steps a second: beside stock MaskablePPO, on two threads, and with the graph network.

Usage: python benchmarks/training.py

The contestants take turns over several updates, and each figure is a median. Stock MaskablePPO is
on DummyVecEnv, with the same network and settings.
"""

import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Any

import gymnasium
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_train import Settings
from canfield_train.ppo.learner import PpoLearner
from canfield_train.ppo.model import model_arguments

ROUNDS = 9
CARDS = {"observation": "cards", "policy": "cards"}

Update = Callable[[], object]


def ours(plain_graph: bool = False, **keys: Any) -> Update:
    learner = PpoLearner(Settings(**keys))
    if plain_graph:
        network: Any = learner.model.policy.network
        network.read_out = network.plain_read_out
    return lambda: learner.learn(1e-3)


def stock() -> Update:
    def make() -> gymnasium.Env[object, object]:
        return gymnasium.make("Canfield-v0", observation=settings.observation, auto_draw=True)

    settings = Settings()
    env = DummyVecEnv([make] * settings.num_envs)
    model = MaskablePPO("MlpPolicy", env, seed=0, **model_arguments(settings))
    return lambda: model.learn(settings.rollout, reset_num_timesteps=False)


def timed(update: Update) -> float:
    started = perf_counter()
    update()
    return perf_counter() - started


def compare(title: str, one: Update, other: Update) -> None:
    _, *rounds = ((timed(one), timed(other)) for _ in range(1 + ROUNDS))
    ratio = statistics.median(theirs / mine for mine, theirs in rounds)
    mine, theirs = (Settings().rollout / statistics.median(t) for t in zip(*rounds, strict=True))
    print(f"{title:44} {ratio:5.2f}x   {mine:,.0f} steps/s against {theirs:,.0f}", flush=True)


if __name__ == "__main__":
    compare("the defaults / stock MaskablePPO", ours(), stock())
    compare("the defaults, two threads / one", ours(threads=2), ours())
    compare("taught, two threads / one", *(ours(teacher="planner", threads=n) for n in (2, 1)))
    compare("the graph network / in plain torch", ours(False, **CARDS), ours(True, **CARDS))
    compare(
        "the graph network, two threads / one", *(ours(False, threads=n, **CARDS) for n in (2, 1))
    )
