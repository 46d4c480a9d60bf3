"""Agents by name and by path: the rules that they play, and what loading them may run."""

import collections
import dataclasses
import json
import pickle
import shutil
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from canfield_agents import compare, evaluate, load, play_games
from canfield_agents.players.weights import Weights
from canfield_agents.sweep_folder import seed_runs
from canfield_env import Payout, Rules
from tests.helpers import DATA, ROOT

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


def test_built_in_agent_comes_before_a_run_folder_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "greedy").mkdir()
    WEIGHTS.save("greedy/weights.npz")
    with pytest.warns(UserWarning, match=r"the run folder is \./greedy"):
        assert load("greedy").observation == "piles"
    assert load("./greedy").observation == "features"


OWN_RULES = Rules.preset("casino", draw=1, payout=Payout(10, 3))


@pytest.fixture
def runs(canfield):
    for name, rules in {"own": OWN_RULES, "plain": Rules()}.items():
        Path(name).mkdir()
        dataclasses.replace(WEIGHTS, rules=rules).save(Path(name, "weights.npz"))


def test_agent_plays_the_rules_of_its_training_with_their_payout(runs):
    assert load("own").rules == OWN_RULES
    for agent in ("own", Path("own/weights.npz"), load("own"), ["greedy", "own"]):
        assert evaluate(agent, deals=[0]).rules == OWN_RULES
    assert next(play_games("own", deals=[0])).rules == OWN_RULES
    table = compare(["random", load("greedy"), "own"], deals=[0])
    assert [each.rules for each in table.results] == [OWN_RULES] * 3


@pytest.mark.filterwarnings("ignore:.*trained under other rules")
def test_commands_play_the_rules_of_the_training_unless_told(runs, canfield):
    def rules(*arguments):
        report = json.loads(canfield("evaluate", *arguments, "--deals", 1, "--json").out)
        return Rules.from_dict(report["rules"])

    assert rules("ppo", "own") == OWN_RULES
    assert rules("own", "--passes", 2) == dataclasses.replace(OWN_RULES, passes=2)
    assert rules("own", "plain", "--rules", "classic") == rules("ppo") == Rules()
    assert f"Deal 1, {OWN_RULES}, played by own" in canfield("watch", "own", "--deal", 1).out


def test_planners_run_and_a_sweep_carry_their_rules(canfield):
    shipped = ROOT / "agents" / "canfield_agents" / "weights"
    assert load(shipped / "planner-casino.npz").rules == Rules.preset("casino")
    for seed in shutil.copytree(DATA / "format-1" / "sweep", Path("sweep")).glob("*/weights.npz"):
        dataclasses.replace(Weights.load(seed), rules=OWN_RULES).save(seed)
    assert evaluate("sweep", deals=[0]).rules == OWN_RULES


@pytest.mark.filterwarnings("ignore:.*trained under other rules")
@pytest.mark.parametrize("flags", [(), ("--draw", 1), ("--rules", "casino")])
@pytest.mark.parametrize("kind", ["run", "planner", "sweep", "zip"])
def test_file_is_read_once(canfield, monkeypatch, kind, flags):
    agent, files = {
        "run": (DATA / "format-1" / "run", 1),
        "planner": (ROOT / "agents" / "canfield_agents" / "weights" / "planner-casino.npz", 1),
        "sweep": (DATA / "format-1" / "sweep", len(seed_runs(DATA / "format-1" / "sweep"))),
        "zip": (DATA / "release-1.2" / "runs" / "mlp" / "model.zip", 1),  # by its weights
    }[kind]
    read, load_arrays = collections.Counter(), np.load

    def counting(file, **keywords):
        read[file.name] += 1
        return load_arrays(file, **keywords)

    monkeypatch.setattr(np, "load", counting)
    assert canfield("evaluate", agent, "--deal", 2**62, *flags).status == 0
    assert list(read.values()) == [1] * files


def test_agents_that_were_trained_under_different_rules_need_them_said(runs, canfield, module):
    dataclasses.replace(WEIGHTS, rules=Rules(payout=Payout(10, 3))).save("cheap.npz")
    for agents in (["own", "plain"], ["plain", "cheap.npz"], ["my_agents:trained"]):
        status, out, err = canfield("evaluate", *agents, "--deals", 1)
        assert (status, out, "with --rules" in err) == (2, "", True)
    with pytest.raises(ValueError, match=r"own is for casino.*plain for classic"):
        compare([load("own"), "plain"], deals=[0])
    with pytest.raises(ValueError, match="was trained under casino"):
        load("my_agents:trained")
    assert load("my_agents:trained", OWN_RULES).rules == OWN_RULES


