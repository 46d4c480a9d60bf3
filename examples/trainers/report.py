"""What the recipes share: their length, and comparing a trained network with `greedy`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import canfield_agents


def steps_wanted(default: int) -> int:
    return int(float(sys.argv[1])) if len(sys.argv) > 1 else default


def report(steps: int, logits: Callable[[torch.Tensor], torch.Tensor], observation: str) -> None:
    """Play test deals with the legal action of the highest logit.

    The recipes that observe `cards` have card actions, and the others pile actions.
    """

    class Trained:
        auto_draw = True

        def __init__(self) -> None:
            self.observation = observation
            self.actions = "cards" if observation == "cards" else "piles"

        @torch.no_grad()
        def act(self, observations: Any, masks: Any) -> Any:
            return np.where(masks, logits(torch.tensor(observations)), -np.inf).argmax(axis=1)

    agent, deals = Trained(), range(min(steps // 20, 5000))
    ours, greedy = (canfield_agents.evaluate(each, deals=deals) for each in (agent, "greedy"))
    low, high = ours.difference(greedy)["win_rate_ci"]
    print(
        f"After {steps:,} steps: {ours.won.mean():.1%} won, {low:+.1%} to {high:+.1%} beside greedy"
    )
