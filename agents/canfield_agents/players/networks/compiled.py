"""The networks `cards` and `moves`, with their messages as kernels that torch can differentiate."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from canfield_agents.players.networks import graph_kernels, move_kernels
from canfield_agents.players.networks.cards import CONDITIONS, CardsNetwork
from canfield_agents.players.networks.matrices import STRIP, aligned, aligned_copy
from canfield_agents.players.networks.moves import PlainMoves, is_being_traced
from canfield_env.constants import DECK
from canfield_env.engine.observe import card_rows
from canfield_env.support import Array


def _kernels_fit(observations: Tensor, embedding: Tensor, width: int) -> bool:
    return (
        observations.is_cpu
        and not is_being_traced()
        and not observations.requires_grad
        and embedding.dtype == torch.float32
        and width % STRIP == 0
    )


def _array(tensor: Tensor) -> Array:
    return tensor.detach().float().contiguous().numpy()


class CompiledCards(CardsNetwork):
    """Compiled on the CPU, if `width` is a multiple of 16. Otherwise it is the plain form."""

    def read_out(self, observations: Tensor) -> Tensor:
        fits = _kernels_fit(observations, self.embed.weight, self.embed.out_features)
        if not fits or observations.shape[1:] != (DECK, card_rows.WIDTH):
            return super().read_out(observations)
        layers: Any = self.graph
        embedding = torch.cat([self.embed.weight.T, self.embed.bias[None]])
        messages = torch.stack([each.messages() for each in layers])
        biases = torch.stack([each.in_suit.bias[None] for each in layers])
        apply: Any = _ReadCards.apply
        rows: Tensor = apply(observations, torch.is_grad_enabled(), embedding, messages, biases)
        return rows


class _ReadCards(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, observations: Tensor, is_learning: bool, *weights: Tensor) -> Tensor:
        seen = _array(observations)
        layers = graph_kernels.Layers(*(aligned_copy(_array(each)) for each in weights))
        depth, _, width = layers.biases.shape
        kept = aligned(len(seen) if is_learning else 1, depth + 1, DECK, width, make=np.empty)
        scratch = graph_kernels.make_scratch(layers, len(CONDITIONS))
        out = torch.zeros(len(seen), len(CONDITIONS), width)
        graph_kernels.forward(seen, CONDITIONS, layers, scratch, kept, out.numpy())
        ctx.kept = seen, layers, scratch, kept
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        seen, layers, scratch, kept = ctx.kept
        replies = graph_kernels.replies_to(layers.messages)
        gradients = graph_kernels.Layers(*(aligned(*each.shape) for each in layers))
        graph_kernels.backward(seen, CONDITIONS, replies, scratch, kept, _array(slopes), gradients)
        return None, None, *map(torch.from_numpy, gradients)


class MovesNetwork(PlainMoves):
    """Our graph network for card actions, as a torch module for any trainer.

    It takes a float32 batch of the observations of `CanfieldMoves-v0`, (n, 52, 32), as the env
    gives them. It gives logits, (n, 209), to which you apply the mask, and values, (n, 1).

    On the CPU it runs as compiled code, if `width` is a multiple of 16. That has first derivatives
    only. Anywhere else, and in a trace or an export, it is plain torch. `torch.vmap` cannot run it.

    Args:
        observation_space, action_space: of a single env.
        width: the numbers kept for each card.
        layers: the rounds of messages, and so the longest chain of cards that it can follow.
        hidden: the width of the layers that score a move and value the table.
    """

    def read_out(self, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if not _kernels_fit(seen, self.embedding, self.embedding.shape[1]):
            return super().read_out(seen)
        weights = [getattr(self, name) for name in move_kernels.Layers._fields]
        apply: Any = _ReadMoves.apply
        tables, moves, games, actions = apply(seen, torch.is_grad_enabled(), *weights)
        return tables, moves, games, actions


class _ReadMoves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, seen: Tensor, is_learning: bool, *weights: Tensor) -> tuple[Tensor, ...]:
        layers = move_kernels.Layers(*(aligned_copy(_array(each)) for each in weights))
        out, sets, kept = move_kernels.read_out(_array(seen), layers, is_learning)
        ctx.kept = sets, layers, kept
        return tuple(map(torch.from_numpy, (*out, sets.games, sets.actions)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        sets, layers, kept = ctx.kept
        gradients = move_kernels.Layers(*(aligned(*each.shape) for each in layers))
        move_kernels.backward(
            sets,
            aligned_copy(layers.talon_weights.swapaxes(1, 2)),
            graph_kernels.replies_to(layers.suit_weights),
            move_kernels.make_scratch(kept.shape[-1]),
            kept,
            move_kernels.ReadOut(*map(_array, slopes[:2])),
            gradients,
        )
        return None, None, *map(torch.from_numpy, gradients)
