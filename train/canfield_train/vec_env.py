"""The native Stable-Baselines3 VecEnv."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from canfield_env import CanfieldVectorEnv
from canfield_env.batch import check_seed
from canfield_env.engine.rules.state import Array
from canfield_env.rules import ENV_IDS
from canfield_env.support import checks


class CanfieldVecEnv(VecEnv):
    """The vector env in SB3's terms: rows restart in the same step, and infos are a list.

    A game's last info has `terminal_observation` and, as from SB3's Monitor, `episode`.
    """

    def __init__(self, env: CanfieldVectorEnv) -> None:
        self._env, self.batch = env, env._batch
        self._actions: Any = None
        self._seed: int | None = None
        self._lengths = np.zeros(env.num_envs, np.int64)
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset. Every row gets an unrelated stream."""
        self._seed = None if seed is None else check_seed(seed)
        return [self._seed] * self.num_envs

    def reset(self) -> Array:
        options = dict(self._options[0])
        if any(each.keys() != options.keys() for each in self._options):
            raise ValueError("give the same reset options for every row")
        rows = {key: [each[key] for each in self._options] for key in options}
        observations, _ = self._env.reset(seed=self._seed, options=rows)
        self._seed, self._lengths[:] = None, 0
        self._reset_options()
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        batch = self.batch
        rewards, ended, masked = batch.step(self._actions)
        self._lengths += 1
        infos: list[dict[str, Any]] = [{"illegal_action": each} for each in masked.tolist()]
        rows = np.flatnonzero(ended)
        if len(rows):
            lasts = batch.encoder(batch.games[rows])
            paid, lengths = batch.episodes["paid"][rows].tolist(), self._lengths[rows].tolist()
            for at, (row, info) in enumerate(zip(rows, batch.last_infos(rows), strict=True)):
                infos[row] |= info | {
                    "terminal_observation": lasts[at],
                    "TimeLimit.truncated": False,
                    "episode": {"r": paid[at], "l": lengths[at]},
                }
            self._lengths[rows] = 0
            batch.reset(rows=rows)
        self._env._show(moved=~ended)
        return batch.observe(), rewards.astype(np.float32), ended, infos

    def action_masks(self) -> Array:
        """Which actions are legal: bool, (num_envs, actions)."""
        return self._env.action_masks()

    def set_deals(self, deals: Any) -> None:
        """Draw later games from these deals or this file; None means all training deals again."""
        self._env.set_deals(deals)

    def get_images(self) -> Sequence[Array | None]:
        return self._env.render() or [None] * self.num_envs

    def close(self) -> None:
        self._env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        single = f"single_{attr_name}" if attr_name.endswith("_space") else attr_name
        return [getattr(self._env, single)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all_rows(indices, f"set {attr_name}")
        setattr(self._env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        if method_name == "action_masks":
            masks = self.action_masks()
            return masks if indices is None else masks[list(self._get_indices(indices))]
        self._require_all_rows(indices, f"call {method_name}")
        return [getattr(self._env, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _require_all_rows(self, indices: VecEnvIndices, what: str) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError(f"the rows are one env, so you cannot {what} for only some of them")


def make_sb3_env(env_id: str = "Canfield-v0", num_envs: int = 1, **kwargs: Any) -> CanfieldVecEnv:
    """A Stable-Baselines3 VecEnv with action masks. It takes the keywords of `gymnasium.make`."""
    name = env_id.removeprefix("canfield_env:") if isinstance(env_id, str) else env_id
    preset = ENV_IDS[checks.choice("env_id", name, ENV_IDS)]
    keywords = {"rules": preset, **kwargs}
    return CanfieldVecEnv(CanfieldVectorEnv(num_envs, autoreset_mode="same-step", **keywords))
