"""Small networks of every kind. A test module that imports the fixtures gets them in each test."""

import sys
from pathlib import Path

import pytest

from canfield_train import Settings
from tests.train.tiny import TINY, skip_plots

NETWORKS = """
import torch
from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

class Noisy(nn.Module):
    def __init__(self, observation_space, action_space, width=8):
        super().__init__()
        first = nn.Linear(observation_space.shape[0], width)
        self.body = nn.Sequential(first, nn.BatchNorm1d(width), nn.Dropout(0.2), nn.Tanh())
        self.header = nn.Linear(width, action_space.n + 1)
    def forward(self, observations):
        outputs = self.header(self.body(observations))
        return outputs[:, 1:], outputs[:, 0]

class Extractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=8):
        super().__init__(observation_space, features_dim)
        self.layer = nn.Linear(observation_space.shape[0], features_dim)
    def forward(self, observations):
        return self.layer(observations / 50)

class LogitsOnly(Noisy):
    def forward(self, observations):
        return super().forward(observations)[0]

class TooWide(Noisy):
    def forward(self, observations):
        return observations, observations[:, 0]

class NotNumbers(Noisy):
    def forward(self, observations):
        return observations[:, :27] * torch.nan, observations[:, 0]

@torch.jit.script
def squashed(signal):
    return signal.tanh()

class Unpicklable(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        first = nn.utils.parametrizations.spectral_norm(nn.Linear(observation_space.shape[0], 8))
        self.layers = nn.Sequential(first, torch.jit.script(nn.Linear(8, 28)))
    def forward(self, observations):
        outputs = self.layers(observations)
        return outputs[:, 1:], outputs[:, 0]

class WithScriptedFunction(Unpicklable):
    def forward(self, observations):
        return super().forward(squashed(observations))

def stop():
    return StopTrainingOnMaxEpisodes(1)
"""
SMALL = Settings(**TINY, steps=1024)
POLICIES = {
    "cards": {
        "observation": "cards",
        "policy": "cards",
        "policy_kwargs": {"width": 4},
        "rules": "relaxed",
    },
    "moves": {"observation": "cards", "actions": "cards", "policy": "moves", "rules": "casino"},
    "lstm": {"policy": "lstm", "policy_kwargs": {"width": 8, "hidden": 4}, "memory": False},
    "privileged lstm": {"policy": "lstm", "privileged": True, "auto_draw": False},
    "privileged mlp": {"privileged": True, "observation": "cards"},
    "module": {"policy": "my_networks:Noisy", "policy_kwargs": {"width": 6}},
    "extractor": {"policy": "my_networks:Extractor", "observation": "piles"},
}


@pytest.fixture(autouse=True)
def module(canfield):
    Path("my_networks.py").write_text(NETWORKS)
    yield
    sys.modules.pop("my_networks", None)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    skip_plots(monkeypatch)
