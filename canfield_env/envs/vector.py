"""The native vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from canfield_env.batch import Batch
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals
from canfield_env.envs.common import RENDER_FPS, check_options, observation_space
from canfield_env.render.viewer import Viewer
from canfield_env.rules import Rules
from canfield_env.support import checks
from canfield_env.support.arrays import Array

_RENDER_MODES = ("ansi", "rgb_array")


class CanfieldVectorEnv(VectorEnv[Array, Array, Array]):
    """Many games, stepped by one compiled loop.

    It takes the arguments of `CanfieldEnv`, and:

    Args:
        num_envs: the number of rows.
        autoreset_mode: an `AutoresetMode`, or `"next-step"`, `"same-step"` or `"disabled"`.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": [*_RENDER_MODES],
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        rules: Rules | str = "classic",
        observation: str = "features",
        reward: str = "cards",
        auto_draw: bool = False,
        on_illegal: str = "fallback",
        deals: Deals | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._viewer = None
        self._batch = Batch(num_envs, rules, observation, reward, auto_draw, on_illegal, deals)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        if render_mode is not None:
            mode = checks.choice("a vector env's render_mode", render_mode, _RENDER_MODES)
            self._viewer = Viewer(mode, self.rules, RENDER_FPS)
        self.render_mode = render_mode
        self.num_envs = self._batch.size
        self.single_observation_space = observation_space(self._batch.encoder)
        self.single_action_space = gymnasium.spaces.Discrete(self._batch.actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._every_row = np.ones(self.num_envs, np.bool_)

    @property
    def rules(self) -> Rules:
        return self._batch.rules

    @property
    def batch(self) -> Batch:
        """The games themselves, for our own training to save and restore. It is not public."""
        return self._batch

    def set_deals(self, deals: Deals | None) -> None:
        """Draw later games from these deals or this file; None means all training deals again."""
        self._batch.set_deals(deals)

    def action_masks(self) -> NDArray[np.bool_]:
        """Which actions are legal: bool, (num_envs, actions)."""
        return self._batch.masks().view(np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Deal every row anew, or those of `options["reset_mask"]`.

        An integer seed gives each row an unrelated stream; a list of seeds gives those of single
        envs. `options["deal"]` is one deal for all rows, or a sequence with one for each.
        """
        given = check_options(options, ("deal", "reset_mask"))
        chosen = self._check_reset_mask(given.get("reset_mask"))
        rows = None if chosen.all() else np.flatnonzero(chosen)
        self._batch.reset(seed, self._check_deals(given.get("deal")), rows)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        self._show(moved=False)
        return self._batch.observe(), self._info(chosen, np.zeros(self.num_envs, np.bool_))

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        batch, mode = self._batch, self.autoreset_mode
        rewards, ended, masked = batch.step(
            actions, "restart" if mode is AutoresetMode.NEXT_STEP else "refuse"
        )
        if not np.count_nonzero(ended):
            info = self._info(self._every_row, masked)
        elif mode is AutoresetMode.SAME_STEP:
            info = self._restart(ended, masked)
        else:
            info = self._info(self._every_row, masked) | self._scores(ended)
        self._show(moved=~ended if mode is AutoresetMode.SAME_STEP else True)
        return batch.observe(), rewards, ended, np.zeros(self.num_envs, np.bool_), info

    def render(self) -> tuple[Any, ...] | None:
        """One frame for each row."""
        if self._viewer is None:
            gymnasium.logger.warn("render() needs a render_mode, given when the env is made")
            return None
        self._batch.require_start()
        return tuple(self._viewer.render(row) for row in range(self.num_envs))

    def _show(self, moved: bool | Array) -> None:
        if self._viewer:
            self._viewer.follow(self._batch.games, moved)

    def _info(self, rows: Array, masked: Array) -> dict[str, Any]:
        masks = self._batch.masks()
        if rows is not self._every_row:
            masks[~rows] = 0
        return {
            "action_mask": masks,
            "_action_mask": rows.copy(),
            "illegal_action": masked,
            "_illegal_action": rows.copy(),
        }

    def _scores(self, ended: Array) -> dict[str, Any]:
        scores = self._batch.scores()
        return scores | {f"_{key}": ended.copy() for key in scores}

    def _restart(self, ended: Array, masked: Array) -> dict[str, Any]:
        """Deal the ended rows anew, and give the info that holds how they ended."""
        rows = np.flatnonzero(ended)
        final_obs = np.full(self.num_envs, None, object)
        for row, last in zip(rows, self._batch.encoder(self._batch.games[rows]), strict=True):
            final_obs[row] = last
        final_info = self._info(ended, masked & ended) | self._scores(ended)
        self._batch.reset(rows=rows)
        return self._info(self._every_row, masked & ~ended) | {
            "final_obs": final_obs,
            "_final_obs": ended.copy(),
            "final_info": final_info,
            "_final_info": ended.copy(),
        }

    def _check_reset_mask(self, mask: Any) -> Array:
        if mask is None:
            return self._every_row
        mask = np.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise ValueError(
                f"reset_mask must be bool with shape ({self.num_envs},), "
                f"not {mask.dtype} with shape {mask.shape}"
            )
        return np.array(mask)

    def _check_deals(self, deal: Any) -> DealList | None:
        if deal is None:
            return None
        if isinstance(deal, str) or not (isinstance(deal, Sequence) or np.ndim(deal)):
            one = DealList.of([deal])
            return DealList(one.codes.repeat(self.num_envs), one.written)
        deals = DealList.of(deal)
        if len(deals) != self.num_envs:
            raise ValueError(f"a list of deals must have {self.num_envs} entries, not {len(deals)}")
        return deals


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    if isinstance(mode, AutoresetMode):
        return mode
    modes = {each.name.lower().replace("_", "-"): each for each in AutoresetMode}
    for name, each in modes.items():
        if isinstance(mode, str) and mode.lower().replace("_", "-") in (name, each.value.lower()):
            return each
    return modes[checks.choice("autoreset_mode", mode, modes)]
