"""What stands under a model's wrappers in an evaluation: envs that play one given game each."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from canfield_env import CanfieldEnv, Game
from canfield_env.engine.games import shuffle_unseen
from canfield_env.game import game_from_records, records_of
from canfield_env.observations import Encoder, revealed

_MOST_RESETS = 100
_MOST_IDLE_STEPS = 1000  # that wrappers may swallow in a row, before the game counts as given up


def with_unseen_shuffled(game: Game) -> Game:
    """A copy that depends only on what the player knows."""
    records = records_of(game)
    shuffle_unseen(records, 0)
    return game_from_records(records, game.rules)


class RecordingEnv(CanfieldEnv):
    """Deals one game whatever it is asked for, and notes the actions that reach it.

    If it `hides_cards`, its `game` and `info["state"]` have the unseen cards shuffled.

    Attributes:
        chosen: those actions, as they were played.
        replaced: which of its choices, from 0, were illegal. A forced move is no choice.
        has_begun: the model has seen the game, so a reset now ends it.
        has_ended: nothing more is noted.
    """

    def __init__(self, game: Game, keywords: dict[str, Any], hides_cards: bool) -> None:
        keywords = keywords | {"rules": game.rules}
        CanfieldEnv.__init__(self, **keywords)
        self._start, self._resets, self._choices = game, 0, 0
        self._hides_cards = hides_cards
        self.chosen: list[int] = []
        self.replaced: list[int] = []
        self.has_begun = self.has_ended = self._is_forfeit = False

    @property
    def game(self) -> Game:
        return with_unseen_shuffled(super().game) if self._hides_cards else super().game

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._resets += 1
        if self._resets > _MOST_RESETS:
            raise ValueError(
                "a wrapper keeps asking for another deal, but an evaluation plays every deal: "
                "give an env without that wrapper as env="
            )
        self.has_ended = self.has_begun
        if not self.has_begun:
            self.chosen, self.replaced, self._choices, self._is_forfeit = [], [], 0, False
        observation, info = super().reset(seed=seed, options={"game": self._start})
        return observation, self._without_leak(info)

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        legal = CanfieldEnv.action_masks(self)
        is_replaced = self.actions == "piles" and 0 <= action < len(legal) and not legal[action]
        if is_replaced:  # as the env would, but its warnings are meant for a trainer
            action = int(legal.argmax())
        observation, reward, terminated, truncated, info = super().step(action)
        info["illegal_action"] |= is_replaced
        if not self.has_ended:
            if is_replaced and legal.sum() > 1:
                self.replaced.append(self._choices)
            self._choices += bool(legal.sum() > 1)
            self.chosen.append(int(action))
            self._is_forfeit = bool(legal.sum() > 1 and not legal[action])
            self.has_ended = terminated
        return observation, reward, terminated, truncated, self._without_leak(info)

    def _without_leak(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._hides_cards and "state" in info:
            info["state"] = Encoder("piles", self.rules)(revealed(records_of(self.game)))[0]
        return info

    def played_card_actions(self) -> list[int]:
        """Without a masked one, which forfeits, or a step in a game that was over at its start."""
        return self.chosen[: self._choices - self._is_forfeit]

    def played_moves(self) -> list[int]:
        """The game so far as a record has it."""
        steps = [np.array([action]) for action in self.chosen]
        return self._batch.all_actions(steps, records_of(self._start))[0]


class OneGameVecEnv(DummyVecEnv):
    """Each row plays one episode, and then rests at its last observation.

    Attributes:
        recorders: the env at the bottom of each row's wrappers.
        running: the rows that are still in play.
    """

    def __init__(
        self, envs: Sequence[gymnasium.Env[Any, Any]], recorders: Sequence[RecordingEnv]
    ) -> None:
        super().__init__([lambda env=env: env for env in envs])  # type: ignore[misc]
        self.recorders = recorders
        self.running: list[int] = []
        self._idle_steps = [0] * len(envs)
        self._masks: Any = None

    def begin(self, outermost: VecEnv, seeds: list[int]) -> Any:
        """Start the first rows from these seeds, and give the observations of `outermost`."""
        self._seeds[: len(seeds)] = seeds
        observations = outermost.reset()
        for recorder in self.recorders:
            recorder.has_begun = True
        self.running = [row for row in range(len(seeds)) if not self.recorders[row].has_ended]
        return observations

    def step_wait(self) -> Any:
        self.buf_rews[:] = 0
        self.running = [row for row in self.running if self._goes_on_after_step(row)]
        return self._obs_from_buf(), self.buf_rews.copy(), self.buf_dones.copy(), self.buf_infos

    def _goes_on_after_step(self, row: int) -> bool:
        recorder = self.recorders[row]
        before = len(recorder.chosen)
        observation, reward, terminated, truncated, info = self.envs[row].step(self.actions[row])
        self._save_obs(row, observation)
        self.buf_rews[row], self.buf_infos[row] = reward, info
        self._idle_steps[row] = self._idle_steps[row] + 1 if len(recorder.chosen) == before else 0
        is_stuck = self._idle_steps[row] >= _MOST_IDLE_STEPS
        return not (terminated or truncated or recorder.has_ended or is_stuck)

    def env_method(self, method_name: str, *arguments: Any, **keywords: Any) -> Any:
        """Most rows of a block rest for most of its steps, and their masks need not be asked."""
        if method_name != "action_masks" or keywords.get("indices") is not None:
            return super().env_method(method_name, *arguments, **keywords)
        if self._masks is None:
            self._masks = np.stack(super().env_method(method_name))
        elif self.running:
            self._masks[self.running] = super().env_method(method_name, indices=self.running)
        return self._masks.copy()
