"""Playing a torch network, on the CPU wherever it was trained."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from canfield_agents.jobs.pool import can_travel
from canfield_agents.players.networks.making import (
    class_of,
    is_recurrent,
    load_arrays,
    make_network,
)
from canfield_agents.players.policy import TrainedAgent
from canfield_agents.players.weights import Weights
from canfield_agents.user_code import import_named
from canfield_env.rules import RulesLike


class NetworkAgent(TrainedAgent):
    """Plays the network's favourite legal action. `reset` clears a recurrent one's state."""

    def __init__(self, weights: Weights, rules: RulesLike, name: str) -> None:
        super().__init__(weights, rules, name)
        self._weights, self._kind = weights, class_of(weights.policy)
        self._build()
        self._state: torch.Tensor | None = None
        if is_recurrent(self._network):  # it must be shown the same steps as in training
            self.auto_draw = weights.auto_draw

    def _build(self) -> None:
        weights = self._weights
        given = weights.policy, weights.policy_kwargs, weights.observation, weights.rules
        with torch.random.fork_rng(devices=[]):
            self._network: Any = make_network(*given, weights.actions, self._kind)
        load_arrays(self._network.eval(), weights.arrays, self.name)

    def __getstate__(self) -> dict[str, Any]:
        """The class and the weights, since not every network has a pickle."""
        kind = self._kind if can_travel(self._kind) else None
        return vars(self) | {"_network": None, "_kind": kind}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A class that could not travel is imported: the sender's user had asked for it."""
        vars(self).update(state)
        self._kind = self._kind or import_named(*self._weights.policy.split(":"))
        self._build()

    def reset(self, seeds: ArrayLike) -> None:
        super().reset(seeds)
        self._state = None

    def _logits(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # one thread sums in one order, in every worker
        try:
            return self._forward(observations, rows)
        finally:
            torch.set_num_threads(threads)

    @torch.no_grad()
    def _forward(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        """Of these rows. A recurrent network sees the others too."""
        if not is_recurrent(self._network):
            seen = torch.tensor(observations[rows], dtype=torch.float32)
            return self._network(seen)[0].numpy() if len(rows) else np.zeros((0, 1))
        size = len(observations)
        if self._state is None or self._state.shape[1] != size:
            self._state = self._network.blank_state(size)
        seen, starts = torch.tensor(observations[None]).float(), torch.zeros(1, size).bool()
        logits, _, self._state = self._network(seen, starts, self._state)
        return logits.numpy()[rows]
