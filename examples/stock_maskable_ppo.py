"""Stock MaskablePPO on the env as `gymnasium.make` gives it, with no wrapper.

Usage: python examples/stock_maskable_ppo.py [STEPS]
"""

import sys

import gymnasium
from sb3_contrib import MaskablePPO

import canfield_agents
import canfield_train

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000

# `auto_draw` skips the steps in which drawing is the only move: there is nothing to learn there.
env = gymnasium.make("canfield_env:Canfield-v0", auto_draw=True)
model = MaskablePPO("MlpPolicy", env, n_steps=512, batch_size=128, n_epochs=4, seed=0, device="cpu")
model.learn(steps)

summary = canfield_agents.evaluate(canfield_train.from_sb3(model), deals=range(1000)).summary
print(f"After {steps:,} steps: {summary['win_rate']:.1%} won, {summary['mean_cards']:.2f} cards")
