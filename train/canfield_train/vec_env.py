"""The native Stable-Baselines3 VecEnv."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from canfield_env import CanfieldVectorEnv, Games, Outcome
from canfield_env.batch import SCORES, Batch, check_seed
from canfield_env.rules import ENV_IDS
from canfield_env.support import Array, checks


class CanfieldVecEnv(VecEnv):
    """The vector env in SB3's terms: rows restart in the same step, and infos are a list.

    A game's last info has `terminal_observation` and, as from SB3's Monitor, `episode`.
    """

    _keeps_games = False  # True between `go_on_from` and the next `reset`

    def __init__(self, env: CanfieldVectorEnv, has_full_infos: bool = False) -> None:
        self._is_full = has_full_infos
        self._env, self._started = env, time.time()
        self._actions: Any = None
        self._seed: int | None = None
        self._lengths = np.zeros(env.num_envs, np.int64)
        self._returns = np.zeros(env.num_envs)
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata["render_fps"] = env.metadata["render_fps"]

    @property
    def batch(self) -> Batch:
        return self._env.batch

    @property
    def games(self) -> Games:
        """A copy of the games in play, as the vector env gives it."""
        return self._env.games

    def at_start(self) -> Array:
        """Which rows are at the first step of a game."""
        starts: Array = self._lengths == 0
        return starts

    def snapshot(self) -> dict[str, Array]:
        return self.batch.snapshot() | {"lengths": self._lengths.copy()}

    def go_on_from(self, snapshot: dict[str, Array]) -> None:
        """Have the next `reset` give these games, from `snapshot`, and deal no new ones."""
        self.batch.restore(snapshot)
        self._lengths[:] = snapshot.get("lengths", 0)
        self._keeps_games, self._returns = True, self.batch.rewards_so_far()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset. Every row gets an unrelated stream."""
        self._seed = check_seed(super().seed(None)[0] if seed is None else seed)
        return [self._seed] * self.num_envs

    def reset(self) -> Any:
        if self._keeps_games:
            self._keeps_games, self._seed = False, None
            no_row = np.zeros(self.num_envs, np.bool_)
            return self._env.reset(options={"reset_mask": no_row})[0]
        observations, info = self._env.reset(seed=self._seed, options=self._reset_options_by_key())
        self._seed = None
        self._lengths[:] = self._returns[:] = 0
        self.reset_infos = _rows_of(info, slice(None), self._is_full)
        self.set_options(None)
        return observations

    def _reset_options_by_key(self) -> dict[str, Any]:
        keys = self._options[0].keys()
        if any(each.keys() != keys for each in self._options):
            raise ValueError("give the same reset options for every row")
        options: dict[str, Any] = {key: [each[key] for each in self._options] for key in keys}
        if "game" in options:  # a Games for all rows, or a Game for each
            games = Games(range(self.num_envs), self._env.rules)
            for row, given in enumerate(options["game"]):
                games[row] = given[row] if isinstance(given, Games) else given
            options["game"] = games
        return options

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_without_infos(self, actions: Array) -> tuple[Array, Array, Array]:
        """The observations, rewards and ends. A dict for each row costs more than its move."""
        observations, rewards, terminated, truncated, _ = self._env.step(actions)
        done = terminated | truncated
        self._lengths = np.where(done, 0, self._lengths + 1)
        self._returns = np.where(done, 0, self._returns + rewards)
        return observations, rewards.astype(np.float32), done

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self._env.step(self._actions)
        self._lengths += 1
        self._returns += rewards
        done = terminated | truncated
        infos, rows = _rows_of(info, slice(None), self._is_full), np.flatnonzero(done)
        lasts = _rows_of(info["final_info"], rows, self._is_full) if len(rows) else []
        for row, last in zip(rows.tolist(), lasts, strict=True):
            if type(last.get("outcome")) is int:
                last["outcome"] = Outcome(last["outcome"])
            self.reset_infos[row] = infos[row]
            infos[row] = last | {
                "terminal_observation": info["final_obs"][row],
                "TimeLimit.truncated": not terminated[row],
                "episode": {
                    "r": float(self._returns[row]),
                    "l": int(self._lengths[row]),
                    "t": round(time.time() - self._started, 6),
                },
            }
        self._lengths[rows], self._returns[rows] = 0, 0
        return observations, rewards.astype(np.float32), done, infos

    def action_masks(self) -> Array:
        """Which actions are legal: bool, (num_envs, actions)."""
        return self._env.action_masks()

    def set_deals(self, deals: Any) -> None:
        """Draw later games from these deals or this file; None means all training deals again."""
        self._env.set_deals(deals)

    def get_images(self) -> Sequence[Array | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(
                f"images need render_mode rgb_array, not {self.render_mode}", stacklevel=2
            )
            return [None] * self.num_envs
        return list(self._env.render() or ())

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
        if method_name == "render":
            frames = self._env.render() or [None] * self.num_envs
            return [frames[row] for row in self._get_indices(indices)]
        self._require_all_rows(indices, f"call {method_name}")
        return [getattr(self._env, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        """It does a Monitor's work, so SB3 need not warn that there is none."""
        return [issubclass(Monitor, wrapper_class) for _ in self._get_indices(indices)]

    def _require_all_rows(self, indices: VecEnvIndices, what: str) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError(f"the rows are one env, so you cannot {what} for only some of them")


def _rows_of(info: dict[str, Any], rows: Array | slice, is_full: bool) -> list[dict[str, Any]]:
    """A vector env's info as a dict for each of these rows, without the masks."""
    flags = info["illegal_action"][rows]
    infos = [{"illegal_action": each} for each in (flags if is_full else flags.tolist())]
    for key in (key for key in (*SCORES, "state") if key in info):
        values = info[key][rows]
        entries = values if is_full or key == "state" else values.tolist()
        for each, entry, is_there in zip(
            infos, entries, info[f"_{key}"][rows].tolist(), strict=True
        ):
            if is_there:
                each[key] = entry
    return infos


def make_sb3_env(env_id: str = "Canfield-v0", num_envs: int = 1, **kwargs: Any) -> CanfieldVecEnv:
    """Make a Stable-Baselines3 `VecEnv` on the native vector env, with action masks.

    It behaves like a `DummyVecEnv` of `Monitor`s, and is much quicker. But its infos hold no masks,
    `seed(n)` gives each row an unrelated stream, and `set_attr` and most methods apply to all rows.

    Args:
        env_id: `"CanfieldMoves-v0"` for card actions; for pile actions `"Canfield-v0"`,
            `"CanfieldCasino-v0"` or `"CanfieldRelaxed-v0"`.
        num_envs: the number of rows.
        kwargs: the keywords of `CanfieldVectorEnv`, such as `observation` and `actions`.
    """
    name = env_id.removeprefix("canfield_env:") if isinstance(env_id, str) else env_id
    keywords = ENV_IDS[checks.choice("env_id", name, ENV_IDS)] | kwargs
    if not checks.flag("copy", keywords.get("copy", True)):
        keywords["copy"] = True  # SB3 stores an observation only after the next step
    env = CanfieldVectorEnv(num_envs, autoreset_mode="same-step", **keywords)
    return CanfieldVecEnv(env, keywords.get("infos") == "full")
