"""Playing a Stable-Baselines3 policy on the bare env."""

import inspect
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

from canfield_agents.agent import Actions, BuiltIn, gumbel_noise
from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.envs.layouts import LAYOUTS
from canfield_env.support import Array


def takes_masks(policy: Any) -> bool:
    """By what it can do, since a user's policy may pass its keywords on unnamed."""
    return "action_masks" in inspect.signature(policy.predict).parameters or hasattr(
        getattr(policy, "action_dist", None), "apply_masking"
    )


class Decisions:
    """A policy's choices along some games, each of which has a seed."""

    def __init__(self, policy: Any, seeds: NDArray[np.int64], deterministic: bool) -> None:
        self.takes_masks = takes_masks(policy)
        self._policy, self._seeds, self._deterministic = policy, seeds, deterministic
        self._state: Any = None  # of a recurrent policy
        self._step = 0

    def rows_to_ask(self, running: list[int]) -> list[int]:
        """A policy that has a state must be asked about its finished games too."""
        may_have_state = self._step == 0 or self._state is not None
        return list(range(len(self._seeds))) if may_have_state else running

    def choose(self, observations: Any, masks: Array | None, rows: list[int] | slice) -> Array:
        """It samples by our own numbers: torch's would depend on the other rows."""
        policy, was_training = self._policy, self._policy.training
        keywords = {"action_masks": masks} if self.takes_masks else {}
        try:
            chosen, self._state = policy.predict(
                observations, state=self._state, deterministic=True, **keywords
            )
            if not self._deterministic:
                logits = self._logits(observations, keywords)
                noise = gumbel_noise(self._seeds[rows], self._step, logits.shape[1])
                chosen = (logits + noise).argmax(axis=1)
        finally:
            if was_training:
                policy.set_training_mode(True)
        self._step += 1
        return np.asarray(chosen)

    @torch.no_grad()
    def _logits(self, observations: Any, keywords: dict[str, Any]) -> Array:
        policy, found = self._policy, None
        if self._state is None:
            seen = policy.obs_to_tensor(observations)[0]
            found = policy.get_distribution(seen, **keywords).distribution
        elif isinstance(policy, RecurrentActorCriticPolicy):
            found = policy.action_dist.distribution  # as `predict` has just left it
        if not isinstance(found, torch.distributions.Categorical):
            raise ValueError(
                "deterministic=False needs a policy with one categorical distribution, and with "
                "no state unless it is RecurrentPPO's"
            )
        return np.asarray(found.logits.float().cpu())


class SB3Agent(BuiltIn):
    """A policy on the bare env. If it knows no masks it gets the env's fallback, as in training."""

    def __init__(
        self, policy: Any, keywords: dict[str, Any], rules: Rules | None, name: str
    ) -> None:
        super().__init__(keywords["rules"])
        self.name, self.trained_rules, self._policy = name, self.rules, policy
        self.observation, self.actions = keywords["observation"], keywords["actions"]
        self.memory, self.auto_draw = keywords["memory"], keywords["auto_draw"]
        self.has_distribution = hasattr(policy, "get_distribution")
        self._layout = LAYOUTS[keywords["layout"]]
        self._decisions: Decisions | None = None
        self.set_rules(rules or self.rules)

    def under(self, rules: Rules) -> Self:
        """This agent for these rules. It shares the policy, so nothing is read again."""
        if rules == self.rules:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.set_rules(rules)
        return other

    def set_rules(self, rules: Rules) -> None:
        its, needed = (action_count(each, self.actions) for each in (self.rules, rules))
        if its != needed:
            raise ValueError(
                f"{self.name} was trained under other rules, {self.trained_rules}, with {its} "
                f"actions; {rules} has {needed}"
            )
        self.rules = rules

    def reset(self, seeds: Any) -> None:
        super().reset(seeds)
        self._decisions = None

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        if self._decisions is None or len(self._seeds) != len(masks):
            seeds = self._row_seeds(len(masks))
            self._decisions = Decisions(self._policy, seeds, self.deterministic)
        seen = observations if self._layout is None else self._layout.wrap(observations, masks)
        chosen = self._decisions.choose(seen, masks, slice(None))
        is_legal = masks[np.arange(len(masks)), chosen]
        self.replaced_rows = np.flatnonzero(~is_legal & (masks.sum(axis=1) > 1)).tolist()
        actions: Actions = np.where(is_legal, chosen, masks.argmax(axis=1))
        return actions
