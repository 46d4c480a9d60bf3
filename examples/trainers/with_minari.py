"""Record `ppo` with Minari's DataCollector, and clone it from the dataset.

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

steps = steps_wanted(20_000)
torch.manual_seed(0)
keywords = {"observation": "lookahead", "auto_draw": True, "on_illegal": "raise"}
teacher = canfield_agents.load("ppo")

with tempfile.TemporaryDirectory() as os.environ["MINARI_DATASETS_PATH"]:
    # Minari stacks the infos, so each must have every key.
    env = gymnasium.make("canfield_env:Canfield-v0", infos="full", **keywords)
    env = minari.DataCollector(env, record_infos=True)
    recorded = 0
    while recorded < steps:
        (seen, info), ended = env.reset(seed=recorded), False
        while not ended:
            seen, _, ended, _, info = env.step(teacher.act([seen], [info["action_mask"]])[0])
            recorded += 1
    env.create_dataset("canfield/ppo-v0", algorithm_name="ppo", description="Games of ppo")
    env.close()

    dataset = minari.load_dataset("canfield/ppo-v0")
    dataset.recover_environment().reset(seed=0)
    parts = [(e.observations[:-1], e.infos["action_mask"][:-1], e.actions) for e in dataset]
observations, masks, actions = (torch.tensor(np.concatenate(p)) for p in zip(*parts, strict=True))

network = nn.Sequential(nn.Linear(598, 128), nn.ReLU(), nn.Linear(128, 27))
optimiser = torch.optim.Adam(network.parameters(), 1e-3)
for _ in range(10):
    for rows in torch.randperm(len(actions)).split(256):
        logits = network(observations[rows]).masked_fill(masks[rows] == 0, -1e8)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, actions[rows]).backward()
        optimiser.step()

report(recorded, network, "lookahead")
