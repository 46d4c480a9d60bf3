"""A recurrent network, for playing without the env's memory."""

import math
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from canfield_env.support import checks


class LstmNetwork(nn.Module):
    """An LSTM beside a plain path, so that it starts as well as an MLP and learns what to keep.

    Args:
        width: of the layers that read the observation.
        hidden: of the LSTM, and of the layers after it.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: "spaces.Discrete[Any]",
        width: int = 128,
        hidden: int = 64,
    ) -> None:
        super().__init__()
        inputs, self._width = math.prod(observation_space.shape), width
        for name, value in (("width", width), ("hidden", hidden)):
            checks.integer(name, value, 1, 4096)
        self.encode = nn.Linear(inputs, 2 * width)  # one half for the actor, one for the critic
        self.cell = nn.LSTMCell(width, hidden)
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(width + hidden, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
            for outputs in (int(action_space.n), 1)
        )

    def blank_state(self, rows: int) -> Tensor:
        return self.encode.weight.new_zeros(2, rows, self.cell.hidden_size)

    def forward(self, observations: Tensor, starts: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """Gives the logits and values, (steps * n, ...), and the state after the last step.

        Args:
            observations: (steps, n, ...).
            starts: bool (steps, n). A row's state is cleared before the first step of a game.
            state: as from `blank_state`.
        """
        acting, judging = self.encode(observations.flatten(2)).relu().split(self._width, -1)
        (output, cell), outputs = state, []
        with torch.autocast(state.device.type, enabled=False):
            for seen, keeps in zip(acting.float(), (~starts)[..., None].float(), strict=True):
                output, cell = self.cell(seen, (output * keeps, cell * keeps))
                outputs.append(output)
        recalled = torch.stack(outputs)
        logits = self.actor(torch.cat([acting, recalled], -1))
        values = self.critic(torch.cat([judging, recalled], -1))
        return logits.flatten(0, 1), values.flatten(0, 1), torch.stack([output, cell])
