"""Stock MaskablePPO on the env as `gymnasium.make` gives it, with no wrapper.

Usage: python examples/stock_maskable_ppo.py [STEPS]

`learn` enters its MLP on the track `moves`:
canfield benchmark moves examples.stock_maskable_ppo:learn --out entries/stock
"""

import sys

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

import canfield_agents

ENVS, ROLLOUT_STEPS = 256, 16
POINTS = 10  # of the learning curve


def learn(task: canfield_agents.Task, rate: float = 3e-3, width: int = 64) -> MaskablePPO:
    """Spend the task's steps on a model that is stock in all but its settings."""
    torch.set_num_threads(1)
    budget, rollout = task.steps_left, ENVS * ROLLOUT_STEPS
    model = MaskablePPO(
        "MlpPolicy",
        DummyVecEnv([task.make_env] * ENVS),
        learning_rate=lambda _: rate * task.steps_left / budget,
        n_steps=ROLLOUT_STEPS,
        batch_size=512,
        n_epochs=1,
        gamma=1.0,
        ent_coef=0.02,
        vf_coef=0.01,  # returns reach 51, and the value's gradient is clipped with the policy's
        policy_kwargs={"net_arch": [width, width], "activation_fn": torch.nn.ReLU},
        seed=task.seed,
        device="cpu",
    )
    updates = budget // rollout
    for update in range(updates):
        if update % max(updates // POINTS, 1) == 0:
            task.validate(model)
        model.learn(rollout, reset_num_timesteps=False)
    task.validate(model)
    return model


def main(steps: int) -> None:
    # `auto_draw` skips the steps in which drawing is the only move, which teach nothing.
    env = gymnasium.make("canfield_env:Canfield-v0", auto_draw=True)
    model = MaskablePPO(
        "MlpPolicy", env, n_steps=512, batch_size=128, n_epochs=4, seed=0, device="cpu"
    )
    model.learn(steps)
    summary = canfield_agents.evaluate(model, deals=range(1000)).summary
    won, cards = summary["win_rate"], summary["mean_cards"]
    print(f"After {steps:,} steps: {won:.1%} won, {cards:.2f} cards")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