def test_rules_that_a_live_agent_was_made_for_are_played(path):
    assert evaluate(load("greedy", "relaxed"), deals=[0]).rules == Rules.preset("relaxed")
    assert evaluate(load(path, "casino"), deals=[0]).rules == Rules.preset("casino")
    heuristic = SimpleNamespace(name="mine", rules=["draw"], act=lambda _, masks: masks.argmax(1))
    with pytest.raises(ValueError, match="the attribute rules of mine"):
        evaluate(heuristic, deals=[0])
    assert evaluate(heuristic, "casino", deals=[0]).rules == Rules.preset("casino")


@pytest.mark.parametrize("name", ["weights.npz", "model", "run/weights.npz"])
def test_zip_under_another_name_is_never_unpickled(canfield, monkeypatch, name):
    Path("run").mkdir()
    shutil.copy(DATA / "release-1.2" / "zips" / "mlp.zip", name)
    assert "policy.pth" in zipfile.ZipFile(name).namelist()
    monkeypatch.setattr("cloudpickle.loads", lambda *_: pytest.fail("it was unpickled"))
    error = canfield("evaluate", name.removesuffix("/weights.npz")).err
    assert "is not a weights file" in error and "must end in .zip" in error
    assert canfield("evaluate", f"{name}:env=Canfield-v0").status == 2


NETWORK = """
import pathlib, torch
pathlib.Path("imported").touch()
class Net(torch.nn.Linear):
    def __init__(self, space, actions):
        super().__init__(space.shape[0], actions.n)
    def forward(self, seen):
        return super().forward(seen), seen[:, 0]
"""


@pytest.mark.library
def test_weights_import_nothing_and_the_flag_imports_their_network(canfield):
    Path("their_net.py").write_text(NETWORK)
    arrays = {"weight": WEIGHTS.arrays["weight0"], "bias": WEIGHTS.arrays["bias0"]}
    dataclasses.replace(WEIGHTS, arrays=arrays, policy="their_net:Net").save("theirs.npz")
    status, _, err = canfield("evaluate", "theirs.npz", "--deals", 2)
    assert (status, "--import their_net" in err, Path("imported").exists()) == (2, True, False)
    assert canfield("evaluate", "theirs.npz", "--deals", 2, "--import", "their_net").status == 0
    flags = "--import", "their_net", "--gif", "their_net.py"
    assert "which is an input" in canfield("watch", "theirs.npz", *flags).err
    del sys.modules["their_net"]


@pytest.mark.parametrize("name", ["absent", "../other", ""])
def test_module_that_cannot_be_imported_is_named(canfield, name):
    status, _, err = canfield("evaluate", "--import", name)
    assert (status, "cannot import" in err, name in err) == (2, True, True)


def test_weights_refuse_rules_that_they_cannot_play(path):
    with pytest.raises(ValueError, match=r"other rules.*27 actions"):
        load(path, "relaxed")


@pytest.mark.parametrize(
    ("key", "cause"), [("env_version", "env version 7"), ("format_version", "newer")]
)
def test_weights_from_the_future_are_refused(path, key, cause):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.dumps(json.loads(arrays["header"].tobytes()) | {key: 7})
    np.savez(path, **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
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
def trained(rules):
    import canfield_agents
    return canfield_agents.load("own", rules)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "my_agents.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_agents", None)


@pytest.mark.slow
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
        ("greedy:seed=1", "its options: none"),
        ("absent:make", "cannot import absent"),
        ("my_agents:absent", "no function or class 'absent'"),
        ("my_agents:nothing", "no act method"),
    ],
)
def test_wrong_name_says_what_is_wrong(module, name, cause):
    with pytest.raises(ValueError, match=cause):
        load(name)


def test_built_in_agent_comes_before_a_module_of_its_name(module):
    Path("planner.py").write_text("raise SystemExit")
    with pytest.raises(ValueError, match=r"name=value, not 'make'.*rename it"):
        load("planner:make")


def test_no_output_replaces_a_file_of_a_run_that_is_given_options(runs, canfield):
    Path("own/progress.csv").write_text("steps")
    err = canfield("evaluate", "own:deterministic=false", "--csv", "own/progress.csv").err
    assert ("which is an input" in err, Path("own/progress.csv").read_text()) == (True, "steps")


def test_no_output_replaces_the_prompt_of_a_chat_agent(canfield):
    pytest.importorskip("openai")
    Path("prompt.txt").write_text("Play well.")
    name = "chat:model=tiny,base_url=http://127.0.0.1:1/v1,retries=0,system=prompt.txt"
    assert "which is an input" in canfield("evaluate", name, "--csv", "prompt.txt").err
