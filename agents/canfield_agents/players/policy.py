"""Trained policies as agents. The networks `mlp` and `moves` play with NumPy, and need no torch."""

import functools
import warnings
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from canfield_agents.agent import Actions, BuiltIn
from canfield_agents.players.networks import move_kernels
from canfield_agents.players.networks.heads import Heads
from canfield_agents.players.weights import MLP, MOVES, Weights
from canfield_env.actions import action_count
from canfield_env.batch import returns_by_cards
from canfield_env.engine.observe import card_rows
from canfield_env.engine.observe.piles import AT_OUTCOME
from canfield_env.rules import PRESETS, Rules, RulesLike, as_rules, is_same_game
from canfield_env.support import Array, checks


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class Actor(Protocol):
    """From float32 observations to logits, values (NaN without a critic), and any recurrent state.

    Attributes:
        is_batch_invariant: whether a row's numbers are the same in any batch, to the last bit.
    """

    is_recurrent: bool
    is_batch_invariant: bool

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Array, Any]: ...


@dataclass(frozen=True)
class Critic:
    """What a network's values were trained to estimate.

    Attributes:
        returns: (DECK + 1,), the sum of a game's rewards by its foundation cards.
        rules, reward, reward_scale, gamma: as in the settings of training.
    """

    returns: Array
    rules: Rules
    reward: str
    reward_scale: float
    gamma: float


class _Outputs(NamedTuple):
    logits: Array
    values: Array
    state: Any


class PolicyAgent(BuiltIn):
    """Plays the legal action that a trained network likes best.

    Attributes:
        training: the settings, steps and seconds of the run that made the weights.
        has_values: whether it has a critic, and so gives `state_values`.
    """

    has_distribution = True

    def __init__(self, weights: Weights, rules: RulesLike, name: str, actor: Actor) -> None:
        super().__init__(rules)
        self.name, self.observation, self.training = name, weights.observation, weights.training
        self.memory, self.actions = weights.memory, weights.actions
        self._actor, self._state = actor, None
        self.is_recurrent = actor.is_recurrent
        if actor.is_recurrent:  # it must be shown the same steps as in training
            self.auto_draw = weights.auto_draw
        self._critic = _critic_of(weights)
        self.has_values = isinstance(self._critic, Critic)
        self._action_count = count = action_count(self.rules, self.actions)
        if weights.encoder.action_count != count:
            raise ValueError(
                f"{name} was trained under other rules, {weights.rules}, with "
                f"{weights.encoder.action_count} actions; {self.rules} has {count}"
            )

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._state = None

    def probabilities(self, observations: ArrayLike, masks: ArrayLike) -> NDArray[np.float64]:
        """The policy's distribution: (n, ...), (n, actions) -> (n, actions). A masked action has 0.

        A recurrent network answers as for its next `act`, and its state stays as it is.
        """
        seen, legal = self._checked(observations, masks)
        if not legal.any(axis=1).all():
            raise ValueError(f"row {legal.any(axis=1).argmin()} of the masks has no legal action")
        logits = self._choices(seen, legal).logits.astype(np.float64).clip(-1e30, 1e30)
        logits[~legal] = -np.inf
        odds: NDArray[np.float64] = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def state_values(self, observations: ArrayLike) -> NDArray[np.float64]:
        """The reward still to come if the policy samples its moves: (n, ...) -> (n,).

        It is that of the training's env and `gamma`, without `reward_scale`. A game that `cards`
        or `piles` shows to be over has 0. A recurrent network's state stays as it is.

        Raises:
            ValueError: if the weights hold no critic that works from the observation alone.
        """
        scale = self.critic().reward_scale
        any_masks = np.ones((len(np.atleast_1d(observations)), self._action_count), np.bool_)
        seen, _ = self._checked(observations, any_masks)
        values = self._forward(seen).values.astype(np.float64) / scale
        return np.where(_shows_end(self.observation, seen), 0.0, self._finite(values))

    def predict(self, observations: Array) -> tuple[Array, Array]:
        """For a search: logits (n, actions) and `state_values` (n,) of running games, in one pass.

        A row's numbers are the same in any batch, so a torch network is given one row at a time.
        """
        batches = [observations] if self._actor.is_batch_invariant else observations[:, None]
        logits, values, _ = zip(*map(self._forward, batches), strict=True)
        unscaled = np.concatenate(values, dtype=np.float64) / self.critic().reward_scale
        return np.concatenate(logits), self._finite(unscaled)

    def critic(self) -> Critic:
        """What its values mean. Raises ValueError if it has none that a fair player can use."""
        if isinstance(self._critic, str):
            raise ValueError(f"{self.name} has no values: {self._critic}")
        return self._critic

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        logits, _, self._state = self._choices(observations, masks)
        return self._pick(logits, masks)

    def _choices(self, observations: Array, masks: Array) -> _Outputs:
        """Only a recurrent network is asked about a row that has no choice."""
        rows = np.flatnonzero((np.count_nonzero(masks, axis=1) > 1) | self.is_recurrent)
        outputs = self._forward(observations[rows])
        logits = np.zeros(masks.shape, np.float32)
        logits[rows] = outputs.logits
        return outputs._replace(logits=logits)

    def _forward(self, observations: Array) -> _Outputs:
        seen = observations.astype(np.float32, copy=False)
        if not len(seen):
            return _Outputs(np.zeros((0, self._action_count)), np.zeros(0), self._state)
        if not np.isfinite(seen).all():
            raise ValueError("the observations hold values that are not finite")
        logits, values, state = self._actor(seen, self._state)
        if np.isnan(logits).any():
            raise ValueError(f"the network of {self.name} gives logits that are not numbers")
        return _Outputs(logits, values, state)

    def _finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise ValueError(f"the network of {self.name} gives values that are not finite")
        return values


