"""Games that are played together, through one copy of a model's env."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from canfield_agents.players.sb3.env_copy import EnvCopy
from canfield_agents.players.sb3.playing import Decisions
from canfield_env import Game
from canfield_env.support import Array


class Group:
    """The games of one copy of the VecEnv. Spare rows, if it has any, only rest.

    Attributes:
        has_drawn: a wrapper or the policy has used a global random generator.
    """

    def __init__(
        self,
        copy: EnvCopy,
        games: Sequence[Game],
        seeds: NDArray[np.int64],
        decisions: Decisions,
        hides_cards: bool,
    ) -> None:
        spare = (copy.width or len(games)) - len(games)
        self._env, self._rows = copy.playing([*games, *[games[0]] * spare], hides_cards)
        self.recorders, self._decisions = self._rows.recorders[: len(games)], decisions
        self._seed, self.has_drawn = int(seeds[0]), False
        with self._own_randomness():
            self._seen = self._rows.begin(self._env, [int(seed) % 2**64 for seed in seeds])

    @property
    def is_over(self) -> bool:
        return not self._rows.running

    def sight(self) -> bytes:
        """What the player of the first game may know, and what the policy is shown."""
        parts = list(self._seen.values()) if isinstance(self._seen, dict) else [self._seen]
        with self._own_randomness():
            parts += [self._masks()] if self._decisions.takes_masks else []
        known = self.recorders[0].game.observe()
        return known.tobytes() + b"".join(part[0].tobytes() for part in parts)

    def step(self, actions: Array | None = None) -> Array:
        """Play these actions, or else the policy's, and give them back."""
        self._seed += 1
        with self._own_randomness():
            masks = self._masks() if self._decisions.takes_masks else None
            actions = self._choose(masks) if actions is None else actions
            self._seen = self._env.step(actions.copy())[0]
        return actions

    def _choose(self, masks: Array | None) -> Array:
        rows, seen = self._decisions.rows_to_ask(self._rows.running), self._seen
        seen = {key: seen[key][rows] for key in seen} if isinstance(seen, dict) else seen[rows]
        chosen = self._decisions.choose(seen, None if masks is None else masks[rows], rows)
        actions = np.zeros((self._env.num_envs, *chosen.shape[1:]), chosen.dtype)
        actions[rows] = chosen
        return actions

    def _masks(self) -> Array:
        return np.asarray(self._env.env_method("action_masks"))

    @contextlib.contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Draws from the global generators repeat, and take nothing from a training."""
        numpy_state, python_state = np.random.get_state(), random.getstate()
        torch_state = torch.get_rng_state()
        np.random.seed(self._seed % 2**32)
        random.seed(self._seed)
        torch.default_generator.manual_seed(self._seed % 2**63)
        seeded = _global_states()
        try:
            yield
            self.has_drawn |= _global_states() != seeded
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
            torch.set_rng_state(torch_state)
        if self.has_drawn and len(self.recorders) > 1:
            raise ValueError(
                "a wrapper draws from a global random generator only now and then, so each game "
                "would depend on those beside it: give games_at_once=1, or draw from its np_random"
            )


def _global_states() -> tuple[Any, ...]:
    numpy_state: Any = np.random.get_state()
    of_torch = torch.get_rng_state().numpy().tobytes()
    return numpy_state[1].tobytes(), numpy_state[2], random.getstate(), of_torch
