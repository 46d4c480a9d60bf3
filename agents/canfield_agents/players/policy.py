"""Trained policies as agents. The networks `mlp` and `moves` play with NumPy, and need no torch."""

import functools
import warnings
from importlib import resources
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.networks import move_kernels
from canfield_agents.players.weights import MLP, MOVES, Weights
from canfield_env.actions import action_count
from canfield_env.constants import CARD_ACTIONS
from canfield_env.rules import PRESETS, RulesLike, as_rules, is_same_game
from canfield_env.support import Array, checks


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class Actor(Protocol):
    """From float32 observations to logits. A recurrent one also carries a state along."""

    is_recurrent: bool

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Any]: ...


class PolicyAgent(BuiltIn):
    """Plays the legal action that a trained network likes best.

    Attributes:
        training: the settings, steps and seconds of the run that made the weights.
    """

    has_distribution = True

    def __init__(self, weights: Weights, rules: RulesLike, name: str, actor: Actor) -> None:
        super().__init__(rules)
        self.name, self.observation, self.training = name, weights.observation, weights.training
        self.memory, self.actions = weights.memory, weights.actions
        self._actor, self._state = actor, None
        if actor.is_recurrent:  # it must be shown the same steps as in training
            self.auto_draw = weights.auto_draw
        count = action_count(self.rules, self.actions)
        if weights.encoder.action_count != count:
            raise ValueError(
                f"{name} was trained under other rules, {weights.rules}, with "
                f"{weights.encoder.action_count} actions; {self.rules} has {count}"
            )

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._state = None

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        has_choice = np.count_nonzero(masks, axis=1) > 1
        rows = np.flatnonzero(has_choice | self._actor.is_recurrent)
        seen = observations[rows].astype(np.float32, copy=False)
        if not np.isfinite(seen).all():
            raise ValueError("the observations hold values that are not finite")
        logits = np.zeros(masks.shape, np.float32)
        if len(rows):
            logits[rows], self._state = self._actor(seen, self._state)
        if np.isnan(logits).any():
            raise ValueError(f"the network of {self.name} gives logits that are not numbers")
        return self._pick(logits, masks)


class MlpActor:
    is_recurrent = False

    def __init__(self, weights: Weights) -> None:
        self._layers = weights.layers

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Any]:
        signal = observations.reshape(len(observations), -1)
        with _blas().limit(limits=1):  # one thread sums in one order, in every worker
            for weight, bias in self._layers[:-1]:
                signal = np.maximum(signal @ weight.T + bias, 0)
            weight, bias = self._layers[-1]
            return signal @ weight.T + bias, None


class MovesActor:
    """The logits of `MovesNetwork.forward`, on the same kernels as in training."""

    is_recurrent = False

    def __init__(self, weights: Weights, name: str) -> None:
        self._arrays = {key: each.astype(np.float32) for key, each in weights.arrays.items()}
        with checks.located(f"{name} does not fit the network"):
            self._layers = move_kernels.checked_layers(self._arrays)

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Any]:
        seen = np.ascontiguousarray(observations)
        out, sets, _ = move_kernels.read_out(seen, self._layers, is_learning=False)
        with _blas().limit(limits=1):
            tables = np.maximum(self._linear("table", out.tables), 0)
            context = self._linear("context", tables)[sets.games]
            moves = np.maximum(self._linear("move", out.moves) + context, 0)
        logits = np.zeros((len(seen), CARD_ACTIONS), np.float32)
        logits[sets.games, sets.actions] = (moves * self._arrays["score.weight"]).sum(axis=1)
        return logits, None

    def _linear(self, name: str, inputs: Array) -> Any:
        return inputs @ self._arrays[f"{name}.weight"].T + self._arrays[f"{name}.bias"]


def agent_of(
    weights: Weights, name: str, rules: RulesLike, deterministic: bool = True
) -> PolicyAgent:
    """The agent that plays these weights. A user's own network must have been imported."""
    agent = PolicyAgent(weights, rules, name, _actor_of(weights, name))
    agent.deterministic = checks.flag("deterministic", deterministic)
    return agent


def _actor_of(weights: Weights, name: str) -> Actor:
    if weights.policy == MLP:
        return MlpActor(weights)
    if weights.policy == MOVES and move_kernels.can_read(weights.arrays):
        return MovesActor(weights, name)
    checks.require_extra("train", f"the policy {weights.policy}")
    from canfield_agents.players.networks.played import TorchActor

    return TorchActor(weights, name)


def shipped_ppo(rules: RulesLike, deterministic: bool = True) -> PolicyAgent:
    """The shipped policy of the preset whose columns move as in these rules."""
    rules = as_rules(rules)
    preset = next(name for name in PRESETS if PRESETS[name].column_moves == rules.column_moves)
    if not is_same_game(PRESETS[preset], rules):
        warnings.warn(
            f"ppo was trained under other rules, {preset}; it may play {rules} less well",
            stacklevel=2,
        )
    return agent_of(_shipped(preset), "ppo", rules, deterministic)


def shipped_ppo_cards(rules: RulesLike, deterministic: bool = True) -> PolicyAgent:
    """The shipped policy for actions that name a card. It plays any rules."""
    return agent_of(_shipped("ppo-cards"), "ppo-cards", rules, deterministic)


def _shipped(name: str) -> Weights:
    with resources.as_file(resources.files("canfield_agents") / "weights" / f"{name}.npz") as path:
        return Weights.load(path)
