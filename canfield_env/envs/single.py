"""The single environment."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from canfield_env.batch import Batch, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals
from canfield_env.engine.card_episodes import step_one_by_card
from canfield_env.engine.episodes import step_one
from canfield_env.envs.common import RENDER_FPS, EnvBase, check_options
from canfield_env.envs.time_limit import limit_of_make
from canfield_env.game import Game
from canfield_env.outcome import Outcome
from canfield_env.render.viewer import MODES, Viewer
from canfield_env.rules import RulesLike
from canfield_env.support import checks


class CanfieldEnv(EnvBase, gymnasium.Env[Any, int]):
    """One game of Canfield at a time.

    Args:
        rules: a `Rules`, its `to_dict()`, or `"classic"`, `"casino"` or `"relaxed"`.
        observation: `"piles"`, `"features"`, `"lookahead"` or `"cards"`. If None, `"cards"` with
            card actions and `"features"` with pile actions.
        reward: `"cards"`, `"win"` or `"money"`.
        auto_draw: make every draw that is the only legal action.
        on_illegal: `"fallback"` plays the lowest legal action for a masked one, or with
            `actions="cards"` forfeits the game; `"raise"` raises.
        deals: draw from these deals, or from this deal file, instead of from all training deals.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.
        memory: if False, observations show only the cards that lie face up now.
        privileged: put `piles` with every card shown into `info["state"]`.
        layout: `"array"`; or `"dict"`, `"rllib"` or `"tianshou"`, for a Dict with the mask.
        infos: `"last"` has the scores in a game's last info only, and `"full"` in every one.
        max_episode_steps: truncate an episode after so many steps, with its scores so far.
        actions: `"piles"` moves the top of a pile. `"cards"` names a card, and the env makes the
            draws that bring it up and every move that can cost nothing. That needs the observation
            `"cards"` or `"piles"`, and `auto_draw` then makes no difference.

    A copy or pickle of the env knows the hidden cards.
    """

    metadata: dict[str, Any] = {"render_modes": [*MODES], "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(
        self,
        rules: RulesLike = "classic",
        observation: str | None = None,
        reward: str = "cards",
        auto_draw: bool = False,
        on_illegal: str = "fallback",
        deals: Deals | None = None,
        render_mode: str | None = None,
        memory: bool = True,
        privileged: bool = False,
        layout: str = "array",
        infos: str = "last",
        max_episode_steps: int | None = None,
        actions: str = "piles",
    ) -> None:
        batch = Batch(
            1, rules, observation, reward, auto_draw, on_illegal, deals, memory, actions=actions
        )
        spaces = self._set_up(batch, privileged, layout, infos, max_episode_steps)
        self.observation_space, self.action_space = spaces
        self._last_step = self._max_steps or limit_of_make()
        # Whether it uses none of the keywords that add to a step's result.
        self._is_plain = not (self._layout or self._full_infos or privileged or self._last_step)
        self._viewer = None if render_mode is None else Viewer(render_mode, self.rules, RENDER_FPS)
        self._running = False
        self._age = 0  # steps in this episode, counted only if there is a limit
        self.render_mode = render_mode

    @property
    def game(self) -> Game:
        """A copy of the game in play. It knows the hidden cards, so it is not for fair agents."""
        return self._batch.game(0)

    def action_masks(self) -> NDArray[np.bool_]:
        """Which actions are legal, as MaskablePPO asks for it."""
        mask: NDArray[np.bool_] = self._batch.masks()[0].view(np.bool_)
        return mask

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Deal the stream's next game, or `options["deal"]`, or start from `options["game"]`.

        A deal is a number, a text or a `Deal`. A game is a `Game`, which is left as it is.
        """
        batch, given = self._batch, check_options(options, ("deal", "game"))
        games = self._given_games(given)
        deals = None if given.get("deal") is None else DealList.of([given["deal"]])
        if seed is not None:
            super().reset(seed=check_seed(seed))
        batch.seed(self._seed_from_np_random())
        batch.reset(deals, games=games)
        self._running, self._age = True, 0
        if self._viewer:
            self._viewer.follow(batch.games, moved=False)
        info = {"action_mask": batch.masks()[0], "illegal_action": False}
        return self._extended(batch.observe()[0], info), info

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        batch = self._batch
        if not self._running:
            batch.require_start()
            raise RuntimeError("the game is over: call reset() before the next step")
        if type(action) is np.int64:  # type: ignore[comparison-overlap]
            action = int(action)
        if type(action) is not int or not 0 <= action < batch.actions:
            action = checks.integer("action", action, 0, batch.actions - 1)
        if batch.strict and not batch.masks()[0, action]:
            raise ValueError(batch.illegal_message(0, action))
        mask = np.empty(batch.actions, np.int8)
        step = step_one_by_card if batch.encoder.actions == "cards" else step_one
        reward, ended, masked = step(batch.games, batch.episodes, action, batch.returns, mask)
        info: dict[str, Any] = {"action_mask": mask, "illegal_action": masked}
        self._steps += 1
        if ended:
            self._running = False
            info |= self._scores()
        if masked:
            self._illegal.add(1, self._steps, self.actions)
        if self._viewer:
            self._viewer.follow(batch.games, moved=True)
        if self._is_plain:
            return batch.encoder.first(batch.games), reward, ended, False, info
        self._age += 1
        is_cut = self._last_step is not None and self._age >= self._last_step
        if is_cut:
            info |= self._scores()
        truncated = is_cut and self._max_steps is not None  # or else a wrapper says so
        return self._extended(batch.observe()[0], info), reward, ended, truncated, info

    def _scores(self) -> dict[str, Any]:
        """Those of the game so far, as a last info has them."""
        scores = {key: each.item() for key, each in self._batch.scores(running_too=True).items()}
        return scores | {"outcome": Outcome(scores["outcome"])}

    def _give_up(self) -> tuple[float, dict[str, Any]]:
        """For the text env: end the episode, and give the reward still due and the scores."""
        batch, self._running = self._batch, False
        scores = self._scores()
        return float(batch.returns[scores["foundation_cards"]] - batch.rewards_so_far()[0]), scores

    def _extended(self, observation: NDArray[Any], info: dict[str, Any]) -> Any:
        """Add to the info what the keywords ask for, and give the observation in its layout."""
        if self._full_infos:
            info |= {key: each[0] for key, each in self._batch.scores(running_too=True).items()}
            for flag in ("illegal_action", "is_success"):
                # Gymnasium's wrappers take a numpy.bool for an object, which torch cannot hold.
                info[flag] = np.array(info[flag])
        if self._privileged:
            info["state"] = self._batch.state()[0]
        return self._layout.wrap(observation, info["action_mask"]) if self._layout else observation

    def render(self) -> Any:
        """Text for `ansi`, a uint8 (height, width, 3) array for `rgb_array`, else None."""
        if self._viewer is None:
            gymnasium.logger.warn("render() needs a render_mode, given when the env is made")
            return None
        self._batch.require_start()
        return self._viewer.render(0)

    def close(self) -> None:
        self._illegal.report(self._steps, self.actions)
        if self._viewer:
            self._viewer.close()
