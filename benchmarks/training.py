"""Training steps a second: beside stock MaskablePPO, on two threads, and beside plain torch.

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

from canfield_agents import load
from canfield_agents.players.networks.cards import CardsNetwork
from canfield_agents.players.networks.moves import MovesNetwork
from canfield_train import Settings
from canfield_train.ppo.learner import PpoLearner
from canfield_train.ppo.model import model_arguments

ROUNDS = 9
STEPS = Settings().rollout  # of a round
CARDS = {"observation": "cards", "policy": "cards"}
MOVES = {"actions": "cards"}

Round = Callable[[], object]


def ours(plain: type | None = None, **keys: Any) -> Round:
    """`plain` is the network's class in plain torch, to take the place of the compiled one."""
    settings = Settings(**keys)
    learner = PpoLearner(settings)
    if plain:
        network: Any = learner.model.policy.network
        network.__class__ = plain
    return lambda: [learner.learn(1e-3) for _ in range(STEPS // settings.rollout)]


def stock() -> Round:
    def make() -> gymnasium.Env[object, object]:
        return gymnasium.make("Canfield-v0", observation=settings.observation, auto_draw=True)

    settings = Settings()
    env = DummyVecEnv([make] * settings.num_envs)
    model = MaskablePPO("MlpPolicy", env, seed=0, **model_arguments(settings))
    return lambda: model.learn(STEPS, reset_num_timesteps=False)


def timed(work: Round) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started


def compare(title: str, one: Round, other: Round) -> None:
    _, *rounds = ((timed(one), timed(other)) for _ in range(1 + ROUNDS))
    ratio = statistics.median(theirs / mine for mine, theirs in rounds)
    mine, theirs = (STEPS / statistics.median(t) for t in zip(*rounds, strict=True))
    print(f"{title:44} {ratio:5.2f}x   {mine:,.0f} steps/s against {theirs:,.0f}", flush=True)


def compare_threads(title: str, **keys: Any) -> None:
    compare(f"{title}, two threads / one", ours(threads=2, **keys), ours(threads=1, **keys))


if __name__ == "__main__":
    compare("card actions / in plain torch", ours(None, **MOVES), ours(MovesNetwork, **MOVES))
    compare_threads("card actions", **MOVES)
    shipped = load("ppo-cards").training["settings"]
    sizes = {key: shipped[key] for key in ("policy_kwargs", "n_steps", "batch_size")}
    compare_threads("the sizes of ppo-cards", **MOVES, **sizes)
    compare("the defaults / stock MaskablePPO", ours(), stock())
    compare_threads("the defaults")
    compare_threads("taught", teacher="planner")
    compare("the graph network / in plain torch", ours(None, **CARDS), ours(CardsNetwork, **CARDS))
    compare_threads("the graph network", **CARDS)
