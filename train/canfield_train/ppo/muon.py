"""Muon (Jordan et al., 2024) for a network's hidden matrices, and Adam for the rest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315  # it draws every singular value toward 1
_ITERATIONS = 5


class AdamWithMuon(torch.optim.Adam):
    """torch's own Muon works in bfloat16, which most processors emulate, 15 times slower.

    Args:
        matrices: those of the parameters that Muon moves. A stack of matrices counts as several.
        ratio: Muon's rate, as a multiple of Adam's.
    """

    def __init__(
        self, parameters: Iterable[Tensor], matrices: list[Tensor], ratio: float, **keywords: Any
    ) -> None:
        super().__init__(parameters, **keywords)
        self._matrices, self._ratio = matrices, ratio

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate = self.param_groups[0]["lr"] * self._ratio
        for matrix in self._matrices:
            gradient, state = matrix.grad, self.state[matrix]
            if gradient is None:
                continue
            if "momentum" not in state:
                state["momentum"] = torch.zeros_like(matrix)
            state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            matrix.sub_(_orthogonal(gradient.lerp(state["momentum"], _MOMENTUM)), alpha=rate)
            matrix.grad = None  # so that Adam passes over it
        return super().step(closure)


def _orthogonal(update: Tensor) -> Tensor:
    """About the nearest matrix whose singular values are all 1, by Newton-Schulz iteration."""
    is_tall = update.shape[-2] > update.shape[-1]
    wide = update.view(-1, *update.shape[-2:])
    wide = wide.mT if is_tall else wide
    wide = wide / (torch.linalg.matrix_norm(wide, keepdim=True) + 1e-7)
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = torch.bmm(wide, wide.mT)
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return (wide.mT if is_tall else wide).reshape(update.shape)
