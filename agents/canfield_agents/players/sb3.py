"""Stable-Baselines3 models as agents. Only using one imports torch."""

import json
import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.sb3_inputs import (
    Inputs,
    detached,
    load_statistics,
    normalised_shapes,
    require_unscaled,
    shapes_of,
    statistics_beside,
)
from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.rules import PRESETS, RulesLike, as_rules
from canfield_env.support import checks, extras
from canfield_env.support.archive import DamagedFileError

NOTED_KEYWORDS = "noted_env_keywords"  # the attribute in which our own models note their env's


class SB3Agent(BuiltIn):
    """Plays a policy's most likely action.

    A policy that knows no masks gets the env's fallback, as in training: the lowest legal action.
    """

    auto_draw = False
    files: tuple[Path, ...] = ()  # what it was loaded from, besides a zip
    _inputs = Inputs("piles")
    _normaliser: Any = None
    _stack: Any = None

    def __init__(self, policy: Any, rules: RulesLike | None, name: str, normaliser: Any) -> None:
        actions = getattr(policy.action_space, "n", None)
        if rules is None:
            rules = next((r for r in PRESETS.values() if action_count(r) == actions), "classic")
        super().__init__(rules)
        self.name, self._policy, self._memory = name, policy, None
        if actions in {action_count(r) for r in PRESETS.values()} - {action_count(self.rules)}:
            raise ValueError(
                f"{name} was trained under other rules: it has {actions} actions, "
                f"and {self.rules} has {action_count(self.rules)}"
            )
        inputs = Inputs.of(policy.observation_space, self.rules)
        if inputs is None or actions != action_count(self.rules):
            known = ", ".join(f"{kind} {Encoder(kind, self.rules).shape}" for kind in OBSERVATIONS)
            raise ValueError(
                f"{name} has the wrong shape: it maps {checks.brief(policy.observation_space)} to "
                f"{policy.action_space}, and {self.rules} has Discrete({action_count(self.rules)}) "
                f"and {known}"
            )
        self.observation, self._inputs = inputs.observation, inputs
        if normaliser is not None and normaliser.norm_obs:
            self._normaliser = detached(normaliser)

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._memory = self._stack = None

    def _feed(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Any:
        """The model's input. VecNormalize may have stood below the frame stack, or above it."""
        layout, normaliser = self._inputs.layout, self._normaliser
        seen: Any = observations if layout is None else layout.wrap(observations, masks)
        if normaliser is not None and normalised_shapes(normaliser) == shapes_of(seen):
            seen, normaliser = normaliser.normalize_obs(seen), None
        if self._inputs.frames > 1 or self._inputs.has_frame_axis:
            space = self._policy.observation_space
            seen = self._stack = self._inputs.stacked(self._stack, seen, space)
        if normaliser is None:
            return seen
        if normalised_shapes(normaliser) != shapes_of(seen):
            raise ValueError(f"the statistics of {self.name} are for another observation")
        return normaliser.normalize_obs(seen)

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

        masked = isinstance(self._policy, MaskableActorCriticPolicy)
        chosen, self._memory = self._policy.predict(
            self._feed(observations, masks),
            state=self._memory,
            deterministic=True,
            **({"action_masks": masks} if masked else {}),
        )
        is_legal = masks[np.arange(len(masks)), chosen]
        actions: Actions = np.where(is_legal, chosen, masks.argmax(axis=1))
        return actions

    def played_with(self, memory: bool, auto_draw: bool) -> "SB3Agent":
        self.memory = checks.flag("memory", memory)
        self.auto_draw = checks.flag("auto_draw", auto_draw)
        return self


def from_sb3(
    model: Any,
    rules: RulesLike | None = None,
    *,
    normalize: str | os.PathLike[str] | None = None,
    memory: bool | None = None,
    auto_draw: bool | None = None,
) -> SB3Agent:
    """Wrap a live Stable-Baselines3 model, plain, maskable or recurrent, as an agent.

    Its spaces tell which observation it reads, in which layout and frame stack, and unless `rules`
    is given, which actions it has. Its env tells the rest, and the keywords stand in for one that
    has no env: `normalize` is the file that `VecNormalize.save` wrote.
    """
    if not hasattr(getattr(model, "policy", None), "predict"):
        raise ValueError(f"from_sb3 takes a Stable-Baselines3 model, not {checks.brief(model)}")
    name, env = type(model).__name__, model.get_env()
    normaliser = load_statistics(Path(normalize)) if normalize else model.get_vec_normalize_env()
    if normaliser is None:
        remedy = "load it with that env, or give normalize=, the file that VecNormalize.save wrote"
        require_unscaled(vars(model), f"this {name}", remedy)

    def as_trained(keyword: str, given: bool | None, default: bool) -> Any:
        if given is not None:
            return given
        default = getattr(model, NOTED_KEYWORDS, {}).get(keyword, default)
        if env is not None and getattr(env.unwrapped, "closed", False):
            warnings.warn(
                f"the env of this {name} is closed and cannot be asked: give {keyword}=, "
                f"unless it was trained with {keyword}={default}",
                stacklevel=3,
            )
            return default
        found = env.get_attr(keyword)[0] if env is not None and env.has_attr(keyword) else None
        return found if isinstance(found, bool) else default

    agent = SB3Agent(model.policy, None if rules is None else as_rules(rules), name, normaliser)
    return agent.played_with(
        as_trained("memory", memory, True), as_trained("auto_draw", auto_draw, False)
    )


def is_sb3_zip(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "policy.pth" in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def load_sb3_zip(
    path: Path,
    rules: Rules,
    normalize: str | os.PathLike[str] | None = None,
    memory: bool | None = None,
    auto_draw: bool | None = None,
) -> SB3Agent:
    """Rebuild the policy of any algorithm's zip. This unpickles it, and so runs its code."""
    try:
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("data"))
    except Exception as error:
        raise DamagedFileError(path, "Stable-Baselines3", error) from None
    extras.require("train", "a Stable-Baselines3 zip")
    from stable_baselines3.common.save_util import load_from_zip_file

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of objects that playing does not need
            loaded: Any = load_from_zip_file(path, device="cpu")
        data, parameters, _ = loaded
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda _: 0.0, **data["policy_kwargs"])
        policy.load_state_dict(parameters["policy"])
    except Exception as error:  # unpickling can raise anything
        raise DamagedFileError(path, "Stable-Baselines3", checks.brief(error)) from error
    files = [Path(str(normalize))] if normalize else statistics_beside(path, data)
    agent = SB3Agent(policy, rules, str(path), load_statistics(files[0]) if files else None)
    agent.files = tuple(files)
    noted = data.get(NOTED_KEYWORDS, {})
    return agent.played_with(
        noted.get("memory", True) if memory is None else memory,
        noted.get("auto_draw", False) if auto_draw is None else auto_draw,
    )
