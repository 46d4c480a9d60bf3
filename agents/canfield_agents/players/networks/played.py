"""Playing a torch network, on the CPU wherever it was trained."""

from typing import Any

import torch

from canfield_agents.jobs.pool import can_travel
from canfield_agents.players.networks.making import class_of, is_recurrent, network_of
from canfield_agents.players.weights import Weights
from canfield_agents.user_code import import_named
from canfield_env.support import Array


class TorchActor:
    """The network of these weights, with its state if it is recurrent."""

    is_batch_invariant = False

    def __init__(self, weights: Weights, name: str) -> None:
        self._weights, self._name, self._kind = weights, name, class_of(weights.policy)
        self._network: Any = network_of(weights, name, self._kind)
        self.is_recurrent = is_recurrent(self._network)

    def __getstate__(self) -> dict[str, Any]:
        """The class and the weights, since not every network has a pickle."""
        kind = self._kind if can_travel(self._kind) else None
        return vars(self) | {"_network": None, "_kind": kind}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A class that could not travel is imported: the sender's user had asked for it."""
        vars(self).update(state)
        module, _, name = self._weights.policy.partition(":")
        self._kind = self._kind or import_named(module, name)
        self._network = network_of(self._weights, self._name, self._kind)

    def __call__(self, observations: Array, state: Any) -> tuple[Array, Array, Any]:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # one thread sums in one order, in every worker
        try:
            return self._forward(torch.tensor(observations), state)
        finally:
            torch.set_num_threads(threads)

    @torch.no_grad()
    def _forward(self, seen: torch.Tensor, state: Any) -> tuple[Array, Array, Any]:
        if not self.is_recurrent:
            logits, values = self._network(seen)
            return logits.numpy(), values.float().numpy().reshape(-1), None
        if state is None or state.shape[1] != len(seen):
            state = self._network.blank_state(len(seen))
        logits, values, state = self._network(seen[None], torch.zeros(1, len(seen)).bool(), state)
        return logits.numpy(), values.float().numpy().reshape(-1), state
