"""`canfield train` beside stock MaskablePPO on DummyVecEnv, with the same network and settings.

Usage: python benchmarks/training.py

Ours is a whole run, and its time includes its checkpoints and its validation.
"""

import tempfile
from pathlib import Path
from time import perf_counter

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_train import Settings, train
from canfield_train.ppo.model import has_bfloat16, model_arguments
from canfield_train.runs.curves import read_curve

STEPS = 2**19


def ours(settings: Settings) -> float:
    """Steps a second, from the first update's start to the last one's end."""
    with tempfile.TemporaryDirectory() as folder:
        last = read_curve(train(settings, Path(folder, "run")))[-1]
    return last["steps"] / last["seconds"]


def stock(settings: Settings) -> float:
    def make() -> gymnasium.Env[object, object]:
        return gymnasium.make("Canfield-v0", observation=settings.observation, auto_draw=True)

    torch.set_num_threads(settings.threads)
    env = DummyVecEnv([make] * settings.num_envs)
    model = MaskablePPO("MlpPolicy", env, seed=0, **model_arguments(settings))
    model.learn(settings.rollout)
    started = perf_counter()
    model.learn(STEPS // 2, reset_num_timesteps=False)
    return STEPS // 2 / (perf_counter() - started)


def main() -> None:
    for observation in ("lookahead", "features"):
        settings = Settings(
            observation=observation,
            steps=STEPS,
            validation_steps=STEPS // 2 + 1,
            validation_deals=500,
        )
        theirs = stock(settings)
        for bfloat16 in (True, False) if has_bfloat16() else (False,):
            mine = ours(settings.changed({"bfloat16": bfloat16}))
            title = f"{observation}, {'bfloat16' if bfloat16 else 'float32'}"
            print(f"{title:22} {mine / theirs:5.2f}x   {mine:,.0f} steps/s against {theirs:,.0f}")


if __name__ == "__main__":
    main()
