"""The single environment."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from canfield_env.batch import Batch, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals
from canfield_env.engine.episodes import step_one
from canfield_env.envs.common import RENDER_FPS, check_options, observation_space
from canfield_env.game import Game
from canfield_env.render.viewer import MODES, Viewer
from canfield_env.rules import Rules
from canfield_env.support import checks

Observation = NDArray[Any]


class CanfieldEnv(gymnasium.Env[Observation, int]):
    """One game of Canfield at a time.

    Args:
        rules: a `Rules`, or `"classic"`, `"casino"` or `"relaxed"`.
        observation: `"piles"`, `"features"` or `"lookahead"`.
        reward: `"cards"`, `"win"` or `"money"`.
        auto_draw: make every draw that is the only legal action.
        on_illegal: `"fallback"` plays the lowest legal action for a masked one; `"raise"` raises.
        deals: draw from these deals, or from this deal file, instead of from all training deals.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    A copy or pickle of the env knows the hidden cards.
    """

    metadata: dict[str, Any] = {"render_modes": [*MODES], "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(
        self,
        rules: Rules | str = "classic",
        observation: str = "features",
        reward: str = "cards",
        auto_draw: bool = False,
        on_illegal: str = "fallback",
        deals: Deals | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._batch = Batch(1, rules, observation, reward, auto_draw, on_illegal, deals)
        self._viewer = None if render_mode is None else Viewer(render_mode, self.rules, RENDER_FPS)
        self._running = False
        self.render_mode = render_mode
        self.observation_space = observation_space(self._batch.encoder)
        self.action_space = gymnasium.spaces.Discrete(self._batch.actions)  # type: ignore[assignment]

    @property
    def rules(self) -> Rules:
        return self._batch.rules

    @property
    def game(self) -> Game:
        """A copy of the game in play. It knows the hidden cards, so it is not for fair agents."""
        return self._batch.game(0)

    def set_deals(self, deals: Deals | None) -> None:
        """Draw later games from these deals or this file; None means all training deals again."""
        self._batch.set_deals(deals)

    def action_masks(self) -> NDArray[np.bool_]:
        """Which actions are legal, as MaskablePPO asks for it."""
        mask: NDArray[np.bool_] = self._batch.masks()[0].view(np.bool_)
        return mask

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Deal the stream's next game, or `options["deal"]`: a number, a text or a `Deal`."""
        batch, deal = self._batch, check_options(options, ("deal",)).get("deal")
        deals = None if deal is None else DealList.of([deal])
        if seed is not None:
            super().reset(seed=check_seed(seed))
        batch.reset(seed, deals)
        self._running = True
        if self._viewer:
            self._viewer.follow(batch.games, moved=False)
        return batch.observe()[0], {"action_mask": batch.masks()[0], "illegal_action": False}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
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
        reward, ended, masked = step_one(batch.games, batch.episodes, action, batch.returns, mask)
        info = {"action_mask": mask, "illegal_action": masked}
        if ended:
            self._running = False
            info.update(batch.last_infos([0])[0])
        if masked:
            batch.note_fallback()
        if self._viewer:
            self._viewer.follow(batch.games, moved=True)
        return batch.encoder(batch.games)[0], reward, ended, False, info

    def render(self) -> Any:
        """Text for `ansi`, a uint8 (height, width, 3) array for `rgb_array`, else None."""
        if self._viewer is None:
            gymnasium.logger.warn("render() needs a render_mode, given when the env is made")
            return None
        self._batch.require_start()
        return self._viewer.render(0)

    def close(self) -> None:
        if self._viewer:
            self._viewer.close()
