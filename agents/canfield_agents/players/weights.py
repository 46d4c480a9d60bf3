"""The file of a trained policy: plain arrays and names, and no pickles."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.provenance import Provenance, with_deals_beside
from canfield_env import Rules
from canfield_env.observations import Encoder
from canfield_env.rules import ENV_VERSION
from canfield_env.support import Array, checks
from canfield_env.support.archive import DamagedFileError, read_archive, write_archive
from canfield_env.support.files import atomic

FORMAT_VERSION = 3  # for actions that name a card, which older releases cannot play; else 2
# In a run folder: its latest weights, its best, those that it started from, and its settings.
WEIGHTS_FILE, BEST_FILE, INITIAL_FILE = "weights.npz", "best.npz", "initial.npz"
SETTINGS_FILE = "settings.toml"
MLP, MOVES = "mlp", "moves"  # the networks that play without torch
_NOT_IN_EVERY_FORMAT = ("policy", "policy_kwargs", "memory", "auto_draw", "actions")

Layer = tuple[NDArray[np.float32], NDArray[np.float32]]


@dataclass(frozen=True)
class Weights:
    """A policy, and what it was trained on.

    Attributes:
        arrays: for `"mlp"`, `weight0`, `bias0`, ... with ReLU between the layers; otherwise the
            network's `state_dict`.
        policy: as in the settings of training, as are the fields after it.
    """

    arrays: dict[str, Array]
    observation: str
    rules: Rules
    training: dict[str, Any] = field(default_factory=dict)
    policy: str = MLP
    policy_kwargs: dict[str, Any] = field(default_factory=dict)
    memory: bool = True
    auto_draw: bool = True
    actions: str = "piles"

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.observation, self.rules, self.memory, actions=self.actions)

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The (weight, bias) pairs of an MLP."""
        arrays = {key: array.astype(np.float32) for key, array in self.arrays.items()}
        return tuple((arrays[f"weight{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2))

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {
            "env_version": ENV_VERSION,
            "observation": self.observation,
            "rules": self.rules.to_dict(),
            "training": self.training,
            **{key: getattr(self, key) for key in _NOT_IN_EVERY_FORMAT},
        }
        lead = "" if self.policy == MLP else "network/"  # so that no name clashes with `header`
        version = FORMAT_VERSION if self.actions == "cards" else 2
        with atomic(path) as file:
            arrays = {lead + key: array for key, array in self.arrays.items()}
            write_archive(file, "weights", version, header, arrays)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Weights":
        header, arrays = read_archive(path, "weights", FORMAT_VERSION)
        if header.get("env_version") != ENV_VERSION:
            raise ValueError(
                f"{path} is for env version {header.get('env_version')}; this is v{ENV_VERSION}"
            )
        try:
            weights = Weights(
                {key.removeprefix("network/"): array for key, array in arrays.items()},
                header["observation"],
                Rules.from_dict(header["rules"]),
                dict(header["training"]),
                **{key: header[key] for key in _NOT_IN_EVERY_FORMAT if key in header},
            )
            weights.check()
            says_its_deals = Provenance.of(weights.training).held_out is not None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFileError(path, "weights", error) from None
        if says_its_deals:
            return weights
        return replace(weights, training=_with_its_deals(weights.training, Path(path)))

    def check(self) -> None:
        width = self.encoder.size
        if not isinstance(self.policy, str) or not isinstance(self.policy_kwargs, dict):
            raise ValueError(f"its policy is {checks.brief(self.policy)}")
        if self.policy != MLP:
            return
        for index, (weight, bias) in enumerate(self.layers):
            if bias.ndim != 1 or weight.shape != (len(bias), width):
                raise ValueError(f"layer {index} has the wrong shape, {weight.shape}")
            if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
                raise ValueError(f"layer {index} holds values that are not finite")
            width = len(bias)
        if width != self.encoder.action_count:
            raise ValueError(f"the last layer has the wrong shape: {width} outputs")


def _with_its_deals(training: dict[str, Any], path: Path) -> dict[str, Any]:
    """Before release 3.0, only the folder of a run knew the deals that it was trained on."""
    is_its_run = path.name in (WEIGHTS_FILE, BEST_FILE) and path.with_name(SETTINGS_FILE).is_file()
    start: dict[str, Any] = {}
    if is_its_run:
        with contextlib.suppress(OSError, ValueError):  # playing has never needed that file
            start = Weights.load(path.with_name(INITIAL_FILE)).training
    return with_deals_beside(training, path.parent, is_its_run, start)
