"""Playing a Stable-Baselines3 policy: on the bare env, or through a copy of its wrappers."""

import contextlib
import inspect
import random
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv

from canfield_agents.agent import Actions, BuiltIn, gumbel_noise
from canfield_agents.errors import call_agent
from canfield_agents.players.sb3.env_copy import EnvCopy
from canfield_agents.rollouts import Block, OwnEnvAgent, Rollout
from canfield_env import Game, Games, Rules
from canfield_env.actions import action_count
from canfield_env.envs.layouts import LAYOUTS
from canfield_env.support import Array

_TRIAL_DEALS = range(8)


def takes_masks(policy: Any) -> bool:
    """By what it can do, since a user's policy may pass its keywords on unnamed."""
    return "action_masks" in inspect.signature(policy.predict).parameters or hasattr(
        getattr(policy, "action_dist", None), "apply_masking"
    )


class _Decisions:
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
        self._decisions: _Decisions | None = None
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
            self._decisions = _Decisions(self._policy, seeds, self.deterministic)
        seen = observations if self._layout is None else self._layout.wrap(observations, masks)
        chosen = self._decisions.choose(seen, masks, slice(None))
        is_legal = masks[np.arange(len(masks)), chosen]
        self.replaced_rows = np.flatnonzero(~is_legal & (masks.sum(axis=1) > 1)).tolist()
        actions: Actions = np.where(is_legal, chosen, masks.argmax(axis=1))
        return actions


class WrappedSB3Agent(SB3Agent, OwnEnvAgent):
    """A policy behind wrappers. Each game gets a fresh copy of them, with statistics held still.

    A policy may go on learning, so its env is copied anew for each block, while it is at hand.
    """

    def __init__(
        self, policy: Any, copy: EnvCopy, live_env: VecEnv | None, rules: Rules | None, name: str
    ) -> None:
        self._copy, self._live_env = copy, live_env
        super().__init__(policy, copy.row.keywords, rules, name)

    def set_rules(self, rules: Rules) -> None:
        super().set_rules(rules)
        self.fair = not call_agent(self.name, self._sees_hidden_cards)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copy": self._latest_copy(), "_live_env": None}

    def start(self, block: Block) -> Rollout:
        copy, games = self._latest_copy(), block.games()
        width = copy.width or len(games)
        groups = []
        for first in range(0, len(games), width):
            rows = range(len(games))[first : first + width]
            seeds = block.seeds[rows]
            decisions = _Decisions(self._policy, seeds, self.deterministic)
            starts = [games[row] for row in rows]
            groups.append(call_agent(self.name, _Group, copy, starts, seeds, decisions))
        return _WrappedRollout(block, self.name, groups)

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        raise ValueError(
            f"{self.name} reads what its wrappers show, so it cannot act on bare observations: "
            "give it to evaluate or play_games, or call the model's predict in its env"
        )

    def _latest_copy(self) -> EnvCopy:
        if self._live_env is not None and not getattr(self._live_env.unwrapped, "closed", False):
            self._copy = EnvCopy.of(self._live_env)
        return self._copy

    def _sees_hidden_cards(self) -> bool:
        """Whether its wrappers tell apart two deals that look the same to a player."""
        games, seeds = Games(_TRIAL_DEALS, self.rules), np.zeros(1, np.int64)
        twins = games.copy()
        twins.reshuffle(0)

        def first_sight(game: Game) -> tuple[bytes, bytes]:
            return _Group(self._copy, [game], seeds, _Decisions(self._policy, seeds, True)).sight()

        for row in range(len(games)):
            (known, shown), twin = first_sight(games[row]), first_sight(twins[row])
            # Noise tells even a deal from itself.
            if known == twin[0] and shown != twin[1] and shown == first_sight(games[row])[1]:
                return True
        return False


@contextlib.contextmanager
def _own_randomness(seed: int) -> Iterator[None]:
    """Wrappers that draw from the global generators repeat, and take nothing from a training."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


class _Group:
    """The games that one copy of the VecEnv plays. Spare rows, if it has any, only rest."""

    def __init__(
        self, copy: EnvCopy, games: Sequence[Game], seeds: NDArray[np.int64], decisions: _Decisions
    ) -> None:
        spare = (copy.width or len(games)) - len(games)
        self._env, self._rows = copy.playing([*games, *[games[0]] * spare])
        self.recorders, self._decisions = self._rows.recorders[: len(games)], decisions
        self._seed = int(seeds[0])
        with _own_randomness(self._seed):
            self._seen = self._rows.begin(self._env, [int(seed) % 2**64 for seed in seeds])

    @property
    def is_over(self) -> bool:
        return not self._rows.running

    def sight(self) -> tuple[bytes, bytes]:
        """What the player of the first game may know, and what the policy is shown."""
        parts = list(self._seen.values()) if isinstance(self._seen, dict) else [self._seen]
        parts += [self._masks()] if self._decisions.takes_masks else []
        shown = b"".join(part[0].tobytes() for part in parts)
        return self.recorders[0].game.observe().tobytes(), shown

    def step(self) -> None:
        rows, seen = self._decisions.rows_to_ask(self._rows.running), self._seen
        seen = {key: seen[key][rows] for key in seen} if isinstance(seen, dict) else seen[rows]
        self._seed += 1
        with _own_randomness(self._seed):
            masks = self._masks()[rows] if self._decisions.takes_masks else None
            chosen = self._decisions.choose(seen, masks, rows)
            actions = np.zeros((self._env.num_envs, *chosen.shape[1:]), chosen.dtype)
            actions[rows] = chosen
            self._seen = self._env.step(actions)[0]

    def _masks(self) -> Array:
        return np.asarray(self._env.env_method("action_masks"))


class _WrappedRollout(Rollout):
    def __init__(self, block: Block, name: str, groups: list[_Group]) -> None:
        super().__init__(block)
        self._name, self._groups = name, groups
        self._recorders = [recorder for group in groups for recorder in group.recorders]

    def step(self) -> None:
        for group in self._groups:
            if not group.is_over:
                call_agent(self._name, group.step)
        self.is_over = all(group.is_over for group in self._groups)
        self.replaced = {
            row: recorder.replaced
            for row, recorder in enumerate(self._recorders)
            if recorder.replaced
        }

    def moves(self) -> list[list[int]]:
        return [recorder.played_moves() for recorder in self._recorders]

    def card_actions(self) -> list[list[int]]:
        return [recorder.played_card_actions() for recorder in self._recorders]
