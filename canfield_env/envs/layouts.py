"""Dict observations that hold the action mask, as various trainers expect them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from canfield_env.support import Array


@dataclass(frozen=True)
class Layout:
    """The keys of the observation and the mask. With `all_floats`, both are float32."""

    observation_key: str
    mask_key: str
    all_floats: bool = False

    @property
    def keys(self) -> tuple[str, str]:
        return self.observation_key, self.mask_key

    def space(self, box: spaces.Box, actions: int) -> spaces.Dict:
        kind: Any = np.float32 if self.all_floats else np.bool_
        if self.all_floats:
            box = spaces.Box(box.low.astype(kind), box.high.astype(kind), dtype=kind)
        mask = spaces.Box(0, 1, (actions,), kind)
        return spaces.Dict({self.observation_key: box, self.mask_key: mask})

    def wrap(self, observations: Array, masks: Array) -> dict[str, Array]:
        """For one game or for a batch. The mask is a copy."""
        if self.all_floats:
            observations = observations.astype(np.float32, copy=False)
        masks = masks.astype(np.float32 if self.all_floats else np.bool_)
        return {self.observation_key: observations, self.mask_key: masks}


LAYOUTS = {
    "array": None,
    "dict": Layout("observation", "action_mask"),
    "rllib": Layout("observations", "action_mask", all_floats=True),
    "tianshou": Layout("obs", "mask"),
}
