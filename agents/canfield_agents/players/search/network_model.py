"""A trained network as the model of `rollout_search`."""

from typing import Any

import numpy as np

from canfield_agents.players.policy import PolicyAgent
from canfield_agents.players.search import steps
from canfield_agents.players.search.rollout_search import Prediction
from canfield_env import Games
from canfield_env.constants import CARD_ACTIONS, DECK
from canfield_env.games import records_under
from canfield_env.support import Array

_CANDIDATES = 6
_KEPT = np.dtype(
    [("actions", np.uint8, _CANDIDATES), ("logits", np.float32, _CANDIDATES), ("value", np.float64)]
)
_MOST_KEPT = 2**17  # positions, in about 40 MB
_HUGE = 1e30
_BATCH = 64  # so many observations stay in the processor's cache


class NetworkModel:
    """Rollouts meet the same positions again and again, so it keeps what the network said of each.

    That changes no result, since a position gets the same numbers in any batch.
    """

    def __init__(self, policy: PolicyAgent) -> None:
        critic = policy.critic()
        self._policy, self.discount = policy, critic.gamma
        # Whatever was rewarded, a win counts as many cards as it puts up.
        self._scale = (DECK - 1) / (critic.returns[DECK] - critic.returns[1] or 1)
        self._returns = self._scale * critic.returns
        self._kept: dict[bytes, bytes] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def predict(self, games: Games) -> Prediction:
        if len(self._kept) > _MOST_KEPT:
            self._kept = {}
        kept, keys = self._kept, games.keys().tolist()
        new = list({key: row for row, key in enumerate(keys) if key not in kept}.values())
        for first in range(0, len(new), _BATCH):
            rows = new[first : first + _BATCH]
            kept.update(zip([keys[row] for row in rows], self._ask(games[rows]), strict=True))
        said = np.frombuffer(b"".join([kept[key] for key in keys]), _KEPT)
        return Prediction(said["actions"].astype(np.int64), said["logits"], said["value"])

    def _ask(self, games: Games) -> Any:
        """The bytes of a _KEPT for each game."""
        logits, values = self._policy.predict(games.observe(self._policy.observation))
        is_step = np.zeros(logits.shape, np.bool_)
        steps.mark_steps(_records(games), is_step, _room())
        logits = np.where(is_step, logits.clip(-_HUGE, _HUGE), -np.inf)
        best = np.argsort(-logits, axis=1, kind="stable")[:, :_CANDIDATES]
        logits = logits[np.arange(len(games))[:, None], best]
        said = np.empty(len(games), _KEPT)
        said["actions"], said["logits"] = best, logits - logits[:, :1].clip(min=-_HUGE)
        said["value"] = self._scale * values
        return said.view((np.void, _KEPT.itemsize)).tolist()

    def step(self, games: Games, actions: Array) -> Array:
        before = self._returns[games.foundation_cards]
        steps.play_steps(_records(games), np.ascontiguousarray(actions), _room())
        rewards: Array = self._returns[games.foundation_cards] - before
        return rewards

    def determinize(self, games: Games, seeds: Array, numbers: Array) -> Games:
        shuffled = games.copy()
        steps.shuffle(_records(shuffled), seeds, numbers)
        return shuffled


def at_choices(games: Games) -> Games:
    """Copies of games with either kind of action, played on until each has a choice of steps."""
    games = Games.from_games(games, "cards")
    steps.play_to_choices(_records(games), _room())
    return games


def _records(games: Games) -> Array:
    return records_under(games.rules, games)


def _room() -> Array:
    """For a kernel's list of steps."""
    return np.empty(CARD_ACTIONS, np.int64)
