"""Trained policies as agents. An MLP is played with NumPy, and so needs no torch."""

import functools
import warnings
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.weights import MLP, Weights
from canfield_env.actions import action_count
from canfield_env.rules import PRESETS, RulesLike, as_rules, differing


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
        self.memory, self._layers = weights.memory, weights.layers if weights.policy == MLP else ()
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
        signal = observations.reshape(len(masks), -1)[rows].astype(np.float32, copy=False)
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
