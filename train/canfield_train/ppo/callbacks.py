"""Users' SB3 callbacks, which see a run as one call of `learn` although it makes one an update."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList


class Relay(CallbackList):
    """Starts the callbacks once, and writes out SB3's logger after each rollout, as SB3 does.

    Attributes:
        wants_stop: a callback has returned False. The update is finished first.
    """

    def __init__(self, callbacks: Sequence[BaseCallback], steps: int | None, scale: float) -> None:
        super().__init__(list(callbacks))
        self._total_steps, self._reward_scale = steps, scale
        self._has_begun = self.wants_stop = False

    def init_callback(self, model: Any) -> None:
        if not self._has_begun:
            super().init_callback(model)

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        if not self._has_begun:
            self._has_begun = True
            total = {"total_timesteps": self._total_steps} if self._total_steps else {}
            super().on_training_start(locals_ | total, globals_)

    def on_step(self) -> bool:
        self.wants_stop |= not super().on_step()
        return True

    def on_rollout_end(self) -> None:
        super().on_rollout_end()
        self._dump()

    def on_training_end(self) -> None:
        """SB3 calls this after each update; `finish` is the real end."""

    def finish(self) -> None:
        if self._has_begun:
            self._dump()
            super().on_training_end()

    def _dump(self) -> None:
        if episodes := self.model.ep_info_buffer:
            returns, lengths = np.mean([(each["r"], each["l"]) for each in episodes], axis=0)
            self.logger.record("rollout/ep_rew_mean", returns / self._reward_scale)
            self.logger.record("rollout/ep_len_mean", lengths)
            self.logger.record("rollout/success_rate", np.mean(self.model.ep_success_buffer or 0))
        self.logger.record("time/total_timesteps", self.model.num_timesteps)
        self.logger.dump(self.model.num_timesteps)


def check_callbacks(callbacks: Any) -> list[BaseCallback]:
    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    for each in listed:
        if not isinstance(each, BaseCallback):
            raise ValueError(f"a callback must be an SB3 BaseCallback, not a {type(each).__name__}")
    return listed
