"""Train MaskablePPO on Canfield, and compare it with random and greedy play. Copy and change it.

`canfield train` does the same, faster, and keeps a run folder that it can resume.
"""

import argparse
from dataclasses import dataclass

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import canfield_agents
import canfield_train


@dataclass(frozen=True)
class Settings:
    steps: int = 3_000_000
    """How long to train."""
    out: str = "ppo_canfield.zip"
    """Where to save the model. The file must be new."""
    observation: str = "lookahead"
    """`"features"` is quicker to compute, and slower to learn from."""
    num_envs: int = 1024
    """Games played at once."""
    seed: int = 0
    """Seeds the deals and the network."""
    test_deals: int = 2000
    """Deals for the comparison. Training never draws these."""


def main(settings: Settings) -> None:
    env = canfield_train.make_sb3_env(
        "Canfield-v0", settings.num_envs, observation=settings.observation, auto_draw=True
    )
    model = MaskablePPO(
        "MlpPolicy",
        VecNormalize(env, norm_obs=False, gamma=0.999),  # keeps the returns near 1
        n_steps=16,  # the stock 2048 would mean two million steps before the first update
        batch_size=settings.num_envs,
        n_epochs=1,
        learning_rate=lambda remaining: 2e-3 * max(remaining, 0),
        gamma=0.999,
        gae_lambda=0.85,
        ent_coef=0.02,
        policy_kwargs={"net_arch": [128, 64], "activation_fn": torch.nn.ReLU},
        seed=settings.seed,
        device="cpu",
        verbose=1,
    )
    with open(settings.out, "xb") as file:
        model.learn(settings.steps, log_interval=20)
        model.save(file)

    for agent in ("random", "greedy", model):
        summary = canfield_agents.evaluate(agent, "classic", range(settings.test_deals)).summary
        print(
            f"{summary['name']}: {summary['win_rate']:.1%} won, {summary['mean_cards']:.1f} cards"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Settings()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    main(Settings(**vars(parser.parse_args())))
