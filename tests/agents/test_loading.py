import dataclasses
import pickle
import sys

import numpy as np
import pytest

from canfield_agents import evaluate, load
from canfield_agents.players import weights
from canfield_agents.players.weights import Weights
from canfield_env import Rules

WEIGHTS = Weights(
    {"weight0": np.zeros((27, 328), "f"), "bias0": np.arange(27, dtype="f")}, "features", Rules()
)


@pytest.fixture
def path(tmp_path):
    WEIGHTS.save(tmp_path / "weights.npz")
    return tmp_path / "weights.npz"


def test_weights_load_from_their_file_or_its_folder(path):
    masks = np.isin(range(27), [0, 3, 9])[None]
    assert [load(each).act(np.zeros((1, 328)), masks)[0] for each in (path, path.parent)] == [9, 9]


def test_run_folder_with_a_built_in_name_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "greedy").mkdir()
    WEIGHTS.save("greedy/weights.npz")
    with pytest.warns(UserWarning, match=r"the run folder is \./greedy"):
        assert load("greedy").observation == "piles"
    assert load("./greedy").observation == "features"


def test_weights_refuse_rules_that_they_cannot_play_and_warn_of_others(path):
    with pytest.raises(ValueError, match=r"other rules.*27 actions"):
        load(path, "relaxed")
    with pytest.warns(UserWarning, match="other rules"):
        load(path, "casino")


@pytest.mark.parametrize(
    ("constant", "cause"), [("ENV_VERSION", "env version 7"), ("FORMAT_VERSION", "newer")]
)
def test_weights_from_the_future_are_refused(path, monkeypatch, constant, cause):
    with monkeypatch.context() as patch:
        patch.setattr(weights, constant, 7)
        WEIGHTS.save(path)
    with pytest.raises(ValueError, match=cause):
        load(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-100],
        lambda data: data[:5000] + b"?" + data[5001:],
        lambda data: pickle.dumps(WEIGHTS),
    ],
)
def test_damaged_weights_say_so(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"weights\.npz is damaged"):
        load(path)


def test_weights_of_the_wrong_shape_say_so(path):
    dataclasses.replace(WEIGHTS, observation="piles").save(path)
    with pytest.raises(ValueError, match="wrong shape"):
        load(path)


MODULE = """
class Lowest:
    def __init__(self, rules, word="none"):
        self.word = word
    def act(self, observations, masks):
        return masks.argmax(axis=1)
def nothing(rules):
    pass
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "my_agents.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_agents", None)


def test_factory_comes_from_the_current_folder_and_goes_to_workers(module):
    assert load("my_agents:Lowest:word=hello").word == "hello"
    one, two = (evaluate("my_agents:Lowest", deals=range(9), workers=n) for n in (1, 2))
    np.testing.assert_array_equal(one.outcome, two.outcome)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gredy", "no agent or file 'gredy'"),
        ("", "a name or a path"),
        (".", "not a run folder"),
        ("search:budget", "name=value"),
        ("search:budgit=1", "its options: budget, nodes"),
        ("search:budget=0", "budget must be an integer from 1"),
        ("search:budget=many", "budget must be an integer from 1"),
        ("search:budget=1e5", "at most 4,000,000"),
        ("random:seed=1", "its options: none"),
        ("absent:make", "cannot import absent"),
        ("my_agents:absent", "no function or class 'absent'"),
        ("my_agents:nothing", "no act method"),
    ],
)
def test_wrong_name_says_what_is_wrong(module, name, cause):
    with pytest.raises(ValueError, match=cause):
        load(name)


def test_users_own_planner_comes_before_the_built_in_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planner.py").write_text("from canfield_agents.loading import GreedyAgent as make")
    assert type(load("planner:make")) is type(load("greedy"))
    del sys.modules["planner"]
    (tmp_path / "planner").mkdir()
    (tmp_path / "planner/planner.npz").touch()
    with pytest.warns(UserWarning, match=r"the run folder is \./planner"):
        assert load("planner").observation == "piles"
    WEIGHTS.save("planner/weights.npz")
    (tmp_path / "planner/planner.npz").unlink()
    with pytest.warns(UserWarning, match="not the built-in agent"):
        assert load("planner").observation == "features"
