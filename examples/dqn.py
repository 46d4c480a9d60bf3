"""A masked double DQN with multi-step returns, as an entry of the benchmark.

Try it:   canfield benchmark features examples.dqn:learn:rate=3e-3 --trial 2e5
Enter it: canfield benchmark features examples.dqn:learn --out entries/dqn
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from canfield_agents import Task


class Network(nn.Module):
    """The value of each action. It is also the agent, which plays the best legal one."""

    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        layers = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
        self.layers = nn.Sequential(nn.Flatten(), *layers, nn.Linear(64, 1 + actions))

    def forward(self, seen: Tensor, masks: Tensor) -> Tensor:
        value, gains = self.layers(seen).tensor_split([1], dim=1)  # a duelling head
        mean = (gains * masks).sum(1, keepdim=True) / masks.sum(1, keepdim=True)
        values: Tensor = (value + gains - mean).masked_fill(~masks, -1e8)
        return values

    @torch.no_grad()
    def act(self, observations: Any, masks: Any) -> Any:
        return self(torch.as_tensor(observations), torch.as_tensor(masks)).argmax(1).numpy()


def learn(
    task: Task,
    rows: int = 512,
    batch: int = 512,
    rate: float = 1.5e-3,
    ahead: int = 8,  # steps of real rewards in a target
    kept: int = 256,  # steps of each row in the replay buffer
    gamma: float = 0.995,
    explore: float = 0.1,
) -> Network:
    torch.manual_seed(task.seed)
    torch.set_num_threads(1)
    rng = np.random.default_rng(task.seed)
    envs = task.make_vec(rows, autoreset_mode="same-step")
    observations, info = envs.reset()
    actions = info["action_mask"].shape[1]
    network = Network(observations[0].size, actions)
    target, optimiser = copy.deepcopy(network), torch.optim.Adam(network.parameters(), fused=True)
    seen = torch.zeros(kept, *observations.shape)
    masks = torch.zeros(kept, rows, actions, dtype=torch.bool)
    taken = torch.zeros(kept, rows, dtype=torch.int64)
    rewards, goes_on = torch.zeros(kept, rows), torch.zeros(kept, rows)

    steps = task.steps_left // rows
    for step in range(steps):
        if step % max(steps // 10, 1) == 0:
            task.validate(network)
        left, now, legal = 1 - step / steps, step % kept, info["action_mask"] == 1
        at_random = (rng.random(legal.shape) + legal).argmax(1)
        chosen = np.where(
            rng.random(rows) < explore * left, at_random, network.act(observations, legal)
        )
        seen[now], masks[now], taken[now] = map(torch.as_tensor, (observations, legal, chosen))
        observations, reward, ended, _, info = envs.step(chosen)
        rewards[now], goes_on[now] = torch.as_tensor(reward / 20), torch.as_tensor(gamma * ~ended)
        if step < 2 * ahead:
            continue

        first = torch.randint(max(step - kept + 1, 0), step - ahead + 1, (batch,))
        row = torch.randint(rows, (batch,))
        with torch.no_grad():
            later = seen[(first + ahead) % kept, row], masks[(first + ahead) % kept, row]
            goal = target(*later).gather(1, network(*later).argmax(1, keepdim=True))[:, 0]
            for offset in reversed(range(ahead)):
                at = (first + offset) % kept, row
                goal = rewards[at] + goes_on[at] * goal
        values = network(seen[at], masks[at]).gather(1, taken[at][:, None])[:, 0]
        optimiser.param_groups[0]["lr"] = rate * left
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(values, goal))
        optimiser.step()
        if step % 50 == 0:
            target.load_state_dict(network.state_dict())
    task.validate(network)
    return network
