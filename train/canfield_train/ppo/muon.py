"""Muon (Jordan et al., 2024) for a network's hidden matrices, and Adam for the rest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from canfield_env.support.threads import share

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315  # it draws every singular value toward 1
_ITERATIONS = 5


class AdamWithMuon(torch.optim.Adam):
    """torch's own Muon works in bfloat16, which most processors emulate, 15 times slower.

    Args:
        matrices: those of the parameters that Muon moves. One is (outputs, inputs), as in a Linear
            layer; a stack of several is (layers, inputs, outputs).
        ratio: Muon's rate, as a multiple of Adam's.
        is_scaled: a matrix with more outputs than inputs takes a longer step, as published.
    """

    threads = 1

    def __init__(
        self,
        parameters: Iterable[Tensor],
        matrices: list[Tensor],
        ratio: float,
        is_scaled: bool,
        **keywords: Any,
    ) -> None:
        super().__init__(parameters, **keywords)
        self._matrices = sorted(matrices, key=Tensor.numel, reverse=True)
        self._ratio, self._is_scaled = ratio, is_scaled
        for matrix in matrices:  # here, so that threads cannot change the order of the states
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)

    def __getstate__(self) -> dict[str, Any]:
        ours = {name: vars(self)[name] for name in ("_matrices", "_ratio", "_is_scaled")}
        return super().__getstate__() | ours

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Adam reads a step count in every state that is not empty, and Muon keeps none."""
        for moments in filter(None, state["state"].values()):
            moments.setdefault("step", torch.zeros(()))
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def step(self, closure: Any = None) -> Any:
        share(self._move, [each for each in self._matrices if each.grad is not None], self.threads)
        return super().step(closure)

    @torch.no_grad()
    def _move(self, matrix: Any) -> None:
        state, rate = self.state[matrix], self.param_groups[0]["lr"] * self._ratio
        if self._is_scaled:
            outputs, inputs = matrix.shape if matrix.ndim == 2 else matrix.shape[:0:-1]
            rate *= max(1, outputs / inputs) ** 0.5
        momentum = state["momentum"].to(matrix.device).lerp(matrix.grad, 1 - _MOMENTUM)
        state["momentum"] = momentum
        matrix.sub_(_orthogonal(matrix.grad.lerp(momentum, _MOMENTUM)), alpha=rate)
        matrix.grad = None  # so that Adam passes over it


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
