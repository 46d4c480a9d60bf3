"""A Stable-Baselines3 zip is loaded only with the env that it was trained in."""

import base64
import json
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation
from sb3_contrib import ARS, MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecFrameStack,
    VecNormalize,
)

from canfield_agents import evaluate, load
from canfield_env import Payout, Rules
from canfield_train import Settings, from_sb3, train
from tests.helpers import DATA
from tests.train.sb3_helpers import (
    CARD_ACTIONS,
    DEALS,
    cards,
    cards_in_its_own_env,
    envs,
    games,
    model_on,
    trained,
)

RUN = DATA / "release-1.2" / "runs" / "mlp"
pytestmark = pytest.mark.filterwarnings("ignore:A masked action")


@pytest.fixture
def module(canfield):
    """A user's module in the current folder, with functions that make envs."""
    Path("my_envs.py").write_text("""
import gymnasium
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

def single():
    return gymnasium.make("canfield_env:CanfieldCasino-v0", auto_draw=True)

def stacked():
    return VecFrameStack(VecNormalize(DummyVecEnv([single])), 2)
""")
    yield __import__("my_envs")
    del sys.modules["my_envs"]


def test_command_takes_the_env_of_a_zip_by_its_id_or_its_function(canfield, module):
    plain, stacked = trained(module.single()), trained(module.stacked())
    plain.save("plain.zip")
    stacked.save("stacked.zip")
    stacked.get_vec_normalize_env().save("statistics.pkl")
    names = [
        "plain.zip:env=CanfieldCasino-v0,auto_draw=true",
        "plain.zip:env=my_envs:single",
        "stacked.zip:env=my_envs:stacked,normalize=statistics.pkl",
    ]
    report = json.loads(canfield("evaluate", *names, "--deals", len(DEALS), "--json").out)
    assert Rules.from_dict(report["rules"]) == Rules.preset("casino")
    assert [row["mean_cards"] for row in report["agents"]] == pytest.approx(
        [np.mean(cards_in_its_own_env(model)) for model in (plain, plain, stacked)]
    )
    assert canfield("watch", names[2], "--deal", 1, "--delay", 0).status == 0


def test_missing_statistics_are_asked_for(module):
    model = trained(VecNormalize(DummyVecEnv([module.single])))
    model.save("a.zip")
    model.get_vec_normalize_env().save("statistics.pkl")
    for env in (module.single, lambda: VecNormalize(DummyVecEnv([module.single]))):
        with pytest.raises(ValueError, match=r"statistics are missing.*normalize=FILE"):
            load("a.zip", env=env)
    loaded = MaskablePPO.load("a.zip", module.single())
    with pytest.raises(ValueError, match="statistics are missing"):
        from_sb3(loaded)
    assert cards(from_sb3(loaded, normalize="statistics.pkl")) == cards_in_its_own_env(model)
    with pytest.raises(ValueError, match="not a VecNormalize file"):
        from_sb3(loaded, normalize="a.zip")


NORMALISING = {
    "all rows": lambda: VecNormalize(envs(rows=2)),
    "each row": lambda: envs(NormalizeObservation, rows=2),
}


@pytest.mark.parametrize("make", NORMALISING.values(), ids=NORMALISING)
def test_statistics_must_have_seen_the_models_steps(make, tmp_path):
    model, fresh = trained(make()), make()
    model.save(path := tmp_path / "a.zip")
    fresh.reset()
    for attempt in (lambda: load(path, env=fresh), lambda: from_sb3(MaskablePPO.load(path, fresh))):
        with pytest.raises(ValueError, match=r"by \d observations.* 32 steps"):
            attempt()
    assert games(load(path, env=model.get_env())) == games(model)


def test_statistics_that_were_held_still_in_the_training_are_its_own(tmp_path):
    env = VecNormalize(envs(rows=2))
    env.reset()
    env.training = False
    model = trained(env)
    model.save(tmp_path / "a.zip")
    env.save(tmp_path / "statistics")
    agent = load(tmp_path / "a.zip", env=envs(), normalize=tmp_path / "statistics")
    assert games(agent) == games(model)


def learnt(algorithm, env):
    if algorithm is ARS:
        return ARS("MlpPolicy", env, n_delta=1, zero_policy=False, seed=0, device="cpu").learn(1)
    return trained(env, algorithm)


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN, ARS])
def test_zip_needs_statistics_just_if_its_observations_were_normalised(algorithm, tmp_path):
    path, statistics = tmp_path / "a.zip", tmp_path / "statistics"
    model = learnt(algorithm, VecNormalize(VecFrameStack(envs(), 2)))
    model.save(path)
    model.get_vec_normalize_env().save(statistics)
    with pytest.raises(ValueError, match="statistics are missing"):
        load(path, env=VecFrameStack(envs(), 2))
    agent = load(path, env=VecFrameStack(envs(), 2), normalize=statistics)
    assert cards(agent) == cards_in_its_own_env(model)

    model = learnt(algorithm, VecNormalize(envs(), norm_obs=False))
    model.save(path)
    assert cards(load(path, env=envs())) == cards_in_its_own_env(model)