def _critic_of(weights: Weights) -> Critic | str:
    """Or why there is none."""
    stated = weights.training.get("settings") or weights.training.get("critic", {})
    if weights.policy == MLP:
        return "the weights of an mlp hold its actor alone"
    if stated.get("privileged"):
        return "its critic was privileged, so it read the hidden cards and was not kept"
    if "reward_scale" not in stated:
        return (
            "its file does not say what its critic learnt. If that was the env's reward, save it "
            "with save_policy(..., reward_scale=1.0), or with the factor that scaled the rewards"
        )
    reward = stated.get("reward", "cards")
    return Critic(
        returns=returns_by_cards(weights.rules, reward),
        rules=weights.rules,
        reward=reward,
        reward_scale=float(stated["reward_scale"]),
        gamma=float(stated.get("gamma", 1.0)),
    )


def _shows_end(observation: str, seen: Array) -> Any:
    """(n,), or False for an observation that does not hold the outcome."""
    if observation == "cards":
        return seen[:, 0, card_rows.WIDTH - 1] != 0  # the last of the counters
    return observation == "piles" and seen[:, AT_OUTCOME] != 0


class MlpActor:
    is_recurrent = is_batch_invariant = False

    def __init__(self, weights: Weights) -> None:
        self._layers = weights.layers

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Array, None]:
        signal = observations.reshape(len(observations), -1)
        with _blas().limit(limits=1):  # one thread sums in one order, in every worker
            for weight, bias in self._layers[:-1]:
                signal = np.maximum(signal @ weight.T + bias, 0)
            weight, bias = self._layers[-1]
            return signal @ weight.T + bias, np.full(len(signal), np.nan), None


class MovesActor:
    """`MovesNetwork.forward`, on the same kernels as in training."""

    is_recurrent, is_batch_invariant = False, True

    def __init__(self, weights: Weights, name: str) -> None:
        arrays = {key: each.astype(np.float32) for key, each in weights.arrays.items()}
        with checks.located(f"{name} does not fit the network"):
            self._layers, self._heads = move_kernels.checked_layers(arrays), Heads(arrays)

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Array, None]:
        seen = np.ascontiguousarray(observations)
        out, sets, _ = move_kernels.read_out(seen, self._layers, is_learning=False)
        return *self._heads(out.tables, out.moves, sets.games, sets.actions), None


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
    return agent_of(shipped_policy(preset), "ppo", rules, deterministic)


def shipped_ppo_cards(rules: RulesLike, deterministic: bool = True) -> PolicyAgent:
    """The shipped policy for actions that name a card. It plays any rules."""
    return agent_of(shipped_policy("ppo-cards"), "ppo-cards", rules, deterministic)


def shipped_policy(name: str) -> Weights:
    with resources.as_file(resources.files("canfield_agents") / "weights" / f"{name}.npz") as path:
        return Weights.load(path)
