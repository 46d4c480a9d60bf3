"""No door scores an agent on test or validation deals that it was trained on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import SubprocVecEnv

from canfield_agents import TRACKS, benchmark, evaluate, load, play_games
from canfield_env import VALIDATION_DEALS, CanfieldEnv, Deal
from canfield_train import Settings, make_sb3_env, resume, train
from tests.helpers import DATA
from tests.train.sb3_helpers import envs, model_on
from tests.train.tiny import TINY, skip_plots

OLD_RUN = DATA / "format-1" / "run"  # trained on deal 5, and on deal 6 written as cards
HEIR = TINY | {"policy_layers": [4], "steps": 128}
SPENT = r"trained on 2 of these test or validation deals, such as deal 5"
ENV = "env=Canfield-v0,auto_draw=true"
LOST = "does not record whether that held test or validation deals"


@pytest.fixture(autouse=True)
def home(canfield, monkeypatch):
    skip_plots(monkeypatch)
    shutil.copytree(OLD_RUN, "run")


def refusal(agent, deals=range(10)):
    with pytest.raises(ValueError, match="test or validation deals") as error:
        evaluate(agent, deals=deals)
    return str(error.value)


def as_before_3_0(path):
    """Take out of weights what they record of their deals."""
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    del header["training"]["held_out"]
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_every_door_refuses_the_deals_of_an_older_run(canfield):
    for agent in ("run", "run/best.npz", load("run"), ["greedy", "run"]):
        assert SPENT in refusal(agent)
    assert "such as deal 5" in refusal("run", [str(Deal.from_number(5))])
    with pytest.raises(ValueError, match=SPENT):
        play_games("run", deals=range(10))
    with pytest.raises(ValueError, match="outside the tracks"):
        benchmark("features", agents="run", steps=1024)
    for command in (
        "evaluate greedy run --out job",
        "review run --job job",
        "dataset run --first 0 --id canfield/run-v0 --allow-held-out",
    ):
        status, _, err = canfield(*command.split())
        assert (status, SPENT in err, f"--first {2**30}" in err) == (2, True, True)
    assert not Path("job").exists()
    assert len(evaluate("run", deals=[4, 7, 2**30, 2**32]).won) == 4


def test_deals_pass_to_heirs_and_to_copies_of_their_weights():
    train(Settings(**HEIR, init_from="run"), "child")
    train(Settings(**HEIR, init_from="child"), "grandchild")
    resume("run", steps=1152)
    for run in ("run", "child", "grandchild"):
        assert SPENT in refusal(shutil.copy(f"{run}/weights.npz", "copy.npz"))
    shutil.copy("child/model.zip", "copy.zip")
    for model in ("child/model.zip", f"child/model.zip:{ENV}", f"copy.zip:{ENV}"):
        assert SPENT in refusal(model)
    assert SPENT in refusal(MaskablePPO.load("copy.zip", envs()))
    assert len(evaluate("copy.npz", deals=range(5)).won) == 5


def test_older_weights_away_from_their_deals_are_refused_until_those_are_stated():
    shutil.copy("run/weights.npz", "copy.npz")
    Path("deals.txt").write_text("9\n")  # which is some other file
    train(Settings(**HEIR, init_from="copy.npz"), "child")
    train(Settings(**HEIR, init_from="run"), "older-child")
    as_before_3_0("older-child/weights.npz")
    for agent in ("copy.npz", "child", "older-child"):
        assert LOST in refusal(agent, range(3))
        assert len(evaluate(agent, deals=[2**62]).won) == 1
    for agent, folder in (("copy.npz", "."), ("child", "child"), ("older-child", "older-child")):
        shutil.copy("run/deals.txt", f"{folder}/trained-on.txt")
        assert SPENT in refusal(agent)
        assert len(evaluate(agent, deals=range(3)).won) == 3


def test_copy_of_a_run_on_training_deals_is_scored():
    Path("mine.txt").write_text(f"{2**32}\n")
    train(Settings(**HEIR, deal_file="mine.txt"), "mine")
    assert len(evaluate(shutil.copy("mine/weights.npz", "copy.npz"), deals=range(3)).won) == 3


def test_older_run_that_trained_on_its_validation_deals_goes_on():
    Path("run/deals.txt").write_text(Path("run/deals.txt").read_text() + f"{2**31}\n")
    assert f"such as deal {2**31}" in refusal(resume("run", steps=1152), VALIDATION_DEALS[:3])


def test_model_is_refused_on_the_deals_that_its_env_was_ever_given():
    for env in (envs(deals=range(5, 7)), make_sb3_env(num_envs=2, deals=[5, Deal.from_number(6)])):
        model = model_on(env).learn(16)
        assert SPENT in refusal(model)
        env.env_method("set_deals", None)
        assert SPENT in refusal(model)
        assert len(evaluate(model, deals=range(5)).won) == 5
    with pytest.raises(ValueError, match="chosen deals"):
        TRACKS["features"].task().validate(model_on(envs(deals=[2**32])))


@pytest.mark.slow
def test_models_deals_are_read_from_every_row_in_other_processes():
    env = SubprocVecEnv([lambda deal=deal: CanfieldEnv(deals=[deal]) for deal in (5, 6)], "fork")
    try:
        assert SPENT in refusal(model_on(env))
    finally:
        env.close()


def test_stored_weights_of_3_0_know_their_deals():
    assert SPENT in refusal(DATA / "release-3.0" / "heir.npz")
