"""Train MaskablePPO on Canfield, and compare it with random and greedy play. Copy and change it.

`canfield train` trains the same network on the same game, faster, and keeps a run folder that it
can resume.
"""

import argparse
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import canfield_agents
import canfield_train


@dataclass(frozen=True)
class Settings:
    steps: int = 2_000_000
    """How long to train."""
    out: str = "ppo_canfield.zip"
    """Where to save the model. The file must be new."""
    actions: str = ""
    """`"cards"`, for our network; or `"piles"`, for an MLP, as when you give an observation."""
    observation: str = ""
    """The MLP's: `"lookahead"`, or `"features"`, quicker to compute and harder to learn from."""
    num_envs: int = 256
    """Games played at once."""
    seed: int = 0
    """Seeds the deals and the network."""
    test_deals: int = 2000
    """Deals for the comparison. Training never draws these."""


def make_model(settings: Settings, actions: str) -> MaskablePPO:
    network: dict[str, Any] = {"policy": canfield_train.MovesPolicy, "n_steps": 8, "vf_coef": 2.0}
    observation = settings.observation or "cards"
    if actions == "piles":
        layers = {"net_arch": [128, 64], "activation_fn": torch.nn.ReLU}
        network = {"policy": "MlpPolicy", "n_steps": 16, "policy_kwargs": layers}
        observation = settings.observation or "lookahead"
    env = canfield_train.make_sb3_env(
        num_envs=settings.num_envs, actions=actions, observation=observation, auto_draw=True
    )
    return MaskablePPO(
        env=VecNormalize(env, norm_obs=False, gamma=0.999),  # keeps the returns near 1
        batch_size=2 * settings.num_envs,
        n_epochs=1,
        learning_rate=lambda remaining: 3e-3 * max(remaining, 0),
        gamma=0.999,
        gae_lambda=0.8,
        ent_coef=0.03,
        seed=settings.seed,
        device="cpu",
        verbose=1,
        **network,  # the stock n_steps, 2048, would mean half a million steps before an update
    )


def main(settings: Settings) -> None:
    out = Path(settings.out)
    if out.exists() or not os.access(out.parent, os.W_OK):
        raise SystemExit(f"{out} exists already, or cannot be written: choose another with --out")
    actions = settings.actions or ("piles" if settings.observation else "cards")
    model = make_model(settings, actions).learn(settings.steps, log_interval=100)
    model.save(content := io.BytesIO())  # the file is made only now, so a stopped run leaves none
    with open(out, "xb") as file:
        file.write(content.getvalue())

    for agent in (f"random:actions={actions}", "greedy", model):
        summary = canfield_agents.evaluate(agent, "classic", range(settings.test_deals)).summary
        print(
            f"{summary['name']}: {summary['win_rate']:.1%} won, {summary['mean_cards']:.1f} cards"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Settings()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    main(Settings(**vars(parser.parse_args())))
