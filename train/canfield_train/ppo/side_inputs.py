"""What a policy reads in training besides the observation, kept for the length of a rollout."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from canfield_env import Games, split_piles
from canfield_train.vec_env import CanfieldVecEnv


class Inputs(NamedTuple):
    """Everything for one call of a network. For a recurrent one, each has steps and rows as axes.

    Attributes:
        hidden: for a privileged critic, what it knows of the hidden cards.
        starts: for a recurrent network, where a game begins.
        state: and its state before the first step.
    """

    observations: Tensor
    hidden: Tensor | None = None
    starts: Tensor | None = None
    state: Tensor | None = None


def hidden_features(env: CanfieldVecEnv) -> Tensor:
    """The `features` of each game with every card shown, and its reserve's cards from the top."""
    parts = split_piles(env.batch.state())
    is_card = parts.reserve < 52
    from_top = (is_card.sum(axis=1, keepdims=True) - 1 - np.arange(13)) % 13
    cards = np.take_along_axis(parts.reserve, from_top, axis=1).astype(np.int64)
    heights = (cards // 4 + 1) * (cards < 52)
    waits = (heights - np.take_along_axis(parts.foundations, cards % 4, axis=1)).clip(min=0)
    shown = env.batch.state("features"), heights / 13, waits / 13
    return torch.from_numpy(np.concatenate(shown, axis=1, dtype=np.float32))


class SideInputs:
    """Read from the env at each step, so that the model's observation space stays the env's."""

    def __init__(self, env: CanfieldVecEnv, privileged: bool, state: Tensor | None) -> None:
        self._env, self._privileged = env, privileged
        self.state = self._first_state = state
        self._steps: list[Inputs] = []
        self.games: list[Games] | None = None  # at each step, if a teacher wants them

    def now(self, observations: Tensor) -> Inputs:
        device = observations.device
        hidden = hidden_features(self._env).to(device) if self._privileged else None
        if self.state is None:
            return Inputs(observations, hidden)
        starts = torch.from_numpy(self._env.at_start()).to(device)
        return Inputs(observations[None], hidden, starts[None], self.state)

    def begin_rollout(self) -> None:
        self._steps, self._first_state = [], self.state

    def add(self, inputs: Inputs, state: Tensor | None) -> None:
        """Keep a step of the rollout, and go on from this state."""
        self._steps.append(Inputs(torch.empty(0), inputs.hidden, inputs.starts))
        self.state = state
        if self.games is not None:
            self.games.append(self._env.games)

    def rollout(self) -> Inputs:
        """The kept steps: `hidden` (steps * n, ...), `starts` (steps, n), and the first `state`."""
        hidden = [each.hidden for each in self._steps if each.hidden is not None]
        starts = [each.starts for each in self._steps if each.starts is not None]
        joined = (torch.cat(parts) if parts else None for parts in (hidden, starts))
        return Inputs(torch.empty(0), next(joined), next(joined), self._first_state)
