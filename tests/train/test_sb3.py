"""Stable-Baselines3 on our envs, and its models as our agents."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecVideoRecorder

from canfield_agents import evaluate, load
from canfield_env import CanfieldEnv, Game
from canfield_train import Settings, from_sb3, make_sb3_env
from canfield_train.ppo.model import has_bfloat16, model_arguments, quick_model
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


def strict_env():
    return gymnasium.make("canfield_env:Canfield-v0", on_illegal="raise")


@pytest.mark.parametrize(
    "make",
    [
        strict_env,
        pytest.param(
            lambda: SubprocVecEnv(
                [lambda: gymnasium.make("canfield_env:Canfield-v0", on_illegal="raise")] * 2
            ),
            marks=pytest.mark.slow,
        ),
        lambda: make_sb3_env("Canfield-v0", 4, on_illegal="raise"),
    ],
    ids=["plain", "subprocess", "native"],
)
def test_stock_maskable_ppo_finds_the_masks(make):
    env = make()
    assert MaskablePPO("MlpPolicy", env, **SMALL).learn(256).num_timesteps == 256
    env.close()


@pytest.mark.parametrize(
    "keywords",
    [
        {"reward": "money"},
        {"layout": "dict", "infos": "full", "max_episode_steps": 50},
        {"observation": "cards", "memory": False, "privileged": True, "max_episode_steps": 70},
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


def test_quick_policy_computes_what_the_stock_one_does():
    settings = Settings(
        observation="features", num_envs=4000, n_steps=1, batch_size=4000, bfloat16=False
    )
    env = make_sb3_env(num_envs=4000, deals=[8])
    quick = quick_model(settings, env, torch.Generator().manual_seed(0)).policy
    quick.action_net.bias.data = torch.linspace(-1, 1, 27)
    stock = MaskablePPO("MlpPolicy", env, **model_arguments(settings)).policy
    stock.load_state_dict(quick.state_dict())
    observations, masks = (
        torch.tensor(env.reset()),
        np.tile(np.isin(range(27), [3, 9, 25]), (4000, 1)),
    )
    with torch.no_grad():
        actions, values, log_probs = quick(observations, action_masks=masks)
        expected = stock.evaluate_actions(observations, actions, masks)
        torch.testing.assert_close(quick.evaluate_actions(observations, actions, masks), expected)
    torch.testing.assert_close((values, log_probs), expected[:2])
    assert set(actions.tolist()) == {3, 9, 25}
    for action in (3, 9, 25):
        chosen = actions == action
        assert chosen.numpy().mean() == pytest.approx(log_probs[chosen][0].exp().item(), abs=0.03)


@pytest.mark.parametrize(
    ("make", "observation"),
    [
        (lambda env: MaskablePPO("MlpPolicy", env, **SMALL), "lookahead"),
        (lambda env: PPO("MlpPolicy", env, **SMALL), "piles"),
        (lambda env: RecurrentPPO("MlpLstmPolicy", env, **SMALL), "features"),
        (lambda env: DQN("MlpPolicy", env, buffer_size=100, seed=0, device="cpu"), "features"),
    ],
    ids=["maskable", "plain", "recurrent", "dqn"],
)
def test_model_plays_live_and_from_its_zip_as_it_does_in_the_env(make, observation, tmp_path):
    env = CanfieldEnv(observation=observation)
    model = make(env)
    model.save(tmp_path / "model.zip")
    expected = []
    for deal in range(6):
        (seen, _), memory, ended = env.reset(options={"deal": deal}), None, False
        while not ended:
            masks = {"action_masks": env.action_masks()} if isinstance(model, MaskablePPO) else {}
            action, memory = model.predict(seen, memory, deterministic=True, **masks)
            seen, _, ended, _, info = env.step(action)
        expected.append(info["foundation_cards"])
    for agent in (from_sb3(model), load(tmp_path / "model.zip")):
        assert agent.observation == observation
        assert evaluate(agent, deals=range(6)).foundation_cards.tolist() == expected


@pytest.mark.parametrize(
    ("env_id", "cause"), [("CartPole-v1", "wrong shape"), ("CanfieldRelaxed-v0", "other rules")]
)
def test_zip_for_something_else_says_what_differs(env_id, cause, tmp_path):
    PPO("MlpPolicy", gymnasium.make(env_id), **SMALL).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "model.zip", "classic")
    (tmp_path / "model.zip").write_bytes((tmp_path / "model.zip").read_bytes()[:-50])
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.zip")


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="only Linux lists the flags")
def test_bfloat16_is_found_without_torchs_help(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)  # as in older versions
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert has_bfloat16() == bool(flags & {"avx512_bf16", "amx_bf16"})
