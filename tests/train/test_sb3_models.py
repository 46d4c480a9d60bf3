"""Users' own SB3 models play in an evaluation as they do behind their wrappers."""

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from canfield_agents import evaluate, load
from canfield_train import from_sb3

SMALL = {"n_steps": 64, "batch_size": 64, "n_epochs": 1, "seed": 0, "device": "cpu"}
DEALS = range(8)
pytestmark = pytest.mark.filterwarnings("ignore:A masked action")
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
    "gymnasium's stack": lambda: trained(
        envs(lambda env: gymnasium.wrappers.FrameStackObservation(env, 3), memory=False)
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
    stored = load(tmp_path / "Canfield-v0.zip", memory=live.memory, auto_draw=live.auto_draw)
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
