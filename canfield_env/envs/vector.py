"""The native vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from canfield_env.batch import Batch, ScoreArrays, StepArrays, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals
from canfield_env.envs.common import RENDER_FPS, EnvBase, check_options
from canfield_env.games import Games, games_of
from canfield_env.render.viewer import Viewer
from canfield_env.rules import RulesLike
from canfield_env.support import Array, checks

_RENDER_MODES = ("ansi", "rgb_array")


class _Outputs(StepArrays):
    """One set of the arrays that a step gives out."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.size)
        self.observations = np.empty((batch.size, *batch.encoder.shape), batch.encoder.dtype)
        self.masks = np.empty((batch.size, batch.actions), np.int8)
        self.truncated = np.empty(batch.size, np.bool_)
        self.rows = np.empty((2, batch.size), np.bool_)
        self.info = {
            "action_mask": self.masks,
            "_action_mask": self.rows[0],
            "illegal_action": self.masked,
            "_illegal_action": self.rows[1],
        }
        self.scores: ScoreArrays | None = None  # made once a game ends


class CanfieldVectorEnv(EnvBase, VectorEnv[Any, Array, Array]):
    """Many games, stepped by one compiled loop.

    It takes the arguments of `CanfieldEnv`, and:

    Args:
        num_envs: the number of rows.
        autoreset_mode: an `AutoresetMode`, or `"next-step"`, `"same-step"` or `"disabled"`.
        threads: share the rows among so many threads. Results do not depend on it.
        copy: if False, each step reuses the arrays that the last one gave out.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": [*_RENDER_MODES],
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        rules: RulesLike = "classic",
        observation: str | None = None,
        reward: str = "cards",
        auto_draw: bool = False,
        on_illegal: str = "fallback",
        deals: Deals | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        memory: bool = True,
        privileged: bool = False,
        layout: str = "array",
        infos: str = "last",
        max_episode_steps: int | None = None,
        threads: int = 1,
        copy: bool = True,
        actions: str = "piles",
    ) -> None:
        self._viewer = None
        batch = Batch(
            size=num_envs,
            rules=rules,
            observation=observation,
            reward=reward,
            auto_draw=auto_draw,
            on_illegal=on_illegal,
            deals=deals,
            memory=memory,
            threads=threads,
            actions=actions,
        )
        spaces = self._set_up(batch, privileged, layout, infos, max_episode_steps)
        self._copy = checks.flag("copy", copy)
        self._kept: _Outputs | None = None
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        if render_mode is not None:
            mode = checks.choice("a vector env's render_mode", render_mode, _RENDER_MODES)
            self._viewer = Viewer(mode, self.rules, RENDER_FPS)
        self.render_mode = render_mode
        self.num_envs = self._batch.size
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ages = np.zeros(self.num_envs, np.int64)  # counted only if there is a limit

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": None}  # a copy's views would no longer share their memory

    @property
    def batch(self) -> Batch:
        """The games themselves, for our own training to save and restore. It is not public."""
        return self._batch

    @property
    def games(self) -> Games:
        """A copy of the games in play. It knows the hidden cards, so it is not for fair agents."""
        self._batch.require_start()
        return games_of(self._batch.games, self.rules, self.actions).copy()

    def action_masks(self) -> NDArray[np.bool_]:
        """Which actions are legal: bool, (num_envs, actions)."""
        return self._batch.masks().view(np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Deal every row anew, or those of `options["reset_mask"]`.

        An integer seed gives each row an unrelated stream; a list of seeds gives those of single
        envs. `options["deal"]` is one deal for all rows, or a sequence with one for each.
        `options["game"]` is likewise a `Game` or a `Games` to start from.
        """
        given = check_options(options, ("deal", "game", "reset_mask"))
        chosen = self._check_reset_mask(given.get("reset_mask"))
        deals, games = self._check_deals(given.get("deal")), self._given_games(given)
        rows = None if chosen.all() else np.flatnonzero(chosen)
        if rows is not None and not self._batch.started:
            raise RuntimeError("the first reset must reset every row")
        seeds = None if np.ndim(seed) == 0 else self._batch.check_seeds(seed)  # type: ignore[arg-type]
        if seed is not None and seeds is None:
            super().reset(seed=check_seed(seed))
        self._batch.seed(self._seed_from_np_random(), seeds, rows)
        self._batch.reset(deals, rows, games)
        if self._max_steps:
            self._ages[chosen] = 0
        self._show(moved=False)
        out = self._outputs()
        out.masked[:] = False
        self._batch.observe(out.observations)
        return self._observed(out), self._only(chosen, self._info(out, with_scores=False))

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        batch, out = self._batch, self._outputs()
        restarts = self.autoreset_mode is AutoresetMode.NEXT_STEP
        starting = batch.ended() if self._max_steps else None
        masked = batch.step(actions, "restart" if restarts else "refuse", out, out.observations)
        self._steps += batch.size
        if masked:
            self._illegal.add(masked, self._steps, self.actions)
        if starting is None:
            out.truncated.fill(False)
        else:
            self._ages = (self._ages + 1) * ~starting
            np.greater_equal(self._ages, self._max_steps or 0, out=out.truncated)
            batch.cut_short(out.truncated)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            done = out.ended | out.truncated
            final = self._restart(done, out) if done.any() else {}
            self._show(moved=~done)
            info = self._info(out, with_scores=False) | final
        else:
            self._show(moved=True)
            info = self._info(out, with_scores=bool(np.count_nonzero(out.ended)))
            if starting is not None and not self._full_infos and out.truncated.any():
                info |= self._scores_of(out.ended | out.truncated)
        return self._observed(out), out.rewards, out.ended, out.truncated, info

    def close_extras(self, **_: Any) -> None:
        if self._steps:
            self._illegal.report(self._steps, self.actions)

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

    def _outputs(self) -> _Outputs:
        if self._copy:
            return _Outputs(self._batch)
        self._kept = self._kept or _Outputs(self._batch)
        return self._kept

    def _observed(self, out: _Outputs) -> Any:
        seen = out.observations
        return self._layout.wrap(seen, self._batch.masks()) if self._layout else seen

    def _info(self, out: _Outputs, with_scores: bool) -> dict[str, Any]:
        batch, info = self._batch, out.info.copy()
        batch.masks(out.masks)
        out.rows.fill(True)
        if with_scores or self._full_infos:
            out.scores = out.scores or ScoreArrays(batch.size)
            if batch.write_scores(out.scores, self._full_infos):
                info |= out.scores.info
        if self._privileged:
            info["state"], info["_state"] = batch.state(), np.ones(batch.size, np.bool_)
        return info

    def _scores_of(self, rows: Array) -> dict[str, Any]:
        """The scores of these rows, even if their games were cut short."""
        scores = ScoreArrays(self.num_envs)
        self._batch.write_scores(scores, running_too=True)
        return self._only(rows, scores.info)

    @staticmethod
    def _only(rows: Array, info: dict[str, Any]) -> dict[str, Any]:
        """The info with nothing in the other rows, as Gymnasium's vector envs give it."""
        kept = np.flatnonzero(rows)
        for values in info.values():
            entries = values[kept]
            values.fill(0)
            values[kept] = entries
        return info

    def _restart(self, done: Array, out: _Outputs) -> dict[str, Any]:
        """Deal these rows anew, and give the entries of the info that hold how they ended."""
        batch, rows, last = self._batch, np.flatnonzero(done), _Outputs(self._batch)
        last.masked[:], out.masked[rows] = out.masked, False
        final_info = self._only(done, self._info(last, with_scores=False)) | self._scores_of(done)
        final_obs = np.full(self.num_envs, None, object)
        for row, seen in zip(rows, out.observations[rows], strict=True):
            final_obs[row] = self._layout.wrap(seen, last.masks[row]) if self._layout else seen
        batch.reset(rows=rows)
        out.observations[rows] = batch.encoder(batch.games[rows])
        if self._max_steps:
            self._ages[rows] = 0
        return {
            "final_obs": final_obs,
            "_final_obs": done,
            "final_info": final_info,
            "_final_info": done.copy(),
        }

    def _check_reset_mask(self, mask: Any) -> Array:
        if mask is None:
            return np.ones(self.num_envs, np.bool_)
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
