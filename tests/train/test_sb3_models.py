"""Users' own SB3 models play in an evaluation as they do behind their wrappers."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.wrappers import FrameStackObservation as Stack
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from canfield_agents import evaluate, load
from canfield_train import from_sb3

SMALL = {"n_steps": 64, "batch_size": 64, "n_epochs": 1, "seed": 0, "device": "cpu"}
DEALS = range(8)
pytestmark = pytest.mark.filterwarnings("ignore:A masked action", "ignore:.*takes no action masks")
torch.set_num_threads(1)


def envs(wrap=lambda env: env, **keywords):
    return DummyVecEnv([lambda: wrap(gymnasium.make("canfield_env:Canfield-v0", **keywords))])


def trained(env, algorithm=MaskablePPO):
    kind = "MultiInput" if isinstance(env.observation_space, gymnasium.spaces.Dict) else "Mlp"
    lstm = "Lstm" * (algorithm is RecurrentPPO)
    return algorithm(f"{kind}{lstm}Policy", env, **SMALL).learn(64)


def cards_behind_its_wrappers(model):
    env, cards = model.get_env(), []
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    for deal in DEALS:
        env.unwrapped.set_options({"deal": deal})
        seen, state, ended = env.reset(), None, [False]
        while not ended[0]:
            masks = {"action_masks": np.stack(env.env_method("action_masks"))}
            keywords = masks if isinstance(model, MaskablePPO) else {}
            action, state = model.predict(seen, state, deterministic=True, **keywords)
            seen, _, ended, infos = env.step(action)
        cards.append(infos[0]["foundation_cards"])
    return cards


def cards(agent, **options):
    return evaluate(agent, deals=DEALS, **options).foundation_cards.tolist()


MODELS = {
    "normalised": lambda: trained(VecNormalize(envs())),
    "normalised rewards": lambda: trained(VecNormalize(envs(), norm_obs=False)),
    "dict": lambda: trained(VecNormalize(envs(layout="dict"), norm_obs_keys=["observation"])),
    "stack": lambda: trained(VecFrameStack(envs(observation="cards", auto_draw=True), 2)),
    "stack over": lambda: trained(VecFrameStack(VecNormalize(envs(observation="piles")), 3)),
    "stack under": lambda: trained(VecNormalize(VecFrameStack(envs(layout="rllib"), 2))),
    "gymnasium's stack": lambda: trained(envs(lambda env: Stack(env, 3), memory=False)),
    "zero padding": lambda: trained(envs(lambda env: Stack(env, 3, padding_type="zero"))),
    "flat stack": lambda: trained(envs(lambda env: wrappers.FlattenObservation(Stack(env, 3)))),
    "harmless wrappers": lambda: trained(
        envs(
            lambda env: wrappers.DtypeObservation(wrappers.ClipReward(env, 0, 1), np.float32),
            observation="piles",
        )
    ),
    "recurrent dict": lambda: trained(envs(layout="tianshou", memory=False), RecurrentPPO),
}


@pytest.mark.parametrize("kind", MODELS)
def test_model_plays_live_and_from_its_zip_as_behind_its_wrappers(kind, tmp_path):
    model = MODELS[kind]()
    model.save(tmp_path / "Canfield-v0.zip")
    if kind != "normalised rewards" and model.get_vec_normalize_env():
        (tmp_path / "Canfield-v0").mkdir()  # as SB3 Zoo does
        model.get_vec_normalize_env().save(tmp_path / "Canfield-v0" / "vecnormalize.pkl")
    live = from_sb3(model)
    options = {"memory": live.memory, "auto_draw": live.auto_draw, "padding": live.inputs.padding}
    stored = load(tmp_path / "Canfield-v0.zip", **options)
    if live.inputs.frames > 1:
        with pytest.warns(UserWarning, match="give padding=zero"):
            load(tmp_path / "Canfield-v0.zip")
    assert cards(live) == cards(stored) == cards_behind_its_wrappers(model)


def test_missing_statistics_are_asked_for_and_change_the_play(tmp_path):
    model, path, statistics = MODELS["normalised"](), tmp_path / "a.zip", tmp_path / "mine.pkl"
    model.save(path)
    model.get_vec_normalize_env().save(statistics)
    for attempt in (lambda: load(path), lambda: from_sb3(MaskablePPO.load(path))):
        with pytest.raises(ValueError, match=r"statistics are missing.*normalize="):
            attempt()
    expected = cards_behind_its_wrappers(model)
    assert cards(f"{path}:normalize={statistics}", workers=2) == expected
    assert cards(from_sb3(MaskablePPO.load(path), normalize=statistics)) == expected
    model.get_vec_normalize_env().norm_obs = False
    assert cards(from_sb3(model)) != expected
    with pytest.raises(ValueError, match="not a VecNormalize file"):
        load(path, normalize=path)


def test_statistics_that_may_be_missing_get_a_warning(tmp_path):
    MODELS["normalised"]().save(tmp_path / "plain.zip")
    MODELS["stack over"]().save(tmp_path / "bytes.zip")
    with pytest.warns(UserWarning, match="statistics are missing"):
        from_sb3(MaskablePPO.load(tmp_path / "plain.zip", env=envs()))
    with pytest.warns(UserWarning, match="statistics are missing"):
        load(tmp_path / "bytes.zip")


def test_model_whose_env_is_closed_still_plays():
    model = trained(envs())
    expected = cards(from_sb3(model))
    model.get_env().closed, model.get_env().envs = True, None  # as a SubprocVecEnv is left
    with pytest.warns(UserWarning, match="closed and cannot be asked"):
        assert cards(from_sb3(model)) == expected


def transformed(change):
    return lambda env: wrappers.TransformObservation(env, change, env.observation_space)


@pytest.mark.parametrize(
    ("wrap", "shows_in_the_zip"),
    [
        (wrappers.NormalizeObservation, True),
        (transformed(lambda seen: 2 * seen - 1), True),
        (transformed(lambda seen: seen / 2), True),
        (transformed(lambda seen: seen[::-1].copy()), False),
        (lambda env: Stack(env, 2, padding_type=np.ones(328, np.float32)), False),
    ],
)
def test_model_behind_a_wrapper_that_we_cannot_play_is_refused(wrap, shows_in_the_zip, tmp_path):
    model = trained(envs(wrap))
    with pytest.raises(ValueError, match="would play other games"):
        from_sb3(model)
    if shows_in_the_zip:
        model.save(tmp_path / "a.zip")
        with pytest.raises(ValueError, match="wrapper that changes its observations"):
            load(tmp_path / "a.zip")


@pytest.mark.slow
def test_wrappers_in_other_processes_get_a_warning():
    def make():
        return wrappers.FlattenObservation(Stack(gymnasium.make("canfield_env:Canfield-v0"), 2))

    model = trained(SubprocVecEnv([make], "fork"))
    with pytest.warns(UserWarning, match="cannot be told"):
        assert cards(from_sb3(model)) == cards_behind_its_wrappers(model)
    model.get_env().close()


def test_compiled_policy_keeps_its_masks_live_and_in_its_zip(tmp_path):
    model = trained(envs())
    expected = cards_behind_its_wrappers(model)
    model.policy = torch.compile(model.policy, backend="eager")
    model.save(tmp_path / "a.zip")
    results = evaluate(from_sb3(model), deals=DEALS)
    assert (results.foundation_cards.tolist(), results.replaced_actions) == (expected, 0)
    assert (
        cards(tmp_path / "a.zip") == cards(pickle.loads(pickle.dumps(from_sb3(model)))) == expected
    )


def test_choices_that_the_fallback_replaced_are_counted_and_said(canfield):
    trained(envs(), PPO).save("a.zip")
    with pytest.warns(UserWarning, match="takes no action masks, and .* of its choices"):
        assert evaluate("a.zip", deals=DEALS).summary["replaced_actions"] > 0
