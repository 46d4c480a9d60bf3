"""Steps a second beside CartPole and OpenSpiel, and the cost of a step at each batch size.

Usage: python benchmarks/speed.py [ratios] [costs] [start]        (all three by default)

For OpenSpiel's row: pip install open_spiel. For AVX2: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES="".

Only `step` and `reset` are timed, on one thread; choosing the random legal actions is not. The
contestants take turns over several rounds, and each figure is a median.
"""

import importlib.util
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

from canfield_env import Game, Games
from canfield_env.engine.episodes import EPISODE
from canfield_env.engine.rules.state import GAME

ROUNDS = 9
CANFIELD, CARTPOLE = "canfield_env:Canfield-v0", "CartPole-v1"

Timer = Callable[[], float]  # runs one round, and gives the seconds a step


def single(env_id: str, **keywords: Any) -> Timer:
    env: Any = gymnasium.make(env_id, **keywords)

    def run(steps: int = 10_000) -> float:
        (_, info), spent = env.reset(), 0.0
        for _ in range(steps):
            action = random.choice(np.flatnonzero(info.get("action_mask", (1, 1))))
            started = perf_counter()
            _, _, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                _, info = env.reset()
            spent += perf_counter() - started
        return spent / steps

    env.reset(seed=0)
    return run


def vector(env_id: str, size: int, **keywords: Any) -> Timer:
    envs, rng = gymnasium.make_vec(env_id, size, **keywords), np.random.default_rng(0)
    info = envs.reset(seed=0)[1]

    def run(steps: int = min(2000, max(5, 300_000 // size))) -> float:
        nonlocal info
        spent = 0.0
        for _ in range(steps):
            masks = info.get("action_mask", np.ones((size, 2), np.int8))
            actions = random_legal(rng, masks)
            started = perf_counter()
            info = envs.step(actions)[4]
            spent += perf_counter() - started
        return spent / steps / size

    run(100)  # until games end at their usual rate
    return run


def open_spiel() -> Timer:
    import pyspiel

    game = pyspiel.load_game("solitaire")

    def run(steps: int = 2000) -> float:
        state, spent, done = game.new_initial_state(), 0.0, 0
        while done < steps:
            is_chance = state.is_chance_node()
            action = random.choice(state.legal_actions())
            started = perf_counter()
            state.apply_action(action)
            if state.is_terminal():
                state = game.new_initial_state()
            elif not state.is_chance_node():
                state.observation_tensor(0)
                state.legal_actions_mask(0)
            spent, done = spent + perf_counter() - started, done + (not is_chance)
        return spent / steps

    return run


def game_node() -> Timer:
    """What a tree search does for each node: copy, play, observe, and list the legal moves."""
    parents = [Game(deal) for deal in range(1024)]

    def run() -> float:
        actions = [random.choice(parent.legal_moves()) for parent in parents]
        started = perf_counter()
        for parent, action in zip(parents, actions, strict=True):
            child = parent.copy()
            child.play(action)
            child.observe("features")
            child.legal_moves()
        return (perf_counter() - started) / len(parents)

    return run


def games_node() -> Timer:
    games, rng = Games(range(1024)), np.random.default_rng(0)

    def run(steps: int = 100) -> float:
        spent = 0.0
        for _ in range(steps):
            parents = rng.integers(len(games), size=len(games))
            actions = random_legal(rng, games[parents].masks())
            started = perf_counter()
            children = games[parents]
            children.play(actions)
            children.observe("features")
            children.masks()
            spent += perf_counter() - started
        return spent / steps / len(games)

    return run


def random_legal(rng: np.random.Generator, masks: Any) -> Any:
    return (rng.random(masks.shape, np.float32) + masks).argmax(axis=1)


def compare(title: str, ours: Timer, peer: Timer) -> None:
    rounds = [(ours(), peer()) for _ in range(ROUNDS)]
    ratio = statistics.median(theirs / mine for mine, theirs in rounds)
    mine, theirs = (1e9 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{title:56} {ratio:6.2f}x   {mine:,.0f} ns a step against {theirs:,.0f}")


def first_step(cache: str) -> float:
    """Seconds from a new interpreter's first import to the end of its first step."""
    code = (
        "import time; t = time.perf_counter(); import gymnasium; "
        f"e = gymnasium.make({CANFIELD!r}); e.reset(); e.step(0); print(time.perf_counter() - t)"
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def ratios() -> None:
    compare("single, features / CartPole", single(CANFIELD), single(CARTPOLE))
    if importlib.util.find_spec("pyspiel"):
        compare("single, features / OpenSpiel solitaire", single(CANFIELD), open_spiel())
    else:
        print("OpenSpiel is not installed, so its row is left out.")
    for observation, copy in itertools.product(("piles", "features", "cards"), (True, False)):
        ours = vector(CANFIELD, 1024, observation=observation, copy=copy)
        title = f"1024 envs, {observation}, copy={copy} / CartPole's vector env"
        compare(title, ours, vector(CARTPOLE, 1024))
    for rules in ("classic", "casino", "relaxed"):
        shared = {"rules": rules, "observation": "cards", "copy": False}
        by_card = vector(CANFIELD, 1024, actions="cards", **shared)
        by_pile = vector(CANFIELD, 1024, auto_draw=True, **shared)
        compare(f'1024 envs, {rules}, cards: actions="cards" / auto_draw', by_card, by_pile)
    two, one = (vector(CANFIELD, 4096, observation="lookahead", threads=n) for n in (2, 1))
    compare("4096 envs, lookahead, two threads / one", two, one)
    compare("a node of Games / of Game", games_node(), game_node())


def costs() -> None:
    sizes = (1, 64, 1024, 65_536)
    print(f"\n{'ns a step of one game':22}", *(f"{size:>8,}" for size in sizes))
    for observation in ("piles", "features", "lookahead", "cards"):
        timers = (vector(CANFIELD, size, observation=observation) for size in sizes)
        medians = (statistics.median(timer() for _ in range(3)) for timer in timers)
        print(f"{observation:22}", *(f"{1e9 * cost:8,.0f}" for cost in medians))

    print(f"\nA game takes {GAME.itemsize} bytes, and an env keeps {EPISODE.itemsize} beside it.")


def start() -> None:
    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = (first_step(cache) for _ in range(4))
    print(f"Import to first step: {cold:.1f} s compiling, {statistics.median(warm):.2f} s cached.")


if __name__ == "__main__":
    random.seed(0)
    parts = {part.__name__: part for part in (ratios, costs, start)}
    for name in sys.argv[1:] or parts:
        parts[name]()
