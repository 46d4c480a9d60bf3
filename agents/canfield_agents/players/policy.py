"""Trained networks: their file format, and playing them with NumPy."""

import functools
import os
import warnings
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from canfield_agents.agent import Actions, BuiltIn
from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.observations import Encoder
from canfield_env.rules import ENV_VERSION, PRESETS, RulesLike, as_rules, differing
from canfield_env.support.archive import DamagedFileError, read_archive, write_archive
from canfield_env.support.files import atomic

FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.npz"  # in a run folder

Layer = tuple[NDArray[np.float32], NDArray[np.float32]]


@dataclass(frozen=True)
class Weights:
    """A policy: (weight, bias) layers with ReLU between them, and what it was trained on."""

    layers: tuple[Layer, ...]
    observation: str
    rules: Rules
    training: dict[str, Any] = field(default_factory=dict)

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {
            "env_version": ENV_VERSION,
            "observation": self.observation,
            "rules": self.rules.to_dict(),
            "training": self.training,
        }
        with atomic(path) as file:
            write_archive(file, "weights", FORMAT_VERSION, header, layers_to_arrays(self.layers))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Weights":
        header, arrays = read_archive(path, "weights", FORMAT_VERSION)
        if header.get("env_version") != ENV_VERSION:
            raise ValueError(
                f"{path} is for env version {header.get('env_version')}; this is v{ENV_VERSION}"
            )
        try:
            rules, layers = Rules.from_dict(header["rules"]), layers_from_arrays(arrays)
            weights = Weights(layers, header["observation"], rules, header["training"])
            weights.check_shapes()
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFileError(path, "weights", error) from None
        return weights

    def check_shapes(self) -> None:
        width = Encoder(self.observation, self.rules).size
        for index, (weight, bias) in enumerate(self.layers):
            if bias.ndim != 1 or weight.shape != (len(bias), width):
                raise ValueError(f"layer {index} has the wrong shape, {weight.shape}")
            if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
                raise ValueError(f"layer {index} holds values that are not finite")
            width = len(bias)
        if width != action_count(self.rules):
            raise ValueError(f"the last layer has the wrong shape: {width} outputs")


def layers_to_arrays(layers: tuple[Layer, ...]) -> dict[str, NDArray[np.float32]]:
    return {
        f"{part}{index}": array
        for index, layer in enumerate(layers)
        for part, array in zip(("weight", "bias"), layer, strict=True)
    }


def layers_from_arrays(arrays: dict[str, NDArray[Any]]) -> tuple[Layer, ...]:
    return tuple(
        (arrays[f"weight{index}"].astype(np.float32), arrays[f"bias{index}"].astype(np.float32))
        for index in range(len(arrays) // 2)
    )


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class PolicyAgent(BuiltIn):
    """Plays the legal action that a trained network likes best.

    Attributes:
        training: the settings, steps and seconds of the run that made the weights.
    """

    def __init__(self, weights: Weights, rules: RulesLike, name: str = "policy") -> None:
        super().__init__(rules)
        self.name, self.observation, self.training = name, weights.observation, weights.training
        self._layers = weights.layers
        if action_count(weights.rules) != action_count(self.rules):
            raise ValueError(
                f"{name} was trained under other rules, {weights.rules}, with "
                f"{action_count(weights.rules)} actions; "
                f"{self.rules} has {action_count(self.rules)}"
            )
        if set(differing(weights.rules, self.rules)) - {"payout"}:
            warnings.warn(
                f"{name} was trained under other rules, {weights.rules}; it may play {self.rules} "
                "less well",
                stacklevel=2,
            )

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        actions: Actions = masks.argmax(axis=1)
        rows = np.flatnonzero(np.count_nonzero(masks, axis=1) > 1)
        signal = observations[rows].astype(np.float32, copy=False)
        if not np.isfinite(signal).all():
            raise ValueError("the observations hold values that are not finite")
        with _blas().limit(limits=1):  # one thread sums in one order, in every worker
            for weight, bias in self._layers[:-1]:
                signal = np.maximum(signal @ weight.T + bias, 0)
            weight, bias = self._layers[-1]
            logits = signal @ weight.T + bias
        actions[rows] = np.where(masks[rows], logits, -np.inf).argmax(axis=1)
        return actions


def shipped_ppo(rules: RulesLike) -> PolicyAgent:
    """The shipped policy of the preset whose columns move as in these rules."""
    rules = as_rules(rules)
    name = next(name for name in PRESETS if PRESETS[name].column_moves == rules.column_moves)
    with resources.as_file(resources.files("canfield_agents") / "weights" / f"{name}.npz") as path:
        return PolicyAgent(Weights.load(path), rules, "ppo")
