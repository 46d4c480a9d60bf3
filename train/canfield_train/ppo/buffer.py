"""The rollout buffer."""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from stable_baselines3.common.buffers import BaseBuffer
from torch import Tensor

from canfield_env.support import Array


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


class QuickBuffer(MaskableRolloutBuffer):
    """The stock buffer, less its copies of the rollout, and with what else a policy reads.

    Attributes:
        hidden: for a privileged critic, (steps * games, ...).
        first_state: of a recurrent network, before the rollout.
    """

    hidden: Tensor | None = None
    first_state: Tensor | None = None

    def reset(self) -> None:
        if hasattr(self, "observations"):
            BaseBuffer.reset(self)  # a rollout overwrites every entry
        else:
            super().reset()
            self.action_masks = self.action_masks.astype(bool)

    def add(  # type: ignore[override]
        self,
        obs: Array,
        action: Array,
        reward: Array,
        episode_start: Array,
        value: Tensor,
        log_prob: Tensor,
        action_masks: Array,
    ) -> None:
        """The stock method copies each array twice."""
        at = self.pos
        self.observations[at], self.action_masks[at] = obs, action_masks
        self.actions[at, :, 0] = action.ravel()
        self.rewards[at], self.episode_starts[at] = reward, episode_start
        self.values[at], self.log_probs[at] = value.cpu().numpy().ravel(), log_prob.cpu().numpy()
        self.pos, self.full = at + 1, at + 1 == self.buffer_size

    def get(  # type: ignore[override]
        self, batch_size: int | None = None
    ) -> Generator[MaskableRolloutBufferSamples, None, None]:
        """For the stock update, by which a callback's zip goes on learning."""
        for rows in self.minibatches(batch_size or self.values.size, None):
            yield self.take(rows)

    def minibatches(self, size: int, generator: torch.Generator | None) -> Iterator[Tensor]:
        """Indices into the flattened rollout; for a recurrent policy, all steps of some games."""
        if self.first_state is None:
            return iter(torch.split(torch.randperm(self.values.size, generator=generator), size))
        order = torch.randperm(self.n_envs, generator=generator)
        firsts = torch.arange(self.buffer_size)[:, None] * self.n_envs
        groups = torch.split(order, size // self.buffer_size)
        return ((firsts + games).flatten() for games in groups)

    def column(self, part: Any, rows: Tensor) -> Tensor:
        flat = torch.from_numpy(np.asarray(part)).flatten(0, 1)
        return flat.index_select(0, rows).to(self.device)

    def take(self, rows: Tensor) -> MaskableRolloutBufferSamples:
        """These rows, with `Inputs` in the place of the observations."""
        seen = self.column(self.observations, rows)
        inputs = Inputs(seen, None if self.hidden is None else self.hidden[rows])
        if self.first_state is not None:
            by_step = (self.buffer_size, -1)
            starts = self.column(self.episode_starts, rows).bool().view(by_step)
            state = self.first_state[:, rows.view(by_step)[0]]
            inputs = Inputs(torch.unflatten(seen, 0, by_step), inputs.hidden, starts, state)
        parts = self.actions, self.values, self.log_probs, self.advantages, self.returns
        rest = (self.column(part, rows) for part in (*parts, self.action_masks))
        return MaskableRolloutBufferSamples(inputs, *rest)  # type: ignore[arg-type]