def test_wrapper_that_normalises_only_rewards_does_not_stand_in_for_statistics(tmp_path):
    trained(VecNormalize(envs())).save(tmp_path / "a.zip")
    with pytest.raises(ValueError, match="statistics are missing"):
        load(tmp_path / "a.zip", env=VecNormalize(envs(), norm_obs=False))


def test_loading_a_zip_leaves_the_scripts_own_classes_alone(tmp_path):
    class Extractor(FlattenExtractor):
        scale = 1

    model = PPO("MlpPolicy", envs(), policy_kwargs={"features_extractor_class": Extractor})
    model.save(tmp_path / "a.zip")
    Extractor.scale = 15
    assert (games(load(tmp_path / "a.zip", env=envs())), Extractor.scale) == (games(model), 15)


class Marker:
    """Unpickling it leaves a file behind."""

    def __reduce__(self):
        return open, ("unpickled", "w")


def with_marker(source, path):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        marker = {":type:": "", ":serialized:": base64.b64encode(pickle.dumps(Marker())).decode()}
        new.writestr("data", json.dumps(json.loads(old.read("data")) | {"_last_obs": marker}))
        for name in set(old.namelist()) - {"data"}:
            new.writestr(name, old.read(name))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_zip_is_unpickled_only_if_its_env_is_stated(canfield):
    with_marker(RUN / "model.zip", "model.zip")
    with_marker(RUN / "model.zip", "renamed.npz")
    with_marker(RUN / "model.zip", Path(shutil.copytree(RUN, "run"), "model.zip"))
    refusal = canfield("evaluate", "model.zip").err
    assert "model.zip:env=Canfield-v0" in refusal
    assert "model.zip:env=module:function" in refusal
    assert canfield("evaluate", "renamed.npz").status == 2
    of_zip, of_run = (evaluate(name, deals=DEALS) for name in ("run/model.zip", "run"))
    assert of_zip.rules == of_run.rules == Rules.preset("casino", payout=Payout(10, 2))
    assert games("run/model.zip") == games("run")
    assert not Path("unpickled").exists()
    if np.__version__ >= "2":  # which made the zip's pickles
        load("model.zip", env="Canfield-v0")
        assert Path("unpickled").exists()


class Keeper(BaseCallback):
    """Keeps the agent of our own PPO's model, as a worker would get it."""

    def _on_step(self):
        return True

    def _on_training_end(self):
        self.agent = cloudpickle.loads(cloudpickle.dumps(from_sb3(self.model)))


def test_our_runs_live_model_and_zip_play_as_its_weights(tmp_path):
    small = {"num_envs": 4, "n_steps": 8, "batch_size": 16, "validation_deals": 2, "steps": 32}
    settings = Settings(**CARD_ACTIONS, **small, policy="mlp", rules="casino", bfloat16=False)
    folder = train(settings, tmp_path / "run", [keeper := Keeper()])
    for deterministic in (True, False):
        expected = games(folder, deterministic=deterministic)
        assert games(folder / "model.zip", deterministic=deterministic) == expected
        assert games(keeper.agent, deterministic=deterministic) == expected


def test_other_model_in_a_run_folder_is_not_taken_for_the_runs(tmp_path):
    path = shutil.copytree(RUN, tmp_path / "run") / "model.zip"
    model_on(envs()).save(path)
    with pytest.raises(ValueError, match=r"not this run's own model.*env="):
        load(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("env=CanfieldRelaxed-v0", r"action_space is Discrete\(27\)"),
        ("env=Canfield-v0,observation=piles", r"observation_space is float32\[328\]"),
        ("env=Canfield-v0,colour=red", "colour"),
        ("env=CartPole-v1", "env must be Canfield-v0"),
        ("env=my_envs:single,memory=false", "only with an env that is given by its id"),
        ("env=my_envs:nothing", "no function"),
        ("memory=false", "does not say which env"),
    ],
)
@pytest.mark.usefixtures("module")
def test_env_that_does_not_fit_is_refused_with_the_cause(options, cause):
    model_on(envs()).save("a.zip")
    with pytest.raises(ValueError, match=cause):
        load(f"a.zip:{options}")


def test_model_of_another_game_or_without_an_env_or_cut_short_is_refused(tmp_path):
    path = tmp_path / "a.zip"
    model = model_on(gymnasium.make("CartPole-v1"), PPO)
    with pytest.raises(ValueError, match="must hold one CanfieldEnv"):
        from_sb3(model)
    model.save(path)
    with pytest.raises(ValueError, match="this PPO has none"):
        from_sb3(PPO.load(path, device="cpu"))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(ValueError, match="damaged"):
        load(path, env="Canfield-v0")
