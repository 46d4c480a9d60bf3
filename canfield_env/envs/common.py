"""What the single and the vector env share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from canfield_env.batch import Batch
from canfield_env.deals.files import Deals
from canfield_env.deals.held_out import Spans
from canfield_env.envs.illegal_actions import IllegalActions
from canfield_env.envs.layouts import LAYOUTS
from canfield_env.games import records_under
from canfield_env.observations import Encoder
from canfield_env.rules import Rules
from canfield_env.support import Array, checks

RENDER_FPS = 4


class EnvBase:
    """The keywords and methods that the single and the vector env have in common."""

    np_random: Any
    np_random_seed: Any
    _max_steps: int | None = None  # no limit
    _steps = 0  # in all its episodes

    def _set_up(
        self, batch: Batch, privileged: bool, layout: str, infos: str, max_episode_steps: int | None
    ) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """Gives one game's observation space and action space."""
        self._batch, self._illegal = batch, IllegalActions()
        self._privileged = checks.flag("privileged", privileged)
        self._layout = LAYOUTS[checks.choice("layout", layout, LAYOUTS)]
        self._full_infos = checks.choice("infos", infos, ("last", "full")) == "full"
        if max_episode_steps is not None and max_episode_steps != -1:  # as gymnasium.make has it
            self._max_steps = checks.integer("max_episode_steps", max_episode_steps, 1, 2**62)
        self._seeded_from: np.random.Generator | None = None
        box = box_of(batch.encoder)
        space = box if self._layout is None else self._layout.space(box, batch.actions)
        return space, spaces.Discrete(batch.actions)

    @property
    def rules(self) -> Rules:
        return self._batch.rules

    @property
    def memory(self) -> bool:
        return self._batch.encoder.memory

    @property
    def auto_draw(self) -> bool:
        return bool(self._batch.episodes["auto_draw"][0])

    @property
    def actions(self) -> str:
        """`"piles"` or `"cards"`."""
        return self._batch.encoder.actions

    @property
    def keywords(self) -> dict[str, Any]:
        """What `CanfieldEnv` takes to give an agent the same game, and to show it the same way."""
        return {
            "rules": self.rules,
            "observation": self._batch.encoder.name,
            "reward": self._batch.reward,
            "auto_draw": self.auto_draw,
            "memory": self.memory,
            "actions": self.actions,
            "privileged": self._privileged,
            "layout": next(name for name, each in LAYOUTS.items() if each == self._layout),
            "infos": "full" if self._full_infos else "last",
        }

    def set_deals(self, deals: Deals | None) -> None:
        """Draw later games from these deals or this file; None means all training deals again."""
        self._batch.set_deals(deals)

    @property
    def held_out_deals(self) -> Spans | None:
        """The test and validation deals among those that it was given; None if it was given none.

        :meta private:
        """
        return self._batch.held_out

    def _seed_from_np_random(self) -> int | None:
        """The seed of a reset that was given none, or None if the streams go on."""
        if self.np_random_seed == -1:  # the user has assigned a generator
            return int(self.np_random.integers(2**63))
        is_new, self._seeded_from = self.np_random is not self._seeded_from, self.np_random
        return self.np_random_seed if is_new else None

    def _given_games(self, options: Mapping[str, Any]) -> Array | None:
        """The records of `options["game"]`, one for each row."""
        if options.get("game") is None:
            return None
        if options.get("deal") is not None:
            raise ValueError("give the reset option deal or game, not both")
        records, size = records_under(self.rules, options["game"]), self._batch.size
        if len(records) not in (1, size):
            raise ValueError(f"the option game must hold {size} game(s), not {len(records)}")
        return np.resize(records, size)


def box_of(encoder: Encoder) -> spaces.Box:
    return spaces.Box(np.zeros_like(encoder.high), encoder.high, dtype=encoder.dtype.type)


def check_options(options: Any, known: tuple[str, ...]) -> Mapping[str, Any]:
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a dict, not {checks.brief(options)}")
    for key in options:
        checks.choice("a reset option", key, known)
    return options
