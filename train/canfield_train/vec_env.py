"""The native Stable-Baselines3 VecEnv."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from canfield_env import CanfieldVectorEnv, Outcome
from canfield_env.batch import SCORES, Batch, check_seed
from canfield_env.rules import ENV_IDS
from canfield_env.support import checks
from canfield_env.support.arrays import Array


class CanfieldVecEnv(VecEnv):
    """The vector env in SB3's terms: rows restart in the same step, and infos are a list.

    A game's last info has `terminal_observation` and, as from SB3's Monitor, `episode`.
    """

    _keeps_games = False

    def __init__(self, env: CanfieldVectorEnv) -> None:
        self._env = env
        self._actions: Any = None
        self._seed: int | None = None
        self._lengths = np.zeros(env.num_envs, np.int64)
        self._returns = np.zeros(env.num_envs)
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._returns = self.batch.rewards_so_far()  # which the pickles of release 1.0 lack

    @property
    def batch(self) -> Batch:
        return self._env.batch

    def go_on_from(self, snapshot: dict[str, Array]) -> None:
        """Have the next `reset` give these games, from `batch.snapshot()`, and deal no new ones."""
        self.batch.restore(snapshot)
        self._keeps_games, self._returns = True, self.batch.rewards_so_far()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset. Every row gets an unrelated stream."""
        self._seed = None if seed is None else check_seed(seed)
        return [self._seed] * self.num_envs

    def reset(self) -> Array:
        if self._keeps_games:
            self._keeps_games, self._seed = False, None
            return self.batch.observe()
        options = dict(self._options[0])
        if any(each.keys() != options.keys() for each in self._options):
            raise ValueError("give the same reset options for every row")
        rows = {key: [each[key] for each in self._options] for key in options}
        observations, _ = self._env.reset(seed=self._seed, options=rows)
        self._seed, self._lengths[:], self._returns[:] = None, 0, 0
        self._reset_options()
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, _, info = self._env.step(self._actions)
        self._lengths += 1
        self._returns += rewards
        infos = [{"illegal_action": each} for each in info["illegal_action"].tolist()]
        rows = np.flatnonzero(ended)
        if len(rows):
            final = info["final_info"]
            columns = {key: final[key][rows].tolist() for key in ("illegal_action", *SCORES)}
            for at, row in enumerate(rows.tolist()):
                infos[row] = {key: values[at] for key, values in columns.items()} | {
                    "outcome": Outcome(columns["outcome"][at]),
                    "terminal_observation": info["final_obs"][row],
                    "TimeLimit.truncated": False,
                    "episode": {"r": float(self._returns[row]), "l": int(self._lengths[row])},
                }
            self._lengths[rows], self._returns[rows] = 0, 0
        return observations, rewards.astype(np.float32), ended, infos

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
