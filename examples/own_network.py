"""Train a network of your own, and compare it with the shipped agents.

Usage, from this folder: python own_network.py [STEPS]
"""

import math
import sys
from typing import Any

from torch import Tensor, nn

import canfield_agents
import canfield_train


class TwoLayers(nn.Module):
    def __init__(self, observation_space: Any, action_space: Any, width: int = 64) -> None:
        super().__init__()
        inputs = math.prod(observation_space.shape)
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        self.actor, self.critic = nn.Linear(width, action_space.n), nn.Linear(width, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.body(observations.flatten(1)).relu()
        return self.actor(hidden), self.critic(hidden)  # the trainer applies the mask


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
    policy = "own_network:TwoLayers"  # this file's name, and the class
    settings = canfield_train.Settings(policy=policy, observation="features", steps=steps)
    for agent in (canfield_train.train(settings), "greedy", "ppo"):
        summary = canfield_agents.evaluate(agent, deals=range(min(steps // 200, 10_000))).summary
        print(f"{summary['name']}: {summary['win_rate']:.1%} won")
