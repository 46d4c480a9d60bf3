"""Stable-Baselines3 on our envs."""

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecVideoRecorder

from canfield_agents import evaluate
from canfield_env import CanfieldEnv, Game
from canfield_train import make_sb3_env
from tests.helpers import IDS, OBSERVATIONS, random_legal

SMALL = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0, "device": "cpu"}
pytestmark = pytest.mark.filterwarnings("ignore:A masked action")
torch.set_num_threads(1)


@pytest.mark.filterwarnings("ignore:Your observation.*unconventional shape")  # of `cards`
@pytest.mark.filterwarnings("error::UserWarning:stable_baselines3")
@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("env_id", IDS)
def test_sb3s_checker_passes(env_id, observation):
    check_env(gymnasium.make(env_id, observation=observation))


@pytest.mark.filterwarnings("ignore:Your observation.*unconventional shape")
@pytest.mark.filterwarnings("error::UserWarning:stable_baselines3")
@pytest.mark.parametrize("observation", ["cards", "piles"])
@pytest.mark.parametrize("env_id", IDS)
def test_sb3s_checker_passes_with_actions_that_name_a_card(env_id, observation):
    check_env(gymnasium.make(env_id, observation=observation, actions="cards"))


def test_stock_maskable_ppo_learns_with_actions_that_name_a_card():
    env = make_sb3_env(num_envs=64, observation="cards", actions="cards", on_illegal="raise")
    settings = {"n_steps": 16, "batch_size": 256, "n_epochs": 2, "learning_rate": 3e-3}
    model = MaskablePPO("MlpPolicy", env, **SMALL | settings)
    before = evaluate(model, deals=range(500), deterministic=False).summary["mean_cards"]
    model.learn(12_000)
    assert evaluate(model, deals=range(500)).summary["mean_cards"] > before + 0.5


def strict_env():
    return gymnasium.make("canfield_env:Canfield-v0", on_illegal="raise")


@pytest.mark.parametrize(
    "make",
    [
        strict_env,
        pytest.param(
            lambda: SubprocVecEnv(
                [lambda: gymnasium.make("canfield_env:Canfield-v0", on_illegal="raise")] * 2,
                "fork",
            ),
            marks=pytest.mark.slow,
        ),
        lambda: make_sb3_env("Canfield-v0", 4, on_illegal="raise"),
    ],
    ids=["plain", "subprocess", "native"],
)
def test_stock_maskable_ppo_finds_the_masks(make):
    env = make()
    assert MaskablePPO("MlpPolicy", env, **SMALL).learn(128).num_timesteps == 128
    env.close()


@pytest.mark.parametrize(
    "keywords",
    [
        {"reward": "money"},
        {"layout": "dict", "infos": "full", "max_episode_steps": 50},
        {"observation": "cards", "memory": False, "privileged": True, "max_episode_steps": 70},
        {"observation": "cards", "actions": "cards"},
    ],
)
def test_vec_env_equals_dummy_vec_env(keywords):
    ours = make_sb3_env("Canfield-v0", 1, copy=False, **keywords)
    theirs = DummyVecEnv([lambda: Monitor(CanfieldEnv(**keywords))])
    for env in (ours, theirs):
        env.seed(4)
    last = [ours.reset(), theirs.reset()]
    rng, endings = np.random.default_rng(0), 0
    for _ in range(400):
        masks = [np.stack(env.env_method("action_masks")) for env in (ours, theirs)]
        np.testing.assert_array_equal(*masks)
        actions = random_legal(rng, masks[0])
        (*mine, (info,)), (*expected, (their_info,)) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(mine, expected)
        np.testing.assert_equal(*last)  # which this step must have left alone
        last = mine[0], expected[0]
        if "episode" in their_info:
            their_info["episode"]["t"] = info["episode"]["t"]
        else:
            assert their_info.pop("TimeLimit.truncated") is False
        for each in (their_info, theirs.reset_infos[0]):
            each.pop("action_mask", None)
        np.testing.assert_equal([info, ours.reset_infos], [their_info, theirs.reset_infos])
        endings += mine[2][0]
    assert endings > 2


@pytest.mark.parametrize("is_native", [False, True])
def test_success_rate_counts_truncated_episodes(is_native):
    single = gymnasium.make("canfield_env:Canfield-v0", max_episode_steps=4)
    monitored = Monitor(single, info_keywords=("is_success",))
    env = make_sb3_env(max_episode_steps=4) if is_native else monitored
    model = MaskablePPO("MlpPolicy", env, **SMALL).learn(32)
    assert list(model.ep_success_buffer) == [False] * 8


def test_vec_env_answers_as_dummy_vec_env_does(tmp_path):
    def answers(env):
        np.random.seed(0)
        seed, *_ = env.seed()
        env.set_options({"game": Game(3)})
        env.reset()
        recorder = VecVideoRecorder(env, str(tmp_path), lambda step: False)
        frames = env.env_method("render"), env.env_method("render", indices=1), env.render()
        wrappers = [env.env_is_wrapped(each) for each in (Monitor, gymnasium.wrappers.TimeLimit)]
        return seed, recorder.frames_per_sec, frames, wrappers

    theirs = DummyVecEnv([lambda: Monitor(CanfieldEnv(render_mode="rgb_array"))] * 2)
    np.testing.assert_equal(
        answers(make_sb3_env(num_envs=2, render_mode="rgb_array")), answers(theirs)
    )


def test_vec_env_seeds_the_next_reset_only_and_reuses_no_array():
    env = make_sb3_env("canfield_env:Canfield-v0", 3)
    env.seed(1)
    first = env.reset()
    kept = first.copy()
    env.step(np.zeros(3, int))
    assert (env.reset() != kept).any()
    env.seed(1)
    np.testing.assert_equal([first, env.reset()], [kept, kept])


def test_vec_env_answers_for_attributes_options_and_deals():
    env = make_sb3_env("CanfieldRelaxed-v0", 2)
    assert (env.has_attr("action_masks"), env.has_attr("nothing")) == (True, False)
    assert env.get_attr("action_space", [1]) == [gymnasium.spaces.Discrete(75)]
    env.set_options({"deal": 3})
    expected = env.reset()
    env.env_method("set_deals", [3])
    np.testing.assert_array_equal(env.reset(), expected)
