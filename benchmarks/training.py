"""Training steps a second: on two workers, on two threads, and beside plain torch and stock PPO.

Usage: python benchmarks/training.py

The contestants take turns over several updates, and each figure is a median. Stock MaskablePPO is
on DummyVecEnv, with the same network and settings.
"""

import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import gymnasium
import psutil
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_agents import load
from canfield_agents.players.networks.cards import CardsNetwork
from canfield_agents.players.networks.moves import PlainMoves
from canfield_train import Settings
from canfield_train.ppo.learner import PpoLearner
from canfield_train.ppo.model import model_arguments
from canfield_train.ppo.team import Team, on_loopback
from canfield_train.ppo.workers import first_worker

ROUNDS = 9
STEPS = 16_384  # of a round
PILES: dict[str, Any] = {"actions": "piles"}
CARDS = {"observation": "cards", "policy": "cards"}

Round = Callable[[], object]


def round_of(learner: PpoLearner, settings: Settings) -> Round:
    updates = STEPS // (settings.rollout * settings.workers)
    return lambda: [learner.learn(1e-3) for _ in range(updates)]


def ours(plain: type | None = None, **keys: Any) -> Round:
    """`plain` is the network's class in plain torch, to take the place of the compiled one."""
    settings = Settings(**keys)
    learner = PpoLearner(settings)
    if plain:
        network: Any = learner.model.policy.network
        network.__class__ = plain
    return round_of(learner, settings)


def stock() -> Round:
    def make() -> gymnasium.Env[object, object]:
        return gymnasium.make("Canfield-v0", observation=settings.observation, auto_draw=True)

    settings = Settings(**PILES)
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


def compare_workers(title: str, **keys: Any) -> None:
    settings = Settings(workers=2, **keys)
    with first_worker(settings, None, (), None) as learner:
        compare(f"{title}, two workers / one", round_of(learner, settings), ours(**keys))
        memory = max(each.memory_info().rss for each in psutil.Process().children())
        size = sum(each.numel() for each in learner.model.policy.parameters())
    print(f"  {size:,} parameters; the second worker has {memory / 1e9:.2f} GB")
    print(f"  an all_reduce of them takes {all_reduce_seconds(size) * 1e3:.2f} ms", flush=True)


def all_reduce_seconds(size: int) -> float:
    """Between two threads, which gloo joins over loopback as it does two processes."""

    def median_of(rank: int) -> float:
        team, gradient = Team(store, rank, 2, rank, is_local=True), torch.zeros(size)
        seconds = [timed(lambda: team.total(gradient)) for _ in range(200)]
        team.leave()
        return statistics.median(seconds)

    store = torch.distributed.HashStore()
    with on_loopback(), ThreadPoolExecutor(2) as threads:
        return max(threads.map(median_of, range(2)))


if __name__ == "__main__":
    shipped = load("ppo-cards").training["settings"]
    sizes = {key: shipped[key] for key in ("policy_kwargs", "n_steps", "batch_size")}
    compare_workers("the defaults")
    compare_workers("the sizes of ppo-cards", **sizes)
    compare_threads("the defaults")
    compare("the defaults, taught / untaught", ours(teacher="planner"), ours())
    compare("the defaults / in plain torch", ours(), ours(PlainMoves))
    compare("the MLP / stock MaskablePPO", ours(None, **PILES), stock())
    compare("the network cards / in plain torch", ours(None, **CARDS), ours(CardsNetwork, **CARDS))
