"""What a Stable-Baselines3 model expects to be fed: its layout, frame stack and normalisation."""

import copy
import pickle
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from canfield_env import Rules
from canfield_env.envs.layouts import LAYOUTS, Layout
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.support import Array, checks
from canfield_env.support.archive import DamagedFileError

PADDINGS = ("zero", "reset")
_ZOO_NAME = "vecnormalize.pkl"


@dataclass(frozen=True)
class Inputs:
    """How a model's observation space is made from one of ours.

    Attributes:
        frames: how many observations are stacked, the newest last.
        has_frame_axis: True for Gymnasium's FrameStackObservation, which adds a first axis.
            SB3's VecFrameStack lengthens the last axis, and so does flattening Gymnasium's.
        padding: what stands for the frames before a game: "zero", or "reset" for its first one.
            If None, it is each wrapper's default.
    """

    observation: str
    layout: Layout | None = None
    frames: int = 1
    has_frame_axis: bool = False
    padding: str | None = None

    @staticmethod
    def of(space: Any, rules: Rules) -> "Inputs | None":
        layout = None
        if isinstance(space, Mapping):
            fitting = (each for each in LAYOUTS.values() if each and set(each.keys) == set(space))
            if (layout := next(fitting, None)) is None:
                return None
            space = space[layout.observation_key]
        for name in OBSERVATIONS:
            ours, theirs = Encoder(name, rules).shape, tuple(space.shape or ())
            if theirs[1:] == ours:
                return Inputs(name, layout, theirs[0], has_frame_axis=True)
            if theirs and theirs[:-1] == ours[:-1] and theirs[-1] % ours[-1] == 0:
                return Inputs(name, layout, theirs[-1] // ours[-1])
        return None

    def stacked(self, earlier: Any, frame: Any, space: Any) -> Any:
        """The stack with this frame added. `earlier` is None at the start of the games."""
        if isinstance(frame, dict):
            return {k: self.stacked(earlier and earlier[k], frame[k], space[k]) for k in frame}
        frame = frame.astype(space.dtype, copy=False)  # as the wrappers do, even to scaled ones
        frame, axis = (frame[:, None], 1) if self.has_frame_axis else (frame, -1)
        if earlier is None:
            padding = self.padding or ("reset" if self.has_frame_axis else "zero")
            first = frame if padding == "reset" else np.zeros_like(frame)
            earlier = np.concatenate([first] * self.frames, axis)
        return np.concatenate([np.split(earlier, [frame.shape[axis]], axis)[1], frame], axis)


def shapes_of(observations: Any) -> Any:
    """The shape of one row, or of each part of it."""
    if isinstance(observations, dict):
        return {key: each.shape[1:] for key, each in observations.items()}
    return observations.shape[1:]


def normalised_shapes(normaliser: Any) -> Any:
    space = normaliser.observation_space
    return {key: space[key].shape for key in space} if isinstance(space, Mapping) else space.shape


def detached(normaliser: Any) -> Any:
    """A copy of a VecNormalize without its env, which can still be pickled for a worker."""
    clone = object.__new__(type(normaliser))
    shared: dict[str, Any] = {"venv": None, "class_attributes": {}, "returns": None}
    vars(clone).update(copy.deepcopy(vars(normaliser) | shared))
    return clone


def require_unscaled(saved: Mapping[str, Any], name: str, remedy: str) -> None:
    """Refuse a model that, by its attributes, was trained on observations that VecNormalize scaled.

    SB3 keeps an original observation behind every VecNormalize, also one that scales only rewards.
    But ours are never negative, and scaled ones are. That sign is lost once the model gets a new
    env, or where a frame stack casts the scaled ones to bytes; then this can only warn.
    """
    original, last = saved["_last_original_obs"], saved["_last_obs"]
    if original is None:
        return
    parts: list[Array] = list(last.values()) if isinstance(last, dict) else [last]
    problem = f"{name} was trained behind VecNormalize, and its statistics are missing"
    if last is not None and any((part < 0).any() for part in parts):
        raise ValueError(f"{problem}: {remedy}")
    if last is None or (shapes_of(last) != shapes_of(original) and parts[0].dtype.kind == "u"):
        warnings.warn(f"{problem}. Unless it scaled only rewards, {remedy}", stacklevel=3)


def statistics_beside(path: Path, saved: Mapping[str, Any]) -> list[Path]:
    """A zip's VecNormalize file, if it has one: where CheckpointCallback or SB3 Zoo saves it."""
    if saved["_last_original_obs"] is None:
        return []
    checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", path.stem) + ".pkl"
    named = [path.with_name(checkpoint), path.with_suffix("") / _ZOO_NAME]
    found = [each for each in named if each.is_file() and "vecnormalize" in each.name]
    if not found and path.stem == "best_model":
        found = list(path.parent.glob(f"*/{_ZOO_NAME}"))
    if not found and len(list(path.parent.glob("*.zip"))) == 1:
        found = list(path.parent.glob(_ZOO_NAME))
    if len(found) != 1:
        remedy = f"name the file that VecNormalize.save wrote, as in {path}:normalize={_ZOO_NAME}"
        require_unscaled(saved, str(path), remedy)
    return found if len(found) == 1 else []


def load_statistics(path: Path) -> Any:
    """A saved VecNormalize. This unpickles it, and so runs its code."""
    with open(path, "rb") as file:
        try:
            normaliser = pickle.load(file)
        except Exception as error:  # unpickling can raise anything
            raise DamagedFileError(path, "VecNormalize", checks.brief(error)) from error
    if not hasattr(type(normaliser), "normalize_obs"):
        raise DamagedFileError(path, "VecNormalize", f"it holds a {type(normaliser).__name__}")
    return normaliser
