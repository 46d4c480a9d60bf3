"""Stable-Baselines3 models as agents. Only using one imports torch."""

import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.rules import PRESETS, as_rules
from canfield_env.support import checks, extras
from canfield_env.support.archive import DamagedFileError


class SB3Agent(BuiltIn):
    """Plays a policy's most likely action.

    A policy that knows no masks gets the env's fallback, as in training: the lowest legal action.
    """

    auto_draw = False

    def __init__(self, policy: Any, rules: Rules | str | None, name: str) -> None:
        actions = getattr(policy.action_space, "n", None)
        if rules is None:
            rules = next((r for r in PRESETS.values() if action_count(r) == actions), "classic")
        super().__init__(rules)
        self.name, self._policy, self._memory = name, policy, None
        shape = policy.observation_space.shape
        if actions in {action_count(r) for r in PRESETS.values()} - {action_count(self.rules)}:
            raise ValueError(
                f"{name} was trained under other rules: it has {actions} actions, "
                f"and {self.rules} has {action_count(self.rules)}"
            )
        kinds = {Encoder(kind, self.rules).shape: kind for kind in OBSERVATIONS}
        if shape not in kinds or actions != action_count(self.rules):
            known = ", ".join(f"{kind} {size}" for size, kind in kinds.items())
            raise ValueError(
                f"{name} has the wrong shape: it maps {shape} to {policy.action_space}, and "
                f"{self.rules} has Discrete({action_count(self.rules)}) and {known}"
            )
        self.observation = kinds[shape]

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._memory = None

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

        masked = isinstance(self._policy, MaskableActorCriticPolicy)
        chosen, self._memory = self._policy.predict(
            observations,
            state=self._memory,
            deterministic=True,
            **({"action_masks": masks} if masked else {}),
        )
        is_legal = masks[np.arange(len(masks)), chosen]
        actions: Actions = np.where(is_legal, chosen, masks.argmax(axis=1))
        return actions


def from_sb3(model: Any, rules: Rules | str | None = None) -> SB3Agent:
    """Wrap a live Stable-Baselines3 model, plain, maskable or recurrent, as an agent.

    Its spaces tell which observation it reads and, unless `rules` is given, which actions it has.
    """
    if not hasattr(getattr(model, "policy", None), "predict"):
        raise ValueError(f"from_sb3 takes a Stable-Baselines3 model, not {checks.brief(model)}")
    return SB3Agent(model.policy, None if rules is None else as_rules(rules), type(model).__name__)


def is_sb3_zip(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "policy.pth" in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def load_sb3_zip(path: Path, rules: Rules) -> SB3Agent:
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
    return SB3Agent(policy, rules, str(path))
