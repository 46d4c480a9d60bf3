"""The planner's weights, and their file."""

import functools
import os
import zipfile
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.players.planner.value_features import FEATURES
from canfield_agents.players.planner.value_network import Network
from canfield_env import Rules
from canfield_env.rules import ENV_VERSION, PRESETS
from canfield_env.support.archive import DamagedFileError, read_archive, write_archive
from canfield_env.support.files import atomic

FORMAT_VERSION = 1
PLANNER_FILE = "planner.npz"  # in a run folder
WIDTH_STEP = 4  # the network takes the first layer's sums four at a time
_KIND = "planner"


@dataclass(frozen=True)
class PlannerWeights:
    """A value network, the rules that it was trained under, and how it was trained."""

    network: Network
    rules: Rules
    training: dict[str, Any] = field(default_factory=dict)

    def save(self, path: str | os.PathLike[str]) -> None:
        rules = self.rules.to_dict()
        header = {"env_version": ENV_VERSION, "rules": rules, "training": self.training}
        with atomic(path) as file:
            write_archive(file, _KIND, FORMAT_VERSION, header, self.network._asdict())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "PlannerWeights":
        header, arrays = read_archive(path, _KIND, FORMAT_VERSION)
        if header.get("env_version") != ENV_VERSION:
            raise ValueError(
                f"{path} is for env version {header.get('env_version')}; this is v{ENV_VERSION}"
            )
        try:
            network = Network(**{name: np.array(arrays[name], order="C") for name in arrays})
            _check_layers(network)
            return PlannerWeights(network, Rules.from_dict(header["rules"]), header["training"])
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFileError(path, _KIND, error) from None


def _check_layers(network: Network) -> None:
    """Compiled code checks no index, so every shape must be right."""
    width, units = network.hidden.shape
    if width % WIDTH_STEP:
        raise ValueError(f"the first layer's width, {width}, is not a multiple of {WIDTH_STEP}")
    shapes = (FEATURES, width), (width, units), (units,), (units + 1,)
    for name, array, shape in zip(Network._fields, network, shapes, strict=True):
        dtype = np.dtype(np.int16 if name == "rows" else np.float32)
        if (array.shape, array.dtype) != (shape, dtype):
            raise ValueError(f"{name} is {array.dtype} {array.shape}, not {dtype} {shape}")
        if not (np.abs(array.astype(np.float64)) < 1e6).all():
            raise ValueError(f"{name} holds values that are huge or not finite")


def is_planner_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file is meant as a planner's weights, be it sound or not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "rows.npy" in archive.namelist()
    except (zipfile.BadZipFile, OSError):
        return os.path.basename(path) == PLANNER_FILE


def shipped_file(rules: Rules) -> Path:
    """The weights of the preset whose columns move as in these rules."""
    name = next(name for name in PRESETS if PRESETS[name].column_moves == rules.column_moves)
    return Path(str(resources.files("canfield_agents")), "weights", f"planner-{name}.npz")


@functools.lru_cache(maxsize=4)
def shipped_weights(rules: Rules) -> PlannerWeights:
    return PlannerWeights.load(shipped_file(rules))
