"""The rollout buffer."""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from stable_baselines3.common.buffers import BaseBuffer
from torch import Tensor

from canfield_train.ppo.side_inputs import Inputs, SideInputs


class QuickBuffer(MaskableRolloutBuffer):
    """The stock buffer, less its copies of the rollout, and shuffled by a generator of its own."""

    # A model that is loaded from a callback's zip has neither.
    generator: torch.Generator | None = None
    side: SideInputs | None = None

    def reset(self) -> None:
        if self.side:
            self.side.begin_rollout()
        if hasattr(self, "observations"):
            BaseBuffer.reset(self)  # a rollout overwrites every entry
        else:
            super().reset()

    def get(  # type: ignore[override]
        self, batch_size: int | None = None
    ) -> Generator[MaskableRolloutBufferSamples, None, None]:
        kept = self.side_inputs()
        for rows, games in self.minibatches(batch_size or self.values.size, kept):
            yield self.take(rows, games, kept)

    def side_inputs(self) -> Inputs:
        return self.side.rollout() if self.side else Inputs(torch.empty(0))

    def minibatches(self, size: int, kept: Inputs) -> Iterator[tuple[Tensor, Any]]:
        """Indices into the flattened rollout; for a recurrent policy, all steps of some games."""
        if kept.state is None:
            order: Any = torch.randperm(self.buffer_size * self.n_envs, generator=self.generator)
            return ((rows, None) for rows in order.split(size))
        order = torch.randperm(self.n_envs, generator=self.generator)
        firsts = torch.arange(self.buffer_size)[:, None] * self.n_envs
        return (((firsts + games).flatten(), games) for games in order.split(size // len(firsts)))

    def column(self, part: Any, rows: Tensor) -> Tensor:
        return (
            torch.from_numpy(np.asarray(part)).flatten(0, 1).index_select(0, rows).to(self.device)
        )

    def take(self, rows: Tensor, games: Any, kept: Inputs) -> MaskableRolloutBufferSamples:
        parts = self.actions, self.values, self.log_probs, self.advantages, self.returns
        rest = (self.column(part, rows) for part in (*parts, self.action_masks))
        seen = self.column(self.observations, rows)
        inputs = Inputs(seen, None if kept.hidden is None else kept.hidden[rows])
        if kept.starts is not None and kept.state is not None:
            steps = torch.unflatten(seen, 0, (self.buffer_size, -1))
            inputs = Inputs(steps, inputs.hidden, kept.starts[:, games], kept.state[:, games])
        return MaskableRolloutBufferSamples(inputs, *rest)  # type: ignore[arg-type]
