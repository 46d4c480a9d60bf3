"""Playing a Stable-Baselines3 policy."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.sb3.inputs import (
    PADDINGS,
    Inputs,
    detached,
    normalised_shapes,
    shapes_of,
)
from canfield_agents.workers.pool import can_travel
from canfield_env.actions import action_count
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.rules import PRESETS, RulesLike
from canfield_env.support import checks


class SB3Agent(BuiltIn):
    """Plays a policy's most likely action.

    A policy that knows no masks gets the env's fallback, as in training: the lowest legal action.

    Attributes:
        replaced: how often that took the place of a choice, since the last `reset`.
        recipe: the policy's class and keywords, by which workers make one that has no pickle.
    """

    auto_draw = False
    files: tuple[Path, ...] = ()  # what it was loaded from, besides a zip
    replaced = 0
    recipe: tuple[Any, ...] = ()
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

    @property
    def inputs(self) -> Inputs:
        return self._inputs

    def __getstate__(self) -> dict[str, Any]:
        policy = self._policy
        if not self.recipe or can_travel(policy):
            return vars(self)
        weights = {key: each.cpu() for key, each in policy.state_dict().items()}
        parts = *self.recipe, (policy.observation_space, policy.action_space), weights
        return vars(self) | {"_policy": parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self._policy, tuple):
            self._policy = make_policy(*self._policy)

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._memory = self._stack = None
        self.replaced = 0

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
        chosen, self._memory = self._policy.predict(
            self._feed(observations, masks),
            state=self._memory,
            deterministic=True,
            **({"action_masks": masks} if _takes_masks(self._policy) else {}),
        )
        is_legal = masks[np.arange(len(masks)), chosen]
        self.replaced += int(np.count_nonzero(~is_legal & (masks.sum(axis=1) > 1)))
        actions: Actions = np.where(is_legal, chosen, masks.argmax(axis=1))
        return actions

    def played_with(self, memory: bool, auto_draw: bool, padding: str | None) -> "SB3Agent":
        if padding is not None:
            padding = checks.choice("padding", padding, PADDINGS)
            self._inputs = dataclasses.replace(self._inputs, padding=padding)
        self.memory = checks.flag("memory", memory)
        self.auto_draw = checks.flag("auto_draw", auto_draw)
        return self


def make_policy(kind: Any, keywords: Mapping[str, Any], spaces: Any, weights: Any) -> Any:
    """A policy on the CPU, from its class and its `state_dict`, be that of a compiled one."""
    import torch

    with torch.random.fork_rng(devices=[]):
        policy = kind(*spaces, lambda _: 0.0, **keywords)
    policy.load_state_dict({key.replace("_orig_mod.", ""): each for key, each in weights.items()})
    return policy


def _takes_masks(policy: Any) -> bool:
    """By what it can do, since a wrapper of a maskable policy is of another class."""
    return "action_masks" in inspect.signature(policy.predict).parameters or hasattr(
        getattr(policy, "action_dist", None), "apply_masking"
    )
