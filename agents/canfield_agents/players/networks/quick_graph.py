"""The compiled graph layers, as a function that torch can differentiate."""

from typing import Any

import torch
from torch import Tensor

from canfield_agents.players.networks import graph
from canfield_agents.players.networks.matrices import STRIP, aligned
from canfield_env.constants import DECK
from canfield_env.support import Array

_REVERSED = [2, 1, 0, 4, 3]  # for each source of a message, the one by which its reply comes


def can_be_quick(observations: Tensor, embedding: Tensor) -> bool:
    return (
        observations.is_cpu
        and not observations.requires_grad
        and embedding.dtype == torch.float32
        and len(embedding) % STRIP == 0
    )


def _aligned_copy(tensor: Tensor) -> Array:
    copy = aligned(*tensor.shape)
    copy[...] = tensor.detach().numpy()
    return copy


class QuickGraph(torch.autograd.Function):
    """From observations and the tensors of `graph.Layers` to the read-out."""

    @staticmethod
    def forward(
        ctx: Any, observations: Tensor, conditions: Array, is_learning: bool, *weights: Tensor
    ) -> Tensor:
        seen, layers = (
            observations.float().contiguous().numpy(),
            graph.Layers(*map(_aligned_copy, weights)),
        )
        depth, width = layers.biases.shape
        games = len(seen) if is_learning else 1
        kept = torch.empty(games, depth + 1, DECK, width).numpy()
        out, scratch = (
            torch.zeros(len(seen), len(conditions), width),
            graph.make_scratch(layers, len(conditions)),
        )
        graph.forward(seen, conditions, layers, scratch, kept, out.numpy())
        ctx.kept = seen, conditions, layers, scratch, kept
        return out

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        seen, conditions, layers, scratch, kept = ctx.kept
        depth, width = layers.biases.shape
        blocks = torch.from_numpy(layers.messages).view(depth, graph.SOURCES, width, width)
        replies = _aligned_copy(blocks[:, _REVERSED].mT.flatten(1, 2))
        gradients = graph.Layers(*(aligned(*each.shape) for each in layers))
        given = slopes.float().contiguous().numpy()
        graph.backward(seen, conditions, replies, scratch, kept, given, gradients)
        return None, None, None, *map(torch.from_numpy, gradients)
