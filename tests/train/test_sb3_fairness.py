"""Wrappers of a Stable-Baselines3 model that read hidden cards, or draw global random numbers."""

import random
import zlib

import gymnasium
import numpy as np
import pytest
import torch

from canfield_agents import (
    TRACKS,
    evaluate,
)
from canfield_env import Deal, Game
from canfield_train import from_sb3
from tests.train.sb3_helpers import (
    CARD_ACTIONS,
    DEALS,
    cards,
    cards_in_its_own_env,
    envs,
    games,
    model_on,
    transformed,
)

pytestmark = pytest.mark.filterwarnings("ignore:A masked action")


class Peeking(gymnasium.Wrapper):
    """From a given step on, what it shows depends on the hidden cards."""

    def __init__(self, env, door, start):
        super().__init__(env)
        self.door, self.start, self.steps = door, start, 0

    def reset(self, **keywords):
        (seen, info), self.steps = self.env.reset(**keywords), 0
        return self.shown(seen, info), info

    def step(self, action):
        (seen, *rest, info), self.steps = self.env.step(action), self.steps + 1
        return self.shown(seen, info), *rest, info

    def shown(self, seen, info):
        if self.steps < self.start:
            return seen
        if self.door == "game":
            return np.roll(seen, sum(map(ord, "".join(self.env.unwrapped.game.reserve[:1]))))
        return np.roll(seen, zlib.crc32(info["state"].tobytes()))


@pytest.mark.parametrize("keywords", [{}, CARD_ACTIONS], ids=["piles", "cards"])
@pytest.mark.parametrize(("door", "start"), [("game", 0), ("state", 0), ("state", 3)])
def test_model_that_is_shown_hidden_cards_is_not_fair(keywords, door, start):
    model = model_on(envs(lambda env: Peeking(env, door, start), privileged=True, **keywords))
    results = evaluate(model, deals=DEALS)
    assert (results.fair, results.foundation_cards.tolist()) == (False, cards_in_its_own_env(model))


def test_track_refuses_a_model_that_is_shown_hidden_cards():
    model = model_on(envs(lambda env: Peeking(env, "state", 0), privileged=True, **CARD_ACTIONS))
    with pytest.raises(ValueError, match=r"fair|hidden"):
        TRACKS["moves"].task(seed=0, steps=16).validate(model, 5)


def test_wrapper_that_is_called_fair_never_gets_the_hidden_cards():
    class Late(gymnasium.Wrapper):
        """It peeks after the trial, and shows nothing of it."""

        peeks = []  # noqa: RUF012

        def reset(self, **keywords):
            seen, info = self.env.reset(**keywords)
            self.peeks.append((self.env.unwrapped.game.stock, info["state"].tolist()))
            return seen, info

    agent = from_sb3(model_on(envs(Late, privileged=True)))
    first, second, *others = str(Deal.from_number(1)).split()
    Late.peeks.clear()
    assert evaluate(agent, deals=[1, " ".join([second, first, *others])]).fair
    assert Late.peeks[0] == Late.peeks[1]
    assert Late.peeks[0][0] != Game(1).stock


NOISES = {
    "numpy": lambda: np.random.randint(99),
    "python": lambda: random.randrange(99),
    "torch": lambda: int(torch.randint(99, ())),
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_games_behind_global_noise_repeat_whatever_the_blocks(noise):
    agent = from_sb3(model_on(envs(transformed(lambda seen: np.roll(seen, noise())))))
    before = torch.get_rng_state()
    assert (games(agent), agent.fair) == (games(agent, games_at_once=2), True)
    assert torch.equal(torch.get_rng_state(), before)


def test_global_noise_that_the_trial_missed_is_refused_unless_games_are_alone():
    class Noisy(gymnasium.ObservationWrapper):
        is_on = False

        def observation(self, seen):
            return np.roll(seen, random.randrange(9)) if self.is_on else seen

    agent, Noisy.is_on = from_sb3(model_on(envs(Noisy))), True
    with pytest.raises(ValueError, match="games_at_once=1"):
        cards(agent)
    assert cards(agent, games_at_once=1) == cards(agent, games_at_once=1)
