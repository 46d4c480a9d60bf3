"""The teacher's targets for the positions of a rollout."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from canfield_agents import move_values
from canfield_env import Games
from canfield_env.support import Array
from canfield_env.support.threads import share
from canfield_train.settings import Settings


def teacher_weight(settings: Settings, done: float) -> float:
    """Of the teacher's loss, when so much of the run is done."""
    left = max(1 - done / settings.teacher_share, 0.0)
    return settings.teacher_weight * left if settings.teacher else 0.0


def targets(steps: Sequence[Games], settings: Settings) -> Tensor:
    """The probabilities to teach: (steps * games, actions). They are 0 where there is no choice."""

    def of_step(games: Games) -> Array:
        masks = games.masks()
        rows, taught = masks.sum(axis=1) > 1, np.zeros(masks.shape, np.float32)
        values = move_values(games[rows], settings.teacher_nodes)
        gaps = values - np.nanmax(values, axis=1, keepdims=True)
        odds = np.nan_to_num(np.exp(gaps / settings.teacher_temperature))
        taught[rows] = odds / odds.sum(axis=1, keepdims=True)
        return taught

    return torch.from_numpy(np.concatenate(share(of_step, steps, settings.threads)))
