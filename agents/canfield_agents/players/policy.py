"""Trained policies as agents. The networks `mlp` and `moves` play with NumPy, and need no torch."""

import functools
import warnings
from collections.abc import Mapping
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.networks import move_kernels
from canfield_agents.players.weights import MLP, MOVES, Weights
from canfield_env.actions import action_count
from canfield_env.constants import CARD_ACTIONS
from canfield_env.rules import PRESETS, RulesLike, as_rules, differing
from canfield_env.support import Array, checks


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class TrainedAgent(BuiltIn):
    """Plays the legal action that a trained network likes best.

    Attributes:
        training: the settings, steps and seconds of the run that made the weights.
    """

    has_distribution = True

    def __init__(self, weights: Weights, rules: RulesLike, name: str) -> None:
        super().__init__(rules)
        self.name, self.observation, self.training = name, weights.observation, weights.training
        self.memory, self.actions = weights.memory, weights.actions
        count = action_count(self.rules, self.actions)
        if weights.encoder.action_count != count:
            raise ValueError(
                f"{name} was trained under other rules, {weights.rules}, with "
                f"{weights.encoder.action_count} actions; {self.rules} has {count}"
            )

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        rows = np.flatnonzero(np.count_nonzero(masks, axis=1) > 1)
        logits = np.zeros(masks.shape, np.float32)
        logits[rows] = self._logits(observations, rows)
        if np.isnan(logits).any():
            raise ValueError(f"the network of {self.name} gives logits that are not numbers")
        return self._pick(logits, masks)

    def _logits(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        """Of the rows that have a choice."""
        raise NotImplementedError


class PolicyAgent(TrainedAgent):
    """An MLP."""

    def __init__(self, weights: Weights, rules: RulesLike, name: str) -> None:
        super().__init__(weights, rules, name)
        self._layers = weights.layers

    def _logits(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        signal = _finite(observations.reshape(len(observations), -1)[rows])
        with _blas().limit(limits=1):  # one thread sums in one order, in every worker
            for weight, bias in self._layers[:-1]:
                signal = np.maximum(signal @ weight.T + bias, 0)
            weight, bias = self._layers[-1]
            return signal @ weight.T + bias


class MovesAgent(TrainedAgent):
    """The actor of `MovesNetwork.forward`, on the same kernels as in training."""

    def __init__(self, weights: Weights, rules: RulesLike, name: str) -> None:
        super().__init__(weights, rules, name)
        self._arrays = {key: each.astype(np.float32) for key, each in weights.arrays.items()}
        with checks.located(f"{name} does not fit the network"):
            self._layers = move_kernels.checked_layers(self._arrays)

    def _logits(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        out, sets, _ = move_kernels.read_out(_finite(observations[rows]), self._layers, False)
        with _blas().limit(limits=1):
            tables = np.maximum(_linear(self._arrays, "table", out.tables), 0)
            context = _linear(self._arrays, "context", tables)[sets.games]
            moves = np.maximum(_linear(self._arrays, "move", out.moves) + context, 0)
        logits = np.zeros((len(rows), CARD_ACTIONS), np.float32)
        logits[sets.games, sets.actions] = (moves * self._arrays["score.weight"]).sum(axis=1)
        return logits


def _linear(arrays: Mapping[str, Array], name: str, inputs: Array) -> Any:
    return inputs @ arrays[f"{name}.weight"].T + arrays[f"{name}.bias"]


def _finite(observations: NDArray[Any]) -> Array:
    if not np.isfinite(observations).all():
        raise ValueError("the observations hold values that are not finite")
    return np.ascontiguousarray(observations, np.float32)


def agent_of(weights: Weights, rules: RulesLike, name: str = "policy") -> TrainedAgent:
    """The agent that plays these weights. A user's own network must have been imported."""
    if weights.policy == MLP:
        return PolicyAgent(weights, rules, name)
    if weights.policy == MOVES and move_kernels.can_read(weights.arrays):
        return MovesAgent(weights, rules, name)
    checks.require_extra("train", f"the policy {weights.policy}")
    from canfield_agents.players.networks.agent import NetworkAgent

    return NetworkAgent(weights, rules, name)


def shipped_ppo(rules: RulesLike) -> TrainedAgent:
    """The shipped policy of the preset whose columns move as in these rules."""
    rules = as_rules(rules)
    preset = next(name for name in PRESETS if PRESETS[name].column_moves == rules.column_moves)
    if set(differing(PRESETS[preset], rules)) - {"payout"}:
        warnings.warn(
            f"ppo was trained under other rules, {preset}; it may play {rules} less well",
            stacklevel=2,
        )
    return agent_of(_shipped(preset), rules, "ppo")


def shipped_ppo_cards(rules: RulesLike) -> TrainedAgent:
    """The shipped policy for actions that name a card. It plays any rules."""
    return agent_of(_shipped("ppo-cards"), rules, "ppo-cards")


def _shipped(name: str) -> Weights:
    with resources.as_file(resources.files("canfield_agents") / "weights" / f"{name}.npz") as path:
        return Weights.load(path)
