"""Record `ppo-cards` with Minari's DataCollector, and clone it from the dataset.

Usage: python with_minari.py [STEPS]        (it needs minari[create,hdf5])
"""

import os
import tempfile

import gymnasium
import minari
import numpy as np
import torch
from report import report, steps_wanted
from torch import nn

import canfield_agents
from canfield_train import MovesNetwork

steps = steps_wanted(20_000)
torch.manual_seed(0)
teacher = canfield_agents.load("ppo-cards")

with tempfile.TemporaryDirectory() as os.environ["MINARI_DATASETS_PATH"]:
    # Minari stacks the infos, so each must have every key.
    env = gymnasium.make("canfield_env:CanfieldMoves-v0", infos="full", on_illegal="raise")
    env = minari.DataCollector(env, record_infos=True)
    recorded = 0
    while recorded < steps:
        (seen, info), ended = env.reset(seed=recorded), False
        while not ended:
            seen, _, ended, _, info = env.step(teacher.act([seen], [info["action_mask"]])[0])
            recorded += 1
    env.create_dataset("canfield/ppo-cards-v0", algorithm_name="PPO", description="By ppo-cards")
    env.close()

    dataset = minari.load_dataset("canfield/ppo-cards-v0")
    dataset.recover_environment().reset(seed=0)
    parts = [(e.observations[:-1], e.infos["action_mask"][:-1], e.actions) for e in dataset]
observations, masks, actions = (torch.tensor(np.concatenate(p)) for p in zip(*parts, strict=True))

network = MovesNetwork(dataset.observation_space, dataset.action_space)
optimiser = torch.optim.Adam(network.parameters(), 3e-3)
for _ in range(10):
    for rows in torch.randperm(len(actions)).split(256):
        logits = network(observations[rows])[0].masked_fill(masks[rows] == 0, -1e8)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, actions[rows]).backward()
        optimiser.step()

report(recorded, lambda seen: network(seen)[0], "cards")
