"""The planner teaches a network on the network's own positions, in plain torch.

Usage: python examples/taught_network.py [STEPS] [FILE]
"""

import sys
from typing import Any

import gymnasium
import torch
from torch import nn

import canfield_agents
import canfield_train

ROWS, BATCH, TEMPERATURE = 1024, 256, 0.7
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
path = sys.argv[2] if len(sys.argv) > 2 else "taught.npz"
torch.manual_seed(0)

envs: Any = gymnasium.make_vec(
    "canfield_env:Canfield-v0",
    ROWS,
    observation="lookahead",
    auto_draw=True,  # so that every position has a choice
    autoreset_mode="same-step",
)
network = nn.Sequential(
    nn.Linear(598, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 27)
)
optimiser = torch.optim.Adam(network.parameters())

seen, info = envs.reset(seed=0)
for done in range(0, steps, ROWS):
    optimiser.param_groups[0]["lr"] = 2e-3 * (1 - done / steps)
    observations, masked = torch.tensor(seen), torch.tensor(info["action_mask"] == 0)

    # The teacher says how many cards it expects after each move. Better moves get more weight.
    values = torch.tensor(canfield_agents.move_values(envs.unwrapped.games, nodes=8)).float()
    targets = (values / TEMPERATURE).masked_fill(masked, -torch.inf).softmax(1)

    actions = []
    for rows in torch.split(torch.arange(ROWS), BATCH):
        logits = network(observations[rows]).masked_fill(masked[rows], -1e8)
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(logits, targets[rows]))
        optimiser.step()
        actions.append(torch.multinomial(logits.detach().softmax(1), 1)[:, 0])

    # The student makes the moves, so it is also taught what to do after its own mistakes.
    seen, _, _, _, info = envs.step(torch.cat(actions).numpy())

canfield_train.save_policy(network, path, observation="lookahead", teacher="planner")
for agent in (path, "greedy"):
    summary = canfield_agents.evaluate(agent, deals=range(2000)).summary
    print(f"{agent}: {summary['win_rate']:.1%} won, {summary['mean_cards']:.1f} cards")
