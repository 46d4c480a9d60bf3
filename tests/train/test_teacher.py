"""Training with a teacher, and on several threads."""

import copy
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

from canfield_agents import evaluate, load, move_values
from canfield_env import Games
from canfield_train import Settings, make_sb3_env, resume, train
from canfield_train.ppo.learner import PpoLearner, targets
from canfield_train.ppo.model import has_bfloat16, model_arguments, quick_model
from tests.helpers import random_legal
from tests.train.networks import POLICIES, module, no_plots  # noqa: F401
from tests.train.tiny import TINY, TINY_TOML, outcome_of, stop_at

TAUGHT = Settings(**TINY | {"validation_deals": 2}, steps=384, teacher="planner")
VARIANTS = POLICIES | {
    "casino": {"rules": "casino", "observation": "lookahead", "threads": 2},
    "shared moves": POLICIES["moves"] | {"threads": 2, "privileged": True, "rules": "relaxed"},
    "compiled cards": {"observation": "cards", "policy": "cards", "threads": 3, "privileged": True},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_any_taught_policy_resumes_exactly_and_says_that_it_was_taught(name):
    settings = TAUGHT.changed(VARIANTS[name])
    train(settings, "stopped", stop_at(128))
    whole = outcome_of(train(settings, "whole"))
    assert outcome_of(resume("stopped")) == whole
    assert whole[1][-1]["teacher_loss"] > 0
    assert 'teacher = "planner"' in Path("whole/settings.toml").read_text()
    assert load("stopped/best.npz", settings.game).training["teacher"] == "planner"


def test_run_that_starts_from_taught_weights_is_taught_and_the_default_is_not():
    pure = TAUGHT.changed({"teacher": None, "steps": 128})
    heir = train(pure.changed({"init_from": train(TAUGHT, "taught")}), "heir")
    assert load(resume(heir, steps=256)).training["teacher"] == "planner"
    assert "teacher" not in load(train(pure, "pure")).training | load("ppo").training
    assert Settings().teacher is None


def test_taught_sweep_goes_on_after_the_teacher_has_faded(canfield):
    Path("my.toml").write_text(
        f"{TINY_TOML}steps = 1024\nteacher = 'planner'\nteacher_share = 0.6\nsweep.seeds = 1"
    )
    (seed,) = json.loads(canfield("sweep", "--config", "my.toml", "--json").out)["seeds"]
    curve = outcome_of(Path(seed["run"]))[1]
    assert ["teacher_loss" in point for point in curve] == [False, *[True] * 5, *[False] * 3]


def test_targets_are_the_softmax_of_the_values_and_twins_get_the_same():
    games, rng = Games(range(64)), np.random.default_rng(0)
    for _ in range(9):
        games.play(random_legal(rng, games.masks()))
    twins = games.copy()
    twins.reshuffle(1)
    assert games[0].reserve != twins[0].reserve
    taught, other = targets([games, twins], TAUGHT).chunk(2)
    assert torch.equal(taught, other)
    values = torch.tensor(move_values(games, TAUGHT.teacher_nodes)).nan_to_num(-torch.inf)
    has_choice = torch.tensor(games.masks().sum(axis=1, keepdims=True) > 1)
    expected = (values / TAUGHT.teacher_temperature).softmax(1) * has_choice
    torch.testing.assert_close(taught, expected.float())
    assert 0 < has_choice.sum() < 64


@pytest.mark.slow
def test_teacher_teaches_faster_than_rewards_do():
    settings = Settings(
        actions="piles", steps=32_768, num_envs=128, batch_size=128, validation_deals=1
    )
    runs = [train(settings.changed({"teacher": each}), str(each)) for each in ("planner", None)]
    taught, pure = (evaluate(run, deals=range(2**31, 2**31 + 1000)) for run in runs)
    assert taught.difference(pure)["mean_cards_ci"][0] > 1


def test_vector_env_gives_a_copy_of_its_games():
    envs = gymnasium.make_vec("Canfield-v0", 5, observation="piles").unwrapped
    with pytest.raises(RuntimeError, match="reset"):
        envs.games  # noqa: B018
    seen, info = envs.reset(seed=0)
    envs.games.play(info["action_mask"].argmax(axis=1))
    np.testing.assert_array_equal(envs.games.observe(), seen)


@pytest.mark.library
@pytest.mark.parametrize("changes", [{}, {"clip_range_vf": lambda _: 0.01}, {"target_kl": 1e-6}])
def test_update_is_the_stock_one_and_threads_change_only_its_rounding(changes):
    settings = TAUGHT.changed({"teacher": None, "n_epochs": 2, "bfloat16": False})
    ours, stock, shared = (PpoLearner(settings.changed({"threads": n})) for n in (1, 1, 3))
    buffer = stock.model.rollout_buffer
    buffer.get = lambda size: map(buffer.take, buffer.minibatches(size, stock.model.generator))
    stock.model.update = lambda lesson: MaskablePPO.train(stock.model)
    before = copy.deepcopy(ours.state())
    for learner in (ours, stock, shared):
        vars(learner.model).update(changes)
        learner.learn(1e-3)
    np.testing.assert_equal(ours.state(), stock.state())
    for key, array in ours.export().items():
        np.testing.assert_allclose(shared.export()[key], array, atol=1e-5)
    assert (before["network/action_net.bias"] != ours.state()["network/action_net.bias"]).any()


def test_quick_policy_computes_what_the_stock_one_does():
    settings = Settings(
        observation="features", num_envs=4000, n_steps=1, batch_size=4000, bfloat16=False
    )
    env = make_sb3_env(num_envs=4000, deals=[8])
    quick = quick_model(settings, env).policy
    torch.manual_seed(0)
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


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="only Linux lists the flags")
def test_bfloat16_is_found_without_torchs_help(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)  # as in older versions
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert has_bfloat16() == bool(flags & {"avx512_bf16", "amx_bf16"})
